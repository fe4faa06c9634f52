//! Finds races between commands: two use the same bytes, one writes, and neither waits for the other.
//!
//! A race is decided by the order that the program states, so it is found however lucky the timing
//! was. Each command, each signal and the host have a [`HappensBefore`] set. A signal carries the set
//! of the command that raised it to whoever waits for it. When a command ends, its accesses are
//! compared with those of earlier commands that are not in its set.

mod broken_barrier;
mod happens_before;
mod history;
mod report;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use zemock_exec::{AccessRange, Address, Fault, SyncAccess};
use zemock_runtime::observer::*;

use crate::CheckState;
use broken_barrier::BrokenBarriers;
use happens_before::HappensBefore;
use history::{History, Use};
use report::Race;

pub struct Races {
    this: Weak<Self>,
    state: Arc<CheckState>,
    /// How many commands have been submitted.
    commands: AtomicU64,
    /// What any thread has waited for. Threads can tell each other in ways that we cannot see.
    host: Mutex<HappensBefore>,
    /// By the id of an allocation. All of the application's own memory is under None.
    histories: Mutex<HashMap<Option<u64>, Arc<Mutex<History>>>>,
    broken_barriers: BrokenBarriers,
}

/// Attached to each signal.
#[derive(Default)]
struct SignalOrder(Mutex<SignalOrderState>);

#[derive(Default)]
struct SignalOrderState {
    /// What is over once it has been raised.
    released: HappensBefore,
    /// The last command that was submitted to raise it.
    raiser: Option<CommandId>,
    /// For the progress of a stream: what all its later commands follow.
    inherited: HappensBefore,
}

fn order_of(signal: &SignalInfo) -> parking_lot::MutexGuard<'_, SignalOrderState> {
    signal.attachments.get::<SignalOrder>().0.lock()
}

impl Races {
    pub fn new(state: Arc<CheckState>) -> Arc<Self> {
        let (commands, host, histories, broken_barriers) = Default::default();
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            state,
            commands,
            host,
            histories,
            broken_barriers,
        })
    }

    /// For one who may have learnt anything, through memory or from another process.
    fn everything(&self) -> HappensBefore {
        HappensBefore::all(self.commands.load(SeqCst))
    }

    /// What a wait for this signal learns.
    fn acquire(&self, signal: &SignalInfo) -> HappensBefore {
        if signal.is_external() { self.everything() } else { order_of(signal).released.clone() }
    }

    /// The last command that used an allocation without the host having waited for it.
    pub fn last_unawaited(&self, allocation: &AllocationInfo) -> Option<CommandInfo> {
        let history = self.histories.lock().get(&Some(allocation.id))?.clone();
        history.lock().last_outside(&self.host.lock()).cloned()
    }

    /// The process is ending.
    pub fn finish(&self) {
        self.broken_barriers
            .give_up()
            .into_iter()
            .for_each(|race| race.report(&self.state.findings, false));
    }

    /// Compares a finished command with the earlier uses of each allocation that it touched.
    fn compare(&self, execution: &Execution) {
        let mut accesses = std::mem::take(&mut *execution.accesses.lock());
        accesses.sort_unstable_by_key(|access| access.addresses.start);
        let mut rest = &accesses[..];
        while let Some(first) = rest.first() {
            let allocation_of =
                |access: &AccessRange| self.state.allocations.at(Address(access.addresses.start));
            let allocation = allocation_of(first);
            let is_in_the_same = |access: &&AccessRange| match &allocation {
                Some(found) => found.info.maps(Address(access.addresses.start)),
                None => allocation_of(access).is_none(),
            };
            let own;
            (own, rest) = rest.split_at(1 + rest[1..].iter().take_while(is_in_the_same).count());
            let Execution { id, before, command, .. } = execution;
            let new = Use {
                id: *id,
                before: before.clone(),
                command: command.clone(),
                accesses: own.to_vec(),
            };
            let key = allocation.as_ref().map(|found| found.info.id);
            let history = self.histories.lock().entry(key).or_default().clone();
            history
                .lock()
                .add(new, |conflict| self.judge(Race::new(&conflict, allocation.clone())));
        }
    }

    fn judge(&self, race: Race) {
        if let Some((race, is_excused)) = self.broken_barriers.judge(race) {
            race.report(&self.state.findings, is_excused);
        }
    }
}

impl Observer for Races {
    fn deallocated(&self, allocation: &AllocationInfo) {
        self.histories.lock().remove(&Some(allocation.id));
    }

