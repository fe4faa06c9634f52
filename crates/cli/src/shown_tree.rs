//! Shows the node's cards in `/sys` and `/dev` for as long as the program runs.
//!
//! The tree is in a temporary folder, and a preloaded library redirects paths to it. A keeper process
//! owns the folder: it writes the tree when a process first asks, which most jobs never do, and
//! removes it when this command has ended in any way.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use zemock_config::{Variable, folder_named_by};
use zemock_os::keeper::{self, Keeper};
use zemock_preload::protocol::{FOLDER_PREFIX, MAX_FOLDER, REQUEST, TREE, UNREAD};
use zemock_sysfs::{Host, Tree};
use zemock_topology::Topology;

use crate::console::say;

/// Dropping it removes the tree.
pub struct ShownTree {
    folder: PathBuf,
    /// A descendant that has lost its variables finds the folder by this descriptor.
    _open_folder: File,
    _keeper: Keeper,
}

impl ShownTree {
    /// `name` is the value of `ZEMOCK_TOPOLOGY` that the program gets.
    pub fn start(topology: &Topology, name: &OsStr, command: &mut Command) -> Result<Self> {
        // Its name is not ours, so that it survives a `killall zemock` to do its work.
        let keeper = Keeper::start(c"sysfs-keeper", |socket| keep(topology, &socket))?;
        let mut folder = Vec::new();
        BufReader::new(&keeper.socket).read_until(0, &mut folder)?;
        ensure!(folder.pop() == Some(0), "no temporary folder can be written; set TMPDIR");
        let folder = OsString::from_vec(folder);
        let open_folder = File::open(&folder)?;
        command.env(Variable::INTERNAL_SYSFS, [folder.as_os_str(), name].join(":".as_ref()));
        Ok(Self { folder: folder.into(), _open_folder: open_folder, _keeper: keeper })
    }

    /// Whether any process has been shown an entry of the tree.
    pub fn was_read(&self) -> bool {
        fs::metadata(self.folder.join(UNREAD)).is_ok_and(|file| file.len() == 0)
    }
}

/// The keeper's life. It tells the command the folder's path, ended by a NUL.
fn keep(topology: &Topology, mut command: &UnixStream) {
    let Some((folder, requests)) = places().find_map(|place| Folder::create(&place).ok()) else {
        return;
    };
    let root = folder.path.path();
    let _ = command.write_all(&[root.as_os_str().as_bytes(), b"\0"].concat());
    if let Some(place) = root.parent() {
        remove_abandoned(place);
    }
    if keeper::wait_for_any([command.as_fd(), requests.as_fd()]).is_ok_and(|ready| ready == 1) {
        write_tree(topology, root).unwrap_or_else(say);
        drop(requests);
        let _ = keeper::wait_for_any([command.as_fd()]);
    }
}

/// Memory comes first: on a cluster, `TMPDIR` may be a parallel file system.
fn places() -> impl Iterator<Item = PathBuf> {
    let named = ["TMPDIR", "XDG_RUNTIME_DIR"].into_iter().filter_map(folder_named_by);
    ["/dev/shm".into()].into_iter().chain(named).chain(["/tmp".into(), "/var/tmp".into()])
}

fn write_tree(topology: &Topology, root: &Path) -> Result<()> {
    let write = || {
        let partial = root.join("partial");
        fs::create_dir(&partial)?;
        fs::set_permissions(&partial, Permissions::from_mode(0o755))?;
        Tree::of_cards(topology, &Host::this_machine()).write(&partial)?;
        fs::rename(partial, root.join(TREE))
    };
    write().with_context(|| {
        format!("/sys and /dev show no virtual cards: cannot write to {}", root.display())
    })
}

/// A run's folder. It is locked while its keeper lives, and removed when it is dropped.
struct Folder {
    path: TempDir,
    _lock: File,
}

impl Folder {
    /// Also gives the FIFO by which processes ask for the tree. A rank may be another user's.
    fn create(place: &Path) -> io::Result<(Self, File)> {
        let path =
            tempfile::Builder::new().prefix(FOLDER_PREFIX).tempdir_in(place.canonicalize()?)?;
        let bytes = path.path().as_os_str().as_bytes();
        if bytes.len() > MAX_FOLDER || bytes.contains(&b':') {
            return Err(io::ErrorKind::InvalidFilename.into());
        }
        let lock = File::open(&path)?;
        // Where there are no locks, nobody can take the folder for abandoned either.
        let _ = lock.lock();
        lock.set_permissions(Permissions::from_mode(0o755))?;
        let mut unread = File::create_new(path.path().join(UNREAD))?;
        unread.write_all(b"\n")?;
        let requests = keeper::create_fifo(&path.path().join(REQUEST))?;
        for file in [&unread, &requests] {
            file.set_permissions(Permissions::from_mode(0o666))?;
        }
        Ok((Self { path, _lock: lock }, requests))
    }
}

/// Removes this user's folders whose keepers were killed too, as when a batch system ends a job.
fn remove_abandoned(place: &Path) {
    let is_abandoned = |entry: &fs::DirEntry| {
        let user = zemock_os::process::effective_user();
        entry.file_name().as_bytes().starts_with(FOLDER_PREFIX.as_bytes())
            && entry.metadata().is_ok_and(|folder| folder.is_dir() && folder.uid() == user)
            // A keeper has its lock before it makes the FIFO.
            && fs::metadata(entry.path().join(REQUEST)).is_ok_and(|it| it.file_type().is_fifo())
            && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok())
    };
    for entry in fs::read_dir(place).into_iter().flatten().flatten().filter(is_abandoned) {
        let _ = fs::remove_dir_all(entry.path());
    }
}
