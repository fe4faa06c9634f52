//! Finds running nodes, and makes sure that processes which start at once create one node per name.
//!
//! No folder lists the nodes: they are found among the descriptors of the user's processes in `/proc`.

use std::ops::ControlFlow::{self, Break, Continue};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};
use std::{fs, io};

use zemock_os::file_lock::STALL_TIMEOUT;
use zemock_os::process::effective_user;
use zemock_os::procfs::if_present;

use crate::MAX_PROCESSES;
use crate::file::{CreationState, Lock, NodeFile};
use crate::name::NodeName;

/// Enough for a full node's processes that start at once.
const ATTEMPTS: usize = 2 * MAX_PROCESSES;

/// This user's nodes, sorted by name.
pub fn running_nodes() -> Vec<NodeFile> {
    let mut nodes: Vec<NodeFile> = Vec::new();
    // If descriptors run out, those found so far are the answer.
    let _ = scan(|node| {
        if node.is_running() && !nodes.iter().any(|known| known.id() == node.id()) {
            nodes.push(node);
        }
        Ok(Continue::<()>(()))
    });
    nodes.sort_by(|one, other| one.name.cmp(&other.name));
    nodes
}

/// Visits this user's nodes and candidates, once for each descriptor of them. A visitor should keep
/// few open, since every other process that scans must then visit those too.
fn scan<T>(mut visit: impl FnMut(NodeFile) -> io::Result<ControlFlow<T>>) -> io::Result<Option<T>> {
    let user = effective_user();
    let entries =
        |folder| if_present(fs::read_dir(folder)).map(|all| all.into_iter().flatten().flatten());
    let processes = entries("/proc".into())?.filter(|entry| {
        entry.file_name().as_encoded_bytes()[0].is_ascii_digit()
            && entry.metadata().is_ok_and(|metadata| metadata.uid() == user)
    });
    for process in processes {
        for descriptor in entries(process.path().join("fd"))? {
            if let Some(node) = NodeFile::open(&descriptor.path())?.filter(NodeFile::is_this_users)
                && let Break(result) = visit(node)?
            {
                return Ok(Some(result));
            }
        }
    }
    Ok(None)
}

/// Why a scan for other files of the same name has ended early.
enum ScanResult {
    /// Another process has created the node, and this one now has a reference to it.
    Running(NodeFile),
    /// The candidate that was waited for has lost to a third.
    Retry,
}

/// Takes a reference to the running node of this name, or else creates it in a file that
/// `initialize` fills.
///
/// This is an election. Each process creates a candidate file before it looks for others, so of two
/// at least one sees the other's, and then withdraws its own or aborts the other. The candidate with
/// the lower inode goes first, and the other process sleeps meanwhile. If that takes too long, the
/// first may be stopped, and its candidate is aborted after all.
pub(crate) fn open_or_create(
    name: &NodeName,
    initialize: impl Fn(&NodeFile) -> io::Result<()>,
) -> io::Result<NodeFile> {
    let mut candidate = None::<NodeFile>;
    let mut timeout = STALL_TIMEOUT;
    for _ in 0..ATTEMPTS {
        let mut has_waited = false;
        let result = scan(|other| {
            let own_inode = candidate.as_ref().map(|own| own.id().inode);
            if other.name != *name || own_inode == Some(other.id().inode) {
                return Ok(Continue(()));
            }
            let goes_first = own_inode.is_none_or(|own| other.id().inode < own);
            if goes_first && !has_waited && is_pending(&other) {
                (candidate, has_waited) = (None, true);
                if !is_decided_within(&other, timeout) {
                    // It may only have been slow, among hundreds of ranks. The next one gets longer.
                    timeout *= 2;
                } else if !other.is_running() {
                    return Ok(Break(ScanResult::Retry));
                }
            }
            // The lock comes before the last look, so that a node that has ended is not brought back.
            let is_the_node = other.is_held(Lock::Reference)
                && other.abort()? == CreationState::Committed
                && other.try_lock(Lock::Reference)?
                && other.is_running();
            Ok(if is_the_node { Break(ScanResult::Running(other)) } else { Continue(()) })
        })?;
        match (result, candidate.take()) {
            (Some(ScanResult::Running(node)), _) => return Ok(node),
            (Some(ScanResult::Retry), _) => {}
            (None, None) => candidate = Some(NodeFile::candidate(name.clone())?),
            (None, Some(own)) => {
                initialize(&own)?;
                if own.commit()? == CreationState::Committed {
                    return Ok(own);
                }
            }
        }
    }
    Err(io::Error::other("too many processes are creating it at once"))
}

fn is_pending(candidate: &NodeFile) -> bool {
    candidate.is_held(Lock::Reference)
        && candidate.creation_state().is_ok_and(|state| state == CreationState::Pending)
}

fn is_decided_within(candidate: &NodeFile, timeout: Duration) -> bool {
    let start = Instant::now();
    while is_pending(candidate) && start.elapsed() < timeout {
        std::thread::sleep(Duration::from_millis(1) + start.elapsed() / 4);
    }
    !is_pending(candidate)
}
