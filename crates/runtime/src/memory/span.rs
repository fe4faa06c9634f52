//! Bytes that a command names, checked once when it is appended.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};
use zemock_abi::*;
use zemock_exec::Address;
use zemock_os::mapping::PAGE;
use zemock_os::{address_space, sparse};

use super::allocation::Allocation;
use super::table::Table;
use crate::error::{Misuse, Result};
use crate::observer::Owner;

#[derive(Clone)]
pub struct Span {
    pub address: Address,
    /// More than one only where the bytes cross from one virtual mapping into the next.
    pieces: SmallVec<[Piece; 1]>,
}

#[derive(Clone)]
struct Piece {
    /// Its offset in the span.
    offset: u64,
    size: u64,
    host: *mut u8,
    /// None for the application's own memory.
    allocation: Option<Arc<Allocation>>,
}

impl Piece {
    /// Whether it is in one of our files, where a hole reads as zeros.
    fn is_sparse(&self) -> bool {
        self.allocation.as_ref().is_some_and(|allocation| !allocation.is_borrowed())
    }
}

// SAFETY: the bytes are reached only through raw pointers. An allocation is kept alive here, and
// the API has the application keep its own memory alive until the command is over.
unsafe impl Send for Span {}
// SAFETY: as for `Send`.
unsafe impl Sync for Span {}

impl Span {
    pub(super) fn empty(address: Address) -> Self {
        Self { address, pieces: SmallVec::new() }
    }

    pub(super) fn in_system_memory(address: Address, size: u64, role: &str) -> Result<Self> {
        ensure!(
            address_space::looks_mapped(address.0, size),
            caused by Misuse::BadAccess(address),
            InvalidArgument,
            "the {role}, {size} bytes at {address}, is not mapped"
        );
        let piece = Piece { offset: 0, size, host: address.0 as *mut u8, allocation: None };
        Ok(Self { address, pieces: smallvec![piece] })
    }

    /// The bytes start in `allocation`, and may go on into the virtual mappings that follow it.
    pub(super) fn in_allocations(
        table: &Table,
        mut allocation: Arc<Allocation>,
        address: Address,
        size: u64,
        role: &str,
    ) -> Result<Self> {
        let mut pieces = SmallVec::new();
        let mut offset = 0;
        loop {
            let at = Address(address.0 + offset);
            let inside = at.0 - allocation.address.0;
            let length = allocation.size.saturating_sub(inside).min(size - offset);
            let is_last = offset + length == size;
            let next = (!is_last && allocation.owner == Owner::Mapping)
                .then(|| table.find(Address(at.0 + length)))
                .flatten();
            ensure!(
                is_last || next.is_some(),
                caused by Misuse::BadAccess(address),
                InvalidArgument,
                "the {role}, {} bytes from offset {inside}, runs past the end of {allocation}",
                size - offset
            );
            ensure!(
                allocation.access() != ZE_MEMORY_ACCESS_ATTRIBUTE_NONE,
                InvalidArgument,
                "the {role} is in {allocation}, which allows no access"
            );
            pieces.push(Piece {
                offset,
                size: length,
                host: allocation.host(at),
                allocation: Some(allocation),
            });
            let Some(next) = next else { return Ok(Self { address, pieces }) };
            (allocation, offset) = (next, offset + length);
        }
    }

    pub fn allocations(&self) -> impl Iterator<Item = &Arc<Allocation>> {
        self.pieces.iter().flat_map(|piece| &piece.allocation)
    }

    /// Where the first of its bytes is for the host. It must have one.
    pub(crate) fn host_start(&self) -> *mut u8 {
        self.pieces[0].host
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let ([one], [other]) = (&self.pieces[..], &other.pieces[..]) else { return false };
        let (start, other_start) = (one.host as u64, other.host as u64);
        start < other_start + other.size && other_start < start + one.size
    }

    /// Copies as `memmove` does. Untouched memory stays so, on both sides.
    pub fn copy_from(&self, offset: u64, source: &Self, source_offset: u64, size: u64) {
        // SAFETY: both ranges are checked, and this allows them to overlap.
        self.copy_by(offset, source, source_offset, size, |to, from, size| unsafe {
            to.copy_from(from, size)
        });
    }

    /// The same past the caches, for a part of a copy that is larger than they are.
    pub fn stream_from(&self, offset: u64, source: &Self, source_offset: u64, size: u64) {
        // SAFETY: both ranges are checked.
        self.copy_by(offset, source, source_offset, size, |to, from, size| unsafe {
            stream(to, from, size)
        });
    }

