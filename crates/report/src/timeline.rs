//! The file of a trace: a JSON array of Chrome's trace events, which any process may add to.
//!
//! Writers share a lock on it. The first starts the array and the last ends it. Perfetto also
//! reads one that a crash has left open.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::Path;

pub struct Timeline(File);

impl Timeline {
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut file = OpenOptions::new().append(true).create(true).open(path)?;
        if file.try_lock().is_ok() {
            file.set_len(0)?;
            file.write_all(b"[\n")?;
        }
        file.lock_shared()?;
        Ok(Self(file))
    }

    /// Each event goes here in one write, followed by a comma.
    pub fn file(&self) -> &File {
        &self.0
    }

    pub fn close(&self) -> io::Result<()> {
        self.0.unlock()?;
        if self.0.try_lock().is_ok() {
            (&self.0).write_all(b"{\"ph\":\"M\",\"name\":\"end\",\"pid\":0,\"args\":{}}]\n")?;
        }
        Ok(())
    }
}
