//! The definitions of the operations on integers, and on plain bits.

// The same source serves every width, so at one of them a cast changes nothing.
#![allow(clippy::unnecessary_cast)]

use zemock_math::int;

use super::definition::{Visitor, scalar, vector};
use super::{Func, Std, Width};
use crate::by_width;
use crate::chunk::each_lane;

pub fn visit<V: Visitor>(func: Func, first: Width, result: Width) -> Option<V> {
    macro_rules! unsigned {
        ($width:expr, $type:ident => $body:expr) => { by_width!($width, $type => $body) };
        ($body:expr) => { by_width!(first, T => $body) };
    }
    macro_rules! signed {
        ($body:expr) => { by_width!(first, T in i8, i16, i32, i64 => $body) };
    }
    Some(match func {
        Func::Add => unsigned!(vector!(|a: T, b: T| a.wrapping_add(b))),
        Func::Sub => unsigned!(vector!(|a: T, b: T| a.wrapping_sub(b))),
        Func::Mul => unsigned!(vector!(|a: T, b: T| a.wrapping_mul(b))),
        Func::UDiv | Func::URem | Func::SDiv | Func::SRem => division(func, first),
        Func::And => unsigned!(vector!(|a: T, b: T| a & b)),
        Func::Or => unsigned!(vector!(|a: T, b: T| a | b)),
        Func::Xor => unsigned!(vector!(|a: T, b: T| a ^ b)),
        Func::Shl => unsigned!(vector!(|a: T, b: T| a.wrapping_shl(b as u32))),
        Func::LShr => unsigned!(vector!(|a: T, b: T| a.wrapping_shr(b as u32))),
        Func::AShr => signed!(vector!(|a: T, b: T| a.wrapping_shr(b as u32))),
        Func::BitReverse => unsigned!(scalar!(|a: T| a.reverse_bits())),
        Func::Eq => unsigned!(vector!(|a: T, b: T| u8::from(a == b))),
        Func::Ne => unsigned!(vector!(|a: T, b: T| u8::from(a != b))),
        Func::ULt => unsigned!(vector!(|a: T, b: T| u8::from(a < b))),
        Func::ULe => unsigned!(vector!(|a: T, b: T| u8::from(a <= b))),
        Func::SLt => signed!(vector!(|a: T, b: T| u8::from(a < b))),
        Func::SLe => signed!(vector!(|a: T, b: T| u8::from(a <= b))),
        Func::Select => {
            unsigned!(result, T => vector!(|test: u8, a: T, b: T| if test != 0 { a } else { b }))
        }
        Func::Resize => unsigned!(unsigned!(result, R => vector!(|a: T| a as R))),
        Func::SignExtend => match (first, result) {
            (Width::W8, Width::W16) => vector!(|a: i8| i16::from(a)),
            (Width::W8, Width::W32) => vector!(|a: i8| i32::from(a)),
            (Width::W8, Width::W64) => vector!(|a: i8| i64::from(a)),
            (Width::W16, Width::W32) => vector!(|a: i16| i32::from(a)),
            (Width::W16, Width::W64) => vector!(|a: i16| i64::from(a)),
            _ => vector!(|a: i32| i64::from(a)),
        },
        Func::High => match first {
            Width::W16 => vector!(|a: u16| (a >> 8) as u8),
            Width::W32 => vector!(|a: u32| (a >> 16) as u16),
            _ => vector!(|a: u64| (a >> 32) as u32),
        },
        Func::Concat => match first {
            Width::W8 => vector!(|low: u8, high: u8| int::upsample::<_, u16>(high, low)),
            Width::W16 => vector!(|low: u16, high: u16| int::upsample::<_, u32>(high, low)),
            _ => vector!(|low: u32, high: u32| int::upsample::<_, u64>(high, low)),
        },
        Func::Std(function) => match function {
            Std::s_abs => signed!(vector!(|a: T| int::abs(a))),
            Std::s_min => signed!(vector!(|a: T, b: T| a.min(b))),
            Std::u_min => unsigned!(vector!(|a: T, b: T| a.min(b))),
            Std::s_max => signed!(vector!(|a: T, b: T| a.max(b))),
            Std::u_max => unsigned!(vector!(|a: T, b: T| a.max(b))),
            Std::s_clamp => signed!(scalar!(|a: T, b: T, c: T| int::clamp(a, b, c))),
            Std::u_clamp => unsigned!(scalar!(|a: T, b: T, c: T| int::clamp(a, b, c))),
            Std::s_abs_diff => signed!(scalar!(|a: T, b: T| int::abs_diff(a, b))),
            Std::u_abs_diff => unsigned!(scalar!(|a: T, b: T| int::abs_diff(a, b))),
            Std::s_add_sat => signed!(scalar!(|a: T, b: T| int::add_sat(a, b))),
            Std::u_add_sat => unsigned!(scalar!(|a: T, b: T| int::add_sat(a, b))),
            Std::s_sub_sat => signed!(scalar!(|a: T, b: T| int::sub_sat(a, b))),
            Std::u_sub_sat => unsigned!(scalar!(|a: T, b: T| int::sub_sat(a, b))),
            Std::s_hadd => signed!(scalar!(|a: T, b: T| int::hadd(a, b))),
            Std::u_hadd => unsigned!(scalar!(|a: T, b: T| int::hadd(a, b))),
            Std::s_rhadd => signed!(scalar!(|a: T, b: T| int::rhadd(a, b))),
            Std::u_rhadd => unsigned!(scalar!(|a: T, b: T| int::rhadd(a, b))),
            Std::s_mul_hi => signed!(scalar!(|a: T, b: T| int::mul_hi(a, b))),
            // Random number generators lean on this one.
            Std::u_mul_hi if first == Width::W32 => vector!(|a: u32, b: u32| int::mul_hi(a, b)),
            Std::u_mul_hi => unsigned!(scalar!(|a: T, b: T| int::mul_hi(a, b))),
            Std::s_mad_hi => signed!(scalar!(|a: T, b: T, c: T| int::mad_hi(a, b, c))),
            Std::u_mad_hi => unsigned!(scalar!(|a: T, b: T, c: T| int::mad_hi(a, b, c))),
            Std::s_mad_sat => signed!(scalar!(|a: T, b: T, c: T| int::mad_sat(a, b, c))),
            Std::u_mad_sat => unsigned!(scalar!(|a: T, b: T, c: T| int::mad_sat(a, b, c))),
            Std::s_mul24 => vector!(|a: i32, b: i32| int::mul24(a, b)),
            Std::u_mul24 => vector!(|a: u32, b: u32| int::mul24(a, b)),
            Std::s_mad24 => vector!(|a: i32, b: i32, c: i32| int::mad24(a, b, c)),
            Std::u_mad24 => vector!(|a: u32, b: u32, c: u32| int::mad24(a, b, c)),
            Std::clz => unsigned!(scalar!(|a: T| int::clz(a))),
            Std::ctz => unsigned!(scalar!(|a: T| int::ctz(a))),
            Std::popcount => unsigned!(scalar!(|a: T| int::popcount(a))),
            Std::rotate => unsigned!(vector!(|a: T, b: T| int::rotate(a, b))),
            _ => return None,
        },
        _ => return None,
    })
}

