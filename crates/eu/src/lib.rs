//! The execution units (EUs) of a card: runs its machine code on the CPU.
//!
//! A [`MachineKernel`] is launched as any other [`zemock_exec::Kernel`] is, on the same checked memory
//! and with the same observers. What runs is a *thread*, the hardware's: one instruction pointer and
//! one register file for up to 32 channels, each of which is usually a work-item.
//!
//! When a kernel is loaded, `lower` turns each instruction into a few *steps*. A step is a function
//! from `ops` that works on whole vectors, with the offsets of its operands. The `interpreter` runs the
//! steps of a block, and then its exit: a branch, or a message for the `port` to memory.
//! A kernel that has run for long enough has its steps and branches translated to `native` code.
//! `docs/machine-code.md` has the whole picture.

mod barrier;
mod code;
mod flow;
mod group;
mod interpreter;
mod kernel;
mod lower;
mod mapping;
mod native;
mod ops;
mod output;
mod plan;
mod port;
mod registers;
mod spacing;
mod task;
mod transfer;
mod vectorised;

pub use kernel::MachineKernel;
pub use lower::Unsupported;