    fn copy_by(
        &self,
        offset: u64,
        source: &Self,
        source_offset: u64,
        size: u64,
        copy: impl Fn(*mut u8, *const u8, usize),
    ) {
        if source.is_untouched(source_offset, size) {
            return self.fill(offset, size, 0);
        }
        self.each(offset, size, |_, to, done, size| {
            source.each(source_offset + done as u64, size as u64, |_, from, done, size| {
                copy(to.wrapping_add(done), from, size)
            });
        });
    }

    pub fn fill(&self, offset: u64, size: u64, byte: u8) {
        self.each(offset, size, |piece, to, _, size| {
            // SAFETY: the range is checked.
            unsafe {
                match byte == 0 && size as u64 >= PAGE && piece.is_sparse() {
                    true => sparse::zero(to, size as u64),
                    false => to.write_bytes(byte, size),
                }
            }
        });
    }

    /// Whether a range is known to hold only zeros, because nothing has touched it.
    pub fn is_untouched(&self, offset: u64, size: u64) -> bool {
        let mut is_untouched = size >= PAGE;
        if is_untouched {
            self.each(offset, size, |piece, start, _, size| {
                let extent = piece.allocation.as_ref().and_then(|allocation| {
                    let inside = start as u64 - allocation.host(allocation.address) as u64;
                    Some(allocation.extent()?.advanced(inside))
                });
                is_untouched &= extent.is_some_and(|extent| sparse::is_hole(&extent, size as u64));
            });
        }
        is_untouched
    }

    /// How many more bytes of host memory a write to a range would need.
    pub fn growth(&self, offset: u64, size: u64, writes_zeros: bool) -> u64 {
        let mut bytes = 0;
        self.each(offset, size, |piece, start, _, size| {
            if !(writes_zeros && piece.is_sparse()) {
                bytes += sparse::non_resident_bytes(start, size as u64);
            }
        });
        bytes
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) {
        self.each(offset, bytes.len() as u64, |_, to, done, size| {
            // SAFETY: the range is checked, and `bytes` is our own memory.
            unsafe { to.copy_from_nonoverlapping(bytes[done..].as_ptr(), size) }
        });
    }

    pub fn read_u32(&self, offset: u64) -> u32 {
        let mut bytes = [0; 4];
        self.read(offset, &mut bytes);
        u32::from_ne_bytes(bytes)
    }

    pub(super) fn read(&self, offset: u64, bytes: &mut [u8]) {
        self.each(offset, bytes.len() as u64, |_, from, done, size| {
            // SAFETY: the range is checked, and `bytes` is our own memory.
            unsafe { from.copy_to_nonoverlapping(bytes[done..].as_mut_ptr(), size) }
        });
    }

    /// Hands `part` each run of host bytes in a range: its piece, its start, the bytes before it,
    /// and its size. A range that leaves the span is a bug, and panics.
    fn each(&self, offset: u64, size: u64, mut part: impl FnMut(&Piece, *mut u8, usize, usize)) {
        let mut index = self.pieces.partition_point(|piece| piece.offset + piece.size <= offset);
        let mut done = 0;
        while done < size {
            let piece = &self.pieces[index];
            let inside = offset + done - piece.offset;
            let length = (piece.size - inside).min(size - done);
            part(piece, piece.host.wrapping_add(inside as usize), done as usize, length as usize);
            (index, done) = (index + 1, done + length);
        }
    }
}

/// Copies without reading the lines that it overwrites.
///
/// # Safety
/// As for [`std::ptr::copy`].
unsafe fn stream(to: *mut u8, from: *const u8, size: usize) {
    use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};
    const VECTOR: usize = size_of::<__m128i>();
    let head = to.align_offset(VECTOR).min(size);
    let end = size - (size - head) % VECTOR;
    // SAFETY: each part lies within both ranges, and every x86-64 has the instructions.
    unsafe {
        if to.addr().abs_diff(from.addr()) < size {
            return to.copy_from(from, size);
        }
        to.copy_from(from, head);
        for at in (head..end).step_by(VECTOR) {
            _mm_stream_si128(to.add(at).cast(), _mm_loadu_si128(from.add(at).cast()));
        }
        _mm_sfence();
        to.add(end).copy_from(from.add(end), size - end);
    }
}
