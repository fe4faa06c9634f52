//! Folds, prints and records what the checks find.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Once;

use once_cell::sync::Lazy;
use parking_lot::Mutex;
use zemock_report::{Finding, Record, Severity};

use super::{Settings, settings};
use crate::message::{say, say_all};

/// Different ones, in one process.
const MAX_FINDINGS: usize = 1000;

static SEEN: Lazy<Mutex<HashMap<u64, Seen>>> = Lazy::new(Mutex::default);

#[derive(Clone, Copy)]
struct Seen {
    number: usize,
    count: u64,
    is_suppressed: bool,
}

/// `key` is the same for all repeats, which so need no describing. Says whether the user is told.
pub fn report(key: impl Hash, describe: impl FnOnce() -> Finding) -> bool {
    let Some(settings) = settings().filter(|settings| settings.checks) else { return false };
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    let (mut all, key) = (SEEN.lock(), hasher.finish());
    if let Some(seen) = all.get_mut(&key) {
        seen.count += 1;
        // So that after a crash the count is still within a factor of two.
        if seen.count.is_power_of_two() {
            seen.record(settings);
        }
        return !seen.is_suppressed;
    }
    let finding = describe();
    let is_suppressed = settings.suppressions.iter().any(|rule| rule.hides(&finding));
    let number = all.values().filter(|seen| !seen.is_suppressed).count();
    if all.len() < 8 * MAX_FINDINGS {
        all.insert(key, Seen { number, count: 1, is_suppressed });
    }
    if is_suppressed {
        return false;
    }
    // First, and also for one that is not shown, so that the status does not depend on the rest.
    if finding.severity == Severity::Error {
        static FAILED: Once = Once::new();
        FAILED.call_once(|| settings.fail());
    }
    match number {
        ..MAX_FINDINGS => {
            say_all(finding.lines());
            settings.record(&Record::Found { number, finding: finding.into() });
            settings.write_report();
        }
        MAX_FINDINGS => say(format_args!("after {MAX_FINDINGS} findings, no more are shown")),
        _ => {}
    }
    true
}

pub(super) fn record_repeats(settings: &Settings) {
    SEEN.lock()
        .values()
        .filter(|seen| !seen.count.is_power_of_two())
        .for_each(|seen| seen.record(settings));
}

impl Seen {
    fn record(&self, settings: &Settings) {
        if !self.is_suppressed {
            let (pid, Self { number, count, .. }) = (std::process::id(), *self);
            settings.record(&Record::Repeated { pid, number, count });
        }
    }
}
