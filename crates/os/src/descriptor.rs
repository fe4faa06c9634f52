//! Operations on single file descriptors.
//!
//! A program may run with standard input, output or error closed. The kernel then gives that number
//! to the next file that is opened, and whatever the program prints lands in the file. So each
//! descriptor that zemock keeps goes through [`above_stdio`].

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rustix::fs::{OFlags, fcntl_setfl};
use rustix::io::{Errno, fcntl_dupfd_cloexec};
use rustix::process::{Resource, getrlimit};

const FIRST_ABOVE_STDIO: RawFd = 3;

/// Moves a descriptor that came out as 0, 1 or 2 to a higher one, which is closed on exec.
pub fn above_stdio(fd: OwnedFd) -> io::Result<OwnedFd> {
    if fd.as_raw_fd() >= FIRST_ABOVE_STDIO {
        return Ok(fd);
    }
    Ok(fcntl_dupfd_cloexec(&fd, FIRST_ABOVE_STDIO)?)
}

/// A number that the application says is a descriptor. If it is not, each use fails.
pub fn borrow<'a>(descriptor: RawFd) -> io::Result<BorrowedFd<'a>> {
    if descriptor < 0 {
        return Err(Errno::BADF.into());
    }
    // SAFETY: the application keeps a descriptor open during the call that it passes it to.
    Ok(unsafe { BorrowedFd::borrow_raw(descriptor) })
}

/// How many descriptors the process may have (`ulimit -n`).
pub fn limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Makes every later write go to the end of the file.
pub fn set_append(file: impl AsFd) -> io::Result<()> {
    Ok(fcntl_setfl(file, OFlags::APPEND)?)
}

/// Opens a file with `O_PATH`: it can be reopened through `/proc`, but not read, written or locked.
pub fn open_path_only(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).custom_flags(libc::O_PATH).open(path)
}

/// Opens a pipe or a device for writing. A terminal does not become the controlling one.
pub fn open_device(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).custom_flags(libc::O_NOCTTY).open(path)
}
