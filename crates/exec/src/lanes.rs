//! Sets of lanes, the registers of a batch, and how loops over them are compiled for the host.
//!
//! A batch has up to 64 chunks, and each chunk has a *frame* of registers. The interpreter runs an
//! instruction as one loop over the active chunks, so the cost of dispatching it is shared by up to
//! 1,024 work-items.
//!
//! A register with one value for each chunk is vectorised too: it keeps the value of chunk `i`
//! where others keep that of lane `i`. The 16 chunks whose values thus share a frame are a *pack*.

use std::arch::x86_64::{_mm_cmpeq_epi8, _mm_loadu_si128, _mm_movemask_epi8, _mm_setzero_si128};

pub use zemock_ir::chunk::{Chunk, LANES, each_lane};
pub use zemock_jit::abi::MAX_CHUNKS;
use zemock_jit::{Backend, InstructionSet};

/// The mask of all the lanes of a chunk.
pub const FULL: u16 = u16::MAX;

/// The numbers of the bits that are set, in order.
#[inline(always)]
pub fn bits(set: impl Into<u64>) -> impl Iterator<Item = usize> + Clone {
    let mut set = set.into();
    std::iter::from_fn(move || {
        let first = std::num::NonZeroU64::new(set)?.trailing_zeros() as usize;
        set &= set - 1;
        Some(first)
    })
}

/// A set of chunks by packs: the number and the mask of each that is not empty.
#[inline(always)]
pub fn by_pack(mut chunks: u64) -> impl Iterator<Item = (usize, u16)> {
    std::iter::from_fn(move || {
        let pack = bits(chunks).next()? / LANES;
        let mask = (chunks >> (pack * LANES)) as u16;
        chunks ^= u64::from(mask) << (pack * LANES);
        Some((pack, mask))
    })
}

/// The lanes whose bytes are not zero.
#[inline(always)]
pub fn nonzero_lanes(bytes: Chunk<u8>) -> u16 {
    // SAFETY: every x86-64 has these, and the load covers the array.
    unsafe {
        let zeros = _mm_cmpeq_epi8(_mm_loadu_si128(bytes.as_ptr().cast()), _mm_setzero_si128());
        !(_mm_movemask_epi8(zeros) as u16)
    }
}

/// A set of the lanes of a batch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lanes {
    masks: [u16; MAX_CHUNKS],
    /// The chunks whose masks are not empty.
    chunks: u64,
}

impl From<[u16; MAX_CHUNKS]> for Lanes {
    #[inline(always)]
    fn from(masks: [u16; MAX_CHUNKS]) -> Self {
        let mut lanes = Self { masks, chunks: 0 };
        lanes.recount();
        lanes
    }
}

impl Default for Lanes {
    fn default() -> Self {
        Self::NONE
    }
}

impl Lanes {
    pub const NONE: Self = Self { masks: [0; MAX_CHUNKS], chunks: 0 };

    #[inline(always)]
    pub fn chunks(&self) -> u64 {
        self.chunks
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.chunks == 0
    }

    #[inline(always)]
    pub fn mask(&self, chunk: usize) -> u16 {
        self.masks[chunk % MAX_CHUNKS]
    }

    pub fn masks(&self) -> &[u16; MAX_CHUNKS] {
        &self.masks
    }

    /// The lanes that these masks give some chunks.
    #[inline(always)]
    pub fn of_chunks(masks: &[u16; MAX_CHUNKS], chunks: u64) -> Self {
        let mut lanes = Self::from(*masks);
        bits(lanes.chunks & !chunks).for_each(|chunk| lanes.masks[chunk % MAX_CHUNKS] = 0);
        lanes.chunks &= chunks;
        lanes
    }

    #[inline(always)]
    pub fn set(&mut self, chunk: usize, mask: u16) {
        self.masks[chunk % MAX_CHUNKS] = mask;
        self.chunks = self.chunks & !(1 << chunk) | u64::from(mask != 0) << chunk;
    }

    #[inline(always)]
    pub fn insert(&mut self, lane: usize) {
        self.set(lane / LANES, self.mask(lane / LANES) | 1 << (lane % LANES));
    }

    #[inline(always)]
    pub fn contains(&self, lane: usize) -> bool {
        lane < MAX_CHUNKS * LANES && self.mask(lane / LANES) >> (lane % LANES) & 1 != 0
    }

    #[inline(always)]
    pub fn add(&mut self, other: &Self) {
        self.masks.iter_mut().zip(&other.masks).for_each(|(mask, other)| *mask |= other);
        self.chunks |= other.chunks;
    }

    /// Moves out the lanes that `select` picks in each active chunk.
    #[inline(always)]
    pub fn split_off(&mut self, mut select: impl FnMut(usize) -> u16) -> Self {
        let mut taken = Self::NONE;
        for chunk in bits(self.chunks) {
            taken.masks[chunk % MAX_CHUNKS] = select(chunk);
        }
        for (taken, mask) in taken.masks.iter_mut().zip(&mut self.masks) {
            *taken &= *mask;
            *mask ^= *taken;
        }
        self.recount();
        taken.recount();
        taken
    }

