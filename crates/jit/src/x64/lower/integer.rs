//! Operations on the integers and bits of all lanes, in vector registers. Each gives the bits that
//! the IR defines.

use zemock_ir::ops::Width::{self, W32, W64};
use zemock_ir::ops::{Func, Std};
use zemock_ir::vcode::{VInst, VReg};

use super::Lowering;
use super::values::Value;
use crate::x64::simd::{Comparison, Extreme, Logic, Mask, Rounding, Vector};
use crate::x64::x86::*;

/// Doubles divide integers below two to this power exactly.
const EXACT_BITS: u64 = 52;

impl Lowering<'_> {
    pub fn integer_operation(&mut self, inst: &VInst, func: Func) -> Option<Value> {
        let ([a, b, _], width) = (inst.args, inst.width);
        if let Some(mask) = self.comparison(func, a, b).or_else(|| self.logic(inst, func)) {
            return Some(Value::Mask(mask));
        }
        if func == Func::Select {
            let (test, yes, no) = (self.mask(a), self.vector(b), self.vector(inst.args[2]));
            return Some(Value::Vector(self.out.select(width, test, yes, no)));
        }
        let args @ [x, y, z] = inst.args.map(|arg| self.vector(arg));
        let result = match func {
            Func::Mul if self.facts(b).constant.is_some() => {
                self.out.scale(width, x, self.facts(b).constant?)
            }
            Func::Shl | Func::LShr | Func::AShr | Func::Std(Std::rotate) => {
                self.shift_lanes(func, width, x, b)
            }
            Func::UDiv | Func::URem | Func::SDiv | Func::SRem => {
                self.divide_lanes(inst, func, [x, y])
            }
            Func::Resize | Func::SignExtend => {
                self.resize(x, self.width(a), width, func == Func::SignExtend)
            }
            Func::High if width == W32 => self.out.pick_words(x, 1),
            Func::High => self.out.shift_by(VSHR, W32, x, width.bits()),
            Func::Concat => self.concatenate(width, [x, y]),
            Func::Std(Std::s_mul24 | Std::u_mul24) => self.out.multiply(width, x, y),
            Func::Std(Std::s_mad24 | Std::u_mad24) => {
                let product = self.out.multiply(width, x, y);
                self.out.binary(vadd(width), product, z)
            }
            Func::Std(function @ (Std::s_clamp | Std::u_clamp)) => {
                let is_signed = function == Std::s_clamp;
                let [x, y, z] = args.map(|arg| self.with_sign(is_signed, width, arg));
                let raised = self.out.extreme(Extreme::Greatest, is_signed, width, [x, y]);
                self.out.extreme(Extreme::Least, is_signed, width, [raised, z])
            }
            Func::Std(Std::s_abs) => self.magnitude(width, x).0,
            Func::Std(Std::clz) => self.out.leading_zeros(width, x),
            Func::Std(Std::popcount) => self.out.count_ones(width, x),
            Func::Std(Std::ctz) => {
                let below = self.out.with_constant(vadd(width), width, x, u64::MAX);
                let zeros = self.out.binary(VANDN, x, below);
                let zeros = self.out.trim(width, zeros);
                self.out.count_ones(width, zeros)
            }
            Func::Std(function @ (Std::u_mul_hi | Std::s_mul_hi)) if width == W32 => {
                self.out.multiply_high(function == Std::s_mul_hi, [x, y])
            }
            _ => return self.integer_function(func, width, [x, y]).map(Value::Vector),
        };
        let is_widening = func == Func::Resize && self.width(a) <= width;
        Some(Value::Vector(if is_widening { result } else { self.out.trim(width, result) }))
    }

    /// The operations that atomics and collectives combine integers by, and subtraction.
    pub fn integer_function(
        &mut self,
        func: Func,
        width: Width,
        args @ [x, y]: [Vector; 2],
    ) -> Option<Vector> {
        let result = match func {
            Func::And => return Some(self.out.binary(VAND, x, y)),
            Func::Or => return Some(self.out.binary(VOR, x, y)),
            Func::Xor => return Some(self.out.binary(VXOR, x, y)),
            Func::Add => self.out.binary(vadd(width), x, y),
            Func::Sub => self.out.binary(vsub(width), x, y),
            Func::Mul => self.out.multiply(width, x, y),
            Func::Std(function @ (Std::s_min | Std::s_max | Std::u_min | Std::u_max)) => {
                let is_signed = matches!(function, Std::s_min | Std::s_max);
                let is_least = matches!(function, Std::s_min | Std::u_min);
                let args = args.map(|arg| self.with_sign(is_signed, width, arg));
                self.out.extreme(
                    if is_least { Extreme::Least } else { Extreme::Greatest },
                    is_signed,
                    width,
                    args,
                )
            }
            _ => return None,
        };
        Some(self.out.trim(width, result))
    }

    fn comparison(&mut self, func: Func, a: VReg, b: VReg) -> Option<Mask> {
        let comparison = match func {
            Func::Eq => Comparison::Equal,
            Func::Ne => Comparison::NotEqual,
            Func::ULt | Func::SLt => Comparison::Less,
            Func::ULe | Func::SLe => Comparison::LessOrEqual,
            _ => return None,
        };
        let (is_signed, width) = (matches!(func, Func::SLt | Func::SLe), self.width(a));
        let by_lane = |this: &mut Self| {
            let args = [a, b].map(|arg| {
                let value = this.vector(arg);
                this.with_sign(is_signed, width, value)
            });
            this.out.compare_integers(comparison, is_signed, width, args)
        };
        Some(
            self.compare_rising(comparison, is_signed, [a, b], by_lane)
                .unwrap_or_else(|| by_lane(self)),
        )
    }

    /// Operations on booleans.
    fn logic(&mut self, inst: &VInst, func: Func) -> Option<Mask> {
        let [a, b, c] = inst.args;
        let logic = match func {
            _ if !self.facts(inst.result).is_boolean => return None,
            Func::Xor if self.facts(b).constant == Some(1) => {
                let mask = self.mask(a);
                return Some(self.out.not(mask));
            }
            // These two are how `&&` and `||` look without their branches.
            Func::Select if self.facts(c).constant == Some(0) => Logic::And,
            Func::Select => {
                let [test, yes, no] = [a, b, c].map(|arg| self.mask(arg));
                return Some(match self.facts(b).constant {
                    Some(1) => self.out.logic(Logic::Or, test, no),
                    _ => self.out.choose_masks(test, yes, no),
                });
            }
            Func::And => Logic::And,
            Func::Or => Logic::Or,
            Func::Xor => Logic::Xor,
            _ => return None,
        };
        let [left, right] = [a, b].map(|arg| self.mask(arg));
        Some(self.out.logic(logic, left, right))
    }

    /// With the sign of a narrow value carried through its lane, if it has one.
    fn with_sign(&mut self, is_signed: bool, width: Width, value: Vector) -> Vector {
        if !is_signed || width >= W32 {
            return value;
        }
        let raised = self.out.shift_by(VSHL, W32, value, 32 - width.bits());
        self.out.shift_by(VSAR, W32, raised, 32 - width.bits())
    }

    /// The size of a signed number, and its sign in all bits.
    fn magnitude(&mut self, width: Width, value: Vector) -> (Vector, Vector) {
        let value = self.with_sign(true, width, value);
        let signs = self.out.shift_by(VSAR, width.max(W32), value, width.bits() - 1);
        (self.negate_where(width, value, signs), signs)
    }

    fn negate_where(&mut self, width: Width, value: Vector, signs: Vector) -> Vector {
        let inverted = self.out.binary(VXOR, value, signs);
        self.out.binary(vsub(width), inverted, signs)
    }

    fn shift_lanes(&mut self, func: Func, width: Width, value: Vector, count: VReg) -> Vector {
        let counts = match self.facts(count).constant {
            Some(count) => self.out.splat(width, count % width.bits()),
            None => {
                let counts = self.vector(count);
                self.out.with_constant(VAND, width, counts, width.bits() - 1)
            }
        };
        let value = self.with_sign(func == Func::AShr, width, value);
        match func {
            Func::Shl => self.out.shift(VSHL, width, value, counts),
            Func::LShr => self.out.shift(VSHR, width, value, counts),
            Func::AShr => self.out.shift(VSAR, width, value, counts),
            _ => self.out.rotate(width, value, counts),
        }
    }

    /// From its low and its high half.
    pub fn concatenate(&mut self, width: Width, halves: [Vector; 2]) -> Vector {
        let [low, high] = halves.map(|half| self.resize(half, width.half(), width, false));
        let high = self.out.shift_by(VSHL, width, high, width.bits() / 2);
        self.out.binary(VOR, low, high)
    }

    /// A narrow result still has to be trimmed.
    pub fn resize(&mut self, value: Vector, from: Width, to: Width, is_signed: bool) -> Vector {
        let value = self.with_sign(is_signed, from, value);
        match (from == W64, to == W64) {
            (true, false) => self.out.pick_words(value, 0),
            (false, true) => self.out.extend(is_signed, value),
            _ => value,
        }
    }

    /// In doubles, unless the divisor is a constant. Lanes of 64 bits that are too large for that
    /// take a slow path.
    fn divide_lanes(
        &mut self,
        inst: &VInst,
        func: Func,
        args @ [dividend, divisor]: [Vector; 2],
    ) -> Vector {
        let (width, constant) = (inst.width, self.facts(inst.args[1]).constant);
        let is_signed = matches!(func, Func::SDiv | Func::SRem);
        let simple = constant.filter(|&it| {
            (2..width.sign_bit()).contains(&it) && (width < W64 || it.is_power_of_two())
        });
        let quotient = match simple {
            Some(by) if is_signed => {
                let (size, signs) = self.magnitude(width, dividend);
                let quotient = self.divide_by_constant(width, size, by);
                self.negate_where(width, quotient, signs)
            }
            Some(by) => self.divide_by_constant(width, dividend, by),
            None if width == W64 => {
                let [x, y] = args.map(|arg| self.out.small_to_double(arg));
                let ratio = self.out.binary(VFDIV.float(W64), x, y);
                let whole = self.out.round(W64, ratio, Rounding::TowardZero);
                self.out.double_to_small(whole)
            }
            None => {
                let [x, y] = args.map(|arg| {
                    let arg = self.with_sign(is_signed, width, arg);
                    self.out.integer_to_float(is_signed || width < W32, W32, W64, arg)
                });
                let ratio = self.out.binary(VFDIV.float(W64), x, y);
                self.out.double_to_word(ratio)
            }
        };
        let result = match (func, constant) {
            (Func::URem | Func::SRem, _) => {
                let product = match constant {
                    Some(by) => self.out.scale(width, quotient, by),
                    None => self.out.multiply(width, quotient, divisor),
                };
                self.out.binary(vsub(width), dividend, product)
            }
            (_, Some(1..)) => quotient,
            _ => {
                let [zero, ones] = [0, u64::MAX].map(|bits| self.out.splat(width, bits));
                let by_zero =
                    self.out.compare_integers(Comparison::Equal, false, width, [divisor, zero]);
                self.out.select(width, by_zero, ones, quotient)
            }
        };
        if width == W64 && simple.is_none() {
            let both = self.out.binary(VOR, dividend, divisor);
            let args = [self.out.splat(W64, 0), self.out.shift_by(VSHR, W64, both, EXACT_BITS)];
            let is_large = self.out.compare_integers(Comparison::Less, true, W64, args);
            self.interpret_if_any(is_large, inst, result);
        }
        result
    }

    /// Unsigned, by a multiplication with the reciprocal, as Granlund and Montgomery do it. Lanes of
    /// 64 bits need a power of two.
    fn divide_by_constant(&mut self, width: Width, dividend: Vector, divisor: u64) -> Vector {
        let log = u64::from(divisor.next_power_of_two().ilog2());
        if divisor.is_power_of_two() {
            return self.out.shift_by(VSHR, width, dividend, log);
        }
        let reciprocal = self.out.splat(W32, (((1 << log) - divisor) << 32) / divisor + 1);
        let high = self.out.multiply_high(false, [dividend, reciprocal]);
        let rest = self.out.binary(vsub(W32), dividend, high);
        let half = self.out.shift_by(VSHR, W32, rest, 1);
        let sum = self.out.binary(vadd(W32), half, high);
        self.out.shift_by(VSHR, W32, sum, log - 1)
    }
}
