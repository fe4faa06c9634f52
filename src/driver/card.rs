//! A physical card: what all the handles of it share.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Once, Weak};

use parking_lot::Mutex;
use zemock_abi::*;
use zemock_engine::Place;
use zemock_node::{Charge, Ledger, TileId};
use zemock_topology::{self as topology, Topology};

use super::schedule::{Ring, Stream};
use super::{Identity, assertion};
use crate::error::Result;
use crate::message::say;

pub struct Card {
    pub(super) identity: Identity,
    /// Its physical number.
    pub index: usize,
    pub facts: &'static topology::Card,
    pub driver: &'static topology::Driver,
    /// One for each tile.
    pub memory: Vec<MemoryModule>,
    is_lost: AtomicBool,
    announcement: Once,
    streams: Mutex<Vec<Weak<Stream>>>,
    rings: Mutex<BTreeMap<Lane, &'static Ring>>,
}

/// Queues that agree on all of this share an engine's order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Lane {
    pub tile: u32,
    pub ordinal: u32,
    pub index: u32,
    pub priority: ze_command_queue_priority_t,
}

/// The memory of one tile.
pub struct MemoryModule {
    pub(super) identity: Identity,
    pub card: &'static topology::Card,
    pub tile: u32,
    ledger: &'static Ledger,
    account: TileId,
}

impl MemoryModule {
    pub fn free(&self) -> u64 {
        self.ledger.free(self.account)
    }

    pub(super) fn charge(&self, bytes: u64) -> Result<Charge> {
        // Programs probe for the end of memory and recover, as they would on a card.
        let refused = |why| error!(OutOfDeviceMemory, "{why}").quietly();
        self.ledger.charge(self.account, bytes).map_err(refused)
    }
}

impl Card {
    /// The ledger has the cards' tiles in order.
    pub(super) fn all(topology: &'static Topology, ledger: &'static Ledger) -> Vec<Self> {
        let mut accounts = (0..).map(TileId);
        let card = |(index, facts): (usize, &'static topology::Card)| Self {
            identity: Identity::new(),
            index,
            facts,
            driver: &topology.drivers[facts.driver],
            memory: (0..facts.tiles)
                .zip(&mut accounts)
                .map(|(tile, account)| MemoryModule {
                    identity: Identity::new(),
                    card: facts,
                    tile,
                    ledger,
                    account,
                })
                .collect(),
            is_lost: false.into(),
            announcement: Once::new(),
            streams: Mutex::default(),
            rings: Mutex::default(),
        };
        topology.cards.iter().enumerate().map(card).collect()
    }

    /// The ids of its tiles as sysman lists them: a card of one tile has none.
    pub fn sub_devices(&self) -> std::ops::Range<u32> {
        0..if self.facts.tiles > 1 { self.facts.tiles } else { 0 }
    }

    pub fn is_lost(&self) -> bool {
        self.is_lost.load(SeqCst)
    }

    pub fn status(&self) -> Result<()> {
        if self.is_lost() {
            assertion::abort_if_failed();
            // The cause was printed when it happened.
            return Err(error!(DeviceLost, "card {} is lost", self.index).quietly());
        }
        Ok(())
    }

    pub(super) fn lose(&self, place: Place, cause: impl Display) {
        // The message comes first, since a waiter that wakes may end the process.
        self.announcement.call_once(|| {
            say(format_args!("card {} tile {} is lost: {cause}", place.card, place.tile))
        });
        self.stop();
    }

    /// From now on nothing runs on the card, and all that waits for its work is woken.
    pub(super) fn stop(&self) {
        if !self.is_lost.swap(true, SeqCst) {
            self.streams().into_iter().for_each(Stream::unpark);
        }
    }

    pub(super) fn ring(&self, lane: Lane) -> &'static Ring {
        let is_urgent = lane.priority == ZE_COMMAND_QUEUE_PRIORITY_PRIORITY_HIGH;
        self.rings.lock().entry(lane).or_insert_with(|| Box::leak(Box::new(Ring::new(is_urgent))))
    }

    pub(super) fn enrol(&self, stream: &Arc<Stream>) {
        let mut streams = self.streams.lock();
        // Sweeping only before the vector grows keeps the cost per stream constant.
        if streams.len() == streams.capacity() {
            streams.retain(|stream| stream.strong_count() > 0);
            let live = streams.len();
            streams.reserve(live);
        }
        streams.push(Arc::downgrade(stream));
    }

    pub(super) fn streams(&self) -> Vec<Arc<Stream>> {
        self.streams.lock().iter().filter_map(Weak::upgrade).collect()
    }
}
