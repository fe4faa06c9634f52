//! Checks whether SYCL's `ONEAPI_DEVICE_SELECTOR` hides every virtual GPU. Its value is terms such as
//! `level_zero:0,1`, separated by `;`.

use zemock_topology::{Device, Family, Topology, View};

use crate::environment::{self, SYCL_SELECTOR as VARIABLE};

pub fn problem(topology: &Topology, view: &View) -> Option<String> {
    let value = environment::get(VARIABLE)?.to_string_lossy().into_owned();
    let all = view.drivers.iter().flat_map(|driver| &driver.devices).map(|&id| &view[id]);
    let gpus: Vec<_> = all.filter(|it| topology.cards[it.card].family != Family::Npu).collect();
    let lower = value.to_lowercase();
    let terms = lower.split(';').map(str::trim).filter(|term| !term.is_empty());
    let (discards, accepts): (Vec<_>, Vec<_>) = terms.partition(|term| term.starts_with('!'));
    // Discards alone leave all the rest.
    let is_left = |(index, gpu): (usize, &&Device)| {
        let sub_devices = gpu.sub_devices.len();
        (accepts.is_empty() || accepts.iter().any(|term| selects(term, index, sub_devices)))
            && !discards.iter().any(|term| selects(&term[1..], index, 0))
    };
    (!gpus.iter().enumerate().any(is_left)).then(|| {
        let sub_devices: usize = gpus.iter().map(|gpu| gpu.sub_devices.len()).sum();
        let count = gpus.len();
        format!("{VARIABLE}={value:?} leaves SYCL none of {count} GPUs with {sub_devices} sub-devices; try \"level_zero:*\"")
    })
}

/// Whether a term selects the GPU of this index, or one of its sub-devices.
fn selects(term: &str, index: usize, sub_devices: usize) -> bool {
    let (backend, devices) = term.split_once(':').unwrap_or((term, ""));
    let selects_this = |device: &str| {
        let mut path = device.trim().split('.');
        let is_root = |root| matches!(root, "*" | "gpu") || root.parse() == Ok(index);
        path.next().is_some_and(is_root)
            && path.next().is_none_or(|part| part.parse().unwrap_or(0) < sub_devices)
    };
    matches!(backend, "*" | "level_zero") && devices.split(',').any(selects_this)
}
