//! The control-flow graph of the reachable blocks, and its dominator tree.

use std::ops::Range;

use smallvec::SmallVec;

use crate::function::{Block, Function, TooLarge};

/// The vectors are indexed by block, except for `order`.
pub struct Cfg {
    /// Reverse postorder.
    pub order: Vec<Block>,
    /// One entry for each incoming edge.
    pub preds: Vec<SmallVec<[Block; 2]>>,
    /// The immediate dominator of each block.
    pub idom: Vec<Block>,
    /// Each block's descendants in the depth-first search, as a range of its preorder.
    dfs_ranges: Vec<Range<u32>>,
    /// The same, in the dominator tree.
    dominator_ranges: Vec<Range<u32>>,
}

impl Cfg {
    pub fn new(f: &Function) -> Result<Self, TooLarge> {
        let count = f.block_count();
        f.charge(4 * count)?;
        let mut preds = vec![SmallVec::new(); count];
        let mut dfs_ranges = vec![0..0; count];
        let (mut order, mut stack, mut clock) = (Vec::new(), vec![(Block::ENTRY, 0)], 1);
        dfs_ranges[0].end = 1;
        while let Some((block, next)) = stack.pop() {
            // The last edge is dfs_ranges first, so that the first comes first in the order.
            let Some(edge) = f[block].terminator.edges().iter().nth_back(next) else {
                dfs_ranges[block.index()].end = clock;
                order.push(block);
                continue;
            };
            stack.push((block, next + 1));
            preds[edge.target.index()].push(block);
            if dfs_ranges[edge.target.index()].is_empty() {
                dfs_ranges[edge.target.index()] = clock..clock + 1;
                clock += 1;
                stack.push((edge.target, 0));
            }
        }
        order.reverse();
        let (idom, dominator_ranges) = (vec![Block::ENTRY; count], vec![0..1; count]);
        let mut cfg = Self { order, preds, idom, dfs_ranges, dominator_ranges };
        cfg.find_dominators(f)?;
        cfg.number_dominators();
        Ok(cfg)
    }

    /// The iterative algorithm of Cooper, Harvey and Kennedy: a block's immediate dominator is the
    /// nearest common dominator of its predecessors.
    fn find_dominators(&mut self, f: &Function) -> Result<(), TooLarge> {
        let rank = self.ranks();
        let mut known = vec![false; self.idom.len()];
        known[0] = true;
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &block in &self.order[1..] {
                let mut steps = 1;
                let preds = self.preds[block.index()].iter().copied();
                let common = preds.filter(|pred| known[pred.index()]).reduce(|mut a, mut b| {
                    while a != b && f.charge(1).is_ok() {
                        let later = if rank[a.index()] > rank[b.index()] { &mut a } else { &mut b };
                        *later = self.idom[later.index()];
                    }
                    steps += 1;
                    a
                });
                f.charge(steps)?;
                let common = common.unwrap_or(Block::ENTRY);
                changed |= std::mem::replace(&mut self.idom[block.index()], common) != common;
                known[block.index()] = true;
            }
        }
        Ok(())
    }

    /// Numbers the dominator tree in preorder, so that dominance is one test of a range.
    fn number_dominators(&mut self) {
        let mut size = vec![1; self.idom.len()];
        for &block in self.order[1..].iter().rev() {
            size[self.idom[block.index()].index()] += size[block.index()];
        }
        // A range grows as its children take their places, and ends at its full size.
        for &block in &self.order[1..] {
            let parent = &mut self.dominator_ranges[self.idom[block.index()].index()];
            let start = parent.end;
            parent.end += size[block.index()];
            self.dominator_ranges[block.index()] = start..start + 1;
        }
    }

    /// Each block's place in the order.
    pub fn ranks(&self) -> Vec<usize> {
        ranks(&self.order, self.idom.len())
    }

    pub fn dominates(&self, above: Block, below: Block) -> bool {
        self.dominator_ranges[above.index()].contains(&self.dominator_ranges[below.index()].start)
    }

    /// Whether the depth-first search came to `below` by way of `above`.
    pub fn is_dfs_ancestor(&self, above: Block, below: Block) -> bool {
        self.dfs_ranges[above.index()].contains(&self.dfs_ranges[below.index()].start)
    }

    /// An order in which the blocks that each one dominates follow it directly.
    pub fn dominator_preorder(&self) -> Vec<Block> {
        let mut order = self.order.clone();
        order.sort_unstable_by_key(|block| self.dominator_ranges[block.index()].start);
        order
    }
}

/// The inverse of an order: the position of each of `count` blocks in it.
pub fn ranks(order: &[Block], count: usize) -> Vec<usize> {
    let mut ranks = vec![usize::MAX; count];
    for (rank, block) in order.iter().enumerate() {
        ranks[block.index()] = rank;
    }
    ranks
}
