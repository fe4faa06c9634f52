//! A command as it is submitted, and the trait for what it does when its turn comes.

use std::any::Any;
use std::num::NonZeroUsize;
use std::sync::Arc;

use smallvec::SmallVec;
use zemock_exec::{Fault, SyncAccess, Task};

use super::engine::Engine;
use super::signal::{Signal, SyncPoint};
use crate::memory::{Allocation, MemoryManager, Span};
use crate::observer::{CommandKind, ExecutionObserver, LaunchInfo, OperationId, Order};

/// It waits, then runs its operation, and then raises its signal.
pub struct Command {
    pub waits: SmallVec<[SyncPoint; 1]>,
    pub operation: Option<Arc<dyn Operation>>,
    pub signal: Option<Arc<Signal>>,
    pub order: Order,
}

impl Command {
    pub(super) fn kind(&self) -> CommandKind {
        match (&self.operation, self.order) {
            (Some(operation), _) => operation.kind(),
            (None, Order::Barrier) => CommandKind::Barrier,
            (None, _) => CommandKind::Wait,
        }
    }

    pub(super) fn is_work(&self) -> bool {
        self.operation.as_ref().is_some_and(|operation| operation.is_work())
    }

    pub(super) fn is_indirect(&self) -> bool {
        self.operation.as_ref().is_some_and(|operation| operation.is_indirect())
    }

    pub(super) fn may_use(&self, allocation: &Arc<Allocation>) -> bool {
        let mut named = self.operation.iter().flat_map(|operation| operation.allocations());
        self.is_indirect() || named.any(|used| Arc::ptr_eq(used, allocation))
    }
}

/// What a command does. A recorded one is started once for each execution of its list.
pub trait Operation: Any + Send + Sync {
    fn kind(&self) -> CommandKind;

    /// Does the operation if it is small, and otherwise says how to.
    fn start(self: Arc<Self>, execution: Execution) -> Result<Remaining, Failure>;

    /// As for [`CommandKind::is_work`].
    fn is_work(&self) -> bool {
        self.kind().is_work()
    }

    /// The allocations that it names, and keeps from being reused.
    fn allocations(&self) -> Vec<&Arc<Allocation>> {
        Vec::new()
    }

    /// Whether it may also follow pointers to any other allocation.
    fn is_indirect(&self) -> bool {
        false
    }

    fn launch_info(&self) -> Option<LaunchInfo<'_>> {
        None
    }

    /// Refuses it if it is bound to touch more memory than the host has.
    fn ensure_host_has_room(&self, _memory: &MemoryManager) -> crate::error::Result<()> {
        Ok(())
    }

    /// Says what went wrong in one of its tasks.
    fn explain(&self, fault: &Fault, _observer: Option<&dyn ExecutionObserver>) -> Failure {
        fault.to_string()
    }
}

impl OperationId {
    pub(crate) fn of(operation: &Arc<dyn Operation>) -> Self {
        Self(Arc::as_ptr(operation).addr())
    }
}

/// Why an operation lost its device, as a sentence for the user.
pub type Failure = String;

/// The application's own code, which may block.
pub type HostCall = Box<dyn FnOnce() -> Result<(), Failure> + Send>;

/// What is left of an operation once it has started.
pub enum Remaining {
    Nothing,
    Tasks(Vec<Box<dyn Task>>),
    HostCall(HostCall),
}

/// What one execution of an operation is given.
pub struct Execution<'a> {
    pub engine: &'a Engine,
    /// How many tasks can run at once.
    pub threads: NonZeroUsize,
    pub observer: Option<&'a Arc<dyn ExecutionObserver>>,
}

impl Execution<'_> {
    /// Tells the observer of a write that could be a flag which the host spins on: a word that it sees at once.
    pub(crate) fn may_write_flag(&self, to: &Span, bytes: u64) {
        if self.observer.is_some() && bytes <= 8 && to.allocations().any(|it| it.is_coherent()) {
            self.writes_flag();
        }
    }

    /// The host may learn that it has run, in a way that the observer cannot see.
    pub(crate) fn writes_flag(&self) {
        self.observer
            .into_iter()
            .for_each(|observer| observer.synchronised_outside(SyncAccess::Write));
    }

    /// It may learn that anything else has run, in such a way.
    pub(crate) fn reads_flag(&self) {
        self.observer
            .into_iter()
            .for_each(|observer| observer.synchronised_outside(SyncAccess::Read));
    }

    /// The application's own code can tell its threads anything, and learn anything from them.
    pub(crate) fn runs_host_code(&self) {
        self.writes_flag();
        self.reads_flag();
    }
}
