//! A node's file, and the locks on it.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::{Mode, OFlags, SealFlags, fchmod, fcntl_add_seals, fcntl_get_seals, fcntl_setfl};
use rustix::io::Errno;
use rustix::process::geteuid;
use zemock_os::{CheckedFd, FileId};

use crate::lock::{self, PATIENCE, Sharing};
use crate::{Descriptor, Name, Variable};

const PREFIX: &str = "zemock-node:";

/// One description of the file, and so one holder of locks.
pub struct NodeFile {
    file: CheckedFd,
    pub name: Name,
}

/// What the lock on a byte means.
#[derive(Clone, Copy)]
pub(crate) enum Lock {
    /// Shared by all that keep the node running, as opposed to those that only look at it.
    Keeper,
    /// Shared by the `zemock run` commands.
    Command,
    /// Held briefly, to apply a fault rule once.
    Rules,
    /// The right to change that slot. Its process has it, or whoever clears it after that one's death.
    Slot(usize),
    /// Held by the process in that slot alone.
    Alive(usize),
}

/// How far a file has come on its way to being a node. The kernel settles that in one step: a
/// founder seals the file against shrinking, unless a rival has sealed it against more seals.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    Claimed,
    Founded,
    Vetoed,
}

impl Lock {
    fn byte(self) -> i64 {
        match self {
            Self::Keeper => 0,
            Self::Command => 2,
            Self::Rules => 4,
            Self::Slot(index) => 6 + 2 * index as i64,
            Self::Alive(index) => 7 + 2 * index as i64,
        }
    }
}

impl NodeFile {
    /// An empty file, which this process keeps and may make a node of.
    pub(crate) fn claim(name: Name) -> io::Result<Self> {
        let file = zemock_os::memfd(&format!("{PREFIX}{name}"))?;
        // It has no name, so only those who were given a descriptor, or may debug one who was, can
        // get at it. That includes children that have become another user.
        fchmod(&file, Mode::from_raw_mode(0o666))?;
        fcntl_setfl(&file, OFlags::APPEND)?;
        let claim = Self { file: CheckedFd::new(file)?, name };
        claim.try_lock(Lock::Keeper)?;
        Ok(claim)
    }

    /// The node or claim behind a descriptor in `/proc`, if it is one.
    pub(crate) fn open(path: &Path) -> io::Result<Option<Self>> {
        let Some(name) = Self::name_at(path) else { return Ok(None) };
        let file = OpenOptions::new().read(true).append(true).open(path).and_then(CheckedFd::new);
        let Some(file) = if_there(file)? else { return Ok(None) };
        // The number may have gone to another file in between.
        let is_right = Self::name_at(&own_path(file.file()?)).as_ref() == Some(&name);
        Ok(is_right.then_some(Self { file, name }))
    }

    /// The node of the `zemock run` that this process descends from, and the way to it. That also
    /// tells the command from others on the node.
    pub fn inherited() -> Option<(Self, Descriptor)> {
        let descriptor = Descriptor::parse(&Variable::INTERNAL_NODE.text()?)?;
        Some((Self::reach(descriptor)?, descriptor))
    }

    /// Opens a command's node, if it is running.
    pub fn reach(descriptor: Descriptor) -> Option<Self> {
        descriptor.paths().find_map(|path| Self::open(&path).ok()?).filter(Self::is_running)
    }

    fn name_at(path: &Path) -> Option<Name> {
        memfd_name(path)?.strip_prefix(PREFIX)?.parse().ok()
    }

    /// Leads the program and its children to this node. Without `/proc`, nothing can.
    pub fn pass_to(&self, command: &mut Command) -> io::Result<Option<Descriptor>> {
        // They open it anew, each for its own locks, and can do nothing else with this descriptor.
        let path = own_path(self.get()?);
        let handle = if_there(OpenOptions::new().read(true).custom_flags(libc::O_PATH).open(path))?;
        let descriptor = handle.map(|handle| Descriptor::pass(&handle, command)).transpose()?;
        command.envs(descriptor.map(|way| (Variable::INTERNAL_NODE, way.to_string())));
        Ok(descriptor)
    }

    pub(crate) fn id(&self) -> FileId {
        self.file.id()
    }

    pub(crate) fn is_this_users(&self) -> bool {
        self.get().and_then(File::metadata).is_ok_and(|found| found.uid() == geteuid().as_raw())
    }

    pub(crate) fn get(&self) -> io::Result<&File> {
        self.file.file()
    }

    pub(crate) fn stage(&self) -> io::Result<Stage> {
        Ok(match fcntl_get_seals(self.get()?)? {
            seals if seals.contains(SealFlags::SHRINK) => Stage::Founded,
            seals if seals.contains(SealFlags::SEAL) => Stage::Vetoed,
            _ => Stage::Claimed,
        })
    }

    /// Makes the claim a node, unless it has been vetoed.
    pub(crate) fn found(&self) -> io::Result<Stage> {
        self.settle(SealFlags::SHRINK)
    }

    /// Keeps the claim from becoming a node, unless it is one by now.
    pub(crate) fn veto(&self) -> io::Result<Stage> {
        self.settle(SealFlags::SEAL)
    }

    fn settle(&self, seal: SealFlags) -> io::Result<Stage> {
        match fcntl_add_seals(self.get()?, seal) {
            Ok(()) | Err(Errno::PERM) => self.stage(),
            Err(why) => Err(why.into()),
        }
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

    /// Whether it is a node that someone else keeps. When in doubt, it is.
    pub(crate) fn is_running(&self) -> bool {
        self.is_held(Lock::Keeper) && self.stage().ok().is_none_or(|stage| stage == Stage::Founded)
    }

    /// Whether a `zemock run` is waiting on this node.
    pub fn has_command(&self) -> bool {
        self.get().is_ok() && self.is_held(Lock::Command)
    }

    /// Whether another description has the lock. When in doubt, it has.
    pub(crate) fn is_held(&self, lock: Lock) -> bool {
        let byte = lock.byte();
        self.get().and_then(|file| lock::is_held(file, byte..byte + 1)).unwrap_or(true)
    }

    /// Says whether the lock was free, as a shared one always is.
    pub(crate) fn try_lock(&self, lock: Lock) -> io::Result<bool> {
        let is_shared = matches!(lock, Lock::Keeper | Lock::Command);
        let sharing = if is_shared { Sharing::Shared } else { Sharing::Exclusive };
        lock::try_lock(self.get()?, lock.byte(), sharing)
    }

    /// Waits for an exclusive lock, but goes on without it if its holder seems to be stopped.
    pub(crate) fn lock_or_go_on(&self, lock: Lock) -> io::Result<()> {
        lock::lock_within(self.get()?, lock.byte(), PATIENCE).map(drop)
    }

    pub(crate) fn unlock(&self, lock: Lock) {
        if let Ok(file) = self.get() {
            lock::unlock(file, lock.byte());
        }
    }
}

/// Things in `/proc` come and go, but a lack of descriptors must not pass for their absence.
pub(crate) fn if_there<T>(opened: io::Result<T>) -> io::Result<Option<T>> {
    match opened {
        Err(why) if matches!(why.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => Err(why),
        other => Ok(other.ok()),
    }
}

pub(crate) fn own_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// The name of the memfd behind a descriptor in `/proc`, if it is one.
pub(crate) fn memfd_name(path: &Path) -> Option<String> {
    let target = std::fs::read_link(path).ok()?;
    Some(target.to_str()?.strip_prefix("/memfd:")?.trim_end_matches(" (deleted)").to_owned())
}
