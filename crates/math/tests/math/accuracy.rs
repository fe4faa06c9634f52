//! Errors in ulps against OpenCL's bounds: `f64` against big numbers, and the rest against `f64`.

use zemock_math::{Half, Real, real};

use crate::big::{self, Big, big, half_turns, pi};
use crate::{sample, seeded};

struct Function {
    name: &'static str,
    /// For `f32` and `f64`. In half, everything is held to one ulp.
    bound: f64,
    /// Beyond this `f64` has overflowed or levelled out, and the reference would be slow.
    reach: f64,
    half: fn(Half, Half) -> Half,
    single: fn(f32, f32) -> f32,
    double: fn(f64, f64) -> f64,
    exact: fn(f64, f64) -> Big,
}

macro_rules! functions {
    ($($name:ident($($x:ident),+), $bound:literal, $reach:expr, $exact:expr;)*) => {
        vec![$(Function {
            name: stringify!($name),
            bound: $bound as f64,
            reach: $reach,
            half: functions!(@call ($($x),+) $name($($x),+)),
            single: functions!(@call ($($x),+) $name($($x),+)),
            double: functions!(@call ($($x),+) $name($($x),+)),
            exact: functions!(@call ($($x),+) $exact),
        }),*]
    };
    (@call ($x:ident) $body:expr) => { |$x, _| $body };
    (@call ($x:ident, $y:ident) $body:expr) => { |$x, $y| $body };
}

fn small_int(y: f64) -> i32 {
    (y % 40.0) as i32
}

fn pown<T: Real>(x: T, y: T) -> T {
    real::pown(x, small_int(y.to_f64()))
}

fn rootn<T: Real>(x: T, y: T) -> T {
    real::rootn(x, small_int(y.to_f64()))
}

/// `x` to the power `y`, where `n` decides what a negative `x` gives.
fn signed_power(x: f64, y: Big, n: f64) -> Big {
    let sign = if x < 0.0 { (-1f64).powf(n) } else { 1.0 };
    let log = (big(x.abs()).ln() * y.clone()).approximate();
    big(sign) * if log.abs() > 800.0 { big(log.exp()) } else { big::pow(x.abs(), y) }
}

fn functions() -> Vec<Function> {
    use real::*;
    use {self::pown, self::rootn};
    const ALL: f64 = f64::MAX;
    functions! {
        acos(x), 4, ALL, big(x).acos();
        acosh(x), 4, ALL, big(x).acosh();
        acospi(x), 5, ALL, big(x).acos() / pi();
        asin(x), 4, ALL, big(x).asin();
        asinh(x), 4, ALL, big(x).asinh();
        asinpi(x), 5, ALL, big(x).asin() / pi();
        atan(x), 5, ALL, big(x).atan();
        atan2(y, x), 6, ALL, big::atan2(y, x);
        atan2pi(y, x), 6, ALL, big::atan2(y, x) / pi();
        atanh(x), 5, ALL, big(x).atanh();
        atanpi(x), 5, ALL, big(x).atan() / pi();
        cbrt(x), 2, ALL, signed_power(x, big(1.0) / big(3.0), 3.0);
        cos(x), 4, ALL, big(x).cos();
        cosh(x), 4, 800.0, big(x).cosh();
        cospi(x), 4, ALL, if (x % 1.0).abs() == 0.5 { big(0.0) } else { half_turns(x).cos() };
        degrees(x), 2, ALL, big(x) * big(180.0) / pi();
        erf(x), 16, 30.0, big::erf(x);
        erfc(x), 16, 30.0, big::erfc(x);
        exp(x), 3, 800.0, big(x).exp();
        exp10(x), 3, 400.0, big::pow(10.0, big(x));
        exp2(x), 3, 1200.0, big::pow(2.0, big(x));
        expm1(x), 3, 800.0, big::unless_tiny(x, |x| x.exp() - big(1.0));
        hypot(x, y), 4, ALL, (big(x) * big(x) + big(y) * big(y)).sqrt();
        log(x), 3, ALL, big(x).ln();
        log10(x), 3, ALL, big(x).ln() / big(10.0).ln();
        log1p(x), 2, ALL, big::unless_tiny(x, |x| (x + big(1.0)).ln());
        log2(x), 3, ALL, big(x).ln() / big(2.0).ln();
        pow(x, y), 16, ALL, signed_power(x, big(y), y);
        pown(x, y), 16, ALL, signed_power(x, big(small_int(y).into()), small_int(y).into());
        powr(x, y), 16, ALL, signed_power(x, big(y), 0.5);
        radians(x), 2, ALL, big(x) * pi() / big(180.0);
        rootn(x, y), 16, ALL, match small_int(y) {
            0 => big(f64::NAN),
            n => signed_power(x, big(1.0) / big(n.into()), if n % 2 == 0 { 0.5 } else { 1.0 }),
        };
        rsqrt(x), 2, ALL, big(1.0) / big(x).sqrt();
        sin(x), 4, ALL, big(x).sin();
        sinh(x), 4, 800.0, big(x).sinh();
        sinpi(x), 4, ALL, if x % 1.0 == 0.0 { big(0.0) } else { half_turns(x).sin() };
        tan(x), 5, ALL, big(x).tan();
        tanh(x), 5, 800.0, big(x).tanh();
        tanpi(x), 6, ALL, if x % 1.0 == 0.0 { big(0.0) } else { half_turns(x).tan() };
        tgamma(x), 16, 200.0, big::gamma(x);
    }
}

