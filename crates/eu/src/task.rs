//! The tasks that share a launch. Each claims work-groups from a counter, and runs one at a time.
//!
//! A group may be waiting for one that has not started, since a card has thousands of threads under way
//! at once. So a task sets aside a group that seems to wait, and starts others.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::time::{Duration, Instant};

use zemock_exec::{Fault, Multiplier, Task, TaskStatus};

use crate::group::{Group, Round, Threads};
use crate::interpreter::{Thread, Units};
use crate::output;
use crate::plan::Plan;
use crate::port::{LaunchChecks, Port, Result};

/// Steps that are worth waking another thread for, or reading the clock after.
const FUEL_PER_SLICE: i64 = 1 << 15;
const TIME_SLICE: Duration = Duration::from_micros(500);
/// What a task may have under way: the threads of both tiles of the largest card.
const MAX_RESIDENT_THREADS: u64 = 8192;
const MAX_RESIDENT_BYTES: u64 = 1 << 30;
/// A group that only works is set aside after so many rounds, in case it spins on a plain load. One
/// that uses atomics loses patience faster.
const PATIENCE: u32 = 1 << 14;
const ATOMIC_ROUND: u32 = 1 << 8;

struct SharedLaunch {
    plan: Plan,
    checks: Option<Arc<LaunchChecks>>,
    /// How many groups a task takes at once, and the first that none has taken.
    claim: u64,
    next: AtomicU64,
    /// The tasks that are not done.
    unfinished: AtomicU64,
}

/// Makes up to so many tasks.
pub fn share(plan: Plan, most: u64) -> Vec<Box<dyn Task>> {
    let (code, groups) = (&plan.kernel.code, plan.launch.groups());
    let threads = groups.saturating_mul(plan.group_threads.into());
    let is_small =
        !code.has_loops && threads.saturating_mul(code.steps.len() as u64) < FUEL_PER_SLICE as u64;
    let tasks = if is_small { 1 } else { most.min(groups) };
    let claim = if code.synchronises { 1 } else { (groups / (64 * tasks)).clamp(1, 256) };
    let checks = plan.launch.observer.as_ref().map(|_| Arc::default());
    let shared =
        Arc::new(SharedLaunch { plan, checks, claim, next: 0.into(), unfinished: tasks.into() });
    let task = |shared: Arc<SharedLaunch>| -> Box<dyn Task> {
        let port = Port::new(&shared.plan, shared.checks.as_ref());
        let units = Units { port, multiplier: Multiplier::new(shared.plan.kernel.isa) };
        let (claimed, resident, spare_group, spare_threads) = Default::default();
        let (patience, set_aside, idle) = (PATIENCE, 0, 0);
        Box::new(GroupTask {
            shared,
            units,
            claimed,
            resident,
            spare_group,
            spare_threads,
            patience,
            set_aside,
            idle,
        })
    };
    std::iter::repeat_n(shared, tasks as usize).map(task).collect()
}

struct GroupTask {
    shared: Arc<SharedLaunch>,
    units: Units,
    claimed: Range<u64>,
    /// The groups under way. The first is running.
    resident: VecDeque<Box<Group>>,
    spare_group: Option<Box<Group>>,
    spare_threads: Threads,
    /// What is left for the running group.
    patience: u32,
    /// How many have been set aside since one started or ended, and how many in a row were idle.
    set_aside: usize,
    idle: usize,
}

impl GroupTask {
    /// Makes the next group the running one. Returns whether there was one, and room for it.
    fn start_group(&mut self) -> bool {
        let SharedLaunch { plan, claim, next, .. } = &*self.shared;
        let (interface, threads) = (&plan.kernel.interface, u64::from(plan.group_threads));
        let thread_bytes =
            size_of::<Thread>() as u64 + interface.private + interface.scratch.iter().sum::<u64>();
        let groups = self.resident.len() as u64;
        if groups * threads >= MAX_RESIDENT_THREADS
            || groups * (threads * thread_bytes + plan.local_bytes) >= MAX_RESIDENT_BYTES
        {
            return false;
        }
        if self.claimed.is_empty() {
            let all = plan.launch.groups();
            let first =
                next.fetch_update(Relaxed, Relaxed, |first| (first < all).then(|| first + claim));
            self.claimed = first.map_or(0..0, |first| first..all.min(first + claim));
        }
        let Some(number) = self.claimed.next() else { return false };
        let mut group = self.spare_group.take().unwrap_or_else(|| Box::new(Group::new(plan)));
        group.start(plan, number);
        self.resident.push_front(group);
        (self.set_aside, self.idle) = (0, 0);
        true
    }

    /// Runs a round of one group. Returns whether there was one.
    fn round(&mut self, fuel: &mut i64) -> Result<bool> {
        if self.resident.is_empty() && !self.start_group() {
            return Ok(false);
        }
        let round = self.resident[0].round(
            &self.shared.plan,
            &mut self.units,
            &mut self.spare_threads,
            fuel,
        )?;
        let may_wait = std::mem::take(&mut self.units.port.may_wait);
        self.idle = if round == (Round::Stalled { is_idle: true }) { self.idle + 1 } else { 0 };
        self.patience = self.patience.saturating_sub(match round {
            Round::Ended => {
                self.spare_group = self.resident.pop_front();
                (self.patience, self.set_aside) = (PATIENCE, 0);
                return Ok(true);
            }
            Round::Working if may_wait => ATOMIC_ROUND,
            Round::Working => 1,
            Round::Stalled { .. } => PATIENCE,
        });
        if self.patience == 0 {
            self.resident.rotate_left(1);
            (self.patience, self.set_aside) = (PATIENCE, self.set_aside + 1);
            // All have had a turn in vain. Doubling their number keeps a large grid from crawling.
            if self.set_aside >= self.resident.len() {
                (0..self.resident.len()).take_while(|_| self.start_group()).for_each(drop);
            }
        }
        Ok(true)
    }

    fn work(&mut self) -> Result<TaskStatus> {
        let mut began = None;
        loop {
            let mut fuel = FUEL_PER_SLICE;
            while fuel > 0 {
                if !self.round(&mut fuel)? {
                    self.spend(FUEL_PER_SLICE - fuel);
                    return self.finish().map(|()| TaskStatus::Done);
                } else if self.idle > 2 * self.resident.len() {
                    self.idle = 0;
                    return Ok(TaskStatus::Spin);
                }
            }
            self.spend(FUEL_PER_SLICE);
            if began.get_or_insert_with(Instant::now).elapsed() > TIME_SLICE {
                return Ok(TaskStatus::Yield);
            }
        }
    }

    fn spend(&self, fuel: i64) {
        let kernel = &self.shared.plan.kernel;
        kernel.tier.spend(&kernel.code, fuel as u64);
    }

    /// The last task to end speaks for the launch.
    fn finish(&mut self) -> Result {
        let plan = &self.shared.plan;
        self.units.port.finish(plan);
        if self.shared.unfinished.fetch_sub(1, AcqRel) != 1 {
            return Ok(());
        }
        output::print(plan);
        output::failed_assertion(plan).map_or(Ok(()), |fault| Err(fault.into()))
    }
}

impl Task for GroupTask {
    fn resume(&mut self) -> std::result::Result<TaskStatus, Fault> {
        self.work().map_err(|fault| {
            // What was printed before a fault helps to explain it. No other task will be the last.
            if (1..1 << 32).contains(&self.shared.unfinished.swap(u64::MAX, AcqRel)) {
                output::print(&self.shared.plan);
            }
            *fault
        })
    }
}
