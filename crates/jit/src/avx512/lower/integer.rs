//! Operations on the integers and bits of all lanes, in vector registers. Each gives the bits that
//! the IR defines.

use zemock_ir::ops::Width::{self, W32, W64};
use zemock_ir::ops::{Func, Std};
use zemock_ir::vcode::Class;
use zemock_ir::vcode::VInst;
use zemock_ir::vcode::VReg;

use super::Lowering;
use super::values::{Halves, Value};
use crate::avx512::x86::*;

/// Doubles divide integers below two to this power exactly.
const EXACT_BITS: u64 = 52;

impl Lowering<'_> {
    pub fn integer_operation(&mut self, inst: &VInst, func: Func) -> Option<Value> {
        let ([a, b, c], width) = (inst.args, inst.width);
        if let Some(mask) = self.comparison(func, a, b).or_else(|| self.logic(inst, func)) {
            return Some(Value::Mask(mask));
        }
        let plain = |this: &mut Self, op: Opcode| {
            let [left, right] = [a, b].map(|arg| this.vector(arg));
            this.binary(op.of(width), left, right)
        };
        let signed = |this: &mut Self, op: Opcode| {
            let [left, right] = [a, b].map(|arg| this.signed(arg));
            this.binary(op.of(width), left, right)
        };
        let result = match func {
            Func::And => return Some(Value::Vector(plain(self, VAND))),
            Func::Or => return Some(Value::Vector(plain(self, VOR))),
            Func::Xor => return Some(Value::Vector(plain(self, VXOR))),
            Func::Add => plain(self, vadd(width)),
            Func::Sub => plain(self, vsub(width)),
            Func::Mul | Func::Std(Std::s_mul24 | Std::u_mul24) => plain(self, VMUL),
            Func::Std(Std::s_mad24 | Std::u_mad24) => {
                let (product, addend) = (plain(self, VMUL), self.vector(c));
                self.binary(vadd(width), product, addend)
            }
            Func::Shl | Func::LShr | Func::AShr => self.shift_lanes(func, a, b),
            Func::UDiv | Func::URem | Func::SDiv | Func::SRem => self.divide_lanes(inst, func),
            Func::Select => {
                let (test, yes, no) = (self.mask(a), self.vector(b), self.vector(c));
                let masks = self.mask_halves(width, test);
                self.blend(width, masks, yes, no)
            }
            Func::Resize | Func::SignExtend => self.resize(a, width, func == Func::SignExtend),
            Func::High if width == W32 => {
                let whole = self.vector(a);
                self.pick_words(whole, 1)
            }
            Func::High => {
                let whole = self.vector(a);
                self.shift_by(VSHR, W32, whole, width.bits())
            }
            Func::Concat => {
                let [low, high] = [a, b].map(|arg| self.resize(arg, width, false));
                let high = self.shift_by(VSHL, width, high, width.bits() / 2);
                self.binary(VOR, low, high)
            }
            Func::Std(Std::u_min) => plain(self, VMIN_UNSIGNED),
            Func::Std(Std::u_max) => plain(self, VMAX_UNSIGNED),
            Func::Std(Std::s_min) => signed(self, VMIN_SIGNED),
            Func::Std(Std::s_max) => signed(self, VMAX_SIGNED),
            Func::Std(Std::s_clamp) => {
                let (raised, limit) = (signed(self, VMAX_SIGNED), self.signed(c));
                self.binary(VMIN_SIGNED.of(width), raised, limit)
            }
            Func::Std(Std::u_clamp) => {
                let (raised, limit) = (plain(self, VMAX_UNSIGNED), self.vector(c));
                self.binary(VMIN_UNSIGNED.of(width), raised, limit)
            }
            Func::Std(Std::s_abs) => {
                let (value, zero) = (self.signed(a), self.splat(width, 0));
                let negated = self.binary(vsub(width), zero, value);
                self.binary(VMAX_SIGNED.of(width), negated, value)
            }
            Func::Std(Std::rotate) if width >= W32 => plain(self, VROL),
            Func::Std(Std::clz) if width >= W32 => {
                let value = self.vector(a);
                self.unary(VLZCNT.of(width), value)
            }
            Func::Std(function @ (Std::u_mul_hi | Std::s_mul_hi)) if width == W32 => {
                let is_signed = function == Std::s_mul_hi;
                let [left, right] = [a, b].map(|arg| self.resize(arg, W64, is_signed));
                let op = if is_signed { VMUL.of(W64) } else { VMUL_UNSIGNED_HALVES };
                let product = self.binary(op, left, right);
                self.pick_words(product, 1)
            }
            _ => return None,
        };
        Some(Value::Vector(self.trim(width, result)))
    }

    pub fn comparison(&mut self, func: Func, a: VReg, b: VReg) -> Option<Reg> {
        let predicate = match func {
            Func::Eq => predicate::EQUAL,
            Func::Ne => predicate::NOT_EQUAL,
            Func::ULt | Func::SLt => predicate::LESS,
            Func::ULe | Func::SLe => predicate::LESS_OR_EQUAL,
            _ => return None,
        };
        let (op, args) = match func {
            Func::SLt | Func::SLe => (VCMP_SIGNED, [a, b].map(|arg| self.signed(arg))),
            _ => (VCMP_UNSIGNED, [a, b].map(|arg| self.vector(arg))),
        };
        Some(self.compare(op.of(self.width(a)), self.width(a), predicate, args))
    }

    /// Operations on booleans.
    fn logic(&mut self, inst: &VInst, func: Func) -> Option<Reg> {
        let [a, b, c] = inst.args;
        let op = match func {
            _ if !self.facts(inst.result).is_boolean => return None,
            Func::Xor if self.facts(b).constant == Some(1) => {
                let mask = self.mask(a);
                return Some(self.out.unary(RegClass::Mask, KNOT, mask));
            }
            Func::Select => {
                let [test, yes, no] = [a, b, c].map(|arg| self.mask(arg));
                return Some(self.choose_masks(test, yes, no));
            }
            Func::And => KAND,
            Func::Or => KOR,
            Func::Xor => KXOR,
            _ => return None,
        };
        let [left, right] = [a, b].map(|arg| self.mask(arg));
        Some(self.combine_masks(op, left, right))
    }

    /// With the sign of a narrow value carried through its lane.
    fn signed(&mut self, register: VReg) -> Halves {
        let (value, spare) =
            (self.vector(register), 32u64.saturating_sub(self.width(register).bits()));
        if spare == 0 {
            return value;
        }
        let raised = self.shift_by(VSHL, W32, value, spare);
        self.shift_by(VSAR, W32, raised, spare)
    }

    pub fn shift_by(&mut self, op: Opcode, width: Width, value: Halves, count: u64) -> Halves {
        let count = self.splat(width, count);
        self.binary(op.of(width), value, count)
    }

    fn shift_lanes(&mut self, func: Func, a: VReg, b: VReg) -> Halves {
        let width = self.width(a);
        let (op, value) = match func {
            Func::Shl => (VSHL, self.vector(a)),
            Func::LShr => (VSHR, self.vector(a)),
            _ => (VSAR, self.signed(a)),
        };
        if let Some(count) = self.facts(b).constant {
            return self.shift_by(op, width, value, count % width.bits());
        }
        let (count, limit) = (self.vector(b), self.splat(width, width.bits() - 1));
        let count = self.binary(VAND, count, limit);
        self.binary(op.of(width), value, count)
    }

    /// In new registers. A narrow result still has to be trimmed.
    pub fn resize(&mut self, register: VReg, to: Width, is_signed: bool) -> Halves {
        let value = if is_signed { self.signed(register) } else { self.vector(register) };
        match (self.width(register) == W64, to == W64) {
            (true, false) => self.pick_words(value, 0),
            (false, true) => {
                let parts = self.split(register, value);
                self.unary(if is_signed { VSIGN_EXTEND } else { VZERO_EXTEND }, parts)
            }
            _ => self.unary(VMOV, value),
        }
    }

    /// The first and last eight of a register's 32-bit lanes, each at the start of an operand.
    pub fn split(&mut self, register: VReg, value: Halves) -> Halves {
        if self.code[register].class == Class::PerLane { self.split_lanes(value) } else { value }
    }

    pub fn split_lanes(&mut self, [whole, _]: Halves) -> Halves {
        let whole = self.out.in_register(RegClass::Vector, whole);
        let high = self.out.make(RegClass::Vector, |to| VEXTRACT_HALF.on(whole, to).immediate(1));
        [whole.into(), high.into()]
    }

    /// The reverse of [`Self::split`].
    pub fn join(&mut self, [low, high]: Halves) -> Halves {
        let low = self.out.in_register(RegClass::Vector, low);
        [self.out
            .make(RegClass::Vector, |to| VINSERT_HALF.on(to, high).and(low).immediate(1))
            .into(); 2]
    }

    /// The low or high 32 bits of each 64-bit lane.
    pub fn pick_words(&mut self, halves: Halves, word: u64) -> Halves {
        [self.permute(W32, halves, |lane| 2 * lane + word); 2]
    }

    /// Lane `i` takes element `source(i)` of two vectors that are laid end to end.
    pub fn permute(
        &mut self,
        width: Width,
        [first, second]: Halves,
        source: impl Fn(u64) -> u64,
    ) -> Rm {
        let indexes = self.out.vector(width, source);
        let (result, indexes) =
            (self.out.copy(RegClass::Vector, first), self.out.copy(RegClass::Vector, indexes));
        self.out.push(VPERMUTE_TWO.of(width).on(result, second).and(indexes));
        result.into()
    }

    /// In doubles. Lanes of 64 bits that are too large for that take a slow path.
    fn divide_lanes(&mut self, inst: &VInst, func: Func) -> Halves {
        let ([a, b, _], width) = (inst.args, inst.width);
        let is_signed = matches!(func, Func::SDiv | Func::SRem);
        let wide = [a, b].map(|arg| self.resize(arg, W64, is_signed));
        let [dividend, divisor] = wide.map(|arg| self.unary(vto_float(true, W64, W64), arg));
        let ratio = self.binary(VFDIV.float(W64), dividend, divisor);
        let mut quotient = self.unary(vto_integer(true, W64), ratio);
        if width < W64 {
            quotient = self.pick_words(quotient, 0);
        }
        let [dividend, divisor] = [a, b].map(|arg| self.vector(arg));
        let result = if matches!(func, Func::URem | Func::SRem) {
            let product = self.binary(VMUL.of(width), quotient, divisor);
            self.binary(vsub(width), dividend, product)
        } else if self.facts(b).constant.is_some_and(|bits| bits != 0) {
            quotient
        } else {
            let [zero, ones] = [0, u64::MAX].map(|bits| self.splat(width, bits));
            let by_zero =
                self.compare_halves(VCMP_SIGNED.of(width), predicate::EQUAL, [divisor, zero]);
            self.blend(width, by_zero, ones, quotient)
        };
        if width == W64 {
            let (both, limit) =
                (self.binary(VOR, dividend, divisor), self.splat(W64, 1 << EXACT_BITS));
            let large =
                self.compare(VCMP_UNSIGNED.of(W64), W64, predicate::NOT_LESS, [both, limit]);
            let large = self.combine_masks(KAND, large, self.active);
            let (slow_path, done) = (self.out.label(), self.out.label());
            self.out.push(KORTEST.on(large, large));
            self.out.jump_if(Cond::NotEqual, slow_path);
            self.cold(slow_path, done, |this| {
                this.pass_operands(inst);
                this.slow_path(inst.clone(), None);
                if let Value::Vector(exact) = this.take_result(inst) {
                    this.assign(W64, result, exact, None);
                }
            });
            self.out.place(done);
        }
        result
    }
}
