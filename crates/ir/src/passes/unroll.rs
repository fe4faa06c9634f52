//! The `unroll` pass, which fully unrolls short loops whose trip counts are constant.
//!
//! SPIR-V producers leave this to the driver. Once such a loop is unrolled its indexes fold, so
//! that private arrays can be promoted and addresses share a base.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::analysis::{Cfg, Loops};
use crate::function::{Block, Edge, Function, Terminator, TooLarge, Value, Values};
use crate::op::Op;
use crate::ops::Func;

const MAX_TRIPS: usize = 32;
/// Instructions in one loop when it is unrolled.
const MAX_SIZE: usize = 1024;
/// Instructions that a kernel may gain in all.
pub const MAX_GROWTH: usize = 8192;

/// Which instructions a loop may have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Copies {
    Simple,
    AlsoMatrices,
}

/// Unrolls innermost loops, and takes the instructions that it adds from `budget`. Returns whether
/// it unrolled any.
pub fn unroll_innermost(
    f: &mut Function,
    copies: Copies,
    budget: &mut usize,
) -> Result<bool, TooLarge> {
    let loops = Loops::new(f)?;
    if loops.irreducible || loops.all.is_empty() {
        return Ok(false);
    }
    let cfg = Cfg::new(f)?;
    let (mut changed, max_size) =
        (false, if copies == Copies::Simple { MAX_SIZE } else { MAX_GROWTH });
    for (index, each) in loops.all.iter().enumerate() {
        let is_innermost = loops.all.get(index + 1).is_none_or(|next| next.parent != Some(index));
        let blocks = &loops.order[each.blocks.clone()];
        let size: usize = blocks.iter().map(|&block| 1 + f[block].insts.len()).sum();
        f.charge(size)?;
        let max_repeats = MAX_TRIPS.min(max_size.min(*budget) / size);
        if is_innermost
            && size <= MAX_SIZE
            && blocks.iter().all(|&block| is_worth_copying(f, block, copies))
            && let Some(counted) = CountedLoop::new(f, &cfg, blocks)
            && let Some(repeats) = counted.repeats(f, max_repeats)
        {
            counted.unroll(f, repeats);
            *budget -= repeats * size;
            changed = true;
        }
    }
    Ok(changed)
}

/// The one edge from `sources` that is wanted, as its block and its number there.
fn only_edge(
    f: &Function,
    sources: &[Block],
    is_wanted: impl Fn(Block, Block) -> bool,
) -> Option<(Block, usize)> {
    let mut found = None;
    for &block in sources {
        for (index, edge) in f[block].terminator.edges().iter().enumerate() {
            if is_wanted(block, edge.target) && found.replace((block, index)).is_some() {
                return None;
            }
        }
    }
    found
}

/// Copies of other instructions would gain nothing, and a mistake in one would be reported once
/// for each copy.
fn is_worth_copying(f: &Function, block: Block, copies: Copies) -> bool {
    let is_simple = |&value: &Value| match f[value].op {
        Op::Pure(_) | Op::Load { .. } | Op::Store { .. } | Op::Shuffle(_) => true,
        Op::Private { .. } | Op::Copy { .. } | Op::MatrixProduct(_) | Op::BlockAccess(_) => {
            copies == Copies::AlsoMatrices
        }
        Op::SubGroupBarrier => copies == Copies::AlsoMatrices,
        Op::Fence => !f.may_span_groups(f[value].args[0]),
        _ => false,
    };
    !matches!(f[block].terminator, Terminator::Barrier { .. })
        && f[block].insts.iter().all(is_simple)
}

/// A constant, or an address at a constant distance from a private variable, as in the loops with
/// which C++ walks an array.
#[derive(Clone, Copy)]
struct Known {
    variable: Option<Value>,
    bits: u64,
}

impl Known {
    fn of(f: &Function, value: Value) -> Option<Self> {
        match (f.as_constant(value), f.split_offset(value)) {
            (Some(bits), _) => Some(Self { variable: None, bits }),
            (_, (base, bits)) => matches!(f[base].op, Op::Private { .. })
                .then_some(Self { variable: Some(base), bits }),
        }
    }

    fn evaluate(f: &Function, value: Value, args: &[Self]) -> Option<Self> {
        let Op::Pure(func) = f[value].op else { return None };
        let variable = match (func, args) {
            _ if args.iter().all(|arg| arg.variable.is_none()) => None,
            (Func::Add, [address, Self { variable: None, .. }]) => address.variable,
            (Func::Eq | Func::Ne, [left, right]) if left.variable == right.variable => None,
            _ => return None,
        };
        let definition = f.definition(func, f[value].width, &f[value].args)?;
        Some(Self { variable, bits: definition.evaluate(args.iter().map(|arg| arg.bits)) })
    }
}

/// A loop with one way in, and one way out that every iteration comes to.
struct CountedLoop<'a> {
    /// The header is first, and the latch last.
    blocks: &'a [Block],
    /// Blocks, each with the number of one of its edges.
    entry: (Block, usize),
    exit: (Block, usize),
}

impl<'a> CountedLoop<'a> {
    fn new(f: &Function, cfg: &Cfg, blocks: &'a [Block]) -> Option<Self> {
        let (header, latch) = (*blocks.first()?, *blocks.last()?);
        let entry =
            only_edge(f, &cfg.preds[header.index()], |from, to| to == header && from != latch)?;
        let exit = only_edge(f, blocks, |_, to| !blocks.contains(&to))?;
        cfg.dominates(exit.0, latch).then_some(Self { blocks, entry, exit })
    }

    /// How often the back edge is taken, found by running what is constant in the loop.
    fn repeats(&self, f: &Function, most: usize) -> Option<usize> {
        let (header, latch) = (self.blocks[0], *self.blocks.last()?);
        let back = f[latch].terminator.edges().iter().find(|edge| edge.target == header)?;
        let mut edge = &f[self.entry.0].terminator.edges()[self.entry.1];
        let mut known = FxHashMap::default();
        let get = |known: &FxHashMap<Value, Known>, value| {
            Known::of(f, value).or_else(|| known.get(&value).copied())
        };
        for repeats in 0..=most {
            let params = f[header].params.iter().zip(&edge.args);
            known = params.filter_map(|(&param, &arg)| Some((param, get(&known, arg)?))).collect();
            for &value in self.blocks.iter().flat_map(|&block| &f[block].insts) {
                let args: Option<SmallVec<[_; 3]>> =
                    f[value].args.iter().map(|&arg| get(&known, arg)).collect();
                known.extend(
                    args.and_then(|args| Known::evaluate(f, value, &args)).map(|it| (value, it)),
                );
            }
            let (exiting_block, exit_edge) = self.exit;
            let condition = get(&known, f[exiting_block].terminator.condition()?)?.bits;
            let taken_edge = usize::from(condition == 0);
            if taken_edge == exit_edge {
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
            f[entry.0].terminator.edges_mut()[entry.1].target = copies[&header];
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
                let mut terminator = data.terminator;
                if block == test {
                    terminator = Terminator::Jump(terminator.edges()[1 - leaving].clone());
                }
                if let Terminator::Branch(condition, _) = &mut terminator {
                    *condition = renamed(&values, &[*condition])[0];
                }
                for (index, Edge { target, args }) in terminator.edges_mut().iter_mut().enumerate()
                {
                    *args = renamed(&values, args);
                    if *target == header {
                        entry = (copy, index);
                    } else {
                        *target = copies[target];
                    }
                }
                f.terminate(terminator);
            }
        }
        f[test].terminator = Terminator::Jump(f[test].terminator.edges()[leaving].clone());
    }
}
