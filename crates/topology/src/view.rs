//! The drivers and devices that one process sees of a node. The same cards give different device
//! handles under different values of `ZE_FLAT_DEVICE_HIERARCHY`, `ZE_AFFINITY_MASK` and their like.

use std::ops::Index;

use zemock_abi::*;

use crate::environment::Refusal;
use crate::{Card, Environment, Family, Hierarchy, Properties, QueueGroup, Topology, Uuid};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct View {
    pub hierarchy: Hierarchy,
    /// What `zeDriverGet` lists. A driver whose devices are all hidden is left out.
    pub drivers: Vec<VisibleDriver>,
    /// Every handle that a program can reach, indexed by [`DeviceId`].
    pub devices: Vec<Device>,
    /// A sentence for each setting that is ignored, and last for why no GPU is visible.
    pub notes: Vec<String>,
    emulates_fp64: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VisibleDriver {
    /// Index into [`Topology::drivers`].
    pub driver: usize,
    /// What `zeDeviceGet` lists.
    pub devices: Vec<DeviceId>,
}

/// Index into [`View::devices`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeviceId(pub usize);

/// What a device handle stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    pub id: DeviceId,
    /// Index into [`Topology::cards`].
    pub card: usize,
    /// The physical tiles that it spans, ascending and never empty.
    pub tiles: Vec<u32>,
    pub uuid: Uuid,
    /// Whether it has the SUBDEVICE flag.
    pub is_subdevice: bool,
    pub subdevice_id: u32,
    /// Whether the hierarchy is FLAT, in which no device has a root or sub-devices.
    pub is_flat: bool,
    pub root: Option<DeviceId>,
    pub sub_devices: Vec<DeviceId>,
    pub queue_groups: Vec<QueueGroup>,
    /// How many c-slices each of its tiles exposes.
    pub cslices: u32,
}

/// A card that the mask leaves, wholly or in part.
struct Exposed {
    card: usize,
    tiles: Vec<u32>,
    cslices: u32,
}

impl View {
    pub fn new(topology: &Topology, environment: &Environment) -> Self {
        let cards = &topology.cards;
        let (npus, gpus): (Vec<_>, Vec<_>) =
            (0..cards.len()).partition(|&card| cards[card].family == Family::Npu);
        let mut view = Self {
            hierarchy: Hierarchy::Composite,
            drivers: Vec::new(),
            devices: Vec::new(),
            notes: Vec::new(),
            emulates_fp64: environment.emulates_fp64(),
        };
        let mut exposed = Vec::new();
        if let Some(&first) = gpus.first() {
            view.hierarchy = environment.hierarchy(cards[first].family, &mut view.notes);
            match expose_gpus(cards, gpus, environment, view.hierarchy, &mut view.notes) {
                Ok(gpus) => exposed = gpus,
                Err(reason) => view.notes.push(format!("no GPU is visible: {reason}")),
            }
        }
        // The NPU's driver reads none of the variables.
        exposed.extend(npus.into_iter().map(|card| Exposed { card, tiles: vec![0], cslices: 1 }));

        // `Device::groupDevices` puts discrete drivers first whatever the order of the cards.
        let mut drivers: Vec<_> =
            exposed.iter().map(|one| (cards[one.card].rank(), cards[one.card].driver)).collect();
        drivers.sort_unstable();
        for (_, driver) in drivers {
            if view.drivers.iter().all(|seen| seen.driver != driver) {
                let own = exposed.iter().filter(|one| cards[one.card].driver == driver);
                let devices = own.flat_map(|one| view.add_card(&cards[one.card], one)).collect();
                view.drivers.push(VisibleDriver { driver, devices });
            }
        }
        view
    }

