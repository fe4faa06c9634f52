//! Integers of any width, built from the four widths that the IR has.
//!
//! LLVM makes them for bit-fields, short copies, loop counters and `_BitInt`. One of up to 64 bits
//! is held in the smallest scalar that fits, and a wider one in 64-bit limbs, the lowest first.
//! Bits above the integer's width are always zero.

use zemock_ir::ops::{Func, Std, Width};
use zemock_ir::{Function, Value, Values};

#[derive(Clone)]
pub struct Integer {
    pub bits: u64,
    pub limbs: Values,
}

/// The width of each limb in an integer of so many bits.
pub fn limb_width(bits: u64) -> Width {
    Width::of_bytes(bits.div_ceil(8).next_power_of_two()).unwrap_or(Width::W64)
}

impl Integer {
    /// Clears the bits above the width.
    pub fn wrapping(f: &mut Function, bits: u64, limbs: impl IntoIterator<Item = Value>) -> Self {
        let mut this = Self { bits, limbs: limbs.into_iter().collect() };
        let (mask, top) = (this.width().mask() >> this.spare_bits(), this.limbs.len() - 1);
        this.limbs[top] = f.with_constant(Func::And, this.limbs[top], mask);
        this
    }

    /// All the bits of a scalar.
    pub fn scalar(f: &Function, value: Value) -> Self {
        Self { bits: f[value].width.bits(), limbs: super::one(value) }
    }

    pub fn boolean(value: Value) -> Self {
        Self { bits: 1, limbs: super::one(value) }
    }

    /// A constant as wide as this.
    pub fn constant(&self, f: &mut Function, value: i64) -> Self {
        let value = f.constant(Width::W64, value as u64);
        Self::scalar(f, value).resize(f, self.bits, true)
    }

    pub fn width(&self) -> Width {
        limb_width(self.bits)
    }

    /// Whether the IR has scalars of just this width.
    pub fn is_scalar(&self) -> bool {
        self.bits == self.width().bits()
    }

    fn spare_bits(&self) -> u64 {
        self.bits.next_multiple_of(self.width().bits()) - self.bits
    }

    /// The limbs, with copies of the sign above the width if it is `signed`.
    pub fn extended(&self, f: &mut Function, signed: bool) -> Values {
        let mut limbs = self.limbs.clone();
        if let (Some(top), true) = (limbs.last_mut(), signed) {
            let high = f.with_constant(Func::Shl, *top, self.spare_bits());
            *top = f.with_constant(Func::AShr, high, self.spare_bits());
        }
        limbs
    }

    pub fn resize(&self, f: &mut Function, bits: u64, signed: bool) -> Self {
        let (width, signed) = (limb_width(bits), signed && bits > self.bits);
        let resize = if signed { Function::resize_signed } else { Function::resize };
        let limbs = self.extended(f, signed);
        let mut limbs: Values = limbs.into_iter().map(|limb| resize(f, limb, width)).collect();
        let fill = above(f, &limbs, signed);
        limbs.resize(bits.div_ceil(64) as usize, fill);
        if bits >= self.bits && !signed {
            Self { bits, limbs }
        } else {
            Self::wrapping(f, bits, limbs)
        }
    }

    /// Applies a function that keeps zeros as they are to each pair of limbs.
    pub fn bitwise(&self, f: &mut Function, func: Func, other: &Self) -> Self {
        let pairs = self.limbs.iter().zip(&other.limbs);
        Self { bits: self.bits, limbs: pairs.map(|(&a, &b)| f.apply(func, [a, b])).collect() }
    }

    pub fn select(f: &mut Function, condition: Value, yes: &Self, no: &Self) -> Self {
        let pairs = yes.limbs.iter().zip(&no.limbs);
        Self { bits: yes.bits, limbs: pairs.map(|(&a, &b)| f.select(condition, a, b)).collect() }
    }

    pub fn equals(&self, f: &mut Function, other: &Self) -> Value {
        let differences = self.bitwise(f, Func::Xor, other).limbs;
        let any = differences[1..].iter().fold(differences[0], |a, &b| f.apply(Func::Or, [a, b]));
        f.compare_constant(Func::Eq, any, 0)
    }

    pub fn is_less(&self, f: &mut Function, other: &Self, signed: bool) -> Value {
        let (left, right) = (self.extended(f, signed), other.extended(f, signed));
        let mut is_less = None;
        for (index, (&a, &b)) in left.iter().zip(&right).enumerate() {
            let is_signed = signed && index + 1 == left.len();
            let here = f.compare(if is_signed { Func::SLt } else { Func::ULt }, a, b);
            let is_tie = f.compare(Func::Eq, a, b);
            is_less = Some(is_less.map_or(here, |below| f.select(is_tie, below, here)));
        }
        is_less.unwrap_or_else(|| f.constant(Width::W8, 0))
    }

