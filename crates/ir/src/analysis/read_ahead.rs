//! Finds the loads of a software-pipelined loop, which fetch values for its next iteration.
//!
//! The last iteration's values are dropped, so such a load may leave its buffer with no effect.

use rustc_hash::FxHashSet;

use super::loops::Loops;
use crate::function::{Function, Value};
use crate::op::Op;

/// The loads whose values are only ever passed on to the start of an iteration.
pub fn read_aheads(f: &Function, loops: &Loops) -> FxHashSet<Value> {
    let ends = loops.all.iter().flat_map(|each| [each.blocks.start, each.blocks.end - 1]);
    let headers_and_latches: FxHashSet<_> = ends.map(|rank| loops.order[rank]).collect();
    let blocks = || loops.order.iter().map(|&block| &f[block]);
    let edges = || blocks().flat_map(|block| block.terminator.edges());

    let carried = edges().filter(|edge| headers_and_latches.contains(&edge.target));
    let mut loads: FxHashSet<Value> = carried
        .flat_map(|edge| edge.args.iter().copied())
        .filter(|&value| matches!(f[value].op, Op::Load { .. }))
        .collect();
    if !loads.is_empty() {
        let operands = blocks().flat_map(|block| {
            block.insts.iter().flat_map(|&value| &f[value].args).chain(block.terminator.operands())
        });
        let other_edges = edges().filter(|edge| !headers_and_latches.contains(&edge.target));
        for value in operands.chain(other_edges.flat_map(|edge| &edge.args)) {
            loads.remove(value);
        }
    }
    loads
}