    /// All that a handle answers, given the tiles it spans and the other devices that are visible.
    pub fn properties(&self, topology: &Topology, id: DeviceId) -> Properties {
        let device = &self[id];
        let card = &topology.cards[device.card];
        let mut properties = card.properties.spanning(device.tiles.len() as u32);
        if device.is_subdevice {
            properties.flags |= ZE_DEVICE_PROPERTY_FLAG_SUBDEVICE;
        }
        if self.emulates_fp64 && card.family == Family::XeHpg && properties.fp64flags == 0 {
            properties.moduleFlags |= ZE_DEVICE_MODULE_FLAG_FP64;
            properties.fp64flags = properties.fp16flags | ZE_DEVICE_FP_FLAG_SOFT_FLOAT;
        }
        // `getMemoryAccessProperties`: shared memory works across the tiles of a driver's only visible card.
        let listed = self
            .drivers
            .iter()
            .find(|one| one.driver == card.driver)
            .map_or(&[][..], |one| &one.devices);
        if listed.iter().all(|&other| self[other].card == device.card)
            && (listed.len() > 1 || device.is_subdevice)
        {
            properties.sharedCrossDeviceAllocCapabilities = ZE_MEMORY_ACCESS_CAP_FLAG_RW
                | ZE_MEMORY_ACCESS_CAP_FLAG_ATOMIC
                | ZE_MEMORY_ACCESS_CAP_FLAG_CONCURRENT
                | ZE_MEMORY_ACCESS_CAP_FLAG_CONCURRENT_ATOMIC;
        }
        properties
    }

    /// Adds the handles of one card, and returns those that `zeDeviceGet` lists.
    fn add_card(&mut self, card: &Card, exposed: &Exposed) -> Vec<DeviceId> {
        // A card with one tile left passes for a single-tile card, except under COMBINED.
        let lone_tile = exposed.tiles.len() == 1;
        if card.tiles == 1 || lone_tile && self.hierarchy != Hierarchy::Combined {
            return vec![self.add_device(card, exposed, None, None)];
        }
        let root =
            (self.hierarchy != Hierarchy::Flat).then(|| self.add_device(card, exposed, None, None));
        let tiles: Vec<_> = exposed
            .tiles
            .iter()
            .map(|&tile| self.add_device(card, exposed, Some(tile), root))
            .collect();
        if let Some(root) = root {
            self.devices[root.0].sub_devices.clone_from(&tiles);
            if self.hierarchy == Hierarchy::Composite {
                return vec![root];
            }
        }
        tiles
    }

    /// Adds the handle of one tile, or with no `tile` that of the card.
    fn add_device(
        &mut self,
        card: &Card,
        exposed: &Exposed,
        tile: Option<u32>,
        root: Option<DeviceId>,
    ) -> DeviceId {
        let id = DeviceId(self.devices.len());
        let tiles = tile.map_or_else(|| exposed.tiles.clone(), |tile| vec![tile]);
        // `RootDevice::createEngines`: a handle that scales over tiles has one compute queue.
        let cslices = if tiles.len() == 1 { exposed.cslices } else { 1 };
        self.devices.push(Device {
            id,
            card: exposed.card,
            tiles,
            uuid: tile.map_or_else(|| card.uuid(), |tile| card.tile_uuid(tile)),
            is_subdevice: root.is_some(),
            is_flat: self.hierarchy == Hierarchy::Flat,
            // The NPU's driver uses this field for the hardware revision.
            subdevice_id: if card.family == Family::Npu {
                card.properties.revision
            } else {
                tile.unwrap_or(0)
            },
            root,
            sub_devices: Vec::new(),
            queue_groups: card
                .queue_groups
                .iter()
                .map(|group| group.with_cslices(cslices))
                .collect(),
            cslices: exposed.cslices,
        });
        id
    }
}

impl Index<DeviceId> for View {
    type Output = Device;

    fn index(&self, id: DeviceId) -> &Device {
        &self.devices[id.0]
    }
}

/// The driver's start-up: sort the cards, apply the mask, then the c-slice counts to the cards that are left.
fn expose_gpus(
    cards: &[Card],
    mut order: Vec<usize>,
    environment: &Environment,
    hierarchy: Hierarchy,
    notes: &mut Vec<String>,
) -> Result<Vec<Exposed>, Refusal> {
    if environment.pci_order(notes) {
        order.sort_by_key(|&card| cards[card].pci);
    }
    let sorted: Vec<_> = order.iter().map(|&card| &cards[card]).collect();
    let left = order
        .into_iter()
        .zip(environment.tiles(&sorted, hierarchy, notes)?)
        .filter(|(_, tiles)| !tiles.is_empty());
    let mut exposed = Vec::new();
    for (card, tiles) in left {
        let cslices = environment.cslices(&cards[card], exposed.len())?;
        exposed.push(Exposed { card, tiles: tiles.into_iter().collect(), cslices });
    }
    environment
        .explain_cslices(&exposed.iter().map(|one| &cards[one.card]).collect::<Vec<_>>(), notes);
    Ok(exposed)
}
