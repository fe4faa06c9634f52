//! The paths of an access whose lanes are not close together, or not in the cached bounds: gathers
//! and scatters, and the slow path.

use zemock_ir::chunk::LANES;
use zemock_ir::ops::Width::{W32, W64};
use zemock_ir::vcode::{Addressing, Kind, SpaceHint, VInst};

use super::{Access, GENERAL};
use crate::abi::RESULT_SLOT;
use crate::avx512::buffer::Item;
use crate::avx512::lower::Lowering;
use crate::avx512::lower::values::{Halves, Value};
use crate::avx512::operands::{bounds, header, operand_slot};
use crate::avx512::x86::*;

impl Lowering<'_> {
    /// From the start of the cached bounds to each lane's address.
    fn lane_offsets(&mut self, Access { inst, addressing, offset, .. }: Access) -> Halves {
        let (bases, index) = (self.broadcast(W64, offset), inst.args[1]);
        let own = match addressing {
            Addressing::Scalar | Addressing::Broadcast => return bases,
            Addressing::Strided => self.iota(W64, inst.stride),
            _ => {
                let index = self.resize(index, W64, addressing == Addressing::Signed32);
                if inst.stride == 0 { index } else { self.shift_by(VSHL, W64, index, inst.stride) }
            }
        };
        self.binary(vadd(W64), bases, own)
    }

    /// The second path: checks each active lane, and goes to the slow path if one is out of bounds.
    pub(super) fn access_lanes(&mut self, access: Access) {
        let (inst, width, mut offsets) =
            (access.inst, access.inst.width, self.lane_offsets(access));
        let room = [self.load_splat(W64, bounds!(inst.site, element_limit)); 2];
        let outside =
            self.compare(VCMP_UNSIGNED.of(W64), W64, predicate::NOT_LESS, [offsets, room]);
        let outside = self.combine_masks(KAND, outside, self.active);
        self.out.push(KORTEST.on(outside, outside));
        self.out.jump_if(Cond::NotEqual, access.slow_path);
        if access.is_observed {
            self.if_recorded(access, Cond::NotEqual, access.slow_path);
        }
        if access.check.takes_private {
            let chunk = [self.load_splat(W64, header!(chunk)); 2];
            let (first, iota) =
                (self.shift_by(VSHL, W64, chunk, LANES.ilog2().into()), self.iota(W64, 1));
            let lanes = self.binary(vadd(W64), first, iota);
            let per_lane = [self.load_splat(W64, bounds!(inst.site, per_lane)); 2];
            let own = self.binary(VMUL_UNSIGNED_HALVES, lanes, per_lane);
            offsets = self.binary(vadd(W64), offsets, own);
        }
        let host = self.host(access);
        let loaded = if width < W32 {
            self.one_by_one(access, host, offsets)
        } else {
            self.gather(access, host, offsets)
        };
        if let Some(Value::Vector(result)) = access.result {
            self.assign(width, result, loaded, None);
        }
    }

    /// Or scatters, for a store.
    fn gather(&mut self, access: Access, host: Reg, offsets: Halves) -> Halves {
        let (width, stored) = (access.inst.width, access.inst.args[2]);
        let values = if access.result.is_some() { self.splat(W64, 0) } else { self.vector(stored) };
        let values = if access.result.is_none() && width == W32 {
            self.split(stored, values)
        } else {
            values
        };
        let masks = self.mask_halves(W64, self.active);
        let parts = [0, 1].map(|half| {
            let place =
                host.at(0).indexed(self.out.in_register(RegClass::Vector, offsets[half]), 1);
            // The instruction uses up its mask.
            let (value, mask) = (
                self.out.copy(RegClass::Vector, values[half]),
                self.out.copy(RegClass::Mask, masks[half]),
            );
            let op = if access.result.is_some() { VGATHER } else { VSCATTER };
            self.out.push(op.of(width).on(value, place).under(mask));
            value.into()
        });
        if width == W32 { self.join(parts) } else { parts }
    }

    /// The host cannot gather bytes without reading beyond them.
    fn one_by_one(&mut self, access: Access, host: Reg, offsets: Halves) -> Halves {
        let (width, again) = (access.inst.width, self.out.label());
        self.store_vector(W64, operand_slot(1), offsets, None);
        if access.result.is_none() {
            let value = self.vector(access.inst.args[2]);
            self.store_vector(W32, operand_slot(2), value, None);
        }
        let lanes = self.out.unary(GENERAL, KMOV_TO_GENERAL, self.active);
        self.out.items.extend([Item::BeginLoop, Item::Label(again)]);
        let lane = self.out.unary(GENERAL, TZCNT, lanes);
        let offset = self.out.copy(GENERAL, operand_slot(1).indexed(lane, 8));
        let (mut from, mut to) = (operand_slot(2).indexed(lane, 4), host.at(0).indexed(offset, 1));
        if access.result.is_some() {
            std::mem::swap(&mut from, &mut to);
        }
        let value = self.out.unary(GENERAL, zero_extend(width), from);
        self.out.push(store(if access.result.is_some() { W32 } else { width }).on(value, to));
        let below = self.out.unary(GENERAL, LEA, lanes.at(-1));
        self.out.push(AND.on(lanes, below));
        self.out.jump_if(Cond::NotEqual, again);
        self.out.items.push(Item::EndLoop);
        let loaded = self.load_vector(W32, operand_slot(2));
        self.trim(width, loaded)
    }

    /// The slow path. The executor sees it as an access with a 64-bit index for each lane.
    pub(super) fn access_slowly(&mut self, access: Access) {
        let (inst, width, offsets) = (access.inst, access.inst.width, self.lane_offsets(access));
        self.store_vector(W64, operand_slot(1), offsets, None);
        if access.result.is_none() {
            let value = self.vector(inst.args[2]);
            self.store_vector(width, operand_slot(2), value, None);
        }
        self.publish_lanes(self.active);
        let kind = Kind::Access(Addressing::Index64, SpaceHint::Any);
        self.slow_path(VInst { kind, stride: 0, ..inst.clone() }, Some(access.check));
        match access.result {
            Some(Value::Scalar(result)) => {
                self.out.push(zero_extend(width).on(result, operand_slot(RESULT_SLOT)))
            }
            Some(Value::Vector(result)) => {
                let value = match access.check.is_scalar {
                    true => [self.load_splat(width, operand_slot(RESULT_SLOT)); 2],
                    false => self.load_vector(width, operand_slot(RESULT_SLOT)),
                };
                self.assign(width, result, value, None);
            }
            _ => {}
        }
    }
}
