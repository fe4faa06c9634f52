//! Unrolls short loops whose trip counts are constant, which SPIR-V producers leave to the driver.
//! Their indexes then fold, so private arrays become values and addresses share a base.

use rustc_hash::FxHashMap;

use super::cfg::Cfg;
use super::{Block, Edge, End, Function, Loops, Op, TooLarge, Value, Values, optimise};

const MAX_TRIPS: usize = 32;
/// Instructions in one loop when it is unrolled, and those that a kernel may gain in all.
const MAX_SIZE: usize = 1024;
const MAX_GROWTH: usize = 8192;
/// Each round takes the innermost loops.
const MAX_ROUNDS: usize = 4;

pub fn unroll(f: &mut Function) -> Result<(), TooLarge> {
    let mut budget = MAX_GROWTH;
    for _ in 0..MAX_ROUNDS {
        let (loops, mut changed) = (Loops::new(f)?, false);
        if loops.irreducible || loops.all.is_empty() {
            break;
        }
        let cfg = Cfg::new(f)?;
        for (index, each) in loops.all.iter().enumerate() {
            let is_innermost =
                loops.all.get(index + 1).is_none_or(|next| next.parent != Some(index));
            let blocks = &loops.order[each.blocks.clone()];
            let size: usize = blocks.iter().map(|&block| 1 + f[block].insts.len()).sum();
            f.spend(size)?;
            if is_innermost
                && size <= MAX_SIZE
                && let Some(counted) = Counted::new(f, &cfg, blocks)
                && let Some(repeats) =
                    counted.repeats(f, MAX_TRIPS.min(MAX_SIZE.min(budget) / size))
            {
                (budget, changed) = (budget - repeats * size, true);
                counted.unroll(f, repeats);
            }
        }
        if !changed {
            break;
        }
        optimise(f)?;
    }
    Ok(())
}

/// A loop with one way in, and one way out that every iteration comes to.
struct Counted<'a> {
    /// The header is first, and the latch last.
    blocks: &'a [Block],
    /// Blocks, each with the number of one of its edges.
    entry: (Block, usize),
    exit: (Block, usize),
}

impl<'a> Counted<'a> {
    fn new(f: &Function, cfg: &Cfg, blocks: &'a [Block]) -> Option<Self> {
        let only = |from: &[Block], wanted: &dyn Fn(Block, Block) -> bool| {
            let edges = from.iter().flat_map(|&block| {
                let edges = f[block].end.edges().iter().enumerate();
                edges
                    .filter(move |(_, edge)| wanted(block, edge.target))
                    .map(move |(i, _)| (block, i))
            });
            <[_; 1]>::try_from(edges.collect::<Vec<_>>()).ok().map(|[edge]| edge)
        };
        let (header, latch) = (*blocks.first()?, *blocks.last()?);
        let entry = only(&cfg.preds[header.index()], &|from, to| to == header && from != latch)?;
        let exit = only(blocks, &|_, to| !blocks.contains(&to))?;
        // Copies of the others would gain nothing, and each would be reported as a place of its own.
        let is_simple = |&block: &Block| {
            let is_simple = |&value: &Value| {
                matches!(
                    f[value].op,
                    Op::Pure(_) | Op::Load { .. } | Op::Store { .. } | Op::Shuffle(_)
                )
            };
            !matches!(f[block].end, End::Barrier(..)) && f[block].insts.iter().all(is_simple)
        };
        (blocks.iter().all(is_simple) && cfg.dominates(exit.0, latch)).then_some(Self {
            blocks,
            entry,
            exit,
        })
    }

    /// How often the back edge is taken, found by running what is constant in the loop.
    fn repeats(&self, f: &Function, most: usize) -> Option<usize> {
        let (header, latch) = (self.blocks[0], *self.blocks.last()?);
        let back = f[latch].end.edges().iter().find(|edge| edge.target == header)?;
        let mut edge = &f[self.entry.0].end.edges()[self.entry.1];
        let mut known = FxHashMap::default();
        let get = |known: &FxHashMap<Value, u64>, value| {
            f.as_constant(value).or_else(|| known.get(&value).copied())
        };
        for repeats in 0..=most {
            let params = f[header].params.iter().zip(&edge.args);
            known = params.filter_map(|(&param, &arg)| Some((param, get(&known, arg)?))).collect();
            for &value in self.blocks.iter().flat_map(|&block| &f[block].insts) {
                let inst = &f[value];
                if let Op::Pure(func) = inst.op
                    && inst.args.iter().all(|&arg| get(&known, arg).is_some())
                {
                    let [a, b, c] = [0, 1, 2]
                        .map(|i| inst.args.get(i).and_then(|&arg| get(&known, arg)).unwrap_or(0));
                    known.insert(value, (f.routine(func, inst.width, &inst.args)?.scalar)(a, b, c));
                }
            }
            if usize::from(get(&known, f[self.exit.0].end.condition()?)? == 0) == self.exit.1 {
                return Some(repeats);
            }
            edge = back;
        }
        None
    }

    /// Puts copies before the loop. The original is the last iteration, so what follows the loop
    /// needs no change.
    fn unroll(&self, f: &mut Function, repeats: usize) {
        let (header, (test, leaving)) = (self.blocks[0], self.exit);
        let mut entry = self.entry;
        for _ in 0..repeats {
            let copies: FxHashMap<Block, Block> =
                self.blocks.iter().map(|&block| (block, f.block())).collect();
            f[entry.0].end.edges_mut()[entry.1].target = copies[&header];
            let mut values = FxHashMap::default();
            for &block in self.blocks {
                let (data, copy) = (f[block].clone(), copies[&block]);
                f.current = copy;
                for &param in &data.params {
                    values.insert(param, f.param(copy, f[param].width));
                }
                let renamed = |values: &FxHashMap<Value, Value>, args: &[Value]| -> Values {
                    args.iter().map(|arg| *values.get(arg).unwrap_or(arg)).collect()
                };
                for &value in &data.insts {
                    let (inst, args) = (&f[value], renamed(&values, &f[value].args));
                    let (op, width) = (inst.op, inst.width);
                    f.line = f[value].line;
                    values.insert(value, f.push(op, width, &args));
                }
                let mut end = data.end;
                if block == test {
                    end = End::Jump(end.edges()[1 - leaving].clone());
                }
                if let End::Branch(condition, _) = &mut end {
                    *condition = renamed(&values, &[*condition])[0];
                }
                for (index, Edge { target, args }) in end.edges_mut().iter_mut().enumerate() {
                    *args = renamed(&values, args);
                    if *target == header {
                        entry = (copy, index);
                    } else {
                        *target = copies[target];
                    }
                }
                f.end(end);
            }
        }
        f[test].end = End::Jump(f[test].end.edges()[leaving].clone());
    }
}
