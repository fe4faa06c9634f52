//! Descriptors of memory that are handed to other processes.
//!
//! Each holds a read lock on its file, which the kernel keeps while any process has the descriptor
//! open or mapped, however that process ends. So the owner can tell whether the file is in use.

use std::ffi::c_int;
use std::fs::OpenOptions;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::fs::MetadataExt;

use rustix::fs::{FileType, fstat};
use rustix::process::{Resource, getrlimit};

use crate::above_stdio;

pub struct Status {
    pub inode: u64,
    pub size: u64,
    pub is_regular: bool,
}

pub fn status(file: BorrowedFd) -> io::Result<Status> {
    let found = fstat(file)?;
    let is_regular = FileType::from_raw_mode(found.st_mode).is_file();
    Ok(Status { inode: found.st_ino, size: found.st_size as u64, is_regular })
}

/// A number that the application says is a descriptor. If it is not, each use fails.
pub fn borrow<'a>(descriptor: RawFd) -> io::Result<BorrowedFd<'a>> {
    if descriptor < 0 {
        return Err(rustix::io::Errno::BADF.into());
    }
    // SAFETY: the application keeps a descriptor open during the call that it passes it to.
    Ok(unsafe { BorrowedFd::borrow_raw(descriptor) })
}

/// How many descriptors the process may have.
pub fn descriptor_limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Opens a file anew. A duplicate would share its lock and its position.
pub fn reopen(file: BorrowedFd) -> io::Result<OwnedFd> {
    open(&format!("/proc/self/fd/{}", file.as_raw_fd()))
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
    let file = marked(open(&path)?)?;
    // Our own lock is in place, so the owner cannot take the file back from here on.
    let is_shared = status(file.as_fd())?.inode == inode && is_used_elsewhere(file.as_fd());
    Ok(is_shared.then_some(file))
}

/// Marks the file as in use for as long as this descriptor is open or mapped.
pub fn mark_used(file: BorrowedFd) -> io::Result<()> {
    lock(file, libc::F_OFD_SETLK, libc::F_RDLCK).map(drop)
}

pub fn is_used_elsewhere(file: BorrowedFd) -> bool {
    let found = lock(file, libc::F_OFD_GETLK, libc::F_WRLCK);
    found.map_or(true, |lock| c_int::from(lock.l_type) != libc::F_UNLCK)
}

fn open(path: &str) -> io::Result<OwnedFd> {
    above_stdio(OpenOptions::new().read(true).write(true).open(path)?.into())
}

fn marked(file: OwnedFd) -> io::Result<OwnedFd> {
    mark_used(file.as_fd())?;
    Ok(file)
}

/// Sets or tests a lock on a whole file.
fn lock(file: BorrowedFd, command: c_int, kind: c_int) -> io::Result<libc::flock> {
    let mut lock = libc::flock { l_type: kind as i16, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
    // SAFETY: both commands take a pointer to this structure.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &mut lock) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(lock),
    }
}
