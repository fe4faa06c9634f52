//! Loads and stores. Each is checked against its site's bounds cache, and tries up to three paths:
//!
//! 1. whole vectors, if its lanes are close together and all in bounds;
//! 2. a gather or scatter, if each active lane is in bounds;
//! 3. the slow path, where the executor makes the access and refills the cache.
//!
//! This module has the first, and its child the other two.

mod gather;

use zemock_ir::chunk::LANES;
use zemock_ir::ops::Width::{self, W32, W64};
use zemock_ir::vcode::{Addressing, Kind, SiteKind, SpaceHint, VInst};
use zemock_ir::{Op, Space};

use super::Lowering;
use super::values::{Halves, Value, halves};
use crate::abi::{SITE_RECORD_BYTES, variable_offset};
use crate::avx512::buffer::{Label, VECTOR_BYTES};
use crate::avx512::operands::{FRAME, bounds, header, operand_slot, state};
use crate::avx512::x86::*;
use crate::code::AccessCheck;

const GENERAL: RegClass = RegClass::General;
/// Lanes up to this many elements apart are quicker to permute than to gather.
const MAX_PITCH: u64 = 8;
/// How far a stream looks ahead. The host's own prefetcher stops at the end of each page.
const PREFETCH_BYTES: usize = 2048;

/// How the addresses of the lanes lie, for the first path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pattern {
    Same,
    /// So many elements apart.
    Pitch(u64),
}

impl Pattern {
    /// The bytes that whole vectors cover.
    pub fn span(self, width: Width) -> u64 {
        match self {
            Self::Same => width.bytes(),
            Self::Pitch(pitch) => width.bytes() * pitch * LANES as u64,
        }
    }
}

/// What the paths of one access share.
#[derive(Clone, Copy)]
struct Access<'a> {
    inst: &'a VInst,
    addressing: Addressing,
    check: AccessCheck,
    /// From the start of the cached bounds to the base.
    offset: Reg,
    /// Where a load puts its result.
    result: Option<Value>,
    /// Whether it may have to be recorded.
    is_observed: bool,
    slow_path: Label,
}

