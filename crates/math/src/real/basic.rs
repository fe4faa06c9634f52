//! Functions that are exact or a few arithmetic operations, and those on a number's representation.

use num_traits::{Float, One, Zero};

use crate::{Native, Real};

/// Defines functions on [`Real`] types by their bodies on the type that those are computed in.
macro_rules! widened {
    ($($(#[$doc:meta])* $name:ident($($x:ident),+) $body:block)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub fn $name<T: Real>($($x: T),+) -> T {
            $(let $x = $x.widen();)+
            T::narrow($body)
        }
    )*};
}
pub(super) use widened;

widened! {
    ceil(x) { x.ceil() }
    floor(x) { x.floor() }
    trunc(x) { x.trunc() }
    rint(x) { x.rint() }
    round(x) { x.round() }
    sqrt(x) { x.sqrt() }
    rsqrt(x) { x.sqrt().recip() }
    recip(x) { x.recip() }
    fabs(x) { x.abs() }
    copysign(x, y) { x.copysign(y) }
    fdim(x, y) { if x <= y { T::Work::zero() } else { x - y } }
    /// Also serves as `fmax_common`.
    fmax(x, y) { larger(x, y) }
    /// Also serves as `fmin_common`.
    fmin(x, y) { smaller(x, y) }
    fclamp(x, low, high) { smaller(larger(x, low), high) }
    maxmag(x, y) { if x.abs() > y.abs() { x } else if y.abs() > x.abs() { y } else { larger(x, y) } }
    minmag(x, y) { if x.abs() < y.abs() { x } else if y.abs() < x.abs() { y } else { smaller(x, y) } }
    mix(x, y, share) { x + (y - x) * share }
    step(edge, x) { if x < edge { T::Work::zero() } else { T::Work::one() } }
    smoothstep(low, high, x) {
        let t = smaller(larger((x - low) / (high - low), T::Work::zero()), T::Work::one());
        t * t * (T::Work::of(3.0) - (t + t))
    }
    sign(x) {
        let zero = T::Work::zero();
        if x.is_nan() { zero } else if x == zero { x } else { T::Work::one().copysign(x) }
    }
    degrees(x) { x * T::Work::of(180.0 / std::f64::consts::PI) }
    radians(x) { x * T::Work::of(std::f64::consts::PI / 180.0) }
}

// Unlike `f32::max` and `min`, these choose between zeros in the same way on every host.
#[inline(always)]
fn larger<N: Native>(x: N, y: N) -> N {
    if (x < y) | x.is_nan() { y } else { x }
}

#[inline(always)]
fn smaller<N: Native>(x: N, y: N) -> N {
    if (y < x) | x.is_nan() { y } else { x }
}

#[inline(always)]
pub fn fma<T: Real>(x: T, y: T, z: T) -> T {
    if T::BITS >= 32 {
        T::narrow(x.widen().mul_add(y.widen(), z.widen()))
    } else {
        // In `f32` the sum could be rounded twice.
        T::from_f64(x.to_f64() * y.to_f64() + z.to_f64())
    }
}

/// The part above the floor, which is always below one, and the floor.
#[inline(always)]
pub fn fract<T: Real>(x: T) -> (T, T) {
    let below_one = T::from_raw(T::from_f64(1.0).to_raw().wrapping_sub(1)).widen();
    let (x, zero) = (x.widen(), T::Work::zero());
    let part = if (x == zero) | x.is_infinite() { zero.copysign(x) } else { x - x.floor() };
    (T::narrow(if part > below_one { below_one } else { part }), T::narrow(x.floor()))
}

/// The fractional and whole parts, both with the sign of `x`.
#[inline(always)]
pub fn modf<T: Real>(x: T) -> (T, T) {
    let x = x.widen();
    let part = if x.is_infinite() { T::Work::zero() } else { x - x.trunc() };
    (T::narrow(part.copysign(x)), T::narrow(x.trunc()))
}

pub fn frexp<T: Real>(x: T) -> (T, i32) {
    let (fraction, exponent) = libm::frexp(x.to_f64());
    (T::from_f64(fraction), exponent)
}

pub fn ldexp<T: Real>(x: T, exponent: i32) -> T {
    T::from_f64(libm::scalbn(x.to_f64(), exponent))
}

/// `i32::MIN` for zero, and `i32::MAX` for infinity and NaN.
pub fn ilogb<T: Real>(x: T) -> i32 {
    if x.widen().is_nan() { i32::MAX } else { libm::ilogb(x.to_f64()) }
}

pub fn logb<T: Real>(x: T) -> T {
    T::from_f64(match x.to_f64() {
        0.0 => f64::NEG_INFINITY,
        x if x.is_finite() => libm::ilogb(x).into(),
        x => x.abs(),
    })
}

/// A quiet NaN with as much of `code` as its payload holds.
#[inline(always)]
pub fn nan<T: Real>(code: u64) -> T {
    let quiet = 1 << (T::FRACTION_BITS - 1);
    T::from_raw(T::from_f64(f64::INFINITY).to_raw() | quiet | (code % quiet))
}

pub fn nextafter<T: Real>(x: T, toward: T) -> T {
    let (from, to) = (x.widen(), toward.widen());
    if from.is_nan() || to.is_nan() {
        T::narrow(from + to)
    } else if from == to {
        toward
    } else if from.is_zero() {
        copysign(T::from_raw(1), toward)
    } else if (from < to) == from.is_sign_positive() {
        T::from_raw(x.to_raw() + 1)
    } else {
        T::from_raw(x.to_raw() - 1)
    }
}

/// The remainder, and the sign and low seven bits of the quotient.
pub fn remquo<T: Real>(x: T, y: T) -> (T, i32) {
    let (remainder, quotient) = libm::remquo(x.to_f64(), y.to_f64());
    (T::from_f64(remainder), quotient % 128)
}
