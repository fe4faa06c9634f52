//! The forms that a value takes in the host's registers, and the conversions between them.
//!
//! A value is defined in whichever form its instruction gives, and each use asks for the form that
//! it needs. Conversions that turn out to be unused are removed later.

use zemock_ir::ops::Width::{self, W32};
use zemock_ir::vcode::{Class, Kind, VInst, VReg};

use super::{GENERAL, Lowering};
use crate::facts::Facts;
use crate::x64::operands::STORAGE;
use crate::x64::simd::{Comparison, Mask, Vector};
use crate::x64::x86::*;

#[derive(Clone, Copy)]
pub enum Value {
    /// One for the chunk, extended with zeros.
    Scalar(Reg),
    Vector(Vector),
    Mask(Mask),
}

impl Value {
    pub fn registers(self) -> impl Iterator<Item = Reg> {
        let (parts, count) = match self {
            Self::Scalar(reg) | Self::Mask(Mask::Bits(reg)) => (Vector::splat(reg), 1),
            Self::Vector(parts) | Self::Mask(Mask::Lanes(_, parts)) => (parts, parts.parts().len()),
            Self::Mask(Mask::Constant(_)) => (Vector::splat(RAX), 0),
        };
        (0..count)
            .filter_map(move |it| if let Rm::Reg(reg) = parts.part(it) { Some(reg) } else { None })
    }
}

