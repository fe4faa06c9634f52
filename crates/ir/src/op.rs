//! What an instruction can do. The pure operations among these are in [`crate::ops`].

/// The memory semantics of an atomic, a fence or a barrier: its order, and the memory it orders.
pub use spirv::MemorySemantics as Semantics;
/// A memory scope: the work-items with which an atomic, a fence or a barrier synchronises.
pub use spirv::Scope;

use crate::align::Align;
use crate::matrix::{BlockAccess, Holder, Product};
use crate::ops::{Func, Width};
use crate::vector::VectorOp;

/// The operation of an instruction.
///
/// Atomics, fences and barriers end with *ordering operands*: a [`Scope`] and [`Semantics`], as
/// 32-bit values in SPIR-V's encoding. They are values and not attributes because unoptimised code
/// computes them, and they only become constants by promotion and folding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    // The first three are leaves: they have no operands, and belong to no block.
    Const(u64),
    Input(Input),
    WorkItemId(WorkItemId),

    /// A parameter of a block.
    Param,
    /// The address of a private variable, whose life starts here.
    Private {
        size: u64,
    },
    Pure(Func),
    /// Takes the address. One that is `non_private` means the same bytes to all work-items.
    Load {
        non_private: bool,
        volatile: bool,
        align: Align,
    },
    /// Takes the address and the value.
    Store {
        volatile: bool,
        align: Align,
    },
    /// Takes the target, the source and the size. The two ranges may overlap.
    Copy {
        target_align: Align,
        source_align: Align,
    },
    /// Takes an address that is aligned to the width, its operands and the ordering. Gives the
    /// value that was there.
    Atomic(AtomicOp),
    Vector(VectorOp),
    /// Takes the ordering.
    Fence,
    /// Waits for the rest of the sub-group, and takes the ordering. The barrier of a work-group is
    /// a terminator. With the scope of a work-item, it only says that the whole sub-group must come
    /// here, and nothing but a checker heeds it.
    SubGroupBarrier,
    /// Takes a value, and the index of the work-item to read it from.
    Shuffle(GroupScope),
    /// Takes a value, and gives that of one work-item in each run of so many, which must be active.
    /// Only expanding a matrix product makes one, for native code.
    Broadcast {
        run: u8,
        lane: u8,
    },
    /// Takes a value, the function's identity, and the size of a cluster or zero.
    Scan(GroupScope, Func, Scan),
    /// Nanoseconds on a monotonic clock. It counts as an effect, so no two reads are ever merged.
    Clock,
    /// Prints one of the function's messages. Takes the address of eight bytes for each scalar.
    Print(u32),
    /// Takes the image, and to move texels also the address of an operand block.
    Image(ImageOp),
    MatrixProduct(Product),
    BlockAccess(BlockAccess),
}

impl Op {
    /// Whether it belongs to no block.
    pub fn is_leaf(self) -> bool {
        matches!(self, Self::Const(_) | Self::Input(_) | Self::WorkItemId(_))
    }

    /// Whether other instructions can use it as an operand.
    pub fn has_result(self) -> bool {
        if let Self::Vector(op) = self {
            return op.result().is_some();
        }
        !matches!(
            self,
            Self::Store { .. }
                | Self::Copy { .. }
                | Self::Fence
                | Self::SubGroupBarrier
                | Self::MatrixProduct(_)
                | Self::BlockAccess(_)
        )
    }

    /// Whether it must run even if nothing uses its result.
    pub fn has_effect(self) -> bool {
        !self.has_result()
            || matches!(
                self,
                Self::Atomic(_)
                    | Self::Print(_)
                    | Self::Clock
                    | Self::Image(_)
                    | Self::Load { volatile: true, .. }
            )
    }

    /// The work-items that must run it together, if it is collective.
    pub fn execution_scope(self) -> Option<GroupScope> {
        match self {
            Self::Shuffle(scope) | Self::Scan(scope, ..) => Some(scope),
            Self::SubGroupBarrier
            | Self::Broadcast { .. }
            | Self::MatrixProduct(Product { holder: Holder::SubGroup, .. })
            | Self::BlockAccess(BlockAccess { holder: Holder::SubGroup, .. }) => {
                Some(GroupScope::SubGroup)
            }
            _ => None,
        }
    }

