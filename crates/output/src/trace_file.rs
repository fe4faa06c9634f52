//! The file of a trace: a JSON array of Chrome's trace events, which any process may add to.
//!
//! The first writer starts the array and the last ends it. Perfetto also reads one that a crash
//! has left open.

use std::io::{self, Write};

use zemock_os::FileLimit;

use crate::error::WriteError;
use crate::shared_file::SharedFile;

const START: &[u8] = b"[\n";
const END: &[u8] = b"{\"ph\":\"M\",\"name\":\"end\",\"pid\":0,\"args\":{}}]\n";

pub struct TraceFile(pub(crate) SharedFile);

impl TraceFile {
    pub(crate) fn start(output: SharedFile) -> Result<Self, WriteError> {
        let started = output.join(|mut file| {
            FileLimit::get().check((START.len() + END.len()) as u64)?;
            file.set_len(0)?;
            file.write_all(START)
        });
        started.map_err(WriteError::at(&output.path))?;
        Ok(Self(output))
    }

    pub fn add(&self, event: &serde_json::Value) -> io::Result<()> {
        FileLimit::append(self.0.get()?, format!("{event},\n").as_bytes())
    }

    pub fn close(&self) -> Result<(), WriteError> {
        self.0.leave(END).map_err(WriteError::at(&self.0.path))
    }
}