impl Lowering<'_> {
    pub fn is_defined(&self, register: VReg) -> bool {
        self.value(register).is_some() || self.code[register].class == Class::Uniform
    }

    pub fn facts(&self, register: VReg) -> Facts {
        self.facts[register.index()]
    }

    pub fn width(&self, register: VReg) -> Width {
        self.code[register].width
    }

    /// None for a uniform register, which is in memory.
    fn value(&self, register: VReg) -> Option<Value> {
        self.values[register.index()]
    }

    fn uniform(&self, register: VReg) -> Mem {
        assert_eq!(self.code[register].class, Class::Uniform, "a use came before its definition");
        STORAGE.at(self.inputs.offset(register))
    }

    /// The low `count` bits of each lane, if they are the same in every chunk.
    pub fn known_lanes(&self, register: VReg, count: u32) -> Option<Vec<u64>> {
        let lanes = self.lane_bits[register.index()].as_ref()?;
        lanes.iter().map(|bits| bits.lowest(count)).collect()
    }

    /// Binds the one definition of a register. Nothing may write to `value` afterwards.
    pub fn define(&mut self, register: VReg, value: Value) {
        let (width, is_per_chunk) =
            (self.width(register), self.code[register].class == Class::PerChunk);
        let value = match value {
            Value::Vector(_) | Value::Mask(_) if is_per_chunk && !self.facts(register).is_float => {
                Value::Scalar(self.first_lane(value, width))
            }
            Value::Vector(vector) if is_per_chunk => Value::Vector(Vector::splat(vector.part(0))),
            _ => value,
        };
        self.values[register.index()] = Some(self.apart_from_earlier(value));
    }

    /// An operation may pass an operand on as its result. That is copied, as it may be a variable.
    fn apart_from_earlier(&mut self, value: Value) -> Value {
        let own = |this: &mut Self, reg: Reg| match reg.virtual_index() {
            Some(index) if index < this.first_new => this.out.copy(reg.class, reg),
            _ => reg,
        };
        let own_parts = |this: &mut Self, vector: Vector| {
            let mut part =
                |&part: &Rm| if let Rm::Reg(reg) = part { own(this, reg).into() } else { part };
            match vector.is_splat() {
                true => Vector::splat(part(&vector.part(0))),
                false => vector.parts().iter().map(part).collect(),
            }
        };
        match value {
            Value::Scalar(reg) => Value::Scalar(own(self, reg)),
            Value::Vector(parts) => Value::Vector(own_parts(self, parts)),
            Value::Mask(Mask::Bits(reg)) => Value::Mask(Mask::Bits(own(self, reg))),
            Value::Mask(Mask::Lanes(width, parts)) => {
                Value::Mask(Mask::Lanes(width, own_parts(self, parts)))
            }
            Value::Mask(Mask::Constant(_)) => value,
        }
    }

    fn first_lane(&mut self, value: Value, width: Width) -> Reg {
        match value {
            Value::Scalar(scalar) => scalar,
            Value::Vector(vector) => self.out.first_lane(width, vector),
            Value::Mask(mask) => {
                let bits = self.out.bits(mask);
                self.out.update(bits, |it| AND.with_constant().only(it).immediate(1))
            }
        }
    }

    /// The value for the chunk, extended with zeros.
    pub fn scalar(&mut self, register: VReg) -> Reg {
        let width = self.width(register);
        match (self.value(register), self.facts(register).constant) {
            (Some(value), _) => self.first_lane(value, width),
            (None, Some(bits)) => self.out.constant(bits),
            (None, None) => self.out.compute(GENERAL, zero_extend(width), self.uniform(register)),
        }
    }

    /// The same for an instruction that reads no more than the register's width, or 32 bits.
    pub fn scalar_operand(&mut self, register: VReg) -> Rm {
        match self.value(register) {
            None if self.width(register) >= W32 => self.uniform(register).into(),
            _ => self.scalar(register).into(),
        }
    }

    /// Lane `i` holds the value of `per_chunk` plus `i` times the stride.
    fn expand(&mut self, per_chunk: VReg, stride: u64) -> Vector {
        let (width, firsts) = (self.width(per_chunk), self.vector(per_chunk));
        if stride == 0 {
            return firsts;
        }
        let iota = self.out.iota(width, stride);
        let sum = self.out.binary(vadd(width), firsts, iota);
        self.out.trim(width, sum)
    }

    pub fn vector(&mut self, register: VReg) -> Vector {
        let width = self.width(register);
        if let Some(lanes) = self.known_lanes(register, u64::BITS) {
            return self.out.constants(width, |lane| lanes[lane]);
        }
        // Expanding it again is cheaper than keeping a vector through a sync point, or for cold code.
        if let Some((per_chunk, stride)) = self.facts(register).affine
            && (self.is_cold || self.expanded_at[register.index()] != self.sync_points.len())
        {
            return self.expand(per_chunk, stride);
        }
        match (self.value(register), self.facts(register).constant) {
            (Some(Value::Vector(vector)), _) => vector,
            (Some(Value::Scalar(scalar)), _) => self.out.broadcast(width, scalar),
            (Some(Value::Mask(mask)), _) => self.out.ones(mask),
            (None, Some(bits)) => self.out.splat(width, bits),
            (None, None) if width >= W32 => Vector::splat(self.uniform(register)),
            (None, None) => self.out.unary(vload(width), Vector::splat(self.uniform(register))),
        }
    }

    /// The lanes in which a byte is not zero.
    pub fn mask(&mut self, register: VReg) -> Mask {
        if let Some(lanes) = self.known_lanes(register, u64::BITS) {
            return Mask::Constant(
                lanes.iter().rev().fold(0, |set, &it| set << 1 | u64::from(it != 0)),
            );
        }
        match (self.value(register), self.facts(register).constant) {
            (Some(Value::Mask(mask)), _) => mask,
            (_, Some(bits)) => Mask::Constant(if bits == 0 { 0 } else { u64::MAX }),
            _ => {
                let args = [self.out.splat(W32, 0), self.vector(register)];
                self.out.compare_integers(Comparison::Less, true, W32, args)
            }
        }
    }

    /// Registers for a value that is written in several places.
    fn variable(&mut self, register: VReg) -> Value {
        let (facts, class) = (self.facts(register), self.code[register].class);
        if let Some(value) = self.value(register) {
            return value;
        }
        let value = match class {
            Class::PerChunk if !facts.is_float => Value::Scalar(self.out.fresh(GENERAL)),
            Class::PerLane if facts.is_boolean => Value::Mask(Mask::Bits(self.out.fresh(GENERAL))),
            Class::PerLane => {
                Value::Vector(self.out.variable(self.out.part_count(self.width(register))))
            }
            _ => Value::Vector(Vector::splat(self.out.fresh(RegClass::Vector))),
        };
        *self.values[register.index()].insert(value)
    }

    /// A move, of the lanes in `mask` if other lanes need theirs preserved.
    pub fn lower_move(&mut self, inst: &VInst, mask: Option<Mask>) {
        let (result, from, width) = (inst.result, inst.args[0], inst.width);
        let is_lanes = self.code[result].class == Class::PerLane;
        if inst.kind == (Kind::Move { masked: false }) && is_lanes {
            self.expanded_at[result.index()] = self.sync_points.len();
            let value = self.expand(from, inst.stride);
            return self.define(result, Value::Vector(value));
        }
        let mask = mask.filter(|_| self.others_wait && is_lanes);
        match self.variable(result) {
            Value::Scalar(to) => {
                let from = self.scalar(from);
                self.out.push(Inst::copy(to, from));
            }
            Value::Mask(old) => {
                let from = if inst.stride == 0 {
                    self.mask(from)
                } else {
                    let args = [self.out.splat(W32, 0), self.expand(from, inst.stride)];
                    self.out.compare_integers(Comparison::Less, true, W32, args)
                };
                let from = mask.map_or(from, |mask| self.out.choose_masks(mask, from, old));
                let [to, from] = [old, from].map(|mask| self.out.bits(mask));
                self.out.push(Inst::copy(to, from));
            }
            Value::Vector(to) => {
                let value = self.expand(from, if is_lanes { inst.stride } else { 0 });
                match mask {
                    Some(mask) => self.out.assign_where(width, mask, to, value),
                    None => self.out.assign(to, value),
                }
            }
        }
    }
}
