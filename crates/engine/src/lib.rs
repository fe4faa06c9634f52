//! Kernels on the CPU. The engine knows nothing of Level Zero and owns no thread: a launch is a
//! set of resumable [`Task`]s that the caller schedules.

pub mod builtin;
mod fault;
mod kernel;
mod memory;
mod ops;
#[allow(dead_code)]
mod space;
#[allow(dead_code)]
pub mod spirv;

pub use fault::{Access, Fault};
pub use kernel::{Argument, Kernel, Launch, Parameter, Place, Signature, Step, Task};
pub use memory::{Address, Memory, Region};
pub use space::Space;
