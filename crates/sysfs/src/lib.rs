//! The files by which Linux would show a topology's cards, in `/sys` and `/dev`.
//!
//! A [`Tree`] is a list of files, links and device nodes. It is a pure function of a topology and a
//! [`Host`], and takes its values from the same [`zemock_topology::Card`] that Level Zero and sysman
//! answer from. It holds only what never changes: a clock's limits, but not the clock.
//!
//! `zemock-preload` shows a written tree to programs. docs/sysfs.md lists the files.

#![forbid(unsafe_code)]

mod cpus;
mod drivers;
mod host;
mod minors;
mod pci;
mod tree;

use zemock_os::cpus::HostCpus;
use zemock_topology::Topology;

pub use host::Host;
pub use tree::{Entry, Tree};

use cpus::Locality;
use minors::Minors;

impl Tree {
    /// The cards, at names that the host has left free.
    pub fn of_cards(topology: &Topology, host: &Host) -> Self {
        let mut tree = Self::default();
        let sockets = host.cpus.divide(topology.sockets());
        let mut minors = Minors::new(host);
        for (index, card) in topology.cards.iter().enumerate() {
            let near = card.socket.map(|socket| &sockets[socket as usize]);
            let driver = drivers::name(card);
            let folder = pci::add(&mut tree, card, &topology.bars(index), driver, host);
            Locality::new(&host.cpus, near).add(&mut tree, &folder);
            drivers::add(&mut tree, card, &folder, &mut minors);
        }
        tree
    }

    /// A machine that has only these cards, and the host's CPUs in the topology's sockets.
    pub fn of_machine(topology: &Topology, cpus: HostCpus) -> Self {
        let host = Host { cpus, has: |_| false };
        let mut tree = Self::of_cards(topology, &host);
        cpus::add_system(&mut tree, &host.cpus, topology.sockets());
        // Under a run, what stands for a node would look like one, and `cp -a` would make it real.
        for node in tree.0.values_mut().filter(|entry| matches!(entry, Entry::Node { .. })) {
            *node = Entry::File(Vec::new());
        }
        tree
    }
}
