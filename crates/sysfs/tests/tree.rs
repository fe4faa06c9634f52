//! The tree on hosts that this machine may not be.

use std::path::Path;

use zemock_os::cpus::{CpuSet, HostCpus};
use zemock_preload::protocol::PREFIXES;
use zemock_sysfs::{Entry, Host, Tree};
use zemock_topology::{PRESETS, Preset, Topology};

/// A host whose packages are also its NUMA nodes.
fn host(all: &str, packages: &[&str], has: fn(&str) -> bool) -> Host {
    let set = |list| CpuSet::parse(list).expect("a list of CPUs");
    let packages = Vec::from_iter(packages.iter().map(|list| set(list)));
    let cpus = HostCpus {
        all: set(all),
        numa_nodes: packages.iter().cloned().enumerate().collect(),
        caches: packages.clone(),
        cores: set(all).iter().map(|cpu| CpuSet::from_iter([cpu])).collect(),
        packages,
    };
    Host { cpus, has }
}

fn tree(preset: &str, host: &Host) -> Tree {
    let text = Preset::named(preset).expect("a preset").text;
    Tree::of_cards(&Topology::parse(preset, text, &[]).expect("a valid preset"), host)
}

/// A file's text or a link's target.
fn read(tree: &Tree, path: &str) -> Option<String> {
    match tree.0.get(Path::new(path))? {
        Entry::File(bytes) => Some(String::from_utf8_lossy(bytes).trim_end().into()),
        Entry::Link(target) => Some(target.clone()),
        _ => None,
    }
}

#[test]
fn a_card_is_near_the_cpus_that_stand_for_its_socket() {
    let near = |tree: &Tree, card: &str| {
        ["numa_node", "local_cpulist", "local_cpus"]
            .map(|file| read(tree, &format!("/sys/devices/{card}/{file}")).unwrap())
    };
    let (first, last) = ("pci0000:18/0000:18:00.0", "pci0001:6c/0001:6c:00.0");
    let two = tree("aurora", &host("0-39", &["0-19", "20-39"], |_| false));
    assert_eq!(near(&two, first), ["0", "0-19", "00,000fffff"]);
    assert_eq!(near(&two, last), ["1", "20-39", "ff,fff00000"]);
    let laptop = host("0-7", &["0-7"], |_| false);
    assert_eq!(near(&tree("aurora", &laptop), last), ["0", "4-7", "f0"]);
    assert_eq!(near(&tree("max1550", &laptop), "pci0000:10/0000:10:00.0"), ["-1", "0-7", "ff"]);
}

#[test]
fn a_laptops_own_gpu_keeps_its_names() {
    let has =
        |path: &str| ["226:0", "renderD128", "0000:00:02.0"].iter().any(|name| path.contains(name));
    let tree = tree("iris-xe", &host("0", &["0"], has));
    let card = "devices/zemock/pci0000:00/0000:00:02.0";
    assert_eq!(read(&tree, "/sys/class/drm/card1"), Some(format!("../../{card}/drm/card1")));
    assert_eq!(read(&tree, &format!("/sys/{card}/drm/renderD129/dev")).unwrap(), "226:129");
    let nodes =
        Vec::from_iter(tree.0.keys().filter_map(|path| path.to_str()?.strip_prefix("/dev/dri/")));
    assert_eq!(nodes, ["card1", "renderD129"]);
}

#[test]
fn every_entry_is_where_the_preloaded_library_looks() {
    for preset in PRESETS {
        for path in tree(preset.name, &host("0", &["0"], |path| path.contains("00.0"))).0.keys() {
            let is_covered = |prefix: &&str| {
                path.to_str().unwrap().starts_with(prefix) || Path::new(prefix).starts_with(path)
            };
            assert!(PREFIXES.iter().any(is_covered), "{path:?}");
        }
    }
}
