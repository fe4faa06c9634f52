//! Conversions between integers and floats, and between floats of different widths.
//!
//! AVX2 converts only signed integers of 32 bits. Others go through the bits of a double: one that
//! is a power of two plus a small integer has that integer in the low bits of its fraction.

use zemock_ir::ops::Width::{self, W16, W32, W64};

use super::{Comparison, VECTOR, Vector};
use crate::x64::buffer::CodeBuffer;
use crate::x64::x86::*;

/// The doubles from this one up to its double are all the integers there.
const TWO_TO_52: f64 = (1u64 << 52) as f64;
const TWO_TO_32: f64 = (1u64 << 32) as f64;

/// The values are the instructions' immediates.
#[derive(Clone, Copy)]
pub enum Rounding {
    Nearest,
    Down,
    Up,
    TowardZero,
}

impl CodeBuffer {
    pub fn with_real(&mut self, op: Opcode, width: Width, left: Vector, right: f64) -> Vector {
        let right = self.real(width, right);
        self.binary(op.float(width), left, right)
    }

    pub fn round(&mut self, width: Width, value: Vector, rounding: Rounding) -> Vector {
        const QUIETLY: i32 = 8;
        self.by_part([value], |this, [part]| {
            this.make(VECTOR, |to| vround(width).on(to, part).immediate(rounding as i32 | QUIETLY))
                .into()
        })
    }

    /// `value`, which is near one, times two to the power `k`, rounded once. That is a whole number
    /// within twice the range of exponents, and `biased` is the same plus `rounder`.
    pub fn scale_float(
        &mut self,
        width: Width,
        value: Vector,
        [k, biased]: [Vector; 2],
        rounder: u64,
    ) -> Vector {
        if self.has_avx512() {
            return self.binary(avx512::VSCALE.of(width), value, k);
        }
        let (bias, fraction) = if width == W64 { (1023, 52) } else { (127, 23) };
        let both = self.with_constant(vsub(width), width, biased, rounder - 2 * bias);
        let first = self.shift_by(VSHR, width, both, 1);
        let exponents = [first, self.binary(vsub(width), both, first)];
        exponents.into_iter().fold(value, |product, exponent| {
            let power = self.shift_by(VSHL, width, exponent, fraction);
            self.binary(VFMUL.float(width), product, power)
        })
    }

    /// From 32 bits to 64.
    pub fn extend(&mut self, is_signed: bool, value: Vector) -> Vector {
        let halves = self.split(value);
        self.unary(if is_signed { VSIGN_EXTEND } else { VZERO_EXTEND }, halves)
    }

    pub fn float_to_double(&mut self, value: Vector) -> Vector {
        let halves = self.split(value);
        self.unary(VFRESIZE.float(W32), halves)
    }

    pub fn double_to_float(&mut self, value: Vector) -> Vector {
        let halves = self.unary(VFRESIZE.float(W64), value);
        self.join(halves)
    }

    pub fn half_to_float(&mut self, value: Vector) -> Vector {
        let packed = self.by_part([value], |this, [part]| {
            let part = this.in_register(VECTOR, part);
            if this.has_avx512() {
                return this.make(VECTOR, |to| avx512::vstore(W16).on(part, to)).into();
            }
            this.pack_words([part.into(); 2])
        });
        self.unary(VHALF_TO_FLOAT, packed)
    }

    pub fn float_to_half(&mut self, value: Vector) -> Vector {
        let packed = self.by_part([value], |this, [part]| {
            let part = this.in_register(VECTOR, part);
            this.make(VECTOR, |to| VFLOAT_TO_HALF.on(part, to)).into()
        });
        self.unary(vload(W16), packed)
    }

    /// Exact for lanes of 64 bits that are below 2^52.
    pub fn small_to_double(&mut self, value: Vector) -> Vector {
        let biased = self.with_constant(VOR, W64, value, TWO_TO_52.to_bits());
        self.with_real(VFSUB, W64, biased, TWO_TO_52)
    }

    /// The reverse, for whole numbers.
    pub fn double_to_small(&mut self, value: Vector) -> Vector {
        let biased = self.with_real(VFADD, W64, value, TWO_TO_52);
        self.with_constant(VXOR, W64, biased, TWO_TO_52.to_bits())
    }

    /// Truncates doubles of less than 2^51 in size, and keeps the low 32 bits.
    pub fn double_to_word(&mut self, value: Vector) -> Vector {
        let whole = self.round(W64, value, Rounding::TowardZero);
        let biased = self.with_real(VFADD, W64, whole, 1.5 * TWO_TO_52);
        self.pick_words(biased, 0)
    }

