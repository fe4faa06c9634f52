//! The addresses of what the engine owns: local and private variables, and functions.
//!
//! The top four bits tell the space, and the next 28 number the variable. A variable starts in the
//! middle of the 4 GiB that remain, so an access that strays to either side is still known as its.

use std::fmt;

pub const TAG_SHIFT: u64 = 60;
const FUNCTION_TAG: u64 = 6;
const NUMBER_MASK: u64 = (1 << 28) - 1;
const MIDDLE: u64 = 1 << 31;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Private = 2,
    Local = 4,
}

impl Space {
    pub(crate) fn address(self, variable: usize) -> u64 {
        (self as u64) << TAG_SHIFT | (variable as u64 & NUMBER_MASK) << 32 | MIDDLE
    }

    /// The space and variable that an address was derived from.
    pub(crate) fn of(address: u64) -> Option<(Self, usize)> {
        let spaces = [Self::Private, Self::Local];
        let space = spaces.into_iter().find(|&space| space as u64 == address >> TAG_SHIFT)?;
        Some((space, (address >> 32 & NUMBER_MASK) as usize))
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

pub fn function_address(module: u32, id: u32) -> u64 {
    FUNCTION_TAG << TAG_SHIFT | (u64::from(module) & NUMBER_MASK) << 32 | u64::from(id)
}
