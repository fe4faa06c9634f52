//! The hooks of loads, stores, atomics and copies.
//!
//! Where the lanes of a chunk reach neighbouring bytes, they are checked as one access. An
//! allocation that is wholly defined, and in which the site cannot race, is only recorded.

use std::ptr::null;

use zemock_ir::ops::Func;
use zemock_ir::vcode::{Addressing, Kind, SiteKind};
use zemock_ir::{AtomicOp, Op, Space};
use zemock_shadow::undefined::{DEFINED, Operand, Undefined, propagate};

use super::memory::{Bytes, Object};
use super::{Sanitizer, handler};
use crate::bytecode::Instruction;
use crate::fault::ExecResult;
use crate::lanes::{
    Chunk, FULL, LANES, Lanes, Operands, Register, bits, by_pack, each_lane, for_each_isa,
    nonzero_lanes,
};
use crate::machine::Machine;
use crate::machine::checks::{Taint, Target};
use crate::{Contents, Usage};

for_each_isa! {
    pub fn load_or_store<>(inst: &Instruction, machine: &mut Machine, lanes: &Lanes) -> ExecResult {
        handler!(access(inst, machine, lanes))
    }
}

/// How the addresses of a chunk's active lanes lie.
enum Pattern {
    Same(u64),
    /// The lanes are neighbours, and so are their elements from this address on.
    Contiguous(u64),
    Scattered(Chunk<u64>),
}

/// Whether `test` holds for all the lanes of a mask.
#[inline(always)]
fn all_lanes(mask: u16, test: impl Fn(usize) -> bool) -> bool {
    nonzero_lanes(each_lane(|lane| u8::from(!test(lane)))) & mask == 0
}

