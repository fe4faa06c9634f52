//! The types that builtins compute in.

/// Implemented only for plain numbers, of which any bytes are a valid value.
pub(super) trait Element: Copy + Default + PartialEq + Send + Sync + 'static {
    const SIZE: u64 = size_of::<Self>() as u64;

    /// From the low bytes of an argument.
    fn from_argument(bits: u64) -> Self;
    fn from_index(index: u64) -> Self;
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

macro_rules! element {
    ($type:ty, $bits:ty, $plus:path, $times:path) => {
        impl Element for $type {
            fn from_argument(bits: u64) -> Self {
                Self::from_ne_bytes((bits as $bits).to_ne_bytes())
            }

            #[inline(always)]
            fn from_index(index: u64) -> Self {
                // Indices fit in 63 bits, and hosts convert signed numbers faster.
                index as i64 as Self
            }

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                $times(self, other)
            }
        }
    };
}

element!(f32, u32, std::ops::Add::add, std::ops::Mul::mul);
element!(f64, u64, std::ops::Add::add, std::ops::Mul::mul);
element!(u32, u32, u32::wrapping_add, u32::wrapping_mul);
element!(u64, u64, u64::wrapping_add, u64::wrapping_mul);
