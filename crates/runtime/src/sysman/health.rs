//! ECC, and the counters of errors that sysman calls RAS.

use std::sync::atomic::Ordering::Relaxed;

use zemock_abi::*;
use zemock_node::{RAS_CATEGORIES, RasCounters};

use super::{ErrorSet, ManagedCard};
use crate::error::Result;

/// A change takes effect at the next reset.
pub struct Ecc {
    pub default: zes_device_ecc_state_t,
    pub current: zes_device_ecc_state_t,
    pub pending: zes_device_ecc_state_t,
}

/// The counts of errors at which an event is raised.
pub struct RasConfig {
    pub total: u64,
    pub by_category: [u64; ZES_MAX_RAS_ERROR_CATEGORY_COUNT],
}

impl ManagedCard {
    pub fn ecc(&self) -> Ecc {
        let state = |is_off: bool| match (self.spec.sysman.has_ecc, is_off) {
            (false, _) => ZES_DEVICE_ECC_STATE_UNAVAILABLE,
            (true, false) => ZES_DEVICE_ECC_STATE_ENABLED,
            (true, true) => ZES_DEVICE_ECC_STATE_DISABLED,
        };
        Ecc {
            default: state(false),
            current: state(self.state().is_ecc_off.load(Relaxed)),
            pending: state(self.state().is_ecc_off_pending.load(Relaxed)),
        }
    }

    pub fn set_ecc(&self, state: zes_device_ecc_state_t) -> Result<()> {
        ensure!(self.spec.sysman.has_ecc, UnsupportedFeature, "the card has no ECC");
        let is_off = state == ZES_DEVICE_ECC_STATE_DISABLED;
        let is_valid = is_off || state == ZES_DEVICE_ECC_STATE_ENABLED;
        ensure!(is_valid, InvalidEnumeration, "ECC can only be enabled or disabled");
        self.ensure_privileged()?;
        self.state().is_ecc_off_pending.store(is_off, Relaxed);
        Ok(())
    }
}

impl ErrorSet {
    pub fn config(&self) -> Result<RasConfig> {
        let counters = self.counters()?;
        Ok(RasConfig {
            total: counters.total_threshold.load(Relaxed),
            by_category: std::array::from_fn(|it| counters.thresholds[it].load(Relaxed)),
        })
    }

    pub fn set_config(&self, new: RasConfig) -> Result<()> {
        let counters = self.counters()?;
        counters.total_threshold.store(new.total, Relaxed);
        for (category, threshold) in counters.thresholds.iter().enumerate() {
            threshold.store(new.by_category[basic_category(category)], Relaxed);
        }
        Ok(())
    }

    /// By the categories of the experimental calls.
    pub fn errors(&self) -> Result<[u64; RAS_CATEGORIES]> {
        Ok(self.counters()?.errors.each_ref().map(|errors| errors.load(Relaxed)))
    }

    /// By the fewer categories of `zesRasGetState`.
    pub fn basic_errors(&self, clear: bool) -> Result<[u64; ZES_MAX_RAS_ERROR_CATEGORY_COUNT]> {
        let mut sums = [0; _];
        for (category, errors) in self.counters()?.errors.iter().enumerate() {
            sums[basic_category(category)] +=
                if clear { errors.swap(0, Relaxed) } else { errors.load(Relaxed) };
        }
        Ok(sums)
    }

    pub fn clear(&self, category: zes_ras_error_category_exp_t) -> Result<()> {
        let index = category.0 as usize;
        ensure!(index < RAS_CATEGORIES, InvalidEnumeration, "{index} is not a category");
        self.counters()?.errors[index].store(0, Relaxed);
        Ok(())
    }

    fn counters(&self) -> Result<&RasCounters> {
        self.card.ensure_privileged()?;
        let is_uncorrectable = self.kind == ZES_RAS_ERROR_TYPE_UNCORRECTABLE;
        Ok(&self.card.node().tile(self.first_tile()).ras[usize::from(is_uncorrectable)])
    }
}

/// The basic calls count the newer categories, memory among them, as errors outside compute.
fn basic_category(category: usize) -> usize {
    let is_basic = category < ZES_MAX_RAS_ERROR_CATEGORY_COUNT;
    if is_basic { category } else { ZES_RAS_ERROR_CAT_NON_COMPUTE_ERRORS.0 as usize }
}
