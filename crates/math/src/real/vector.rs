//! The functions that kernels spend their time in, written so that a loop over them vectorises.
//!
//! They use only the operations that IEEE 754 rounds exactly, and choices between two finished
//! values, so every host gives the same bits. Native code repeats most of them operation by
//! operation, in `jit/src/x64/lower/maths.rs`, so a change here needs one there.

use std::f64::consts::{FRAC_2_PI, LN_2, LOG2_E, PI};

use num_traits::{Float, One, Zero};

use super::basic::widened;
use crate::coefficients::*;
use crate::{Native, Real};

widened! {
    exp(x) { natural_exp(x) }
    exp2(x) {
        let x = clamp_magnitude(x, exponent_limit::<T::Work>());
        let k = round_to_integer(x);
        scaled_exp((x - k) * T::Work::of(LN_2), k)
    }
    log(x) {
        let ([high, low], (whole, rest, e)) = (ln_2::<T::Work>(), log_parts(x));
        or_special_log(x, e.mul_add(high, whole + e.mul_add(low, rest)))
    }
    log2(x) {
        let (whole, rest, e) = log_parts(x);
        let excess = (whole + rest) * T::Work::of(LOG2_E - 1.0);
        or_special_log(x, e + (whole + (rest + excess)))
    }
    sinpi(x) {
        let sine = sine_of_half_turns::<false>(x.abs().double());
        T::Work::of(if x.is_sign_negative() { -sine } else { sine })
    }
    cospi(x) { T::Work::of(sine_of_half_turns::<true>(x.abs().double())) }
    /// Not vectorised for `f64`.
    pow(x, y) { power(x, y) }
    /// Not vectorised for `f64`.
    powr(x, y) {
        let (zero, one) = (T::Work::zero(), T::Work::one());
        let indeterminate = (((x == zero) | x.is_infinite()) & (y == zero)) | ((x == one) & y.is_infinite());
        let power = power(x.abs(), y);
        if (x < zero) | x.is_nan() | y.is_nan() | indeterminate { T::Work::nan() } else { power }
    }
    /// Not vectorised for `f64`.
    erf(x) { by_precision(x, erf_single, libm::erf) }
    /// Not vectorised for `f64`.
    tanh(x) { by_precision(x, tanh_single, libm::tanh) }
}

/// `sin` of each lane. Unlike a loop over `sin`, this vectorises.
#[inline(always)]
pub fn sin_lanes<T: Real, const N: usize>(angles: &[T; N]) -> [T; N] {
    sine_lanes::<T, N, false>(angles)
}

/// `cos` of each lane. Unlike a loop over `cos`, this vectorises.
#[inline(always)]
pub fn cos_lanes<T: Real, const N: usize>(angles: &[T; N]) -> [T; N] {
    sine_lanes::<T, N, true>(angles)
}

#[inline]
pub fn sin<T: Real>(angle: T) -> T {
    sin_lanes(&[angle])[0]
}

#[inline]
pub fn cos<T: Real>(angle: T) -> T {
    cos_lanes(&[angle])[0]
}

#[inline]
pub fn sincos<T: Real>(angle: T) -> (T, T) {
    (sin(angle), cos(angle))
}

#[inline(always)]
fn by_precision<N: Native>(x: N, single: impl Fn(f32) -> f32, double: fn(f64) -> f64) -> N {
    N::of(if N::IS_DOUBLE { double(x.double()) } else { single(x.double() as f32).into() })
}

/// Two terms at a time, which halves the chain of operations that wait for each other.
#[inline(always)]
fn polynomial<N: Native, const TERMS: usize>(x: N, coefficients: [f64; TERMS]) -> N {
    let pair = |index: usize| {
        let low = N::of(coefficients[2 * index]);
        if 2 * index + 1 < TERMS { x.mul_add(N::of(coefficients[2 * index + 1]), low) } else { low }
    };
    let mut sum = pair((TERMS - 1) / 2);
    for index in (0..(TERMS - 1) / 2).rev() {
        sum = sum.mul_add(x * x, pair(index));
    }
    sum
}

/// Needs no instruction beyond the baseline, unlike `rint`.
#[inline(always)]
fn round_to_integer<N: Native>(x: N) -> N {
    (x + N::ROUNDER) - N::ROUNDER
}

#[inline(always)]
fn is_whole(x: f64) -> bool {
    round_to_integer(x) == x
}

/// Clamps to `±limit`, and lets NaN through.
#[inline(always)]
fn clamp_magnitude<N: Native>(x: N, limit: f64) -> N {
    let x = if x > N::of(limit) { N::of(limit) } else { x };
    if x < N::of(-limit) { N::of(-limit) } else { x }
}

