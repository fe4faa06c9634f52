//! Arithmetic on integers of 32 and 64 bits. AVX2 lacks much of it, most of all for 64 bits.

use zemock_ir::ops::Width::{self, W32, W64};

use super::{Mask, Vector};
use crate::x64::buffer::CodeBuffer;
use crate::x64::x86::*;

/// The values are AVX-512's immediates.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    Equal = 0,
    Less = 1,
    LessOrEqual = 2,
    NotEqual = 4,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extreme {
    Least,
    Greatest,
}

impl CodeBuffer {
    pub fn compare_integers(
        &mut self,
        comparison: Comparison,
        is_signed: bool,
        width: Width,
        args @ [left, right]: [Vector; 2],
    ) -> Mask {
        use Comparison::*;
        if self.has_avx512() {
            let op = if is_signed { avx512::VCMP_SIGNED } else { avx512::VCMP_UNSIGNED };
            return self.compare(op.of(width), width, comparison as i32, args);
        }
        match comparison {
            Equal => self.compare(avx2::vequal(width), width, 0, args),
            Less if is_signed || width < W32 => {
                self.compare(avx2::vgreater(width), width, 0, [right, left])
            }
            Less => {
                let biased = args.map(|arg| self.with_constant(VXOR, width, arg, width.sign_bit()));
                self.compare_integers(Less, true, width, biased)
            }
            LessOrEqual if width < W64 => {
                let least = self.extreme(Extreme::Least, is_signed, width, args);
                self.compare_integers(Equal, is_signed, width, [least, left])
            }
            NotEqual | LessOrEqual => {
                let opposite = if comparison == NotEqual { Equal } else { Less };
                let mask = self.compare_integers(opposite, is_signed, width, [right, left]);
                self.not(mask)
            }
        }
    }

    pub fn extreme(
        &mut self,
        extreme: Extreme,
        is_signed: bool,
        width: Width,
        args @ [left, right]: [Vector; 2],
    ) -> Vector {
        if width < W64 || self.has_avx512() {
            let ops = [[VMIN_UNSIGNED, VMIN_SIGNED], [VMAX_UNSIGNED, VMAX_SIGNED]];
            return self.binary(
                ops[extreme as usize][usize::from(is_signed)].of(width),
                left,
                right,
            );
        }
        let is_less = self.compare_integers(Comparison::Less, is_signed, width, args);
        let [yes, no] = if extreme == Extreme::Least { args } else { [right, left] };
        self.select(width, is_less, yes, no)
    }

    pub fn multiply(&mut self, width: Width, left: Vector, right: Vector) -> Vector {
        if width < W64 || self.has_avx512() {
            return self.binary(VMUL.of(width), left, right);
        }
        let [left_high, right_high] = [left, right].map(|it| self.with_constant(VSHR, W64, it, 32));
        let [low, one, other] = [[left, right], [left_high, right], [left, right_high]]
            .map(|[a, b]| self.binary(VMUL_UNSIGNED_HALVES, a, b));
        let middle = self.binary(vadd(W64), one, other);
        let high = self.with_constant(VSHL, W64, middle, 32);
        self.binary(vadd(W64), low, high)
    }

    pub fn scale(&mut self, width: Width, value: Vector, factor: u64) -> Vector {
        match factor & width.max(W32).mask() {
            1 => value,
            factor if factor.is_power_of_two() => {
                self.with_constant(VSHL, width, value, factor.ilog2().into())
            }
            factor if factor.count_ones() == 2 => {
                let low = 1 << factor.trailing_zeros();
                let [low, high] = [low, factor - low].map(|it| self.scale(width, value, it));
                self.binary(vadd(width), low, high)
            }
            factor => {
                let factor = self.splat(width.max(W32), factor);
                self.multiply(width, value, factor)
            }
        }
    }

    /// The upper halves of the products of 32-bit lanes.
    pub fn multiply_high(&mut self, is_signed: bool, args @ [left, right]: [Vector; 2]) -> Vector {
        let op = if is_signed { VMUL_SIGNED_HALVES } else { VMUL_UNSIGNED_HALVES };
        let [left_odd, right_odd] = args.map(|arg| self.with_constant(VSHR, W64, arg, 32));
        let (even, odd) = (self.binary(op, left, right), self.binary(op, left_odd, right_odd));
        let count = self.part_lanes(W32);
        self.by_part([even, odd], |this, parts| {
            this.pick(W32, &parts, |lane| lane % 2 * count + (lane | 1))
        })
    }

    /// `VSHL`, `VSHR` or `VSAR`, by counts that are below the width.
    pub fn shift(&mut self, op: Opcode, width: Width, value: Vector, counts: Vector) -> Vector {
        if op != VSAR || width < W64 || self.has_avx512() {
            return self.binary(op.of(width), value, counts);
        }
        let zero = self.splat(W64, 0);
        let signs = self.binary(avx2::vgreater(W64), zero, value);
        let positive = self.binary(VXOR, value, signs);
        let shifted = self.binary(VSHR.of(W64), positive, counts);
        self.binary(VXOR, shifted, signs)
    }

    pub fn shift_by(&mut self, op: Opcode, width: Width, value: Vector, count: u64) -> Vector {
        let counts = self.splat(width, count);
        self.shift(op, width, value, counts)
    }

    /// To the left, by counts that are below the width. A narrow result has to be trimmed.
    pub fn rotate(&mut self, width: Width, value: Vector, counts: Vector) -> Vector {
        if self.has_avx512() && width >= W32 {
            return self.binary(avx512::VROL.of(width), value, counts);
        }
        let bits = self.splat(width, width.bits());
        let back = self.binary(vsub(width), bits, counts);
        let (high, low) =
            (self.shift(VSHL, width, value, counts), self.shift(VSHR, width, value, back));
        self.binary(VOR, high, low)
    }

    /// The bits that are set in each lane.
    pub fn count_ones(&mut self, width: Width, value: Vector) -> Vector {
        let width = width.max(W32);
        let of_nibble =
            |word: usize| (0..4).map(move |it| (word % 4 * 4 + it).count_ones() << (8 * it));
        let table = Vector::splat(self.pooled(W32, |word| of_nibble(word).sum::<u32>().into()));
        let [low, high] = [value, self.shift_by(VSHR, W32, value, 4)].map(|it| {
            let nibbles = self.with_constant(VAND, W32, it, 0x0f0f_0f0f);
            self.binary(VSHUFFLE_BYTES, table, nibbles)
        });
        let mut sums = self.binary(vadd(W32), low, high);
        for distance in [8, 16, 32].into_iter().filter(|&it| it < width.bits()) {
            let upper = self.shift_by(VSHR, width, sums, distance);
            sums = self.binary(vadd(width), sums, upper);
        }
        self.with_constant(VAND, width, sums, 0xff)
    }

    pub fn leading_zeros(&mut self, width: Width, mut value: Vector) -> Vector {
        if self.has_avx512() && width >= W32 {
            return self.unary(avx512::VLZCNT.of(width), value);
        }
        for distance in [1, 2, 4, 8, 16, 32].into_iter().filter(|&it| it < width.bits()) {
            let lower = self.shift_by(VSHR, width, value, distance);
            value = self.binary(VOR, value, lower);
        }
        let zeros = self.with_constant(VXOR, width, value, width.mask());
        self.count_ones(width, zeros)
    }
}
