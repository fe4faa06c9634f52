//! The graph of the blocks that can be reached, and its dominators.

use std::ops::Range;

use smallvec::SmallVec;

use super::{Block, Function, TooLarge};

pub struct Cfg {
    /// Reverse postorder.
    pub order: Vec<Block>,
    /// One entry for each incoming edge.
    pub preds: Vec<SmallVec<[Block; 2]>>,
    pub parent: Vec<Block>,
    /// Each block's descendants in the depth-first search, as a range of its preorder.
    searched: Vec<Range<u32>>,
    /// The same, in the dominator tree.
    dominated: Vec<Range<u32>>,
}

impl Cfg {
    pub fn new(f: &Function) -> Result<Self, TooLarge> {
        let count = f.block_count();
        f.spend(4 * count)?;
        let mut preds = vec![SmallVec::new(); count];
        let mut searched = vec![0..0; count];
        let (mut order, mut stack, mut clock) = (Vec::new(), vec![(Block::ENTRY, 0)], 1);
        searched[0].end = 1;
        while let Some((block, next)) = stack.pop() {
            // The last edge is searched first, so that the first comes first in the order.
            let Some(edge) = f[block].end.edges().iter().nth_back(next) else {
                searched[block.index()].end = clock;
                order.push(block);
                continue;
            };
            stack.push((block, next + 1));
            preds[edge.target.index()].push(block);
            if searched[edge.target.index()].is_empty() {
                searched[edge.target.index()] = clock..clock + 1;
                clock += 1;
                stack.push((edge.target, 0));
            }
        }
        order.reverse();
        let (parent, dominated) = (vec![Block::ENTRY; count], vec![0..1; count]);
        let mut cfg = Self { order, preds, parent, searched, dominated };
        cfg.find_dominators(f)?;
        cfg.number_dominators();
        Ok(cfg)
    }

    /// The iteration of Cooper, Harvey and Kennedy.
    fn find_dominators(&mut self, f: &Function) -> Result<(), TooLarge> {
        let rank = self.ranks();
        let mut known = vec![false; self.parent.len()];
        known[0] = true;
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &block in &self.order[1..] {
                let mut steps = 1;
                let preds = self.preds[block.index()].iter().copied();
                let common = preds.filter(|pred| known[pred.index()]).reduce(|mut a, mut b| {
                    while a != b && f.spend(1).is_ok() {
                        let later = if rank[a.index()] > rank[b.index()] { &mut a } else { &mut b };
                        *later = self.parent[later.index()];
                    }
                    steps += 1;
                    a
                });
                f.spend(steps)?;
                let common = common.unwrap_or(Block::ENTRY);
                changed |= std::mem::replace(&mut self.parent[block.index()], common) != common;
                known[block.index()] = true;
            }
        }
        Ok(())
    }

    fn number_dominators(&mut self) {
        let mut size = vec![1; self.parent.len()];
        for &block in self.order[1..].iter().rev() {
            size[self.parent[block.index()].index()] += size[block.index()];
        }
        // A range grows as its children take their places, and ends at its full size.
        for &block in &self.order[1..] {
            let parent = &mut self.dominated[self.parent[block.index()].index()];
            let start = parent.end;
            parent.end += size[block.index()];
            self.dominated[block.index()] = start..start + 1;
        }
    }

    /// Each block's place in the order.
    pub fn ranks(&self) -> Vec<usize> {
        ranks(&self.order, self.parent.len())
    }

    pub fn dominates(&self, above: Block, below: Block) -> bool {
        self.dominated[above.index()].contains(&self.dominated[below.index()].start)
    }

    pub fn is_search_ancestor(&self, above: Block, below: Block) -> bool {
        self.searched[above.index()].contains(&self.searched[below.index()].start)
    }

    /// An order in which the blocks that each one dominates follow it directly.
    pub fn dominator_preorder(&self) -> Vec<Block> {
        let mut order = self.order.clone();
        order.sort_unstable_by_key(|block| self.dominated[block.index()].start);
        order
    }
}

pub fn ranks(order: &[Block], count: usize) -> Vec<usize> {
    let mut ranks = vec![usize::MAX; count];
    for (rank, block) in order.iter().enumerate() {
        ranks[block.index()] = rank;
    }
    ranks
}