/// Dividing by zero gives all ones, and leaves the dividend as the remainder.
fn division<V: Visitor>(func: Func, width: Width) -> V {
    // No host has vector division for integers, but that of doubles is exact for small ones.
    macro_rules! define {
        ($type:ty, |$a:ident, $b:ident, $quotient:ident| $result:expr) => {{
            #[inline(always)]
            fn exact($a: $type, $b: $type) -> $type {
                let $quotient = if $b == 0 { !0 } else { $a.wrapping_div($b) };
                $result
            }
            V::by_chunk(
                |a, b, ()| exact(a, b),
                #[inline(always)]
                |a: [$type; _], b: [$type; _], _| {
                    const SHIFT: f64 = (1u64 << 52) as f64;
                    let all = a.iter().zip(&b).fold(0, |all, (&a, &b)| all | a | b);
                    if (all as u64) >> 52 != 0 {
                        return each_lane(|lane| exact(a[lane], b[lane]));
                    }
                    let float = |n: $type| f64::from_bits(SHIFT.to_bits() | n as u64) - SHIFT;
                    each_lane(
                        #[inline(always)]
                        |lane| {
                            let ($a, $b) = (a[lane], b[lane]);
                            let whole = (float($a) / float($b)).floor() + SHIFT;
                            let whole = (whole.to_bits() ^ SHIFT.to_bits()) as $type;
                            let $quotient = if $b == 0 { !0 } else { whole };
                            $result
                        },
                    )
                },
            )
        }};
    }
    macro_rules! both {
        ($type:ty) => {
            match func {
                Func::UDiv | Func::SDiv => define!($type, |a, b, quotient| quotient),
                _ => define!($type, |a, b, quotient| a.wrapping_sub(quotient.wrapping_mul(b))),
            }
        };
    }
    match func {
        Func::UDiv | Func::URem => by_width!(width, T => both!(T)),
        _ => by_width!(width, T in i8, i16, i32, i64 => both!(T)),
    }
}
