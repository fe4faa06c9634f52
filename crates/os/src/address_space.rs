//! Inspects this process's address space without touching it. The application may pass any number
//! as a pointer, and a bad one must give an error, not a crash.

use std::ops::Range;

use crate::mapping::PAGE;

/// One line of `/proc/self/maps`.
pub struct MemoryArea {
    pub addresses: Range<u64>,
    pub is_readable: bool,
    pub is_writable: bool,
    /// No other process can have this memory.
    pub is_private: bool,
}

pub fn mapping_at(address: u64) -> Option<MemoryArea> {
    let maps = std::fs::read("/proc/self/maps").ok()?;
    String::from_utf8_lossy(&maps).lines().find_map(|line| {
        let (start, rest) = line.split_once('-')?;
        let (end, rest) = rest.split_once(' ')?;
        let addresses = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
        let rights = rest.get(..4)?;
        addresses.contains(&address).then(|| MemoryArea {
            addresses,
            is_readable: rights.contains('r'),
            is_writable: rights.contains('w'),
            is_private: rights.contains('p'),
        })
    })
}

/// Whether both ends of a range are mapped. Two quick calls catch null, wild and unmapped pointers.
pub fn looks_mapped(address: u64, size: u64) -> bool {
    // SAFETY: asks about one page, and the answer is one byte.
    let is_mapped = |page: u64| unsafe { libc::mincore((page * PAGE) as _, 1, &mut 0) == 0 };
    address.checked_add(size - 1).is_some_and(|end| {
        let (first, last) = (address / PAGE, end / PAGE);
        is_mapped(first) && (first == last || is_mapped(last))
    })
}

/// Fills `bytes` from `address`, and says whether that worked. The kernel does the reading, so a
/// bad address does no harm.
pub fn try_read(address: usize, bytes: &mut [u8]) -> bool {
    let to = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    let from = libc::iovec { iov_base: address as _, iov_len: bytes.len() };
    // SAFETY: only `bytes` is written.
    unsafe { libc::process_vm_readv(libc::getpid(), &to, 1, &from, 1, 0) == bytes.len() as isize }
}
