//! Instructions on integers.
//!
//! The hardware computes with more bits than any operand has, and then truncates or saturates. Most
//! results have the same low bits in a type as wide as the destination. The others are computed in one
//! that holds all the values of the sources.

use zemock_xe::isa::*;

use super::Result;
use super::emit::{Emitter, by_word};
use super::operands::{immediate_value, ones, top_bit};
use super::value::{Class, Kind, LONG, Value, WORD};
use crate::ops::flags::{Below, Compare, Same};
use crate::ops::integer::*;
use crate::registers::Slot;

/// The least and the greatest value of a type.
fn limits(ty: Type) -> (i128, i128) {
    let most = i128::from(ones(ty.bytes()));
    if ty.is_signed() { (-(most / 2) - 1, most / 2) } else { (0, most) }
}

fn range(source: &Operand) -> (i128, i128) {
    let (least, most) = match (source.place, source.ty) {
        (Place::Immediate(bits), Type::I16 | Type::I32 | Type::I64) => {
            let value = (immediate_value(bits, source.ty, 0) as i64).into();
            (value, value)
        }
        (Place::Immediate(bits), Type::U16 | Type::U32 | Type::U64) => (bits.into(), bits.into()),
        _ => limits(source.ty),
    };
    let (least, most) = if source.absolute { (0, most.max(-least)) } else { (least, most) };
    if source.negate { (-most, -least) } else { (least, most) }
}

/// The narrowest type that holds all the values of some sources, or else the nearest to that.
pub fn exact_kind(sources: &[Operand]) -> Kind {
    let fit = |ty| {
        let (least, most) = limits(ty);
        sources.iter().map(range).all(|(low, high)| least <= low && high <= most)
    };
    if fit(Type::I32) {
        Kind { class: Class::Signed, ..WORD }
    } else if fit(Type::U32) {
        WORD
    } else if !fit(Type::I64) && sources.iter().any(|it| it.ty == Type::U64 && !it.negate) {
        Kind { class: Class::Unsigned, ..LONG }
    } else {
        LONG
    }
}

/// The top bit of a type, if that is a sign.
fn sign_of(ty: Type, bytes: usize) -> u64 {
    if ty.is_signed() { top_bit(bytes) } else { 0 }
}

pub fn may_be_negative(source: &Operand) -> bool {
    range(source).0 < 0
}

