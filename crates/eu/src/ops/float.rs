//! Arithmetic on floats, and conversions.
//!
//! The host only rounds to nearest. For another mode, the sign of the rounding error is found
//! exactly, and the result is moved to its neighbour if need be.

use std::marker::PhantomData;

use zemock_math::convert::{apply_rounding_mode, float_to_float, float_to_int, int_to_float};
use zemock_math::{BFloat, Half, Real, Rounding, real};

use super::{Float, Form, Op, Operands, Operation, Word, channelwise};
use crate::registers::{FloatMode, Registers};

channelwise! {
    Add<T: Float> [; mode] (a: T, b: T) -> T { rounded(a + b, [a, T::one(), b], mode) } => FloatAdd;
    Subtract<T: Float> [; mode] (a: T, b: T) -> T { rounded(a - b, [a, T::one(), -b], mode) } => FloatSubtract;
    Multiply<T: Float> [; mode] (a: T, b: T) -> T {
        // This zero changes no product, not even the sign of a zero.
        let zero = if mode.rounding() == Rounding::TowardNegative { T::zero() } else { -T::zero() };
        rounded(a * b, [a, b, zero], mode)
    } => FloatMultiply;
    MultiplyAdd<T: Float> [; mode] (a: T, b: T, c: T) -> T { rounded(b.mul_add(c, a), [b, c, a], mode) } => FloatMultiplyAdd;
    MultiplySubtract<T: Float> [; mode] (a: T, b: T, c: T) -> T {
        rounded((-b).mul_add(c, a), [-b, c, a], mode)
    } => FloatMultiplySubtract;
    Minimum<T: Float> [] (a: T, b: T) -> T { if b < a || a.is_nan() || a == b && b.is_sign_negative() { b } else { a } } => FloatMinimum;
    Maximum<T: Float> [] (a: T, b: T) -> T { if b > a || a.is_nan() || a == b && a.is_sign_negative() { b } else { a } } => FloatMaximum;
    /// NaN becomes zero.
    Saturate<T: Float> [] (a: T) -> T { if a > T::one() { T::one() } else if a > T::zero() { a } else { T::zero() } } => Saturate;
    Fraction<T: Float> [] (a: T) -> T { a - a.floor() } => Fraction;
    RoundUp<T: Float> [] (a: T) -> T { a.ceil() } => RoundUp;
    RoundDown<T: Float> [] (a: T) -> T { a.floor() } => RoundDown;
    RoundToEven<T: Float> [] (a: T) -> T { a.rint() } => RoundToEven;
    RoundToZero<T: Float> [] (a: T) -> T { a.trunc() } => RoundToZero;

    Divide<T: Float> [] (a: T, b: T) -> T { a / b } => Divide;
    SquareRoot<T: Float> [] (a: T) -> T { a.sqrt() } => SquareRoot;
    Log2 [] (a: f32) -> f32 { real::log2(a) }
    Exp2 [] (a: f32) -> f32 { real::exp2(a) }

    Widen [] (a: f32) -> f64 { a.into() } => Widen;
    Narrow [; mode] (a: f64) -> f32 { float_to_float(a, mode.rounding()) } => Narrow;
    FromInteger<I: Word, T: Float> [; mode] (a: I) -> T { int_to_float(a, mode.rounding()) } => FromInteger(I::IS_SIGNED);
    // The short floats are in the low bits of a word.
    FromHalf [] (a: u32) -> f32 { Half(a as u16).widen() } => FromHalf;
    ToHalf<T: Float> [; mode] (a: T) -> u32 { float_to_float::<T, Half>(a, mode.rounding()).0.into() } => ToHalf;
    ToBFloat [] (a: f32) -> u32 { BFloat::narrow(a).0.into() } => ToBFloat;
    /// Rounds away the low bits of a float, to nearest. `infinity` has the bits of that, and `sign` is
    /// the top one. If the noise is used, it is added in place of a half.
    DropBits [dropped, infinity, uses_noise] (a: u32, noise: u32) -> u32 {
        let (dropped, infinity) = (dropped as u32 % 32, infinity as u32);
        let low = !(u32::MAX << dropped);
        let added = if uses_noise == 0 { low / 2 + (a >> dropped & 1) } else { noise & low };
        // The bit below the exponent makes a NaN quiet.
        let quiet = (infinity & infinity.wrapping_neg()) >> 1;
        let is_nan = a & (infinity | (2 * quiet).wrapping_sub(1)) > infinity;
        (if is_nan { a | quiet } else { a.wrapping_add(added) }) & !low
    }
}

