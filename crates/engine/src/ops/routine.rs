//! Makes a function on scalars into a loop over lanes.

use zemock_math::{Half, Real};

use super::Width;
use crate::lanes::{Chunk, Isa, Operands, Registers, bits, for_each_isa};

/// Takes and gives bits that are extended with zeros.
pub type Scalar = fn(u64, u64, u64) -> u64;

/// Computes every lane of a set of chunks.
///
/// # Safety
/// See [`Registers`].
pub type Vector = unsafe fn(&Operands, Registers, u64);

#[derive(Clone, Copy)]
pub struct Routine {
    pub scalar: Scalar,
    /// Absent where calling `scalar` for each active lane is as good.
    pub vector: Option<fn(Isa) -> Vector>,
    pub result: Width,
    pub params: [Option<Width>; 3],
}

/// A type for which every pattern of bits is a value. `()` stands for an absent argument.
pub trait Bits: Copy + Default + 'static {
    const WIDTH: Option<Width> = Width::of_bytes(size_of::<Self>() as u64);

    fn of(bits: u64) -> Self;
    fn bits(self) -> u64;
}

macro_rules! impl_bits {
    ($($type:ty),* => |$bits:pat_param| $of:expr, |$this:pat_param| $to:expr) => {$(
        #[allow(clippy::let_unit_value, clippy::unnecessary_cast)]
        impl Bits for $type {
            #[inline(always)]
            fn of($bits: u64) -> Self {
                $of
            }

            #[inline(always)]
            fn bits(self) -> u64 {
                let $this = self;
                $to
            }
        }
    )*};
}

impl_bits!(u8, u16, u32, u64 => |bits| bits as Self, |this| this as u64);
impl_bits!(i8, i16, i32, i64 => |bits| bits as Self, |this| this.cast_unsigned() as u64);
impl_bits!(Half, f32, f64 => |bits| Self::from_raw(bits), |this| this.to_raw());
impl_bits!(() => |_| (), |_| 0);

/// The one value of a closure that captures nothing.
#[inline(always)]
fn conjure<F: Copy>() -> F {
    const { assert!(size_of::<F>() == 0) };
    // SAFETY: the type has no bytes, and callers were given a value of it, which they may copy.
    unsafe { std::mem::zeroed() }
}

pub fn by_lane<A: Bits, B: Bits, C: Bits, R: Bits, F: Fn(A, B, C) -> R + Copy>(_: F) -> Routine {
    Routine {
        scalar: |a, b, c| conjure::<F>()(A::of(a), B::of(b), C::of(c)).bits(),
        vector: None,
        result: R::WIDTH.unwrap_or(Width::W8),
        params: [A::WIDTH, B::WIDTH, C::WIDTH],
    }
}

pub trait OnChunks<A, B, C, R>: Fn(Chunk<A>, Chunk<B>, Chunk<C>) -> Chunk<R> + Copy {}

impl<A, B, C, R, F> OnChunks<A, B, C, R> for F where
    F: Fn(Chunk<A>, Chunk<B>, Chunk<C>) -> Chunk<R> + Copy
{
}

/// `chunks` must agree with `scalar` in every lane.
pub fn by_chunk<A: Bits, B: Bits, C: Bits, R: Bits, F>(
    scalar: impl Fn(A, B, C) -> R + Copy,
    _chunks: F,
) -> Routine
where
    F: Fn(Chunk<A>, Chunk<B>, Chunk<C>) -> Chunk<R> + Copy,
{
    Routine { vector: Some(over_chunks::<A, B, C, R, F>), ..by_lane(scalar) }
}

for_each_isa! {
    fn over_chunks<A: Bits, B: Bits, C: Bits, R: Bits, F: OnChunks<A, B, C, R>>(
        operands: &Operands,
        registers: Registers,
        chunks: u64,
    ) {
        let Operands { result, args: [a, b, c] } = *operands;
        for chunk in bits(chunks) {
            // SAFETY: the caller vouches for the registers, and any bits are valid.
            unsafe {
                let a = registers.chunk(a, chunk).read_unaligned();
                let b = registers.chunk(b, chunk).read_unaligned();
                let c = registers.chunk(c, chunk).read_unaligned();
                registers.result(result, chunk).write_unaligned(conjure::<F>()(a, b, c));
            }
        }
    }
}

/// A routine from a closure of up to three typed arguments, called for each active lane.
macro_rules! scalar {
    (|$($arg:ident: $type:ty),+| $body:expr) => {
        $crate::ops::routine::padded!(@scalar [$($arg: $type),+] $body)
    };
}

/// A routine from a closure without branches, which is inlined in a loop over whole chunks.
macro_rules! vector {
    (|$($arg:ident: $type:ty),+| $body:expr) => {
        $crate::ops::routine::padded!(@vector [$($arg: $type),+] $body)
    };
}

macro_rules! padded {
    (@scalar [$a:ident: $A:ty, $b:ident: $B:ty, $c:ident: $C:ty] $body:expr) => {
        $crate::ops::routine::by_lane(|$a: $A, $b: $B, $c: $C| $body)
    };
    (@vector [$a:ident: $A:ty, $b:ident: $B:ty, $c:ident: $C:ty] $body:expr) => {
        $crate::ops::routine::by_chunk(
            |$a: $A, $b: $B, $c: $C| $body,
            #[inline(always)]
            |a, b, c| {
                $crate::lanes::each_lane(
                    #[inline(always)]
                    |lane| {
                        let ($a, $b, $c): ($A, $B, $C) = (a[lane], b[lane], c[lane]);
                        $body
                    },
                )
            },
        )
    };
    (@$kind:ident [$($arg:ident: $type:ty),+] $body:expr) => {
        $crate::ops::routine::padded!(@$kind [$($arg: $type),+, _absent: ()] $body)
    };
}

pub(super) use {padded, scalar, vector};
