//! Constant folding and algebraic simplification of one pure operation.
//!
//! The builder applies these rules to each operation that it makes, and the `fold` pass applies
//! them again once promotion has made more operands known. Besides saving work, they put addresses
//! in the canonical form `base + index * scale + constant`, which the analyses and the choice of
//! addressing modes rely on.

use crate::address::{NUMBER_SHIFT, Space, TAG_SHIFT};
use crate::function::{Function, Value};
use crate::op::Op;
use crate::ops::{Func, Std, Width};

impl Function {
    /// Something simpler that equals a well-typed operation. It may append instructions.
    pub(crate) fn fold(&mut self, func: Func, width: Width, args: &[Value]) -> Option<Value> {
        if args.iter().all(|&arg| self.as_constant(arg).is_some()) {
            let constants = args.iter().filter_map(|&arg| self.as_constant(arg));
            let result = self.definition(func, width, args)?.evaluate(constants);
            return Some(self.constant(width, result));
        }
        match *args {
            [value] => self.fold_unary(func, width, value),
            [left, right] => match (self.as_constant(left), self.as_constant(right)) {
                (Some(_), None) if func.commutes() => Some(self.pure(func, width, &[right, left])),
                (_, Some(bits)) if func != Func::Concat => self.fold_constant(func, left, bits),
                _ if func == Func::Concat => {
                    let [whole] = self.as_pure(right, Func::High)?;
                    (self.as_pure(left, Func::Resize)? == [whole]).then_some(whole)
                }
                _ if func == Func::Add && width == Width::W64 => self.hoist_constant(left, right),
                _ if func == Func::Sub => {
                    let [(a, first), (b, second)] = [left, right].map(|it| self.split_offset(it));
                    (a == b).then(|| self.constant(width, first.wrapping_sub(second)))
                }
                _ if func == Func::Eq => {
                    let is_same = self.numbered_variable(left)? == self.numbered_variable(right)?;
                    Some(self.constant(width, is_same.into()))
                }
                _ => None,
            },
            [condition, yes, no] if func == Func::Select => self.fold_select(condition, yes, no),
            [a, b, addend] if func == Func::Std(Std::fma) => {
                let (negated, bits) = self.as_with_constant(addend, Func::Xor)?;
                (bits == width.sign_bit()).then(|| self.apply(Func::FusedSub, [a, b, negated]))
            }
            _ => None,
        }
    }

    /// The private variable, if `value` is the bits of an address that tell which variable it is in.
    fn numbered_variable(&self, value: Value) -> Option<Value> {
        let (address, shift) = self.as_with_constant(value, Func::LShr)?;
        self.private_base(address).filter(|_| shift == NUMBER_SHIFT)
    }

    /// The private variable that an address is a small constant away from. A large offset may
    /// change the top bits, as in a tagged pointer.
    fn private_base(&self, address: Value) -> Option<Value> {
        let (base, offset) = self.split_offset(address);
        let is_near = i32::try_from(offset as i64).is_ok();
        (is_near && matches!(self[base].op, Op::Private { .. })).then_some(base)
    }

    /// Moves a constant to the end of a sum, where an access takes it as its offset.
    fn hoist_constant(&mut self, left: Value, right: Value) -> Option<Value> {
        let [(left, first), (right, second)] = [left, right].map(|term| self.split_offset(term));
        (first | second != 0).then(|| {
            let sum = self.apply(Func::Add, [left, right]);
            self.offset(sum, first.wrapping_add(second))
        })
    }

    /// Collapses chains of truncations and extensions.
    fn fold_unary(&mut self, func: Func, width: Width, value: Value) -> Option<Value> {
        let from = self[value].width;
        let (Op::Pure(inner), Some(&first)) = (self[value].op, self[value].args.first()) else {
            return (func == Func::Resize && from == width).then_some(value);
        };
        let source = self[first].width;
        Some(match (func, inner) {
            (Func::Resize, _) if from == width => value,
            (Func::Resize, Func::Resize) if width < from || source < from => {
                self.resize(first, width)
            }
            (Func::Resize, Func::SignExtend) if width < from => self.resize_signed(first, width),
            (Func::Resize, Func::Concat) if width < from => self.resize(first, width),
            (Func::SignExtend, Func::SignExtend) => self.resize_signed(first, width),
            (Func::SignExtend, Func::Resize) if source < from => self.resize(first, width),
            (Func::High, Func::Concat) => self[value].args[1],
            _ => return None,
        })
    }

    /// The identities of a binary operation whose right operand is the constant `bits`.
    fn fold_constant(&mut self, func: Func, left: Value, bits: u64) -> Option<Value> {
        use Func::*;
        let width = self[left].width;
        let shift = bits % width.bits();
        let is_private = self.private_base(left).is_some();
        Some(match (func, bits) {
            (Add | Or | Xor | LShr | AShr, 0) | (Mul | UDiv | SDiv, 1) => left,
            (Mul | And, 0) => self.constant(width, 0),
            (And, _) if bits == width.mask() => left,
            (Sub, _) => self.with_constant(Add, left, bits.wrapping_neg()),
            (Shl, _) => self.with_constant(Mul, left, 1 << shift),
            (UDiv, _) if bits.is_power_of_two() => {
                self.with_constant(LShr, left, bits.trailing_zeros().into())
            }
            (URem, _) if bits.is_power_of_two() => self.with_constant(And, left, bits - 1),
            // The next two are how LLVM extends the low half of a 64-bit value.
            (And, 0xffff_ffff) => {
                let low = self.resize(left, Width::W32);
                self.resize(low, width)
            }
            (AShr, 1..=32) if width == Width::W64 => {
                let (whole, _) =
                    self.as_with_constant(left, Mul).filter(|&(_, by)| by == 1 << 32)?;
                let low = self.resize(whole, Width::W32);
                let extended = self.resize_signed(low, width);
                self.with_constant(Mul, extended, 1 << (32 - bits))
            }
            (Eq | Ne, 0) if is_private => self.constant(Width::W8, u64::from(func == Ne)),
            (LShr, TAG_SHIFT) if is_private => self.constant(width, Space::Private as u64),
            // Not for the factor that starts a sign extension.
            (Mul, ..0x1_0000_0000) if width == Width::W64 && self.split_offset(left).1 != 0 => {
                let (term, offset) = self.split_offset(left);
                let product = self.with_constant(Mul, term, bits);
                self.offset(product, offset.wrapping_mul(bits))
            }
            (Add | Mul | Xor | And, _) => {
                let (inner, first) = self.as_with_constant(left, func)?;
                let first = self.constant(width, first);
                let both = self.with_constant(func, first, bits);
                self.apply(func, [inner, both])
            }
            _ => return None,
        })
    }

    fn fold_select(&mut self, condition: Value, yes: Value, no: Value) -> Option<Value> {
        if let Some(bits) = self.as_constant(condition) {
            return Some(if bits != 0 { yes } else { no });
        }
        if let Some((inverse, 1)) = self.as_with_constant(condition, Func::Xor) {
            return Some(self.select(inverse, no, yes));
        }
        match (self.as_constant(yes), self.as_constant(no)) {
            (Some(1), Some(0)) => Some(self.resize(condition, self[yes].width)),
            _ => (yes == no).then_some(yes),
        }
    }
}
