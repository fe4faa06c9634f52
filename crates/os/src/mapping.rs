//! Ranges of addresses, and the memory files that are mapped into them.
//!
//! These are plain functions and not owning types, because one range is cut into many blocks that
//! are replaced, protected and given back one by one.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use rustix::fs::{SealFlags, fcntl_add_seals, fcntl_get_seals, ftruncate};
use rustix::mm::{self, Advice, MapFlags, MprotectFlags};
use rustix::process::{Resource, getrlimit};

use crate::{CheckedFd, FileLimit, memfd};

/// What may be done with a page.
pub type Protection = mm::ProtFlags;

pub const PAGE: u64 = 4096;
pub const READ_WRITE: Protection = Protection::READ.union(Protection::WRITE);
const FIXED_SIZE: SealFlags = SealFlags::SHRINK.union(SealFlags::GROW);

/// Where some bytes start in a memory file.
#[derive(Clone)]
pub struct Extent {
    pub file: Arc<CheckedFd>,
    pub offset: u64,
}

impl Extent {
    /// The start of a new file, which nobody can resize.
    pub fn in_new_file(name: &str, size: u64) -> io::Result<Self> {
        let file = memfd::create(name)?;
        grow_file(file.as_fd(), size)?;
        fcntl_add_seals(&file, FIXED_SIZE)?;
        Ok(Self { file: Arc::new(CheckedFd::new(file)?), offset: 0 })
    }

    pub fn advanced(&self, bytes: u64) -> Self {
        Self { file: self.file.clone(), offset: self.offset + bytes }
    }

    /// # Safety
    /// As for [`map_file`].
    pub unsafe fn map(&self, address: u64, size: u64, protection: Protection) -> io::Result<()> {
        // SAFETY: the caller's contract.
        unsafe { map_file(address, size, protection, self.file.get()?, self.offset) }
    }

    /// # Safety
    /// As for [`map_unlocked`].
    pub unsafe fn map_unlocked(
        &self,
        address: u64,
        size: u64,
        protection: Protection,
    ) -> io::Result<()> {
        // SAFETY: the caller's contract.
        unsafe { map_unlocked(address, size, protection, self.file.get()?, self.offset) }
    }
}

/// Whether a file is one that [`Extent::in_new_file`] could have made.
pub fn has_fixed_size(file: BorrowedFd) -> bool {
    fcntl_get_seals(file).is_ok_and(|seals| seals.contains(FIXED_SIZE))
}

pub fn grow_file(file: BorrowedFd, size: u64) -> io::Result<()> {
    FileLimit::get().check(size)?;
    Ok(ftruncate(file, size)?)
}

/// The bytes of addresses that the process may have, if `ulimit -v` is set.
pub fn address_limit() -> Option<u64> {
    getrlimit(Resource::As).current
}

/// Reserves addresses that fault when touched: at `hint` if they are free, and otherwise anywhere.
pub fn reserve(hint: Option<u64>, size: u64, alignment: u64) -> io::Result<u64> {
    let alignment = alignment.max(PAGE);
    let map = |address: u64, size: u64, flags: MapFlags| {
        let flags = flags | MapFlags::PRIVATE | MapFlags::NORESERVE;
        // SAFETY: without `FIXED`, no mapping is replaced.
        unsafe { mm::mmap_anonymous(address as _, size as usize, Protection::empty(), flags) }
            .map(|start| start as u64)
    };
    if let Some(start) = hint.and_then(|hint| map(hint, size, MapFlags::FIXED_NOREPLACE).ok()) {
        return Ok(start);
    }
    let padded = size.saturating_add(alignment - PAGE);
    let whole = map(0, padded, MapFlags::empty()).map_err(|why| match address_limit() {
        Some(limit) => {
            io::Error::other(format!("the address space limit (ulimit -v) is {limit} bytes"))
        }
        None => why.into(),
    })?;
    let start = whole.next_multiple_of(alignment);
    for (from, to) in [(whole, start), (start + size, whole + padded)] {
        if from < to {
            // SAFETY: these are the unused ends of what was just reserved.
            unsafe { unmap(from, to - from) }?;
        }
    }
    Ok(start)
}

/// # Safety
/// The caller owns the range, and nothing refers to it.
pub unsafe fn unmap(address: u64, size: u64) -> io::Result<()> {
    // SAFETY: the caller's contract.
    Ok(unsafe { mm::munmap(address as _, size as usize) }?)
}

/// Makes a range fault when touched, as it did when it was reserved.
///
/// # Safety
/// The caller owns the range, and nothing refers to it.
pub unsafe fn make_inaccessible(address: u64, size: u64) {
    let flags = MapFlags::FIXED | MapFlags::PRIVATE | MapFlags::NORESERVE;
    // SAFETY: the caller's contract.
    let _ = unsafe { mm::mmap_anonymous(address as _, size as usize, Protection::empty(), flags) };
}

/// # Safety
/// The caller owns `size` bytes at `address`. Either nothing refers to them, or the file holds
/// the same values.
pub unsafe fn map_file(
    address: u64,
    size: u64,
    protection: Protection,
    file: BorrowedFd,
    offset: u64,
) -> io::Result<()> {
    let flags = MapFlags::SHARED | MapFlags::NORESERVE | MapFlags::FIXED;
    // SAFETY: the caller's contract. Without the advice, a core dump writes every untouched page.
    unsafe {
        let start = mm::mmap(address as _, size as usize, protection, flags, file, offset)?;
        Ok(mm::madvise(start, size as usize, Advice::LinuxDontDump)?)
    }
}

/// Maps a file, and gives none of its pages a frame. After `mlockall`, the kernel would do that for
/// every accessible new mapping.
///
/// # Safety
/// The caller owns the range, and nothing touches it meanwhile.
pub unsafe fn map_unlocked(
    address: u64,
    size: u64,
    protection: Protection,
    file: BorrowedFd,
    offset: u64,
) -> io::Result<()> {
    // SAFETY: the caller's contract.
    unsafe {
        map_file(address, size, Protection::empty(), file, offset)?;
        unlock(address, size);
        protect(address, size, protection)
    }
}

/// # Safety
/// The caller owns the range, and has provided for any access that loses its permission.
pub unsafe fn protect(address: u64, size: u64, protection: Protection) -> io::Result<()> {
    let protection = MprotectFlags::from_bits_retain(protection.bits());
    // SAFETY: the caller's contract.
    Ok(unsafe { mm::mprotect(address as _, size as usize, protection) }?)
}

/// Ends any `mlock` on a range.
pub fn unlock(address: u64, size: u64) {
    // SAFETY: this changes no value.
    let _ = unsafe { mm::munlock(address as _, size as usize) };
}

/// Gives back the frames of a mapped memory file, whose bytes then read as zeros. This fails on a
/// range that is locked.
///
/// # Safety
/// The caller may write to the range.
pub unsafe fn drop_pages(address: u64, size: u64) -> io::Result<()> {
    // SAFETY: the caller's contract.
    Ok(unsafe { mm::madvise(address as _, size as usize, Advice::LinuxRemove) }?)
}
