//! The forms that a value takes in the host's registers, and the conversions between them.
//!
//! A value is defined in whichever form its instruction gives, and each use asks for the form that
//! it needs. Conversions that turn out to be unused are removed later.

use zemock_ir::ops::Width::{self, W8, W32, W64};
use zemock_ir::vcode::Class;
use zemock_ir::vcode::VInst;
use zemock_ir::vcode::VReg;

use super::Lowering;
use crate::avx512::buffer::VECTOR_BYTES;
use crate::avx512::operands::STORAGE;
use crate::avx512::x86::*;
use crate::facts::Facts;

/// The 16 lanes of a value. Those of 64 bits take two operands, unless all are equal. Narrower ones
/// take 32 bits each, extended with zeros, and name the same operand twice.
pub type Halves = [Rm; 2];

#[derive(Clone, Copy)]
pub enum Value {
    /// One for the chunk, extended with zeros.
    Scalar(Reg),
    Vector(Halves),
    Mask(Reg),
}

impl Value {
    pub fn registers(self) -> impl Iterator<Item = Reg> {
        let operands = match self {
            Self::Scalar(reg) | Self::Mask(reg) => [reg.into(); 2],
            Self::Vector(halves) => halves,
        };
        operands.into_iter().filter_map(|it| if let Rm::Reg(reg) = it { Some(reg) } else { None })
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

    /// Binds the one definition of a register. Nothing may write to `value` afterwards.
    pub fn define(&mut self, register: VReg, value: Value) {
        let (width, is_per_chunk) =
            (self.width(register), self.code[register].class == Class::PerChunk);
        let value = match value {
            Value::Vector(_) | Value::Mask(_) if is_per_chunk && !self.facts(register).is_float => {
                Value::Scalar(self.first_lane(value, width))
            }
            Value::Vector([low, _]) if is_per_chunk => Value::Vector([low; 2]),
            _ => value,
        };
        self.values[register.index()] = Some(value);
    }

    fn first_lane(&mut self, value: Value, width: Width) -> Reg {
        match value {
            Value::Scalar(scalar) => scalar,
            Value::Vector([low, _]) => {
                let low = self.out.in_register(RegClass::Vector, low);
                self.out.make(RegClass::General, |to| VMOV_TO_GENERAL.of(width).on(low, to))
            }
            Value::Mask(mask) => {
                let bits = self.out.unary(RegClass::General, KMOV_TO_GENERAL, mask);
                self.out.push(AND.with_constant().only(bits).immediate(1));
                bits
            }
        }
    }

    /// The value for the chunk, extended with zeros.
    pub fn scalar(&mut self, register: VReg) -> Reg {
        let width = self.width(register);
        match (self.value(register), self.facts(register).constant) {
            (Some(value), _) => self.first_lane(value, width),
            (None, Some(bits)) => self.constant(bits),
            (None, None) => {
                self.out.unary(RegClass::General, zero_extend(width), self.uniform(register))
            }
        }
    }

    /// The same for an instruction that reads no more than the register's width, or 32 bits.
    pub fn scalar_operand(&mut self, register: VReg) -> Rm {
        match self.value(register) {
            None if self.width(register) >= W32 => self.uniform(register).into(),
            _ => self.scalar(register).into(),
        }
    }

    pub fn constant(&mut self, bits: u64) -> Reg {
        match i32::try_from(bits as i64) {
            Ok(small) => {
                self.out.make(RegClass::General, |to| MOV_CONSTANT.only(to).immediate(small))
            }
            Err(_) => {
                let pooled = self.out.vector(W64, |_| bits);
                self.out.copy(RegClass::General, pooled)
            }
        }
    }

    pub fn constant_mask(&mut self, bits: u16) -> Reg {
        let pooled = self.out.vector(W32, |_| bits.into());
        self.out.copy(RegClass::Mask, pooled)
    }

    pub fn splat(&mut self, width: Width, bits: u64) -> Halves {
        [self.out.vector(width, |_| bits).into(); 2]
    }

    /// Lane `i` holds `i` times the stride.
    pub fn iota(&mut self, width: Width, stride: u64) -> Halves {
        let firsts = [0, if width == W64 { 8 } else { 0 }];
        firsts.map(|first| self.out.vector(width, |lane| stride.wrapping_mul(first + lane)).into())
    }

    pub fn broadcast(&mut self, width: Width, scalar: Reg) -> Halves {
        [self.out.unary(RegClass::Vector, VBROADCAST_GENERAL.of(width), scalar).into(); 2]
    }

    /// Lane `i` holds the value of `per_chunk` plus `i` times the stride.
    fn expand(&mut self, per_chunk: VReg, stride: u64) -> Halves {
        let (width, firsts) = (self.width(per_chunk), self.vector(per_chunk));
        if stride == 0 {
            return firsts;
        }
        let iota = self.iota(width, stride);
        let sum = self.binary(vadd(width), firsts, iota);
        self.trim(width, sum)
    }

    pub fn vector(&mut self, register: VReg) -> Halves {
        let width = self.width(register);
        // Expanding it again is cheaper than keeping a vector through a sync point.
        if let Some((per_chunk, stride)) = self.facts(register).affine
            && self.expanded_at[register.index()] != self.sync_points.len()
        {
            return self.expand(per_chunk, stride);
        }
        match (self.value(register), self.facts(register).constant) {
            (Some(Value::Vector(halves)), _) => halves,
            (Some(Value::Scalar(scalar)), _) => self.broadcast(width, scalar),
            (Some(Value::Mask(mask)), _) => {
                let [ones, _] = self.splat(W8, 1);
                [self.out.make(RegClass::Vector, |to| VMOV.on(to, ones).zeroing(mask)).into(); 2]
            }
            (None, Some(bits)) => self.splat(width, bits),
            (None, None) if width >= W32 => [self.uniform(register).into(); 2],
            (None, None) => self.load_vector(width, self.uniform(register)),
        }
    }

    /// The lanes in which a byte is not zero.
    pub fn mask(&mut self, register: VReg) -> Reg {
        match (self.value(register), self.facts(register).constant) {
            (Some(Value::Mask(mask)), _) => mask,
            (_, Some(bits)) => self.constant_mask(if bits == 0 { 0 } else { u16::MAX }),
            _ => {
                let [bytes, _] = self.vector(register);
                let bytes = self.out.in_register(RegClass::Vector, bytes);
                self.out.make(RegClass::Mask, |to| VTEST.on(to, bytes).and(bytes))
            }
        }
    }

    pub fn combine_masks(&mut self, op: Opcode, left: Reg, right: Reg) -> Reg {
        self.out.make(RegClass::Mask, |to| op.on(to, right).and(left))
    }

    pub fn choose_masks(&mut self, test: Reg, yes: Reg, no: Reg) -> Reg {
        let (yes, no) = (self.combine_masks(KAND, test, yes), self.combine_masks(KANDN, test, no));
        self.combine_masks(KOR, yes, no)
    }

    /// The mask for each half of a value.
    pub fn mask_halves(&mut self, width: Width, mask: Reg) -> [Reg; 2] {
        match width {
            W64 => [mask, self.out.make(RegClass::Mask, |to| KSHIFTR.on(to, mask).immediate(8))],
            _ => [mask; 2],
        }
    }

    /// Runs `each` on the low halves of the arguments, and again if the high ones are others.
    pub fn by_half<T: Copy, const N: usize>(
        &mut self,
        args: [Halves; N],
        mut each: impl FnMut(&mut Self, [Rm; N]) -> T,
    ) -> [T; 2] {
        let [lows, highs] = [0, 1].map(|half| args.map(|arg| arg[half]));
        let low = each(self, lows);
        [low, if lows == highs { low } else { each(self, highs) }]
    }

    pub fn unary(&mut self, op: Opcode, from: Halves) -> Halves {
        self.by_half([from], |this, [from]| this.out.unary(RegClass::Vector, op, from).into())
    }

    pub fn binary(&mut self, op: Opcode, left: Halves, right: Halves) -> Halves {
        self.by_half([left, right], |this, [left, right]| {
            let left = this.out.in_register(RegClass::Vector, left);
            this.out.make(RegClass::Vector, |to| op.on(to, right).and(left)).into()
        })
    }

    /// A mask for each half.
    pub fn compare_halves(&mut self, op: Opcode, predicate: i32, args: [Halves; 2]) -> [Reg; 2] {
        self.by_half(args, |this, [left, right]| {
            let left = this.out.in_register(RegClass::Vector, left);
            this.out.make(RegClass::Mask, |to| op.on(to, right).and(left).immediate(predicate))
        })
    }

    pub fn compare(&mut self, op: Opcode, width: Width, predicate: i32, args: [Halves; 2]) -> Reg {
        let [low, high] = self.compare_halves(op, predicate, args);
        if width == W64 { self.combine_masks(KUNPACK, high, low) } else { low }
    }

    pub fn blend(&mut self, width: Width, masks: [Reg; 2], yes: Halves, no: Halves) -> Halves {
        self.by_half([masks.map(Rm::Reg), yes, no], |this, [mask, yes, no]| {
            let (mask, no) = (
                this.out.in_register(RegClass::Mask, mask),
                this.out.in_register(RegClass::Vector, no),
            );
            this.out
                .make(RegClass::Vector, |to| VBLEND.of(width).on(to, yes).and(no).under(mask))
                .into()
        })
    }

    /// Clears the bits of each lane that lie beyond a narrow width.
    pub fn trim(&mut self, width: Width, value: Halves) -> Halves {
        if width >= W32 {
            return value;
        }
        let kept = self.splat(W32, width.mask());
        self.binary(VAND, value, kept)
    }

    pub fn load_vector(&mut self, width: Width, from: Mem) -> Halves {
        let high = if width == W64 { from.plus(VECTOR_BYTES) } else { from };
        self.unary(vload(width), [from.into(), high.into()])
    }

    /// One element, in all lanes.
    pub fn load_splat(&mut self, width: Width, from: Mem) -> Rm {
        if width >= W32 {
            return self.out.unary(RegClass::Vector, vbroadcast(width), from).into();
        }
        let scalar = self.out.unary(RegClass::General, zero_extend(width), from);
        self.broadcast(width, scalar)[0]
    }

    pub fn store_vector(&mut self, width: Width, to: Mem, value: Halves, mask: Option<Reg>) {
        let masks = mask.map(|mask| self.mask_halves(width, mask));
        for half in 0..halves(width) {
            let value = self.out.in_register(RegClass::Vector, value[half]);
            let store = vstore(width).on(value, to.plus(half * VECTOR_BYTES));
            self.out.push(masks.map_or(store, |masks| store.under(masks[half])));
        }
    }

    /// Registers for a value that is written in several places.
    pub fn variable(&mut self, register: VReg) -> Value {
        let (facts, class) = (self.facts(register), self.code[register].class);
        if let Some(value) = self.value(register) {
            return value;
        }
        let value = match class {
            Class::PerChunk if !facts.is_float => Value::Scalar(self.out.fresh(RegClass::General)),
            Class::PerLane if facts.is_boolean => Value::Mask(self.out.fresh(RegClass::Mask)),
            Class::PerLane if self.width(register) == W64 => {
                Value::Vector([(); 2].map(|()| self.out.fresh(RegClass::Vector).into()))
            }
            _ => Value::Vector([self.out.fresh(RegClass::Vector).into(); 2]),
        };
        *self.values[register.index()].insert(value)
    }

    /// Writes all of a variable, or the lanes in `mask`.
    pub fn assign(&mut self, width: Width, to: Halves, from: Halves, mask: Option<Reg>) {
        let masks = mask.map(|mask| self.mask_halves(width, mask));
        for half in 0..1 + usize::from(to[0] != to[1]) {
            let copy =
                VMOV.of(width).on(self.out.in_register(RegClass::Vector, to[half]), from[half]);
            self.out.push(masks.map_or(copy, |masks| copy.merging(masks[half])));
        }
    }

    /// A move, of the lanes in `mask` if other lanes need theirs preserved.
    pub fn lower_move(&mut self, inst: &VInst, mask: Option<Reg>) {
        let (result, from, width) = (inst.result, inst.args[0], inst.width);
        let is_lanes = self.code[result].class == Class::PerLane;
        let mask = mask.filter(|_| self.others_wait && is_lanes);
        match self.variable(result) {
            Value::Scalar(to) => {
                let from = self.scalar(from);
                self.out.push(Inst::copy(to, from));
            }
            Value::Mask(to) => {
                let from = self.mask(from);
                let from = mask.map_or(from, |mask| self.choose_masks(mask, from, to));
                self.out.push(Inst::copy(to, from));
            }
            Value::Vector(to) => {
                let value = self.expand(from, if is_lanes { inst.stride } else { 0 });
                self.assign(width, to, value, mask);
            }
        }
    }
}

pub fn halves(width: Width) -> usize {
    1 + usize::from(width == W64)
}
