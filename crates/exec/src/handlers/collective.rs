//! Collective operations, in which lanes read one another's registers: shuffles, scans and
//! reductions.
//!
//! A work-group starts with a chunk, and a sub-group or cluster at a multiple of its size within
//! the group. The scheduler has brought the lanes together by the time that a handler runs.

use std::ops::Range;

use zemock_ir::ops::{Bits, Width};
use zemock_ir::{GroupScope, Op, Scan, by_width};

use super::moves::blend;
use crate::bytecode::{Handler, Instruction};
use crate::fault::ExecResult;
use crate::lanes::{
    FULL, Isa, LANES, Lanes, Operands, Register, Registers, bits, each_lane, for_each_isa,
};
use crate::machine::Machine;

impl Machine<'_> {
    /// How many lanes a scan combines, which the first of them gives.
    #[inline(always)]
    pub unsafe fn cluster_size(&self, inst: &Instruction, scope: GroupScope, lane: usize) -> usize {
        // SAFETY: see `Handler`.
        match unsafe { self.registers.lane::<u32>(inst.operands.args[2], lane).read() } {
            0 => self.scope_size(scope),
            size => (size as usize).next_power_of_two(),
        }
    }
}

pub fn shuffle(width: Width) -> Handler {
    by_width!(width, T => shuffle_lanes::<T>)
}

pub fn scan(kind: Scan, width: Width, isa: Isa) -> Handler {
    by_width!(width, T => if kind == Scan::Reduce { reduce::<T>(isa) } else { scan_lanes::<T> })
}

/// A lane that asks for one that is not active gets its own value.
unsafe fn shuffle_lanes<T: Bits>(
    inst: &Instruction,
    machine: &mut Machine,
    lanes: &Lanes,
) -> ExecResult {
    let Op::Shuffle(scope) = inst.op else { return Ok(()) };
    let (Operands { result, args: [value, index, _] }, registers) =
        (inst.operands, machine.registers);
    let size = machine.scope_size(scope);
    let within = if scope == GroupScope::Group { usize::MAX } else { size - 1 };
    for chunk in bits(lanes.chunks()) {
        let Range { start: first, end } = machine.cluster_of(chunk * LANES, size.max(LANES));
        let is_there = |source| source < end && lanes.contains(source);
        // SAFETY: see `Handler`. A source is an active lane, or the lane itself.
        unsafe {
            let (indexes, results) =
                (registers.chunk::<u32>(index, chunk), registers.result::<T>(result, chunk));
            // A broadcast, which is what a work-group's shuffle is for.
            let source = first + ((*indexes)[0] as usize & within);
            if size >= LANES && *indexes == [(*indexes)[0]; LANES] && is_there(source) {
                results.write([registers.lane::<T>(value, source).read(); LANES]);
                continue;
            }
            for lane in 0..LANES {
                let source = first + (lane & !within) + ((*indexes)[lane] as usize & within);
                let source = if is_there(source) { source } else { chunk * LANES + lane };
                (*results)[lane] = registers.lane::<T>(value, source).read();
            }
        }
    }
    Ok(())
}

