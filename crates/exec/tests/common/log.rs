//! An observer that keeps all that it is told.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use zemock_exec::{
    Access, AccessRange, Address, Contents, Fault, KnownAllocation, Launch, Memory, Observer,
    SyncAccess,
};

pub struct Log {
    memory: Arc<dyn Memory>,
    pub accesses: Mutex<Vec<AccessRange>>,
    pub sync_accesses: Mutex<Vec<SyncAccess>>,
    pub faults: Mutex<Vec<Fault>>,
}

impl Observer for Log {
    fn accessed(&self, accesses: &mut dyn Iterator<Item = AccessRange>) {
        self.accesses.lock().extend(accesses);
    }

    fn synchronised(&self, how: SyncAccess, _: Address) {
        self.sync_accesses.lock().push(how);
    }

    fn non_fatal_fault(&self, fault: Fault) {
        self.faults.lock().push(fault);
    }

    fn allocation(&self, address: Address) -> Option<KnownAllocation> {
        let region = self.memory.region(address)?;
        let addresses = region.start().0..region.start().0 + region.size();
        Some(KnownAllocation { addresses, contents: Contents::Output })
    }
}

impl Log {
    pub fn watch(launch: &mut Launch) -> Arc<Self> {
        let (accesses, sync_accesses, faults) = Default::default();
        let log = Arc::new(Self { memory: launch.memory.clone(), accesses, sync_accesses, faults });
        launch.observer = Some(log.clone());
        log
    }

    /// The addresses that were accessed in one way, as ranges that neither meet nor overlap.
    pub fn ranges(&self, access: Access) -> Vec<(u64, u64)> {
        let accesses = self.accesses.lock();
        let chosen = accesses.iter().filter(|range| range.access == access);
        let runs = chosen.flat_map(|range| {
            let first = range.overlap(&range.addresses);
            std::iter::successors(first, |last| range.overlap(&(last.end..u64::MAX)))
        });
        merge(runs.map(|run| (run.start, run.end)))
    }
}

pub fn merge(ranges: impl IntoIterator<Item = (u64, u64)>) -> Vec<(u64, u64)> {
    let mut merged: Vec<(u64, u64)> = Vec::new();
    for (start, end) in ranges.into_iter().collect::<BTreeSet<_>>() {
        assert!(start < end, "an empty range");
        match merged.last_mut() {
            Some(last) if start <= last.1 => last.1 = last.1.max(end),
            _ => merged.push((start, end)),
        }
    }
    merged
}
