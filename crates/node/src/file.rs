//! A node's memory file: how it is created and reopened, and what the locks on it mean.

use std::fs::{File, OpenOptions, Permissions};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::process::Command;

use zemock_os::file_lock::{self, LockMode, STALL_TIMEOUT};
use zemock_os::memfd::{self, Seals};
use zemock_os::process::effective_user;
use zemock_os::{CheckedFd, FileId, InheritedFile, descriptor, procfs};

use crate::name::NodeName;

/// The memory file is called this, followed by the node's name.
const PREFIX: &str = "zemock-node:";

/// One open file description of the file, and so one holder of locks.
pub struct NodeFile {
    file: CheckedFd,
    pub name: NodeName,
}

/// Each is a lock on one byte of the file.
#[derive(Clone, Copy)]
pub(crate) enum Lock {
    /// Shared by all that keep the node running, as opposed to those that only look at it.
    Reference,
    /// Shared by the `zemock run` commands.
    Command,
    /// Held briefly, to apply a fault rule once.
    Rules,
    /// The right to change that slot. Its process has it, or whoever clears it after that one's death.
    Slot(usize),
    /// Held by the process in that slot alone.
    Alive(usize),
}

/// Whether a candidate file has become a node. The kernel decides that in one step: its creator
/// seals it against shrinking, unless another process has sealed it against more seals.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CreationState {
    Pending,
    Committed,
    Aborted,
}

impl Lock {
    fn bytes(self) -> Range<i64> {
        file_lock::byte(match self {
            Self::Reference => 0,
            Self::Command => 2,
            Self::Rules => 4,
            Self::Slot(index) => 6 + 2 * index as i64,
            Self::Alive(index) => 7 + 2 * index as i64,
        })
    }

    fn mode(self) -> LockMode {
        match self {
            Self::Reference | Self::Command => LockMode::Shared,
            Self::Rules | Self::Slot(_) | Self::Alive(_) => LockMode::Exclusive,
        }
    }
}

impl NodeFile {
    /// An empty file, which this process has a reference to and may commit as a node.
    pub(crate) fn candidate(name: NodeName) -> io::Result<Self> {
        let file = File::from(memfd::create(&format!("{PREFIX}{name}"))?);
        // It is in no folder, so only those who were given a descriptor, or may debug one who was,
        // can get at it. That includes children that have become another user.
        file.set_permissions(Permissions::from_mode(0o666))?;
        descriptor::set_append(&file)?;
        let candidate = Self { file: CheckedFd::new(file)?, name };
        candidate.try_lock(Lock::Reference)?;
        Ok(candidate)
    }

    /// The node or candidate behind a descriptor in `/proc`, if it is one.
    pub(crate) fn open(path: &Path) -> io::Result<Option<Self>> {
        let Some(name) = Self::name_at(path) else { return Ok(None) };
        let file = OpenOptions::new().read(true).append(true).open(path).and_then(CheckedFd::new);
        let Some(file) = procfs::if_present(file)? else { return Ok(None) };
        // The number may have gone to another file in between.
        let is_same = Self::name_at(&procfs::path_of(file.file()?)).as_ref() == Some(&name);
        Ok(is_same.then_some(Self { file, name }))
    }

    /// Opens the node that a `zemock run` has passed on, if it is still running.
    pub fn open_inherited(inherited: InheritedFile) -> Option<Self> {
        inherited.paths().find_map(|path| Self::open(&path).ok()?).filter(Self::is_running)
    }

    fn name_at(path: &Path) -> Option<NodeName> {
        procfs::memfd_name(path)?.strip_prefix(PREFIX)?.parse().ok()
    }

    /// Has the program and its children inherit this node. None if there is no `/proc`.
    pub fn pass_to(&self, command: &mut Command) -> io::Result<Option<InheritedFile>> {
        // They open it anew, each for its own locks, and can do nothing else with this descriptor.
        let handle = procfs::if_present(descriptor::open_path_only(&procfs::path_of(self.get()?)))?;
        handle.map(|handle| InheritedFile::pass(&handle, command)).transpose()
    }

    pub(crate) fn id(&self) -> FileId {
        self.file.id()
    }

    pub(crate) fn is_this_users(&self) -> bool {
        self.get().and_then(File::metadata).is_ok_and(|file| file.uid() == effective_user())
    }

    pub(crate) fn get(&self) -> io::Result<&File> {
        self.file.file()
    }

    pub(crate) fn creation_state(&self) -> io::Result<CreationState> {
        Ok(match memfd::seals(self.get()?)? {
            seals if seals.contains(Seals::SHRINK) => CreationState::Committed,
            seals if seals.contains(Seals::SEAL) => CreationState::Aborted,
            _ => CreationState::Pending,
        })
    }

    /// Makes the candidate a node, unless it has been aborted.
    pub(crate) fn commit(&self) -> io::Result<CreationState> {
        memfd::try_seal(self.get()?, Seals::SHRINK)?;
        self.creation_state()
    }

    /// Keeps the candidate from becoming a node, unless it is one by now.
    pub(crate) fn abort(&self) -> io::Result<CreationState> {
        memfd::try_seal(self.get()?, Seals::SEAL)?;
        self.creation_state()
    }

    /// A forked child must not keep its parent's locks alive. This is async-signal-safe.
    ///
    /// # Safety
    /// The process neither uses nor drops this value again.
    pub unsafe fn close_in_child(&self) {
        // SAFETY: the caller's contract.
        unsafe { self.file.close_in_place() }
    }

    /// Whether it is a node that someone else has a reference to. When in doubt, it is.
    pub(crate) fn is_running(&self) -> bool {
        self.is_held(Lock::Reference)
            && self.creation_state().ok().is_none_or(|state| state == CreationState::Committed)
    }

    /// Whether a `zemock run` is waiting on this node.
    pub fn has_command(&self) -> bool {
        self.get().is_ok() && self.is_held(Lock::Command)
    }

    /// Whether another description has the lock. When in doubt, it has.
    pub(crate) fn is_held(&self, lock: Lock) -> bool {
        self.get().and_then(|file| file_lock::is_held(file, lock.bytes())).unwrap_or(true)
    }

    /// Says whether the lock was free, as a shared one always is.
    pub(crate) fn try_lock(&self, lock: Lock) -> io::Result<bool> {
        file_lock::try_lock(self.get()?, lock.bytes(), lock.mode())
    }

    /// Waits for an exclusive lock, but goes on without it if its holder seems to be stopped.
    pub(crate) fn lock_unless_stalled(&self, lock: Lock) -> io::Result<()> {
        file_lock::try_lock_for(self.get()?, lock.bytes(), STALL_TIMEOUT).map(drop)
    }

    pub(crate) fn unlock(&self, lock: Lock) {
        if let Ok(file) = self.get() {
            file_lock::unlock(file, lock.bytes());
        }
    }
}
