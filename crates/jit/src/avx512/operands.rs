//! The registers that have fixed roles, and the fields of [`crate::abi`] as memory operands.

use super::x86::{Mem, Reg};
use crate::abi::{OPERAND_BYTES, OPERAND_SLOT_BYTES};

/// Points at the storage.
pub const STORAGE: Reg = Reg::general(3);
/// Points at the header of the chunk that runs.
pub const FRAME: Reg = Reg::general(5);
pub const FUEL: Reg = Reg::general(15);

/// A field of the state.
macro_rules! state {
    ($field:ident) => {
        $crate::avx512::operands::STORAGE.at(std::mem::offset_of!($crate::abi::State, $field))
    };
}

/// A field of the running chunk's header.
macro_rules! header {
    ($field:ident) => {
        $crate::avx512::operands::FRAME.at(std::mem::offset_of!($crate::abi::Header, $field))
    };
}

/// A field of a site's or a guard's bounds cache.
macro_rules! bounds {
    ($number:expr, $field:ident) => {{
        let field = std::mem::offset_of!($crate::abi::BoundsCache, $field);
        $crate::avx512::operands::STORAGE.at($crate::abi::bounds_cache_offset($number) + field)
    }};
}

pub(super) use {bounds, header, state};

/// One of the running chunk's operand slots.
pub fn operand_slot(slot: usize) -> Mem {
    FRAME.at((slot * OPERAND_SLOT_BYTES) as i32 - OPERAND_BYTES as i32)
}
