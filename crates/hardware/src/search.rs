//! Finds the file that the dynamic linker would load for the loader, if zemock did not have its name.

use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use zemock_os::dynamic_linker::Library;

use crate::error::{Error, Result};

pub fn resolve(name: &CStr) -> Result<CString> {
    let file = OsStr::from_bytes(name.to_bytes());
    let mut candidates = client_folders().into_iter().map(|folder| folder.join(file));
    if let Some(path) = candidates.find(|path| path.is_file()) {
        return Ok(CString::new(path.into_os_string().into_vec()).unwrap_or_default());
    }
    // SAFETY: this is the library that the program would load without zemock.
    let loader = unsafe { Library::open_in_new_namespace(name) }.map_err(Error::Unloadable)?;
    Ok(loader.link_map().into_iter().next().unwrap_or_default())
}

/// The RPATH and RUNPATH of the libraries that use Level Zero, and then those of the program.
fn client_folders() -> Vec<PathBuf> {
    let (Some(program), Some(c_library)) = (Library::program(), Library::if_loaded(c"libc.so.6"))
    else {
        return Vec::new();
    };
    let if_client = |path: &CString| {
        // SYCL's adapters open the loader, and others are linked to it.
        let is_adapter = path.to_string_lossy().contains("level_zero");
        Library::if_loaded(path).filter(|library| is_adapter || library.symbol(c"zeInit").is_some())
    };
    let mut clients: Vec<_> = program.link_map().iter().skip(1).filter_map(if_client).collect();
    clients.push(program);
    // A program's RPATH holds for the C library too, and for the usual search.
    let usual = c_library.search_path();
    clients.iter().flat_map(|client| without_common_tail(client.search_path(), &usual)).collect()
}

fn without_common_tail(mut folders: Vec<PathBuf>, other: &[PathBuf]) -> Vec<PathBuf> {
    let common = folders.iter().rev().zip(other.iter().rev()).take_while(|(a, b)| a == b).count();
    folders.truncate(folders.len() - common);
    folders
}
