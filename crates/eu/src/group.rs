//! A work-group under way. Its threads take turns, each until it ends, comes to a barrier or has had
//! its share.

use zemock_exec::Fault;

use crate::interpreter::{Shared, Stop, Thread, Units};
use crate::plan::{Plan, ThreadId};
use crate::port::{GroupChecks, Result};

/// The steps that a thread runs before the next has its turn.
const QUANTUM: i64 = 1 << 12;

/// Threads are boxed so that one moves between the pool and a group without its registers being copied.
#[allow(clippy::vec_box)]
pub type Threads = Vec<Box<Thread>>;

pub struct Group {
    number: u64,
    id: [u32; 3],
    /// A thread starts only when its first turn comes. So without barriers, all use the same storage.
    started: u32,
    threads: Threads,
    shared: Shared,
}

/// How a round of turns has gone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Round {
    Ended,
    Working,
    /// All that could run has only polled. If it is idle, none of them has changed either.
    Stalled {
        is_idle: bool,
    },
}

impl Group {
    /// Storage for one group after another.
    pub fn new(plan: &Plan) -> Self {
        let checks = plan.launch.observer.as_ref().map(|_| GroupChecks::new(plan));
        let shared = Shared {
            local: vec![0; plan.local_bytes as usize],
            barriers: Default::default(),
            checks,
        };
        Self { number: 0, id: [0; 3], started: 0, threads: Vec::new(), shared }
    }

    pub fn start(&mut self, plan: &Plan, number: u64) {
        (self.number, self.id, self.started) = (number, plan.group_id(number), 0);
        self.shared.local.fill(plan.launch.local_fill);
        self.shared.barriers.reset(plan.group_threads);
        self.shared.checks.iter_mut().for_each(|checks| checks.start(plan, number));
    }

    /// Gives each thread a turn. `spare` has the storage of threads that have ended.
    pub fn round(
        &mut self,
        plan: &Plan,
        units: &mut Units,
        spare: &mut Threads,
        fuel: &mut i64,
    ) -> Result<Round> {
        let (mut index, mut outcome) = (0, None);
        while index < self.threads.len() || self.start_thread(plan, spare)? {
            let thread = &mut self.threads[index];
            index += 1;
            if thread
                .waits_for
                .is_some_and(|wait| !self.shared.barriers.pass(thread.id.index, wait))
            {
                continue;
            }
            thread.waits_for = None;
            let mut left = QUANTUM;
            let stop = thread.run(plan, units, &mut self.shared, &mut left)?;
            *fuel -= QUANTUM - left;
            outcome = Some(match (stop, outcome) {
                (Stop::Polling { is_idle }, None | Some(Round::Stalled { is_idle: true })) => {
                    Round::Stalled { is_idle }
                }
                (Stop::Polling { .. }, Some(earlier)) => earlier,
                _ => Round::Working,
            });
            if stop == Stop::Ended {
                index -= 1;
                // Without barriers it is the only one, and to move none would still be a call.
                let is_last = index + 1 == self.threads.len();
                spare.extend(if is_last {
                    self.threads.pop()
                } else {
                    Some(self.threads.remove(index))
                });
            }
        }
        match outcome {
            _ if self.threads.is_empty() => Ok(Round::Ended),
            Some(outcome) => Ok(outcome),
            None => self.break_deadlock(plan).map(|()| Round::Working),
        }
    }

    /// Returns whether one was left to start.
    #[inline(always)]
    fn start_thread(&mut self, plan: &Plan, spare: &mut Threads) -> Result<bool> {
        if self.started == plan.group_threads {
            return Ok(false);
        }
        let id = ThreadId { group: self.number, index: self.started };
        let no_room = || Fault::Trap {
            work_item: plan.work_item(id, 0),
            what: "found no room on the host for its private memory".into(),
        };
        let mut thread = spare.pop().or_else(|| Thread::new(plan)).ok_or_else(no_room)?;
        thread.start(plan, id, self.id);
        self.threads.push(thread);
        self.started += 1;
        Ok(true)
    }

    /// All the threads that are left wait at barriers. If the others have ended, these go on, as the
    /// work-items of other kernels do.
    #[cold]
    fn break_deadlock(&mut self, plan: &Plan) -> Result {
        let (first, address) = (&self.threads[0], self.threads[0].address(plan));
        if self.threads.len() == plan.group_threads as usize || !self.shared.barriers.release_all()
        {
            return Err(plan.trap(
                first.id,
                address,
                "waited at a barrier that can never complete",
            ));
        }
        self.shared.checks.iter_mut().for_each(GroupChecks::barrier);
        if let Some(observer) = &plan.launch.observer {
            let arrived = self.threads.iter().map(|it| plan.items_of(it.id.index)).sum();
            let fault = Fault::Barrier {
                work_item: plan.work_item(first.id, 0),
                arrived,
                size: plan.group_items,
            };
            observer.non_fatal_fault(*plan.located(address, fault));
        }
        Ok(())
    }
}
