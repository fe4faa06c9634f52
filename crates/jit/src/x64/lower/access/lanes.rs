//! Accesses that go one lane at a time, in a loop or on the slow path. Both take their operands
//! from arrays in the state.
//!
//! Scattered stores always come here. A loop is as quick as the scatters of the hosts that have any.

use zemock_ir::ops::Width::{self, W32};
use zemock_ir::vcode::{Addressing, Kind, SpaceHint, VInst, VReg};

use super::Access;
use crate::code::IndexType;
use crate::x64::buffer::Item;
use crate::x64::lower::values::Value;
use crate::x64::lower::{GENERAL, Lowering};
use crate::x64::operands::{bounds, operands};
use crate::x64::simd::Vector;
use crate::x64::x86::*;

impl Lowering<'_> {
    /// A loop over the bits of `lanes`, of which there must be some. It clears each after its turn.
    pub(super) fn for_each_lane(&mut self, lanes: Reg, body: impl FnOnce(&mut Self, Reg)) {
        let again = self.out.label();
        self.out.items.extend([Item::BeginLoop, Item::Label(again)]);
        let lane = self.out.compute(GENERAL, TZCNT, lanes);
        body(self, lane);
        let below = self.out.compute(GENERAL, LEA, lanes.at(-1));
        self.out.push(AND.on(lanes, below));
        self.out.jump_if(Cond::NotEqual, again);
        self.out.items.push(Item::EndLoop);
    }

    /// One lane of an array of operands.
    pub(super) fn lane_of(&mut self, array: Mem, width: Width, lane: Reg) -> Reg {
        self.out.compute(GENERAL, MOV.of(width), array.indexed(lane, width.max(W32).bytes()))
    }

    /// Stores the active lanes `pitch` elements apart, without a check.
    pub(super) fn store_lanes(&mut self, width: Width, value: Vector, first: Mem, pitch: u64) {
        self.out.store_vector(width.max(W32), operands!(values), value);
        let (first, lanes) =
            (self.out.compute(GENERAL, LEA, first), self.out.copy(GENERAL, self.active));
        self.for_each_lane(lanes, |this, lane| {
            let value = this.lane_of(operands!(values), width, lane);
            let place = this.add_scaled(first, lane, pitch * width.bytes());
            this.out.push(store(width).on(value, place.at(0)));
        });
    }

    /// Puts the indexes, and what is to be written, in their arrays.
    pub(super) fn spread_operands(&mut self, access: Access) {
        let (Access { inst, check, index, .. }, width) = (access, access.inst.width.max(W32));
        let written = match (inst.kind, access.result) {
            (Kind::Access(..), Some(_)) => &[][..],
            (Kind::Access(..), None) => &inst.args[2..],
            _ => &inst.args[1..],
        };
        let written = written
            .iter()
            .zip([operands!(values), operands!(expected)])
            .map(|(&it, to)| (it, width, to));
        let indexes = (check.index != IndexType::Lane).then_some((
            index,
            access.index_width(),
            operands!(indexes),
        ));
        for (register, width, array) in written.chain(indexes) {
            if register != VReg::NONE {
                let value = self.vector(register);
                self.out.store_vector(width, array, value);
            }
        }
    }

    /// A lane's offset from the start of the cached bounds.
    pub(super) fn lane_offset(&mut self, access: Access, lane: Reg) -> Reg {
        let index = match access.check.index {
            IndexType::Lane => lane,
            IndexType::Signed32 => {
                self.out.compute(GENERAL, sign_extend(W32), operands!(indexes).indexed(lane, 4))
            }
            _ => self.lane_of(operands!(indexes), access.index_width(), lane),
        };
        self.add_scaled(access.offset, index, access.check.scale)
    }

    /// The same, but goes to the slow path if it is outside them.
    pub(super) fn checked_offset(&mut self, access: Access, lane: Reg) -> Reg {
        let offset = self.lane_offset(access, lane);
        self.out.push(CMP.on(offset, bounds!(access.inst.site, element_limit)));
        self.out.jump_if(Cond::AboveOrEqual, access.slow_path);
        offset
    }

    /// The third path. If it comes to a lane that is out of bounds, the slow path starts afresh.
    pub(super) fn access_lanes(&mut self, access: Access) {
        let (inst, width) = (access.inst, access.inst.width);
        self.spread_operands(access);
        let (host, lanes) = (self.first_host(access), self.out.copy(GENERAL, self.active));
        self.for_each_lane(lanes, |this, lane| {
            let mut offset = this.checked_offset(access, lane);
            if access.check.takes_private {
                let own = this.out.update(lane, |it| IMUL.on(it, bounds!(inst.site, per_lane)));
                offset = this.add_scaled(offset, own, 1);
            }
            let place = host.at(0).indexed(offset, 1);
            if access.result.is_some() {
                let value = this.out.compute(GENERAL, zero_extend(width), place);
                this.put_result(width, lane, value);
            } else {
                let value = this.lane_of(operands!(values), width, lane);
                this.out.push(store(width).on(value, place));
            }
        });
        self.take_results(access);
    }

    pub(super) fn put_result(&mut self, width: Width, lane: Reg, value: Reg) {
        let width = width.max(W32);
        self.out.push(store(width).on(value, operands!(results).indexed(lane, width.bytes())));
    }

    pub(super) fn take_results(&mut self, Access { inst, result, .. }: Access) {
        match result {
            Some(Value::Scalar(result)) => {
                self.out.push(zero_extend(inst.width).on(result, operands!(results)))
            }
            Some(Value::Vector(result)) => {
                let value = match result.is_splat() {
                    true => self.out.load_splat(inst.width.max(W32), operands!(results)),
                    false => self.out.load_vector(inst.width.max(W32), operands!(results)),
                };
                let value = self.out.trim(inst.width, value);
                self.out.assign(result, value);
            }
            _ => {}
        }
    }

    /// The slow path, for some lanes. The executor sees a load or a store as one with a 64-bit index.
    pub(super) fn access_slowly(&mut self, access: Access, lanes: Reg) {
        self.spread_operands(access);
        self.out.push(Inst::save(operands!(offset), access.offset));
        self.publish_lanes(lanes);
        let kind = match access.inst.kind {
            Kind::Access(..) => Kind::Access(Addressing::Index64, SpaceHint::Any),
            _ => Kind::Other,
        };
        self.slow_path(VInst { kind, stride: 0, ..access.inst.clone() }, Some(access.check));
        self.take_results(access);
    }
}
