//! Shuffles, reductions and scans. Floats are combined in the order that the interpreter defines.
//!
//! Those of a sub-group need all of it in one chunk. The chunks of a work-group come to theirs one
//! after another, and keep a running total in the frame of the first.

use zemock_ir::chunk::LANES;
use zemock_ir::ops::Func;
use zemock_ir::ops::Width::{self, W32, W64};
use zemock_ir::vcode::{VInst, VReg};
use zemock_ir::{GroupScope, Op, Scan};

use super::{GENERAL, Lowering};
use crate::abi::{BROADCAST_SLOTS, CACHE_LINE, MAX_LANES};
use crate::code::SyncPoint;
use crate::x64::buffer::Label;
use crate::x64::operands::{header, state};
use crate::x64::simd::{Comparison, Mask, Vector};
use crate::x64::x86::*;

/// What the chunks of a work-group share for one reduction or scan.
#[repr(C)]
struct GroupTotal {
    lanes: [u64; LANES],
    total: u64,
    /// The phases in which `lanes` and `total` were last written. Anything older is stale.
    lanes_phase: u64,
    total_phase: u64,
}

macro_rules! field {
    ($place:expr, $field:ident) => {
        $place.plus(std::mem::offset_of!(GroupTotal, $field))
    };
}

/// What a reduction or a scan combines, and by what.
#[derive(Clone, Copy)]
struct Combination {
    func: Func,
    width: Width,
    /// It leaves any value as it is.
    neutral: Vector,
}

impl Combination {
    /// If not, the order does not matter.
    fn is_of_floats(&self) -> bool {
        self.func.neutral_float(self.width).is_some()
    }
}