/// Scans each chunk, and then gives all its lanes the total of the cluster's chunks before it.
///
/// Floats are combined as vector code would: each lane takes the one at twice the distance in turn.
unsafe fn scan_lanes<T: Bits>(
    inst: &Instruction,
    machine: &mut Machine,
    lanes: &Lanes,
) -> ExecResult {
    let (Op::Scan(scope, func, kind), Some(first)) = (inst.op, lanes.iter().next()) else {
        return Ok(());
    };
    let (Operands { result, args: [value, identity, _] }, registers) =
        (inst.operands, machine.registers);
    // SAFETY: see `Handler`.
    let (size, identity) = unsafe {
        (machine.cluster_size(inst, scope, first), registers.lane::<T>(identity, first).read())
    };
    let combine = |left: T, right: T| T::of((inst.scalar)(left.bits(), right.bits(), 0));
    let (float, near) = (func.neutral_float(inst.width).map(T::of), size.min(LANES));
    let (neutral, mut carry, mut end) = (float.unwrap_or(identity), None, 0);
    for chunk in bits(lanes.chunks()) {
        if chunk * LANES >= end {
            (carry, end) = (None, machine.cluster_of(chunk * LANES, size).end);
        }
        // SAFETY: as above.
        let own = unsafe { registers.chunk::<T>(value, chunk).read() };
        let mut totals =
            each_lane(|lane| if lanes.mask(chunk) >> lane & 1 != 0 { own[lane] } else { neutral });
        for run in totals.chunks_mut(near) {
            if float.is_none() {
                (1..near).for_each(|lane| run[lane] = combine(run[lane - 1], run[lane]));
                continue;
            }
            for distance in (0..near.ilog2()).map(|level| 1 << level) {
                (distance..near)
                    .rev()
                    .for_each(|lane| run[lane] = combine(run[lane - distance], run[lane]));
            }
        }
        let carried = |total| carry.map_or(total, |carry| combine(carry, total));
        let results = each_lane(|lane| match (kind, lane % near) {
            (Scan::Exclusive, place) => {
                let before = carried(if place == 0 { neutral } else { totals[lane - 1] });
                if float.is_some() { combine(identity, before) } else { before }
            }
            _ => carried(totals[lane]),
        });
        // SAFETY: as above.
        unsafe { registers.result::<T>(result, chunk).write(results) };
        carry = Some(carried(totals[LANES - 1]));
    }
    Ok(())
}

/// In some chunks, combines each lane of the result with the one so many bytes on.
#[inline(always)]
unsafe fn combine<T: Bits>(inst: &Instruction, registers: Registers, chunks: u64, distance: u32) {
    let result = inst.operands.result;
    let other = Register { offset: result.offset + distance, ..result };
    // SAFETY: the caller keeps to the batch, whose last register has spare bytes after it.
    unsafe {
        if let Some(vector) = inst.lane_loop {
            return vector(&Operands { result, args: [result, other, result] }, registers, chunks);
        }
        for chunk in bits(chunks) {
            let [a, b] = [result, other].map(|it| registers.chunk::<T>(it, chunk).read());
            let both = each_lane(|i| T::of((inst.scalar)(a[i].bits(), b[i].bits(), 0)));
            registers.result(result, chunk).write(both);
        }
    }
}

for_each_isa! {
    /// Combines the chunks of a cluster lane by lane in the first, and then its lanes as a tree.
    /// Lanes that are not active give the identity.
    fn reduce<T: Bits>(inst: &Instruction, machine: &mut Machine, lanes: &Lanes) -> ExecResult {
        let (Op::Scan(scope, ..), Some(lane)) = (inst.op, lanes.iter().next()) else {
            return Ok(());
        };
        let (Operands { result, args: [value, identity, _] }, registers) =
            (inst.operands, machine.registers);
        // SAFETY: see `Handler`. Only active chunks are combined.
        unsafe {
            let (size, chunks) = (machine.cluster_size(inst, scope, lane), lanes.chunks());
            let (mut leaders, mut end) = (0u64, 0);
            for chunk in bits(chunks) {
                let (own, identity) = (
                    registers.chunk::<T>(value, chunk).read(),
                    registers.chunk::<T>(identity, chunk).read(),
                );
                registers.result(result, chunk).write(own);
                if lanes.mask(chunk) != FULL {
                    blend(ISA, registers.result(result, chunk), identity, !lanes.mask(chunk));
                }
                if chunk * LANES >= end {
                    (leaders, end) =
                        (leaders | 1 << chunk, machine.cluster_of(chunk * LANES, size).end);
                }
            }
            let (mut open, mut left, mut distance) = (leaders, chunks ^ leaders, 0);
            while left != 0 {
                distance += 1;
                open &= !(leaders >> distance);
                combine::<T>(inst, registers, open & left >> distance, distance * registers.frame);
                left &= !(open << distance);
            }
            for level in 0..size.min(LANES).ilog2() {
                combine::<T>(inst, registers, leaders, (size_of::<T>() as u32) << level);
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
