//! Readings that follow the work. Busy time is measured, and power, frequency and temperature are
//! worked out from it whenever someone looks, so an idle node has nothing to do.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use zemock_topology::{Card, Tile};

use crate::layout::{Activity, EngineState, EngineUse, TileState};
use crate::{EngineId, HostTime, Member, Node, Pace};

/// Work is credited after each slice, so a tile whose last was this recent is still at it.
const RECENT: Duration = Duration::from_millis(20);
const EVEN_SPELL: Duration = Duration::from_millis(100);
const IDLE_CELSIUS: f64 = 35.;
const FULL_LOAD_CELSIUS: f64 = 80.;
const THERMAL_SECONDS: f64 = 2.;

/// Where one process records its work on one engine.
#[derive(Clone)]
pub struct EngineMeter {
    member: Member,
    tile: Tile,
    /// Which of the tile's activities it adds to, besides that of all engines.
    group: usize,
    /// Offsets in the node, which are not worked out again for each command.
    tile_state: usize,
    engine_state: usize,
    engine_use: usize,
}

impl Member {
    pub fn meter(&self, engine: EngineId) -> EngineMeter {
        let layout = &self.node().layout;
        EngineMeter {
            member: self.clone(),
            tile: engine.tile,
            group: if self.node().computes(engine) { 1 } else { 2 },
            tile_state: layout.tile(engine.tile),
            engine_state: layout.engine(engine),
            engine_use: layout.engine_use(self.process().slot, engine),
        }
    }
}

impl EngineMeter {
    pub fn was_busy(&self, from: HostTime, to: HostTime) {
        let node = self.member.node();
        let tile: &TileState = node.at(self.tile_state);
        // A reading takes the load since the last one to be even.
        if node.age(to) > Duration::from_nanos(tile.settled[0].load(Relaxed)) + EVEN_SPELL {
            node.read(self.tile);
        }
        for activity in [&self.engine().activity, &tile.activity[0], &tile.activity[self.group]] {
            // Intervals that overlap count once.
            let counted = activity.until.fetch_max(to.0, Relaxed);
            activity.busy.fetch_add(to.0.saturating_sub(from.0.max(counted)), Relaxed);
        }
    }

    pub fn launched(&self) {
        self.engine_use().launches.fetch_add(1, Relaxed);
    }

    pub fn copied(&self, bytes: u64) {
        self.engine_use().bytes.fetch_add(bytes, Relaxed);
    }

    pub fn pace(&self) -> Pace {
        self.engine().pace()
    }

    fn engine(&self) -> &EngineState {
        self.member.node().at(self.engine_state)
    }

    fn engine_use(&self) -> &EngineUse {
        self.member.node().at(self.engine_use)
    }
}

/// A tile at one moment.
#[derive(Clone, Copy)]
pub struct Reading {
    pub time: HostTime,
    /// These three are totals since the node started.
    pub busy: Duration,
    pub throttled: Duration,
    pub microjoules: u64,
    pub watts: f64,
    /// MHz: what the tile would run at, and what the power limit leaves of that.
    pub requested: f64,
    pub frequency: f64,
    pub celsius: f64,
}

/// How a whole card runs under load, given its limits.
struct Regime {
    idle: f64,
    watts: f64,
    frequency: f64,
}

impl Node {
    pub(crate) fn engine(&self, engine: EngineId) -> &EngineState {
        self.at(self.layout.engine(engine))
    }

    pub fn age(&self, now: HostTime) -> Duration {
        Duration::from_nanos(now.0.saturating_sub(self.header().born.load(Relaxed)))
    }

    pub fn engine_busy(&self, engine: EngineId, now: HostTime) -> Duration {
        self.busy(engine.tile, &self.engine(engine).activity, now)
    }

    /// The time that any engine of a tile was busy, or any that does or does not compute.
    pub fn tile_busy(&self, tile: Tile, computes: Option<bool>, now: HostTime) -> Duration {
        let index = computes.map_or(0, |computes| if computes { 1 } else { 2 });
        self.busy(tile, &self.tile(tile).activity[index], now)
    }

    fn busy(&self, tile: Tile, activity: &Activity, now: HostTime) -> Duration {
        match self.facts(tile).sysman.pinned.load {
            Some(percent) => self.age(now) * percent / 100,
            None => Duration::from_nanos(activity.busy.load(Relaxed)),
        }
    }

    fn facts(&self, tile: Tile) -> &Card {
        &self.topology.cards[tile.card]
    }

    /// Milliwatts, sustained and peak.
    pub fn default_power_limits(&self, card: usize) -> [u32; 2] {
        let sustained = self.topology.cards[card].sysman.power_limit * 1000;
        [sustained, 2 * sustained]
    }

