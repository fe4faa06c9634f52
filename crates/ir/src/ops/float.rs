//! The definitions of the operations on floating-point numbers. The numerics are `zemock_math`'s.

use zemock_math::convert::{float_to_float, float_to_int, int_to_float};
use zemock_math::{BFloat, Half, Real, Rounding, real};

use super::definition::{Visitor, scalar, vector};
use super::{Func, Number, Std, Width};

/// Evaluates `$body` with `$type` as the float of a width, or gives up.
macro_rules! by_float {
    ($width:expr, $type:ident => $body:expr) => {
        by_float!($width, $type => $body, $body)
    };
    ($width:expr, $type:ident => $half:expr, $body:expr) => {
        match $width {
            Width::W8 => return None,
            Width::W16 => { type $type = Half; $half }
            Width::W32 => { type $type = f32; $body }
            Width::W64 => { type $type = f64; $body }
        }
    };
}

/// The same for the integers that conversions are defined on.
macro_rules! by_integer {
    ($number:expr, $width:expr, $type:ident => $body:expr) => {
        match ($number, $width) {
            (Number::Signed, Width::W32) => {
                type $type = i32;
                $body
            }
            (Number::Signed, Width::W64) => {
                type $type = i64;
                $body
            }
            (Number::Unsigned, Width::W32) => {
                type $type = u32;
                $body
            }
            (Number::Unsigned, Width::W64) => {
                type $type = u64;
                $body
            }
            _ => return None,
        }
    };
}

/// A vector loop for float and double. Half is rare enough to go a lane at a time.
macro_rules! vectorised {
    ($width:expr, $($closure:tt)*) => {
        by_float!($width, T => scalar!($($closure)*), vector!($($closure)*))
    };
}

pub fn visit<V: Visitor>(func: Func, first: Width, result: Width) -> Option<V> {
    Some(match func {
        Func::FAdd => vectorised!(first, |a: T, b: T| T::narrow(a.widen() + b.widen())),
        Func::FSub => vectorised!(first, |a: T, b: T| T::narrow(a.widen() - b.widen())),
        Func::FMul => vectorised!(first, |a: T, b: T| T::narrow(a.widen() * b.widen())),
        Func::FDiv => vectorised!(first, |a: T, b: T| T::narrow(a.widen() / b.widen())),
        Func::FusedSub => {
            vectorised!(first, |a: T, b: T, c: T| real::fma(a, b, T::narrow(-c.widen())))
        }
        Func::FEq => vectorised!(first, |a: T, b: T| u8::from(a.widen() == b.widen())),
        Func::FLt => vectorised!(first, |a: T, b: T| u8::from(a.widen() < b.widen())),
        Func::FLe => vectorised!(first, |a: T, b: T| u8::from(a.widen() <= b.widen())),
        Func::FNe => {
            vectorised!(first, |a: T, b: T| u8::from(
                (a.widen() < b.widen()) | (b.widen() < a.widen())
            ))
        }
        Func::FOrdered => {
            vectorised!(first, |a: T, b: T| u8::from(!(a.widen().is_nan() | b.widen().is_nan())))
        }
        Func::Convert(from, to) => return convert(from, first, to, result),
        Func::Round(Number::Float) => by_float!(first, T => by_float!(result, R => {
            scalar!(|a: T, mode: u8| float_to_float::<T, R>(a, rounding(mode)))
        })),
        Func::Round(from) => by_integer!(from, first, T => by_float!(result, R => {
            scalar!(|a: T, mode: u8| int_to_float::<T, R>(a, rounding(mode)))
        })),
        Func::ToBFloat => vector!(|a: f32| BFloat::narrow(a).0),
        Func::Std(function) => return standard(function, first),
        Func::Stored(function) => match function {
            Std::frexp => by_float!(first, T => scalar!(|a: T| real::frexp(a).1)),
            Std::lgamma_r => by_float!(first, T => scalar!(|a: T| real::lgamma_r(a).1)),
            Std::remquo => by_float!(first, T => scalar!(|a: T, b: T| real::remquo(a, b).1)),
            Std::fract => return standard(Std::floor, first),
            Std::modf => return standard(Std::trunc, first),
            Std::sincos => return standard(Std::cos, first),
            _ => return None,
        },
        _ => return None,
    })
}

