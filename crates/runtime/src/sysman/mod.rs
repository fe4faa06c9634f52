//! The cards as sysman sees them: their parts, their processes and their events.

mod fabric;
mod frequency;
mod health;
mod parts;
mod power;
mod support;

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
pub use parts::Parts;
pub use power::PowerLimit;
pub use support::lacking;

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
        ensure!(
            !self.is_legacy_only() || first.spec.family.mixes_sysman_modes(),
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

    /// Whether sysman runs by `ZES_ENABLE_SYSMAN=1` alone. Intel's driver has older code for that.
    pub fn is_legacy_only(&self) -> bool {
        self.is_legacy.get() == Some(&true) && !self.is_started.load(Relaxed)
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
            self.is_legacy.get() == Some(&true) || self.is_started.load(Relaxed),
            Uninitialized,
            "a core device handle works as a sysman handle only after zesInit, or with ZES_ENABLE_SYSMAN=1"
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
pub type PowerDomain = Part<zes_power_domain_t>;
pub type FrequencyDomain = Part<zes_freq_domain_t>;
pub type TemperatureSensor = Part<zes_temp_sensors_t>;
pub type FabricPort = Part<Port>;
pub type ErrorSet = Part<zes_ras_error_type_t>;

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
    pub fn engine_type(&self) -> zes_engine_group_t {
        match self.kind {
            Engines::Group { computes: None } => ZES_ENGINE_GROUP_ALL,
            Engines::Group { computes: Some(true) } => ZES_ENGINE_GROUP_COMPUTE_ALL,
            Engines::Group { computes: Some(false) } => ZES_ENGINE_GROUP_COPY_ALL,
            Engines::Single(engine) if self.card.node().computes(engine) => {
                ZES_ENGINE_GROUP_COMPUTE_SINGLE
            }
            Engines::Single(_) => ZES_ENGINE_GROUP_COPY_SINGLE,
        }
    }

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

    /// Intel's driver adds `events` to the earlier ones, unless there are none.
    pub fn subscribe(&self, mut events: zes_event_type_flags_t) {
        let (mut subscription, now) = (self.subscription.lock(), self.state().events());
        if events != 0 && self.sysman().is_real() {
            events |= subscription.events;
        }
        let kept = |bit: usize| (subscription.events & events) >> bit & 1 != 0;
        let seen =
            std::array::from_fn(|bit| if kept(bit) { subscription.seen[bit] } else { now[bit] });
        *subscription = Subscription { events, seen };
        // A thread that is listening may have nothing left to wait for.
        self.node().notify_change();
    }

    /// The new events of each card, once there are any, the time is up, or none is subscribed to.
    /// With none from the start, Intel's driver waits out the time, and so do we unless it is endless.
    pub fn listen(cards: &[&Self], timeout: Option<Duration>) -> Vec<zes_event_type_flags_t> {
        let Some(node) = cards.first().map(|card| card.node()) else { return Vec::new() };
        let start = Instant::now();
        let is_subscribed = || cards.iter().any(|card| card.subscription.lock().events != 0);
        let mut waits_anyway = timeout.is_some() && cards[0].sysman().is_real();
        loop {
            let changes = node.changes();
            let new: Vec<_> = cards.iter().map(|card| card.take_new_events()).collect();
            let left = timeout.map(|timeout| timeout.saturating_sub(start.elapsed()));
            let is_subscribed = is_subscribed();
            waits_anyway &= !is_subscribed;
            if !(is_subscribed || waits_anyway)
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