    pub fn power_limits(&self, card: usize) -> [u32; 2] {
        let (set, usual) = (&self.card(card).power_limits, self.default_power_limits(card));
        [0, 1].map(|level| set[level].load(Relaxed).checked_sub(1).unwrap_or(usual[level]))
    }

    /// Like a card's firmware, this takes no more than the default.
    pub fn set_power_limit(&self, card: usize, level: usize, milliwatts: u32) {
        self.topology.tiles_among(Some(card), None).for_each(|tile| _ = self.read(tile));
        let limit = milliwatts.min(self.default_power_limits(card)[level]);
        self.card(card).power_limits[level].store(limit + 1, Relaxed);
    }

    /// MHz.
    pub fn frequency_limits(&self, tile: Tile) -> [u32; 2] {
        let card = self.facts(tile);
        let highest = card.properties.coreClockRate.max(1);
        [card.sysman.min_frequency.min(highest), highest]
    }

    pub fn frequency_range(&self, tile: Tile) -> [u32; 2] {
        let (set, limits) = (&self.tile(tile).frequency_range, self.frequency_limits(tile));
        [0, 1].map(|end| Some(set[end].load(Relaxed)).filter(|&set| set > 0).unwrap_or(limits[end]))
    }

    pub fn set_frequency_range(&self, tile: Tile, range: [u32; 2]) {
        self.read(tile);
        let [lowest, highest] = self.frequency_limits(tile);
        for (end, value) in self.tile(tile).frequency_range.iter().zip(range) {
            end.store(value.clamp(lowest, highest), Relaxed);
        }
    }

    /// Power above idle goes with the frequency, which drops until the card is within its limit.
    fn regime(&self, tile: Tile) -> Regime {
        let sysman = self.facts(tile).sysman;
        let (idle, full) = (f64::from(sysman.idle_power), f64::from(sysman.power_limit));
        let [lowest, highest] = self.frequency_limits(tile).map(f64::from);
        let wanted = f64::from(self.frequency_range(tile)[1]);
        let limit = f64::from(self.power_limits(tile.card)[0]) / 1000.;
        let affordable =
            if limit >= full { highest } else { highest * (limit - idle) / (full - idle) };
        let frequency = wanted.min(affordable).max(lowest);
        Regime { idle, watts: idle + (full - idle) * frequency / highest, frequency }
    }

    pub fn read(&self, tile: Tile) -> Reading {
        let (state, card, time) = (self.tile(tile), self.facts(tile), HostTime::now());
        let (pinned, tiles) = (card.sysman.pinned, f64::from(card.tiles));
        let (regime, busy) = (self.regime(tile), self.tile_busy(tile, None, time));
        let [lowest, wanted] = self.frequency_range(tile).map(f64::from);

        let since = |index: usize, total: Duration| {
            let total = total.as_nanos() as u64;
            total.saturating_sub(state.settled[index].fetch_max(total, Relaxed)) as f64 / 1e9
        };
        let (elapsed, worked) = (since(0, self.age(time)), since(1, busy));
        let modelled = elapsed * regime.idle + worked * (regime.watts - regime.idle);
        let joules = pinned.power.map_or(modelled, |watts| elapsed * f64::from(watts)) / tiles;
        state.microjoules.fetch_add((joules * 1e6).round() as u64, Relaxed);
        if regime.frequency < wanted {
            state.throttled.fetch_add((worked * 1e9) as u64, Relaxed);
        }
        let mut warmth = f64::from_bits(state.warmth.load(Relaxed));
        if elapsed > 0. {
            let effort = regime.frequency / f64::from(self.frequency_limits(tile)[1]);
            // Work arrives in lumps, so one short interval may hold more than its length.
            let target = (FULL_LOAD_CELSIUS - IDLE_CELSIUS) * effort * worked / elapsed;
            warmth += (target - warmth) * -(-elapsed / THERMAL_SECONDS).exp_m1();
            state.warmth.store(warmth.to_bits(), Relaxed);
        }

        let last = state.activity[0].until.load(Relaxed);
        let is_busy = last > 0 && Duration::from_nanos(time.0.saturating_sub(last)) < RECENT;
        let (watts, requested, frequency) = match pinned.load.map_or(is_busy, |load| load > 0) {
            true => (regime.watts, wanted, regime.frequency),
            false => (regime.idle, lowest, lowest),
        };
        let pin = |pinned: Option<u32>, modelled| pinned.map_or(modelled, f64::from);
        Reading {
            time,
            busy,
            throttled: Duration::from_nanos(state.throttled.load(Relaxed)),
            microjoules: state.microjoules.load(Relaxed),
            watts: pin(pinned.power, watts) / tiles,
            requested: pin(pinned.frequency, requested),
            frequency: pin(pinned.frequency, frequency),
            celsius: pin(pinned.temperature, (IDLE_CELSIUS + warmth).min(FULL_LOAD_CELSIUS)),
        }
    }
}
