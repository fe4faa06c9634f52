//! A descriptor that the application may close behind our back.
//!
//! Daemons close every descriptor, and MPI closes the ones in IPC handles. The number may then go
//! to any other file, which must be neither used nor closed.

use std::fs::{self, File, Metadata};
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::io::Errno;

use crate::descriptor::above_stdio;

/// Tells one file from every other on the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileId {
    pub device: u64,
    pub inode: u64,
}

impl FileId {
    pub fn of(metadata: &Metadata) -> Self {
        Self { device: metadata.dev(), inode: metadata.ino() }
    }

    /// The identity of the file to which a path leads, if any.
    pub fn at(path: impl AsRef<Path>) -> Option<Self> {
        fs::metadata(path).ok().as_ref().map(Self::of)
    }
}

/// Owns a descriptor above the standard ones, and checks before each use that it still leads to the same file.
pub struct CheckedFd {
    file: ManuallyDrop<File>,
    id: FileId,
}

impl CheckedFd {
    pub fn new(fd: impl Into<OwnedFd>) -> io::Result<Self> {
        let file = File::from(above_stdio(fd.into())?);
        Ok(Self { id: FileId::of(&file.metadata()?), file: ManuallyDrop::new(file) })
    }

    /// This is async-signal-safe, so its error has no text of its own.
    pub fn file(&self) -> io::Result<&File> {
        let is_ours = FileId::of(&self.file.metadata()?) == self.id;
        is_ours.then_some(&*self.file).ok_or(Errno::BADF.into())
    }

    /// As [`Self::file`], with an error that a user can understand.
    pub fn get(&self) -> io::Result<BorrowedFd<'_>> {
        let closed =
            |_| io::Error::other("the program has closed the descriptor of zemock's memory");
        self.file().map(File::as_fd).map_err(closed)
    }

    pub fn id(&self) -> FileId {
        self.id
    }

    pub fn inode(&self) -> u64 {
        self.id.inode
    }

    /// Closes the descriptor of a value that cannot be dropped, as after a fork. This is
    /// async-signal-safe.
    ///
    /// # Safety
    /// The process neither uses nor drops this value again.
    pub unsafe fn close_in_place(&self) {
        if let Ok(file) = self.file() {
            // SAFETY: the caller's contract.
            unsafe { rustix::io::close(file.as_raw_fd()) };
        }
    }
}

impl Drop for CheckedFd {
    fn drop(&mut self) {
        if self.file().is_ok() {
            // SAFETY: nothing uses the field after this.
            unsafe { ManuallyDrop::drop(&mut self.file) };
        }
    }
}
