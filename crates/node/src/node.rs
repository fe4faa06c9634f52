//! A node that is mapped into this process: opening it, reaching the parts of its state, and waiting
//! for them to change.

use std::io;
use std::mem::offset_of;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use memmap2::{Advice, MmapOptions, MmapRaw};
use parking_lot::Mutex;
use zemock_os::HostTime;
use zemock_os::futex::{self, Scope};
use zemock_topology::{Card, Description, Port, Tile, Topology};

use crate::MAX_PROCESSES;
use crate::discovery::open_or_create;
use crate::error::Error;
use crate::file::{Lock, NodeFile};
use crate::header::hash;
use crate::journal::Journal;
use crate::layout::{EngineId, Layout};
use crate::name::NodeName;
use crate::state::{CardState, EngineState, Header, PortState, Shared, TileState};

pub struct Node {
    pub file: Arc<NodeFile>,
    pub topology: Arc<Topology>,
    pub(crate) layout: Layout,
    mapping: MmapRaw,
    /// The file's locks do not keep this process's own threads apart.
    pub(crate) threads: Mutex<()>,
}

impl Node {
    /// A new node with room for `slots` processes, which runs while this process does.
    pub fn create(
        name: NodeName,
        description: &Description,
        topology: &Arc<Topology>,
        slots: usize,
    ) -> Result<Arc<Self>, Error> {
        let file = NodeFile::candidate(name)?;
        file.initialize(description, topology, slots)?;
        file.commit()?;
        Self::open(&Arc::new(file), &description.name, topology)
    }

    /// The node of this name, which is created if it is not running.
    pub fn named(
        name: &NodeName,
        description: &Description,
        topology: &Arc<Topology>,
    ) -> Result<Arc<Self>, Error> {
        let file =
            open_or_create(name, |file| file.initialize(description, topology, MAX_PROCESSES))?;
        let file = Arc::new(file);
        Self::open(&file, &description.name, topology).inspect_err(|_| file.unlock(Lock::Reference))
    }

    /// Maps a node, without keeping it running. `source` is what errors call the topology.
    pub fn open(
        file: &Arc<NodeFile>,
        source: &str,
        topology: &Arc<Topology>,
    ) -> Result<Arc<Self>, Error> {
        if file.read_header(offset_of!(Header, fingerprint))? != hash(&topology.cards) {
            let (name, theirs) = (file.name.clone(), file.description()?.name);
            return Err(Error::OtherCards { name, theirs, ours: source.into() });
        }
        let description_size = file.read_header(offset_of!(Header, description_size))?;
        let slots = file.read_header(offset_of!(Header, slots))?;
        Self::map(file, topology, Layout::new(topology, description_size as usize), slots as usize)
    }

    /// Keeps the node running until [`Self::release`], or the end of this process.
    pub fn retain(self: Arc<Self>) -> Result<Arc<Self>, Error> {
        self.file.try_lock(Lock::Reference)?;
        Ok(self)
    }

    fn map(
        file: &Arc<NodeFile>,
        topology: &Arc<Topology>,
        layout: Layout,
        slots: usize,
    ) -> Result<Arc<Self>, Error> {
        let mapping = MmapOptions::new().len(layout.slot(slots)).map_raw(file.get()?)?;
        // A mapping holds the locks, so a forked child must not get it.
        mapping.advise(Advice::DontFork)?;
        mapping.advise(Advice::DontDump)?;
        let (file, topology) = (file.clone(), topology.clone());
        Ok(Arc::new(Self { file, topology, layout, mapping, threads: Mutex::new(()) }))
    }

    fn memory(&self) -> &[AtomicU8] {
        // SAFETY: the file has the mapping's size and never shrinks, and any bytes are valid atomics.
        unsafe { std::slice::from_raw_parts(self.mapping.as_ptr().cast(), self.mapping.len()) }
    }

    pub(crate) fn at<T: Shared>(&self, offset: usize) -> &T {
        let bytes = &self.memory()[offset..offset + size_of::<T>()];
        // SAFETY: the layout gives each part its own aligned bytes.
        unsafe { &*bytes.as_ptr().cast() }
    }

    pub(crate) fn clear(&self, bytes: std::ops::Range<usize>) {
        self.memory()[bytes].iter().for_each(|byte| byte.store(0, Relaxed));
    }

    pub(crate) fn header(&self) -> &Header {
        self.at(0)
    }

    pub fn card(&self, card: usize) -> &CardState {
        self.at(self.layout.card(card))
    }

    pub fn tile(&self, tile: Tile) -> &TileState {
        self.at(self.layout.tile(tile))
    }

    pub(crate) fn engine(&self, engine: EngineId) -> &EngineState {
        self.at(self.layout.engine(engine))
    }

    /// What the topology says of a tile's card.
    pub(crate) fn card_spec(&self, tile: Tile) -> &Card {
        &self.topology.cards[tile.card]
    }

    pub fn age(&self, now: HostTime) -> Duration {
        Duration::from_nanos(now.0.saturating_sub(self.header().created_at.load(Relaxed)))
    }

    pub fn port(&self, port: Port) -> &PortState {
        self.at(self.layout.port(port))
    }

    /// All the engines that a tile has, exposed or not.
    pub fn engines(&self, tile: Tile) -> impl Iterator<Item = EngineId> {
        let groups = self.topology.cards[tile.card].queue_groups.iter().zip(0..);
        groups.flat_map(move |(group, ordinal)| {
            (0..group.numQueues).map(move |index| EngineId { tile, ordinal, index })
        })
    }

    pub fn computes(&self, engine: EngineId) -> bool {
        self.topology.cards[engine.tile.card].queue_groups[engine.ordinal as usize].computes()
    }

    pub fn journal(&self) -> Journal {
        Journal { file: self.file.clone(), start: self.header().journal_start.load(Relaxed) }
    }

    /// Whether anyone else keeps the node running.
    pub fn is_in_use(&self) -> bool {
        self.file.is_running()
    }

    /// Stops keeping the node running, and says whether this process was the last to.
    pub fn release(&self) -> bool {
        self.file.unlock(Lock::Reference);
        !self.is_in_use()
    }

    /// Marks this process as a `zemock run` on the node.
    pub fn command_starts(&self) -> io::Result<()> {
        self.file.try_lock(Lock::Command).map(drop)
    }

    /// Says whether this was the last `zemock run` on the node.
    pub fn command_ends(&self) -> bool {
        self.file.unlock(Lock::Command);
        !self.file.is_held(Lock::Command)
    }

    /// Counts the faults, resets and events so far. Read it before the state that it guards.
    pub fn changes(&self) -> u32 {
        self.header().changes.load(SeqCst)
    }

    /// Sleeps while [`Self::changes`] gives `seen`. It may return early.
    pub fn wait_for_change(&self, seen: u32, at_most: Option<Duration>) {
        futex::wait(&self.header().changes, Scope::Shared, seen, at_most);
    }

    /// Wakes the processes that wait for a change.
    pub fn notify_change(&self) {
        self.header().changes.fetch_add(1, SeqCst);
        futex::wake_all(&self.header().changes, Scope::Shared);
    }
}

/// A number for this host, so that a named node's cards differ from those on a job's other hosts.
pub fn host_serial() -> u32 {
    hash(&zemock_os::process::host_name()) as u32 | 1
}
