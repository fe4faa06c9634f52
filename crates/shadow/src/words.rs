//! Words of 32 bits, one at a time or in vectors, so that one formula serves all.
//!
//! The checks of a chunk's accesses are too deep for the compiler to vectorise by itself.

mod avx2;
mod avx512;
mod pair;

use std::ops::{Add, BitAnd, BitOr, BitXor, Mul, Not, Sub};

pub use avx2::Eight;
pub use avx512::Sixteen;
pub use pair::Pair;

/// Arithmetic wraps. A comparison gives all ones or all zeros, and holds for numbers below 2^31.
pub trait Words:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Not<Output = Self>
{
    const COUNT: usize;

    fn splat(word: u32) -> Self;
    /// Zero, one, two and so on.
    fn indexes() -> Self;
    fn shift_left(self, bits: Self) -> Self;
    fn shift_right(self, bits: Self) -> Self;
    fn equals(self, other: Self) -> Self;
    fn is_below(self, other: Self) -> Self;
    fn greater(self, other: Self) -> Self;
    fn any(self) -> bool;
    /// The top bit of each.
    fn signs(self) -> u32;

    /// # Safety
    /// For this and the next four, each pointer has [`Self::COUNT`] elements. It need not be aligned.
    unsafe fn read(words: *const u32) -> Self;

    /// Writes the words that have a bit in `lanes`.
    ///
    /// # Safety
    /// See [`Self::read`]. Only those words need be there.
    unsafe fn write_where(self, words: *mut u32, lanes: u32);

    /// # Safety
    /// See [`Self::read`].
    unsafe fn write(self, words: *mut u32);

    /// The low and the high halves of some double words.
    ///
    /// # Safety
    /// See [`Self::read`].
    unsafe fn load(doubles: *const u64) -> [Self; 2];

    /// # Safety
    /// See [`Self::read`].
    unsafe fn store(doubles: *mut u64, halves: [Self; 2]);

    /// Runs a closure that is `#[inline(always)]` out of line, with the instructions of this type.
    fn out_of_line<T>(work: impl FnOnce() -> T) -> T;

    #[inline(always)]
    fn select(self, yes: Self, no: Self) -> Self {
        self & yes | !self & no
    }

    /// All ones in the words that have a bit.
    #[inline(always)]
    fn of_lanes(lanes: u32) -> Self {
        let own = Self::splat(1).shift_left(Self::indexes());
        (Self::splat(lanes) & own).equals(own)
    }

    /// A bit for each word that is at most the limit, for any numbers without a sign.
    #[inline(always)]
    fn at_most(self, limit: u32) -> u32 {
        self.greater(Self::splat(limit)).equals(Self::splat(limit)).signs()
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
    fn signs(self) -> u32 {
        self.0 >> 31
    }

    #[inline(always)]
    unsafe fn read(words: *const u32) -> Self {
        // SAFETY: the caller vouches for the word.
        Self(unsafe { words.read_unaligned() })
    }

    #[inline(always)]
    unsafe fn write_where(self, words: *mut u32, lanes: u32) {
        if lanes & 1 != 0 {
            // SAFETY: as above.
            unsafe { self.write(words) }
        }
    }

    #[inline(always)]
    unsafe fn write(self, words: *mut u32) {
        // SAFETY: as above.
        unsafe { words.write_unaligned(self.0) }
    }

    #[inline(always)]
    unsafe fn load(doubles: *const u64) -> [Self; 2] {
        // SAFETY: as above.
        let double = unsafe { doubles.read_unaligned() };
        [Self(double as u32), Self((double >> 32) as u32)]
    }

    #[inline(always)]
    unsafe fn store(doubles: *mut u64, [low, high]: [Self; 2]) {
        // SAFETY: as above.
        unsafe { doubles.write_unaligned(u64::from(low.0) | u64::from(high.0) << 32) }
    }

    #[inline(never)]
    fn out_of_line<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
}

/// Implements the operators for a type, given a macro that defines a method by an argument.
macro_rules! operators {
    ([$($generics:tt)*] $type:ty, $define:ident: $add:tt, $sub:tt, $mul:tt, $and:tt, $or:tt, $xor:tt) => {
        impl<$($generics)*> std::ops::Add for $type { type Output = Self; $define!(add, $add); }
        impl<$($generics)*> std::ops::Sub for $type { type Output = Self; $define!(sub, $sub); }
        impl<$($generics)*> std::ops::Mul for $type { type Output = Self; $define!(mul, $mul); }
        impl<$($generics)*> std::ops::BitAnd for $type { type Output = Self; $define!(bitand, $and); }
        impl<$($generics)*> std::ops::BitOr for $type { type Output = Self; $define!(bitor, $or); }
        impl<$($generics)*> std::ops::BitXor for $type { type Output = Self; $define!(bitxor, $xor); }

        impl<$($generics)*> std::ops::Not for $type {
            type Output = Self;

            #[inline(always)]
            fn not(self) -> Self {
                self ^ Self::splat(u32::MAX)
            }
        }
    };
}
use operators;

/// Defines a method of two vectors as one instruction.
macro_rules! by_intrinsic {
    ($method:ident, $intrinsic:ident) => {
        #[inline(always)]
        fn $method(self, other: Self) -> Self {
            // SAFETY: the host has the type's instructions.
            Self(unsafe { $intrinsic(self.0, other.0) })
        }
    };
}
use by_intrinsic;