/// A power of two beyond this is zero or infinite.
#[inline(always)]
fn exponent_limit<N: Native>() -> f64 {
    if N::IS_DOUBLE { 1100.0 } else { 160.0 }
}

#[inline(always)]
fn ln_2<N: Native>() -> [N; 2] {
    let [high, low] = if N::IS_DOUBLE { LN_2_DOUBLE } else { LN_2_SINGLE };
    [N::of(high), N::of(low)]
}

/// For `|r| ≤ ln(2) / 2`.
#[inline(always)]
fn small_exp<N: Native>(r: N) -> N {
    let series = if N::IS_DOUBLE { polynomial(r, EXP_DOUBLE) } else { polynomial(r, EXP_SINGLE) };
    N::one() + (r * r).mul_add(series, r)
}

/// `exp(r) * 2^k`. Scaling in two steps reaches subnormal numbers and infinity.
#[inline(always)]
fn scaled_exp<N: Native>(r: N, k: N) -> N {
    let half = round_to_integer(k * N::of(0.5));
    small_exp(r) * half.two_to() * (k - half).two_to()
}

/// `(r, k)` such that `x = r + k ln(2)`, with `k` whole.
#[inline(always)]
fn reduce<N: Native>(x: N) -> (N, N) {
    let (k, [high, low]) = (x.mul_add(N::of(LOG2_E), N::ROUNDER) - N::ROUNDER, ln_2::<N>());
    (k.mul_add(-low, k.mul_add(-high, x)), k)
}

#[inline(always)]
fn natural_exp<N: Native>(x: N) -> N {
    let (r, k) = reduce(clamp_magnitude(x, exponent_limit::<N>() * LN_2));
    scaled_exp(r, k)
}

/// `(whole, rest, e)` such that `ln(x) = whole + rest + e ln(2)`. Only the small `rest` is inexact.
#[inline(always)]
fn log_parts<N: Native>(x: N) -> (N, N, N) {
    let subnormal = x < N::min_positive_value();
    let shift = if subnormal { N::of(64.0) } else { N::zero() };
    let (m, e) = (x * if subnormal { N::of(64.0).two_to() } else { N::one() }).split();
    let f = m - N::one();
    let s = f / (f + N::of(2.0));
    let (z, half_square) = (s * s, N::of(0.5) * f * f);
    let series = if N::IS_DOUBLE { polynomial(z, LOG_DOUBLE) } else { polynomial(z, LOG_SINGLE) };
    (f, s.mul_add(z.mul_add(series, half_square), -half_square), e - shift)
}

/// `ordinary` if `x` is positive and finite, and else the logarithm of `x` in any base.
#[inline(always)]
fn or_special_log<N: Native>(x: N, ordinary: N) -> N {
    let value = if x < N::infinity() { ordinary } else { x };
    let value = if x == N::zero() { N::neg_infinity() } else { value };
    if x < N::zero() { N::nan() } else { value }
}

#[inline(always)]
fn power<N: Native>(x: N, y: N) -> N {
    if N::IS_DOUBLE {
        return N::of(libm::pow(x.double(), y.double()));
    }
    // With the spare bits of `f64`, a power that an `f32` can hold comes out exactly.
    let (x, y) = (x.double(), y.double());
    let (m, e) = x.abs().split();
    let s = (m - 1.0) / (m + 1.0);
    let log =
        or_special_log(x.abs(), e * LN_2 + s * (2.0 + s * s * polynomial(s * s, LOG_FOR_POW)));
    let t = clamp_magnitude(y * log, exponent_limit::<f32>() * LN_2);
    let k = round_to_integer(t * LOG2_E);
    let r = t - k * LN_2;
    let magnitude = (1.0 + (r + r * r * polynomial(r, EXP_SINGLE))) * k.two_to();

    // Every `f32` beyond this limit is even.
    let count = clamp_magnitude(y, f64::from(1 << 25));
    let odd = is_whole(count) & !is_whole(0.5 * count);
    let value = if odd { magnitude.copysign(x) } else { magnitude };
    let value =
        if (x < 0.0) & (x > f64::NEG_INFINITY) & !is_whole(count) { f64::NAN } else { value };
    N::of(if (y == 0.0) | (x == 1.0) | ((x == -1.0) & y.is_infinite()) { 1.0 } else { value })
}

