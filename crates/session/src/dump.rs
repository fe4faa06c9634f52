//! `ZEMOCK_DUMP`: writes the stages of compiling each kernel to a folder of its own.
//!
//! Folders and files are always new ones, so a dump never replaces anything.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use zemock_exec::Dump;
use zemock_os::FileLimit;
use zemock_runtime::{KernelDumps, Result, error, message};
use zemock_topology::glob_matches;

/// Mangled names can be longer than a file's name may be. Their ends differ most.
const MAX_NAME_CHARS: usize = 200;

/// Reads `FOLDER` or `FOLDER:PATTERN`, and makes the folder.
pub fn open(value: &OsStr) -> Result<Arc<dyn KernelDumps>> {
    let bytes = value.as_bytes();
    let (folder, pattern) = match bytes.iter().rposition(|&byte| byte == b':') {
        Some(colon) => (&bytes[..colon], &bytes[colon + 1..]),
        None => (bytes, &b"*"[..]),
    };
    // The program may change its working directory later.
    let folder = std::path::absolute(OsStr::from_bytes(folder))
        .and_then(|folder| fs::create_dir_all(&folder).map(|()| folder))
        .map_err(|why| error!(Uninitialized, "ZEMOCK_DUMP cannot be {value:?}: {why}"))?;
    Ok(Arc::new(DumpFolder { folder, pattern: String::from_utf8_lossy(pattern).into_owned() }))
}

struct DumpFolder {
    folder: PathBuf,
    pattern: String,
}

impl KernelDumps for DumpFolder {
    fn for_kernel(&self, name: &str) -> Option<Arc<dyn Dump>> {
        if !glob_matches(&self.pattern, name) {
            return None;
        }
        let safe = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
        let stem: String = name.chars().map(safe).collect();
        let stem = &stem[stem.len().saturating_sub(MAX_NAME_CHARS)..];
        for number in 0.. {
            let folder = self.folder.join(format!("{stem}.{number}"));
            match fs::create_dir(&folder) {
                Ok(()) => return Some(Arc::new(KernelFolder(folder))),
                Err(why) if why.kind() == ErrorKind::AlreadyExists => {}
                Err(why) => {
                    warn(&folder, &why);
                    break;
                }
            }
        }
        None
    }
}

struct KernelFolder(PathBuf);

impl Dump for KernelFolder {
    fn write(&self, file_name: &str, contents: &[u8]) {
        let path = self.0.join(file_name);
        if let Err(why) =
            File::create_new(&path).and_then(|file| FileLimit::append(&file, contents))
        {
            warn(&path, &why);
        }
    }
}

fn warn(path: &Path, why: &io::Error) {
    message::say(format_args!("cannot write the dump {}: {why}", path.display()));
}
