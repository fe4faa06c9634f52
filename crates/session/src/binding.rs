//! Finds out what a launcher and a binding script have given this process, for the placement table.

use std::collections::BTreeSet;

use zemock_os::cpus::CpuSet;
use zemock_report::{Binding, ranges_text};
use zemock_topology::View;

pub fn of_this_process(view: &View) -> Binding {
    let tiles = view.devices.iter().flat_map(|it| it.tiles.iter().map(|&tile| (it.card, tile)));
    Binding {
        rank: zemock_config::rank(),
        cpus: present_cpus(),
        visible: BTreeSet::from_iter(tiles).into_iter().collect(),
    }
}

/// A library may pin the process after its first init call.
pub fn present_cpus() -> String {
    ranges_text(CpuSet::of_this_process().unwrap_or_default().iter())
}
