//! The cards as sysman sees them: their parts, their processes and their events.

mod fabric;
mod frequency;
mod health;
mod power;

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use zemock_abi::*;
use zemock_node::{EngineId, HostTime, Reading};
use zemock_report::TileUsage;
use zemock_topology::{Family, Port, Tile, Uuid};

pub use health::{Ecc, RasConfig};
pub use power::{DEFAULT_INTERVAL_MS, PowerLevel, PowerLimits};

use crate::card::{Card, Tiles};
use crate::device::Device;
use crate::error::Result;
use crate::handle_cell::{HandleCell, has_handle_cell};
use crate::scheduler::Scheduler;

/// The driver that `zesInit` starts. It sees every GPU, whatever the mask.
pub struct Sysman {
    handle: HandleCell,
    /// By physical number.
    cards: Vec<Arc<ManagedCard>>,
    is_started: AtomicBool,
    /// Core handles serve as sysman handles, since `zeInit` saw `ZES_ENABLE_SYSMAN=1`.
    is_legacy: OnceCell<bool>,
}

/// What sysman calls a device.
pub struct ManagedCard {
    handle: HandleCell,
    card: Arc<Card>,
    scheduler: Arc<Scheduler>,
    parts: OnceCell<Parts>,
    subscription: Mutex<Subscription>,
}

has_handle_cell!(Sysman, ManagedCard);

impl Sysman {
    pub(crate) fn new(cards: &[Arc<Card>], scheduler: &Arc<Scheduler>) -> Self {
        let manage = |card: &Arc<Card>| ManagedCard {
            handle: HandleCell::new(),
            card: card.clone(),
            scheduler: scheduler.clone(),
            parts: OnceCell::new(),
            subscription: Mutex::default(),
        };
        let cards = cards.iter().map(manage).map(Arc::new).collect();
        Self {
            handle: HandleCell::new(),
            cards,
            is_started: false.into(),
            is_legacy: OnceCell::new(),
        }
    }

    /// Called by each core init call. Only the first counts.
    pub fn set_legacy_mode(&self, is_on: bool) {
        self.is_legacy.get_or_init(|| is_on);
    }

    pub fn start(&self) -> Result<()> {
        let first = self.gpus().first().copied();
        let first =
            first.ok_or_else(|| error!(Uninitialized, "the topology has no GPU").quietly())?;
        let comes_second = self.is_legacy.get() == Some(&true) && !self.is_started.load(Relaxed);
        ensure!(
            !comes_second || first.spec.family.mixes_sysman_modes(),
            Uninitialized,
            "on this card, Intel's driver refuses zesInit once zeInit has seen ZES_ENABLE_SYSMAN=1"
        );
        self.is_started.store(true, Relaxed);
        Ok(())
    }

    pub fn ensure_started(&self) -> Result<()> {
        ensure!(self.is_started.load(Relaxed), Uninitialized, "zesInit has not been called");
        Ok(())
    }

    pub fn gpus(&self) -> Vec<&Arc<ManagedCard>> {
        self.cards.iter().filter(|card| card.spec.family != Family::Npu).collect()
    }

    /// The card with this UUID, and the tile if it is a tile's.
    pub fn card_by_uuid(&self, uuid: Uuid) -> Option<(&Arc<ManagedCard>, Option<u32>)> {
        self.gpus().into_iter().find_map(|card| {
            let tile = card.sub_devices().find(|&tile| card.spec.tile_uuid(tile) == uuid);
            (tile.is_some() || card.spec.uuid() == uuid).then_some((card, tile))
        })
    }

    /// The card that a core handle stands for in a sysman call. A tile answers for its whole card.
    pub fn card_of(&self, device: &Device) -> Result<&Arc<ManagedCard>> {
        ensure!(
            self.is_legacy.get() == Some(&true),
            Uninitialized,
            "a core device handle works as a sysman handle only with ZES_ENABLE_SYSMAN=1; \
             after zesInit, use zesDeviceGet or zesDriverGetDeviceByUuidExp"
        );
        Ok(&self.cards[device.card.index])
    }
}

