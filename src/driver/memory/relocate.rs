//! Moves live memory from one file to another, at the same addresses and with no write lost.
//!
//! Commands are paused between their time slices. The application's threads cannot be, so the
//! pages are read-only during the move, and a thread that writes one waits in a fault handler.

use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use rustix::fs::{FallocateFlags, SeekFrom, fallocate, seek};
use rustix::io::Errno;
use rustix::mm::{MprotectFlags, ProtFlags, mprotect};
use rustix::thread::futex;
use zemock_node::FileLimit;
use zemock_os::page_fault::{self, Disposition, PageFault};

use super::block::Access;
use super::mapping::Extent;
use crate::driver::process;

/// The old pages are given back after each chunk, so a move needs no more memory than this.
const CHUNK: u64 = 16 << 20;

/// Commands hold this for reading while they touch memory. It comes before every other lock here.
static COMMANDS: RwLock<()> = RwLock::new(());
/// Counts the starts and ends of moves, so it is odd during one.
static GENERATION: AtomicU32 = AtomicU32::new(0);

/// No memory moves while the result lives.
pub fn pin() -> RwLockReadGuard<'static, ()> {
    COMMANDS.read()
}

/// Shows that no command is running, and that any other writer will wait.
pub struct Paused {
    _commands: RwLockWriteGuard<'static, ()>,
}

impl Paused {
    pub fn new(access: Access) -> io::Result<Self> {
        if access == Access::HostToo {
            page_fault::intercept(wait_for_the_move)?;
        }
        Ok(Self { _commands: COMMANDS.write() })
    }
}

fn wait_for_the_move(fault: &PageFault) -> Disposition {
    // In a forked child, a move that was under way never ends.
    while fault.is_write && !process::is_forked() {
        let generation = GENERATION.load(SeqCst);
        if generation % 2 == 1 {
            let _ = futex::wait(&GENERATION, futex::Flags::PRIVATE, generation, None);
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
    pub rights: ProtFlags,
}

/// After a failure, the block is still in `from`.
///
/// # Safety
/// `whole` and `aliases` are all the mappings of a block at `from`, and `to` is unused and zero.
pub unsafe fn relocate(
    whole: View,
    aliases: &[View],
    from: &Extent,
    to: &Extent,
    _: &Paused,
) -> io::Result<()> {
    FileLimit::get().allow(to.offset + whole.size)?;
    let views = Views { whole, aliases };
    // A handler on this thread that wrote to the block would wait for ever.
    page_fault::without_async_signals(|| {
        GENERATION.fetch_add(1, SeqCst);
        let mut moved = 0;
        let result = views.transfer(whole.size, from, to, &mut moved);
        if result.is_err() {
            let _ = views.transfer(moved, to, from, &mut 0);
            let _ = views.protect(whole.size, ProtFlags::all());
        }
        GENERATION.fetch_add(1, SeqCst);
        let _ = futex::wake(&GENERATION, futex::Flags::PRIVATE, i32::MAX as u32);
        result
    })
}

struct Views<'a> {
    whole: View,
    aliases: &'a [View],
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

    /// Leaves the first `size` bytes with those of their rights that `mask` has.
    fn protect(&self, size: u64, mask: ProtFlags) -> io::Result<()> {
        self.of(0..size).try_for_each(|view| {
            let rights = MprotectFlags::from_bits_retain((view.rights & mask).bits());
            // SAFETY: the range is ours, and a thread that faults on it waits for the move.
            Ok(unsafe { mprotect(view.address as _, view.size as usize, rights) }?)
        })
    }

    /// Moves the first `size` bytes, and counts in `moved` how many have been.
    fn transfer(&self, size: u64, from: &Extent, to: &Extent, moved: &mut u64) -> io::Result<()> {
        let (source, destination) = (from.file.get()?, to.file.get()?);
        self.protect(size, ProtFlags::READ)?;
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
            for View { address, offset, size, rights } in self.of(*moved..end) {
                // SAFETY: the range is ours, and the file now has its values.
                unsafe { to.advanced(offset).map(address, size, rights) }?;
            }
            let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            let start = std::mem::replace(moved, end);
            fallocate(source, punch, from.offset + start, end - start)?;
        }
        Ok(())
    }
}

/// The first run of touched pages within a range of a block, or the range's empty end.
fn next_data(block: &Extent, within: Range<u64>) -> io::Result<Range<u64>> {
    let (file, end) = (block.file.get()?, block.offset + within.end);
    let start = match seek(file, SeekFrom::Data(block.offset + within.start)) {
        Err(Errno::NXIO) => end,
        start => start?.min(end),
    };
    let hole = if start < end { seek(file, SeekFrom::Hole(start))?.min(end) } else { end };
    Ok(start - block.offset..hole - block.offset)
}
