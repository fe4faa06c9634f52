//! The integer functions of OpenCL.std. The type argument chooses between the `s_` and `u_` forms.
//!
//! Where OpenCL returns the unsigned type (`abs`, `abs_diff`), these return the same bits in `T`.

use num_traits::{PrimInt, WrappingAdd, WrappingMul, WrappingSub};

pub trait Integer: PrimInt + WrappingAdd + WrappingSub + WrappingMul + Default + 'static {
    const BITS: u32;
    const IS_SIGNED: bool;

    fn to_wide(self) -> i128;
    /// Keeps the low bits.
    fn from_wide(value: i128) -> Self;
    fn to_single(self) -> f32;
    fn to_double(self) -> f64;
    /// Truncates and saturates.
    fn from_double(value: f64) -> Self;
    /// The high half of `self * y`, and `self * y + z` saturated.
    fn long_multiply(self, y: Self, z: Self) -> (Self, Self);
}

macro_rules! integers {
    ($($type:ty => $long:ty),*) => {$(
        impl Integer for $type {
            const BITS: u32 = <$type>::BITS;
            const IS_SIGNED: bool = <$type>::MIN != 0;

            #[inline(always)]
            fn to_wide(self) -> i128 {
                self.into()
            }

            #[inline(always)]
            fn from_wide(value: i128) -> Self {
                value as Self
            }

            #[inline(always)]
            fn to_single(self) -> f32 {
                self as f32
            }

            #[inline(always)]
            fn to_double(self) -> f64 {
                self as f64
            }

            #[inline(always)]
            fn from_double(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn long_multiply(self, y: Self, z: Self) -> (Self, Self) {
                let product = <$long>::from(self).wrapping_mul(y.into());
                let sum = product.wrapping_add(z.into());
                let saturated = clamp(sum, Self::MIN.into(), Self::MAX.into());
                ((product >> Self::BITS) as Self, saturated as Self)
            }
        }
    )*};
}

integers!(i8 => i16, i16 => i32, i32 => i64, i64 => i128);
integers!(u8 => u16, u16 => u32, u32 => u64, u64 => u128);

#[inline(always)]
pub fn abs<T: Integer>(x: T) -> T {
    abs_diff(x, T::zero())
}

#[inline(always)]
pub fn abs_diff<T: Integer>(x: T, y: T) -> T {
    x.max(y).wrapping_sub(&x.min(y))
}

#[inline(always)]
pub fn add_sat<T: Integer>(x: T, y: T) -> T {
    x.saturating_add(y)
}

#[inline(always)]
pub fn sub_sat<T: Integer>(x: T, y: T) -> T {
    x.saturating_sub(y)
}

/// `(x + y) >> 1`, without overflow.
#[inline(always)]
pub fn hadd<T: Integer>(x: T, y: T) -> T {
    (x & y).wrapping_add(&((x ^ y) >> 1))
}

/// `(x + y + 1) >> 1`, without overflow.
#[inline(always)]
pub fn rhadd<T: Integer>(x: T, y: T) -> T {
    (x | y).wrapping_sub(&((x ^ y) >> 1))
}

/// Gives `high` if the bounds are crossed.
#[inline(always)]
pub fn clamp<T: Ord>(x: T, low: T, high: T) -> T {
    x.max(low).min(high)
}

#[inline(always)]
pub fn clz<T: Integer>(x: T) -> T {
    T::from_wide(x.leading_zeros().into())
}

#[inline(always)]
pub fn ctz<T: Integer>(x: T) -> T {
    T::from_wide(x.trailing_zeros().into())
}

#[inline(always)]
pub fn popcount<T: Integer>(x: T) -> T {
    T::from_wide(x.count_ones().into())
}

#[inline(always)]
pub fn mul_hi<T: Integer>(x: T, y: T) -> T {
    x.long_multiply(y, T::zero()).0
}

#[inline(always)]
pub fn mad_hi<T: Integer>(x: T, y: T, z: T) -> T {
    mul_hi(x, y).wrapping_add(&z)
}

#[inline(always)]
pub fn mad_sat<T: Integer>(x: T, y: T, z: T) -> T {
    x.long_multiply(y, z).1
}

/// To the left, by the count modulo the width.
#[inline(always)]
pub fn rotate<T: Integer>(x: T, count: T) -> T {
    x.rotate_left(count.to_wide() as u32)
}

/// Joins the bits of two halves into a `W` of twice the width.
#[inline(always)]
pub fn upsample<T: Integer, W: Integer>(high: T, low: T) -> W {
    W::from_wide(high.to_wide() << T::BITS | low.to_wide() & ((1 << T::BITS) - 1))
}

/// OpenCL leaves the product of operands beyond 24 bits to the implementation. Here it is the
/// ordinary one.
#[inline(always)]
pub fn mul24<T: Integer>(x: T, y: T) -> T {
    x.wrapping_mul(&y)
}

#[inline(always)]
pub fn mad24<T: Integer>(x: T, y: T, z: T) -> T {
    mul24(x, y).wrapping_add(&z)
}
