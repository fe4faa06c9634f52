//! Accesses whose lanes are close together, which move whole vectors.

use zemock_ir::Access::Read;
use zemock_ir::chunk::LANES;
use zemock_ir::ops::Width::{self, W32};
use zemock_ir::vcode::{Site, SiteKind, VInst};

use super::Access;
use crate::abi::CACHE_LINE;
use crate::code::{IndexType, InstructionSet};
use crate::x64::buffer::Label;
use crate::x64::lower::values::Value;
use crate::x64::lower::{GENERAL, Lowering};
use crate::x64::operands::{bounds, operands};
use crate::x64::simd::{Comparison, Mask};
use crate::x64::x86::*;

/// Lanes up to this many elements apart are quicker to permute than to gather.
const MAX_PITCH: u64 = 8;
/// A kernel with no more sites than this prefetches, so many bytes ahead.
const MAX_PREFETCHING_SITES: usize = 6;
const PREFETCH_BYTES: usize = 1024;

/// How the addresses of the lanes lie.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pattern {
    Same,
    /// So many elements apart.
    Pitch(u64),
}

impl Pattern {
    pub(super) fn of(width: Width, stride: u64) -> Option<Self> {
        match (stride / width.bytes(), stride % width.bytes()) {
            (0, 0) => Some(Self::Same),
            (1, 0) => Some(Self::Pitch(1)),
            (pitch, 0) if Self::carrier(width, pitch).is_some() => Some(Self::Pitch(pitch)),
            _ => None,
        }
    }

    /// Spaced elements are moved as the low parts of these wider ones, at this smaller pitch.
    pub(super) fn carrier(width: Width, pitch: u64) -> Option<(Width, u64)> {
        let stride = pitch.checked_mul(width.bytes())?;
        let carrier = width.max(Width::of_bytes(stride.min(W32.bytes()))?);
        let pitch = stride / carrier.bytes();
        (stride.is_multiple_of(carrier.bytes()) && pitch <= MAX_PITCH).then_some((carrier, pitch))
    }

    /// The bytes that whole vectors cover.
    pub fn span(self, width: Width, lanes: usize) -> u64 {
        match self {
            Self::Same => width.bytes(),
            Self::Pitch(pitch) => width.bytes() * pitch * lanes as u64,
        }
    }
}

