//! Kernels on the CPU. The engine knows nothing of Level Zero and owns no thread: a launch is a
//! set of resumable [`Task`]s that the caller schedules.

pub mod builtin;
mod exec;
mod fault;
mod ir;
mod kernel;
mod lanes;
mod memory;
mod observer;
mod ops;
mod space;
pub mod spirv;

pub use fault::{Access, Fault};
pub use kernel::{Argument, BoundImage, Kernel, Launch, Parameter, Place, Signature, Step, Task};
pub use memory::{Address, Memory, Region};
pub use observer::{Handshake, Observer, Touch};
pub use space::Space;
