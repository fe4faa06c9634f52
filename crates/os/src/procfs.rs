//! Reaches open files through `/proc/PID/fd`. That is how zemock's processes share files that have
//! no name in any folder, and how one process gets a second open file description of a file.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::path::{Path, PathBuf};

use rustix::io::Errno;

/// The path by which this process can open one of its own files anew.
pub fn path_of(file: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd()).into()
}

/// The name of the memory file behind a descriptor in `/proc`, if it is one.
pub fn memfd_name(path: &Path) -> Option<String> {
    let target = std::fs::read_link(path).ok()?;
    Some(target.to_str()?.strip_prefix("/memfd:")?.trim_end_matches(" (deleted)").to_owned())
}

/// Turns a failure to open something into `None`, since entries of `/proc` come and go. Running out
/// of descriptors stays an error: it must not pass for the entry's absence.
pub fn if_present<T>(opened: io::Result<T>) -> io::Result<Option<T>> {
    match opened {
        Err(why) if matches!(Errno::from_io_error(&why), Some(Errno::MFILE | Errno::NFILE)) => {
            Err(why)
        }
        other => Ok(other.ok()),
    }
}
