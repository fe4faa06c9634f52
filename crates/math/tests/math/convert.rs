//! Conversions, against the definitions of the rounding modes.

use std::cmp::Ordering;

use proptest::prelude::*;
use zemock_math::Rounding::{self, *};
use zemock_math::convert::*;
use zemock_math::{BFloat, Half, Integer, Real, real};

use crate::{same, sample, seeded};

const MODES: [Rounding; 4] = [NearestEven, TowardZero, TowardPositive, TowardNegative];

/// Rounds a number that is known by its sign and by how a magnitude, doubled, compares with its
/// own. The magnitude is given as two terms.
fn by_search<T: Real>(negative: bool, mode: Rounding, compare: impl Fn(f64, f64) -> Ordering) -> T {
    let value = |bits| T::from_raw(bits).to_f64();
    let (mut low, mut high) = (0, T::from_f64(f64::INFINITY).to_raw());
    while high - low > 1 {
        let middle = low + (high - low) / 2;
        *if compare(value(middle), value(middle)).is_le() { &mut low } else { &mut high } = middle;
    }
    let above =
        if value(high).is_finite() { value(high) } else { 2.0 * value(low) - value(low - 1) };
    let up = compare(value(low), value(low)).is_lt()
        && match mode {
            NearestEven => compare(value(low), above).then(0.cmp(&(low % 2))).is_lt(),
            TowardZero => false,
            TowardPositive => !negative,
            TowardNegative => negative,
        };
    T::from_raw(if up { high } else { low } | u64::from(negative) << (T::BITS - 1))
}

fn narrows<S: Real, T: Real>() {
    let rng = &mut seeded();
    for round in 0..3000 {
        // Every other value lies on or right beside a tie.
        let low: T = if round < 8 {
            T::from_raw(T::from_f64(f64::INFINITY).to_raw() - 1)
        } else {
            sample(rng)
        };
        let gap = low.to_f64() - real::nextafter(low, T::default()).to_f64();
        let tie = S::from_f64(low.to_f64() + gap / 2.0).to_raw();
        let x: S = match round % 2 {
            0 => S::from_raw(tie.wrapping_add_signed(rng.random_range(-1..=1))),
            _ => sample(rng),
        };
        let exact = x.to_f64();
        for mode in MODES {
            let compare = |a: f64, b: f64| (a / 2.0 + b / 2.0).total_cmp(&exact.abs());
            let found: T = float_to_float(x, mode);
            let right = match exact.is_finite() {
                true => same(found, by_search(exact.is_sign_negative(), mode, compare)),
                false => same(found.to_f64(), exact),
            };
            assert!(right, "{exact:e} {mode:?} gives {:e}", found.to_f64());
        }
    }
}

#[test]
fn floats_narrow_in_every_mode() {
    narrows::<f64, f32>();
    narrows::<f64, Half>();
    narrows::<f32, Half>();
    narrows::<f64, BFloat>();
    narrows::<f32, BFloat>();
}

#[test]
fn short_formats_widen_exactly() {
    for bits in 0..=u16::MAX {
        let (exponent, fraction) = (i32::from(bits >> 10 & 31), f64::from(bits & 1023) / 1024.0);
        let magnitude = match exponent {
            0 => fraction * 2f64.powi(-14),
            31 if fraction == 0.0 => f64::INFINITY,
            31 => f64::NAN,
            _ => (1.0 + fraction) * 2f64.powi(exponent - 15),
        };
        assert!(same(Half(bits).to_f64(), if bits >> 15 == 0 { magnitude } else { -magnitude }));
        assert!(same(Half::narrow(Half(bits).widen()), Half(bits)));
        assert!(same(BFloat::narrow(BFloat(bits).widen()), BFloat(bits)));
    }
    assert_eq!(BFloat(0xc049).widen(), -3.140625);
    let low_payload = f32::from_bits(0x7f80_0001);
    assert!(
        Half::narrow(low_payload).widen().is_nan() && BFloat::narrow(low_payload).widen().is_nan()
    );
}

fn between<I: Integer, T: Real>() {
    let rng = &mut seeded();
    let (min, max) = (I::min_value().to_wide(), I::max_value().to_wide());
    for round in 0..600 {
        // Few bits, far apart, make ties and near ties.
        let sparse: i128 =
            (0..3).map(|_| rng.random_range(-1..=1) << rng.random_range(0..I::BITS)).sum();
        let top = 1 << rng.random_range(0..I::BITS);
        let tie = top + (top >> (T::FRACTION_BITS + 1)) + rng.random_range(-1..=1);
        let choices = [min, max, sparse, tie, -tie, rng.random()];
        let n = I::from_wide(choices[round % choices.len()]).to_wide();
        let x: T = if round % 2 == 0 { sample(rng) } else { T::from_f64(n as f64 + 0.5) };
        for mode in MODES {
            let compare = |a: f64, b: f64| match a + b {
                ..1e15 | 1e30.. => (a - n.abs() as f64).total_cmp(&(n.abs() as f64 - b)),
                _ => ((32.0 * a) as i128 + (32.0 * b) as i128).cmp(&(64 * n.abs())),
            };
            let found: T = int_to_float(I::from_wide(n), mode);
            assert!(same(found, by_search(n < 0, mode, compare)), "{n} {mode:?} in f{}", T::BITS);

            let whole = [f64::round_ties_even, f64::trunc, f64::ceil, f64::floor][mode as usize];
            let expected = (whole(x.to_f64()) as i128).clamp(min, max);
            assert_eq!(float_to_int::<T, I>(x, mode).to_wide(), expected, "{:e}", x.to_f64());
        }
    }
}

#[test]
fn integers_and_floats_convert_in_every_mode() {
    fn all<T: Real>() {
        between::<i8, T>();
        between::<u16, T>();
        between::<i32, T>();
        between::<u32, T>();
        between::<i64, T>();
        between::<u64, T>();
    }
    all::<Half>();
    all::<f32>();
    all::<f64>();
}
