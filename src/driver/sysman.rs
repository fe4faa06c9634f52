//! A card as sysman sees it: its parts, its processes and its events.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use zemock_abi::*;
use zemock_node::{EngineId, HostTime, Reading};
use zemock_report::TileUsage;
use zemock_topology::{Port, Tile};

use super::{Card, Identity, Tiles};
use crate::error::Result;

pub struct Part<T> {
    identity: Identity,
    pub card: &'static Card,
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
pub type Thermometer = Part<zes_temp_sensors_t>;
pub type FabricPort = Part<Port>;
pub type ErrorSet = Part<zes_ras_error_type_t>;

pub struct Parts {
    pub memory: Vec<MemoryModule>,
    pub engines: Vec<EngineGroup>,
    /// The first is the card's.
    pub power: Vec<PowerDomain>,
    pub frequency: Vec<FrequencyDomain>,
    pub thermometers: Vec<Thermometer>,
    pub ports: Vec<FabricPort>,
    pub errors: Vec<ErrorSet>,
    subscription: Mutex<Subscription>,
}

#[derive(Default)]
struct Subscription {
    events: zes_event_type_flags_t,
    /// The counts of events that have been delivered, or came too early.
    seen: [u32; 32],
}

impl<T> AsRef<Identity> for Part<T> {
    fn as_ref(&self) -> &Identity {
        &self.identity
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
        ((self.tile.is_some() && self.card.facts.tiles > 1).into(), self.first_tile().index)
    }

    pub fn readings(&self) -> impl Iterator<Item = Reading> {
        self.tiles().into_iter().map(|tile| self.card.live().read(tile))
    }
}

impl EngineGroup {
    pub fn busy(&self, now: HostTime) -> Duration {
        match self.kind {
            Engines::Group { computes } => {
                self.card.live().tile_busy(self.first_tile(), computes, now)
            }
            Engines::Single(engine) => self.card.live().engine_busy(engine, now),
        }
    }
}

impl Card {
    pub fn parts(&'static self) -> &'static Parts {
        self.parts.get_or_init(|| Parts::new(self))
    }

    /// For what needs root's rights on a card.
    pub fn ensure_privileged(&self) -> Result<()> {
        let refused =
            || error!(InsufficientPermissions, "the topology makes the caller unprivileged");
        if self.facts.sysman.is_privileged { Ok(()) } else { Err(refused().quietly()) }
    }

    /// The processes that have used the card, and what they have of each tile.
    pub fn users(&self) -> Vec<(u32, Vec<TileUsage>)> {
        let processes = self.live().processes(Some(self.member)).into_iter();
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
        self.reset();
        Ok(())
    }

    pub fn subscribe(&'static self, events: zes_event_type_flags_t) {
        let (mut subscription, now) = (self.parts().subscription.lock(), self.state.events());
        let kept = |bit: usize| (subscription.events & events) >> bit & 1 != 0;
        let seen =
            std::array::from_fn(|bit| if kept(bit) { subscription.seen[bit] } else { now[bit] });
        *subscription = Subscription { events, seen };
        // A thread that is listening may have nothing left to wait for.
        self.live().announce();
    }

    /// The new events of each card, once there are any, the time is up, or none is subscribed to.
    pub fn listen(
        cards: &[&'static Self],
        timeout: Option<Duration>,
    ) -> Vec<zes_event_type_flags_t> {
        let Some(live) = cards.first().map(|card| card.live()) else { return Vec::new() };
        let start = Instant::now();
        loop {
            let changes = live.changes();
            let news: Vec<_> = cards.iter().map(|card| card.take_news()).collect();
            let left = timeout.map(|timeout| timeout.saturating_sub(start.elapsed()));
            let is_deaf = cards.iter().all(|card| card.parts().subscription.lock().events == 0);
            if is_deaf || left == Some(Duration::ZERO) || news.iter().any(|&events| events != 0) {
                return news;
            }
            live.await_change(changes, left);
        }
    }

    fn take_news(&'static self) -> zes_event_type_flags_t {
        let (mut subscription, now) = (self.parts().subscription.lock(), self.state.events());
        let seen = std::mem::replace(&mut subscription.seen, now);
        (0..32).fold(0, |news, bit| news | u32::from(seen[bit] != now[bit]) << bit)
            & subscription.events
    }
}

impl Parts {
    fn new(card: &'static Card) -> Self {
        fn on<T, K: IntoIterator<Item = T>>(
            card: &'static Card,
            tiles: impl IntoIterator<Item = Option<Tile>>,
            kinds: impl Fn(Tile) -> K,
        ) -> Vec<Part<T>> {
            let parts = |tile: Option<Tile>| {
                let part = move |kind| Part { identity: Identity::new(), card, tile, kind };
                kinds(tile.unwrap_or(card.tile(0))).into_iter().map(part)
            };
            tiles.into_iter().flat_map(parts).collect()
        }
        let (live, is_discrete) = (card.live(), !card.facts.is_integrated());
        let tiles = || card.tiles().into_iter().map(Some);
        let whole_and_tiles =
            || [None].into_iter().chain(card.sub_devices().map(|it| Some(card.tile(it))));
        let engines = |tile| {
            let has = |computes: &Option<bool>| {
                live.engines(tile)
                    .any(|it| computes.is_none_or(|wanted| wanted == live.computes(it)))
            };
            let groups = [None, Some(true), Some(false)].into_iter().filter(has);
            let groups: Vec<_> = groups.map(|computes| Engines::Group { computes }).collect();
            groups.into_iter().chain(live.engines(tile).map(Engines::Single))
        };
        let sensors = [ZES_TEMP_SENSORS_GLOBAL, ZES_TEMP_SENSORS_GPU, ZES_TEMP_SENSORS_MEMORY];
        let errors = [ZES_RAS_ERROR_TYPE_CORRECTABLE, ZES_RAS_ERROR_TYPE_UNCORRECTABLE];
        let ports = |tile: Tile| live.topology.ports_among(Some(tile.card), Some(tile.index), None);
        Self {
            // An integrated GPU has no memory of its own to list.
            memory: on(card, tiles().filter(|_| is_discrete), |_| [Memory]),
            engines: on(card, tiles(), engines),
            power: on(card, whole_and_tiles(), |_| [Power]),
            frequency: on(card, tiles(), |_| [Frequency]),
            thermometers: on(card, whole_and_tiles(), |_| {
                sensors[..2 + usize::from(is_discrete)].to_vec()
            }),
            ports: on(card, tiles(), ports),
            errors: on(card, tiles(), |_| errors),
            subscription: Mutex::default(),
        }
    }
}
