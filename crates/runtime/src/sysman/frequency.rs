//! The clocks of a tile, in MHz: the GPU's, and on some cards that of the media engines, which are idle.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use zemock_abi::*;
use zemock_topology::{Family, KernelDriver};

use super::FrequencyDomain;
use crate::error::Result;

const MAX_CLOCKS: usize = 2048;

impl FrequencyDomain {
    /// The lowest and the highest clock of the hardware.
    pub fn limits(&self) -> [u32; 2] {
        let [lowest, highest] = self.card.node().frequency_limits(self.first_tile());
        let media = self.card.sysman().media_frequency.filter(|_| self.is_media());
        media.map_or([lowest, highest], |highest| [lowest.min(highest), highest])
    }

    pub fn available_clocks(&self) -> Vec<u32> {
        let [lowest, highest] = self.limits();
        let step = if self.card.spec.family == Family::XeLp { 50. / 3. } else { 50. };
        let clocks = (0..MAX_CLOCKS).map(|steps| lowest + (step * steps as f64).round() as u32);
        clocks.take_while(|&clock| clock < highest).chain([highest]).collect()
    }

    /// The part of [`Self::limits`] that the user allows.
    pub fn range(&self) -> [u32; 2] {
        if !self.is_media() {
            return self.card.node().frequency_range(self.first_tile());
        }
        let set = self.media_range().each_ref().map(|end| end.load(Relaxed));
        if set.contains(&0) { self.limits() } else { set }
    }

    /// The clock that is asked for, and the one that the power limit leaves.
    pub fn requested_and_actual(&self) -> (f64, f64) {
        if self.is_media() {
            let lowest = self.range()[0].into();
            return (lowest, lowest);
        }
        let reading = self.card.node().read_sensors(self.first_tile());
        (reading.requested, reading.frequency)
    }

    pub fn set_range(&self, min: f64, max: f64) -> Result<()> {
        let range = match self.card.sysman().kernel_driver {
            Some(kernel_driver) => self.range_for(kernel_driver, min.round(), max.round())?,
            None => self.clamped_range(min.round(), max.round())?,
        };
        if self.is_media() {
            self.media_range().iter().zip(range).for_each(|(end, value)| end.store(value, Relaxed));
        } else {
            self.card.node().set_frequency_range(self.first_tile(), range);
        }
        Ok(())
    }

    /// As the specification has it, an end that is not positive goes back to the card's own.
    fn clamped_range(&self, min: f64, max: f64) -> Result<[u32; 2]> {
        self.card.ensure_privileged()?;
        let end = |given: f64, own| if given > 0. { given as u32 } else { own };
        let (min, max) = (end(min, 0), end(max, u32::MAX));
        ensure!(min <= max, InvalidArgument, "the range from {min} to {max} MHz is empty");
        let [lowest, highest] = self.limits();
        Ok([min, max].map(|end| end.clamp(lowest, highest)))
    }

    /// Intel's driver compares the ends as plain numbers, and hands them to the kernel as they are.
    fn range_for(&self, kernel_driver: KernelDriver, min: f64, max: f64) -> Result<[u32; 2]> {
        let is_ordered = min <= max;
        card_rule!(
            is_ordered,
            InvalidArgument,
            "the range from {min} to {max} MHz is empty, and no end counts as open"
        );
        self.card.ensure_privileged()?;
        let [lowest, highest] = self.limits();
        if [min, max] == [-1.; 2] && kernel_driver != KernelDriver::Xe {
            return Ok([lowest, highest]);
        }
        card_rule!(
            min >= lowest.into() && max <= highest.into(),
            Unknown,
            "the range from {min} to {max} MHz is not within {lowest} to {highest}"
        );
        Ok([min as u32, max as u32])
    }

    fn is_media(&self) -> bool {
        self.kind == ZES_FREQ_DOMAIN_MEDIA
    }

    fn media_range(&self) -> &[AtomicU32; 2] {
        &self.card.node().tile(self.first_tile()).media_frequency_range
    }
}
