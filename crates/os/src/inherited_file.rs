//! Hands an open file to all the descendants of a process.
//!
//! No single route is reliable. A launcher may close inherited descriptors, and a process of another
//! user or in a PID namespace cannot look into its ancestor's folder in `/proc`. So the file is
//! inherited, and also stays open in the ancestor, and a descendant tries both.

use std::fs::File;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::{fmt, io};

use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd};

use crate::FileId;

/// Shell scripts use the lower numbers as their own.
const FIRST_DESCRIPTOR: RawFd = 10;

/// Where a descendant finds the file. As text, it fits in a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InheritedFile {
    pid: u32,
    number: RawFd,
    pub id: FileId,
}

impl InheritedFile {
    /// Has the program inherit the file. It stays open in this process as long as `command` exists.
    pub fn pass(file: &File, command: &mut Command) -> io::Result<Self> {
        let fd = fcntl_dupfd_cloexec(file, FIRST_DESCRIPTOR)?;
        let (number, id) = (fd.as_raw_fd(), FileId::of(&file.metadata()?));
        // SAFETY: `fcntl` is async-signal-safe.
        unsafe { command.pre_exec(move || Ok(fcntl_setfd(&fd, FdFlags::empty())?)) };
        Ok(Self { pid: std::process::id(), number, id })
    }

    /// Reads what `Display` writes.
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split(':').map(|part| part.parse::<u64>().ok());
        let mut next = || parts.next().flatten();
        let (pid, number) = (next()?.try_into().ok()?, next()?.try_into().ok()?);
        Some(Self { pid, number, id: FileId { device: next()?, inode: next()? } })
    }

    /// The paths that lead to the file from this process.
    pub fn paths(self) -> impl Iterator<Item = PathBuf> {
        let paths = ["self".into(), self.pid.to_string()]
            .map(|process| PathBuf::from(format!("/proc/{process}/fd/{}", self.number)));
        paths.into_iter().filter(move |path| FileId::at(path) == Some(self.id))
    }

    /// A copy of the inherited descriptor, for a process that has no right to open the file.
    pub fn duplicate(self) -> Option<OwnedFd> {
        // SAFETY: if the number is closed, the call fails, and if it is another file's, the copy is dropped.
        let inherited = unsafe { BorrowedFd::borrow_raw(self.number) };
        let copy = File::from(inherited.try_clone_to_owned().ok()?);
        (FileId::of(&copy.metadata().ok()?) == self.id).then(|| copy.into())
    }
}

impl fmt::Display for InheritedFile {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}:{}:{}", self.pid, self.number, self.id.device, self.id.inode)
    }
}
