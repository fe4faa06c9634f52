//! What watches a program for its user: the checks of `--check`, the trace, and the log of calls.
//!
//! Each check is a module that implements the runtime's [`Observer`], and reports to [`Findings`].
//! [`Checks::new`] lists them. The runtime knows none of them.

mod allocations;
mod calls;
mod deadlock;
mod fan_out;
mod findings;
mod host_access;
mod in_use;
mod kernel;
mod leak;
mod race;
mod refusal;
mod stack;
mod trace;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock, Weak};

use zemock_runtime::memory::DebugOptions;
use zemock_runtime::observer::Observer;
use zemock_runtime::{Error, Runtime};

use allocations::Allocations;
pub use calls::{Argument, CallLog, CallSites};
pub use fan_out::FanOut;
pub use findings::{Findings, Sink};
use race::Races;
pub use trace::Tracer;

/// How the checks need memory to behave. The byte makes huge numbers, as an integer and as a float.
pub const MEMORY_OPTIONS: DebugOptions =
    DebugOptions { poison: Some(0x7f), quarantine: allocations::MAX_FREED };

/// What all the checks share.
struct Common {
    findings: Findings,
    allocations: Arc<Allocations>,
    runtime: OnceLock<Weak<Runtime>>,
}

impl Common {
    fn runtime(&self) -> Option<Arc<Runtime>> {
        self.runtime.get()?.upgrade()
    }
}

/// All the checks of one runtime.
pub struct Checks {
    common: Arc<Common>,
    races: Arc<Races>,
    observers: Vec<Arc<dyn Observer>>,
}

impl Checks {
    pub fn new(findings: Findings) -> Self {
        let common =
            Arc::new(Common { findings, allocations: Arc::default(), runtime: OnceLock::new() });
        let races = Races::new(common.clone());
        let host_accesses = host_access::HostAccesses::new(common.clone());
        let observers: Vec<Arc<dyn Observer>> = vec![
            common.allocations.clone(),
            races.clone(),
            host_accesses.clone(),
            Arc::new(kernel::KernelFaults::new(common.clone())),
            Arc::new(in_use::InUse::new(common.clone(), races.clone())),
            Arc::new(deadlock::Deadlocks::new(common.clone(), host_accesses)),
        ];
        Self { common, races, observers }
    }

    /// What the runtime is to tell.
    pub fn observers(&self) -> &[Arc<dyn Observer>] {
        &self.observers
    }

    /// Lets the checks ask the runtime about its cards and queues.
    pub fn attach(&self, runtime: &Arc<Runtime>) {
        self.common.runtime.get_or_init(|| Arc::downgrade(runtime));
    }

    /// A call has failed. Says whether its error has been shown as a finding.
    pub fn call_failed(&self, function: &str, error: &Error) -> bool {
        refusal::report(&self.common, function, error)
    }

    /// The process is ending. `handles` counts, by their kind, those that were never destroyed.
    pub fn finish(&self, handles: &BTreeMap<&str, usize>) {
        self.races.finish();
        leak::report(&self.common, handles);
        self.common.findings.flush();
    }
}
