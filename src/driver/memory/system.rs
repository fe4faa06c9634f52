//! The application's own memory.

use std::sync::Arc;

use zemock_engine::{Address, Region};

use super::PAGE;

/// Whether both ends of a range are mapped. Two quick calls catch null, wild and unmapped pointers.
pub fn looks_mapped(address: Address, size: u64) -> bool {
    let is_mapped = |page: u64| {
        // SAFETY: asks about one page, and the answer is one byte.
        unsafe { libc::mincore((page * PAGE) as _, 1, &mut 0) == 0 }
    };
    address.0.checked_add(size - 1).is_some_and(|end| {
        let (first, last) = (address.0 / PAGE, end / PAGE);
        is_mapped(first) && (first == last || is_mapped(last))
    })
}

/// The readable mapping that holds `address`, for a device with shared system memory.
pub fn mapping(address: Address) -> Option<Region> {
    let maps = std::fs::read("/proc/self/maps").ok()?;
    String::from_utf8_lossy(&maps).lines().find_map(|line| {
        let (start, rest) = line.split_once('-')?;
        let (end, rights) = rest.split_once(' ')?;
        let (start, end) =
            (u64::from_str_radix(start, 16).ok()?, u64::from_str_radix(end, 16).ok()?);
        let is_it = (start..end).contains(&address.0) && rights.starts_with('r');
        // SAFETY: an application that hands a kernel its own memory keeps it mapped meanwhile.
        is_it.then(|| unsafe {
            Region::new(
                Address(start),
                end - start,
                start as *mut u8,
                rights.starts_with("rw"),
                Arc::new(()),
            )
        })
    })
}
