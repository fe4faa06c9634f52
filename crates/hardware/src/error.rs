//! Why the real loader cannot be used.

use std::path::PathBuf;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("the real Level Zero loader cannot be loaded: {0}")]
    Unloadable(String),
    #[error("{0:?} is zemock, and not a real loader; name one with --hardware=PATH")]
    Mock(PathBuf),
    #[error("ZE_ENABLE_ALT_DRIVERS names {0:?}, which would forward to itself; name a copy")]
    Loop(PathBuf),
    #[error("{0:?} has no {1}")]
    Missing(PathBuf, String),
    #[error("the real loader {0:?} found no driver ({1})")]
    NoDriver(PathBuf, &'static str),
    #[error("{0} gave {1}")]
    Call(&'static str, &'static str),
}
