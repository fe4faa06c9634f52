//! Finds the node that this process belongs on.

use std::sync::{Arc, Once};

use zemock_node::{Descriptor, Error, Journal, Member, Name, Node, NodeFile};
use zemock_report::Record;
use zemock_runtime::{Result, error};
use zemock_topology::{Description, Topology};

use crate::fork;

/// The `zemock run` that this process descends from.
pub struct Run {
    pub journal: Journal,
    pub descriptor: Descriptor,
    has_arrived: Once,
}

impl Run {
    pub fn find() -> Option<Self> {
        zemock_node::recover_variables();
        let (file, descriptor) = NodeFile::inherited()?;
        let file = Arc::new(file);
        fork::close_in_children(&file);
        Some(Self { journal: Journal::of(&file).ok()?, descriptor, has_arrived: Once::new() })
    }

    pub fn wants_hardware(&self) -> bool {
        self.journal.file.description().is_ok_and(|description| description.is_hardware())
    }

    /// Tells the command that the program has reached its devices.
    pub fn announce_arrival(&self) {
        self.has_arrived.call_once(|| _ = self.journal.append(&Record::Arrived));
    }
}

/// Joins the node of this `name`, or else the run's, or else one of the process's own.
pub fn join(
    run: Option<&Run>,
    name: Option<&Name>,
    description: &Description,
    topology: &Arc<Topology>,
) -> Result<Member> {
    let inherited =
        run.map(|run| &run.journal.file).filter(|file| name.is_none_or(|name| *name == file.name));
    let private = || Node::create(Name::of_this("process"), description, topology, 1);
    let node = match (inherited.map(|file| Node::open(file, &description.name, topology)), name) {
        // A test driver may give each of its children another topology.
        (Some(Err(Error::OtherCards { .. })) | None, None) => private(),
        (Some(inherited), _) => inherited.and_then(Node::keep),
        (None, Some(name)) => Node::named(name, description, topology),
    };
    let member = node.and_then(|node| node.join()).map_err(|why| error!(Uninitialized, "{why}"))?;
    fork::close_in_children(&member.node().file);
    Ok(member)
}
