//! The hooks of loads, stores, atomics and copies.

use std::ptr::null;

use zemock_ir::ops::Func;
use zemock_ir::vcode::{Addressing, Kind};
use zemock_ir::{AtomicOp, Op};
use zemock_jit::IndexType;
use zemock_shadow::undefined::{DEFINED, Operand, Undefined, propagate};
use zemock_shadow::words::Words;

use super::chunk::{ChunkAccess, all_lanes};
use super::memory::{Bytes, Object};
use super::window::{Indexed, with_words};
use super::{Sanitizer, handler};
use crate::Usage;
use crate::bytecode::Instruction;
use crate::fault::ExecResult;
use crate::lanes::{FULL, LANES, Lanes, Operands, Register, bits, by_pack, for_each_isa};
use crate::machine::Machine;
use crate::machine::checks::Taint;

for_each_isa! {
    pub fn load_or_store<>(inst: &Instruction, machine: &mut Machine, lanes: &Lanes) -> ExecResult {
        with_words!(W => handler!(access::<W>(inst, machine, lanes)))
    }
}

for_each_isa! {
    pub fn atomic<>(inst: &Instruction, machine: &mut Machine, lanes: &Lanes) -> ExecResult {
        with_words!(W => handler!(update::<W>(inst, machine, lanes)))
    }
}

