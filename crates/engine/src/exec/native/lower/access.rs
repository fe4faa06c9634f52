//! Loads and stores. An access tries up to three ways: whole vectors, if its lanes are close
//! together and within the gate; a gather or scatter, if each active lane is; and a detour.

use std::mem::offset_of;

use super::Lowering;
use super::values::{Halves, Value, halves};
use crate::Space;
use crate::exec::access::{Addressing, handler};
use crate::exec::code::{Action, Kind, Role, Spaces, Step};
use crate::exec::native::layout::{FRAME, RESULT, exchange, gate, header, state, variable_offset};
use crate::exec::native::listing::{Item, Label, VECTOR_BYTES};
use crate::exec::native::x86::*;
use crate::exec::native::{Detour, Passage};
use crate::exec::record::Trail;
use crate::ir::Op;
use crate::lanes::{Isa, LANES};
use crate::ops::Width::{self, W32, W64};

const GENERAL: Bank = Bank::General;
/// Lanes up to this many elements apart are quicker to permute than to gather.
const MAX_PITCH: u64 = 8;
/// How far a stream looks ahead. The host's own prefetcher stops at the end of each page.
const PREFETCH_BYTES: usize = 2048;

/// How the addresses of the lanes lie, for the first way.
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

#[derive(Clone, Copy)]
struct Site<'a> {
    step: &'a Step,
    addressing: Addressing,
    passage: Passage,
    /// From the start of the gate to the base.
    offset: Reg,
    /// Where a load puts its result.
    result: Option<Value>,
    /// Whether it may have to be recorded.
    is_observed: bool,
    detour: Label,
}

