//! Instructions on floats, and conversions. The short types are computed in a wider one.

use zemock_xe::isa::*;

use super::Result;
use super::emit::{Emitter, by_float, by_word};
use super::operands::top_bit;
use super::value::{Class, DOUBLE, Kind, SINGLE, Value};
use crate::ops::flags::{self, Compare, IsHard, Unordered};
use crate::ops::float::*;
use crate::ops::integer::{And, ShiftLeft, ShiftRight, Xor};
use crate::registers::{Mask, Slot};

const HALF_INFINITY: u64 = 0x7c00;
const SINGLE_INFINITY: u64 = 0x7f80_0000;
/// The bits of a float's fraction that a half lacks, as does TF32.
const EXTRA_BITS: u64 = 13;

impl Emitter<'_> {
    pub fn read_float(&mut self, source: &Operand, bytes: usize) -> Result<Slot> {
        let own = source.ty.bytes().max(4);
        let mut value = self.read_bits(source, own)?;
        let mut shift = |value, bits| {
            let bits = self.constant(bits);
            self.compute::<ShiftLeft<u32>>(&[value, bits], &[31])
        };
        match source.ty {
            Type::BFloat => value = shift(value, 16),
            Type::BFloat8 => value = shift(value, 8),
            _ => {}
        }
        if matches!(source.ty, Type::Half | Type::BFloat8) {
            value = self.compute::<FromHalf>(&[value], &[]);
        }
        if own < bytes {
            value = self.compute::<Widen>(&[value], &[]);
        }
        if source.absolute {
            let magnitude = self.constant(top_bit(bytes) - 1);
            value = by_word!(bytes, T => self.compute::<And<T>>(&[value, magnitude], &[]));
        }
        if source.negate {
            let sign = self.constant(top_bit(bytes));
            value = by_word!(bytes, T => self.compute::<Xor<T>>(&[value, sign], &[]));
        }
        Ok(value)
    }

    fn one(&mut self, bytes: usize) -> Slot {
        self.constant(if bytes == 4 { 1f32.to_bits().into() } else { 1f64.to_bits() })
    }

    pub fn float_instruction(&mut self, sources: &[Operand], destination: &Operand) -> Result {
        use Opcode::*;
        let opcode = self.instruction.opcode;
        if opcode == Srnd {
            return self.round_stochastically(sources, destination);
        }
        let mut sources = sources.to_vec();
        if opcode == Mac {
            let ty = if destination.ty == Type::BFloat { Type::Float } else { destination.ty };
            sources.insert(0, self.implicit_accumulator(destination, ty));
        }
        let is_fused = matches!(opcode, Mad | Madm | Mac);
        // In single precision, a fused result for a half would be rounded twice.
        let kind = match self.exact_kind(&sources)? {
            _ if is_fused && destination.ty == Type::Half => DOUBLE,
            kind => kind,
        };
        // A negated term, or factor, is subtracted.
        if opcode == Add && sources[0].negate {
            sources.swap(0, 1);
        }
        let subtracts = (is_fused || opcode == Add)
            && sources[1..].iter_mut().fold(false, |odd, it| odd != std::mem::take(&mut it.negate));
        let values =
            sources.iter().map(|it| self.read_float(it, kind.bytes)).collect::<Result<Vec<_>>>()?;
        let result = by_float!(kind.bytes, T => match (opcode, self.instruction.detail) {
            (_, Detail::Math(function)) => self.math(function, kind.bytes, &values)?,
            (Add, _) if subtracts => self.compute::<Subtract<T>>(&values, &[]),
            (Add, _) => self.compute::<crate::ops::float::Add<T>>(&values, &[]),
            (Mul, _) => self.compute::<Multiply<T>>(&values, &[]),
            _ if is_fused && subtracts => self.compute::<MultiplySubtract<T>>(&values, &[]),
            _ if is_fused => self.compute::<MultiplyAdd<T>>(&values, &[]),
            (Sel, _) if self.takes_minimum()? => self.compute::<Minimum<T>>(&values, &[]),
            (Sel, _) => self.compute::<Maximum<T>>(&values, &[]),
            (Frc, _) => self.compute::<Fraction<T>>(&values, &[]),
            (Rndu, _) => self.compute::<RoundUp<T>>(&values, &[]),
            (Rndd, _) => self.compute::<RoundDown<T>>(&values, &[]),
            (Rnde, _) => self.compute::<RoundToEven<T>>(&values, &[]),
            (Rndz, _) => self.compute::<RoundToZero<T>>(&values, &[]),
            _ => return Err("floats as sources".into()),
        });
        self.finish(kind.with(result), destination)
    }

    /// A card's results are approximations. These are within an ulp or so of the true ones.
    fn math(&mut self, function: MathFunction, bytes: usize, values: &[Slot]) -> Result<Slot> {
        use MathFunction::*;
        let (one, last) = (self.one(bytes), values[values.len() - 1]);
        Ok(by_float!(bytes, T => match function {
            Inv => self.compute::<Divide<T>>(&[one, last], &[]),
            Sqrt => self.compute::<SquareRoot<T>>(values, &[]),
            Rsqrt => {
                let root = self.compute::<SquareRoot<T>>(values, &[]);
                self.compute::<Divide<T>>(&[one, root], &[])
            }
            // The flag says in which channels the result is final. The others get a reciprocal.
            Invm => {
                self.write::<Compare<IsHard<T>>>(self.flag(), values, &[]);
                let dividend = self.choose(Mask::Condition, bytes, [values[0], one]);
                self.compute::<Divide<T>>(&[dividend, last], &[])
            }
            Rsqrtm => {
                let root = self.compute::<SquareRoot<T>>(values, &[]);
                let reciprocal = self.compute::<Divide<T>>(&[one, root], &[]);
                self.write::<Compare<IsHard<T>>>(self.flag(), &[last, root], &[]);
                self.choose(Mask::Condition, bytes, [root, reciprocal])
            }
            _ if bytes == 8 => return Err("doubles as sources".into()),
            Log => self.compute::<Log2>(values, &[]),
            Exp => self.compute::<Exp2>(values, &[]),
            Sin => self.compute::<Sine<false>>(values, &[]),
            Cos => self.compute::<Sine<true>>(values, &[]),
        }))
    }

    /// The second source is noise, which is added to the bits that are cut off.
    fn round_stochastically(&mut self, sources: &[Operand], destination: &Operand) -> Result {
        let values = [self.read_bits(&sources[0], 4)?, self.read_bits(&sources[1], 4)?];
        match (sources[0].ty, destination.ty) {
            (Type::Float, Type::Half) => {
                let cut = self.compute::<DropBits>(&values, &[EXTRA_BITS, SINGLE_INFINITY, 1]);
                self.write_float(SINGLE.with(cut), destination)
            }
            (Type::Half, Type::BFloat8 | Type::U8) => self.write_bfloat8(values, true, destination),
            _ => Err("types that it does not convert".into()),
        }
    }

    /// From the bits of halves.
    fn write_bfloat8(
        &mut self,
        values: [Slot; 2],
        uses_noise: bool,
        destination: &Operand,
    ) -> Result {
        let cut = self.compute::<DropBits>(&values, &[8, HALF_INFINITY, uses_noise.into()]);
        let eight = self.constant(8);
        let byte = self.compute::<ShiftRight<u32>>(&[cut, eight], &[31]);
        self.write_bits(byte, 4, destination)
    }

    /// The result is a double or a float if the type is one. For a shorter type it is still to be rounded.
    pub fn convert_to_float(&mut self, Value { slot, kind: from }: Value, ty: Type) -> Value {
        let to = match (ty, from.class) {
            (Type::Half, Class::Float) => from,
            (Type::Double | Type::Half, _) => DOUBLE,
            _ => SINGLE,
        };
        let mut slot = by_float!(to.bytes, T => match (from.class, from.bytes) {
            (Class::Signed, 4) => self.compute::<FromInteger<i32, T>>(&[slot], &[]),
            (Class::Signed, _) => self.compute::<FromInteger<i64, T>>(&[slot], &[]),
            (Class::Unsigned, 4) => self.compute::<FromInteger<u32, T>>(&[slot], &[]),
            (Class::Unsigned, _) => self.compute::<FromInteger<u64, T>>(&[slot], &[]),
            _ if from == to => slot,
            (Class::Float, 4) => self.compute::<Widen>(&[slot], &[]),
            (Class::Float, _) => self.compute::<Narrow>(&[slot], &[]),
        });
        if self.instruction.saturate {
            slot = by_float!(to.bytes, T => self.compute::<Saturate<T>>(&[slot], &[]));
        }
        to.with(slot)
    }

    pub fn write_float(&mut self, Value { slot, kind }: Value, destination: &Operand) -> Result {
        let (bits, bytes) = match destination.ty {
            Type::Half | Type::BFloat8 => {
                (by_float!(kind.bytes, T => self.compute::<ToHalf<T>>(&[slot], &[])), 4)
            }
            Type::BFloat => (self.compute::<ToBFloat>(&[slot], &[]), 4),
            Type::Tf32 => {
                (self.compute::<DropBits>(&[slot, slot], &[EXTRA_BITS, SINGLE_INFINITY]), 4)
            }
            _ => (slot, kind.bytes),
        };
        match destination.ty {
            Type::BFloat8 => self.write_bfloat8([bits, bits], false, destination),
            _ => self.write_bits(bits, bytes, destination),
        }
    }

    /// To a type that holds all the values of `ty`.
    pub fn float_to_integer(&mut self, Value { slot, kind }: Value, ty: Type) -> Value {
        let (slot, class) = by_float!(kind.bytes, T => match ty {
            Type::U64 => (self.compute::<ToInteger<T, u64>>(&[slot], &[]), Class::Unsigned),
            Type::I64 => (self.compute::<ToInteger<T, i64>>(&[slot], &[]), Class::Signed),
            Type::U32 => (self.compute::<ToInteger<T, u32>>(&[slot], &[]), Class::Unsigned),
            _ => (self.compute::<ToInteger<T, i32>>(&[slot], &[]), Class::Signed),
        });
        Kind { bytes: ty.bytes().max(4), class }.with(slot)
    }

    pub fn compare_floats(
        &mut self,
        condition: Condition,
        bytes: usize,
        [a, b]: [Slot; 2],
        flag: usize,
    ) -> Result {
        use flags::{Equal, Less, LessOrEqual};
        by_float!(bytes, T => match condition {
            Condition::Equal => self.write::<Compare<Equal<T>>>(flag, &[a, b], &[]),
            Condition::NotEqual => self.write::<Compare<Equal<T>>>(flag, &[a, b], &[0, u64::MAX]),
            Condition::Less => self.write::<Compare<Less<T>>>(flag, &[a, b], &[]),
            Condition::Greater => self.write::<Compare<Less<T>>>(flag, &[b, a], &[]),
            Condition::LessOrEqual => self.write::<Compare<LessOrEqual<T>>>(flag, &[a, b], &[]),
            Condition::GreaterOrEqual => self.write::<Compare<LessOrEqual<T>>>(flag, &[b, a], &[]),
            Condition::Unordered => self.write::<Compare<Unordered<T>>>(flag, &[a, b], &[]),
            Condition::Overflow | Condition::EarlyOut => return Err("a condition that floats lack".into()),
        });
        Ok(())
    }

    /// `cmpn` serves minimum and maximum: an order also holds if the second value is a NaN.
    pub fn compare_numbers(
        &mut self,
        condition: Condition,
        bytes: usize,
        [a, b]: [Slot; 2],
    ) -> Result {
        let (no_flag, one, zero) = (self.temporary(), self.one(bytes), self.constant(0));
        let ordered = match condition {
            Condition::Less | Condition::LessOrEqual => [zero, one],
            Condition::Greater | Condition::GreaterOrEqual => [one, zero],
            _ => [zero, zero],
        };
        self.compare_floats(Condition::Unordered, bytes, [b, b], no_flag)?;
        let values =
            [[ordered[0], a], [ordered[1], b]].map(|it| self.choose(Mask::Condition, bytes, it));
        self.compare_floats(condition, bytes, values, self.flag())
    }
}
