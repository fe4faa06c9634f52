//! A race that is the SYCL runtime's fault.
//!
//! For a barrier on an out-of-order queue, the second adapter of DPC++ 2025 has each of its lists
//! signal an event, and then appends the wait of every list to the first.

use std::cell::Cell;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use zemock_report::{Finding, Severity};

use crate::driver::{Event, List};
use crate::observe::is_checking;

const LISTS: usize = 4;

static IS_BROKEN: AtomicBool = AtomicBool::new(false);

pub fn appending_wait(list: &Arc<List>, events: &[Arc<Event>]) {
    thread_local!(static LAST: Cell<(u64, usize)> = const { Cell::new((0, 0)) });
    if !is_checking() || events.len() != LISTS || events.iter().any(|it| it.counter_flags == 0) {
        return;
    }
    let mut hasher = DefaultHasher::new();
    Arc::as_ptr(list).hash(&mut hasher);
    events.iter().for_each(|event| Arc::as_ptr(event).hash(&mut hasher));
    let ((last, count), this) = (LAST.get(), hasher.finish());
    LAST.set((this, if this == last { count + 1 } else { 1 }));
    if LAST.get().1 == LISTS {
        IS_BROKEN.store(true, Relaxed);
    }
}

pub fn excuse_race(mut race: Finding) -> Finding {
    if IS_BROKEN.load(Relaxed) {
        race.severity = Severity::Warning;
        race.notes.push(
            "the cause may be SYCL's second adapter, whose barrier on an out-of-order queue holds \
             back only one of its lists; SYCL_UR_USE_LEVEL_ZERO_V2=0 avoids that"
                .into(),
        );
    }
    race
}
