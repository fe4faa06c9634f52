//! Arithmetic on bfloat16 (SPV_KHR_bfloat16 and SPV_INTEL_bfloat16_arithmetic).
//!
//! The IR takes every float of 16 bits for a half. So an instruction that reads bfloat16 as numbers
//! is evaluated on floats, and its result is rounded. One that only moves bits needs nothing.

use spirv::{FPRoundingMode, Op};
use zemock_ir::ops::{Func, Number, Std, Width};
use zemock_ir::{self as ir, AtomicOp, Edge, Function, Value, Values};

use super::arithmetic::classify;
use super::convert::from_bfloat;
use super::{Expression, Lowering, Operand, one};
use crate::error::Result;
use crate::implicit_types::Implicit;
use crate::opcodes::Conversion;
use crate::types::Type;
use crate::words::Id;

const ONE: u64 = 0x3f80;

impl<'a> Lowering<'a> {
    pub(super) fn bfloat(&mut self, e: Expression<'a>) -> Result<Option<Values>> {
        if !self.module().declares_bfloat {
            return Ok(None);
        }
        if let (true, Some(func)) = (e.ty.is_bfloat(), atomic_function(e.op)) {
            return self.bfloat_atomic(func, e).map(Some);
        }
        let Some(ids) = numeric_operands(e) else { return Ok(None) };

        // The same ids stand for floats while the instruction is evaluated.
        let mut shadowed = Vec::new();
        for &id in ids {
            let operand = self.operand(id)?;
            if operand.ty.is_bfloat() {
                let wide = self.widened(operand)?;
                shadowed.push((id, self.frame.values.insert(id, wide)));
            }
        }
        if shadowed.is_empty() && !e.ty.is_bfloat() {
            return Ok(None);
        }
        let result = match e.ty.is_bfloat() {
            true => self.rounded_result(Expression { ty: widened_type(e.ty)?, ..e }),
            false => self.evaluate(e),
        };
        for (id, operand) in shadowed {
            match operand {
                Some(operand) => self.frame.values.insert(id, operand),
                None => self.frame.values.remove(&id),
            };
        }
        result.map(Some)
    }

