//! The recorder, which collects a task's accesses for the launch's [`Observer`].
//!
//! Each site keeps one *run*: the contiguous addresses that it is working through. An access that
//! continues the run only moves its end. Any other finishes it and starts a new one. Once there are
//! many, finished runs go into bitmaps, which grow only with the pages that are touched.

use std::collections::BTreeSet;
use std::mem::{replace, take};
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use zemock_ir::Access;
use zemock_ir::vcode::SiteKind;
use zemock_shadow::ByteSet;

use super::LaunchPlan;
use super::checks::linear::formula_of;
use crate::{AccessRange, Accessors, Address, Observer, Samples, SyncAccess};

/// So many finished runs are kept as they are.
const MAX_RUNS: usize = 256;

/// The mistakes that a task reports once for each site.
#[derive(Clone, Copy)]
pub enum Mistake {
    Overrun,
    BlockLayout,
    Race,
    Uninitialised,
    Misaligned,
    Stray,
    DivisionByZero,
    PartOfSubGroup,
}

/// The current run of one site, and what else is known of it.
#[derive(Clone, Copy, Default)]
struct SiteRecord {
    start: u64,
    end: u64,
    /// One more than the index of its bitmap, if it has one yet.
    set: usize,
    /// A bit for each [`Mistake`].
    reported: u8,
    /// Whether the bytes of other sites have been recorded as its own.
    has_others: bool,
}

#[derive(Default)]
pub struct Recorder {
    /// By site.
    sites: Vec<SiteRecord>,
    samples: Vec<Samples>,
    finished: Vec<(usize, Range<u64>)>,
    /// Sites that do the same at one source line share a bitmap. Each comes with the first of them.
    sets: Vec<(usize, ByteSet)>,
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
        self.samples.clear();
        self.samples.resize(self.sites.len(), Samples::default());
        self.finished.clear();
        self.barriers.clear();
        self.synchronised.clear();
        self.sets.clear();
    }

    /// A work-item is about to use some bytes at a site, in the allocation at `start`. All accesses come this way
    /// before their first.
    pub fn first_access(
        &mut self,
        site: usize,
        kind: SiteKind,
        start: u64,
        (bytes, work_item): (Range<u64>, [u64; 3]),
        observer: &dyn Observer,
    ) {
        let address = Address(bytes.start);
        self.samples[site].add(bytes, work_item);
        if let SiteKind::Synchronising { reads, writes } = kind
            && self.synchronised.insert((site, start))
        {
            let accesses = [(writes, SyncAccess::Write), (reads, SyncAccess::Read)];
            for (_, access) in accesses.into_iter().filter(|&(is_made, _)| is_made) {
                observer.synchronised(access, address);
            }
        }
    }

    /// An access may extend the run at either end, or repeat some of its bytes.
    #[inline(always)]
    pub fn record(&mut self, plan: &LaunchPlan, site: usize, address: u64, size: u64) {
        let (record, end) = (&mut self.sites[site], address + size);
        if address <= record.end && record.start <= end {
            (record.start, record.end) = (record.start.min(address), record.end.max(end));
        } else {
            let run = replace(&mut record.start, address)..replace(&mut record.end, end);
            self.finish_run(plan, site, run);
        }
    }

    /// The site is about to stand for some neighbouring ones too.
    #[inline(always)]
    pub fn include_others(&mut self, site: usize) {
        self.sites[site].has_others = true;
    }

    /// For accesses that are not likely to continue one another.
    #[inline(always)]
    pub fn record_each(
        &mut self,
        plan: &LaunchPlan,
        site: usize,
        all: impl Iterator<Item = u64>,
        size: u64,
    ) {
        if self.finished.len() < MAX_RUNS {
            return all.for_each(|address| self.record(plan, site, address, size));
        }
        let set = self.set_of(plan, site);
        for address in all {
            set.insert(address..address + size);
        }
    }

    #[inline(never)]
    fn finish_run(&mut self, plan: &LaunchPlan, site: usize, run: Range<u64>) {
        if self.finished.len() == MAX_RUNS {
            self.set_of(plan, site).insert(run);
        } else if !run.is_empty() {
            self.finished.push((site, run));
        }
    }

    #[inline(always)]
    fn set_of(&mut self, plan: &LaunchPlan, site: usize) -> &mut ByteSet {
        if self.sites[site].set == 0 {
            let key = |site: usize| {
                (plan.layout.sites[site].kind, plan.function.source(plan.layout.sites[site].line))
            };
            let index = self.sets.iter().position(|&(first, _)| key(first) == key(site));
            self.sites[site].set = 1 + index.unwrap_or(self.sets.len());
            self.sets.extend(index.is_none().then(|| (site, ByteSet::default())));
        }
        &mut self.sets[self.sites[site].set - 1].1
    }

    /// Whether a mistake at a site has not been reported yet. From now on it has.
    #[inline]
    pub fn is_first(&mut self, site: usize, mistake: Mistake) -> bool {
        let (reported, bit) = (&mut self.sites[site].reported, 1 << mistake as u8);
        replace(reported, *reported | bit) & bit == 0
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
        let (sets, finished) = (take(&mut self.sets), &mut self.finished);
        let current = self.sites.iter().map(|record| record.start..record.end).enumerate();
        let runs = finished.drain(..).chain(current.filter(|(_, run)| !run.is_empty()));
        let runs = runs.map(|(site, addresses)| (site, true, (addresses, None)));
        let sites = &self.sites;
        let pages = sets.into_iter().zip(1..).flat_map(|((first, set), number)| {
            let sharers = Vec::from_iter((0..sites.len()).filter(|&it| sites[it].set == number));
            set.into_ranges().into_iter().map(move |page| {
                let only = only_site_at(plan, &sharers, page.0.start);
                (only.unwrap_or(first), only.is_some(), page)
            })
        });
        let mut known = FxHashMap::default();
        observer.accessed(&mut runs.chain(pages).map(|(site, is_own, (addresses, only))| {
            // The formula of a site's addresses holds only for bytes that it has reached itself.
            let is_own = is_own && !sites[site].has_others;
            let formula = || {
                let tables = plan.layout.checks.as_ref().filter(|_| is_own)?;
                formula_of(&plan.function, tables, &plan.launch, tables.sites[site].scalar?)
            };
            let samples = || Accessors::Samples(self.samples[site].clone());
            let accessors = || Arc::new(formula().map_or_else(samples, Accessors::Formula));
            let accessors = Some(known.entry((site, is_own)).or_insert_with(accessors).clone());
            let site = plan.layout.sites[site];
            let access =
                if let SiteKind::Plain(access) = site.kind { access } else { Access::Read };
            if let (Access::Write, Some(checks)) = (access, &plan.checks) {
                checks.finish_writing(addresses.clone());
            }
            let source = plan.function.source(site.line);
            AccessRange { addresses, only, access, source, accessors }
        }));
    }
}

/// Of the sites that share a bitmap: the one that has reached an address, if their arguments tell.
fn only_site_at(plan: &LaunchPlan, sharers: &[usize], address: u64) -> Option<usize> {
    let homes = &plan.checks.as_ref()?.survey.homes;
    let may_reach =
        |site: &&usize| homes[**site].as_ref().is_none_or(|it| it.addresses.contains(&address));
    let mut sites = sharers.iter().filter(may_reach);
    sites.next().copied().filter(|_| sites.next().is_none())
}
