//! Finds uninitialised values, as Valgrind's memcheck does: bit by bit, and through every operation.
//!
//! To copy an undefined bit is no mistake, since padding is copied all the time. It becomes one when
//! the bit decides a branch or an address. What is *computed* from one is also a mistake when it
//! reaches the host, where nobody follows it further.

mod memory;
mod rules;

use std::sync::Arc;

pub use memory::Definedness;
pub use rules::{Operand, propagate};
use zemock_ir::{Address, Space};

// In memory, each byte has a shadow byte, with a one for each bit that is defined.
pub const DEFINED: u8 = 0xff;
pub const UNDEFINED: u8 = 0;
/// Stands for a byte that was computed from undefined bits. No mask in real use looks like this.
pub const COMPUTED: u8 = 0x5a;

/// What is undefined of a value of up to 64 bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Undefined {
    pub bits: u64,
    pub is_computed: bool,
}

impl Undefined {
    pub const NONE: Self = Self { bits: 0, is_computed: false };

    pub fn computed(bits: u64) -> Self {
        Self { bits, is_computed: bits != 0 }
    }

    pub fn from_shadow(shadow: &[u8]) -> Self {
        let undefined = |&byte: &u8| if byte == COMPUTED { u8::MAX } else { !byte };
        let bits =
            shadow.iter().rev().map(undefined).fold(0, |high, low| high << 8 | u64::from(low));
        Self { bits, is_computed: shadow.contains(&COMPUTED) }
    }

    pub fn to_shadow(self) -> [u8; 8] {
        self.bits.to_le_bytes().map(|undefined| match !undefined {
            DEFINED => DEFINED,
            _ if self.is_computed => COMPUTED,
            COMPUTED => DEFINED,
            defined => defined,
        })
    }
}

/// Whether all of some shadow bytes say that theirs are defined.
#[inline(always)]
pub fn is_all_defined(shadow: &[u8]) -> bool {
    shadow.iter().fold(DEFINED, |all, byte| all & byte) == DEFINED
}

/// The read by which an undefined value came into a computation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    /// Its mangled name.
    pub kernel: Arc<str>,
    pub work_item: [u64; 3],
    pub source: Option<(Arc<str>, u32)>,
    pub place: Place,
}

/// Where some bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Allocation(Address),
    Variable {
        space: Space,
        /// The kernel's argument that gives its size, if one does.
        argument: Option<u32>,
        length: u64,
        offset: u64,
    },
    /// A private variable that the compiler keeps in a register.
    Register,
}
