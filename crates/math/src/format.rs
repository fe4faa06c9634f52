//! The floating-point types of kernels (half, bfloat16, float and double) behind one trait, so that
//! each function is written once.

/// A floating-point type of a kernel. Narrowing rounds to nearest, ties to even, and only once.
pub trait Real: Copy + Default + 'static {
    /// What it is computed in: `f64` for itself, and `f32` for the rest.
    type Work: Native;
    const BITS: u32;
    const FRACTION_BITS: u32;

    fn widen(self) -> Self::Work;
    fn narrow(work: Self::Work) -> Self;
    fn from_f64(value: f64) -> Self;
    fn to_raw(self) -> u64;
    /// Ignores the bits beyond the type's width.
    fn from_raw(bits: u64) -> Self;

    #[inline(always)]
    fn to_f64(self) -> f64 {
        self.widen().double()
    }
}

/// A type that the host computes in.
pub trait Native: num_traits::Float + 'static {
    const IS_DOUBLE: bool;
    /// Adding this to a number of less than a third of its size rounds that to a whole number.
    const ROUNDER: Self;

    fn of(value: f64) -> Self;
    fn double(self) -> f64;
    fn rint(self) -> Self;
    /// Two to the power of a whole number in the range of normal exponents.
    fn two_to(self) -> Self;
    /// Writes a positive normal number as `m * 2^e`, with `m` between √½ and √2. Returns `(m, e)`.
    fn split(self) -> (Self, Self);
}

macro_rules! native {
    ($type:ident, $bits:ty) => {
        impl Real for $type {
            type Work = Self;
            const BITS: u32 = <$bits>::BITS;
            const FRACTION_BITS: u32 = Self::MANTISSA_DIGITS - 1;

            #[inline(always)]
            fn widen(self) -> Self {
                self
            }

            #[inline(always)]
            fn narrow(work: Self) -> Self {
                work
            }

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn to_raw(self) -> u64 {
                self.to_bits().into()
            }

            #[inline(always)]
            fn from_raw(bits: u64) -> Self {
                Self::from_bits(bits as $bits)
            }
        }

        impl Native for $type {
            const IS_DOUBLE: bool = <$bits>::BITS == 64;
            const ROUNDER: Self = 1.5 / Self::EPSILON;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn double(self) -> f64 {
                self.into()
            }

            #[inline(always)]
            fn rint(self) -> Self {
                self.round_ties_even()
            }

            #[inline(always)]
            fn two_to(self) -> Self {
                let biased = self + (Self::ROUNDER + (Self::MAX_EXP - 1) as Self);
                Self::from_bits(biased.to_bits() << Self::FRACTION_BITS)
            }

            #[inline(always)]
            fn split(self) -> (Self, Self) {
                const LOW: $bits = std::$type::consts::FRAC_1_SQRT_2.to_bits();
                let bits = self.to_bits().wrapping_add($type::to_bits(1.0) - LOW);
                let m = Self::from_bits((bits % (1 << Self::FRACTION_BITS)).wrapping_add(LOW));
                let e = Self::from_bits(Self::ROUNDER.to_bits() | bits >> Self::FRACTION_BITS);
                (m, e - (Self::ROUNDER + (Self::MAX_EXP - 1) as Self))
            }
        }
    };
}

native!(f32, u32);
native!(f64, u64);

// The crate `half` is not used: its conversions do not vectorise, and round an `f64` twice.
macro_rules! short {
    ($(#[$doc:meta])* $type:ident, $fraction:literal, $widen:ident, $narrow:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default)]
        #[repr(transparent)]
        pub struct $type(pub u16);

        impl Real for $type {
            type Work = f32;
            const BITS: u32 = 16;
            const FRACTION_BITS: u32 = $fraction;

            #[inline(always)]
            fn widen(self) -> f32 {
                $widen(self.0.into())
            }

            #[inline(always)]
            fn narrow(work: f32) -> Self {
                Self($narrow(work) as u16)
            }

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                Self::narrow(round_to_odd(value))
            }

            #[inline(always)]
            fn to_raw(self) -> u64 {
                self.0.into()
            }

            #[inline(always)]
            fn from_raw(bits: u64) -> Self {
                Self(bits as u16)
            }
        }
    };
}

short!(
    /// The bits of an IEEE 754 binary16 number.
    Half, 10, widen_half, narrow_half
);
short!(
    /// The bits of a bfloat16 number.
    BFloat, 7, widen_bfloat, narrow_bfloat
);

/// The difference between the exponent biases of `f32` and half, in an `f32`'s exponent field.
const HALF_REBIAS: u32 = (127 - 15) << 23;
const HALF_INFINITY: u32 = 0x7c00;
const HALF_MIN_NORMAL: f32 = 1.0 / 16384.0;

#[inline(always)]
fn widen_half(bits: u32) -> f32 {
    let magnitude = bits & 0x7fff;
    let wide = if magnitude >= HALF_INFINITY {
        magnitude << 13 | f32::INFINITY.to_bits()
    } else if magnitude >= 1 << 10 {
        (magnitude << 13).wrapping_add(HALF_REBIAS)
    } else {
        (magnitude as i32 as f32 * (HALF_MIN_NORMAL / 1024.0)).to_bits()
    };
    f32::from_bits(wide | (bits & 0x8000) << 16)
}

#[inline(always)]
fn narrow_half(value: f32) -> u32 {
    let magnitude = value.abs();
    let narrow = if magnitude.is_nan() {
        HALF_INFINITY | 0x200 | magnitude.to_bits() >> 13 & 0x3ff
    } else if magnitude < HALF_MIN_NORMAL {
        // The last place of 0.5 is that of a subnormal half, so the addition does the rounding.
        (magnitude + 0.5).to_bits() & 0x7ff
    } else {
        shift_to_nearest(magnitude.to_bits().wrapping_sub(HALF_REBIAS), 13).min(HALF_INFINITY)
    };
    narrow | value.to_bits() >> 16 & 0x8000
}

#[inline(always)]
fn widen_bfloat(bits: u32) -> f32 {
    f32::from_bits(bits << 16)
}

#[inline(always)]
fn narrow_bfloat(value: f32) -> u32 {
    let bits = value.to_bits();
    if value.is_nan() { bits >> 16 | 0x40 } else { shift_to_nearest(bits, 16) }
}

#[inline(always)]
fn shift_to_nearest(bits: u32, shift: u32) -> u32 {
    bits.wrapping_add((1 << (shift - 1)) - 1).wrapping_add(bits >> shift & 1) >> shift
}

/// Truncates, and sets the last bit if that lost anything. Rounding the result to a shorter format
/// is then the same as rounding the original.
#[inline(always)]
fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    let back = f64::from(nearest);
    let truncated = nearest.to_bits().wrapping_sub(u32::from(back.abs() > value.abs()));
    f32::from_bits(truncated | u32::from(back != value))
}
