//! The processes on a node. Each has a slot, and holds the slot's lock while it lives.

use std::io;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use zemock_report::{EngineUsage, Record, Report, TileUsage, Usage};
use zemock_topology::Tile;

use crate::file::Lock;
use crate::layout::{Holding, Slot, Tally};
use crate::{EngineId, Error, Journal, Live};

/// A slot that is in use.
#[derive(Clone, Copy)]
pub struct Process {
    pub(crate) live: &'static Live,
    pub(crate) slot: usize,
}

/// This process's place on its node.
#[derive(Clone, Copy)]
pub struct Member(pub Process);

impl Live {
    pub fn join(&'static self) -> Result<Member, Error> {
        let header = self.header();
        let slots = header.slots.load(Relaxed) as usize;
        let name = std::fs::read("/proc/self/comm").unwrap_or_default();
        let name = name.trim_ascii_end();
        let joined = self.exclusively(|| {
            self.sweep(None);
            let all = (0..slots).map(|slot| Process { live: self, slot });
            let free = all.into_iter().find(|process| process.pid() == 0);
            let process = free.ok_or_else(|| Error::Full(self.file.name.clone(), slots))?;
            self.file.lock(Lock::Slot(process.slot))?;
            for (word, bytes) in process.head().name.iter().zip(name.chunks(8)) {
                word.store(
                    bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
                    Relaxed,
                );
            }
            header.slots_used.fetch_max(process.slot as u64 + 1, SeqCst);
            process.head().pid.store(std::process::id(), SeqCst);
            Ok(Member(process))
        });
        joined?
    }

    /// Those that are alive, once the others have given back all that they had.
    pub fn processes(&'static self, own: Option<Member>) -> Vec<Process> {
        if self.slots().any(|process| process.is_dead(own)) {
            let _closed = self.exclusively(|| self.sweep(own));
        }
        self.slots().collect()
    }

    pub fn report(&'static self, own: Option<Member>, journal: Journal) -> io::Result<Report> {
        // First, since it adds the dead to the journal.
        let running = self.processes(own);
        Ok(Report::new(&journal.read()?, running.into_iter().map(Process::usage)))
    }

    pub(crate) fn slots(&'static self) -> impl Iterator<Item = Process> {
        let used = self.header().slots_used.load(SeqCst) as usize;
        (0..used).map(move |slot| Process { live: self, slot }).filter(|process| process.pid() != 0)
    }

    fn sweep(&'static self, own: Option<Member>) {
        for dead in self.slots().filter(|process| process.is_dead(own)) {
            let _no_room = self.journal().append(&Record::Ended(dead.usage()));
            // The pid goes last, so that if this process is killed too, the next one starts over.
            let start = self.layout.slot(dead.slot);
            self.clear(start + size_of::<u64>()..self.layout.slot(dead.slot + 1));
            dead.head().pid.store(0, SeqCst);
        }
    }
}

impl Process {
    pub fn pid(self) -> u32 {
        self.head().pid.load(SeqCst)
    }

    pub fn name(self) -> String {
        let name = self.head().name.each_ref().map(|word| word.load(Relaxed).to_le_bytes());
        String::from_utf8_lossy(name.as_flattened()).trim_end_matches('\0').to_owned()
    }

    /// What it holds now, and has done so far.
    pub fn usage(self) -> Usage {
        let tiles = self.live.topology.tiles_among(None, None).map(|tile| self.usage_of(tile));
        let tiles = tiles.filter(TileUsage::is_used).collect();
        Usage { pid: self.pid(), name: self.name(), tiles }
    }

    pub fn usage_of(self, tile: Tile) -> TileUsage {
        let engine = |engine: EngineId| EngineUsage {
            ordinal: engine.ordinal,
            index: engine.index,
            compute: self.live.computes(engine),
            launches: self.tally(engine).launches.load(Relaxed),
            bytes_copied: self.tally(engine).bytes.load(Relaxed),
        };
        let engines = self.live.engines(tile).map(engine);
        TileUsage {
            card: tile.card,
            tile: tile.index,
            memory: self.holding(tile).used.load(Relaxed),
            peak_memory: self.holding(tile).peak.load(Relaxed),
            engines: engines.filter(|used| used.launches > 0 || used.bytes_copied > 0).collect(),
        }
    }

    fn is_dead(self, own: Option<Member>) -> bool {
        own.is_none_or(|own| own.0.slot != self.slot)
            && !self.live.file.is_held(Lock::Slot(self.slot))
    }

    fn head(self) -> &'static Slot {
        self.live.at(self.live.layout.slot(self.slot))
    }

    pub(crate) fn holding(self, tile: Tile) -> &'static Holding {
        self.live.at(self.live.layout.holding(self.slot, tile))
    }

    pub(crate) fn tally(self, engine: EngineId) -> &'static Tally {
        self.live.at(self.live.layout.tally(self.slot, engine))
    }
}

impl Member {
    pub fn live(self) -> &'static Live {
        self.0.live
    }
}