impl<'m> Sanitizer<'_, 'm> {
    /// Reports an address that depends on undefined bits.
    #[inline(always)]
    pub fn check_address(&mut self, site: usize, registers: &[Register], lanes: &Lanes) {
        self.check_defined(site, registers, lanes, Usage::Address);
    }

    /// Whether every address is aligned, as far as the bases and the step tell.
    #[inline(always)]
    unsafe fn looks_aligned(&self, inst: &Instruction, step: u64, lanes: &Lanes) -> bool {
        let low_bits = self.tables.sites[inst.site].align.bytes() - 1;
        let mut is_aligned = step & low_bits == 0;
        for (pack, active) in by_pack(lanes.chunks()) {
            // SAFETY: see `Handler`.
            let bases =
                unsafe { self.machine.registers.chunk::<u64>(inst.operands.args[0], pack).read() };
            is_aligned &=
                all_lanes(active, |index| bases[index].wrapping_add(inst.offset) & low_bits == 0);
        }
        is_aligned
    }

    /// Records whole chunks that reach `span` bytes from their bases, for as long as those lie in the
    /// site's last allocation and that is settled. Returns the chunks that are left.
    #[inline(never)]
    unsafe fn record_settled(&mut self, inst: &Instruction, lanes: &Lanes, span: u64) -> u64 {
        let (site, mut chunks) = (inst.site, lanes.chunks());
        let Some(target) = self.settled_target(site) else { return chunks };
        let (start, limit) =
            (target.region.start().0, (target.region.size() + 1).saturating_sub(span));
        let (registers, needed) =
            (self.machine.registers, if span > inst.width.bytes() { FULL } else { 0 });
        let Some(recorder) = &mut self.machine.recorder else { return chunks };
        let mut run = 0..0;
        while let Some(chunk) = bits(chunks).next() {
            // SAFETY: see `Handler`.
            let address = unsafe { registers.lane::<u64>(inst.operands.args[0], chunk).read() }
                .wrapping_add(inst.offset);
            if address.wrapping_sub(start) >= limit || lanes.mask(chunk) & needed != needed {
                break;
            }
            if address != run.end && address + span != run.end {
                if !run.is_empty() {
                    recorder.record(self.plan, site, run.start, run.end - run.start);
                }
                run.start = address;
            }
            run.end = address + span;
            chunks &= chunks - 1;
        }
        if !run.is_empty() {
            recorder.record(self.plan, site, run.start, run.end - run.start);
        }
        chunks
    }

    #[inline(always)]
    unsafe fn access<W: Words>(&mut self, inst: &Instruction, lanes: &Lanes) -> ExecResult {
        let Kind::Access(addressing, _) = inst.kind else { return Ok(()) };
        let (Operands { result, args: [base, index, stored] }, site) = (inst.operands, inst.site);
        let (is_store, size) = (matches!(inst.op, Op::Store { .. }), inst.width.bytes());
        self.check_address(site, &[base, index], lanes);
        let is_tainted = is_store && self.batch.registers.among(&[stored], lanes).is_some();
        if !is_store {
            self.batch.registers.clear(result, lanes, inst.is_per_chunk);
        }
        self.acquire(site, lanes);
        let span = match addressing {
            Addressing::Scalar | Addressing::Broadcast => Some(size),
            Addressing::Strided if inst.stride == size && !is_tainted => Some(size * LANES as u64),
            _ => None,
        };
        let needs_nothing = !is_tainted
            && self.plan.layout.sites[site].is_local
            && (!self.tables.sites[site].may_race_locally || self.batch.is_local_memory_proven())
            && self.is_local_memory_defined();
        let (registers, mut chunks) = (self.machine.registers, lanes.chunks());
        let (index_type, scale) = match addressing {
            Addressing::Scalar | Addressing::Broadcast => (IndexType::Lane, 0),
            Addressing::Strided => (IndexType::Lane, inst.stride),
            Addressing::Signed32 => (IndexType::Signed32, 1 << inst.stride),
            Addressing::Unsigned32 => (IndexType::Unsigned32, 1 << inst.stride),
            Addressing::Index64 => (IndexType::Wide, 1 << inst.stride),
        };
        // SAFETY: see `Handler`. A register has an element for each lane of the chunk.
        unsafe {
            let is_settled = span.is_some() && self.settled_target(site).is_some();
            if (needs_nothing || is_settled) && self.looks_aligned(inst, scale, lanes) {
                chunks = span
                    .filter(|_| !needs_nothing)
                    .map_or(0, |it| self.record_settled(inst, lanes, it));
            }
            let chunk_of = |chunk| {
                let base = registers.lane::<u64>(base, chunk).read().wrapping_add(inst.offset);
                let [indexes, values] =
                    [index, stored].map(|it| registers.chunk::<u8>(it, chunk).cast_const().cast());
                let data = if is_store { values } else { null() };
                (lanes.mask(chunk), Indexed { base, index: index_type, indexes, scale }, data)
            };
            self.check_chunks::<W>((site, size), chunks, chunk_of, is_tainted, |this, access| {
                if is_tainted || !this.check_values(access, is_store) {
                    this.pass_taints(inst, access);
                }
            });
        }
        self.release(site, lanes);
        Ok(())
    }

    /// An access meets undefined bits, in memory or in its operands.
    #[inline(never)]
    unsafe fn pass_taints(&mut self, inst: &Instruction, access: &ChunkAccess) {
        let Operands { result, args: [.., stored] } = inst.operands;
        for lane in bits(access.mask) {
            let Some(bytes @ Bytes { lane, .. }) = self.find_lane(access, lane) else { continue };
            match inst.op {
                Op::Store { .. } => self.write_taint(bytes, self.batch.registers.get(stored, lane)),
                // SAFETY: see `Handler`.
                Op::Atomic(_) => unsafe { self.update_taint(inst, bytes) },
                _ => {
                    let taint = self.read_taint(bytes);
                    self.batch.registers.set(result, lane, inst.is_per_chunk, taint);
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn update<W: Words>(&mut self, inst: &Instruction, lanes: &Lanes) -> ExecResult {
        let (Operands { result, args: [pointer, value, expected] }, site) =
            (inst.operands, inst.site);
        let size = inst.width.bytes();
        self.check_address(site, &[pointer], lanes);
        let is_tainted = self.batch.registers.among(&[value, expected], lanes).is_some();
        self.batch.registers.clear(result, lanes, false);
        self.acquire(site, lanes);
        let registers = self.machine.registers;
        let chunk_of = |chunk| {
            let indexes = registers.chunk::<u64>(pointer, chunk).cast_const().cast();
            (
                lanes.mask(chunk),
                Indexed { base: 0, index: IndexType::Wide, indexes, scale: 1 },
                null(),
            )
        };
        // SAFETY: see `Handler`. An atomic has no data.
        unsafe {
            self.check_chunks::<W>(
                (site, size),
                lanes.chunks(),
                chunk_of,
                is_tainted,
                |this, access| {
                    if is_tainted || !this.check_values(access, false) {
                        this.pass_taints(inst, access);
                    }
                },
            );
        }
        self.release(site, lanes);
        Ok(())
    }

    unsafe fn update_taint(&mut self, inst: &Instruction, bytes: Bytes<'m>) {
        let Operands { result, args: [_, value, expected] } = inst.operands;
        let old = self.read_taint(bytes);
        let [value, expected] =
            [value, expected].map(|it| self.batch.registers.get(it, bytes.lane));
        self.batch.registers.set(result, bytes.lane, false, old);
        let new = match (inst.op, [old, value, expected].into_iter().find(|it| !it.is_clean())) {
            (Op::Atomic(AtomicOp::Load), _) | (_, None) => return,
            (Op::Atomic(AtomicOp::Exchange), _) => value,
            (Op::Atomic(AtomicOp::Update(func @ (Func::And | Func::Or))), Some(taint)) => {
                // SAFETY: see `Handler`.
                let bits = unsafe { self.value(inst.operands.args[1], inst.width, bytes.lane) };
                let [old, value] = [(0, old), (bits, value)].map(|(value, it)| Operand {
                    value,
                    undefined: it.undefined,
                    width: inst.width,
                });
                Taint {
                    undefined: propagate(
                        func,
                        inst.scalar,
                        inst.width,
                        [old, value, Operand::NONE],
                    ),
                    ..taint
                }
            }
            (_, Some(taint)) => {
                Taint { undefined: Undefined::computed(inst.width.mask()), ..taint }
            }
        };
        self.write_taint(bytes, new);
    }

    pub unsafe fn copy(&mut self, inst: &Instruction, lanes: &Lanes) -> ExecResult {
        let (source_site, target_site) = (inst.site, inst.site + 1);
        self.check_address(source_site, &inst.operands.args, lanes);
        let mut shadow = Vec::new();
        for lane in lanes.iter() {
            // SAFETY: see `Handler`.
            let [to, from, size] = inst
                .operands
                .args
                .map(|arg| unsafe { self.machine.registers.lane::<u64>(arg, lane).read() });
            let Some(target) = self.find(target_site, lane, to, size).filter(|_| size > 0) else {
                continue;
            };
            self.check_alignment(source_site, lane, from);
            self.check_alignment(target_site, lane, to);
            shadow.resize(size as usize, DEFINED);
            let source = self.read([source_site, lane], from, shadow.len(), &mut shadow);
            let data =
                self.find(source_site, lane, from, size).map(|bytes| self.host(bytes).cast_const());
            let data =
                data.filter(|data| data.addr().abs_diff(self.host(target).addr()) as u64 >= size);
            // SAFETY: the source has these bytes, apart from the target.
            unsafe {
                self.write(
                    [target_site, lane],
                    to,
                    shadow.len(),
                    (data.unwrap_or(null()), &shadow, source),
                )
            };
        }
        Ok(())
    }

    /// An instruction whose result is always defined, as is what it leaves in its operand block.
    pub unsafe fn opaque(&mut self, inst: &Instruction, lanes: &Lanes) -> ExecResult {
        self.batch.registers.clear(inst.operands.result, lanes, false);
        for lane in
            lanes.iter().filter(|_| matches!(inst.op, Op::Image(op) if op.has_operand_block()))
        {
            // SAFETY: see `Handler`.
            let block =
                unsafe { self.machine.registers.lane::<u64>(inst.operands.args[1], lane).read() };
            if let Some((space, variable)) = self.machine.variable(block) {
                let object = Object::Variable(space, variable);
                self.define(Bytes {
                    site: inst.site,
                    lane,
                    object,
                    address: variable.start,
                    size: variable.size,
                });
            }
        }
        Ok(())
    }
}
