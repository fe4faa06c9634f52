//! Whole pages of host memory, and where they come from.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use parking_lot::Mutex;
use zemock_os::mapping::{self, Extent, PAGE, READ_WRITE};
use zemock_os::relocate::{Users, View, relocate};
use zemock_os::{CheckedFd, shared_file};

use super::arena::{Arena, CardIndex};

/// The page size of device memory, and so the alignment that programs get without asking.
pub const DEVICE_PAGE: u64 = 64 << 10;

/// An opened block of this size is worth a descriptor, which tells which of its pages are untouched.
const WORTH_A_DESCRIPTOR: u64 = 16 << 20;

pub struct Block {
    start: u64,
    size: u64,
    /// Where commands reach it, if that is not where the application does.
    second_start: Option<u64>,
    backing: Backing,
    /// A file that holds nothing else, and has the block at its start.
    own_file: Mutex<Option<Arc<CheckedFd>>>,
    /// Held by a block of the arena that has had its own file from the start, and never moves.
    permit: Option<FilePermit>,
    /// The card that is to get its bytes again, unless it has been exported.
    recycler: Option<CardIndex>,
    /// The descriptors in its IPC handles, by the part that each stands for. They close with the block
    /// at the latest.
    pub(super) shared: Mutex<BTreeMap<usize, SharedFd>>,
}

pub(super) struct SharedFd {
    pub descriptor: Arc<CheckedFd>,
    /// How many more handles have been got than put.
    pub count: u64,
}

/// Counts the blocks that keep a descriptor in case they are exported. Each holds a clone.
#[derive(Clone, Default)]
pub(super) struct FilePermit(Arc<()>);

impl FilePermit {
    /// One more, unless these blocks have had their share of the process's descriptors.
    pub fn take(&self) -> Option<Self> {
        const MAX_FILES: u64 = 256;
        let taken = Arc::strong_count(&self.0) as u64 - 1;
        (taken < MAX_FILES.min(zemock_os::descriptor::limit() / 16)).then(|| self.clone())
    }
}

enum Backing {
    /// The addresses are the arena's, and so are the bytes unless the block has its own file.
    Arena(Arc<Arena>, Visibility),
    /// Of a file, which is known only if a descriptor of it was kept.
    Mapping(Option<Extent>),
    /// The application's own memory.
    Borrowed,
}

/// Who can touch a block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Visibility {
    CommandsOnly,
    HostToo,
}

impl Block {
    /// Zeroed. `alignment` is a power of two, and neither number is above 2^47.
    pub(super) fn new(
        arena: &Arc<Arena>,
        size: u64,
        alignment: u64,
        visibility: Visibility,
    ) -> io::Result<Self> {
        let size = size.next_multiple_of(PAGE);
        let start = arena.take(size, alignment.max(PAGE))?;
        Ok(Self::at(start, size, Backing::Arena(arena.clone(), visibility)))
    }

    /// Device memory of a card that recycles it, so that it may hold the bytes of a freed allocation.
    pub(super) fn recycled(
        arena: &Arc<Arena>,
        card: CardIndex,
        size: u64,
        alignment: u64,
    ) -> io::Result<Self> {
        let visibility = Visibility::CommandsOnly;
        let mut block = match arena.take_recycled(card, size.next_multiple_of(PAGE), alignment) {
            Some((start, size)) => Self::at(start, size, Backing::Arena(arena.clone(), visibility)),
            None => Self::new(arena, size, alignment, visibility)?,
        };
        block.recycler = Some(card);
        Ok(block)
    }

    /// Gives a new block of the arena its own file for good, if the host has one to spare.
    pub(super) fn settle(mut self, permit: FilePermit) -> io::Result<Self> {
        let Ok(extent) = new_file(self.size) else { return Ok(self) };
        (self.own_file, self.permit) = (Some(extent.file.clone()).into(), Some(permit));
        // SAFETY: nothing refers to a new block, and it is zero before and after.
        unsafe {
            let _locked = mapping::drop_pages(self.start, self.size);
            extent.map_unlocked(self.start, self.size, READ_WRITE)?;
        }
        Ok(self)
    }

    /// A block in a file of its own, so that an export will not have to move it.
    pub fn in_own_file(size: u64, alignment: u64) -> io::Result<Self> {
        let file = new_file(size)?.file;
        Ok(Self::of_file(file.get()?, 0, size, alignment)?.with_own_file(file.clone()))
    }

    /// A small one keeps no descriptor, since a process may open more IPC handles than it can have
    /// files.
    pub(super) fn of_file(
        file: BorrowedFd,
        offset: u64,
        size: u64,
        alignment: u64,
    ) -> io::Result<Self> {
        let size = size.checked_next_multiple_of(PAGE).ok_or(io::ErrorKind::InvalidInput)?;
        // A page beyond the end of the file would raise SIGBUS when touched.
        let available =
            shared_file::status(file)?.size.next_multiple_of(PAGE).saturating_sub(offset);
        if available < size {
            return Err(io::Error::other(format!("it has only {available} bytes")));
        }
        let kept = (size >= WORTH_A_DESCRIPTOR)
            .then(|| shared_file::reopen(file).and_then(CheckedFd::new).ok())
            .flatten()
            .map(|file| Extent { file: file.into(), offset });
        let block =
            Self::at(mapping::reserve(None, size, alignment)?, size, Backing::Mapping(kept));
        // SAFETY: the range was just reserved.
        unsafe { mapping::map_unlocked(block.start, size, READ_WRITE, file, offset) }?;
        Ok(block)
    }

