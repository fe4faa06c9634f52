//! Moves, and the other instructions that write only the active lanes of a register.

use std::arch::x86_64::{
    _mm_mask_storeu_epi8, _mm256_mask_storeu_epi16, _mm512_mask_storeu_epi32,
    _mm512_mask_storeu_epi64,
};
use std::mem::transmute_copy;

use zemock_ir::by_width;
use zemock_ir::ops::{Bits, Width};

use crate::bytecode::{Handler, Instruction};
use crate::fault::ExecResult;
use crate::lanes::{
    Chunk, FULL, Isa, LANES, Lanes, Operands, bits, by_pack, each_lane, for_each_isa,
};
use crate::machine::Machine;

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

/// A move between registers with a value for each lane.
pub fn per_lane(width: Width, isa: Isa) -> Handler {
    by_width!(width, T => move_per_lane::<T>(isa))
}

/// A move between registers with a value for each chunk.
pub fn per_chunk(width: Width, isa: Isa) -> Handler {
    by_width!(width, T => move_per_chunk::<T>(isa))
}

/// From a value for each chunk to one for each lane.
pub fn broadcast(width: Width, isa: Isa, masked: bool) -> Handler {
    by_width!(width, T => {
        if masked { broadcast_chunks::<T, Yes>(isa) } else { broadcast_chunks::<T, No>(isa) }
    })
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
    fn move_per_lane<T: Bits>(
        inst: &Instruction,
        machine: &mut Machine,
        lanes: &Lanes,
    ) -> ExecResult {
        let (Operands { result, args: [from, ..] }, registers) = (inst.operands, machine.registers);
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
    fn move_per_chunk<T: Bits>(
        inst: &Instruction,
        machine: &mut Machine,
        lanes: &Lanes,
    ) -> ExecResult {
        let (Operands { result, args: [from, ..] }, registers) = (inst.operands, machine.registers);
        for (pack, mask) in by_pack(lanes.chunks()) {
            // SAFETY: see `Handler`. A batch with chunks in this pack has this many frames.
            unsafe {
                let value = registers.chunk::<T>(from, pack).read();
                blend(ISA, registers.chunk(result, pack), value, mask);
            }
        }
        Ok(())
    }
}

for_each_isa! {
    fn broadcast_chunks<T: WrappingAdd, Masked: Flag>(
        inst: &Instruction,
        machine: &mut Machine,
        lanes: &Lanes,
    ) -> ExecResult {
        let (Operands { result, args: [from, ..] }, registers) = (inst.operands, machine.registers);
        let strides = each_lane(|lane| T::of(inst.stride.wrapping_mul(lane as u64)));
        for (pack, active) in by_pack(lanes.chunks()) {
            let firsts = registers.chunk::<T>(from, pack).cast::<T>();
            for index in bits(active) {
                let chunk = pack * LANES + index;
                // SAFETY: see `Handler`.
                unsafe {
                    let first = firsts.add(index).read();
                    let value = each_lane(|lane| first.plus(strides[lane]));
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

/// Wrapping addition, for any integer.
pub trait WrappingAdd: Bits + Ord {
    fn plus(self, other: Self) -> Self;
}

impl<T: Bits + Ord> WrappingAdd for T {
    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        Self::of(self.bits().wrapping_add(other.bits()))
    }
}

/// Calls a scalar function for each active lane.
pub unsafe fn scalar_per_lane(
    inst: &Instruction,
    machine: &mut Machine,
    lanes: &Lanes,
) -> ExecResult {
    let (Operands { result, args }, registers) = (inst.operands, machine.registers);
    let shifts = inst.params.map(|width| width.unwrap_or(Width::W8) as usize);
    for chunk in bits(lanes.chunks()) {
        let args = args.map(|arg| registers.chunk::<u8>(arg, chunk).cast::<u8>());
        for lane in bits(lanes.mask(chunk)) {
            // SAFETY: see `Handler`. The function ignores the bytes after a narrow argument.
            unsafe {
                let arg = |n: usize| args[n].add(lane << shifts[n]).cast::<u64>().read_unaligned();
                let value = (inst.scalar)(arg(0), arg(1), arg(2));
                let lane = chunk * LANES + lane;
                by_width!(inst.width, T => registers.lane::<T>(result, lane).write(T::of(value)));
            }
        }
    }
    Ok(())
}

/// Calls a scalar function for each active chunk.
pub unsafe fn scalar_per_chunk(
    inst: &Instruction,
    machine: &mut Machine,
    lanes: &Lanes,
) -> ExecResult {
    // SAFETY: the caller's promise covers the packs of its chunks.
    unsafe { scalar_per_lane(inst, machine, &lanes.packs()) }
}
