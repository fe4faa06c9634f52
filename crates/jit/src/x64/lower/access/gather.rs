//! Loads whose lanes may be anywhere in the cached bounds.

use zemock_ir::ops::Width::{self, W32, W64};

use super::{Access, Pattern};
use crate::code::IndexType;
use crate::x64::buffer::Label;
use crate::x64::lower::Lowering;
use crate::x64::lower::values::Value;
use crate::x64::operands::bounds;
use crate::x64::simd::{Comparison, Extreme, Mask, Vector};
use crate::x64::x86::*;

/// The most bytes after its base that a gather with 32-bit indexes reaches. That leaves room to add
/// the distance to a lane's private memory.
const MAX_REACH: u64 = (1 << 31) - (1 << 28);

impl Lowering<'_> {
    /// Goes to `otherwise` unless all the active lanes are well within the bounds.
    pub(super) fn gather(&mut self, access: Access, otherwise: Label) {
        let (Access { inst, check, index, .. }, Some(Value::Vector(result))) =
            (access, access.result)
        else {
            return self.out.jump(otherwise);
        };
        // An index that is computed, as by a division, is often the same in all lanes.
        let is_computed = check.index != IndexType::Lane && !self.facts(index).is_loaded;
        let is_known = self.affine_index(index).is_some()
            || self.known_lanes(index, 1).is_some_and(|it| it[0] != it[1]);
        let counts = self.facts(self.facts(index).parallel_to.unwrap_or(index)).is_variable;
        if is_computed && !counts && !is_known && check.scale > 0 {
            let differs = self.out.label();
            self.access_whole(access, Pattern::Same, differs);
            self.out.jump(access.done);
            self.out.place(differs);
        }
        // The host gathers no less than a word.
        let width = inst.width.max(W32);
        let (base, indexes, scale) = self.checked_indexes(access, width.bytes(), otherwise);
        let loaded = self.out.gather(width, Mask::Bits(self.active), base, indexes, scale);
        let loaded = self.out.trim(inst.width, loaded);
        self.out.assign(result, loaded);
    }

    /// Goes to `otherwise` unless each active lane may read so many bytes. Returns the base, the
    /// indexes and the scale for the host, with which the other lanes may read too.
    pub(super) fn checked_indexes(
        &mut self,
        access: Access,
        bytes: u64,
        otherwise: Label,
    ) -> (Reg, (Width, Vector), u64) {
        let excess = (bytes - access.inst.width.bytes()) as i32;
        let last = self.out.update(bounds!(access.inst.site, element_limit), |it| {
            SUB.with_constant().only(it).immediate(1 + excess)
        });
        self.out.jump_if(Cond::Below, otherwise);
        if access.check.index != IndexType::Wide && access.check.scale < MAX_REACH {
            let (base, indexes, scale) = self.gather_near(access, last, otherwise);
            return (base, (W32, indexes), scale);
        }
        let (base, offsets) = self.gather_far(access, last, otherwise);
        (base, (W64, offsets), 1)
    }

    fn indexes(&mut self, access: Access) -> Vector {
        match access.check.index {
            IndexType::Lane => self.out.iota(W32, 1),
            _ => self.vector(access.index),
        }
    }

    /// Checks 32-bit indexes that lead forwards from a base within the bounds. `last` is the last
    /// offset that may be read.
    fn gather_near(&mut self, access: Access, last: Reg, otherwise: Label) -> (Reg, Vector, u64) {
        let (Access { inst, check, offset, .. }, cap) = (access, self.out.constant(MAX_REACH));
        let room = self.out.update(last, |it| SUB.on(it, offset));
        self.out.push(CMP.on(last, offset));
        self.out.jump_if(Cond::Below, otherwise);
        let mut indexes =
            if check.scale == 0 { self.out.splat(W32, 0) } else { self.indexes(access) };
        if let Some(reciprocal) = (1u64 << 32).checked_div(check.scale) {
            self.out.push(CMP.on(room, cap));
            self.out.push(CMOV.when(Cond::Above).on(room, cap));
            // A reciprocal that is rounded down errs on the safe side.
            let reciprocal = self.out.constant(reciprocal);
            let shift = if check.scale.is_power_of_two() { check.scale.ilog2() } else { 32 };
            if shift == 32 {
                self.out.push(IMUL.on(room, reciprocal));
            }
            self.out.push(SHR.only(room).immediate(shift as i32));
            let args = [indexes, self.out.broadcast(W32, room)];
            indexes = self.out.extreme(Extreme::Least, false, W32, args);
            let is_within =
                self.out.compare_integers(Comparison::Equal, false, W32, [indexes, args[0]]);
            let outside = self.active_outside(is_within);
            self.out.jump_by_zero(outside, Cond::NotEqual, otherwise);
        }
        let host = self.first_host(access);
        let base = self.add_scaled(host, offset, 1);
        let scale = if check.takes_private { 1 } else { 1 << check.scale.trailing_zeros().min(3) };
        let mut indexes = self.out.scale(W32, indexes, check.scale / scale);
        if check.takes_private {
            let (lanes, each) =
                (self.out.iota(W32, 1), self.out.load_splat(W32, bounds!(inst.site, per_lane)));
            let own = self.out.multiply(W32, lanes, each);
            indexes = self.out.binary(vadd(W32), indexes, own);
        }
        (base, indexes, scale)
    }

    /// The same for any addresses, in 64 bits.
    fn gather_far(&mut self, access: Access, last: Reg, otherwise: Label) -> (Reg, Vector) {
        let (Access { inst, check, offset, .. }, indexes) = (access, self.indexes(access));
        let indexes =
            self.resize(indexes, access.index_width(), W64, check.index == IndexType::Signed32);
        let (own, base) =
            (self.out.scale(W64, indexes, check.scale), self.out.broadcast(W64, offset));
        let mut offsets = self.out.binary(vadd(W64), base, own);
        // The bounds are far smaller than 2^63, so the signs show what lies before or after them.
        let last = self.out.broadcast(W64, last);
        let room = self.out.binary(vsub(W64), last, offsets);
        let args = [self.out.binary(VOR, room, offsets), self.out.splat(W64, 0)];
        let is_outside = self.out.compare_integers(Comparison::Less, true, W64, args);
        self.jump_by_lanes(is_outside, Cond::NotEqual, otherwise);
        let zeros = self.out.splat(W64, 0);
        offsets = self.out.select(W64, is_outside, zeros, offsets);
        if check.takes_private {
            let (lanes, each) =
                (self.out.iota(W64, 1), self.out.load_splat(W64, bounds!(inst.site, per_lane)));
            let own = self.out.binary(VMUL_UNSIGNED_HALVES, lanes, each);
            offsets = self.out.binary(vadd(W64), offsets, own);
        }
        (self.first_host(access), offsets)
    }
}
