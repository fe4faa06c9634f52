//! Finds the node that this process belongs on.

use zemock_node::{Error, Journal, Live, Member, Name, NodeFile};
use zemock_report::Record;
use zemock_topology::{Description, Topology};

use super::process;
use crate::error::Result;

/// The `zemock run` that this process descends from.
#[derive(Clone, Copy)]
pub struct Run {
    file: &'static NodeFile,
    pub journal: Journal,
}

impl Run {
    /// Tells the command, if there is one, that the program has reached the library.
    pub fn greet() -> Option<Self> {
        let file = &*Box::leak(Box::new(NodeFile::inherited()?));
        process::close_on_fork(file);
        let journal = Journal::of(file).ok()?;
        let _no_room = journal.append(&Record::Arrived);
        Some(Self { file, journal })
    }
}

/// The name that the user gave the node.
pub fn name() -> Result<Option<Name>> {
    let name = std::env::var_os("ZEMOCK_NODE").filter(|name| !name.is_empty());
    let name = name.map(|name| name.to_string_lossy().parse()).transpose();
    name.map_err(|why| error!(Uninitialized, "ZEMOCK_NODE: {why}"))
}

pub fn join(
    run: Option<Run>,
    name: Option<&Name>,
    description: &Description,
    topology: &'static Topology,
) -> Result<Member> {
    let run = run.filter(|run| name.is_none_or(|name| *name == run.file.name));
    let private = || Live::create(Name::of_this("process"), description, topology, 1);
    let live = match (run.map(|run| Live::open(run.file, &description.name, topology)), name) {
        // A test driver may give each of its children another topology.
        (Some(Err(Error::OtherCards { .. })) | None, None) => private(),
        (Some(inherited), _) => inherited.and_then(Live::keep),
        (None, Some(name)) => Live::named(name, description, topology),
    };
    let member = live.and_then(Live::join).map_err(|why| error!(Uninitialized, "{why}"))?;
    process::close_on_fork(member.live().file);
    Ok(member)
}
