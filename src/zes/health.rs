//! ECC, and the counters of errors.

use zemock_topology::SysmanFeature;

use super::SysmanDevice;
use crate::ffi::prelude::*;

impl Api {
    pub fn zesDeviceEccAvailable(
        SysmanDevice(card): SysmanDevice,
        out: Out<ze_bool_t>,
    ) -> Result<()> {
        ensure_ecc_calls(card)?;
        out.set(card.spec.sysman.has_ecc.into())
    }

    pub fn zesDeviceEccConfigurable(card: SysmanDevice, out: Out<ze_bool_t>) -> Result<()> {
        Self::zesDeviceEccAvailable(card, out)
    }

    pub fn zesDeviceGetEccState(
        SysmanDevice(card): SysmanDevice,
        out: Properties<zes_device_ecc_properties_t>,
    ) -> Result<()> {
        ensure_ecc_calls(card)?;
        let Ecc { default, current: currentState, pending: pendingState } = card.ecc();
        out.chain().change(|more: &mut zes_device_ecc_default_properties_ext_t| {
            more.defaultState = default
        });
        let is_pending = currentState != pendingState;
        out.set(zes_device_ecc_properties_t {
            currentState,
            pendingState,
            pendingAction: if is_pending {
                ZES_DEVICE_ACTION_WARM_CARD_RESET
            } else {
                ZES_DEVICE_ACTION_NONE
            },
            ..Default::default()
        })
    }

    pub fn zesDeviceSetEccState(
        SysmanDevice(card): SysmanDevice,
        new: &zes_device_ecc_desc_t,
        out: Properties<zes_device_ecc_properties_t>,
    ) -> Result<()> {
        ensure_ecc_calls(card)?;
        card.set_ecc(new.state)?;
        Self::zesDeviceGetEccState(SysmanDevice(card), out)
    }

    pub fn zesRasGetProperties(
        set: &Arc<ErrorSet>,
        out: Properties<zes_ras_properties_t>,
    ) -> Result<()> {
        let (onSubdevice, subdeviceId) = set.location();
        out.set(zes_ras_properties_t {
            r#type: set.kind,
            onSubdevice,
            subdeviceId,
            ..Default::default()
        })
    }

    pub fn zesRasGetConfig(set: &Arc<ErrorSet>, out: Properties<zes_ras_config_t>) -> Result<()> {
        let (RasConfig { total, by_category }, mut config) = (set.config()?, out.get());
        (config.totalThreshold, config.detailedThresholds.category) = (total, by_category);
        out.set(config)
    }

    pub fn zesRasSetConfig(set: &Arc<ErrorSet>, new: &zes_ras_config_t) -> Result<()> {
        set.set_config(RasConfig {
            total: new.totalThreshold,
            by_category: new.detailedThresholds.category,
        })
    }

    pub fn zesRasGetState(
        set: &Arc<ErrorSet>,
        clear: ze_bool_t,
        out: Properties<zes_ras_state_t>,
    ) -> Result<()> {
        out.set(zes_ras_state_t { category: set.basic_errors(clear != 0)?, ..Default::default() })
    }

    pub fn zesRasGetStateExp(
        set: &Arc<ErrorSet>,
        count: Out<u32>,
        out: OutList<zes_ras_state_exp_t>,
    ) -> Result<()> {
        out.fill(count, set.categories(), |category| {
            Ok(zes_ras_state_exp_t { category, errorCounter: set.errors(category)? })
        })
    }

    pub fn zesRasClearStateExp(
        set: &Arc<ErrorSet>,
        category: zes_ras_error_category_exp_t,
    ) -> Result<()> {
        set.clear(category)
    }
}

/// They go to the card's firmware, which only root can reach. The code for `ZES_ENABLE_SYSMAN` tries
/// that on every product, and the newer code only on some.
fn ensure_ecc_calls(card: &Card) -> Result<()> {
    if card.hides_from_caller() {
        return Err(lacking("ECC state to an unprivileged caller"));
    }
    if card.spec.sysman.has_ecc && runtime()?.sysman.is_legacy_only() {
        return Ok(());
    }
    card.ensure_sysman_has(SysmanFeature::Ecc, "ECC state")
}
