//! Memory files, and their seals. Such a file has no name in any folder, so it goes away with the
//! last process that has it open or mapped, however that process ends.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

pub use rustix::fs::SealFlags as Seals;
use rustix::fs::{MemfdFlags, SeekFrom, fcntl_add_seals, fcntl_get_seals, memfd_create};
use rustix::io::Errno;

use crate::descriptor::above_stdio;

/// An empty file in memory, which can be sealed and is closed on exec.
pub fn create(name: &str) -> io::Result<OwnedFd> {
    let fd = above_stdio(memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?)?;
    // Another thread may have printed into it while it had a standard number.
    rustix::fs::ftruncate(&fd, 0)?;
    rustix::fs::seek(&fd, SeekFrom::Start(0))?;
    Ok(fd)
}

pub fn seals(file: impl AsFd) -> io::Result<Seals> {
    Ok(fcntl_get_seals(file)?)
}

/// Adds seals in one atomic step, or does nothing if the file is sealed against more seals.
pub fn try_seal(file: impl AsFd, seals: Seals) -> io::Result<()> {
    match fcntl_add_seals(file, seals) {
        Ok(()) | Err(Errno::PERM) => Ok(()),
        Err(why) => Err(why.into()),
    }
}
