//! The file of a report, which the runs of several nodes may be given at once.
//!
//! Each writer merges its node's report with what the file holds. Once started, the file is whole
//! JSON after every system call, so a writer may be killed between any two.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use zemock_os::FileLimit;
use zemock_report::Report;

use crate::error::WriteError;
use crate::shared_file::{SharedFile, contents};

/// A writer that was stopped for long has lost the lock, and may find the file changed.
const ATTEMPTS: usize = 3;

pub struct ReportFile(pub(crate) SharedFile);

impl ReportFile {
    pub(crate) fn start(output: SharedFile) -> Result<Self, WriteError> {
        let started = output.join(|file| {
            let text = text_of(&Report::new(&[]))?;
            FileLimit::get().check(text.len() as u64)?;
            file.set_len(0)?;
            file.write_all_at(&text, 0)
        });
        started.map_err(WriteError::at(&output.path))?;
        Ok(Self(output))
    }

    /// Whether a command that this process descends from will write the last version.
    pub fn is_inherited(&self) -> bool {
        self.0.is_inherited
    }

    /// `own_report` gives the report of the caller's node.
    pub fn write(&self, own_report: impl Fn() -> io::Result<Report>) -> Result<(), WriteError> {
        self.0.with_lock(|file| merge(file, own_report)).map_err(WriteError::at(&self.0.path))
    }

    /// After the last `write`.
    pub fn close(&self) -> Result<(), WriteError> {
        self.0.send_spool(b"").map_err(WriteError::at(&self.0.path))
    }
}

fn merge(file: &File, own_report: impl Fn() -> io::Result<Report>) -> io::Result<()> {
    let read = || contents(file).unwrap_or_default();
    for attempts_left in (0..ATTEMPTS).rev() {
        let (before, mut report) = (read(), own_report()?);
        if let Some(Ok(earlier)) = serde_json::Deserializer::from_slice(&before).into_iter().next()
        {
            report.add_missing(earlier);
        }
        let text = text_of(&report)?;
        if (attempts_left == 0 || read() == before) && overwrite(file, text)? {
            break;
        }
    }
    Ok(())
}

/// Says whether the text covers the whole file. Spaces stand in for truncation, and make room
/// beforehand, so that a full disk leaves the earlier report whole.
fn overwrite(file: &File, mut text: Vec<u8>) -> io::Result<bool> {
    let size = file.metadata()?.len() as usize;
    text.resize(text.len().max(size), b' ');
    FileLimit::get().check(text.len() as u64)?;
    file.write_all_at(&vec![b' '; text.len() - size], size as u64)?;
    file.write_all_at(&text, 0)?;
    Ok(file.metadata()?.len() == text.len() as u64)
}

fn text_of(report: &Report) -> io::Result<Vec<u8>> {
    Ok((serde_json::to_string_pretty(report)? + "\n").into_bytes())
}
