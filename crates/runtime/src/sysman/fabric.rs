//! Xe Link ports.

use std::sync::atomic::Ordering::Relaxed;

use zemock_abi::*;
use zemock_node::PortState;

use super::FabricPort;
use crate::error::Result;

impl FabricPort {
    pub fn status(&self) -> zes_fabric_port_status_t {
        if self.state().is_disabled.load(Relaxed) {
            ZES_FABRIC_PORT_STATUS_DISABLED
        } else if self.card.node().is_up(self.kind) {
            ZES_FABRIC_PORT_STATUS_HEALTHY
        } else {
            ZES_FABRIC_PORT_STATUS_FAILED
        }
    }

    pub fn is_beaconing(&self) -> bool {
        self.state().is_beaconing.load(Relaxed)
    }

    pub fn configure(&self, config: &zes_fabric_port_config_t) -> Result<()> {
        self.card.ensure_privileged()?;
        self.state().is_beaconing.store(config.beaconing != 0, Relaxed);
        self.card.node().enable_port(self.kind, config.enabled != 0);
        Ok(())
    }

    /// The bytes that it has received, and those that it has sent.
    pub fn traffic(&self) -> (u64, u64) {
        (self.state().received.load(Relaxed), self.state().sent.load(Relaxed))
    }

    pub fn failures(&self) -> u64 {
        self.state().failures.load(Relaxed)
    }

    fn state(&self) -> &PortState {
        self.card.node().port(self.kind)
    }
}
