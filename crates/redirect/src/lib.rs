//! A small preloaded library that lays a generated tree over the host's `/sys` and `/dev`.
//!
//! It stands in for the C library's functions that take a path. Where a path leads to an entry of
//! the tree, the function gets the path of the real file that `zemock run` has written. Nothing is
//! emulated but what a file cannot be: a device node, and a folder that lists two folders' entries.
//!
//! Every process of a job runs this code, also in signal handlers, after `vfork` and before any
//! constructor. So it takes no lock and makes its own system calls, which leave `errno` alone. It
//! allocates only inside functions that allocate anyway, such as `opendir`.
//!
//! | Module | Job |
//! |---|---|
//! | `hooks` | the exported functions |
//! | `route` | decides cheaply that a call has nothing to do with the tree, as nearly all have |
//! | `resolve` | otherwise walks the path, as the kernel would if the tree were mounted |
//! | `run` | finds the run's folder, and has the tree written when it is first needed |
//! | `next` | finds the function that a hook stands in for |
//!
//! `build.rs` compiles the crate with `cfg(preloaded)`. Cargo's own build of it exports no hook, and
//! gives the command that [`LIBRARY`] and the [`protocol`].

#![no_std]
#![cfg_attr(not(preloaded), allow(dead_code))]

pub mod protocol;

mod abi;
mod hooks;
mod next;
mod path;
mod resolve;
mod route;
mod run;
mod sys;

/// The library's bytes and their hash.
#[cfg(not(preloaded))]
pub static LIBRARY: (&[u8], &str) =
    (include_bytes!(concat!(env!("OUT_DIR"), "/redirect.so")), env!("LIBRARY_HASH"));

/// The program may yet clear or overwrite its environment.
#[cfg(preloaded)]
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = run::read_environment;

#[cfg(preloaded)]
#[panic_handler]
fn abort_on_panic(_: &core::panic::PanicInfo) -> ! {
    abi::abort()
}
