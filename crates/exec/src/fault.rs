//! Faults: the mistakes of a kernel, most of which end its launch.

use std::sync::Arc;

use zemock_ir::{Access, Address, Space};
use zemock_shadow::race::{AccessKind, Distance};
use zemock_shadow::undefined::{Origin, Place};

/// A result inside the executor. The box keeps the path without a fault cheap.
pub(crate) type ExecResult<T = ()> = Result<T, Box<Fault>>;

/// Reads as the rest of a sentence that begins with the kernel's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("work-item {work_item:?} made an invalid {access} of {size} bytes at {address}")]
    Memory {
        work_item: [u64; 3],
        access: Access,
        address: Address,
        size: u64,
        /// It loads only for a loop's next iteration, which may never come. Or it is machine code
        /// that loads the last bytes of an array as part of a wider element.
        is_read_ahead: bool,
    },
    #[error("work-item {work_item:?} {what}")]
    Trap { work_item: [u64; 3], what: String },
    /// Only an [`crate::Observer`] hears of this, and the launch goes on.
    #[error(
        "work-item {work_item:?} made an invalid {access} of {size} bytes at offset {offset} of \
         a {space} variable of {length} bytes"
    )]
    Variable {
        work_item: [u64; 3],
        access: Access,
        space: Space,
        offset: i64,
        size: u64,
        length: u64,
    },
    #[error(
        "work-item {work_item:?} waited at a barrier that only {arrived} of the {size} work-items \
         of its group reached"
    )]
    Barrier { work_item: [u64; 3], arrived: u32, size: u32 },
    /// Only an [`crate::Observer`] hears of this, and the launch goes on.
    #[error("work-item {work_item:?} made a 2D block access in which {restriction}")]
    BlockRestriction { work_item: [u64; 3], restriction: String },
    // The same holds from here to the next comment.
    #[error(
        "work-item {work_item:?} came to a barrier or a collective operation that only {arrived} of \
         the {size} work-items of its sub-group reached"
    )]
    SubGroup { work_item: [u64; 3], arrived: u32, size: u32 },
    #[error("work-item {work_item:?} divided an integer by zero")]
    DivisionByZero { work_item: [u64; 3] },
    #[error(
        "work-item {work_item:?} made a {access} at an address that is not a multiple of {align}"
    )]
    Misaligned { work_item: [u64; 3], access: Access, place: Place, align: u64 },
    #[error(
        "work-item {work_item:?} made a {access} at {address}, through a pointer to another allocation"
    )]
    Stray { work_item: [u64; 3], access: Access, address: Address, size: u64, base: Address },
    #[error("work-items {:?} and {:?} race", .0.earlier.work_item, .0.later.work_item)]
    Race(Box<Race>),
    #[error("work-item {work_item:?} used an uninitialised value")]
    Uninitialised { work_item: [u64; 3], usage: Usage, origin: Arc<Origin> },
    /// `text` is what Intel's driver writes to standard error before it aborts the process.
    #[error("failed an assertion:\n{}", text.trim_end())]
    Assert { text: String },
    /// Any other fault but an assertion, if its place is known. See [`source_text`].
    #[error("{fault}, at {}", source_text(file, *line))]
    At { file: String, line: u32, fault: Box<Fault> },
}

/// Two accesses of one launch to the same bytes, which nothing orders.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Race {
    pub place: Place,
    /// In the order in which they happened to run.
    pub earlier: RacingAccess,
    pub later: RacingAccess,
    /// How far apart the two work-items are.
    pub distance: Distance,
    /// The race is not with the earlier access itself, but with one like it by another work-item.
    pub is_indirect: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RacingAccess {
    pub work_item: [u64; 3],
    pub kind: AccessKind,
    pub source: Option<(Arc<str>, u32)>,
}

/// What an uninitialised value has decided.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Usage {
    Branch,
    Address,
    /// What was written there, for the host to read.
    Output(Address),
}

/// As in "file.cpp:12". Machine code without debug information has line 0, and in place of the file
/// the offset of the instruction.
pub fn source_text(file: &str, line: u32) -> String {
    if line == 0 { file.into() } else { format!("{file}:{line}") }
}

/// What a work-item has done, for the [`Fault::Trap`] of an atomic that its region does not allow.
pub fn atomic_on_host(address: u64) -> String {
    format!(
        "made an atomic access to host memory at {address:#x}, for which the device's \
         hostAllocCapabilities lack ATOMIC; a card faults too"
    )
}

impl Fault {
    /// The address at fault, for the caller to relate to its allocations.
    pub fn address(&self) -> Option<Address> {
        match self {
            Self::Memory { address, .. } => Some(*address),
            Self::At { fault, .. } => fault.address(),
            _ => None,
        }
    }

    /// What the work-item did at that address, or to a variable.
    pub fn access(&self) -> Option<Access> {
        match self {
            Self::Memory { access, .. }
            | Self::Variable { access, .. }
            | Self::Stray { access, .. } => Some(*access),
            Self::At { fault, .. } => fault.access(),
            _ => None,
        }
    }
}
