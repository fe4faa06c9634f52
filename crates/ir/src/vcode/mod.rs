//! Vector code: a kernel as instructions on whole chunks of work-items, over virtual registers.
//!
//! [`build()`] vectorises a function by the shapes of its values. The result is the one description
//! from which the interpreter makes its bytecode and the JIT its native code. It says nothing of
//! either, nor of an instruction set. It differs from the IR in that:
//!
//! - each register has a [`Class`], and explicit moves broadcast a value from one class to another;
//! - block parameters have become moves on the edges, so it is no longer in SSA form;
//! - loads and stores have addressing modes;
//! - what is the same for the whole launch has moved to a prologue.

mod build;
mod checks;
mod print;
mod slots;

use std::ops::{Index, Range};

pub use build::{Purpose, build, build_for};
pub use checks::{Check, CheckTables, MemoryOrder, Reach, ScalarAccess, SiteFacts};
pub use slots::{Slot, Vectors};

use crate::address::Access;
use crate::analysis::{LaneMode, LowBits, Polling};
use crate::function::Line;
use crate::op::{GroupScope, Input, Op, TrapCode, WorkItemId};
use crate::ops::{Func, Width};

/// Each private variable is padded to a multiple of this.
pub const PRIVATE_ALIGN: u64 = 16;

/// A vectorised kernel. Index it by a [`VReg`].
pub struct VCode {
    pub mode: LaneMode,
    /// The work-items that share the value of a register for the chunk. Native code may run several
    /// chunks as one.
    pub lanes: usize,
    /// By rank: in the order in which they run.
    pub blocks: Vec<VBlock>,
    pub registers: Vec<VRegInfo>,
    /// The uniform registers that are filled when a launch starts.
    pub uniforms: Vec<(VReg, Uniform)>,
    /// Computes the other uniform registers from those.
    pub prologue: Vec<VInst>,
    /// The registers that are filled with ids when a chunk starts.
    pub work_item_ids: Vec<(VReg, WorkItemId)>,
    pub sites: Vec<Site>,
    /// The number of local variables.
    pub local_count: usize,
    /// The bytes of each private variable, among the `private_size` of a work-item.
    pub privates: Vec<Range<u64>>,
    pub private_size: u64,
    pub vectors: Vectors,
    /// Whether the work-items of a group cooperate, and so must run together.
    pub is_cooperative: bool,
    /// Whether it may have a spin loop.
    pub polls: bool,
    /// Present if it was built for checking.
    pub checks: Option<CheckTables>,
}

impl VCode {
    /// The instructions and moves of all blocks.
    pub fn instructions(&self) -> impl Iterator<Item = &VInst> {
        self.blocks.iter().flat_map(VBlock::instructions)
    }
}

impl Index<VReg> for VCode {
    type Output = VRegInfo;

    #[inline]
    fn index(&self, register: VReg) -> &VRegInfo {
        &self.registers[register.index()]
    }
}

/// A virtual register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VReg(u32);

impl VReg {
    /// Stands for an operand that an instruction does not have. It is a valid uniform register.
    pub const NONE: Self = Self(0);

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// How many values a register holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// One for the whole launch.
    Uniform,
    /// One for each chunk: that of its first lane. Instructions that need the others know the
    /// stride.
    PerChunk,
    PerLane,
}

#[derive(Clone, Copy)]
pub struct VRegInfo {
    pub class: Class,
    pub width: Width,
    /// Whether it carries a value between blocks, which matters when lanes run independently.
    pub crosses_blocks: bool,
    /// What is known of a value that is not for each lane.
    pub low_bits: LowBits,
}

/// What a uniform register starts with.
#[derive(Clone, Copy)]
pub enum Uniform {
    Constant(u64),
    Input(Input),
}

#[derive(Clone)]
pub struct VInst {
    pub kind: Kind,
    pub result: VReg,
    pub args: [VReg; 3],
    /// The difference between the values or addresses of neighbouring lanes, or for an indexed
    /// access the shift that scales the index.
    pub stride: u64,
    /// Added to an address. For a vector operation, its index in [`Vectors::slots`].
    pub offset: u64,
    /// The first of its [`VCode::sites`], if it reaches memory.
    pub site: usize,
    /// Whether it may overwrite inactive lanes too, and so needs no mask. That holds for the pure
    /// operations that have a form for whole chunks.
    pub ignores_mask: bool,
    /// These three are those of the IR instruction that it comes from.
    pub op: Op,
    pub width: Width,
    pub line: Line,
}

