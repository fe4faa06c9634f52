//! The instruction set of a card's execution units: what an instruction is made of, how it is
//! encoded, and how it is written.
//!
//! An instruction has 16 bytes, or 8 if it is *compacted*. It runs on up to 32 *channels* at once.
//! Its operands are *regions* of registers, which give each channel an element. All memory is
//! reached by [`message`]s, which the instruction `send` passes to a shared function.

mod compact;
mod decode;
mod display;
mod encoding;
pub mod message;
mod opcode;
mod operand;

pub use decode::{DecodeError, decode, instructions};
pub use display::disassemble;
pub use opcode::{MathFunction, Opcode, SyncFunction};
pub use operand::{ArchRegister, Operand, Place, Region, Register, Type};

use message::SharedFunction;

/// The bytes of a general register.
pub const REGISTER_BYTES: usize = 64;
/// The most channels that one instruction runs on.
pub const MAX_CHANNELS: usize = 32;

/// The bits that order instructions among the hardware's pipes are left out. They change no result
/// of code in which they are right.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    /// Where it starts in its section, and how many bytes it has.
    pub offset: u32,
    pub length: u32,
    pub opcode: Opcode,
    pub channels: Channels,
    /// Whether it also runs on the channels that control flow has disabled.
    pub no_mask: bool,
    pub predicate: Option<Predicate>,
    pub condition: Option<Condition>,
    /// What the predicate reads and the condition writes.
    pub flag: Flag,
    pub saturate: bool,
    pub destination: Option<Operand>,
    pub sources: [Option<Operand>; 3],
    pub detail: Detail,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Channels {
    /// A power of two.
    pub count: u8,
    /// Which of the thread's channels is the instruction's first, in masks and flags.
    pub first: u8,
}

/// Half of a flag register, counted from `f0.0`. Channels from 16 up use the next half.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flag(pub u8);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Predicate {
    pub control: PredicateControl,
    pub is_inverted: bool,
}

/// Which bits of the flag enable a channel: its own, or any or all of the instruction's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PredicateControl {
    Each,
    Any,
    All,
}

/// What an instruction tests of its result, or `cmp` of its two sources.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Equal,
    NotEqual,
    Greater,
    GreaterOrEqual,
    Less,
    LessOrEqual,
    Overflow,
    Unordered,
    /// The first step of a division or a square root has already given the final result.
    EarlyOut,
}

/// What only some opcodes have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    None,
    Math(MathFunction),
    Sync(SyncFunction),
    /// The function of `bfn`. Source 0 gives the lowest bit of the index.
    TruthTable(u8),
    /// The depth and the rows of `dpas`.
    Systolic {
        depth: u8,
        repeat: u8,
    },
    Branch(Branch),
    Send(Send),
}

/// The targets are in bytes from the instruction, or for `calla` from the start of all code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branch {
    /// Where the thread goes if no channel is left. It is in source 0 if it is not here.
    pub jip: Option<i32>,
    /// Where the channels that leave will go on.
    pub uip: Option<i32>,
    /// The branch control bit, which a `goto` has if it leads backwards.
    pub control: bool,
}

/// The registers of a `send` are its destination and its first two sources.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Send {
    pub function: SharedFunction,
    pub descriptor: Descriptor,
    pub extended: Descriptor,
    /// The registers of the second source, unless they are given in an address register.
    pub data_length: Option<u8>,
    pub ends_thread: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Descriptor {
    Immediate(u32),
    /// This word of 32 bits in `a0`.
    Register(u8),
}

impl Instruction {
    /// Where the next one starts.
    pub fn end(&self) -> u32 {
        self.offset + self.length
    }

    /// The offset that a relative target stands for.
    pub fn target(&self, distance: i32) -> u32 {
        self.offset.wrapping_add_signed(distance)
    }
}
