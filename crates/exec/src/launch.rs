//! The interface between the executor and its caller: kernels, launches and tasks.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Instant;

use smallvec::SmallVec;
use zemock_image::Surface;
use zemock_ir::{Address, Input, Signature, UNWRITTEN};

use crate::{Fault, Memory, Observer};

/// The value for one parameter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Argument {
    /// For a value exactly its size, and for a pointer eight bytes.
    Bytes(SmallVec<[u8; 16]>),
    Local {
        size: u32,
    },
    /// A kernel that uses an image that it was not given faults.
    Image(Option<Arc<BoundImage>>),
}

/// An image in the launch's memory.
#[derive(Debug, PartialEq, Eq)]
pub struct BoundImage {
    pub start: Address,
    pub surface: Surface,
}

/// The physical engine that runs a launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EngineLocation {
    pub card: u32,
    pub tile: u32,
    pub cslice: u32,
}

/// One run of a kernel. The caller has checked it against the signature and the device's limits:
/// no size or count is zero, and the number of work-items fits in 63 bits.
#[derive(Clone)]
pub struct Launch {
    pub group_count: [u32; 3],
    pub group_size: [u32; 3],
    pub global_offset: [u64; 3],
    pub sub_group_size: u32,
    /// The byte that each work-group's local memory starts with.
    pub local_fill: u8,
    pub arguments: Arc<[Argument]>,
    pub memory: Arc<dyn Memory>,
    pub engine: EngineLocation,
    pub observer: Option<Arc<dyn Observer>>,
}

impl Launch {
    pub fn groups(&self) -> u64 {
        self.group_count.iter().map(|&count| u64::from(count)).product()
    }

    /// The bits of a value that is the same for all work-items.
    pub(crate) fn input(&self, input: Input) -> u64 {
        match input {
            Input::Argument { index, offset } => match self.arguments.get(index as usize) {
                Some(Argument::Bytes(bytes)) => {
                    let bytes = bytes.iter().skip(offset as usize).take(8);
                    bytes.rev().fold(0, |high, &byte| high << 8 | u64::from(byte))
                }
                _ => 0,
            },
            Input::GroupSize(dimension) => self.group_size[usize::from(dimension)].into(),
            Input::GroupCount(dimension) => self.group_count[usize::from(dimension)].into(),
            Input::GlobalOffset(dimension) => self.global_offset[usize::from(dimension)],
            Input::SubGroupSize => self.sub_group_size.into(),
            Input::Unwritten => u64::from_ne_bytes([UNWRITTEN; 8]),
        }
    }

    pub fn work_items(&self) -> u64 {
        self.groups() * self.group_size.iter().map(|&size| u64::from(size)).product::<u64>()
    }
}

/// Something that can be launched.
pub trait Kernel: Send + Sync {
    fn signature(&self) -> &Signature;

    /// Splits a launch into at most `threads` tasks, and into one if it is small. The launch is
    /// over when all are done. They may run in any order, on any threads or on one.
    fn start(self: Arc<Self>, launch: Launch, threads: NonZeroUsize) -> Vec<Box<dyn Task>>;
}

/// A share of a launch. Dropping it cancels what is left.
pub trait Task: Send {
    /// Works for about a millisecond at most, and never blocks.
    fn resume(&mut self) -> Result<TaskStatus, Fault>;
}

/// Why [`Task::resume`] returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskStatus {
    Done,
    /// It has more work, and can go on at once.
    Yield,
    /// It only spins on memory that someone else must change, so it can be polled at leisure.
    Spin,
    /// It has nothing to do before this time.
    SleepUntil(Instant),
}
