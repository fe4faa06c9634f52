//! Where the checks report. Repeats are counted and suppressions applied here, and the rest goes to
//! a [`FindingSink`].

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use parking_lot::Mutex;
use zemock_exec::AccessRange;
use zemock_report::{Finding, Location, Severity, Suppression, demangle};
use zemock_runtime::message::say;
use zemock_runtime::observer::{CommandInfo, CommandKind};

/// Different ones, in one process.
const MAX_SHOWN: usize = 1000;
const MAX_REMEMBERED: usize = 8 * MAX_SHOWN;

/// Shows findings to the user, and sees to the exit status.
pub trait FindingSink: Send + Sync {
    /// There has been an error. Called once, before the first is shown.
    fn fail(&self);

    /// Findings are numbered from 0.
    fn show(&self, number: usize, finding: Finding);

    /// A finding has now occurred `count` times.
    fn repeated(&self, number: usize, count: u64);

    /// The process can never go on, and must end without running the program's destructors.
    fn terminate(&self);
}

pub struct Findings {
    sink: Arc<dyn FindingSink>,
    suppressions: Vec<Suppression>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By the hash of their keys.
    seen: HashMap<u64, Seen>,
    unsuppressed: usize,
    has_error: bool,
}

struct Seen {
    /// None if it is suppressed.
    number: Option<usize>,
    count: u64,
}

impl Findings {
    pub fn new(sink: Arc<dyn FindingSink>, suppressions: Vec<Suppression>) -> Self {
        Self { sink, suppressions, state: Mutex::default() }
    }

    /// `key` is the same for all repeats, which so need no describing. Says whether the user is told.
    pub(crate) fn report(&self, key: impl Hash, describe: impl FnOnce() -> Finding) -> bool {
        let mut hasher = DefaultHasher::new();
        key.hash(&mut hasher);
        let (mut state, key) = (self.state.lock(), hasher.finish());
        if let Some(seen) = state.seen.get_mut(&key) {
            seen.count += 1;
            // So that after a crash the count is still within a factor of two.
            if seen.count.is_power_of_two() {
                self.record_count(seen);
            }
            return seen.number.is_some();
        }
        let finding = describe();
        let is_suppressed = self.suppressions.iter().any(|rule| rule.hides(&finding));
        let number = (!is_suppressed).then_some(state.unsuppressed);
        if state.seen.len() < MAX_REMEMBERED {
            state.seen.insert(key, Seen { number, count: 1 });
        }
        let Some(number) = number else { return false };
        state.unsuppressed += 1;
        // First, and also for one that is not shown, so that the status does not depend on the rest.
        if finding.severity == Severity::Error && !std::mem::replace(&mut state.has_error, true) {
            self.sink.fail();
        }
        match number {
            ..MAX_SHOWN => self.sink.show(number, finding),
            MAX_SHOWN => say(format_args!("after {MAX_SHOWN} findings, no more are shown")),
            _ => {}
        }
        true
    }

    fn record_count(&self, seen: &Seen) {
        seen.number.into_iter().for_each(|number| self.sink.repeated(number, seen.count));
    }

    /// Gives the sink the final counts.
    pub(crate) fn flush(&self) {
        let state = self.state.lock();
        state
            .seen
            .values()
            .filter(|it| !it.count.is_power_of_two())
            .for_each(|it| self.record_count(it));
    }

    pub(crate) fn terminate(&self) {
        self.flush();
        self.sink.terminate();
    }
}

/// As `file:line`.
pub(crate) fn source_of(access: &AccessRange) -> Option<String> {
    access.source.as_ref().map(|(file, line)| zemock_exec::source_text(file, *line))
}

/// Names a command's kernel and tile in a finding.
pub(crate) fn with_command(command: &CommandInfo, finding: Finding) -> Finding {
    let device = Some(Location { card: command.engine.tile.card, tile: command.engine.tile.index });
    match &command.kind {
        CommandKind::Kernel { name, .. } => {
            Finding { kernel: Some(demangle(name)), device, ..finding }
        }
        _ => Finding { device, ..finding },
    }
}
