//! The host memory behind most allocations: one sparse file, mapped in segments. A page costs
//! nothing until it is touched.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use once_cell::sync::{Lazy, OnceCell};
use parking_lot::Mutex;
use rustix::fs::{SeekFrom, seek};
use rustix::mm::{Advice, MprotectFlags, ProtFlags, madvise, mprotect, munlock, munmap};
use zemock_node::FileLimit;
use zemock_os::CheckedFd;

use super::mapping::{Extent, PAGE, address_limit, grow_file, map_file, reserve};
use super::memcheck;
use super::ranges::FreeRanges;
use crate::observe::is_checking;

/// Addresses after each block that belong to nothing, so that running off its end is a fault.
const RED_ZONE: u64 = 64 << 10;
/// Below the size at which valgrind warns of a large range.
const SEGMENT: u64 = 128 << 20;
/// Clearing a block of up to this size is quicker than giving back its pages and faulting them in.
const SMALL: u64 = 256 << 10;
/// Freed small blocks wait their turn, so that a stale pointer does not at once look valid again.
const QUARANTINE: usize = 64;
/// Clearing is quicker for a larger block too, if it has all its pages. This many bytes are kept.
const WARM: u64 = 256 << 20;
/// Under the checks, the addresses of this many freed blocks stay out of use.
pub const EMBARGO: usize = 4096;

static FILE: OnceCell<Arc<CheckedFd>> = OnceCell::new();
static ARENA: Lazy<Mutex<Arena>> = Lazy::new(Mutex::default);

#[derive(Default)]
struct Arena {
    /// Where the last segment ends in the file, and the gaps before that.
    file_size: u64,
    gaps: FreeRanges,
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
}

/// The address of `size` zeroed bytes. Both numbers are multiples of the page size.
pub fn take(size: u64, alignment: u64) -> io::Result<u64> {
    let mut arena = ARENA.lock();
    if let Some(start) = arena.reuse(size, alignment) {
        drop(arena);
        memcheck::allow(start, size);
        // SAFETY: the range is mapped, and is now ours alone.
        unsafe { (start as *mut u8).write_bytes(0, size as usize) };
        return Ok(start);
    }
    loop {
        if let Some(start) = arena.free.take(size + RED_ZONE, alignment) {
            memcheck::allow(start, size);
            return Ok(start);
        }
        if let Err(why) = arena.grow(size + RED_ZONE + alignment)
            && !arena.shed()
        {
            return Err(why);
        }
    }
}

/// Takes back a block that nothing in this process refers to any more.
pub fn give(start: u64, size: u64) {
    memcheck::forbid(start, size);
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
        if unsafe { drop_pages(start, size) } {
            ARENA.lock().release(start, size + RED_ZONE);
        }
    }
}

/// # Safety
/// Nothing refers to the range.
unsafe fn drop_pages(start: u64, size: u64) -> bool {
    // SAFETY: the caller's contract.
    let remove = || unsafe { madvise(start as _, size as usize, Advice::LinuxRemove) }.is_ok();
    // After `mlockall`, even device memory is locked.
    remove() || {
        unlock(start, size);
        remove()
    }
}

/// Ends any lock that the application has on a block, as unmapping it would.
pub fn unlock(start: u64, size: u64) {
    // SAFETY: this changes no value.
    let _ = unsafe { munlock(start as _, size as usize) };
}

/// Gives back the pages that freed blocks keep for speed. Says whether there were any.
pub fn drop_cached_pages() -> bool {
    ARENA.lock().drop_cached_pages()
}

fn file() -> io::Result<BorrowedFd<'static>> {
    FILE.get_or_try_init(|| CheckedFd::new(zemock_os::memfd("zemock-memory")?).map(Arc::new))?.get()
}

fn is_solid(extent: &Extent, size: u64) -> bool {
    let hole = extent.file.get().and_then(|file| Ok(seek(file, SeekFrom::Hole(extent.offset))?));
    hole.is_ok_and(|hole| hole >= extent.offset + size)
}

/// At exit, valgrind reads all memory in search of pointers, which would give every page a frame.
pub fn hide_untouched() {
    let segments = if memcheck::is_running() { ARENA.lock().segments.clone() } else { return };
    for (start, (size, offset)) in segments {
        let Ok(file) = file() else { return };
        let (mut next, end) = (offset, offset + size);
        while let Some(hole) = seek(file, SeekFrom::Hole(next)).ok().filter(|&hole| hole < end) {
            next = seek(file, SeekFrom::Data(hole)).map_or(end, |data| data.min(end));
            memcheck::forbid(start + (hole - offset), next - hole);
        }
    }
}

