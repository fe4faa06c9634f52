//! Arithmetic, comparisons and logic, on the widths that the IR has.

use spirv::Op;
use zemock_ir::ops::{Func, Number, Std, Width};
use zemock_ir::{Function, Value, Values};

use super::layout::regroup;
use super::{Expression, Lowering, one};
use crate::error::{Result, invalid};
use crate::opcodes::{binary, comparison};

pub fn negate(f: &mut Function, value: Value) -> Value {
    f.with_constant(Func::Xor, value, f[value].width.sign_bit())
}

pub fn float_constant(f: &mut Function, width: Width, value: f64) -> Value {
    let double = f.constant(Width::W64, value.to_bits());
    f.pure(Func::Convert(Number::Float, Number::Float), width, &[double])
}

pub fn reduce(f: &mut Function, func: Func, values: &[Value]) -> Result<Value> {
    let total = values.iter().copied().reduce(|total, value| f.apply(func, [total, value]));
    total.map_or_else(|| invalid("an operand is not a vector"), Ok)
}

impl<'a> Lowering<'a> {
    pub(super) fn arithmetic(&mut self, e: Expression<'a>) -> Result<Option<Values>> {
        if let Some(func) = binary(e.op) {
            return self.zip(e.args.words()?, |f, args| apply_binary(f, e, func, args)).map(Some);
        }
        if let Some((func, swapped, inverted)) = comparison(e.op) {
            let compare = |f: &mut Function, args: [Value; 2]| {
                let result =
                    f.compare(func, args[usize::from(swapped)], args[usize::from(!swapped)]);
                if inverted { f.not(result) } else { result }
            };
            return self.zip(e.args.words()?, compare).map(Some);
        }
        let mut unary = |each: &dyn Fn(&mut Function, Value) -> Value| {
            self.zip(e.args.words()?, |f, [value]| each(f, value))
        };
        Ok(Some(match e.op {
            Op::SNegate => unary(&|f, a| f.with_constant(Func::Mul, a, u64::MAX))?,
            Op::FNegate => unary(&negate)?,
            Op::Not => unary(&|f, a| f.with_constant(Func::Xor, a, u64::MAX))?,
            Op::LogicalNot => unary(&Function::not)?,
            Op::BitReverse => unary(&|f, a| f.apply(Func::BitReverse, [a]))?,
            Op::BitCount => {
                let width = e.ty.width()?;
                unary(&|f, a| {
                    let count = f.apply(Func::Std(Std::popcount), [a]);
                    f.resize(count, width)
                })?
            }
            Op::UCountLeadingZerosINTEL => unary(&|f, a| f.apply(Func::Std(Std::clz), [a]))?,
            Op::UCountTrailingZerosINTEL => unary(&|f, a| f.apply(Func::Std(Std::ctz), [a]))?,
            Op::IsNan | Op::IsInf | Op::IsFinite | Op::IsNormal | Op::SignBitSet => {
                unary(&|f, a| classify(f, e.op, a))?
            }
            Op::Select => self.zip(e.args.words()?, |f, [test, a, b]| f.select(test, a, b))?,
            Op::FmaKHR => {
                self.zip::<3>(e.args.words()?, |f, args| f.apply(Func::Std(Std::fma), args))?
            }
            Op::Any | Op::All => {
                let parts = self.parts(e.args.word(0)?)?;
                one(reduce(
                    &mut self.f,
                    if e.op == Op::Any { Func::Or } else { Func::And },
                    &parts,
                )?)
            }
            Op::Dot => {
                let products =
                    self.zip::<2>(e.args.words()?, |f, args| f.apply(Func::FMul, args))?;
                one(reduce(&mut self.f, Func::FAdd, &products)?)
            }
            Op::BitFieldInsert => {
                self.zip(e.args.words()?, |f, [base, insert, offset, count]| {
                    let [offset, count] = [offset, count].map(|n| f.resize(n, f[base].width));
                    let ones = f.constant(f[base].width, u64::MAX);
                    let mask = keep_low(f, ones, count, Func::LShr);
                    let [mask, insert] = [mask, insert].map(|n| f.apply(Func::Shl, [n, offset]));
                    bit_select(f, base, insert, mask)
                })?
            }
            Op::BitFieldSExtract | Op::BitFieldUExtract => {
                let shift = if e.op == Op::BitFieldSExtract { Func::AShr } else { Func::LShr };
                self.zip(e.args.words()?, |f, [base, offset, count]| {
                    let [offset, count] = [offset, count].map(|n| f.resize(n, f[base].width));
                    let field = f.apply(Func::LShr, [base, offset]);
                    keep_low(f, field, count, shift)
                })?
            }
            Op::SDot | Op::UDot | Op::SUDot | Op::SDotAccSat | Op::UDotAccSat | Op::SUDotAccSat => {
                one(self.integer_dot(e)?)
            }
            _ => return Ok(None),
        }))
    }

