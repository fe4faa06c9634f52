//! Fails work that would exhaust the host's memory, before the kernel kills the process for it.
//!
//! A card may have far more memory than its host, which costs nothing until it is touched. What a
//! fill or a copy will touch is known when it is submitted. For kernels, and for work that fits
//! only by itself, the host's headroom is watched between time slices.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use zemock_node::HostTime;
use zemock_os::host_memory::{Headroom, resident_shared};
use zemock_report::bytes_text;

use super::arena::Arena;
use crate::error::Result;

/// Smaller commands are only watched.
const WORTH_PREDICTING: u64 = 16 << 20;
/// Bytes that one thread can fault in during a nanosecond, at most.
const FAULT_RATE: u64 = 4;
/// What is kept free: this much, and what each thread may touch in a time slice.
const RESERVE: u64 = 16 << 20;
const RESERVE_PER_THREAD: u64 = 4 << 20;
/// Nanoseconds before the first measurement, so that a short program never pays for one.
const FIRST_DELAY: u64 = 2_000_000;
/// Nanoseconds between measurements.
const SHORTEST_INTERVAL: u64 = 500_000;
const LONGEST_INTERVAL: u64 = 500_000_000;

pub struct Pressure {
    arena: Arc<Arena>,
    /// When to measure next, or 0 before any work.
    due: AtomicU64,
    /// The last measurements, in bytes.
    available: AtomicU64,
    resident: AtomicU64,
}

impl Pressure {
    pub(super) fn new(arena: Arc<Arena>) -> Self {
        Self { arena, due: 0.into(), available: 0.into(), resident: 0.into() }
    }

    /// If the host has less than `wanted`, what it has, once freed blocks have given theirs back.
    fn shortage(&self, wanted: u64) -> Option<Headroom> {
        let measure =
            || Headroom::measure().inspect(|now| self.available.store(now.available, Relaxed));
        let is_short = |now: &Headroom| now.available < wanted;
        let first = measure().filter(is_short)?;
        if self.arena.drop_caches() { measure().filter(is_short) } else { Some(first) }
    }

    /// Whether memory can be spent on something that is not needed.
    pub(super) fn can_spare(&self, bytes: u64) -> bool {
        const PLENTY: u64 = 512 << 20;
        let debit = |available: u64| available.checked_sub(2 * bytes).filter(|&left| left > PLENTY);
        self.available.fetch_update(Relaxed, Relaxed, debit).is_ok()
            || self.shortage(bytes + PLENTY).is_none()
    }

    /// Refuses a command that writes `size` bytes, if the host cannot back them. `growth` gives the
    /// bytes that each part of the command would make resident.
    pub fn admit(
        &self,
        what: &str,
        size: u64,
        mut growth: impl Iterator<Item = u64>,
    ) -> Result<()> {
        if size < WORTH_PREDICTING || size < self.available.load(Relaxed) / 4 {
            return Ok(());
        }
        let Some(headroom) = self.shortage(size + RESERVE) else { return Ok(()) };
        let room = headroom.available.saturating_sub(RESERVE);
        ensure!(
            growth.try_fold(room, u64::checked_sub).is_some(),
            OutOfHostMemory,
            "{what} of {} needs host memory for each page that it touches first, and {}",
            bytes_text(size),
            describe(headroom)
        );
        Ok(())
    }

    /// Called between time slices, of which up to `threads` run at once. An error says why work
    /// must not go on.
    #[inline]
    pub fn watch(&self, now: HostTime, threads: u64) -> std::result::Result<(), String> {
        let due = self.due.load(Relaxed);
        if now.0 < due { Ok(()) } else { self.measure(now, due == 0, threads) }
    }

    #[cold]
    fn measure(
        &self,
        now: HostTime,
        is_first: bool,
        threads: u64,
    ) -> std::result::Result<(), String> {
        self.due.store(now.0 + FIRST_DELAY, Relaxed);
        if is_first {
            return Ok(());
        }
        let reserve = RESERVE + threads * RESERVE_PER_THREAD;
        let shortage = self.shortage(reserve);
        let time_to_exhaust =
            self.available.load(Relaxed).saturating_sub(reserve) / (FAULT_RATE * threads);
        self.due.store(now.0 + time_to_exhaust.clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL), Relaxed);
        let resident = resident_shared().unwrap_or(0);
        // Work that touches nothing new is not to blame, and may well finish.
        let has_grown = resident > self.resident.swap(resident, Relaxed);
        match shortage.filter(|_| has_grown) {
            Some(headroom) => Err(format!(
                "the program has touched {} of its allocations, each byte of which needs host \
                 memory, and {}",
                bytes_text(resident),
                describe(headroom)
            )),
            None => Ok(()),
        }
    }
}

fn describe(Headroom { available, total, is_cgroup }: Headroom) -> String {
    let owner = if is_cgroup { "the process's cgroup" } else { "the host" };
    format!("{owner} has {} of {} left", bytes_text(available), bytes_text(total))
}
