//! The SPIR-V front end: from the bytes of modules to a function of the IR for each kernel.
//!
//! A [`Program`] parses and links its modules when it is made, which only indexes them. A kernel is
//! lowered when it is asked for, so an unsupported instruction fails only the kernels that reach
//! it. This crate knows nothing of how kernels run.

mod error;
mod globals;
mod implicit_types;
mod lower;
mod matrix_units;
mod module;
mod opcodes;
mod opencl_c;
mod program;
mod scope;
mod types;
mod words;

pub use bytes::Bytes;
pub use error::{BuildError, KernelError};
pub use globals::{GlobalMemory, GlobalsLayout};
pub use lower::{Footprint, Needs};
pub use matrix_units::{Combination, MatrixUnits};
pub use module::FloatUse;
pub use program::{
    Declarations, Exports, Program, Source, Symbols, Target, constant_sizes, may_be_builtin,
};
pub use zemock_ir::matrix::Precision;
