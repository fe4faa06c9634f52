//! Whole pages of host memory, and where they come from.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use once_cell::sync::OnceCell;
use rustix::fs::{MemfdFlags, fstat, ftruncate, memfd_create};
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, munmap};
use rustix::process::{Resource, getrlimit};
use zemock_node::FileLimit;

use super::allocation::DEVICE_PAGE;
use super::{arena, export};

pub const PAGE: u64 = 4096;

pub struct Block {
    start: u64,
    size: u64,
    source: Source,
    /// That of its file, once it has been exported.
    inode: OnceCell<u64>,
}

enum Source {
    Arena,
    /// A mapping of our own. A process may open more handles than it can have descriptors, so the
    /// file is kept only where it can be needed again.
    Mapping {
        file: Option<OwnedFd>,
        offset: u64,
    },
    /// The application's own memory.
    Borrowed,
}

/// Where a block's bytes are in a file.
pub struct Extent<'a> {
    pub file: BorrowedFd<'a>,
    pub offset: u64,
}

impl Block {
    /// Zeroed. `alignment` is a power of two, and neither number is above 2^47.
    pub fn new(size: u64, alignment: u64) -> io::Result<Self> {
        let size = size.next_multiple_of(PAGE);
        Ok(Self::at(arena::take(size, alignment.max(PAGE))?, size, Source::Arena))
    }

    /// The same in a file of its own, which others can map from its start as they would a dma-buf.
    pub fn separate(size: u64, alignment: u64) -> io::Result<Self> {
        // Importers round up to the device's page.
        let size = size.next_multiple_of(DEVICE_PAGE);
        let file = memfd_create("zemock-export", MemfdFlags::CLOEXEC)?;
        grow_file(file.as_fd(), size)?;
        Self::of_file(file, 0, size, alignment, true)
    }

    pub fn of_file(
        file: OwnedFd,
        offset: u64,
        size: u64,
        alignment: u64,
        keep_file: bool,
    ) -> io::Result<Self> {
        let size = size.checked_next_multiple_of(PAGE).ok_or(io::ErrorKind::InvalidInput)?;
        // A page beyond the end of the file would raise SIGBUS when touched.
        let available =
            (fstat(&file)?.st_size as u64).next_multiple_of(PAGE).saturating_sub(offset);
        if available < size {
            return Err(io::Error::other(format!("it has only {available} bytes")));
        }
        let start = reserve(None, size, alignment)?;
        let mut block = Self::at(start, size, Source::Mapping { file: None, offset });
        // SAFETY: the range was just reserved.
        unsafe { map_file(start, size, READ_WRITE, &Extent { file: file.as_fd(), offset }) }?;
        block.source = Source::Mapping { file: keep_file.then_some(file), offset };
        Ok(block)
    }

    /// The application keeps these pages mapped until it frees the block.
    pub fn borrowed(start: u64, size: u64) -> Self {
        Self::at(start, size, Source::Borrowed)
    }

    fn at(start: u64, size: u64, source: Source) -> Self {
        Self { start, size, source, inode: OnceCell::new() }
    }

    pub fn start(&self) -> *mut u8 {
        self.start as *mut u8
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub(super) fn inode_for_export(&self, extent: &Extent) -> io::Result<u64> {
        Ok(*self.inode.get_or_try_init(|| fstat(extent.file).map(|file| file.st_ino))?)
    }

    pub(super) fn extent(&self) -> Option<Extent<'_>> {
        match &self.source {
            Source::Arena => arena::extent(self.start),
            Source::Mapping { file, offset } => {
                Some(Extent { file: file.as_ref()?.as_fd(), offset: *offset })
            }
            Source::Borrowed => None,
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let was_exported = self.inode.get().is_some();
        if was_exported && let Some(extent) = self.extent() {
            export::revoke(&extent, self.size);
        }
        match self.source {
            Source::Arena => arena::give(self.start, self.size, was_exported),
            // SAFETY: the mapping is ours, and nothing refers to it any more.
            Source::Mapping { .. } => _ = unsafe { munmap(self.start as _, self.size as usize) },
            Source::Borrowed => {}
        }
    }
}

pub(super) const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

pub(super) fn grow_file(file: BorrowedFd, size: u64) -> io::Result<()> {
    FileLimit::get().allow(size)?;
    Ok(ftruncate(file, size)?)
}

pub(super) fn address_limit() -> Option<u64> {
    getrlimit(Resource::As).current
}

/// Takes addresses that fault when touched: at `hint` if they are free, and otherwise anywhere.
pub(super) fn reserve(hint: Option<u64>, size: u64, alignment: u64) -> io::Result<u64> {
    let alignment = alignment.max(PAGE);
    let take = |address: u64, size: u64, flags: MapFlags| {
        let flags = flags | MapFlags::PRIVATE | MapFlags::NORESERVE;
        // SAFETY: neither way of choosing the address replaces a mapping.
        unsafe {
            rustix::mm::mmap_anonymous(address as _, size as usize, ProtFlags::empty(), flags)
        }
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

/// # Safety
/// The caller owns `size` bytes at `address`, and nothing of ours refers to them.
pub(super) unsafe fn map_file(
    address: u64,
    size: u64,
    rights: ProtFlags,
    extent: &Extent,
) -> io::Result<()> {
    let flags = MapFlags::SHARED | MapFlags::NORESERVE | MapFlags::FIXED;
    // SAFETY: the caller's contract. Without the advice, a core dump writes every untouched page.
    unsafe {
        let start = mmap(address as _, size as usize, rights, flags, extent.file, extent.offset)?;
        Ok(madvise(start, size as usize, Advice::LinuxDontDump)?)
    }
}
