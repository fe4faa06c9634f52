//! Moves live memory from one file to another, at the same addresses and with no write lost.
//!
//! Other threads cannot be stopped, so the pages are read-only during the move, and a thread that
//! writes one waits in a fault handler. A caller that knows that there is no such thread need not
//! install the handler.

use std::io;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use rustix::fs::{FallocateFlags, fallocate};

use crate::FileLimit;
use crate::futex::{self, Scope};
use crate::mapping::{Extent, Protection, protect};
use crate::page_fault::{self, Disposition, PageFault};
use crate::signal;
use crate::sparse::next_data;

/// The old pages are given back after each chunk, so a move needs no more memory than this.
const CHUNK: u64 = 16 << 20;

/// Held during a move.
static MOVING: Mutex<()> = Mutex::new(());
/// Counts the starts and ends of moves, so it is odd during one.
static GENERATION: AtomicU32 = AtomicU32::new(0);
/// The process that moved last. In a forked child, a move that was under way never ends.
static MOVER: AtomicU32 = AtomicU32::new(0);

/// Makes threads that write to memory while it moves wait for the end of the move.
pub fn block_writers_during_moves() -> io::Result<()> {
    page_fault::intercept(wait_for_the_move)
}

fn wait_for_the_move(fault: &PageFault) -> Disposition {
    while fault.is_write && MOVER.load(SeqCst) == std::process::id() {
        let generation = GENERATION.load(SeqCst);
        if generation % 2 == 1 {
            futex::wait(&GENERATION, Scope::Process, generation, None);
        } else if page_fault::is_writable(fault.address) {
            return Disposition::Retry;
        } else if GENERATION.load(SeqCst) == generation {
            break;
        }
    }
    Disposition::PassOn
}

/// A mapping of `size` bytes from `offset` in a block.
#[derive(Clone, Copy)]
pub struct View {
    pub address: u64,
    pub offset: u64,
    pub size: u64,
    pub protection: Protection,
}

/// Whether other threads may touch a block while it moves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Users {
    Paused,
    /// Then [`block_writers_during_moves`] has been called.
    Running,
}

/// After a failure, the block is still in `from`.
///
/// # Safety
/// `whole` and `aliases` are all the mappings of a block at `from`, and `to` is unused and zero.
/// `users` is true.
pub unsafe fn relocate(
    whole: View,
    aliases: &[View],
    from: &Extent,
    to: &Extent,
    users: Users,
) -> io::Result<()> {
    FileLimit::get().check(to.offset + whole.size)?;
    let views = Views { whole, aliases, users };
    let _moving = MOVING.lock();
    MOVER.store(std::process::id(), SeqCst);
    // A handler on this thread that wrote to the block would wait for ever.
    signal::without_async_signals(|| {
        GENERATION.fetch_add(1, SeqCst);
        let mut moved = 0;
        let result = views.transfer(whole.size, from, to, &mut moved);
        if result.is_err() {
            let _ = views.transfer(moved, to, from, &mut 0);
            let _ = views.protect(whole.size, Protection::all());
        }
        GENERATION.fetch_add(1, SeqCst);
        futex::wake_all(&GENERATION, Scope::Process);
        result
    })
}

struct Views<'a> {
    whole: View,
    aliases: &'a [View],
    users: Users,
}

impl Views<'_> {
    /// The part of each view that shows `range` of the block.
    fn of(&self, range: Range<u64>) -> impl Iterator<Item = View> {
        self.aliases.iter().chain([&self.whole]).filter_map(move |view| {
            let (offset, end) =
                (range.start.max(view.offset), range.end.min(view.offset + view.size));
            let address = view.address + (offset - view.offset);
            (offset < end).then(|| View { address, offset, size: end - offset, ..*view })
        })
    }

    /// Leaves the first `size` bytes with those of their permissions that `mask` has.
    fn protect(&self, size: u64, mask: Protection) -> io::Result<()> {
        self.of(0..size).try_for_each(|view| {
            // SAFETY: the range is ours, and a thread that faults on it waits for the move.
            unsafe { protect(view.address, view.size, view.protection & mask) }
        })
    }

    /// Moves the first `size` bytes, and counts in `moved` how many have been.
    fn transfer(&self, size: u64, from: &Extent, to: &Extent, moved: &mut u64) -> io::Result<()> {
        let (source, destination) = (from.file.get()?, to.file.get()?);
        self.protect(size, Protection::READ)?;
        let mut data = next_data(from, 0..size)?;
        while *moved < size {
            // A chunk starts with its first data, so untouched memory costs nothing.
            let end = size.min(data.start + CHUNK);
            while data.start < end {
                let length = (data.end.min(end) - data.start) as usize;
                let start = (self.whole.address + data.start) as *const u8;
                // SAFETY: the bytes are mapped, and read-only for now.
                let bytes = unsafe { std::slice::from_raw_parts(start, length) };
                data.start +=
                    rustix::io::pwrite(destination, bytes, to.offset + data.start)? as u64;
                if data.is_empty() {
                    data = next_data(from, data.end..size)?;
                }
            }
            for View { address, offset, size, protection } in self.of(*moved..end) {
                // SAFETY: the range is ours, and the file now has its values.
                unsafe {
                    match self.users {
                        Users::Paused => {
                            to.advanced(offset).map_unlocked(address, size, protection)
                        }
                        Users::Running => to.advanced(offset).map(address, size, protection),
                    }
                }?;
            }
            let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            let start = std::mem::replace(moved, end);
            fallocate(source, punch, from.offset + start, end - start)?;
        }
        Ok(())
    }
}
