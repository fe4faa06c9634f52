//! The error of every operation on an output file.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
#[error("cannot write {path:?}: {why}")]
pub struct WriteError {
    path: PathBuf,
    why: io::Error,
}

impl WriteError {
    /// For `map_err`.
    pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        |why| Self { path: path.into(), why }
    }
}