    fn submitted(&self, submission: &Submission) -> Option<Box<dyn CommandObserver>> {
        let &Submission { id, ref command, operation, waits, signal, progress, .. } = submission;
        self.commands.fetch_max(id.0 + 1, SeqCst);
        signal.into_iter().for_each(|signal| order_of(signal).raiser = Some(id));
        let raisers =
            waits.iter().map(|signal| order_of(signal).raiser.filter(|_| signal.is_counter));
        let ends_broken_barrier =
            operation.is_none() && self.broken_barriers.submitted_wait(id, progress, raisers);
        Some(Box::new(Submitted {
            races: self.this.upgrade()?,
            id,
            before: self.host.lock().clone(),
            command: operation.map(|_| command.clone()),
            execution: None,
            ends_broken_barrier,
        }))
    }

    fn host_signals(&self, signal: &SignalInfo) {
        let host = self.host.lock().clone();
        order_of(signal).released.join(&host);
    }

    fn host_saw(&self, signal: &SignalInfo) {
        let acquired = self.acquire(signal);
        self.host.lock().join(&acquired);
    }
}

/// One command, from its submission to its end.
struct Submitted {
    races: Arc<Races>,
    id: CommandId,
    before: HappensBefore,
    /// None for a wait or a barrier, which touches nothing.
    command: Option<CommandInfo>,
    execution: Option<Arc<Execution>>,
    ends_broken_barrier: bool,
}

impl CommandObserver for Submitted {
    fn waited(&mut self, signal: &SignalInfo, progress: &SignalInfo) {
        let acquired = self.races.acquire(signal);
        // A wait holds up the later commands too, and a shuffle may let one of them go first.
        order_of(progress).inherited.join(&acquired);
    }

    fn started(
        &mut self,
        order: Order,
        progress: &SignalInfo,
    ) -> Option<Arc<dyn ExecutionObserver>> {
        let SignalOrderState { released: earlier, inherited, .. } = &mut *order_of(progress);
        inherited.join(&self.before);
        if order >= Order::AfterEarlier {
            inherited.join(earlier);
        }
        self.before.clone_from(inherited);
        if order == Order::Barrier {
            inherited.insert(self.id);
        }
        let execution = self.execution.insert(Arc::new(Execution {
            command: self.command.take()?,
            races: self.races.clone(),
            id: self.id,
            before: self.before.clone(),
            accesses: Mutex::default(),
            has_acquired: false.into(),
        }));
        Some(execution.clone())
    }

    fn finished(mut self: Box<Self>, end: &Completion) {
        let races = &self.races;
        match &self.execution {
            Some(execution) if execution.has_acquired.load(SeqCst) => {
                self.before = races.everything();
                order_of(end.progress).inherited.clone_from(&self.before);
            }
            Some(execution) => races.compare(execution),
            None => {}
        }
        if self.ends_broken_barrier {
            races
                .broken_barriers
                .passed(self.id, &self.before)
                .into_iter()
                .for_each(|race| races.judge(race));
        }
        self.before.insert(self.id);
        for signal in end.signals() {
            order_of(signal).released.join(&self.before);
            // Another process, or a word of memory, may tell the host of this.
            if signal.is_external() {
                races.host.lock().join(&self.before);
            }
        }
    }
}

/// Collects what a running command touches.
struct Execution {
    races: Arc<Races>,
    id: CommandId,
    before: HappensBefore,
    command: CommandInfo,
    accesses: Mutex<Vec<AccessRange>>,
    /// It has read a flag, and so may have waited for anything. None of its accesses is known to race.
    has_acquired: AtomicBool,
}

impl zemock_exec::Observer for Execution {
    fn accessed(&self, accesses: &mut dyn Iterator<Item = AccessRange>) {
        self.accesses.lock().extend(accesses);
    }

    fn synchronised(&self, how: SyncAccess, _: Address) {
        self.synchronised_outside(how);
    }

    fn non_fatal_fault(&self, _: Fault) {}
}

impl ExecutionObserver for Execution {
    fn synchronised_outside(&self, how: SyncAccess) {
        match how {
            SyncAccess::Read => self.has_acquired.store(true, SeqCst),
            // The host may see the flag that it writes.
            SyncAccess::Write => {
                let mut host = self.races.host.lock();
                host.join(&self.before);
                host.insert(self.id);
            }
        }
    }
}
