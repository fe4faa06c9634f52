//! The memory of a tile.

use crate::ffi::prelude::*;

impl Api {
    pub fn zesMemoryGetProperties(
        module: &Arc<MemoryModule>,
        out: Properties<zes_mem_properties_t>,
    ) -> Result<()> {
        let (facts, (onSubdevice, subdeviceId)) = (&module.card.spec, module.location());
        // The two APIs give the same kinds of memory the same names, and different numbers.
        let kind = facts.properties.memoryType.name().and_then(|name| name.rsplit('_').next());
        let twin = zes_mem_type_t::NAMES.iter().find(|(name, _)| name.rsplit('_').next() == kind);
        out.set(zes_mem_properties_t {
            r#type: twin.map_or(ZES_MEM_TYPE_DDR, |&(_, number)| zes_mem_type_t(number)),
            onSubdevice,
            subdeviceId,
            location: ZES_MEM_LOC_DEVICE,
            physicalSize: facts.memory,
            // The spec's value for unknown.
            busWidth: -1,
            numChannels: -1,
            ..Default::default()
        })
    }

    pub fn zesMemoryGetState(
        module: &Arc<MemoryModule>,
        out: Properties<zes_mem_state_t>,
    ) -> Result<()> {
        let (card, tile) = (&module.card, module.first_tile());
        let is_damaged = card.node().tile(tile).is_memory_damaged.load(Relaxed);
        // The kernel tells only root how much is in use.
        let free = card.ensure_privileged().map(|()| card.member.free_memory(tile));
        out.set(zes_mem_state_t {
            health: if is_damaged { ZES_MEM_HEALTH_CRITICAL } else { ZES_MEM_HEALTH_OK },
            free: free.unwrap_or(card.spec.capacity),
            size: card.spec.memory,
            ..Default::default()
        })
    }

    pub fn zesMemoryGetBandwidth(
        module: &Arc<MemoryModule>,
        out: Out<zes_mem_bandwidth_t>,
    ) -> Result<()> {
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
