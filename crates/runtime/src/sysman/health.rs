//! ECC, and the counters of errors that sysman calls RAS.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use zemock_abi::*;
use zemock_node::{RAS_CATEGORIES, RasCounters};
use zemock_topology::SysmanFeature;

use super::{ErrorSet, ManagedCard, lacking};
use crate::error::Result;

/// The categories of errors that i915 counts.
const CORRECTABLE: &[zes_ras_error_category_exp_t] = &[
    ZES_RAS_ERROR_CATEGORY_EXP_COMPUTE_ERRORS,
    ZES_RAS_ERROR_CATEGORY_EXP_NON_COMPUTE_ERRORS,
    ZES_RAS_ERROR_CATEGORY_EXP_CACHE_ERRORS,
];
const UNCORRECTABLE: &[zes_ras_error_category_exp_t] = &[
    ZES_RAS_ERROR_CATEGORY_EXP_RESET,
    ZES_RAS_ERROR_CATEGORY_EXP_PROGRAMMING_ERRORS,
    ZES_RAS_ERROR_CATEGORY_EXP_DRIVER_ERRORS,
    ZES_RAS_ERROR_CATEGORY_EXP_COMPUTE_ERRORS,
    ZES_RAS_ERROR_CATEGORY_EXP_NON_COMPUTE_ERRORS,
    ZES_RAS_ERROR_CATEGORY_EXP_CACHE_ERRORS,
    ZES_RAS_ERROR_CATEGORY_EXP_L3FABRIC_ERRORS,
];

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
        if state == ZES_DEVICE_ECC_STATE_UNAVAILABLE {
            self.ensure_imaginary("way to make ECC unavailable")?;
        }
        let is_off = state == ZES_DEVICE_ECC_STATE_DISABLED;
        let is_valid = is_off || state == ZES_DEVICE_ECC_STATE_ENABLED;
        ensure!(is_valid, InvalidEnumeration, "ECC can only be enabled or disabled");
        self.ensure_privileged()?;
        self.state().is_ecc_off_pending.store(is_off, Relaxed);
        Ok(())
    }
}

impl ErrorSet {
    /// Anyone may read the thresholds of a real card.
    pub fn config(&self) -> Result<RasConfig> {
        if !self.card.sysman().is_real() {
            self.card.ensure_privileged()?;
        }
        let counters = self.counters();
        Ok(RasConfig {
            total: counters.total_threshold.load(Relaxed),
            by_category: std::array::from_fn(|it| counters.thresholds[it].load(Relaxed)),
        })
    }

    pub fn set_config(&self, new: RasConfig) -> Result<()> {
        self.card.ensure_privileged()?;
        let counters = self.counters();
        counters.total_threshold.store(new.total, Relaxed);
        for (category, threshold) in counters.thresholds.iter().enumerate() {
            threshold.store(new.by_category[basic_category(category)], Relaxed);
        }
        Ok(())
    }

    /// The categories of the experimental calls that the card counts.
    pub fn categories(&self) -> Vec<zes_ras_error_category_exp_t> {
        let mut categories = match self.kind {
            _ if !self.card.sysman().is_real() => {
                return (0..RAS_CATEGORIES as u32).map(zes_ras_error_category_exp_t).collect();
            }
            ZES_RAS_ERROR_TYPE_CORRECTABLE => CORRECTABLE.to_vec(),
            _ => UNCORRECTABLE.to_vec(),
        };
        if self.card.sysman().has(SysmanFeature::MemoryRas) {
            categories.push(ZES_RAS_ERROR_CATEGORY_EXP_MEMORY_ERRORS);
        }
        categories
    }

    pub fn errors(&self, category: zes_ras_error_category_exp_t) -> Result<u64> {
        if self.card.hides_from_caller() {
            let error = error!(DependencyUnavailable, "only root can open the error counters");
            return Err(error.as_on_a_card().quietly());
        }
        self.card.ensure_privileged()?;
        Ok(self.counters_of(category).map(|errors| errors.load(Relaxed)).sum())
    }

    /// By the fewer categories of `zesRasGetState`.
    pub fn basic_errors(&self, clear: bool) -> Result<[u64; ZES_MAX_RAS_ERROR_CATEGORY_COUNT]> {
        if self.card.hides_from_caller() && !clear {
            return Err(lacking("error counters to an unprivileged caller"));
        }
        self.card.ensure_privileged()?;
        let mut sums = [0; _];
        for (category, errors) in self.counters().errors.iter().enumerate() {
            sums[basic_category(category)] +=
                if clear { errors.swap(0, Relaxed) } else { errors.load(Relaxed) };
        }
        Ok(sums)
    }

    pub fn clear(&self, category: zes_ras_error_category_exp_t) -> Result<()> {
        let (support, number) = (self.card.sysman(), category.0);
        let is_counted = self.categories().contains(&category);
        ensure!(is_counted || support.is_real(), InvalidEnumeration, "{number} is not a category");
        self.card.ensure_privileged()?;
        // The driver's source of memory errors answers for any category.
        if !is_counted && !support.has(SysmanFeature::MemoryRas) {
            let error = error!(NotAvailable, "the card counts no category {number}");
            return Err(error.as_on_a_card().quietly());
        }
        self.counters_of(category).for_each(|errors| errors.store(0, Relaxed));
        Ok(())
    }

    /// Errors of a category that the card lacks count as errors outside compute.
    fn counters_of(
        &self,
        category: zes_ras_error_category_exp_t,
    ) -> impl Iterator<Item = &AtomicU64> {
        let counted = self.categories();
        let shown_as = move |own| {
            if counted.contains(&own) { own } else { ZES_RAS_ERROR_CATEGORY_EXP_NON_COMPUTE_ERRORS }
        };
        let counters = self.counters().errors.iter().zip((0..).map(zes_ras_error_category_exp_t));
        counters.filter(move |&(_, own)| shown_as(own) == category).map(|(errors, _)| errors)
    }

    fn counters(&self) -> &RasCounters {
        let is_uncorrectable = self.kind == ZES_RAS_ERROR_TYPE_UNCORRECTABLE;
        &self.card.node().tile(self.first_tile()).ras[usize::from(is_uncorrectable)]
    }
}

/// The basic calls count the newer categories, memory among them, as errors outside compute.
fn basic_category(category: usize) -> usize {
    let is_basic = category < ZES_MAX_RAS_ERROR_CATEGORY_COUNT;
    if is_basic { category } else { ZES_RAS_ERROR_CAT_NON_COMPUTE_ERRORS.0 as usize }
}
