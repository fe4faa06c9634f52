//! The elementary functions that kernels spend their time in, inline.
//!
//! Each repeats the roundings of its definition in `zemock_math::real`, under the same names,
//! and so gives the same bits. The reasons for the steps are given there. A function is emitted for
//! a few parts of a value at a time: enough to hide its latency, and no more than fit in registers.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, LN_2, LOG2_E};

use zemock_ir::ops::Width::{self, W32, W64};
use zemock_ir::ops::{Func, Std};
use zemock_ir::vcode::VInst;
use zemock_math::Native;
use zemock_math::coefficients::*;

use super::Lowering;
use crate::x64::buffer::CodeBuffer;
use crate::x64::simd::{Comparison, Mask, Vector};
use crate::x64::x86::*;

/// Some parts of a value, or a constant.
#[derive(Clone, Copy)]
#[allow(clippy::large_enum_variant)]
enum Real {
    Parts(Vector),
    Constant(f64),
}

impl From<f64> for Real {
    fn from(value: f64) -> Self {
        Self::Constant(value)
    }
}

/// Emits arithmetic on floats or of doubles.
struct Arithmetic<'a> {
    out: &'a mut CodeBuffer,
    width: Width,
    /// Whether a logarithm may take its argument to be positive and normal.
    is_ordinary: bool,
}

macro_rules! binary {
    ($($name:ident = $op:ident),*) => {$(
        fn $name(&mut self, left: impl Into<Real>, right: impl Into<Real>) -> Real {
            let [left, right] = [left.into(), right.into()].map(|it| self.vector(it));
            Real::Parts(self.out.binary($op.float(self.width), left, right))
        }
    )*};
}

