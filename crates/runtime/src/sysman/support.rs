//! Refuses what Intel's driver lacks on a card. Monitors probe for all of it, so nothing is printed.

use zemock_topology::{KernelDriver, SysmanFeature, SysmanSupport};

use crate::card::Card;
use crate::error::{Error, Result};

/// The refusal of a call for `what`, such as "PCI counters".
pub fn lacking(what: &str) -> Error {
    error!(UnsupportedFeature, "Intel's driver offers no {what} here").as_on_a_card().quietly()
}

impl Card {
    pub fn sysman(&self) -> &SysmanSupport {
        &self.spec.sysman.support
    }

    pub fn is_under(&self, kernel_driver: KernelDriver) -> bool {
        self.sysman().kernel_driver == Some(kernel_driver)
    }

    pub fn ensure_sysman_has(&self, feature: SysmanFeature, what: &str) -> Result<()> {
        if self.sysman().has(feature) { Ok(()) } else { Err(lacking(what)) }
    }

    /// For what Intel's driver has on no card.
    pub fn ensure_imaginary(&self, what: &str) -> Result<()> {
        if self.sysman().is_real() { Err(lacking(what)) } else { Ok(()) }
    }

    /// Whether the caller misses what a real card shows only to root.
    pub fn hides_from_caller(&self) -> bool {
        self.sysman().is_real() && !self.spec.sysman.is_privileged
    }

    /// For the readings that only root can make on a real card.
    pub fn ensure_readable(&self) -> Result<()> {
        if self.sysman().is_real() { self.ensure_privileged() } else { Ok(()) }
    }
}
