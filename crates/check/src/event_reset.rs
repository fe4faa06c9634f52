//! Finds events that are reset while a submitted command may have yet to see their signal.
//!
//! A queued wait may be meant for the event's next signal. So if someone has seen the present one, the
//! reset is only a suspect, and is cleared when the event is signalled again.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use smallvec::SmallVec;
use zemock_exec::{AccessRange, Address, Fault, SyncAccess};
use zemock_report::{Finding, Kind};
use zemock_runtime::observer::*;

use crate::CheckState;
use crate::findings::with_command;
use crate::race::Races;
use crate::stack::Stack;

pub struct EventResets {
    this: Weak<Self>,
    state: Arc<CheckState>,
    races: Arc<Races>,
    waits: Mutex<Waits>,
}

/// A signal goes by its address, which no other can take while a command waits for it.
type SignalId = usize;

#[derive(Default)]
struct Waits {
    queued: BTreeMap<(SignalId, CommandId), CommandInfo>,
    suspects: BTreeMap<SignalId, Reset>,
}

struct Reset {
    event: String,
    waiter: (CommandId, CommandInfo),
    /// Of the reset, or of the call that submitted it.
    stack: Stack,
}

/// Attached to a signal: who has seen it since it was last reset.
#[derive(Default)]
struct Seen(Mutex<Witnesses>);

#[derive(Default)]
struct Witnesses {
    host: bool,
    last_command: Option<(CommandId, CommandInfo)>,
}

fn id_of(signal: &SignalInfo) -> SignalId {
    std::ptr::from_ref(signal).addr()
}

/// Whether it can be reset, and we hear of all its signals.
fn is_followed(signal: &SignalInfo) -> bool {
    !signal.is_counter && !signal.is_external()
}

impl EventResets {
    pub fn new(state: Arc<CheckState>, races: Arc<Races>) -> Arc<Self> {
        Arc::new_cyclic(|this| Self { this: this.clone(), state, races, waits: Mutex::default() })
    }

    /// No event will be signalled any more.
    pub fn finish(&self) {
        let suspects = std::mem::take(&mut self.waits.lock().suspects);
        suspects.values().for_each(|reset| self.report(reset));
    }

    /// A signal is taken away, by a command or else by the host.
    fn reset(&self, signal: &SignalInfo, by: Option<CommandId>, stack: impl Fn() -> Stack) {
        if !is_followed(signal) {
            return;
        }
        let seen = std::mem::take(&mut *signal.attachments.get::<Seen>().0.lock());
        let (id, was_seen) = (id_of(signal), seen.host || seen.last_command.is_some());
        let reset = |waiter| Reset { event: signal.to_string(), waiter, stack: stack() };
        let mut waits = self.waits.lock();
        let earlier = (id, CommandId(0))..(id, by.unwrap_or(CommandId(u64::MAX)));
        let queued = waits.queued.range(earlier).next().map(|(key, it)| (key.1, it.clone()));
        let waiter = match queued {
            Some(waiter) if was_seen => {
                waits.suspects.insert(id, reset(waiter));
                None
            }
            Some(waiter) => Some(waiter),
            // The wait is over, but only by luck if the host had no way to know that.
            None => {
                seen.last_command.filter(|it| by.is_none() && !self.races.has_host_got_to(it.0))
            }
        };
        drop(waits);
        waiter.map(reset).into_iter().for_each(|reset| self.report(&reset));
    }

    fn report(&self, Reset { event, waiter: (_, command), stack }: &Reset) {
        // SYCL's runtime recycles its own events, and the program has no say in that.
        if self.state.is_lost(command) || stack.is_from_sycl() {
            return;
        }
        self.state.findings.report((Kind::InUse, stack), || {
            let message =
                format!("{event} is reset, though {} may have yet to see its signal", command.kind);
            let notes = vec!["wait for every command that waits for the event first".into()];
            let stack = stack.describe();
            with_command(command, Finding { stack, notes, ..Finding::new(Kind::InUse, message) })
        });
    }

    fn raised(&self, signal: &SignalInfo) {
        if is_followed(signal) {
            self.waits.lock().suspects.remove(&id_of(signal));
        }
    }
}

impl Observer for EventResets {
    fn releasing(&self, object: Release) {
        if let Release::Signal(signal) = object {
            self.reset(signal, None, Stack::here);
        }
    }

    fn submitted(&self, submission: &Submission) -> Option<Box<dyn CommandObserver>> {
        let &Submission { id, ref command, waits, signal, .. } = submission;
        let awaited: SmallVec<_> =
            waits.iter().filter(|it| is_followed(it)).map(|it| id_of(it)).collect();
        let is_reset = matches!(command.kind, CommandKind::EventReset);
        if awaited.is_empty() && !is_reset && !signal.is_some_and(is_followed) {
            return None;
        }
        let check = self.this.upgrade()?;
        self.waits.lock().queued.extend(awaited.iter().map(|&it| ((it, id), command.clone())));
        let reset = is_reset
            .then(|| Arc::new(ResetCommand { check: check.clone(), id, stack: Stack::here() }));
        Some(Box::new(Submitted { check, id, awaited, reset }))
    }

    fn host_signals(&self, signal: &SignalInfo) {
        self.raised(signal);
    }

    fn host_saw(&self, signal: &SignalInfo) {
        if is_followed(signal) {
            signal.attachments.get::<Seen>().0.lock().host = true;
        }
    }
}

struct Submitted {
    check: Arc<EventResets>,
    id: CommandId,
    awaited: SmallVec<[SignalId; 4]>,
    reset: Option<Arc<ResetCommand>>,
}

impl Submitted {
    /// Returns the command if it was waiting, and the reset that it was suspected to suffer from.
    fn end_wait(&self, signal: SignalId) -> (Option<CommandInfo>, Option<Reset>) {
        let mut waits = self.check.waits.lock();
        let has_suspect = waits.suspects.get(&signal).is_some_and(|it| it.waiter.0 == self.id);
        let suspect = has_suspect.then(|| waits.suspects.remove(&signal)).flatten();
        (waits.queued.remove(&(signal, self.id)), suspect)
    }
}

impl CommandObserver for Submitted {
    fn waited(&mut self, signal: &SignalInfo, _: &SignalInfo) {
        match self.end_wait(id_of(signal)) {
            // It caught the old signal just in time.
            (_, Some(reset)) => self.check.report(&reset),
            (Some(command), None) => {
                signal.attachments.get::<Seen>().0.lock().last_command = Some((self.id, command));
            }
            (None, None) => {}
        }
    }

    fn started(&mut self, _: Order, _: &SignalInfo) -> Option<Arc<dyn ExecutionObserver>> {
        Some(self.reset.take()?)
    }

    fn finished(self: Box<Self>, end: &Completion) {
        // Those of a command that was skipped.
        self.awaited.iter().for_each(|&signal| _ = self.end_wait(signal));
        end.signal.into_iter().for_each(|signal| self.check.raised(signal));
    }
}

struct ResetCommand {
    check: Arc<EventResets>,
    id: CommandId,
    stack: Stack,
}

impl zemock_exec::Observer for ResetCommand {
    fn accessed(&self, _: &mut dyn Iterator<Item = AccessRange>) {}

    fn synchronised(&self, _: SyncAccess, _: Address) {}

    fn non_fatal_fault(&self, _: Fault) {}
}

impl ExecutionObserver for ResetCommand {
    fn resets(&self, signal: &SignalInfo) {
        self.check.reset(signal, Some(self.id), || self.stack.clone());
    }
}
