//! Tells `zemock run` whether any process that it started reached the library.

use std::ffi::OsString;
use std::fs::{File, OpenOptions};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

/// Internal: the command sets it and the library reads it.
const VARIABLE: &str = "ZEMOCK_INTERNAL_ATTENDANCE";
const MAGIC: &[u8; 16] = b"zemock attend 1\n";

/// A file with no name, so nothing is left behind however the command ends. Children open it
/// through `/proc`, which works even after they close their inherited descriptors.
pub struct Attendance(File);

impl Attendance {
    pub fn new() -> io::Result<Self> {
        let file = File::from(rustix::fs::memfd_create("zemock", rustix::fs::MemfdFlags::CLOEXEC)?);
        file.write_all_at(MAGIC, 0)?;
        Ok(Self(file))
    }

    /// What the children need in their environment.
    pub fn variable(&self) -> (&'static str, OsString) {
        (VARIABLE, format!("/proc/{}/fd/{}", std::process::id(), self.0.as_raw_fd()).into())
    }

    pub fn anyone_came(&self) -> bool {
        self.0.metadata().is_ok_and(|file| file.len() > MAGIC.len() as u64)
    }

    /// Called by the library. The command may be gone, which is no concern of the program's.
    pub fn sign() {
        let _ = std::env::var_os(VARIABLE).map(sign_at);
    }
}

fn sign_at(path: OsString) -> io::Result<()> {
    // Process ids are reused, so the path may by now lead to someone else's file.
    if std::fs::metadata(&path)?.is_file() {
        let mut file = OpenOptions::new().read(true).write(true).open(path)?;
        let mut magic = [0; MAGIC.len()];
        file.read_exact(&mut magic)?;
        if &magic == MAGIC {
            file.write_all_at(b"!", MAGIC.len() as u64)?;
        }
    }
    Ok(())
}
