//! How one of the application's threads waits for a signal.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::pool::spin_until;
use super::signal::{SyncPoint, Wait};
use super::{Scheduler, Stream};
use crate::error::{Error, Result};
use crate::observer::PendingWait;

/// A sleep ends this much later than asked on a busy host, so the last of a timeout is spun away.
const OVERSLEEP: Duration = Duration::from_micros(250);
/// Running a job can overshoot a deadline by a time slice, which only a long wait can afford.
const LONG_WAIT: Duration = Duration::from_millis(500);
/// A waiting thread looks this often at whether its wait can still end.
const LONGEST_SLEEP: Duration = Duration::from_millis(100);
/// Work stands still if so many looks in a row find none under way. One look can miss a hand-over
/// between streams.
const STILL_LOOKS: u32 = 4;
const LOOK_INTERVAL: Duration = Duration::from_millis(5);

/// Nanoseconds, as the API gives them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Timeout(pub u64);

impl Timeout {
    pub const POLL: Self = Self(0);
    pub const FOREVER: Self = Self(u64::MAX);
}

impl Scheduler {
    /// Blocks the calling thread, which meanwhile does some of the work if there is time.
    pub(crate) fn wait(&self, point: SyncPoint, timeout: Timeout) -> Result<()> {
        self.wait_while(point, timeout, &|| Ok(()))
    }

    /// The same, but it gives up soon after `is_possible` starts to fail.
    pub(crate) fn wait_while(
        &self,
        point: SyncPoint,
        timeout: Timeout,
        is_possible: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        let wait = Wait::begin(point);
        if !wait.is_over() {
            self.block(&wait, timeout, is_possible)?;
        }
        if wait.has_failed() {
            self.assertion.abort_if_any();
            // The cause was printed when the device was lost.
            return Err(error!(DeviceLost, "a device was lost before this work was done").quietly());
        }
        self.observer.iter().for_each(|observer| observer.host_saw(wait.signal()));
        Ok(())
    }

    /// Waits for a stream's commands, although the application has not asked to. So it learns
    /// nothing: the checks see no order, a shuffle skips the wait, and a failure shows at the next
    /// real one. The wait also ends when all work stands still, which may be for this very thread.
    pub(crate) fn wait_unasked(&self, stream: &Stream) {
        if self.shuffle_seed.is_none() {
            self.wait_while_work_advances(stream);
        }
    }

    /// Lets all submitted work finish, unseen by the checks. Says whether it has, and is not stuck.
    pub fn settle(&self) -> bool {
        self.streams().iter().all(|stream| self.wait_while_work_advances(stream))
    }

    /// Says whether the stream's commands are over.
    fn wait_while_work_advances(&self, stream: &Stream) -> bool {
        let (wait, mut still_looks) = (Wait::begin(stream.end()), 0);
        while !wait.is_over() && still_looks < STILL_LOOKS {
            if !self.workers.help() && !spin_until(|| wait.is_over()) {
                wait.sleep(LOOK_INTERVAL);
                let is_busy = self.streams().iter().any(|stream| stream.is_advancing());
                still_looks = if is_busy { 0 } else { still_looks + 1 };
            }
        }
        wait.is_over()
    }

    fn block(
        &self,
        wait: &Wait,
        timeout: Timeout,
        is_possible: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        is_possible()?;
        if timeout == Timeout::POLL {
            return Err(Error::NOT_READY);
        }
        // Most waits have no end, and are over too soon to spend time on the clock.
        let start = (timeout != Timeout::FOREVER).then(Instant::now);
        let elapsed = || start.map_or(Duration::ZERO, |start| start.elapsed());
        let allowed = Duration::from_nanos(timeout.0);
        let observer = self.observer.as_ref().filter(|_| timeout == Timeout::FOREVER);
        let (mut has_slept, mut wait_observer) = (false, None);
        while !wait.is_over() {
            let left = allowed.checked_sub(elapsed()).ok_or(Error::NOT_READY)?;
            let may_help = left > LONG_WAIT;
            if left <= OVERSLEEP || may_help && self.workers.help() {
                has_slept = false;
            } else if has_slept
                || !spin_until(|| wait.is_over() || may_help && self.workers.has_work())
            {
                is_possible()?;
                if let Some(observer) = observer.filter(|_| has_slept) {
                    let blocked = || observer.host_blocked(Arc::new(wait.clone()));
                    wait_observer
                        .get_or_insert_with(blocked)
                        .iter_mut()
                        .for_each(|it| it.still_blocked());
                }
                wait.sleep(allowed.saturating_sub(elapsed() + OVERSLEEP).min(LONGEST_SLEEP));
                has_slept = true;
            }
        }
        Ok(())
    }
}
