//! Puts the embedded libraries where the dynamic linker can preload them.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, Permissions};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use zemock_config::{cache_folder, folder_named_by};

pub struct Embedded {
    file_name: &'static str,
    bytes: &'static [u8],
}

static DRIVER_AND_HASH: (&[u8], &str) = zemock_embed::cdylib!(zemock);

/// The Level Zero API.
pub static DRIVER: Embedded =
    Embedded { file_name: zemock_preload::protocol::LIBRARY, bytes: DRIVER_AND_HASH.0 };
/// Has the exports of [`DRIVER`], and opens it at the first call.
pub static STUB: Embedded =
    Embedded { file_name: "libzemock-stub.so", bytes: zemock_preload::WITHOUT_SYSFS };
/// Also shows the cards in `/sys` and `/dev`.
pub static STUB_WITH_SYSFS: Embedded =
    Embedded { file_name: "libzemock-sysfs.so", bytes: zemock_preload::WITH_SYSFS };

/// The entries of a value of `LD_PRELOAD`.
pub fn preloads(value: &OsStr) -> impl Iterator<Item = &Path> {
    let entries = value.as_bytes().split(|byte| b" :".contains(byte));
    entries.filter(|entry| !entry.is_empty()).map(|entry| OsStr::from_bytes(entry).as_ref())
}

/// Whether this is one of the libraries, of any build.
pub fn is_ours(path: &Path) -> bool {
    [&DRIVER, &STUB, &STUB_WITH_SYSFS].iter().any(|library| path.ends_with(library.file_name))
}

/// The path of a copy that has just been seen to load, as has [`DRIVER`] beside it.
///
/// This matters because ld.so only warns about a preload that it cannot use, and then runs the program without it.
pub fn install(library: &Embedded) -> Result<PathBuf> {
    let user = zemock_os::process::effective_user();
    let mut failures = String::new();
    for folder in folders(user) {
        let installed = folder_of_this_build(&folder, user).and_then(|folder| {
            install_in(&DRIVER, &folder)?;
            install_in(library, &folder)
        });
        match installed {
            Ok(path) => return Ok(path),
            Err(error) => failures += &format!("\n  {}: {error:#}", folder.display()),
        }
    }
    bail!(
        "no folder can hold the library; set XDG_CACHE_HOME to one that allows writing and executing{failures}"
    )
}

/// The cache comes first: it outlasts a login, and on a cluster all hosts share it.
fn folders(user: u32) -> impl Iterator<Item = PathBuf> {
    let of_login = folder_named_by("XDG_RUNTIME_DIR").map(|folder| folder.join("zemock"));
    let own = [cache_folder(), of_login].into_iter().flatten();
    let shared = folder_named_by("TMPDIR")
        .into_iter()
        .chain(["/tmp", "/var/tmp", "/dev/shm"].map(PathBuf::from));
    own.chain(shared.map(move |folder| folder.join(format!("zemock-{user}"))))
}

fn folder_of_this_build(folder: &Path, user: u32) -> Result<PathBuf> {
    // ld.so splits LD_PRELOAD at spaces and colons, expands `$`, and knows no escape.
    let special = folder.as_os_str().as_bytes().iter().find(|byte| b" :$".contains(byte));
    if let Some(&byte) = special {
        bail!("LD_PRELOAD cannot name a path with {:?} in it", char::from(byte));
    }
    let create = |path: &Path| DirBuilder::new().recursive(true).mode(0o700).create(path);
    create(folder)?;
    let metadata = fs::symlink_metadata(folder)?;
    ensure!(
        metadata.is_dir() && metadata.uid() == user && metadata.mode() & 0o022 == 0,
        "it is not private to this user"
    );
    let own = folder.join([DRIVER_AND_HASH.1, zemock_preload::HASH].concat());
    create(&own)?;
    Ok(own)
}

fn install_in(&Embedded { file_name, bytes }: &Embedded, folder: &Path) -> Result<PathBuf> {
    let path = folder.join(file_name);
    if fs::metadata(&path).is_ok_and(|file| file.len() == bytes.len() as u64) && load(&path).is_ok()
    {
        return Ok(path);
    }
    zemock_os::FileLimit::get().check(bytes.len() as u64)?;
    // Other runs, at this moment or after a power cut, find either no file or all of it.
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().set_permissions(Permissions::from_mode(0o500))?;
    file.as_file().sync_all()?;
    load(file.path())?;
    file.persist(&path)?;
    Ok(path)
}

fn load(path: &Path) -> Result<()> {
    // SAFETY: the file is our own library in a folder that only this user can write, and loading it starts nothing.
    unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) }?;
    Ok(())
}
