//! The accuracy of the maths functions.

mod accuracy;
mod big;
mod convert;
mod edges;
mod int;
mod lanes;
mod printf;

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};
use zemock_math::Real;

fn seeded() -> TestRng {
    TestRng::deterministic_rng(RngAlgorithm::XorShift)
}

/// Any bits, or a number from a range in which functions do something of interest.
fn sample<T: Real>(rng: &mut TestRng) -> T {
    let unit: f64 = rng.random_range(-1.0..1.0);
    T::from_f64(match rng.random_range(0..8) {
        0 => return T::from_raw(rng.random()),
        1 => unit,
        2 => 1.0 + unit * 0.5f64.powi(rng.random_range(0..50)),
        3 => unit * 6.0,
        4 => unit * 30.0,
        5 => unit * if T::BITS == 64 { 750.0 } else { 110.0 },
        6 => (unit * 2f64.powi(rng.random_range(1..21))).round() * std::f64::consts::FRAC_PI_2,
        _ => unit * 2f64.powi(rng.random_range(-60..24)),
    })
}

/// Tells zeros apart, but not NaNs.
fn same<T: Real>(x: T, y: T) -> bool {
    x.to_raw() == y.to_raw() || (x.to_f64().is_nan() && y.to_f64().is_nan())
}
