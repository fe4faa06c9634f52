//! Operations on the floats and doubles of all lanes. Each gives the bits that the IR defines, for
//! NaN and for values out of range too.

use zemock_ir::ops::Width::{self, W32, W64};
use zemock_ir::ops::{Func, Number, Std};
use zemock_ir::vcode::VInst;
use zemock_ir::vcode::VReg;

use super::Lowering;
use super::values::{Halves, Value};
use crate::avx512::x86::*;

impl Lowering<'_> {
    pub fn float_operation(&mut self, inst: &VInst, func: Func) -> Option<Value> {
        let ([a, b, c], width) = (inst.args, self.width(inst.args[0]));
        if width < W32 {
            return None;
        }
        let [x, y, z] = [a, b, c].map(|arg| self.vector(arg));
        let compare = |this: &mut Self, predicate| {
            Some(Value::Mask(this.compare(VFCMP.float(width), width, predicate, [x, y])))
        };
        Some(Value::Vector(match func {
            Func::FEq => return compare(self, predicate::EQUAL),
            Func::FNe => return compare(self, predicate::ORDERED_NOT_EQUAL),
            Func::FLt => return compare(self, predicate::LESS),
            Func::FLe => return compare(self, predicate::LESS_OR_EQUAL),
            Func::FOrdered => return compare(self, predicate::ORDERED),
            _ if inst.width < W32 => return None,
            Func::FAdd => self.binary(VFADD.float(width), x, y),
            Func::FSub => self.binary(VFSUB.float(width), x, y),
            Func::FMul => self.binary(VFMUL.float(width), x, y),
            Func::FDiv => self.binary(VFDIV.float(width), x, y),
            Func::FusedSub => self.fused(VFMSUB.of(width), [x, y, z]),
            Func::Convert(from, to) => self.convert(a, from, to, inst.width),
            Func::Std(function) => self.standard(function, width, [x, y, z])?,
            _ => return None,
        }))
    }

    fn standard(&mut self, function: Std, width: Width, [x, y, z]: [Halves; 3]) -> Option<Halves> {
        Some(match function {
            Std::fma => self.fused(VFMADD.of(width), [x, y, z]),
            Std::sqrt => self.unary(VSQRT.float(width), x),
            Std::rsqrt | Std::native_recip => {
                let x = if function == Std::rsqrt { self.unary(VSQRT.float(width), x) } else { x };
                let one = self.real(width, 1.0);
                self.binary(VFDIV.float(width), one, x)
            }
            Std::fabs => self.keep_bits(width, x, !width.sign_bit()),
            Std::copysign => {
                let size = self.keep_bits(width, x, !width.sign_bit());
                let sign = self.keep_bits(width, y, width.sign_bit());
                self.binary(VOR, size, sign)
            }
            Std::fmax => self.extreme(VFMAX, width, x, y),
            Std::fmin => self.extreme(VFMIN, width, x, y),
            Std::fclamp => {
                let raised = self.extreme(VFMAX, width, x, y);
                self.extreme(VFMIN, width, raised, z)
            }
            Std::mix => {
                let distance = self.binary(VFSUB.float(width), y, x);
                let share = self.binary(VFMUL.float(width), distance, z);
                self.binary(VFADD.float(width), x, share)
            }
            _ => {
                const QUIETLY: i32 = 8;
                let modes = [Std::rint, Std::floor, Std::ceil, Std::trunc];
                let mode = modes.iter().position(|&it| it == function)? as i32 | QUIETLY;
                self.by_half([x], |this, [x]| {
                    this.out
                        .make(RegClass::Vector, |to| vround(width).on(to, x).immediate(mode))
                        .into()
                })
            }
        })
    }

    fn real(&mut self, width: Width, value: f64) -> Halves {
        self.splat(
            width,
            if width == W64 { value.to_bits() } else { (value as f32).to_bits().into() },
        )
    }

    fn keep_bits(&mut self, width: Width, value: Halves, bits: u64) -> Halves {
        let bits = self.splat(width, bits);
        self.binary(VAND, value, bits)
    }

    fn fused(&mut self, op: Opcode, args: [Halves; 3]) -> Halves {
        self.by_half(args, |this, [x, y, addend]| {
            let (x, y) = if matches!(x, Rm::Mem(_)) { (y, x) } else { (x, y) };
            let (x, result) = (
                this.out.in_register(RegClass::Vector, x),
                this.out.copy(RegClass::Vector, addend),
            );
            this.out.push(op.on(result, y).and(x));
            result.into()
        })
    }

    /// The host gives its second operand for equal or unordered ones, which must be `x`, unless
    /// that is the NaN.
    fn extreme(&mut self, op: Opcode, width: Width, x: Halves, y: Halves) -> Halves {
        let usual = self.binary(op.float(width), y, x);
        let is_nan = self.compare_halves(VFCMP.float(width), predicate::UNORDERED, [x, x]);
        self.blend(width, is_nan, y, usual)
    }

    fn convert(&mut self, register: VReg, from: Number, to: Number, result: Width) -> Halves {
        let (width, mut value) = (self.width(register), self.vector(register));
        if width < result {
            value = match from {
                Number::Float => {
                    let parts = self.split(register, value);
                    self.unary(VFRESIZE.float(W32), parts)
                }
                _ => self.resize(register, W64, from == Number::Signed),
            };
        }
        let wide = width.max(result);
        let value = match (from, to) {
            (Number::Float, Number::Float) if width <= result => return self.unary(VMOV, value),
            (Number::Float, Number::Float) => self.unary(VFRESIZE.float(W64), value),
            (Number::Float, _) => return self.saturate(value, wide, to == Number::Signed, result),
            _ => self.unary(vto_float(from == Number::Signed, wide, result), value),
        };
        if result < wide { self.join(value) } else { value }
    }

    /// To integers that are no wider than the floats.
    fn saturate(&mut self, value: Halves, width: Width, is_signed: bool, result: Width) -> Halves {
        let (compare, zero) = (VFCMP.float(width), self.splat(width, 0));
        let largest = result.mask() >> u32::from(is_signed);
        let mut whole = self.unary(vto_integer(is_signed, width), value);
        let predicate = if is_signed { predicate::ORDERED } else { predicate::ORDERED_GREATER };
        let is_kept = self.compare_halves(compare, predicate, [value, zero]);
        whole = self.blend(width, is_kept, whole, zero);
        let (limit, largest_lanes) =
            (self.real(width, largest as f64 + 1.0), self.splat(width, largest));
        let is_over =
            self.compare_halves(compare, predicate::ORDERED_GREATER_OR_EQUAL, [value, limit]);
        whole = self.blend(width, is_over, largest_lanes, whole);
        if result == width {
            return whole;
        }
        let smallest = self.splat(W64, !largest);
        let whole = self.binary(VMAX_SIGNED.of(W64), whole, smallest);
        self.pick_words(whole, 0)
    }
}
