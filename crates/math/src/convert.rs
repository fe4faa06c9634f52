//! Conversions that involve a floating-point type, under each rounding mode.

use crate::{Integer, Native, Real};
use num_traits::Float;

/// In the order of SPIR-V's `FPRoundingMode`. Without that decoration, a conversion to a
/// floating-point type is `NearestEven` and one to an integer is `TowardZero`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rounding {
    NearestEven,
    TowardZero,
    TowardPositive,
    TowardNegative,
}

#[inline(always)]
pub fn float_to_float<S: Real, T: Real>(value: S, rounding: Rounding) -> T {
    let exact = value.to_f64();
    let nearest = if S::Work::IS_DOUBLE || T::Work::IS_DOUBLE {
        T::from_f64(exact)
    } else {
        T::narrow(T::Work::of(exact))
    };
    apply_rounding_mode(nearest, nearest.to_f64() < exact, nearest.to_f64() > exact, rounding)
}

#[inline(always)]
pub fn int_to_float<S: Integer, T: Real>(value: S, rounding: Rounding) -> T {
    if S::BITS <= 32 {
        return float_to_float(value.to_double(), rounding);
    }
    let (nearest, exact) = (value.to_double(), value.to_wide());
    let directed = |rounding| {
        apply_rounding_mode(nearest, (nearest as i128) < exact, nearest as i128 > exact, rounding)
    };
    if T::BITS == 64 {
        T::from_f64(directed(rounding))
    } else if T::BITS == 32 && rounding == Rounding::NearestEven {
        T::from_f64(value.to_single().into())
    } else {
        // Rounded to odd, so that it can be rounded again.
        let odd = directed(Rounding::TowardZero).to_bits() | u64::from(nearest as i128 != exact);
        float_to_float(f64::from_bits(odd), rounding)
    }
}

/// Always saturates, and turns NaN into zero. That is the saturated conversion, and one of the
/// results that the plain conversion may have.
#[inline(always)]
pub fn float_to_int<S: Real, T: Integer>(value: S, rounding: Rounding) -> T {
    let value = value.widen();
    let whole = match rounding {
        Rounding::NearestEven => value.rint(),
        Rounding::TowardZero if T::BITS == 64 => value,
        Rounding::TowardZero => value.trunc(),
        Rounding::TowardPositive => value.ceil(),
        Rounding::TowardNegative => value.floor(),
    }
    .double();
    if T::BITS == 64 {
        return T::from_double(whole);
    }
    // A saturating cast does not vectorise. This leaves the number in the low bits of a sum.
    let (min, max) = (T::min_value().to_double(), T::max_value().to_double());
    let whole = if whole.is_nan() { 0.0 } else { whole };
    let whole = if whole < min { min } else { whole };
    let whole = if whole > max { max } else { whole };
    T::from_wide((whole + f64::ROUNDER).to_bits().into())
}

/// Moves a result that was rounded to nearest, and so fell `below` or `above` the exact value, to
/// its neighbour if the mode asks for the other side.
#[inline(always)]
pub fn apply_rounding_mode<T: Real>(nearest: T, below: bool, above: bool, rounding: Rounding) -> T {
    let bits = nearest.to_raw();
    let negative = bits >> (T::BITS - 1) != 0;
    let (too_small, too_large) = if negative { (above, below) } else { (below, above) };
    let away = match rounding {
        Rounding::NearestEven => return nearest,
        Rounding::TowardZero => false,
        Rounding::TowardPositive => !negative,
        Rounding::TowardNegative => negative,
    };
    T::from_raw(if away {
        bits.wrapping_add(too_small.into())
    } else {
        bits.wrapping_sub(too_large.into())
    })
}
