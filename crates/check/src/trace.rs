//! Writes the timeline of `--trace`, in the JSON format of Chrome and Perfetto.
//!
//! Calls are slices on the track of their thread, and commands on that of their engine. A flow
//! event, drawn as an arrow, leads to each command from what it waited for. Each event is written
//! as it ends, so a crash or a hang loses none.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Once, Weak};

use parking_lot::Mutex;
use serde_json::{Value, json};
use zemock_node::{EngineId, HostTime};
use zemock_os::thread::{self, ThreadId};
use zemock_output::TraceFile;
use zemock_runtime::message::say;
use zemock_runtime::observer::*;

/// Above any thread's id.
const FIRST_ENGINE_TRACK: u32 = 1 << 23;

pub struct Tracer {
    this: Weak<Self>,
    timeline: Arc<TraceFile>,
    process_name: String,
    process_named: Once,
    /// Commands of one engine can overlap, and those of one track must not. So an engine has as many
    /// tracks as it needs, and this holds the end of each.
    tracks: Mutex<BTreeMap<EngineId, Vec<TracePoint>>>,
    next_track: AtomicU32,
    next_flow: AtomicU32,
    has_failed: AtomicBool,
}

/// A moment on a track, where a flow can start or end.
#[derive(Clone, Copy)]
struct TracePoint {
    track: u32,
    time: HostTime,
}

/// Attached to each signal: where it was last raised.
#[derive(Default)]
struct RaisedAt(Mutex<Option<TracePoint>>);

fn raised_at(signal: &SignalInfo) -> &Mutex<Option<TracePoint>> {
    &signal.attachments.get::<RaisedAt>().0
}

impl Tracer {
    pub fn new(timeline: Arc<TraceFile>, process_name: String) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            timeline,
            process_name,
            process_named: Once::new(),
            tracks: Mutex::default(),
            next_track: FIRST_ENGINE_TRACK.into(),
            next_flow: 0.into(),
            has_failed: false.into(),
        })
    }

    /// Adds the API call that this thread has just made.
    pub fn call(&self, function: &str, start: HostTime, result: &str) {
        let end = self.here();
        self.slice(
            TracePoint { time: start, ..end },
            end.time,
            function,
            json!({ "result": result }),
        );
    }

    /// Now, on the calling thread.
    fn here(&self) -> TracePoint {
        thread_local!(static TRACK: Cell<u32> = const { Cell::new(0) });
        if TRACK.get() == 0 {
            TRACK.set(ThreadId::current().0);
            self.name_track(TRACK.get(), &thread::current_name());
        }
        TracePoint { track: TRACK.get(), time: HostTime::now() }
    }

    /// Adds a command, and returns where it starts and ends.
    fn command(
        &self,
        command: &CommandInfo,
        &Completion { start, end, has_failed, .. }: &Completion,
    ) -> [TracePoint; 2] {
        let mut tracks = self.tracks.lock();
        let (ends, end) =
            (tracks.entry(command.engine).or_default(), HostTime(end.0.max(start.0 + 2)));
        let index = ends.iter().position(|last| last.time <= start).unwrap_or_else(|| {
            let track = self.next_track.fetch_add(1, Relaxed);
            let suffix =
                if ends.is_empty() { String::new() } else { format!(" ({})", ends.len() + 1) };
            self.name_track(track, &(command.engine_name() + &suffix));
            ends.push(TracePoint { track, time: end });
            ends.len() - 1
        });
        ends[index].time = end;
        let first = TracePoint { time: start, ..ends[index] };
        drop(tracks);
        let name = command.kind.to_string();
        let arguments = if has_failed { json!({"failed": true}) } else { json!({}) };
        self.slice(first, end, name.trim_start_matches("a ").trim_start_matches("an "), arguments);
        [first, TracePoint { time: HostTime(end.0 - 1), ..first }]
    }

    fn flow(&self, from: TracePoint, to: TracePoint) {
        let number = self.next_flow.fetch_add(1, Relaxed);
        let id = format!("{:#x}", u64::from(std::process::id()) << 32 | u64::from(number));
        // A command can start before the call that submits it has read the clock.
        let from = TracePoint { time: from.time.min(to.time), ..from };
        for (phase, point) in [("s", from), ("f", to)] {
            self.write(
                point,
                json!({"ph": phase, "bp": "e", "id": id, "cat": "order", "name": "order"}),
            );
        }
    }

    fn slice(&self, start: TracePoint, end: HostTime, name: &str, arguments: Value) {
        let duration = (end.0 - start.time.0) as f64 / 1e3;
        self.write(start, json!({"ph": "X", "name": name, "dur": duration, "args": arguments}));
    }

    fn name_track(&self, track: u32, name: &str) {
        let point = TracePoint { track, time: HostTime::now() };
        let describe = |kind, name: &str| {
            self.write(point, json!({"ph": "M", "name": kind, "args": {"name": name}}))
        };
        self.process_named.call_once(|| describe("process_name", &self.process_name));
        describe("thread_name", name);
    }

    fn write(&self, point: TracePoint, mut event: Value) {
        (event["pid"], event["tid"]) = (std::process::id().into(), point.track.into());
        event["ts"] = (point.time.0 as f64 / 1e3).into();
        if !self.has_failed.load(Relaxed)
            && let Err(why) = self.timeline.add(&event)
            && !self.has_failed.swap(true, Relaxed)
        {
            say(format_args!("the trace ends here: {why}"));
        }
    }
}

impl Observer for Tracer {
    fn submitted(
        &self,
        Submission { command, .. }: &Submission,
    ) -> Option<Box<dyn CommandObserver>> {
        let (tracer, command) = (self.this.upgrade()?, command.clone());
        Some(Box::new(TracedCommand { tracer, command, causes: vec![self.here()] }))
    }

    fn host_signals(&self, signal: &SignalInfo) {
        *raised_at(signal).lock() = Some(self.here());
    }

    fn host_saw(&self, signal: &SignalInfo) {
        let Some(from) = *raised_at(signal).lock() else { return };
        // Perfetto turns an arrow round if its end is on a slice that began first, as a wait does.
        let woken = self.here();
        self.slice(woken, HostTime(woken.time.0 + 2), "woken", json!({}));
        self.flow(from, woken);
    }
}

struct TracedCommand {
    tracer: Arc<Tracer>,
    command: CommandInfo,
    /// Its submission, and the raises that it has waited for.
    causes: Vec<TracePoint>,
}

impl CommandObserver for TracedCommand {
    fn waited(&mut self, signal: &SignalInfo, _: &SignalInfo) {
        self.causes.extend(*raised_at(signal).lock());
    }

    fn finished(self: Box<Self>, completion: &Completion) {
        let [start, end] = self.tracer.command(&self.command, completion);
        self.causes.iter().for_each(|&cause| self.tracer.flow(cause, start));
        completion.signals().for_each(|signal| *raised_at(signal).lock() = Some(end));
    }
}
