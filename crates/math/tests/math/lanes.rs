//! A lane's result depends neither on its neighbours nor on the instruction set.

use zemock_math::{Half, Real, real};

use crate::{same, sample, seeded};

const LANES: usize = 16;

#[inline(always)]
fn compute<T: Real>(x: &[T; LANES], y: &[T; LANES]) -> Vec<[T; LANES]> {
    let mut results = vec![real::sin_lanes(x), real::cos_lanes(x)];
    macro_rules! each {
        ($($name:ident($($argument:ident),+)),*) => {$(
            let mut lanes = *x;
            for (lane, result) in lanes.iter_mut().enumerate() {
                *result = real::$name($($argument[lane]),+);
            }
            results.push(lanes);
        )*};
    }
    each!(sin(x), cos(x), exp(x), exp2(x), log(x), log2(x), erf(x), tanh(x), rsqrt(x));
    each!(pow(x, y), fma(x, y, x), fmax(x, y), round(x));
    results
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma")]
fn compute_with_fma<T: Real>(x: &[T; LANES], y: &[T; LANES]) -> Vec<[T; LANES]> {
    compute(x, y)
}

fn check<T: Real>() {
    let rng = &mut seeded();
    let agree = |a: &[[T; LANES]], b: &[[T; LANES]]| {
        a.as_flattened().iter().zip(b.as_flattened()).all(|(&a, &b)| same(a, b))
    };
    for _ in 0..200 {
        let [x, y] = [(); 2].map(|()| [(); LANES].map(|()| sample::<T>(rng)));
        let baseline = compute(&x, &y);
        assert!(agree(&baseline[..2], &baseline[2..4]));
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
            // SAFETY: the host has both features.
            assert!(agree(&baseline, &unsafe { compute_with_fma(&x, &y) }));
        }
    }
}

#[test]
fn same_bits_everywhere() {
    check::<Half>();
    check::<f32>();
    check::<f64>();
}
