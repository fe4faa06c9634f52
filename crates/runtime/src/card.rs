//! A physical card, and whether it still works. All the device handles of a card share one.

use std::fmt::Display;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use smallvec::SmallVec;
use zemock_node::{CardState, Member, Node};
use zemock_topology::{self as topology, Tile, Topology};

use crate::error::Result;
use crate::message::say;

pub type Tiles = SmallVec<[Tile; 2]>;

pub struct Card {
    /// Its physical number.
    pub index: usize,
    /// What the topology says of it, and of its driver.
    pub spec: topology::Card,
    pub driver_spec: topology::Driver,
    pub member: Member,
    assertion: Arc<FailedAssertion>,
    /// The node's count of losses and resets, as it is while the card works for this process.
    incarnation: AtomicU64,
    /// Lost to this process, whatever others see.
    is_stopped: AtomicBool,
    is_loss_explained: Mutex<bool>,
}

impl Card {
    pub(crate) fn new(
        topology: &Topology,
        index: usize,
        member: Member,
        assertion: Arc<FailedAssertion>,
    ) -> Self {
        let spec = topology.cards[index].clone();
        Self {
            index,
            driver_spec: topology.drivers[spec.driver].clone(),
            spec,
            incarnation: working_incarnation(member.node().card(index)).into(),
            member,
            assertion,
            is_stopped: false.into(),
            is_loss_explained: false.into(),
        }
    }

    pub fn node(&self) -> &Node {
        self.member.node()
    }

    /// What all the processes of the node know about it.
    pub fn state(&self) -> &CardState {
        self.node().card(self.index)
    }

    pub fn tile(&self, index: u32) -> Tile {
        Tile { card: self.index, index }
    }

    pub fn tiles(&self) -> Tiles {
        (0..self.spec.tiles).map(|index| self.tile(index)).collect()
    }

    /// The ids of its tiles as sysman lists them: a card of one tile has none.
    pub fn sub_devices(&self) -> std::ops::Range<u32> {
        0..if self.spec.tiles > 1 { self.spec.tiles } else { 0 }
    }

    /// For the sysman calls that need root's rights on a card.
    pub fn ensure_privileged(&self) -> Result<()> {
        let refused =
            || error!(InsufficientPermissions, "the topology makes the caller unprivileged");
        if self.spec.sysman.is_privileged {
            Ok(())
        } else {
            Err(refused().as_on_a_card().quietly())
        }
    }

    pub fn is_lost(&self) -> bool {
        self.is_stopped.load(SeqCst) || self.is_lost_to_the_node()
    }

    fn is_lost_to_the_node(&self) -> bool {
        self.state().incarnation() != self.incarnation.load(SeqCst)
    }

    /// DEVICE_LOST, if the card is.
    pub fn status(&self) -> Result<()> {
        if self.is_lost() {
            self.assertion.abort_if_any();
            self.explain_loss_by_the_node();
            // The cause has been printed once.
            return Err(error!(DeviceLost, "card {} is lost", self.index).quietly());
        }
        Ok(())
    }

    /// Called where work or a call fails because the card is lost.
    pub(crate) fn explain_loss_by_the_node(&self) {
        if self.is_lost_to_the_node() {
            let cause =
                if self.state().is_lost() { "a fault was injected" } else { "it has been reset" };
            self.explain_loss(format_args!("card {} is lost: {cause}", self.index));
        }
    }

    /// Prints the first cause, and no later one.
    pub(crate) fn explain_loss(&self, text: impl Display) {
        let mut is_explained = self.is_loss_explained.lock();
        if !std::mem::replace(&mut *is_explained, true) {
            say(text);
        }
    }

    /// Marks it lost to this process, and says whether it was not so already.
    pub(crate) fn stop(&self) -> bool {
        !self.is_stopped.swap(true, SeqCst)
    }

    /// For a loss that the application has asked for.
    pub(crate) fn expect_loss(&self) {
        *self.is_loss_explained.lock() = true;
    }

    /// Resets it for the node, and makes it work again for this process.
    pub(crate) fn restart(&self) {
        self.node().reset(self.index);
        self.incarnation.store(working_incarnation(self.state()), SeqCst);
        self.is_stopped.store(false, SeqCst);
        *self.is_loss_explained.lock() = false;
    }
}

/// The count is odd while the card is lost.
fn working_incarnation(state: &CardState) -> u64 {
    state.incarnation() & !1
}

/// The first `assert` that failed in a kernel. Intel's driver prints it and aborts the process when
/// the host next looks at the work, and programs and their tests expect just that.
#[derive(Default)]
pub(crate) struct FailedAssertion {
    text: OnceCell<String>,
    /// Other threads stop here, so that the text is printed once.
    aborting: Mutex<()>,
}

impl FailedAssertion {
    pub fn record(&self, text: String) {
        let _earlier = self.text.set(text);
    }

    /// Called wherever the host is about to learn that work was not done.
    pub fn abort_if_any(&self) {
        if let Some(text) = self.text.get() {
            let _aborting = self.aborting.lock();
            let _ = std::io::stderr().write_all(text.as_bytes());
            std::process::abort();
        }
    }
}
