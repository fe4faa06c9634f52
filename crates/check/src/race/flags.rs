//! The order that passes through memory, and not through events.
//!
//! A *flag* is a word that a kernel reads or writes with an atomic or volatile access. Its values are not
//! followed. So a command that reads one is taken to follow all who may have written to it: those that
//! have written any flag of the same allocation, and the host if that can reach it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use parking_lot::Mutex;
use smallvec::SmallVec;
use zemock_exec::{Access, AccessRange, Address, SyncAccess};
use zemock_runtime::observer::{AllocationInfo, CommandId, Owner};

use super::Races;
use super::happens_before::HappensBefore;

/// A plain write of up to this size may set a flag.
const WORD: u64 = 8;

/// The id of an allocation. All of the application's own memory is None.
pub type MemoryId = Option<u64>;

/// Its lock comes before those of the host's set, of the histories and of a [`Running`].
#[derive(Default)]
pub struct Flags(Mutex<State>);

#[derive(Default)]
struct State {
    running: BTreeMap<CommandId, Arc<Running>>,
    /// All that precedes the end of the finished commands that wrote a flag there.
    released: HashMap<MemoryId, HappensBefore>,
    /// The allocations that can be reached in ways that we do not see.
    exposed: HashSet<u64>,
}

/// A command between its start and its end.
pub struct Running {
    pub id: CommandId,
    /// As of its start.
    pub before: HappensBefore,
    /// How many time slices it has only waited in.
    pub spins: AtomicU64,
    pub flags: Mutex<UsedFlags>,
    /// The ids of the allocations that it names. What it writes there is known only at its end.
    named: SmallVec<[u64; 4]>,
}

/// Of each access site, only the first flag in each allocation is known.
#[derive(Default)]
pub struct UsedFlags {
    pub read: BTreeMap<MemoryId, BTreeSet<Address>>,
    pub written: BTreeMap<MemoryId, BTreeSet<Address>>,
    pub hears_host: bool,
    pub tells_host: bool,
    /// It has read a flag that anyone may have written.
    hears_anyone: bool,
}

impl Flags {
    pub fn expose(&self, allocation: &AllocationInfo) {
        self.0.lock().exposed.insert(allocation.id);
    }

    pub fn forget(&self, allocation: &AllocationInfo) {
        let mut state = self.0.lock();
        state.released.remove(&Some(allocation.id));
        state.exposed.remove(&allocation.id);
    }

    pub fn start(
        &self,
        id: CommandId,
        before: HappensBefore,
        named: SmallVec<[u64; 4]>,
    ) -> Arc<Running> {
        let (spins, flags) = Default::default();
        let running = Arc::new(Running { id, before, spins, flags, named });
        self.0.lock().running.insert(id, running.clone());
        running
    }

    pub fn running(&self) -> Vec<Arc<Running>> {
        self.0.lock().running.values().cloned().collect()
    }

    pub fn is_running(&self, id: CommandId) -> bool {
        self.0.lock().running.contains_key(&id)
    }
}

impl Running {
    fn has_written(&self, memory: MemoryId) -> bool {
        self.flags.lock().written.contains_key(&memory)
    }

    fn may_write(&self, memory: MemoryId) -> bool {
        memory.is_some_and(|id| self.named.contains(&id)) || self.has_written(memory)
    }

    fn add_to(&self, known: &mut HappensBefore) {
        known.join(&self.before);
        known.insert(self.id);
    }
}

impl Races {
    /// A command is about to use a flag.
    pub(super) fn use_flag(&self, command: &Running, how: SyncAccess, address: Address) {
        let allocation = self.state.allocations.info_at(address);
        // A mapping may have aliases, and an event's word is written by the runtime.
        let is_exposed = allocation.is_some_and(|it| {
            !matches!(it.owner, Owner::Application | Owner::Module)
                || self.flags.0.lock().exposed.contains(&it.id)
        });
        let is_coherent = allocation.is_none_or(|it| it.is_coherent());
        let mut flags = command.flags.lock();
        let used = if how == SyncAccess::Read { &mut flags.read } else { &mut flags.written };
        used.entry(allocation.map(|it| it.id)).or_default().insert(address);
        flags.hears_host |= how == SyncAccess::Read && is_coherent;
        drop(flags);
        if is_exposed || is_coherent && how == SyncAccess::Write {
            self.use_unseen_flag(command, how);
        }
    }