fn rounding(mode: u8) -> Rounding {
    use Rounding::*;
    [NearestEven, TowardZero, TowardPositive, TowardNegative][usize::from(mode % 4)]
}

fn convert<V: Visitor>(from: Number, first: Width, to: Number, result: Width) -> Option<V> {
    use Rounding::{NearestEven, TowardZero};
    Some(match (from, to) {
        (Number::Float, Number::Float) => by_float!(first, T => by_float!(result, R => {
            vector!(|a: T| float_to_float::<T, R>(a, NearestEven))
        })),
        (Number::Float, _) => by_integer!(to, result, R => {
            vectorised!(first, |a: T| float_to_int::<T, R>(a, TowardZero))
        }),
        _ => by_integer!(from, first, S => {
            vectorised!(result, |a: S| int_to_float::<S, T>(a, NearestEven))
        }),
    })
}

fn standard<V: Visitor>(function: Std, width: Width) -> Option<V> {
    macro_rules! table {
        (
            vectorised { $($vectorised:ident($($x:ident),+))* }
            plain { $($plain:ident($($y:ident $(: $type:ty)?),+) $(.$part:tt)?)* }
            $($rest:tt)*
        ) => {
            match function {
                $(Std::$vectorised => vectorised!(width, |$($x: T),+| real::$vectorised($($x),+)),)*
                $(Std::$plain => by_float!(width, T => {
                    scalar!(|$($y: table!(@type $($type)?)),+| real::$plain($($y),+) $(.$part)?)
                }),)*
                $($rest)*
            }
        };
        (@type) => { T };
        (@type $type:ty) => { $type };
    }
    Some(table! {
        vectorised {
            ceil(x) floor(x) trunc(x) rint(x) round(x) sqrt(x) rsqrt(x) fabs(x) copysign(x, y)
            fmax(x, y) fmin(x, y) fclamp(x, y, z) fma(x, y, z) mix(x, y, z)
            exp(x) exp2(x) log(x) log2(x) pow(x, y) powr(x, y) erf(x) tanh(x) sinpi(x) cospi(x)
        }
        plain {
            acos(x) acosh(x) acospi(x) asin(x) asinh(x) asinpi(x) atan(x) atan2(x, y) atanh(x)
            atanpi(x) atan2pi(x, y) cbrt(x) cosh(x) erfc(x) exp10(x) expm1(x) fdim(x, y)
            fmod(x, y) hypot(x, y) ilogb(x) lgamma(x) log10(x) log1p(x) logb(x) maxmag(x, y)
            minmag(x, y) nextafter(x, y) remainder(x, y) sinh(x) tan(x) tanpi(x) tgamma(x)
            degrees(x) radians(x) step(x, y) smoothstep(x, y, z) sign(x)
            ldexp(x, n: i32) pown(x, n: i32) rootn(x, n: i32)
            fract(x).0 frexp(x).0 lgamma_r(x).0 modf(x).0 remquo(x, y).0
        }
        Std::sin | Std::sincos => by_float!(width, T => scalar!(|x: T| real::sin(x)), V::by_chunk(
            |x: T, (), ()| real::sin(x),
            #[inline(always)]
            |x, _, _| real::sin_lanes(&x),
        )),
        Std::cos => by_float!(width, T => scalar!(|x: T| real::cos(x)), V::by_chunk(
            |x: T, (), ()| real::cos(x),
            #[inline(always)]
            |x, _, _| real::cos_lanes(&x),
        )),
        Std::native_recip => vectorised!(width, |x: T| real::recip(x)),
        Std::nan => by_float!(width, T => scalar!(|code: T| real::nan::<T>(code.to_raw()))),
        _ => return None,
    })
}
