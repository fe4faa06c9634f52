//! What lies where in a node's file: the header, the topology's text, the state, and from there to
//! the end the journal. Every field starts as zero.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use zemock_topology::{Port, Tile, Topology};

/// Those that Intel's driver reports.
pub const RAS_CATEGORIES: usize = 10;

/// A part of the state.
///
/// # Safety
/// It is made of atomics that any bits are valid for, or that only this crate's code has written.
pub(crate) unsafe trait Shared {}

macro_rules! shared {
    ($($(#[$doc:meta])* struct $name:ident { $($(#[$field_doc:meta])* $visibility:vis $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[repr(C, align(8))]
        pub struct $name { $($(#[$field_doc])* $visibility $field: $type,)* }

        // SAFETY: all fields are atomics.
        unsafe impl Shared for $name {}
    )*};
}

shared! {
    struct Header {
        /// Of this program's version.
        pub version: AtomicU64,
        /// Of the cards.
        pub fingerprint: AtomicU64,
        pub description_size: AtomicU64,
        pub slots: AtomicU64,
        pub journal_start: AtomicU64,
        pub born: AtomicU64,
        /// No slot from this one on has been used.
        pub slots_used: AtomicU64,
        /// The futex word for all that watch the node.
        pub changes: AtomicU32,
        /// How many rules have been injected into the journal.
        pub injections: AtomicU32,
    }

    struct CardState {
        /// Odd while the card is lost. A reset moves it on to the next even number.
        pub(crate) health: AtomicU64,
        /// How often each sysman event has happened, by its bit.
        pub(crate) events: [AtomicU32; 32],
        /// Milliwatts plus one, or 0 for the default: sustained, and peak.
        pub(crate) power_limits: [AtomicU32; 2],
        /// Milliseconds, or 0 for the default.
        pub power_interval: AtomicU32,
        /// Now, and after the next reset.
        pub is_ecc_off: [AtomicBool; 2],
        /// Bytes over PCI.
        pub received: AtomicU64,
        pub sent: AtomicU64,
    }

    /// The time that something was busy.
    struct Activity {
        pub(crate) busy: AtomicU64,
        /// The end of the last interval in `busy`.
        pub(crate) until: AtomicU64,
    }

    struct Ras {
        pub errors: [AtomicU64; RAS_CATEGORIES],
        pub thresholds: [AtomicU64; RAS_CATEGORIES],
        pub total_threshold: AtomicU64,
    }

    struct TileState {
        /// Of any engine, any compute engine and any copy engine.
        pub(crate) activity: [Activity; 3],
        /// Bytes of its memory.
        pub read: AtomicU64,
        pub written: AtomicU64,
        /// Correctable, and uncorrectable.
        pub ras: [Ras; 2],
        pub is_memory_damaged: AtomicBool,
        /// MHz, or 0 for the card's own limit.
        pub(crate) frequency_range: [AtomicU32; 2],
        /// The time and the busy time up to which the next three are worked out.
        pub(crate) settled: [AtomicU64; 2],
        pub(crate) microjoules: AtomicU64,
        pub(crate) throttled: AtomicU64,
        /// The bits of an `f64`: degrees above the idle temperature.
        pub(crate) warmth: AtomicU64,
    }

    struct EngineState {
        pub(crate) activity: Activity,
        /// Nanoseconds before each command, or all ones for ever.
        pub(crate) delay: AtomicU64,
    }

    struct PortState {
        pub has_failed: AtomicBool,
        pub is_disabled: AtomicBool,
        pub is_beaconing: AtomicBool,
        pub failures: AtomicU64,
        pub received: AtomicU64,
        pub sent: AtomicU64,
    }

    struct Slot {
        /// 0 if the slot is free.
        pub pid: AtomicU32,
        /// When the process joined, which tells it from others with its pid.
        pub joined: AtomicU64,
        pub name: [AtomicU64; 2],
    }

    /// One process's bytes on one tile.
    struct Holding {
        /// `used`, and what it is about to know whether it may have.
        pub claimed: AtomicU64,
        pub used: AtomicU64,
        pub peak: AtomicU64,
    }

    /// One process's work on one engine.
    struct EngineUse {
        pub launches: AtomicU64,
        pub bytes: AtomicU64,
    }
}

/// A physical engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EngineId {
    pub tile: Tile,
    pub ordinal: u32,
    pub index: u32,
}

/// Gives the offset of each part.
pub(crate) struct Layout {
    cards: Vec<CardLayout>,
    /// How many tiles and engines the node has.
    tiles: usize,
    engines: usize,
    start: usize,
}

struct CardLayout {
    first_tile: usize,
    first_engine: usize,
    /// Where each queue group starts among the engines of a tile, and then their number.
    groups: Vec<usize>,
}

impl Layout {
    pub fn new(topology: &Topology, description_size: usize) -> Self {
        let (mut cards, mut tiles, mut engines) = (Vec::new(), 0, 0);
        for card in &topology.cards {
            let mut groups = vec![0];
            card.queue_groups
                .iter()
                .for_each(|group| groups.push(groups[groups.len() - 1] + group.numQueues as usize));
            let per_tile = groups[groups.len() - 1];
            cards.push(CardLayout { first_tile: tiles, first_engine: engines, groups });
            tiles += card.tiles as usize;
            engines += card.tiles as usize * per_tile;
        }
        let start = (size_of::<Header>() + description_size).next_multiple_of(64);
        Self { cards, tiles, engines, start }
    }

    pub fn card(&self, card: usize) -> usize {
        self.start + card * size_of::<CardState>()
    }

    pub fn tile(&self, tile: Tile) -> usize {
        self.card(self.cards.len()) + self.tile_number(tile) * size_of::<TileState>()
    }

    pub fn engine(&self, engine: EngineId) -> usize {
        self.first_engine() + self.engine_number(engine) * size_of::<EngineState>()
    }

    pub fn port(&self, port: Port) -> usize {
        let number = self.tile_number(port.near) * self.cards.len() + port.far.card;
        self.first_port() + number * size_of::<PortState>()
    }

    /// A slot is followed by its holdings and its tallies.
    pub fn slot(&self, slot: usize) -> usize {
        let size = self.first_tally() + self.engines * size_of::<EngineUse>();
        let first = self.first_port() + self.tiles * self.cards.len() * size_of::<PortState>();
        first.next_multiple_of(64) + slot * size.next_multiple_of(64)
    }

    pub fn holding(&self, slot: usize, tile: Tile) -> usize {
        self.slot(slot) + size_of::<Slot>() + self.tile_number(tile) * size_of::<Holding>()
    }

    pub fn engine_use(&self, slot: usize, engine: EngineId) -> usize {
        self.slot(slot) + self.first_tally() + self.engine_number(engine) * size_of::<EngineUse>()
    }

    fn first_engine(&self) -> usize {
        self.card(self.cards.len()) + self.tiles * size_of::<TileState>()
    }

    fn first_port(&self) -> usize {
        self.first_engine() + self.engines * size_of::<EngineState>()
    }

    fn first_tally(&self) -> usize {
        size_of::<Slot>() + self.tiles * size_of::<Holding>()
    }

    fn tile_number(&self, tile: Tile) -> usize {
        self.cards[tile.card].first_tile + tile.index as usize
    }

    fn engine_number(&self, EngineId { tile, ordinal, index }: EngineId) -> usize {
        let CardLayout { first_engine, groups, .. } = &self.cards[tile.card];
        let per_tile = groups[groups.len() - 1];
        first_engine + tile.index as usize * per_tile + groups[ordinal as usize] + index as usize
    }
}
