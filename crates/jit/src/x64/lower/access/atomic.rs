//! Atomics, which take effect lane after lane. Lanes that all have one address share one atomic
//! operation of the host, and local memory needs none.

use zemock_ir::ops::Func;
use zemock_ir::ops::Width::{self, W32, W64};
use zemock_ir::vcode::{Kind, SiteKind, SpaceHint, VInst, VReg};
use zemock_ir::{AtomicOp, Op};

use super::Access;
use crate::code::IndexType;
use crate::x64::buffer::{Item, Label};
use crate::x64::lower::values::Value;
use crate::x64::lower::{GENERAL, Lowering};
use crate::x64::operands::operands;
use crate::x64::x86::*;

impl Lowering<'_> {
    /// None if it is left to the executor, which sums additions to global memory by address.
    pub fn atomic(&mut self, inst: &VInst) -> Option<Value> {
        let (Op::Atomic(atomic), site) = (inst.op, self.code.sites.get(inst.site)?) else {
            return None;
        };
        let is_summed = matches!(inst.kind, Kind::AtomicSum { .. }) && !site.is_local;
        if is_summed || inst.width < W32 {
            return None;
        }
        if let AtomicOp::Update(func) = atomic {
            let any = self.out.splat(inst.width, 0);
            self.combine(func, inst.width, [any; 2])?;
        }
        let mut addresses = self.wide_addresses(VReg::NONE, inst.args[0], 1);
        if let Some((base, 1)) = addresses.addend {
            (addresses.base, addresses.addend) = (base, None);
        }
        let result = Value::Vector(self.out.variable(self.out.part_count(inst.width)));
        let mut access = self.begin_access(inst, addresses, SpaceHint::Any, Some(result));
        access.check.takes_private = false;

        let is_small_index =
            matches!(addresses.index_type, IndexType::Signed32 | IndexType::Unsigned32)
                && Width::of_bytes(addresses.scale) >= Some(inst.width);
        if site.is_local && atomic == AtomicOp::Update(Func::Add) && is_small_index && !self.is_cold
        {
            let otherwise = self.out.label();
            self.add_locally(access, otherwise);
            self.out.jump(access.done);
            self.out.place(otherwise);
        }
        self.spread_operands(access);
        let (host, lanes) = (self.host(access), self.out.copy(GENERAL, self.active));
        let is_one_address = addresses.index_type == IndexType::Lane && addresses.scale == 0;
        let place = |this: &mut Self, lane| {
            let offset = this.checked_offset(access, lane);
            let place = this.add_scaled(host, offset, 1);
            let excess = this.out.update(place, |it| {
                AND.with_constant().only(it).immediate(inst.width.bytes() as i32 - 1)
            });
            this.out.jump_by_zero(excess, Cond::NotEqual, access.slow_path);
            place
        };
        if is_one_address {
            let place = place(self, lanes);
            self.update_memory(access, place, |this, value| {
                let lanes = this.out.copy(GENERAL, this.active);
                this.for_each_lane(lanes, |this, lane| {
                    this.apply_atomic(access, atomic, lane, value)
                });
            });
        } else {
            if !site.is_local {
                // Each atomic operation waits for the one before, so their misses would not overlap.
                let all = self.out.copy(GENERAL, self.active);
                self.for_each_lane(all, |this, lane| {
                    let offset = this.lane_offset(access, lane);
                    this.out.push(PREFETCH_TO_WRITE.only(host.at(0).indexed(offset, 1)));
                });
            }
            self.for_each_lane(lanes, |this, lane| {
                let place = place(this, lane);
                this.update_memory(access, place, |this, value| {
                    this.apply_atomic(access, atomic, lane, value)
                });
            });
        }
        self.take_results(access);
        // Only the lanes that are left go there.
        self.cold(access.slow_path, access.done, |this| this.access_slowly(access, lanes));
        self.out.place(access.done);
        Some(result)
    }

    /// Counting in local memory, with one check for all the lanes and no loop. Goes to `otherwise` unless
    /// all are active, aligned and within the bounds.
    fn add_locally(&mut self, access: Access, otherwise: Label) {
        let (inst, width) = (access.inst, access.inst.width);
        let size = width.bytes() as usize;
        self.jump_unless_whole(otherwise);
        let (base, (_, indexes), scale) = self.checked_indexes(access, width.bytes(), otherwise);
        let excess =
            self.out.update(base, |it| AND.with_constant().only(it).immediate(size as i32 - 1));
        self.out.jump_by_zero(excess, Cond::NotEqual, otherwise);
        self.out.store_vector(W32, operands!(indexes), indexes);
        let addends = self.vector(inst.args[1]);
        let common = addends.is_splat().then(|| self.out.first_lane(width, addends));
        if common.is_none() {
            self.out.store_vector(width, operands!(values), addends);
        }
        let has_results = self.has_results(inst);
        for lane in 0..self.code.lanes {
            let index = operands!(indexes).plus(lane * size_of::<u32>());
            let place = base.at(0).indexed(self.out.compute(GENERAL, MOV.of(W32), index), scale);
            if has_results {
                let old = self.out.compute(GENERAL, MOV.of(width), place);
                self.out.push(store(width).on(old, operands!(results).plus(lane * size)));
            }
            let own = operands!(values).plus(lane * size);
            let addend = common.unwrap_or_else(|| self.out.compute(GENERAL, MOV.of(width), own));
            self.out.push(ADD.reversed().of(width).on(addend, place));
        }
        self.take_results(access);
    }

    fn has_results(&self, inst: &VInst) -> bool {
        matches!(self.code.sites[inst.site].kind, SiteKind::Synchronising { reads: true, .. })
    }

    /// Replaces the value at a place atomically, by what `change` leaves in its register.
    fn update_memory(&mut self, access: Access, place: Reg, change: impl FnOnce(&mut Self, Reg)) {
        let (width, [again, done]) = (access.inst.width, self.labels());
        if self.code.sites[access.inst.site].is_local {
            let value = self.out.compute(GENERAL, MOV.of(width), place.at(0));
            change(self, value);
            return self.out.push(store(width).on(value, place.at(0)));
        }
        self.out.items.extend([Item::BeginLoop, Item::Label(again)]);
        let old = self.out.compute(GENERAL, MOV.of(width), place.at(0));
        let new = self.out.copy(GENERAL, old);
        change(self, new);
        self.out.push(CMP.of(width).on(new, old));
        self.out.jump_if(Cond::Equal, done);
        for (fixed, value) in [(RAX, old), (RCX, new), (RDX, place)] {
            self.out.push(MOV.on(fixed, value));
        }
        self.out.push(LOCK_CMPXCHG.of(width).on(RCX, RDX.at(0)));
        self.out.jump_if(Cond::NotEqual, again);
        self.out.items.extend([Item::EndLoop, Item::Label(done)]);
    }

    /// Gives one lane `value` as its result, and changes that as the lane asks.
    fn apply_atomic(
        &mut self,
        Access { inst, .. }: Access,
        atomic: AtomicOp,
        lane: Reg,
        value: Reg,
    ) {
        let width = inst.width;
        if self.has_results(inst) {
            self.put_result(width, lane, value);
        }
        let operand = self.lane_of(operands!(values), width, lane);
        match atomic {
            AtomicOp::Load => {}
            AtomicOp::Exchange => self.out.push(Inst::copy(value, operand)),
            AtomicOp::CompareExchange => {
                let expected = self.lane_of(operands!(expected), width, lane);
                self.out.push(CMP.of(width).on(value, expected));
                self.out.push(CMOV.when(Cond::Equal).on(value, operand));
            }
            AtomicOp::Update(Func::Add) => self.out.push(ADD.of(width).on(value, operand)),
            AtomicOp::Update(func) => {
                let args = [value, operand].map(|it| self.out.in_first_lane(width, it));
                let combined = self.combine(func, width, args).unwrap_or(args[0]);
                let combined = self.out.first_lane(width, combined);
                self.out.push(MOV.of(W64).on(value, combined));
            }
        }
    }
}
