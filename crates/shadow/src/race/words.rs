//! Words of 32 bits, one at a time or eight to a vector, so that one formula serves both.
//!
//! The comparison of two accesses is too deep for the compiler to vectorise by itself.

use std::arch::x86_64::*;
use std::ops::{Add, BitAnd, BitOr, BitXor, Not, Sub};

/// A comparison gives all ones or all zeros, and holds for numbers below 2^31.
pub trait Words:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Not<Output = Self>
{
    const COUNT: usize;

    fn splat(word: u32) -> Self;
    /// Which record each word stands for, in [`Self::load`] and [`Self::store`].
    fn indexes() -> Self;
    fn shift_left(self, bits: Self) -> Self;
    fn shift_right(self, bits: Self) -> Self;
    fn equals(self, other: Self) -> Self;
    fn is_below(self, other: Self) -> Self;
    fn greater(self, other: Self) -> Self;
    fn any(self) -> bool;

    /// The low and the high halves of some records.
    ///
    /// # Safety
    /// There are [`Self::COUNT`] of them.
    unsafe fn load(records: *const u64) -> [Self; 2];

    /// # Safety
    /// As for [`Self::load`].
    unsafe fn store(records: *mut u64, halves: [Self; 2]);

    #[inline(always)]
    fn select(self, yes: Self, no: Self) -> Self {
        self & yes | !self & no
    }
}

pub type One = std::num::Wrapping<u32>;

impl Words for One {
    const COUNT: usize = 1;

    #[inline(always)]
    fn splat(word: u32) -> Self {
        Self(word)
    }

    #[inline(always)]
    fn indexes() -> Self {
        Self(0)
    }

    #[inline(always)]
    fn shift_left(self, bits: Self) -> Self {
        self << bits.0 as usize
    }

    #[inline(always)]
    fn shift_right(self, bits: Self) -> Self {
        self >> bits.0 as usize
    }

    #[inline(always)]
    fn equals(self, other: Self) -> Self {
        -Self((self == other).into())
    }

    #[inline(always)]
    fn is_below(self, other: Self) -> Self {
        -Self((self < other).into())
    }

    #[inline(always)]
    fn greater(self, other: Self) -> Self {
        self.max(other)
    }

    #[inline(always)]
    fn any(self) -> bool {
        self.0 != 0
    }

    #[inline(always)]
    unsafe fn load(records: *const u64) -> [Self; 2] {
        // SAFETY: the caller vouches for the record.
        let record = unsafe { records.read() };
        [Self(record as u32), Self((record >> 32) as u32)]
    }

    #[inline(always)]
    unsafe fn store(records: *mut u64, [low, high]: [Self; 2]) {
        // SAFETY: as above.
        unsafe { records.write(u64::from(low.0) | u64::from(high.0) << 32) }
    }
}

/// Only code that has made sure of AVX2 may name this type.
#[derive(Clone, Copy)]
pub struct Eight(__m256i);

macro_rules! binary {
    ($method:ident, $intrinsic:ident) => {
        #[inline(always)]
        fn $method(self, other: Self) -> Self {
            // SAFETY: the host has AVX2.
            Self(unsafe { $intrinsic(self.0, other.0) })
        }
    };
}

macro_rules! operators {
    ($($operator:ident::$method:ident = $intrinsic:ident),*) => {$(
        impl $operator for Eight {
            type Output = Self;
            binary!($method, $intrinsic);
        }
    )*};
}

operators!(
    Add::add = _mm256_add_epi32,
    Sub::sub = _mm256_sub_epi32,
    BitAnd::bitand = _mm256_and_si256,
    BitOr::bitor = _mm256_or_si256,
    BitXor::bitxor = _mm256_xor_si256
);

impl Not for Eight {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        self ^ Self::splat(u32::MAX)
    }
}

impl Words for Eight {
    const COUNT: usize = 8;

    binary!(shift_left, _mm256_sllv_epi32);
    binary!(shift_right, _mm256_srlv_epi32);
    binary!(equals, _mm256_cmpeq_epi32);
    binary!(greater, _mm256_max_epu32);

    #[inline(always)]
    fn splat(word: u32) -> Self {
        // SAFETY: the host has AVX2.
        Self(unsafe { _mm256_set1_epi32(word as i32) })
    }

    /// The shuffles below keep to the halves of a vector.
    #[inline(always)]
    fn indexes() -> Self {
        // SAFETY: as above.
        Self(unsafe { _mm256_setr_epi32(0, 1, 4, 5, 2, 3, 6, 7) })
    }

    #[inline(always)]
    fn is_below(self, other: Self) -> Self {
        // SAFETY: as above.
        Self(unsafe { _mm256_cmpgt_epi32(other.0, self.0) })
    }

    #[inline(always)]
    fn any(self) -> bool {
        // SAFETY: as above.
        unsafe { _mm256_testz_si256(self.0, self.0) == 0 }
    }

    #[inline(always)]
    unsafe fn load(records: *const u64) -> [Self; 2] {
        // SAFETY: as above, and the caller vouches for the records.
        unsafe {
            let (first, second) =
                (_mm256_loadu_ps(records.cast()), _mm256_loadu_ps(records.add(4).cast()));
            let (low, high) = (
                _mm256_shuffle_ps::<0x88>(first, second),
                _mm256_shuffle_ps::<0xdd>(first, second),
            );
            [Self(_mm256_castps_si256(low)), Self(_mm256_castps_si256(high))]
        }
    }

    #[inline(always)]
    unsafe fn store(records: *mut u64, [low, high]: [Self; 2]) {
        // SAFETY: as above.
        unsafe {
            _mm256_storeu_si256(records.cast(), _mm256_unpacklo_epi32(low.0, high.0));
            _mm256_storeu_si256(records.add(4).cast(), _mm256_unpackhi_epi32(low.0, high.0));
        }
    }
}
