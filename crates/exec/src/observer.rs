//! What a checker can learn from a launch. A launch without an observer pays nothing for this.

use std::ops::Range;
use std::sync::Arc;

use zemock_shadow::PageBytes;
use zemock_shadow::undefined::Definedness;

use crate::{Access, Accessors, Address, Fault};

/// Each task has made all its calls by the time it returns [`crate::TaskStatus::Done`].
pub trait Observer: Send + Sync {
    /// Bytes of [`crate::Memory`] that plain loads and stores reached. All of them are listed, and
    /// no others.
    fn accessed(&self, ranges: &mut dyn Iterator<Item = AccessRange>);

    /// The kernel may order itself against other work through the region that holds `address`. Each
    /// site of a task says so once for each region, before its first access there.
    fn synchronised(&self, access: SyncAccess, address: Address);

    /// A mistake that does not end the launch. Each access site or barrier gives one for each task.
    fn non_fatal_fault(&self, fault: Fault);

    /// A builtin kernel or a fill writes these bytes. A compiled kernel keeps [`Contents`] up to date itself.
    fn defined(&self, _addresses: Range<u64>) {}

    /// The allocation that holds an address. The kernel need not have touched it, and may never.
    fn allocation(&self, _address: Address) -> Option<KnownAllocation> {
        None
    }

    /// Whether the kernel's local and private variables count as written from the start.
    fn trusts_variables(&self) -> bool {
        false
    }
}

#[derive(Clone)]
pub struct KnownAllocation {
    pub addresses: Range<u64>,
    pub contents: Contents,
}

/// What becomes of undefined values in some memory.
#[derive(Clone)]
pub enum Contents {
    /// They are followed.
    Tracked(Arc<Definedness>),
    /// The host reads it, so a value that was computed from one has been put out.
    Output,
    /// They are lost from sight. Here and in an output, all that is read counts as defined.
    Unknown,
}

/// Bytes that were all read, or all written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AccessRange {
    pub addresses: Range<u64>,
    /// Which of the addresses were reached, if not all. They then lie within one page.
    pub only: Option<Arc<PageBytes>>,
    pub access: Access,
    /// The file and line, in a kernel that has debug information.
    pub source: Option<(Arc<str>, u32)>,
    /// None unless a kernel made the accesses.
    pub accessors: Option<Arc<Accessors>>,
}

impl AccessRange {
    /// A work-item that reached some of these bytes, if one is known, and where.
    pub fn work_item_among(&self, bytes: &Range<u64>) -> Option<(Address, [u64; 3])> {
        let (address, id) = self.accessors.as_ref()?.among(&self.overlap(bytes)?)?;
        Some((Address(address), id))
    }

    /// The first contiguous bytes of `addresses` that were accessed, if any were.
    pub fn overlap(&self, addresses: &Range<u64>) -> Option<Range<u64>> {
        let common =
            self.addresses.start.max(addresses.start)..self.addresses.end.min(addresses.end);
        let common = (!common.is_empty()).then_some(common)?;
        self.only.as_ref().map_or(Some(common.clone()), |bytes| bytes.first_run(common))
    }

    /// The first contiguous bytes that both have reached, if there are any.
    pub fn common(&self, other: &Self) -> Option<Range<u64>> {
        match (&self.only, &other.only) {
            (_, None) => self.overlap(&other.addresses),
            (None, _) => other.overlap(&self.addresses),
            (Some(own), Some(others)) => {
                let only = Some(Arc::new(own.intersection(others)));
                Self { only, ..self.clone() }.overlap(&other.addresses)
            }
        }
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
