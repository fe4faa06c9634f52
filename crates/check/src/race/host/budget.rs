//! Bounds the time that the host spends on watched pages, where each access costs two signals.

use std::time::Instant;

/// So many accesses in a row are seen, and then so many more for each second that passes.
const BURST: f64 = 20_000.0;
const PER_SECOND: f64 = 2_000.0;
/// To compare an access with so many ranges costs about as much as its signals.
const RANGES_PER_ACCESS: f64 = 1_000.0;

pub struct Budget {
    accesses: f64,
    updated: Instant,
}

impl Default for Budget {
    fn default() -> Self {
        Self { accesses: BURST, updated: Instant::now() }
    }
}

impl Budget {
    /// Counts an access that was compared with so many ranges. Says whether there is room for another.
    pub fn spend(&mut self, ranges: usize) -> bool {
        let now = Instant::now();
        let earned = (now - std::mem::replace(&mut self.updated, now)).as_secs_f64() * PER_SECOND;
        let left = (self.accesses + earned).min(BURST) - 1.0 - ranges as f64 / RANGES_PER_ACCESS;
        self.accesses = left.max(0.0);
        left >= 1.0
    }
}
