//! The processes on a node. Each has a slot, and holds the slot's locks while it lives.
//!
//! No lock covers more than one slot, so a process that is stopped holds up no other.

use std::io;
use std::mem::offset_of;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use zemock_os::HostTime;
use zemock_report::{Binding, EngineUsage, Record, Report, TileUsage, Usage};
use zemock_topology::Tile;

use crate::error::Error;
use crate::file::Lock;
use crate::journal::Journal;
use crate::layout::EngineId;
use crate::node::Node;
use crate::state::{EngineCounters, MemoryCounters, Slot};

/// Any process of the node, seen through its slot.
#[derive(Clone, Copy)]
pub struct Process<'a> {
    pub(crate) node: &'a Node,
    pub(crate) slot: usize,
}

/// This process's place on its node, which it has until the node is dropped.
#[derive(Clone)]
pub struct Member {
    node: Arc<Node>,
    slot: usize,
}

impl Node {
    /// Takes the first free slot.
    pub fn join(self: &Arc<Self>) -> Result<Member, Error> {
        let header = self.header();
        let slots = header.slots.load(Relaxed) as usize;
        let name = std::fs::read("/proc/self/comm").unwrap_or_default();
        let name = name.trim_ascii_end();
        // This frees the slots of dead processes.
        self.processes(None);
        let _threads = self.threads.lock();
        for process in (0..slots).map(|slot| Process { node: self, slot }) {
            if process.pid() != 0 || !self.file.try_lock(Lock::Slot(process.slot))? {
                continue;
            }
            // Another may have come and died since the look above.
            process.clear();
            self.file.try_lock(Lock::Alive(process.slot))?;
            process.set_name(name);
            process.state().joined.store(HostTime::now().0, SeqCst);
            header.slots_used.fetch_max(process.slot as u64 + 1, SeqCst);
            process.state().pid.store(std::process::id(), SeqCst);
            return Ok(Member { node: self.clone(), slot: process.slot });
        }
        Err(Error::Full(self.file.name.clone(), slots))
    }

    /// The processes that are alive. The slots of the others are cleared, unless someone else is at it.
    /// `own` is this process, whose locks it cannot see.
    pub fn processes(&self, own: Option<&Member>) -> Vec<Process<'_>> {
        let (dead, alive): (Vec<_>, _) = self.slots().partition(|process| process.is_dead(own));
        for process in dead {
            let _threads = self.threads.lock();
            if self.file.try_lock(Lock::Slot(process.slot)).unwrap_or(false) {
                process.clear();
                self.file.unlock(Lock::Slot(process.slot));
            }
        }
        alive
    }

    /// The report of `journal`, with the work so far of the processes that are still running.
    pub fn report(&self, own: Option<&Member>, journal: &Journal) -> io::Result<Report> {
        self.processes(own);
        // Before the journal is read, since a slot is cleared after its process is entered there.
        let present: Vec<_> = self.slots().map(Process::end_record).collect();
        let mut records = journal.read()?;
        records.extend(present);
        Ok(Report::new(&records))
    }

    pub(crate) fn slots(&self) -> impl Iterator<Item = Process<'_>> {
        let used = self.header().slots_used.load(SeqCst) as usize;
        (0..used).map(move |slot| Process { node: self, slot }).filter(|process| process.pid() != 0)
    }
}

impl<'a> Process<'a> {
    pub fn pid(self) -> u32 {
        self.state().pid.load(SeqCst)
    }

    pub fn name(self) -> String {
        let name = self.state().name.each_ref().map(|word| word.load(Relaxed).to_le_bytes());
        String::from_utf8_lossy(name.as_flattened()).trim_end_matches('\0').to_owned()
    }

    fn set_name(self, name: &[u8]) {
        for (word, chunk) in self.state().name.iter().zip(name.chunks(size_of::<u64>())) {
            let mut bytes = [0; size_of::<u64>()];
            bytes[..chunk.len()].copy_from_slice(chunk);
            word.store(u64::from_le_bytes(bytes), Relaxed);
        }
    }

    /// What it holds now, and has done so far.
    pub fn usage(self) -> Usage {
        let tiles = self.node.topology.select_tiles(None, None).map(|tile| self.usage_of(tile));
        let tiles = tiles.filter(TileUsage::is_used).collect();
        Usage { pid: self.pid(), name: self.name(), tiles, binding: None }
    }

    /// What the journal is to hold once it has ended.
    pub fn end_record(self) -> Record {
        Record::ProcessEnded { joined: self.state().joined.load(SeqCst), usage: self.usage() }
    }

    pub fn binding_record(self, binding: Binding) -> Record {
        Record::ProcessBound { pid: self.pid(), joined: self.state().joined.load(SeqCst), binding }
    }

    pub fn usage_of(self, tile: Tile) -> TileUsage {
        let engine = |engine: EngineId| EngineUsage {
            ordinal: engine.ordinal,
            index: engine.index,
            compute: self.node.computes(engine),
            launches: self.engine_counters(engine).launches.load(Relaxed),
            bytes_copied: self.engine_counters(engine).bytes.load(Relaxed),
        };
        let engines = self.node.engines(tile).map(engine);
        TileUsage {
            card: tile.card,
            tile: tile.index,
            memory: self.memory_counters(tile).used.load(Relaxed),
            peak_memory: self.memory_counters(tile).peak.load(Relaxed),
            engines: engines.filter(|used| used.launches > 0 || used.bytes_copied > 0).collect(),
        }
    }

    fn is_dead(self, own: Option<&Member>) -> bool {
        own.is_none_or(|own| own.slot != self.slot)
            && !self.node.file.is_held(Lock::Alive(self.slot))
    }

    /// Moves what a dead process has left to the journal. The caller has the slot's lock.
    fn clear(self) {
        if self.pid() == 0 {
            return;
        }
        // If the journal is full, the slot must be freed all the same.
        let _ = self.node.journal().append(&self.end_record());
        // The pid goes last, so that if this process is killed too, the next one starts over.
        let layout = &self.node.layout;
        self.node
            .clear(layout.slot(self.slot) + offset_of!(Slot, name)..layout.slot(self.slot + 1));
        self.state().pid.store(0, SeqCst);
    }

    fn state(self) -> &'a Slot {
        self.node.at(self.node.layout.slot(self.slot))
    }

    pub(crate) fn memory_counters(self, tile: Tile) -> &'a MemoryCounters {
        self.node.at(self.node.layout.memory_counters(self.slot, tile))
    }

    pub(crate) fn engine_counters(self, engine: EngineId) -> &'a EngineCounters {
        self.node.at(self.node.layout.engine_counters(self.slot, engine))
    }
}

impl Member {
    #[inline]
    pub fn node(&self) -> &Node {
        &self.node
    }

    pub fn process(&self) -> Process<'_> {
        Process { node: &self.node, slot: self.slot }
    }

    /// All that are alive, this one included.
    pub fn processes(&self) -> Vec<Process<'_>> {
        self.node.processes(Some(self))
    }
}
