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
}

impl Tables {
    pub fn of(config: &Config) -> Self {
        Self { summary: config.summary, placement: config.placement }
    }

    pub fn text(self, report: &Report, topology: &Topology) -> String {
        let mut text = if self.summary { report.summary() } else { String::new() };
        if self.placement {
            let sockets = HostCpus::read().divide(topology.sockets());
            text += &placement::text(report.processes(), topology, &sockets);
        }
        text
    }
}
