//! Addresses and the files behind them: what the arena, blocks and reservations are made of.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use rustix::fs::{SealFlags, fcntl_add_seals, ftruncate};
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, mmap_anonymous, munmap};
use rustix::process::{Resource, getrlimit};
use zemock_node::FileLimit;
use zemock_os::CheckedFd;

pub const PAGE: u64 = 4096;
/// The page size of device memory, and so the alignment that programs get without asking.
pub const DEVICE_PAGE: u64 = 64 << 10;
pub const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

/// Where some bytes start in a memory file.
#[derive(Clone)]
pub struct Extent {
    pub file: Arc<CheckedFd>,
    pub offset: u64,
}

impl Extent {
    /// The start of a new file. Like a dma-buf, it has whole device pages and cannot be resized.
    pub fn in_new_file(size: u64) -> io::Result<Self> {
        let file = zemock_os::memfd("zemock-export")?;
        grow_file(file.as_fd(), size.next_multiple_of(DEVICE_PAGE))?;
        fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW)?;
        Ok(Self { file: Arc::new(CheckedFd::new(file)?), offset: 0 })
    }

    pub fn advanced(&self, bytes: u64) -> Self {
        Self { file: self.file.clone(), offset: self.offset + bytes }
    }

    /// # Safety
    /// As for [`map_file`].
    pub unsafe fn map(&self, address: u64, size: u64, rights: ProtFlags) -> io::Result<()> {
        // SAFETY: the caller's contract.
        unsafe { map_file(address, size, rights, self.file.get()?, self.offset) }
    }
}

pub fn grow_file(file: BorrowedFd, size: u64) -> io::Result<()> {
    FileLimit::get().allow(size)?;
    Ok(ftruncate(file, size)?)
}

pub fn address_limit() -> Option<u64> {
    getrlimit(Resource::As).current
}

/// Takes addresses that fault when touched: at `hint` if they are free, and otherwise anywhere.
pub fn reserve(hint: Option<u64>, size: u64, alignment: u64) -> io::Result<u64> {
    let alignment = alignment.max(PAGE);
    let take = |address: u64, size: u64, flags: MapFlags| {
        let flags = flags | MapFlags::PRIVATE | MapFlags::NORESERVE;
        // SAFETY: neither way of choosing the address replaces a mapping.
        unsafe { mmap_anonymous(address as _, size as usize, ProtFlags::empty(), flags) }
            .map(|start| start as u64)
    };
    if let Some(start) = hint.and_then(|hint| take(hint, size, MapFlags::FIXED_NOREPLACE).ok()) {
        return Ok(start);
    }
    let padded = size.saturating_add(alignment - PAGE);
    let whole = take(0, padded, MapFlags::empty()).map_err(|why| match address_limit() {
        Some(limit) => {
            io::Error::other(format!("the address space limit (ulimit -v) is {limit} bytes"))
        }
        None => why.into(),
    })?;
    let start = whole.next_multiple_of(alignment);
    for (from, to) in
        [(whole, start), (start + size, whole + padded)].into_iter().filter(|(from, to)| from < to)
    {
        // SAFETY: these are the unused ends of what was just taken.
        unsafe { munmap(from as _, (to - from) as usize) }?;
    }
    Ok(start)
}

/// Makes a range fault when touched, as it did when it was reserved.
///
/// # Safety
/// The caller owns the range, and nothing refers to it.
pub unsafe fn blank(address: u64, size: u64) {
    let flags = MapFlags::FIXED | MapFlags::PRIVATE | MapFlags::NORESERVE;
    // SAFETY: the caller's contract.
    let _ = unsafe { mmap_anonymous(address as _, size as usize, ProtFlags::empty(), flags) };
}

/// # Safety
/// The caller owns `size` bytes at `address`. Either nothing refers to them, or the file holds
/// the same values.
pub unsafe fn map_file(
    address: u64,
    size: u64,
    rights: ProtFlags,
    file: BorrowedFd,
    offset: u64,
) -> io::Result<()> {
    let flags = MapFlags::SHARED | MapFlags::NORESERVE | MapFlags::FIXED;
    // SAFETY: the caller's contract. Without the advice, a core dump writes every untouched page.
    unsafe {
        let start = mmap(address as _, size as usize, rights, flags, file, offset)?;
        Ok(madvise(start, size as usize, Advice::LinuxDontDump)?)
    }
}
