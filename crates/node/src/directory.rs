//! Finds nodes by name. No folder lists them: they are among the descriptors of the user's processes.

use std::ops::ControlFlow::{self, Break, Continue};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};
use std::{fmt, fs, io};

use crate::file::{Lock, Stage, if_there};
use crate::lock::PATIENCE;
use crate::{MAX_PROCESSES, NodeFile};

const MAX_NAME: usize = 200;
/// Enough for a full node's processes that start at once.
const ATTEMPTS: usize = 2 * MAX_PROCESSES;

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
    let mut nodes: Vec<NodeFile> = Vec::new();
    let _short_of_descriptors = scan(|node| {
        if node.is_running() && !nodes.iter().any(|known| known.id() == node.id()) {
            nodes.push(node);
        }
        Ok(Continue::<()>(()))
    });
    nodes.sort_by(|one, other| one.name.cmp(&other.name));
    nodes
}

/// Visits this user's nodes and claims, once for each descriptor of them. A visitor should keep
/// few open, since every other process that scans must then visit those too.
fn scan<T>(mut visit: impl FnMut(NodeFile) -> io::Result<ControlFlow<T>>) -> io::Result<Option<T>> {
    let user = rustix::process::geteuid().as_raw();
    let entries =
        |folder| if_there(fs::read_dir(folder)).map(|all| all.into_iter().flatten().flatten());
    let processes = entries("/proc".into())?.filter(|entry| {
        entry.file_name().as_encoded_bytes()[0].is_ascii_digit()
            && entry.metadata().is_ok_and(|found| found.uid() == user)
    });
    for process in processes {
        for descriptor in entries(process.path().join("fd"))? {
            if let Some(node) = NodeFile::open(&descriptor.path())?.filter(NodeFile::is_this_users)
                && let Break(found) = visit(node)?
            {
                return Ok(Some(found));
            }
        }
    }
    Ok(None)
}

/// Why a founder has stopped looking for rivals.
enum Rival {
    /// It has founded the node, which this process now keeps too.
    Won(NodeFile),
    /// It was waited for, but has lost to a third.
    Lost,
}

/// Keeps the running node of this name, or else founds it in a file that `prepare` fills.
///
/// Each founder makes its claim before it looks for others, so of two at least one sees the other,
/// and then withdraws or vetoes it. The claim with the lower inode goes first, and the other founder
/// sleeps meanwhile. If that takes too long, its process may be stopped, and it is vetoed after all.
pub(crate) fn find_or_found(
    name: &Name,
    prepare: impl Fn(&NodeFile) -> io::Result<()>,
) -> io::Result<NodeFile> {
    let (mut claim, mut patience) = (None::<NodeFile>, PATIENCE);
    for _ in 0..ATTEMPTS {
        let mut has_waited = false;
        let rival = scan(|rival| {
            let own_inode = claim.as_ref().map(|own| own.id().inode);
            if rival.name != *name || own_inode == Some(rival.id().inode) {
                return Ok(Continue(()));
            }
            let goes_first = own_inode.is_none_or(|own| rival.id().inode < own);
            if goes_first && !has_waited && is_pending(&rival) {
                (claim, has_waited) = (None, true);
                if !is_settled_within(&rival, patience) {
                    // It may only have been slow, among hundreds of ranks. The next one gets longer.
                    patience *= 2;
                } else if !rival.is_running() {
                    return Ok(Break(Rival::Lost));
                }
            }
            // The lock comes before the last look, so that a node that has ended is not brought back.
            let has_won = rival.is_held(Lock::Keeper)
                && rival.veto()? == Stage::Founded
                && rival.try_lock(Lock::Keeper)?
                && rival.is_running();
            Ok(if has_won { Break(Rival::Won(rival)) } else { Continue(()) })
        })?;
        match (rival, claim.take()) {
            (Some(Rival::Won(node)), _) => return Ok(node),
            (Some(Rival::Lost), _) => {}
            (None, None) => claim = Some(NodeFile::claim(name.clone())?),
            (None, Some(own)) => {
                prepare(&own)?;
                if own.found()? == Stage::Founded {
                    return Ok(own);
                }
            }
        }
    }
    Err(io::Error::other("too many processes are creating it at once"))
}

fn is_pending(claim: &NodeFile) -> bool {
    claim.is_held(Lock::Keeper) && claim.stage().is_ok_and(|stage| stage == Stage::Claimed)
}

fn is_settled_within(claim: &NodeFile, patience: Duration) -> bool {
    let start = Instant::now();
    while is_pending(claim) && start.elapsed() < patience {
        std::thread::sleep(Duration::from_millis(1) + start.elapsed() / 4);
    }
    !is_pending(claim)
}
