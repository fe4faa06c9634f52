//! Where the lanes of a chunk may be waiting, and where they are sure to meet again.
//!
//! As in the interpreter, lanes that diverge wait at their blocks, and the earliest block runs
//! first. Working out beforehand at which blocks any can be waiting turns most edges into plain
//! jumps.

use std::collections::BTreeSet;

use zemock_ir::analysis::Loops;
use zemock_ir::vcode::{VCode, VEdge, VTerminator};

const MAX_PASSES: usize = 64;
/// The most blocks between a fork and its join.
const MAX_REGION: usize = 64;

/// The first later block at which lanes may be waiting, as a block is entered and as it is left.
#[derive(Clone, Copy)]
pub struct NextWait {
    pub on_entry: Option<usize>,
    pub on_exit: Option<usize>,
}

/// The indexes of a branch's edges, in the order of their targets.
pub fn in_order(edges: &[VEdge; 2]) -> [usize; 2] {
    let rank = |edge: &VEdge| edge.target.unwrap_or(usize::MAX);
    if rank(&edges[0]) <= rank(&edges[1]) { [0, 1] } else { [1, 0] }
}

/// By rank. Lanes wait if they take the later side of a divergent branch, or if they would pass a
/// block at which others wait. None if loops nest too deeply for the search to settle.
pub fn find_waits(code: &VCode, loops: &Loops) -> Option<Vec<NextWait>> {
    // By loop header: the blocks outside at which lanes wait while others go round again.
    let mut exits = vec![BTreeSet::new(); code.blocks.len()];
    for _ in 0..MAX_PASSES {
        let (mut waits, mut found, mut changed) = (BTreeSet::new(), Vec::new(), false);
        for (rank, block) in code.blocks.iter().enumerate() {
            waits.remove(&rank);
            let on_entry = waits.first().copied();
            waits.extend(&exits[rank]);
            let [earlier, later] = match &block.terminator {
                VTerminator::Trap(_) => [None, None],
                VTerminator::Jump(edge) | VTerminator::Barrier(edge, _) => [None, edge.target],
                VTerminator::Branch { edges, .. } => {
                    in_order(edges).map(|index| edges[index].target)
                }
            };
            let diverges =
                matches!(block.terminator, VTerminator::Branch { is_divergent: true, .. });
            for (target, must_wait) in [(later, diverges), (earlier, false)] {
                if let Some(target) = target.filter(|&target| target > rank)
                    && (must_wait || waits.first().is_some_and(|&first| first <= target))
                {
                    waits.insert(target);
                    if let Some(outer) = loops.between(rank, target).last() {
                        changed |= exits[loops.all[outer].blocks.start].insert(target);
                    }
                }
            }
            found.push(NextWait { on_entry, on_exit: waits.first().copied() });
        }
        if !changed {
            return Some(found);
        }
    }
    None
}

/// The predecessors of each block, by rank.
pub fn predecessors(code: &VCode) -> Vec<Vec<usize>> {
    let mut preds = vec![Vec::new(); code.blocks.len()];
    for (rank, block) in code.blocks.iter().enumerate() {
        for target in block.terminator.edges().iter().filter_map(|edge| edge.target) {
            preds[target].push(rank);
        }
    }
    preds
}

/// The start of a small region with one entry and one exit that ends at `join`, if there is one.
/// The lanes at the join are then just those that left that block.
pub fn fork_of(code: &VCode, preds: &[Vec<usize>], join: usize) -> Option<usize> {
    let (mut fork, mut rank) = (join - 1, join);
    while rank > fork {
        for &pred in &preds[rank] {
            fork = fork.min(pred);
        }
        // A loop is taken whole, from the block before it.
        let is_header = |block: usize| preds[block].iter().any(|pred| (block..join).contains(pred));
        if rank == fork + 1 && is_header(fork) {
            fork -= 1;
        }
        if join - fork > MAX_REGION {
            return None;
        }
        rank -= 1;
    }
    let stays =
        |edge: &VEdge| edge.target.is_some_and(|target| (fork + 1..=join).contains(&target));
    let is_closed =
        code.blocks[fork..join].iter().all(|block| block.terminator.edges().iter().all(stays));
    is_closed.then_some(fork)
}
