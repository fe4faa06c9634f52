//! The timeline. Each event is written as it ends, so a crash or a hang loses none.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use parking_lot::Mutex;
use serde_json::{Value, json};
use zemock_node::{EngineId, HostTime};

use super::{Actor, settings};
use crate::message::say;

/// Above any thread's id.
const FIRST_ENGINE_TRACK: u32 = 1 << 23;

/// A moment on a track, where an arrow can start or end.
#[derive(Clone, Copy)]
pub struct Spot {
    track: u32,
    time: HostTime,
}

pub fn is_on() -> bool {
    settings().is_some_and(|settings| settings.outputs.timeline.is_some())
}

impl Spot {
    /// Now, in the call that this thread is making.
    pub fn here() -> Option<Self> {
        thread_local!(static TRACK: Cell<u32> = const { Cell::new(0) });
        is_on().then(|| {
            if TRACK.get() == 0 {
                TRACK.set(rustix::thread::gettid().as_raw_nonzero().get() as u32);
                let name = rustix::thread::name().unwrap_or_default();
                name_track(TRACK.get(), &name.to_string_lossy());
            }
            Self { track: TRACK.get(), time: HostTime::now() }
        })
    }

    /// Perfetto turns an arrow round if its end is on a slice that began first, as a wait does.
    pub fn woken() -> Option<Self> {
        Self::here().inspect(|&spot| slice(spot, HostTime(spot.time.0 + 2), "woken", json!({})))
    }

    pub fn arrow_to(self, to: Self) {
        static ARROWS: AtomicU32 = AtomicU32::new(0);
        let id = format!(
            "{:#x}",
            u64::from(std::process::id()) << 32 | u64::from(ARROWS.fetch_add(1, Relaxed))
        );
        // A command can start before the call that submits it has read the clock.
        let from = Self { time: self.time.min(to.time), ..self };
        for (phase, spot) in [("s", from), ("f", to)] {
            write(spot, json!({"ph": phase, "bp": "e", "id": id, "cat": "order", "name": "order"}));
        }
    }
}

pub fn call(function: &str, start: HostTime, result: &str) {
    if let Some(end) = Spot::here() {
        slice(Spot { time: start, ..end }, end.time, function, json!({ "result": result }));
    }
}

/// Returns where the command starts and ends.
pub fn command(actor: &Actor, start: HostTime, end: HostTime, has_failed: bool) -> [Spot; 2] {
    /// Commands of one engine can overlap, and those of one track must not.
    static TRACKS: Mutex<BTreeMap<EngineId, Vec<Spot>>> = Mutex::new(BTreeMap::new());
    static NEXT_TRACK: AtomicU32 = AtomicU32::new(FIRST_ENGINE_TRACK);
    let mut all = TRACKS.lock();
    let (ends, end) = (all.entry(actor.engine).or_default(), HostTime(end.0.max(start.0 + 2)));
    let lane = ends.iter().position(|last| last.time <= start).unwrap_or_else(|| {
        let track = NEXT_TRACK.fetch_add(1, Relaxed);
        let suffix = if ends.is_empty() { String::new() } else { format!(" ({})", ends.len() + 1) };
        name_track(track, &(actor.place() + &suffix));
        ends.push(Spot { track, time: end });
        ends.len() - 1
    });
    ends[lane].time = end;
    let first = Spot { time: start, ..ends[lane] };
    drop(all);
    let arguments = if has_failed { json!({"failed": true}) } else { json!({}) };
    slice(
        first,
        end,
        actor.deed.to_string().trim_start_matches("a ").trim_start_matches("an "),
        arguments,
    );
    [first, Spot { time: HostTime(end.0 - 1), ..first }]
}

fn slice(start: Spot, end: HostTime, name: &str, arguments: Value) {
    let duration = (end.0 - start.time.0) as f64 / 1e3;
    write(start, json!({"ph": "X", "name": name, "dur": duration, "args": arguments}));
}

fn name_track(track: u32, name: &str) {
    static NAMED: Once = Once::new();
    let spot = Spot { track, time: HostTime::now() };
    let describe =
        |kind, name: &str| write(spot, json!({"ph": "M", "name": kind, "args": {"name": name}}));
    NAMED.call_once(|| {
        describe("process_name", &settings().map(|it| it.process_name()).unwrap_or_default())
    });
    describe("thread_name", name);
}

fn write(spot: Spot, mut event: Value) {
    static HAS_FAILED: AtomicBool = AtomicBool::new(false);
    let Some(timeline) = settings().and_then(|settings| settings.outputs.timeline.as_ref()) else {
        return;
    };
    (event["pid"], event["tid"]) = (std::process::id().into(), spot.track.into());
    event["ts"] = (spot.time.0 as f64 / 1e3).into();
    if !HAS_FAILED.load(Relaxed)
        && let Err(why) = timeline.add(&event)
        && !HAS_FAILED.swap(true, Relaxed)
    {
        say(format_args!("the trace ends here: {why}"));
    }
}
