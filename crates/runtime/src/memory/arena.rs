//! The host memory behind most allocations: one sparse file, mapped in segments. A page costs
//! nothing until it is touched.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use parking_lot::Mutex;
use zemock_os::mapping::{self, Extent, PAGE, READ_WRITE};
use zemock_os::{CheckedFd, FileLimit, sparse, valgrind};

use super::ranges::FreeRanges;

/// Addresses after each block that belong to nothing, so that running off its end is a fault.
const RED_ZONE: u64 = 64 << 10;
/// Below the size at which valgrind warns of a large range.
const SEGMENT: u64 = 128 << 20;
/// Clearing a block of up to this size is quicker than giving back its pages and faulting them in.
const SMALL: u64 = 256 << 10;
/// A freed small block waits for this many others, so that a stale pointer is not valid at once.
const SMALL_DELAY: usize = 64;
/// Clearing is quicker for a larger block too, if it has all its pages. This many bytes are kept.
const LARGE_CACHE: u64 = 256 << 20;
/// Of addresses in quarantine, which a program that frees huge blocks would otherwise run out of.
const MAX_QUARANTINED: u64 = 1 << 40;

/// Intel's driver recycles allocations of up to this size. We keep that many bytes of them in all,
/// and so many blocks.
const MAX_RECYCLED: u64 = 256 << 20;
const MAX_RECYCLED_BLOCKS: usize = 1024;

/// An address and a size.
type Range = (u64, u64);

pub type CardIndex = usize;

pub struct Arena {
    /// The addresses of this many freed blocks stay out of use. No block is then cached.
    quarantine: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    file: Option<Arc<CheckedFd>>,
    /// Where the last segment ends in the file, and the gaps before that.
    file_size: u64,
    gaps: FreeRanges,
    /// Size and file offset, by address.
    segments: BTreeMap<u64, (u64, u64)>,
    /// Where a segment is mapped once more, by its address.
    second_mappings: BTreeMap<u64, u64>,
    /// All zero, and holding no pages.
    free: FreeRanges,
    /// Freed blocks that still hold their pages, oldest first.
    small_cache: VecDeque<Range>,
    large_cache: VecDeque<Range>,
    /// Freed blocks that go to the next allocation on their card as they are, oldest first.
    recycled: VecDeque<(CardIndex, Range)>,
    recycled_bytes: u64,
    /// Freed blocks that hold no pages, with their red zones.
    quarantined: VecDeque<Range>,
    quarantined_bytes: u64,
}

impl Arena {
    pub fn new(quarantine: usize) -> Self {
        Self { quarantine, state: Mutex::default() }
    }

    /// The address of `size` zeroed bytes. Both numbers are multiples of the page size.
    pub fn take(&self, size: u64, alignment: u64) -> io::Result<u64> {
        let mut state = self.state.lock();
        if let Some(start) = state.take_cached(size, alignment) {
            drop(state);
            valgrind::make_defined(start, size);
            // SAFETY: the range is mapped, and is now ours alone.
            unsafe { (start as *mut u8).write_bytes(0, size as usize) };
            return Ok(start);
        }
        loop {
            if let Some(start) = state.free.take(size + RED_ZONE, alignment) {
                valgrind::make_defined(start, size);
                return Ok(start);
            }
            if let Err(why) = state.grow(size + RED_ZONE + alignment)
                && !state.shrink()
            {
                return Err(why);
            }
        }
    }

    /// Takes back a block that nothing in this process refers to any more.
    pub fn give(&self, start: u64, size: u64) {
        valgrind::make_no_access(start, size);
        let is_worth_caching = (SMALL + 1..=LARGE_CACHE / 2).contains(&size)
            && self.extent(start).is_some_and(|extent| sparse::has_no_holes(&extent, size));
        let mut state = self.state.lock();
        let mut evicted = Vec::new();
        if self.quarantine > 0 {
            evicted.push((start, size));
        } else if size <= SMALL {
            state.small_cache.push_back((start, size));
            let excess = state.small_cache.len().saturating_sub(2 * SMALL_DELAY);
            evicted.extend(state.small_cache.drain(..excess));
        } else if is_worth_caching {
            state.large_cache.push_back((start, size));
            while state.large_cache.iter().map(|(_, size)| size).sum::<u64>() > LARGE_CACHE {
                evicted.extend(state.large_cache.pop_front());
            }
        } else {
            evicted.push((start, size));
        }
        drop(state);
        for (start, size) in evicted {
            // SAFETY: nothing refers to the range any more.
            if unsafe { drop_pages(start, size) } {
                self.state.lock().release(start, size + RED_ZONE, self.quarantine);
            }
        }
    }

