//! The small library that `zemock run` preloads into every process of a job. It has two jobs.
//!
//! It is a *stub* for `libzemock.so`: it has that library's name and exports, and opens it at the first
//! call. Most processes of a job, such as shells and compilers, make none, and so never pay for it.
//!
//! And it lays a generated tree over the host's `/sys` and `/dev`, by standing in for the C library's
//! functions that take a path. Where a path leads to an entry of the tree, the function gets the path
//! of the real file that `zemock run` has written. Nothing is emulated but what a file cannot be: a
//! device node, and a folder that lists two folders' entries.
//!
//! Those functions run in signal handlers too, after `vfork` and before any constructor. So they take
//! no lock and make their own system calls, which leave `errno` alone. They allocate only where the
//! function that they stand in for does, as in `opendir`.
//!
//! | Module | Job |
//! |---|---|
//! | `stub` | the exports of `libzemock.so` |
//! | `hooks` | the functions that take a path |
//! | `route` | decides cheaply that a call has nothing to do with the tree, as nearly all have |
//! | `resolve` | otherwise walks the path, as the kernel would if the tree were mounted |
//! | `run` | finds the run's folder, and has the tree written when it is first needed |
//! | `next` | finds the function that an export stands in for |
//!
//! `build.rs` compiles the crate with `cfg(preloaded)`, once with `cfg(sysfs)` and once without.
//! Cargo's own build of it exports nothing, and gives the command those two and the [`protocol`].

#![no_std]
#![cfg_attr(not(sysfs), allow(dead_code))]

pub mod protocol;

mod abi;
mod environment;
mod hooks;
mod next;
mod path;
mod resolve;
mod route;
mod run;
mod stub;
mod sys;

/// The stub alone.
#[cfg(not(preloaded))]
pub static WITHOUT_SYSFS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/stub.so"));
/// The stub, and the hooks that show the tree.
#[cfg(not(preloaded))]
pub static WITH_SYSFS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/sysfs.so"));
/// A hash of both.
#[cfg(not(preloaded))]
pub static HASH: &str = env!("LIBRARY_HASH");

#[cfg_attr(preloaded, used, unsafe(link_section = ".init_array"))]
static CONSTRUCTOR: extern "C" fn() = constructor;

extern "C" fn constructor() {
    if cfg!(sysfs) {
        // The program may yet clear or overwrite its environment.
        run::read_environment();
    }
    stub::at_load();
}

#[cfg(preloaded)]
#[panic_handler]
fn abort_on_panic(_: &core::panic::PanicInfo) -> ! {
    abi::abort()
}
