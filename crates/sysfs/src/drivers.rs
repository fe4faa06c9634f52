//! What each kernel driver adds to a PCI device: its device nodes, and its tiles' attributes.

use zemock_topology::{Card, KernelDriver};

use crate::minors::{ACCELERATOR, Minors, NodeKind, PRIMARY, RENDER};
use crate::tree::{Entry, Tree};

/// The name of the driver, which is also that of its module.
pub fn name(card: &Card) -> &'static str {
    match card.kernel_driver() {
        Some(KernelDriver::I915 | KernelDriver::I915Prelim) => "i915",
        Some(KernelDriver::Xe) => "xe",
        None => "intel_vpu",
    }
}

/// `device` is the card's PCI folder.
pub fn add(tree: &mut Tree, card: &Card, device: &str, minors: &mut Minors) {
    let Some(driver) = card.kernel_driver() else {
        add_node(tree, card, device, &ACCELERATOR, minors);
        return;
    };
    let primary = add_node(tree, card, device, &PRIMARY, minors);
    add_node(tree, card, device, &RENDER, minors);
    tree.attributes("/sys/class/drm", &[("version", &"drm 1.1.0 20060810")]);
    match driver {
        KernelDriver::I915 => add_i915(tree, card, &primary),
        KernelDriver::I915Prelim => {
            add_i915(tree, card, &primary);
            add_prelim(tree, card, &primary);
        }
        KernelDriver::Xe => add_xe(tree, card, device),
    }
}

/// Gives the node's folder in sysfs.
fn add_node(
    tree: &mut Tree,
    card: &Card,
    device: &str,
    kind: &NodeKind,
    minors: &mut Minors,
) -> String {
    let (class, major, minor) = (kind.class, kind.major, minors.take(kind));
    let name = format!("{}{minor}", kind.prefix);
    let (folder, node) = (format!("{device}/{class}/{name}"), format!("{}/{name}", kind.folder));
    let uevent = format!("MAJOR={major}\nMINOR={minor}\nDEVNAME={node}\nDEVTYPE={class}_minor");
    tree.attributes(&folder, &[("dev", &format_args!("{major}:{minor}")), ("uevent", &uevent)]);
    tree.link(&format!("{folder}/device"), device);
    tree.link(&format!("{folder}/subsystem"), &format!("/sys/class/{class}"));
    tree.link(&format!("/sys/class/{class}/{name}"), &folder);
    tree.link(&format!("/sys/dev/char/{major}:{minor}"), &folder);

    tree.add(format!("/dev/{node}"), Entry::Node { major, minor });
    // A real card at this address must stay open to those who find it by this link.
    let by_path = kind.role.map(|role| format!("/dev/dri/by-path/pci-{}-{role}", card.pci));
    if let Some(link) = by_path.filter(|link| !(minors.host.has)(link)) {
        tree.link(&link, &format!("/dev/{node}"));
    }
    folder
}

/// i915 calls a tile a GT. RP0, RP1 and RPn are its highest, efficient and lowest clock.
fn add_i915(tree: &mut Tree, card: &Card, primary: &str) {
    let [lowest, highest] = card.frequency_limits();
    let clocks = |tree: &mut Tree, folder: &str, prefix| {
        for (level, clock) in [("RP0", highest), ("RP1", lowest), ("RPn", lowest)] {
            tree.attributes(folder, &[(&format!("{prefix}_{level}_freq_mhz"), &clock)]);
        }
    };
    clocks(tree, primary, "gt");
    for tile in 0..card.tiles {
        let folder = format!("{primary}/gt/gt{tile}");
        tree.attributes(&folder, &[("id", &tile)]);
        clocks(tree, &folder, "rps");
    }
}

/// Only Intel's own release of i915 shows the size of memory.
fn add_prelim(tree: &mut Tree, card: &Card, primary: &str) {
    tree.attributes(primary, &[("prelim_uapi_version", &"2.0")]);
    if card.is_integrated() {
        return;
    }
    tree.attributes(primary, &[("lmem_total_bytes", &(card.memory * u64::from(card.tiles)))]);
    for tile in 0..card.tiles {
        let size = format!("{:#018x}", card.memory);
        tree.attributes(&format!("{primary}/gt/gt{tile}"), &[("addr_range", &size)]);
    }
}

/// Under xe a tile has a GT that computes, and perhaps one for media. They are numbered across the card.
fn add_xe(tree: &mut Tree, card: &Card, device: &str) {
    let [lowest, highest] = card.frequency_limits();
    let highest_clocks =
        Vec::from_iter([highest].into_iter().chain(card.sysman.support.media_frequency));
    for tile in 0..card.tiles as usize {
        let folder = format!("{device}/tile{tile}");
        if !card.is_integrated() {
            tree.attributes(&folder, &[("physical_vram_size_bytes", &card.memory)]);
        }
        let first = tile * highest_clocks.len();
        tree.attributes(&format!("{folder}/gt{first}"), &[("num_cslices", &card.cslices)]);
        for (gt, &highest) in (first..).zip(&highest_clocks) {
            let lowest = lowest.min(highest);
            tree.attributes(
                &format!("{folder}/gt{gt}/freq0"),
                &[("rp0_freq", &highest), ("rpe_freq", &lowest), ("rpn_freq", &lowest)],
            );
        }
    }
}
