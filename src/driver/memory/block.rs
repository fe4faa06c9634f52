//! Whole pages of host memory, and where they come from.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::fs::fstat;
use rustix::mm::munmap;
use zemock_os::CheckedFd;

use super::mapping::{self, Extent, PAGE, READ_WRITE, map_file, reserve};
use super::relocate::{Paused, View, relocate};
use super::{arena, export};

pub struct Block {
    start: u64,
    size: u64,
    source: Source,
    /// A file that holds nothing else, and has the block at its start.
    own_file: Mutex<Option<Arc<CheckedFd>>>,
}

#[derive(Clone, Copy)]
enum Source {
    /// The addresses are the arena's, and so are the bytes unless the block has its own file.
    Arena(Access),
    Mapping,
    /// The application's own memory.
    Borrowed,
}

/// Who can touch a block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    CommandsOnly,
    HostToo,
}

impl Block {
    /// Zeroed. `alignment` is a power of two, and neither number is above 2^47.
    pub fn new(size: u64, alignment: u64, access: Access) -> io::Result<Self> {
        let size = size.next_multiple_of(PAGE);
        Ok(Self::at(arena::take(size, alignment.max(PAGE))?, size, Source::Arena(access)))
    }

    /// The same in a file of its own, so that an export will not have to move it.
    pub fn separate(size: u64, alignment: u64) -> io::Result<Self> {
        let file = Extent::in_new_file(size)?.file;
        Ok(Self::of_file(file.get()?, 0, size, alignment)?.with_own_file(file.clone()))
    }

    /// This keeps no descriptor, since a process may open more IPC handles than it can have files.
    pub fn of_file(file: BorrowedFd, offset: u64, size: u64, alignment: u64) -> io::Result<Self> {
        let size = size.checked_next_multiple_of(PAGE).ok_or(io::ErrorKind::InvalidInput)?;
        // A page beyond the end of the file would raise SIGBUS when touched.
        let available = (fstat(file)?.st_size as u64).next_multiple_of(PAGE).saturating_sub(offset);
        if available < size {
            return Err(io::Error::other(format!("it has only {available} bytes")));
        }
        let block = Self::at(reserve(None, size, alignment)?, size, Source::Mapping);
        // SAFETY: the range was just reserved.
        unsafe { map_file(block.start, size, READ_WRITE, file, offset) }?;
        Ok(block)
    }

    /// For a block that maps `file` from its start.
    pub(super) fn with_own_file(self, file: Arc<CheckedFd>) -> Self {
        *self.own_file.lock() = Some(file);
        self
    }

    /// The application keeps these pages mapped until it frees the block.
    pub fn borrowed(start: u64, size: u64) -> Self {
        Self::at(start, size, Source::Borrowed)
    }

    fn at(start: u64, size: u64, source: Source) -> Self {
        Self { start, size, source, own_file: Mutex::default() }
    }

    pub fn start(&self) -> *mut u8 {
        self.start as *mut u8
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// The arena's blocks are those that can move.
    pub(super) fn arena_access(&self) -> Option<Access> {
        if let Source::Arena(access) = self.source { Some(access) } else { None }
    }

    pub(super) fn own_file(&self) -> Option<Arc<CheckedFd>> {
        self.own_file.lock().clone()
    }

    /// Where its bytes are now, if that is in a file that this process has open.
    pub(super) fn extent(&self) -> Option<Extent> {
        match (self.own_file(), self.source) {
            (Some(file), _) => Some(Extent { file, offset: 0 }),
            (None, Source::Arena(_)) => arena::extent(self.start),
            (None, _) => None,
        }
    }

    /// Moves a block of the arena to a file of its own, or else back. Its address stays the same,
    /// and `aliases` are the other places where it is mapped.
    pub(super) fn change_file(&self, aliases: &[View], paused: &Paused) -> io::Result<()> {
        let mut own_file = self.own_file.lock();
        let home = arena::extent(self.start).ok_or(io::ErrorKind::InvalidInput)?;
        let (from, to) = match own_file.clone() {
            None => (home, Extent::in_new_file(self.size)?),
            Some(file) => (Extent { file, offset: 0 }, home),
        };
        let whole = View { address: self.start, offset: 0, size: self.size, rights: READ_WRITE };
        // SAFETY: these are all the mappings of the block, and they are ours.
        unsafe { relocate(whole, aliases, &from, &to, paused) }?;
        *own_file = own_file.is_none().then_some(to.file);
        Ok(())
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let own_file = self.own_file.get_mut().take();
        if let Some(file) = &own_file {
            export::revoke(file.inode(), self.start);
        }
        match self.source {
            Source::Arena(access) => {
                // Importers keep the file, and the arena gets its addresses back.
                // SAFETY: nothing refers to the block any more.
                let restore = |home: Extent| unsafe { home.map(self.start, self.size, READ_WRITE) };
                if own_file.is_some()
                    && !matches!(arena::extent(self.start).map(restore), Some(Ok(())))
                {
                    // SAFETY: as above.
                    return unsafe { mapping::blank(self.start, self.size) };
                }
                if access == Access::HostToo {
                    arena::unlock(self.start, self.size);
                }
                arena::give(self.start, self.size);
            }
            // SAFETY: the mapping is ours, and nothing refers to it any more.
            Source::Mapping => _ = unsafe { munmap(self.start as _, self.size as usize) },
            Source::Borrowed => {}
        }
    }
}
