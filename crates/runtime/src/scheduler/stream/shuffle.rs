//! Delays and reorders commands as far as the API allows, so that missing waits show.

use std::collections::VecDeque;
use std::mem::swap;
use std::time::Duration;

use zemock_topology::splitmix64;

use super::Entry;
use crate::observer::Order;

const SHORTEST_DELAY: Duration = Duration::from_micros(100);
const DOUBLINGS: u64 = 6;
/// A command can overtake one fewer than this.
const WINDOW: usize = 16;

pub(super) fn delay(seed: u64, entry: &Entry) -> Option<Duration> {
    entry
        .command
        .is_work()
        .then(|| SHORTEST_DELAY * (1 << (splitmix64(seed, entry.id.0) % DOUBLINGS)))
}

/// Brings to the front one of the commands that are as free to start as the first.
pub(super) fn reorder(seed: u64, entries: &mut VecDeque<Entry>) {
    let may_overtake = |&index: &usize| {
        let (before, Entry { command, .. }) = (&entries[index - 1], &entries[index]);
        before.command.is_work()
            && !before.is_awaited
            && command.is_work()
            && command.order == Order::Unordered
            && command.waits.is_empty()
    };
    let window = (1..entries.len().min(WINDOW)).take_while(may_overtake).count();
    let chosen =
        (0..=window).max_by_key(|&index| splitmix64(seed, entries[index].id.0)).unwrap_or(0);
    if let Ok([first, chosen]) = entries.make_contiguous().get_disjoint_mut([0, chosen]) {
        // The order, the sequence number and who waits for it belong to the position.
        swap(&mut first.command.operation, &mut chosen.command.operation);
        swap(&mut first.command.signal, &mut chosen.command.signal);
        swap(&mut first.id, &mut chosen.id);
        swap(&mut first.observer, &mut chosen.observer);
    }
}
