//! SYCL's `ONEAPI_DEVICE_SELECTOR`: terms such as `level_zero:0,1`, separated by `;`.

use zemock_topology::View;

use crate::variables::inherited;

const VARIABLE: &str = "ONEAPI_DEVICE_SELECTOR";

pub fn obstacle(view: &View) -> Option<String> {
    let value = inherited(VARIABLE)?.to_string_lossy().into_owned();
    let count: usize = view.drivers.iter().map(|driver| driver.devices.len()).sum();
    let lower = value.to_lowercase();
    let terms = lower.split(';').map(str::trim).filter(|term| !term.is_empty());
    let (discards, accepts): (Vec<_>, Vec<_>) = terms.partition(|term| term.starts_with('!'));
    // Discards alone leave all the rest.
    let is_left = |index| {
        (accepts.is_empty() || accepts.iter().any(|term| names(term, index)))
            && !discards.iter().any(|term| !term.contains('.') && names(&term[1..], index))
    };
    (!(0..count).any(is_left)).then(|| {
        format!(
            "{VARIABLE}={value:?} leaves SYCL none of the Level Zero devices, which are numbered \
             0 to {}; try \"level_zero:*\"",
            count.saturating_sub(1)
        )
    })
}

/// Whether a term names this device, or a part of it.
fn names(term: &str, index: usize) -> bool {
    let (backend, devices) = term.split_once(':').unwrap_or((term, ""));
    let is_it = |device: &str| {
        let root = device.split('.').next().unwrap_or_default().trim();
        matches!(root, "*" | "gpu") || root.parse() == Ok(index)
    };
    matches!(backend, "*" | "level_zero") && devices.split(',').any(is_it)
}
