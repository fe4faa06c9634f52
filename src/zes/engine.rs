//! How busy engines are.

use super::SysmanDevice;
use crate::ffi::prelude::*;

impl Api {
    pub fn zesDeviceEnumEngineGroups(
        SysmanDevice(card): SysmanDevice,
        count: Out<u32>,
        groups: OutList<zes_engine_handle_t>,
    ) -> Result<()> {
        card.ensure_readable()?;
        groups.fill(count, &card.parts().engines, handles::of_permanent)
    }

    pub fn zesEngineGetProperties(
        group: &Arc<EngineGroup>,
        out: Properties<zes_engine_properties_t>,
    ) -> Result<()> {
        let (onSubdevice, subdeviceId) = group.location();
        out.extend(|more: &mut zes_engine_ext_properties_t| {
            more.countOfVirtualFunctionInstance = 0
        });
        out.set(zes_engine_properties_t {
            r#type: group.engine_type(),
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
        group.card.ensure_imaginary("activity by virtual function")?;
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
