//! Integer operations as LLVM defines them, at every width and for vectors of every length.
//!
//! LLVM's intrinsics come here, and so do SPIR-V's instructions when their integers are not of 8,
//! 16, 32 or 64 bits.

use spirv::{Decoration, Op};
use zemock_ir::ops::{Func, Number, Std, Width};
use zemock_ir::{Function, Value, Values};

use super::arithmetic::negate;
use super::convert::to_float;
use super::integer::{Integer, limb_width};
use super::{Expression, Lowering, Operand};
use crate::error::{Result, invalid, unsupported};
use crate::opcodes::{binary, comparison};
use crate::types::{Kind, Type};
use crate::words::Id;

#[derive(Clone, Copy)]
pub enum Operation {
    /// What the function does on a scalar, for floats too.
    Plain(Func),
    Negate,
    Not,
    /// A remainder with the sign of the divisor.
    Modulus,
    Compare {
        func: Func,
        swapped: bool,
    },
    /// Gives -1, 0 or 1.
    ThreeWay {
        signed: bool,
    },
    Resize {
        signed: bool,
    },
    ToFloat {
        signed: bool,
    },
    FromFloat,
    /// Gives the wrapped result, and whether it differs from the exact one.
    Overflow {
        func: Func,
        signed: bool,
    },
    /// Gives both halves of a product.
    WideProduct {
        signed: bool,
    },
    SaturatingShift {
        signed: bool,
    },
    Funnel {
        is_left: bool,
    },
    SwapBytes,
}

impl Operation {
    fn of(op: Op) -> Option<Self> {
        Some(match op {
            Op::SNegate => Self::Negate,
            Op::Not => Self::Not,
            Op::SMod => Self::Modulus,
            Op::BitReverse => Self::Plain(Func::BitReverse),
            Op::BitCount => Self::Plain(Func::Std(Std::popcount)),
            Op::UCountLeadingZerosINTEL => Self::Plain(Func::Std(Std::clz)),
            Op::UCountTrailingZerosINTEL => Self::Plain(Func::Std(Std::ctz)),
            Op::IAddCarry => Self::Overflow { func: Func::Add, signed: false },
            Op::ISubBorrow => Self::Overflow { func: Func::Sub, signed: false },
            Op::UMulExtended => Self::WideProduct { signed: false },
            Op::SMulExtended => Self::WideProduct { signed: true },
            Op::UConvert | Op::ConvertPtrToU | Op::ConvertUToPtr => Self::Resize { signed: false },
            Op::SConvert => Self::Resize { signed: true },
            Op::ConvertUToF => Self::ToFloat { signed: false },
            Op::ConvertSToF => Self::ToFloat { signed: true },
            Op::ConvertFToU | Op::ConvertFToS => Self::FromFloat,
            Op::Select => Self::Plain(Func::Select),
            Op::LogicalAnd | Op::LogicalOr | Op::LogicalEqual | Op::LogicalNotEqual => return None,
            _ => match comparison(op) {
                Some((func, swapped, _)) => Self::Compare { func, swapped },
                None => Self::Plain(binary(op)?),
            },
        })
    }
}

impl<'a> Lowering<'a> {
    /// The instructions whose integers the IR has no scalar for.
    pub(super) fn any_width(&mut self, e: Expression<'a>) -> Result<Option<Values>> {
        let Some(operation) = Operation::of(e.op) else { return Ok(None) };
        let source = self.operand(e.args.word(0)?)?.ty;
        let is_wide = |ty: &Type| matches!(ty.element().kind, Kind::WideInt { .. });
        let is_ours = match operation {
            Operation::Plain(Func::Select) => is_wide(e.ty),
            Operation::Resize { .. } | Operation::ToFloat { .. } | Operation::FromFloat => {
                is_wide(source) || is_wide(e.ty)
            }
            Operation::WideProduct { .. } | Operation::Overflow { .. } => true,
            _ => source.has_odd_width(),
        };
        if !is_ours {
            return Ok(None);
        }
        let modes = [Decoration::SaturatedConversion, Decoration::FPRoundingMode];
        if let Some(mode) = modes.into_iter().find(|&it| self.module().is_decorated(e.id, it)) {
            return unsupported(format!("{mode:?} on an integer of more than 64 bits"));
        }
        self.apply_to_ids(operation, e.ty, e.args.operands).map(Some)
    }

