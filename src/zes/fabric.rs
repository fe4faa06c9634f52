//! Xe Link ports.

use zemock_topology::Port;

use super::SysmanDevice;
use crate::ffi::prelude::*;

const MODEL: &str = "XeLink";
const LANES: i32 = 4;

impl Api {
    pub fn zesFabricPortGetProperties(
        port: &Arc<FabricPort>,
        out: Properties<zes_fabric_port_properties_t>,
    ) -> Result<()> {
        let (onSubdevice, subdeviceId) = port.location();
        out.set(zes_fabric_port_properties_t {
            model: c_array(MODEL),
            onSubdevice,
            subdeviceId,
            portId: id(port.kind),
            maxRxSpeed: speed(port),
            maxTxSpeed: speed(port),
            ..Default::default()
        })
    }

    pub fn zesFabricPortGetLinkType(
        _: &Arc<FabricPort>,
        out: Out<zes_fabric_link_type_t>,
    ) -> Result<()> {
        out.set(zes_fabric_link_type_t { desc: c_array(MODEL) })
    }

    pub fn zesFabricPortGetConfig(
        port: &Arc<FabricPort>,
        out: Properties<zes_fabric_port_config_t>,
    ) -> Result<()> {
        out.set(zes_fabric_port_config_t {
            enabled: (port.status() != ZES_FABRIC_PORT_STATUS_DISABLED).into(),
            beaconing: port.is_beaconing().into(),
            ..Default::default()
        })
    }

    pub fn zesFabricPortSetConfig(
        port: &Arc<FabricPort>,
        new: &zes_fabric_port_config_t,
    ) -> Result<()> {
        port.configure(new)
    }

    pub fn zesFabricPortGetState(
        port: &Arc<FabricPort>,
        out: Properties<zes_fabric_port_state_t>,
    ) -> Result<()> {
        let (status, down) = (port.status(), zes_fabric_port_speed_t::default());
        let (failureReasons, speed) = match status {
            ZES_FABRIC_PORT_STATUS_HEALTHY => (0, speed(port)),
            ZES_FABRIC_PORT_STATUS_FAILED => (ZES_FABRIC_PORT_FAILURE_FLAG_FAILED, down),
            _ => (0, down),
        };
        out.set(zes_fabric_port_state_t {
            status,
            failureReasons,
            remotePortId: id(port.kind.opposite()),
            rxSpeed: speed,
            txSpeed: speed,
            ..Default::default()
        })
    }

    pub fn zesFabricPortGetThroughput(
        port: &Arc<FabricPort>,
        out: Out<zes_fabric_port_throughput_t>,
    ) -> Result<()> {
        out.set(throughput(port))
    }

    /// # Safety
    /// `out` leads to the address of an array with an element for each port.
    pub unsafe fn zesFabricPortGetMultiPortThroughput(
        _: SysmanDevice,
        _: u32,
        ports: Handles<&Arc<FabricPort>>,
        out: Out<*mut zes_fabric_port_throughput_t>,
    ) -> Result<()> {
        card_rule!(!ports.is_empty(), InvalidArgument, "numPorts is 0");
        let readings: Vec<_> = ports.into_iter().map(|it| throughput(it)).collect();
        // SAFETY: the caller's contract.
        unsafe {
            Out::decode(out.get(), Parameter { name: "*pThroughput", length: 0 })?
                .set_all(&readings)
        };
        Ok(())
    }

    pub fn zesFabricPortGetFabricErrorCounters(
        port: &Arc<FabricPort>,
        out: Properties<zes_fabric_port_error_counters_t>,
    ) -> Result<()> {
        let linkFailureCount = port.failures();
        out.set(zes_fabric_port_error_counters_t { linkFailureCount, ..Default::default() })
    }
}

/// Ports count from 1, in the order of the cards that they lead to.
fn id(Port { near, far }: Port) -> zes_fabric_port_id_t {
    let portNumber = (far.card + usize::from(far.card < near.card)) as u8;
    zes_fabric_port_id_t { fabricId: near.card as u32, attachId: near.index, portNumber }
}

fn speed(port: &FabricPort) -> zes_fabric_port_speed_t {
    let bits = i64::from(port.card.spec.link_bandwidth) * 8_000_000_000;
    zes_fabric_port_speed_t {
        bitRate: if bits == 0 { -1 } else { bits / i64::from(LANES) },
        width: LANES,
    }
}

fn throughput(port: &FabricPort) -> zes_fabric_port_throughput_t {
    let (rxCounter, txCounter) = port.traffic();
    zes_fabric_port_throughput_t { timestamp: HostTime::now().microseconds(), rxCounter, txCounter }
}
