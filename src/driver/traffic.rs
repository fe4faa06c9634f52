//! Counts the bytes that commands move, for sysman and the summary.

use std::sync::atomic::Ordering::Relaxed;

use zemock_topology::{Port, Tile};

use super::memory::{Allocation, Span};
use super::schedule::Site;

/// A kernel's accesses are not counted, so each work-item is taken to read an element of this size
/// through each pointer argument, and to write one through the last.
const ELEMENT: u64 = 4;

/// A fill has no source.
pub fn copied(site: Site, from: Option<&Span>, to: &Span, bytes: u64) {
    site.ring.gauge.copied(bytes);
    if let Some(from) = from {
        reached(site, from.allocations().next().map(|it| &**it), bytes, false);
    }
    reached(site, to.allocations().next().map(|it| &**it), bytes, true);
}

pub fn launched<'a>(site: Site, named: impl Iterator<Item = &'a Allocation>, work_items: u64) {
    site.ring.gauge.launched();
    let mut named = named.peekable();
    while let Some(allocation) = named.next() {
        let bytes = work_items.saturating_mul(ELEMENT).min(allocation.size);
        reached(site, Some(allocation), bytes, false);
        if named.peek().is_none() {
            reached(site, Some(allocation), bytes, true);
        }
    }
}

/// Counts bytes between an engine and memory, on each stretch of their way.
fn reached(site: Site, allocation: Option<&Allocation>, bytes: u64, is_write: bool) {
    let (live, here) = (site.device.card.live(), site.ring.engine.tile);
    let over_pci = |card: usize, is_outward: bool, bytes| {
        let state = live.card(card);
        if is_outward { &state.sent } else { &state.received }.fetch_add(bytes, Relaxed);
    };
    let homes = allocation.map_or(&[][..], |allocation| &allocation.homes);
    if homes.is_empty() {
        return over_pci(here.card, is_write, bytes);
    }
    let bytes = bytes / homes.len() as u64;
    for &home in homes {
        let memory = live.tile(home);
        if is_write { &memory.written } else { &memory.read }.fetch_add(bytes, Relaxed);
        if home.card == here.card {
            continue;
        }
        let (from, to) = if is_write { (here, home) } else { (home, here) };
        let ports = live.topology.ports_among(Some(from.card), None, Some(to.card));
        let detours =
            |port: &Port| [(port.near, from), (port.far, to)].map(|(a, b): (Tile, Tile)| a != b);
        match ports.filter(|&port| live.is_up(port)).min_by_key(detours) {
            Some(port) => {
                live.port(port).sent.fetch_add(bytes, Relaxed);
                live.port(port.opposite()).received.fetch_add(bytes, Relaxed);
            }
            None => {
                over_pci(from.card, true, bytes);
                over_pci(to.card, false, bytes);
            }
        }
    }
}
