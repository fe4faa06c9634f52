//! Tells which races are the SYCL runtime's fault.
//!
//! For a barrier on an out-of-order queue, the second adapter of DPC++ 2025 has each of its four
//! lists signal an event. Each list should then wait for all four events, but the adapter appends
//! all four waits to the first list. A race is excused if the missing waits would have prevented it.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use zemock_runtime::observer::{CommandId, SignalInfo};

use super::happens_before::HappensBefore;
use super::report::Race;

const LISTS: usize = 4;
/// Only this many of the latest barriers can excuse a race.
const MAX_BARRIERS: usize = 4096;

/// The commands that signal a barrier's events.
type Arrivals = [CommandId; LISTS];

#[derive(Default)]
pub struct BrokenBarriers(Mutex<State>);

#[derive(Default)]
struct State {
    /// By the id of the last wait.
    barriers: BTreeMap<CommandId, Barrier>,
    /// Races across a barrier that has not been passed yet.
    undecided: Vec<Race>,
}

struct Barrier {
    arrivals: Arrivals,
    /// All that comes before it, which is known once the first list has got past it.
    before: Option<HappensBefore>,
}

/// Attached to a stream: its last wait for four events, and how often in a row it was appended.
#[derive(Default)]
struct RepeatedWait(Mutex<Option<(Arrivals, usize)>>);

impl BrokenBarriers {
    /// The command `id` only waits, for the counter-based events of `raisers`. Says whether it is
    /// the last wait of a broken barrier.
    pub fn submitted_wait(
        &self,
        id: CommandId,
        stream: &SignalInfo,
        raisers: impl ExactSizeIterator<Item = Option<CommandId>>,
    ) -> bool {
        let arrivals =
            (raisers.len() == LISTS).then(|| raisers.collect::<Option<Vec<_>>>()?.try_into().ok());
        let Some(arrivals) = arrivals.flatten() else { return false };
        let mut last = stream.attachments.get::<RepeatedWait>().0.lock();
        let repeats =
            last.filter(|&(earlier, _)| earlier == arrivals).map_or(1, |(_, count)| count + 1);
        *last = Some((arrivals, repeats));
        if repeats == LISTS {
            let barriers = &mut self.0.lock().barriers;
            barriers.insert(id, Barrier { arrivals, before: None });
            if barriers.len() > MAX_BARRIERS {
                barriers.pop_first();
            }
        }
        repeats == LISTS
    }

    /// The last wait of a barrier is over. Returns the races that are now to be judged again.
    pub fn passed(&self, id: CommandId, before: &HappensBefore) -> Vec<Race> {
        let mut state = self.0.lock();
        state.barriers.entry(id).and_modify(|barrier| barrier.before = Some(before.clone()));
        std::mem::take(&mut state.undecided)
    }

    /// Returns the races whose barriers were never passed.
    pub fn give_up(&self) -> Vec<Race> {
        std::mem::take(&mut self.0.lock().undecided)
    }

    /// Whether one who knows of `known` has waited for something after a barrier that follows `first`.
    pub fn may_follow(&self, known: &HappensBefore, first: CommandId) -> bool {
        let state = self.0.lock();
        let mut arrivals = state.barriers.range(first..).flat_map(|(_, barrier)| barrier.arrivals);
        arrivals.any(|arrival| known.contains(arrival))
    }

    /// Gives the race back with whether it is excused, or keeps it until that can be told.
    pub fn judge(&self, race: Race) -> Option<(Race, bool)> {
        let (mut state, [first, second]) = (self.0.lock(), race.ids);
        let (mut intended, mut is_certain) = (race.before_second.clone(), true);
        for barrier in state.barriers.range(first..second).rev().map(|(_, it)| it) {
            // What follows a list's arrival was meant to follow the whole barrier.
            if !intended.contains(first) && barrier.arrivals.iter().any(|&it| intended.contains(it))
            {
                barrier.before.iter().for_each(|before| intended.join(before));
                is_certain &= barrier.before.is_some();
            }
        }
        let is_excused = intended.contains(first);
        if is_excused || is_certain {
            return Some((race, is_excused));
        }
        state.undecided.push(race);
        None
    }
}
