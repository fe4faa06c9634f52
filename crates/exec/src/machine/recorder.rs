//! The recorder, which collects a task's accesses for the launch's [`Observer`].
//!
//! Each site keeps one *run*: the contiguous addresses that it is working through. An access that
//! continues the run only moves its end. Any other finishes it and starts a new one, up to a limit
//! that keeps the cost bounded for scattered accesses.

use std::collections::BTreeSet;
use std::ops::Range;

use zemock_ir::Access;
use zemock_ir::vcode::SiteKind;
use zemock_jit::abi::SITE_RECORD_BYTES;

use super::LaunchPlan;
use crate::{AccessRange, Address, Observer, SyncAccess};

/// The runs that a site may start. Each batch adds one, so a stream that is shared among tasks
/// never runs out.
const FIRST_RUNS: u64 = 1024;
const MAX_RUNS: u64 = 1 << 16;
/// For all sites together.
const MAX_FINISHED: usize = 1 << 20;

/// The current run of one site, and what else is known of it.
#[derive(Clone, Copy, Default)]
pub struct SiteRecord {
    start: u64,
    pub end: u64,
    pub runs: u64,
    /// Whether the site has reached an allocation, and whether it has been out of bounds of one.
    pub is_global: bool,
    pub was_out_of_bounds: bool,
    /// Whether the observer has heard that it left a local or private variable.
    pub has_overrun: bool,
    /// Whether it has heard that this block access broke a restriction.
    pub has_broken_restriction: bool,
}

// Native code moves the ends itself.
const _: () = assert!(size_of::<SiteRecord>() == SITE_RECORD_BYTES);

#[derive(Default)]
pub struct Recorder {
    /// By site.
    pub sites: Vec<SiteRecord>,
    /// A site that has started this many runs records nothing.
    pub allowance: u64,
    finished: Vec<(usize, Range<u64>)>,
    /// Each atomic or volatile site, with the start of each allocation that it has used.
    synchronised: BTreeSet<(usize, u64)>,
    /// The barriers that have been reported.
    barriers: Vec<usize>,
}

impl Recorder {
    /// Forgets the last launch, but keeps its memory.
    pub fn prepare(&mut self, plan: &LaunchPlan) {
        self.sites.clear();
        self.sites.resize(plan.layout.sites.len(), SiteRecord::default());
        self.finished.clear();
        self.barriers.clear();
        self.synchronised.clear();
        self.allowance = FIRST_RUNS;
    }

    /// Where the end of the first site's run is, for native code.
    pub fn ends(&mut self) -> *mut u8 {
        self.sites.as_mut_ptr().cast::<u8>().wrapping_add(std::mem::offset_of!(SiteRecord, end))
    }

    pub fn start_batch(&mut self) {
        self.allowance += u64::from((1..MAX_RUNS).contains(&self.allowance));
    }

    /// A site is about to use `address`, in the allocation at `start`. All accesses come this way
    /// before their first.
    pub fn first_access(
        &mut self,
        site: usize,
        kind: SiteKind,
        start: u64,
        address: Address,
        observer: &dyn Observer,
    ) {
        match kind {
            SiteKind::Plain(_) => self.sites[site].is_global = true,
            SiteKind::Synchronising { reads, writes } => {
                let is_new = self.synchronised.insert((site, start));
                if is_new && writes {
                    observer.synchronised(SyncAccess::Write, address);
                }
                if is_new && reads {
                    observer.synchronised(SyncAccess::Read, address);
                }
            }
            SiteKind::Other => {}
        }
    }

    #[inline(always)]
    pub fn wants(&self, site: usize) -> bool {
        self.sites[site].is_global && self.sites[site].runs < self.allowance
    }

    /// An access may extend the run at either end, or repeat its last bytes.
    #[inline(always)]
    pub fn record(&mut self, site: usize, address: u64, size: u64) {
        let (record, end) = (&mut self.sites[site], address.saturating_add(size));
        if address == record.end {
            record.end = end;
        } else if end == record.start {
            record.start = address;
        } else if end != record.end || address < record.start {
            self.start_run(site, address..end);
        }
    }

    #[inline(never)]
    fn start_run(&mut self, site: usize, Range { start, end }: Range<u64>) {
        let record = &mut self.sites[site];
        record.runs += 1;
        if start <= record.end && record.start <= end {
            (record.start, record.end) = (record.start.min(start), record.end.max(end));
            return;
        }
        if record.start < record.end {
            self.finished.push((site, record.start..record.end));
        }
        (record.start, record.end) = (start, end);
        if self.finished.len() >= MAX_FINISHED {
            self.allowance = 0;
        }
    }

    /// Whether a barrier has not been reported yet. From now on it has.
    pub fn is_new(&mut self, barrier: usize) -> bool {
        let is_new = !self.barriers.contains(&barrier);
        if is_new {
            self.barriers.push(barrier);
        }
        is_new
    }

    /// Gives the observer all the runs.
    pub fn deliver(&mut self, plan: &LaunchPlan, observer: &dyn Observer) {
        let current = self.sites.iter().map(|record| record.start..record.end).enumerate();
        let runs = self.finished.drain(..).chain(current.filter(|(_, run)| !run.is_empty()));
        observer.accessed(&mut runs.map(|(site, addresses)| {
            let site = plan.layout.sites[site];
            let access =
                if let SiteKind::Plain(access) = site.kind { access } else { Access::Read };
            AccessRange { addresses, access, source: plan.function.source(site.line) }
        }));
        self.finished.shrink_to(FIRST_RUNS as usize);
    }
}