/// Saturates, and turns NaN into zero.
pub struct ToInteger<T, I>(PhantomData<(T, I)>);

impl<T: Float, I: Word> Op for ToInteger<T, I> {
    const FORM: Option<Form> =
        Form::of(Some(Operation::ToInteger(I::IS_SIGNED)), &[size_of::<T>()], size_of::<I>());

    #[inline(always)]
    fn run<const N: usize>(operands: &Operands, _: FloatMode, registers: &mut Registers) {
        use crate::registers::each;
        let values = registers.read::<T, N>(operands.sources[0]);
        let whole: [T; N] = match registers.mode().integer_rounding() {
            Rounding::TowardZero => values,
            Rounding::NearestEven => each(|i| values[i].rint()),
            Rounding::TowardPositive => each(|i| values[i].ceil()),
            Rounding::TowardNegative => each(|i| values[i].floor()),
        };
        let results: [I; N] = each(|i| float_to_int(whole[i], Rounding::TowardZero));
        registers.write(operands.destination.offset(), registers.enabled(operands.enable), results);
    }
}

pub struct Sine<const IS_COSINE: bool>;

impl<const IS_COSINE: bool> Op for Sine<IS_COSINE> {
    #[inline(always)]
    fn run<const N: usize>(operands: &Operands, _: FloatMode, registers: &mut Registers) {
        let enabled = registers.enabled(operands.enable);
        // What other channels hold could be huge, which takes a slow path.
        let angles = registers.read::<f32, N>(operands.sources[0]);
        let angles = crate::registers::choose(enabled, angles, [0.0; N]);
        let results = if IS_COSINE { real::cos_lanes(&angles) } else { real::sin_lanes(&angles) };
        registers.write(operands.destination.offset(), enabled, results);
    }
}

/// `a * b + c` in some mode, given its value in the usual one.
#[inline(always)]
fn rounded<T: Float>(usual: T, [a, b, c]: [T; 3], mode: FloatMode) -> T {
    if mode.is_usual() {
        return usual;
    }
    let least = if mode.flushes(T::IS_DOUBLE) { T::min_positive_value() } else { T::zero() };
    let flush = |x: T| if x.abs() < least { T::zero().copysign(x) } else { x };
    let [a, b, c] = [flush(a), flush(b), flush(c)];
    let nearest = a.mul_add(b, c);
    if mode.rounding() == Rounding::NearestEven {
        return flush(nearest);
    }
    let overflows = nearest.is_infinite() & a.is_finite() & b.is_finite() & c.is_finite();
    let error = if overflows { -nearest.double() } else { rounding_error(nearest, [a, b, c]) };
    // Only when rounding down do two terms that cancel give a negative zero.
    let is_downwards = mode.rounding() == Rounding::TowardNegative;
    let nearest = if is_downwards { -(-a).mul_add(b, -c) } else { nearest };
    flush(apply_rounding_mode(nearest, error > 0.0, error < 0.0, mode.rounding()))
}

/// Has the sign of `a * b + c - nearest`, unless a product of doubles underflows. This is the
/// error-free transformation of Boldo and Muller.
#[inline(always)]
fn rounding_error<T: Float>(nearest: T, [a, b, c]: [T; 3]) -> f64 {
    #[inline(always)]
    fn two_sum(a: f64, b: f64) -> (f64, f64) {
        let sum = a + b;
        let from_b = sum - a;
        (sum, (a - (sum - from_b)) + (b - from_b))
    }
    let (a, b) = (a.double(), b.double());
    let product = a * b;
    let (low, lowest) = match T::IS_DOUBLE {
        true => two_sum(c.double(), a.mul_add(b, -product)),
        false => (c.double(), 0.0),
    };
    let (high, rest) = two_sum(product, low);
    ((high - nearest.double()) + rest) + lowest
}
