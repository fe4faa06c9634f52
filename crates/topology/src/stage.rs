//! The stages on the way from allocating memory to using it. A card runs out of memory at one of them,
//! and a fault rule can be tied to one.

use crate::reader::{Entry, Result};

/// Where a driver can find that memory has run out, whichever call gets there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Stage {
    Allocation,
    Residency,
    Submission,
}

impl Stage {
    pub(crate) fn read(entry: Entry) -> Result<Self> {
        entry.choice([
            ("allocation", Self::Allocation),
            ("residency", Self::Residency),
            ("submission", Self::Submission),
        ])
    }
}
