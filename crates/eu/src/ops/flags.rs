//! Comparisons, which write flags, and predicates and selections, which read them.

use std::marker::PhantomData;

use bytemuck::Pod;

use super::{Float, Form, Op, Operands, Operation, Test, Word};
use crate::registers::{FloatMode, Mask, Registers, choose};
use crate::vectorised::those;

/// Something that holds of two values, or does not.
pub trait Relation {
    type Value: Pod;
    const TEST: Test;

    fn holds(a: Self::Value, b: Self::Value, sign: u64) -> bool;
}

macro_rules! relations {
    ($($(#[$doc:meta])* $name:ident<T: $bound:ident>($a:ident, $b:ident, $sign:pat) $body:block)*) => {$(
        $(#[$doc])*
        pub struct $name<T>(PhantomData<T>);

        impl<T: $bound> Relation for $name<T> {
            type Value = T;
            const TEST: Test = Test::$name;

            #[inline(always)]
            fn holds($a: T, $b: T, $sign: u64) -> bool $body
        }
    )*};
}

relations! {
    Same<T: Word>(a, b, _) { a == b }
    Below<T: Word>(a, b, sign) { a ^ T::of(sign) < b ^ T::of(sign) }
    Equal<T: Float>(a, b, _) { a == b }
    Less<T: Float>(a, b, _) { a < b }
    LessOrEqual<T: Float>(a, b, _) { a <= b }
    Unordered<T: Float>(a, b, _) { a.is_nan() | b.is_nan() }
    /// Whether `madm` could go wrong on these. A card has more bits for its steps, in the exponent and
    /// the fraction. Here the first step gives the final result for all operands that would need them.
    IsHard<T: Float>(a, b, _) { is_hard(a) | is_hard(b) }
}

/// [`IsHard`] holds from this size on, and from its reciprocal down.
pub const fn moderate_limit(is_double: bool) -> f64 {
    if is_double { 1e70 } else { 1e9 }
}

#[inline(always)]
fn is_hard<T: Float>(x: T) -> bool {
    let limit = T::of(moderate_limit(T::IS_DOUBLE));
    let is_moderate = (x.abs() < limit) & (x.abs() > limit.recip());
    // Just below a power of two, and just above, the true result is nearly halfway between two floats.
    let near_power = x.to_raw().wrapping_add(2) % (1 << T::FRACTION_BITS);
    !is_moderate | (near_power != 2) & (near_power < 5)
}

/// Sets [`Mask::Condition`], and the enabled channels' bits of the flag that is its destination. The
/// parameters are the sign, and the bits to invert.
pub struct Compare<R>(PhantomData<R>);

impl<R: Relation> Op for Compare<R> {
    const FORM: Option<Form> =
        Form::of(Some(Operation::Compare(R::TEST)), &[size_of::<R::Value>(); 2], size_of::<u32>());

    #[inline(always)]
    fn run<const N: usize>(operands: &Operands, _: FloatMode, registers: &mut Registers) {
        let ([a, b, _], [sign, inverted, _]) = (operands.sources, operands.parameters);
        let (a, b) = (registers.read::<_, N>(a), registers.read::<_, N>(b));
        let holds = those::<N>(
            #[inline(always)]
            |i| R::holds(a[i], b[i], sign),
        ) ^ inverted as u32;
        let (enable, flag) = (operands.enable, operands.destination.offset());
        let holds = holds.wrapping_shl(enable.first.into());
        let enabled = registers.mask(enable.mask) & enable.span();
        registers.set_mask(Mask::Condition, holds);
        registers.set(flag, registers.get::<u32>(flag) & !enabled | holds & enabled);
    }
}

/// Sets [`Mask::Predicated`] from the flag that is its source. The first parameter has the bits to
/// invert. With `ANY` or `ALL`, the instruction's channels decide together.
pub struct Predicate<const ANY: bool, const ALL: bool>;

impl<const ANY: bool, const ALL: bool> Op for Predicate<ANY, ALL> {
    const FORM: Option<Form> =
        Form::of(Some(Operation::Predicate(ANY, ALL)), &[], size_of::<u32>());

    #[inline(always)]
    fn run<const N: usize>(operands: &Operands, _: FloatMode, registers: &mut Registers) {
        let (flag, span) =
            (registers.get::<u32>(operands.sources[0].offset()), operands.enable.span());
        let bits = match (ANY, ALL) {
            (true, _) => u32::from(flag & span != 0).wrapping_neg(),
            (_, true) => u32::from(!flag & span == 0).wrapping_neg(),
            _ => flag,
        };
        let enabled = registers.mask(operands.enable.mask);
        registers.set_mask(Mask::Predicated, (bits ^ operands.parameters[0] as u32) & enabled);
    }
}

/// Takes the first source in the channels of the predicate or the condition, and else the second. The
/// first parameter is the instruction's first channel, and the second is set for the predicate.
pub struct Select<T>(PhantomData<T>);

impl<T: Word> Op for Select<T> {
    const FORM: Option<Form> =
        Form::of(Some(Operation::Select), &[size_of::<T>(); 2], size_of::<T>());

    #[inline(always)]
    fn run<const N: usize>(operands: &Operands, _: FloatMode, registers: &mut Registers) {
        let ([a, b, _], [first, by_predicate, _]) = (operands.sources, operands.parameters);
        let mask =
            registers.mask(if by_predicate == 0 { Mask::Condition } else { Mask::Predicated });
        let (a, b) = (registers.read::<T, N>(a), registers.read::<T, N>(b));
        let results = choose(mask.wrapping_shr(first as u32), a, b);
        registers.write(operands.destination.offset(), registers.enabled(operands.enable), results);
    }
}
