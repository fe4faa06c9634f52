//! A command as submitted.

use std::any::Any;
use std::num::NonZeroUsize;
use std::sync::Arc;

use smallvec::SmallVec;
use zemock_engine::{Fault, Handshake, Observer, Task};

use super::{Point, Signal, Site};
use crate::driver::memory::{Allocation, Span};
use crate::observe::Deed;

/// Why an operation lost its device, as a sentence for the user.
pub type Failure = String;

/// What is left of an operation once it has started.
pub enum Work {
    Done,
    Tasks(Vec<Box<dyn Task>>),
    /// The application's own code, which may block.
    Call(Call),
}

pub type Call = Box<dyn FnOnce() -> Result<(), Failure> + Send>;

/// What one execution of an operation is given.
pub struct Start {
    pub site: Site,
    pub threads: NonZeroUsize,
    /// Wants to know which bytes it uses.
    pub observer: Option<Arc<dyn Observer>>,
}

impl Start {
    /// A word in host memory may be a flag that the host spins on.
    pub fn writes(&self, to: &Span, bytes: u64) {
        let is_host = |it: &Arc<Allocation>| it.placement.device().is_none();
        if let Some(observer) = &self.observer
            && bytes <= 8
            && to.allocations().any(is_host)
        {
            observer.synchronised(Handshake::Speaks);
        }
    }

    /// The application's own code can tell its threads anything, and learn anything from them.
    pub fn runs_host_code(&self) {
        if let Some(observer) = &self.observer {
            [Handshake::Speaks, Handshake::Listens]
                .into_iter()
                .for_each(|how| observer.synchronised(how));
        }
    }
}

/// What a command does. A recorded one is started once for each execution of its list.
pub trait Operation: Any + Send + Sync {
    fn start(self: Arc<Self>, start: Start) -> Result<Work, Failure>;

    fn deed(&self) -> Deed;

    /// Whether it is a kernel, a copy or a fill. A card may overlap those, and no others.
    fn is_work(&self) -> bool {
        false
    }

    /// The allocations that it names, and keeps from being reused.
    fn allocations(&self) -> Vec<&Arc<Allocation>> {
        Vec::new()
    }

    /// Whether it may also follow pointers to any other allocation.
    fn is_indirect(&self) -> bool {
        false
    }

    fn may_use(&self, allocation: &Arc<Allocation>) -> bool {
        self.is_indirect()
            || self.allocations().into_iter().any(|used| Arc::ptr_eq(used, allocation))
    }

    /// Refuses it if it is bound to touch more memory than the host has.
    fn ensure_host_has_room(&self) -> crate::error::Result<()> {
        Ok(())
    }

    /// Says what went wrong in one of its tasks.
    fn explain(&self, fault: &Fault, _: Site) -> Failure {
        fault.to_string()
    }
}

/// What the API promises about a step and the others of its stream. Only the checks and the
/// shuffle care, since a stream otherwise runs in order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
    /// It follows only the waits and barriers so far.
    Free,
    /// It follows all earlier steps.
    After,
    /// And all later ones follow it.
    Barrier,
}

pub struct Step {
    pub waits: SmallVec<[Point; 1]>,
    pub operation: Option<Arc<dyn Operation>>,
    pub signal: Option<Arc<Signal>>,
    pub order: Order,
}

impl Step {
    pub fn is_work(&self) -> bool {
        self.operation.as_ref().is_some_and(|operation| operation.is_work())
    }

    pub fn is_indirect(&self) -> bool {
        self.operation.as_ref().is_some_and(|operation| operation.is_indirect())
    }

    pub fn deed(&self) -> Deed {
        match (&self.operation, self.order) {
            (Some(operation), _) => operation.deed(),
            (None, Order::Barrier) => Deed::Other("a barrier"),
            (None, _) => Deed::Other("a wait"),
        }
    }

    pub fn raises(&self, signal: &Arc<Signal>) -> bool {
        self.signal.iter().any(|own| Arc::ptr_eq(own, signal))
    }
}
