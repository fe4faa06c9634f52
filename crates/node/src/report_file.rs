//! The file of a report, which the runs of several nodes may be given at once.
//!
//! It is replaced in one step, so that a reader or a crash never meets half of it. So the locks are
//! on its folder: a shared one on a byte that stands for its name, and the whole while it changes.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use zemock_report::Report;

use crate::FileLimit;
use crate::file::control;
use crate::live::hash;

const PATIENCE: Duration = Duration::from_secs(2);

pub struct ReportFile {
    path: PathBuf,
    _presence: File,
}

impl ReportFile {
    /// The first to come starts it afresh.
    pub fn open(path: &Path) -> io::Result<Self> {
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        if path.exists() && !path.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let (_turn, presence) = (take_turn(&path)?, File::open(folder(&path))?);
        let byte = (hash(&path.file_name()) >> 2) as i64;
        let others = control(&presence, libc::F_OFD_GETLK, libc::F_WRLCK, byte);
        if !others.is_ok_and(|kind| kind == libc::F_RDLCK) {
            replace(&path, &Report::new(&[], []))?;
        }
        let _unsupported = control(&presence, libc::F_OFD_SETLK, libc::F_RDLCK, byte);
        Ok(Self { path, _presence: presence })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// `own` gives the report of the caller's node.
    pub fn write(&self, own: impl FnOnce() -> io::Result<Report>) -> io::Result<()> {
        let (_turn, mut report) = (take_turn(&self.path)?, own()?);
        if let Ok(earlier) = serde_json::from_slice(&fs::read(&self.path).unwrap_or_default()) {
            report.keep_strangers(earlier);
        }
        replace(&self.path, &report)
    }
}

fn folder(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// The report is written even if the file system has no locks, or someone else keeps this one.
fn take_turn(path: &Path) -> io::Result<File> {
    let (folder, start) = (File::open(folder(path))?, Instant::now());
    while matches!(folder.try_lock(), Err(TryLockError::WouldBlock)) && start.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(folder)
}

fn replace(path: &Path, report: &Report) -> io::Result<()> {
    let text = serde_json::to_string_pretty(report)? + "\n";
    FileLimit::get().allow(text.len() as u64)?;
    let mut builder = tempfile::Builder::new();
    let mut file = builder.permissions(Permissions::from_mode(0o666)).tempfile_in(folder(path))?;
    file.write_all(text.as_bytes())?;
    Ok(file.persist(path).map(drop)?)
}
