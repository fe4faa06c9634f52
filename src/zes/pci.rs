//! A card's link to the host.

use super::SysmanDevice;
use crate::ffi::prelude::*;

/// The usual largest payload.
const PACKET: u64 = 256;

impl Api {
    pub fn zesDevicePciGetProperties(
        SysmanDevice(card): SysmanDevice,
        out: Properties<zes_pci_properties_t>,
    ) -> Result<()> {
        let ze_pci_address_ext_t { domain, bus, device, function } = crate::ze::device::pci(card).0;
        out.set(zes_pci_properties_t {
            address: zes_pci_address_t { domain, bus, device, function },
            maxSpeed: speed(card),
            haveBandwidthCounters: 1,
            havePacketCounters: 1,
            ..Default::default()
        })
    }

    pub fn zesDevicePciGetState(
        SysmanDevice(card): SysmanDevice,
        out: Properties<zes_pci_state_t>,
    ) -> Result<()> {
        out.set(zes_pci_state_t {
            status: ZES_PCI_LINK_STATUS_GOOD,
            speed: speed(card),
            ..Default::default()
        })
    }

    /// The registers, and a window on all of the card's own memory. Nothing is behind their addresses.
    pub fn zesDevicePciGetBars(
        SysmanDevice(card): SysmanDevice,
        count: Out<u32>,
        bars: OutList<zes_pci_bar_properties_t>,
    ) -> Result<()> {
        let memory = (card.spec.memory * u64::from(card.spec.tiles)).next_power_of_two();
        let all = [(ZES_PCI_BAR_TYPE_MMIO, 0, 16 << 20), (ZES_PCI_BAR_TYPE_MEM, 2, memory)];
        let own = &all[..1 + usize::from(!card.spec.is_integrated())];
        bars.fill_properties(count, own, |out, &(kind, index, size)| {
            let base = (card.index as u64 + 1) << 48 | u64::from(index) << 46;
            out.extend(|more: &mut zes_pci_bar_properties_1_2_t| {
                (more.r#type, more.index, more.base, more.size) = (kind, index, base, size);
                let is_resized = (kind == ZES_PCI_BAR_TYPE_MEM).into();
                (more.resizableBarSupported, more.resizableBarEnabled) = (is_resized, is_resized);
            });
            out.set(zes_pci_bar_properties_t {
                r#type: kind,
                index,
                base,
                size,
                ..Default::default()
            })
        })
    }

    pub fn zesDevicePciGetStats(
        SysmanDevice(card): SysmanDevice,
        out: Out<zes_pci_stats_t>,
    ) -> Result<()> {
        let (rxCounter, txCounter) =
            (card.state().received.load(Relaxed), card.state().sent.load(Relaxed));
        out.set(zes_pci_stats_t {
            timestamp: HostTime::now().microseconds(),
            replayCounter: 0,
            packetCounter: (rxCounter + txCounter).div_ceil(PACKET),
            rxCounter,
            txCounter,
            speed: speed(card),
        })
    }
}

fn speed(card: &Card) -> zes_pci_speed_t {
    let speed = card.spec.pci_speed;
    zes_pci_speed_t {
        r#gen: speed.genVersion,
        width: speed.width,
        maxBandwidth: speed.maxBandwidth,
    }
}
