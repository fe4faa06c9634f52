//! Loads and stores whose channels are all within one mapping.

use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
use std::marker::PhantomData;

use zemock_exec::Isa;
use zemock_xe::isa::message::{MemoryMessage, Operation, Shape, Surface};

use crate::code::Send;
use crate::mapping::Mapping;
use crate::ops::Word;
use crate::registers::{Enable, Registers, channels, each};
use crate::vectorised::{Handler, Vectorised, those};

/// How far ahead of neighbouring elements the next threads' are fetched into the cache.
pub const PREFETCH_BYTES: usize = 1024;

/// The bits of an address that count. Compilers tag local addresses above these.
#[inline(always)]
pub fn address_mask(surface: Surface) -> u64 {
    if surface == Surface::Local { (1 << 24) - 1 } else { u64::MAX }
}

/// A message and the mapping that it is expected to reach, with all that can be settled before it is
/// sent. It is valid as long as that mapping is.
pub struct Transfer {
    /// None until a site has reached a mapping.
    handler: Option<Handler<Self, bool>>,
    enable: Enable,
    addresses: usize,
    data: usize,
    /// The bytes from one component to the next in the registers, or of the whole if it is transposed.
    stride: usize,
    components: u8,
    offset: i64,
    mask: u64,
    pub start: u64,
    /// The number of offsets at which a channel's elements fit. Then those for 16 channels that start
    /// an element apart, and for 16 whose elements follow each other.
    pub limit: u64,
    pub dense_limit: u64,
    pub records_limit: u64,
    pub host: *mut u8,
    pub keeper: Keeper,
}

/// Who has the bytes of a mapping.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Keeper {
    Task,
    Group,
    Thread,
}

// SAFETY: the host's bytes are only ever reached through the raw pointer, from any thread.
unsafe impl std::marker::Send for Transfer {}

impl Transfer {
    /// It reaches nothing.
    pub const NONE: Self = Self {
        handler: None,
        enable: Enable::ALL,
        addresses: 0,
        data: 0,
        stride: 0,
        components: 0,
        offset: 0,
        mask: 0,
        start: 0,
        limit: 0,
        dense_limit: 0,
        records_limit: 0,
        host: std::ptr::null_mut(),
        keeper: Keeper::Task,
    };

    /// `data` is where the message's elements are in the registers. None for sizes that are rare.
    pub fn new(
        isa: Isa,
        send: &Send,
        message: MemoryMessage,
        data: usize,
        mapping: Mapping,
    ) -> Option<Self> {
        let limit = |bytes: usize| mapping.limit(bytes as u64);
        let size = usize::from(message.memory_bytes);
        let (components, stride, bytes) = match message.shape {
            Shape::Transposed(count) => (1, size * usize::from(count), size * usize::from(count)),
            Shape::Components(set) => (
                set,
                send.component_stride(message),
                size * (u8::BITS - set.leading_zeros()) as usize,
            ),
        };
        let handler = match (message.address_bytes, message.operation == Operation::Load) {
            (4, true) => handler::<u32, true>(isa, send.channels, message),
            (4, false) => handler::<u32, false>(isa, send.channels, message),
            (_, true) => handler::<u64, true>(isa, send.channels, message),
            (_, false) => handler::<u64, false>(isa, send.channels, message),
        };
        Some(Self {
            handler: Some(handler?),
            enable: send.enable,
            addresses: send.addresses,
            data,
            stride,
            components,
            offset: message.offset.into(),
            mask: address_mask(message.surface),
            start: mapping.start,
            limit: limit(bytes),
            dense_limit: limit(bytes + 15 * size),
            records_limit: limit(16 * bytes),
            host: mapping.host,
            keeper: Keeper::Task,
        })
    }

    pub fn kept_by(self, keeper: Keeper) -> Self {
        Self { keeper, ..self }
    }

    /// Returns whether the mapping holds all that the message reaches. If not, nothing has been moved.
    #[inline(always)]
    pub fn run(&self, registers: &mut Registers) -> bool {
        self.handler.as_ref().is_some_and(|handler| handler.call(self, registers))
    }

    #[inline(always)]
    fn offset_of(&self, address: impl Word) -> u64 {
        (address.bits().wrapping_add_signed(self.offset) & self.mask).wrapping_sub(self.start)
    }
}

fn handler<A: Word, const LOADS: bool>(
    isa: Isa,
    channels: u8,
    message: MemoryMessage,
) -> Option<Handler<Transfer, bool>> {
    Some(match (message.shape, message.memory_bytes, message.register_bytes) {
        (Shape::Transposed(_), ..) => Handler::of::<Transposed<A, LOADS>>(isa, 1),
        (_, 4, 4) => Handler::of::<ByChannel<A, u32, u32, LOADS>>(isa, channels),
        (_, 8, 8) => Handler::of::<ByChannel<A, u64, u64, LOADS>>(isa, channels),
        (_, 2, 4) => Handler::of::<ByChannel<A, u16, u32, LOADS>>(isa, channels),
        (_, 1, 4) => Handler::of::<ByChannel<A, u8, u32, LOADS>>(isa, channels),
        _ => return None,
    })
}

/// From one address of the type `A`.
struct Transposed<A, const LOADS: bool>(PhantomData<A>);

impl<A: Word, const LOADS: bool> Vectorised for Transposed<A, LOADS> {
    type Input = Transfer;
    type Output = bool;

