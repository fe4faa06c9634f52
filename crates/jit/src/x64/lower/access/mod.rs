//! Loads, stores and atomics. Each is checked against its site's bounds cache, and takes the first
//! of these paths that will do:
//!
//! 1. whole vectors, if its lanes are close together and all in bounds;
//! 2. a masked move or a gather, if each active lane is in bounds;
//! 3. a loop that checks and moves one lane at a time;
//! 4. the slow path, where the executor makes the access and refills the cache.
//!
//! This module chooses among them. `whole` has the first, `gather` the second and `lanes` the rest.
//! `fields` and `interleave` make one access of several, and `log` notes accesses for the sanitizer.

mod atomic;
mod fields;
mod gather;
mod interleave;
mod lanes;
mod log;
mod whole;

pub use fields::Field;
pub use whole::Pattern;
use zemock_ir::ops::Width::{self, W32, W64};
use zemock_ir::vcode::{Addressing, Class, Kind, SpaceHint, VInst, VReg};
use zemock_ir::{Op, Space};

use super::values::Value;
use super::{GENERAL, Lowering};
use crate::abi::variable_offset;
use crate::code::{AccessCheck, IndexType};
use crate::x64::buffer::Label;
use crate::x64::operands::{FRAME, bounds, header};
use crate::x64::simd::Vector;
use crate::x64::x86::*;

/// The addresses of an access's lanes: `base + addend.0 * addend.1 + index * scale`, and the
/// instruction's offset.
#[derive(Clone, Copy)]
struct Addresses {
    base: VReg,
    addend: Option<(VReg, u64)>,
    index_type: IndexType,
    index: VReg,
    scale: u64,
}

/// What the paths of one access share.
#[derive(Clone, Copy)]
struct Access<'a> {
    inst: &'a VInst,
    check: AccessCheck,
    index: VReg,
    /// From the start of the cached bounds to the base.
    offset: Reg,
    /// Where it puts its result.
    result: Option<Value>,
    slow_path: Label,
    done: Label,
}

impl Access<'_> {
    fn index_width(&self) -> Width {
        if self.check.index == IndexType::Wide { W64 } else { W32 }
    }
}

