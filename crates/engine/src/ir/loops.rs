//! The order in which blocks run. Edges lead forwards, but for one at the end of each loop, and a
//! loop's blocks are contiguous. Running the earliest block that has work-items waiting then
//! brings them together again as soon as can be.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::cfg::{Cfg, ranks};
use super::{Block, Edge, End, Function, Op, TooLarge};

pub struct Loop {
    /// Places in the order. The header is first.
    pub blocks: Range<usize>,
    pub parent: Option<usize>,
}

pub struct Loops {
    pub order: Vec<Block>,
    /// Outer loops come before inner ones.
    pub all: Vec<Loop>,
    /// Whether some loop has a second way in, and so other edges that lead backwards.
    pub irreducible: bool,
    rank: Vec<usize>,
    /// By place in the order.
    innermost: Vec<Option<usize>>,
}

impl Loops {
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
            work.retain(|&pred| cfg.is_search_ancestor(header, pred));
            is_header[header.index()] = !work.is_empty();
            while let Some(mut block) = work.pop() {
                if !cfg.is_search_ancestor(header, block) {
                    irreducible = true;
                    continue;
                }
                while let Some(outer) = owner[block.index()] {
                    f.spend(1)?;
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
                f.spend(1)?;
                all[index].blocks.end = order.len();
                within = all[index].parent;
            }
        }
        Ok(Self { rank: ranks(&order, count), order, all, irreducible, innermost })
    }

    /// For each loop, whether it may be waiting for another work-item or the host: it uses
    /// something atomic or volatile, and one of its branches depends on what it has read.
    pub fn polling(&self, f: &Function) -> Result<Vec<bool>, TooLarge> {
        let mut is_used = vec![false; f.value_count()];
        for block in self.order.iter().map(|&block| &f[block]).filter(|_| !self.all.is_empty()) {
            let passed = block.end.edges().iter().flat_map(|edge| &edge.args);
            let args = block.insts.iter().flat_map(|&value| &f[value].args).chain(passed).copied();
            args.chain(block.end.condition()).for_each(|arg| is_used[arg.index()] = true);
        }
        let polls = |each: &Loop| {
            let blocks = || self.order[each.blocks.clone()].iter().map(|&block| &f[block]);
            f.spend(blocks().map(|block| 1 + block.insts.len()).sum())?;
            let insts = || blocks().flat_map(|block| &block.insts);
            let watches = |op| matches!(op, Op::Atomic(_) | Op::Load { volatile: true, .. });
            if !insts().any(|&value| watches(f[value].op) && is_used[value.index()]) {
                return Ok(false);
            }
            let (mut read, mut known) = (FxHashSet::default(), usize::MAX);
            while std::mem::replace(&mut known, read.len()) != read.len() {
                for block in blocks() {
                    f.spend(8 * (1 + block.insts.len() + block.params.len()))?;
                    for &value in &block.insts {
                        if matches!(f[value].op, Op::Atomic(_) | Op::Load { .. })
                            || f[value].args.iter().any(|arg| read.contains(arg))
                        {
                            read.insert(value);
                        }
                    }
                    for edge in block.end.edges() {
                        for (&param, arg) in f[edge.target].params.iter().zip(&edge.args) {
                            read.extend(read.contains(arg).then_some(param));
                        }
                    }
                }
            }
            Ok(blocks().filter_map(|block| block.end.condition()).any(|test| read.contains(&test)))
        };
        self.all.iter().map(polls).collect()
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
    let edges = latches.iter().flat_map(|&block| f[block].end.edges());
    let edges: Vec<Edge> = edges.filter(|edge| edge.target == header).cloned().collect();
    let Some(mut back) = edges.first().cloned() else { return };
    let differs: Vec<bool> =
        (0..back.args.len()).map(|i| edges.iter().any(|e| e.args[i] != back.args[i])).collect();
    for (arg, _) in back.args.iter_mut().zip(&differs).filter(|(_, differs)| **differs) {
        *arg = f.param(latch, f[*arg].width);
    }
    for &block in latches {
        for edge in f[block].end.edges_mut().iter_mut().filter(|edge| edge.target == header) {
            let mut differs = differs.iter();
            edge.args.retain(|_| differs.next() == Some(&true));
            edge.target = latch;
        }
    }
    f[latch].end = End::Jump(back);
}
