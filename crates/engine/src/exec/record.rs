//! What a task keeps for the launch's [`Observer`].

use std::ops::Range;

use super::code::Role;
use super::machine::Plan;
use crate::{Access, Handshake, Observer, Touch};

/// The runs that a site may start. Each batch adds one, so a stream that is shared among tasks
/// never runs out.
const FIRST_RUNS: u64 = 1024;
const MOST_RUNS: u64 = 1 << 16;
/// For all sites together.
const MOST_FINISHED: usize = 1 << 20;

/// The addresses that one site is working through.
#[derive(Clone, Copy, Default)]
pub struct Trail {
    start: u64,
    pub end: u64,
    pub runs: u64,
    /// Whether the site has reached an allocation, and whether it has been forgiven for missing one.
    pub is_global: bool,
    pub has_strayed: bool,
    /// Whether the observer has heard that it left a local or private variable.
    pub has_overrun: bool,
}

#[derive(Default)]
pub struct Recorder {
    /// By site.
    pub trails: Vec<Trail>,
    /// A site that has started this many runs records nothing.
    pub allowance: u64,
    finished: Vec<(usize, Range<u64>)>,
    has_listened: bool,
    has_spoken: bool,
    /// The barriers that have been reported.
    barriers: Vec<usize>,
}

impl Recorder {
    /// Forgets the last launch, but keeps its memory.
    pub fn prepare(&mut self, plan: &Plan) {
        self.trails.clear();
        self.trails.resize(plan.code.sites.len(), Trail::default());
        self.finished.clear();
        self.barriers.clear();
        (self.allowance, self.has_listened, self.has_spoken) = (FIRST_RUNS, false, false);
    }

    pub fn start_batch(&mut self) {
        self.allowance += u64::from((1..MOST_RUNS).contains(&self.allowance));
    }

    /// A site is about to use an allocation. All accesses come this way before their first.
    pub fn reach(&mut self, site: usize, role: Role, observer: &dyn Observer) {
        match role {
            Role::Plain(_) => self.trails[site].is_global = true,
            Role::Signal { listens, speaks } => {
                if speaks && !std::mem::replace(&mut self.has_spoken, true) {
                    observer.synchronised(Handshake::Speaks);
                }
                if listens && !std::mem::replace(&mut self.has_listened, true) {
                    observer.synchronised(Handshake::Listens);
                }
            }
            Role::Other => {}
        }
    }

    #[inline(always)]
    pub fn wants(&self, site: usize) -> bool {
        self.trails[site].is_global && self.trails[site].runs < self.allowance
    }

    #[inline(always)]
    pub fn touch(&mut self, site: usize, address: u64, size: u64) {
        let (trail, end) = (&mut self.trails[site], address.saturating_add(size));
        if address == trail.end {
            trail.end = end;
        } else if end == trail.start {
            trail.start = address;
        } else if end != trail.end || address < trail.start {
            self.start_run(site, address..end);
        }
    }

    #[inline(never)]
    fn start_run(&mut self, site: usize, Range { start, end }: Range<u64>) {
        let trail = &mut self.trails[site];
        trail.runs += 1;
        if start <= trail.end && trail.start <= end {
            (trail.start, trail.end) = (trail.start.min(start), trail.end.max(end));
            return;
        }
        self.finished.extend((trail.start < trail.end).then_some((site, trail.start..trail.end)));
        (trail.start, trail.end) = (start, end);
        if self.finished.len() >= MOST_FINISHED {
            self.allowance = 0;
        }
    }

    /// Whether a barrier has not been reported yet. From now on it has.
    pub fn is_new(&mut self, barrier: usize) -> bool {
        let is_new = !self.barriers.contains(&barrier);
        self.barriers.extend(is_new.then_some(barrier));
        is_new
    }

    pub fn deliver(&mut self, plan: &Plan, observer: &dyn Observer) {
        let current = self.trails.iter().map(|trail| trail.start..trail.end).enumerate();
        let runs = self.finished.drain(..).chain(current.filter(|(_, run)| !run.is_empty()));
        observer.touched(&mut runs.map(|(site, addresses)| {
            let site = plan.code.sites[site];
            let access = if let Role::Plain(access) = site.role { access } else { Access::Read };
            Touch { addresses, access, source: plan.function.source(site.line) }
        }));
        self.finished.shrink_to(FIRST_RUNS as usize);
    }
}
