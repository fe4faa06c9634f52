//! From a preset or a file to a node: the top level, the drivers, and a place for each card.

use crate::PRESETS;
use crate::model::{Model, device_table, home_of};
use crate::reader::{Entry, Result, Source, Table, digits, dotted, packed_version, size_text};
use crate::{
    Card, Driver, Error, FaultRule, KernelRule, MAX_CARDS, MAX_FAULT_RULES, MAX_FILE_SIZE,
    PciAddress, Preset, Topology, Uuid,
};
use std::io::{self, Read};
use std::{collections::BTreeSet, ffi::OsStr, fs::File, path::Path};
use zemock_abi::{ZE_API_VERSION_1_0, ZE_API_VERSION_CURRENT, ze_api_version_t};

const TOP_KEYS: &[&str] = &["version", "driver", "kernel", "fault"];
const DRIVER_KEYS: &[&str] = &["version", "api", "device"];
/// No file can have this name.
const HARDWARE: &str = "real hardware/";
const DEFAULT_DRIVER_VERSION: (&str, u32) = ("1.15.39122", 39122);

/// The text of a topology, and where it is from.
#[derive(Clone, Debug)]
pub struct Description {
    pub name: String,
    pub text: String,
}

impl Description {
    /// Reads a preset or a file. A preset wins over a file of the same name, which `./name` still reaches.
    pub fn read(source: &OsStr) -> Result<Self> {
        let (name, path) = (source.to_string_lossy(), Path::new(source));
        match Preset::named(&name) {
            Ok(preset) => Ok(Self { name: preset.name.into(), text: preset.text.into() }),
            Err(unknown) if !name.contains(['/', '.']) && !path.exists() => Err(unknown),
            Err(_) => Ok(Self { text: read_file(path)?, name: name.into() }),
        }
    }

    /// For a run on real cards, whose node holds only a journal and rules for calls.
    pub fn of_hardware() -> Self {
        Self { name: HARDWARE.into(), text: PRESETS[0].text.into() }
    }

    pub fn is_hardware(&self) -> bool {
        self.name == HARDWARE
    }

    /// `builtin_kernels` are the names that a `[[kernel]]` rule may run.
    pub fn parse(&self, builtin_kernels: impl Iterator<Item = String>) -> Result<Topology> {
        let names: Vec<_> = builtin_kernels.collect();
        let topology = Topology::parse(
            &self.name,
            &self.text,
            &names.iter().map(String::as_str).collect::<Vec<_>>(),
        )?;
        Ok(Topology { is_hardware: self.is_hardware(), ..topology })
    }
}

impl Topology {
    /// Reads the text of a topology file, which errors call `name`.
    pub fn parse(name: &str, text: &str, builtin_kernels: &[&str]) -> Result<Self> {
        Source::new(name, text).parse(|root| read_topology(root, builtin_kernels))
    }
}

fn read_file(path: &Path) -> Result<String> {
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_FILE_SIZE + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > MAX_FILE_SIZE {
            return Err(io::Error::other(format!(
                "it is longer than the limit of {}",
                size_text(MAX_FILE_SIZE)
            )));
        }
        Ok(bytes)
    };
    let bytes = read().map_err(|reason| Error::Unreadable { path: path.to_owned(), reason })?;
    String::from_utf8(bytes).map_err(|error| {
        let (name, text) = (path.to_string_lossy(), String::from_utf8_lossy(error.as_bytes()));
        let source = Source::new(&name, &text);
        source.error(
            error.utf8_error().valid_up_to(),
            "the text is not UTF-8, which TOML requires".to_owned(),
        )
    })
}

