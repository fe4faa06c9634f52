//! Computes where each structure lies in a node's file.
//!
//! In order, the file holds the header, the topology's text, the cards, the tiles, the engines, the
//! fabric ports and a slot for each process. From there to its end is the journal.

use zemock_topology::{Port, Tile, Topology};

use crate::state::{
    CardState, EngineCounters, EngineState, Header, MemoryCounters, PortState, Slot, TileState,
};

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
            let mut per_tile = 0;
            for group in &card.queue_groups {
                per_tile += group.numQueues as usize;
                groups.push(per_tile);
            }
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

    /// A slot is followed by its process's counters for each tile, and then for each engine.
    pub fn slot(&self, slot: usize) -> usize {
        let size = self.engine_counters_offset() + self.engines * size_of::<EngineCounters>();
        let first = self.first_port() + self.tiles * self.cards.len() * size_of::<PortState>();
        first.next_multiple_of(64) + slot * size.next_multiple_of(64)
    }

    pub fn memory_counters(&self, slot: usize, tile: Tile) -> usize {
        self.slot(slot) + size_of::<Slot>() + self.tile_number(tile) * size_of::<MemoryCounters>()
    }

    pub fn engine_counters(&self, slot: usize, engine: EngineId) -> usize {
        self.slot(slot)
            + self.engine_counters_offset()
            + self.engine_number(engine) * size_of::<EngineCounters>()
    }

    fn first_engine(&self) -> usize {
        self.card(self.cards.len()) + self.tiles * size_of::<TileState>()
    }

    fn first_port(&self) -> usize {
        self.first_engine() + self.engines * size_of::<EngineState>()
    }

    fn engine_counters_offset(&self) -> usize {
        size_of::<Slot>() + self.tiles * size_of::<MemoryCounters>()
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
