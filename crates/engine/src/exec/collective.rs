//! Steps in which lanes read one another's registers.

use super::code::{Handler, Outcome, Step};
use super::machine::Machine;
use crate::ir::{Op, Scan, Scope};
use crate::lanes::{LANES, Lanes, Operands};
use crate::ops::{Bits, Width, by_width};

impl Machine<'_> {
    /// The first lane of the group or sub-group that `lane` is in.
    #[inline(always)]
    pub fn first_in(&self, scope: Scope, lane: usize) -> usize {
        match scope {
            Scope::Group => self.group(lane / LANES) * self.plan.grid.group_chunks as usize * LANES,
            Scope::SubGroup => self.first_in_cluster(self.plan.launch.sub_group_size, lane),
        }
    }

    #[inline(always)]
    fn first_in_cluster(&self, size: u32, lane: usize) -> usize {
        let group = self.first_in(Scope::Group, lane);
        lane - ((lane - group) & size.wrapping_sub(1) as usize)
    }
}

pub fn shuffle(width: Width) -> Handler {
    by_width!(width, T => shuffle_lanes::<T>)
}

pub fn scan(width: Width) -> Handler {
    by_width!(width, T => scan_lanes::<T>)
}

/// A lane that asks for one that is not active gets its own value.
unsafe fn shuffle_lanes<T: Bits>(step: &Step, machine: &mut Machine, lanes: &Lanes) -> Outcome {
    let Op::Shuffle(scope) = step.op else { return Ok(()) };
    let (Operands { result, args: [value, index, _] }, registers) =
        (step.operands, machine.registers);
    let within = match scope {
        Scope::Group => u32::MAX,
        Scope::SubGroup => machine.plan.launch.sub_group_size - 1,
    };
    lanes.iter().for_each(|lane| {
        // SAFETY: see `Handler`. The source is an active lane.
        unsafe {
            let index = registers.lane::<u32>(index, lane).read() & within;
            let source = Some(machine.first_in(scope, lane) + index as usize);
            let source = source.filter(|&source| lanes.contains(source)).unwrap_or(lane);
            registers.lane::<T>(result, lane).write(registers.lane::<T>(value, source).read());
        }
    });
    Ok(())
}

/// Combines the active lanes in order.
unsafe fn scan_lanes<T: Bits>(step: &Step, machine: &mut Machine, lanes: &Lanes) -> Outcome {
    let Op::Scan(scope, _, kind) = step.op else { return Ok(()) };
    let (Operands { result, args: [value, identity, cluster] }, registers) =
        (step.operands, machine.registers);
    let mut rest = lanes.iter();
    // SAFETY: see `Handler`.
    unsafe {
        while let Some(lane) = rest.clone().next() {
            let end = match (registers.lane::<u32>(cluster, lane).read(), scope) {
                (0, Scope::SubGroup) => {
                    machine.first_in(scope, lane) + machine.plan.launch.sub_group_size as usize
                }
                (0, Scope::Group) => usize::MAX,
                (size, _) => machine.first_in_cluster(size, lane) + size as usize,
            };
            let group = machine.group(lane / LANES);
            let members =
                rest.clone().take_while(|&i| i < end && machine.group(i / LANES) == group);
            let (mut total, mut count) = (registers.lane::<T>(identity, lane).read(), 0);
            for member in members.clone() {
                let (before, own) = (total, registers.lane::<T>(value, member).read());
                total = if count == 0 {
                    own
                } else {
                    T::of((step.scalar)(total.bits(), own.bits(), 0))
                };
                registers.lane::<T>(result, member).write(if kind == Scan::Exclusive {
                    before
                } else {
                    total
                });
                count += 1;
            }
            if kind == Scan::Reduce {
                members.for_each(|member| registers.lane::<T>(result, member).write(total));
            }
            rest.nth(count.max(1) - 1);
        }
    }
    Ok(())
}
