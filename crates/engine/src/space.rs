//! The addresses of what the engine owns: local and private variables, and functions.
//!
//! The top four bits tell the space, and the next 18 number the variable. A variable starts in the
//! middle of the 4 TiB that remain, so an access that strays to either side, even by a 32-bit index,
//! is still known as its.

use std::fmt;

pub const TAG_SHIFT: u64 = 60;
const FUNCTION_TAG: u64 = 6;
const MODULE_MASK: u64 = (1 << 28) - 1;
const NUMBER_SHIFT: u64 = 42;
const NUMBER_MASK: u64 = (1 << (TAG_SHIFT - NUMBER_SHIFT)) - 1;
/// Far from zero, so that a wild pointer with the bits of a round float leads to no variable.
const FIRST_NUMBER: u64 = 0x1_5a5b;
/// The low half is not zero either, for code that keeps only that half to compare it with null.
const MIDDLE: u64 = 1 << (NUMBER_SHIFT - 1) | 1 << 31;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Private = 2,
    Local = 4,
}

impl Space {
    pub(crate) fn address(self, variable: usize) -> u64 {
        let number = (FIRST_NUMBER + variable as u64) & NUMBER_MASK;
        (self as u64) << TAG_SHIFT | number << NUMBER_SHIFT | MIDDLE
    }

    /// The space and variable that an address was derived from.
    pub(crate) fn of(address: u64) -> Option<(Self, usize)> {
        let spaces = [Self::Private, Self::Local];
        let space = spaces.into_iter().find(|&space| space as u64 == address >> TAG_SHIFT)?;
        Some((space, ((address >> NUMBER_SHIFT).wrapping_sub(FIRST_NUMBER) & NUMBER_MASK) as usize))
    }
}

impl fmt::Display for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Private => "private",
            Self::Local => "local",
        })
    }
}

/// Whether an address has the form of an allocation's. See [`crate::Address`].
pub fn may_be_allocated(address: u64) -> bool {
    matches!(address as i64 >> 47, 0 | -1)
}

pub fn function_address(module: u32, id: u32) -> u64 {
    FUNCTION_TAG << TAG_SHIFT | (u64::from(module) & MODULE_MASK) << 32 | u64::from(id)
}
