//! The unit in which a message is checked.

use zemock_exec::{Access as Direction, AccessKind};
use zemock_xe::isa::message::Surface;

/// Neighbouring bytes that a message reaches.
#[derive(Clone, Copy)]
pub struct Piece {
    pub surface: Surface,
    pub address: u64,
    pub direction: Direction,
    /// What it is to the search for races.
    pub kind: AccessKind,
    /// The size of its elements.
    pub element: usize,
    pub channel: usize,
    /// Whether each element belongs to the next channel.
    pub is_shared: bool,
    /// Whether it is an element that starts within bounds and ends beyond them.
    pub straddles_end: bool,
}

impl Piece {
    /// A plain access by the first channel.
    pub fn new(surface: Surface, address: u64, direction: Direction, element: usize) -> Self {
        let kind = if direction == Direction::Read { AccessKind::Read } else { AccessKind::Write };
        Self {
            surface,
            address,
            direction,
            kind,
            element,
            channel: 0,
            is_shared: false,
            straddles_end: false,
        }
    }
}
