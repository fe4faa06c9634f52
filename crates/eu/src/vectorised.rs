//! Compiles a function on vectors for each of the host's instruction sets, and for three lengths.

use std::arch::x86_64::{__m128i, _mm_movemask_epi8};

use zemock_exec::Isa;

use crate::registers::{Registers, each};

/// A function on the first `N` channels. It must be `#[inline(always)]`, so that it takes on the
/// instruction set of its caller.
pub trait Vectorised {
    type Input;
    type Output;

    fn run<const N: usize>(input: &Self::Input, registers: &mut Registers) -> Self::Output;
}

/// One compiled form of a [`Vectorised`].
pub struct Handler<Input, Output = ()>(unsafe fn(&Input, &mut Registers) -> Output);

impl<Input, Output> Handler<Input, Output> {
    /// A form that covers at least so many channels. The host must have the instruction set.
    pub fn of<V>(isa: Isa, channels: u8) -> Self
    where
        V: Vectorised<Input = Input, Output = Output>,
    {
        Self(match (isa, channels) {
            (Isa::Baseline, _) => baseline::<V>,
            (_, 1) => avx2::<V, 1>,
            (Isa::Avx2, ..=16) => avx2::<V, 16>,
            (Isa::Avx2, _) => avx2::<V, 32>,
            (Isa::Avx512, ..=16) => avx512::<V, 16>,
            (Isa::Avx512, _) => avx512::<V, 32>,
        })
    }

    #[inline(always)]
    pub fn call(&self, input: &Input, registers: &mut Registers) -> Output {
        // SAFETY: it was chosen for an instruction set that the host has.
        unsafe { self.0(input, registers) }
    }
}

fn baseline<V: Vectorised>(input: &V::Input, registers: &mut Registers) -> V::Output {
    V::run::<32>(input, registers)
}

#[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
fn avx2<V: Vectorised, const N: usize>(input: &V::Input, registers: &mut Registers) -> V::Output {
    V::run::<N>(input, registers)
}

#[target_feature(enable = "fma,bmi1,bmi2,lzcnt,popcnt,avx512f,avx512bw,avx512cd,avx512dq,avx512vl")]
fn avx512<V: Vectorised, const N: usize>(input: &V::Input, registers: &mut Registers) -> V::Output {
    V::run::<N>(input, registers)
}

/// A bit for each channel of which something holds.
#[inline(always)]
pub fn those<const N: usize>(holds: impl Fn(usize) -> bool) -> u32 {
    if N == 1 {
        return holds(0).into();
    }
    let low = sixteen(0, &holds);
    if N == 16 { low } else { low | sixteen(16, &holds) << 16 }
}

#[inline(always)]
fn sixteen(first: usize, holds: &impl Fn(usize) -> bool) -> u32 {
    let bytes: [i8; 16] = each(
        #[inline(always)]
        |i| -i8::from(holds(first + i)),
    );
    // SAFETY: the two types have one size, and every x86-64 has this instruction.
    unsafe { _mm_movemask_epi8(std::mem::transmute::<[i8; 16], __m128i>(bytes)) as u32 }
}
