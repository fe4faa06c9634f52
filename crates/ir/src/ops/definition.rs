//! The forms in which an operation is defined, and the macros that make both from one closure.

use zemock_math::{Half, Real};

use super::Width;
use crate::chunk::Chunk;

/// An operation on scalars. It takes and gives bits that are extended with zeros.
pub type ScalarFn = fn(u64, u64, u64) -> u64;

/// The type of an operation, and how to evaluate it for one work-item.
#[derive(Clone, Copy)]
pub struct Definition {
    pub scalar: ScalarFn,
    /// Whether it also has a form for whole chunks. If not, calling `scalar` for each active lane
    /// is as fast.
    pub has_chunk_form: bool,
    pub result: Width,
    pub params: [Option<Width>; 3],
}

impl Definition {
    /// Evaluates the operation on up to three arguments.
    pub fn evaluate(&self, args: impl IntoIterator<Item = u64>) -> u64 {
        let mut args = args.into_iter();
        let [a, b, c] = [(); 3].map(|()| args.next().unwrap_or(0));
        (self.scalar)(a, b, c)
    }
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

/// The one value of a closure that captures nothing, which lets a plain function call it.
///
/// # Safety
/// A value of the type must have existed.
#[inline(always)]
pub unsafe fn conjure<F: Copy>() -> F {
    const { assert!(size_of::<F>() == 0) };
    // SAFETY: the type has no bytes, and is `Copy`, so this is a copy of the value that existed.
    unsafe { std::mem::zeroed() }
}

/// An operation on whole chunks.
pub trait ChunkFn<A, B, C, R>: Fn(Chunk<A>, Chunk<B>, Chunk<C>) -> Chunk<R> + Copy {}

impl<A, B, C, R, F> ChunkFn<A, B, C, R> for F where
    F: Fn(Chunk<A>, Chunk<B>, Chunk<C>) -> Chunk<R> + Copy
{
}

/// Something that is made from the closures that define an operation.
///
/// The closures keep their types, so that a visitor can inline them in its own loops. Those loops
/// are then compiled in the visitor's crate, and this one stays quick to build.
pub trait Visitor {
    /// For an operation that is defined on scalars only.
    fn by_lane<A: Bits, B: Bits, C: Bits, R: Bits, F: Fn(A, B, C) -> R + Copy>(scalar: F) -> Self;

    /// For one that also has a form for whole chunks, which agrees with `scalar` in every lane.
    fn by_chunk<A: Bits, B: Bits, C: Bits, R: Bits, F>(
        scalar: impl Fn(A, B, C) -> R + Copy,
        chunks: F,
    ) -> Self
    where
        F: Fn(Chunk<A>, Chunk<B>, Chunk<C>) -> Chunk<R> + Copy;
}

impl Visitor for Definition {
    fn by_lane<A: Bits, B: Bits, C: Bits, R: Bits, F: Fn(A, B, C) -> R + Copy>(_: F) -> Self {
        Self {
            // SAFETY: the closure was this function's argument.
            scalar: |a, b, c| unsafe { conjure::<F>() }(A::of(a), B::of(b), C::of(c)).bits(),
            has_chunk_form: false,
            result: R::WIDTH.unwrap_or(Width::W8),
            params: [A::WIDTH, B::WIDTH, C::WIDTH],
        }
    }

    fn by_chunk<A: Bits, B: Bits, C: Bits, R: Bits, F>(
        scalar: impl Fn(A, B, C) -> R + Copy,
        _: F,
    ) -> Self
    where
        F: Fn(Chunk<A>, Chunk<B>, Chunk<C>) -> Chunk<R> + Copy,
    {
        Self { has_chunk_form: true, ..Self::by_lane(scalar) }
    }
}

/// Defines an operation by a closure of up to three typed arguments, for the visitor `V` in scope.
macro_rules! scalar {
    (|$($arg:ident: $type:ty),+| $body:expr) => {
        $crate::ops::definition::padded!(@scalar [$($arg: $type),+] $body)
    };
}

/// The same for a closure without branches, which is worth inlining in a loop over whole chunks.
macro_rules! vector {
    (|$($arg:ident: $type:ty),+| $body:expr) => {
        $crate::ops::definition::padded!(@vector [$($arg: $type),+] $body)
    };
}

/// Pads the arguments of a closure to three.
macro_rules! padded {
    (@scalar [$a:ident: $A:ty, $b:ident: $B:ty, $c:ident: $C:ty] $body:expr) => {
        V::by_lane(|$a: $A, $b: $B, $c: $C| $body)
    };
    (@vector [$a:ident: $A:ty, $b:ident: $B:ty, $c:ident: $C:ty] $body:expr) => {
        V::by_chunk(
            |$a: $A, $b: $B, $c: $C| $body,
            #[inline(always)]
            |a, b, c| {
                $crate::chunk::each_lane(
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
        $crate::ops::definition::padded!(@$kind [$($arg: $type),+, _absent: ()] $body)
    };
}

pub(super) use {padded, scalar, vector};