    #[inline(always)]
    fn recount(&mut self) {
        self.chunks = 0;
        for (pack, masks) in self.masks.as_chunks::<LANES>().0.iter().enumerate() {
            let used = nonzero_lanes(each_lane(|chunk| u8::from(masks[chunk] != 0)));
            self.chunks |= u64::from(used) << (pack * LANES);
        }
    }

    /// The set in which lane `i` stands for chunk `i` of this one.
    #[inline(always)]
    pub fn packs(&self) -> Self {
        let mut packs = Self::NONE;
        by_pack(self.chunks).for_each(|(pack, mask)| packs.set(pack, mask));
        packs
    }

    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = usize> + Clone {
        bits(self.chunks).flat_map(|chunk| bits(self.mask(chunk)).map(move |i| chunk * LANES + i))
    }
}

/// Where a register is. One that is the same for the whole launch lies outside the frames, and
/// holds its value in all 16 lanes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Register {
    pub offset: u32,
    /// All ones in a frame, and else zero, so that finding it needs no branch.
    pub in_frame: u32,
}

impl Register {
    /// A register at this offset from the start of each frame.
    pub fn framed(offset: usize) -> Self {
        Self { offset: offset as u32, in_frame: u32::MAX }
    }

    /// A register at this offset from the start of the storage.
    pub fn uniform(offset: usize) -> Self {
        Self { offset: offset as u32, in_frame: 0 }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Operands {
    pub result: Register,
    pub args: [Register; 3],
}

/// The registers of a batch.
///
/// The methods are safe to call with a register of the code that this was laid out for, and a chunk
/// of the batch. A register may be read as any plain type, since 128 spare bytes follow the last.
#[derive(Clone, Copy)]
pub struct Registers {
    pub base: *mut u8,
    /// The distance between frames.
    pub frame: u32,
}

impl Registers {
    #[inline(always)]
    pub fn chunk<T>(self, register: Register, chunk: usize) -> *mut Chunk<T> {
        let frame = (chunk as u32).wrapping_mul(self.frame) & register.in_frame;
        self.base.wrapping_add(register.offset as usize).wrapping_add(frame as usize).cast()
    }

    /// Quicker than [`Registers::chunk`]. Results outside the frames are computed in chunk 0 only.
    #[inline(always)]
    pub fn result<T>(self, register: Register, chunk: usize) -> *mut Chunk<T> {
        self.chunk(Register { in_frame: u32::MAX, ..register }, chunk)
    }

    #[inline(always)]
    pub fn lane<T>(self, register: Register, lane: usize) -> *mut T {
        self.chunk::<T>(register, lane / LANES).cast::<T>().wrapping_add(lane % LANES)
    }
}

/// The instruction sets that lane loops are compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Isa {
    Baseline,
    Avx2,
    Avx512,
}

impl Isa {
    /// The best that the host has, up to a limit.
    pub fn best(limit: Option<InstructionSet>) -> Self {
        let has = |isa| limit.is_none_or(|limit| isa <= limit) && Backend::new(isa).is_some();
        match [InstructionSet::Avx2, InstructionSet::Avx512].map(has) {
            [_, true] => Self::Avx512,
            [true, _] => Self::Avx2,
            _ => Self::Baseline,
        }
    }

    pub fn backend(self) -> Option<Backend> {
        match self {
            Self::Baseline => None,
            Self::Avx2 => Backend::new(InstructionSet::Avx2),
            Self::Avx512 => Backend::new(InstructionSet::Avx512),
        }
    }
}

/// Defines a function that returns `$body` as compiled for an [`Isa`] that the host has. The body
/// sees that set as the constant `ISA`.
macro_rules! for_each_isa {
    (
        $(#[$doc:meta])*
        $visibility:vis fn $name:ident<$($type:ident $(: $bound:path)?),*>
        ($($arg:ident: $arg_type:ty),* $(,)?) $(-> $result:ty)? $body:block
    ) => {
        $(#[$doc])*
        $visibility fn $name<$($type $(: $bound)?),*>(
            isa: $crate::lanes::Isa,
        ) -> unsafe fn($($arg_type),*) $(-> $result)? {
            use $crate::lanes::Isa;

            unsafe fn baseline<$($type $(: $bound)?),*>($($arg: $arg_type),*) $(-> $result)? {
                #[allow(dead_code)]
                const ISA: Isa = Isa::Baseline;
                $body
            }

            #[target_feature(enable = "avx2,fma,f16c,bmi1,bmi2,lzcnt,popcnt")]
            unsafe fn avx2<$($type $(: $bound)?),*>($($arg: $arg_type),*) $(-> $result)? {
                #[allow(dead_code)]
                const ISA: Isa = Isa::Avx2;
                $body
            }

            #[target_feature(enable = "avx2,fma,f16c,bmi1,bmi2,lzcnt,popcnt")]
            #[target_feature(enable = "avx512f,avx512bw,avx512cd,avx512dq,avx512vl")]
            unsafe fn avx512<$($type $(: $bound)?),*>($($arg: $arg_type),*) $(-> $result)? {
                #[allow(dead_code)]
                const ISA: Isa = Isa::Avx512;
                $body
            }

            match isa {
                Isa::Baseline => baseline::<$($type),*>,
                Isa::Avx2 => avx2::<$($type),*>,
                Isa::Avx512 => avx512::<$($type),*>,
            }
        }
    };
}
pub(crate) use for_each_isa;
