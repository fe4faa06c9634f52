//! The executor: runs launches of kernels on the CPU.
//!
//! It knows nothing of Level Zero or SPIR-V, and owns no thread. A [`Kernel`] splits a [`Launch`]
//! into resumable [`Task`]s, which the caller schedules. The caller also supplies the [`Memory`]
//! that a launch may reach, and perhaps an [`Observer`] that hears what it did.
//!
//! There are two kinds of kernel. A [`CompiledKernel`] is made from a function of the IR, and runs
//! on the interpreter or as native code. The [`builtin`] kernels are written in Rust.
//!
//! For a compiled kernel, work-items are grouped into *chunks* of 16 lanes, and chunks into
//! *batches* of up to 64. A task runs one batch at a time. `docs/kernels.md` has the whole picture.

mod accessors;
mod batch;
pub mod builtin;
mod bytecode;
mod claims;
mod code;
mod fault;
mod grid;
mod handlers;
mod host_atomic;
mod interpreter;
mod kernel;
mod lane_loops;
mod lanes;
mod launch;
mod layout;
mod machine;
mod memory;
mod native;
mod observer;
mod regalloc;
mod sanitizer;
mod task;
mod tiers;

pub use accessors::{Accessors, Samples};
pub use fault::{Fault, Race, RacingAccess, Usage, atomic_on_host, source_text};
pub use handlers::matrix::Multiplier;
pub use host_atomic::HostAtomic;
pub use kernel::{CompiledKernel, Refused, granted_local_size};
pub use lanes::Isa;
pub use launch::{Argument, BoundImage, EngineLocation, Kernel, Launch, Task, TaskStatus};
pub use memory::{Memory, Region};
pub use observer::{AccessRange, Contents, KnownAllocation, Observer, SyncAccess};
pub use tiers::{CompileOptions, Tiering};
pub use zemock_ir::{Access, Address, Dump, Parameter, Signature, Space};
pub use zemock_jit::InstructionSet;
pub use zemock_shadow::race::{AccessKind, Distance};
pub use zemock_shadow::undefined::{Definedness, Origin, Place};
