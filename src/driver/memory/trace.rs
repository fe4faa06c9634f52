//! What a finding can say about an allocation, even once it is freed.

use std::collections::VecDeque;

use parking_lot::Mutex;
use zemock_engine::Address;
use zemock_report::{AllocationFacts, Location};

use super::arena::EMBARGO;
use super::{Allocation, PAGE, table};
use crate::observe::Stack;

/// Oldest first. The arena keeps their addresses out of use for as long.
static FREED: Mutex<VecDeque<Trace>> = Mutex::new(VecDeque::new());

#[derive(Clone)]
pub struct Trace {
    address: Address,
    size: u64,
    description: String,
    pub home: Option<Location>,
    pub made: Stack,
    freed: Option<Stack>,
}

impl Trace {
    pub fn of(allocation: &Allocation) -> Self {
        Self {
            address: allocation.address,
            size: allocation.size,
            description: allocation.to_string(),
            home: allocation.homes.first().map(|it| Location { card: it.card, tile: it.index }),
            made: allocation.made.clone(),
            freed: None,
        }
    }

    pub fn is_freed(&self) -> bool {
        self.freed.is_some()
    }

    /// Where an address is, as a phrase.
    pub fn locate(&self, address: Address) -> String {
        let offset = address.0.wrapping_sub(self.address.0).cast_signed();
        let freed = if self.is_freed() { " that was freed" } else { "" };
        format!("at offset {offset} of an allocation of {} bytes{freed}", self.size)
    }

    pub fn facts(&self) -> AllocationFacts {
        AllocationFacts {
            description: self.description.clone(),
            address: self.address.to_string(),
            size: self.size,
            made_at: self.made.describe(),
            freed_at: self.freed.as_ref().map(Stack::describe).unwrap_or_default(),
        }
    }
}

pub(super) fn bury(allocation: &Allocation) {
    let trace = Trace { freed: Some(Stack::here()), ..Trace::of(allocation) };
    let mut freed = FREED.lock();
    if freed.len() == EMBARGO {
        freed.pop_front();
    }
    freed.push_back(trace);
}

/// The allocation that has or had `address`, or else the nearest.
pub fn trace(address: Address) -> Option<Trace> {
    let had_it =
        |it: &&Trace| address.0.wrapping_sub(it.address.0) < it.size.next_multiple_of(PAGE);
    let freed = || FREED.lock().iter().rfind(had_it).cloned();
    let freed = table::find(address).is_none().then(freed).flatten();
    freed.or_else(|| Some(Trace::of(&table::nearest(address)?.1)))
}
