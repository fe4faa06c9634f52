//! What the PCI core shows of any device: its identity, link, resources and configuration space,
//! and the links between it, the bus and its driver.

use std::fmt::Write;

use zemock_topology::{Bar, Card};

use crate::host::Host;
use crate::tree::{Entry, Tree};

const BUS: &str = "/sys/bus/pci";
/// The lines of `resource`: six BARs, the ROM, and six BARs of virtual functions.
const RESOURCES: u32 = 13;
/// The low bits of a BAR of 64 bits that can be prefetched, and the kernel's flags for one.
const BAR_TYPE: u64 = 0xc;
const RESOURCE_FLAGS: u64 = 0x14_2200 | BAR_TYPE;

/// Gives the device's folder. Each card is directly on a root bus, with no bridge above it.
pub fn add(tree: &mut Tree, card: &Card, bars: &[Bar], driver: &str, host: &Host) -> String {
    let (address, facts) = (card.pci, &card.properties);
    let listed = format!("{BUS}/devices/{address}");
    // A device of the host's at this address keeps its folder, which its other links lead to.
    let parent = if (host.has)(&listed) { "/sys/devices/zemock" } else { "/sys/devices" };
    let root_bus = format!("{parent}/pci{:04x}:{:02x}", address.domain, address.bus);
    let folder = format!("{root_bus}/{address}");

    let (vendor, device, class) = (facts.vendorId, facts.deviceId, card.pci_class);
    let [_, base_class, sub_class, interface] = class.to_be_bytes();
    let alias = format!(
        "pci:v{vendor:08X}d{device:08X}sv{vendor:08X}sd00000000bc{base_class:02X}sc{sub_class:02X}i{interface:02X}"
    );
    let uevent = format!(
        "DRIVER={driver}\nPCI_CLASS={class:04X}\nPCI_ID={vendor:04X}:{device:04X}\n\
         PCI_SUBSYS_ID={vendor:04X}:0000\nPCI_SLOT_NAME={address}\nMODALIAS={alias}"
    );
    let speed = match card.pci_speed.transfer_rate() {
        Some(rate) => format!("{:.1} GT/s PCIe", rate as f64 / 1000.),
        None => "Unknown".into(),
    };
    let width = card.pci_speed.width.max(0);
    tree.attributes(
        &folder,
        &[
            ("vendor", &format_args!("{vendor:#06x}")),
            ("device", &format_args!("{device:#06x}")),
            ("subsystem_vendor", &format_args!("{vendor:#06x}")),
            ("subsystem_device", &"0x0000"),
            ("class", &format_args!("{class:#08x}")),
            ("revision", &format_args!("{:#04x}", facts.revision as u8)),
            ("modalias", &alias),
            ("uevent", &uevent),
            ("enable", &1),
            ("irq", &0),
            ("max_link_speed", &speed),
            ("max_link_width", &width),
            ("current_link_speed", &speed),
            ("current_link_width", &width),
        ],
    );
    tree.add(format!("{folder}/resource"), Entry::File(resources(bars).into()));
    tree.add(format!("{folder}/config"), Entry::File(configuration_space(card, bars).into()));
    tree.add(format!("{root_bus}/uevent"), Entry::File(Vec::new()));

    let (bound, module) = (format!("{BUS}/drivers/{driver}"), format!("/sys/module/{driver}"));
    tree.link(&listed, &folder);
    tree.link(&format!("{folder}/subsystem"), BUS);
    tree.link(&format!("{folder}/driver"), &bound);
    tree.link(&format!("{bound}/{address}"), &folder);
    tree.link(&format!("{bound}/module"), &module);
    tree.link(&format!("{module}/drivers/pci:{driver}"), &bound);
    tree.attributes(&module, &[("initstate", &"live")]);
    folder
}

fn resources(bars: &[Bar]) -> String {
    let mut text = String::new();
    for index in 0..RESOURCES {
        let bar = bars.iter().find(|bar| bar.index == index);
        let [first, last, flags] =
            bar.map_or([0; 3], |bar| [bar.base, bar.base + bar.size - 1, RESOURCE_FLAGS]);
        let _ = writeln!(text, "{first:#018x} {last:#018x} {flags:#018x}");
    }
    text
}

/// A header of type 0, and one capability: PCI Express, which holds the link's speed.
fn configuration_space(card: &Card, bars: &[Bar]) -> [u8; 256] {
    const EXPRESS: usize = 0x70;
    let mut space = [0; 256];
    let mut set = |offset: usize, size: usize, value: u64| {
        space[offset..offset + size].copy_from_slice(&value.to_le_bytes()[..size]);
    };
    let facts = &card.properties;
    set(0x00, 2, facts.vendorId.into());
    set(0x02, 2, facts.deviceId.into());
    set(0x04, 2, 0x0006); // It decodes memory addresses, and is a bus master.
    set(0x06, 2, 0x0010); // It has a list of capabilities.
    set(0x08, 1, facts.revision.into());
    set(0x09, 3, card.pci_class.into());
    for bar in bars {
        set(0x10 + 4 * bar.index as usize, 8, bar.base | BAR_TYPE);
    }
    set(0x2c, 2, facts.vendorId.into());
    set(0x34, 1, EXPRESS as u64);

    let [generation, width] =
        [card.pci_speed.genVersion, card.pci_speed.width].map(|it| it.max(0) as u64);
    set(EXPRESS, 1, 0x10);
    // Version 2, and an endpoint in the root complex or at the end of a link.
    set(EXPRESS + 0x02, 2, if card.is_integrated() { 0x92 } else { 0x02 });
    // What the link can do, what it does, and a bit for each generation that it supports.
    set(EXPRESS + 0x0c, 4, width << 4 | generation);
    set(EXPRESS + 0x12, 2, width << 4 | generation);
    set(EXPRESS + 0x2c, 4, ((1 << generation) - 1) << 1);
    space
}
