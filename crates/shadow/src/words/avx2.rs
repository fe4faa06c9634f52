//! Words in the vectors of AVX2.

use std::arch::x86_64::*;

use super::{Words, by_intrinsic, operators};

/// Only code that has made sure of AVX2 may name this type.
#[derive(Clone, Copy)]
pub struct Eight(__m256i);

operators!([] Eight, by_intrinsic: _mm256_add_epi32, _mm256_sub_epi32, _mm256_mullo_epi32,
    _mm256_and_si256, _mm256_or_si256, _mm256_xor_si256);

impl Words for Eight {
    const COUNT: usize = 8;

    by_intrinsic!(shift_left, _mm256_sllv_epi32);
    by_intrinsic!(shift_right, _mm256_srlv_epi32);
    by_intrinsic!(greater, _mm256_max_epu32);
    by_intrinsic!(equals, _mm256_cmpeq_epi32);

    #[inline(always)]
    fn splat(word: u32) -> Self {
        // SAFETY: the host has AVX2.
        Self(unsafe { _mm256_set1_epi32(word as i32) })
    }

    #[inline(always)]
    fn indexes() -> Self {
        // SAFETY: as above.
        Self(unsafe { _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7) })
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
    fn signs(self) -> u32 {
        // SAFETY: as above.
        unsafe { _mm256_movemask_ps(_mm256_castsi256_ps(self.0)) as u32 }
    }

    #[inline(always)]
    unsafe fn read(words: *const u32) -> Self {
        // SAFETY: as above, and the caller vouches for the memory.
        Self(unsafe { _mm256_loadu_si256(words.cast()) })
    }

    #[inline(always)]
    unsafe fn write_where(self, words: *mut u32, lanes: u32) {
        // SAFETY: as above.
        unsafe { _mm256_maskstore_epi32(words.cast(), Self::of_lanes(lanes).0, self.0) }
    }

    #[inline(always)]
    unsafe fn write(self, words: *mut u32) {
        // SAFETY: as above.
        unsafe { _mm256_storeu_si256(words.cast(), self.0) }
    }

    #[inline(always)]
    unsafe fn load(doubles: *const u64) -> [Self; 2] {
        // SAFETY: as above.
        unsafe {
            // The shuffles keep to the halves of a vector.
            let (first, second) = (
                _mm256_loadu2_m128(doubles.add(4).cast(), doubles.cast()),
                _mm256_loadu2_m128(doubles.add(6).cast(), doubles.add(2).cast()),
            );
            let (low, high) = (
                _mm256_shuffle_ps::<0x88>(first, second),
                _mm256_shuffle_ps::<0xdd>(first, second),
            );
            [Self(_mm256_castps_si256(low)), Self(_mm256_castps_si256(high))]
        }
    }

    #[inline(always)]
    unsafe fn store(doubles: *mut u64, [low, high]: [Self; 2]) {
        // SAFETY: as above.
        unsafe {
            let (first, second) =
                (_mm256_unpacklo_epi32(low.0, high.0), _mm256_unpackhi_epi32(low.0, high.0));
            _mm256_storeu_si256(doubles.cast(), _mm256_permute2x128_si256::<0x20>(first, second));
            _mm256_storeu_si256(
                doubles.add(4).cast(),
                _mm256_permute2x128_si256::<0x31>(first, second),
            );
        }
    }

    #[inline(always)]
    fn out_of_line<T>(work: impl FnOnce() -> T) -> T {
        #[inline(never)]
        #[target_feature(enable = "avx2,fma,f16c,bmi1,bmi2,lzcnt,popcnt")]
        unsafe fn call<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: as above.
        unsafe { call(work) }
    }
}
