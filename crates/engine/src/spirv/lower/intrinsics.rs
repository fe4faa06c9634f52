//! LLVM intrinsics that the translator leaves as imports. Intel's compiler knows them all.

use super::arithmetic::classify;
use crate::ir::{Function, Value, Values};
use crate::ops::{Func, Std, Width};
use crate::spirv::error::{Result, invalid};

#[derive(Clone, Copy)]
pub enum Intrinsic {
    /// A library function of this many operands. Any further ones are hints.
    Library(Std, usize),
    FloatClass,
}

impl Intrinsic {
    /// A name is `llvm.`, the operation, and a suffix for the type such as `.v4f32`.
    pub fn named(symbol: &str) -> Option<Self> {
        let (operation, _) = symbol.strip_prefix("llvm.")?.rsplit_once('.')?;
        let (function, operands) = match operation {
            "is.fpclass" => return Some(Self::FloatClass),
            "abs" => (Std::s_abs, 1),
            "ctlz" => (Std::clz, 1),
            "cttz" => (Std::ctz, 1),
            "ctpop" => (Std::popcount, 1),
            "smin" => (Std::s_min, 2),
            "smax" => (Std::s_max, 2),
            "umin" => (Std::u_min, 2),
            "umax" => (Std::u_max, 2),
            "sadd.sat" => (Std::s_add_sat, 2),
            "ssub.sat" => (Std::s_sub_sat, 2),
            "uadd.sat" => (Std::u_add_sat, 2),
            "usub.sat" => (Std::u_sub_sat, 2),
            "fabs" => (Std::fabs, 1),
            "sqrt" => (Std::sqrt, 1),
            "floor" => (Std::floor, 1),
            "ceil" => (Std::ceil, 1),
            "trunc" => (Std::trunc, 1),
            "round" => (Std::round, 1),
            "rint" | "nearbyint" | "roundeven" => (Std::rint, 1),
            "copysign" => (Std::copysign, 2),
            "minnum" => (Std::fmin, 2),
            "maxnum" => (Std::fmax, 2),
            "fma" | "fmuladd" => (Std::fma, 3),
            _ => return None,
        };
        Some(Self::Library(function, operands))
    }

    pub fn lower(self, f: &mut Function, arguments: &[Values]) -> Result<Values> {
        match (self, arguments) {
            (Self::FloatClass, [values, mask]) => {
                let Some(mask) = mask.first().and_then(|&mask| f.as_constant(mask)) else {
                    return invalid("the mask of llvm.is.fpclass is not a constant");
                };
                Ok(values.iter().map(|&value| is_in_classes(f, value, mask)).collect())
            }
            (Self::Library(function, count), [first, ..])
                if arguments.len() >= count
                    && arguments[..count].iter().all(|parts| parts.len() == first.len()) =>
            {
                let component = |index: usize| {
                    let operands: Values =
                        arguments[..count].iter().map(|parts| parts[index]).collect();
                    f.pure(Func::Std(function), f[first[index]].width, &operands)
                };
                Ok((0..first.len()).map(component).collect())
            }
            _ => invalid("a call to an intrinsic has wrong arguments"),
        }
    }
}

/// From bit 0, the mask has signalling and quiet NaN, and then the classes of numbers in ascending
/// order: infinite, normal, subnormal and zero below the sign, and the same mirrored above it.
fn is_in_classes(f: &mut Function, value: Value, mask: u64) -> Value {
    use spirv::Op::{IsInf, IsNan, IsNormal, SignBitSet};
    let width = f[value].width;
    let [nan, infinite, normal, negative] =
        [IsNan, IsInf, IsNormal, SignBitSet].map(|op| classify(f, op, value));
    let magnitude = f.with_constant(Func::And, value, !width.sign_bit());
    let zero = f.compare_constant(Func::Eq, magnitude, 0);
    let quiet_bit = match width {
        Width::W16 => 1 << 9,
        Width::W32 => 1 << 22,
        _ => 1 << 51,
    };
    let quiet = f.with_constant(Func::And, value, quiet_bit);
    let quiet = f.compare_constant(Func::Ne, quiet, 0);

    let mut either = |condition, yes: u32, no: u32| {
        let [yes, no] = [yes, no].map(|bit| f.constant(f[nan].width, mask >> bit & 1));
        f.select(condition, yes, no)
    };
    let subnormal = either(negative, 4, 7);
    let others = [
        (zero, either(negative, 5, 6)),
        (normal, either(negative, 3, 8)),
        (infinite, either(negative, 2, 9)),
        (nan, either(quiet, 1, 0)),
    ];
    others.into_iter().fold(subnormal, |rest, (is_it, answer)| f.select(is_it, answer, rest))
}
