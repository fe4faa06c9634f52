//! Fabric vertices and edges.

use zemock_topology::Link;

use crate::ffi::prelude::*;

fn vertex_of(device: &Arc<Device>) -> Result<ze_fabric_vertex_handle_t> {
    handles::of_permanent(&runtime()?.fabric.vertex(device))
}

impl Api {
    pub fn zeFabricVertexGetExp(
        driver: &Arc<Driver>,
        count: Out<u32>,
        vertices: OutList<ze_fabric_vertex_handle_t>,
    ) -> Result<()> {
        vertices.fill(count, &driver.devices, vertex_of)
    }

    pub fn zeFabricVertexGetSubVerticesExp(
        vertex: &Arc<Vertex>,
        count: Out<u32>,
        vertices: OutList<ze_fabric_vertex_handle_t>,
    ) -> Result<()> {
        vertices
            .fill(count, &vertex.device.spec.sub_devices, |&id| vertex_of(runtime()?.device(id)))
    }

    pub fn zeFabricVertexGetPropertiesExp(
        vertex: &Arc<Vertex>,
        out: Properties<ze_fabric_vertex_exp_properties_t>,
    ) -> Result<()> {
        let facts = &vertex.device.spec;
        out.set(ze_fabric_vertex_exp_properties_t {
            uuid: ze_uuid_t { id: facts.uuid.0 },
            r#type: if facts.is_subdevice {
                ZE_FABRIC_VERTEX_EXP_TYPE_SUBDEVICE
            } else {
                ZE_FABRIC_VERTEX_EXP_TYPE_DEVICE
            },
            address: super::pci::address(&vertex.device.card),
            ..Default::default()
        })
    }

    pub fn zeFabricVertexGetDeviceExp(
        vertex: &Arc<Vertex>,
        out: Out<ze_device_handle_t>,
    ) -> Result<()> {
        out.set(handles::of_permanent(&vertex.device)?)
    }

    pub fn zeDeviceGetFabricVertexExp(
        device: &Arc<Device>,
        out: Out<ze_fabric_vertex_handle_t>,
    ) -> Result<()> {
        out.set(vertex_of(device)?)
    }

    pub fn zeFabricEdgeGetExp(
        one: &Arc<Vertex>,
        other: &Arc<Vertex>,
        count: Out<u32>,
        edges: OutList<ze_fabric_edge_handle_t>,
    ) -> Result<()> {
        edges.fill(count, &runtime()?.fabric.edge(one, other), handles::of_permanent)
    }

    pub fn zeFabricEdgeGetVerticesExp(
        edge: &Arc<Edge>,
        one: Out<ze_fabric_vertex_handle_t>,
        other: Out<ze_fabric_vertex_handle_t>,
    ) -> Result<()> {
        one.set(handles::of_permanent(&edge.ends[0])?)?;
        other.set(handles::of_permanent(&edge.ends[1])?)
    }

    pub fn zeFabricEdgeGetPropertiesExp(
        edge: &Arc<Edge>,
        out: Properties<ze_fabric_edge_exp_properties_t>,
    ) -> Result<()> {
        out.set(properties(edge))
    }
}

pub(super) fn properties(edge: &Edge) -> ze_fabric_edge_exp_properties_t {
    let bandwidth = edge.link.bandwidth();
    // Intel's driver knows no latency for a path that crosses a card.
    let is_one_hop = matches!(edge.link, Link::XeLink { .. });
    ze_fabric_edge_exp_properties_t {
        uuid: ze_uuid_t { id: edge.uuid().0 },
        model: c_array(edge.link.model()),
        bandwidth,
        bandwidthUnit: if bandwidth > 0 {
            ZE_BANDWIDTH_UNIT_BYTES_PER_NANOSEC
        } else {
            ZE_BANDWIDTH_UNIT_UNKNOWN
        },
        latency: is_one_hop.into(),
        latencyUnit: if is_one_hop { ZE_LATENCY_UNIT_HOP } else { ZE_LATENCY_UNIT_UNKNOWN },
        duplexity: ZE_FABRIC_EDGE_EXP_DUPLEXITY_FULL_DUPLEX,
        ..Default::default()
    }
}
