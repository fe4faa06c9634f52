//! Operations on the halves, floats and doubles of all lanes. Each gives the bits that the IR
//! defines, for NaN and for values out of range too. Halves are computed as floats.

use zemock_ir::ops::Width::{self, W16, W32, W64};
use zemock_ir::ops::{Func, Number, Std};
use zemock_ir::vcode::VInst;

use super::Lowering;
use super::values::Value;
use crate::x64::simd::{Rounding, Vector};
use crate::x64::x86::*;

impl Lowering<'_> {
    pub fn float_operation(&mut self, inst: &VInst, func: Func) -> Option<Value> {
        let (width, args) = (self.width(inst.args[0]), inst.args.map(|arg| self.vector(arg)));
        let predicate = match func {
            Func::FEq => predicate::EQUAL,
            Func::FNe => predicate::ORDERED_NOT_EQUAL,
            Func::FLt => predicate::LESS,
            Func::FLe => predicate::LESS_OR_EQUAL,
            Func::FOrdered => predicate::ORDERED,
            Func::Convert(from, to) => {
                return self.convert(args[0], (from, width), (to, inst.width)).map(Value::Vector);
            }
            Func::ToBFloat => return Some(Value::Vector(self.out.round_to_bfloat(args[0]))),
            Func::Std(Std::sin | Std::cos | Std::sincos) | Func::Stored(Std::sincos) => {
                return (width >= W32).then(|| Value::Vector(self.sine(inst, func, args[0])));
            }
            _ => return self.float_function(func, width, args).map(Value::Vector),
        };
        let [x, y, _] = args.map(|arg| self.widened(width, arg));
        Some(Value::Mask(self.out.compare_floats(width, predicate, [x, y])))
    }

    fn widened(&mut self, width: Width, value: Vector) -> Vector {
        if width == W16 { self.out.half_to_float(value) } else { value }
    }

    /// A function whose result has the type of its arguments.
    pub fn float_function(
        &mut self,
        func: Func,
        width: Width,
        args: [Vector; 3],
    ) -> Option<Vector> {
        if width < W32 {
            let args = args.map(|arg| self.widened(width, arg));
            let result = match func {
                Func::Std(Std::fma) | Func::FusedSub => self.fused_to_odd(func, args),
                _ => self.float_function(func, W32, args)?,
            };
            return Some(self.out.float_to_half(result));
        }
        let [x, y, z] = args;
        let mut binary = |op: Opcode, left, right| self.out.binary(op.float(width), left, right);
        Some(match func {
            Func::FAdd => binary(VFADD, x, y),
            Func::FSub => binary(VFSUB, x, y),
            Func::FMul => binary(VFMUL, x, y),
            Func::FDiv => binary(VFDIV, x, y),
            Func::FusedSub => self.out.fused(VFMSUB, width, args),
            Func::Std(Std::mix) => {
                let distance = binary(VFSUB, y, x);
                let share = binary(VFMUL, distance, z);
                binary(VFADD, x, share)
            }
            Func::Std(function) => self.standard(function, width, args)?,
            _ => return None,
        })
    }

    fn standard(
        &mut self,
        function: Std,
        width: Width,
        args @ [x, y, z]: [Vector; 3],
    ) -> Option<Vector> {
        Some(match function {
            Std::fma => self.out.fused(VFMADD, width, args),
            Std::sqrt => self.out.unary(VSQRT.float(width), x),
            Std::rsqrt | Std::native_recip => {
                let x =
                    if function == Std::rsqrt { self.out.unary(VSQRT.float(width), x) } else { x };
                let one = self.out.real(width, 1.0);
                self.out.binary(VFDIV.float(width), one, x)
            }
            Std::fabs => self.out.with_constant(VAND, width, x, !width.sign_bit()),
            Std::copysign => self.copy_sign(width, x, y),
            Std::fmax => self.extreme(VFMAX, width, x, y),
            Std::fmin => self.extreme(VFMIN, width, x, y),
            Std::fclamp => {
                let raised = self.extreme(VFMAX, width, x, y);
                self.extreme(VFMIN, width, raised, z)
            }
            Std::rint => self.out.round(width, x, Rounding::Nearest),
            Std::floor => self.out.round(width, x, Rounding::Down),
            Std::ceil => self.out.round(width, x, Rounding::Up),
            Std::trunc => self.out.round(width, x, Rounding::TowardZero),
            Std::round => {
                // With a half itself, the sum for the number just below a half would round up to one.
                let below_half =
                    if width == W64 { 0.5f64.next_down() } else { 0.5f32.next_down().into() };
                let below_half = self.out.real(width, below_half);
                let nudge = self.copy_sign(width, below_half, x);
                let sum = self.out.binary(VFADD.float(width), x, nudge);
                self.out.round(width, sum, Rounding::TowardZero)
            }
            _ => self.elementary(function, width, x)?,
        })
    }

    pub fn copy_sign(&mut self, width: Width, size: Vector, sign: Vector) -> Vector {
        let size = self.out.with_constant(VAND, width, size, !width.sign_bit());
        let sign = self.out.with_constant(VAND, width, sign, width.sign_bit());
        self.out.binary(VOR, size, sign)
    }

    /// The host gives its second operand for equal or unordered ones, which must be `x`, unless
    /// that is the NaN.
    fn extreme(&mut self, op: Opcode, width: Width, x: Vector, y: Vector) -> Vector {
        let usual = self.out.binary(op.float(width), y, x);
        let is_nan = self.out.compare_floats(width, predicate::UNORDERED, [x, x]);
        self.out.select(width, is_nan, y, usual)
    }

    /// A fused operation on floats that were halves. The product is exact, and the sum keeps in its
    /// last bit whether it is, so that it can be rounded again.
    fn fused_to_odd(&mut self, func: Func, [x, y, z]: [Vector; 3]) -> Vector {
        let sign = if func == Func::FusedSub { W32.sign_bit() } else { 0 };
        let z = self.out.with_constant(VXOR, W32, z, sign);
        let mut binary = |op: Opcode, left, right| self.out.binary(op, left, right);
        let product = binary(VFMUL, x, y);
        let sum = binary(VFADD, product, z);
        // Knuth's exact error of a sum.
        let from_z = binary(VFSUB, sum, product);
        let from_product = binary(VFSUB, sum, from_z);
        let [one, other] = [binary(VFSUB, product, from_product), binary(VFSUB, z, from_z)];
        let error = binary(VFADD, one, other);
        self.with_sticky_bit(sum, error)
    }

    /// Truncates a rounded float whose error has this sign, and sets its last bit if there is any.
    fn with_sticky_bit(&mut self, rounded: Vector, error: Vector) -> Vector {
        let (signs, zero) = (self.out.binary(VXOR, rounded, error), self.out.splat(W32, 0));
        let back = self.out.shift_by(VSAR, W32, signs, 31);
        let truncated = self.out.binary(vadd(W32), rounded, back);
        let odd = self.out.with_constant(VOR, W32, truncated, 1);
        let is_inexact = self.out.compare_floats(W32, predicate::ORDERED_NOT_EQUAL, [error, zero]);
        self.out.select(W32, is_inexact, odd, rounded)
    }

    fn convert(
        &mut self,
        value: Vector,
        from: (Number, Width),
        to: (Number, Width),
    ) -> Option<Vector> {
        use Number::{Float, Signed};
        Some(match (from, to) {
            _ if from == to => value,
            ((Float, W16), _) => {
                let single = self.out.half_to_float(value);
                self.convert(single, (Float, W32), to)?
            }
            // A double would be rounded twice. An integer that a float cannot hold is infinite anyway.
            ((Float, W64), (Float, W16)) => return None,
            (_, (Float, W16)) => {
                let single = self.convert(value, from, (Float, W32))?;
                self.out.float_to_half(single)
            }
            ((Float, W64), (Float, _)) => self.out.double_to_float(value),
            ((Float, W32), (_, W64)) => {
                let double = self.out.float_to_double(value);
                self.convert(double, (Float, W64), to)?
            }
            ((Float, width), (number, result)) => {
                self.out.saturate(value, width, number == Signed, result)
            }
            ((number, width), (_, result)) => {
                self.out.integer_to_float(number == Signed, width, result, value)
            }
        })
    }
}
