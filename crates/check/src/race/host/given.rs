//! Guesses, when a command is submitted, which allocations it will use.
//!
//! A kernel may follow a pointer to any, but to watch them all would slow every launch. So those are
//! taken that its arguments lead to. A wrong guess costs time or a finding, and never makes one.

use smallvec::SmallVec;
use zemock_exec::{Address, Argument};
use zemock_os::watchpoint;
use zemock_runtime::observer::{AllocationInfo, Submission};

use crate::CheckState;

/// So many allocations are searched for pointers to shared memory, each for so many bytes.
const MAX_TABLES: usize = 16;
const TABLE_BYTES: usize = 1024;

type Allocations = SmallVec<[AllocationInfo; 8]>;

/// Each comes once.
pub fn allocations(state: &CheckState, command: &Submission) -> Allocations {
    let mut given = Allocations::new();
    command.allocations.iter().for_each(|&&named| add(&mut given, named));
    let (Some(launch), Some(runtime)) = (command.launch, state.runtime()) else { return given };
    let pointed_to = |word| state.allocations.info_at(Address(word));
    for argument in launch.arguments {
        if let Argument::Bytes(bytes) = argument {
            words(bytes).filter_map(pointed_to).for_each(|it| add(&mut given, it));
        }
    }
    for index in 0..MAX_TABLES {
        let Some(table) = given.get(index) else { break };
        let bytes = &mut [0; TABLE_BYTES][..TABLE_BYTES.min(table.size as usize)];
        if runtime.memory().peek(table.address, bytes) {
            let pointers = words(bytes).filter(|&word| watchpoint::may_be_added(word));
            pointers.filter_map(pointed_to).for_each(|it| add(&mut given, it));
        }
    }
    given
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word))
}

fn add(given: &mut Allocations, new: AllocationInfo) {
    if given.iter().all(|old| old.id != new.id) {
        given.push(new);
    }
}
