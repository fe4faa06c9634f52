//! Builtins that compute nothing. Each runs once per launch, whatever the number of work-items.

use std::sync::atomic::{AtomicU8, AtomicU32, Ordering, fence};
use std::time::{Duration, Instant};

use super::LaunchExt;
use super::buffer::{Buffer, report};
use crate::{Access, EngineLocation, Fault, Launch, SyncAccess, Task, TaskStatus};

struct Resume<F>(F);

impl<F: FnMut() -> Result<TaskStatus, Fault> + Send> Task for Resume<F> {
    fn resume(&mut self) -> Result<TaskStatus, Fault> {
        (self.0)()
    }
}

pub(super) fn finished(outcome: Result<(), Fault>) -> Box<dyn Task> {
    Box::new(Resume(move || outcome.clone().map(|()| TaskStatus::Done)))
}

pub(super) fn sleep(duration: Duration) -> Box<dyn Task> {
    // Centuries, yet far from overflowing an `Instant`.
    let duration = duration.min(Duration::from_nanos(u64::MAX));
    let mut end = None;
    Box::new(Resume(move || {
        let now = Instant::now();
        let end = *end.get_or_insert(now + duration);
        Ok(if now < end { TaskStatus::SleepUntil(end) } else { TaskStatus::Done })
    }))
}

pub(super) fn wait(launch: Launch) -> Box<dyn Task> {
    let mut observer = launch.observer.clone();
    Box::new(Resume(move || {
        // Looked up at each poll, so that freeing the flag is a fault and not a hang.
        let flag = Buffer::whole(&launch, 0, 1, Access::Read)?;
        if let Some(observer) = observer.take() {
            observer.synchronised(SyncAccess::Read, flag.address_of(0));
        }
        Ok(if u64::from(load(&flag)) == launch.value(1) {
            TaskStatus::Done
        } else {
            TaskStatus::Spin
        })
    }))
}

/// Relaxed loads and a fence, because only relaxed ones may be used on read-only memory.
fn load(flag: &Buffer<u32>) -> u32 {
    let value = match flag.direct(0, 1).filter(|host| host.is_aligned()) {
        // SAFETY: a region holds the flag, and it is aligned.
        Some(host) => unsafe { &*host.cast::<AtomicU32>() }.load(Ordering::Relaxed),
        None => {
            let mut bytes = [0; 4];
            flag.runs(0, 4, |host, run| {
                for (offset, byte) in bytes[run].iter_mut().enumerate() {
                    // SAFETY: a region holds the run.
                    *byte =
                        unsafe { &*host.add(offset).cast::<AtomicU8>() }.load(Ordering::Relaxed);
                }
            });
            u32::from_ne_bytes(bytes)
        }
    };
    fence(Ordering::Acquire);
    value
}

pub(super) fn whereami(launch: Launch) -> Box<dyn Task> {
    Box::new(Resume(move || {
        let EngineLocation { card, tile, cslice } = launch.engine;
        let output = Buffer::whole(&launch, 0, 3, Access::Write)?;
        report(&launch, [], &output);
        output.write(0, &[card, tile, cslice]);
        Ok(TaskStatus::Done)
    }))
}