/// How far `value` is from `near + offset`, in last places of `T` there.
fn ulps<T: Real>(value: T, near: f64, offset: impl FnOnce(f64) -> f64) -> f64 {
    let (value, rounded) = (value.to_f64(), T::from_f64(near).to_f64());
    if !value.is_finite() || !rounded.is_finite() {
        let agree = value == rounded || (value.is_nan() && rounded.is_nan());
        return if agree { 0.0 } else { f64::INFINITY };
    }
    let binade = f64::from_bits(near.to_bits() & f64::INFINITY.to_bits());
    let ulp = (binade / (1u64 << T::FRACTION_BITS) as f64).max(T::from_raw(1).to_f64());
    ((value - near) / ulp - offset(ulp)).abs()
}

impl Function {
    fn error<T: Real>(&self, function: fn(T, T) -> T, x: T, y: T) -> f64 {
        ulps(function(x, y), (self.double)(x.to_f64(), y.to_f64()), |_| 0.0)
    }

    fn error_of_double(&self, x: f64, y: f64) -> f64 {
        let value = (self.double)(x, y);
        // The table of edge cases has the poles and the arguments that are not finite.
        let pole = match self.name {
            "tanpi" => (x % 1.0).abs() == 0.5,
            "tgamma" => x <= 0.0 && x % 1.0 == 0.0,
            _ => false,
        };
        if pole || x.abs() > self.reach || [x, y].iter().any(|v| !v.is_finite() || *v == 0.0) {
            return 0.0;
        }
        let exact = (self.exact)(x, y);
        let near = exact.approximate();
        ulps(value, near, |ulp| ((exact - big(near)) / big(ulp)).approximate())
    }

    fn worst<T: Real>(
        &self,
        bound: f64,
        inputs: impl Iterator<Item = (T, T)>,
        error: impl Fn(T, T) -> f64,
    ) -> f64 {
        inputs.fold(0.0, |worst, (x, y)| {
            let (error, x, y) = (error(x, y), x.to_f64(), y.to_f64());
            assert!(error <= bound, "{}({x:e}, {y:e}) in f{}: {error} ulps", self.name, T::BITS);
            error.max(worst)
        })
    }
}

fn pairs<T: Real>(count: usize) -> impl Iterator<Item = (T, T)> {
    let mut rng = seeded();
    (0..count).map(move |_| (sample(&mut rng), sample(&mut rng)))
}

#[allow(clippy::print_stdout)]
fn measure(halves: usize, singles: usize, doubles: usize) {
    for f in functions() {
        let every_half = (0..=u16::MAX).map(Half).zip(pairs(halves)).map(|(x, (_, y))| (x, y));
        let inputs =
            every_half.take(if halves > 1 << 16 { halves } else { 0 }).chain(pairs(halves));
        let half = f.worst(1.0, inputs, |x, y| f.error(f.half, x, y));
        let single = f.worst(f.bound, pairs(singles), |x, y| f.error(f.single, x, y));
        let double = f.worst(f.bound, pairs(doubles), |x, y| f.error_of_double(x, y));
        println!(
            "{:8} bound {:2}  half {half:.2}  f32 {single:.2}  f64 {double:.2}",
            f.name, f.bound
        );
    }
}

#[test]
fn errors_are_within_bounds() {
    measure(2000, 5000, 100);
}

#[test]
#[ignore = "measures the errors in docs/maths.md"]
fn many_samples() {
    measure(100_000, 1_000_000, 20_000);
}

#[test]
#[ignore = "measures the errors in docs/maths.md"]
fn dense_f32() {
    let vectorised = ["exp", "exp2", "log", "log2", "sin", "cos", "erf", "tanh", "rsqrt"];
    for f in functions().iter().filter(|f| vectorised.contains(&f.name)) {
        // The others are symmetric by construction, or have no value for a negative argument.
        let last = if f.name.starts_with("exp") { u32::MAX } else { f32::INFINITY.to_bits() };
        let inputs = (0..=last).step_by(13).map(|bits| (f32::from_bits(bits), 0.0));
        println!("{:8} {:.3}", f.name, f.worst(f.bound, inputs, |x, y| f.error(f.single, x, y)));
    }
}
