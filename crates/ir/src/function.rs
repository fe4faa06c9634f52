//! The data structures of the IR: a function, its blocks and its instructions.
//!
//! Values and blocks are indexes into the function's tables. Nothing is ever removed from those
//! tables: an instruction is dead when no block lists it, and a block when no edge leads to it.

use std::num::NonZeroU32;
use std::ops::{Index, IndexMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::op::{Message, Op, TrapCode};
use crate::ops::Width;

/// Instructions after inlining.
pub(crate) const MAX_INSTRUCTIONS: usize = 1 << 22;
/// Steps of all the analyses together, some of which are quadratic on contrived input.
const MAX_WORK: u64 = 1 << 27;

/// A limit that a kernel exceeds.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("{what} exceeds {limit}")]
pub struct TooLarge {
    pub what: &'static str,
    pub limit: u64,
}

/// An instruction, and its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(pub(crate) u32);

impl Value {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

pub type Values = SmallVec<[Value; 4]>;

/// A basic block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Block(pub(crate) u32);

impl Block {
    pub const ENTRY: Self = Self(0);

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A source line, if one is known. [`Function::source`] resolves it.
pub type Line = Option<NonZeroU32>;

#[derive(Clone, Debug)]
pub struct Inst {
    pub op: Op,
    /// The width of the result, or of the value that a store writes.
    pub width: Width,
    pub args: Values,
    pub line: Line,
}

impl Inst {
    /// The operands before the ordering operands.
    pub fn data_args(&self) -> &[Value] {
        &self.args[..self.args.len().saturating_sub(self.op.ordering_operands())]
    }

    /// The memory scope and semantics, of an operation that has them.
    pub fn ordering_args(&self) -> &[Value] {
        &self.args[self.data_args().len()..]
    }
}

/// A jump to a block, with a value for each of its parameters.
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

/// How a block ends.
#[derive(Clone, Debug, Default)]
pub enum Terminator {
    #[default]
    Return,
    Trap(TrapCode),
    Jump(Edge),
    /// A jump that waits for the whole work-group. The ordering is a memory scope and semantics, as
    /// for an [`Op`].
    Barrier {
        ordering: [Value; 2],
        line: Line,
        next: Edge,
    },
    /// Takes the first edge if the byte is not zero.
    Branch(Value, [Edge; 2]),
}

impl Terminator {
    #[inline]
    pub fn edges(&self) -> &[Edge] {
        match self {
            Self::Return | Self::Trap(_) => &[],
            Self::Jump(next) | Self::Barrier { next, .. } => std::slice::from_ref(next),
            Self::Branch(_, edges) => edges,
        }
    }

    pub fn edges_mut(&mut self) -> &mut [Edge] {
        match self {
            Self::Return | Self::Trap(_) => &mut [],
            Self::Jump(next) | Self::Barrier { next, .. } => std::slice::from_mut(next),
            Self::Branch(_, edges) => edges,
        }
    }

    /// The values that it uses itself, apart from those that its edges pass.
    pub fn operands(&self) -> &[Value] {
        match self {
            Self::Return | Self::Trap(_) | Self::Jump(_) => &[],
            Self::Barrier { ordering, .. } => ordering,
            Self::Branch(condition, _) => std::slice::from_ref(condition),
        }
    }

    pub fn operands_mut(&mut self) -> &mut [Value] {
        match self {
            Self::Return | Self::Trap(_) | Self::Jump(_) => &mut [],
            Self::Barrier { ordering, .. } => ordering,
            Self::Branch(condition, _) => std::slice::from_mut(condition),
        }
    }

    /// Its operands, and then the arguments of its edges.
    pub fn uses(&self) -> impl Iterator<Item = &Value> {
        self.operands().iter().chain(self.edges().iter().flat_map(|edge| &edge.args))
    }

    pub fn condition(&self) -> Option<Value> {
        if let Self::Branch(condition, _) = self { Some(*condition) } else { None }
    }
}

#[derive(Clone, Debug, Default)]
pub struct BlockData {
    pub params: Values,
    pub insts: Vec<Value>,
    pub terminator: Terminator,
}

impl BlockData {
    pub fn only_returns(&self) -> bool {
        self.insts.is_empty() && matches!(self.terminator, Terminator::Return)
    }
}

/// A variable in local memory.
#[derive(Clone, Copy, Debug)]
pub enum Local {
    Fixed {
        size: u64,
    },
    /// It starts as zeros, which no other does.
    Zeroed {
        size: u64,
    },
    /// The launch gives its size.
    Argument {
        index: usize,
    },
}

/// A kernel, with every call inlined. Index it by a [`Value`] or a [`Block`].
#[derive(Debug, Clone)]
pub struct Function {
    pub(crate) insts: Vec<Inst>,
    pub(crate) blocks: Vec<BlockData>,
    /// Each leaf has one value, so equal constants compare equal.
    pub(crate) leaves: FxHashMap<(Op, Width), Value>,
    pub locals: Vec<Local>,
    pub messages: Vec<Message>,
    /// The bytes of each constant vector.
    pub constants: Vec<Arc<[u8]>>,
    /// Files and line numbers, by [`Line`] less one.
    lines: Vec<(Arc<str>, u32)>,
    /// The block to which the builder appends.
    pub current: Block,
    /// The line that the builder gives to new instructions.
    pub line: Line,
    /// Set when the builder was asked for an operation on widths that it does not have.
    pub ill_typed: bool,
    work: Work,
}

/// The steps that compiling has taken. It is atomic because tiers are compiled from a shared
/// function; a lost update only makes the limit a little more generous.
#[derive(Debug, Default)]
struct Work(AtomicU64);

impl Clone for Work {
    fn clone(&self) -> Self {
        Self(self.0.load(Relaxed).into())
    }
}

impl Default for Function {
    /// A function whose entry block returns.
    fn default() -> Self {
        Self {
            insts: Vec::new(),
            blocks: vec![BlockData::default()],
            leaves: FxHashMap::default(),
            locals: Vec::new(),
            messages: Vec::new(),
            constants: Vec::new(),
            lines: Vec::new(),
            current: Block::ENTRY,
            line: None,
            ill_typed: false,
            work: Work::default(),
        }
    }
}

impl Function {
    /// One more than the highest index of a value, dead or alive.
    pub fn value_count(&self) -> usize {
        self.insts.len()
    }

    /// The same for blocks.
    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    /// A block, and all that were made after it.
    pub fn blocks_from(&self, first: Block) -> impl Iterator<Item = Block> + use<> {
        (first.0..self.blocks.len() as u32).map(Block)
    }

    /// Registers a source line.
    pub fn add_line(&mut self, file: Arc<str>, number: u32) -> Line {
        self.lines.push((file, number));
        NonZeroU32::new(self.lines.len() as u32)
    }

    /// The file and the number of a line.
    pub fn source(&self, line: Line) -> Option<(Arc<str>, u32)> {
        self.lines.get(line?.get() as usize - 1).cloned()
    }

    /// The bytes of the local variables whose sizes are fixed.
    pub fn local_memory(&self) -> u64 {
        let size = |local: &Local| match *local {
            Local::Fixed { size } | Local::Zeroed { size } => size,
            Local::Argument { .. } => 0,
        };
        self.locals.iter().map(size).fold(0, u64::saturating_add)
    }

    /// Charges `steps` of work to the kernel's budget. Everything that loops over a function does
    /// so, which bounds the time and memory that any input can take.
    #[inline]
    pub fn charge(&self, steps: usize) -> Result<(), TooLarge> {
        let work = self.work.0.load(Relaxed).saturating_add(steps as u64);
        self.work.0.store(work, Relaxed);
        if self.insts.len() + self.blocks.len() > MAX_INSTRUCTIONS {
            let what = "the number of instructions in the kernel, after inlining,";
            Err(TooLarge { what, limit: MAX_INSTRUCTIONS as u64 })
        } else if work > MAX_WORK {
            Err(TooLarge { what: "the number of steps to compile the kernel", limit: MAX_WORK })
        } else {
            Ok(())
        }
    }

    /// Runs `body` on a budget of its own, so that verifying, dumping and native code never change
    /// what compiles.
    pub fn free_of_charge<T>(&self, body: impl FnOnce() -> T) -> T {
        let work = self.work.0.swap(0, Relaxed);
        let result = body();
        self.work.0.store(work, Relaxed);
        result
    }
}

impl Index<Value> for Function {
    type Output = Inst;

    #[inline]
    fn index(&self, value: Value) -> &Inst {
        &self.insts[value.index()]
    }
}

impl Index<Block> for Function {
    type Output = BlockData;

    #[inline]
    fn index(&self, block: Block) -> &BlockData {
        &self.blocks[block.index()]
    }
}

impl IndexMut<Block> for Function {
    #[inline]
    fn index_mut(&mut self, block: Block) -> &mut BlockData {
        &mut self.blocks[block.index()]
    }
}
