//! The files about CPUs: which are near a card, and for a tree that stands alone, the CPUs themselves.

use zemock_os::cpus::{CpuSet, HostCpus};
use zemock_report::ranges_text;

use crate::tree::{Entry, Tree};

/// The part of the host that a card is attached to.
pub struct Locality<'a> {
    host: &'a HostCpus,
    cpus: &'a CpuSet,
    numa_node: Option<usize>,
}

impl<'a> Locality<'a> {
    /// A card without a socket is as near to one CPU as to another.
    pub fn new(host: &'a HostCpus, socket: Option<&'a CpuSet>) -> Self {
        let numa_node = socket.and_then(|cpus| host.numa_node_of(cpus));
        Self { host, cpus: socket.unwrap_or(&host.all), numa_node }
    }

    pub fn add(&self, tree: &mut Tree, device: &str) {
        tree.attributes(device, &[("numa_node", &self.numa_node.map_or(-1, |node| node as i64))]);
        add_set(tree, self.host, device, ["local_cpus", "local_cpulist"], self.cpus);
    }
}

/// What hwloc needs to draw a machine. Its packages are the topology's sockets, where each has CPUs of its own.
pub fn add_system(tree: &mut Tree, host: &HostCpus, sockets: usize) {
    const CPUS: &str = "/sys/devices/system/cpu";
    const NODES: &str = "/sys/devices/system/node";
    let all = ranges_text(host.all.iter());
    tree.attributes(CPUS, &[("online", &all), ("possible", &all), ("present", &all)]);
    let has_own_cpus = (1..=host.all.iter().count()).contains(&sockets);
    let packages = if has_own_cpus { host.divide(sockets) } else { host.packages.clone() };
    for (package_id, package) in packages.iter().enumerate() {
        for (core_id, core) in host.cores.iter().enumerate() {
            let core = CpuSet::from_iter(core.iter().filter(|&cpu| package.contains(cpu)));
            for cpu in core.iter() {
                let folder = format!("{CPUS}/cpu{cpu}/topology");
                tree.attributes(
                    &folder,
                    &[("physical_package_id", &package_id), ("core_id", &core_id)],
                );
                add_set(tree, host, &folder, ["core_siblings", "core_siblings_list"], package);
                add_set(tree, host, &folder, ["thread_siblings", "thread_siblings_list"], &core);
            }
        }
    }
    for (number, cpus) in &host.numa_nodes {
        add_set(tree, host, &format!("{NODES}/node{number}"), ["cpumap", "cpulist"], cpus);
        tree.attributes(NODES, &[("online", &ranges_text(host.numa_nodes.iter().map(|it| it.0)))]);
    }
    tree.add("/proc", Entry::Folder);
}

/// The kernel shows a set twice: as a mask in words of 32 bits, and as a list.
fn add_set(tree: &mut Tree, host: &HostCpus, folder: &str, [mask, list]: [&str; 2], cpus: &CpuSet) {
    let bits = host.all.iter().next_back().map_or(1, |last| last + 1);
    let word = |index: usize| {
        let value: u32 =
            (0..32).filter(|bit| cpus.contains(32 * index + bit)).map(|bit| 1 << bit).sum();
        format!("{value:0digits$x}", digits = (bits - 32 * index).min(32).div_ceil(4))
    };
    let words = Vec::from_iter((0..bits.div_ceil(32)).rev().map(word));
    tree.attributes(folder, &[(mask, &words.join(",")), (list, &ranges_text(cpus.iter()))]);
}