    /// Whether it keeps its source line. What cannot go wrong, or decide a branch, has no use for one.
    pub fn has_line(self) -> bool {
        match self {
            Self::Pure(func) => func.divides_integers() || func.compares(),
            _ => !self.is_leaf() && !matches!(self, Self::Param | Self::Private { .. }),
        }
    }

    /// Whether its result comes from memory.
    pub fn reads_memory(self) -> bool {
        match self {
            Self::Vector(op) => op.access() == Some(crate::Access::Read),
            _ => matches!(self, Self::Load { .. } | Self::Atomic(_)),
        }
    }

    /// How many of its operands, at the end, are ordering operands.
    pub fn ordering_operands(self) -> usize {
        match self {
            // The third is the semantics for when the comparison fails.
            Self::Atomic(AtomicOp::CompareExchange) => 3,
            Self::Atomic(_) | Self::Fence | Self::SubGroupBarrier => 2,
            _ => 0,
        }
    }
}

/// A value that is the same for a whole launch. Dimensions are numbered from x.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    /// A scalar at some bytes into an argument.
    Argument {
        index: u32,
        offset: u32,
    },
    GroupSize(u8),
    GroupCount(u8),
    GlobalOffset(u8),
    SubGroupSize,
    /// What a private variable holds before it is written. It is no constant, so that a checker can
    /// follow it.
    Unwritten,
}

/// One of a work-item's ids, in one dimension.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WorkItemId {
    Global(u8),
    Local(u8),
    Group(u8),
}

/// The execution scope of a collective operation: the work-items that take part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum GroupScope {
    Group,
    SubGroup,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AtomicOp {
    Load,
    /// An atomic store is an exchange whose result is not used.
    Exchange,
    /// Takes the new value, then the expected one.
    CompareExchange,
    /// Replaces the old value by a function of it and the operand.
    Update(Func),
}

/// Which work-items' values each result of a scan combines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scan {
    Reduce,
    Inclusive,
    Exclusive,
}

/// `floats` is what the kernel takes a texel's components to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ImageOp {
    Read {
        floats: bool,
    },
    Sample {
        floats: bool,
    },
    Write {
        floats: bool,
    },
    /// Moves a [`MediaBlock`] of bytes, whatever the format.
    ReadBlock,
    WriteBlock,
    Size(u8),
    DataType,
    Order,
}

impl ImageOp {
    /// The size of the operand block, a private variable with three coordinates and then the texel.
    pub const OPERAND_BYTES: u64 = 32;
    pub const TEXEL_OFFSET: u64 = 16;

    /// Whether it takes an operand block.
    pub fn has_operand_block(self) -> bool {
        !matches!(self, Self::Size(_) | Self::DataType | Self::Order)
    }
}

/// The operand block of an access to a rectangle of a 2D image's bytes.
#[repr(C)]
pub struct MediaBlock {
    /// Where it starts, in bytes and rows.
    pub x: i32,
    pub y: i32,
    /// In bytes and rows.
    pub width: u32,
    pub height: u32,
    pub rows: [u8; Self::MAX_BYTES],
}

impl MediaBlock {
    pub const MAX_BYTES: usize = 256;

    /// The distance between rows of this width in [`Self::rows`].
    pub fn pitch(width: u32) -> u64 {
        u64::from(width).next_power_of_two().max(4)
    }
}

/// What [`Op::Print`] finds at its address.
#[derive(Clone, Debug)]
pub enum Message {
    /// The format, then these.
    Printf(Vec<PrintfArgument>),
    /// The expression, file, line and function.
    Assert,
}

/// The type of one argument of `printf`: a scalar, or a vector of `count`.
#[derive(Clone, Copy, Debug)]
pub struct PrintfArgument {
    pub width: Width,
    pub float: bool,
    pub count: usize,
}

/// Why a work-item ends the launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TrapCode {
    Unreachable,
    AssertionFailed,
    BadIndirectCall,
    LostMatrix,
}

impl TrapCode {
    /// What the work-item did, as the rest of a sentence.
    pub fn description(self) -> &'static str {
        match self {
            Self::Unreachable => "reached code that the compiler took to be unreachable",
            Self::AssertionFailed => "failed an assertion",
            Self::BadIndirectCall => {
                "called through a pointer that is invalid or recursive, or to unlinked code"
            }
            Self::LostMatrix => {
                "used a cooperative matrix whose bytes were overwritten, or came by way of integers \
                 or of memory of another type, which is not supported"
            }
        }
    }
}