impl Emitter<'_> {
    pub fn read_integer(&mut self, source: &Operand, bytes: usize) -> Result<Slot> {
        let mut value = self.read_bits(source, bytes)?;
        if source.absolute && source.ty.is_signed() {
            value = by_word!(bytes, T => self.compute::<Absolute<T>>(&[value], &[]));
        }
        if source.negate && self.instruction.opcode.is_logical() {
            let all = self.constant(u64::MAX);
            value = by_word!(bytes, T => self.compute::<Xor<T>>(&[value, all], &[]));
        } else if source.negate {
            let zero = self.constant(0);
            value = by_word!(bytes, T => self.compute::<Subtract<T>>(&[zero, value], &[]));
        }
        Ok(value)
    }

    pub fn read_all(&mut self, sources: &[Operand], bytes: usize) -> Result<Vec<Slot>> {
        sources.iter().map(|source| self.read_integer(source, bytes)).collect()
    }

    pub fn integer_instruction(&mut self, sources: &[Operand], destination: &Operand) -> Result {
        use Opcode::*;
        if sources.iter().any(|it| it.ty.is_float()) {
            return Err("both integers and floats as sources".into());
        }
        let result = match self.instruction.opcode {
            Add | Add3 | Avg | Mul | Mad | Mac | Not | And | Or | Xor => {
                self.sum_or_product(sources, destination)?
            }
            Shl | Shr | Asr | Rol | Ror => self.shift(sources, destination)?,
            Sel => {
                let kind = self.kind_to_pass(sources, destination)?;
                let (values, sign) = (self.read_all(sources, kind.bytes)?, [kind.sign()]);
                kind.with(match self.takes_minimum()? {
                    true => by_word!(kind.bytes, T => self.compute::<Minimum<T>>(&values, &sign)),
                    false => by_word!(kind.bytes, T => self.compute::<Maximum<T>>(&values, &sign)),
                })
            }
            Cbit | Fbl | Lzd if sources[0].ty.bytes() < 8 && destination.ty.bytes() == 8 => {
                let count = self.bit_instruction(sources, destination)?;
                LONG.with(self.extract(count.slot, WORD.bytes, 0, Type::U32, LONG.bytes))
            }
            _ if sources.iter().chain([destination]).any(|it| it.ty.bytes() == 8) => {
                return Err("operands of 64 bits".into());
            }
            Mach | Macl | Addc | Subb => return self.with_accumulator(sources, destination),
            Dp4a => self.dot_product(sources)?,
            _ => self.bit_instruction(sources, destination)?,
        };
        self.finish(result, destination)
    }

    /// Of a `sel` with a condition.
    pub fn takes_minimum(&self) -> Result<bool> {
        match self.instruction.condition {
            Some(Condition::Less | Condition::LessOrEqual) => Ok(true),
            Some(Condition::Greater | Condition::GreaterOrEqual) => Ok(false),
            _ => Err("a condition that is no order".into()),
        }
    }

    /// Whether the low bits of the result are all that counts.
    fn only_truncates(&self, destination: &Operand) -> bool {
        !self.instruction.saturate
            && !destination.ty.is_float()
            && self.instruction.condition != Some(Condition::Overflow)
    }

    fn sum_or_product(&mut self, sources: &[Operand], destination: &Operand) -> Result<Value> {
        let opcode = self.instruction.opcode;
        let has_long_source = sources.iter().any(|it| it.ty.bytes() == 8);
        let is_exact = !self.only_truncates(destination) || opcode == Opcode::Avg;
        let needs_sign = |it: &Operand| it.absolute && it.ty.bytes() == 8;
        let mut kind =
            match is_exact || destination.ty.bytes() == 8 || sources.iter().any(needs_sign) {
                true => LONG,
                false => WORD,
            };
        let bytes = kind.bytes;
        if is_exact && has_long_source {
            if opcode != Opcode::Add || !self.instruction.saturate {
                return Err("a result of more than 64 bits".into());
            }
            kind = exact_kind(sources);
            let values = self.read_all(sources, bytes)?;
            return Ok(
                Kind { bytes, ..kind }.with(self.compute::<SaturatingAdd>(&values, &[kind.sign()]))
            );
        }
        // Only a product of two words without signs can have 64 bits.
        if opcode == Opcode::Mul && !sources.iter().any(may_be_negative) {
            kind.class = Class::Unsigned;
        }
        let negated = sources.iter().position(|it| it.negate).filter(|_| opcode == Opcode::Add);
        let values = match (negated, opcode) {
            (Some(at), _) => {
                self.read_all(&[sources[1 - at], Operand { negate: false, ..sources[at] }], bytes)?
            }
            (_, Opcode::Mac) => {
                let sum = self.implicit_accumulator(destination, destination.ty);
                self.read_all(&[sum, sources[0], sources[1]], bytes)?
            }
            (_, Opcode::Not) => {
                vec![self.read_integer(&sources[0], bytes)?, self.constant(u64::MAX)]
            }
            _ => self.read_all(sources, bytes)?,
        };
        Ok(kind.with(by_word!(bytes, T => match opcode {
            Opcode::Add if negated.is_some() => self.compute::<Subtract<T>>(&values, &[]),
            Opcode::Add => self.compute::<Add<T>>(&values, &[]),
            Opcode::Add3 => self.compute::<Add3<T>>(&values, &[]),
            Opcode::Mul => self.compute::<Multiply<T>>(&values, &[]),
            Opcode::Mad | Opcode::Mac => self.compute::<MultiplyAdd<T>>(&values, &[]),
            Opcode::And => self.compute::<And<T>>(&values, &[]),
            Opcode::Or => self.compute::<Or<T>>(&values, &[]),
            Opcode::Avg => {
                let one = self.constant(1);
                let sum = self.compute::<Add3<T>>(&[values[0], values[1], one], &[]);
                self.compute::<ShiftArithmetic<T>>(&[sum, one], &[1])
            }
            _ => self.compute::<Xor<T>>(&values, &[]),
        })))
    }

    fn shift(&mut self, sources: &[Operand], destination: &Operand) -> Result<Value> {
        let (opcode, mut shifted) = (self.instruction.opcode, sources[0]);
        // A logical shift takes the bits as they are, though the hardware has no arithmetic on bytes.
        if matches!(opcode, Opcode::Shr | Opcode::Rol | Opcode::Ror) && !shifted.is_modified() {
            shifted.ty = match shifted.ty {
                Type::I16 if opcode != Opcode::Shr || sources[1].ty.bytes() <= 2 => Type::U16,
                Type::I32 => Type::U32,
                Type::I64 => Type::U64,
                other => other,
            };
        }
        let is_long = shifted.ty.bytes() == 8 || destination.ty.bytes() == 8;
        let limit = [if is_long { 63 } else { 31 }];
        let kind = match opcode {
            Opcode::Shl if !is_long && self.only_truncates(destination) => WORD,
            Opcode::Shl if shifted.ty.bytes() < 8 => LONG,
            _ => self.kind_to_pass(&[shifted], destination)?,
        };
        let bytes = kind.bytes;
        let mut values = self.read_all(&[shifted, sources[1]], bytes)?;
        if matches!(opcode, Opcode::Rol | Opcode::Ror) {
            // Copies of a narrow value fill the word, and so rotate as one.
            let copies = self.constant(u64::MAX / ones(shifted.ty.bytes()));
            values[0] =
                by_word!(bytes, T => self.compute::<Multiply<T>>(&[values[0], copies], &[]));
        }
        Ok(kind.with(by_word!(bytes, T => match opcode {
            Opcode::Shl => self.compute::<ShiftLeft<T>>(&values, &limit),
            Opcode::Asr if kind.class == Class::Signed => self.compute::<ShiftArithmetic<T>>(&values, &limit),
            Opcode::Asr | Opcode::Shr => self.compute::<ShiftRight<T>>(&values, &limit),
            Opcode::Rol => self.compute::<RotateLeft<T>>(&values, &[]),
            _ => {
                let zero = self.constant(0);
                let back = self.compute::<Subtract<T>>(&[zero, values[1]], &[]);
                self.compute::<RotateLeft<T>>(&[values[0], back], &[])
            }
        })))
    }

    fn dot_product(&mut self, sources: &[Operand]) -> Result<Value> {
        let (factors, signs) =
            (self.read_all(&sources[1..], 4)?, [1, 2].map(|i| sign_of(sources[i].ty, 1)));
        let mut dot = self.compute::<DotProduct>(&factors, &signs);
        let kind = if self.instruction.saturate { LONG } else { WORD };
        if kind == LONG {
            dot = self.extract(dot, 4, 0, Type::I32, 8);
        }
        let sum = self.read_integer(&sources[0], kind.bytes)?;
        Ok(kind.with(by_word!(kind.bytes, T => self.compute::<Add<T>>(&[sum, dot], &[]))))
    }

    fn bit_instruction(&mut self, sources: &[Operand], destination: &Operand) -> Result<Value> {
        let mut values = self.read_all(sources, 4)?;
        if self.instruction.opcode == Opcode::Cbit && sources[0].ty.is_signed() {
            let own = self.constant(ones(sources[0].ty.bytes()));
            values[0] = self.compute::<And<u32>>(&[values[0], own], &[]);
        }
        Ok(WORD.with(match (self.instruction.opcode, self.instruction.detail) {
            (_, Detail::TruthTable(table)) => {
                self.compute::<BooleanFunction>(&values, &[table.into()])
            }
            (Opcode::Bfe, _) => self.compute::<ExtractBits>(&values, &[sign_of(destination.ty, 4)]),
            (Opcode::Bfi1, _) => self.compute::<BitMask>(&values, &[]),
            (Opcode::Bfi2, _) => self.compute::<InsertBits>(&values, &[]),
            (Opcode::Bfrev, _) => self.compute::<ReverseBits>(&values, &[]),
            (Opcode::Cbit, _) => self.compute::<CountBits>(&values, &[]),
            (Opcode::Lzd, _) => self.compute::<LeadingZeros>(&values, &[]),
            (Opcode::Fbh, _) => self.compute::<FirstBitHigh>(&values, &[sign_of(sources[0].ty, 4)]),
            (Opcode::Fbl, _) => self.compute::<FirstBitLow>(&values, &[]),
            _ => return Err("integers as sources".into()),
        }))
    }

    /// The result has at least as many bytes as the type. Only the low ones count.
    pub fn convert_to_integer(&mut self, value: Value, ty: Type) -> Value {
        let is_float = value.kind.class == Class::Float;
        let mut value = if is_float { self.float_to_integer(value, ty) } else { value };
        let Kind { bytes, class } = value.kind;
        if self.instruction.saturate || is_float {
            let own = [Type::U32, Type::I32, Type::U64, Type::I64];
            let own =
                limits(own[2 * usize::from(bytes == 8) + usize::from(class == Class::Signed)]);
            let ((least, most), sign) = (limits(ty), [value.kind.sign()]);
            if least > own.0 {
                let limit = self.constant(least as u64);
                value.slot =
                    by_word!(bytes, T => self.compute::<Maximum<T>>(&[value.slot, limit], &sign));
            }
            if most < own.1 {
                let limit = self.constant(most as u64);
                value.slot =
                    by_word!(bytes, T => self.compute::<Minimum<T>>(&[value.slot, limit], &sign));
            }
        }
        value
    }

    /// The value that a destination of this type will hold.
    pub fn as_written(&mut self, value: Value, ty: Type) -> Value {
        let bytes = value.kind.bytes;
        if ty.is_float() {
            return value;
        }
        let slot = if ty.bytes() < bytes {
            self.extract(value.slot, bytes, 0, ty, bytes)
        } else {
            value.slot
        };
        Kind { bytes, class: if ty.is_signed() { Class::Signed } else { Class::Unsigned } }
            .with(slot)
    }

    pub fn test_overflow(&mut self, exact: Value, converted: Value, ty: Type) -> Result {
        if exact.kind.class == Class::Float || exact.kind.bytes <= ty.bytes() {
            return Err("a test for overflow in this type".into());
        }
        let written = self.as_written(converted, ty);
        self.compare_integers(
            Condition::NotEqual,
            exact.kind,
            [exact.slot, written.slot],
            self.flag(),
        )
    }

    pub fn compare_integers(
        &mut self,
        condition: Condition,
        kind: Kind,
        [a, b]: [Slot; 2],
        flag: usize,
    ) -> Result {
        use Condition::*;
        let (values, is_inverted) = match condition {
            Equal | Less => ([a, b], false),
            NotEqual | GreaterOrEqual => ([a, b], true),
            Greater => ([b, a], false),
            LessOrEqual => ([b, a], true),
            Overflow | Unordered | EarlyOut => return Err("a condition that integers lack".into()),
        };
        let parameters = [kind.sign(), u64::from(is_inverted).wrapping_neg()];
        by_word!(kind.bytes, T => match condition {
            Equal | NotEqual => self.write::<Compare<Same<T>>>(flag, &values, &parameters),
            _ => self.write::<Compare<Below<T>>>(flag, &values, &parameters),
        });
        Ok(())
    }
}
