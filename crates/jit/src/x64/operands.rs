//! The registers that have fixed roles, and the fields of [`crate::abi`] as memory operands.

use std::ops::Range;

use super::x86::{Reg, RegClass};
use crate::code::InstructionSet;

/// Points at the storage.
pub const STORAGE: Reg = Reg::general(3);
/// Points at the header of the chunk that runs.
pub const FRAME: Reg = Reg::general(5);
pub const FUEL: Reg = Reg::general(15);
/// The general registers that the System V convention has a function keep.
pub const CALLEE_SAVED: [u32; 6] = [3, 5, 12, 13, 14, 15];

/// A field of the state.
macro_rules! state {
    ($field:ident) => {
        $crate::x64::operands::STORAGE.at(std::mem::offset_of!($crate::abi::State, $field))
    };
}

/// A field of the operands of an access, in the state.
macro_rules! operands {
    ($field:ident) => {
        $crate::x64::operands::STORAGE.at(std::mem::offset_of!($crate::abi::State, access.$field))
    };
}

/// A field of the running chunk's header.
macro_rules! header {
    ($field:ident) => {
        $crate::x64::operands::FRAME.at(std::mem::offset_of!($crate::abi::Header, $field))
    };
}

/// A field of a site's or a guard's bounds cache.
macro_rules! bounds {
    ($number:expr, $field:ident) => {{
        let field = std::mem::offset_of!($crate::abi::BoundsCache, $field);
        $crate::x64::operands::STORAGE.at($crate::abi::bounds_cache_offset($number) + field)
    }};
}

pub(super) use {bounds, header, operands, state};

/// The registers that values may be given. Three more of each class hold operands that come from
/// memory.
pub fn allocatable(isa: InstructionSet, class: RegClass) -> Range<u32> {
    match (class, isa) {
        (RegClass::General, _) => 6..15,
        (RegClass::Vector, _) => 0..isa.vector_registers() as u32 - 3,
        (RegClass::Mask, InstructionSet::Avx2) => 0..0,
        (RegClass::Mask, InstructionSet::Avx512) => 1..6,
    }
}

/// The room that a register takes in memory.
pub fn slot_bytes(isa: InstructionSet, class: RegClass) -> usize {
    [size_of::<u64>(), isa.vector_bytes(), size_of::<u16>()][class as usize]
}