impl Lowering<'_> {
    /// A load or a store, with its own check.
    pub fn access(&mut self, inst: &VInst, addressing: Addressing, hint: SpaceHint) {
        if let Some(&field) = self.fields.get(&inst.result) {
            let value = self.cut_field(inst.width, field);
            return self.define(inst.result, value);
        }
        let is_scalar = matches!(addressing, Addressing::Scalar | Addressing::Broadcast);
        let addresses = self.addresses(inst, addressing);
        let known = self.pattern_of(inst.width, addresses);
        let pattern = self.likely_pattern(inst, addressing, hint);
        let result = self.result_of(inst, addressing);
        let mut access = self.begin_access(inst, addresses, hint, result);
        access.check.span = pattern.unwrap_or(Pattern::Same).span(inst.width, self.code.lanes);
        access.check.is_scalar = is_scalar;

        let (second, done) = (self.out.label(), access.done);
        match pattern {
            Some(pattern) if is_scalar => {
                self.access_whole(access, pattern, access.slow_path);
            }
            Some(pattern) => {
                self.access_whole(access, pattern, second);
                self.cold(second, done, |this| this.access_parts(access, known));
            }
            None => self.access_parts(access, None),
        }
        self.cold(access.slow_path, done, |this| this.access_slowly(access, this.active));
        self.out.place(done);
        if let Some(value) = result {
            self.define(inst.result, value);
        }
    }

    /// The pattern that the lanes have, or that the code is to test for.
    fn likely_pattern(
        &self,
        inst: &VInst,
        addressing: Addressing,
        hint: SpaceHint,
    ) -> Option<Pattern> {
        let is_scalar = matches!(addressing, Addressing::Scalar | Addressing::Broadcast);
        let addresses = self.addresses(inst, addressing);
        let may_be_neighbours = self.stride_of(addresses).is_none()
            && !self.facts(addresses.index).is_loaded
            && inst.width.bytes().checked_rem(addresses.scale) == Some(0);
        let pattern = self
            .pattern_of(inst.width, addresses)
            .or(may_be_neighbours.then_some(Pattern::Pitch(1)));
        pattern.filter(|_| is_scalar || hint != SpaceHint::Private)
    }

    /// The second and third paths. `known` is the pattern that the lanes are sure to have.
    fn access_parts(&mut self, access: Access, known: Option<Pattern>) {
        let (by_lane, is_load) = (self.out.label(), access.result.is_some());
        match known {
            Some(Pattern::Pitch(1))
                if self.out.can_mask(access.inst.width) && !access.check.takes_private =>
            {
                self.access_masked(access);
            }
            _ if is_load && (known.is_none() || access.check.takes_private) => {
                self.gather(access, by_lane);
                self.cold(by_lane, access.done, |this| this.access_lanes(access));
            }
            _ => self.access_lanes(access),
        }
    }

    /// Computes what all paths need.
    fn begin_access<'a>(
        &mut self,
        inst: &'a VInst,
        addresses: Addresses,
        hint: SpaceHint,
        result: Option<Value>,
    ) -> Access<'a> {
        let (variable, mut offset) = self.offset_in_bounds(inst, addresses.base);
        if let Some((addend, scale)) = addresses.addend {
            let addend = self.scalar(addend);
            offset = self.add_scaled(offset, addend, scale);
        }
        // Loaded before the paths part, so that later accesses can use it.
        if let Some(variable) = variable {
            self.variable_host(variable);
        }
        let is_any = hint == SpaceHint::Any && variable.is_none();
        let is_local = self.code.sites[inst.site].is_local;
        let check = AccessCheck {
            index: addresses.index_type,
            scale: addresses.scale,
            span: inst.width.bytes(),
            variable,
            takes_local: variable.is_some() || is_any && self.code.local_count > 0,
            takes_private: hint == SpaceHint::Private
                || is_any && !is_local && self.code.private_size > 0,
            is_scalar: false,
        };
        let [slow_path, done] = self.labels();
        Access { inst, check, index: addresses.index, offset, result, slow_path, done }
    }

    fn addresses(&self, inst: &VInst, addressing: Addressing) -> Addresses {
        let [base, index, _] = inst.args;
        let (index_type, scale) = match addressing {
            Addressing::Scalar | Addressing::Broadcast => (IndexType::Lane, 0),
            Addressing::Strided => (IndexType::Lane, inst.stride),
            Addressing::Signed32 => (IndexType::Signed32, 1 << inst.stride),
            Addressing::Unsigned32 => (IndexType::Unsigned32, 1 << inst.stride),
            Addressing::Index64 => return self.wide_addresses(base, index, 1 << inst.stride),
        };
        Addresses { base, addend: None, index_type, index, scale }
    }

    /// For an index of 64 bits, which is mostly made from something simpler.
    fn wide_addresses(&self, base: VReg, index: VReg, scale: u64) -> Addresses {
        let whole = Addresses { base, addend: None, index_type: IndexType::Wide, index, scale };
        let by_lane = |first, stride: u64| Addresses {
            addend: Some((first, scale)),
            index_type: IndexType::Lane,
            index: VReg::NONE,
            scale: stride.wrapping_mul(scale),
            ..whole
        };
        match (self.facts(index).extended, self.facts(index).affine) {
            (Some(extended), _) => {
                let extended = extended.times(scale);
                let index_type =
                    if extended.is_signed { IndexType::Signed32 } else { IndexType::Unsigned32 };
                Addresses {
                    base,
                    addend: extended.addend,
                    index_type,
                    index: extended.index,
                    scale: extended.scale,
                }
            }
            (_, Some((first, stride))) => by_lane(first, stride),
            _ if self.code[index].class == Class::Uniform => by_lane(index, 0),
            _ => whole,
        }
    }

    /// The first lane's index and the difference to the next, for one of 32 bits that rises evenly.
    fn affine_index(&self, index: VReg) -> Option<(VReg, u64)> {
        self.facts(index).affine.filter(|_| self.width(index) == W32)
    }

    /// The bytes between neighbouring lanes, unless their index wraps round.
    fn stride_of(&self, addresses: Addresses) -> Option<u64> {
        match addresses.index_type {
            IndexType::Lane => Some(addresses.scale),
            _ => self.affine_index(addresses.index)?.1.checked_mul(addresses.scale),
        }
    }

    fn pattern_of(&self, width: Width, addresses: Addresses) -> Option<Pattern> {
        Pattern::of(width, self.stride_of(addresses)?)
            .filter(|_| addresses.scale > 0 || addresses.index_type == IndexType::Lane)
    }

    /// The pattern of an access that has no index.
    pub fn pattern(&self, inst: &VInst) -> Option<Pattern> {
        let Kind::Access(addressing, _) = inst.kind else { return None };
        self.pattern_of(inst.width, self.addresses(inst, addressing))
            .filter(|_| !addressing.is_indexed())
    }

    /// For an access that a guard has checked, whose first lane is at `place`.
    pub fn unchecked(&mut self, inst: &VInst, place: Mem) {
        let (Kind::Access(addressing, _), Some(pattern)) = (inst.kind, self.pattern(inst)) else {
            return;
        };
        let result = self.result_of(inst, addressing);
        self.move_whole(inst, pattern, place, result);
        if let Some(value) = result {
            self.define(inst.result, value);
        }
    }

    /// New registers for a load's result, which each path writes. A store has none.
    fn result_of(&mut self, inst: &VInst, addressing: Addressing) -> Option<Value> {
        Some(match addressing {
            _ if matches!(inst.op, Op::Store { .. }) => return None,
            Addressing::Scalar if !self.facts(inst.result).is_float => {
                Value::Scalar(self.out.fresh(GENERAL))
            }
            Addressing::Scalar | Addressing::Broadcast => {
                Value::Vector(Vector::splat(self.out.fresh(RegClass::Vector)))
            }
            _ => Value::Vector(self.out.variable(self.out.part_count(inst.width))),
        })
    }

    /// The local variable that the constants in an address name, and their distance from its start.
    pub fn named_variable(&self, inst: &VInst, base: VReg) -> Option<(usize, u64)> {
        let known = inst.offset.wrapping_add(self.facts(base).constant.unwrap_or(0));
        let Some((Space::Local, variable)) = Space::of(known) else { return None };
        let distance = known.wrapping_sub(Space::Local.address(variable));
        // The distance becomes an instruction's displacement.
        let is_near = i32::try_from(distance as i64).is_ok();
        (variable < self.code.local_count && is_near).then_some((variable, distance))
    }

    /// The local variable that an access names, if any, and its base's offset in the cached bounds.
    fn offset_in_bounds(&mut self, inst: &VInst, base: VReg) -> (Option<usize>, Reg) {
        let scalar = self.scalar(base);
        match (self.named_variable(inst, base), self.facts(base).constant) {
            (Some((variable, distance)), Some(_)) => (Some(variable), self.out.constant(distance)),
            (Some((variable, 0)), _) => (Some(variable), scalar),
            (Some((variable, distance)), _) => {
                (Some(variable), self.out.compute(GENERAL, LEA, scalar.at(distance as i64)))
            }
            (None, _) => {
                (None, self.out.update(scalar, |it| SUB.on(it, bounds!(inst.site, start))))
            }
        }
    }

    fn add_scaled(&mut self, base: Reg, index: Reg, scale: u64) -> Reg {
        if matches!(scale, 1 | 2 | 4 | 8) {
            return self.out.compute(GENERAL, LEA, base.at(0).indexed(index, scale));
        }
        let product = self.out.constant(scale);
        self.out.push(IMUL.on(product, index));
        self.out.push(ADD.on(product, base));
        product
    }

    /// The host's address for a local variable of this chunk's group.
    fn variable_host(&mut self, variable: usize) -> Reg {
        if let Some(&(_, host)) = self.available.variables.iter().find(|known| known.0 == variable)
        {
            return host;
        }
        let host = self.out.copy(GENERAL, FRAME.at(variable_offset(variable)));
        self.available.variables.push((variable, host));
        host
    }

    /// Where the cached bounds start on the host, for this chunk's group.
    fn host(&mut self, Access { inst, check, .. }: Access) -> Reg {
        match check.variable {
            Some(variable) => self.variable_host(variable),
            None if check.takes_local => {
                let host =
                    self.out.update(header!(local), |it| AND.on(it, bounds!(inst.site, is_local)));
                self.out.push(ADD.on(host, bounds!(inst.site, host)));
                host
            }
            None => self.out.copy(GENERAL, bounds!(inst.site, host)),
        }
    }

    /// The same for the chunk's first lane, in memory that may be private.
    fn first_host(&mut self, access: Access) -> Reg {
        let host = self.host(access);
        if !access.check.takes_private {
            return host;
        }
        let skipped =
            self.out.update(header!(chunk), |it| IMUL.on(it, bounds!(access.inst.site, per_lane)));
        self.add_scaled(host, skipped, zemock_ir::chunk::LANES as u64)
    }
}