impl VInst {
    /// Whether it orders the earlier accesses of a sub-group before the later ones.
    pub fn orders_sub_group(&self) -> bool {
        use GroupScope::SubGroup;
        match self.kind {
            Kind::Check(check) => matches!(check, Check::Fence | Check::Barrier(SubGroup)),
            Kind::Other => matches!(self.op, Op::Shuffle(SubGroup) | Op::Scan(SubGroup, ..)),
            _ => false,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Pure(Func),
    /// Copies a register, and broadcasts it with the stride if the result has more values. A
    /// `masked` move preserves inactive lanes. Any other is the only definition of its result.
    Move {
        masked: bool,
    },
    /// A load or a store. The arguments are a base for each chunk, an index for each lane, and the
    /// value to store.
    Access(Addressing, SpaceHint),
    /// An atomic addition whose result is not used. If it `is_last`, the work-item does nothing
    /// after it, and none waits for it.
    AtomicSum {
        is_last: bool,
    },
    /// The IR's own operation, on arguments that have a value for each lane.
    Other,
    Check(Check),
}

/// How the address of each lane follows from the base, the index and the stride.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Addressing {
    /// One load for the chunk, into a register of that class.
    Scalar,
    /// One load for the chunk, copied to all its lanes.
    Broadcast,
    /// `base + lane * stride`.
    Strided,
    /// `base + (index << stride)`, with an index of this type.
    Signed32,
    Unsigned32,
    Index64,
}

impl Addressing {
    pub fn is_indexed(self) -> bool {
        matches!(self, Self::Signed32 | Self::Unsigned32 | Self::Index64)
    }
}

/// Where an address is likely to lead. A wrong guess only costs time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SpaceHint {
    Global,
    Private,
    Any,
}

/// An access site: one place in the code that reaches memory. Bounds are cached, and accesses are
/// recorded, by site.
#[derive(Clone, Copy)]
pub struct Site {
    pub line: Line,
    pub kind: SiteKind,
    /// Whether its address is known to be derived from a local variable's.
    pub is_local: bool,
    /// Whether it loads only for a loop's next iteration, which may never come.
    pub is_read_ahead: bool,
}

/// What an access means to an observer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SiteKind {
    Plain(Access),
    /// Atomic or volatile. It `reads` only if the kernel uses the value.
    Synchronising {
        reads: bool,
        writes: bool,
    },
    Other,
}

pub struct VBlock {
    pub insts: Vec<VInst>,
    pub terminator: VTerminator,
    /// Whether a sub-group must be together here.
    pub is_convergent: bool,
}

impl VBlock {
    /// Its instructions, and then the moves on its edges.
    pub fn instructions(&self) -> impl Iterator<Item = &VInst> {
        self.insts.iter().chain(self.terminator.edges().iter().flat_map(|edge| &edge.moves))
    }
}

#[derive(Default)]
pub struct VEdge {
    /// A rank, or none if the work-item ends here.
    pub target: Option<usize>,
    /// They give the target's parameters their values, and are safe to run in order.
    pub moves: Vec<VInst>,
    /// On a back edge, the parameters whose old values no inactive lane needs any more.
    pub in_place: Vec<VReg>,
    /// Whether this is the back edge of a spin loop.
    pub polling: Polling,
}

/// The end of a block. The interpreter keeps the same structure with its own registers and edges.
pub enum VTerminator<Reg = VReg, Edge = VEdge> {
    Trap(TrapCode),
    Jump(Edge),
    Barrier(Edge, Line),
    /// The first edge is for true. Unless it `is_divergent`, all lanes of a chunk go the same way.
    Branch {
        condition: Reg,
        is_divergent: bool,
        edges: [Edge; 2],
    },
}

impl<Reg: Copy, Edge> VTerminator<Reg, Edge> {
    pub fn edges(&self) -> &[Edge] {
        match self {
            Self::Trap(_) => &[],
            Self::Jump(edge) | Self::Barrier(edge, _) => std::slice::from_ref(edge),
            Self::Branch { edges, .. } => edges,
        }
    }

    pub fn edges_mut(&mut self) -> &mut [Edge] {
        match self {
            Self::Trap(_) => &mut [],
            Self::Jump(edge) | Self::Barrier(edge, _) => std::slice::from_mut(edge),
            Self::Branch { edges, .. } => edges,
        }
    }

    pub fn condition(&self) -> Option<Reg> {
        if let Self::Branch { condition, .. } = self { Some(*condition) } else { None }
    }
}
