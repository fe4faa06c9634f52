//! Finds spin loops: those that may be waiting for another work-item, or for the host.
//!
//! Lanes in such a loop must let the others run, or the store that they wait for might never be
//! made.

use rustc_hash::FxHashSet;

use super::loops::{Loop, Loops};
use super::provenance::Provenance;
use crate::address::Access;
use crate::function::{Block, Function, TooLarge, Value};
use crate::matrix::Holder;
use crate::op::Op;
use crate::ops::{Func, Width};

type ValueSet = FxHashSet<Value>;

/// Whether a loop is a spin loop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Polling {
    #[default]
    No,
    /// It loads vectors of explicit SIMD, and one of its branches depends on memory. Such loads are
    /// never volatile, so a loop that waits can look just like one that works.
    Perhaps,
    /// Either it uses the result of an atomic or volatile access, and one of its branches depends on
    /// memory, or it [waits by plain loads](waits_by_plain_loads).
    Yes,
}

/// For each loop, whether it polls.
pub fn polling_loops(f: &Function, loops: &Loops) -> Result<Vec<Polling>, TooLarge> {
    if loops.all.is_empty() {
        return Ok(Vec::new());
    }
    let (is_used, provenance) = (used_values(f, &loops.order), Provenance::new(f, loops)?);
    let is_poll = |value: Value| {
        is_used[value.index()]
            && matches!(f[value].op, Op::Atomic(_) | Op::Load { volatile: true, .. })
    };
    let is_simd_load = |value: Value| match f[value].op {
        Op::BlockAccess(block) => (block.holder, block.access) == (Holder::WorkItem, Access::Read),
        op @ Op::Vector(_) => op.reads_memory(),
        _ => false,
    };
    let mut polling = Vec::new();
    for each in &loops.all {
        let blocks = &loops.order[each.blocks.clone()];
        f.charge(blocks.iter().map(|&block| 1 + f[block].insts.len()).sum())?;
        let spins = if instructions(f, blocks).any(is_poll) {
            branches_on_memory(f, blocks)?
        } else {
            waits_by_plain_loads(f, loops, each, &provenance)?
        };
        polling.push(if spins {
            Polling::Yes
        } else if instructions(f, blocks).any(is_simd_load) && branches_on_memory(f, blocks)? {
            Polling::Perhaps
        } else {
            Polling::No
        });
    }
    Ok(polling)
}

fn instructions(f: &Function, blocks: &[Block]) -> impl Iterator<Item = Value> {
    blocks.iter().flat_map(|&block| &f[block].insts).copied()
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
    let reads = instructions(f, blocks).filter(|&value| f[value].op.reads_memory());
    let loaded = dependents(f, blocks, reads.collect())?;
    let mut conditions = blocks.iter().filter_map(|&block| f[block].terminator.condition());
    Ok(conditions.any(|condition| loaded.contains(&condition)))
}

/// Whether a loop stores nothing that others see, and has a way out that only another's store can
/// open: it depends on reading the same address again, and on nothing that the loop advances.
///
/// Explicit SIMD has no volatile loads, so its threads wait like this. A loop that merely searches
/// or counts must not be taken for one, because spinning is slowed down on purpose.
fn waits_by_plain_loads(
    f: &Function,
    loops: &Loops,
    each: &Loop,
    provenance: &Provenance,
) -> Result<bool, TooLarge> {
    let blocks = &loops.order[each.blocks.clone()];
    let is_private = |value: Value| provenance.may_be_private(f[value].args[0]);
    if instructions(f, blocks).any(|value| stores(f[value].op) && !is_private(value)) {
        return Ok(false);
    }
    let exits = exit_conditions(f, loops, each);
    // Most loops only count, which needs no more analysis.
    let reads: Vec<_> = instructions(f, blocks).filter(|&it| f[it].op.reads_memory()).collect();
    let loaded = dependents(f, blocks, reads.iter().copied().collect())?;
    if !exits.iter().any(|exit| loaded.contains(exit)) {
        return Ok(false);
    }

    let carried = f[blocks[0]].params.iter().copied();
    let private_reads = reads.iter().copied().filter(|&read| is_private(read));
    let changing = dependents(f, blocks, carried.clone().chain(private_reads).collect())?;
    let (repeated, other_reads): (ValueSet, ValueSet) =
        reads.iter().partition(|&&it| !is_private(it) && !changing.contains(&f[it].args[0]));
    let watched = dependents(f, blocks, repeated)?;
    let counters = carried.filter(|param| !watched.contains(param));
    let advanced = dependents(f, blocks, counters.chain(other_reads).collect())?;
    Ok(exits.iter().any(|exit| watched.contains(exit) && !advanced.contains(exit)))
}

/// Whether it is a plain write to the address that is its first operand.
fn stores(op: Op) -> bool {
    match op {
        Op::Vector(op) => op.access() == Some(Access::Write),
        Op::BlockAccess(block) => block.access == Access::Write,
        _ => matches!(op, Op::Store { .. } | Op::Copy { .. }),
    }
}

/// The conditions of the branches that leave a loop, and the terms of those that are compound, such
/// as a wait with a limit on its tries.
fn exit_conditions(f: &Function, loops: &Loops, each: &Loop) -> ValueSet {
    let ends = loops.order[each.blocks.clone()].iter().map(|&block| &f[block].terminator);
    let is_outside = |block| !each.blocks.contains(&loops.rank(block));
    let exits = ends.filter(|end| end.edges().iter().any(|edge| is_outside(edge.target)));
    let mut unread: Vec<_> = exits.filter_map(|end| end.condition()).collect();
    let mut conditions = ValueSet::default();
    while let Some(value) = unread.pop() {
        let inst = &f[value];
        let is_logic = matches!(inst.op, Op::Pure(Func::And | Func::Or | Func::Xor | Func::Select));
        if conditions.insert(value) && is_logic && inst.width == Width::W8 {
            unread.extend(&inst.args);
        }
    }
    conditions
}

/// Adds to `values` all that `blocks` compute from them, in this iteration or a later one.
fn dependents(f: &Function, blocks: &[Block], mut values: ValueSet) -> Result<ValueSet, TooLarge> {
    let mut known = 0;
    while values.len() > known {
        known = values.len();
        for block in blocks.iter().map(|&block| &f[block]) {
            f.charge(8 * (1 + block.insts.len() + block.params.len()))?;
            for &value in &block.insts {
                if f[value].args.iter().any(|arg| values.contains(arg)) {
                    values.insert(value);
                }
            }
            for edge in block.terminator.edges() {
                for (&param, arg) in f[edge.target].params.iter().zip(&edge.args) {
                    if values.contains(arg) {
                        values.insert(param);
                    }
                }
            }
        }
    }
    Ok(values)
}
