//! Proves that all the work-groups of a launch use their local memory alike: the same work-items reach
//! the same bytes between the same barriers, whatever the values. What one group does wrong there, all do.

use super::loops::Loops;
use super::origins::Origins;
use crate::function::{Block, Function, Terminator, TooLarge, Value};
use crate::op::{Op, WorkItemId};

/// What may differ from one work-group to another.
struct Variance<'a> {
    f: &'a Function,
    loops: &'a Loops,
    /// By value.
    values: Vec<bool>,
    /// By rank: which work-items come to a block, or how often.
    blocks: Vec<bool>,
    has_changed: bool,
}

pub fn groups_use_local_memory_alike(
    f: &Function,
    loops: &Loops,
    origins: &Origins,
) -> Result<bool, TooLarge> {
    if f.locals.is_empty() || loops.irreducible {
        return Ok(false);
    }
    let (values, blocks) = (vec![false; f.value_count()], vec![false; loops.order.len()]);
    let mut variance = Variance { f, loops, values, blocks, has_changed: true };
    while std::mem::take(&mut variance.has_changed) {
        f.charge(f.value_count() + loops.order.len())?;
        variance.propagate();
    }
    let is_alike = |(&block, &varies): (&Block, &bool)| {
        let is_alike = |&value: &Value| match (f[value].op, &f[value].args[..]) {
            (Op::Load { .. } | Op::Store { .. } | Op::Atomic(_), &[address, ..]) => {
                !origins.of(address).may_be_local() || !varies && !variance.varies(address)
            }
            (Op::Copy { .. } | Op::Vector(_) | Op::BlockAccess(_), _) => false,
            (op, _) => !varies || op != Op::Fence && op.execution_scope().is_none(),
        };
        f[block].insts.iter().all(is_alike)
            && !(varies && matches!(f[block].terminator, Terminator::Barrier { .. }))
    };
    Ok(loops.order.iter().zip(&variance.blocks).all(is_alike))
}

impl Variance<'_> {
    fn varies(&self, value: Value) -> bool {
        match self.f[value].op {
            Op::WorkItemId(id) => !matches!(id, WorkItemId::Local(_)),
            _ => self.values[value.index()],
        }
    }

    fn mark(&mut self, value: Value) {
        self.has_changed |= !std::mem::replace(&mut self.values[value.index()], true);
    }

    /// One pass over the blocks. Those that a varying branch can lead past come before its furthest target.
    fn propagate(&mut self) {
        let (f, loops, mut until) = (self.f, self.loops, 0);
        for (rank, &block) in loops.order.iter().enumerate() {
            self.blocks[rank] |= rank < until;
            for &value in &f[block].insts {
                let inst = &f[value];
                let is_computed = matches!(
                    inst.op,
                    Op::Pure(_) | Op::Const(_) | Op::Input(_) | Op::WorkItemId(_)
                );
                if !is_computed || inst.args.iter().any(|&arg| self.varies(arg)) {
                    self.mark(value);
                }
            }
            let terminator = &f[block].terminator;
            let varies =
                self.blocks[rank] || terminator.condition().is_some_and(|it| self.varies(it));
            if varies && matches!(terminator, Terminator::Return) {
                until = usize::MAX;
            }
            for edge in terminator.edges() {
                let target = loops.rank(edge.target);
                for (&param, &arg) in f[edge.target].params.iter().zip(&edge.args) {
                    if varies || self.varies(arg) {
                        self.mark(param);
                    }
                }
                if varies {
                    until = until.max(target);
                    // A loop that it leaves varies from its header on.
                    for left in loops.between(rank, target) {
                        self.has_changed |= !std::mem::replace(
                            &mut self.blocks[loops.all[left].blocks.start],
                            true,
                        );
                        until = until.max(loops.all[left].blocks.end);
                    }
                }
            }
            if let Some(own) = loops.around(rank).next().map(|it| &loops.all[it].blocks)
                && own.start == rank
                && self.blocks[rank]
            {
                until = until.max(own.end);
            }
        }
    }
}
