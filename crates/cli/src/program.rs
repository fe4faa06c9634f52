//! Finds the file of the program that the user has named, before it is run.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::PathBuf;

use zemock_os::Errno;

/// The file that `exec` would run, or the error that it would give.
pub fn find_executable(name: &OsStr) -> io::Result<PathBuf> {
    which::which_in(name, Some(search_path()), ".").map_err(|_| {
        // The exit status tells a file that cannot be executed from one that is not there.
        let exists = candidates(name).iter().any(|path| path.exists());
        if exists { Errno::ACCESS } else { Errno::NOENT }.into()
    })
}

/// As [`find_executable`], but the file need not be executable.
pub fn find_file(name: &OsStr) -> Option<PathBuf> {
    candidates(name).into_iter().find(|path| path.is_file())
}

fn candidates(name: &OsStr) -> Vec<PathBuf> {
    if name.as_encoded_bytes().contains(&b'/') {
        return vec![name.into()];
    }
    std::env::split_paths(&search_path()).map(|folder| folder.join(name)).collect()
}

/// The default is the C library's.
fn search_path() -> OsString {
    std::env::var_os("PATH").unwrap_or("/bin:/usr/bin".into())
}
