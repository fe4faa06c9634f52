//! Finds spin loops: those that may be waiting for another work-item, or for the host.
//!
//! Lanes in such a loop must let the others run, or the store that they wait for might never be
//! made.

use rustc_hash::FxHashSet;

use super::loops::Loops;
use crate::function::{Block, Function, TooLarge, Value};
use crate::op::Op;

/// For each loop, whether it polls: it uses the result of an atomic or volatile access, and one of
/// its branches depends on memory.
pub fn polling_loops(f: &Function, loops: &Loops) -> Result<Vec<bool>, TooLarge> {
    if loops.all.is_empty() {
        return Ok(Vec::new());
    }
    let is_used = used_values(f, &loops.order);
    let is_poll = |value: &Value| {
        is_used[value.index()]
            && matches!(f[*value].op, Op::Atomic(_) | Op::Load { volatile: true, .. })
    };
    let mut polling = Vec::new();
    for each in &loops.all {
        let blocks = &loops.order[each.blocks.clone()];
        f.charge(blocks.iter().map(|&block| 1 + f[block].insts.len()).sum())?;
        let has_poll = blocks.iter().flat_map(|&block| &f[block].insts).any(is_poll);
        polling.push(has_poll && branches_on_memory(f, blocks)?);
    }
    Ok(polling)
}

fn used_values(f: &Function, blocks: &[Block]) -> Vec<bool> {
    let mut is_used = vec![false; f.value_count()];
    for block in blocks.iter().map(|&block| &f[block]) {
        let operands = block.insts.iter().flat_map(|&value| &f[value].args);
        for value in operands.chain(block.terminator.uses()) {
            is_used[value.index()] = true;
        }
    }
    is_used
}

/// Whether a branch among `blocks` depends on something that they read from memory.
fn branches_on_memory(f: &Function, blocks: &[Block]) -> Result<bool, TooLarge> {
    let mut loaded = FxHashSet::default();
    loop {
        let known = loaded.len();
        for block in blocks.iter().map(|&block| &f[block]) {
            f.charge(8 * (1 + block.insts.len() + block.params.len()))?;
            for &value in &block.insts {
                if f[value].op.reads_memory()
                    || f[value].args.iter().any(|arg| loaded.contains(arg))
                {
                    loaded.insert(value);
                }
            }
            for edge in block.terminator.edges() {
                for (&param, arg) in f[edge.target].params.iter().zip(&edge.args) {
                    if loaded.contains(arg) {
                        loaded.insert(param);
                    }
                }
            }
        }
        if loaded.len() == known {
            let mut conditions = blocks.iter().filter_map(|&block| f[block].terminator.condition());
            return Ok(conditions.any(|condition| loaded.contains(&condition)));
        }
    }
}