pub(crate) fn read_topology(root: Entry, builtin_kernels: &[&str]) -> Result<Topology> {
    // Before the keys are checked, since another version may have other keys.
    let version = root.peek("version").ok_or_else(|| root.error("must begin with version = 1"))?;
    version.integer(1..=1).map_err(|_| version.expected("1, the format that this zemock reads"))?;
    let top = root.table_with(TOP_KEYS, home_of)?;

    let (mut drivers, mut bus) = (Vec::new(), Bus::default());
    for entry in at_least_one(&top, "driver", "[[driver]]")? {
        let table = entry.table_with(DRIVER_KEYS, home_of)?;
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
pub(crate) fn with_only_device<T>(
    preset: &Preset,
    read: impl FnOnce(&Table) -> Result<T>,
) -> Result<T> {
    preset.source().parse(|root| {
        let driver = root.table(TOP_KEYS)?.require("driver")?.first().table(DRIVER_KEYS)?;
        read(&device_table(driver.require("device")?.first())?)
    })
}

fn read_driver(table: &Table, index: usize, is_npu: bool) -> Result<Driver> {
    let version = table.read("version", |entry| {
        let build =
            entry.text_as("a version such as \"1.6.33578\" or \"1.6.33578+42\"", build_number)?;
        Ok((entry.text()?.trim(), build))
    })?;
    let (version_string, build) = version.unwrap_or(DEFAULT_DRIVER_VERSION);
    let api = table.read("api", |entry| {
        let known = ZE_API_VERSION_1_0.0..=ZE_API_VERSION_CURRENT.0;
        let what = format!("a version from \"1.0\" to \"1.{}\"", known.end() - known.start());
        entry.text_as(&what, |text| packed_version(text).filter(|api| known.contains(api)))
    })?;
    // Intel's number stays at 1.3 whatever the string says: only the build counts up.
    let version: u32 = 0x0103_0000 + build;
    let mut uuid = [0; 16];
    uuid[..4].copy_from_slice(&version.to_le_bytes());
    uuid[4..8].copy_from_slice(&(index as u32 + 1).to_le_bytes());
    Ok(Driver {
        version,
        version_string: version_string.to_owned(),
        api: api.map_or(ZE_API_VERSION_CURRENT, ze_api_version_t),
        uuid: Uuid(uuid),
        is_npu,
    })
}

/// The third number of `major.minor.build[+hotfix]`.
fn build_number(text: &str) -> Option<u32> {
    let (version, hotfix) = text.split_once('+').unwrap_or((text, "0"));
    digits(hotfix, 10)?;
    dotted(version, [1 << 8, 1 << 8, 1 << 24]).map(|[_, _, build]| build)
}

/// Collects the cards of a file. Those without an address get theirs last, so that none takes a listed one.
#[derive(Default)]
struct Bus {
    cards: Vec<Card>,
    taken: BTreeSet<PciAddress>,
    /// A driver, a model, and the planes of each card of it.
    unplaced: Vec<(usize, Model, Vec<Vec<u32>>)>,
    total: usize,
}

impl Bus {
    fn add(&mut self, driver: usize, device: &Table, model: Model) -> Result<()> {
        let listed = device.get("pci");
        let count = device.read("count", |entry| entry.integer(1..=MAX_CARDS as usize))?;
        let count = count.or(listed.map(|pci| pci.items().len().max(1))).unwrap_or(1);
        self.total += count;
        if self.total > MAX_CARDS as usize {
            return Err(device.error(format_args!(
                "brings the count of cards to {}; the limit is {MAX_CARDS}",
                self.total
            )));
        }
        let planes = crate::fabric::planes(device.get("planes"), count, model.tiles)?;
        let Some(listed) = listed else {
            self.unplaced.push((driver, model, planes));
            return Ok(());
        };
        if listed.items().len() != count {
            let addresses = listed.items().len();
            return Err(listed.error(format_args!(
                "must list one address for each card: it has {addresses}, and count is {count}"
            )));
        }
        for (item, planes) in listed.items().zip(planes) {
            let address = PciAddress::read(item)?;
            if !self.taken.insert(address) {
                return Err(item.error(format_args!("gives {address} to a second card")));
            }
            self.cards.push(model.card(driver, address, planes));
        }
        Ok(())
    }

    fn into_cards(mut self) -> Vec<Card> {
        let mut slots = PciAddress::slots();
        for (driver, model, planes) in self.unplaced {
            let candidates = model.usual_address.into_iter().chain(slots.by_ref());
            let free = candidates.filter(|&address| self.taken.insert(address));
            self.cards.extend(
                planes
                    .into_iter()
                    .zip(free)
                    .map(|(planes, address)| model.card(driver, address, planes)),
            );
        }
        self.cards.sort_by_key(|card| (card.rank(), card.pci));
        self.cards
    }
}
