//! How busy engines are.

use crate::ffi::prelude::*;

impl Api {
    pub fn zesEngineGetProperties(
        group: &Arc<EngineGroup>,
        out: Properties<zes_engine_properties_t>,
    ) -> Result<()> {
        let (onSubdevice, subdeviceId) = group.location();
        let kind = match group.kind {
            Engines::Group { computes: None } => ZES_ENGINE_GROUP_ALL,
            Engines::Group { computes: Some(true) } => ZES_ENGINE_GROUP_COMPUTE_ALL,
            Engines::Group { computes: Some(false) } => ZES_ENGINE_GROUP_COPY_ALL,
            Engines::Single(engine) if group.card.node().computes(engine) => {
                ZES_ENGINE_GROUP_COMPUTE_SINGLE
            }
            Engines::Single(_) => ZES_ENGINE_GROUP_COPY_SINGLE,
        };
        out.extend(|more: &mut zes_engine_ext_properties_t| {
            more.countOfVirtualFunctionInstance = 0
        });
        out.set(zes_engine_properties_t {
            r#type: kind,
            onSubdevice,
            subdeviceId,
            ..Default::default()
        })
    }

    pub fn zesEngineGetActivity(
        group: &Arc<EngineGroup>,
        out: Out<zes_engine_stats_t>,
    ) -> Result<()> {
        out.set(activity(group)?)
    }

    /// There are no virtual functions, so the physical one has the only entry.
    pub fn zesEngineGetActivityExt(
        group: &Arc<EngineGroup>,
        count: Out<u32>,
        out: OutList<zes_engine_stats_t>,
    ) -> Result<()> {
        out.fill(count, [group], |group| activity(group))
    }
}

fn activity(group: &EngineGroup) -> Result<zes_engine_stats_t> {
    group.card.ensure_privileged()?;
    let now = HostTime::now();
    Ok(zes_engine_stats_t {
        activeTime: group.busy(now).as_micros() as u64,
        timestamp: now.microseconds(),
    })
}