    fn integer_dot(&mut self, e: Expression) -> Result<Value> {
        let signed = match e.op {
            Op::SDot | Op::SDotAccSat => [true, true],
            Op::UDot | Op::UDotAccSat => [false, false],
            _ => [true, false],
        };
        let width = e.ty.width()?;
        let mut vectors = [Values::new(), Values::new()];
        for (index, vector) in vectors.iter_mut().enumerate() {
            let mut parts = self.parts(e.args.word(index)?)?;
            if parts.len() == 1 {
                parts = regroup(&mut self.f, parts, Width::W8);
            }
            let extend = if signed[index] { Function::resize_signed } else { Function::resize };
            vector.extend(parts.into_iter().map(|part| extend(&mut self.f, part, width)));
        }
        let pairs = vectors[0].iter().zip(&vectors[1]);
        let products: Values = pairs.map(|(&a, &b)| self.f.apply(Func::Mul, [a, b])).collect();
        let sum = reduce(&mut self.f, Func::Add, &products)?;
        let add = match e.op {
            Op::SDotAccSat | Op::SUDotAccSat => Std::s_add_sat,
            Op::UDotAccSat => Std::u_add_sat,
            _ => return Ok(sum),
        };
        let accumulator = self.scalar(e.args.word(2)?)?;
        Ok(self.f.apply(Func::Std(add), [sum, accumulator]))
    }
}

fn apply_binary(f: &mut Function, e: Expression, func: Func, [a, mut b]: [Value; 2]) -> Value {
    if matches!(func, Func::Shl | Func::LShr | Func::AShr) {
        b = f.resize(b, f[a].width);
    }
    let mut result = f.apply(func, [a, b]);
    if matches!(e.op, Op::SMod | Op::FMod) {
        // A modulus has the sign of the divisor, where a remainder has that of the dividend.
        let (differs, add) = match e.op {
            Op::SMod => (Func::Ne, Func::Add),
            _ => (Func::FNe, Func::FAdd),
        };
        let signs = f.apply(Func::Xor, [result, b]);
        let tests = [(Func::SLt, signs), (differs, result)];
        let tests = tests.map(|(func, value)| f.compare_constant(func, value, 0));
        let (wrong, moved) = (f.apply(Func::And, tests), f.apply(add, [result, b]));
        result = f.select(wrong, moved, result);
    }
    result
}

/// The low `count` bits of `value`, extended in the manner of a right shift.
pub fn keep_low(f: &mut Function, value: Value, count: Value, shift: Func) -> Value {
    let width = f[value].width;
    let (all, zero) = (f.constant(width, width.bits()), f.constant(width, 0));
    let spare = f.apply(Func::Sub, [all, count]);
    let high = f.apply(Func::Shl, [value, spare]);
    let (kept, none) = (f.apply(shift, [high, spare]), f.compare(Func::Eq, count, zero));
    f.select(none, zero, kept)
}

/// The bits of `b` where `mask` is set, and elsewhere those of `a`.
pub fn bit_select(f: &mut Function, a: Value, b: Value, mask: Value) -> Value {
    let different = f.apply(Func::Xor, [a, b]);
    let flipped = f.apply(Func::And, [different, mask]);
    f.apply(Func::Xor, [a, flipped])
}

pub fn classify(f: &mut Function, op: Op, value: Value) -> Value {
    let width = f[value].width;
    let magnitude = f.with_constant(Func::And, value, !width.sign_bit());
    let infinity = float_constant(f, width, f64::INFINITY);
    match op {
        Op::IsNan => f.compare(Func::ULt, infinity, magnitude),
        Op::IsInf => f.compare(Func::Eq, magnitude, infinity),
        Op::IsFinite => f.compare(Func::ULt, magnitude, infinity),
        Op::IsNormal => {
            let exponent = f.apply(Func::And, [value, infinity]);
            let tests = [
                f.compare_constant(Func::Ne, exponent, 0),
                f.compare(Func::Ne, exponent, infinity),
            ];
            f.apply(Func::And, tests)
        }
        _ => f.compare_constant(Func::SLt, value, 0),
    }
}