#[inline(always)]
fn erf_single(x: f32) -> f32 {
    let a = clamp_magnitude(x.abs(), 4.0);
    let near = a.mul_add(polynomial(a * a, ERF), a);
    let (r, k) = reduce(polynomial(a - 1.0, LOG_ERFC));
    let far = small_exp(r).mul_add(-k.two_to(), 1.0);
    (if a < 1.0 { near } else { far }).copysign(x)
}

#[inline(always)]
fn tanh_single(x: f32) -> f32 {
    let a = clamp_magnitude(x.abs(), 10.0);
    let near = a + a * (a * a) * polynomial(a * a, TANH);
    let (r, k) = reduce(a + a);
    let far = 1.0 - 2.0 / small_exp(r).mul_add(k.two_to(), 1.0);
    (if a < 0.625 { near } else { far }).copysign(x)
}

#[inline(always)]
fn sine_lanes<T: Real, const N: usize, const COSINE: bool>(angles: &[T; N]) -> [T; N] {
    let is_large = |angle: T| angle.widen().abs() >= T::Work::of(LARGE_ANGLE);
    let (mut results, mut any_large) = (*angles, false);
    for result in &mut results {
        any_large |= is_large(*result);
        let angle = result.widen();
        let a = angle.abs().double();
        let value = T::Work::of(match T::Work::IS_DOUBLE {
            true => sine_double::<COSINE>(a),
            false => sine_single::<COSINE>(a as f32).into(),
        });
        *result = T::narrow(if !COSINE & angle.is_sign_negative() { -value } else { value });
    }
    if any_large {
        for (result, &angle) in results.iter_mut().zip(angles).filter(|lane| is_large(*lane.1)) {
            *result = T::from_f64(sine_of_large(angle.to_f64(), COSINE));
        }
    }
    results
}

#[cold]
fn sine_of_large(angle: f64, cosine: bool) -> f64 {
    if cosine { libm::cos(angle) } else { libm::sin(angle) }
}

/// Flips the sign of `value` if bit `bit` of the whole number `count` is set.
#[inline(always)]
fn negate_by(value: f64, count: f64, bit: u32) -> f64 {
    f64::from_bits(value.to_bits() ^ (count + f64::ROUNDER).to_bits() >> bit << 63)
}

/// Takes off the nearest zero of the function, which leaves a sine around the origin.
#[inline(always)]
fn sine_single<const COSINE: bool>(a: f32) -> f32 {
    let turns = a * std::f32::consts::FRAC_1_PI;
    let biased = if COSINE { turns + 0.5 } else { turns } + f32::ROUNDER;
    let zero = if COSINE { biased - f32::ROUNDER - 0.5 } else { biased - f32::ROUNDER };
    let [first, second, third] = PI_PARTS;
    let r = zero.mul_add(-third, zero.mul_add(-second, zero.mul_add(-first, a)));
    let sine = (r * (r * r)).mul_add(polynomial(r * r, SIN_SINGLE), r);
    f32::from_bits(clamp_magnitude(sine, 1.0).to_bits() ^ biased.to_bits() << 31)
}

#[inline(always)]
fn sine_double<const COSINE: bool>(a: f64) -> f64 {
    let k = round_to_integer(a * FRAC_2_PI);
    let [first, second, third, fourth] = HALF_PI_PARTS;
    let (exact, second, third) = (a - k * first, k * second, k * third);
    let closer = exact - second;
    let r = closer - third;
    // What the last two subtractions rounded away.
    let tail = ((exact - closer) - second) + ((closer - r) - third) - k * fourth;
    shifted_sine::<COSINE>(k, r, tail)
}

/// Of `π a`, for positive `a`. Whole turns come off exactly, and a zero has no sign.
#[inline(always)]
fn sine_of_half_turns<const COSINE: bool>(a: f64) -> f64 {
    let a = a - 2.0 * (0.5 * a).floor();
    let k = round_to_integer(2.0 * a);
    let rest = a - 0.5 * k;
    let r = PI * rest;
    shifted_sine::<COSINE>(k, r, PI.mul_add(rest, -r)) + 0.0
}

/// Of `k π/2 + r + tail`, for whole `k` and `|r| ≤ π/4`.
#[inline(always)]
fn shifted_sine<const COSINE: bool>(k: f64, r: f64, tail: f64) -> f64 {
    let z = r * r;
    let sin = r + (tail + r * z * polynomial(z, SIN_DOUBLE));
    let cos = 1.0 - (0.5 * z - (z * z * polynomial(z, COS_DOUBLE) - r * tail));
    let quarters = if COSINE { k + 1.0 } else { k };
    negate_by(if is_whole(0.5 * quarters) { sin } else { cos }, quarters, 1)
}
