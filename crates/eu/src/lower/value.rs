//! The four types in which steps compute.

use crate::registers::Slot;

pub const WORD: Kind = Kind { bytes: 4, class: Class::Unsigned };
pub const LONG: Kind = Kind { bytes: 8, class: Class::Signed };
pub const SINGLE: Kind = Kind { bytes: 4, class: Class::Float };
pub const DOUBLE: Kind = Kind { bytes: 8, class: Class::Float };

/// A value for each channel.
#[derive(Clone, Copy)]
pub struct Value {
    pub slot: Slot,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Kind {
    /// Four or eight.
    pub bytes: usize,
    pub class: Class,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Unsigned,
    Signed,
    Float,
}

impl Kind {
    pub fn with(self, slot: Slot) -> Value {
        Value { slot, kind: self }
    }

    /// The parameter of an operation on integers that depends on their sign.
    pub fn sign(self) -> u64 {
        if self.class == Class::Signed { 1 << (8 * self.bytes - 1) } else { 0 }
    }
}
