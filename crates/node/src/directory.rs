//! Finds nodes by name. No folder lists them: they are among the descriptors of the user's processes.

use std::os::unix::fs::MetadataExt;
use std::time::Duration;
use std::{fmt, fs, io};

use zemock_topology::draw;

use crate::file::if_there;
use crate::{HostTime, NodeFile};

const MAX_NAME: usize = 200;
/// Enough for hundreds of ranks that start at once, and an end if a rival has been stopped.
const ATTEMPTS: u64 = 200;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name(String);

impl Name {
    /// For a node that the user did not name, as in `run-1234`.
    pub fn of_this(kind: &str) -> Self {
        Self(format!("{kind}-{}", std::process::id()))
    }
}

impl std::str::FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_fit = (1..=MAX_NAME).contains(&text.len())
            && !text.contains(|c: char| c.is_control() || c.is_whitespace());
        let rule = || format!("a node's name has 1 to {MAX_NAME} bytes, and no spaces");
        is_fit.then(|| Self(text.into())).ok_or_else(rule)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

/// This user's nodes, by name.
pub fn running() -> Vec<NodeFile> {
    let mut nodes = scan(|_| true).unwrap_or_default();
    nodes.retain(NodeFile::is_running);
    nodes.sort_by(|one, other| one.name.cmp(&other.name));
    nodes
}

fn scan(is_wanted: impl Fn(&NodeFile) -> bool) -> io::Result<Vec<NodeFile>> {
    let user = rustix::process::geteuid().as_raw();
    let entries =
        |folder| if_there(fs::read_dir(folder)).map(|all| all.into_iter().flatten().flatten());
    let processes = entries("/proc".into())?.filter(|entry| {
        entry.file_name().as_encoded_bytes()[0].is_ascii_digit()
            && entry.metadata().is_ok_and(|found| found.uid() == user)
    });
    let mut nodes: Vec<NodeFile> = Vec::new();
    for process in processes {
        for descriptor in entries(process.path().join("fd"))? {
            let node = NodeFile::open(&descriptor.path())?.filter(&is_wanted);
            nodes.extend(node.filter(|node| !nodes.iter().any(|known| known.is_same(node))));
        }
    }
    Ok(nodes)
}

/// The running node of this name, or else an empty file that alone may become it.
///
/// Each founder makes its file before it looks for others, so of two at least one sees the other,
/// and backs off.
pub(crate) fn find_or_claim(name: &Name) -> io::Result<NodeFile> {
    let is_rival = |node: &NodeFile| {
        // In this order, since a founder keeps its node before it writes to it.
        node.name == *name && (is_empty(node) || node.is_running())
    };
    let mut claim: Option<NodeFile> = None;
    for attempt in 0..ATTEMPTS {
        let rivals =
            scan(|node| is_rival(node) && !claim.as_ref().is_some_and(|own| own.is_same(node)))?;
        let is_alone = rivals.is_empty();
        if let Some(running) = rivals.into_iter().find(NodeFile::is_running) {
            return Ok(running);
        }
        match (claim.take(), is_alone) {
            (Some(own), true) => return Ok(own),
            (None, true) => claim = Some(NodeFile::create(name.clone())?),
            (own, false) => {
                drop(own);
                let pause = draw(HostTime::now().0, attempt) % (1000 * (attempt + 1));
                std::thread::sleep(Duration::from_micros(pause));
            }
        }
    }
    Err(io::Error::other("another process is creating it, and does not finish"))
}

pub(crate) fn is_empty(node: &NodeFile) -> bool {
    node.get().and_then(fs::File::metadata).is_ok_and(|file| file.len() == 0)
}
