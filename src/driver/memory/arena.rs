//! The host memory behind most allocations: one sparse file, mapped in segments that are never
//! unmapped. A page costs nothing until it is touched, and any block can be exported later.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use once_cell::sync::{Lazy, OnceCell};
use parking_lot::Mutex;
use rustix::fs::{MemfdFlags, SeekFrom, fstat, memfd_create, seek};
use rustix::mm::{Advice, madvise};
use zemock_node::FileLimit;

use super::block::{Extent, PAGE, READ_WRITE, grow_file, map_file, reserve};
use super::export;
use super::ranges::FreeRanges;
use crate::observe::is_checking;

pub const FILE_NAME: &str = "zemock-memory";
/// Addresses after each block that belong to nothing, so that running off its end is a fault.
const RED_ZONE: u64 = 64 << 10;
const SEGMENT: u64 = 256 << 20;
/// Clearing a block of up to this size is quicker than giving back its pages and faulting them in.
const SMALL: u64 = 256 << 10;
/// Freed small blocks wait their turn, so that a stale pointer does not at once look valid again.
const QUARANTINE: usize = 64;
/// Clearing is quicker for a larger block too, if it has all its pages. This many bytes are kept.
const WARM: u64 = 256 << 20;
/// Under the checks, the addresses of this many freed blocks stay out of use.
pub const EMBARGO: usize = 4096;

static FILE: OnceCell<OwnedFd> = OnceCell::new();
static ARENA: Lazy<Mutex<Arena>> = Lazy::new(Mutex::default);

#[derive(Default)]
struct Arena {
    file_size: u64,
    /// Size and file offset, by address.
    segments: BTreeMap<u64, (u64, u64)>,
    /// All zero, and holding no pages.
    free: FreeRanges,
    /// Address and size of small blocks that still hold their pages, oldest first.
    recent: VecDeque<(u64, u64)>,
    /// The same for large blocks.
    warm: VecDeque<(u64, u64)>,
    /// Blocks that hold no pages, and are not yet free.
    embargoed: VecDeque<(u64, u64)>,
    embargoed_bytes: u64,
    /// Freed blocks that another process may still have open.
    lent: VecDeque<(u64, u64)>,
}

/// The address of `size` zeroed bytes. Both numbers are multiples of the page size.
pub fn take(size: u64, alignment: u64) -> io::Result<u64> {
    reclaim();
    let mut arena = ARENA.lock();
    if let Some(start) = arena.reuse(size, alignment) {
        drop(arena);
        // SAFETY: the range is mapped, and is now ours alone.
        unsafe { (start as *mut u8).write_bytes(0, size as usize) };
        return Ok(start);
    }
    loop {
        match arena.free.take(size + RED_ZONE, alignment) {
            Some(start) => return Ok(start),
            None => arena.grow(size + RED_ZONE + alignment)?,
        }
    }
}

/// Takes back a block that nothing in this process refers to any more.
pub fn give(start: u64, size: u64, was_exported: bool) {
    if was_exported && extent(start).is_some_and(|extent| export::is_held(&extent, size)) {
        return ARENA.lock().lent.push_back((start, size));
    }
    let is_warm = (SMALL + 1..=WARM / 4).contains(&size)
        && extent(start).is_some_and(|extent| is_solid(&extent, size));
    let mut arena = ARENA.lock();
    let mut evicted = Vec::new();
    if is_checking() {
        evicted.push((start, size));
    } else if size <= SMALL {
        arena.recent.push_back((start, size));
        let excess = arena.recent.len().saturating_sub(2 * QUARANTINE);
        evicted.extend(arena.recent.drain(..excess));
    } else if is_warm {
        arena.warm.push_back((start, size));
        while arena.warm.iter().map(|(_, size)| size).sum::<u64>() > WARM {
            evicted.extend(arena.warm.pop_front());
        }
    } else {
        evicted.push((start, size));
    }
    drop(arena);
    for (start, size) in evicted {
        // SAFETY: nothing refers to the range any more.
        if unsafe { madvise(start as _, size as usize, Advice::LinuxRemove) }.is_ok() {
            ARENA.lock().release(start, size + RED_ZONE);
        }
    }
}

pub fn has_inode(inode: u64) -> bool {
    static INODE: OnceCell<u64> = OnceCell::new();
    FILE.get()
        .is_some_and(|file| INODE.get_or_try_init(|| fstat(file).map(|it| it.st_ino)) == Ok(&inode))
}

fn is_solid(extent: &Extent, size: u64) -> bool {
    seek(extent.file, SeekFrom::Hole(extent.offset)).is_ok_and(|hole| hole >= extent.offset + size)
}

/// Looks at two lent blocks for each block taken, which keeps up with any rate of lending.
fn reclaim() {
    for _ in 0..2 {
        let Some((start, size)) = ARENA.lock().lent.pop_front() else { return };
        give(start, size, true);
    }
}

/// Where `address` is in the file, if it is in the arena, allocated or not.
pub fn extent(address: u64) -> Option<Extent<'static>> {
    let arena = ARENA.lock();
    let (start, (size, offset)) = arena.segments.range(..=address).next_back()?;
    let file = FILE.get()?.as_fd();
    (address - start < *size).then(|| Extent { file, offset: offset + (address - start) })
}

impl Arena {
    fn release(&mut self, start: u64, size: u64) {
        /// Of addresses, which a program that frees huge blocks would otherwise run out of.
        const MAX_BYTES: u64 = 1 << 40;
        self.embargoed.push_back((start, size));
        self.embargoed_bytes += size;
        let limit = if is_checking() { EMBARGO } else { 0 };
        while (self.embargoed.len() > limit || self.embargoed_bytes > MAX_BYTES)
            && let Some((start, size)) = self.embargoed.pop_front()
        {
            self.embargoed_bytes -= size;
            self.free.give(start, size);
        }
    }

    fn reuse(&mut self, size: u64, alignment: u64) -> Option<u64> {
        let (blocks, resting) =
            if size <= SMALL { (&mut self.recent, QUARANTINE) } else { (&mut self.warm, 0) };
        let mut rested = blocks.iter().take(blocks.len().saturating_sub(resting));
        let index = rested.position(|&(start, length)| length == size && start % alignment == 0)?;
        blocks.remove(index).map(|(start, _)| start)
    }

    fn grow(&mut self, at_least: u64) -> io::Result<()> {
        let room = FileLimit::get().0.saturating_sub(self.file_size) / PAGE * PAGE;
        let size = at_least.next_multiple_of(SEGMENT).min(room).max(at_least);
        let file = FILE.get_or_try_init(|| memfd_create(FILE_NAME, MemfdFlags::CLOEXEC))?.as_fd();
        let offset = self.file_size;
        grow_file(file, offset + size)?;
        // The page left over keeps the next segment from touching this one, so no block spans two.
        let start = reserve(None, size + PAGE, PAGE)?;
        // SAFETY: the range was just reserved.
        unsafe { map_file(start, size, READ_WRITE, &Extent { file, offset }) }?;
        self.file_size += size;
        self.segments.insert(start, (size, offset));
        self.free.give(start, size);
        Ok(())
    }
}
