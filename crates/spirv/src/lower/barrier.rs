//! Barriers and fences.

use spirv::Op;
use zemock_ir::ops::{Func, Width};
use zemock_ir::{self as ir, Scope, Semantics, Terminator, Value};

use super::Lowering;
use crate::error::Result;
use crate::words::{Id, Instruction};

impl Lowering<'_> {
    /// Returns whether the instruction is one of this family.
    pub(super) fn barrier_statement(&mut self, op: Op, i: Instruction) -> Result<bool> {
        match op {
            Op::MemoryBarrier => {
                let ordering = self.ordering(i.words()?)?;
                self.f.push(ir::Op::Fence, Width::W8, &ordering);
            }
            // Of a split barrier, the wait is a whole barrier. That leaves only memory to order here.
            Op::ControlBarrierArriveINTEL => {
                let [_, scope, semantics] = i.words()?;
                let ordering = self.ordering([scope, semantics])?;
                self.f.push(ir::Op::Fence, Width::W8, &ordering);
            }
            Op::ControlBarrier | Op::ControlBarrierWaitINTEL => {
                let [execution, scope, semantics] = i.words()?;
                let ordering = self.ordering([scope, semantics])?;
                self.control_barrier(execution, ordering)?;
            }
            // An asynchronous copy is made at once, a share by each work-item. What is left is to
            // wait for the shares of the others.
            Op::GroupWaitEvents => {
                let memory = Semantics::WORKGROUP_MEMORY | Semantics::CROSS_WORKGROUP_MEMORY;
                let ordering =
                    self.f.ordering(Scope::Workgroup, Semantics::ACQUIRE_RELEASE | memory);
                self.control_barrier(i.word(0)?, ordering)?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub(super) fn ordering(&mut self, [scope, semantics]: [Id; 2]) -> Result<[Value; 2]> {
        Ok([self.sized(scope, Width::W32)?, self.sized(semantics, Width::W32)?])
    }

    /// Unoptimised code passes the execution scope in a variable. So this makes both kinds of
    /// barrier, and leaves the choice to folding.
    fn control_barrier(&mut self, execution: Id, ordering: [Value; 2]) -> Result<()> {
        let execution = self.scalar(execution)?;
        let f = &mut self.f;
        let (after, sub_group) = (f.block(), f.block());
        let is_work_group = f.compare_constant(Func::ULe, execution, Scope::Workgroup as u64);
        let is_sub_group = f.not(is_work_group);
        f.branch_if(is_sub_group, sub_group.into());
        f.barrier(ordering);
        f.terminate(Terminator::Jump(after.into()));
        f.current = sub_group;
        f.push(ir::Op::SubGroupBarrier, Width::W8, &ordering);
        f.terminate(Terminator::Jump(after.into()));
        f.current = after;
        Ok(())
    }
}
