//! The links between tiles, as `zeFabricEdgeGetExp` reports them.

use crate::reader::{Entry, Result};
use crate::{Card, Device, MAX_TILES, Peers, Topology};

/// The way from one device to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// Between the tiles of a card.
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

impl Topology {
    /// Tiles of different cards are linked directly if they are in the same plane.
    pub fn link(&self, from: &Device, to: &Device) -> Option<Link> {
        if from.card == to.card {
            return from.tiles.iter().all(|tile| !to.tiles.contains(tile)).then_some(Link::Mdfi);
        }
        let (near, far) = (&self.cards[from.card], &self.cards[to.card]);
        if near.driver != far.driver || near.peers.min(far.peers) != Peers::XeLink {
            return None;
        }
        let bandwidth = near.link_bandwidth.min(far.link_bandwidth);
        let planes = |card: &Card, device: &Device| -> Vec<u32> {
            device.tiles.iter().map(|&tile| card.planes[tile as usize]).collect()
        };
        let pairs = |ours: &[u32], theirs: &[u32]| -> u32 {
            ours.iter()
                .map(|plane| theirs.iter().filter(|&other| other == plane).count() as u32)
                .sum()
        };
        let (ours, theirs) = (planes(near, from), planes(far, to));
        match pairs(&ours, &theirs) {
            0 if pairs(&near.planes, &theirs) > 0 => Some(Link::MdfiThenXeLink { bandwidth }),
            0 if pairs(&ours, &far.planes) > 0 => Some(Link::XeLinkThenMdfi { bandwidth }),
            0 => None,
            direct => Some(Link::XeLink { bandwidth: bandwidth * direct }),
        }
    }
}

/// The key `planes`: for each of `count` cards, the plane of each of its tiles.
pub(crate) fn planes(entry: Option<Entry>, count: usize, tiles: u32) -> Result<Vec<Vec<u32>>> {
    let Some(entry) = entry else { return Ok(vec![(0..tiles).collect(); count]) };
    if entry.items().len() != count
        || entry.items().any(|card| card.items().len() != tiles as usize)
    {
        return Err(entry.error(format_args!(
            "must have {count} lists, one for each card, of {tiles} planes, one for each tile"
        )));
    }
    entry
        .items()
        .map(|card| card.items().map(|plane| plane.integer(0..=MAX_TILES - 1)).collect())
        .collect()
}
