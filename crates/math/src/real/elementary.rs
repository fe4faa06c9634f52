//! Functions that are computed in `f64` by the crate `libm`, a lane at a time, and rounded once.

use std::f64::consts::PI;

use super::vector::{cospi, sinpi};
use crate::Real;

macro_rules! in_double {
    ($($name:ident($($x:ident),+) = $body:expr;)*) => {$(
        pub fn $name<T: Real>($($x: T),+) -> T {
            $(let $x = $x.to_f64();)+
            T::from_f64($body)
        }
    )*};
}

in_double! {
    acos(x) = libm::acos(x);
    acosh(x) = if x < 1.0 { f64::NAN } else { libm::acosh(x) };
    acospi(x) = libm::acos(x) / PI;
    asin(x) = libm::asin(x);
    asinh(x) = libm::asinh(x);
    asinpi(x) = libm::asin(x) / PI;
    atan(x) = libm::atan(x);
    atan2(y, x) = libm::atan2(y, x);
    atan2pi(y, x) = libm::atan2(y, x) / PI;
    atanh(x) = libm::atanh(x);
    atanpi(x) = libm::atan(x) / PI;
    cbrt(x) = libm::cbrt(x);
    cosh(x) = libm::cosh(x);
    erfc(x) = libm::erfc(x);
    // `libm::exp10` is off by more than the three ulps allowed.
    exp10(x) = libm::pow(10.0, x);
    expm1(x) = libm::expm1(x);
    fmod(x, y) = libm::fmod(x, y);
    hypot(x, y) = libm::hypot(x, y);
    lgamma(x) = libm::lgamma(x);
    log10(x) = libm::log10(x);
    log1p(x) = libm::log1p(x);
    remainder(x, y) = libm::remainder(x, y);
    sinh(x) = libm::sinh(x);
    tan(x) = libm::tan(x);
    // The signs of the zeros above and below give those that OpenCL wants at zeros and poles.
    tanpi(x) = sinpi(x) / cospi(x);
    tgamma(x) = libm::tgamma(x);
}

/// The logarithm and the sign of the gamma function. The sign is zero at a pole.
pub fn lgamma_r<T: Real>(x: T) -> (T, i32) {
    let x = x.to_f64();
    let (logarithm, sign) = libm::lgamma_r(x);
    (T::from_f64(logarithm), if x <= 0.0 && x == x.trunc() { 0 } else { sign })
}

pub fn pown<T: Real>(x: T, n: i32) -> T {
    let x = x.to_f64();
    // Most powers in kernels are these, and `pow` is slow.
    T::from_f64(match n {
        2 => x * x,
        3 => x * x * x,
        4 => (x * x) * (x * x),
        _ => libm::pow(x, n.into()),
    })
}

pub fn rootn<T: Real>(x: T, n: i32) -> T {
    T::from_f64(root(x.to_f64(), n))
}

fn root(x: f64, n: i32) -> f64 {
    let odd = n % 2 != 0;
    if n == 0 || (x < 0.0 && !odd) {
        return f64::NAN;
    }
    let (n, exponent) = (f64::from(n), 1.0 / f64::from(n));
    let mut root = libm::pow(x.abs(), exponent);
    if root.is_normal() {
        // The exponent's rounding error is magnified by the logarithm, to hundreds of ulps.
        root += root * (libm::fma(-exponent, n, 1.0) / n * libm::log(x.abs()));
    }
    if odd { root.copysign(x) } else { root }
}
