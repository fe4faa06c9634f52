//! The application's own memory.

use std::ops::Range;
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
    let (range, rights) = look_up(address).filter(|(_, rights)| rights.starts_with('r'))?;
    let (start, is_writable) = (range.start, rights.starts_with("rw"));
    // SAFETY: an application that hands a kernel its own memory keeps it mapped meanwhile.
    Some(unsafe {
        Region::new(Address(start), range.end - start, start as *mut u8, is_writable, Arc::new(()))
    })
}

/// Whether no other process can have the memory at `address`.
pub fn is_private(address: Address) -> bool {
    look_up(address).is_some_and(|(_, rights)| rights.ends_with('p'))
}

/// A mapping's addresses, and its rights as in `rw-p`.
fn look_up(address: Address) -> Option<(Range<u64>, String)> {
    let maps = std::fs::read("/proc/self/maps").ok()?;
    String::from_utf8_lossy(&maps).lines().find_map(|line| {
        let (start, rest) = line.split_once('-')?;
        let (end, rest) = rest.split_once(' ')?;
        let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
        range.contains(&address.0).then(|| Some((range, rest.get(..4)?.to_owned())))?
    })
}