impl Deref for ManagedCard {
    type Target = Card;

    fn deref(&self) -> &Card {
        &self.card
    }
}

/// Something of a card that sysman gives a handle for, such as a power domain.
pub struct Part<T> {
    handle: HandleCell,
    pub card: Arc<Card>,
    /// None for a part of the whole card.
    pub tile: Option<Tile>,
    pub kind: T,
}

pub struct Memory;
pub struct Power;
pub struct Frequency;

#[derive(Clone, Copy)]
pub enum Engines {
    /// All of a tile's, or those that do or do not compute.
    Group {
        computes: Option<bool>,
    },
    Single(EngineId),
}

pub type MemoryModule = Part<Memory>;
pub type EngineGroup = Part<Engines>;
pub type PowerDomain = Part<Power>;
pub type FrequencyDomain = Part<Frequency>;
pub type TemperatureSensor = Part<zes_temp_sensors_t>;
pub type FabricPort = Part<Port>;
pub type ErrorSet = Part<zes_ras_error_type_t>;

pub struct Parts {
    pub memory: Vec<Arc<MemoryModule>>,
    pub engines: Vec<Arc<EngineGroup>>,
    /// The first is the card's.
    pub power: Vec<Arc<PowerDomain>>,
    pub frequency: Vec<Arc<FrequencyDomain>>,
    pub temperature: Vec<Arc<TemperatureSensor>>,
    pub ports: Vec<Arc<FabricPort>>,
    pub errors: Vec<Arc<ErrorSet>>,
}

#[derive(Default)]
struct Subscription {
    events: zes_event_type_flags_t,
    /// The counts of events that have been delivered, or came too early.
    seen: [u32; 32],
}

impl<T> AsRef<HandleCell> for Part<T> {
    fn as_ref(&self) -> &HandleCell {
        &self.handle
    }
}

impl<T> Part<T> {
    pub fn tiles(&self) -> Tiles {
        self.tile.map_or_else(|| self.card.tiles(), |tile| [tile].into_iter().collect())
    }

    pub fn first_tile(&self) -> Tile {
        self.tile.unwrap_or(self.card.tile(0))
    }

    /// `onSubdevice` and `subdeviceId`.
    pub fn location(&self) -> (ze_bool_t, u32) {
        ((self.tile.is_some() && self.card.spec.tiles > 1).into(), self.first_tile().index)
    }

    pub fn readings(&self) -> impl Iterator<Item = Reading> {
        self.tiles().into_iter().map(|tile| self.card.node().read_sensors(tile))
    }
}

impl EngineGroup {
    pub fn busy(&self, now: HostTime) -> Duration {
        match self.kind {
            Engines::Group { computes } => {
                self.card.node().tile_busy(self.first_tile(), computes, now)
            }
            Engines::Single(engine) => self.card.node().engine_busy(engine, now),
        }
    }
}

impl ManagedCard {
    pub fn parts(&self) -> &Parts {
        self.parts.get_or_init(|| Parts::new(&self.card))
    }

    /// The processes that have used the card, and what they have of each tile.
    pub fn users(&self) -> Vec<(u32, Vec<TileUsage>)> {
        let processes = self.member.processes().into_iter();
        let on_card = processes.map(|process| {
            (
                process.pid(),
                self.tiles().iter().map(|&tile| process.usage_of(tile)).collect::<Vec<_>>(),
            )
        });
        on_card.filter(|(_, tiles)| tiles.iter().any(TileUsage::is_used)).collect()
    }

    /// A card's driver kills the other users to force a reset. Ours only lose the device.
    pub fn request_reset(&self, is_forced: bool) -> Result<()> {
        self.ensure_privileged()?;
        let other = self.users().into_iter().find(|&(pid, _)| pid != std::process::id());
        if let Some((pid, _)) = other.filter(|_| !is_forced) {
            return Err(error!(InUse, "process {pid} is using card {}", self.index).quietly());
        }
        self.scheduler.reset_card(self);
        Ok(())
    }

