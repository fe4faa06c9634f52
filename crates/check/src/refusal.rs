//! Turns calls that were refused for a bad handle or a bad address into findings.

use zemock_report::{Finding, Kind};
use zemock_runtime::{Error, Misuse};

use crate::CheckState;
use crate::allocations::with_allocation;
use crate::stack::Stack;

/// Says whether the error has become a finding.
pub fn report(
    CheckState { findings, allocations, .. }: &CheckState,
    function: &str,
    error: &Error,
) -> bool {
    let (kind, memory) = match error.misuse {
        None => return false,
        Some(Misuse::BadHandle) => (Kind::StaleHandle, None),
        Some(Misuse::NoPeerAccess(address)) => (Kind::PeerAccess, allocations.meant_for(address)),
        Some(Misuse::BadAccess(address)) => allocations.diagnose(address),
        Some(Misuse::NotAllocated(address)) => match allocations.diagnose(address) {
            freed @ (Kind::UseAfterFree, _) => freed,
            _ => return false,
        },
    };
    let stack = Stack::here();
    findings.report((kind, function, &stack), || {
        let finding = with_allocation(memory.as_ref(), Finding::new(kind, error.text.clone()));
        Finding { call: Some(function.into()), stack: stack.describe(), ..finding }
    })
}
