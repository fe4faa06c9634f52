//! What the sanitizer keeps for a launch that has an observer, and for each of its batches.

pub(super) mod linear;
mod ownership;
mod survey;
mod taints;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;
use rustc_hash::FxHashMap;
pub use survey::{Survey, Uses, access_kind};
pub use taints::{RegisterTaints, Source, Taint};
use zemock_ir::Address;
use zemock_shadow::race::{Clocks, RaceShadow, Releases};
use zemock_shadow::undefined::Origin;

use crate::lanes::Lanes;
use crate::{Contents, Observer, Region};

pub struct LaunchChecks {
    /// Its mangled name.
    pub kernel: Arc<str>,
    pub survey: Survey,
    pub releases: Releases,
    /// By their starts. None is ever removed.
    targets: RwLock<BTreeMap<u64, Arc<Target>>>,
}

/// An allocation that the launch has reached.
pub struct Target {
    pub region: Region,
    pub contents: Contents,
    pub uses: Uses,
    races: OnceLock<RaceShadow>,
}

impl Target {
    #[inline(always)]
    pub fn races(&self) -> &RaceShadow {
        self.races.get_or_init(|| RaceShadow::new(self.region.size()))
    }
}

impl LaunchChecks {
    pub fn new(kernel: Arc<str>, survey: Survey) -> Self {
        let (releases, targets) = Default::default();
        Self { kernel, survey, releases, targets }
    }

    pub fn target(&self, region: &Region, observer: &dyn Observer) -> Arc<Target> {
        let start = region.start();
        if let Some(target) = self.targets.read().get(&start.0) {
            return target.clone();
        }
        let contents = match observer.allocation(start) {
            Some(known) if known.addresses.start == start.0 => known.contents,
            _ => Contents::Unknown,
        };
        let (region, uses) = (region.clone(), self.survey.uses(start));
        let new = Target { region, contents, uses, races: OnceLock::new() };
        self.targets.write().entry(start.0).or_insert_with(|| Arc::new(new)).clone()
    }

    /// A task has ended that wrote among these addresses.
    pub fn finish_writing(&self, addresses: Range<u64>) {
        let targets = self.targets.read();
        if let Some((&start, target)) = targets.range(..=addresses.start).next_back()
            && let Contents::Tracked(definedness) = &target.contents
            && !definedness.is_defined()
            && target.region.host(Address(addresses.start), 1).is_some()
        {
            definedness.settle(addresses.start - start..addresses.end - start);
        }
    }
}

#[derive(Default)]
pub struct BatchChecks {
    /// The lanes that it started with.
    pub everyone: Lanes,
    pub clocks: Clocks,
    /// None once local memory is proven.
    pub local_races: Option<RaceShadow>,
    pub has_read_undefined_local: bool,
    /// Whether undefined values are followed. If not, it is known that none is read.
    pub follows_values: bool,
    /// Whether it has left a record in a race shadow. Until then its barriers have nothing to order.
    pub has_records: bool,
    /// In native code: the lanes that wait at each work-group barrier, by its site.
    pub arrivals: Vec<(usize, Lanes)>,
    pub sites: Vec<SiteChecks>,
    pub registers: RegisterTaints,
    /// A shadow byte for each byte of the batch's storage, from its local memory on.
    pub shadow: Vec<u8>,
    /// All local memory is defined before this offset.
    pub defined_local_bytes: usize,
    /// By a variable's address: where the undefined bits that were last stored in it came from.
    pub variable_sources: FxHashMap<u64, Source>,
    /// The same for all long vectors together, once any has had an undefined bit.
    pub vector_source: Option<Source>,
    /// What [`Source::Earlier`] counts.
    pub origins: Vec<Arc<Origin>>,
}

impl BatchChecks {
    /// Whether local memory needs no more checks: a batch has ended that used it as all others will, and
    /// that has had no conflict there and read nothing undefined.
    pub fn is_local_memory_proven(&self) -> bool {
        self.local_races.is_none()
    }
}

#[derive(Clone, Default)]
pub struct SiteChecks {
    /// The allocation that it last reached.
    pub target: Option<Arc<Target>>,
    /// Whether it has reached the allocation that its addresses are derived from.
    pub has_been_home: bool,
    /// In native code: the addresses at which its accesses only have to be recorded.
    pub settled: Range<u64>,
}