    pub fn is_negative(&self, f: &mut Function) -> Value {
        let top = self.extended(f, true)[self.limbs.len() - 1];
        f.compare_constant(Func::SLt, top, 0)
    }

    /// `func` is `Add` or `Sub`.
    pub fn sum(&self, f: &mut Function, func: Func, other: &Self) -> Self {
        let mut carry = f.constant(self.width(), 0);
        let mut limbs = self.limbs.clone();
        for (limb, &term) in limbs.iter_mut().zip(&other.limbs) {
            carry = accumulate(f, func, limb, [term, carry]);
        }
        Self::wrapping(f, self.bits, limbs)
    }

    pub fn negated_if(&self, f: &mut Function, condition: Value) -> Self {
        let negated = self.constant(f, 0).sum(f, Func::Sub, self);
        Self::select(f, condition, &negated, self)
    }

    pub fn magnitude(&self, f: &mut Function) -> Self {
        let is_negative = self.is_negative(f);
        self.negated_if(f, is_negative)
    }

    pub fn multiply(&self, f: &mut Function, other: &Self) -> Self {
        let zero = f.constant(self.width(), 0);
        let mut limbs = Values::from_elem(zero, self.limbs.len());
        for (index, &a) in self.limbs.iter().enumerate().filter(|(_, a)| **a != zero) {
            let mut carry = zero;
            for (limb, &b) in limbs[index..].iter_mut().zip(&other.limbs) {
                let [low, high] =
                    [Func::Mul, Func::Std(Std::u_mul_hi)].map(|it| f.apply(it, [a, b]));
                let carried = accumulate(f, Func::Add, limb, [low, carry]);
                carry = f.apply(Func::Add, [high, carried]);
            }
        }
        Self::wrapping(f, self.bits, limbs)
    }

    /// The quotient and the remainder.
    pub fn divide(&self, f: &mut Function, divisor: &Self, signed: bool) -> [Self; 2] {
        if let ([a], [b]) = (&self.extended(f, signed)[..], &divisor.extended(f, signed)[..]) {
            let funcs = if signed { [Func::SDiv, Func::SRem] } else { [Func::UDiv, Func::URem] };
            let results = funcs.map(|func| f.apply(func, [*a, *b]));
            return results.map(|result| Self::wrapping(f, self.bits, [result]));
        }
        if signed {
            let (a, b) = (self.magnitude(f), divisor.magnitude(f));
            let [quotient, remainder] = a.divide(f, &b, false);
            let signs = [self.is_negative(f), divisor.is_negative(f)];
            let signs_differ = f.apply(Func::Xor, signs);
            return [quotient.negated_if(f, signs_differ), remainder.negated_if(f, signs[0])];
        }
        // Long division, a bit at a time. It has no loop, so that it also folds in a constant.
        let mut quotient = self.constant(f, 0);
        let mut remainder = quotient.clone();
        for bit in (0..self.bits).rev() {
            let (limb, place) = ((bit / 64) as usize, bit % 64);
            let next = f.with_constant(Func::LShr, self.limbs[limb], place);
            let next = f.with_constant(Func::And, next, 1);
            remainder = remainder.shift_by(f, Func::Shl, 1);
            remainder.limbs[0] = f.apply(Func::Or, [remainder.limbs[0], next]);
            let is_short = remainder.is_less(f, divisor, false);
            let reduced = remainder.sum(f, Func::Sub, divisor);
            remainder = Self::select(f, is_short, &remainder, &reduced);
            let set = f.with_constant(Func::Or, quotient.limbs[limb], 1 << place);
            quotient.limbs[limb] = f.select(is_short, quotient.limbs[limb], set);
        }
        [quotient, remainder]
    }

    /// `func` is one of the three shifts.
    pub fn shift(&self, f: &mut Function, func: Func, count: Value) -> Self {
        let (count, is_left) = (f.resize(count, self.width()), func == Func::Shl);
        let mut limbs = self.extended(f, func == Func::AShr);
        if let [only] = limbs[..] {
            let shifted = f.apply(func, [only, count]);
            return Self::wrapping(f, self.bits, [shifted]);
        }
        let fill = above(f, &limbs, func == Func::AShr);
        // In this order, bits always come from later limbs.
        if is_left {
            limbs.reverse();
        }
        let later = |limbs: &Values, index: usize| limbs.get(index).copied().unwrap_or(fill);
        for distance in (0..limbs.len().next_power_of_two().ilog2()).map(|power| 1 << power) {
            let bit = f.with_constant(Func::And, count, 64 * distance as u64);
            let moves = f.compare_constant(Func::Ne, bit, 0);
            for index in 0..limbs.len() {
                limbs[index] = f.select(moves, later(&limbs, index + distance), limbs[index]);
            }
        }
        for index in 0..limbs.len() {
            let pair = [limbs[index], later(&limbs, index + 1)].map(|limb| Self::scalar(f, limb));
            limbs[index] = pair[0].funnel(f, is_left, &pair[1], count).limbs[0];
        }
        if is_left {
            limbs.reverse();
        }
        Self::wrapping(f, self.bits, limbs)
    }

