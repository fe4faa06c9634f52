//! SPIR-V modules: parsed and linked when a [`Program`] is made, and lowered a kernel at a time.

mod error;
mod globals;
mod imports;
mod lower;
mod module;
mod program;
mod scope;
mod types;
mod words;

pub use error::{BuildError, KernelError};
pub use globals::Block;
pub use program::{Program, Source, Target, constant_sizes};

pub use crate::exec::Tuning;
