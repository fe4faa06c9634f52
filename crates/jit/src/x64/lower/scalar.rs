//! Operations on integers that are one for the whole chunk, in general registers.

use zemock_ir::ops::Width::{self, W8, W32, W64};
use zemock_ir::ops::{Func, Std};
use zemock_ir::vcode::{Class, VInst, VReg};

use super::{GENERAL, Lowering};
use crate::x64::simd::{Comparison, Mask};
use crate::x64::x86::*;

impl Lowering<'_> {
    /// None if it is better done on a vector.
    pub fn scalar_operation(&mut self, inst: &VInst, func: Func) -> Option<Reg> {
        let ([a, b, c], width) = (inst.args, inst.width);
        let result = match func {
            Func::Add => self.arithmetic(ADD, a, b),
            Func::Sub => self.arithmetic(SUB, a, b),
            Func::And => self.arithmetic(AND, a, b),
            Func::Or => self.arithmetic(OR, a, b),
            Func::Xor => self.arithmetic(XOR, a, b),
            Func::Mul => {
                let (left, right) = (self.scalar(a), self.scalar_operand(b));
                let product = self.out.copy(GENERAL, left);
                self.out.push(IMUL.of(width).on(product, right));
                product
            }
            Func::Shl if width >= W32 => self.shift([SHL, SHLX], a, b),
            Func::LShr if width >= W32 => self.shift([SHR, SHRX], a, b),
            Func::AShr if width >= W32 => self.shift([SAR, SARX], a, b),
            Func::UDiv | Func::URem => self.divide(func, a, b),
            Func::SDiv | Func::SRem if width < W64 => self.divide(func, a, b),
            Func::Resize => {
                let from = self.scalar(a);
                return Some(self.out.compute(GENERAL, zero_extend(width), from));
            }
            Func::SignExtend => {
                let from = self.scalar(a);
                self.out.compute(GENERAL, sign_extend(self.width(a)).of(width), from)
            }
            Func::Select => {
                let [test, yes, no] = [a, b, c].map(|arg| self.scalar(arg));
                self.out.push(TEST.on(test, test));
                self.choose(Cond::NotEqual, yes, no)
            }
            Func::Std(function @ (Std::s_min | Std::s_max | Std::u_min | Std::u_max)) => {
                let is_signed = matches!(function, Std::s_min | Std::s_max);
                let [left, right] = [a, b].map(|arg| self.scalar(arg));
                let less = self.test(if is_signed { Func::SLt } else { Func::ULt }, a, b)?;
                let is_min = matches!(function, Std::s_min | Std::u_min);
                self.choose(if is_min { less } else { less.inverse() }, left, right)
            }
            _ => {
                let cond = self.test(func, a, b)?;
                self.out.make(GENERAL, |to| SET.when(cond).only(to))
            }
        };
        Some(if width < W32 {
            self.out.compute(GENERAL, zero_extend(width), result)
        } else {
            result
        })
    }

    /// Sets the flags for a comparison of integers, and returns the condition for true.
    pub fn test(&mut self, func: Func, a: VReg, b: VReg) -> Option<Cond> {
        let cond = condition(func)?;
        let left = self.scalar(a);
        if self.width(a) < W32 && matches!(func, Func::SLt | Func::SLe) {
            let [left, right] = [a, b].map(|arg| self.signed_scalar(arg));
            self.out.push(CMP.on(left, right));
        } else {
            self.apply(CMP, left, b);
        }
        Some(cond)
    }

    /// Compares lanes that count up by one with a bound, which takes no vector: those below it are
    /// the first so many. `by_lane` is for when the lanes wrap round. None, with nothing emitted, if
    /// it is no such comparison.
    pub fn compare_rising(
        &mut self,
        comparison: Comparison,
        is_signed: bool,
        args: [VReg; 2],
        by_lane: impl FnOnce(&mut Self) -> Mask,
    ) -> Option<Mask> {
        let [left, right] = args.map(|arg| match self.code[arg].class {
            Class::Uniform => Some((arg, 0)),
            _ => self.facts(arg).affine.filter(|_| self.width(arg) >= W32),
        });
        let (rising, bound, is_mirrored) = match (left?, right?) {
            ((rising, 1), (bound, 0)) => (rising, bound, false),
            ((bound, 0), (rising, 1)) => (rising, bound, true),
            _ => return None,
        };
        let (width, reach) = (self.width(rising), self.code.lanes as u64 - 1);
        let [first, bound] = [rising, bound].map(|it| self.scalar(it));
        let distance = self.out.update(bound, |it| SUB.of(width).on(it, first));
        let zero = self.out.constant(0);
        if let Comparison::Equal | Comparison::NotEqual = comparison {
            let one = self.out.constant(1);
            let bits = self.out.make(GENERAL, |to| SHLX.of(W64).on(to, one).and(distance));
            self.out.push(CMP.with_constant().only(distance).immediate(reach as i32));
            self.out.push(CMOV.when(Cond::Above).on(bits, zero));
            let equal = Mask::Bits(bits);
            return Some(if comparison == Comparison::Equal { equal } else { self.out.not(equal) });
        }
        // One that is mirrored is the opposite of the other comparison.
        let has_bound = (comparison == Comparison::LessOrEqual) != is_mirrored;
        let less = if is_signed { Cond::Less } else { Cond::Below };
        let (most, ones) = (self.out.constant(u64::BITS.into()), self.out.constant(u64::MAX));
        self.out.push(CMP.on(distance, most));
        self.out.push(CMOV.when(Cond::Above).on(distance, most));
        let count = self.out.compute(GENERAL, LEA, distance.at(i32::from(has_bound)));
        let bits = self.out.make(GENERAL, |to| BZHI.on(to, ones).and(count));
        self.out.push(CMP.of(width).on(bound, first));
        self.out.push(CMOV.when(less).on(bits, zero));
        if is_mirrored {
            self.out.push(NOT.only(bits));
        }
        if self.code[rising].low_bits.carry_free(reach, width).is_none() {
            let ([wraps, done], last) =
                (self.labels(), self.out.compute(GENERAL, LEA.of(width), first.at(reach)));
            self.out.push(CMP.of(width).on(last, first));
            self.out.jump_if(less, wraps);
            self.cold(wraps, done, |this| {
                let mask = by_lane(this);
                let exact = this.out.bits(mask);
                this.out.push(Inst::copy(bits, exact));
            });
            self.out.place(done);
        }
        Some(Mask::Bits(bits))
    }

    fn signed_scalar(&mut self, register: VReg) -> Reg {
        let scalar = self.scalar(register);
        self.out.compute(GENERAL, sign_extend(self.width(register)), scalar)
    }

    fn choose(&mut self, cond: Cond, yes: Reg, no: Reg) -> Reg {
        let result = self.out.copy(GENERAL, no);
        self.out.push(CMOV.when(cond).on(result, yes));
        result
    }

    fn apply(&mut self, op: Opcode, left: Reg, right: VReg) {
        let width = self.width(right);
        let inst = match self.facts(right).constant.and_then(|bits| immediate(width, bits)) {
            Some(small) => op.of(width).with_constant().only(left).immediate(small),
            None => op.of(width).on(left, self.scalar_operand(right)),
        };
        self.out.push(inst);
    }

    fn arithmetic(&mut self, op: Opcode, a: VReg, b: VReg) -> Reg {
        let left = self.scalar(a);
        let result = self.out.copy(GENERAL, left);
        self.apply(op, result, b);
        result
    }

    /// The host wraps the count as the IR does.
    fn shift(&mut self, [fixed, variable]: [Opcode; 2], a: VReg, b: VReg) -> Reg {
        let (width, value) = (self.width(a), self.scalar(a));
        let Some(count) = self.facts(b).constant else {
            let count = self.scalar(b);
            return self.out.make(GENERAL, |to| variable.of(width).on(to, value).and(count));
        };
        let result = self.out.copy(GENERAL, value);
        self.out.push(fixed.of(width).only(result).immediate((count % width.bits()) as i32));
        result
    }

    /// In 64 bits, where a narrower signed division cannot overflow.
    fn divide(&mut self, func: Func, a: VReg, b: VReg) -> Reg {
        let is_signed = matches!(func, Func::SDiv | Func::SRem);
        let is_quotient = matches!(func, Func::SDiv | Func::UDiv);
        let operand = if is_signed { Self::signed_scalar } else { Self::scalar };
        let (dividend, divisor, done) = (operand(self, a), operand(self, b), self.out.label());
        let by_zero = if is_quotient { self.out.constant(u64::MAX) } else { dividend };
        let result = self.out.copy(GENERAL, by_zero);
        self.out.push(TEST.on(divisor, divisor));
        self.out.jump_if(Cond::Equal, done);
        self.out.push(MOV.on(RAX, dividend));
        if is_signed {
            self.out.push(MOV.on(RDX, RAX));
            self.out.push(SAR.only(RDX).immediate(63));
        } else {
            self.out.push(XOR.of(W8).on(RDX, RDX));
        }
        self.out.push(if is_signed { IDIV } else { DIV }.only(divisor));
        self.out.push(MOV.on(result, if is_quotient { RAX } else { RDX }));
        self.out.place(done);
        self.out.compute(GENERAL, zero_extend(self.width(a)), result)
    }
}

fn condition(func: Func) -> Option<Cond> {
    Some(match func {
        Func::Eq => Cond::Equal,
        Func::Ne => Cond::NotEqual,
        Func::ULt => Cond::Below,
        Func::ULe => Cond::BelowOrEqual,
        Func::SLt => Cond::Less,
        Func::SLe => Cond::LessOrEqual,
        _ => return None,
    })
}

/// The 32 bits that an instruction of this width extends to `bits`.
fn immediate(width: Width, bits: u64) -> Option<i32> {
    if width == W64 { i32::try_from(bits as i64).ok() } else { Some(bits as i32) }
}