impl Arithmetic<'_> {
    binary!(add = VFADD, sub = VFSUB, mul = VFMUL, div = VFDIV, min = VFMIN, max = VFMAX);

    fn vector(&mut self, real: Real) -> Vector {
        match real {
            Real::Parts(parts) => parts,
            Real::Constant(value) => self.out.real(self.width, value),
        }
    }

    fn by_precision<T>(&self, single: T, double: T) -> T {
        if self.width == W64 { double } else { single }
    }

    fn rounder(&self) -> f64 {
        self.by_precision(f32::ROUNDER.into(), f64::ROUNDER)
    }

    fn bits_of(&self, value: f64) -> u64 {
        self.by_precision((value as f32).to_bits().into(), value.to_bits())
    }

    fn mul_add(&mut self, x: Real, y: impl Into<Real>, z: impl Into<Real>) -> Real {
        let args = [x, y.into(), z.into()].map(|it| self.vector(it));
        Real::Parts(self.out.fused(VFMADD, self.width, args))
    }

    /// An operation on the bits of a number, and a constant.
    fn bitwise(&mut self, op: Opcode, x: Real, bits: u64) -> Real {
        let x = self.vector(x);
        Real::Parts(self.out.with_constant(op, self.width, x, bits))
    }

    fn abs(&mut self, x: Real) -> Real {
        self.bitwise(VAND, x, !self.width.sign_bit())
    }

    /// Negates `x` where `by` has its sign bit set.
    fn flip(&mut self, x: Real, by: Real) -> Real {
        let args = [x, self.bitwise(VAND, by, self.width.sign_bit())].map(|it| self.vector(it));
        Real::Parts(self.out.binary(VXOR, args[0], args[1]))
    }

    fn compare(&mut self, x: Real, predicate: i32, y: impl Into<Real>) -> Mask {
        let args = [x, y.into()].map(|it| self.vector(it));
        self.out.compare_floats(self.width, predicate, args)
    }

    fn select(&mut self, test: Mask, yes: impl Into<Real>, no: impl Into<Real>) -> Real {
        let [yes, no] = [yes.into(), no.into()].map(|it| self.vector(it));
        Real::Parts(self.out.select(self.width, test, yes, no))
    }

    fn polynomial(&mut self, x: Real, coefficients: &[f64]) -> Real {
        let square = self.mul(x, x);
        self.polynomial_with([x, square], coefficients)
    }

    fn polynomial_with(&mut self, [x, square]: [Real; 2], coefficients: &[f64]) -> Real {
        let mut sum = None;
        for pair in coefficients.chunks(2).rev() {
            let pair = pair.get(1).map_or(pair[0].into(), |&high| self.mul_add(x, high, pair[0]));
            sum = Some(sum.map_or(pair, |sum| self.mul_add(sum, square, pair)));
        }
        sum.unwrap_or(0.0.into())
    }

    fn round_to_integer(&mut self, x: Real) -> Real {
        let biased = self.add(x, self.rounder());
        self.sub(biased, self.rounder())
    }

    fn clamp_magnitude(&mut self, x: Real, limit: f64) -> Real {
        let x = self.min(limit, x);
        self.max(-limit, x)
    }

    fn two_to(&mut self, k: Real) -> Real {
        let biased = self.add(k, self.rounder() + self.by_precision(127.0, 1023.0));
        self.bitwise(VSHL, biased, self.by_precision(23, 52))
    }

    fn split(&mut self, x: Real) -> [Real; 2] {
        let (low, fraction) = (self.bits_of(FRAC_1_SQRT_2), self.by_precision(23, 52));
        let bits = self.bitwise(vadd(self.width), x, self.bits_of(1.0) - low);
        let m = self.bitwise(VAND, bits, (1 << fraction) - 1);
        let e = self.bitwise(VSHR, bits, fraction);
        let e = self.bitwise(VOR, e, self.bits_of(self.rounder()));
        let bias = self.rounder() + self.by_precision(127.0, 1023.0);
        [self.bitwise(vadd(self.width), m, low), self.sub(e, bias)]
    }

    fn exponent_limit(&self) -> f64 {
        self.by_precision(160.0, 1100.0)
    }

    fn small_exp(&mut self, r: Real) -> Real {
        let square = self.mul(r, r);
        let series =
            self.polynomial_with([r, square], self.by_precision(&EXP_SINGLE[..], &EXP_DOUBLE));
        let rest = self.mul_add(square, series, r);
        self.add(rest, 1.0)
    }

    fn scaled_exp(&mut self, [r, k, biased]: [Real; 3]) -> Real {
        let [small, k, biased] = [self.small_exp(r), k, biased].map(|it| self.vector(it));
        Real::Parts(self.out.scale_float(
            self.width,
            small,
            [k, biased],
            self.bits_of(self.rounder()),
        ))
    }

    /// Also gives `k` plus the rounder.
    fn reduce(&mut self, x: Real) -> [Real; 3] {
        let biased = self.mul_add(x, LOG2_E, self.rounder());
        let k = self.sub(biased, self.rounder());
        let parts = self.by_precision(LN_2_SINGLE, LN_2_DOUBLE);
        [parts.into_iter().fold(x, |r, part| self.mul_add(k, -part, r)), k, biased]
    }

    fn exp(&mut self, x: Real) -> Real {
        let x = self.clamp_magnitude(x, self.exponent_limit() * LN_2);
        let parts = self.reduce(x);
        self.scaled_exp(parts)
    }

    fn exp2(&mut self, x: Real) -> Real {
        let x = self.clamp_magnitude(x, self.exponent_limit());
        let biased = self.add(x, self.rounder());
        let k = self.sub(biased, self.rounder());
        let rest = self.sub(x, k);
        let r = self.mul(rest, LN_2);
        self.scaled_exp([r, k, biased])
    }

    fn least_normal(&self) -> f64 {
        self.by_precision(f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE)
    }

    fn split_any(&mut self, x: Real) -> [Real; 2] {
        let subnormal = self.compare(x, predicate::LESS, self.least_normal());
        let (shift, scale) =
            (self.select(subnormal, 64.0, 0.0), self.select(subnormal, 64f64.exp2(), 1.0));
        let normal = self.mul(x, scale);
        let [m, e] = self.split(normal);
        [m, self.sub(e, shift)]
    }

    /// The lanes that are not positive normal numbers.
    fn are_special(&mut self, x: Real) -> Mask {
        let least = self.bits_of(self.least_normal());
        // This takes infinity and all negative numbers below the least, as signed integers.
        let args =
            [self.bitwise(vadd(self.width), x, least), Real::Constant(2.0 * self.least_normal())];
        let args = args.map(|it| self.vector(it));
        self.out.compare_integers(Comparison::Less, true, self.width, args)
    }

    fn log_parts(&mut self, x: Real) -> [Real; 3] {
        let [m, e] = if self.is_ordinary { self.split(x) } else { self.split_any(x) };
        let f = self.sub(m, 1.0);
        let (divisor, half) = (self.add(f, 2.0), self.mul(f, 0.5));
        let s = self.div(f, divisor);
        let (z, half_square) = (self.mul(s, s), self.mul(half, f));
        let series = self.polynomial(z, self.by_precision(&LOG_SINGLE[..], &LOG_DOUBLE));
        let (tail, negated) = (
            self.mul_add(z, series, half_square),
            self.bitwise(VXOR, half_square, self.width.sign_bit()),
        );
        [f, self.mul_add(s, tail, negated), e]
    }

    fn or_special_log(&mut self, x: Real, ordinary: Real) -> Real {
        if self.is_ordinary {
            return ordinary;
        }
        let is_finite = self.compare(x, predicate::LESS, f64::INFINITY);
        let value = self.select(is_finite, ordinary, x);
        let is_zero = self.compare(x, predicate::EQUAL, 0.0);
        let value = self.select(is_zero, f64::NEG_INFINITY, value);
        let is_negative = self.compare(x, predicate::LESS, 0.0);
        self.select(is_negative, f64::NAN, value)
    }

    fn log(&mut self, x: Real) -> Real {
        let ([high, low], [whole, rest, e]) =
            (self.by_precision(LN_2_SINGLE, LN_2_DOUBLE), self.log_parts(x));
        let small = self.mul_add(e, low, rest);
        let sum = self.add(whole, small);
        let ordinary = self.mul_add(e, high, sum);
        self.or_special_log(x, ordinary)
    }

    fn log2(&mut self, x: Real) -> Real {
        let [whole, rest, e] = self.log_parts(x);
        let natural = self.add(whole, rest);
        let excess = self.mul(natural, LOG2_E - 1.0);
        let ordinary = [rest, whole, e].into_iter().fold(excess, |sum, term| self.add(term, sum));
        self.or_special_log(x, ordinary)
    }

    /// The end of an odd function: `near` if the size `a` of `x` is below `edge`, and else `far`.
    fn odd(&mut self, [x, a]: [Real; 2], edge: f64, [near, far]: [Real; 2]) -> Real {
        let is_near = self.compare(a, predicate::LESS, edge);
        let size = self.select(is_near, near, far);
        let size = self.abs(size);
        self.flip(size, x)
    }

    fn erf_single(&mut self, x: Real) -> Real {
        let a = self.abs(x);
        let a = self.min(4.0, a);
        let (square, beyond) = (self.mul(a, a), self.sub(a, 1.0));
        let (series, log) = (self.polynomial(square, &ERF), self.polynomial(beyond, &LOG_ERFC));
        let (near, [r, k, _]) = (self.mul_add(a, series, a), self.reduce(log));
        let (small, power) = (self.small_exp(r), self.two_to(k));
        let negated = self.bitwise(VXOR, power, W32.sign_bit());
        let far = self.mul_add(small, negated, 1.0);
        self.odd([x, a], 1.0, [near, far])
    }

    fn tanh_single(&mut self, x: Real) -> Real {
        let a = self.abs(x);
        let a = self.min(10.0, a);
        let (square, twice) = (self.mul(a, a), self.add(a, a));
        let (cube, series) = (self.mul(a, square), self.polynomial(square, &TANH));
        let tail = self.mul(cube, series);
        let (near, [r, k, _]) = (self.add(a, tail), self.reduce(twice));
        let (small, power) = (self.small_exp(r), self.two_to(k));
        let divisor = self.mul_add(small, power, 1.0);
        let ratio = self.div(2.0, divisor);
        let far = self.sub(1.0, ratio);
        self.odd([x, a], 0.625, [near, far])
    }

    fn sine_single(&mut self, a: Real, is_cosine: bool) -> Real {
        let turns = self.mul(a, f64::from(std::f32::consts::FRAC_1_PI));
        let turns = if is_cosine { self.add(turns, 0.5) } else { turns };
        let biased = self.add(turns, self.rounder());
        let zero = self.sub(biased, self.rounder());
        let zero = if is_cosine { self.sub(zero, 0.5) } else { zero };
        let r = PI_PARTS.into_iter().fold(a, |r, part| self.mul_add(zero, f64::from(-part), r));
        let square = self.mul(r, r);
        let (cube, series) = (self.mul(r, square), self.polynomial(square, &SIN_SINGLE));
        let sine = self.mul_add(cube, series, r);
        let (sine, sign) = (self.clamp_magnitude(sine, 1.0), self.bitwise(VSHL, biased, 31));
        self.flip(sine, sign)
    }

    fn sine_double(&mut self, a: Real, is_cosine: bool) -> Real {
        let k = self.mul(a, FRAC_2_PI);
        let k = self.round_to_integer(k);
        let [first, second, third, fourth] = HALF_PI_PARTS.map(|part| self.mul(k, part));
        let exact = self.sub(a, first);
        let closer = self.sub(exact, second);
        let r = self.sub(closer, third);
        let [one, other] =
            [[exact, closer, second], [closer, r, third]].map(|[before, after, part]| {
                let taken = self.sub(before, after);
                self.sub(taken, part)
            });
        let lost = self.add(one, other);
        let tail = self.sub(lost, fourth);
        self.shifted_sine([k, r, tail], is_cosine)
    }

    fn shifted_sine(&mut self, [k, r, tail]: [Real; 3], is_cosine: bool) -> Real {
        let z = self.mul(r, r);
        let square = self.mul(z, z);
        let terms = [(self.mul(r, z), SIN_DOUBLE), (square, COS_DOUBLE)];
        let [odd, even] = terms.map(|(power, coefficients)| {
            let series = self.polynomial_with([z, square], &coefficients);
            self.mul(power, series)
        });
        let (odd, slope, half) = (self.add(tail, odd), self.mul(r, tail), self.mul(z, 0.5));
        let even = self.sub(even, slope);
        let even = self.sub(half, even);
        let (sin, cos) = (self.add(r, odd), self.sub(1.0, even));
        let quarters = if is_cosine { self.add(k, 1.0) } else { k };
        let halves = self.mul(quarters, 0.5);
        let whole = self.round_to_integer(halves);
        let is_whole = self.compare(whole, predicate::EQUAL, halves);
        let (value, biased) = (self.select(is_whole, sin, cos), self.add(quarters, f64::ROUNDER));
        let sign = self.bitwise(VSHL, biased, 62);
        self.flip(value, sign)
    }
}

