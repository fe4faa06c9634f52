//! Addresses as kernels see them, and the address spaces that the engine owns.
//!
//! Global memory has the application's own addresses. Local variables, private variables and
//! functions get addresses that no allocation can have, so that a generic pointer tells by its bits
//! alone where it leads:
//!
//! ```text
//! 63      60 59               42 41                              0
//! |  space  |  variable number  |  offset, from the middle up or down  |
//! ```
//!
//! A variable starts in the middle of its 4 TiB, so an access that overruns it on either side, even
//! by a 32-bit index, can still be attributed to it.

use std::fmt;

/// An address shifted right by this much is the tag of its [`Space`].
pub const TAG_SHIFT: u64 = 60;
const FUNCTION_TAG: u64 = 6;
const MODULE_MASK: u64 = (1 << 28) - 1;
pub const NUMBER_SHIFT: u64 = 42;
const NUMBER_MASK: u64 = (1 << (TAG_SHIFT - NUMBER_SHIFT)) - 1;
/// Far from zero, so that a wild pointer with the bits of a round float leads to no variable.
const FIRST_NUMBER: u64 = 0x1_5a5b;
/// The low half is not zero either, for code that keeps only that half to compare it with null.
const MIDDLE: u64 = 1 << (NUMBER_SHIFT - 1) | 1 << 31;

/// Explicit SIMD keeps only the low half of a local address. So that half repeats the number of the
/// variable from this bit up, and can tell so many variables apart.
pub const SHORT_SHIFT: u64 = 24;
pub const SHORT_VARIABLES: usize = 128;

/// A pointer as the application and its kernels see it. It is not a host pointer.
///
/// Allocations have their top 17 bits all clear or all set. The engine keeps the other patterns
/// for its local and private memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub u64);

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// The direction of a memory access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    Read,
    Write,
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Read => "read",
            Self::Write => "write",
        })
    }
}

/// The address spaces of variables. Each value is the tag in the top bits of their addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    Private = 2,
    Local = 4,
}

impl Space {
    /// The address at which a variable of this space starts.
    #[inline]
    pub fn address(self, variable: usize) -> u64 {
        let number = (FIRST_NUMBER + variable as u64) & NUMBER_MASK;
        let short_number = if self == Self::Local { variable % SHORT_VARIABLES } else { 0 } as u64;
        (self as u64) << TAG_SHIFT | number << NUMBER_SHIFT | MIDDLE | short_number << SHORT_SHIFT
    }

    /// The space and variable that an address was derived from.
    #[inline]
    pub fn of(address: u64) -> Option<(Self, usize)> {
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
#[inline]
pub fn may_be_allocated(address: u64) -> bool {
    matches!(address as i64 >> 47, 0 | -1)
}

/// The value of a pointer to a function, which is only ever compared.
pub fn function_address(module: u32, id: u32) -> u64 {
    FUNCTION_TAG << TAG_SHIFT | (u64::from(module) & MODULE_MASK) << 32 | u64::from(id)
}
