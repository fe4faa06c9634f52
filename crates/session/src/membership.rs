//! Finds the `zemock run` that this process descends from, and joins the node that it belongs on.

use std::sync::{Arc, Once};

use zemock_config::Variables;
use zemock_node::{Error, Journal, Member, Node, NodeFile, NodeName};
use zemock_os::InheritedFile;
use zemock_report::Record;
use zemock_runtime::{Result, error};
use zemock_topology::{Description, Topology};

use crate::fork;

/// The `zemock run` that this process descends from.
pub struct Run {
    pub journal: Journal,
    /// Where its node is found. This also tells the run from others on the same node.
    pub node: InheritedFile,
    is_init_recorded: Once,
}

impl Run {
    pub fn find(variables: &Variables) -> Option<Self> {
        let node = variables.run_node()?;
        let file = Arc::new(NodeFile::open_inherited(node)?);
        fork::close_in_children(&file);
        Some(Self { journal: Journal::of(&file).ok()?, node, is_init_recorded: Once::new() })
    }

    pub fn wants_hardware(&self) -> bool {
        self.journal.file.description().is_ok_and(|description| description.is_hardware())
    }

    /// Tells the command that the program has reached its devices.
    pub fn record_init(&self) {
        self.is_init_recorded.call_once(|| _ = self.journal.append(&Record::Initialized));
    }
}

/// Joins the node of this `name`, or else the run's, or else one of the process's own.
pub fn join(
    run: Option<&Run>,
    name: Option<&NodeName>,
    description: &Description,
    topology: &Arc<Topology>,
) -> Result<Member> {
    let inherited =
        run.map(|run| &run.journal.file).filter(|file| name.is_none_or(|name| *name == file.name));
    let private = || Node::create(NodeName::for_this_process("process"), description, topology, 1);
    let node = match (inherited.map(|file| Node::open(file, &description.name, topology)), name) {
        // A test driver may give each of its children another topology.
        (Some(Err(Error::OtherCards { .. })) | None, None) => private(),
        (Some(inherited), _) => inherited.and_then(Node::retain),
        (None, Some(name)) => Node::named(name, description, topology),
    };
    let member = node.and_then(|node| node.join()).map_err(|why| error!(Uninitialized, "{why}"))?;
    fork::close_in_children(&member.node().file);
    Ok(member)
}
