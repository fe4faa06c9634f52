//! The tiles of a node and the links between them, as `zeFabricEdgeGetExp` and sysman report them.
//!
//! Xe Link joins tiles of different cards that are in the same *plane*.

use crate::{Device, Peers, Topology};

/// The route from one device to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Link {
    /// Between the tiles of a card, by Intel's multi-die fabric interface.
    Mdfi,
    /// Bytes per nanosecond, summed over the pairs of tiles that are linked.
    XeLink {
        bandwidth: u32,
    },
    /// To another tile of the first card, and from there by Xe Link.
    MdfiThenXeLink {
        bandwidth: u32,
    },
    XeLinkThenMdfi {
        bandwidth: u32,
    },
}

impl Link {
    /// The name that Intel's driver gives it.
    pub fn model(self) -> &'static str {
        match self {
            Self::Mdfi => "MDFI",
            Self::XeLink { .. } => "XeLink",
            Self::MdfiThenXeLink { .. } => "MDFI-XeLink",
            Self::XeLinkThenMdfi { .. } => "XeLink-MDFI",
        }
    }

    /// 0 where it is not known.
    pub fn bandwidth(self) -> u32 {
        match self {
            Self::Mdfi => 0,
            Self::XeLink { bandwidth }
            | Self::MdfiThenXeLink { bandwidth }
            | Self::XeLinkThenMdfi { bandwidth } => bandwidth,
        }
    }
}

/// A physical tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tile {
    /// Index into [`Topology::cards`].
    pub card: usize,
    pub index: u32,
}

/// One end of an Xe Link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Port {
    pub near: Tile,
    pub far: Tile,
}

impl Port {
    pub fn opposite(self) -> Self {
        Self { near: self.far, far: self.near }
    }
}

impl Topology {
    /// All tiles, or those with the given numbers.
    pub fn select_tiles(
        &self,
        card: Option<usize>,
        tile: Option<u32>,
    ) -> impl Iterator<Item = Tile> {
        let cards = card.map_or(0..self.cards.len(), |card| card..card + 1);
        let tiles =
            |card: usize| (0..self.cards[card].tiles).map(move |index| Tile { card, index });
        cards.flat_map(tiles).filter(move |one| tile.is_none_or(|tile| tile == one.index))
    }

    /// The ports of such tiles that lead to `peer`, or to any card. A tile has one for each other
    /// card in its plane.
    pub fn select_ports(
        &self,
        card: Option<usize>,
        tile: Option<u32>,
        peer: Option<usize>,
    ) -> impl Iterator<Item = Port> {
        self.select_tiles(card, tile).flat_map(move |near| {
            let peers = peer.map_or(0..self.cards.len(), |peer| peer..peer + 1);
            peers.filter(move |&peer| self.are_linked(near.card, peer)).filter_map(move |card| {
                let plane = self.cards[near.card].planes[near.index as usize];
                let index = self.cards[card].planes.iter().position(|&other| other == plane)?;
                Some(Port { near, far: Tile { card, index: index as u32 } })
            })
        })
    }

    fn are_linked(&self, one: usize, other: usize) -> bool {
        let (near, far) = (&self.cards[one], &self.cards[other]);
        one != other && near.driver == far.driver && near.peers.min(far.peers) == Peers::XeLink
    }

    /// The route between two devices, over the ports that are up.
    pub fn link(&self, from: &Device, to: &Device, is_up: impl Fn(Port) -> bool) -> Option<Link> {
        if from.card == to.card {
            return from.tiles.iter().all(|tile| !to.tiles.contains(tile)).then_some(Link::Mdfi);
        }
        let bandwidth =
            self.cards[from.card].link_bandwidth.min(self.cards[to.card].link_bandwidth);
        let ports =
            self.select_ports(Some(from.card), None, Some(to.card)).filter(|&port| is_up(port));
        let ends =
            |Port { near, far }| (from.tiles.contains(&near.index), to.tiles.contains(&far.index));
        let ends: Vec<_> = ports.map(ends).collect();
        match ends.iter().filter(|&&ends| ends == (true, true)).count() as u32 {
            0 if ends.contains(&(false, true)) => Some(Link::MdfiThenXeLink { bandwidth }),
            0 if ends.contains(&(true, false)) => Some(Link::XeLinkThenMdfi { bandwidth }),
            0 => None,
            direct => Some(Link::XeLink { bandwidth: bandwidth * direct }),
        }
    }
}
