//! The two ways in which the memory of a launch can differ from that of its device.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use smallvec::SmallVec;
use zemock_exec::{Address, Argument, Fault, Launch, Memory, Region};

use crate::memory::Allocation;

/// How far an offset of 32 bits reaches.
const STATEFUL_BYTES: u64 = 1 << 32;

/// Gives a launch the counter of its grid barrier, as one more argument.
pub fn add_barrier_counter(launch: &mut Launch) {
    let counter = Arc::new(AtomicU64::new(0));
    let host = counter.as_ptr().cast::<u8>();
    let address = Address(host.addr() as u64);
    // SAFETY: the region owns the counter, which nothing else reaches.
    let counter = unsafe { Region::new(address, size_of::<u64>() as u64, host, true, counter) };
    let argument = Argument::Bytes(SmallVec::from_slice(&address.0.to_ne_bytes()));
    launch.arguments = launch.arguments.iter().cloned().chain([argument]).collect();
    launch.memory = Arc::new(WithCounter { memory: launch.memory.clone(), counter });
}

struct WithCounter {
    memory: Arc<dyn Memory>,
    counter: Region,
}

impl Memory for WithCounter {
    fn region(&self, address: Address) -> Option<Region> {
        let is_counter = address == self.counter.start();
        if is_counter { Some(self.counter.clone()) } else { self.memory.region(address) }
    }

    fn tolerates(&self, fault: &Fault) -> bool {
        self.memory.tolerates(fault)
    }
}

/// The ends of buffers that are more than 4 GiB past every argument that points into them. A kernel
/// with stateful buffers cannot reach those: on a card its offsets would wrap.
#[derive(Clone, Default)]
pub struct OutOfReach(Vec<Range<u64>>);

impl OutOfReach {
    pub fn new(buffers: &[Arc<Allocation>], arguments: &[Address]) -> Self {
        let end_of = |buffer: &Arc<Allocation>| {
            let last = arguments.iter().filter(|&&it| buffer.holds(it, 1)).map(|it| it.0).max()?;
            let reach = last.checked_add(STATEFUL_BYTES)?;
            buffer.holds(Address(reach), 1).then(|| reach..buffer.address.0 + buffer.size)
        };
        Self(buffers.iter().filter_map(end_of).collect())
    }

    pub fn contains(&self, address: Address) -> bool {
        self.0.iter().any(|range| range.contains(&address.0))
    }

    pub fn hide_from(&self, launch: &mut Launch) {
        if !self.0.is_empty() {
            launch.memory =
                Arc::new(Truncated { memory: launch.memory.clone(), hidden: self.clone() });
        }
    }
}

struct Truncated {
    memory: Arc<dyn Memory>,
    hidden: OutOfReach,
}

impl Memory for Truncated {
    fn region(&self, address: Address) -> Option<Region> {
        let whole = self.memory.region(address).filter(|_| !self.hidden.contains(address))?;
        let (start, is_writable) = (whole.start(), whole.is_writable());
        let sizes =
            self.hidden.0.iter().filter(|it| it.start > address.0).map(|it| it.start - start.0);
        let Some(size) = sizes.min().filter(|&size| size < whole.size()) else {
            return Some(whole);
        };
        let host = whole.host(start, size)?;
        // SAFETY: these are the first bytes of `whole`, which it keeps.
        Some(unsafe { Region::new(start, size, host, is_writable, Arc::new(whole)) })
    }

    fn tolerates(&self, fault: &Fault) -> bool {
        !fault.address().is_some_and(|it| self.hidden.contains(it)) && self.memory.tolerates(fault)
    }
}
