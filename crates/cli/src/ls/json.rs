//! The output of `zemock ls --json`. Keys may be added within a version, never changed or removed.

use serde_json::{Map, Value, json};
use zemock_topology::{Card, DeviceId, Driver, KernelRule, QueueGroup, VisibleDriver};

use super::Listing;

pub fn document(listing: &Listing) -> Value {
    let Listing { name, topology, sockets, environment, view } = listing;
    let visible = |one: &VisibleDriver| json!({ "driver": one.driver, "devices": devices(listing, &one.devices) });
    json!({
        "version": 1,
        "topology": name,
        "drivers": Value::from_iter(topology.drivers.iter().map(driver)),
        "cards": Value::from_iter(topology.cards.iter().map(card)),
        "sockets": Value::from_iter(sockets.iter().map(|cpus| json!({ "cpus": Vec::from_iter(cpus.iter()) }))),
        "kernels": Value::from_iter(topology.kernels.iter().map(kernel)),
        "environment": Map::from_iter(environment.variables().map(|(name, value)| (name.to_owned(), value.into()))),
        "hierarchy": view.hierarchy.to_string(),
        "visible": Value::from_iter(view.drivers.iter().map(visible)),
        "notes": view.notes,
    })
}

fn driver(driver: &Driver) -> Value {
    json!({ "version": driver.version_string, "api": driver.api_text() })
}

fn card(card: &Card) -> Value {
    json!({
        "driver": card.driver,
        "name": card.properties.name,
        "pci": card.pci.to_string(),
        "socket": card.socket,
        "uuid": card.uuid().to_string(),
        "tiles": card.tiles,
        "cslices": card.cslices,
        "memory": card.memory,
    })
}

fn kernel(rule: &KernelRule) -> Value {
    json!({ "match": rule.pattern, "run": rule.run, "seconds": rule.duration.map(|time| time.as_secs_f64()) })
}

fn devices(listing: &Listing, ids: &[DeviceId]) -> Value {
    let describe = |&id: &DeviceId| {
        let device = &listing.view[id];
        json!({
            "card": device.card,
            "tiles": device.tiles,
            "uuid": device.uuid.to_string(),
            "is_subdevice": device.is_subdevice,
            "subdevice_id": device.subdevice_id,
            "total_size": listing.view.properties(&listing.topology, id).totalSize,
            "queue_groups": Value::from_iter(device.queue_groups.iter().map(queue_group)),
            "sub_devices": devices(listing, &device.sub_devices),
        })
    };
    ids.iter().map(describe).collect()
}

fn queue_group(group: &QueueGroup) -> Value {
    json!({ "compute": group.computes(), "queues": group.numQueues })
}
