//! Descriptors that are safe to keep in someone else's process.
//!
//! A program may run with standard input, output or error closed. The kernel then gives that
//! number to the next file that is opened, and whatever the program prints lands in the file.

pub mod exit_status;
pub mod futex;
pub mod host_memory;
pub mod mapping;
pub mod own_memory;
pub mod page_fault;
pub mod relocate;
pub mod shared_file;
pub mod sparse;
pub mod thread;
pub mod valgrind;

mod checked_fd;
mod file_limit;
mod float_mode;
mod loaded;

pub use checked_fd::{CheckedFd, FileId};
pub use file_limit::FileLimit;
pub use float_mode::DefaultFloatMode;
pub use loaded::LoadedFile;

use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::fcntl_dupfd_cloexec;

const FIRST_ABOVE_STDIO: RawFd = 3;

/// Moves a descriptor that came out as 0, 1 or 2 to a higher one, which is closed on exec.
pub fn above_stdio(fd: OwnedFd) -> io::Result<OwnedFd> {
    if fd.as_raw_fd() >= FIRST_ABOVE_STDIO {
        return Ok(fd);
    }
    Ok(fcntl_dupfd_cloexec(&fd, FIRST_ABOVE_STDIO)?)
}

/// An empty file in memory, which can be sealed and is closed on exec.
pub fn memfd(name: &str) -> io::Result<OwnedFd> {
    let fd = above_stdio(memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?)?;
    // Another thread may have printed into it while it had a standard number.
    rustix::fs::ftruncate(&fd, 0)?;
    rustix::fs::seek(&fd, rustix::fs::SeekFrom::Start(0))?;
    Ok(fd)
}
