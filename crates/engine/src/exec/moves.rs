//! Steps that write only the active lanes of a register.

use std::arch::x86_64::{
    _mm_mask_storeu_epi8, _mm256_mask_storeu_epi16, _mm512_mask_storeu_epi32,
    _mm512_mask_storeu_epi64,
};
use std::mem::transmute_copy;

use super::code::{Handler, Outcome, Step};
use super::machine::Machine;
use crate::lanes::{
    Chunk, FULL, Isa, LANES, Lanes, Operands, bits, by_row, each_lane, for_each_isa,
};
use crate::ops::{Bits, Width, by_width};

/// Writes the lanes in `mask`, and does not touch the bytes of the others.
///
/// # Safety
/// The host has `isa`, and those lanes are writable.
#[inline(always)]
pub unsafe fn write_lanes<T: Bits>(isa: Isa, target: *mut Chunk<T>, value: Chunk<T>, mask: u16) {
    // SAFETY: the caller vouches for both, and each arm reads as many bytes as `value` has.
    unsafe {
        match size_of::<T>() {
            _ if isa != Isa::Avx512 && mask == FULL => target.write_unaligned(value),
            _ if isa != Isa::Avx512 => {
                bits(mask)
                    .for_each(|i| target.cast::<T>().add(i).write_unaligned(value[i % LANES]));
            }
            1 => _mm_mask_storeu_epi8(target.cast(), mask, transmute_copy(&value)),
            2 => _mm256_mask_storeu_epi16(target.cast(), mask, transmute_copy(&value)),
            4 => _mm512_mask_storeu_epi32(target.cast(), mask, transmute_copy(&value)),
            _ => {
                let [low, high] = transmute_copy(&value);
                _mm512_mask_storeu_epi64(target.cast(), mask as u8, low);
                _mm512_mask_storeu_epi64(target.cast::<i64>().add(8), (mask >> 8) as u8, high);
            }
        }
    }
}

/// The same for a register, whose other lanes may be read and written back.
#[inline(always)]
pub unsafe fn blend<T: Bits>(isa: Isa, target: *mut Chunk<T>, value: Chunk<T>, mask: u16) {
    // SAFETY: the caller gives a whole register.
    unsafe {
        if isa == Isa::Avx512 || mask == FULL {
            return write_lanes(isa, target, value, mask);
        }
        let old = target.read();
        target.write(each_lane(|i| if u32::from(mask) & 1 << i != 0 { value[i] } else { old[i] }));
    }
}

pub fn lanes(width: Width, isa: Isa) -> Handler {
    by_width!(width, T => move_lanes::<T>(isa))
}

pub fn rows(width: Width, isa: Isa) -> Handler {
    by_width!(width, T => move_rows::<T>(isa))
}

/// From a value for each chunk to one for each lane.
pub fn spread(width: Width, isa: Isa, masked: bool) -> Handler {
    by_width!(width, T => if masked { spread_rows::<T, Yes>(isa) } else { spread_rows::<T, No>(isa) })
}

/// A choice that is made when a handler is compiled.
pub trait Flag {
    const SET: bool;
}

pub struct Yes;
pub struct No;

impl Flag for Yes {
    const SET: bool = true;
}

impl Flag for No {
    const SET: bool = false;
}

for_each_isa! {
    fn move_lanes<T: Bits>(step: &Step, machine: &mut Machine, lanes: &Lanes) -> Outcome {
        let (Operands { result, args: [from, ..] }, registers) = (step.operands, machine.registers);
        for chunk in bits(lanes.chunks()) {
            // SAFETY: see `Handler`.
            unsafe {
                let value = registers.chunk::<T>(from, chunk).read();
                blend(ISA, registers.result(result, chunk), value, lanes.mask(chunk));
            }
        }
        Ok(())
    }
}

for_each_isa! {
    fn move_rows<T: Bits>(step: &Step, machine: &mut Machine, lanes: &Lanes) -> Outcome {
        let (Operands { result, args: [from, ..] }, registers) = (step.operands, machine.registers);
        for (row, mask) in by_row(lanes.chunks()) {
            // SAFETY: see `Handler`. A batch with chunks in this row has this many frames.
            unsafe {
                let value = registers.chunk::<T>(from, row).read();
                blend(ISA, registers.chunk(result, row), value, mask);
            }
        }
        Ok(())
    }
}

for_each_isa! {
    fn spread_rows<T: Whole, Masked: Flag>(step: &Step, machine: &mut Machine, lanes: &Lanes) -> Outcome {
        let (Operands { result, args: [from, ..] }, registers) = (step.operands, machine.registers);
        let steps = each_lane(|lane| T::of(step.stride.wrapping_mul(lane as u64)));
        for (row, active) in by_row(lanes.chunks()) {
            let firsts = registers.chunk::<T>(from, row).cast::<T>();
            for place in bits(active) {
                let chunk = row * LANES + place;
                // SAFETY: see `Handler`.
                unsafe {
                    let first = firsts.add(place).read();
                    let value = each_lane(|lane| first.plus(steps[lane]));
                    if Masked::SET {
                        blend(ISA, registers.result(result, chunk), value, lanes.mask(chunk));
                    } else {
                        registers.result(result, chunk).write(value);
                    }
                }
            }
        }
        Ok(())
    }
}

pub trait Whole: Bits + Ord {
    fn plus(self, other: Self) -> Self;
}

impl<T: Bits + Ord> Whole for T {
    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        Self::of(self.bits().wrapping_add(other.bits()))
    }
}

/// Calls a scalar function for each active lane.
pub unsafe fn scalar_lanes(step: &Step, machine: &mut Machine, lanes: &Lanes) -> Outcome {
    let (Operands { result, args }, registers) = (step.operands, machine.registers);
    let shifts = step.params.map(|width| width.unwrap_or(Width::W8) as usize);
    for chunk in bits(lanes.chunks()) {
        let args = args.map(|arg| registers.chunk::<u8>(arg, chunk).cast::<u8>());
        for lane in bits(lanes.mask(chunk)) {
            // SAFETY: see `Handler`. The function ignores the bytes after a narrow argument.
            unsafe {
                let arg = |n: usize| args[n].add(lane << shifts[n]).cast::<u64>().read_unaligned();
                let value = (step.scalar)(arg(0), arg(1), arg(2));
                let lane = chunk * LANES + lane;
                by_width!(step.width, T => registers.lane::<T>(result, lane).write(T::of(value)));
            }
        }
    }
    Ok(())
}

pub unsafe fn scalar_rows(step: &Step, machine: &mut Machine, lanes: &Lanes) -> Outcome {
    // SAFETY: the caller's promise covers the rows of its chunks.
    unsafe { scalar_lanes(step, machine, &lanes.rows()) }
}
