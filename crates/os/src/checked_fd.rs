//! A descriptor that the application may close behind our back.
//!
//! Daemons close every descriptor, and MPI closes the ones in IPC handles. The number may then go
//! to any other file, which must be neither used nor closed.

use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::fstat;

/// Tells one file from every other on the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    fn of(fd: BorrowedFd) -> io::Result<Self> {
        let status = fstat(fd)?;
        Ok(Self { device: status.st_dev, inode: status.st_ino })
    }
}

/// Owns a descriptor, and checks before each use that it still leads to the same file.
pub struct CheckedFd {
    fd: ManuallyDrop<OwnedFd>,
    id: FileId,
}

impl CheckedFd {
    pub fn new(fd: OwnedFd) -> io::Result<Self> {
        Ok(Self { id: FileId::of(fd.as_fd())?, fd: ManuallyDrop::new(fd) })
    }

    pub fn get(&self) -> io::Result<BorrowedFd<'_>> {
        match FileId::of(self.fd.as_fd()) {
            Ok(id) if id == self.id => Ok(self.fd.as_fd()),
            _ => Err(io::Error::other("the program has closed the descriptor of zemock's memory")),
        }
    }

    pub fn inode(&self) -> u64 {
        self.id.inode
    }
}

impl Drop for CheckedFd {
    fn drop(&mut self) {
        if self.get().is_ok() {
            // SAFETY: nothing uses the field after this.
            unsafe { ManuallyDrop::drop(&mut self.fd) };
        }
    }
}
