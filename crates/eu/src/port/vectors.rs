//! Loads and stores whose channels are all within one mapping.

use std::marker::PhantomData;

use zemock_exec::Isa;
use zemock_xe::isa::message::{Operation, Shape};

use super::Request;
use super::mapping::{Mapping, address_mask};
use crate::ops::Word;
use crate::registers::{Registers, channels, each};
use crate::vectorised::{Handler, Vectorised, those};

/// A transposed access. Returns whether the mapping holds it, and so it has been made.
#[inline(always)]
pub fn transfer_block(
    request: &Request,
    count: u8,
    address: u64,
    mapping: Mapping,
    registers: &mut Registers,
) -> bool {
    let size = usize::from(count) * usize::from(request.message.memory_bytes);
    let Some(host) = mapping.host(address, size) else { return false };
    let data = registers.bytes_mut(request.data, size).as_mut_ptr();
    // SAFETY: the mapping holds these bytes and allows the access, and they are not registers.
    unsafe {
        match request.message.operation {
            Operation::Load => data.copy_from_nonoverlapping(host, size),
            _ => host.copy_from_nonoverlapping(data, size),
        }
    }
    true
}

/// The same for one with an address for each channel.
#[inline(always)]
pub fn transfer(
    isa: Isa,
    channels: u8,
    request: &Request,
    mapping: Mapping,
    registers: &mut Registers,
) -> bool {
    fn with_addresses<A: Word>(
        isa: Isa,
        channels: u8,
        request: &Request,
    ) -> Option<Handler<Input, bool>> {
        Some(match (request.message.memory_bytes, request.message.register_bytes) {
            (4, 4) => Handler::of::<Transfer<A, u32, u32>>(isa, channels),
            (8, 8) => Handler::of::<Transfer<A, u64, u64>>(isa, channels),
            (2, 4) => Handler::of::<Transfer<A, u16, u32>>(isa, channels),
            (1, 4) => Handler::of::<Transfer<A, u8, u32>>(isa, channels),
            _ => return None,
        })
    }
    let handler = match request.message.address_bytes {
        4 => with_addresses::<u32>(isa, channels, request),
        _ => with_addresses::<u64>(isa, channels, request),
    };
    handler.is_some_and(|handler| handler.call(&(*request, mapping), registers))
}

type Input = (Request, Mapping);

/// With addresses of the type `A`, and elements that are `M` in memory and `R` in registers.
struct Transfer<A, M, R>(PhantomData<(A, M, R)>);

impl<A: Word, M: Word, R: Word> Vectorised for Transfer<A, M, R> {
    type Input = Input;
    type Output = bool;

    #[inline(always)]
    fn run<const N: usize>((request, mapping): &Input, registers: &mut Registers) -> bool {
        let Shape::Components(components) = request.message.shape else { return false };
        let (size, enabled) = (size_of::<M>() as u64, request.enabled);
        let (addresses, mask) =
            (registers.get::<[A; N]>(request.addresses), address_mask(request.message.surface));
        let offsets: [u64; N] = each(|i| {
            (addresses[i].bits().wrapping_add_signed(request.message.offset.into()) & mask)
                .wrapping_sub(mapping.start)
        });
        let limit = mapping.limit(size * u64::from(u8::BITS - components.leading_zeros()));
        if those::<N>(
            #[inline(always)]
            |i| offsets[i] >= limit,
        ) & enabled
            != 0
        {
            return false;
        }
        let is_dense = !enabled << (32 - N) == 0
            && components == 1
            && (0..N).fold(0, |any, i| any | offsets[i] ^ (offsets[0] + i as u64 * size)) == 0;
        // A channel that is disabled loads from the start, and drops that.
        let offsets = crate::registers::choose(enabled, offsets, [0; N]);
        for (index, component) in channels(components.into()).enumerate() {
            let data = request.data + index * request.stride;
            let host = |i: usize| {
                mapping
                    .host
                    .wrapping_add(offsets[i % N] as usize)
                    .cast::<M>()
                    .wrapping_add(component)
            };
            // SAFETY: the mapping allows the access, and holds all the components at each offset.
            unsafe {
                if request.message.operation == Operation::Load {
                    let loaded: [M; N] = match is_dense {
                        true => host(0).cast::<[M; N]>().read_unaligned(),
                        false => each(|i| host(i).read_unaligned()),
                    };
                    registers.write::<R, N>(data, enabled, each(|i| R::of(loaded[i].bits())));
                } else if is_dense {
                    let values = registers.get::<[R; N]>(data);
                    host(0).cast::<[M; N]>().write_unaligned(each(|i| M::of(values[i].bits())));
                } else {
                    for i in channels(enabled) {
                        host(i).write_unaligned(registers.get(data + i * size_of::<R>()));
                    }
                }
            }
        }
        true
    }
}
