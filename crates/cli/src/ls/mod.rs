//! `zemock ls`: shows a topology, and the devices that a program would see of it in this environment.

mod json;
mod tree;

use anyhow::Result;
use zemock_os::cpus::{CpuSet, HostCpus};
use zemock_topology::{Environment, Topology, View};

use crate::topology_option::TopologyOption;

/// A node, and what this environment sees of it.
struct Listing {
    name: String,
    topology: Topology,
    /// This host's CPUs that stand for each socket.
    sockets: Vec<CpuSet>,
    environment: Environment,
    view: View,
}

pub fn describe(option: &TopologyOption, as_json: bool) -> Result<String> {
    let topology = option.load()?;
    let environment = Environment::of_this_process();
    let view = View::new(&topology, &environment);
    let sockets = HostCpus::read().divide(topology.sockets());
    let name = option.name().to_string_lossy().into_owned();
    let listing = Listing { name, topology, sockets, environment, view };
    Ok(if as_json { format!("{:#}\n", json::document(&listing)) } else { tree::draw(&listing) })
}