impl<'m> Sanitizer<'_, 'm> {
    /// Reports an address that depends on undefined bits.
    #[inline(always)]
    pub fn check_address(&mut self, site: usize, registers: &[Register], lanes: &Lanes) {
        self.check_defined(site, registers, lanes, Usage::Address);
    }

    #[inline(always)]
    unsafe fn base(&self, inst: &Instruction, chunk: usize) -> u64 {
        // SAFETY: see `Handler`.
        unsafe { self.machine.registers.lane::<u64>(inst.operands.args[0], chunk).read() }
            .wrapping_add(inst.offset)
    }

    #[inline(always)]
    unsafe fn addresses(
        &self,
        inst: &Instruction,
        addressing: Addressing,
        chunk: usize,
    ) -> Chunk<u64> {
        let (registers, index) = (self.machine.registers, inst.operands.args[1]);
        // SAFETY: see `Handler`.
        unsafe {
            let offsets = match addressing {
                Addressing::Scalar | Addressing::Broadcast => [0; LANES],
                Addressing::Strided => each_lane(|lane| inst.stride.wrapping_mul(lane as u64)),
                Addressing::Signed32 => {
                    let indexes = registers.chunk::<i32>(index, chunk).read();
                    each_lane(|lane| (indexes[lane] as u64) << inst.stride)
                }
                Addressing::Unsigned32 => {
                    let indexes = registers.chunk::<u32>(index, chunk).read();
                    each_lane(|lane| u64::from(indexes[lane]) << inst.stride)
                }
                Addressing::Index64 => {
                    let indexes = registers.chunk::<u64>(index, chunk).read();
                    each_lane(|lane| indexes[lane] << inst.stride)
                }
            };
            let base = self.base(inst, chunk);
            each_lane(|lane| base.wrapping_add(offsets[lane]))
        }
    }

    #[inline(always)]
    unsafe fn pattern(
        &self,
        inst: &Instruction,
        addressing: Addressing,
        chunk: usize,
        mask: u16,
    ) -> Pattern {
        let (size, first) = (inst.width.bytes(), mask.trailing_zeros() as usize % LANES);
        let are_neighbours = (mask >> first) & (mask >> first).wrapping_add(1) == 0;
        // SAFETY: see `Handler`.
        unsafe {
            match addressing {
                Addressing::Scalar | Addressing::Broadcast => Pattern::Same(self.base(inst, chunk)),
                Addressing::Strided if inst.stride == size && are_neighbours => {
                    Pattern::Contiguous(self.base(inst, chunk).wrapping_add(first as u64 * size))
                }
                _ => {
                    let addresses = self.addresses(inst, addressing, chunk);
                    let start = addresses[first].wrapping_sub(first as u64 * size);
                    let follows = |lane| addresses[lane] == start.wrapping_add(lane as u64 * size);
                    match are_neighbours && all_lanes(mask, follows) {
                        true => Pattern::Contiguous(addresses[first]),
                        false => Pattern::Scattered(addresses),
                    }
                }
            }
        }
    }

    /// Whether every address is aligned, as far as the bases and the step tell.
    #[inline(always)]
    unsafe fn looks_aligned(
        &self,
        inst: &Instruction,
        addressing: Addressing,
        lanes: &Lanes,
    ) -> bool {
        let low_bits = self.tables.sites[inst.site].align.bytes() - 1;
        let step = if addressing.is_indexed() { 1 << inst.stride } else { inst.stride };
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

    #[inline(never)]
    unsafe fn check_alignments(
        &mut self,
        inst: &Instruction,
        addressing: Addressing,
        lanes: &Lanes,
    ) {
        let low_bits = self.tables.sites[inst.site].align.bytes() - 1;
        for chunk in bits(lanes.chunks()) {
            // SAFETY: see `Handler`.
            let addresses = unsafe { self.addresses(inst, addressing, chunk) };
            let wrong = nonzero_lanes(each_lane(|lane| u8::from(addresses[lane] & low_bits != 0)));
            if let Some(lane) = bits(wrong & lanes.mask(chunk)).next() {
                return self.check_alignment(
                    inst.site,
                    chunk * LANES + lane,
                    addresses[lane % LANES],
                );
            }
        }
    }

    /// Records whole chunks that reach `span` bytes from their bases, for as long as those lie in the
    /// site's last allocation and that is settled. Returns the chunks that are left.
    #[inline(never)]
    unsafe fn record_settled(&mut self, inst: &Instruction, lanes: &Lanes, span: u64) -> u64 {
        let (site, mut chunks) = (inst.site, lanes.chunks());
        let target = self.batch.sites[site].target.as_deref();
        let Some(target) = target.filter(|&it| self.is_settled(site, Object::Allocation(it)))
        else {
            return chunks;
        };
        let (start, limit) =
            (target.region.start().0, (target.region.size() + 1).saturating_sub(span));
        let (registers, needed) =
            (self.machine.registers, if span > inst.width.bytes() { FULL } else { 0 });
        let (SiteKind::Plain(_), Some(recorder)) =
            (self.plan.layout.sites[site].kind, &mut self.machine.recorder)
        else {
            return chunks;
        };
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

    /// Whether an access of a site to an object needs no more than to be recorded.
    #[inline(always)]
    fn is_settled(&self, site: usize, object: Object) -> bool {
        let is_defined = match object {
            Object::Allocation(Target { contents: Contents::Tracked(all), .. }) => all.is_defined(),
            Object::Allocation(_) => true,
            Object::Variable(space, _) => space == Space::Local && self.is_local_memory_defined(),
        };
        is_defined && self.racing_kind(site, object).is_none()
    }

    #[inline(always)]
    fn is_local_memory_defined(&self) -> bool {
        let context = &self.machine.context;
        self.batch.defined_local_bytes >= context.private.addr() - context.local.addr()
    }

    /// Records the accesses of a chunk if all are in one allocation, and returns that. Scattered
    /// accesses miss the cache, and here many do so at once.
    #[inline(always)]
    fn record_all(
        &mut self,
        site: usize,
        first: usize,
        mask: u16,
        addresses: &Chunk<u64>,
        size: u64,
    ) -> Option<Object<'m>> {
        let object @ Object::Allocation(target) =
            self.find(site, first, addresses[first % LANES], size)?.object
        else {
            return None;
        };
        let (start, last) = (target.region.start().0, target.region.size() - size);
        if !all_lanes(mask, |lane| addresses[lane].wrapping_sub(start) <= last) {
            return None;
        }
        let active = bits(mask).map(|lane| addresses[lane % LANES]);
        if self.racing_kind(site, object).is_some() {
            active.clone().for_each(|address| target.races().prefetch(address - start));
        }
        if let (SiteKind::Plain(_), Some(recorder)) =
            (self.plan.layout.sites[site].kind, &mut self.machine.recorder)
        {
            recorder.record_each(self.plan, site, active, size);
        }
        Some(object)
    }

    #[inline(always)]
    unsafe fn access(&mut self, inst: &Instruction, lanes: &Lanes) -> ExecResult {
        let Kind::Access(addressing, _) = inst.kind else { return Ok(()) };
        let (Operands { result, args: [base, index, stored] }, site) = (inst.operands, inst.site);
        let (is_store, size) = (matches!(inst.op, Op::Store { .. }), inst.width.bytes());
        self.check_address(site, &[base, index], lanes);
        // SAFETY: see `Handler`.
        unsafe {
            if !self.looks_aligned(inst, addressing, lanes) {
                self.check_alignments(inst, addressing, lanes);
            }
        }
        let is_tainted = is_store && self.batch.registers.among(&[stored], lanes).is_some();
        if !is_store {
            self.batch.registers.clear(result, lanes, inst.is_per_chunk);
        }
        self.acquire(site, lanes);
        if !is_store
            && self.plan.layout.sites[site].is_local
            && !self.tables.sites[site].may_race_locally
            && self.is_local_memory_defined()
        {
            return Ok(());
        }
        // The neighbours in one access must share a sub-group, or need none.
        let is_one_team = !self.plan.layout.is_cooperative
            || !(2..LANES as u32).contains(&self.plan.launch.sub_group_size);
        let span = match addressing {
            Addressing::Scalar | Addressing::Broadcast => Some(size),
            Addressing::Strided if inst.stride == size && !is_tainted => Some(size * LANES as u64),
            _ => None,
        };
        // SAFETY: see `Handler`.
        let chunks =
            span.map_or(lanes.chunks(), |span| unsafe { self.record_settled(inst, lanes, span) });
        for chunk in bits(chunks) {
            let mask = lanes.mask(chunk);
            let first = chunk * LANES + mask.trailing_zeros() as usize;
            // SAFETY: see `Handler`. A register has an element for each lane of the chunk.
            unsafe {
                let addresses = match self.pattern(inst, addressing, chunk, mask) {
                    Pattern::Same(address) => {
                        let Some(bytes) = self.find(site, first, address, size) else { continue };
                        self.record(bytes);
                        if !self.is_settled(site, bytes.object) {
                            self.load_for_all(inst, bytes, mask);
                        }
                        continue;
                    }
                    Pattern::Contiguous(address) => {
                        let whole =
                            self.find(site, first, address, size * u64::from(mask.count_ones()));
                        if let Some(bytes) = whole
                            && !matches!(bytes.object, Object::Variable(Space::Private, _))
                            && (is_one_team || self.racing_kind(site, bytes.object).is_none())
                            && if is_store { !is_tainted } else { self.is_defined(bytes) }
                        {
                            self.record(bytes);
                            self.compare(bytes, Some(size), self.stored_data(inst, first));
                            if is_store {
                                self.define(bytes);
                            }
                            continue;
                        }
                        self.addresses(inst, addressing, chunk)
                    }
                    Pattern::Scattered(addresses) => addresses,
                };
                let recorded = self.record_all(site, first, mask, &addresses, size);
                if is_tainted || !recorded.is_some_and(|it| self.is_settled(site, it)) {
                    self.access_by_lane(
                        inst,
                        (chunk, mask),
                        &addresses,
                        is_tainted,
                        recorded.is_some(),
                    );
                }
            }
        }
        self.release(site, lanes);
        Ok(())
    }

    /// Where the value is that a lane stores, or null for a load.
    #[inline(always)]
    fn stored_data(&self, inst: &Instruction, lane: usize) -> *const u8 {
        let chunk =
            self.machine.registers.chunk::<u8>(inst.operands.args[2], lane / LANES).cast::<u8>();
        let is_store = matches!(inst.op, Op::Store { .. });
        if is_store {
            chunk.wrapping_add(lane % LANES * inst.width.bytes() as usize)
        } else {
            null()
        }
    }

    /// All the active lanes of a chunk load the same bytes.
    #[inline(never)]
    fn load_for_all(&mut self, inst: &Instruction, bytes: Bytes<'m>, mask: u16) {
        let chunk = bytes.lane / LANES * LANES;
        if self.racing_kind(bytes.site, bytes.object).is_some() {
            // Whatever races with one of them races with the first or with the last.
            for lane in [bytes.lane, chunk + mask.ilog2() as usize] {
                // SAFETY: a read has no data.
                unsafe { self.compare_one(Bytes { lane, ..bytes }, null()) };
            }
        }
        if !self.is_defined(bytes) {
            let taint = self.read_taint(bytes);
            for lane in bits(mask) {
                self.batch.registers.set(
                    inst.operands.result,
                    chunk + lane,
                    inst.is_per_chunk,
                    taint,
                );
            }
        }
    }

    #[inline(never)]
    unsafe fn access_by_lane(
        &mut self,
        inst: &Instruction,
        (chunk, mask): (usize, u16),
        addresses: &Chunk<u64>,
        is_tainted: bool,
        is_recorded: bool,
    ) {
        let Operands { result, args: [.., stored] } = inst.operands;
        for lane in bits(mask).map(|lane| chunk * LANES + lane) {
            let Some(bytes) =
                self.find(inst.site, lane, addresses[lane % LANES], inst.width.bytes())
            else {
                continue;
            };
            let data = self.stored_data(inst, lane);
            if !is_recorded {
                self.record(bytes);
            }
            // SAFETY: see `Handler`.
            unsafe { self.compare(bytes, None, data) };
            if is_tainted {
                self.write_taint(bytes, self.batch.registers.get(stored, lane));
            } else if !data.is_null() {
                self.define(bytes);
            } else if !self.is_defined(bytes) {
                let taint = self.read_taint(bytes);
                self.batch.registers.set(result, lane, false, taint);
            }
        }
    }

    pub unsafe fn atomic(&mut self, inst: &Instruction, lanes: &Lanes) -> ExecResult {
        let (Operands { result, args: [pointer, value, expected] }, site) =
            (inst.operands, inst.site);
        let size = inst.width.bytes();
        self.check_address(site, &[pointer], lanes);
        let is_tainted = self.batch.registers.among(&[value, expected], lanes).is_some();
        self.batch.registers.clear(result, lanes, false);
        self.acquire(site, lanes);
        for chunk in bits(lanes.chunks()) {
            // SAFETY: see `Handler`.
            let addresses = unsafe { self.machine.registers.chunk::<u64>(pointer, chunk).read() };
            let mask = lanes.mask(chunk);
            let first = chunk * LANES + mask.trailing_zeros() as usize;
            let object = self.record_all(site, first, mask, &addresses, size);
            if !is_tainted && object.is_some_and(|it| self.is_settled(site, it)) {
                continue;
            }
            for lane in bits(mask).map(|lane| chunk * LANES + lane) {
                let Some(bytes) = self.find(site, lane, addresses[lane % LANES], size) else {
                    continue;
                };
                // SAFETY: an atomic has no data.
                unsafe { self.compare_one(bytes, null()) };
                if is_tainted || !self.is_defined(bytes) {
                    // SAFETY: see `Handler`.
                    unsafe { self.update_taint(inst, bytes) };
                }
            }
        }
        self.release(site, lanes);
        Ok(())
    }

    /// An atomic meets undefined bits.
    #[cold]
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