impl Lowering<'_> {
    fn for_each_part(
        &mut self,
        width: Width,
        x: Vector,
        function: impl Fn(&mut Arithmetic, Real) -> Real,
    ) -> Vector {
        /// About what one part needs at once.
        const REGISTERS_PER_PART: usize = 7;
        let at_once = self.out.isa.vector_registers() / REGISTERS_PER_PART;
        let mut arithmetic = Arithmetic { out: &mut self.out, width, is_ordinary: !self.is_cold };
        let mut apply = |x| {
            let result = function(&mut arithmetic, Real::Parts(x));
            arithmetic.vector(result)
        };
        if x.is_splat() {
            return apply(x);
        }
        let results = Vec::from_iter(
            x.parts().chunks(at_once).map(|parts| apply(parts.iter().copied().collect())),
        );
        results.iter().flat_map(Vector::parts).copied().collect()
    }

    /// None if the function is left to the executor.
    pub fn elementary(&mut self, function: Std, width: Width, x: Vector) -> Option<Vector> {
        let compute: fn(&mut Arithmetic, Real) -> Real = match function {
            Std::exp => |it, x| it.exp(x),
            Std::exp2 => |it, x| it.exp2(x),
            Std::log => |it, x| it.log(x),
            Std::log2 => |it, x| it.log2(x),
            Std::erf if width == W32 => |it, x| it.erf_single(x),
            Std::tanh if width == W32 => |it, x| it.tanh_single(x),
            _ => return None,
        };
        let result = self.for_each_part(width, x, compute);
        if matches!(function, Std::log | Std::log2) && !self.is_cold {
            let special = Arithmetic { out: &mut self.out, width, is_ordinary: false }
                .are_special(Real::Parts(x));
            let (any, [in_full, done]) = (self.out.any(special), self.labels());
            self.out.jump_by_zero(any, Cond::NotEqual, in_full);
            self.cold(in_full, done, |this| {
                let exact = this.for_each_part(width, x, compute);
                this.out.assign(result, exact);
            });
            self.out.place(done);
        }
        Some(result)
    }

    /// A sine or a cosine. Large angles take a slow path.
    pub fn sine(&mut self, inst: &VInst, func: Func, angle: Vector) -> Vector {
        let (width, is_cosine) = (inst.width, !matches!(func, Func::Std(Std::sin | Std::sincos)));
        let result = self.for_each_part(width, angle, |it, angle| {
            let a = it.abs(angle);
            let value = if width == W64 {
                it.sine_double(a, is_cosine)
            } else {
                it.sine_single(a, is_cosine)
            };
            if is_cosine { value } else { it.flip(value, angle) }
        });
        let args = [
            self.out.with_constant(VAND, width, angle, !width.sign_bit()),
            self.out.real(width, LARGE_ANGLE),
        ];
        let is_large = self.out.compare_floats(width, predicate::ORDERED_GREATER_OR_EQUAL, args);
        self.interpret_if_any(is_large, inst, result);
        result
    }
}