impl Lowering<'_> {
    /// The offset of the first lane. Goes to `otherwise` unless the active lanes follow it at a
    /// distance of `stride` bytes.
    pub(super) fn first_offset(&mut self, access: Access, stride: u64, otherwise: Label) -> Reg {
        let Access { check, index, offset, .. } = access;
        if check.index == IndexType::Lane {
            return offset;
        }
        let (width, affine, step) =
            (access.index_width(), self.affine_index(index), stride / check.scale);
        let mut first = self.scalar(affine.map_or(index, |(per_chunk, _)| per_chunk));
        if affine.is_none() {
            // The index is not known to rise evenly, so the code tests whether it does.
            let uneven = self.uneven_lanes(access, first, step);
            self.out.jump_by_zero(uneven, Cond::NotEqual, otherwise);
        }
        if width == W32 && step > 0 {
            // Nor may a 32-bit index wrap round within the chunk.
            let (largest, wraps) = match check.index {
                IndexType::Signed32 => (i32::MAX, Cond::Greater),
                _ => (-1, Cond::Above),
            };
            let limit = largest - (step * self.code.lanes as u64) as i32;
            self.out.push(CMP.of(W32).with_constant().only(first).immediate(limit));
            self.out.jump_if(wraps, otherwise);
        }
        if check.index == IndexType::Signed32 {
            first = self.out.compute(GENERAL, sign_extend(W32), first);
        }
        self.add_scaled(offset, first, check.scale)
    }

    /// The active lanes whose indexes do not follow `first` by `step`. The neighbours of a stencil
    /// mostly share the answer.
    fn uneven_lanes(&mut self, access: Access, first: Reg, step: u64) -> Reg {
        let (index, width) = (access.index, access.index_width());
        // A narrow sum may wrap round in some lanes only.
        let parallel = self.facts(index).parallel_to.filter(|_| self.width(index) >= W32);
        let key = (parallel.unwrap_or(index), step);
        if let Some(&(_, lanes)) = self.available.uneven_lanes.iter().find(|known| known.0 == key) {
            return lanes;
        }
        let (firsts, iota) = (self.out.broadcast(width, first), self.out.iota(width, step));
        let expected = if step == 0 { firsts } else { self.out.binary(vadd(width), firsts, iota) };
        let args = [expected, self.vector(index)];
        let is_even = self.out.compare_integers(Comparison::Equal, false, width, args);
        let lanes = self.active_outside(is_even);
        if !self.is_cold {
            self.available.uneven_lanes.push((key, lanes));
        }
        lanes
    }

    /// The first path. It goes to `otherwise` if that will not do.
    pub(super) fn access_whole(&mut self, access: Access, pattern: Pattern, otherwise: Label) {
        let (inst, stride) =
            (access.inst, if let Pattern::Pitch(pitch) = pattern { pitch } else { 0 });
        let offset = self.first_offset(access, stride * inst.width.bytes(), otherwise);
        self.out.push(CMP.on(offset, bounds!(inst.site, chunk_limit)));
        self.out.jump_if(Cond::AboveOrEqual, otherwise);
        let place = self.host(access).at(0).indexed(offset, 1);
        if access.result.is_some() && pattern == Pattern::Pitch(1) {
            self.prefetch(inst, place);
        }
        self.move_whole(inst, pattern, place, access.result);
    }

    /// Asks for the lines that a later chunk will load. AVX-512 leaves a short kernel so little to do
    /// between two loads that the host's own prefetching does not get far enough ahead.
    fn prefetch(&mut self, inst: &VInst, place: Mem) {
        let is_global_load = |site: &Site| site.kind == SiteKind::Plain(Read) && !site.is_local;
        let sites = &self.code.sites;
        if self.out.isa == InstructionSet::Avx512
            && !self.in_loop
            && !self.is_cold
            && is_global_load(&sites[inst.site])
            && sites.len() <= MAX_PREFETCHING_SITES
        {
            let span = Pattern::Pitch(1).span(inst.width, self.code.lanes) as usize;
            for line in (0..span).step_by(CACHE_LINE) {
                self.out.push(PREFETCH.only(place.plus(PREFETCH_BYTES + line)));
            }
        }
    }

    /// For neighbours of which some lie outside the bounds. Mostly those are not active.
    pub(super) fn access_masked(&mut self, access: Access) {
        let (inst, size) = (access.inst, access.inst.width.bytes());
        let offset = self.first_offset(access, size, access.slow_path);
        for lane in [self.out.compute(GENERAL, TZCNT, self.active), self.last_active_lane()] {
            let own = self.add_scaled(offset, lane, size);
            self.out.push(CMP.on(own, bounds!(inst.site, element_limit)));
            self.out.jump_if(Cond::AboveOrEqual, access.slow_path);
        }
        let (place, lanes) = (self.host(access).at(0).indexed(offset, 1), Mask::Bits(self.active));
        if let Some(Value::Vector(result)) = access.result {
            let loaded = self.out.load_where(inst.width, lanes, place);
            self.out.assign(result, loaded);
        } else {
            let value = self.vector(inst.args[2]);
            self.out.store_where(inst.width, lanes, place, value);
        }
    }

    fn last_active_lane(&mut self) -> Reg {
        let zeros = self.out.compute(GENERAL, LZCNT, self.active);
        self.out.update(zeros, |it| XOR.with_constant().only(it).immediate(63))
    }

    /// The load or store itself, for lanes in a pattern whose first is at `place`.
    pub(super) fn move_whole(
        &mut self,
        inst: &VInst,
        pattern: Pattern,
        place: Mem,
        result: Option<Value>,
    ) {
        let width = inst.width;
        match (pattern, result) {
            (_, Some(Value::Scalar(result))) => self.out.push(zero_extend(width).on(result, place)),
            (_, Some(Value::Vector(result))) => {
                let value = match pattern {
                    Pattern::Same => self.out.load_splat(width, place),
                    Pattern::Pitch(1) => self.out.load_vector(width, place),
                    Pattern::Pitch(pitch) => {
                        let (carrier, pitch) =
                            Pattern::carrier(width, pitch).unwrap_or((width, pitch));
                        let carriers = match pitch {
                            1 => self.out.load_vector(carrier, place),
                            _ => self.out.load_spaced(carrier, place, pitch as usize),
                        };
                        self.out.trim(width, carriers)
                    }
                };
                self.out.assign(result, value);
            }
            (Pattern::Same, _) => {
                let value = self.last_lane(inst);
                self.out.push(store(width).on(value, place));
            }
            (Pattern::Pitch(pitch), _) => self.store_whole(inst, place, pitch),
        }
    }

    /// Whether a store is to pass the caches, which spares reading the lines that it overwrites. Its
    /// array must be too large to stay there, and nothing in the kernel may read or order it.
    fn streams(&self, inst: &VInst) -> bool {
        let argument = self.facts(inst.args[0]).argument;
        self.variant.is_streaming
            && !self.is_cold
            && inst.width >= W32
            && argument.is_some_and(|argument| !self.loaded_arguments.contains(&argument))
    }

    fn store_whole(&mut self, inst: &VInst, place: Mem, pitch: u64) {
        let (width, value, lanes) =
            (inst.width, self.vector(inst.args[2]), Mask::Bits(self.active));
        match pitch {
            1 if self.streams(inst) => {
                let ([cached, done], first) =
                    (self.labels(), self.out.compute(GENERAL, LEA, place));
                self.jump_unless_whole(cached);
                let excess = self.out.update(first, |it| {
                    AND.with_constant().only(it).immediate(CACHE_LINE as i32 - 1)
                });
                self.out.jump_by_zero(excess, Cond::NotEqual, cached);
                self.out.stream_vector(width, first.at(0), value);
                self.cold(cached, done, |this| this.store_whole(inst, place, 1));
                self.out.place(done);
            }
            1 if self.out.masks_are_cheap() && self.code.lanes == LANES => {
                self.out.store_where(width, lanes, place, value)
            }
            1 => {
                let [partial, done] = self.labels();
                self.jump_unless_whole(partial);
                self.out.store_vector(width, place, value);
                self.cold(partial, done, |this| match this.out.can_mask(width) {
                    true => this.out.store_where(width, lanes, place, value),
                    false => this.store_lanes(width, value, place, 1),
                });
                self.out.place(done);
            }
            _ if self.out.masks_are_cheap() && width >= W32 => {
                self.out.store_spaced(width, self.active, place, pitch as usize, value)
            }
            _ => self.store_lanes(width, value, place, pitch),
        }
    }

    /// Of stores to one address, the last lane's stays.
    fn last_lane(&mut self, inst: &VInst) -> Reg {
        let (value, lane_width) = (self.vector(inst.args[2]), inst.width.max(W32));
        if let Some((per_chunk, 0)) = self.facts(inst.args[2]).affine {
            return self.scalar(per_chunk);
        }
        if value.is_splat() {
            return self.out.first_lane(lane_width, value);
        }
        self.out.store_vector(lane_width, operands!(values), value);
        let last = self.last_active_lane();
        self.lane_of(operands!(values), lane_width, last)
    }
}
