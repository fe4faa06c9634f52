//! The hooks that pass undefined bits from register to register, and those that see them decide
//! something.

use smallvec::SmallVec;
use zemock_ir::ops::{Bits, Func, Width};
use zemock_ir::vcode::Kind;
use zemock_ir::{GroupScope, Op, Scan, by_width};
use zemock_shadow::undefined::{Operand, Undefined, propagate};

use super::Sanitizer;
use crate::bytecode::Instruction;
use crate::fault::ExecResult;
use crate::lanes::{LANES, Lanes, Operands, Register, bits, each_lane, nonzero_lanes};
use crate::machine::Mistake;
use crate::machine::checks::Taint;
use crate::{Fault, Usage};

/// The taint of a result with these undefined bits, which come from the first operand that has any.
pub fn derived(undefined: Undefined, operands: &[Taint]) -> Taint {
    Taint { undefined, ..operands.iter().copied().find(|it| !it.is_clean()).unwrap_or_default() }
}

impl Sanitizer<'_, '_> {
    /// Reports the first lane in which one of some registers is tainted.
    #[inline(always)]
    pub fn check_defined(
        &mut self,
        site: usize,
        registers: &[Register],
        lanes: &Lanes,
        usage: Usage,
    ) {
        if let Some(lane) =
            self.batch.registers.among(registers, lanes).and_then(|it| it.iter().next())
        {
            let taints: SmallVec<[_; 3]> =
                registers.iter().map(|&it| self.batch.registers.get(it, lane)).collect();
            self.report_use(site, lane, derived(Undefined::NONE, &taints).source, usage);
        }
    }

    pub unsafe fn value(&self, register: Register, width: Width, index: usize) -> u64 {
        // SAFETY: see `Handler`.
        by_width!(width, T => unsafe { self.machine.registers.lane::<T>(register, index).read().bits() })
    }

    /// Gives a result new taints, which were worked out before any of its old ones was lost.
    fn assign(
        &mut self,
        inst: &Instruction,
        lanes: &Lanes,
        taints: Vec<(usize, Taint)>,
    ) -> ExecResult {
        let (registers, result) = (&mut self.batch.registers, inst.operands.result);
        registers.clear(result, lanes, inst.is_per_chunk);
        taints
            .into_iter()
            .for_each(|(lane, taint)| registers.set(result, lane, inst.is_per_chunk, taint));
        Ok(())
    }

    /// A pure operation or a move.
    #[inline(always)]
    pub unsafe fn compute(&mut self, inst: &Instruction, lanes: &Lanes) -> ExecResult {
        if self.batch.registers.are_clean() {
            return Ok(());
        }
        // SAFETY: the caller's promise is the same.
        unsafe { self.compute_taints(inst, lanes) }
    }

    #[inline(never)]
    unsafe fn compute_taints(&mut self, inst: &Instruction, lanes: &Lanes) -> ExecResult {
        let args = inst.operands.args;
        let taint_of = |lane| {
            let taints = args.map(|arg| self.batch.registers.get(arg, lane));
            let Kind::Pure(func) = inst.kind else { return (lane, taints[0]) };
            let index = if inst.is_per_chunk { lane / LANES } else { lane };
            let operands = [0, 1, 2].map(|position| {
                inst.params[position].map_or(Operand::NONE, |width| Operand {
                    // SAFETY: see `Handler`.
                    value: unsafe { self.value(args[position], width, index) },
                    undefined: taints[position].undefined,
                    width,
                })
            });
            let undefined = propagate(func, inst.scalar, inst.width, operands);
            let is_last_chosen =
                func == Func::Select && taints[0].is_clean() && operands[0].value == 0;
            (lane, derived(undefined, &taints[if is_last_chosen { 2 } else { 0 }..]))
        };
        let tainted = self.batch.registers.among(&args, lanes);
        let taints = tainted.iter().flat_map(Lanes::iter).map(taint_of).collect();
        self.assign(inst, lanes, taints)
    }

