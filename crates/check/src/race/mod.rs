//! Finds races between commands: two use the same bytes, one writes, and neither waits for the other.
//! In shared memory, the host may be one of the two.
//!
//! A race is decided by the order that the program states, so it is found however lucky the timing
//! was. Each command, each signal and the host have a [`HappensBefore`] set. A signal carries the set
//! of the command that raised it to whoever waits for it. When a command ends, its accesses are
//! compared with those of earlier commands that are not in its set.

mod broken_barrier;
mod flags;
mod happens_before;
mod history;
mod host;
mod report;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use smallvec::SmallVec;
use zemock_exec::{Access, AccessRange, Address, Fault, SyncAccess};
use zemock_runtime::observer::*;

use crate::CheckState;
use broken_barrier::BrokenBarriers;
use flags::{Flags, MemoryId, Running};
use happens_before::HappensBefore;
use history::{History, Use};
use host::HostRaces;
use report::Race;

pub struct Races {
    this: Weak<Self>,
    state: Arc<CheckState>,
    /// How many commands have been submitted.
    commands: AtomicU64,
    /// What any thread has waited for. Threads can tell each other in ways that we cannot see.
    host: Mutex<HappensBefore>,
    histories: Mutex<HashMap<MemoryId, Arc<Mutex<History>>>>,
    flags: Flags,
    host_races: HostRaces,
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
        let (commands, host, histories, flags, host_races, broken_barriers) = Default::default();
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            state,
            commands,
            host,
            histories,
            flags,
            host_races,
            broken_barriers,
        })
    }

    /// For one who may have learnt anything, through memory or from another process.
    fn everything(&self) -> HappensBefore {
        let mut all = HappensBefore::all(self.commands.load(SeqCst));
        all.host_accesses = self.host.lock().host_accesses;
        all
    }

    /// What a wait for this signal learns.
    fn acquire(&self, signal: &SignalInfo) -> HappensBefore {
        if signal.is_external() { self.everything() } else { order_of(signal).released.clone() }
    }

    /// The last command that used an allocation without the host having waited for it.
    pub fn last_unawaited(&self, allocation: &AllocationInfo) -> Option<CommandInfo> {
        let history = self.histories.lock().get(&Some(allocation.id))?.clone();
        let known = self.known_to_host();
        history.lock().last_outside(&known).cloned()
    }

    /// Whether the host has learnt of the end of this command, or of any that was submitted later.
    pub fn has_host_got_to(&self, id: CommandId) -> bool {
        self.known_to_host().reaches(id)
    }

    /// The process is ending.
    pub fn finish(&self) {
        self.broken_barriers
            .give_up()
            .into_iter()
            .for_each(|race| race.report(&self.state.findings, false));
    }

    /// Compares a finished command with the earlier uses of each allocation that it touched.
    /// `before` includes what it has learnt from flags. Returns the memory that it read.
    fn compare(&self, execution: &Execution, before: &HappensBefore) -> SmallVec<[MemoryId; 4]> {
        let (mut read, mut shared) = (SmallVec::new(), Vec::new());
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
            let Execution { running, command, .. } = execution;
            let new = Use {
                id: running.id,
                before: before.clone(),
                command: command.clone(),
                accesses: own.to_vec(),
            };
            let key = allocation.as_ref().map(|found| found.info.id);
            if own.iter().any(|access| access.access == Access::Read) {
                read.push(key);
            }
            shared.extend(
                allocation.iter().map(|it| (it.info, own)).filter(|it| it.0.is_mapped_twice),
            );
            let history = self.histories.lock().entry(key).or_default().clone();
            history
                .lock()
                .add(new, |conflict| self.judge(Race::new(&conflict, allocation.clone())));
        }
        self.compare_with_host(execution, before, &shared);
        read
    }

    fn judge(&self, race: Race) {
        if let Some((race, is_excused)) = self.broken_barriers.judge(race) {
            race.report(&self.state.findings, is_excused);
        }
    }
}

impl Observer for Races {
    fn allocated(&self, allocation: &AllocationInfo) {
        self.prepare_to_watch(allocation);
    }

    fn exposed(&self, allocation: &AllocationInfo) {
        self.flags.expose(allocation);
    }

    fn deallocated(&self, allocation: &AllocationInfo) {
        self.histories.lock().remove(&Some(allocation.id));
        self.flags.forget(allocation);
        self.host_races.forget(allocation);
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
            before: self.known_to_host(),
            named: submission.allocations.iter().map(|allocation| allocation.id).collect(),
            watched: self.watch_what_is_given(submission),
            command: operation.map(|_| command.clone()),
            execution: None,
            ends_broken_barrier,
        }))
    }

    fn host_signals(&self, signal: &SignalInfo) {
        let host = self.known_to_host();
        order_of(signal).released.join(&host);
    }

    fn host_saw(&self, signal: &SignalInfo) {
        let acquired = self.acquire(signal);
        self.host.lock().join(&acquired);
        self.unwatch_what_is_awaited();
    }
}

/// One command, from its submission to its end.
struct Submitted {
    races: Arc<Races>,
    id: CommandId,
    before: HappensBefore,
    /// The ids of the allocations that it names.
    named: SmallVec<[u64; 4]>,
    /// The shared allocations that are watched on its account.
    watched: SmallVec<[Address; 4]>,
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
        let command = self.command.take()?;
        let named = std::mem::take(&mut self.named);
        let execution = self.execution.insert(Arc::new(Execution {
            command,
            races: self.races.clone(),
            running: self.races.flags.start(self.id, self.before.clone(), named),
            accesses: Mutex::default(),
        }));
        Some(execution.clone())
    }

    fn finished(mut self: Box<Self>, end: &Completion) {
        let races = &self.races;
        if let Some(execution) = &self.execution {
            let learnt = races.learnt_by(&execution.running);
            // A command that waits for a flag holds up the later ones of its stream.
            order_of(end.progress).inherited.join(&learnt);
            self.before.join(&learnt);
            let read = races.compare(execution, &self.before);
            // A copy may fetch a flag for the host, which then knows what that stands for.
            if let CommandKind::Copy = execution.command.kind {
                self.before.join(&races.released_into(&read));
            }
            races.end_flags_of(&execution.running, &self.before);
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
        races.host_races.finished(self.id, &self.watched);
        races.unwatch_what_is_awaited();
    }
}

/// Collects what a running command touches.
struct Execution {
    races: Arc<Races>,
    running: Arc<Running>,
    command: CommandInfo,
    accesses: Mutex<Vec<AccessRange>>,
}

impl zemock_exec::Observer for Execution {
    fn accessed(&self, accesses: &mut dyn Iterator<Item = AccessRange>) {
        self.accesses.lock().extend(accesses);
    }

    fn synchronised(&self, how: SyncAccess, address: Address) {
        self.races.use_flag(&self.running, how, address);
    }

    fn non_fatal_fault(&self, _: Fault) {}
}

impl ExecutionObserver for Execution {
    fn synchronised_outside(&self, how: SyncAccess) {
        self.races.use_unseen_flag(&self.running, how);
    }

    fn spun(&self) {
        self.running.spins.fetch_add(1, SeqCst);
    }
}
