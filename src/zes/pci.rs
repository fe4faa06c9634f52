//! A card's link to the host.

use zemock_topology::{Bar, KernelDriver, SysmanFeature};

use super::SysmanDevice;
use crate::ffi::prelude::*;

/// The usual largest payload.
const PACKET: u64 = 256;
const UNKNOWN_SPEED: zes_pci_speed_t = zes_pci_speed_t { r#gen: -1, width: -1, maxBandwidth: -1 };

impl Api {
    pub fn zesDevicePciGetProperties(
        SysmanDevice(card): SysmanDevice,
        out: Properties<zes_pci_properties_t>,
    ) -> Result<()> {
        let downgrade = out.extend(|more: &mut zes_pci_link_speed_downgrade_ext_properties_t| {
            (more.pciLinkSpeedUpdateCapable, more.maxPciGenSupported) = (0, -1);
        });
        refuse_other_chains(card, &out, downgrade.is_some())?;
        let has_counters = card.sysman().has(SysmanFeature::PciCounters).into();
        out.set(zes_pci_properties_t {
            address: crate::ze::pci::address(card),
            maxSpeed: speed(card),
            haveBandwidthCounters: has_counters,
            havePacketCounters: has_counters,
            ..Default::default()
        })
    }

    pub fn zesDevicePciGetState(
        SysmanDevice(card): SysmanDevice,
        out: Properties<zes_pci_state_t>,
    ) -> Result<()> {
        let is_real = card.sysman().is_real();
        let downgrade = out.extend(|more: &mut zes_pci_link_speed_downgrade_ext_state_t| {
            more.pciLinkSpeedDowngradeStatus = 0
        });
        if downgrade.is_some() && !card.is_under(KernelDriver::Xe) {
            card.ensure_imaginary("state of a link's downgrade")?;
        }
        refuse_other_chains(card, &out, downgrade.is_some())?;
        out.set(zes_pci_state_t {
            status: if is_real { ZES_PCI_LINK_STATUS_UNKNOWN } else { ZES_PCI_LINK_STATUS_GOOD },
            speed: speed(card),
            ..Default::default()
        })
    }

    pub fn zesDevicePciGetBars(
        SysmanDevice(card): SysmanDevice,
        count: Out<u32>,
        bars: OutList<zes_pci_bar_properties_t>,
    ) -> Result<()> {
        let own = card.node().topology.bars(card.index);
        bars.fill_properties(count, &own, |out, &Bar { index, base, size, is_memory }| {
            let kind = if is_memory { ZES_PCI_BAR_TYPE_MEM } else { ZES_PCI_BAR_TYPE_MMIO };
            out.chain().change(|more: &mut zes_pci_bar_properties_1_2_t| {
                (more.r#type, more.index, more.base, more.size) = (kind, index, base, size);
                // Intel's driver says of each BAR whether the card can resize any.
                let can_resize = own.len() > 1 && !card.hides_from_caller();
                more.resizableBarSupported = can_resize.into();
                more.resizableBarEnabled = (can_resize && is_memory).into();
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
        card.ensure_sysman_has(SysmanFeature::PciCounters, "PCI counters")?;
        card.ensure_readable()?;
        let (rxCounter, txCounter) =
            (card.state().received.load(Relaxed), card.state().sent.load(Relaxed));
        out.set(zes_pci_stats_t {
            timestamp: HostTime::now().microseconds(),
            replayCounter: 0,
            packetCounter: (rxCounter + txCounter).div_ceil(PACKET),
            rxCounter,
            txCounter,
            speed: if card.sysman().is_real() { UNKNOWN_SPEED } else { speed(card) },
        })
    }
}

/// These calls of Intel's driver fail if the structure has a chain without the one link that they know.
fn refuse_other_chains<T: Tagged>(
    card: &Card,
    out: &Properties<T>,
    has_known_link: bool,
) -> Result<()> {
    // hwloc leaves both `stype` and `pNext` uninitialised.
    let has_chain = out.chain_if_tagged().first().is_some();
    card_rule!(
        !has_chain || has_known_link || !card.sysman().is_real(),
        InvalidArgument,
        "pNext has no structure that this call knows"
    );
    Ok(())
}

/// It comes from the configuration space, which only root can read.
fn speed(card: &Card) -> zes_pci_speed_t {
    if card.hides_from_caller() {
        return UNKNOWN_SPEED;
    }
    let speed = card.spec.pci_speed;
    zes_pci_speed_t {
        r#gen: speed.genVersion,
        width: speed.width,
        maxBandwidth: speed.maxBandwidth,
    }
}