    /// The same numbers as floats, if they are bfloat16.
    pub(super) fn widened(&mut self, operand: Operand<'a>) -> Result<Operand<'a>> {
        if !operand.ty.is_bfloat() {
            return Ok(operand);
        }
        let parts = operand.parts.iter().map(|&part| from_bfloat(&mut self.f, part)).collect();
        Ok(Operand { ty: widened_type(operand.ty)?, parts })
    }

    /// Evaluates an instruction that has become one on floats, and rounds its results.
    fn rounded_result(&mut self, e: Expression<'a>) -> Result<Values> {
        let parts = match (library_function(e), e.args.rest(2)) {
            (Some(function @ (Std::fract | Std::modf | Std::sincos)), &[x, pointer]) => {
                return self.bfloat_with_stored_result(function, x, pointer);
            }
            // A step to the next float, rounded onwards, is one to the next bfloat16.
            (Some(Std::nextafter), &[from, to]) => {
                return self.zip([from, to], |f, [from, to]| {
                    let next = f.apply(Func::Std(Std::nextafter), [from, to]);
                    let [up, down] = [FPRoundingMode::RTP, FPRoundingMode::RTN]
                        .map(|mode| to_bfloat(f, next, Some(mode)));
                    let rises = f.compare(Func::FLt, from, to);
                    f.select(rises, up, down)
                });
            }
            _ if matches!(e.op, Op::ConvertSToF | Op::ConvertUToF | Op::FConvert) => {
                self.rounded_to_odd(e)?
            }
            _ => self.evaluate(e)?,
        };
        let rounding = self.rounding(e.id);
        Ok(parts.into_iter().map(|part| to_bfloat(&mut self.f, part, rounding)).collect())
    }

    /// A conversion to float that takes the odd neighbour of an inexact result. Rounding that again
    /// gives what rounding only once would.
    fn rounded_to_odd(&mut self, e: Expression<'a>) -> Result<Values> {
        let from = match e.op {
            Op::ConvertSToF => Number::Signed,
            Op::ConvertUToF => Number::Unsigned,
            _ => Number::Float,
        };
        let [down, up] = [FPRoundingMode::RTN, FPRoundingMode::RTP].map(|mode| {
            let conversion =
                Conversion { from, to: Number::Float, rounding: Some(mode), saturated: false };
            self.convert_number(conversion, e.ty, e.args.word(0)?)
        });
        let f = &mut self.f;
        let odd_one = |(down, up)| {
            let last_bit = f.with_constant(Func::And, down, 1);
            let is_even = f.compare_constant(Func::Eq, last_bit, 0);
            f.select(is_even, up, down)
        };
        Ok(down?.into_iter().zip(up?).map(odd_one).collect())
    }

    fn bfloat_with_stored_result(&mut self, function: Std, x: Id, pointer: Id) -> Result<Values> {
        let mut address = self.scalar(pointer)?;
        self.zip([x], |f, [x]| {
            let [result, stored] = [Func::Std(function), Func::Stored(function)].map(|func| {
                let wide = f.apply(func, [x]);
                to_bfloat(f, wide, None)
            });
            f.store_aligned(address, stored);
            address = f.offset(address, Width::W16.bytes());
            if function != Std::fract {
                return result;
            }
            // A fraction stays below one, however it rounds.
            let is_one = f.compare_constant(Func::Eq, result, ONE);
            let below_one = f.constant(Width::W16, ONE - 1);
            f.select(is_one, below_one, result)
        })
    }

    /// A loop around a compare-exchange, whose first guess is zero.
    fn bfloat_atomic(&mut self, func: Func, e: Expression) -> Result<Values> {
        let [pointer, scope, semantics, value] = e.args.words()?;
        let (pointer, value) = (self.scalar(pointer)?, self.sized(value, Width::W16)?);
        let [scope, semantics] = self.ordering([scope, semantics])?;
        let f = &mut self.f;
        let (retry, zero, relaxed) =
            (f.block(), f.constant(Width::W16, 0), f.constant(Width::W32, 0));
        let expected = f.param(retry, Width::W16);
        f.terminate(ir::Terminator::Jump(Edge { target: retry, args: one(zero) }));
        f.current = retry;
        let operands = [expected, value].map(|it| from_bfloat(f, it));
        let new = f.apply(func, operands);
        let operands = [pointer, to_bfloat(f, new, None), expected, scope, semantics, relaxed];
        let found = f.access(ir::Op::Atomic(AtomicOp::CompareExchange), Width::W16, &operands);
        let has_failed = f.compare(Func::Ne, found, expected);
        f.branch_if(has_failed, Edge { target: retry, args: one(found) });
        Ok(one(found))
    }
}

/// Floats of the same number, if a type is of bfloat16.
pub fn widened_type(ty: &Type) -> Result<&Type> {
    if ty.is_bfloat() { Implicit::Float.with_length(ty.scalars) } else { Ok(ty) }
}

/// Rounds a float, by default to the nearest.
pub fn to_bfloat(f: &mut Function, value: Value, rounding: Option<FPRoundingMode>) -> Value {
    let nearest = f.pure(Func::ToBFloat, Width::W16, &[value]);
    let is_negative = f.compare_constant(Func::SLt, value, 0);
    let rounds_away = match rounding {
        None | Some(FPRoundingMode::RTE) => return nearest,
        Some(FPRoundingMode::RTZ) => f.constant(Width::W8, 0),
        Some(FPRoundingMode::RTP) => f.not(is_negative),
        Some(FPRoundingMode::RTN) => is_negative,
    };
    let [lost, kept] = f.halves(value);
    let is_inexact = f.compare_constant(Func::Ne, lost, 0);
    let step = f.apply(Func::And, [is_inexact, rounds_away]);
    let step = f.resize(step, Width::W16);
    let (is_nan, directed) = (classify(f, Op::IsNan, value), f.apply(Func::Add, [kept, step]));
    f.select(is_nan, nearest, directed)
}

fn atomic_function(op: Op) -> Option<Func> {
    match op {
        Op::AtomicFAddEXT => Some(Func::FAdd),
        Op::AtomicFMinEXT => Some(Func::Std(Std::fmin)),
        Op::AtomicFMaxEXT => Some(Func::Std(Std::fmax)),
        _ => None,
    }
}

fn library_function(e: Expression) -> Option<Std> {
    Std::from_u32(e.args.word(1).ok().filter(|_| e.op == Op::ExtInst)?)
}

/// The operands that may be floating-point numbers, unless the instruction only moves bits.
fn numeric_operands(e: Expression<'_>) -> Option<&[Id]> {
    use Op::*;
    let operands = e.args.operands;
    let is_within = |first: Op, last: Op| (first as u32..=last as u32).contains(&(e.op as u32));
    match e.op {
        ExtInst => match library_function(e)? {
            Std::vloadn | Std::vstoren | Std::shuffle | Std::shuffle2 => None,
            Std::select | Std::bitselect => None,
            // These end with a literal.
            Std::vload_halfn | Std::vloada_halfn => Some(&[]),
            Std::vstore_half_r | Std::vstore_halfn_r | Std::vstorea_halfn_r => operands.get(2..3),
            _ => operands.get(2..),
        },
        GroupFAdd | GroupFMin | GroupFMax | GroupFMulKHR | GroupNonUniformFAdd
        | GroupNonUniformFMul | GroupNonUniformFMin | GroupNonUniformFMax => operands.get(2..3),
        FmaKHR | GroupNonUniformAllEqual => Some(operands),
        _ if is_within(ConvertFToU, FConvert)
            || is_within(FAdd, Dot)
            || is_within(IsNan, Unordered)
            || is_within(FOrdEqual, FUnordGreaterThanEqual) =>
        {
            Some(operands)
        }
        _ => None,
    }
}