    /// The same, where we cannot tell who else uses it.
    pub(super) fn use_unseen_flag(&self, command: &Running, how: SyncAccess) {
        match how {
            SyncAccess::Read => command.flags.lock().hears_anyone = true,
            SyncAccess::Write => {
                command.flags.lock().tells_host = true;
                command.add_to(&mut self.host.lock());
            }
        }
    }

    /// What the host has waited for, or may have been told through a flag.
    pub(super) fn known_to_host(&self) -> HappensBefore {
        self.known_to_host_in(&self.flags.0.lock())
    }

    /// A command that has told the host once may do so again, with all that it has learnt since.
    fn known_to_host_in(&self, state: &State) -> HappensBefore {
        let mut known = self.host.lock().clone();
        let tellers = state.running.values().filter(|it| it.flags.lock().tells_host);
        self.add_what_they_read(state, tellers.map(|it| &**it).collect(), &mut known);
        known
    }

    /// What a command may have learnt from the flags that it has read.
    pub(super) fn learnt_by(&self, command: &Running) -> HappensBefore {
        let (state, mut known) = (self.flags.0.lock(), HappensBefore::default());
        if self.add_what_they_read(&state, vec![command], &mut known) {
            known.join(&self.known_to_host_in(&state));
        }
        known
    }

    /// What the flags in some memory stand for.
    pub(super) fn released_into(&self, memory: &[MemoryId]) -> HappensBefore {
        let (state, mut known) = (self.flags.0.lock(), HappensBefore::default());
        memory.iter().filter_map(|it| state.released.get(it)).for_each(|it| known.join(it));
        let has_written = |command: &&Running| memory.iter().any(|&it| command.has_written(it));
        let writers: Vec<_> = state.running.values().map(|it| &**it).filter(has_written).collect();
        writers.iter().for_each(|writer| writer.add_to(&mut known));
        self.add_what_they_read(&state, writers, &mut known);
        known
    }

    /// Adds all who may have written the flags that `readers` read, and so on through the writers that
    /// still run. Says whether the host is one of them.
    fn add_what_they_read<'a>(
        &self,
        state: &'a State,
        mut readers: Vec<&'a Running>,
        known: &mut HappensBefore,
    ) -> bool {
        let mut visited: BTreeSet<_> = readers.iter().map(|reader| reader.id).collect();
        let mut hears_host = false;
        while let Some(reader) = readers.pop() {
            let flags = reader.flags.lock();
            let (read, hears_anyone) = (flags.read.clone(), flags.hears_anyone);
            hears_host |= flags.hears_host;
            drop(flags);
            if hears_anyone {
                known.join(&self.everything());
                return false;
            }
            for (memory, addresses) in read {
                state.released.get(&memory).into_iter().for_each(|it| known.join(it));
                self.add_plain_writers(memory, &addresses, known);
                for writer in state.running.values() {
                    if writer.may_write(memory) && visited.insert(writer.id) {
                        writer.add_to(known);
                        readers.push(writer);
                    }
                }
            }
        }
        hears_host
    }

    /// A copy, a fill or a plain store can set a flag too.
    fn add_plain_writers(
        &self,
        memory: MemoryId,
        flags: &BTreeSet<Address>,
        known: &mut HappensBefore,
    ) {
        let Some(history) = self.histories.lock().get(&memory).cloned() else { return };
        let may_set_one = |access: &AccessRange| {
            let (start, end) = (access.addresses.start, access.addresses.end);
            let mut near = flags.range(Address(start)..Address(end));
            access.access == Access::Write
                && (end - start <= WORD
                    || near.any(|it| access.overlap(&(it.0..it.0 + 1)).is_some()))
        };
        for writer in history.lock().uses() {
            if !known.contains(writer.id) && writer.accesses.iter().any(may_set_one) {
                known.join(&writer.before);
                known.insert(writer.id);
            }
        }
    }

    /// A command is over, and its accesses are in the histories. `before` has all that it has learnt.
    pub(super) fn end_flags_of(&self, command: &Running, before: &HappensBefore) {
        let mut state = self.flags.0.lock();
        let flags = command.flags.lock();
        for &memory in flags.written.keys() {
            let released = state.released.entry(memory).or_default();
            released.join(before);
            released.insert(command.id);
        }
        if flags.tells_host {
            self.host.lock().join(before);
        }
        state.running.remove(&command.id);
    }
}
