//! Results on disk, a file for each, named by a digest of all that they depend on.
//!
//! A file holds a digest of its contents, the length of the log as a little-endian `u64`, the log
//! and the SPIR-V. It appears by a rename, so processes need no lock, and one that is damaged
//! counts as absent.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use sha2::{Digest as _, Sha256};
use tempfile::NamedTempFile;
use zemock_os::FileLimit;

use crate::Output;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Digest([u8; 32]);

impl Digest {
    pub fn of(parts: &[&[u8]]) -> Self {
        let mut hasher = Sha256::new();
        for part in parts {
            hasher.update(part.len().to_le_bytes());
            hasher.update(part);
        }
        Self(hasher.finalize().into())
    }
}

#[derive(Clone, Copy)]
pub struct Cache<'a>(pub &'a Path);

impl Cache<'_> {
    pub fn load(self, key: Digest) -> Option<Output> {
        let file = fs::read(self.path(key)).ok()?;
        let (digest, contents) = file.split_first_chunk()?;
        let (length, rest) = contents.split_first_chunk()?;
        let (log, spirv) = rest.split_at_checked(usize::from_le_bytes(*length))?;
        (Digest(*digest) == Digest::of(&[contents]))
            .then(|| Output { spirv: spirv.to_vec(), log: String::from_utf8_lossy(log).into() })
    }

    pub fn store(self, key: Digest, Output { spirv, log }: &Output) -> io::Result<()> {
        let contents = [&log.len().to_le_bytes(), log.as_bytes(), spirv].concat();
        let bytes = [&Digest::of(&[&contents]).0, &contents[..]].concat();
        FileLimit::get().check(bytes.len() as u64)?;
        DirBuilder::new().recursive(true).mode(0o700).create(self.0)?;
        let mut file = NamedTempFile::new_in(self.0)?;
        file.write_all(&bytes)?;
        file.persist(self.path(key))?;
        Ok(())
    }

    fn path(self, key: Digest) -> PathBuf {
        self.0.join(key.0.map(|byte| format!("{byte:02x}")).concat())
    }
}