    pub fn subscribe(&self, events: zes_event_type_flags_t) {
        let (mut subscription, now) = (self.subscription.lock(), self.state().events());
        let kept = |bit: usize| (subscription.events & events) >> bit & 1 != 0;
        let seen =
            std::array::from_fn(|bit| if kept(bit) { subscription.seen[bit] } else { now[bit] });
        *subscription = Subscription { events, seen };
        // A thread that is listening may have nothing left to wait for.
        self.node().notify_change();
    }

    /// The new events of each card, once there are any, the time is up, or none is subscribed to.
    pub fn listen(cards: &[&Self], timeout: Option<Duration>) -> Vec<zes_event_type_flags_t> {
        let Some(node) = cards.first().map(|card| card.node()) else { return Vec::new() };
        let start = Instant::now();
        loop {
            let changes = node.changes();
            let new: Vec<_> = cards.iter().map(|card| card.take_new_events()).collect();
            let left = timeout.map(|timeout| timeout.saturating_sub(start.elapsed()));
            let has_no_subscription = cards.iter().all(|card| card.subscription.lock().events == 0);
            if has_no_subscription
                || left == Some(Duration::ZERO)
                || new.iter().any(|&events| events != 0)
            {
                return new;
            }
            node.wait_for_change(changes, left);
        }
    }

    fn take_new_events(&self) -> zes_event_type_flags_t {
        let (mut subscription, now) = (self.subscription.lock(), self.state().events());
        let seen = std::mem::replace(&mut subscription.seen, now);
        (0..32).fold(0, |new, bit| new | u32::from(seen[bit] != now[bit]) << bit)
            & subscription.events
    }
}

impl Parts {
    fn new(card: &Arc<Card>) -> Self {
        fn on<T, K: IntoIterator<Item = T>>(
            card: &Arc<Card>,
            tiles: impl IntoIterator<Item = Option<Tile>>,
            kinds: impl Fn(Tile) -> K,
        ) -> Vec<Arc<Part<T>>> {
            let parts = |tile: Option<Tile>| {
                let part = move |kind| {
                    Arc::new(Part { handle: HandleCell::new(), card: card.clone(), tile, kind })
                };
                kinds(tile.unwrap_or(card.tile(0))).into_iter().map(part)
            };
            tiles.into_iter().flat_map(parts).collect()
        }
        let (node, is_discrete) = (card.node(), !card.spec.is_integrated());
        let tiles = || card.tiles().into_iter().map(Some);
        let whole_and_tiles =
            || [None].into_iter().chain(card.sub_devices().map(|it| Some(card.tile(it))));
        let engines = |tile| {
            let has = |computes: &Option<bool>| {
                node.engines(tile)
                    .any(|it| computes.is_none_or(|wanted| wanted == node.computes(it)))
            };
            let groups = [None, Some(true), Some(false)].into_iter().filter(has);
            let groups: Vec<_> = groups.map(|computes| Engines::Group { computes }).collect();
            groups.into_iter().chain(node.engines(tile).map(Engines::Single))
        };
        let sensors = [ZES_TEMP_SENSORS_GLOBAL, ZES_TEMP_SENSORS_GPU, ZES_TEMP_SENSORS_MEMORY];
        let errors = [ZES_RAS_ERROR_TYPE_CORRECTABLE, ZES_RAS_ERROR_TYPE_UNCORRECTABLE];
        let ports =
            |tile: Tile| node.topology.select_ports(Some(tile.card), Some(tile.index), None);
        Self {
            // An integrated GPU has no memory of its own to list.
            memory: on(card, tiles().filter(|_| is_discrete), |_| [Memory]),
            engines: on(card, tiles(), engines),
            power: on(card, whole_and_tiles(), |_| [Power]),
            frequency: on(card, tiles(), |_| [Frequency]),
            temperature: on(card, whole_and_tiles(), |_| {
                sensors[..2 + usize::from(is_discrete)].to_vec()
            }),
            ports: on(card, tiles(), ports),
            errors: on(card, tiles(), |_| errors),
        }
    }
}
