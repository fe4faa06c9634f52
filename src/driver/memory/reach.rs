//! What one launch may touch.

use std::sync::Arc;

use smallvec::SmallVec;
use zemock_engine::{Address, Memory, Region};

use super::{Allocation, find, is_plain, system};
use crate::driver::Device;

pub struct Reach {
    pub device: &'static Device,
    /// What the pointer arguments led to at the append, which needs no second look-up.
    pub named: SmallVec<[Arc<Allocation>; 4]>,
}

impl Memory for Reach {
    fn region(&self, address: Address) -> Option<Region> {
        if let Some(named) = self.named.iter().find(|named| named.maps(address)) {
            return Some(named.region());
        }
        if let Some(found) = find(address) {
            return std::ptr::eq(found.driver, self.device.driver).then(|| found.region());
        }
        let shares_system_memory = self.device.properties.sharedSystemAllocCapabilities != 0;
        (shares_system_memory && is_plain(address)).then(|| system::mapping(address)).flatten()
    }
}
