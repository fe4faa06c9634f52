//! The results that OpenCL prescribes exactly.

use zemock_math::real::*;
use zemock_math::{Half, Real};

use crate::{same, sample, seeded};

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

macro_rules! exactly {
    ($($name:ident: $(($($x:expr),+ $(; $n:expr)?) = $result:expr),+;)*) => {$($(
        let found = $name($(T::from_f64($x as f64)),+ $(, $n)?).parts();
        let expected = ($result).parts();
        assert!(
            found.iter().zip(expected).all(|(&found, expected)| same(found, expected)),
            "{}{} in f{} is {found:?}", stringify!($name), stringify!(($($x),+ $(, $n)?)), T::BITS
        );
    )+)*};
}

/// `Marker` only keeps the two implementations apart.
trait Parts<Marker> {
    fn parts(self) -> [f64; 2];
}

impl<T: Real> Parts<()> for T {
    fn parts(self) -> [f64; 2] {
        [self.to_f64(), 0.0]
    }
}

impl<A: Real, B: Real> Parts<[(); 2]> for (A, B) {
    fn parts(self) -> [f64; 2] {
        [self.0.to_f64(), self.1.to_f64()]
    }
}

fn check<T: Real>() {
    let value = |bits| T::from_raw(bits).to_f64();
    let (tiny, one) = (value(1), T::from_f64(1.0).to_raw());
    let (below_one, above_one) = (value(one - 1), value(one + 1));
    let max = value(T::from_f64(INF).to_raw() - 1);
    let counted = |(x, n): (T, i32)| (x, f64::from(n));
    let frexp = |x| counted(frexp(x));
    let remquo = |x, y| counted(remquo(x, y));
    let lgamma_sign = |x| counted(lgamma_r(x)).1;
    let ilogb = |x: T| f64::from(ilogb(x));
    let lowest = tiny.log2();
    exactly! {
        acosh: (1) = 0., (0.5) = NAN, (-max) = NAN, (INF) = INF;
        acospi: (1) = 0., (-1) = 1., (0) = 0.5, (2) = NAN;
        asinpi: (-0.) = -0., (1) = 0.5, (-2) = NAN;
        atanpi: (-0.) = -0., (INF) = 0.5, (-INF) = -0.5;
        atan2pi: (0, -0.) = 1., (-0., -0.) = -1., (-0., 0) = -0., (-3, 0) = -0.5, (2, -INF) = 1.,
            (-2, INF) = -0., (INF, 2) = 0.5, (-INF, -INF) = -0.75, (INF, INF) = 0.25;
        atanh: (1) = INF, (-1) = -INF, (-0.) = -0.;
        cbrt: (-27) = -3., (-0.) = -0., (-INF) = -INF;
        ceil: (-0.5) = -0.;
        trunc: (-0.5) = -0.;
        rint: (-0.5) = -0., (2.5) = 2.;
        round: (-0.25) = -0., (2.5) = 3., (0.5 * below_one) = 0.;
        cos: (-0.) = 1., (INF) = NAN, (NAN) = NAN;
        sin: (-0.) = -0., (0) = 0., (-tiny) = -tiny, (-INF) = NAN, (NAN) = NAN;
        sincos: (-0.) = (-0., 1.);
        cospi: (-0.) = 1., (0.5) = 0., (1.5) = 0., (-2.5) = 0., (3) = -1., (max) = 1., (INF) = NAN;
        sinpi: (-0.) = -0., (1) = 0., (2) = 0., (-1) = -0., (-max) = -0., (1.5) = -1., (INF) = NAN;
        tanpi: (-0.) = -0., (1) = -0., (2) = 0., (-1) = 0., (-2) = -0., (0.5) = INF, (1.5) = -INF,
            (-0.5) = -INF, (-1.5) = INF, (INF) = NAN;
        erf: (-0.) = -0., (INF) = 1., (-max) = -1., (NAN) = NAN;
        erfc: (INF) = 0., (-INF) = 2.;
        tanh: (-0.) = -0., (INF) = 1., (-max) = -1., (NAN) = NAN;
        exp: (-0.) = 1., (INF) = INF, (max) = INF, (-INF) = 0., (-max) = 0., (NAN) = NAN;
        exp2: (0) = 1., (10) = 1024., (lowest) = tiny, (INF) = INF, (-INF) = 0., (NAN) = NAN;
        exp10: (-0.) = 1., (3) = 1000., (INF) = INF, (-INF) = 0., (NAN) = NAN;
        log: (1) = 0., (0) = -INF, (-0.) = -INF, (-tiny) = NAN, (-INF) = NAN, (INF) = INF, (NAN) = NAN;
        log2: (1) = 0., (8) = 3., (tiny) = lowest, (-0.) = -INF, (-1) = NAN, (INF) = INF;
        log10: (1000) = 3., (0) = -INF;
        rsqrt: (4) = 0.5, (0) = INF, (-0.) = -INF, (INF) = 0., (-1) = NAN;
        pow: (NAN, 0) = 1., (1, NAN) = 1., (-1, INF) = 1., (-1, -INF) = 1., (-1, NAN) = NAN,
            (NAN, 1) = NAN, (2, NAN) = NAN, (-2, 0.5) = NAN, (-2, 3) = -8., (-3, 2) = 9.,
            (10, 3) = 1000., (-1, max) = 1., (-0., -3) = -INF, (-0., -2) = INF, (-0., 3) = -0.,
            (-0., 0.5) = 0., (-0., -INF) = INF, (0.5, -INF) = INF, (-0.5, INF) = 0., (2, -INF) = 0.,
            (-INF, -3) = -0., (-INF, 3) = -INF, (-INF, 0.5) = INF, (INF, -1) = 0., (max, 1) = max,
            (tiny, 1) = tiny;
        powr: (2, -0.) = 1., (-0., -3) = INF, (-0., 3) = 0., (0, -INF) = INF, (1, 7) = 1.,
            (-2, 2) = NAN, (0, 0) = NAN, (INF, 0) = NAN, (1, INF) = NAN, (1, NAN) = NAN, (NAN, 0) = NAN;
        pown: (NAN; 0) = 1., (-0.; -3) = -INF, (-0.; -2) = INF, (-0.; 3) = -0., (-1; i32::MAX) = -1.;
        rootn: (-0.; -3) = -INF, (-0.; -2) = INF, (-0.; 2) = 0., (-0.; 3) = -0., (-4; 2) = NAN,
            (4; 0) = NAN, (-8; 3) = -2., (-INF; -3) = -0., (1; i32::MIN) = 1.;
        tgamma: (5) = 24., (-0.) = -INF, (-3) = NAN, (INF) = INF, (-INF) = NAN;
        lgamma: (1) = 0., (2) = 0., (-3) = INF, (-INF) = INF;
        lgamma_sign: (3) = 1., (-0.5) = -1., (-1.5) = 1., (0) = 0., (-2) = 0.;
        hypot: (3, -4) = 5., (INF, NAN) = INF;
        fdim: (3, 1) = 2., (1, 3) = 0., (INF, INF) = 0., (1, NAN) = NAN;
        fmax: (1, NAN) = 1., (NAN, 2) = 2., (1, 2) = 2.;
        fmin: (1, NAN) = 1., (NAN, 2) = 2., (2, 1) = 1.;
        maxmag: (-3, 2) = -3., (-2, 2) = 2., (NAN, 1) = 1.;
        minmag: (-3, 2) = 2., (2, -2) = -2., (1, NAN) = 1.;
        fclamp: (5, 0, 2) = 2., (-5, 0, 2) = 0., (NAN, 1, 2) = 1.;
        fma: (above_one, above_one, -(2.0 * above_one - 1.0)) = (above_one - 1.0).powi(2), (2, 3, 4) = 10.;
        mix: (2, 6, 0.25) = 3.;
        step: (1, 0.5) = 0., (1, 1) = 1.;
        smoothstep: (0, 2, -1) = 0., (0, 2, 1) = 0.5, (0, 2, 0.5) = 0.15625, (0, 2, 3) = 1.;
        sign: (-3) = -1., (tiny) = 1., (-0.) = -0., (NAN) = 0.;
        fmod: (-0., NAN) = NAN, (-7, 2) = -1., (1, 0) = NAN, (3, INF) = 3.;
        remainder: (7, 2) = -1., (5, 2) = 1., (-4, 2) = -0.;
        remquo: (7, 2) = (-1., 4.), (-1001, 1) = (-0., -105.), (1, 0) = (NAN, 0.), (INF, 1) = (NAN, 0.);
        fract: (-0.) = (-0., -0.), (-1.25) = (0.75, -2.), (-tiny) = (below_one, -1.),
            (INF) = (0., INF), (-INF) = (-0., -INF), (NAN) = (NAN, NAN);
        modf: (-1.25) = (-0.25, -1.), (-2) = (-0., -2.), (-INF) = (-0., -INF), (NAN) = (NAN, NAN);
        frexp: (-12) = (-0.75, 4.), (tiny) = (0.5, lowest + 1.0), (-0.) = (-0., 0.), (INF) = (INF, 0.),
            (NAN) = (NAN, 0.);
        ldexp: (3; 2) = 12., (1.5; lowest as i32) = 2.0 * tiny, (tiny; i32::MAX) = INF,
            (-max; i32::MIN) = -0.;
        ilogb: (-12) = 3., (tiny) = lowest, (0) = i32::MIN as f64, (INF) = i32::MAX as f64,
            (NAN) = i32::MAX as f64;
        logb: (0.3) = -2., (-0.) = -INF, (-INF) = INF, (NAN) = NAN;
        nextafter: (-0., 1) = tiny, (0, -1) = -tiny, (0, -0.) = -0., (-tiny, 1) = -0.,
            (1, 0) = below_one, (-1, -2) = -above_one, (max, INF) = INF, (INF, 0) = max, (1, NAN) = NAN;
    }

    assert!([0, 5, u64::MAX].iter().all(|&code| nan::<T>(code).to_f64().is_nan()));
    assert_eq!(nan::<T>(5).to_raw() % 16, 5);
}

#[test]
fn prescribed_results() {
    check::<Half>();
    check::<f32>();
    check::<f64>();
}

#[test]
fn decompositions_add_up() {
    let rng = &mut seeded();
    for _ in 0..20_000 {
        let [x, y]: [f64; 2] = [sample(rng), sample(rng)];
        let (fraction, exponent) = frexp(x);
        assert!(same(ldexp(fraction, exponent), x), "{x:e}");
        assert!(same(fmod(x, y), x % y), "{x:e} {y:e}");
        let (rest, quotient) = remquo(x, y);
        assert!(same(rest, remainder(x, y)), "{x:e} {y:e}");
        if (x / y).abs() < 1e12 && y.is_normal() {
            assert_eq!(f64::from(quotient), ((x - rest) / y).round() % 128.0, "{x:e} {y:e}");
        }
        let (log, sign) = lgamma_r(x);
        if tgamma(x).is_normal() {
            assert!((f64::from(sign) * log.exp() / tgamma(x) - 1.0).abs() < 1e-11, "{x:e}");
        }
    }
}