    /// The smallest block that the card has recycled and that fits, with its old bytes. As in Intel's
    /// driver, a large one is not spent on less than half its size.
    pub fn take_recycled(&self, card: CardIndex, size: u64, alignment: u64) -> Option<Range> {
        let mut state = self.state.lock();
        let fits = |&(_, &(owner, (start, length))): &(_, &(_, Range))| {
            owner == card
                && start % alignment == 0
                && (size..=SMALL.max(2 * size)).contains(&length)
        };
        let newest_first = state.recycled.iter().enumerate().rev();
        let (index, _) = newest_first.filter(fits).min_by_key(|(_, (_, (_, length)))| *length)?;
        let (_, (start, length)) = state.recycled.remove(index)?;
        state.recycled_bytes -= length;
        valgrind::make_defined(start, length);
        Some((start, length))
    }

    /// As [`Arena::give`], for a card whose driver hands freed memory out again without clearing it.
    pub fn recycle(&self, card: CardIndex, start: u64, size: u64) {
        if self.quarantine > 0 || size > MAX_RECYCLED {
            return self.give(start, size);
        }
        valgrind::make_no_access(start, size);
        let (mut state, mut evicted) = (self.state.lock(), Vec::new());
        state.recycled.push_back((card, (start, size)));
        state.recycled_bytes += size;
        while (state.recycled_bytes > MAX_RECYCLED || state.recycled.len() > MAX_RECYCLED_BLOCKS)
            && let Some((_, oldest)) = state.recycled.pop_front()
        {
            state.recycled_bytes -= oldest.1;
            evicted.push(oldest);
        }
        drop(state);
        evicted.into_iter().for_each(|(start, size)| self.give(start, size));
    }

    /// Gives back the pages that freed blocks keep for speed. Says whether there were any.
    pub fn drop_caches(&self) -> bool {
        self.state.lock().drop_caches()
    }

    /// Where an address is in the file, whether it is allocated or not.
    pub fn extent(&self, address: u64) -> Option<Extent> {
        let state = self.state.lock();
        let (start, (size, offset)) = state.segments.range(..=address).next_back()?;
        let file = state.file.as_ref().filter(|_| address - start < *size)?;
        Some(Extent { file: file.clone(), offset: offset + (address - start) })
    }

    /// Another address of the same byte. A whole segment is mapped again, since a process may have
    /// more blocks than mappings. Valgrind would take that for other memory.
    pub fn second_address(&self, address: u64) -> Option<u64> {
        let mut state = (!valgrind::is_running()).then(|| self.state.lock())?;
        let (&start, &(size, offset)) = state.segments.range(..=address).next_back()?;
        if !state.second_mappings.contains_key(&start) {
            let extent = Extent { file: state.file.clone()?, offset };
            let second = mapping::reserve(None, size + PAGE, PAGE).ok()?;
            // SAFETY: the range was just reserved.
            unsafe {
                let mapped = extent.map_unlocked(second, size, READ_WRITE);
                mapped.inspect_err(|_| unmap_segment(second, size)).ok()?;
            }
            state.second_mappings.insert(start, second);
        }
        Some(state.second_mappings[&start] + (address - start))
    }

    /// At exit, valgrind reads all memory in search of pointers, which would give every page a frame.
    pub fn hide_untouched_from_valgrind(&self) {
        let segments =
            if valgrind::is_running() { self.state.lock().segments.clone() } else { return };
        for (start, (size, _)) in segments {
            let (Some(extent), mut next) = (self.extent(start), 0) else { continue };
            while let Some(data) =
                sparse::next_data(&extent, next..size).ok().filter(|_| next < size)
            {
                valgrind::make_no_access(start + next, data.start - next);
                next = data.end;
            }
        }
    }
}

/// Says whether that worked, and so whether the range is zero again.
///
/// # Safety
/// Nothing refers to the range.
unsafe fn drop_pages(start: u64, size: u64) -> bool {
    // SAFETY: the caller's contract.
    let attempt = || unsafe { mapping::drop_pages(start, size) }.is_ok();
    // After `mlockall`, even device memory is locked.
    attempt() || {
        mapping::unlock(start, size);
        attempt()
    }
}

impl State {
    /// Frees a range, once `quarantine` others have come after it.
    fn release(&mut self, start: u64, size: u64, quarantine: usize) {
        self.quarantined.push_back((start, size));
        self.quarantined_bytes += size;
        while (self.quarantined.len() > quarantine || self.quarantined_bytes > MAX_QUARANTINED)
            && let Some((start, size)) = self.quarantined.pop_front()
        {
            self.quarantined_bytes -= size;
            self.free.give(start, size);
        }
    }