    pub(super) fn apply_to_ids(&mut self, op: Operation, ty: &Type, ids: &[Id]) -> Result<Values> {
        let operands = ids.iter().map(|&id| self.operand(id)).collect::<Result<Vec<_>>>()?;
        apply(&mut self.f, op, ty, &operands)
    }
}

/// The components of a scalar or vector.
pub fn components(operand: &Operand) -> Result<Vec<Integer>> {
    let (bits, limbs) = (operand.ty.bits()?, operand.ty.element().scalars as usize);
    Ok(operand.parts.chunks(limbs).map(|limbs| Integer { bits, limbs: limbs.into() }).collect())
}

/// Applies an operation to each component. A scalar among vectors is repeated. Where there are two
/// results, `ty` is a struct of both.
pub fn apply(f: &mut Function, op: Operation, ty: &Type, operands: &[Operand]) -> Result<Values> {
    let operands = operands.iter().map(components).collect::<Result<Vec<_>>>()?;
    let count = operands.iter().map(Vec::len).max().unwrap_or(0);
    if operands.iter().any(|operand| operand.len() != count && operand.len() != 1) {
        return invalid("vectors differ in length");
    }
    let bits = match ty.kind {
        Kind::Struct(_) => [ty.member(0)?.0.bits()?, ty.member(1)?.0.bits()?],
        _ => [ty.bits()?; 2],
    };
    let (mut firsts, mut seconds) = (Values::new(), Values::new());
    for index in 0..count {
        let arguments: Vec<_> = operands.iter().map(|it| it[index % it.len()].clone()).collect();
        let (first, second) = match (op, &arguments[..]) {
            (Operation::Overflow { func, signed }, [a, b]) if a.bits == b.bits => {
                let (result, overflows) = with_overflow(f, func, signed, a, b);
                (result, Some(Integer::boolean(overflows)))
            }
            (Operation::WideProduct { signed }, [a, b]) if a.bits == b.bits => {
                (a.multiply(f, b), Some(high_product(f, signed, a, b)))
            }
            _ => (evaluate(f, op, bits[0], &arguments)?, None),
        };
        firsts.extend(first.resize(f, bits[0], false).limbs);
        seconds.extend(second.into_iter().flat_map(|it| it.resize(f, bits[1], false).limbs));
        f.charge(16)?;
    }
    firsts.extend(seconds);
    Ok(firsts)
}

/// An operation with one result, which is to have `bits`.
pub fn evaluate(f: &mut Function, op: Operation, bits: u64, args: &[Integer]) -> Result<Integer> {
    use Operation::*;
    Ok(match (op, args) {
        (Plain(func @ (Func::Shl | Func::LShr | Func::AShr)), [a, count]) => {
            a.shift(f, func, count.limbs[0])
        }
        (Plain(Func::Select), [test, a, b]) if a.bits == b.bits => {
            Integer::select(f, test.limbs[0], a, b)
        }
        _ if args.iter().any(|arg| arg.bits != args[0].bits) => {
            return invalid("the operands differ in width");
        }
        (Plain(func), [first, ..]) if first.is_scalar() => {
            let scalars: Values = args.iter().map(|arg| arg.limbs[0]).collect();
            let result = f.pure(func, first.width(), &scalars);
            Integer::scalar(f, result)
        }
        (Plain(func), _) => plain(f, func, args)?,
        (Negate, [a]) => a.constant(f, 0).sum(f, Func::Sub, a),
        (Not, [a]) => a.constant(f, -1).bitwise(f, Func::Xor, a),
        (Modulus, [a, b]) => {
            // The second remainder undoes the addition where the signs agreed. The sum needs a bit.
            let [a, b] = [a, b].map(|it| it.resize(f, it.bits + 1, true));
            let [_, remainder] = a.divide(f, &b, true);
            let [_, modulus] = remainder.sum(f, Func::Add, &b).divide(f, &b, true);
            modulus
        }
        (Compare { func, swapped }, [a, b]) => {
            let (a, b) = if swapped { (b, a) } else { (a, b) };
            let holds = match func {
                Func::Eq | Func::Ne => a.equals(f, b),
                Func::ULt | Func::SLt => a.is_less(f, b, func == Func::SLt),
                Func::ULe | Func::SLe => b.is_less(f, a, func == Func::SLe),
                _ => return invalid("integers are compared as floats"),
            };
            let is_inverse = matches!(func, Func::Ne | Func::ULe | Func::SLe);
            Integer::boolean(if is_inverse { f.not(holds) } else { holds })
        }
        (ThreeWay { signed }, [a, b]) => {
            let tests = [b.is_less(f, a, signed), a.is_less(f, b, signed)];
            let [more, less] = tests.map(|test| Integer::boolean(test).resize(f, bits, false));
            more.sum(f, Func::Sub, &less)
        }
        (Resize { signed }, [a]) => a.resize(f, bits, signed),
        (ToFloat { signed }, [a]) if a.bits > 64 => wide_to_float(f, a, signed, bits),
        (FromFloat, [a]) if bits > 64 => float_to_wide(f, a.limbs[0], bits),
        (SaturatingShift { signed }, [a, count]) => {
            let shifted = a.shift(f, Func::Shl, count.limbs[0]);
            let back = if signed { Func::AShr } else { Func::LShr };
            let fits = shifted.shift(f, back, count.limbs[0]).equals(f, a);
            let limit = if signed { signed_limit(f, a) } else { a.constant(f, -1) };
            Integer::select(f, fits, &shifted, &limit)
        }
        (Funnel { is_left }, [high, low, count]) => funnel(f, is_left, high, low, count),
        (SwapBytes, [a]) if a.bits.is_multiple_of(8) => {
            (0..a.bits).step_by(8).fold(a.constant(f, 0), |swapped, from| {
                let to = a.bits - 8 - from;
                let func = if to > from { Func::Shl } else { Func::LShr };
                let mask = a.constant(f, 0xff).shift_by(f, Func::Shl, to);
                let byte = a.shift_by(f, func, to.abs_diff(from)).bitwise(f, Func::And, &mask);
                swapped.bitwise(f, Func::Or, &byte)
            })
        }
        _ => return invalid("the operands are wrong for the operation"),
    })
}

