//! Byte-range locks that belong to an open file description (Linux's OFD locks).
//!
//! The kernel drops such a lock when the last descriptor or mapping of its description goes, however
//! the process ends. So a lock also serves to show that its holder is alive. A holder may be stopped
//! for hours, as under a debugger, so nothing here blocks for long.

use std::ffi::c_int;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd};
use std::time::{Duration, Instant};

use rustix::io::Errno;

/// How long to wait for another process that needs only a moment, before it is taken to be stopped.
pub const STALL_TIMEOUT: Duration = Duration::from_millis(500);

/// Every byte that a file could have.
pub const WHOLE_FILE: Range<i64> = 0..i64::MAX;

#[derive(Clone, Copy)]
pub enum LockMode {
    Shared,
    Exclusive,
}

pub fn byte(offset: i64) -> Range<i64> {
    offset..offset + 1
}

/// Fails if another description has a conflicting lock.
pub fn lock(file: impl AsFd, bytes: Range<i64>, mode: LockMode) -> io::Result<()> {
    let lock_type = match mode {
        LockMode::Shared => libc::F_RDLCK,
        LockMode::Exclusive => libc::F_WRLCK,
    };
    fcntl(file, libc::F_OFD_SETLK, lock_type, bytes).map(drop)
}

/// As [`lock`], but a conflict gives `false`.
pub fn try_lock(file: impl AsFd, bytes: Range<i64>, mode: LockMode) -> io::Result<bool> {
    match lock(file, bytes, mode) {
        Err(why) if matches!(Errno::from_io_error(&why), Some(Errno::AGAIN | Errno::ACCESS)) => {
            Ok(false)
        }
        result => result.map(|()| true),
    }
}

/// Polls for an exclusive lock until `timeout` has passed, and says whether it was acquired.
pub fn try_lock_for(file: impl AsFd, bytes: Range<i64>, timeout: Duration) -> io::Result<bool> {
    let start = Instant::now();
    while !try_lock(&file, bytes.clone(), LockMode::Exclusive)? {
        if start.elapsed() >= timeout {
            return Ok(false);
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(true)
}

pub fn unlock(file: impl AsFd, bytes: Range<i64>) {
    // This fails only where the file system has no locks, so there is none to release.
    let _ = fcntl(file, libc::F_OFD_SETLK, libc::F_UNLCK, bytes);
}

/// Whether another description has a lock on any of these bytes.
pub fn is_held(file: impl AsFd, bytes: Range<i64>) -> io::Result<bool> {
    Ok(fcntl(file, libc::F_OFD_GETLK, libc::F_WRLCK, bytes)? != libc::F_UNLCK)
}

/// Sets or tests a lock, and returns the type of lock that the kernel answers with.
fn fcntl(
    file: impl AsFd,
    command: c_int,
    lock_type: c_int,
    bytes: Range<i64>,
) -> io::Result<c_int> {
    let mut lock = libc::flock {
        l_type: lock_type as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start: bytes.start,
        l_len: bytes.end - bytes.start,
        l_pid: 0,
    };
    // SAFETY: both commands take a pointer to this structure.
    match unsafe { libc::fcntl(file.as_fd().as_raw_fd(), command, &mut lock) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(lock.l_type.into()),
    }
}
