//! Delays and reorders commands as far as the API allows, so that missing waits show.

use std::collections::VecDeque;
use std::time::Duration;

use zemock_topology::draw;

use super::Order;
use super::stream::Entry;
use crate::observe::settings;

const SHORTEST_DELAY: Duration = Duration::from_micros(100);
const DOUBLINGS: u64 = 6;
/// A command can overtake this many.
const WINDOW: usize = 16;

fn lot(entry: &Entry) -> Option<u64> {
    Some(draw(settings()?.shuffle?, entry.note.as_ref()?.id.0))
}

pub fn delay(entry: &Entry) -> Option<Duration> {
    lot(entry).filter(|_| entry.step.is_work()).map(|lot| SHORTEST_DELAY * (1 << (lot % DOUBLINGS)))
}

/// Brings to the front one of the commands that are as free to start as the first.
pub fn reorder(entries: &mut VecDeque<Entry>) {
    let may_overtake = |&index: &usize| {
        let (before, Entry { step, .. }) = (&entries[index - 1], &entries[index]);
        before.step.is_work()
            && !before.is_awaited
            && step.is_work()
            && step.order == Order::Free
            && step.waits.is_empty()
    };
    if entries.front().and_then(lot).is_none() {
        return;
    }
    let window = (1..entries.len().min(WINDOW)).take_while(may_overtake).count();
    let chosen = (0..=window).max_by_key(|&index| lot(&entries[index])).unwrap_or(0);
    if let Ok([first, chosen]) = entries.make_contiguous().get_disjoint_mut([0, chosen]) {
        first.trade_commands(chosen);
    }
}
