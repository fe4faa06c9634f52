//! Reference arithmetic with far more bits than `f64`.

use std::cell::RefCell;
use std::ops::{Add, Div, Mul, Sub};

use astro_float_num::{BigFloat, Consts, RoundingMode};

const BITS: usize = 128;
const ROUNDING: RoundingMode = RoundingMode::None;

thread_local!(static CONSTS: RefCell<Consts> = RefCell::new(Consts::new().expect("memory")));

#[derive(Clone)]
pub struct Big(BigFloat);

pub fn big(value: f64) -> Big {
    // Subnormal numbers are scaled, so as not to depend on how the library takes them.
    if value.is_subnormal() {
        return big(value * 2f64.powi(64)) / big(2f64.powi(64));
    }
    Big(BigFloat::from_f64(value, BITS))
}

pub fn pi() -> Big {
    Big(CONSTS.with_borrow_mut(|consts| consts.pi(BITS, ROUNDING)))
}

macro_rules! forward {
    ($($trait:ident::$method:ident),*; $($function:ident),*) => {
        $(impl $trait for Big {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Self(self.0.$method(&other.0, BITS, ROUNDING))
            }
        })*

        impl Big {
            $(pub fn $function(&self) -> Self {
                Self(CONSTS.with_borrow_mut(|consts| self.0.$function(BITS, ROUNDING, consts)))
            })*
        }
    };
}

forward!(Add::add, Sub::sub, Mul::mul, Div::div;
    acos, acosh, asin, asinh, atan, atanh, cos, cosh, exp, ln, sin, sinh, tan, tanh);

impl Big {
    pub fn sqrt(&self) -> Self {
        Self(self.0.sqrt(BITS, ROUNDING))
    }

    /// Within an ulp.
    pub fn approximate(&self) -> f64 {
        let Some((words, _, _, exponent, _)) = self.0.as_raw_parts() else {
            return if self.0.is_nan() { f64::NAN } else { f64::INFINITY * self.signum() };
        };
        libm::scalbn(words.last().map_or(0.0, |&top| top as f64), exponent.saturating_sub(64))
            * self.signum()
    }

    fn signum(&self) -> f64 {
        if self.0.is_negative() { -1.0 } else { 1.0 }
    }
}

pub fn pow(x: f64, y: Big) -> Big {
    (big(x).ln() * y).exp()
}

pub fn atan2(y: f64, x: f64) -> Big {
    (big(y) / big(x)).atan() + pi() * big(if x < 0.0 { y.signum() } else { 0.0 })
}

/// `π x`, less its whole turns.
pub fn half_turns(x: f64) -> Big {
    pi() * big(x % 2.0)
}

/// Where `x` is so small that `1 + x` would lose it, the two functions are `x` to 70 bits.
pub fn unless_tiny(x: f64, function: fn(Big) -> Big) -> Big {
    if x.abs() < 1e-21 { big(x) } else { function(big(x)) }
}

pub fn erf(x: f64) -> Big {
    if x.abs() > 3.0 {
        return (big(1.0) - erfc(x.abs())) * big(x.signum());
    }
    let term = |rest, n: i32| big(1.0) + rest * big(x) * big(x) / big(f64::from(n) + 0.5);
    (1..70).rev().fold(big(1.0), term) * big(2.0 * x) * gaussian(x)
}

pub fn erfc(x: f64) -> Big {
    if x <= 3.0 {
        return big(1.0) - erf(x);
    }
    gaussian(x) / (1..90).rev().fold(big(x), |rest, n| big(x) + big(f64::from(n) / 2.0) / rest)
}

fn gaussian(x: f64) -> Big {
    (big(-x) * big(x)).exp() / pi().sqrt()
}

/// Stirling's series, after the recurrence has made the argument large.
pub fn gamma(x: f64) -> Big {
    let steps = (200.0 - x).max(0.0) as u32;
    let z = big(x) + big(steps.into());
    let series = [-1680.0, 1260.0, -360.0, 12.0]
        .into_iter()
        .fold(big(0.0), |rest, d| big(1.0) / big(d) + rest / z.clone() / z.clone());
    let log = (z.clone() - big(0.5)) * z.ln() - z.clone() + series / z;
    let large = log.exp() * (big(2.0) * pi()).sqrt();
    (0..steps).fold(large, |value, n| value / (big(x) + big(n.into())))
}
