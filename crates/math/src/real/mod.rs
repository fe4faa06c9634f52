//! The floating-point functions of OpenCL.std, under the names that they have there.
//!
//! The `native_`, `half_` and `fast_` instructions may use the function of the plain name. One that
//! writes through a pointer returns a pair, with the written value second.

mod basic;
mod elementary;
mod vector;

pub use basic::*;
pub use elementary::*;
pub use vector::*;
