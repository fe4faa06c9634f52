//! Makes cards of a device table: as many as it asks for, each with a PCI address, a socket and Xe Link planes.

use std::collections::BTreeSet;

use super::model::{Model, Wiring};
use crate::reader::{Entry, Result, Table};
use crate::{Card, MAX_CARDS, MAX_SOCKETS, MAX_TILES, PciAddress};

/// Collects the cards of a file. Those without an address get theirs last, so that none takes a listed one.
#[derive(Default)]
pub struct Bus {
    cards: Vec<Card>,
    taken: BTreeSet<PciAddress>,
    /// A driver, a model, and the wiring of each card of it.
    unplaced: Vec<(usize, Model, Vec<Wiring>)>,
    total: usize,
}

impl Bus {
    pub fn add(&mut self, driver: usize, device: &Table, model: Model) -> Result<()> {
        let listed = device.get("pci");
        let count = device.read("count", |entry| entry.integer(1..=MAX_CARDS as usize))?;
        let count = count.or(listed.map(|pci| pci.items().len().max(1))).unwrap_or(1);
        self.total += count;
        if self.total > MAX_CARDS as usize {
            return Err(device.error(format_args!(
                "brings the count of cards to {}; the limit is {MAX_CARDS}",
                self.total
            )));
        }
        let planes = planes(device.get("planes"), count, model.tiles)?;
        let sockets = sockets(device.get("socket"), count)?;
        let wiring =
            sockets.into_iter().zip(planes).map(|(socket, planes)| Wiring { socket, planes });
        let Some(listed) = listed else {
            self.unplaced.push((driver, model, wiring.collect()));
            return Ok(());
        };
        if listed.items().len() != count {
            let addresses = listed.items().len();
            return Err(listed.error(format_args!(
                "must list one address for each card: it has {addresses}, and count is {count}"
            )));
        }
        for (item, wiring) in listed.items().zip(wiring) {
            let address = PciAddress::read(item)?;
            if !self.taken.insert(address) {
                return Err(item.error(format_args!("gives {address} to a second card")));
            }
            self.cards.push(model.card(driver, address, wiring));
        }
        Ok(())
    }

    /// All the cards, in physical order.
    pub fn into_cards(mut self) -> Vec<Card> {
        let mut slots = PciAddress::default_addresses();
        for (driver, model, wiring) in self.unplaced {
            let candidates = model.usual_address.into_iter().chain(slots.by_ref());
            let free = candidates.filter(|&address| self.taken.insert(address));
            for (wiring, address) in wiring.into_iter().zip(free) {
                self.cards.push(model.card(driver, address, wiring));
            }
        }
        self.cards.sort_by_key(|card| (card.rank(), card.pci));
        self.cards
    }
}

/// The key `socket`: one for each of `count` cards, or one for them all.
fn sockets(entry: Option<Entry>, count: usize) -> Result<Vec<Option<u32>>> {
    let Some(entry) = entry else { return Ok(vec![None; count]) };
    let read = |item: Entry| item.integer(0..=MAX_SOCKETS - 1).map(Some);
    match entry.items().len() {
        1 => Ok(vec![read(entry.first())?; count]),
        listed if listed == count => entry.items().map(read).collect(),
        listed => Err(entry.error(format_args!(
            "must be one number, or list one for each card: it has {listed}, and count is {count}"
        ))),
    }
}

/// The key `planes`: for each of `count` cards, the plane of each of its tiles.
fn planes(entry: Option<Entry>, count: usize, tiles: u32) -> Result<Vec<Vec<u32>>> {
    let Some(entry) = entry else { return Ok(vec![(0..tiles).collect(); count]) };
    if entry.items().len() != count
        || entry.items().any(|card| card.items().len() != tiles as usize)
    {
        return Err(entry.error(format_args!(
            "must have {count} lists, one for each card, of {tiles} planes, one for each tile"
        )));
    }
    entry.items().map(planes_of_card).collect()
}

/// A tile has one port for each card, so a second tile in its plane would get a link with one end.
fn planes_of_card(card: Entry) -> Result<Vec<u32>> {
    let mut planes = Vec::new();
    for item in card.items() {
        let plane = item.integer(0..=MAX_TILES - 1)?;
        if planes.contains(&plane) {
            return Err(item.error(format_args!("puts two tiles of one card in plane {plane}")));
        }
        planes.push(plane);
    }
    Ok(planes)
}
