//! The journal: an append-only log at the end of a node's file, with a [`Record`] as JSON on each
//! line. Reports are made from it, so it keeps what a process has found even if that is killed.

use std::io;
use std::mem::offset_of;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use zemock_os::FileLimit;
use zemock_report::Record;

use crate::error::Error;
use crate::file::NodeFile;
use crate::state::Header;

#[derive(Clone)]
pub struct Journal {
    pub file: Arc<NodeFile>,
    pub(crate) start: u64,
}

impl NodeFile {
    /// Adds to the journal.
    pub fn append(&self, record: &Record) -> io::Result<()> {
        // The first newline ends the line of a writer that was killed.
        let line = format!("\n{}\n", serde_json::to_string(record)?);
        FileLimit::append(self.get()?, line.as_bytes())
    }
}

impl Journal {
    /// For a process that reports to a run without being on its node.
    pub fn of(file: &Arc<NodeFile>) -> Result<Self, Error> {
        Ok(Self { file: file.clone(), start: file.read_header(offset_of!(Header, journal_start))? })
    }

    pub fn is_in(&self, file: &NodeFile) -> bool {
        self.file.id() == file.id()
    }

    /// Leaves out all that has been written so far.
    pub fn skip_existing(self) -> io::Result<Self> {
        Ok(Self { start: self.file.get()?.metadata()?.len(), ..self })
    }

    pub fn append(&self, record: &Record) -> io::Result<()> {
        self.file.append(record)
    }

    pub fn read(&self) -> io::Result<Vec<Record>> {
        self.clone().take_new()
    }

    /// Reads the records, and leaves them out from now on.
    pub fn take_new(&mut self) -> io::Result<Vec<Record>> {
        let file = self.file.get()?;
        let mut bytes = vec![0; file.metadata()?.len().saturating_sub(self.start) as usize];
        file.read_exact_at(&mut bytes, self.start)?;
        // The last line may be only half written yet.
        bytes.truncate(bytes.iter().rposition(|&byte| byte == b'\n').unwrap_or(0));
        self.start += bytes.len() as u64;
        let lines = bytes.split(|&byte| byte == b'\n');
        Ok(lines.filter_map(|line| serde_json::from_slice(line).ok()).collect())
    }
}
