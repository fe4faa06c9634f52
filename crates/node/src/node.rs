//! A node that is mapped into this process.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::mem::offset_of;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use memmap2::{Advice, MmapOptions, MmapRaw};
use parking_lot::Mutex;
use zemock_os::futex::{self, Scope};
use zemock_topology::{Description, MAX_FILE_SIZE, Port, Tile, Topology};

use crate::directory::find_or_found;
use crate::file::Lock;
use crate::layout::{CardState, EngineId, Header, Layout, PortState, Shared, Slot, TileState};
use crate::{FileLimit, HostTime, Journal, Name, NodeFile};

/// At one time.
pub const MAX_PROCESSES: usize = 1024;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("node {name} runs {theirs}, whose cards are not those of {ours}")]
    OtherCards { name: Name, theirs: String, ours: String },
    #[error("node {0} was started by another version of zemock")]
    OtherVersion(Name),
    #[error("node {0} has its limit of {1} processes")]
    Full(Name, usize),
    #[error("cannot set up the node's state: {0}")]
    Io(#[from] io::Error),
}

pub struct Node {
    pub file: Arc<NodeFile>,
    pub topology: Arc<Topology>,
    pub(crate) layout: Layout,
    mapping: MmapRaw,
    /// The file's locks do not keep this process's own threads apart.
    pub(crate) threads: Mutex<()>,
}

impl NodeFile {
    /// The topology that the node was started with.
    pub fn description(&self) -> Result<Description, Error> {
        let size = self.header(offset_of!(Header, description_size))?;
        let mut bytes = vec![0; size.min(2 * MAX_FILE_SIZE) as usize];
        self.get()?.read_exact_at(&mut bytes, size_of::<Header>() as u64)?;
        let whole = String::from_utf8_lossy(&bytes);
        let (name, text) = whole.split_once('\0').unwrap_or_default();
        Ok(Description { name: name.into(), text: text.into() })
    }

    /// One word of the header.
    pub(crate) fn header(&self, offset: usize) -> Result<u64, Error> {
        let read = |offset| {
            let mut word = [0; 8];
            self.get()?.read_exact_at(&mut word, offset as u64).map(|()| u64::from_ne_bytes(word))
        };
        if read(offset_of!(Header, version))? != version() {
            return Err(Error::OtherVersion(self.name.clone()));
        }
        Ok(read(offset)?)
    }

    /// Fills an empty claim with a node that has room for `slots` processes.
    fn prepare(
        &self,
        description: &Description,
        topology: &Topology,
        slots: usize,
    ) -> io::Result<()> {
        let text = format!("{}\0{}", description.name, description.text);
        let size = Layout::new(topology, text.len()).slot(slots) as u64;
        let mut header = [0; size_of::<Header>()];
        for (offset, word) in [
            (offset_of!(Header, version), version()),
            (offset_of!(Header, fingerprint), hash(&topology.cards)),
            (offset_of!(Header, description_size), text.len() as u64),
            (offset_of!(Header, slots), slots as u64),
            (offset_of!(Header, journal_start), size),
            (offset_of!(Header, born), HostTime::now().0),
        ] {
            header[offset..][..size_of::<u64>()].copy_from_slice(&word.to_ne_bytes());
        }
        FileLimit::get().allow(size)?;
        FileLimit::append(self.get()?, &[&header, text.as_bytes()].concat())?;
        self.get()?.set_len(size)
    }
}

impl Node {
    /// A new node with room for `slots` processes, which runs while this process does.
    pub fn create(
        name: Name,
        description: &Description,
        topology: &Arc<Topology>,
        slots: usize,
    ) -> Result<Arc<Self>, Error> {
        let file = NodeFile::claim(name)?;
        file.prepare(description, topology, slots)?;
        file.found()?;
        Self::open(&Arc::new(file), &description.name, topology)
    }

    /// The node of this name, which is created if it is not running.
    pub fn named(
        name: &Name,
        description: &Description,
        topology: &Arc<Topology>,
    ) -> Result<Arc<Self>, Error> {
        let file =
            find_or_found(name, |claim| claim.prepare(description, topology, MAX_PROCESSES))?;
        let file = Arc::new(file);
        Self::open(&file, &description.name, topology).inspect_err(|_| file.unlock(Lock::Keeper))
    }

    /// Looks at a node, without keeping it running. `source` is what errors call the topology.
    pub fn open(
        file: &Arc<NodeFile>,
        source: &str,
        topology: &Arc<Topology>,
    ) -> Result<Arc<Self>, Error> {
        if file.header(offset_of!(Header, fingerprint))? != hash(&topology.cards) {
            let (name, theirs) = (file.name.clone(), file.description()?.name);
            return Err(Error::OtherCards { name, theirs, ours: source.into() });
        }
        let description_size = file.header(offset_of!(Header, description_size))?;
        let slots = file.header(offset_of!(Header, slots))?;
        Self::map(file, topology, Layout::new(topology, description_size as usize), slots as usize)
    }

    pub fn keep(self: Arc<Self>) -> Result<Arc<Self>, Error> {
        self.file.try_lock(Lock::Keeper)?;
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
        [Advice::DontFork, Advice::DontDump].into_iter().try_for_each(|it| mapping.advise(it))?;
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

    pub fn port(&self, port: Port) -> &PortState {
        self.at(self.layout.port(port))
    }

    /// All that a tile has, exposed or not.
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
    pub fn is_kept(&self) -> bool {
        self.file.is_running()
    }

    /// Stops keeping the node running, and says whether this process was the last to.
    pub fn leave(&self) -> bool {
        self.file.unlock(Lock::Keeper);
        !self.is_kept()
    }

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

    pub fn await_change(&self, seen: u32, at_most: Option<Duration>) {
        futex::wait(&self.header().changes, Scope::Shared, seen, at_most);
    }

    pub fn announce(&self) {
        self.header().changes.fetch_add(1, SeqCst);
        futex::wake_all(&self.header().changes, Scope::Shared);
    }
}

fn version() -> u64 {
    hash(&(env!("CARGO_PKG_VERSION"), size_of::<(Header, CardState, TileState, PortState, Slot)>()))
}

/// A number for this host, so that a named node's cards differ from those on a job's other hosts.
pub fn host_serial() -> u32 {
    hash(&rustix::system::uname().nodename()) as u32 | 1
}

fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