/// Allocated or not.
pub fn contains(address: u64) -> bool {
    offset_in_file(address).is_some()
}

pub fn extent(address: u64) -> Option<Extent> {
    Some(Extent { offset: offset_in_file(address)?, file: FILE.get()?.clone() })
}

fn offset_in_file(address: u64) -> Option<u64> {
    let arena = ARENA.lock();
    let (start, (size, offset)) = arena.segments.range(..=address).next_back()?;
    (address - start < *size).then(|| offset + (address - start))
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
        let file = file()?;
        // Under a limit, one small block must not hold on to much of what there is.
        let file_limit = FileLimit::get().0;
        let share = address_limit().unwrap_or(u64::MAX).min(file_limit) / 64;
        let step = share.next_power_of_two().clamp(PAGE, SEGMENT);
        let room = file_limit.saturating_sub(self.file_size) / PAGE * PAGE;
        let size = at_least.next_multiple_of(step).min(room).max(at_least);
        // The page left over keeps the next segment from touching this one, so no block spans two.
        let start = reserve(None, size + PAGE, PAGE)?;
        let offset = self.find_room(file, size).and_then(|offset| {
            // SAFETY: the range was just reserved.
            unsafe { map_segment(start, size, file, offset) }.map(|()| offset)
        });
        // SAFETY: as above.
        let offset = offset.inspect_err(|_| unsafe { unmap_segment(start, size) })?;
        memcheck::forbid(start, size);
        self.segments.insert(start, (size, offset));
        self.free.give(start, size);
        Ok(())
    }

    fn find_room(&mut self, file: BorrowedFd, size: u64) -> io::Result<u64> {
        if let Some(offset) = self.gaps.take(size, PAGE) {
            return Ok(offset);
        }
        grow_file(file, self.file_size + size)?;
        self.file_size += size;
        Ok(self.file_size - size)
    }

    fn drop_cached_pages(&mut self) -> bool {
        let had_any = !self.recent.is_empty() || !self.warm.is_empty();
        for (start, size) in self.recent.drain(..).chain(self.warm.drain(..)) {
            // SAFETY: these blocks have been given back.
            if unsafe { drop_pages(start, size) } {
                self.free.give(start, size + RED_ZONE);
            }
        }
        had_any
    }

    /// At a limit, gives up all that is kept only for speed or for the checks. Says whether there
    /// was any.
    fn shed(&mut self) -> bool {
        let before =
            (self.recent.len() + self.warm.len() + self.embargoed.len(), self.segments.len());
        self.drop_cached_pages();
        self.embargoed.drain(..).for_each(|(start, size)| self.free.give(start, size));
        self.embargoed_bytes = 0;
        let mut kept = BTreeMap::new();
        self.segments.retain(|&start, &mut (size, offset)| {
            let is_empty = self.free.take_whole(start, size);
            if is_empty {
                // SAFETY: no block is left in it.
                unsafe { unmap_segment(start, size) };
            } else {
                kept.insert(offset, size);
            }
            !is_empty
        });
        (self.gaps, self.file_size) = Default::default();
        for (offset, size) in kept {
            self.gaps.give(self.file_size, offset - self.file_size);
            self.file_size = offset + size;
        }
        before != (0, self.segments.len())
    }
}

/// After `mlockall`, the kernel would give every page of an accessible new mapping a frame.
///
/// # Safety
/// The range is reserved, and nothing refers to it.
unsafe fn map_segment(start: u64, size: u64, file: BorrowedFd, offset: u64) -> io::Result<()> {
    // SAFETY: the caller's contract.
    unsafe {
        map_file(start, size, ProtFlags::empty(), file, offset)?;
        unlock(start, size);
        Ok(mprotect(start as _, size as usize, MprotectFlags::READ | MprotectFlags::WRITE)?)
    }
}

/// # Safety
/// Nothing refers to the segment.
unsafe fn unmap_segment(start: u64, size: u64) {
    // SAFETY: the caller's contract.
    let _ = unsafe { munmap(start as _, (size + PAGE) as usize) };
}