/// What a function of the IR would give, if it had integers of this width.
fn plain(f: &mut Function, func: Func, args: &[Integer]) -> Result<Integer> {
    use Std::*;
    Ok(match (func, args) {
        (Func::Add | Func::Sub, [a, b]) => a.sum(f, func, b),
        (Func::Mul, [a, b]) => a.multiply(f, b),
        (Func::And | Func::Or | Func::Xor, [a, b]) => a.bitwise(f, func, b),
        (Func::UDiv | Func::SDiv, [a, b]) => a.divide(f, b, func == Func::SDiv)[0].clone(),
        (Func::URem | Func::SRem, [a, b]) => a.divide(f, b, func == Func::SRem)[1].clone(),
        (Func::BitReverse, [a]) => a.reverse_bits(f),
        (Func::Std(s_abs), [a]) => a.magnitude(f),
        (Func::Std(function @ (clz | ctz | popcount)), [a]) => {
            let count = a.count_bits(f, function);
            Integer::scalar(f, count)
        }
        (Func::Std(function @ (s_min | u_min | s_max | u_max)), [a, b]) => {
            let is_less = a.is_less(f, b, matches!(function, s_min | s_max));
            let (yes, no) = if matches!(function, s_min | u_min) { (a, b) } else { (b, a) };
            Integer::select(f, is_less, yes, no)
        }
        (Func::Std(function @ (s_add_sat | u_add_sat | s_sub_sat | u_sub_sat)), [a, b]) => {
            let (func, signed, limit) = match function {
                u_add_sat => (Func::Add, false, a.constant(f, -1)),
                u_sub_sat => (Func::Sub, false, a.constant(f, 0)),
                s_add_sat => (Func::Add, true, signed_limit(f, a)),
                _ => (Func::Sub, true, signed_limit(f, a)),
            };
            let (result, overflows) = with_overflow(f, func, signed, a, b);
            Integer::select(f, overflows, &limit, &result)
        }
        (_, [a, ..]) => return unsupported(format!("{func:?} on an integer of {} bits", a.bits)),
        _ => return invalid("there are no operands"),
    })
}

/// The least signed number if `a` is negative, and else the greatest.
fn signed_limit(f: &mut Function, a: &Integer) -> Integer {
    let greatest = a.constant(f, -1).shift_by(f, Func::LShr, 1);
    a.shift_by(f, Func::AShr, a.bits - 1).bitwise(f, Func::Xor, &greatest)
}

fn with_overflow(
    f: &mut Function,
    func: Func,
    signed: bool,
    a: &Integer,
    b: &Integer,
) -> (Integer, Value) {
    if func == Func::Mul {
        let (low, high) = (a.multiply(f, b), high_product(f, signed, a, b));
        let extension =
            if signed { low.shift_by(f, Func::AShr, a.bits - 1) } else { a.constant(f, 0) };
        let fits = high.equals(f, &extension);
        return (low, f.not(fits));
    }
    // Adding a negative number, or subtracting a positive one, must give less than there was.
    let result = a.sum(f, func, b);
    let (small, large) = if func == Func::Add { (&result, a) } else { (a, &result) };
    let mut overflows = small.is_less(f, large, signed);
    if signed {
        let is_negative = b.is_negative(f);
        overflows = f.apply(Func::Xor, [overflows, is_negative]);
    }
    (result, overflows)
}

