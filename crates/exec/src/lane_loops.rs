//! The loops that compute the IR's pure operations for a batch.
//!
//! Each is made from the operation's one definition, for every width and instruction set. There are
//! many, and they are most of the time that this crate takes to build.

use zemock_ir::ops::{self, Bits, ChunkFn, Func, Visitor, Width, conjure};

use crate::lanes::{Chunk, Isa, Operands, Registers, bits, for_each_isa};

/// Computes every lane of a set of chunks.
///
/// # Safety
/// See [`Registers`].
pub type LaneLoop = unsafe fn(&Operands, Registers, u64);

/// The loop for an operation, if it has a form for whole chunks.
pub fn lane_loop(func: Func, first: Width, result: Width, isa: Isa) -> Option<LaneLoop> {
    let Loops(for_isa) = ops::visit(func, first, result)?;
    Some(for_isa?(isa))
}

struct Loops(Option<fn(Isa) -> LaneLoop>);

impl Visitor for Loops {
    fn by_lane<A: Bits, B: Bits, C: Bits, R: Bits, F: Fn(A, B, C) -> R + Copy>(_: F) -> Self {
        Self(None)
    }

    fn by_chunk<A: Bits, B: Bits, C: Bits, R: Bits, F>(
        _: impl Fn(A, B, C) -> R + Copy,
        _: F,
    ) -> Self
    where
        F: Fn(Chunk<A>, Chunk<B>, Chunk<C>) -> Chunk<R> + Copy,
    {
        Self(Some(over_chunks::<A, B, C, R, F>))
    }
}

for_each_isa! {
    fn over_chunks<A: Bits, B: Bits, C: Bits, R: Bits, F: ChunkFn<A, B, C, R>>(
        operands: &Operands,
        registers: Registers,
        chunks: u64,
    ) {
        let Operands { result, args: [a, b, c] } = *operands;
        for chunk in bits(chunks) {
            // SAFETY: the caller vouches for the registers, and any bits are valid. The visitor
            // was given a value of `F`.
            unsafe {
                let a = registers.chunk(a, chunk).read_unaligned();
                let b = registers.chunk(b, chunk).read_unaligned();
                let c = registers.chunk(c, chunk).read_unaligned();
                registers.result(result, chunk).write_unaligned(conjure::<F>()(a, b, c));
            }
        }
    }
}
