//! A node's file, and the locks on it.

use std::ffi::{OsString, c_int};
use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{MemfdFlags, Mode, OFlags, fchmod, fcntl_setfl, memfd_create};
use rustix::process::geteuid;

use crate::{Name, Variable};

const PREFIX: &str = "zemock-node:";

/// One description of the file, and so one holder of locks.
pub struct NodeFile {
    file: File,
    identity: (u64, u64),
    pub name: Name,
}

/// What the lock on a byte means.
#[derive(Clone, Copy)]
pub(crate) enum Lock {
    /// Shared by all that keep the node running, as opposed to those that only look at it.
    Keeper,
    /// Shared by the `zemock run` commands.
    Command,
    /// Held briefly, to change who is on the node.
    Roster,
    /// Held by the process in that slot.
    Slot(usize),
}

impl NodeFile {
    pub(crate) fn create(name: Name) -> io::Result<Self> {
        let file = File::from(memfd_create(format!("{PREFIX}{name}"), MemfdFlags::CLOEXEC)?);
        fchmod(&file, Mode::RUSR | Mode::WUSR)?;
        fcntl_setfl(&file, OFlags::APPEND)?;
        Self::new(file, name)
    }

    /// The node behind a descriptor in `/proc`, if it is a node and this user's.
    pub(crate) fn open(path: &Path) -> io::Result<Option<Self>> {
        let Some(name) = Self::name_at(path) else { return Ok(None) };
        let file = if_there(OpenOptions::new().read(true).append(true).open(path))?;
        Ok(file.and_then(|file| Self::confirm(file, name)))
    }

    fn confirm(file: File, name: Name) -> Option<Self> {
        // The number may have gone to another file in between.
        let is_right = Self::name_at(&own_path(file.as_raw_fd()))? == name
            && file.metadata().ok()?.uid() == geteuid().as_raw();
        is_right.then(|| Self::new(file, name).ok())?
    }

    /// The node of the `zemock run` that this process descends from.
    pub fn inherited() -> Option<Self> {
        Self::open(Variable::INTERNAL_NODE.get()?.as_ref()).ok()?.filter(Self::is_running)
    }

    fn new(file: File, name: Name) -> io::Result<Self> {
        let found = file.metadata()?;
        Ok(Self { file, identity: (found.dev(), found.ino()), name })
    }

    fn name_at(path: &Path) -> Option<Name> {
        let target = std::fs::read_link(path).ok()?;
        let name = target.to_str()?.strip_prefix("/memfd:")?.strip_prefix(PREFIX)?;
        name.trim_end_matches(" (deleted)").parse().ok()
    }

    /// Children open this, which works even after they close the descriptors that they inherit.
    pub fn path_for_children(&self) -> OsString {
        format!("/proc/{}/fd/{}", std::process::id(), self.file.as_raw_fd()).into()
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.identity == other.identity
    }

    /// An application may close our descriptor, and then get its number for a file of its own.
    pub(crate) fn get(&self) -> io::Result<&File> {
        let found = self.file.metadata()?;
        let is_ours = (found.dev(), found.ino()) == self.identity;
        is_ours.then_some(&self.file).ok_or(io::Error::from_raw_os_error(libc::EBADF))
    }

    /// A forked child must not keep its parent's locks alive. This is async-signal-safe.
    ///
    /// # Safety
    /// The process neither uses nor drops this value again.
    pub unsafe fn close_in_child(&self) {
        if let Ok(file) = self.get() {
            // SAFETY: the caller's contract.
            unsafe { libc::close(file.as_raw_fd()) };
        }
    }

    pub(crate) fn is_running(&self) -> bool {
        self.is_held(Lock::Keeper)
    }

    /// Whether another description has the lock. When in doubt, it has.
    pub(crate) fn is_held(&self, lock: Lock) -> bool {
        !matches!(self.control(libc::F_OFD_GETLK, libc::F_WRLCK, lock), Ok(libc::F_UNLCK))
    }

    pub(crate) fn lock(&self, lock: Lock) -> io::Result<()> {
        let is_shared = matches!(lock, Lock::Keeper | Lock::Command);
        let kind = if is_shared { libc::F_RDLCK } else { libc::F_WRLCK };
        loop {
            match self.control(libc::F_OFD_SETLKW, kind, lock) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => return result.map(drop),
            }
        }
    }

    pub(crate) fn unlock(&self, lock: Lock) {
        let _closed = self.control(libc::F_OFD_SETLK, libc::F_UNLCK, lock);
    }

    fn control(&self, command: c_int, kind: c_int, lock: Lock) -> io::Result<c_int> {
        let byte = match lock {
            Lock::Keeper => 0,
            Lock::Command => 2,
            Lock::Roster => 4,
            Lock::Slot(index) => 6 + index as i64,
        };
        control(self.get()?, command, kind, byte)
    }
}

/// Sets or asks about a lock on one byte, and returns the kind that was found.
pub(crate) fn control(file: &File, command: c_int, kind: c_int, byte: i64) -> io::Result<c_int> {
    let mut lock =
        libc::flock { l_type: kind as i16, l_whence: 0, l_start: byte, l_len: 1, l_pid: 0 };
    // SAFETY: these commands take a pointer to this structure.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &mut lock) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(lock.l_type.into()),
    }
}

/// Things in `/proc` come and go, but a lack of descriptors must not pass for their absence.
pub(crate) fn if_there<T>(opened: io::Result<T>) -> io::Result<Option<T>> {
    match opened {
        Err(why) if matches!(why.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => Err(why),
        other => Ok(other.ok()),
    }
}

fn own_path(descriptor: RawFd) -> PathBuf {
    format!("/proc/self/fd/{descriptor}").into()
}
