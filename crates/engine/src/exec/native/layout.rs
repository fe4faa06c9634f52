//! What compiled code and its scheduler both know of a batch's storage.
//!
//! The storage holds the [`State`], the gates, the positions, the uniform registers, the slots that
//! chunks use in turn, and then the frames. A frame holds the exchange, a [`Header`], the places of
//! local variables, the waiting lanes of blocks, and the slots that outlive a stop.

use super::listing::VECTOR_BYTES;
use super::x86::{Mem, Reg};
use crate::lanes::{Chunk, MAX_CHUNKS};

pub const STORAGE: Reg = Reg::general(3);
/// Points at the header of the chunk that runs.
pub const FRAME: Reg = Reg::general(5);
pub const FUEL: Reg = Reg::general(15);

/// In place of the number of a stop. The first stop is the kernel's start, where no chunk comes to.
pub const FINISHED: u32 = 0;
pub const NOWHERE: u32 = u32::MAX;

/// Why the code returned. Other numbers are those of detours.
pub const ROUND_OVER: u32 = u32::MAX;
pub const OUT_OF_FUEL: u32 = u32::MAX - 1;

#[repr(C, align(64))]
pub struct State {
    /// The registers of a chunk that is suspended, by bank.
    pub vectors: [[u8; VECTOR_BYTES]; 32],
    pub generals: [u64; 16],
    pub masks: [u16; 8],
    /// The headers of the first and last chunks of this round, and where each starts.
    pub first: *mut u8,
    pub last: *mut u8,
    pub target: *const u8,
    /// Where the latest chunk came to. One that comes to another stop is a leader, and says which.
    pub latest_stop: u32,
    pub leaders: u64,
    pub fuel: i64,
    pub reason: u32,
    /// The recorder's trails.
    pub trails: *mut u8,
    /// The active lanes of each chunk, at its start and where the interpreter needs them.
    pub lanes: [u16; MAX_CHUNKS],
    /// The base of an access that takes a detour.
    pub bases: Chunk<u64>,
    pub stops: [u32; MAX_CHUNKS],
}

#[repr(C)]
pub struct Header {
    pub chunk: u64,
    /// Where its group's local memory starts, among that of the batch.
    pub local: u64,
}

/// A site's window, in the form that is quickest to check. All zeros is closed.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Gate {
    /// What to take from the site's base to get an offset.
    pub start: u64,
    /// The numbers of offsets that have room for a whole chunk's access, and for one element.
    pub whole: u64,
    pub one: u64,
    pub host: usize,
    /// All ones if the window is on local memory.
    pub is_local: u64,
    pub per_lane: u64,
    /// Not zero while the recorder wants to hear of this site.
    pub is_watched: u64,
}

/// The place of a field of the [`State`].
macro_rules! state {
    ($field:ident) => {
        $crate::exec::native::layout::STORAGE
            .at(std::mem::offset_of!($crate::exec::native::layout::State, $field))
    };
}

macro_rules! header {
    ($field:ident) => {
        $crate::exec::native::layout::FRAME
            .at(std::mem::offset_of!($crate::exec::native::layout::Header, $field))
    };
}

macro_rules! gate {
    ($site:expr, $field:ident) => {{
        use $crate::exec::native::layout::{Gate, STORAGE, gate_offset};
        STORAGE.at(gate_offset($site) + std::mem::offset_of!(Gate, $field))
    }};
}

pub(super) use {gate, header, state};

pub const fn gate_offset(site: usize) -> usize {
    size_of::<State>() + site * size_of::<Gate>()
}

/// Positions are laid out as if in frames of this size, so that each is a plain array.
pub const POSITION_FRAME: usize = size_of::<Chunk<u64>>();

/// The exchange holds the three arguments and the result of a step that the interpreter runs.
pub const EXCHANGE_SLOT: usize = size_of::<Chunk<u64>>();
pub const EXCHANGE_BYTES: usize = 4 * EXCHANGE_SLOT;
pub const RESULT: usize = 3;

pub fn exchange(slot: usize) -> Mem {
    FRAME.at((slot * EXCHANGE_SLOT) as i32 - EXCHANGE_BYTES as i32)
}

/// From the header to the host's address of a local variable.
pub const fn variable_offset(variable: usize) -> usize {
    size_of::<Header>() + variable * size_of::<usize>()
}
