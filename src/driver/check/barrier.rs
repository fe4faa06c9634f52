//! Tells which races are the SYCL runtime's fault.
//!
//! For a barrier on an out-of-order queue, the second adapter of DPC++ 2025 has each of its four
//! lists signal an event. Each list should then wait for all four events, but the adapter appends
//! all four waits to the first list. A race is excused if the missing waits would have prevented it.

use std::cell::Cell;
use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::observe::{CommandId, Past};

const LISTS: usize = 4;
/// Only this many of the latest barriers can excuse a race.
const MAX_BARRIERS: usize = 4096;

/// The commands that signal a barrier's events.
pub type Arrivals = [CommandId; LISTS];
/// Reports a race, given whether it is excused.
pub type Verdict = Box<dyn FnOnce(bool) + Send>;

static STATE: Mutex<State> = Mutex::new(State { barriers: BTreeMap::new(), undecided: Vec::new() });

struct State {
    /// By the id of the last wait.
    barriers: BTreeMap<u64, Barrier>,
    undecided: Vec<Race>,
}

struct Barrier {
    arrivals: Arrivals,
    /// All that comes before it, which is known once the first list has got past it.
    before: Option<Past>,
}

struct Race {
    first: CommandId,
    second: CommandId,
    before_second: Past,
    verdict: Verdict,
}

/// The command `id` only waits, on the stream at this address. Says whether it ends a broken barrier.
pub fn submitting_wait(id: CommandId, stream: usize, arrivals: Arrivals) -> bool {
    thread_local!(static LAST: Cell<Option<(usize, Arrivals, usize)>> = const { Cell::new(None) });
    let earlier = LAST.get().filter(|last| (last.0, last.1) == (stream, arrivals));
    let repeats = earlier.map_or(1, |(_, _, repeats)| repeats + 1);
    LAST.set(Some((stream, arrivals, repeats)));
    if repeats == LISTS {
        let barriers = &mut STATE.lock().barriers;
        barriers.insert(id.0, Barrier { arrivals, before: None });
        if barriers.len() > MAX_BARRIERS {
            barriers.pop_first();
        }
    }
    repeats == LISTS
}

/// The last wait of a broken barrier is over.
pub fn passed(id: CommandId, before: &Past) {
    let mut state = STATE.lock();
    state.barriers.entry(id.0).and_modify(|barrier| barrier.before = Some(before.clone()));
    let undecided = std::mem::take(&mut state.undecided);
    drop(state);
    undecided.into_iter().for_each(decide);
}

/// Gives the verdict on a race, now or when the barriers between its commands have been passed.
pub fn judge(first: CommandId, second: CommandId, before_second: &Past, verdict: Verdict) {
    decide(Race { first, second, before_second: before_second.clone(), verdict });
}

/// At exit. A barrier that was never passed excuses nothing.
pub fn close() {
    let undecided = std::mem::take(&mut STATE.lock().undecided);
    undecided.into_iter().for_each(|race| (race.verdict)(false));
}

fn decide(race: Race) {
    let mut state = STATE.lock();
    let (mut intended, mut is_certain) = (race.before_second.clone(), true);
    for barrier in state.barriers.range(race.first.0..race.second.0).rev().map(|(_, it)| it) {
        // What follows a list's arrival was meant to follow the whole barrier.
        if !intended.has(race.first) && barrier.arrivals.iter().any(|&it| intended.has(it)) {
            barrier.before.iter().for_each(|before| intended.join(before));
            is_certain &= barrier.before.is_some();
        }
    }
    let is_excused = intended.has(race.first);
    if is_excused || is_certain {
        drop(state);
        (race.verdict)(is_excused);
    } else {
        state.undecided.push(race);
    }
}