    /// For a block that maps `file` from its start.
    pub(super) fn with_own_file(mut self, file: Arc<CheckedFd>) -> Self {
        self.backing = Backing::Mapping(None);
        self.set_own_file(file);
        self
    }

    /// `file` is another descriptor of the one that it has.
    pub(super) fn set_own_file(&self, file: Arc<CheckedFd>) {
        *self.own_file.lock() = Some(file);
    }

    /// The application keeps these bytes mapped until it frees the block.
    pub(super) fn borrowed(start: u64, size: u64) -> Self {
        Self::at(start, size, Backing::Borrowed)
    }

    fn at(start: u64, size: u64, backing: Backing) -> Self {
        Self {
            start,
            size,
            second_start: None,
            backing,
            own_file: Mutex::default(),
            permit: None,
            recycler: None,
            shared: Mutex::default(),
        }
    }

    pub fn start(&self) -> *mut u8 {
        self.start as *mut u8
    }

    /// Gives commands a mapping of their own, if the block is in the arena and there are addresses to
    /// spare. It must never be exported, which would move it.
    pub(super) fn map_twice(&mut self) {
        if let Backing::Arena(arena, _) = &self.backing {
            self.second_start = arena.second_address(self.start);
        }
    }

    pub(super) fn start_for_commands(&self) -> *mut u8 {
        self.second_start.unwrap_or(self.start) as *mut u8
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub(super) fn is_borrowed(&self) -> bool {
        matches!(self.backing, Backing::Borrowed)
    }

    /// None unless the block can change its file.
    pub(super) fn visibility_if_movable(&self) -> Option<Visibility> {
        let Backing::Arena(_, visibility) = self.backing else { return None };
        self.permit.is_none().then_some(visibility)
    }

    pub(super) fn own_file(&self) -> Option<Arc<CheckedFd>> {
        self.own_file.lock().clone()
    }

    /// Where its bytes are now, if that is in a file that this process has open.
    pub(super) fn extent(&self) -> Option<Extent> {
        self.own_file().map(|file| Extent { file, offset: 0 }).or_else(|| match &self.backing {
            Backing::Mapping(kept) => kept.clone(),
            Backing::Arena(..) | Backing::Borrowed => self.extent_in_arena(),
        })
    }

    fn extent_in_arena(&self) -> Option<Extent> {
        let Backing::Arena(arena, _) = &self.backing else { return None };
        arena.extent(self.start)
    }

    /// Moves a block of the arena to a file of its own, or else back. Its address stays the same.
    ///
    /// # Safety
    /// `aliases` are all the other places where it is mapped, and `users` is true.
    pub(super) unsafe fn change_file(&self, aliases: &[View], users: Users) -> io::Result<()> {
        let mut own_file = self.own_file.lock();
        let home = self.extent_in_arena().ok_or(io::ErrorKind::InvalidInput)?;
        let (from, to) = match own_file.clone() {
            None => (home, new_file(self.size)?),
            Some(file) => (Extent { file, offset: 0 }, home),
        };
        let whole =
            View { address: self.start, offset: 0, size: self.size, protection: READ_WRITE };
        // SAFETY: the caller's contract, and the bytes that a block has left are zero.
        unsafe { relocate(whole, aliases, &from, &to, users) }?;
        *own_file = own_file.is_none().then_some(to.file);
        Ok(())
    }
}

/// Like a dma-buf, it has whole device pages, to which importers round up.
fn new_file(size: u64) -> io::Result<Extent> {
    Extent::in_new_file("zemock-export", size.next_multiple_of(DEVICE_PAGE))
}

impl Drop for Block {
    fn drop(&mut self) {
        let Self { start, size, .. } = *self;
        match &self.backing {
            Backing::Arena(arena, visibility) => {
                // Importers keep the block's own file, and the arena gets its addresses back.
                // SAFETY: nothing refers to the block any more.
                let restore =
                    |home: Extent| unsafe { home.map_unlocked(start, size, READ_WRITE) }.ok();
                if self.own_file.get_mut().is_some()
                    && arena.extent(start).and_then(restore).is_none()
                {
                    // SAFETY: as above.
                    return unsafe { mapping::make_inaccessible(start, size) };
                }
                // A free ends the application's lock on the pages, as unmapping them would.
                if *visibility == Visibility::HostToo {
                    mapping::unlock(start, size);
                }
                match self.recycler.filter(|_| self.own_file.get_mut().is_none()) {
                    Some(card) => arena.recycle(card, start, size),
                    None => arena.give(start, size),
                }
            }
            // SAFETY: the mapping is ours, and nothing refers to it any more.
            Backing::Mapping(_) => _ = unsafe { mapping::unmap(start, size) },
            Backing::Borrowed => {}
        }
    }
}
