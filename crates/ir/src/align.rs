//! Alignments, which the IR keeps for each access so that a checker can hold a program to them.

use crate::ops::Width;

/// The alignment that a program promises for an address: a power of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Align {
    log2: u8,
}

impl Align {
    /// No promise at all.
    pub const BYTE: Self = Self { log2: 0 };

    /// The largest power of two that divides `bytes`. Zero promises nothing.
    pub fn of_bytes(bytes: u64) -> Self {
        if bytes == 0 { Self::BYTE } else { Self { log2: bytes.trailing_zeros() as u8 } }
    }

    pub fn bytes(self) -> u64 {
        1 << self.log2
    }

    /// The alignment of an address that lies `offset` bytes after one of this alignment.
    pub fn at_offset(self, offset: u64) -> Self {
        Self::of_bytes(self.bytes() | offset)
    }
}

impl From<Width> for Align {
    /// The natural alignment of a scalar.
    fn from(width: Width) -> Self {
        Self::of_bytes(width.bytes())
    }
}
