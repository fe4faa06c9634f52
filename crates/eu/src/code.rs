//! A kernel as the interpreter runs it: blocks of steps, each with one exit.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use zemock_ir::matrix::Product;
use zemock_xe::Architecture;
use zemock_xe::isa::message::{MemoryMessage, Message, SharedFunction};
use zemock_xe::isa::{Descriptor, REGISTER_BYTES};
use zemock_xe::zebin::{Lines, SourceLine};

use crate::ops::Step;
use crate::registers::{Enable, Slot};
use crate::spacing::SeenSpacings;

/// What a message and a matrix product cost, in steps.
pub const MESSAGE_FUEL: i64 = 8;
pub const PRODUCT_FUEL: i64 = 64;

/// A thread that has looked so often for a change lets others run.
pub const MAX_POLLS: u32 = 8;

/// The index of a block.
pub type Label = u32;

#[derive(Default)]
pub struct Code {
    pub architecture: Architecture,
    /// In the order of their addresses within each section.
    pub blocks: Vec<Block>,
    pub steps: Vec<Step>,
    /// The addresses at which a block starts, in order, each with that block.
    pub labels: Vec<(u32, Label)>,
    /// In a section with a computed jump, which may lead anywhere: the block and the first step of
    /// the instruction at each address.
    pub instructions: FxHashMap<u32, (Label, u32)>,
    /// What each thread has at [`crate::registers::CONSTANTS`].
    pub constants: Vec<u8>,
    /// The address of each `send`, by its [`Send::site`].
    pub sites: Vec<u32>,
    /// The addresses of the kernel's own code, and then of the functions that it may call.
    pub sections: Vec<Range<u32>>,
    pub lines: Arc<Lines>,
    /// Whether it has an atomic, an uncached access or a barrier of the launch, by which threads can hand over data.
    pub synchronises: bool,
    pub has_loops: bool,
    /// Where a thread starts. Past the first block, it finds its local ids in its registers.
    pub entry: Label,
}

pub struct Block {
    pub steps: Range<u32>,
    /// Whether channels may be waiting at its start.
    pub is_join: bool,
    /// That of its last instruction.
    pub address: u32,
    pub exit: Exit,
}

pub enum Exit {
    /// To the next block.
    Next,
    /// Of the whole thread, if the instruction's one channel is enabled.
    Jump {
        enable: Enable,
        target: Target,
    },
    Branch(Branch),
    /// `link` is the register that keeps the return address and the caller's channels.
    Call {
        enable: Enable,
        target: Target,
        link: usize,
        return_address: u32,
    },
    Return {
        enable: Enable,
        link: usize,
    },
    Send(Box<Send>),
    Product(Box<Systolic>),
    /// For the barrier whose number is in this word.
    Wait(Slot),
    /// The register of notifications has been read. Unoptimised code spins on that before it waits.
    Notification,
    /// The control register has been written.
    Control,
    /// The dispatch mask has been written, as by code that uses more channels than it has work-items.
    Dispatch,
    /// Ends the sentence of a fault.
    Trap(&'static str),
}

#[derive(Clone, Copy)]
pub enum Target {
    Block(Label),
    /// The address in a register, plus a constant.
    Computed {
        address: Slot,
        base: u32,
    },
}

/// A branch that channels take on their own.
#[derive(Clone, Copy)]
pub struct Branch {
    pub kind: BranchKind,
    /// The channels that take it.
    pub enable: Enable,
    /// Where those go on.
    pub target: Label,
    /// Where the thread goes if no channel is left.
    pub skip: Label,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BranchKind {
    /// They wait at the target for the rest.
    Forward,
    /// The rest wait after the branch.
    Backward,
    /// No channel takes it. It only lets the thread skip on.
    Join,
}

pub struct Send {
    pub site: usize,
    /// None if a descriptor is in a register.
    pub message: Option<Message>,
    pub function: SharedFunction,
    pub descriptors: [Descriptor; 2],
    pub enable: Enable,
    pub channels: u8,
    /// The offsets of its registers. A load without a destination is a prefetch.
    pub destination: Option<usize>,
    pub addresses: usize,
    pub data: usize,
    pub ends_thread: bool,
    pub spacings: SeenSpacings,
}

/// A `dpas`, with the offsets of its matrices.
pub struct Systolic {
    pub product: Product,
    pub enable: Enable,
    pub d: usize,
    pub c: usize,
    pub a: usize,
    pub b: usize,
}

impl Send {
    /// The bytes from one component of its data to the next.
    pub fn component_stride(&self, message: MemoryMessage) -> usize {
        let bytes = usize::from(self.channels.max(16)) * usize::from(message.register_bytes);
        bytes.max(REGISTER_BYTES)
    }
}

impl Code {
    /// The block that starts at an address.
    pub fn label(&self, address: u32) -> Option<Label> {
        let index = self.labels.binary_search_by_key(&address, |&(start, _)| start).ok()?;
        Some(self.labels[index].1)
    }

    /// As [`zemock_exec::source_text`] takes it.
    pub fn source(&self, address: u32) -> SourceLine {
        self.lines.at(address).unwrap_or_else(|| (self.place(address).into(), 0))
    }

    /// Where the disassembly has an instruction.
    pub fn place(&self, address: u32) -> String {
        let index = self.sections.iter().position(|it| (it.start..=it.end).contains(&address));
        let offset = address - index.map_or(0, |index| self.sections[index].start);
        let owner = if index == Some(0) { "the kernel" } else { "the module's functions" };
        format!("offset {offset:#x} of {owner}")
    }
}
