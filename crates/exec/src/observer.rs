//! What a checker can learn from a launch. A launch without an observer pays nothing for this.

use std::ops::Range;
use std::sync::Arc;

use crate::{Access, Address, Fault};

/// Each task has made all its calls by the time it returns [`crate::TaskStatus::Done`].
pub trait Observer: Send + Sync {
    /// Bytes of [`crate::Memory`] that plain loads and stores reached. Every byte listed really was
    /// reached, but of scattered accesses only a sample is listed.
    fn accessed(&self, ranges: &mut dyn Iterator<Item = AccessRange>);

    /// The kernel may order itself against other work through the region that holds `address`. Each
    /// site of a task says so once for each region, before its first access there.
    fn synchronised(&self, access: SyncAccess, address: Address);

    /// A mistake that does not end the launch. Each access site or barrier gives one for each task.
    fn non_fatal_fault(&self, fault: Fault);
}

/// Contiguous bytes that were all read, or all written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AccessRange {
    pub addresses: Range<u64>,
    pub access: Access,
    /// The file and line, in a kernel that has debug information.
    pub source: Option<(Arc<str>, u32)>,
}

impl AccessRange {
    /// The first contiguous bytes of `addresses` that were accessed, if any were.
    pub fn overlap(&self, addresses: &Range<u64>) -> Option<Range<u64>> {
        let common =
            self.addresses.start.max(addresses.start)..self.addresses.end.min(addresses.end);
        (!common.is_empty()).then_some(common)
    }
}

/// An access by which a kernel may synchronise with other work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SyncAccess {
    /// It used the result of an atomic operation or a volatile load.
    Read,
    /// It wrote with an atomic operation or a volatile store.
    Write,
}
