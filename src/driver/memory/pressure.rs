//! Fails work that would exhaust the host's memory, before the kernel kills the process for it.
//!
//! A card may have far more memory than its host, which costs nothing until it is touched. What a
//! fill or a copy will touch is known when it is submitted. For kernels, and for work that fits
//! only by itself, the host's headroom is watched between time slices.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use zemock_node::HostTime;
use zemock_os::host_memory::{Headroom, resident_shared};
use zemock_report::bytes_text;

use super::arena;
use crate::error::Result;

/// Smaller commands are only watched.
const WORTH_PREDICTING: u64 = 16 << 20;
/// Bytes that one thread can fault in during a nanosecond, at most.
const FAULT_RATE: u64 = 4;
/// What is kept free: this much, and what each thread may touch in a time slice.
const RESERVE: u64 = 16 << 20;
const RESERVE_PER_THREAD: u64 = 4 << 20;
/// Nanoseconds. The first look is late, so that a short program never pays for one.
const FIRST_LOOK: u64 = 2_000_000;
const LONGEST_GAP: u64 = 500_000_000;

/// The time of the next look, or 0 before any work.
static NEXT_LOOK: AtomicU64 = AtomicU64::new(0);
/// What the last look found.
static AVAILABLE: AtomicU64 = AtomicU64::new(0);
static RESIDENT: AtomicU64 = AtomicU64::new(0);

/// Reads as "the host has 1.0 GiB of 8.0 GiB left".
struct Left(Headroom);

impl fmt::Display for Left {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Headroom { available, total, is_cgroup } = self.0;
        let owner = if is_cgroup { "the process's cgroup" } else { "the host" };
        write!(out, "{owner} has {} of {} left", bytes_text(available), bytes_text(total))
    }
}

/// If the host has less than `wanted`, what it has, once freed blocks have given theirs back.
fn shortage(wanted: u64) -> Option<Headroom> {
    let measure = || Headroom::measure().inspect(|now| AVAILABLE.store(now.available, Relaxed));
    let is_short = |now: &Headroom| now.available < wanted;
    let first = measure().filter(is_short)?;
    if arena::drop_cached_pages() { measure().filter(is_short) } else { Some(first) }
}

/// Whether memory can be spent on something that is not needed.
pub fn is_plentiful(bytes: u64) -> bool {
    const PLENTY: u64 = 512 << 20;
    let debit = |available: u64| available.checked_sub(2 * bytes).filter(|&left| left > PLENTY);
    AVAILABLE.fetch_update(Relaxed, Relaxed, debit).is_ok() || shortage(bytes + PLENTY).is_none()
}

/// Refuses a command that writes `size` bytes, if the host cannot back them. `growth` gives the
/// bytes that each part of the command would make resident.
pub fn admit(what: &str, size: u64, mut growth: impl Iterator<Item = u64>) -> Result<()> {
    if size < WORTH_PREDICTING || size < AVAILABLE.load(Relaxed) / 4 {
        return Ok(());
    }
    let Some(headroom) = shortage(size + RESERVE) else { return Ok(()) };
    let room = headroom.available.saturating_sub(RESERVE);
    ensure!(
        growth.try_fold(room, u64::checked_sub).is_some(),
        OutOfHostMemory,
        "{what} of {} needs host memory for each page that it touches first, and {}",
        bytes_text(size),
        Left(headroom)
    );
    Ok(())
}

/// Called between time slices of up to `threads` at once. An error says why work must not go on.
#[inline]
pub fn watch(now: HostTime, threads: u64) -> std::result::Result<(), String> {
    let due = NEXT_LOOK.load(Relaxed);
    if now.0 < due { Ok(()) } else { look(now, due == 0, threads) }
}

#[cold]
fn look(now: HostTime, is_first: bool, threads: u64) -> std::result::Result<(), String> {
    NEXT_LOOK.store(now.0 + FIRST_LOOK, Relaxed);
    if is_first {
        return Ok(());
    }
    let reserve = RESERVE + threads * RESERVE_PER_THREAD;
    let short = shortage(reserve);
    let spare = AVAILABLE.load(Relaxed).saturating_sub(reserve);
    NEXT_LOOK.store(
        now.0 + (spare / (FAULT_RATE * threads)).clamp(FIRST_LOOK / 4, LONGEST_GAP),
        Relaxed,
    );
    let resident = resident_shared().unwrap_or(0);
    // Work that touches nothing new is not to blame, and may well finish.
    let has_grown = resident > RESIDENT.swap(resident, Relaxed);
    match short.filter(|_| has_grown) {
        Some(headroom) => Err(format!(
            "the program has touched {} of its allocations, each byte of which needs host memory, \
             and {}",
            bytes_text(resident),
            Left(headroom)
        )),
        None => Ok(()),
    }
}