impl Lowering<'_> {
    pub fn has_small_sub_groups(&self) -> bool {
        self.variant.geometry.sub_group_size as usize <= self.code.lanes
            || self.variant.has_small_groups
    }

    /// None if it is left to the executor.
    pub fn collective(&mut self, inst: &VInst) -> Option<Vector> {
        let sub_group_size = self.variant.geometry.sub_group_size as usize;
        let (scope, func, kind) = match inst.op {
            Op::Broadcast { run, lane } => {
                return Some(self.broadcast(inst, run.into(), lane.into()));
            }
            _ if inst.op.execution_scope()? == GroupScope::SubGroup
                && !self.has_small_sub_groups() =>
            {
                return None;
            }
            Op::Shuffle(GroupScope::SubGroup) => return Some(self.shuffle(inst, sub_group_size)),
            Op::Scan(scope, func, kind) => (scope, func, kind),
            _ => return None,
        };
        let ([value, identity, cluster], width) = (inst.args, inst.width);
        let (cluster, identity) = (self.facts(cluster).constant?, self.vector(identity));
        let neutral = match func.neutral_float(width) {
            Some(bits) if kind != Scan::Reduce => self.out.splat(width, bits),
            _ => identity,
        };
        let how = Combination { func, width, neutral };
        let own = self.vector(value);
        let own = self.out.in_full(width, own);
        let values = self.unless_whole(own, |this| {
            this.out.select(width, Mask::Bits(this.active), own, neutral)
        });
        let size = match (scope, cluster as usize) {
            (GroupScope::Group, 0) if kind == Scan::Reduce => {
                return self.reduce_group(how, values);
            }
            (GroupScope::Group, 0) => None,
            (GroupScope::SubGroup, 0) => Some(sub_group_size.min(self.code.lanes)),
            (GroupScope::SubGroup, size)
                if size.is_power_of_two() && size <= sub_group_size.min(self.code.lanes) =>
            {
                Some(size)
            }
            _ => return None,
        };
        match (kind, size) {
            (Scan::Reduce, _) => self.reduce(how, values, size?),
            (Scan::Inclusive, _) => self.scan(how, values, size, false),
            (Scan::Exclusive, _) => {
                let before = self.scan(how, values, size, true)?;
                if how.is_of_floats() {
                    self.combine(func, width, [identity, before])
                } else {
                    Some(before)
                }
            }
        }
    }

    /// `whole` if all the lanes are active, and else what `otherwise` computes.
    fn unless_whole(
        &mut self,
        whole: Vector,
        otherwise: impl FnOnce(&mut Self) -> Vector,
    ) -> Vector {
        let (result, [partial, done]) = (self.out.variable(whole.parts().len()), self.labels());
        self.out.assign(result, whole);
        self.jump_unless_whole(partial);
        self.cold(partial, done, |this| {
            let value = otherwise(this);
            this.out.assign(result, value);
        });
        self.out.place(done);
        result
    }

    pub fn combine(
        &mut self,
        func: Func,
        width: Width,
        args @ [x, y]: [Vector; 2],
    ) -> Option<Vector> {
        self.integer_function(func, width, args)
            .or_else(|| self.float_function(func, width, [x, y, y]))
    }

    /// A load can broadcast, and does not take a turn from arithmetic as a permutation would. So the
    /// value goes to memory, once for all the broadcasts of it that follow one another.
    fn broadcast(&mut self, inst: &VInst, run: usize, lane: usize) -> Vector {
        let (source, value, each) =
            (inst.args[0], self.vector(inst.args[0]), self.out.part_lanes(W32));
        let (value, count) = (self.out.in_full(W32, value), self.out.part_count(W32));
        if run < each {
            return self.out.rearrange(W32, count, value.parts(), |own| own / run * run + lane);
        }
        let known = self.available.broadcasts.iter().position(|&known| known == source);
        let place = |index: usize| state!(broadcasts).plus(index * size_of::<[u32; MAX_LANES]>());
        let index = known.unwrap_or_else(|| {
            if self.available.broadcasts.len() == BROADCAST_SLOTS {
                self.available.broadcasts.clear();
            }
            self.out.store_vector(W32, place(self.available.broadcasts.len()), value);
            self.available.broadcasts.push(source);
            self.available.broadcasts.len() - 1
        });
        let firsts = (0..self.code.lanes).step_by(run);
        let runs = firsts.map(|first| {
            self.out.load_splat(W32, place(index).plus(size_of::<u32>() * (first + lane))).part(0)
        });
        runs.flat_map(|part| std::iter::repeat_n(part, run / each)).collect()
    }

    /// A lane that asks for one that is not active gets its own value.
    fn shuffle(&mut self, inst: &VInst, size: usize) -> Vector {
        let ([value, index, _], width) = (inst.args, inst.width);
        let own = self.vector(value);
        let (own, run) = (self.out.in_full(width, own), size.min(self.code.lanes));
        let sources = |this: &mut Self| {
            let (index, firsts) =
                (this.vector(index), this.out.constants(W32, |lane| (lane & !(size - 1)) as u64));
            let within = this.out.with_constant(VAND, W32, index, size as u64 - 1);
            this.out.binary(VOR, within, firsts)
        };
        let known = self.known_sources(index, size);
        let by_pattern = known.as_ref().map(|known| {
            self.out.rearrange(width, own.parts().len(), own.parts(), |lane| known[lane])
        });
        let fetched = by_pattern.unwrap_or_else(|| {
            let sources = sources(self);
            self.out.fetch(width, run, own, sources)
        });
        let where_active = |this: &mut Self| {
            let sources = match &known {
                Some(known) => this.out.constants(W32, |lane| known[lane] as u64),
                None => sources(this),
            };
            let is_active = this.are_active(sources);
            this.out.select(width, is_active, fetched, own)
        };
        if size > run { where_active(self) } else { self.unless_whole(fetched, where_active) }
    }

    /// The lane that each reads, if that is the same in all chunks.
    fn known_sources(&self, index: VReg, size: usize) -> Option<Vec<usize>> {
        let all = self.facts(index).constant.map(|constant| vec![constant; self.code.lanes]);
        let indexes = all.or_else(|| self.known_lanes(index, size.ilog2()))?;
        let source = |(lane, index): (usize, u64)| {
            Some(lane & !(size - 1) | index as usize & (size - 1))
                .filter(|&it| it < self.code.lanes)
                .unwrap_or(lane)
        };
        Some(indexes.into_iter().enumerate().map(source).collect())
    }

    /// Whether the lanes with these numbers are active. Each is among the same 32 as its own.
    fn are_active(&mut self, lanes: Vector) -> Mask {
        let bits = self.out.own_words(W32, self.active);
        let counts = self.out.with_constant(VAND, W32, lanes, 31);
        let own = self.out.shift(VSHR, W32, bits, counts);
        let args = [self.out.splat(W32, 0), self.out.with_constant(VAND, W32, own, 1)];
        self.out.compare_integers(Comparison::Less, true, W32, args)
    }

    /// Each lane gets the total of its run of `size`.
    fn reduce(&mut self, how: Combination, values: Vector, size: usize) -> Option<Vector> {
        let (count, mut parts) = (size.max(LANES) / self.out.part_lanes(how.width), Vec::new());
        for first in (0..values.parts().len()).step_by(count) {
            let run = values.slice(first..first + count);
            let mut lanes = self.out.chunk_of(how.width, run, 0);
            for chunk in 1..size / LANES {
                lanes = self.combine(
                    how.func,
                    how.width,
                    [lanes, self.out.chunk_of(how.width, run, chunk)],
                )?;
            }
            let totals = self.reduce_chunk(how, lanes, size.min(LANES))?;
            parts.extend(totals.parts().iter().copied().cycle().take(count));
        }
        Some(parts.into_iter().collect())
    }

    /// The same within 16 lanes, as a tree. Parts that would only repeat others are left out.
    fn reduce_chunk(
        &mut self,
        how: Combination,
        mut lanes: Vector,
        mut size: usize,
    ) -> Option<Vector> {
        let Combination { func, width, .. } = how;
        let each = self.out.part_lanes(width);
        while let count @ 2.. = lanes.parts().len()
            && size == count * each
        {
            // The first level of the tree has half the results, which then fill half the parts.
            let halves = [0, 1].map(|odd| match how.is_of_floats() {
                true => self.out.rearrange(width, count / 2, lanes.parts(), |lane| 2 * lane + odd),
                false => lanes.slice(odd * count / 2..(odd + 1) * count / 2),
            });
            (lanes, size) = (self.combine(func, width, halves)?, size / 2);
        }
        let count = lanes.parts().len();
        for level in 0..size.ilog2() {
            let others = self.out.rearrange(width, count, lanes.parts(), |lane| lane ^ 1 << level);
            lanes = self.combine(func, width, [lanes, others])?;
        }
        // Of two zeros or NaNs, a lane may have kept its own.
        Some(match how.is_of_floats() {
            true => self.out.rearrange(width, count, lanes.parts(), |lane| lane & !(size - 1)),
            false => lanes,
        })
    }

    /// Where this chunk's work-group keeps the total of one instruction.
    fn new_group_total(&mut self) -> usize {
        self.frame_end = self.frame_end.next_multiple_of(CACHE_LINE) + size_of::<GroupTotal>();
        self.frame_end - size_of::<GroupTotal>()
    }

    fn in_group(&mut self, offset: usize) -> Mem {
        self.out.copy(GENERAL, header!(group)).at(offset)
    }

    /// Marks a place with the present phase, and jumps if it had that already, or if it had not.
    fn stamp(&mut self, place: Mem, cond: Cond, label: Label) {
        let phase = self.out.copy(GENERAL, state!(phase));
        self.out.push(CMP.on(phase, place));
        self.out.push(Inst::save(place, phase));
        self.out.jump_if(cond, label);
    }

    /// Each chunk adds its lanes to the group's. After a barrier, the first reduces those.
    fn reduce_group(&mut self, how: Combination, values: Vector) -> Option<Vector> {
        let (Combination { func, width, neutral }, offset) = (how, self.new_group_total());
        let (stored, [is_first, is_known]) = (width.max(W32), self.labels());
        let (place, earlier) =
            (self.in_group(offset), self.out.variable(LANES / self.out.part_lanes(width)));
        self.out.assign(earlier, neutral);
        self.stamp(field!(place, lanes_phase), Cond::NotEqual, is_first);
        let loaded = self.out.load_lanes(stored, field!(place, lanes), LANES);
        self.out.assign(earlier, loaded);
        self.out.place(is_first);
        let mut chunks = Vec::from_iter(
            (0..self.code.lanes / LANES).map(|it| self.out.chunk_of(width, values, it)),
        );
        // Integers need not wait for the chunk before.
        chunks.insert(if how.is_of_floats() { 0 } else { chunks.len() }, earlier);
        let sums = chunks[1..]
            .iter()
            .try_fold(chunks[0], |sums, &chunk| self.combine(func, width, [sums, chunk]))?;
        self.out.store_parts(stored, field!(place, lanes), sums);
        self.sync_point(SyncPoint::Barrier);

        let place = self.in_group(offset);
        self.stamp(field!(place, total_phase), Cond::Equal, is_known);
        let lanes = self.out.load_lanes(stored, field!(place, lanes), LANES);
        let totals = self.reduce_chunk(how, lanes, LANES)?;
        let total = self.out.first_lane(stored, totals);
        self.out.push(store(W64).on(total, field!(place, total)));
        self.out.place(is_known);
        Some(self.out.load_splat(stored, field!(place, total)))
    }

    /// Scans runs of `size` lanes, or the work-group. Within 16 lanes each takes the one at twice
    /// the distance in turn, and then all take the total of the chunks before.
    fn scan(
        &mut self,
        how: Combination,
        values: Vector,
        size: Option<usize>,
        is_exclusive: bool,
    ) -> Option<Vector> {
        let (Combination { func, width, neutral }, mut parts) = (how, Vec::new());
        let (near, stored) = (size.map_or(LANES, |size| size.min(LANES)), width.max(W32));
        let place =
            size.is_none().then(|| self.new_group_total()).map(|offset| self.in_group(offset));
        let mut carry = place.map(|place| {
            let (earlier, is_first) =
                (Vector::splat(self.out.fresh(RegClass::Vector)), self.out.label());
            self.out.assign(earlier, neutral);
            self.stamp(field!(place, total_phase), Cond::NotEqual, is_first);
            let total = self.out.load_splat(stored, field!(place, total));
            self.out.assign(earlier, total);
            self.out.place(is_first);
            earlier
        });
        // Moves the lanes up, and fills the start of each run with `fill`.
        let shifted = |this: &mut Self, lanes: Vector, distance: usize, fill: Vector| {
            let sources = [lanes.parts(), fill.parts()].concat();
            let each = this.out.part_lanes(width);
            let source =
                |lane| if lane % near < distance { LANES + lane % each } else { lane - distance };
            this.out.rearrange(width, lanes.parts().len(), &sources, source)
        };
        for chunk in 0..self.code.lanes / LANES {
            carry = carry.filter(|_| size.is_none_or(|size| !(chunk * LANES).is_multiple_of(size)));
            let mut lanes = self.out.chunk_of(width, values, chunk);
            for level in 0..near.ilog2() {
                let earlier = shifted(self, lanes, 1 << level, neutral);
                lanes = self.combine(func, width, [earlier, lanes])?;
            }
            let last = Vector::splat(self.out.pick(width, lanes.parts(), |_| LANES - 1));
            let own = if is_exclusive { shifted(self, lanes, 1, neutral) } else { lanes };
            let [own, last] = [own, last]
                .map(|it| carry.map_or(Some(it), |carry| self.combine(func, width, [carry, it])));
            parts.extend_from_slice(own?.parts());
            carry = Some(last?);
        }
        if let Some(place) = place {
            let total = self.out.first_lane(stored, carry?);
            self.out.push(store(W64).on(total, field!(place, total)));
        }
        Some(parts.into_iter().collect())
    }
}
