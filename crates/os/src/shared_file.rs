//! Descriptors of memory that are handed to other processes.
//!
//! Each holds a read lock on its file, which the kernel keeps while any process has the descriptor
//! open or mapped, however that process ends. So the owner can tell whether the file is in use.

use std::fs::OpenOptions;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{FileType, fstat};

use crate::descriptor::above_stdio;
use crate::file_lock::{self, LockMode, WHOLE_FILE};
use crate::procfs;

pub struct Status {
    pub inode: u64,
    pub size: u64,
    pub is_regular: bool,
}

pub fn status(file: BorrowedFd) -> io::Result<Status> {
    let stat = fstat(file)?;
    let is_regular = FileType::from_raw_mode(stat.st_mode).is_file();
    Ok(Status { inode: stat.st_ino, size: stat.st_size as u64, is_regular })
}

/// Opens a file anew. A duplicate would share its lock and its position.
pub fn reopen(file: BorrowedFd) -> io::Result<OwnedFd> {
    open(&procfs::path_of(file))
}

/// A descriptor to hand out.
pub fn share(file: BorrowedFd) -> io::Result<OwnedFd> {
    marked(reopen(file)?)
}

/// Opens what another process has shared as `descriptor`. None if it no longer does.
pub fn open_from(pid: u32, descriptor: RawFd, inode: u64) -> io::Result<Option<OwnedFd>> {
    let path = format!("/proc/{pid}/fd/{descriptor}");
    // The number may have gone to a pipe or a device, which must not be opened.
    if !std::fs::metadata(&path).is_ok_and(|file| file.is_file() && file.ino() == inode) {
        return Ok(None);
    }
    let file = marked(open(path.as_ref())?)?;
    // Our own lock is in place, so the owner cannot take the file back from here on.
    let is_shared = status(file.as_fd())?.inode == inode && is_used_elsewhere(file.as_fd());
    Ok(is_shared.then_some(file))
}

/// Marks the file as in use for as long as this descriptor is open or mapped.
pub fn mark_used(file: BorrowedFd) -> io::Result<()> {
    file_lock::lock(file, WHOLE_FILE, LockMode::Shared)
}

/// Whether another description marks the file. When in doubt, one does.
pub fn is_used_elsewhere(file: BorrowedFd) -> bool {
    file_lock::is_held(file, WHOLE_FILE).unwrap_or(true)
}

fn open(path: &Path) -> io::Result<OwnedFd> {
    above_stdio(OpenOptions::new().read(true).write(true).open(path)?.into())
}

fn marked(file: OwnedFd) -> io::Result<OwnedFd> {
    mark_used(file.as_fd())?;
    Ok(file)
}