fn high_product(f: &mut Function, signed: bool, a: &Integer, b: &Integer) -> Integer {
    if a.is_scalar() {
        let function = if signed { Std::s_mul_hi } else { Std::u_mul_hi };
        return a.bitwise(f, Func::Std(function), b);
    }
    let [wide_a, wide_b] = [a, b].map(|it| it.resize(f, 2 * a.bits, signed));
    wide_a.multiply(f, &wide_b).shift_by(f, Func::LShr, a.bits).resize(f, a.bits, false)
}

fn funnel(
    f: &mut Function,
    is_left: bool,
    high: &Integer,
    low: &Integer,
    count: &Integer,
) -> Integer {
    // Hosts rotate no narrower vectors, and native code would have to stop for those.
    if matches!(high.bits, 32 | 64) && high.limbs == low.limbs {
        let count =
            if is_left { count.clone() } else { count.constant(f, 0).sum(f, Func::Sub, count) };
        return high.bitwise(f, Func::Std(Std::rotate), &count);
    }
    // The count's remainder by the width, a limb at a time from the top.
    let radix = ((1u128 << 64) % u128::from(count.bits)) as u64;
    let (top, rest) = (count.limbs[count.limbs.len() - 1], &count.limbs[..count.limbs.len() - 1]);
    let count = rest.iter().rev().fold(top, |higher, &limb| {
        let [higher, limb] = [higher, limb].map(|it| f.with_constant(Func::URem, it, count.bits));
        let higher = f.with_constant(Func::Mul, higher, radix);
        f.apply(Func::Add, [higher, limb])
    });
    if is_left { high.funnel(f, true, low, count) } else { low.funnel(f, false, high, count) }
}

/// Converts the 64 leading bits and scales them. The lowest of them stands for all that is cut off,
/// so there is only one rounding.
fn wide_to_float(f: &mut Function, a: &Integer, signed: bool, bits: u64) -> Integer {
    let magnitude = if signed { a.magnitude(f) } else { a.clone() };
    let (zeros, most) = (magnitude.count_bits(f, Std::clz), f.constant(Width::W64, a.bits - 64));
    let scale = f.apply(Func::Std(Std::u_sub_sat), [most, zeros]);
    let leading = magnitude.shift(f, Func::LShr, scale);
    let is_exact = leading.shift(f, Func::Shl, scale).equals(f, &magnitude);
    let sticky = f.with_constant(Func::Or, leading.limbs[0], 1);
    let leading = f.select(is_exact, leading.limbs[0], sticky);
    let width = limb_width(bits);
    let operands =
        [to_float(f, Number::Unsigned, leading, width, None), f.resize(scale, Width::W32)];
    let mut float = f.apply(Func::Std(Std::ldexp), operands);
    if signed {
        let (is_negative, negated) = (a.is_negative(f), negate(f, float));
        float = f.select(is_negative, negated, float);
    }
    Integer::scalar(f, float)
}

/// Truncates towards zero. LLVM leaves the result open if it does not fit.
fn float_to_wide(f: &mut Function, value: Value, bits: u64) -> Integer {
    /// The biased exponent of the doubles from 2^63 up to 2^64.
    const EXPONENT_OF_A_LIMB: u64 = 1023 + 63;
    let double = to_float(f, Number::Float, value, Width::W64, None);
    let magnitude = f.with_constant(Func::And, double, !Width::W64.sign_bit());
    let exponent = f.with_constant(Func::LShr, magnitude, 52);
    let scale = f.with_constant(Func::Std(Std::u_sub_sat), exponent, EXPONENT_OF_A_LIMB);
    let lowering = f.with_constant(Func::Shl, scale, 52);
    let scaled = f.apply(Func::Sub, [magnitude, lowering]);
    let leading = f.apply(Func::Convert(Number::Float, Number::Unsigned), [scaled]);
    let is_negative = f.compare_constant(Func::SLt, double, 0);
    let leading = Integer::scalar(f, leading).resize(f, bits, false);
    leading.shift(f, Func::Shl, scale).negated_if(f, is_negative)
}
