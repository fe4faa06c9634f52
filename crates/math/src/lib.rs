//! The arithmetic of kernels: OpenCL's built-in functions, conversions and `printf`, on one value at a
//! time.
//!
//! Nothing here panics or depends on the host: results have the same bits on every machine, apart
//! from the sign and payload of a NaN. What is marked `#[inline(always)]` has no branch, so a loop
//! over it vectorises for whatever instruction set the caller is compiled for.
#![forbid(unsafe_code)]

pub mod coefficients;
pub mod convert;
mod format;
pub mod int;
pub mod printf;
pub mod real;

pub use convert::Rounding;
pub use format::{BFloat, Half, Native, Real};
pub use int::Integer;
