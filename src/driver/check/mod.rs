//! The checks that need the driver's objects. Races and deadlocks are found where commands run.

pub(super) mod barrier;
pub(super) mod pending;

mod host;
mod kernel;
mod lifetime;
mod pooling;

use zemock_engine::Address;
use zemock_report::{Finding, Kind};

pub(super) use host::allocating_remote_memory;
pub(super) use kernel::{CheckedLaunch, notice as kernel_mistake, report as kernel_fault};
pub use lifetime::{destroying_event, destroying_fence, destroying_module, destroying_queue};
pub(super) use lifetime::{freeing, leaks, recycling, unmapping};

use super::memory::{self, Trace};
use crate::error::{Error, Suspect};
use crate::observe::{Stack, findings, is_checking};

pub(super) fn start() {
    pooling::turn_off();
    host::catch_accesses();
}

/// Says whether the error has become a finding.
pub fn failed_call(function: &'static str, error: &Error) -> bool {
    let (kind, memory) = match error.suspect.filter(|_| is_checking()) {
        None => return false,
        Some(Suspect::Handle) => (Kind::StaleHandle, None),
        Some(Suspect::Peer(address)) => (Kind::PeerAccess, memory::trace(address)),
        Some(Suspect::Access(address)) => stray(address),
        Some(Suspect::Gone(address)) => match stray(address) {
            freed @ (Kind::UseAfterFree, _) => freed,
            _ => return false,
        },
    };
    let stack = Stack::here();
    findings::report((kind, function, &stack), || Finding {
        call: Some(function.into()),
        stack: stack.describe(),
        ..about(memory.as_ref(), Finding::new(kind, error.text.clone()))
    })
}

/// What is wrong with an access that starts or strays here, and the allocation that it was meant for.
fn stray(address: Address) -> (Kind, Option<Trace>) {
    let nearest = memory::trace(address);
    let is_freed = nearest.as_ref().is_some_and(Trace::is_freed);
    (if is_freed { Kind::UseAfterFree } else { Kind::OutOfBounds }, nearest)
}

fn about(memory: Option<&Trace>, finding: Finding) -> Finding {
    let device = finding.device.or(memory.and_then(|memory| memory.home));
    Finding { allocation: memory.map(Trace::facts), device, ..finding }
}
