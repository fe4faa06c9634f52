//! The forms that a value takes in the host's registers, and the ways between them.

use super::Lowering;
use super::survey::Facts;
use crate::exec::allocate::Class;
use crate::exec::code::Step;
use crate::exec::native::layout::STORAGE;
use crate::exec::native::listing::VECTOR_BYTES;
use crate::exec::native::x86::*;
use crate::lanes::Register;
use crate::ops::Width::{self, W8, W32, W64};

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
    pub fn is_defined(&self, register: Register) -> bool {
        self.value(register).is_some() || self.draft[register].class == Class::Uniform
    }

    pub fn facts(&self, register: Register) -> Facts {
        self.facts[register.offset as usize]
    }

    pub fn width(&self, register: Register) -> Width {
        self.draft[register].width
    }

    /// None for a uniform register, which is in memory.
    fn value(&self, register: Register) -> Option<Value> {
        self.values[register.offset as usize]
    }

    fn uniform(&self, register: Register) -> Mem {
        assert_eq!(self.draft[register].class, Class::Uniform, "a use came before its definition");
        STORAGE.at(self.places[register.offset as usize].offset)
    }

    /// Binds the one definition of a register. Nothing may write to `value` afterwards.
    pub fn define(&mut self, register: Register, value: Value) {
        let (width, is_row) = (self.width(register), self.draft[register].class == Class::Row);
        let value = match value {
            Value::Vector(_) | Value::Mask(_) if is_row && !self.facts(register).is_float => {
                Value::Scalar(self.first_lane(value, width))
            }
            Value::Vector([low, _]) if is_row => Value::Vector([low; 2]),
            _ => value,
        };
        self.values[register.offset as usize] = Some(value);
    }

    fn first_lane(&mut self, value: Value, width: Width) -> Reg {
        match value {
            Value::Scalar(scalar) => scalar,
            Value::Vector([low, _]) => {
                let low = self.out.in_register(Bank::Vector, low);
                self.out.make(Bank::General, |to| VMOV_TO_GENERAL.of(width).on(low, to))
            }
            Value::Mask(mask) => {
                let bits = self.out.unary(Bank::General, KMOV_TO_GENERAL, mask);
                self.out.push(AND.with_constant().only(bits).immediate(1));
                bits
            }
        }
    }

    /// The value for the chunk, extended with zeros.
    pub fn scalar(&mut self, register: Register) -> Reg {
        let width = self.width(register);
        match (self.value(register), self.facts(register).constant) {
            (Some(value), _) => self.first_lane(value, width),
            (None, Some(bits)) => self.constant(bits),
            (None, None) => {
                self.out.unary(Bank::General, zero_extend(width), self.uniform(register))
            }
        }
    }

    /// The same for an instruction that reads no more than the register's width, or 32 bits.
    pub fn scalar_operand(&mut self, register: Register) -> Rm {
        match self.value(register) {
            None if self.width(register) >= W32 => self.uniform(register).into(),
            _ => self.scalar(register).into(),
        }
    }

    pub fn constant(&mut self, bits: u64) -> Reg {
        match i32::try_from(bits as i64) {
            Ok(small) => self.out.make(Bank::General, |to| MOV_CONSTANT.only(to).immediate(small)),
            Err(_) => {
                let pooled = self.out.vector(W64, |_| bits);
                self.out.copy(Bank::General, pooled)
            }
        }
    }

    pub fn constant_mask(&mut self, bits: u16) -> Reg {
        let pooled = self.out.vector(W32, |_| bits.into());
        self.out.copy(Bank::Mask, pooled)
    }

    pub fn everywhere(&mut self, width: Width, bits: u64) -> Halves {
        [self.out.vector(width, |_| bits).into(); 2]
    }

    /// Lane `i` holds `i` times the stride.
    pub fn steps(&mut self, width: Width, stride: u64) -> Halves {
        let firsts = [0, if width == W64 { 8 } else { 0 }];
        firsts.map(|first| self.out.vector(width, |lane| stride.wrapping_mul(first + lane)).into())
    }

    pub fn broadcast(&mut self, width: Width, scalar: Reg) -> Halves {
        [self.out.unary(Bank::Vector, VBROADCAST_GENERAL.of(width), scalar).into(); 2]
    }

    /// Lane `i` holds the value of `row` plus `i` times the stride.
    fn spread(&mut self, row: Register, stride: u64) -> Halves {
        let (width, firsts) = (self.width(row), self.vector(row));
        if stride == 0 {
            return firsts;
        }
        let steps = self.steps(width, stride);
        let sum = self.binary(vadd(width), firsts, steps);
        self.trim(width, sum)
    }

    pub fn vector(&mut self, register: Register) -> Halves {
        let width = self.width(register);
        // Spreading again is cheaper than keeping a vector through a stop.
        if let Some((row, stride)) = self.facts(register).spread_from
            && self.spread_at[register.offset as usize] != self.stops.len()
        {
            return self.spread(row, stride);
        }
        match (self.value(register), self.facts(register).constant) {
            (Some(Value::Vector(halves)), _) => halves,
            (Some(Value::Scalar(scalar)), _) => self.broadcast(width, scalar),
            (Some(Value::Mask(mask)), _) => {
                let [ones, _] = self.everywhere(W8, 1);
                [self.out.make(Bank::Vector, |to| VMOV.on(to, ones).zeroing(mask)).into(); 2]
            }
            (None, Some(bits)) => self.everywhere(width, bits),
            (None, None) if width >= W32 => [self.uniform(register).into(); 2],
            (None, None) => self.load_vector(width, self.uniform(register)),
        }
    }

    /// The lanes in which a byte is not zero.
    pub fn mask(&mut self, register: Register) -> Reg {
        match (self.value(register), self.facts(register).constant) {
            (Some(Value::Mask(mask)), _) => mask,
            (_, Some(bits)) => self.constant_mask(if bits == 0 { 0 } else { u16::MAX }),
            _ => {
                let [bytes, _] = self.vector(register);
                let bytes = self.out.in_register(Bank::Vector, bytes);
                self.out.make(Bank::Mask, |to| VTEST.on(to, bytes).and(bytes))
            }
        }
    }

    pub fn combine_masks(&mut self, op: Opcode, left: Reg, right: Reg) -> Reg {
        self.out.make(Bank::Mask, |to| op.on(to, right).and(left))
    }

    pub fn choose_masks(&mut self, test: Reg, yes: Reg, no: Reg) -> Reg {
        let (yes, no) = (self.combine_masks(KAND, test, yes), self.combine_masks(KANDN, test, no));
        self.combine_masks(KOR, yes, no)
    }

    /// The mask for each half of a value.
    pub fn mask_halves(&mut self, width: Width, mask: Reg) -> [Reg; 2] {
        match width {
            W64 => [mask, self.out.make(Bank::Mask, |to| KSHIFTR.on(to, mask).immediate(8))],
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
        self.by_half([from], |this, [from]| this.out.unary(Bank::Vector, op, from).into())
    }

    pub fn binary(&mut self, op: Opcode, left: Halves, right: Halves) -> Halves {
        self.by_half([left, right], |this, [left, right]| {
            let left = this.out.in_register(Bank::Vector, left);
            this.out.make(Bank::Vector, |to| op.on(to, right).and(left)).into()
        })
    }

    /// A mask for each half.
    pub fn compare_halves(&mut self, op: Opcode, predicate: i32, args: [Halves; 2]) -> [Reg; 2] {
        self.by_half(args, |this, [left, right]| {
            let left = this.out.in_register(Bank::Vector, left);
            this.out.make(Bank::Mask, |to| op.on(to, right).and(left).immediate(predicate))
        })
    }

    pub fn compare(&mut self, op: Opcode, width: Width, predicate: i32, args: [Halves; 2]) -> Reg {
        let [low, high] = self.compare_halves(op, predicate, args);
        if width == W64 { self.combine_masks(KUNPACK, high, low) } else { low }
    }

    pub fn blend(&mut self, width: Width, masks: [Reg; 2], yes: Halves, no: Halves) -> Halves {
        self.by_half([masks.map(Rm::Reg), yes, no], |this, [mask, yes, no]| {
            let (mask, no) =
                (this.out.in_register(Bank::Mask, mask), this.out.in_register(Bank::Vector, no));
            this.out
                .make(Bank::Vector, |to| VBLEND.of(width).on(to, yes).and(no).under(mask))
                .into()
        })
    }

    /// Clears the bits of each lane that lie beyond a narrow width.
    pub fn trim(&mut self, width: Width, value: Halves) -> Halves {
        if width >= W32 {
            return value;
        }
        let kept = self.everywhere(W32, width.mask());
        self.binary(VAND, value, kept)
    }

    pub fn load_vector(&mut self, width: Width, from: Mem) -> Halves {
        let high = if width == W64 { from.plus(VECTOR_BYTES) } else { from };
        self.unary(vload(width), [from.into(), high.into()])
    }

    /// One element, in all lanes.
    pub fn load_everywhere(&mut self, width: Width, from: Mem) -> Rm {
        if width >= W32 {
            return self.out.unary(Bank::Vector, vbroadcast(width), from).into();
        }
        let scalar = self.out.unary(Bank::General, zero_extend(width), from);
        self.broadcast(width, scalar)[0]
    }

    pub fn store_vector(&mut self, width: Width, to: Mem, value: Halves, mask: Option<Reg>) {
        let masks = mask.map(|mask| self.mask_halves(width, mask));
        for half in 0..halves(width) {
            let value = self.out.in_register(Bank::Vector, value[half]);
            let store = vstore(width).on(value, to.plus(half * VECTOR_BYTES));
            self.out.push(masks.map_or(store, |masks| store.under(masks[half])));
        }
    }

    /// Registers for a value that is written in several places.
    pub fn variable(&mut self, register: Register) -> Value {
        let (facts, class) = (self.facts(register), self.draft[register].class);
        if let Some(value) = self.value(register) {
            return value;
        }
        let value = match class {
            Class::Row if !facts.is_float => Value::Scalar(self.out.fresh(Bank::General)),
            Class::Lane if facts.is_boolean => Value::Mask(self.out.fresh(Bank::Mask)),
            Class::Lane if self.width(register) == W64 => {
                Value::Vector([(); 2].map(|()| self.out.fresh(Bank::Vector).into()))
            }
            _ => Value::Vector([self.out.fresh(Bank::Vector).into(); 2]),
        };
        *self.values[register.offset as usize].insert(value)
    }

    /// Writes all of a variable, or the lanes in `mask`.
    pub fn assign(&mut self, width: Width, to: Halves, from: Halves, mask: Option<Reg>) {
        let masks = mask.map(|mask| self.mask_halves(width, mask));
        for half in 0..1 + usize::from(to[0] != to[1]) {
            let copy = VMOV.of(width).on(self.out.in_register(Bank::Vector, to[half]), from[half]);
            self.out.push(masks.map_or(copy, |masks| copy.merging(masks[half])));
        }
    }

    /// A move, of the lanes in `mask` if other lanes need theirs spared.
    pub fn transfer(&mut self, step: &Step, mask: Option<Reg>) {
        let (result, from, width) = (step.operands.result, step.operands.args[0], step.width);
        let is_lanes = self.draft[result].class == Class::Lane;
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
                let value = self.spread(from, if is_lanes { step.stride } else { 0 });
                self.assign(width, to, value, mask);
            }
        }
    }
}

pub fn halves(width: Width) -> usize {
    1 + usize::from(width == W64)
}
