//! Arithmetic on integers. The types have no sign: where one matters, `sign` is their top bit for a
//! signed operation, and else zero. Flipping that bit turns one order into the other.

use super::{Word, channelwise};

/// A shift or a rotation uses only the low bits of its count.
#[inline(always)]
fn count<T: Word>(value: T) -> u32 {
    value.bits() as u32 % T::BITS
}

/// So many ones. The width is below 32.
#[inline(always)]
fn ones(width: u32) -> u32 {
    !(u32::MAX << (width % 32))
}

channelwise! {
    Add<T: Word> [] (a: T, b: T) -> T { a.wrapping_add(&b) } => Add;
    Subtract<T: Word> [] (a: T, b: T) -> T { a.wrapping_sub(&b) } => Subtract;
    Add3<T: Word> [] (a: T, b: T, c: T) -> T { a.wrapping_add(&b).wrapping_add(&c) } => Add3;
    Multiply<T: Word> [] (a: T, b: T) -> T { a.wrapping_mul(&b) } => Multiply;
    MultiplyAdd<T: Word> [] (a: T, b: T, c: T) -> T { a.wrapping_add(&b.wrapping_mul(&c)) } => MultiplyAdd;
    And<T: Word> [] (a: T, b: T) -> T { a & b } => And;
    Or<T: Word> [] (a: T, b: T) -> T { a | b } => Or;
    Xor<T: Word> [] (a: T, b: T) -> T { a ^ b } => Xor;
    /// `limit` has the bits of the count that are used.
    ShiftLeft<T: Word> [limit] (a: T, by: T) -> T { a.unsigned_shl(count(by & T::of(limit))) } => ShiftLeft;
    ShiftRight<T: Word> [limit] (a: T, by: T) -> T { a.unsigned_shr(count(by & T::of(limit))) } => ShiftRight;
    ShiftArithmetic<T: Word> [limit] (a: T, by: T) -> T { a.signed_shr(count(by & T::of(limit))) } => ShiftArithmetic;
    RotateLeft<T: Word> [] (a: T, by: T) -> T { a.rotate_left(count(by)) } => RotateLeft;
    Absolute<T: Word> [] (a: T) -> T {
        let sign = a.signed_shr(T::BITS - 1);
        (a ^ sign).wrapping_sub(&sign)
    } => Absolute;
    Minimum<T: Word> [sign] (a: T, b: T) -> T { (a ^ T::of(sign)).min(b ^ T::of(sign)) ^ T::of(sign) } => Minimum;
    Maximum<T: Word> [sign] (a: T, b: T) -> T { (a ^ T::of(sign)).max(b ^ T::of(sign)) ^ T::of(sign) } => Maximum;
    /// For 64 bits, where there is no wider type to clamp in.
    SaturatingAdd [sign] (a: u64, b: u64) -> u64 {
        if sign == 0 { a.saturating_add(b) } else { (a as i64).saturating_add(b as i64) as u64 }
    }
    MultiplyHigh [a_sign, b_sign] (a: u32, b: u32) -> u32 {
        let unsigned = ((u64::from(a) * u64::from(b)) >> 32) as u32;
        let excess = |x: u32, sign: u64, other: u32| if x & sign as u32 == 0 { 0 } else { other };
        unsigned.wrapping_sub(excess(a, a_sign, b)).wrapping_sub(excess(b, b_sign, a))
    } => MultiplyHigh;
    Carry [] (a: u32, b: u32) -> u32 { a.overflowing_add(b).1.into() } => Carry;
    Borrow [] (a: u32, b: u32) -> u32 { (a < b).into() } => Borrow;
    /// Of four pairs of bytes. The signs are those of a byte.
    DotProduct [a_sign, b_sign] (a: u32, b: u32) -> u32 {
        let byte = |x: u32, at: u32, sign: u64| (x >> at & 0xff ^ sign as u32).wrapping_sub(sign as u32);
        let product = |at| byte(a, at, a_sign).wrapping_mul(byte(b, at, b_sign));
        product(0).wrapping_add(product(8)).wrapping_add(product(16)).wrapping_add(product(24))
    } => DotProduct;
    BooleanFunction [table] (a: u32, b: u32, c: u32) -> u32 {
        let entry = |index: u32| (table as u32 >> index & 1).wrapping_neg();
        let pick = |by: u32, set: u32, clear: u32| by & set | !by & clear;
        let by_a = |index| pick(a, entry(index + 1), entry(index));
        pick(c, pick(b, by_a(6), by_a(4)), pick(b, by_a(2), by_a(0)))
    } => BooleanFunction;
    ExtractBits [sign] (width: u32, offset: u32, value: u32) -> u32 {
        let (width, offset) = (width % 32, offset % 32);
        let shifted = if sign == 0 { value >> offset } else { (value as i32 >> offset) as u32 };
        let top = if sign == 0 { 0 } else { 1 << width >> 1 };
        (shifted & ones(width) ^ top).wrapping_sub(top)
    }
    BitMask [] (width: u32, offset: u32) -> u32 { ones(width) << (offset % 32) }
    InsertBits [] (mask: u32, value: u32, into: u32) -> u32 {
        value << (mask.trailing_zeros() % 32) & mask | into & !mask
    }
    ReverseBits [] (a: u32) -> u32 { a.reverse_bits() }
    CountBits [] (a: u32) -> u32 { a.count_ones() } => CountBits;
    LeadingZeros [] (a: u32) -> u32 { a.leading_zeros() } => LeadingZeros;
    /// Counted from the top: the first bit that is set, or that differs from the sign.
    FirstBitHigh [sign] (a: u32) -> u32 {
        let bits = if a & sign as u32 == 0 { a } else { !a };
        if bits == 0 { u32::MAX } else { bits.leading_zeros() }
    }
    FirstBitLow [] (a: u32) -> u32 { if a == 0 { u32::MAX } else { a.trailing_zeros() } }
}
