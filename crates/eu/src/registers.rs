//! The registers of a thread, as one array of bytes.
//!
//! It has the general registers, the architecture registers, temporaries for the steps of one
//! instruction, and the kernel's immediates. So every operand of a step is an offset. Offsets wrap
//! within the array, which has room after it for the widest vector, and so no code can reach beyond.

use bytemuck::{Pod, Zeroable};
use zemock_math::Rounding;
use zemock_xe::isa::REGISTER_BYTES;

pub const GENERAL_BYTES: usize = 256 * REGISTER_BYTES;
pub const ACCUMULATORS: usize = GENERAL_BYTES;
pub const ADDRESS: usize = ACCUMULATORS + 16 * REGISTER_BYTES;
pub const FLAGS: usize = ADDRESS + REGISTER_BYTES;
pub const STATE: usize = FLAGS + REGISTER_BYTES;
pub const DISPATCH_MASK: usize = STATE + 8;
pub const CONTROL: usize = STATE + REGISTER_BYTES;
pub const EXCEPTIONS: usize = CONTROL + 4;
pub const TIMESTAMP: usize = CONTROL + REGISTER_BYTES;
pub const CHANNEL_ENABLE: usize = TIMESTAMP + REGISTER_BYTES;
pub const NOTIFICATION: usize = CHANNEL_ENABLE + REGISTER_BYTES;
pub const TEMPORARIES: usize = NOTIFICATION + REGISTER_BYTES;
pub const TEMPORARY_COUNT: usize = 24;
pub const CONSTANTS: usize = TEMPORARIES + TEMPORARY_COUNT * VECTOR_BYTES;
pub const END: usize = 1 << 15;

/// 32 channels of 64 bits.
pub const VECTOR_BYTES: usize = 256;
/// The most that one message moves.
pub const MAX_PAYLOAD_BYTES: usize = 32 * REGISTER_BYTES;

/// Where a source is. A scalar gives all the channels its one element.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Slot(u16);

impl Slot {
    const SCALAR: u16 = END as u16;

    pub fn vector(offset: usize) -> Self {
        Self((offset % END) as u16)
    }

    pub fn scalar(offset: usize) -> Self {
        Self(Self::vector(offset).0 | Self::SCALAR)
    }

    #[inline(always)]
    pub fn offset(self) -> usize {
        usize::from(self.0) % END
    }

    #[inline(always)]
    pub fn is_scalar(self) -> bool {
        self.0 & Self::SCALAR != 0
    }
}

/// The sets of channels that a thread keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mask {
    All,
    /// Those that control flow has enabled.
    Active,
    /// Those of them that the current instruction's predicate leaves.
    Predicated,
    /// Those for which its condition holds.
    Condition,
}

/// Which channels an instruction runs on.
#[derive(Clone, Copy, Debug)]
pub struct Enable {
    pub mask: Mask,
    /// Its first among those of the thread.
    pub first: u8,
    /// A bit for each that it has, from that one on.
    pub own: u32,
}

impl Enable {
    pub const ALL: Self = Self { mask: Mask::All, first: 0, own: u32::MAX };

    /// Its channels, as bits of the thread's masks.
    #[inline(always)]
    pub fn span(self) -> u32 {
        self.own.wrapping_shl(self.first.into())
    }
}

/// In the control register: the mode of floats that only graphics uses, and in its second word the
/// exception by which a failed assertion stops.
pub const ALTERNATE_FLOATS: u32 = 1;
pub const SOFTWARE_EXCEPTION: u32 = 1 << 29;

/// How floats are computed: those bits of the control register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FloatMode(pub u32);

impl FloatMode {
    const ROUNDING: u32 = 3 << 4;
    /// For floats, and for doubles.
    const KEEPS_DENORMALS: [u32; 2] = [1 << 7, 1 << 6];
    const ROUNDS_INTEGERS: u32 = 1 << 12;
    /// What compilers set first.
    pub const USUAL: Self = Self(Self::KEEPS_DENORMALS[0] | Self::KEEPS_DENORMALS[1]);
    pub const BITS: u32 = Self::ROUNDING | Self::USUAL.0 | Self::ROUNDS_INTEGERS;

    #[inline(always)]
    pub fn rounding(self) -> Rounding {
        use Rounding::*;
        let index = (self.0 & Self::ROUNDING) >> Self::ROUNDING.trailing_zeros();
        [NearestEven, TowardPositive, TowardNegative, TowardZero][index as usize]
    }