    #[inline(always)]
    fn run<const N: usize>(transfer: &Transfer, registers: &mut Registers) -> bool {
        let offset = transfer.offset_of(registers.get::<A>(transfer.addresses));
        if offset >= transfer.limit || registers.enabled(transfer.enable) & 1 == 0 {
            return false;
        }
        let (host, size) = (transfer.host.wrapping_add(offset as usize), transfer.stride);
        let data = registers.bytes_mut(transfer.data, size).as_mut_ptr();
        let (from, to) = if LOADS { (host, data) } else { (data, host) };
        // SAFETY: the mapping holds these bytes and allows the access, and they are not registers.
        unsafe {
            match size {
                4 => to.copy_from_nonoverlapping(from, 4),
                64 => to.copy_from_nonoverlapping(from, 64),
                _ => to.copy_from_nonoverlapping(from, size),
            }
        }
        true
    }
}

/// With addresses of the type `A`, and elements that are `M` in memory and `R` in registers.
struct ByChannel<A, M, R, const LOADS: bool>(PhantomData<(A, M, R)>);

impl<A: Word, M: Word, R: Word, const LOADS: bool> Vectorised for ByChannel<A, M, R, LOADS> {
    type Input = Transfer;
    type Output = bool;

    #[inline(always)]
    fn run<const N: usize>(transfer: &Transfer, registers: &mut Registers) -> bool {
        match N {
            1 => Self::in_parts::<1, 1>(transfer, registers),
            16 => Self::in_parts::<16, 1>(transfer, registers),
            _ => Self::in_parts::<16, 2>(transfer, registers),
        }
    }
}

impl<A: Word, M: Word, R: Word, const LOADS: bool> ByChannel<A, M, R, LOADS> {
    /// Rows of work-items are often 16 long, so each 16 channels may have their own pattern.
    #[inline(always)]
    fn in_parts<const N: usize, const PARTS: usize>(
        transfer: &Transfer,
        registers: &mut Registers,
    ) -> bool {
        let enabled = registers.enabled(transfer.enable);
        let addresses = registers.get::<[[A; N]; PARTS]>(transfer.addresses);
        let (mut offsets, mut outside) = ([[0; N]; PARTS], 0);
        for part in 0..PARTS {
            offsets[part] = each(
                #[inline(always)]
                |i| transfer.offset_of(addresses[part][i]),
            );
            outside |= those::<N>(
                #[inline(always)]
                |i| offsets[part][i] >= transfer.limit,
            ) << (part * N);
        }
        if outside & enabled != 0 {
            return false;
        }
        for part in 0..PARTS {
            let (data, enabled) =
                (transfer.data + part * N * size_of::<R>(), enabled >> (part * N) & ((1 << N) - 1));
            // SAFETY: the offsets of the enabled channels are below the limit.
            unsafe {
                Self::part(transfer, addresses[part], offsets[part], enabled, data, registers)
            }
        }
        true
    }

    /// # Safety
    /// The mapping allows the access, and holds all the components at each enabled offset.
    #[inline(always)]
    unsafe fn part<const N: usize>(
        transfer: &Transfer,
        addresses: [A; N],
        offsets: [u64; N],
        enabled: u32,
        mut data: usize,
        registers: &mut Registers,
    ) {
        let (is_full, size) = (enabled == (1 << N) - 1, size_of::<M>() as u64);
        let at = |offset: u64| transfer.host.wrapping_add(offset as usize).cast::<M>();
        let (first, last) = (at(offsets[0]), at(offsets[N - 1]));
        let is_dense = is_full
            && transfer.components == 1
            && last == first.wrapping_add(N - 1)
            && are_spaced(addresses, size);
        // SAFETY: the caller vouches for each element. Dense ones lie between the first and the last.
        unsafe {
            if is_dense {
                _mm_prefetch::<_MM_HINT_T0>(first.cast::<i8>().wrapping_add(PREFETCH_BYTES));
                return if LOADS {
                    let loaded = first.cast::<[M; N]>().read_unaligned();
                    registers.set::<[R; N]>(data, each(|i| R::of(loaded[i].bits())));
                } else {
                    let values = registers.get::<[R; N]>(data);
                    first.cast::<[M; N]>().write_unaligned(each(|i| M::of(values[i].bits())));
                };
            }
            let is_uniform = LOADS && is_full && last == first && are_spaced(addresses, 0);
            for component in channels(transfer.components.into()) {
                if is_uniform {
                    registers.set(data, [R::of(first.add(component).read_unaligned().bits()); N]);
                } else {
                    // From memory, they are cheaper than one by one from a vector.
                    let kept = offsets;
                    let offsets = std::hint::black_box(&kept);
                    let values =
                        registers.bytes_mut(data, N * size_of::<R>()).as_mut_ptr().cast::<R>();
                    let one = |i: usize| (at(offsets[i % N]).add(component), values.add(i % N));
                    if is_full {
                        for i in 0..N {
                            Self::element(one(i));
                        }
                    } else {
                        for i in channels(enabled) {
                            Self::element(one(i));
                        }
                    }
                }
                data += transfer.stride;
            }
        }
    }

    /// # Safety
    /// Both places allow the access.
    #[inline(always)]
    unsafe fn element((element, value): (*mut M, *mut R)) {
        // SAFETY: the caller's promise.
        unsafe {
            match LOADS {
                true => value.write_unaligned(R::of(element.read_unaligned().bits())),
                false => element.write_unaligned(M::of(value.read_unaligned().bits())),
            }
        }
    }
}

#[inline(always)]
fn are_spaced<A: Word, const N: usize>(addresses: [A; N], bytes: u64) -> bool {
    let distances: [A; N] = each(|i| A::of(i as u64 * bytes));
    let differs = those::<N>(
        #[inline(always)]
        |i| addresses[i].wrapping_sub(&addresses[0]) != distances[i],
    );
    differs == 0
}
