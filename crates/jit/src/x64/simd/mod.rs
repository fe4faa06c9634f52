//! Operations on all the lanes of a value, for each instruction set.
//!
//! A value takes as many of the host's vectors, its *parts*, as its lanes need. Lanes that are
//! narrower than 32 bits take 32, extended with zeros. Each operation here gives the same bits with
//! AVX2 as with AVX-512, so that lowering need not know which it is for.

mod convert;
mod integer;
mod mask;
mod memory;
mod permute;

use std::ops::Range;

pub use convert::Rounding;
pub use integer::{Comparison, Extreme};
pub use mask::{Logic, Mask};
pub use memory::ROW_BYTES;
use zemock_ir::ops::Width::{self, W32, W64};

use super::buffer::CodeBuffer;
use super::x86::*;
use crate::code::InstructionSet;

const VECTOR: RegClass = RegClass::Vector;
const GENERAL: RegClass = RegClass::General;
/// For 64 bits in each lane, with AVX2.
const MAX_PARTS: usize = crate::abi::MAX_LANES / 4;

/// The lanes of a value.
#[derive(Clone, Copy)]
pub struct Vector {
    parts: [Rm; MAX_PARTS],
    /// Zero if all lanes are equal. The first part then stands for any.
    count: usize,
}

impl Vector {
    pub fn splat(part: impl Into<Rm>) -> Self {
        Self { parts: [part.into(); MAX_PARTS], count: 0 }
    }

    pub fn is_splat(&self) -> bool {
        self.count == 0
    }

    pub fn part(&self, index: usize) -> Rm {
        self.parts[if self.is_splat() { 0 } else { index }]
    }

    /// Those that differ.
    pub fn parts(&self) -> &[Rm] {
        &self.parts[..self.count.max(1)]
    }

    pub fn slice(&self, parts: Range<usize>) -> Self {
        parts.map(|index| self.part(index)).collect()
    }
}

impl<T: Into<Rm>> FromIterator<T> for Vector {
    fn from_iter<I: IntoIterator<Item = T>>(parts: I) -> Self {
        let mut vector = Self::splat(RAX);
        for part in parts {
            vector.parts[vector.count] = part.into();
            vector.count += 1;
        }
        vector
    }
}

impl CodeBuffer {
    fn has_avx512(&self) -> bool {
        self.isa == InstructionSet::Avx512
    }

    /// The lanes in one part of a value.
    pub fn part_lanes(&self, width: Width) -> usize {
        self.isa.vector_bytes() / width.max(W32).bytes() as usize
    }

    pub fn part_count(&self, width: Width) -> usize {
        self.lanes / self.part_lanes(width)
    }

    /// The same value, with as many parts as any other.
    pub fn in_full(&self, width: Width, value: Vector) -> Vector {
        value.slice(0..self.part_count(width))
    }

    /// Runs `each` on the first parts of the arguments, then on the second, and so on.
    pub fn by_part<const N: usize>(
        &mut self,
        args: [Vector; N],
        mut each: impl FnMut(&mut Self, [Rm; N]) -> Rm,
    ) -> Vector {
        match args.iter().map(|arg| arg.count).max().unwrap_or(0) {
            0 => Vector::splat(each(self, args.map(|arg| arg.part(0)))),
            count => (0..count).map(|index| each(self, args.map(|arg| arg.part(index)))).collect(),
        }
    }

    /// One instruction with two sources, whose result is of this class.
    fn operate(
        &mut self,
        class: RegClass,
        op: Opcode,
        [left, right]: [Rm; 2],
        immediate: i32,
    ) -> Rm {
        let left = self.in_register(if class == RegClass::Mask { VECTOR } else { class }, left);
        self.make(class, |to| op.on(to, right).and(left).immediate(immediate)).into()
    }

    pub fn unary(&mut self, op: Opcode, from: Vector) -> Vector {
        self.by_part([from], |this, [from]| this.compute(VECTOR, op, from).into())
    }