    /// Rounds to nearest. Both widths are 32 or 64.
    pub fn integer_to_float(
        &mut self,
        is_signed: bool,
        from: Width,
        to: Width,
        value: Vector,
    ) -> Vector {
        match (from, to) {
            (W32, W64) if is_signed => {
                let halves = self.split(value);
                self.unary(VINT_TO_DOUBLE, halves)
            }
            (W32, W64) => {
                let wide = self.extend(false, value);
                self.small_to_double(wide)
            }
            _ if self.has_avx512() => {
                let result = self.unary(avx512::vto_float(is_signed, from, to), value);
                if to < from { self.join(result) } else { result }
            }
            (W32, _) if is_signed => self.unary(VINT_TO_FLOAT, value),
            (W32, _) => {
                let halves = [self.shift_by(VSHR, W32, value, 16), self.trim(W16, value)];
                let [high, low] = halves.map(|half| self.unary(VINT_TO_FLOAT, half));
                let unit = self.real(W32, 65536.0);
                self.fused(VFMADD, W32, [high, unit, low])
            }
            (_, W64) => {
                let (sign, base) = (u64::from(is_signed) << 31, TWO_TO_52 * TWO_TO_32);
                let high = self.shift_by(VSHR, W64, value, 32);
                let high = self.with_constant(VXOR, W64, high, base.to_bits() | sign);
                let high =
                    self.with_real(VFSUB, W64, high, base + TWO_TO_52 + sign as f64 * TWO_TO_32);
                let low = self.with_constant(VAND, W64, value, W32.mask());
                let low = self.with_constant(VOR, W64, low, TWO_TO_52.to_bits());
                self.binary(VFADD.float(W64), high, low)
            }
            _ => {
                let exact = self.round_to_odd(is_signed, value);
                let double = self.integer_to_float(is_signed, W64, W64, exact);
                self.double_to_float(double)
            }
        }
    }

    /// Where a 64-bit integer is too long for a double, folds its 11 low bits into the next. A float
    /// that is made from that double is then rounded as if only once.
    fn round_to_odd(&mut self, is_signed: bool, value: Vector) -> Vector {
        const LOW: u64 = (1 << 11) - 1;
        let low = self.with_constant(VAND, W64, value, LOW);
        let carried = self.with_constant(vadd(W64), W64, low, LOW);
        let sticky = self.binary(VOR, value, carried);
        let sticky = self.with_constant(VAND, W64, sticky, !LOW);
        let biased = self.with_constant(vadd(W64), W64, value, u64::from(is_signed) << 52);
        let args = [self.shift_by(VSHR, W64, biased, 53), self.splat(W64, 0)];
        let is_short = self.compare_integers(Comparison::Equal, false, W64, args);
        self.select(W64, is_short, value, sticky)
    }

    /// Truncates floats to integers of their own width. What is too large, or NaN, gives any bits,
    /// and what is too small for a signed integer gives the least.
    pub fn float_to_integer(&mut self, is_signed: bool, width: Width, value: Vector) -> Vector {
        if self.has_avx512() {
            return self.unary(avx512::vto_integer(is_signed, width), value);
        }
        if width == W64 {
            let value = self.with_real(VFMAX, W64, value, i64::MIN as f64);
            let whole = self.round(W64, value, Rounding::TowardZero);
            let high = self.with_real(VFMUL, W64, whole, 1.0 / TWO_TO_32);
            let (high, unit) = (self.round(W64, high, Rounding::Down), self.real(W64, -TWO_TO_32));
            let low = self.fused(VFMADD, W64, [high, unit, whole]);
            let high = self.with_real(VFADD, W64, high, 1.5 * TWO_TO_52);
            let (high, low) = (self.shift_by(VSHL, W64, high, 32), self.double_to_small(low));
            return self.binary(VOR, high, low);
        }
        let small = self.unary(VFLOAT_TO_INT, value);
        if is_signed {
            return small;
        }
        // What overflowed has become the top bit alone.
        let rest = self.with_real(VFSUB, W32, value, TWO_TO_32 / 2.0);
        let (rest, is_large) =
            (self.unary(VFLOAT_TO_INT, rest), self.shift_by(VSAR, W32, small, 31));
        let rest = self.binary(VAND, rest, is_large);
        self.binary(VOR, small, rest)
    }

    pub fn round_to_bfloat(&mut self, value: Vector) -> Vector {
        let high = self.shift_by(VSHR, W32, value, 16);
        let is_odd = self.with_constant(VAND, W32, high, 1);
        let nudged = self.with_constant(vadd(W32), W32, value, 0x7fff);
        let nudged = self.binary(vadd(W32), nudged, is_odd);
        let rounded = self.shift_by(VSHR, W32, nudged, 16);
        let quiet = self.with_constant(VOR, W32, high, 0x40);
        let is_nan = self.compare_floats(W32, predicate::UNORDERED, [value; 2]);
        self.select(W32, is_nan, quiet, rounded)
    }

    /// To integers that are no wider than the floats. NaN becomes zero.
    pub fn saturate(
        &mut self,
        value: Vector,
        width: Width,
        is_signed: bool,
        result: Width,
    ) -> Vector {
        let (zero, largest) = (self.splat(width, 0), result.mask() >> u32::from(is_signed));
        let predicate = if is_signed { predicate::ORDERED } else { predicate::ORDERED_GREATER };
        let is_kept = self.compare_floats(width, predicate, [value, zero]);
        let value = self.select(width, is_kept, value, zero);
        if result < width {
            let value = self.with_real(VFMIN, W64, value, largest as f64);
            let value = self.with_real(VFMAX, W64, value, i32::MIN.into());
            return self.double_to_word(value);
        }
        let whole = self.float_to_integer(is_signed, width, value);
        let (limit, largest) = (self.real(width, largest as f64 + 1.0), self.splat(width, largest));
        let is_over =
            self.compare_floats(width, predicate::ORDERED_GREATER_OR_EQUAL, [value, limit]);
        self.select(width, is_over, largest, whole)
    }
}
