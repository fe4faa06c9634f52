//! Locks on the bytes of a file. They belong to an open file description, and die with it.
//!
//! A holder may be stopped for hours, as under a debugger, so nothing here blocks.

use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

/// How long to wait for another process that needs only a moment, before it is taken to be stopped.
pub(crate) const PATIENCE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub(crate) enum Sharing {
    Shared,
    Exclusive,
}

/// Says whether the lock was free.
pub(crate) fn try_lock(file: &File, byte: i64, sharing: Sharing) -> io::Result<bool> {
    let kind = match sharing {
        Sharing::Shared => libc::F_RDLCK,
        Sharing::Exclusive => libc::F_WRLCK,
    };
    match control(file, libc::F_OFD_SETLK, kind, byte..byte + 1) {
        Err(why) if matches!(why.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => Ok(false),
        result => result.map(|_| true),
    }
}

/// Tries for an exclusive lock until `patience` has run out, and says whether it was had.
pub(crate) fn lock_within(file: &File, byte: i64, patience: Duration) -> io::Result<bool> {
    let start = Instant::now();
    while !try_lock(file, byte, Sharing::Exclusive)? {
        if start.elapsed() >= patience {
            return Ok(false);
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(true)
}

pub(crate) fn unlock(file: &File, byte: i64) {
    let _never_had = control(file, libc::F_OFD_SETLK, libc::F_UNLCK, byte..byte + 1);
}

/// Whether another description has a lock on any of these bytes.
pub(crate) fn is_held(file: &File, bytes: Range<i64>) -> io::Result<bool> {
    Ok(control(file, libc::F_OFD_GETLK, libc::F_WRLCK, bytes)? != libc::F_UNLCK)
}

/// Sets or asks about a lock, and returns the kind that was found.
fn control(file: &File, command: c_int, kind: c_int, bytes: Range<i64>) -> io::Result<c_int> {
    let (l_start, l_len) = (bytes.start, bytes.end - bytes.start);
    let mut lock = libc::flock { l_type: kind as i16, l_whence: 0, l_start, l_len, l_pid: 0 };
    // SAFETY: these commands take a pointer to this structure.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &mut lock) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(lock.l_type.into()),
    }
}
