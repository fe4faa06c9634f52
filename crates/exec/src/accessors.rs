//! Tells, after a launch, which work-item one site reached an address with. To record that for each
//! access would cost as much as the search for races within a kernel.

use std::ops::Range;

/// Without a formula, a site of a task keeps so many accesses: its first in each allocation.
const MAX_SAMPLES: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Accessors {
    Formula(Formula),
    Samples(Samples),
}

/// Addresses that are a sum of multiples of ids and loop counters, of which no two give the same.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Formula {
    /// The bytes of the access with the least address, and its work-item's global id.
    pub(crate) first: Range<u64>,
    pub(crate) first_work_item: [u64; 3],
    /// The longest first.
    pub(crate) terms: Vec<Term>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Term {
    /// What each step adds to the address, and to the global id.
    pub bytes: u64,
    pub ids: [i64; 3],
    pub count: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Samples(Vec<(Range<u64>, [u64; 3])>);

impl Samples {
    pub fn add(&mut self, bytes: Range<u64>, work_item: [u64; 3]) {
        if self.0.len() < MAX_SAMPLES {
            self.0.push((bytes, work_item));
        }
    }
}

impl Formula {
    fn work_item_at(&self, address: u64) -> Option<[u64; 3]> {
        let (mut rest, mut id) = (address.checked_sub(self.first.start)?, self.first_work_item);
        for term in &self.terms {
            let steps = Some(rest / term.bytes).filter(|&steps| steps < term.count)?;
            rest -= steps * term.bytes;
            id =
                std::array::from_fn(|d| id[d].wrapping_add(steps.wrapping_mul(term.ids[d] as u64)));
        }
        (rest < self.first.end - self.first.start).then_some(id)
    }
}

impl Accessors {
    /// One of some bytes that the site has reached, with the global id of a work-item that did so.
    pub fn among(&self, bytes: &Range<u64>) -> Option<(u64, [u64; 3])> {
        match self {
            Self::Formula(formula) => Some((bytes.start, formula.work_item_at(bytes.start)?)),
            Self::Samples(Samples(all)) => {
                let (own, id) =
                    all.iter().find(|it| it.0.start < bytes.end && bytes.start < it.0.end)?;
                Some((own.start.max(bytes.start), *id))
            }
        }
    }
}
