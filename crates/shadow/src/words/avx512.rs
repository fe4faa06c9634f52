//! Words in the vectors of AVX-512.

use std::arch::x86_64::*;

use super::{Words, by_intrinsic, operators};

/// Only code that has made sure of AVX-512 may name this type.
#[derive(Clone, Copy)]
pub struct Sixteen(__m512i);

operators!([] Sixteen, by_intrinsic: _mm512_add_epi32, _mm512_sub_epi32, _mm512_mullo_epi32,
    _mm512_and_si512, _mm512_or_si512, _mm512_xor_si512);

impl Words for Sixteen {
    const COUNT: usize = 16;

    by_intrinsic!(shift_left, _mm512_sllv_epi32);
    by_intrinsic!(shift_right, _mm512_srlv_epi32);
    by_intrinsic!(greater, _mm512_max_epu32);

    #[inline(always)]
    fn splat(word: u32) -> Self {
        // SAFETY: the host has AVX-512.
        Self(unsafe { _mm512_set1_epi32(word as i32) })
    }

    #[inline(always)]
    fn indexes() -> Self {
        // SAFETY: as above.
        Self(unsafe { _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15) })
    }

    #[inline(always)]
    fn equals(self, other: Self) -> Self {
        // SAFETY: as above.
        Self(unsafe { _mm512_movm_epi32(_mm512_cmpeq_epi32_mask(self.0, other.0)) })
    }

    #[inline(always)]
    fn is_below(self, other: Self) -> Self {
        // SAFETY: as above.
        Self(unsafe { _mm512_movm_epi32(_mm512_cmplt_epi32_mask(self.0, other.0)) })
    }

    #[inline(always)]
    fn any(self) -> bool {
        // SAFETY: as above.
        unsafe { _mm512_test_epi32_mask(self.0, self.0) != 0 }
    }

    #[inline(always)]
    fn signs(self) -> u32 {
        // SAFETY: as above.
        unsafe { _mm512_movepi32_mask(self.0).into() }
    }

    #[inline(always)]
    fn of_lanes(lanes: u32) -> Self {
        // SAFETY: as above.
        Self(unsafe { _mm512_movm_epi32(lanes as u16) })
    }

    #[inline(always)]
    unsafe fn read(words: *const u32) -> Self {
        // SAFETY: as above, and the caller vouches for the memory.
        Self(unsafe { _mm512_loadu_si512(words.cast()) })
    }

    #[inline(always)]
    unsafe fn write_where(self, words: *mut u32, lanes: u32) {
        // SAFETY: as above.
        unsafe { _mm512_mask_storeu_epi32(words.cast(), lanes as u16, self.0) }
    }

    #[inline(always)]
    unsafe fn write(self, words: *mut u32) {
        // SAFETY: as above.
        unsafe { _mm512_storeu_si512(words.cast(), self.0) }
    }

    #[inline(always)]
    unsafe fn load(doubles: *const u64) -> [Self; 2] {
        // SAFETY: as above.
        unsafe {
            let (first, second) =
                (Self::read(doubles.cast()).0, Self::read(doubles.add(8).cast()).0);
            let low = Self::indexes() + Self::indexes();
            let high = low + Self::splat(1);
            [
                Self(_mm512_permutex2var_epi32(first, low.0, second)),
                Self(_mm512_permutex2var_epi32(first, high.0, second)),
            ]
        }
    }

    #[inline(always)]
    unsafe fn store(doubles: *mut u64, [low, high]: [Self; 2]) {
        // SAFETY: as above.
        unsafe {
            let first = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let second = Self(first) + Self::splat(8);
            Self(_mm512_permutex2var_epi32(low.0, first, high.0)).write(doubles.cast());
            Self(_mm512_permutex2var_epi32(low.0, second.0, high.0)).write(doubles.add(8).cast());
        }
    }

    #[inline(always)]
    fn out_of_line<T>(work: impl FnOnce() -> T) -> T {
        #[inline(never)]
        #[target_feature(enable = "avx2,fma,f16c,bmi1,bmi2,lzcnt,popcnt")]
        #[target_feature(enable = "avx512f,avx512bw,avx512cd,avx512dq,avx512vl")]
        unsafe fn call<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: as above.
        unsafe { call(work) }
    }
}
