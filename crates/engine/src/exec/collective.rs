//! Steps in which lanes read one another's registers. A group starts with a chunk, and a sub-group
//! or cluster at a multiple of its size within the group.

use std::ops::Range;

use super::code::{Handler, Outcome, Step};
use super::machine::Machine;
use super::moves::blend;
use crate::ir::{Op, Scan, Scope};
use crate::lanes::{
    FULL, Isa, LANES, Lanes, MAX_CHUNKS, Operands, Register, Registers, bits, each_lane,
    for_each_isa,
};
use crate::ops::{Bits, Width, by_width};

impl Machine<'_> {
    /// The first lane of the group or sub-group that `lane` is in.
    #[inline(always)]
    pub fn first_in(&self, scope: Scope, lane: usize) -> usize {
        self.around(lane, self.size_of(scope)).start
    }

    #[inline(always)]
    fn size_of(&self, scope: Scope) -> usize {
        match scope {
            Scope::Group => MAX_CHUNKS * LANES,
            Scope::SubGroup => self.plan.launch.sub_group_size as usize,
        }
    }

    /// The lanes of the cluster that holds `lane`. The size is a power of two.
    #[inline(always)]
    fn around(&self, lane: usize, size: usize) -> Range<usize> {
        let items = self.plan.grid.group_chunks as usize * LANES;
        let group = self.group(lane / LANES) * items;
        let start = lane - ((lane - group) & (size - 1));
        start..(start + size).min(group + items)
    }

    /// How many lanes a scan combines, which the first of them gives.
    #[inline(always)]
    unsafe fn cluster_size(&self, step: &Step, scope: Scope, lane: usize) -> usize {
        // SAFETY: see `Handler`.
        match unsafe { self.registers.lane::<u32>(step.operands.args[2], lane).read() } {
            0 => self.size_of(scope),
            size => (size as usize).next_power_of_two(),
        }
    }
}

/// The scheduler has brought the sub-group together by the time that this runs.
pub unsafe fn converge(_: &Step, _: &mut Machine, _: &Lanes) -> Outcome {
    Ok(())
}

pub fn shuffle(width: Width) -> Handler {
    by_width!(width, T => shuffle_lanes::<T>)
}

pub fn scan(kind: Scan, width: Width, isa: Isa) -> Handler {
    by_width!(width, T => if kind == Scan::Reduce { reduce::<T>(isa) } else { scan_lanes::<T> })
}

/// A lane that asks for one that is not active gets its own value.
unsafe fn shuffle_lanes<T: Bits>(step: &Step, machine: &mut Machine, lanes: &Lanes) -> Outcome {
    let Op::Shuffle(scope) = step.op else { return Ok(()) };
    let (Operands { result, args: [value, index, _] }, registers) =
        (step.operands, machine.registers);
    let size = machine.size_of(scope);
    let within = if scope == Scope::Group { usize::MAX } else { size - 1 };
    for chunk in bits(lanes.chunks()) {
        let first = machine.around(chunk * LANES, size).start;
        // SAFETY: see `Handler`. A source is an active lane, or the lane itself.
        unsafe {
            let (indexes, results) =
                (registers.chunk::<u32>(index, chunk), registers.result::<T>(result, chunk));
            for lane in 0..LANES {
                let source = first + (lane & !within) + ((*indexes)[lane] as usize & within);
                let source = if lanes.contains(source) { source } else { chunk * LANES + lane };
                (*results)[lane] = registers.lane::<T>(value, source).read();
            }
        }
    }
    Ok(())
}

/// Combines the active lanes in order.
unsafe fn scan_lanes<T: Bits>(step: &Step, machine: &mut Machine, lanes: &Lanes) -> Outcome {
    let Op::Scan(scope, _, kind) = step.op else { return Ok(()) };
    let (Operands { result, args: [value, identity, _] }, registers) =
        (step.operands, machine.registers);
    let (mut total, mut end) = (T::default(), 0);
    for chunk in bits(lanes.chunks()) {
        for lane in bits(lanes.mask(chunk)).map(|lane| chunk * LANES + lane) {
            // SAFETY: see `Handler`.
            unsafe {
                let (mut before, own) = (total, registers.lane::<T>(value, lane).read());
                if lane < end {
                    total = T::of((step.scalar)(total.bits(), own.bits(), 0));
                } else {
                    end = machine.around(lane, machine.cluster_size(step, scope, lane)).end;
                    (before, total) = (registers.lane::<T>(identity, lane).read(), own);
                }
                registers.lane::<T>(result, lane).write(if kind == Scan::Exclusive {
                    before
                } else {
                    total
                });
            }
        }
    }
    Ok(())
}

/// In some chunks, combines each lane of the result with the one so many bytes on.
#[inline(always)]
unsafe fn combine<T: Bits>(step: &Step, registers: Registers, chunks: u64, distance: u32) {
    let result = step.operands.result;
    let other = Register { offset: result.offset + distance, ..result };
    // SAFETY: the caller keeps to the batch, whose last register has spare bytes after it.
    unsafe {
        if let Some(vector) = step.vector {
            return vector(&Operands { result, args: [result, other, result] }, registers, chunks);
        }
        for chunk in bits(chunks) {
            let [a, b] = [result, other].map(|it| registers.chunk::<T>(it, chunk).read());
            let both = each_lane(|i| T::of((step.scalar)(a[i].bits(), b[i].bits(), 0)));
            registers.result(result, chunk).write(both);
        }
    }
}

for_each_isa! {
    /// Combines the chunks of a cluster lane by lane in the first, and then its lanes as a tree.
    /// Lanes that are not active give the identity.
    fn reduce<T: Bits>(step: &Step, machine: &mut Machine, lanes: &Lanes) -> Outcome {
        let (Op::Scan(scope, ..), Some(lane)) = (step.op, lanes.iter().next()) else { return Ok(()) };
        let (Operands { result, args: [value, identity, _] }, registers) = (step.operands, machine.registers);
        // SAFETY: see `Handler`. Only active chunks are combined.
        unsafe {
            let (size, chunks) = (machine.cluster_size(step, scope, lane), lanes.chunks());
            let (mut leaders, mut end) = (0u64, 0);
            for chunk in bits(chunks) {
                let (own, identity) = (registers.chunk::<T>(value, chunk).read(), registers.chunk::<T>(identity, chunk).read());
                registers.result(result, chunk).write(own);
                if lanes.mask(chunk) != FULL {
                    blend(ISA, registers.result(result, chunk), identity, !lanes.mask(chunk));
                }
                if chunk * LANES >= end {
                    (leaders, end) = (leaders | 1 << chunk, machine.around(chunk * LANES, size).end);
                }
            }
            let (mut open, mut left, mut distance) = (leaders, chunks ^ leaders, 0);
            while left != 0 {
                distance += 1;
                open &= !(leaders >> distance);
                combine::<T>(step, registers, open & left >> distance, distance * registers.frame);
                left &= !(open << distance);
            }
            for level in 0..size.min(LANES).ilog2() {
                combine::<T>(step, registers, leaders, (size_of::<T>() as u32) << level);
            }
            let mut total = T::default();
            for chunk in bits(chunks) {
                let results = registers.result::<T>(result, chunk);
                if size < LANES {
                    (1..LANES).for_each(|lane| (*results)[lane] = (*results)[lane & !(size - 1)]);
                    continue;
                }
                total = if leaders >> chunk & 1 != 0 { (*results)[0] } else { total };
                results.write([total; LANES]);
            }
        }
        Ok(())
    }
}
