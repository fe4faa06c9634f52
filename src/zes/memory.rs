//! The memory of a tile.

use zemock_topology::{KernelDriver, SysmanFeature};

use crate::ffi::prelude::*;

impl Api {
    pub fn zesMemoryGetProperties(
        module: &Arc<MemoryModule>,
        out: Properties<zes_mem_properties_t>,
    ) -> Result<()> {
        let (card, (onSubdevice, subdeviceId)) = (&module.card, module.location());
        let is_integrated = card.spec.is_integrated();
        let knows_size = match card.sysman().kernel_driver {
            None | Some(KernelDriver::Xe) => true,
            Some(KernelDriver::I915Prelim) => is_integrated || onSubdevice != 0,
            Some(KernelDriver::I915) => is_integrated,
        };
        let or_unknown = |known: Option<u32>| known.map_or(-1, u32::cast_signed);
        out.set(zes_mem_properties_t {
            r#type: memory_type(card),
            onSubdevice,
            subdeviceId,
            location: if is_integrated { ZES_MEM_LOC_SYSTEM } else { ZES_MEM_LOC_DEVICE },
            physicalSize: if knows_size { card.spec.memory } else { 0 },
            busWidth: or_unknown(card.sysman().bus_width),
            numChannels: or_unknown(card.sysman().channels),
            ..Default::default()
        })
    }

    pub fn zesMemoryGetState(
        module: &Arc<MemoryModule>,
        out: Properties<zes_mem_state_t>,
    ) -> Result<()> {
        let (card, tile) = (&module.card, module.first_tile());
        let is_damaged = card.node().tile(tile).is_memory_damaged.load(Relaxed);
        let health = match is_damaged {
            _ if !card.sysman().has(SysmanFeature::MemoryHealth) || card.hides_from_caller() => {
                ZES_MEM_HEALTH_UNKNOWN
            }
            true => ZES_MEM_HEALTH_CRITICAL,
            false => ZES_MEM_HEALTH_OK,
        };
        // The kernel tells only root how much of a card's own memory is in use.
        let knows_use = card.spec.sysman.is_privileged || card.spec.is_integrated();
        out.set(zes_mem_state_t {
            health,
            free: if knows_use { card.member.free_memory(tile) } else { card.spec.capacity },
            size: card.spec.memory,
            ..Default::default()
        })
    }

    pub fn zesMemoryGetBandwidth(
        module: &Arc<MemoryModule>,
        out: Out<zes_mem_bandwidth_t>,
    ) -> Result<()> {
        module
            .card
            .ensure_sysman_has(SysmanFeature::MemoryBandwidth, "counters of memory traffic")?;
        module.card.ensure_privileged()?;
        let (state, facts) =
            (module.card.node().tile(module.first_tile()), &module.card.spec.properties);
        let is_known = facts.bandwidthUnit == ZE_BANDWIDTH_UNIT_BYTES_PER_NANOSEC;
        out.set(zes_mem_bandwidth_t {
            readCounter: state.read.load(Relaxed),
            writeCounter: state.written.load(Relaxed),
            maxBandwidth: if is_known { u64::from(facts.readBandwidth) * 1_000_000_000 } else { 0 },
            timestamp: HostTime::now().microseconds(),
        })
    }
}

fn memory_type(card: &Card) -> zes_mem_type_t {
    /// `ZES_MEM_TYPE_FORCE_UINT32`, which Intel's driver gives for the host's memory.
    const UNKNOWN: zes_mem_type_t = zes_mem_type_t(0x7fff_ffff);
    // The two APIs give the same kinds of memory the same names, and different numbers.
    let kind = card.spec.properties.memoryType.name().and_then(|name| name.rsplit('_').next());
    if card.sysman().is_real() && card.spec.is_integrated() {
        return UNKNOWN;
    }
    if card.sysman().is_real() && kind.is_some_and(|kind| kind.starts_with("HBM")) {
        return ZES_MEM_TYPE_HBM;
    }
    let twin = zes_mem_type_t::NAMES.iter().find(|(name, _)| name.rsplit('_').next() == kind);
    twin.map_or(ZES_MEM_TYPE_DDR, |&(_, number)| zes_mem_type_t(number))
}
