//! Integer functions against arithmetic that cannot overflow.

use proptest::prelude::*;
use zemock_math::int::*;

use crate::seeded;

fn check<T: Integer>() {
    let (min, max) = (T::min_value().to_wide(), T::max_value().to_wide());
    let rng = &mut seeded();
    for _ in 0..5000 {
        let [x, y, z] = [(); 3].map(|()| {
            let near =
                [0, min, max, rng.random(), rng.random::<i128>() >> rng.random_range(64..128)];
            T::from_wide(
                near[rng.random_range(0..near.len())].wrapping_add(rng.random_range(-1..=1)),
            )
        });
        let [a, b, c] = [x, y, z].map(T::to_wide);
        let bit = |n: i128| a >> n.rem_euclid(T::BITS.into()) & 1;
        let positions = || 0..i128::from(T::BITS);
        // Of a product of two `u64`, the bits that wrapping keeps are enough.
        let high = a.wrapping_mul(b) >> T::BITS;
        let cases = [
            ("abs", abs(x), a.abs()),
            ("abs_diff", abs_diff(x, y), (a - b).abs()),
            ("add_sat", add_sat(x, y), (a + b).clamp(min, max)),
            ("sub_sat", sub_sat(x, y), (a - b).clamp(min, max)),
            ("hadd", hadd(x, y), (a + b) >> 1),
            ("rhadd", rhadd(x, y), (a + b + 1) >> 1),
            ("clamp", clamp(x, y, z), if b > c { c } else { a.clamp(b, c) }),
            ("clz", clz(x), positions().rev().take_while(|&n| bit(n) == 0).count() as i128),
            ("ctz", ctz(x), positions().take_while(|&n| bit(n) == 0).count() as i128),
            ("popcount", popcount(x), positions().map(bit).sum()),
            ("rotate", rotate(x, y), positions().map(|n| bit(n - b) << n).sum()),
            ("mul_hi", mul_hi(x, y), high),
            ("mad_hi", mad_hi(x, y, z), high + c),
            ("mad_sat", mad_sat(x, y, z), a.saturating_mul(b).saturating_add(c).clamp(min, max)),
            ("mad24", mad24(x, y, z), a.wrapping_mul(b).wrapping_add(c)),
        ];
        for (name, found, expected) in cases {
            assert_eq!(found.to_wide(), T::from_wide(expected).to_wide(), "{name}({a}, {b}, {c})");
        }
    }
}

#[test]
fn every_width_and_sign() {
    let checks = [check::<i8>, check::<u8>, check::<i16>, check::<u16>, check::<i32>, check::<u32>];
    checks.into_iter().chain([check::<i64>, check::<u64>]).for_each(|check| check());
}

#[test]
fn upsample_does_not_extend_the_low_half() {
    assert_eq!(upsample::<i8, i16>(1, -1), 0x1ff);
    assert_eq!(upsample::<i16, i32>(-1, 2), -0xfffe);
    assert_eq!(upsample::<u32, u64>(u32::MAX, 1), 0xffff_ffff_0000_0001);
}
