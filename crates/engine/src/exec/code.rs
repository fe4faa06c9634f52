//! A kernel in the form that runs.

use std::ops::Range;
use std::sync::atomic::AtomicU64;

use super::access::Addressing;
use super::machine::Machine;
use super::native::Native;
use crate::ir::{Input, Line, Mode, Op, Position};
use crate::lanes::{Lanes, Operands, Register};
use crate::ops::{Func, Scalar, Vector, Width};
use crate::{Access, Fault};

pub type Outcome<T = ()> = Result<T, Box<Fault>>;

/// # Safety
/// The step is of the code that the machine was set up for, and the lanes are in its batch.
pub type Handler = unsafe fn(&Step, &mut Machine, &Lanes) -> Outcome;

#[derive(Clone, Copy)]
pub enum Action {
    /// Overwrites all lanes of the active chunks.
    Lanes(Vector),
    /// Computes one value for each chunk. The handler moves those of some chunks only.
    Rows(Vector, Handler),
    Call(Handler),
}

/// What a step does, for those that read steps and do not run them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Pure(Func),
    /// It `spares` the lanes that are not active, or else is the result's only definition.
    Move {
        spares: bool,
    },
    Access(Addressing, Spaces),
    Other,
}

/// Where an address is likely to lead. A wrong guess only costs time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spaces {
    Global,
    Private,
    Any,
}

#[derive(Clone)]
pub struct Step {
    pub action: Action,
    pub kind: Kind,
    pub operands: Operands,
    /// The difference between the values or addresses of neighbouring lanes, or for an indexed
    /// access the shift that scales the index.
    pub stride: u64,
    /// Added to an address.
    pub offset: u64,
    /// The first of its windows on memory.
    pub site: usize,
    pub scalar: Scalar,
    /// The same function, for a reduction.
    pub vector: Option<Vector>,
    /// The widths of what `scalar` takes.
    pub params: [Option<Width>; 3],
    pub op: Op,
    pub width: Width,
    pub line: Line,
}

/// A place in the code that reaches memory. Each has a window of its own.
#[derive(Clone, Copy)]
pub struct Site {
    pub line: Line,
    pub role: Role,
    /// Whether its address is known to be derived from a local variable's.
    pub is_local: bool,
}

/// What an access means to an observer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Plain(Access),
    /// Atomic or volatile.
    Signal {
        listens: bool,
        speaks: bool,
    },
    Other,
}

/// An edge between blocks.
#[derive(Clone)]
pub struct Way {
    pub moves: Range<usize>,
    /// None if the kernel ends here.
    pub target: Option<usize>,
    /// Whether this goes round a loop that may be waiting for another work-item.
    pub polls: bool,
}

#[derive(Clone)]
pub enum Exit {
    Trap(&'static str),
    Jump(Way),
    Barrier(Way, Line),
    Branch { condition: Register, per_lane: bool, ways: [Way; 2] },
}

impl Exit {
    pub fn ways(&self) -> &[Way] {
        match self {
            Self::Trap(_) => &[],
            Self::Jump(way) | Self::Barrier(way, _) => std::slice::from_ref(way),
            Self::Branch { ways, .. } => ways,
        }
    }

    pub fn ways_mut(&mut self) -> &mut [Way] {
        match self {
            Self::Trap(_) => &mut [],
            Self::Jump(way) | Self::Barrier(way, _) => std::slice::from_mut(way),
            Self::Branch { ways, .. } => ways,
        }
    }
}

pub struct Block {
    pub steps: Range<usize>,
    pub exit: Exit,
    /// Roughly the time that one chunk takes, in simple steps.
    pub cost: u64,
    /// Whether a sub-group must be together here.
    pub convergent: bool,
}

/// What a register that is the same for the whole launch starts with.
#[derive(Clone, Copy)]
pub enum Preset {
    Constant(u64),
    Input(Input),
}

pub struct Code {
    pub mode: Mode,
    pub blocks: Vec<Block>,
    pub steps: Vec<Step>,
    pub presets: Vec<(Register, Width, Preset)>,
    /// Computes the other registers that are the same for the whole launch.
    pub prologue: Vec<Step>,
    pub positions: Vec<(Register, Position)>,
    /// Bytes of registers before the first frame, and in each frame.
    pub uniform_size: u32,
    pub frame_size: u32,
    /// The part of a frame that every chunk uses, which is what fills the cache.
    pub lane_size: u32,
    /// For a result that only some chunks are to get.
    pub spare_row: Register,
    pub sites: Vec<Site>,
    /// The bytes of each private variable, among those of a work-item.
    pub privates: Vec<Range<u64>>,
    pub private_size: u64,
    /// Whether a work-group must be in one batch.
    pub grouped: bool,
    pub polls: bool,
    /// A guess at the time that one chunk takes from start to end.
    pub cost: u64,
    /// The fuel that launches have burnt in the interpreter.
    pub spent: AtomicU64,
    /// With this there are no blocks, and the prologue has the only steps.
    pub native: Option<Native>,
}

impl Code {
    pub fn rename(&mut self, place: impl Fn(Register) -> Register) {
        let rename = |register: &mut Register| *register = place(*register);
        for step in self.steps.iter_mut().chain(&mut self.prologue) {
            rename(&mut step.operands.result);
            step.operands.args.iter_mut().for_each(rename);
        }
        for block in &mut self.blocks {
            if let Exit::Branch { condition, .. } = &mut block.exit {
                rename(condition);
            }
        }
        self.presets.iter_mut().for_each(|preset| rename(&mut preset.0));
        self.positions.iter_mut().for_each(|position| rename(&mut position.0));
    }
}
