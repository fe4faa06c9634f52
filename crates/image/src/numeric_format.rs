//! Numeric formats: converts between the bits of one channel and the value that a kernel sees.

use zemock_math::{Half, Real};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NumericFormat {
    Unsigned,
    Signed,
    Unorm,
    Snorm,
    /// As `Unorm`, with sRGB's transfer function on all but alpha.
    Srgb,
    Float,
}

impl NumericFormat {
    /// Whether kernels see integers, rather than floats.
    pub fn is_integer(self) -> bool {
        matches!(self, Self::Unsigned | Self::Signed)
    }

    pub(crate) fn one(self) -> u32 {
        if self.is_integer() { 1 } else { 1f32.to_bits() }
    }

    pub(crate) fn for_channel(self, channel: usize) -> Self {
        if self == Self::Srgb && channel == 3 { Self::Unorm } else { self }
    }

    /// The 32 bits that a kernel gets for the low `bits` of `stored`.
    pub(crate) fn decode(self, stored: u32, bits: u32) -> u32 {
        let (max, spare) = (mask(bits), 32 - bits);
        let (unsigned, signed) = (stored & max, (stored << spare) as i32 >> spare);
        let float = match self {
            Self::Unsigned => return unsigned,
            Self::Signed => return signed as u32,
            Self::Unorm => unsigned as f32 / max as f32,
            Self::Snorm => (signed as f32 / (max >> 1) as f32).max(-1.0),
            Self::Srgb => to_linear(f64::from(unsigned) / f64::from(max)) as f32,
            Self::Float if bits == 16 => Half(stored as u16).widen(),
            Self::Float => return stored,
        };
        float.to_bits()
    }

    /// Saturates, and rounds to nearest even. A normalised channel stores NaN as zero.
    pub(crate) fn encode(self, value: u32, bits: u32) -> u32 {
        let (max, float) = (mask(bits), f32::from_bits(value));
        let (exact, top) = (f64::from(float), (max >> 1) as i32);
        let scale = |unit: f64, max: u32| (unit * f64::from(max)).round_ties_even() as i32 as u32;
        max & match self {
            Self::Unsigned => value.min(max),
            Self::Signed => (value as i32).clamp(!top, top) as u32,
            Self::Unorm => scale(exact.clamp(0.0, 1.0), max),
            Self::Snorm => scale(exact.clamp(-1.0, 1.0), max >> 1),
            Self::Srgb => scale(from_linear(exact.clamp(0.0, 1.0)), max),
            Self::Float if bits == 16 => Half::narrow(float).0.into(),
            Self::Float => value,
        }
    }
}

fn mask(bits: u32) -> u32 {
    u32::MAX >> (32 - bits)
}

fn to_linear(coded: f64) -> f64 {
    if coded <= 0.04045 { coded / 12.92 } else { libm::pow((coded + 0.055) / 1.055, 2.4) }
}

fn from_linear(light: f64) -> f64 {
    if light < 0.0031308 { light * 12.92 } else { 1.055 * libm::pow(light, 1.0 / 2.4) - 0.055 }
}
