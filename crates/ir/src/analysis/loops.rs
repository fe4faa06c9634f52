//! The loop nest, and the order in which blocks run.
//!
//! In that order every edge leads forwards, except for one back edge at the end of each loop, and
//! the blocks of a loop are contiguous. A block's position in the order is its *rank*. When lanes
//! diverge, always running the lowest rank at which lanes wait makes them reconverge as early as
//! they can.

use std::ops::Range;

use super::cfg::{Cfg, ranks};
use crate::function::{Block, Edge, Function, Terminator, TooLarge};

pub struct Loop {
    /// The ranks of its blocks. The header is first, and the latch last.
    pub blocks: Range<usize>,
    /// The loop around it, as an index into [`Loops::all`].
    pub parent: Option<usize>,
}

pub struct Loops {
    pub order: Vec<Block>,
    /// Outer loops come before inner ones.
    pub all: Vec<Loop>,
    /// Whether some loop has a second way in, and so other edges that lead backwards.
    pub irreducible: bool,
    rank: Vec<usize>,
    /// By rank.
    innermost: Vec<Option<usize>>,
}

impl Loops {
    /// Finds the loops, after giving each a single latch that is in no inner loop.
    pub fn new(f: &mut Function) -> Result<Self, TooLarge> {
        let cfg = Cfg::new(f)?;
        let loops = Self::find(f, &cfg)?;
        let mut changed = false;
        for (index, each) in loops.all.iter().enumerate() {
            let header = loops.order[each.blocks.start];
            let mut latches = cfg.preds[header.index()].to_vec();
            latches.retain(|&pred| each.blocks.contains(&loops.rank(pred)));
            if !matches!(latches[..], [only] if loops.innermost[loops.rank(only)] == Some(index)) {
                add_latch(f, header, &latches);
                changed = true;
            }
        }
        if changed { Self::find(f, &Cfg::new(f)?) } else { Ok(loops) }
    }

    /// Havlak's method: from the inside out, a loop is what leads back to its header from below.
    fn find(f: &Function, cfg: &Cfg) -> Result<Self, TooLarge> {
        let count = f.block_count();
        let mut owner: Vec<Option<Block>> = vec![None; count];
        let (mut is_header, mut irreducible) = (vec![false; count], false);
        for &header in cfg.order.iter().rev() {
            let mut work = cfg.preds[header.index()].to_vec();
            work.retain(|&pred| cfg.is_dfs_ancestor(header, pred));
            is_header[header.index()] = !work.is_empty();
            while let Some(mut block) = work.pop() {
                if !cfg.is_dfs_ancestor(header, block) {
                    irreducible = true;
                    continue;
                }
                while let Some(outer) = owner[block.index()] {
                    f.charge(1)?;
                    block = outer;
                }
                if block != header {
                    owner[block.index()] = Some(header);
                    work.extend(&cfg.preds[block.index()]);
                }
            }
        }

        let (mut members, mut stack) = (vec![Vec::new(); count], Vec::new());
        for &block in cfg.order.iter().rev() {
            match owner[block.index()] {
                Some(header) => members[header.index()].push(block),
                None => stack.push((block, None)),
            }
        }
        let (mut order, mut innermost, mut all) = (Vec::new(), Vec::new(), Vec::<Loop>::new());
        while let Some((block, mut within)) = stack.pop() {
            if is_header[block.index()] {
                all.push(Loop { blocks: order.len()..0, parent: within });
                within = Some(all.len() - 1);
                stack.extend(members[block.index()].iter().map(|&member| (member, within)));
            }
            order.push(block);
            innermost.push(within);
            while let Some(index) = within {
                f.charge(1)?;
                all[index].blocks.end = order.len();
                within = all[index].parent;
            }
        }
        Ok(Self { rank: ranks(&order, count), order, all, irreducible, innermost })
    }

    pub fn rank(&self, block: Block) -> usize {
        self.rank[block.index()]
    }

    /// The loops around the block at `rank`, from the inside out.
    pub fn around(&self, rank: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.innermost[rank], |&index| self.all[index].parent)
    }

    /// The loops that hold the block at `inside` but not that at `outside`, from the inside out.
    pub fn between(&self, inside: usize, outside: usize) -> impl Iterator<Item = usize> {
        self.around(inside).take_while(move |&index| !self.all[index].blocks.contains(&outside))
    }
}

/// Leads the edges from `latches` to `header` through one new block.
fn add_latch(f: &mut Function, header: Block, latches: &[Block]) {
    let latch = f.block();
    let edges = latches.iter().flat_map(|&block| f[block].terminator.edges());
    let edges: Vec<Edge> = edges.filter(|edge| edge.target == header).cloned().collect();
    let Some(mut back) = edges.first().cloned() else { return };
    let differs: Vec<bool> =
        (0..back.args.len()).map(|i| edges.iter().any(|e| e.args[i] != back.args[i])).collect();
    for (arg, _) in back.args.iter_mut().zip(&differs).filter(|(_, differs)| **differs) {
        *arg = f.param(latch, f[*arg].width);
    }
    for &block in latches {
        for edge in f[block].terminator.edges_mut().iter_mut().filter(|edge| edge.target == header)
        {
            let mut differs = differs.iter();
            edge.args.retain(|_| differs.next() == Some(&true));
            edge.target = latch;
        }
    }
    f[latch].terminator = Terminator::Jump(back);
}
