//! Measures the work on each engine: busy time, launches and bytes copied. `power` derives the
//! sensor readings from it.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use zemock_os::HostTime;
use zemock_topology::Tile;

use crate::faults::EngineHealth;
use crate::layout::EngineId;
use crate::member::Member;
use crate::node::Node;
use crate::state::{Activity, EngineClass, EngineCounters, EngineState, TileState};

/// A sensor reading takes the load since the last one to be even, so work forces one this often.
const MAX_SAMPLE_INTERVAL: Duration = Duration::from_millis(100);

/// Where one process records its work on one engine.
#[derive(Clone)]
pub struct EngineMeter {
    member: Member,
    tile: Tile,
    class: EngineClass,
    /// Offsets in the node, which are not worked out again for each command.
    tile_state: usize,
    engine_state: usize,
    engine_counters: usize,
}

impl Member {
    pub fn meter(&self, engine: EngineId) -> EngineMeter {
        let layout = &self.node().layout;
        EngineMeter {
            member: self.clone(),
            tile: engine.tile,
            class: if self.node().computes(engine) {
                EngineClass::Compute
            } else {
                EngineClass::Copy
            },
            tile_state: layout.tile(engine.tile),
            engine_state: layout.engine(engine),
            engine_counters: layout.engine_counters(self.process().slot, engine),
        }
    }
}

impl EngineMeter {
    pub fn record_busy(&self, from: HostTime, to: HostTime) {
        let node = self.member.node();
        let tile: &TileState = node.at(self.tile_state);
        let last_sample = Duration::from_nanos(tile.sampled_age.load(Relaxed));
        if node.age(to) > last_sample + MAX_SAMPLE_INTERVAL {
            node.read_sensors(self.tile);
        }
        for activity in
            [&self.engine().activity, tile.activity(EngineClass::All), tile.activity(self.class)]
        {
            // Intervals that overlap count once.
            let counted = activity.until.fetch_max(to.0, Relaxed);
            activity.busy.fetch_add(to.0.saturating_sub(from.0.max(counted)), Relaxed);
        }
    }

    pub fn record_launch(&self) {
        self.engine_counters().launches.fetch_add(1, Relaxed);
    }

    pub fn record_copy(&self, bytes: u64) {
        self.engine_counters().bytes.fetch_add(bytes, Relaxed);
    }

    pub fn health(&self) -> EngineHealth {
        self.engine().health()
    }

    fn engine(&self) -> &EngineState {
        self.member.node().at(self.engine_state)
    }

    fn engine_counters(&self) -> &EngineCounters {
        self.member.node().at(self.engine_counters)
    }
}

impl Node {
    pub fn engine_busy(&self, engine: EngineId, now: HostTime) -> Duration {
        self.busy(engine.tile, &self.engine(engine).activity, now)
    }

    /// The time that any engine of a tile was busy, or any that does or does not compute.
    pub fn tile_busy(&self, tile: Tile, computes: Option<bool>, now: HostTime) -> Duration {
        let class = match computes {
            None => EngineClass::All,
            Some(true) => EngineClass::Compute,
            Some(false) => EngineClass::Copy,
        };
        self.busy(tile, self.tile(tile).activity(class), now)
    }

    fn busy(&self, tile: Tile, activity: &Activity, now: HostTime) -> Duration {
        match self.card_spec(tile).sysman.pinned.load {
            Some(percent) => self.age(now) * percent / 100,
            None => Duration::from_nanos(activity.busy.load(Relaxed)),
        }
    }
}
