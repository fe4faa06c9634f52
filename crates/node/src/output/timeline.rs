//! The file of a trace: a JSON array of Chrome's trace events, which any process may add to.
//!
//! The first writer starts the array and the last ends it. Perfetto also reads one that a crash
//! has left open.

use std::io::{self, Write};

use super::{OutputFile, Unwritable};
use crate::FileLimit;

const START: &[u8] = b"[\n";
const END: &[u8] = b"{\"ph\":\"M\",\"name\":\"end\",\"pid\":0,\"args\":{}}]\n";

pub struct Timeline(pub(super) OutputFile);

impl Timeline {
    pub(super) fn start(output: OutputFile) -> Result<Self, Unwritable> {
        let started = output.join(|mut file| {
            FileLimit::get().allow((START.len() + END.len()) as u64)?;
            file.set_len(0)?;
            file.write_all(START)
        });
        started.map_err(Unwritable::at(&output.path))?;
        Ok(Self(output))
    }

    pub fn add(&self, event: &serde_json::Value) -> io::Result<()> {
        FileLimit::append(self.0.get()?, format!("{event},\n").as_bytes())
    }

    pub fn close(&self) -> Result<(), Unwritable> {
        self.0.leave(END).map_err(Unwritable::at(&self.0.path))
    }
}
