//! A kernel as one function over scalars, in SSA form with block parameters.

mod build;
mod cfg;
mod fold;
mod loops;
mod promote;
mod provenance;
mod shape;
mod simplify;
mod unroll;

use std::ops::{Index, IndexMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub use loops::Loops;
pub use shape::{Mode, Shape, Shapes};
pub use simplify::optimise;
pub use unroll::unroll;

use crate::ops::{Func, Width};

/// Instructions after inlining.
const MAX_INSTRUCTIONS: usize = 1 << 22;
/// Steps of all the analyses together, some of which are quadratic on contrived input.
const MAX_WORK: u64 = 1 << 27;

/// A limit that a kernel exceeds.
#[derive(Clone, Copy, Debug)]
pub struct TooLarge {
    pub what: &'static str,
    pub limit: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Block(u32);

impl Value {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Block {
    pub const ENTRY: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

pub type Values = SmallVec<[Value; 4]>;

/// What is the same for a whole launch. Dimensions are numbered from x.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    Argument { index: u32, offset: u32 },
    GroupSize(u8),
    GroupCount(u8),
    GlobalOffset(u8),
    SubGroupSize,
}

/// Where a work-item is, in one dimension.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Position {
    Global(u8),
    Local(u8),
    Group(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    Group,
    SubGroup,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Atomic {
    Load,
    Exchange,
    /// Takes the new value, then the expected one.
    CompareExchange,
    Update(Func),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scan {
    Reduce,
    Inclusive,
    Exclusive,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    // These three belong to no block.
    Const(u64),
    Input(Input),
    Position(Position),

    Param,
    /// The address of a private variable, whose life starts here.
    Private {
        size: u64,
    },
    Pure(Func),
    /// `shared` promises that the address is not private, so it means the same to all work-items.
    Load {
        shared: bool,
        volatile: bool,
    },
    /// Takes the address and the value.
    Store {
        volatile: bool,
    },
    /// Takes the target, the source and the size.
    Copy,
    /// Takes the address first, and gives the value that was there.
    Atomic(Atomic),
    Fence,
    /// Waits for the rest of the sub-group.
    Converge,
    /// Takes a value, and the index of the work-item to read it from.
    Shuffle(Scope),
    /// Takes a value, the function's identity, and the size of a cluster or zero.
    Scan(Scope, Func, Scan),
    /// Indexes [`Function::reports`], and takes the address of eight bytes for each scalar.
    Report(u32),
    /// Takes the image, and to move a texel also the address of an exchange.
    Image(ImageOp),
}

impl Op {
    pub fn has_effect(self) -> bool {
        use Op::*;
        matches!(self, Store { .. } | Copy | Atomic(_) | Fence | Converge | Report(_) | Image(_))
            || matches!(self, Load { volatile: true, .. })
    }
}

/// `floats` is what the kernel takes a texel's components to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ImageOp {
    Read { floats: bool },
    Sample { floats: bool },
    Write { floats: bool },
    Size(u8),
    DataType,
    Order,
}

impl ImageOp {
    /// The bytes of an exchange: three coordinates, then the texel.
    pub const EXCHANGE: u64 = 32;
    pub const TEXEL: u64 = 16;
}

/// One argument of `printf`.
#[derive(Clone, Copy, Debug)]
pub struct Printed {
    pub width: Width,
    pub float: bool,
    pub count: usize,
}

#[derive(Clone, Debug)]
pub enum Report {
    /// The format, then these.
    Printf(Vec<Printed>),
    /// The expression, file, line and function.
    Assert,
}

/// An index into [`Function::lines`].
pub type Line = Option<std::num::NonZeroU32>;

#[derive(Clone, Debug)]
pub struct Inst {
    pub op: Op,
    pub width: Width,
    pub args: Values,
    pub line: Line,
}

#[derive(Clone, Debug)]
pub struct Edge {
    pub target: Block,
    pub args: Values,
}

impl From<Block> for Edge {
    fn from(target: Block) -> Self {
        Self { target, args: Values::new() }
    }
}

#[derive(Clone, Debug, Default)]
pub enum End {
    #[default]
    Return,
    /// Says what the work-item did.
    Trap(&'static str),
    Jump(Edge),
    /// A jump that waits for the whole work-group.
    Barrier(Edge, Line),
    /// The first edge is for true.
    Branch(Value, [Edge; 2]),
}

impl End {
    pub fn edges(&self) -> &[Edge] {
        match self {
            Self::Return | Self::Trap(_) => &[],
            Self::Jump(edge) | Self::Barrier(edge, _) => std::slice::from_ref(edge),
            Self::Branch(_, edges) => edges,
        }
    }

    pub fn edges_mut(&mut self) -> &mut [Edge] {
        match self {
            Self::Return | Self::Trap(_) => &mut [],
            Self::Jump(edge) | Self::Barrier(edge, _) => std::slice::from_mut(edge),
            Self::Branch(_, edges) => edges,
        }
    }

    pub fn condition(&self) -> Option<Value> {
        if let Self::Branch(condition, _) = self { Some(*condition) } else { None }
    }
}

#[derive(Clone, Debug, Default)]
pub struct BlockData {
    pub params: Values,
    pub insts: Vec<Value>,
    pub end: End,
}

/// A block of local memory.
#[derive(Clone, Copy, Debug)]
pub enum Local {
    Fixed { size: u64 },
    Argument { index: usize },
}

#[derive(Debug)]
pub struct Function {
    insts: Vec<Inst>,
    blocks: Vec<BlockData>,
    floating: FxHashMap<(Op, Width), Value>,
    pub locals: Vec<Local>,
    pub reports: Vec<Report>,
    pub files: Vec<Arc<str>>,
    /// A file and a line in it. The first entry is unused.
    pub lines: Vec<(usize, u32)>,
    /// Where new instructions go, and the line that they get.
    pub current: Block,
    pub line: Line,
    /// Set when an operation was asked for on widths that it does not have.
    pub ill_typed: bool,
    work: AtomicU64,
}

impl Function {
    pub fn value_count(&self) -> usize {
        self.insts.len()
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    pub fn source(&self, line: Line) -> Option<(Arc<str>, u32)> {
        let (file, line) = self.lines[line?.get() as usize];
        Some((self.files[file].clone(), line))
    }

    pub fn local_memory(&self) -> u64 {
        let size = |local: &Local| if let Local::Fixed { size } = local { *size } else { 0 };
        self.locals.iter().map(size).fold(0, u64::saturating_add)
    }

    /// Accounts for `steps` of work, so that no input takes long or much memory.
    pub fn spend(&self, steps: usize) -> Result<(), TooLarge> {
        let work = self.work.load(Relaxed).saturating_add(steps as u64);
        self.work.store(work, Relaxed);
        if self.insts.len() + self.blocks.len() > MAX_INSTRUCTIONS {
            let what = "the number of instructions in the kernel, after inlining,";
            Err(TooLarge { what, limit: MAX_INSTRUCTIONS as u64 })
        } else if work > MAX_WORK {
            Err(TooLarge { what: "the number of steps to compile the kernel", limit: MAX_WORK })
        } else {
            Ok(())
        }
    }
}

impl Index<Value> for Function {
    type Output = Inst;

    fn index(&self, value: Value) -> &Inst {
        &self.insts[value.index()]
    }
}

impl Index<Block> for Function {
    type Output = BlockData;

    fn index(&self, block: Block) -> &BlockData {
        &self.blocks[block.index()]
    }
}

impl IndexMut<Block> for Function {
    fn index_mut(&mut self, block: Block) -> &mut BlockData {
        &mut self.blocks[block.index()]
    }
}

impl BlockData {
    pub fn only_returns(&self) -> bool {
        self.insts.is_empty() && matches!(self.end, End::Return)
    }
}
