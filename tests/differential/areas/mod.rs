//! The scenarios, and the differences that are deliberate, for each area of the API.
//!
//! A scenario draws its arguments from the client's seed. It may branch on a result code, since a run is
//! compared only up to a differing result that changes the state. It must not branch on a value that
//! the simulation makes up, such as a memory size.

mod copy;
mod device;
mod event;
mod graph;
mod image;
mod kernel;
mod list;
mod memory;
mod module;
mod mutable;
mod virtual_memory;

use crate::client::Client;

pub const AREAS: &[Area] = &[
    device::AREA,
    memory::AREA,
    virtual_memory::AREA,
    copy::AREA,
    image::AREA,
    module::AREA,
    kernel::AREA,
    list::AREA,
    event::AREA,
    mutable::AREA,
    graph::AREA,
];

pub struct Area {
    pub name: &'static str,
    pub scenarios: &'static [Scenario],
    /// Each pattern, with `*` and `?`, matches the line that reports a difference.
    pub deliberate: &'static [(Reason, &'static str)],
    /// Builds what its scenarios need.
    pub prepare: fn() -> zemock_testkit::Result<()>,
}

pub struct Scenario {
    pub name: &'static str,
    pub run: fn(&Client),
    /// It runs for one seed in so many, which is more than 1 if it is slow or has few choices.
    pub rarity: u64,
}

/// Why zemock differs. docs/fidelity.md lists the differences under the same heads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    /// The simulation lacks what a card has, or makes up a value.
    Simulation,
    /// Intel's driver crashes or hangs, and zemock gives an error. These need no pattern.
    DriverCrashes,
    /// Intel's driver takes the call, and the card would then fault, corrupt memory or do nothing.
    Stricter,
    /// The feature is not implemented, and zemock says so.
    NotImplemented,
    /// The value is the implementation's to choose, such as an id.
    Unspecified,
}

impl Area {
    pub fn runs(&self, seeds: u64) -> impl Iterator<Item = (&'static Scenario, u64)> {
        let runs =
            move |it: &'static Scenario| (0..seeds.div_ceil(it.rarity)).map(move |seed| (it, seed));
        self.scenarios.iter().flat_map(runs)
    }
}

/// The scenarios of an area, from its functions, each with its rarity unless that is 1.
macro_rules! scenarios {
    ($($function:ident $(/ $rarity:literal)?),* $(,)?) => {
        &[$($crate::areas::Scenario {
            name: stringify!($function),
            run: $function,
            rarity: 1 $(* $rarity)?,
        }),*]
    };
}
use scenarios;
