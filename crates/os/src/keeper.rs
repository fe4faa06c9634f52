//! A process that outlives the command, to clean up after it.
//!
//! No handler runs on SIGKILL, so whatever has a name in a folder needs another process to remove
//! it. A keeper is that process. It has a session of its own, which a signal to the command's process
//! group does not reach, and learns of the command's end when the socket between them closes.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::net::Shutdown;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use rustix::fs::{CWD, Mode, mkfifoat};

use crate::signal::SignalSet;

/// Dropping it has the keeper clean up, and waits for that.
pub struct Keeper {
    pub socket: UnixStream,
    pid: libc::pid_t,
}

impl Keeper {
    /// Runs `body` in a fork of this process, with the other end of the socket and standard error
    /// as its only files. `name` is what `ps` shows and `killall` matches.
    ///
    /// The caller has one thread.
    pub fn start(name: &CStr, body: impl FnOnce(UnixStream)) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        // SAFETY: with one thread, the child may do anything. It never returns, so the values whose
        // descriptors it closes are never dropped.
        unsafe {
            match libc::fork() {
                -1 => Err(io::Error::last_os_error()),
                0 => {
                    libc::setsid();
                    SignalSet::all_except(&[]).block();
                    libc::prctl(libc::PR_SET_NAME, name.as_ptr());
                    let open = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
                    let open =
                        Vec::from_iter(open.filter_map(|it| it.file_name().to_str()?.parse().ok()));
                    for fd in open.into_iter().chain([socket.as_raw_fd()]) {
                        if fd != libc::STDERR_FILENO && fd != theirs.as_raw_fd() {
                            libc::close(fd);
                        }
                    }
                    let _ = catch_unwind(AssertUnwindSafe(|| body(theirs)));
                    libc::_exit(0)
                }
                pid => Ok(Self { socket, pid }),
            }
        }
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Both);
        // SAFETY: the keeper is this process's child, and no status is asked for.
        unsafe { libc::waitpid(self.pid, std::ptr::null_mut(), 0) };
    }
}

/// Waits until one of the files can be read or has lost its writer, and gives the index of the first.
pub fn wait_for_any<const N: usize>(files: [BorrowedFd; N]) -> io::Result<usize> {
    let mut files =
        files.map(|file| libc::pollfd { fd: file.as_raw_fd(), events: libc::POLLIN, revents: 0 });
    // SAFETY: the array has this length.
    unsafe { libc::poll(files.as_mut_ptr(), N as libc::nfds_t, -1) };
    files.iter().position(|file| file.revents != 0).ok_or_else(io::Error::last_os_error)
}

/// Makes a FIFO, and opens it at both ends, so that it is ready only when it holds data.
pub fn create_fifo(path: &Path) -> io::Result<File> {
    mkfifoat(CWD, path, Mode::RUSR | Mode::WUSR)?;
    File::options().read(true).write(true).open(path)
}
