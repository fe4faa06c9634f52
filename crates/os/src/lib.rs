//! zemock's raw system calls. Other crates reach Linux and the C library through this one, or through
//! the standard library.
//!
//! zemock's library is a guest in someone else's process, and that shapes what is here. The
//! application may close any descriptor, run without standard streams, set tight resource limits,
//! install signal handlers, or be stopped under a debugger. None of that may harm it or us.
//!
//! | Subject | Modules |
//! |---|---|
//! | descriptors | [`descriptor`], [`CheckedFd`], [`InheritedFile`], [`procfs`], [`c_stdout`] |
//! | files | [`memfd`], [`shared_file`], [`file_lock`], [`FileLimit`] |
//! | memory | [`mapping`], [`sparse`], [`relocate`], [`address_space`], [`host_memory`], [`valgrind`] |
//! | threads and signals | [`thread`], [`futex`], [`eventfd`], [`signal`], [`page_fault`], [`watchpoint`], [`DefaultFloatMode`] |
//! | this process | [`process`], [`exit_status`], [`dynamic_linker`], [`interposition`], [`LoadedFile`], [`HostTime`] |
//! | child processes, for the command | [`child`], [`keeper`], [`startup`] |
//! | the host | [`cpus`] |
//!
//! Calls go through `rustix` where it has them, and otherwise through `libc`, as do the few beside a
//! signal call that only `libc` has. `memmap2` cannot replace a part of a mapping, which the arena needs.

pub mod address_space;
pub mod c_stdout;
pub mod child;
pub mod cpus;
pub mod descriptor;
pub mod dynamic_linker;
pub mod eventfd;
pub mod exit_status;
pub mod file_lock;
pub mod futex;
pub mod hidden_child;
pub mod host_memory;
pub mod interposition;
pub mod keeper;
pub mod mapping;
pub mod memfd;
pub mod page_fault;
pub mod process;
pub mod procfs;
pub mod relocate;
pub mod shared_file;
pub mod signal;
pub mod sparse;
pub mod startup;
pub mod thread;
pub mod valgrind;
pub mod watchpoint;

mod checked_fd;
mod clock;
mod file_limit;
mod float_mode;
mod imports;
mod inherited_file;
mod loaded_file;

pub use checked_fd::{CheckedFd, FileId};
pub use clock::HostTime;
pub use file_limit::FileLimit;
pub use float_mode::DefaultFloatMode;
pub use inherited_file::InheritedFile;
pub use loaded_file::LoadedFile;
pub use rustix::io::Errno;