    pub fn shift_by(&self, f: &mut Function, func: Func, count: u64) -> Self {
        let count = f.constant(Width::W64, count);
        self.shift(f, func, count)
    }

    /// Shifts by `count` modulo the width, and fills the gap with the nearest bits of `next`.
    pub fn funnel(&self, f: &mut Function, is_left: bool, next: &Self, count: Value) -> Self {
        let (forth, back) = if is_left { (Func::Shl, Func::LShr) } else { (Func::LShr, Func::Shl) };
        let count = f.with_constant(Func::URem, count, self.bits);
        // In two steps, since a shift by the whole width would wrap to none.
        let last = f.constant(f[count].width, self.bits - 1);
        let rest = f.apply(Func::Sub, [last, count]);
        let filling = next.shift_by(f, back, 1).shift(f, back, rest);
        self.shift(f, forth, count).bitwise(f, Func::Or, &filling)
    }

    pub fn reverse_bits(&self, f: &mut Function) -> Self {
        let limbs = self.limbs.iter().rev().map(|&limb| f.apply(Func::BitReverse, [limb]));
        let whole = Self { bits: self.bits + self.spare_bits(), limbs: limbs.collect() };
        whole.shift_by(f, Func::LShr, self.spare_bits()).resize(f, self.bits, false)
    }

    /// `function` is `popcount`, `clz` or `ctz`. The count is as wide as a limb.
    pub fn count_bits(&self, f: &mut Function, function: Std) -> Value {
        let mut limbs = self.limbs.clone();
        if function == Std::ctz {
            limbs.reverse();
        }
        // A count of zeros goes on into the limbs before, only if this one has no bit set.
        let mut total = f.constant(self.width(), 0);
        for limb in limbs {
            let own = f.apply(Func::Std(function), [limb]);
            let sum = f.apply(Func::Add, [own, total]);
            let is_empty = f.compare_constant(Func::Eq, limb, 0);
            total = if function == Std::popcount { sum } else { f.select(is_empty, sum, own) };
        }
        match function {
            Std::clz => f.with_constant(Func::Sub, total, self.spare_bits()),
            _ => f.with_constant(Func::Std(Std::u_min), total, self.bits),
        }
    }
}

/// The limb that continues a number upwards.
fn above(f: &mut Function, limbs: &[Value], signed: bool) -> Value {
    let top = limbs[limbs.len() - 1];
    let width = f[top].width;
    if signed { f.with_constant(Func::AShr, top, width.bits() - 1) } else { f.constant(width, 0) }
}

/// Adds both terms to `limb`, or subtracts them. Returns how often it wrapped round.
fn accumulate(f: &mut Function, func: Func, limb: &mut Value, terms: [Value; 2]) -> Value {
    let carries = terms.map(|term| {
        let before = std::mem::replace(limb, f.apply(func, [*limb, term]));
        let (small, large) = if func == Func::Add { (*limb, before) } else { (before, *limb) };
        let wrapped = f.compare(Func::ULt, small, large);
        f.resize(wrapped, f[term].width)
    });
    f.apply(Func::Add, carries)
}

/// Lays fields of bits end to end, the lowest first, and cuts them into fields of other `sizes`.
/// Each field is a scalar and its number of bits. Past the last field, all bits are zero.
pub fn repack(
    f: &mut Function,
    fields: impl IntoIterator<Item = (Value, u64)>,
    sizes: impl IntoIterator<Item = (Width, u64)>,
) -> Values {
    let (mut fields, mut taken) = (fields.into_iter().peekable(), 0);
    let cut = |(width, size): (Width, u64)| {
        let (mut whole, mut filled) = (f.constant(width, 0), 0);
        while let Some(&(field, bits)) = fields.peek().filter(|_| filled < size) {
            let piece = f.with_constant(Func::LShr, field, taken);
            let piece = f.resize(piece, width);
            let piece = f.with_constant(Func::Shl, piece, filled);
            whole = f.apply(Func::Or, [whole, piece]);
            let count = (bits - taken).min(size - filled);
            (filled, taken) = (filled + count, taken + count);
            if taken == bits {
                (_, taken) = (fields.next(), 0);
            }
        }
        f.with_constant(Func::And, whole, u64::MAX >> (64 - size))
    };
    sizes.into_iter().map(cut).collect()
}