impl Lowering<'_> {
    pub fn access(&mut self, step: &Step, addressing: Addressing, spaces: Spaces) {
        let is_flat = matches!(addressing, Addressing::Row | Addressing::Spread);
        let pattern =
            self.pattern(step, addressing).filter(|_| is_flat || spaces != Spaces::Private);
        let (variable, offset) = self.offset_in_gate(step);
        let is_any = spaces == Spaces::Any && variable.is_none();
        let passage = Passage {
            span: pattern.unwrap_or(Pattern::Same).span(step.width),
            variable,
            takes_local: variable.is_some() || is_any && !self.f.locals.is_empty(),
            takes_private: spaces == Spaces::Private || is_any && self.draft.code.private_size > 0,
            is_flat,
        };
        let site = Site {
            step,
            addressing,
            passage,
            offset,
            result: self.result_of(step, addressing),
            is_observed: self.variant.is_observed
                && variable.is_none()
                && matches!(self.draft.code.sites[step.site].role, Role::Plain(_)),
            detour: self.out.label(),
        };
        // Loaded before the ways part, so that later accesses can use it.
        variable.into_iter().for_each(|variable| _ = self.variable_host(variable));
        let (apart, done) = (self.out.label(), self.out.label());
        if let Some(pattern) = pattern {
            self.together(site, pattern, if is_flat { site.detour } else { apart });
            if !is_flat {
                self.cold(apart, done, |this| this.apart(site));
            }
        } else {
            self.apart(site);
        }
        self.cold(site.detour, done, |this| this.interpreted(site));
        self.out.place(done);
        site.result.into_iter().for_each(|value| self.define(step.operands.result, value));
    }

    /// For an access that a guard has checked, whose first lane is at `place`.
    pub fn unchecked(&mut self, step: &Step, place: Mem) {
        let Kind::Access(addressing, _) = step.kind else { return };
        let result = self.result_of(step, addressing);
        self.move_whole(
            step,
            self.pattern(step, addressing).unwrap_or(Pattern::Same),
            place,
            result,
        );
        result.into_iter().for_each(|value| self.define(step.operands.result, value));
    }

    fn result_of(&mut self, step: &Step, addressing: Addressing) -> Option<Value> {
        let mut vector = || self.out.fresh(Bank::Vector).into();
        Some(match addressing {
            _ if matches!(step.op, Op::Store { .. }) => return None,
            Addressing::Row => Value::Scalar(self.out.fresh(GENERAL)),
            _ if addressing == Addressing::Spread || step.width < W64 => {
                Value::Vector([vector(); 2])
            }
            _ => Value::Vector([vector(), vector()]),
        })
    }

    /// The pattern that the lanes have, or may turn out to have.
    pub fn pattern(&self, step: &Step, addressing: Addressing) -> Option<Pattern> {
        let size = step.width.bytes();
        let stride = match (addressing, self.facts(step.operands.args[1]).spread_from) {
            (Addressing::Row | Addressing::Spread, _) => 0,
            (Addressing::Strided, _) => step.stride,
            (_, Some((_, stride))) => stride.checked_mul(1 << step.stride).filter(|&it| it > 0)?,
            (_, None) => return (size >> step.stride > 0).then_some(Pattern::Pitch(1)),
        };
        match (stride / size, stride % size) {
            (0, 0) => Some(Pattern::Same),
            (1, 0) => Some(Pattern::Pitch(1)),
            (pitch @ ..=MAX_PITCH, 0) if step.width >= W32 => Some(Pattern::Pitch(pitch)),
            _ => None,
        }
    }

    /// The local variable that the constants in an address name, and their distance from its start.
    pub fn named_variable(&self, step: &Step) -> Option<(usize, u64)> {
        let known =
            step.offset.wrapping_add(self.facts(step.operands.args[0]).constant.unwrap_or(0));
        let Some((Space::Local, variable)) = Space::of(known) else { return None };
        let distance = known.wrapping_sub(Space::Local.address(variable));
        // The distance becomes an instruction's displacement.
        let is_near = i32::try_from(distance as i64).is_ok();
        (variable < self.f.locals.len() && is_near).then_some((variable, distance))
    }

    fn offset_in_gate(&mut self, step: &Step) -> (Option<usize>, Reg) {
        let base = step.operands.args[0];
        if let Some((variable, distance)) = self.named_variable(step) {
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
        self.out.push(SUB.on(offset, gate!(step.site, start)));
        (None, offset)
    }

    fn variable_host(&mut self, variable: usize) -> Reg {
        if let Some(&(_, host)) = self.variables.iter().find(|known| known.0 == variable) {
            return host;
        }
        let host = self.out.copy(GENERAL, FRAME.at(variable_offset(variable)));
        self.variables.push((variable, host));
        host
    }

    /// Where the gate starts on the host, for this chunk's group.
    fn host(&mut self, Site { step, passage, .. }: Site) -> Reg {
        match passage.variable {
            Some(variable) => self.variable_host(variable),
            None if passage.takes_local => {
                let host = self.out.copy(GENERAL, header!(local));
                self.out.push(AND.on(host, gate!(step.site, is_local)));
                self.out.push(ADD.on(host, gate!(step.site, host)));
                host
            }
            None => self.out.copy(GENERAL, gate!(step.site, host)),
        }
    }

    /// The offset of the first lane. Goes to `otherwise` unless the active lanes follow it.
    fn first_offset(&mut self, site: Site, otherwise: Label) -> Reg {
        let (Site { step, addressing, offset, .. }, index) = (site, site.step.operands.args[1]);
        if !addressing.is_indexed() {
            return offset;
        }
        let (width, spread_from) = (self.width(index), self.facts(index).spread_from);
        let stride = spread_from.map_or(step.width.bytes() >> step.stride, |(_, stride)| stride);
        let mut first = self.scalar(spread_from.map_or(index, |(row, _)| row));
        if spread_from.is_none() {
            let (firsts, steps) = (self.broadcast(width, first), self.steps(width, stride));
            let args = [self.binary(vadd(width), firsts, steps), self.vector(index)];
            let wrong = self.compare(VCMP_SIGNED.of(width), width, predicate::NOT_EQUAL, args);
            let wrong = self.combine_masks(KAND, wrong, self.active);
            self.out.push(KORTEST.on(wrong, wrong));
            self.out.jump_if(Cond::NotEqual, otherwise);
        }
        if width == W32 {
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
            self.out.make(GENERAL, |to| IMUL_CONSTANT.on(to, first).immediate(1 << step.stride));
        self.out.push(ADD.on(scaled, offset));
        scaled
    }

    fn together(&mut self, site: Site, pattern: Pattern, otherwise: Label) {
        let (step, offset) = (site.step, self.first_offset(site, otherwise));
        self.out.push(CMP.on(offset, gate!(step.site, whole)));
        self.out.jump_if(Cond::AboveOrEqual, otherwise);
        if site.is_observed {
            self.extend_trail(site, pattern, offset);
        }
        let place = self.host(site).at(0).indexed(offset, 1);
        if pattern == Pattern::Pitch(1) && site.passage.variable.is_none() {
            self.prefetch(place);
        }
        self.move_whole(step, pattern, place, site.result);
    }

    /// Outside loops, an access goes on in the next chunks where this one ends.
    pub fn prefetch(&mut self, place: Mem) {
        if !self.in_loop {
            self.out.push(PREFETCH.only(place.plus(PREFETCH_BYTES)));
        }
    }

    fn move_whole(&mut self, step: &Step, pattern: Pattern, place: Mem, result: Option<Value>) {
        let (width, stored) = (step.width, step.operands.args[2]);
        match (pattern, result) {
            (_, Some(Value::Scalar(result))) => self.out.push(zero_extend(width).on(result, place)),
            (_, Some(Value::Vector(result))) => {
                let value = match pattern {
                    Pattern::Same => [self.load_everywhere(width, place); 2],
                    Pattern::Pitch(1) => self.load_vector(width, place),
                    Pattern::Pitch(pitch) => self.load_spaced(width, place, pitch),
                };
                self.assign(width, result, value, None);
            }
            (Pattern::Same, _) => {
                let value = self.last_lane(step);
                self.out.push(store(width).on(value, place));
            }
            (Pattern::Pitch(pitch), _) => match (pitch, self.vector(stored)) {
                (1, value) => self.store_vector(width, place, value, Some(self.active)),
                (_, value) => self.store_spaced(width, place, pitch, value),
            },
        }
    }

    /// Of stores to one address, the last lane's stays.
    fn last_lane(&mut self, step: &Step) -> Reg {
        let (stored, lane_width) = (step.operands.args[2], step.width.max(W32));
        if let Some((row, 0)) = self.facts(stored).spread_from {
            return self.scalar(row);
        }
        let value = self.vector(stored);
        self.store_vector(lane_width, exchange(2), value, None);
        let lanes = self.out.unary(GENERAL, KMOV_TO_GENERAL, self.active);
        let last = self.out.unary(GENERAL, BSR, lanes);
        self.out.unary(GENERAL, MOV.of(lane_width), exchange(2).indexed(last, lane_width.bytes()))
    }

    /// Reads all that lies between the lanes too, which the gate allows and nobody sees.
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

    fn store_spaced(&mut self, width: Width, place: Mem, pitch: u64, value: Halves) {
        let count = VECTOR_BYTES as u64 / width.bytes();
        let lanes = self.out.unary(GENERAL, KMOV_TO_GENERAL, self.active);
        for index in 0..pitch * halves(width) as u64 {
            let first = index * count;
            let spaced = self.permute(width, value, |element| (first + element) / pitch);
            let used = (0..count).filter(|element| (first + element).is_multiple_of(pitch));
            let [used, _] = self.everywhere(W32, used.map(|element| 1 << element).sum());
            let rest = self.out.copy(GENERAL, lanes);
            self.out.push(SHR.only(rest).immediate(first.div_ceil(pitch) as i32));
            let bits = self.out.make(GENERAL, |to| PDEP.on(to, used).and(rest));
            let mask = self.out.unary(Bank::Mask, KMOV_FROM_GENERAL, bits);
            let spaced = self.out.in_register(Bank::Vector, spaced);
            self.out.push(
                vstore(width).on(spaced, place.plus(index as usize * VECTOR_BYTES)).under(mask),
            );
        }
    }

    fn if_watched(&mut self, site: Site, cond: Cond, label: Label) {
        self.out.push(CMP.with_constant().only(gate!(site.step.site, is_watched)));
        self.out.jump_if(cond, label);
    }

    /// Records an access that goes on where the site's last one ended. Any other takes the detour.
    fn extend_trail(&mut self, site: Site, pattern: Pattern, offset: Reg) {
        if matches!(pattern, Pattern::Pitch(2..)) {
            return self.if_watched(site, Cond::NotEqual, site.detour);
        }
        let (step, size, done) = (site.step, site.step.width.bytes(), self.out.label());
        self.if_watched(site, Cond::Equal, done);
        let trails = self.out.copy(GENERAL, state!(trails));
        let end = trails.at(step.site * size_of::<Trail>() + offset_of!(Trail, end));
        let address = self.constant(step.offset);
        self.out.push(ADD.on(address, gate!(step.site, start)));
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
            self.out.jump_if(Cond::NotEqual, site.detour);
            let count = self.out.unary(GENERAL, POPCNT, lanes);
            self.out.unary(GENERAL, LEA, address.at(0).indexed(count, size))
        };
        self.out.push(CMP.on(address, end));
        self.out.jump_if(Cond::NotEqual, site.detour);
        self.out.push(Inst::save(end, after));
        self.out.place(done);
    }

    /// From the start of the gate to each lane's address.
    fn lane_offsets(&mut self, Site { step, addressing, offset, .. }: Site) -> Halves {
        let (bases, index) = (self.broadcast(W64, offset), step.operands.args[1]);
        let own = match addressing {
            Addressing::Row | Addressing::Spread => return bases,
            Addressing::Strided => self.steps(W64, step.stride),
            _ => {
                let index = self.resize(index, W64, addressing == Addressing::Signed32);
                if step.stride == 0 { index } else { self.shift_by(VSHL, W64, index, step.stride) }
            }
        };
        self.binary(vadd(W64), bases, own)
    }

    fn apart(&mut self, site: Site) {
        let (step, width, mut offsets) = (site.step, site.step.width, self.lane_offsets(site));
        let room = [self.load_everywhere(W64, gate!(step.site, one)); 2];
        let outside =
            self.compare(VCMP_UNSIGNED.of(W64), W64, predicate::NOT_LESS, [offsets, room]);
        let outside = self.combine_masks(KAND, outside, self.active);
        self.out.push(KORTEST.on(outside, outside));
        self.out.jump_if(Cond::NotEqual, site.detour);
        if site.is_observed {
            self.if_watched(site, Cond::NotEqual, site.detour);
        }
        if site.passage.takes_private {
            let chunk = [self.load_everywhere(W64, header!(chunk)); 2];
            let (first, steps) =
                (self.shift_by(VSHL, W64, chunk, LANES.ilog2().into()), self.steps(W64, 1));
            let lanes = self.binary(vadd(W64), first, steps);
            let per_lane = [self.load_everywhere(W64, gate!(step.site, per_lane)); 2];
            let own = self.binary(VMUL_UNSIGNED_HALVES, lanes, per_lane);
            offsets = self.binary(vadd(W64), offsets, own);
        }
        let host = self.host(site);
        let loaded = if width < W32 {
            self.one_by_one(site, host, offsets)
        } else {
            self.gather(site, host, offsets)
        };
        if let Some(Value::Vector(result)) = site.result {
            self.assign(width, result, loaded, None);
        }
    }

    /// Or scatters, for a store.
    fn gather(&mut self, site: Site, host: Reg, offsets: Halves) -> Halves {
        let (width, stored) = (site.step.width, site.step.operands.args[2]);
        let values =
            if site.result.is_some() { self.everywhere(W64, 0) } else { self.vector(stored) };
        let values =
            if site.result.is_none() && width == W32 { self.split(stored, values) } else { values };
        let masks = self.mask_halves(W64, self.active);
        let parts = [0, 1].map(|half| {
            let place = host.at(0).indexed(self.out.in_register(Bank::Vector, offsets[half]), 1);
            // The instruction uses up its mask.
            let (value, mask) =
                (self.out.copy(Bank::Vector, values[half]), self.out.copy(Bank::Mask, masks[half]));
            let op = if site.result.is_some() { VGATHER } else { VSCATTER };
            self.out.push(op.of(width).on(value, place).under(mask));
            value.into()
        });
        if width == W32 { self.join(parts) } else { parts }
    }

    /// The host cannot gather bytes without reading beyond them.
    fn one_by_one(&mut self, site: Site, host: Reg, offsets: Halves) -> Halves {
        let (width, again) = (site.step.width, self.out.label());
        self.store_vector(W64, exchange(1), offsets, None);
        if site.result.is_none() {
            let value = self.vector(site.step.operands.args[2]);
            self.store_vector(W32, exchange(2), value, None);
        }
        let lanes = self.out.unary(GENERAL, KMOV_TO_GENERAL, self.active);
        self.out.items.extend([Item::BeginLoop, Item::Label(again)]);
        let lane = self.out.unary(GENERAL, TZCNT, lanes);
        let offset = self.out.copy(GENERAL, exchange(1).indexed(lane, 8));
        let (mut from, mut to) = (exchange(2).indexed(lane, 4), host.at(0).indexed(offset, 1));
        if site.result.is_some() {
            std::mem::swap(&mut from, &mut to);
        }
        let value = self.out.unary(GENERAL, zero_extend(width), from);
        self.out.push(store(if site.result.is_some() { W32 } else { width }).on(value, to));
        let below = self.out.unary(GENERAL, LEA, lanes.at(-1));
        self.out.push(AND.on(lanes, below));
        self.out.jump_if(Cond::NotEqual, again);
        self.out.items.push(Item::EndLoop);
        let loaded = self.load_vector(W32, exchange(2));
        self.trim(width, loaded)
    }

    fn interpreted(&mut self, site: Site) {
        let (step, width, offsets) = (site.step, site.step.width, self.lane_offsets(site));
        self.store_vector(W64, exchange(1), offsets, None);
        if site.result.is_none() {
            let value = self.vector(step.operands.args[2]);
            self.store_vector(width, exchange(2), value, None);
        }
        self.publish_lanes(self.active);
        let action =
            Action::Call(handler(Addressing::Wide, site.result.is_none(), width, Isa::Avx512));
        self.detour(Detour {
            step: Step { action, stride: 0, ..step.clone() },
            passage: Some(site.passage),
        });
        match site.result {
            Some(Value::Scalar(result)) => {
                self.out.push(zero_extend(width).on(result, exchange(RESULT)))
            }
            Some(Value::Vector(result)) => {
                let value = match site.passage.is_flat {
                    true => [self.load_everywhere(width, exchange(RESULT)); 2],
                    false => self.load_vector(width, exchange(RESULT)),
                };
                self.assign(width, result, value, None);
            }
            _ => {}
        }
    }
}
