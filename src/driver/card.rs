//! A physical card: what all the handles of it share.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use smallvec::SmallVec;
use zemock_abi::*;
use zemock_engine::Place;
use zemock_node::{CardState, EngineId, Live, Member};
use zemock_topology::{self as topology, Tile, Topology};

use super::schedule::{Ring, Stream};
use super::sysman::Parts;
use super::{Identity, Timeout, assertion};
use crate::error::Result;
use crate::message::say;

pub type Tiles = SmallVec<[Tile; 2]>;

pub struct Card {
    pub(super) identity: Identity,
    /// Its physical number.
    pub index: usize,
    pub facts: &'static topology::Card,
    pub driver: &'static topology::Driver,
    pub member: Member,
    pub state: &'static CardState,
    pub(super) parts: OnceCell<Parts>,
    /// What `state` says while the card is as this process first found it, and working.
    incarnation: AtomicU64,
    /// Lost to this process, whatever others see.
    is_stopped: AtomicBool,
    is_loss_explained: Mutex<bool>,
    streams: Mutex<Vec<Weak<Stream>>>,
    /// Queues that agree on both share an order.
    rings: Mutex<BTreeMap<(EngineId, ze_command_queue_priority_t), &'static Ring>>,
}

impl Card {
    pub(super) fn new(topology: &'static Topology, index: usize, member: Member) -> Self {
        let (facts, state) = (&topology.cards[index], member.live().card(index));
        Self {
            identity: Identity::new(),
            index,
            facts,
            driver: &topology.drivers[facts.driver],
            member,
            state,
            parts: OnceCell::new(),
            incarnation: (state.incarnation() & !1).into(),
            is_stopped: false.into(),
            is_loss_explained: false.into(),
            streams: Mutex::default(),
            rings: Mutex::default(),
        }
    }

    pub fn live(&self) -> &'static Live {
        self.member.live()
    }

    pub fn tile(&self, index: u32) -> Tile {
        Tile { card: self.index, index }
    }

    pub fn tiles(&self) -> Tiles {
        (0..self.facts.tiles).map(|index| self.tile(index)).collect()
    }

    /// The ids of its tiles as sysman lists them: a card of one tile has none.
    pub fn sub_devices(&self) -> std::ops::Range<u32> {
        0..if self.facts.tiles > 1 { self.facts.tiles } else { 0 }
    }

    pub fn is_lost(&self) -> bool {
        self.is_stopped.load(SeqCst) || self.is_lost_to_the_node()
    }

    fn is_lost_to_the_node(&self) -> bool {
        self.state.incarnation() != self.incarnation.load(SeqCst)
    }

    pub fn status(&self) -> Result<()> {
        if self.is_lost() {
            assertion::abort_if_failed();
            self.notice_loss();
            // The cause has been printed once.
            return Err(error!(DeviceLost, "card {} is lost", self.index).quietly());
        }
        Ok(())
    }

    /// Brings waiting work up to date with the node.
    pub(super) fn review(&self) {
        self.streams().into_iter().for_each(Stream::unpark);
    }

    /// Called where work or a call fails because the card is lost.
    pub(super) fn notice_loss(&self) {
        if self.is_lost_to_the_node() {
            let cause =
                if self.state.is_lost() { "a fault was injected" } else { "it has been reset" };
            self.explain_loss(format_args!("card {} is lost: {cause}", self.index));
        }
    }

    pub(super) fn lose(&self, place: Place, cause: impl Display) {
        // The message comes first, since a waiter that wakes may end the process.
        self.explain_loss(format_args!("card {} tile {} is lost: {cause}", place.card, place.tile));
        self.stop();
    }

    fn explain_loss(&self, text: impl Display) {
        let mut is_explained = self.is_loss_explained.lock();
        if !std::mem::replace(&mut *is_explained, true) {
            say(text);
        }
    }

    /// From now on nothing runs on the card, and all that waits for its work is woken.
    pub(super) fn stop(&self) {
        if !self.is_stopped.swap(true, SeqCst) {
            self.review();
        }
    }

    /// Fails the work that is under way, and leaves this process with a card that works.
    pub(super) fn reset(&self) {
        *self.is_loss_explained.lock() = true;
        self.stop();
        self.streams().iter().for_each(|stream| _ = stream.end().wait(Timeout::FOREVER));
        self.live().reset(self.index);
        self.incarnation.store(self.state.incarnation() & !1, SeqCst);
        self.is_stopped.store(false, SeqCst);
        *self.is_loss_explained.lock() = false;
    }

    pub(super) fn ring(
        &self,
        engine: EngineId,
        priority: ze_command_queue_priority_t,
    ) -> &'static Ring {
        let is_urgent = priority == ZE_COMMAND_QUEUE_PRIORITY_PRIORITY_HIGH;
        let new = || &*Box::leak(Box::new(Ring::new(engine, self.member.gauge(engine), is_urgent)));
        self.rings.lock().entry((engine, priority)).or_insert_with(new)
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
