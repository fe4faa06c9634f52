//! An output that many processes write to, opened as a shell's `>` would open it.
//!
//! A regular file is written in place, so its links, mode and owner stay. What goes to a pipe, a
//! device or a standard stream cannot be taken back, so it is gathered in a *spool*, a file in
//! memory, and sent once at the end.
//!
//! Each writer locks a byte of its own to show that it is there: the first starts the file afresh,
//! and the last ends it.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use zemock_config::InheritedOutput;
use zemock_os::file_lock::{self, LockMode, STALL_TIMEOUT};
use zemock_os::{CheckedFd, FileId, HostTime, InheritedFile, descriptor, memfd, procfs};

/// The byte that a writer locks while it changes the file.
const WRITE_LOCK: Range<i64> = 0..1;
/// The bytes that stand for writers.
const WRITER_LOCKS: Range<i64> = 1..i64::MAX;

pub struct Destination {
    /// Absolute.
    pub path: PathBuf,
    /// The file that an enclosing `zemock run` has opened for this path.
    pub inherited: Option<InheritedFile>,
}

#[derive(Clone, Copy)]
pub enum WriteMode {
    InPlace,
    Append,
}

impl WriteMode {
    fn apply(self, file: &File) -> io::Result<()> {
        match self {
            Self::InPlace => Ok(()),
            Self::Append => descriptor::set_append(file),
        }
    }
}

pub struct SharedFile {
    pub path: PathBuf,
    mode: WriteMode,
    /// The regular file, or the spool.
    file: CheckedFd,
    /// Where the spool goes, if it is this process that sends it.
    stream: Option<CheckedFd>,
    is_sent: AtomicBool,
    pub is_inherited: bool,
    /// This writer's byte among `WRITER_LOCKS`.
    own_lock: Range<i64>,
    /// How long to wait for `WRITE_LOCK`. The mutex also keeps this process's threads apart.
    lock_timeout: Mutex<Duration>,
}

impl SharedFile {
    /// Creates the file if need be, but leaves what it holds.
    pub fn open(destination: &Destination, mode: WriteMode) -> io::Result<Self> {
        let path = &destination.path;
        let (file, stream) = match destination.inherited {
            Some(inherited) => (open_inherited(inherited, path)?, None),
            None => match open_stream(path)? {
                Some(stream) => (memfd::create("zemock-spool")?, Some(CheckedFd::new(stream)?)),
                None => (open_regular(path, true)?.into(), None),
            },
        };
        let file = CheckedFd::new(file)?;
        mode.apply(file.file()?)?;
        // Two writers that read the clock in the same nanosecond differ in their process.
        let unique = HostTime::now().0 << 16 ^ u64::from(std::process::id());
        Ok(Self {
            path: path.into(),
            mode,
            file,
            stream,
            is_sent: false.into(),
            is_inherited: destination.inherited.is_some(),
            own_lock: file_lock::byte(WRITER_LOCKS.start + (unique >> 2) as i64),
            lock_timeout: Mutex::new(STALL_TIMEOUT),
        })
    }

    pub fn get(&self) -> io::Result<&File> {
        self.file.file()
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.file.id() == other.file.id()
    }

    /// Has the program inherit the file. None if there is no `/proc`.
    pub fn pass_to(&self, command: &mut Command) -> io::Result<Option<InheritedOutput>> {
        // The program gets an open file description of its own, so that our locks end with us.
        let reopened = open_regular(&procfs::path_of(self.get()?), false);
        let Some(copy) = procfs::if_present(reopened)? else { return Ok(None) };
        self.mode.apply(&copy)?;
        let file = InheritedFile::pass(&copy, command)?;
        Ok(Some(InheritedOutput { file, path: self.path.clone() }))
    }

    /// Runs `change` while no other writer does. It runs all the same if the file system has no
    /// locks, or if a stopped process keeps the lock; that one is waited for only once.
    pub fn with_lock<T>(&self, change: impl FnOnce(&File) -> io::Result<T>) -> io::Result<T> {
        let (mut timeout, file) = (self.lock_timeout.lock(), self.get()?);
        let has_lock = file_lock::try_lock_for(file, WRITE_LOCK, *timeout).unwrap_or(false);
        *timeout = if has_lock { STALL_TIMEOUT } else { Duration::ZERO };
        let result = change(file);
        file_lock::unlock(file, WRITE_LOCK);
        result
    }

    /// Joins the writers. If there were none, `start` runs first.
    pub fn join(&self, start: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
        self.with_lock(|file| {
            if self.is_only_writer(file) {
                start(file)?;
            }
            // The file system may have no locks.
            let _ = file_lock::try_lock(file, self.own_lock.clone(), LockMode::Exclusive);
            Ok(())
        })
    }

    /// Leaves the writers. The last adds `end` to the file, and a spool is sent with it.
    pub fn leave(&self, end: &[u8]) -> io::Result<()> {
        if self.stream.is_some() {
            return self.send_spool(end);
        }
        self.with_lock(|mut file| {
            file_lock::unlock(file, self.own_lock.clone());
            if self.is_only_writer(file) { file.write_all(end) } else { Ok(()) }
        })
    }

    /// Sends the spool, if there is one and it has not been sent, followed by `end`.
    pub fn send_spool(&self, end: &[u8]) -> io::Result<()> {
        let Some(stream) = &self.stream else { return Ok(()) };
        if self.is_sent.swap(true, Relaxed) {
            return Ok(());
        }
        let mut bytes = self.with_lock(contents)?;
        bytes.extend(end);
        stream.file()?.write_all(&bytes)
    }

    /// Without locks, the file is taken to be the command's alone.
    fn is_only_writer(&self, file: &File) -> bool {
        !file_lock::is_held(file, WRITER_LOCKS).unwrap_or(self.is_inherited)
    }
}

pub fn contents(file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; file.metadata()?.len() as usize];
    file.read_exact_at(&mut bytes, 0)?;
    Ok(bytes)
}

/// None if the path is that of a regular file, or of none yet.
fn open_stream(path: &Path) -> io::Result<Option<OwnedFd>> {
    let Ok(metadata) = fs::metadata(path) else { return Ok(None) };
    // Opened anew, a file behind `/dev/stdout` would have its own offset, and the report and the
    // program's output would overwrite each other.
    for standard in [io::stdout().as_fd(), io::stderr().as_fd()] {
        let Ok(copy) = standard.try_clone_to_owned().map(File::from) else { continue };
        if FileId::of(&copy.metadata()?) == FileId::of(&metadata) {
            return Ok(Some(copy.into()));
        }
    }
    if metadata.is_file() {
        return Ok(None);
    }
    Ok(Some(descriptor::open_device(path)?.into()))
}

/// Reading serves only to share a report, so a file that forbids it is still written.
fn open_regular(path: &Path, may_create: bool) -> io::Result<File> {
    let open = |reads| OpenOptions::new().read(reads).write(true).create(may_create).open(path);
    open(true).or_else(|_| open(false))
}

fn open_inherited(inherited: InheritedFile, path: &Path) -> io::Result<OwnedFd> {
    let by_name = (FileId::at(path) == Some(inherited.id)).then(|| path.to_owned());
    let mut paths = inherited.paths().chain(by_name);
    let opened = paths.find_map(|path| open_regular(&path, false).ok()).map(OwnedFd::from);
    opened
        .or_else(|| inherited.duplicate())
        .ok_or_else(|| io::Error::other("the run's file is out of this process's reach"))
}
