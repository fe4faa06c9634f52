//! The state of a signal: plain atomics, all zero at first, so that processes can share it.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64};

use rustix::thread::futex::Flags;

use crate::driver::memory::Block;

#[repr(C)]
#[derive(Default)]
pub struct Cell {
    pub(super) value: AtomicU64,
    /// The first value that stands for work that did not run, or 0.
    pub(super) failed_at: AtomicU64,
    /// The futex word. It changes with every raise, so even a brief pulse is seen.
    pub(super) raises: AtomicU32,
    pub(super) sleepers: AtomicU32,
    /// When the last command ran, for a signal that keeps time.
    pub(super) times: [AtomicU64; 4],
}

pub(super) enum Home {
    Private(Cell),
    /// One of an array in a block.
    Shared {
        block: Arc<Block>,
        index: usize,
    },
}

impl Home {
    pub fn futex_flags(&self) -> Flags {
        match self {
            Self::Private(_) => Flags::PRIVATE,
            Self::Shared { .. } => Flags::empty(),
        }
    }
}

impl Deref for Home {
    type Target = Cell;

    fn deref(&self) -> &Cell {
        match self {
            Self::Private(cell) => cell,
            Self::Shared { block, index } => {
                let count = block.size() as usize / size_of::<Cell>();
                // SAFETY: the block is page-aligned, and any bytes are valid atomics.
                unsafe { &std::slice::from_raw_parts(block.start().cast(), count)[*index] }
            }
        }
    }
}
