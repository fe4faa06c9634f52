//! Models a tile's power, frequency and temperature for sysman.
//!
//! They are worked out from the measured busy time whenever someone reads them, so an idle node has
//! nothing to do. A topology may pin any of them to a fixed value.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use zemock_os::HostTime;
use zemock_topology::Tile;

use crate::node::Node;
use crate::state::EngineClass;

/// Work is recorded after each time slice, so a tile whose last was this recent is still busy.
const RECENT: Duration = Duration::from_millis(20);
const IDLE_CELSIUS: f64 = 35.;
const FULL_LOAD_CELSIUS: f64 = 80.;
/// The time constant with which the temperature follows the load.
const THERMAL_SECONDS: f64 = 2.;

/// A tile's sensors at one moment.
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
struct OperatingPoint {
    idle_watts: f64,
    busy_watts: f64,
    /// MHz.
    frequency: f64,
}

impl Node {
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
        // The time up to now is accounted under the old limit.
        for tile in self.topology.select_tiles(Some(card), None) {
            self.read_sensors(tile);
        }
        let limit = milliwatts.min(self.default_power_limits(card)[level]);
        self.card(card).power_limits[level].store(limit + 1, Relaxed);
    }

    /// The lowest and highest frequency that the hardware has, in MHz.
    pub fn frequency_limits(&self, tile: Tile) -> [u32; 2] {
        self.card_spec(tile).frequency_limits()
    }

    /// The part of [`Self::frequency_limits`] that the user allows.
    pub fn frequency_range(&self, tile: Tile) -> [u32; 2] {
        let (set, limits) = (&self.tile(tile).frequency_range, self.frequency_limits(tile));
        [0, 1].map(|end| match set[end].load(Relaxed) {
            0 => limits[end],
            megahertz => megahertz,
        })
    }

    pub fn set_frequency_range(&self, tile: Tile, range: [u32; 2]) {
        self.read_sensors(tile);
        let [lowest, highest] = self.frequency_limits(tile);
        for (end, value) in self.tile(tile).frequency_range.iter().zip(range) {
            end.store(value.clamp(lowest, highest), Relaxed);
        }
    }

    /// Power above idle goes with the frequency, which drops until the card is within its limit.
    fn operating_point(&self, tile: Tile) -> OperatingPoint {
        let sysman = self.card_spec(tile).sysman;
        let (idle, full) = (f64::from(sysman.idle_power), f64::from(sysman.power_limit));
        let [lowest, highest] = self.frequency_limits(tile).map(f64::from);
        let wanted = f64::from(self.frequency_range(tile)[1]);
        let limit = f64::from(self.power_limits(tile.card)[0]) / 1000.;
        let affordable =
            if limit >= full { highest } else { highest * (limit - idle) / (full - idle) };
        let frequency = wanted.min(affordable).max(lowest);
        let busy_watts = idle + (full - idle) * frequency / highest;
        OperatingPoint { idle_watts: idle, busy_watts, frequency }
    }

    /// Brings a tile's energy, throttled time and temperature up to date, and reads them.
    pub fn read_sensors(&self, tile: Tile) -> Reading {
        let (state, card, time) = (self.tile(tile), self.card_spec(tile), HostTime::now());
        let (pinned, tiles) = (card.sysman.pinned, f64::from(card.tiles));
        let (point, busy) = (self.operating_point(tile), self.tile_busy(tile, None, time));
        let [lowest, wanted] = self.frequency_range(tile).map(f64::from);
        let elapsed = advance(&state.sampled_age, self.age(time));
        let worked = advance(&state.sampled_busy, busy);

        let card_joules = match pinned.power {
            Some(watts) => elapsed * f64::from(watts),
            None => elapsed * point.idle_watts + worked * (point.busy_watts - point.idle_watts),
        };
        state.microjoules.fetch_add((card_joules / tiles * 1e6).round() as u64, Relaxed);
        if point.frequency < wanted {
            state.throttled.fetch_add((worked * 1e9) as u64, Relaxed);
        }

        let mut rise = f64::from_bits(state.temperature_rise.load(Relaxed));
        if elapsed > 0. {
            let relative_frequency = point.frequency / f64::from(self.frequency_limits(tile)[1]);
            // Work is recorded in lumps, so one short interval may hold more than its length.
            let target = (FULL_LOAD_CELSIUS - IDLE_CELSIUS) * relative_frequency * worked / elapsed;
            let share_reached = -(-elapsed / THERMAL_SECONDS).exp_m1();
            rise += (target - rise) * share_reached;
            state.temperature_rise.store(rise.to_bits(), Relaxed);
        }

        let last_work = state.activity(EngineClass::All).until.load(Relaxed);
        let is_busy = match pinned.load {
            Some(load) => load > 0,
            None => {
                last_work > 0 && Duration::from_nanos(time.0.saturating_sub(last_work)) < RECENT
            }
        };
        let (watts, requested, frequency) = match is_busy {
            true => (point.busy_watts, wanted, point.frequency),
            false => (point.idle_watts, lowest, lowest),
        };
        let pinned_or = |pinned: Option<u32>, modelled| pinned.map_or(modelled, f64::from);
        Reading {
            time,
            busy,
            throttled: Duration::from_nanos(state.throttled.load(Relaxed)),
            microjoules: state.microjoules.load(Relaxed),
            watts: pinned_or(pinned.power, watts) / tiles,
            requested: pinned_or(pinned.frequency, requested),
            frequency: pinned_or(pinned.frequency, frequency),
            celsius: pinned_or(pinned.temperature, (IDLE_CELSIUS + rise).min(FULL_LOAD_CELSIUS)),
        }
    }
}

/// Moves a total of nanoseconds forward, and returns by how many seconds. If two readers race, each
/// second goes to one of them.
fn advance(sampled: &AtomicU64, total: Duration) -> f64 {
    let total = total.as_nanos() as u64;
    total.saturating_sub(sampled.fetch_max(total, Relaxed)) as f64 / 1e9
}
