//! Reads a `[[driver.device]]` table. It names a model, which is a preset of one card, and overrides
//! any of its settings.

use zemock_abi::ze_command_queue_group_property_flag_t;

use crate::properties::{self, Properties};
use crate::reader::{Entry, Result, Table};
use crate::{Card, Family, PRESETS, PciAddress, PciSpeed, Peers, Preset, QueueGroup, size_text};
use crate::{MAX_CSLICES, MAX_MEMORY, MAX_QUEUE_GROUPS, MAX_QUEUES, MAX_TILES};
use crate::{MatrixUnits, Stage, Sysman, sysman};

const KEYS: &[&str] = &[
    "model",
    "count",
    "pci",
    "socket",
    "family",
    "tiles",
    "cslices",
    "memory",
    "outOfMemory",
    "pcie",
    "pciClass",
    "peers",
    "planes",
    "linkBandwidth",
    "queues",
    "properties",
    "sysman",
    "matrix",
];

/// For an error message: where a key belongs that was written in the wrong table.
pub(crate) fn proper_table(key: &str) -> Option<&'static str> {
    let among = |keys: &[&str]| keys.iter().any(|known| known.eq_ignore_ascii_case(key));
    if among(KEYS) {
        Some("directly under [[driver.device]]")
    } else if among(&["device"]) {
        Some("in a driver: write [[driver.device]]")
    } else if among(&sysman::keys()) {
        Some("in the device table \"sysman\"")
    } else {
        among(properties::KEYS).then_some("in the device table \"properties\"")
    }
}

pub(crate) fn device_table(entry: Entry) -> Result<Table> {
    entry.table_with(KEYS, proper_table)
}

/// What one card of a model is connected to.
pub(crate) struct Wiring {
    pub socket: Option<u32>,
    /// The Xe Link plane of each tile.
    pub planes: Vec<u32>,
}

/// A card that has no place in a node yet.
pub(crate) struct Model {
    family: Family,
    pci_speed: PciSpeed,
    /// It follows the family unless it is given.
    pci_class: Option<u32>,
    peers: Peers,
    link_bandwidth: u32,
    pub tiles: u32,
    cslices: u32,
    memory: u64,
    out_of_memory: Stage,
    sysman: Sysman,
    matrix: MatrixUnits,
    queue_groups: Vec<QueueGroup>,
    properties: Properties,
    /// These two follow `memory` unless they are given.
    total_size: Option<u64>,
    max_allocation: Option<u64>,
    /// Where the model sits in every machine, as an integrated GPU does.
    pub usual_address: Option<PciAddress>,
}

impl Model {
    pub fn read(table: &Table) -> Result<Self> {
        let models =
            PRESETS.iter().filter(|preset| preset.is_model).map(|preset| (preset.name, preset));
        let base = table.read("model", |entry| Self::of_preset(entry.choice(models)?))?;
        let base = base.as_ref();
        if base.is_none() && table.get("properties").is_none() {
            return Err(table.error("needs the key model, as in model = \"max1550\""));
        }
        let properties_table =
            table.read("properties", |entry| entry.table_with(properties::KEYS, proper_table))?;

        // These are optional even without a model.
        let sysman = base.map_or(Sysman::DEFAULT, |base| base.sysman);
        let sysman = table.read("sysman", |entry| sysman.read(entry))?.unwrap_or(sysman);
        let out_of_memory = table.read("outOfMemory", Stage::read)?.unwrap_or(Stage::Allocation);
        let pci_speed = table.read("pcie", PciSpeed::read)?.or(base.map(|base| base.pci_speed));
        let pci_class = table.read("pciClass", |entry| entry.integer(0..=0xff_ffff))?;
        let link_bandwidth = table.read("linkBandwidth", |entry| entry.integer(0..=1_000_000))?;
        let link_bandwidth = link_bandwidth.or(base.map(|base| base.link_bandwidth));

        // These come from the table or from the model.
        let family = table.read_or("family", base.map(|base| base.family), Family::read)?;
        let matrix = Self::matrix_units(table, base, family)?;
        let peers = table.read_or("peers", base.map(|base| base.peers), Peers::read)?;
        let tiles = table
            .read_or("tiles", base.map(|base| base.tiles), |entry| entry.integer(1..=MAX_TILES))?;
        let cslices = table.read_or("cslices", base.map(|base| base.cslices), |entry| {
            entry.integer(1..=MAX_CSLICES)
        })?;
        let memory = table.read_or("memory", base.map(|base| base.memory), |entry| {
            entry.size(1 << 20..=MAX_MEMORY)
        })?;
        let queue_groups =
            table.read_or("queues", base.map(|base| base.queue_groups.clone()), queue_groups)?;
        let properties = match (&properties_table, base) {
            (None, Some(base)) => base.properties.clone(),
            (own, _) => Properties::read(
                own.as_ref().unwrap_or(table),
                base.map(|base| &base.properties),
                family,
            )?,
        };
        let size = |key| match &properties_table {
            Some(table) => table.read(key, properties::size),
            None => Ok(None),
        };

        let model = Self {
            family,
            pci_speed: pci_speed.unwrap_or(PciSpeed::UNKNOWN),
            pci_class: pci_class.or(base.and_then(|base| base.pci_class)),
            peers,
            link_bandwidth: link_bandwidth.unwrap_or(0),
            tiles,
            cslices,
            memory,
            out_of_memory,
            sysman,
            matrix,
            queue_groups,
            properties,
            total_size: size("totalSize")?.or(base.and_then(|base| base.total_size)),
            max_allocation: size("maxMemAllocSize")?.or(base.and_then(|base| base.max_allocation)),
            usual_address: base.and_then(|base| base.usual_address),
        };
        model.check(table, properties_table.as_ref())?;
        Ok(model)
    }

