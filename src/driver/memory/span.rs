//! Bytes that a command names, checked once when it is appended.

use std::sync::Arc;

use zemock_engine::Address;

use super::{Allocation, describe, find, is_plain, system};
use crate::error::Result;

pub struct Span {
    host: *mut u8,
    size: u64,
    /// None for the application's own memory.
    pub allocation: Option<Arc<Allocation>>,
}

// SAFETY: the bytes are reached only through raw pointers. An allocation is kept alive here, and
// the API has the application keep its own memory alive until the command is over.
unsafe impl Send for Span {}
// SAFETY: as for `Send`.
unsafe impl Sync for Span {}

impl Span {
    /// `role` names the span in messages. A card would fault or corrupt memory on each error here.
    pub fn new(address: Address, size: u64, role: &str) -> Result<Self> {
        if size == 0 {
            return Ok(Self { host: std::ptr::dangling_mut(), size, allocation: None });
        }
        ensure!(address.0 != 0, NullPointer, "the {role} is null");
        if let Some(allocation) = find(address) {
            let offset = address.0 - allocation.address.0;
            ensure!(
                allocation.holds(address, size),
                InvalidArgument,
                "the {role}, {size} bytes from offset {offset}, runs past the end of {allocation}"
            );
            return Ok(Self { host: allocation.host(address), size, allocation: Some(allocation) });
        }
        ensure!(
            is_plain(address),
            InvalidArgument,
            "the {role} is {address}: {}",
            describe(address)
        );
        ensure!(
            system::looks_mapped(address, size),
            InvalidArgument,
            "the {role}, {size} bytes at {address}, is not mapped"
        );
        Ok(Self { host: address.0 as *mut u8, size, allocation: None })
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let (start, other_start) = (self.host as u64, other.host as u64);
        start < other_start + other.size && other_start < start + self.size
    }

    /// Copies as `memmove` does.
    pub fn copy_from(&self, offset: u64, source: &Self, source_offset: u64, size: u64) {
        // SAFETY: both ranges are checked, and `copy_from` allows them to overlap.
        unsafe { self.at(offset, size).copy_from(source.at(source_offset, size), size as usize) }
    }

    pub fn fill(&self, offset: u64, size: u64, byte: u8) {
        // SAFETY: the range is checked.
        unsafe { self.at(offset, size).write_bytes(byte, size as usize) }
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) {
        // SAFETY: the range is checked, and `bytes` is our own memory.
        unsafe {
            self.at(offset, bytes.len() as u64)
                .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
        }
    }

    pub fn read_u32(&self, offset: u64) -> u32 {
        // SAFETY: the range is checked.
        unsafe { self.at(offset, 4).cast::<u32>().read_unaligned() }
    }

    fn at(&self, offset: u64, size: u64) -> *mut u8 {
        assert!(offset <= self.size && size <= self.size - offset, "a command left its span");
        self.host.wrapping_add(offset as usize)
    }
}
