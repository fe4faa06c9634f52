//! The fabric as a graph: a vertex for each device, and an edge where two are linked.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use zemock_topology::{DeviceId, Link, Uuid};

use crate::device::Device;
use crate::handle_cell::{HandleCell, has_handle_cell};

/// Vertices and edges are made on demand, since a large node has very many.
#[derive(Default)]
pub struct Fabric {
    vertices: Mutex<BTreeMap<DeviceId, Arc<Vertex>>>,
    edges: Mutex<BTreeMap<EdgeKey, Arc<Edge>>>,
}

/// When a link goes down, the same two ends get another edge.
type EdgeKey = ([DeviceId; 2], Link);

pub struct Vertex {
    handle: HandleCell,
    pub device: Arc<Device>,
}

pub struct Edge {
    handle: HandleCell,
    pub ends: [Arc<Vertex>; 2],
    pub link: Link,
}

has_handle_cell!(Vertex, Edge);

impl Fabric {
    pub fn vertex(&self, device: &Arc<Device>) -> Arc<Vertex> {
        let new = || Arc::new(Vertex { handle: HandleCell::new(), device: device.clone() });
        self.vertices.lock().entry(device.spec.id).or_insert_with(new).clone()
    }

    /// The same edge whichever end asks.
    pub fn edge(&self, one: &Arc<Vertex>, other: &Arc<Vertex>) -> Option<Arc<Edge>> {
        let mut ends = [one, other];
        ends.sort_by_key(|end| end.device.spec.id);
        let [first, second] = ends.map(|end| &end.device.spec);
        let node = one.device.card.node();
        let link = node.topology.link(first, second, |port| node.is_up(port))?;
        let new = || Arc::new(Edge { handle: HandleCell::new(), ends: ends.map(Arc::clone), link });
        Some(self.edges.lock().entry(([first.id, second.id], link)).or_insert_with(new).clone())
    }
}

impl Edge {
    /// Made of the PCI address and tile of both ends, so it is the same in every process.
    pub fn uuid(&self) -> Uuid {
        let halves = self.ends.each_ref().map(|end| {
            let [_, _, _, _, _, _, low, high, bus, device, function, .., tile] =
                end.device.spec.uuid.0;
            [low, high, bus, device, function, 0, 0, tile]
        });
        Uuid(std::array::from_fn(|index| halves[index / 8][index % 8]))
    }
}
