//! What watches a program for its user: the checks of `--check`, the trace, and the log of calls.
//!
//! Each check is a module that reports to [`Findings`]. Most implement the runtime's [`Observer`], and
//! [`Checks::new`] lists them. Those of refused calls and of leaks are called by the session. The
//! runtime knows none of them.

mod allocations;
mod author;
mod calls;
mod deadlock;
mod event_reset;
mod fan_out;
mod findings;
mod host_access;
mod in_use;
mod kernel;
mod kernel_race;
mod leak;
mod place;
mod race;
mod reach;
mod refusal;
mod stack;
mod trace;
mod uninitialised;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock, Weak};

use zemock_runtime::memory::DebugOptions;
use zemock_runtime::observer::{CommandInfo, Observer};
use zemock_runtime::{Error, Runtime};

use allocations::Allocations;
pub use calls::{Argument, CallLog, CallSites};
use event_reset::EventResets;
pub use fan_out::FanOut;
pub use findings::{FindingSink, Findings};
use race::Races;
pub use trace::Tracer;

/// How the checks need memory to behave. The byte makes huge numbers, as an integer and as a float.
pub const MEMORY_OPTIONS: DebugOptions = DebugOptions {
    poison: Some(0x7f),
    quarantine: allocations::MAX_FREED,
    maps_shared_twice: true,
};

/// What all the checks share.
struct CheckState {
    findings: Findings,
    allocations: Arc<Allocations>,
    runtime: OnceLock<Weak<Runtime>>,
}

impl CheckState {
    fn runtime(&self) -> Option<Arc<Runtime>> {
        self.runtime.get()?.upgrade()
    }

    /// Whether a command's card is lost. A wait for it then fails, and is still a wait.
    fn is_lost(&self, command: &CommandInfo) -> bool {
        self.runtime().is_none_or(|it| it.cards()[command.engine.tile.card].is_lost())
    }
}

/// All the checks of one runtime.
pub struct Checks {
    state: Arc<CheckState>,
    races: Arc<Races>,
    resets: Arc<EventResets>,
    observers: Vec<Arc<dyn Observer>>,
}

impl Checks {
    pub fn new(findings: Findings) -> Self {
        let state = Arc::new(CheckState {
            findings,
            allocations: Arc::default(),
            runtime: OnceLock::new(),
        });
        let races = Races::new(state.clone());
        let resets = EventResets::new(state.clone(), races.clone());
        let host_accesses = host_access::HostAccesses::new(state.clone());
        let observers: Vec<Arc<dyn Observer>> = vec![
            state.allocations.clone(),
            races.clone(),
            host_accesses.clone(),
            uninitialised::Uninitialised::new(state.clone()),
            Arc::new(kernel::KernelFaults::new(state.clone())),
            Arc::new(in_use::InUse::new(state.clone(), races.clone())),
            Arc::new(reach::Reach::new(state.clone())),
            resets.clone(),
            Arc::new(deadlock::Deadlocks::new(state.clone(), host_accesses, resets.clone())),
        ];
        Self { state, races, resets, observers }
    }

    /// What the runtime is to tell.
    pub fn observers(&self) -> &[Arc<dyn Observer>] {
        &self.observers
    }

    /// Lets the checks ask the runtime about its cards and queues.
    pub fn attach(&self, runtime: &Arc<Runtime>) {
        self.state.runtime.get_or_init(|| Arc::downgrade(runtime));
    }

    /// A call has failed. Says whether its error has been shown as a finding.
    pub fn call_failed(&self, function: &str, error: &Error) -> bool {
        refusal::report(&self.state, function, error)
    }

    /// The process is ending. `handles` counts, by their kind, those that were never destroyed.
    pub fn finish(&self, handles: &BTreeMap<&str, usize>) {
        self.races.finish();
        self.resets.finish();
        leak::report(&self.state, handles);
        self.state.findings.flush();
    }
}