    pub unsafe fn branch(&mut self, inst: &Instruction, lanes: &Lanes) -> ExecResult {
        self.check_defined(inst.site, &inst.operands.args[..1], lanes, Usage::Branch);
        Ok(())
    }

    pub unsafe fn divisor(&mut self, inst: &Instruction, lanes: &Lanes) -> ExecResult {
        for chunk in bits(lanes.chunks()) {
            let zeros = by_width!(inst.width, T => {
                // SAFETY: see `Handler`.
                let divisors = unsafe { self.machine.registers.chunk::<T>(inst.operands.args[0], chunk).read() };
                nonzero_lanes(each_lane(|lane| u8::from(divisors[lane] == 0)))
            });
            if let Some(lane) = bits(zeros & lanes.mask(chunk)).next() {
                self.report_division(inst.site, chunk * LANES + lane);
            }
        }
        Ok(())
    }

    #[cold]
    pub fn report_division(&mut self, site: usize, lane: usize) {
        if self.machine.is_first(site, Mistake::DivisionByZero) {
            self.machine
                .report(site, Fault::DivisionByZero { work_item: self.machine.work_item(lane) });
        }
    }

    pub unsafe fn shuffle(&mut self, inst: &Instruction, lanes: &Lanes) -> ExecResult {
        let (Op::Shuffle(scope), Operands { args: [value, index, _], .. }) =
            (inst.op, inst.operands)
        else {
            return Ok(());
        };
        self.meet(scope, lanes);
        let size = self.machine.scope_size(scope);
        let within = if scope == GroupScope::Group { usize::MAX } else { size - 1 };
        let taint_of = |lane| {
            // SAFETY: see `Handler`.
            let position = unsafe { self.value(index, Width::W32, lane) } as usize & within;
            let source = self.machine.first_in(scope, lane) + position;
            let taint = match self.batch.registers.get(index, lane) {
                taint if !taint.is_clean() => {
                    derived(Undefined::computed(inst.width.mask()), &[taint])
                }
                _ => self
                    .batch
                    .registers
                    .get(value, if lanes.contains(source) { source } else { lane }),
            };
            (lane, taint)
        };
        let is_tainted = self.batch.registers.among(&[value, index], lanes).is_some();
        let taints = if is_tainted { lanes.iter().map(taint_of).collect() } else { Vec::new() };
        self.assign(inst, lanes, taints)
    }

    pub unsafe fn scan(&mut self, inst: &Instruction, lanes: &Lanes) -> ExecResult {
        let (Op::Scan(scope, func, kind), value) = (inst.op, inst.operands.args[0]) else {
            return Ok(());
        };
        self.meet(scope, lanes);
        let mut taints: Vec<(usize, Taint)> = Vec::new();
        if self.batch.registers.among(&[value], lanes).is_some() {
            // The running total of a cluster, and where its results start.
            let (mut total, mut taint, mut start, mut end) =
                (Operand::NONE, Taint::default(), 0, 0);
            for lane in lanes.iter() {
                let own_taint = self.batch.registers.get(value, lane);
                // SAFETY: see `Handler`.
                let (bits, size) = unsafe {
                    (
                        self.value(value, inst.width, lane),
                        self.machine.cluster_size(inst, scope, lane),
                    )
                };
                let own =
                    Operand { value: bits, undefined: own_taint.undefined, width: inst.width };
                let before = if lane < end { taint } else { Taint::default() };
                if lane < end {
                    let undefined =
                        propagate(func, inst.scalar, inst.width, [total, own, Operand::NONE]);
                    total =
                        Operand { value: (inst.scalar)(total.value, bits, 0), undefined, ..own };
                } else {
                    (total, start, end) =
                        (own, taints.len(), self.machine.cluster_of(lane, size).end);
                }
                taint = derived(total.undefined, &[before, own_taint]);
                taints.push((lane, if kind == Scan::Exclusive { before } else { taint }));
                let is_last = !(lane + 1..end).any(|later| lanes.contains(later));
                if kind == Scan::Reduce && is_last {
                    taints[start..].iter_mut().for_each(|(_, each)| *each = taint);
                }
            }
        }
        self.assign(inst, lanes, taints)
    }
}
