//! Which bits of an operation's result are undefined, given those of its operands.
//!
//! Where an exact answer is cheap it is given, since compilers mask, pack and compare values that are
//! only partly defined.

use zemock_ir::ops::{Func, ScalarFn, Std, Width};

use super::Undefined;

#[derive(Clone, Copy)]
pub struct Operand {
    pub value: u64,
    pub undefined: Undefined,
    pub width: Width,
}

impl Operand {
    /// Stands for one that an operation does not have.
    pub const NONE: Self = Self { value: 0, undefined: Undefined::NONE, width: Width::W8 };

    fn is_defined(self) -> bool {
        self.undefined.bits == 0
    }

    /// The least and the greatest that it could be, with `flip` added to order signed numbers.
    fn bounds(self, flip: u64) -> [u64; 2] {
        let value = self.value ^ flip;
        [value & !self.undefined.bits, value | self.undefined.bits]
    }

    fn is_float_zero(self) -> bool {
        self.is_defined() && self.value & !self.width.sign_bit() == 0
    }
}

/// `scalar` computes `func`, whose result has this width.
pub fn propagate(func: Func, scalar: ScalarFn, width: Width, operands: [Operand; 3]) -> Undefined {
    let [a, b, c] = operands;
    let [in_a, in_b, in_c] = operands.map(|it| it.undefined.bits);
    let either = in_a | in_b;
    let moved = |bits: u64| {
        let bits = bits & width.mask();
        Undefined {
            bits,
            is_computed: bits != 0 && operands.iter().any(|it| it.undefined.is_computed),
        }
    };
    let computed = |bits: u64| Undefined::computed(bits & width.mask());
    let ([a_min, a_max], [b_min, b_max]) = (a.bounds(0), b.bounds(0));
    let compared = |flip| {
        let [[a_min, a_max], [b_min, b_max]] =
            [a, b].map(|it| it.bounds(flip).map(|bound| bound ^ flip));
        computed(scalar(a_min, b_max, 0) ^ scalar(a_max, b_min, 0))
    };
    match func {
        _ if either | in_c == 0 => Undefined::NONE,
        Func::And => moved(either & a_max & b_max),
        Func::Or => moved(either & !a_min & !b_min),
        // Compilers pack values with these too, but not a word that is undefined as a whole.
        Func::Xor if [in_a, in_b].contains(&width.mask()) => computed(either),
        Func::Shl | Func::Mul if in_a == width.mask() && b.is_defined() => {
            computed(scalar(in_a, b.value, 0) | scalar(in_a, b.value, 0).wrapping_neg())
        }
        Func::Xor => moved(either),
        Func::Resize | Func::SignExtend | Func::High | Func::Concat | Func::BitReverse => {
            moved(scalar(in_a, in_b, 0))
        }
        Func::Shl | Func::LShr | Func::AShr | Func::Std(Std::rotate) if b.is_defined() => {
            moved(scalar(in_a, b.value, 0))
        }
        Func::Mul if b.is_defined() && b.value.is_power_of_two() => moved(scalar(in_a, b.value, 0)),
        Func::Select if a.is_defined() => if a.value != 0 { b } else { c }.undefined,
        Func::Select => computed(b.value ^ c.value | in_b | in_c),
        Func::Eq | Func::Ne if (a.value ^ b.value) & !either != 0 => Undefined::NONE,
        // This is how a boolean is loaded.
        Func::Eq | Func::Ne if b.is_defined() && b.value == 0 && a.width == Width::W8 => moved(1),
        Func::Eq | Func::Ne | Func::FEq | Func::FNe | Func::FLt | Func::FLe | Func::FOrdered => {
            computed(1)
        }
        Func::Std(Std::u_min | Std::u_max)
            if scalar(a_min, b_min, 0) == scalar(a_max, b_max, 0) =>
        {
            Undefined::NONE
        }
        Func::ULt | Func::ULe => compared(0),
        Func::SLt | Func::SLe => compared(a.width.sign_bit()),
        Func::Add => computed(a_min.wrapping_add(b_min) ^ a_max.wrapping_add(b_max) | either),
        Func::Sub => computed(a_min.wrapping_sub(b_max) ^ a_max.wrapping_sub(b_min) | either),
        // A product's low bits depend only on the low bits of its factors.
        Func::Mul => {
            let [from_a, from_b] = [(in_a, b_max), (in_b, a_max)]
                .map(|(undefined, factor)| undefined.trailing_zeros() + factor.trailing_zeros());
            computed(u64::MAX.checked_shl(from_a.min(from_b)).unwrap_or(0))
        }
        // Libraries scale what they have not written by zero, and count on its not being a NaN.
        Func::FMul | Func::FusedSub | Func::Std(Std::fma | Std::mad)
            if a.is_float_zero() || b.is_float_zero() =>
        {
            computed(if c.is_defined() { 0 } else { u64::MAX })
        }
        _ => computed(u64::MAX),
    }
}