    pub fn binary(&mut self, op: Opcode, left: Vector, right: Vector) -> Vector {
        // Only the right operand may be in memory.
        let in_memory = |value: Vector| matches!(value.part(0), Rm::Mem(_));
        let (left, right) =
            if op.commutes() && in_memory(left) { (right, left) } else { (left, right) };
        let left = self.loaded_once(left);
        self.by_part([left, right], |this, parts| this.operate(VECTOR, op, parts, 0))
    }

    /// Puts a splat in a register, for all its parts.
    fn loaded_once(&mut self, value: Vector) -> Vector {
        if value.is_splat() {
            Vector::splat(self.in_register(VECTOR, value.part(0)))
        } else {
            value
        }
    }

    /// With a constant on the right.
    pub fn with_constant(&mut self, op: Opcode, width: Width, left: Vector, bits: u64) -> Vector {
        let right = self.splat(width, bits);
        self.binary(op.of(width), left, right)
    }

    /// `VFMADD`, `VFMSUB` or `VFNMADD`.
    pub fn fused(&mut self, op: Opcode, width: Width, args: [Vector; 3]) -> Vector {
        self.by_part(args, |this, [x, y, addend]| {
            let (x, y) = if matches!(x, Rm::Mem(_)) { (y, x) } else { (x, y) };
            let (x, result) = (this.in_register(VECTOR, x), this.copy(VECTOR, addend));
            this.push(op.of(width).on(result, y).and(x));
            result.into()
        })
    }

    pub fn splat(&mut self, width: Width, bits: u64) -> Vector {
        Vector::splat(self.pooled(width, |_| bits))
    }

    pub fn real(&mut self, width: Width, value: f64) -> Vector {
        self.splat(
            width,
            if width == W64 { value.to_bits() } else { (value as f32).to_bits().into() },
        )
    }

    /// A constant for each lane.
    pub fn constants(&mut self, width: Width, lane: impl Fn(usize) -> u64) -> Vector {
        let (count, each) = (self.part_count(width), self.part_lanes(width));
        (0..count).map(|part| self.pooled(width, |index| lane(part * each + index))).collect()
    }

    /// Lane `i` holds `i` times the stride.
    pub fn iota(&mut self, width: Width, stride: u64) -> Vector {
        self.constants(width, |lane| stride.wrapping_mul(lane as u64))
    }

    pub fn broadcast(&mut self, width: Width, scalar: Reg) -> Vector {
        Vector::splat(if self.has_avx512() {
            self.compute(VECTOR, avx512::VBROADCAST_GENERAL.of(width), scalar)
        } else {
            let first = self.compute(VECTOR, VMOV_FROM_GENERAL.of(width), scalar);
            self.compute(VECTOR, vbroadcast(width), first)
        })
    }

    /// A value of which only the first lane counts.
    pub fn in_first_lane(&mut self, width: Width, scalar: Reg) -> Vector {
        Vector::splat(self.compute(VECTOR, VMOV_FROM_GENERAL.of(width), scalar))
    }

    pub fn first_lane(&mut self, width: Width, value: Vector) -> Reg {
        match value.part(0) {
            Rm::Reg(part) => self.make(GENERAL, |to| VMOV_TO_GENERAL.of(width).on(part, to)),
            place => self.compute(GENERAL, MOV.of(width), place),
        }
    }

    /// New registers for so many parts, to be written by [`Self::assign`].
    pub fn variable(&mut self, parts: usize) -> Vector {
        (0..parts).map(|_| self.fresh(VECTOR)).collect()
    }

    pub fn assign(&mut self, to: Vector, from: Vector) {
        for (index, &part) in to.parts().iter().enumerate() {
            let part = self.in_register(VECTOR, part);
            self.push(Inst::copy(part, from.part(index)));
        }
    }

    /// Clears the bits of each lane that lie beyond a narrow width.
    pub fn trim(&mut self, width: Width, value: Vector) -> Vector {
        if width >= W32 { value } else { self.with_constant(VAND, W32, value, width.mask()) }
    }
}
