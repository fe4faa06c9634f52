//! Reads from sysfs what Level Zero does not say of a card: its socket and its PCI class.

use zemock_os::cpus::{CpuSet, HostCpus};

/// The keys for the table of like cards, which are given by PCI address and device id. A key is left
/// out unless it is known for them all.
pub fn keys<'a>(cards: impl Iterator<Item = (&'a String, u32)> + Clone) -> String {
    let host = HostCpus::read();
    let socket = |card| host.package_of(&CpuSet::parse(&attribute(card, "local_cpulist")?)?);
    let mut text = String::new();
    if let Some(sockets) = cards.clone().map(socket).collect::<Option<Vec<_>>>() {
        text += &format!("socket = {sockets:?}\n");
    }
    if let Some(class) = cards.take(1).find_map(|card| attribute(card, "class")) {
        text += &format!("pciClass = {class}\n");
    }
    text
}

/// None if another device is at that address, as with a simulated driver.
fn attribute((address, id): (&String, u32), name: &str) -> Option<String> {
    let read =
        |name| std::fs::read_to_string(format!("/sys/bus/pci/devices/{address}/{name}")).ok();
    let is_the_card = read("device")?.trim() == format!("{id:#06x}");
    Some(read(name).filter(|_| is_the_card)?.trim().to_owned())
}
