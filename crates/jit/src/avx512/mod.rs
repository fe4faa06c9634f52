//! The back end for x86-64 with AVX-512.
//!
//! A chunk's 16 lanes fill one vector register, or two if they have 64 bits. Booleans and the set
//! of active lanes are in mask registers, and values for the whole chunk in general registers.
//! There are three stages: `lower` selects instructions on virtual registers, `regalloc` gives
//! those their locations, and `assemble` encodes the result.

mod assemble;
mod buffer;
mod lower;
mod operands;
mod regalloc;
mod x86;

use crate::abi::{CACHE_LINE, OPERAND_BYTES};
use crate::code::{Assembled, Frames, Interface, Request};

pub fn is_supported() -> bool {
    macro_rules! has {
        ($($feature:tt)*) => { $(std::arch::is_x86_feature_detected!($feature))&&* };
    }
    has!("avx2" "fma" "bmi1" "bmi2" "popcnt" "avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl")
}

pub fn compile(request: Request) -> Option<Assembled> {
    let lower::Lowered { mut buffer, sync_points, slow_paths, interpreted, guards, waiting_lanes } =
        lower::lower(request)?;
    if guards.len() > request.code.sites.len() {
        return None;
    }
    buffer.remove_dead();
    let allocation = regalloc::allocate(&buffer, waiting_lanes.end, request.inputs.end);
    let frames = Frames {
        first_header: allocation.shared_end.next_multiple_of(CACHE_LINE) + OPERAND_BYTES,
        // An odd number of lines spreads the frames over all sets of the cache.
        size: (OPERAND_BYTES + allocation.frame_end).next_multiple_of(CACHE_LINE) | CACHE_LINE,
        used: allocation.frame_end,
    };
    let interface =
        Interface { sync_points, slow_paths, interpreted, guards, frames, waiting_lanes };
    Some(assemble::assemble(buffer, &allocation, interface))
}
