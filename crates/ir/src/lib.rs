//! The intermediate representation (IR) of kernels, between the front ends and the code that runs.
//!
//! A kernel is one [`Function`] over scalars, in SSA form with block parameters, written from the
//! point of view of one work-item. A front end builds it, [`passes::optimise`] simplifies it, and
//! [`vcode::build`] vectorises it across work-items for the interpreter and the JIT.
//!
//! A function can be printed and parsed ([`text`]) and checked ([`verify()`]). `docs/ir.md`
//! describes the text form and the passes.

pub mod address;
mod align;
pub mod analysis;
pub mod block_rows;
mod builder;
pub mod chunk;
mod dump;
mod fold;
mod function;
pub mod matrix;
mod op;
pub mod ops;
pub mod passes;
mod signature;
pub mod text;
pub mod vcode;
pub mod vector;
mod verify;

pub use address::{Access, Address, Space};
pub use align::Align;
pub use dump::Dump;
pub use function::{
    Block, BlockData, Edge, Function, Inst, Line, Local, Terminator, TooLarge, Value, Values,
};
pub use op::{
    AtomicOp, GroupScope, ImageOp, Input, MediaBlock, Message, Op, PrintfArgument, Scan, Scope,
    Semantics, TrapCode, WorkItemId,
};
pub use signature::{Parameter, Signature};
pub use verify::{VerifyError, verify};

/// The byte that private memory starts with. It is huge as an integer and as a float, so a kernel
/// that counts on zeros goes wrong, as it would on a card.
pub const UNWRITTEN: u8 = 0x7f;
