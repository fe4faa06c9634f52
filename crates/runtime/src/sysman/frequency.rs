//! The clock of a tile, in MHz.

use super::FrequencyDomain;
use crate::error::Result;

/// Intel's driver lists clocks in these steps on every card.
const STEP: usize = 50;
const MAX_CLOCKS: usize = 2048;

impl FrequencyDomain {
    /// The lowest and the highest clock of the hardware.
    pub fn limits(&self) -> [u32; 2] {
        self.card.node().frequency_limits(self.first_tile())
    }

    pub fn available_clocks(&self) -> Vec<u32> {
        let [lowest, highest] = self.limits();
        (lowest..highest).step_by(STEP).take(MAX_CLOCKS).chain([highest]).collect()
    }

    /// An end that is not positive goes back to the card's own.
    pub fn set_range(&self, min: f64, max: f64) -> Result<()> {
        self.card.ensure_privileged()?;
        let end = |given: f64, own| if given > 0. { given.round() as u32 } else { own };
        let (min, max) = (end(min, 0), end(max, u32::MAX));
        ensure!(min <= max, InvalidArgument, "the range from {min} to {max} MHz is empty");
        self.card.node().set_frequency_range(self.first_tile(), [min, max]);
        Ok(())
    }
}
