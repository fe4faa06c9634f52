//! The fabric as a graph: a vertex for each device handle, and an edge where two are linked.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use zemock_topology::{DeviceId, Link, Uuid};

use super::{Device, Identity};

pub struct Vertex {
    pub(super) identity: Identity,
    pub device: &'static Device,
}

pub struct Edge {
    pub(super) identity: Identity,
    pub ends: [&'static Vertex; 2],
    pub link: Link,
}

impl Vertex {
    pub fn of(device: &'static Device) -> &'static Self {
        device.vertex.get_or_init(|| Self { identity: Identity::new(), device })
    }

    /// The same edge whichever end asks. Edges are made on demand, since a large node has very many.
    pub fn edge(&'static self, other: &'static Self) -> Option<&'static Edge> {
        static EDGES: Mutex<BTreeMap<([DeviceId; 2], Link), &Edge>> = Mutex::new(BTreeMap::new());
        let mut ends = [self, other];
        ends.sort_by_key(|end| end.device.facts.id);
        let live = self.device.card.live();
        let link =
            live.topology.link(ends[0].device.facts, ends[1].device.facts, |port| live.is_up(port));
        let new = |link| &*Box::leak(Box::new(Edge { identity: Identity::new(), ends, link }));
        let ids = ends.map(|end| end.device.facts.id);
        link.map(|link| *EDGES.lock().entry((ids, link)).or_insert_with(|| new(link)))
    }
}

impl Edge {
    /// Made of the PCI address and tile of both ends, so it is the same in every process.
    pub fn uuid(&self) -> Uuid {
        let half = |end: &Vertex| {
            let [_, _, _, _, _, _, low, high, bus, device, function, .., tile] =
                end.device.facts.uuid.0;
            [low, high, bus, device, function, 0, 0, tile]
        };
        let halves = self.ends.map(half);
        Uuid(std::array::from_fn(|index| halves[index / 8][index % 8]))
    }
}
