//! Finds the node that this process belongs on.

use std::sync::Once;

use zemock_node::{Descriptor, Error, Journal, Live, Member, Name, NodeFile, Variable};
use zemock_report::Record;
use zemock_topology::{Description, Topology};

use super::process;
use crate::error::Result;

/// The `zemock run` that this process descends from.
#[derive(Clone, Copy)]
pub struct Run {
    file: &'static NodeFile,
    pub journal: Journal,
    pub descriptor: Descriptor,
}

impl Run {
    pub fn find() -> Option<Self> {
        zemock_node::recover_variables();
        let (file, descriptor) = NodeFile::inherited()?;
        let file = &*Box::leak(Box::new(file));
        process::close_on_fork(file);
        Some(Self { file, journal: Journal::of(file).ok()?, descriptor })
    }

    pub fn wants_hardware(self) -> bool {
        self.file.description().is_ok_and(|description| description.is_hardware())
    }

    /// Tells the command that the program has reached its devices.
    pub fn arrive(self) {
        static ARRIVED: Once = Once::new();
        ARRIVED.call_once(|| _ = self.journal.append(&Record::Arrived));
    }
}

/// The name that the user gave the node.
pub fn name() -> Result<Option<Name>> {
    Ok(Variable::NODE.parsed()?)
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