    /// That of conversions to integers.
    #[inline(always)]
    pub fn integer_rounding(self) -> Rounding {
        if self.0 & Self::ROUNDS_INTEGERS != 0 { self.rounding() } else { Rounding::TowardZero }
    }

    /// Whether denormals count as zero.
    #[inline(always)]
    pub fn flushes(self, is_double: bool) -> bool {
        self.0 & Self::KEEPS_DENORMALS[usize::from(is_double)] == 0
    }

    /// Whether arithmetic is the host's own.
    #[inline(always)]
    pub fn is_usual(self) -> bool {
        self.0 & !Self::ROUNDS_INTEGERS == Self::USUAL.0
    }
}

#[repr(C, align(64))]
pub struct Registers {
    bytes: [u8; END + MAX_PAYLOAD_BYTES],
    masks: [u32; 4],
}

/// Like `array::from_fn`, but certain to be inlined, and so compiled for the caller's instruction set.
#[inline(always)]
pub fn each<T: Zeroable, const N: usize>(mut value: impl FnMut(usize) -> T) -> [T; N] {
    let (mut all, mut index) = (<[T; N]>::zeroed(), 0);
    while index < N {
        all[index] = value(index);
        index += 1;
    }
    all
}

/// The numbers of the bits that are set, in order.
#[inline(always)]
pub fn channels(mut set: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let first = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(first)
    })
}

impl Registers {
    /// For native code: where a set of channels is kept. The bytes come first.
    pub const fn mask_offset(mask: Mask) -> usize {
        std::mem::offset_of!(Self, masks) + mask as usize * size_of::<u32>()
    }

    pub fn new(fill: u8, constants: &[u8]) -> Self {
        let mut bytes = [0; END + MAX_PAYLOAD_BYTES];
        bytes[..GENERAL_BYTES].fill(fill);
        bytes[CONSTANTS..][..constants.len()].copy_from_slice(constants);
        Self { bytes, masks: [u32::MAX; 4] }
    }

    #[inline(always)]
    pub fn mode(&self) -> FloatMode {
        FloatMode(self.get::<u32>(CONTROL) & FloatMode::BITS)
    }

    #[inline(always)]
    pub fn mask(&self, mask: Mask) -> u32 {
        self.masks[mask as usize]
    }

    #[inline(always)]
    pub fn set_mask(&mut self, mask: Mask, channels: u32) {
        self.masks[mask as usize] = channels;
    }

    /// A bit for each of an instruction's channels that is enabled, from its first.
    #[inline(always)]
    pub fn enabled(&self, enable: Enable) -> u32 {
        self.mask(enable.mask).wrapping_shr(enable.first.into()) & enable.own
    }

    /// At most [`MAX_PAYLOAD_BYTES`].
    #[inline(always)]
    pub fn bytes(&self, offset: usize, length: usize) -> &[u8] {
        &self.bytes[offset % END..][..length]
    }

    #[inline(always)]
    pub fn bytes_mut(&mut self, offset: usize, length: usize) -> &mut [u8] {
        &mut self.bytes[offset % END..][..length]
    }

    pub fn general(&self) -> &[u8] {
        &self.bytes[..GENERAL_BYTES]
    }

    #[inline(always)]
    pub fn get<T: Pod>(&self, offset: usize) -> T {
        bytemuck::pod_read_unaligned(self.bytes(offset, size_of::<T>()))
    }

    #[inline(always)]
    pub fn set<T: Pod>(&mut self, offset: usize, value: T) {
        self.bytes_mut(offset, size_of::<T>()).copy_from_slice(bytemuck::bytes_of(&value));
    }

    #[inline(always)]
    pub fn read<T: Pod, const N: usize>(&self, slot: Slot) -> [T; N] {
        if slot.is_scalar() { [self.get(slot.offset()); N] } else { self.get(slot.offset()) }
    }

    /// Writes the elements that have a bit in `enabled`.
    #[inline(always)]
    pub fn write<T: Pod, const N: usize>(&mut self, offset: usize, enabled: u32, values: [T; N]) {
        if !enabled << (32 - N) == 0 {
            return self.set(offset, values);
        }
        let old: [T; N] = self.get(offset);
        self.set(offset, choose(enabled, values, old));
    }
}

/// The elements of `set` that have a bit in `mask`, and the others of `clear`.
#[inline(always)]
pub fn choose<T: Pod, const N: usize>(mask: u32, set: [T; N], clear: [T; N]) -> [T; N] {
    each(|i| std::hint::select_unpredictable(mask & 1 << i != 0, set[i], clear[i]))
}