    fn take_cached(&mut self, size: u64, alignment: u64) -> Option<u64> {
        let (cache, delay) = if size <= SMALL {
            (&mut self.small_cache, SMALL_DELAY)
        } else {
            (&mut self.large_cache, 0)
        };
        let mut usable = cache.iter().take(cache.len().saturating_sub(delay));
        let index = usable.position(|&(start, length)| length == size && start % alignment == 0)?;
        cache.remove(index).map(|(start, _)| start)
    }

    /// Maps one more segment.
    fn grow(&mut self, at_least: u64) -> io::Result<()> {
        let file = match &self.file {
            Some(file) => file.clone(),
            None => self
                .file
                .insert(CheckedFd::new(zemock_os::memfd::create("zemock-memory")?)?.into())
                .clone(),
        };
        let file = file.get()?;
        // Under a limit, one small block must not hold on to much of what there is.
        let file_limit = FileLimit::get().0;
        let share = mapping::address_limit().unwrap_or(u64::MAX).min(file_limit) / 64;
        let step = share.next_power_of_two().clamp(PAGE, SEGMENT);
        let room = file_limit.saturating_sub(self.file_size) / PAGE * PAGE;
        let size = at_least.next_multiple_of(step).min(room).max(at_least);
        // The page left over keeps the next segment from touching this one, so no block spans two.
        let start = mapping::reserve(None, size + PAGE, PAGE)?;
        let offset = self.find_room(file, size).and_then(|offset| {
            // SAFETY: the range was just reserved.
            unsafe { mapping::map_unlocked(start, size, READ_WRITE, file, offset) }.map(|()| offset)
        });
        // SAFETY: as above.
        let offset = offset.inspect_err(|_| unsafe { unmap_segment(start, size) })?;
        valgrind::make_no_access(start, size);
        self.segments.insert(start, (size, offset));
        self.free.give(start, size);
        Ok(())
    }

    /// The offset of `size` unused bytes in the file.
    fn find_room(&mut self, file: BorrowedFd, size: u64) -> io::Result<u64> {
        if let Some(offset) = self.gaps.take(size, PAGE) {
            return Ok(offset);
        }
        mapping::grow_file(file, self.file_size + size)?;
        self.file_size += size;
        Ok(self.file_size - size)
    }

    fn drop_caches(&mut self) -> bool {
        self.large_cache.extend(self.recycled.drain(..).map(|(_, range)| range));
        self.recycled_bytes = 0;
        let had_any = !self.small_cache.is_empty() || !self.large_cache.is_empty();
        for (start, size) in self.small_cache.drain(..).chain(self.large_cache.drain(..)) {
            // SAFETY: these blocks have been given back.
            if unsafe { drop_pages(start, size) } {
                self.free.give(start, size + RED_ZONE);
            }
        }
        had_any
    }

    /// At a limit, gives up the caches, the quarantine and the empty segments. Says whether there
    /// were any.
    fn shrink(&mut self) -> bool {
        let (had_blocks, segments) =
            (self.drop_caches() | !self.quarantined.is_empty(), self.segments.len());
        self.quarantined.drain(..).for_each(|(start, size)| self.free.give(start, size));
        self.quarantined_bytes = 0;
        let mut size_by_offset = BTreeMap::new();
        self.segments.retain(|&start, &mut (size, offset)| {
            let is_empty = self.free.take_whole(start, size);
            if is_empty {
                for start in self.second_mappings.remove(&start).into_iter().chain([start]) {
                    // SAFETY: no block is left in it.
                    unsafe { unmap_segment(start, size) };
                }
            } else {
                size_by_offset.insert(offset, size);
            }
            !is_empty
        });
        (self.gaps, self.file_size) = Default::default();
        for (offset, size) in size_by_offset {
            self.gaps.give(self.file_size, offset - self.file_size);
            self.file_size = offset + size;
        }
        had_blocks || self.segments.len() < segments
    }
}

impl Drop for State {
    fn drop(&mut self) {
        for (&start, &(size, _)) in &self.segments {
            for start in self.second_mappings.remove(&start).into_iter().chain([start]) {
                // SAFETY: each block keeps its arena alive, so none is left.
                unsafe { unmap_segment(start, size) };
            }
        }
    }
}

/// # Safety
/// Nothing refers to the segment.
unsafe fn unmap_segment(start: u64, size: u64) {
    // SAFETY: the caller's contract.
    let _ = unsafe { mapping::unmap(start, size + PAGE) };
}
