//! A list of files, links and device nodes, and writing it to a folder.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use zemock_preload::protocol::NODE_MODE;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    Folder,
    File(Vec<u8>),
    /// Its target, which is relative.
    Link(String),
    /// A character device.
    Node {
        major: u32,
        minor: u32,
    },
}

/// Entries by their absolute paths. A folder comes before what it holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tree(pub BTreeMap<PathBuf, Entry>);

impl Tree {
    pub(crate) fn add(&mut self, path: impl Into<PathBuf>, entry: Entry) {
        let path = path.into();
        for folder in path.ancestors().skip(1).filter(|folder| folder.parent().is_some()) {
            if self.0.insert(folder.into(), Entry::Folder).is_some() {
                break;
            }
        }
        self.0.insert(path, entry);
    }

    /// Files of text, each ended by a newline.
    pub(crate) fn attributes(&mut self, folder: &str, values: &[(&str, &dyn Display)]) {
        for (name, value) in values {
            self.add(format!("{folder}/{name}"), Entry::File(format!("{value}\n").into()));
        }
    }

    /// As in sysfs, the link climbs to a folder that holds the target, and ends in the target's name.
    pub(crate) fn link(&mut self, path: &str, target: &str) {
        let [from, to] = [path, target].map(|path| Vec::from_iter(path.split('/')));
        let (from, above) = (&from[..from.len() - 1], &to[..to.len() - 1]);
        let shared = from.iter().zip(above).take_while(|(one, other)| one == other).count();
        self.add(path, Entry::Link("../".repeat(from.len() - shared) + &to[shared..].join("/")));
    }

    /// The size of the largest file, in bytes.
    pub fn largest_file(&self) -> u64 {
        let size = |entry: &Entry| if let Entry::File(bytes) = entry { bytes.len() } else { 0 };
        self.0.values().map(size).max().unwrap_or(0) as u64
    }

    /// Fills an empty folder. It overwrites nothing.
    pub fn write(&self, root: &Path) -> io::Result<()> {
        for (path, entry) in &self.0 {
            let path = root.join(path.strip_prefix("/").unwrap_or(path));
            // The modes ignore the umask, since a rank may run as another user.
            let mode = Permissions::from_mode;
            match entry {
                Entry::Folder => {
                    fs::create_dir(&path)?;
                    fs::set_permissions(&path, mode(0o755))?;
                }
                Entry::File(bytes) => {
                    let mut file = File::create_new(&path)?;
                    file.write_all(bytes)?;
                    file.set_permissions(mode(0o444))?;
                }
                Entry::Link(target) => symlink(target, &path)?,
                Entry::Node { major, minor } => {
                    let file = File::create_new(&path)?;
                    let number = rustix::fs::makedev(*major, *minor);
                    file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(number))?;
                    file.set_permissions(mode(NODE_MODE))?;
                }
            }
        }
        Ok(())
    }
}