    /// A device that has neither a model nor the table has the units of its family's first model.
    fn matrix_units(table: &Table, base: Option<&Self>, family: Family) -> Result<MatrixUnits> {
        let inherited = base.map(|base| base.matrix.clone());
        let model = match (table.get("matrix"), inherited, family) {
            (Some(entry), inherited, _) => return inherited.unwrap_or_default().read(entry),
            (None, Some(inherited), _) => return Ok(inherited),
            (None, None, Family::XeLp | Family::Npu) => return Ok(MatrixUnits::default()),
            (None, None, Family::XeHpg) => "arc-a770",
            (None, None, Family::XeHpc) => "max1550",
            (None, None, Family::Xe2) => "arc-b580",
        };
        Ok(Self::of_preset(Preset::named(model)?)?.matrix)
    }

    /// The one device of a preset that is a model.
    fn of_preset(preset: &Preset) -> Result<Self> {
        super::with_only_device(preset, |table| {
            let model = Self::read(table)?;
            Ok(Self { usual_address: table.read("pci", PciAddress::read)?, ..model })
        })
    }

    /// Refuses values that contradict each other. Sizes that come from a model shrink to fit instead.
    fn check(&self, table: &Table, properties: Option<&Table>) -> Result<()> {
        let limits = [
            ("totalSize", self.total_size, self.memory, "memory of a tile"),
            ("maxMemAllocSize", self.max_allocation, self.capacity(), "that a tile can allocate"),
        ];
        for (key, size, limit, what) in limits {
            if let Some(entry) = properties.and_then(|table| table.get(key))
                && size > Some(limit)
            {
                return Err(entry.error(format_args!(
                    "is more than the {} {what}; lower or remove it",
                    size_text(limit)
                )));
            }
        }
        if self.family == Family::Npu && self.tiles > 1 {
            return Err(table
                .require("tiles")
                .or(table.require("family"))?
                .error("gives an NPU more than one tile"));
        }
        let fixed =
            self.queue_groups.iter().filter(|group| group.computes() && !group.follows_cslices);
        match fixed.map(|group| group.numQueues).max() {
            Some(queues) if queues > self.cslices => {
                Err(table.require("queues").or(table.require("cslices"))?.error(format_args!(
                    "gives a compute group {queues} queues on {} c-slices; raise cslices",
                    self.cslices
                )))
            }
            _ => Ok(()),
        }
    }

    /// Intel's driver keeps a twentieth of the memory back, in whole pages. An NPU reports a total of 0 and
    /// allocates all the same.
    fn capacity(&self) -> u64 {
        match self.total_size {
            None | Some(0) => self.memory * 95 / 100 / 4096 * 4096,
            Some(total) => total.min(self.memory),
        }
    }

    pub fn is_npu(&self) -> bool {
        self.family == Family::Npu
    }

    pub fn card(&self, driver: usize, pci: PciAddress, wiring: Wiring) -> Card {
        let Wiring { socket, planes } = wiring;
        let Self { family, pci_speed, peers, link_bandwidth, tiles, cslices, memory, .. } = *self;
        let capacity = self.capacity();
        let within_capacity = |size: Option<u64>| size.map_or(capacity, |size| size.min(capacity));
        let properties = Properties {
            physicalSize: memory,
            totalSize: within_capacity(self.total_size),
            maxMemAllocSize: within_capacity(self.max_allocation),
            ..self.properties.clone()
        };
        let queue_groups =
            self.queue_groups.iter().map(|group| group.with_cslices(cslices)).collect();
        Card {
            driver,
            family,
            pci,
            pci_speed,
            pci_class: self.pci_class.unwrap_or(family.usual_pci_class()),
            socket,
            peers,
            link_bandwidth,
            planes,
            tiles,
            cslices,
            memory,
            capacity,
            out_of_memory: self.out_of_memory,
            sysman: self.sysman,
            matrix: self.matrix.clone(),
            serial: 0,
            queue_groups,
            properties,
        }
    }
}

fn queue_groups(entry: Entry) -> Result<Vec<QueueGroup>> {
    if !(1..=MAX_QUEUE_GROUPS).contains(&entry.items().len()) {
        return Err(entry.error(format_args!("must list from 1 to {MAX_QUEUE_GROUPS} groups")));
    }
    entry.items().map(queue_group).collect()
}

fn queue_group(entry: Entry) -> Result<QueueGroup> {
    let table = entry.table(&["flags", "numQueues", "maxMemoryFillPatternSize"])?;
    let names = ze_command_queue_group_property_flag_t::NAMES;
    let queues = table.read("numQueues", |entry| entry.integer(1..=MAX_QUEUES))?;
    let pattern = table.read("maxMemoryFillPatternSize", properties::size)?;
    let group = QueueGroup {
        flags: properties::flags(
            table.require("flags")?,
            "ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_",
            names,
        )?,
        maxMemoryFillPatternSize: pattern.map_or(usize::MAX, |bytes| bytes as usize),
        numQueues: queues.unwrap_or(1),
        follows_cslices: false,
    };
    Ok(QueueGroup { follows_cslices: group.computes() && queues.is_none(), ..group })
}
