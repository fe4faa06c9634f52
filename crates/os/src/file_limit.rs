//! Respects `ulimit -f`, which holds for memory files too. Whatever grows a file asks here first.

use std::fs::File;
use std::io;

use rustix::process::{Resource, getrlimit};

/// How large a file may be. Growing one further raises SIGXFSZ, which would kill the application.
#[derive(Clone, Copy)]
pub struct FileLimit(pub u64);

impl FileLimit {
    pub fn get() -> Self {
        Self(getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX))
    }

    /// Fails if a file of this size would pass the limit.
    pub fn check(self, size: u64) -> io::Result<()> {
        let refusal = || format!("the file size limit (ulimit -f) is {} bytes", self.0);
        if size <= self.0 { Ok(()) } else { Err(io::Error::other(refusal())) }
    }

    /// Adds to a file that is open for appending, in one write, so that writers do not mix.
    pub fn append(mut file: &File, bytes: &[u8]) -> io::Result<()> {
        /// For others that are writing at this moment, and for the end of a trace.
        const MARGIN: u64 = 64 << 10;
        let limit = Self::get();
        if limit.0 != u64::MAX {
            limit.check(file.metadata()?.len() + bytes.len() as u64 + MARGIN)?;
        }
        io::Write::write_all(&mut file, bytes)
    }
}
