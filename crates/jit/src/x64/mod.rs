//! The back end for x86-64, with AVX2 or with AVX-512.
//!
//! There are three stages: `lower` selects instructions on virtual registers, `regalloc` gives
//! those their locations, and `encoder` encodes the result. Lowering works on all the lanes of a
//! value at once, and is the same for both instruction sets. `simd` has all that tells them apart.
//! Values for the whole chunk, and the set of active lanes, are in general registers.

mod assemble;
mod buffer;
mod encoder;
mod fold_loads;
mod lower;
mod operands;
mod regalloc;
pub mod routine;
mod simd;
mod splitting;
mod x86;

use zemock_ir::chunk::LANES;

use crate::abi::CACHE_LINE;
use crate::code::{Assembled, Frames, InstructionSet, Interface, Request};

pub fn is_supported(isa: InstructionSet) -> bool {
    macro_rules! has {
        ($($feature:tt)*) => { $(std::arch::is_x86_feature_detected!($feature))&&* };
    }
    has!("avx2" "fma" "f16c" "bmi1" "bmi2" "lzcnt" "popcnt")
        && (isa == InstructionSet::Avx2
            || has!("avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl"))
}

pub fn compile(request: Request) -> Option<Assembled> {
    let lower::Lowered { mut buffer, sync_points, slow_paths, interpreted, guards, logged, zeroed } =
        lower::lower(request)?;
    if guards.len() > request.code.sites.len() {
        return None;
    }
    buffer.remove_dead();
    fold_loads::fold_loads(&mut buffer);
    let allocate = |buffer: &_| regalloc::allocate(buffer, zeroed.end, request.inputs.end);
    let mut allocation = allocate(&buffer);
    if splitting::split_spills(&mut buffer, &allocation) {
        allocation = allocate(&buffer);
    }
    let frames = Frames {
        first_header: allocation.shared_end.next_multiple_of(CACHE_LINE),
        // An odd number of lines spreads the frames over all sets of the cache.
        size: allocation.frame_end.next_multiple_of(CACHE_LINE) | CACHE_LINE,
        chunks: request.code.lanes / LANES,
    };
    let interface =
        Interface { sync_points, slow_paths, interpreted, guards, logged, frames, zeroed };
    Some(assemble::assemble(buffer, &allocation, interface))
}
