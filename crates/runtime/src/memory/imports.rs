//! Ranges of the application's own memory that it has imported. They are no allocations, but fills and
//! kernels may use them.

use std::collections::BTreeMap;
use std::ops::Range;

use parking_lot::RwLock;
use zemock_exec::Address;
use zemock_os::address_space;

use crate::device::DriverId;
use crate::error::Result;

/// The end of each range, by its driver and its start.
type Ranges = BTreeMap<(DriverId, u64), u64>;

#[derive(Default)]
pub struct Imports(RwLock<Ranges>);

impl Imports {
    /// To import a part of an imported range does nothing. Each way of overlapping has its own code in
    /// Intel's driver.
    pub fn add(&self, driver: DriverId, start: Address, size: u64) -> Result<()> {
        card_rule!(
            start.0 != 0 && size > 0,
            InvalidArgument,
            "{size} bytes at {start} are no range"
        );
        let (mut ranges, end) = (self.0.write(), start.0.saturating_add(size));
        let what = format_args!("{size} bytes at {start}");
        let overlap = match [start.0, end - 1].map(|address| find(&ranges, driver, address)) {
            [None, None] => None,
            [first, last] if first == last => return Ok(()),
            [Some(_), Some(_)] => {
                Some(error!(OverlappingRegions, "{what} join two imported ranges"))
            }
            [Some(_), None] => {
                Some(error!(InUse, "{what} start in an imported range and leave it"))
            }
            [None, Some(_)] => Some(error!(InvalidSize, "{what} end in an imported range")),
        };
        overlap.map_or(Ok(()), |why| Err(why.as_on_a_card()))?;
        card_rule!(
            address_space::looks_mapped(start.0, size),
            OutOfHostMemory,
            "{what} are not mapped"
        );
        ranges.insert((driver, start.0), end);
        Ok(())
    }

    /// Any address in the range releases all of it.
    pub fn release(&self, driver: DriverId, address: Address) -> Result<()> {
        let mut ranges = self.0.write();
        let range = find(&ranges, driver, address.0).ok_or_else(|| not_imported(address))?;
        ranges.remove(&(driver, range.start));
        Ok(())
    }

    /// Clients ask this to learn whether a pointer is imported.
    pub fn base(&self, driver: DriverId, address: Address) -> Result<Address> {
        let range =
            self.range_at(driver, address).ok_or_else(|| not_imported(address).quietly())?;
        Ok(Address(range.start))
    }

    pub(crate) fn range_at(&self, driver: DriverId, address: Address) -> Option<Range<u64>> {
        find(&self.0.read(), driver, address.0)
    }
}

fn find(ranges: &Ranges, driver: DriverId, address: u64) -> Option<Range<u64>> {
    let (&(_, start), &end) = ranges.range((driver, 0)..=(driver, address)).next_back()?;
    (address < end).then_some(start..end)
}

fn not_imported(address: Address) -> crate::Error {
    error!(InvalidArgument, "{address} is in no imported range").as_on_a_card()
}
