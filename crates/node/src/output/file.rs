//! An output that many processes write to, opened as a shell's `>` would open it.
//!
//! A regular file is written in place, so its links, mode and owner stay. What goes to a pipe, a
//! device or a standard stream cannot be taken back, so it is gathered in a *spool*, a file in
//! memory, and sent once at the end.
//!
//! Each writer locks a byte of its own to show that it is there: the first starts the file afresh,
//! and the last ends it.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::fs::{OFlags, fcntl_setfl};
use zemock_os::{CheckedFd, FileId};

use crate::file::{if_there, own_path};
use crate::lock::{self, PATIENCE, Sharing};
use crate::{Descriptor, HostTime, Variable};

/// The byte that a writer locks while it changes the file. All others stand for writers.
const TURN: i64 = 0;

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Report,
    Trace,
}

impl Kind {
    /// It holds a descriptor, a space, and the path that the command was given.
    fn variable(self) -> Variable {
        match self {
            Self::Report => Variable::INTERNAL_REPORT,
            Self::Trace => Variable::INTERNAL_TRACE,
        }
    }

    /// The file that the command has opened for this path, which here may mean another or none.
    pub(super) fn inherited(self, path: &Path) -> Option<Descriptor> {
        let value = self.variable().get()?;
        let descriptor = value.as_bytes().strip_suffix(path.as_os_str().as_bytes())?;
        Descriptor::parse(OsStr::from_bytes(descriptor.strip_suffix(b" ")?).to_str()?)
    }

    fn set_mode(self, file: &File) -> io::Result<()> {
        match self {
            Self::Report => Ok(()),
            Self::Trace => Ok(fcntl_setfl(file, OFlags::APPEND)?),
        }
    }
}

pub(super) struct OutputFile {
    pub path: PathBuf,
    kind: Kind,
    /// The regular file, or the spool.
    file: CheckedFd,
    /// Where the spool goes, if it is this process that sends it.
    stream: Option<CheckedFd>,
    is_sent: AtomicBool,
    pub is_inherited: bool,
    own_byte: i64,
    /// How long to wait for a turn. Its lock also keeps this process's threads apart.
    patience: Mutex<Duration>,
}

impl OutputFile {
    /// Creates the file if need be, but leaves what it holds.
    pub fn open(kind: Kind, path: &Path) -> io::Result<Self> {
        let inherited = kind.inherited(path);
        let (file, stream) = match inherited {
            Some(descriptor) => (reach(descriptor, path)?, None),
            None => match open_stream(path)? {
                Some(stream) => (zemock_os::memfd("zemock-spool")?, Some(CheckedFd::new(stream)?)),
                None => (open_regular(path, true)?.into(), None),
            },
        };
        let file = CheckedFd::new(file)?;
        kind.set_mode(file.file()?)?;
        Ok(Self {
            path: path.into(),
            kind,
            file,
            stream,
            is_sent: false.into(),
            is_inherited: inherited.is_some(),
            // Two that read the clock in the same nanosecond differ in their process.
            own_byte: TURN
                + 1
                + ((HostTime::now().0 << 16 ^ u64::from(std::process::id())) >> 2) as i64,
            patience: Mutex::new(PATIENCE),
        })
    }

    pub fn get(&self) -> io::Result<&File> {
        self.file.file()
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.file.id() == other.file.id()
    }

    pub fn has_stream(&self) -> bool {
        self.stream.is_some()
    }

    pub fn pass_to(&self, command: &mut Command) -> io::Result<()> {
        // A description of its own, so that this process's locks end with it.
        let Some(copy) = if_there(open_regular(&own_path(self.get()?), false))? else {
            return Ok(());
        };
        self.kind.set_mode(&copy)?;
        let mut value = OsString::from(format!("{} ", Descriptor::pass(&copy, command)?));
        value.push(&self.path);
        command.env(self.kind.variable(), value);
        Ok(())
    }

    /// Runs `change` while no other writer does. It runs all the same if the file system has no
    /// locks, or if a stopped process keeps the turn; that one is waited for only once.
    pub fn in_turn<T>(&self, change: impl FnOnce(&File) -> io::Result<T>) -> io::Result<T> {
        let (mut patience, file) = (self.patience.lock(), self.get()?);
        let has_turn = lock::lock_within(file, TURN, *patience).unwrap_or(false);
        *patience = if has_turn { PATIENCE } else { Duration::ZERO };
        let result = change(file);
        lock::unlock(file, TURN);
        result
    }

    /// Joins the writers. If there were none, `start` runs first.
    pub fn join(&self, start: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
        self.in_turn(|file| {
            if self.is_alone(file) {
                start(file)?;
            }
            let _no_locks = lock::try_lock(file, self.own_byte, Sharing::Exclusive);
            Ok(())
        })
    }

    /// Leaves the writers. The last adds `end` to the file, and a spool is sent with it.
    pub fn leave(&self, end: &[u8]) -> io::Result<()> {
        if self.has_stream() {
            return self.send(end);
        }
        self.in_turn(|mut file| {
            lock::unlock(file, self.own_byte);
            if self.is_alone(file) { file.write_all(end) } else { Ok(()) }
        })
    }

    /// Sends the spool, if there is one and it has not been sent, followed by `end`.
    pub fn send(&self, end: &[u8]) -> io::Result<()> {
        let Some(stream) = &self.stream else { return Ok(()) };
        if self.is_sent.swap(true, Relaxed) {
            return Ok(());
        }
        let mut bytes = self.in_turn(contents)?;
        bytes.extend(end);
        stream.file()?.write_all(&bytes)
    }

    /// Without locks, the file is taken to be the command's alone.
    fn is_alone(&self, file: &File) -> bool {
        !lock::is_held(file, TURN + 1..i64::MAX).unwrap_or(self.is_inherited)
    }
}

pub(super) fn contents(file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; file.metadata()?.len() as usize];
    file.read_exact_at(&mut bytes, 0)?;
    Ok(bytes)
}

/// None if the path is that of a regular file, or of none yet.
fn open_stream(path: &Path) -> io::Result<Option<OwnedFd>> {
    let Ok(found) = fs::metadata(path) else { return Ok(None) };
    // Opened anew, a file behind `/dev/stdout` would have its own offset, and the report and the
    // program's output would overwrite each other.
    for standard in [io::stdout().as_fd(), io::stderr().as_fd()] {
        let Ok(copy) = standard.try_clone_to_owned().map(File::from) else { continue };
        if FileId::of(&copy.metadata()?) == FileId::of(&found) {
            return Ok(Some(copy.into()));
        }
    }
    if found.is_file() {
        return Ok(None);
    }
    Ok(Some(OpenOptions::new().write(true).custom_flags(libc::O_NOCTTY).open(path)?.into()))
}

/// Reading serves only to share a report, so a file that forbids it is still written.
fn open_regular(path: &Path, may_create: bool) -> io::Result<File> {
    let open = |reads| OpenOptions::new().read(reads).write(true).create(may_create).open(path);
    open(true).or_else(|_| open(false))
}

fn reach(descriptor: Descriptor, path: &Path) -> io::Result<OwnedFd> {
    let by_name = (FileId::at(path) == Some(descriptor.id)).then(|| path.to_owned());
    let mut paths = descriptor.paths().chain(by_name);
    let opened = paths.find_map(|path| open_regular(&path, false).ok()).map(OwnedFd::from);
    opened
        .or_else(|| descriptor.duplicate())
        .ok_or_else(|| io::Error::other("the run's file is out of this process's reach"))
}
