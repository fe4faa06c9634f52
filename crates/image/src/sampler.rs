//! Samplers: reads an image at floating-point coordinates, with an addressing mode and a filter.

use crate::{Bytes, Surface, Texel};

/// What a coordinate outside the image leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Addressing {
    /// A texel whose bytes are all zero. A card also does this when no mode is asked for.
    Border,
    Edge,
    Repeat,
    Mirror,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sampler {
    pub addressing: Addressing,
    pub is_linear: bool,
    pub is_normalized: bool,
}

/// A texel's index along one axis, or none for the border, and its weight in the result.
type Tap = (Option<u32>, f32);

const UNUSED: Tap = (None, 0.0);

impl Sampler {
    /// The value that stands for it in a kernel.
    pub fn to_bits(self) -> u8 {
        self.addressing as u8 | u8::from(self.is_linear) << 2 | u8::from(self.is_normalized) << 3
    }

    pub fn from_bits(bits: u8) -> Self {
        use Addressing::*;
        let addressing = [Border, Edge, Repeat, Mirror][usize::from(bits & 3)];
        Self { addressing, is_linear: bits & 4 != 0, is_normalized: bits & 8 != 0 }
    }

    /// Integers are never blended.
    pub fn sample(mut self, surface: &Surface, bytes: &impl Bytes, at: [f32; 3]) -> Texel {
        self.is_linear &= !surface.format.number().is_integer();
        let used = surface.kind.coordinates();
        let mut axes = [[(Some(0), 1.0), UNUSED]; 3];
        for (axis, taps) in axes.iter_mut().enumerate().take(used) {
            let size = surface.size[axis];
            if surface.kind.is_array() && axis + 1 == used {
                taps[0].0 = Some((at[axis].round_ties_even() as u32).min(size - 1));
            } else {
                *taps = self.taps(at[axis], size);
            }
        }
        // A neighbour with no weight is left out, since it may be infinite.
        let corners = (0..1 << used).filter_map(|corner: usize| {
            let [(x, a), (y, b), (z, c)] = [0, 1, 2].map(|axis| axes[axis][corner >> axis & 1]);
            (a * b * c != 0.0).then(|| match (x, y, z) {
                (Some(x), Some(y), Some(z)) => (surface.fetch(bytes, [x, y, z]), a * b * c),
                _ => (surface.format.decode(0), a * b * c),
            })
        });
        let mut sum = [0.0; 4];
        for (texel, weight) in corners {
            if !self.is_linear {
                return texel;
            }
            sum.iter_mut().zip(texel).for_each(|(sum, bits)| *sum += weight * f32::from_bits(bits));
        }
        sum.map(f32::to_bits)
    }

    fn taps(self, at: f32, size: u32) -> [Tap; 2] {
        let at = match self.addressing {
            _ if !self.is_normalized => at,
            Addressing::Repeat => (at - at.floor()) * size as f32,
            Addressing::Mirror => (at - 2.0 * (0.5 * at).round_ties_even()).abs() * size as f32,
            _ => at * size as f32,
        };
        // Beyond this a float has no fraction, and every image has ended.
        const FAR: f32 = 4294967296.0;
        let at = if at.is_nan() { 0.0 } else { at.clamp(-FAR, FAR) };
        if !self.is_linear {
            return [(self.address(at.floor() as i64, size), 1.0), UNUSED];
        }
        let first = (at - 0.5).floor();
        let weight = at - 0.5 - first;
        let first = first as i64;
        [(self.address(first, size), 1.0 - weight), (self.address(first + 1, size), weight)]
    }

    fn address(self, index: i64, size: u32) -> Option<u32> {
        let size = i64::from(size);
        let index = match self.addressing {
            _ if (0..size).contains(&index) => index,
            Addressing::Border => return None,
            Addressing::Edge => index.clamp(0, size - 1),
            Addressing::Repeat => index.rem_euclid(size),
            Addressing::Mirror => {
                let index = index.rem_euclid(2 * size);
                index.min(2 * size - 1 - index)
            }
        };
        Some(index as u32)
    }
}
