//! The tables that are printed at the end of a run, by the command or else by a node's last process.

use zemock_config::Config;
use zemock_os::cpus::HostCpus;
use zemock_report::Report;
use zemock_topology::Topology;

use crate::placement;

/// Those that the user has asked for.
#[derive(Clone, Copy)]
pub struct Tables {
    summary: bool,
    placement: bool,
    /// The rank of the process that prints, if its node has no name that others could join.
    lone_rank: Option<usize>,
}

impl Tables {
    pub fn of(config: &Config) -> Self {
        let lone_rank = zemock_config::rank().filter(|_| config.node.is_none());
        Self { summary: config.summary, placement: config.placement, lone_rank }
    }

    pub fn text(self, report: &Report, topology: &Topology) -> String {
        let mut text = if self.summary { report.summary() } else { String::new() };
        if self.placement {
            let sockets = HostCpus::read().divide(topology.sockets());
            text += &placement::text(report.processes(), topology, &sockets, self.lone_rank);
        }
        text
    }
}
