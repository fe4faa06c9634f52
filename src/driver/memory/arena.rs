//! The host memory behind every allocation: one sparse file, mapped in segments that are never
//! unmapped. A page costs nothing until it is touched.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::os::fd::OwnedFd;
use std::ptr::null_mut;

use once_cell::sync::Lazy;
use parking_lot::Mutex;
use rustix::fs::{MemfdFlags, ftruncate, memfd_create};
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap};
use rustix::process::{Resource, getrlimit};

use super::ranges::FreeRanges;

pub const PAGE: u64 = 4096;
/// Addresses after each block that belong to nothing, so that running off its end is a fault.
const RED_ZONE: u64 = 64 << 10;
const SEGMENT: u64 = 256 << 20;
/// Clearing a block of up to this size is quicker than giving back its pages and faulting them in.
const SMALL: u64 = 256 << 10;
/// Freed small blocks wait their turn, so that a stale pointer does not at once look valid again.
const QUARANTINE: usize = 64;

static ARENA: Lazy<Mutex<Arena>> = Lazy::new(Mutex::default);

#[derive(Default)]
struct Arena {
    file: Option<OwnedFd>,
    file_size: u64,
    /// Size by address.
    segments: BTreeMap<u64, u64>,
    /// All zero, and holding no pages.
    free: FreeRanges,
    /// Address and size of small blocks that still hold their pages, oldest first.
    recent: VecDeque<(u64, u64)>,
}

/// Whole pages of host memory, zero at first.
pub struct Block {
    start: u64,
    size: u64,
}

impl Block {
    /// `alignment` is a power of two, and neither number is above 2^47.
    pub fn new(size: u64, alignment: u64) -> io::Result<Self> {
        let (size, alignment) = (size.next_multiple_of(PAGE), alignment.max(PAGE));
        let mut arena = ARENA.lock();
        if let Some(start) = arena.reuse(size, alignment) {
            drop(arena);
            // SAFETY: the range is mapped, and is now ours alone.
            unsafe { (start as *mut u8).write_bytes(0, size as usize) };
            return Ok(Self { start, size });
        }
        loop {
            match arena.free.take(size + RED_ZONE, alignment) {
                Some(start) => return Ok(Self { start, size }),
                None => arena.grow(size + RED_ZONE + alignment)?,
            }
        }
    }

    pub fn start(&self) -> *mut u8 {
        self.start as *mut u8
    }

    pub fn size(&self) -> u64 {
        self.size
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let mut evicted = Some((self.start, self.size));
        if self.size <= SMALL {
            let recent = &mut ARENA.lock().recent;
            recent.push_back((self.start, self.size));
            evicted = if recent.len() > 2 * QUARANTINE { recent.pop_front() } else { None };
        }
        let Some((start, size)) = evicted else { return };
        // SAFETY: nothing refers to the range any more.
        if unsafe { madvise(start as _, size as usize, Advice::LinuxRemove) }.is_ok() {
            ARENA.lock().free.give(start, size + RED_ZONE);
        }
    }
}

/// Whether `address` is in the arena, allocated or not.
pub fn contains(address: u64) -> bool {
    let arena = ARENA.lock();
    arena
        .segments
        .range(..=address)
        .next_back()
        .is_some_and(|(start, size)| address - start < *size)
}

impl Arena {
    fn reuse(&mut self, size: u64, alignment: u64) -> Option<u64> {
        let mut rested = self.recent.iter().take(self.recent.len().saturating_sub(QUARANTINE));
        let index = rested.position(|&(start, length)| length == size && start % alignment == 0)?;
        self.recent.remove(index).map(|(start, _)| start)
    }

    fn grow(&mut self, at_least: u64) -> io::Result<()> {
        // Growing a file past this limit raises SIGXFSZ, which would kill the application.
        let limit = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
        let room = limit.saturating_sub(self.file_size) / PAGE * PAGE;
        if room < at_least {
            return Err(io::Error::other(format!(
                "the file size limit (ulimit -f) is {limit} bytes"
            )));
        }
        let size = at_least.next_multiple_of(SEGMENT).min(room);
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(memfd_create("zemock-memory", MemfdFlags::CLOEXEC)?),
        };
        ftruncate(file, self.file_size + size)?;
        let (access, flags) =
            (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED | MapFlags::NORESERVE);
        // SAFETY: the kernel picks the address, so no mapping is disturbed.
        let start =
            unsafe { mmap(null_mut(), size as usize, access, flags, file, self.file_size) }?;
        // SAFETY: only advice. Without it a core dump writes out every untouched page.
        unsafe { madvise(start, size as usize, Advice::LinuxDontDump) }?;
        self.file_size += size;
        self.segments.insert(start as u64, size);
        self.free.give(start as u64, size);
        Ok(())
    }
}
