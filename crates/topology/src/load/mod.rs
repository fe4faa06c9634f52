//! Turns the text of a topology file into a validated [`Topology`]. This module reads the top level,
//! and its children read the tables.

mod driver;
mod fault;
mod model;
mod placement;

use crate::reader::{Document, Entry, Result, Table};
use crate::{FaultRule, KernelRule, MAX_FAULT_RULES, Preset, Topology};
use driver::read_driver;
use model::{Model, device_table, proper_table};
use placement::Bus;

const TOP_KEYS: &[&str] = &["version", "driver", "kernel", "fault"];
const DRIVER_KEYS: &[&str] = &["version", "api", "device"];

impl Topology {
    /// Reads the text of a topology file, which errors call `name`.
    pub fn parse(name: &str, text: &str, builtin_kernels: &[&str]) -> Result<Self> {
        Document::new(name, text).parse(|root| read_topology(root, builtin_kernels))
    }
}

pub(crate) fn read_topology(root: Entry, builtin_kernels: &[&str]) -> Result<Topology> {
    // Before the keys are checked, since another version may have other keys.
    let version = root.peek("version").ok_or_else(|| root.error("must begin with version = 1"))?;
    version.integer(1..=1).map_err(|_| version.expected("1, the format that this zemock reads"))?;
    let top = root.table_with(TOP_KEYS, proper_table)?;

    let (mut drivers, mut bus) = (Vec::new(), Bus::default());
    for entry in at_least_one(&top, "driver", "[[driver]]")? {
        let table = entry.table_with(DRIVER_KEYS, proper_table)?;
        let mut is_npu = None;
        for entry in at_least_one(&table, "device", "[[driver.device]]")? {
            let device = device_table(entry)?;
            let model = Model::read(&device)?;
            if *is_npu.get_or_insert(model.is_npu()) != model.is_npu() {
                return Err(
                    device.error("puts a GPU and an NPU in one driver; start another [[driver]]")
                );
            }
            bus.add(drivers.len(), &device, model)?;
        }
        drivers.push(read_driver(&table, drivers.len(), is_npu == Some(true))?);
    }
    let rules = top.get("kernel").into_iter().flat_map(Entry::items);
    let kernels =
        rules.map(|entry| KernelRule::read(entry, builtin_kernels)).collect::<Result<_>>()?;
    let mut topology = Topology {
        drivers,
        cards: bus.into_cards(),
        kernels,
        faults: Vec::new(),
        is_hardware: false,
    };
    for entry in top.get("fault").into_iter().flat_map(Entry::items) {
        if topology.faults.len() == MAX_FAULT_RULES {
            return Err(entry.error(format_args!("is past the limit of {MAX_FAULT_RULES} rules")));
        }
        let rule = FaultRule::read(entry, &topology)?;
        topology.faults.push(rule);
    }
    Ok(topology)
}

fn at_least_one<'a>(
    table: &Table<'a>,
    key: &'static str,
    header: &str,
) -> Result<impl Iterator<Item = Entry<'a>> + use<'a>> {
    let items = table.require(key).ok().map(Entry::items).filter(|items| items.len() > 0);
    items.ok_or_else(|| table.error(format_args!("needs at least one {header}")))
}

/// Hands `read` the device table of a preset that is a model.
fn with_only_device<T>(preset: &Preset, read: impl FnOnce(&Table) -> Result<T>) -> Result<T> {
    preset.document().parse(|root| {
        let driver = root.table(TOP_KEYS)?.require("driver")?.first().table(DRIVER_KEYS)?;
        read(&device_table(driver.require("device")?.first())?)
    })
}