impl Lowering<'_> {
    /// A load or a store, with its own check.
    pub fn access(&mut self, inst: &VInst, addressing: Addressing, hint: SpaceHint) {
        let is_scalar = matches!(addressing, Addressing::Scalar | Addressing::Broadcast);
        let pattern =
            self.pattern(inst, addressing).filter(|_| is_scalar || hint != SpaceHint::Private);
        let (variable, offset) = self.offset_in_bounds(inst);
        let is_any = hint == SpaceHint::Any && variable.is_none();
        let check = AccessCheck {
            span: pattern.unwrap_or(Pattern::Same).span(inst.width),
            variable,
            takes_local: variable.is_some() || is_any && self.code.local_count > 0,
            takes_private: hint == SpaceHint::Private || is_any && self.code.private_size > 0,
            is_scalar,
        };
        let access = Access {
            inst,
            addressing,
            check,
            offset,
            result: self.result_of(inst, addressing),
            is_observed: self.variant.is_observed
                && variable.is_none()
                && matches!(self.code.sites[inst.site].kind, SiteKind::Plain(_)),
            slow_path: self.out.label(),
        };
        // Loaded before the paths part, so that later accesses can use it.
        if let Some(variable) = variable {
            self.variable_host(variable);
        }
        let (by_lane, done) = (self.out.label(), self.out.label());
        if let Some(pattern) = pattern {
            let otherwise = if is_scalar { access.slow_path } else { by_lane };
            self.access_vectors(access, pattern, otherwise);
            if !is_scalar {
                self.cold(by_lane, done, |this| this.access_lanes(access));
            }
        } else {
            self.access_lanes(access);
        }
        self.cold(access.slow_path, done, |this| this.access_slowly(access));
        self.out.place(done);
        if let Some(value) = access.result {
            self.define(inst.result, value);
        }
    }

    /// For an access that a guard has checked, whose first lane is at `place`.
    pub fn unchecked(&mut self, inst: &VInst, place: Mem) {
        let Kind::Access(addressing, _) = inst.kind else { return };
        let result = self.result_of(inst, addressing);
        let pattern = self.pattern(inst, addressing).unwrap_or(Pattern::Same);
        self.move_whole(inst, pattern, place, result);
        if let Some(value) = result {
            self.define(inst.result, value);
        }
    }

    /// New registers for a load's result, which each path writes. A store has none.
    fn result_of(&mut self, inst: &VInst, addressing: Addressing) -> Option<Value> {
        let mut vector = || self.out.fresh(RegClass::Vector).into();
        Some(match addressing {
            _ if matches!(inst.op, Op::Store { .. }) => return None,
            Addressing::Scalar => Value::Scalar(self.out.fresh(GENERAL)),
            _ if addressing == Addressing::Broadcast || inst.width < W64 => {
                Value::Vector([vector(); 2])
            }
            _ => Value::Vector([vector(), vector()]),
        })
    }

    /// The pattern that the lanes have, or may turn out to have.
    pub fn pattern(&self, inst: &VInst, addressing: Addressing) -> Option<Pattern> {
        let size = inst.width.bytes();
        let stride = match (addressing, self.facts(inst.args[1]).affine) {
            (Addressing::Scalar | Addressing::Broadcast, _) => 0,
            (Addressing::Strided, _) => inst.stride,
            (_, Some((_, stride))) => stride.checked_mul(1 << inst.stride).filter(|&it| it > 0)?,
            (_, None) => return (size >> inst.stride > 0).then_some(Pattern::Pitch(1)),
        };
        match (stride / size, stride % size) {
            (0, 0) => Some(Pattern::Same),
            (1, 0) => Some(Pattern::Pitch(1)),
            (pitch @ ..=MAX_PITCH, 0) if inst.width >= W32 => Some(Pattern::Pitch(pitch)),
            _ => None,
        }
    }

    /// The local variable that the constants in an address name, and their distance from its start.
    pub fn named_variable(&self, inst: &VInst) -> Option<(usize, u64)> {
        let known = inst.offset.wrapping_add(self.facts(inst.args[0]).constant.unwrap_or(0));
        let Some((Space::Local, variable)) = Space::of(known) else { return None };
        let distance = known.wrapping_sub(Space::Local.address(variable));
        // The distance becomes an instruction's displacement.
        let is_near = i32::try_from(distance as i64).is_ok();
        (variable < self.code.local_count && is_near).then_some((variable, distance))
    }

    /// The local variable that an access names, if any, and its base's offset in the cached bounds.
    fn offset_in_bounds(&mut self, inst: &VInst) -> (Option<usize>, Reg) {
        let base = inst.args[0];
        if let Some((variable, distance)) = self.named_variable(inst) {
            let offset = match self.facts(base).constant {
                Some(_) => self.constant(distance),
                None if distance == 0 => self.scalar(base),
                None => {
                    let base = self.scalar(base);
                    self.out.unary(GENERAL, LEA, base.at(distance as i64))
                }
            };
            return (Some(variable), offset);
        }
        let base = self.scalar(base);
        let offset = self.out.copy(GENERAL, base);
        self.out.push(SUB.on(offset, bounds!(inst.site, start)));
        (None, offset)
    }

    /// The host's address for a local variable of this chunk's group.
    fn variable_host(&mut self, variable: usize) -> Reg {
        if let Some(&(_, host)) = self.variables.iter().find(|known| known.0 == variable) {
            return host;
        }
        let host = self.out.copy(GENERAL, FRAME.at(variable_offset(variable)));
        self.variables.push((variable, host));
        host
    }

    /// Where the cached bounds start on the host, for this chunk's group.
    fn host(&mut self, Access { inst, check, .. }: Access) -> Reg {
        match check.variable {
            Some(variable) => self.variable_host(variable),
            None if check.takes_local => {
                let host = self.out.copy(GENERAL, header!(local));
                self.out.push(AND.on(host, bounds!(inst.site, is_local)));
                self.out.push(ADD.on(host, bounds!(inst.site, host)));
                host
            }
            None => self.out.copy(GENERAL, bounds!(inst.site, host)),
        }
    }

    /// The offset of the first lane. Goes to `otherwise` unless the active lanes follow it.
    fn first_offset(&mut self, access: Access, otherwise: Label) -> Reg {
        let (Access { inst, addressing, offset, .. }, index) = (access, access.inst.args[1]);
        if !addressing.is_indexed() {
            return offset;
        }
        let (width, affine) = (self.width(index), self.facts(index).affine);
        let stride = affine.map_or(inst.width.bytes() >> inst.stride, |(_, stride)| stride);
        let mut first = self.scalar(affine.map_or(index, |(per_chunk, _)| per_chunk));
        if affine.is_none() {
            // The index is not known to rise evenly, so the code tests whether it does.
            let (firsts, iota) = (self.broadcast(width, first), self.iota(width, stride));
            let args = [self.binary(vadd(width), firsts, iota), self.vector(index)];
            let wrong = self.compare(VCMP_SIGNED.of(width), width, predicate::NOT_EQUAL, args);
            let wrong = self.combine_masks(KAND, wrong, self.active);
            self.out.push(KORTEST.on(wrong, wrong));
            self.out.jump_if(Cond::NotEqual, otherwise);
        }
        if width == W32 {
            // Nor may a 32-bit index wrap round within the chunk.
            let (largest, wraps) = match addressing {
                Addressing::Signed32 => (i32::MAX, Cond::Greater),
                _ => (-1, Cond::Above),
            };
            let limit = largest - (stride * LANES as u64) as i32;
            self.out.push(CMP.of(W32).with_constant().only(first).immediate(limit));
            self.out.jump_if(wraps, otherwise);
        }
        if addressing == Addressing::Signed32 {
            first = self.out.unary(GENERAL, sign_extend(W32), first);
        }
        let scaled =
            self.out.make(GENERAL, |to| IMUL_CONSTANT.on(to, first).immediate(1 << inst.stride));
        self.out.push(ADD.on(scaled, offset));
        scaled
    }

    /// The first path. It goes to `otherwise` if that will not do.
    fn access_vectors(&mut self, access: Access, pattern: Pattern, otherwise: Label) {
        let (inst, offset) = (access.inst, self.first_offset(access, otherwise));
        self.out.push(CMP.on(offset, bounds!(inst.site, chunk_limit)));
        self.out.jump_if(Cond::AboveOrEqual, otherwise);
        if access.is_observed {
            self.extend_record(access, pattern, offset);
        }
        let place = self.host(access).at(0).indexed(offset, 1);
        if pattern == Pattern::Pitch(1) && access.check.variable.is_none() {
            self.prefetch(place);
        }
        self.move_whole(inst, pattern, place, access.result);
    }

    /// Outside loops, an access goes on in the next chunks where this one ends.
    pub fn prefetch(&mut self, place: Mem) {
        if !self.in_loop {
            self.out.push(PREFETCH.only(place.plus(PREFETCH_BYTES)));
        }
    }

    /// The load or store itself, for lanes in a pattern whose first is at `place`.
    fn move_whole(&mut self, inst: &VInst, pattern: Pattern, place: Mem, result: Option<Value>) {
        let (width, stored) = (inst.width, inst.args[2]);
        match (pattern, result) {
            (_, Some(Value::Scalar(result))) => self.out.push(zero_extend(width).on(result, place)),
            (_, Some(Value::Vector(result))) => {
                let value = match pattern {
                    Pattern::Same => [self.load_splat(width, place); 2],
                    Pattern::Pitch(1) => self.load_vector(width, place),
                    Pattern::Pitch(pitch) => self.load_spaced(width, place, pitch),
                };
                self.assign(width, result, value, None);
            }
            (Pattern::Same, _) => {
                let value = self.last_lane(inst);
                self.out.push(store(width).on(value, place));
            }
            (Pattern::Pitch(pitch), _) => match (pitch, self.vector(stored)) {
                (1, value) => self.store_vector(width, place, value, Some(self.active)),
                (_, value) => self.store_spaced(width, place, pitch, value),
            },
        }
    }

    /// Of stores to one address, the last lane's stays.
    fn last_lane(&mut self, inst: &VInst) -> Reg {
        let (stored, lane_width) = (inst.args[2], inst.width.max(W32));
        if let Some((per_chunk, 0)) = self.facts(stored).affine {
            return self.scalar(per_chunk);
        }
        let value = self.vector(stored);
        self.store_vector(lane_width, operand_slot(2), value, None);
        let lanes = self.out.unary(GENERAL, KMOV_TO_GENERAL, self.active);
        let last = self.out.unary(GENERAL, BSR, lanes);
        self.out.unary(
            GENERAL,
            MOV.of(lane_width),
            operand_slot(2).indexed(last, lane_width.bytes()),
        )
    }

    /// Reads all that lies between the lanes too, which the check allows and nobody sees.
    fn load_spaced(&mut self, width: Width, place: Mem, pitch: u64) -> Halves {
        let count = VECTOR_BYTES as u64 / width.bytes();
        let mut result = [Rm::Mem(place); 2];
        for half in 0..halves(width) {
            let vector =
                |index| place.plus((half * pitch as usize + index as usize) * VECTOR_BYTES);
            let mut sum = vector(0).into();
            for index in 1..pitch {
                sum = self.permute(width, [sum, vector(index).into()], |lane| {
                    match lane * pitch / count {
                        0 if index == 1 => lane * pitch,
                        source if source == index => count + lane * pitch % count,
                        _ => lane,
                    }
                });
            }
            result[half..].fill(sum);
        }
        result
    }

    /// Spaces the lanes out over several vectors, and stores each under a mask.
    fn store_spaced(&mut self, width: Width, place: Mem, pitch: u64, value: Halves) {
        let count = VECTOR_BYTES as u64 / width.bytes();
        let lanes = self.out.unary(GENERAL, KMOV_TO_GENERAL, self.active);
        for index in 0..pitch * halves(width) as u64 {
            let first = index * count;
            let spaced = self.permute(width, value, |element| (first + element) / pitch);
            let used = (0..count).filter(|element| (first + element).is_multiple_of(pitch));
            let [used, _] = self.splat(W32, used.map(|element| 1 << element).sum());
            let rest = self.out.copy(GENERAL, lanes);
            self.out.push(SHR.only(rest).immediate(first.div_ceil(pitch) as i32));
            let bits = self.out.make(GENERAL, |to| PDEP.on(to, used).and(rest));
            let mask = self.out.unary(RegClass::Mask, KMOV_FROM_GENERAL, bits);
            let spaced = self.out.in_register(RegClass::Vector, spaced);
            self.out.push(
                vstore(width).on(spaced, place.plus(index as usize * VECTOR_BYTES)).under(mask),
            );
        }
    }

    fn if_recorded(&mut self, access: Access, cond: Cond, label: Label) {
        self.out.push(CMP.with_constant().only(bounds!(access.inst.site, is_recorded)));
        self.out.jump_if(cond, label);
    }

    /// Records an access that goes on where the site's last one ended. Any other takes the slow
    /// path.
    fn extend_record(&mut self, access: Access, pattern: Pattern, offset: Reg) {
        if matches!(pattern, Pattern::Pitch(2..)) {
            return self.if_recorded(access, Cond::NotEqual, access.slow_path);
        }
        let (inst, size, done) = (access.inst, access.inst.width.bytes(), self.out.label());
        self.if_recorded(access, Cond::Equal, done);
        let ends = self.out.copy(GENERAL, state!(recorded_ends));
        let end = ends.at(inst.site * SITE_RECORD_BYTES);
        let address = self.constant(inst.offset);
        self.out.push(ADD.on(address, bounds!(inst.site, start)));
        self.out.push(ADD.on(address, offset));
        let after = if pattern == Pattern::Same {
            let after = self.out.unary(GENERAL, LEA, address.at(size));
            self.out.push(CMP.on(after, end));
            self.out.jump_if(Cond::Equal, done);
            after
        } else {
            // The active lanes must be the first ones.
            let lanes = self.out.unary(GENERAL, KMOV_TO_GENERAL, self.active);
            let carried = self.out.unary(GENERAL, LEA, lanes.at(1));
            self.out.push(TEST.on(carried, lanes));
            self.out.jump_if(Cond::NotEqual, access.slow_path);
            let count = self.out.unary(GENERAL, POPCNT, lanes);
            self.out.unary(GENERAL, LEA, address.at(0).indexed(count, size))
        };
        self.out.push(CMP.on(address, end));
        self.out.jump_if(Cond::NotEqual, access.slow_path);
        self.out.push(Inst::save(end, after));
        self.out.place(done);
    }
}
