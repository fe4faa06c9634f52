//! The patterns that the addresses of a load or a store have within each 16 channels, and which of them
//! a site has shown. Native code for all would be several times as large.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use zemock_xe::isa::message::{MemoryMessage, Shape};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spacing {
    /// Each channel starts one element after the last.
    Dense,
    Uniform,
    /// Each has two to four components, and starts where the last ends.
    Records,
    Other,
}

/// A bit for each [`Spacing`].
#[derive(Default)]
pub struct SeenSpacings(AtomicU8);

impl Spacing {
    const REGULAR: [Self; 3] = [Self::Dense, Self::Uniform, Self::Records];

    /// The bytes from one channel's address to the next. None if a message cannot have this pattern.
    pub fn bytes(self, message: MemoryMessage) -> Option<u64> {
        let size = u64::from(message.memory_bytes);
        match (self, message.shape) {
            (Self::Dense, _) => Some(size),
            (Self::Uniform, _) => Some(0),
            (Self::Records, Shape::Components(set @ (0b11 | 0b111 | 0b1111))) => {
                Some(size * u64::from(set.count_ones()))
            }
            _ => None,
        }
    }
}

impl SeenSpacings {
    /// Takes a sample, from the addresses of some neighbouring channels.
    pub fn add(&self, message: MemoryMessage, addresses: &[u64]) {
        let fits = |spacing: &Spacing| {
            let bytes = spacing.bytes(message);
            addresses.windows(2).all(|pair| Some(pair[1].wrapping_sub(pair[0])) == bytes)
        };
        let bit = 1 << Spacing::REGULAR.into_iter().find(fits).unwrap_or(Spacing::Other) as u8;
        if self.0.load(Relaxed) & bit == 0 {
            self.0.fetch_or(bit, Relaxed);
        }
    }

    /// The regular ones that have been seen, or all for a site without a sample.
    pub fn expected(&self) -> impl Iterator<Item = Spacing> + use<> {
        let seen = self.0.load(Relaxed);
        Spacing::REGULAR.into_iter().filter(move |&it| seen == 0 || seen >> it as u8 & 1 != 0)
    }
}
