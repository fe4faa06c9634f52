//! ECC, and the counters of errors.

use zemock_node::{RAS_CATEGORIES, RasCounters};

use super::Managed;
use crate::ffi::prelude::*;

impl Api {
    pub fn zesDeviceEccAvailable(Managed(card): Managed, out: Out<ze_bool_t>) -> Result<()> {
        out.set(card.spec.sysman.has_ecc.into())
    }

    pub fn zesDeviceEccConfigurable(card: Managed, out: Out<ze_bool_t>) -> Result<()> {
        Self::zesDeviceEccAvailable(card, out)
    }

    pub fn zesDeviceGetEccState(
        Managed(card): Managed,
        out: Properties<zes_device_ecc_properties_t>,
    ) -> Result<()> {
        let state = |is_off: bool| match (card.spec.sysman.has_ecc, is_off) {
            (false, _) => ZES_DEVICE_ECC_STATE_UNAVAILABLE,
            (true, false) => ZES_DEVICE_ECC_STATE_ENABLED,
            (true, true) => ZES_DEVICE_ECC_STATE_DISABLED,
        };
        let currentState = state(card.state().is_ecc_off.load(Relaxed));
        let pendingState = state(card.state().is_ecc_off_pending.load(Relaxed));
        out.extend(|more: &mut zes_device_ecc_default_properties_ext_t| {
            more.defaultState = state(false)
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
        Managed(card): Managed,
        new: &zes_device_ecc_desc_t,
        out: Properties<zes_device_ecc_properties_t>,
    ) -> Result<()> {
        ensure!(card.spec.sysman.has_ecc, UnsupportedFeature, "the card has no ECC");
        let is_off = new.state == ZES_DEVICE_ECC_STATE_DISABLED;
        let is_valid = is_off || new.state == ZES_DEVICE_ECC_STATE_ENABLED;
        ensure!(is_valid, InvalidEnumeration, "ECC can only be enabled or disabled");
        card.ensure_privileged()?;
        card.state().is_ecc_off_pending.store(is_off, Relaxed);
        Self::zesDeviceGetEccState(Managed(card), out)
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
        let (ras, mut config) = (counters(set)?, out.get());
        config.totalThreshold = ras.total_threshold.load(Relaxed);
        config.detailedThresholds.category =
            std::array::from_fn(|it| ras.thresholds[it].load(Relaxed));
        out.set(config)
    }

    pub fn zesRasSetConfig(set: &Arc<ErrorSet>, new: &zes_ras_config_t) -> Result<()> {
        let ras = counters(set)?;
        ras.total_threshold.store(new.totalThreshold, Relaxed);
        for (category, threshold) in ras.thresholds.iter().enumerate() {
            threshold.store(new.detailedThresholds.category[older(category)], Relaxed);
        }
        Ok(())
    }

    pub fn zesRasGetState(
        set: &Arc<ErrorSet>,
        clear: ze_bool_t,
        out: Properties<zes_ras_state_t>,
    ) -> Result<()> {
        let mut state = zes_ras_state_t::default();
        for (category, errors) in counters(set)?.errors.iter().enumerate() {
            state.category[older(category)] +=
                if clear == 0 { errors.load(Relaxed) } else { errors.swap(0, Relaxed) };
        }
        out.set(state)
    }

    pub fn zesRasGetStateExp(
        set: &Arc<ErrorSet>,
        count: Out<u32>,
        out: OutList<zes_ras_state_exp_t>,
    ) -> Result<()> {
        let errors = counters(set)?.errors.iter().enumerate();
        out.fill(count, errors, |(index, errors)| {
            let category = zes_ras_error_category_exp_t(index as u32);
            Ok(zes_ras_state_exp_t { category, errorCounter: errors.load(Relaxed) })
        })
    }

    pub fn zesRasClearStateExp(
        set: &Arc<ErrorSet>,
        category: zes_ras_error_category_exp_t,
    ) -> Result<()> {
        let index = category.0 as usize;
        ensure!(index < RAS_CATEGORIES, InvalidEnumeration, "{index} is not a category");
        counters(set)?.errors[index].store(0, Relaxed);
        Ok(())
    }
}

fn counters(set: &ErrorSet) -> Result<&RasCounters> {
    set.card.ensure_privileged()?;
    Ok(&set.card.node().tile(set.first_tile()).ras
        [usize::from(set.kind == ZES_RAS_ERROR_TYPE_UNCORRECTABLE)])
}

/// The older calls count the newer categories, memory among them, as errors outside compute.
fn older(category: usize) -> usize {
    let is_old = category < ZES_MAX_RAS_ERROR_CATEGORY_COUNT;
    if is_old { category } else { ZES_RAS_ERROR_CAT_NON_COMPUTE_ERRORS.0 as usize }
}
