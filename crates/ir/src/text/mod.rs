//! The text form of the IR, for dumps, for the verifier's messages and for tests.
//!
//! A [`Function`](crate::Function) is printed through `Display`, and read back by [`parse()`].
//! Values and blocks keep their numbers both ways, so a value can be followed from dump to dump.
//! `docs/ir.md` has the grammar.

mod lexer;
mod matrix;
mod names;
mod parse;
mod print;
mod sizes;
mod vector;

pub use lexer::ParseError;
pub(crate) use names::mnemonic;
pub use parse::parse;
pub use print::with_shapes;
pub(crate) use print::{constant, instruction, leaf, list, terminator};
