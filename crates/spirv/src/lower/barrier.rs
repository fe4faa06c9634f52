//! Barriers and fences.

use spirv::{BuiltIn, Op};
use zemock_ir::ops::{Func, Width};
use zemock_ir::{self as ir, AtomicOp, Input, Scope, Semantics, Terminator, TrapCode, Value};

use super::Lowering;
use super::work_item::query;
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

    fn control_barrier(&mut self, execution: Id, ordering: [Value; 2]) -> Result<()> {
        let execution = self.scalar(execution)?;
        match self.f.as_constant(execution) {
            Some(scope) if scope == Scope::Device as u64 => self.grid_barrier(ordering)?,
            Some(scope) if scope <= Scope::Workgroup as u64 => self.f.barrier(ordering),
            Some(_) => _ = self.f.push(ir::Op::SubGroupBarrier, Width::W8, &ordering),
            None => self.barrier_of_any_scope(execution, ordering),
        }
        Ok(())
    }

    /// Unoptimised code passes the execution scope in a variable. So this makes both kinds of
    /// barrier within a group, and leaves the choice to folding. One for the whole launch must be
    /// known before that.
    fn barrier_of_any_scope(&mut self, execution: Value, ordering: [Value; 2]) {
        let f = &mut self.f;
        let (after, sub_group, launch) = (f.block(), f.block(), f.block());
        let is_launch = f.compare_constant(Func::Eq, execution, Scope::Device as u64);
        f.branch_if(is_launch, launch.into());
        f[launch].terminator = Terminator::Trap(TrapCode::Unreachable);
        let is_work_group = f.compare_constant(Func::ULe, execution, Scope::Workgroup as u64);
        let is_sub_group = f.not(is_work_group);
        f.branch_if(is_sub_group, sub_group.into());
        f.barrier(ordering);
        f.terminate(Terminator::Jump(after.into()));
        f.current = sub_group;
        f.push(ir::Op::SubGroupBarrier, Width::W8, &ordering);
        f.terminate(Terminator::Jump(after.into()));
        f.current = after;
    }

    /// A barrier for the whole launch. The first work-item of each group counts its arrival, and spins
    /// until the count is the next multiple of the number of groups. See [`super::Needs::grid_barrier`].
    fn grid_barrier(&mut self, ordering: [Value; 2]) -> Result<()> {
        let f = &mut self.f;
        let counter = Input::Argument { index: self.parameter_count as u32, offset: 0 };
        let counter = f.leaf(ir::Op::Input(counter), Width::W64);
        let [scope, semantics] = f.ordering(
            Scope::Device,
            Semantics::ACQUIRE_RELEASE | Semantics::CROSS_WORKGROUP_MEMORY,
        );
        f.barrier(ordering);

        let (spin, after) = (f.block(), f.block());
        let index = query(f, BuiltIn::LocalInvocationIndex, 0)?;
        let follows = f.compare_constant(Func::Ne, index, 0);
        f.branch_if(follows, after.into());
        let [x, y, z] = [0, 1, 2].map(|d| f.leaf(ir::Op::Input(Input::GroupCount(d)), Width::W64));
        let plane = f.apply(Func::Mul, [x, y]);
        let (groups, one) = (f.apply(Func::Mul, [plane, z]), f.constant(Width::W64, 1));
        let add = ir::Op::Atomic(AtomicOp::Update(Func::Add));
        let earlier = f.access(add, Width::W64, &[counter, one, scope, semantics]);
        let passed = f.apply(Func::UDiv, [earlier, groups]);
        let next = f.apply(Func::Add, [passed, one]);
        let goal = f.apply(Func::Mul, [next, groups]);
        f.terminate(Terminator::Jump(spin.into()));

        f.current = spin;
        let load = ir::Op::Atomic(AtomicOp::Load);
        let arrived = f.access(load, Width::W64, &[counter, scope, semantics]);
        let is_over = f.compare(Func::ULe, goal, arrived);
        f.terminate(Terminator::Branch(is_over, [after.into(), spin.into()]));

        f.current = after;
        f.barrier(ordering);
        Ok(())
    }
}
