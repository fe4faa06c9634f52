//! Image formats: converts between the bytes of a texel and the four values that a kernel sees.

use crate::NumericFormat;

/// The bits of four floats or four integers.
pub type Texel = [u32; 4];

/// Where red, green, blue and alpha are in a texel. Packed names start at the lowest bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channels {
    /// One to four channels of 8, 16 or 32 bits.
    Plain {
        bits: u8,
        count: u8,
    },
    R10G10B10A2,
    B5G6R5,
    B5G5R5A1,
    /// A plane of Y, then one of U and V at half the width and height.
    Nv12,
    // Two neighbours share their U and V.
    Yuyv,
    Yvyu,
    Uyvy,
    Vyuy,
}

impl Channels {
    /// Bytes for each texel of the first plane.
    pub fn size(self) -> u8 {
        match self {
            Self::Plain { bits, count } => bits / 8 * count,
            Self::R10G10B10A2 => 4,
            Self::Nv12 => 1,
            _ => 2,
        }
    }

    /// Such a texel is read as the bytes V, Y and U, and cannot be written.
    pub fn shares_chroma(self) -> bool {
        matches!(self, Self::Nv12 | Self::Yuyv | Self::Yvyu | Self::Uyvy | Self::Vyuy)
    }

    /// The first bit and the number of bits of a channel, if the texel has it.
    fn field(self, channel: usize) -> Option<(u32, u32)> {
        let fields: &[_] = match self {
            Self::Plain { bits, count } => {
                let bits = u32::from(bits);
                return (channel < count.into()).then_some((channel as u32 * bits, bits));
            }
            Self::R10G10B10A2 => &[(0, 10), (10, 10), (20, 10), (30, 2)],
            Self::B5G6R5 => &[(11, 5), (5, 6), (0, 5)],
            Self::B5G5R5A1 => &[(10, 5), (5, 5), (0, 5), (15, 1)],
            _ => &[(0, 8), (8, 8), (16, 8)],
        };
        fields.get(channel).copied()
    }
}

/// What a kernel sees in one of its four components.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Swizzle {
    Red,
    Green,
    Blue,
    Alpha,
    Zero,
    One,
    /// Reads as red.
    Depth,
}

impl Swizzle {
    pub const RGBA: [Self; 4] = [Self::Red, Self::Green, Self::Blue, Self::Alpha];
    pub const RGB: [Self; 4] = [Self::Red, Self::Green, Self::Blue, Self::One];

    fn channel(self) -> Option<usize> {
        match self {
            Self::Zero | Self::One => None,
            Self::Depth => Some(0),
            _ => Some(self as usize),
        }
    }
}

/// One of the formats that OpenCL has a conversion for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    channels: Channels,
    number: NumericFormat,
    swizzle: [Swizzle; 4],
    data_type: u32,
}

impl Format {
    pub fn new(channels: Channels, number: NumericFormat, swizzle: [Swizzle; 4]) -> Option<Self> {
        use {Channels::*, NumericFormat::*};
        // In the order of OpenCL's constants.
        let index = match (channels, number) {
            (Plain { count: 0 | 5.., .. }, _) => return None,
            (Plain { bits: 8, .. }, Snorm) => 0,
            (Plain { bits: 16, .. }, Snorm) => 1,
            (Plain { bits: 8, .. }, Unorm) | (Plain { bits: 8, count: 4 }, Srgb) => 2,
            (_, Unorm) if channels.shares_chroma() => 2,
            (Plain { bits: 16, .. }, Unorm) => 3,
            (B5G6R5, Unorm) => 4,
            (B5G5R5A1, Unorm) => 5,
            (Plain { bits: bits @ (8 | 16 | 32), .. }, Signed) => 7 + bits / 16,
            (Plain { bits: bits @ (8 | 16 | 32), .. }, Unsigned) => 10 + bits / 16,
            (Plain { bits: 16, .. }, Float) => 13,
            (Plain { bits: 32, .. }, Float) => 14,
            (R10G10B10A2, Unorm) => 16,
            _ => return None,
        };
        Some(Self { channels, number, swizzle, data_type: Self::FIRST_TYPE + u32::from(index) })
    }

    /// `CL_SNORM_INT8`.
    pub const FIRST_TYPE: u32 = 0x10d0;
    /// `CL_R`.
    pub const FIRST_ORDER: u32 = 0x10b0;

    pub fn channels(self) -> Channels {
        self.channels
    }

    pub fn number(self) -> NumericFormat {
        self.number
    }

    /// What `get_image_channel_data_type` returns.
    pub fn data_type(self) -> u32 {
        self.data_type
    }

    /// What `get_image_channel_order` returns. For a swizzle that OpenCL has no name for, that is
    /// `CL_INVALID_VALUE`, as with Intel's driver.
    pub fn order(self) -> u32 {
        use Swizzle::{Alpha as A, Blue as B, Depth, Green as G, One, Red as R, Zero};
        let is_srgb = self.number == NumericFormat::Srgb;
        let index = match (self.channels, self.swizzle) {
            (Channels::Yuyv, _) => return 0x4076,
            (Channels::Uyvy, _) => return 0x4077,
            (Channels::Yvyu, _) => return 0x4078,
            (Channels::Vyuy, _) => return 0x4079,
            (Channels::Nv12, _) => return 0x410e,
            (_, [R, Zero, Zero, One]) => 0,
            (_, [Zero, Zero, Zero, R]) => 1,
            (_, [R, G, Zero, One]) => 2,
            (_, [R, Zero, Zero, G]) => 3,
            (_, [R, G, B, One]) => 4,
            (_, [R, G, B, A]) if is_srgb => 17,
            (_, [B, G, R, A]) if is_srgb => 18,
            (_, [R, G, B, A]) => 5,
            (_, [B, G, R, A]) => 6,
            (_, [A, R, G, B]) => 7,
            (_, [R, R, R, R]) => 8,
            (_, [R, R, R, One]) => 9,
            (_, [Depth, Zero, Zero, One]) => 13,
            (_, [A, B, G, R]) => 19,
            _ => return -30i32 as u32,
        };
        Self::FIRST_ORDER + index
    }

    /// A channel that the texel lacks is zero, or one if it is alpha.
    pub fn decode(self, stored: u128) -> Texel {
        self.swizzle.map(|select| {
            let field = |channel| Some((channel, self.channels.field(channel)?));
            match select.channel().and_then(field) {
                Some((channel, (first, bits))) => {
                    self.number.for_channel(channel).decode((stored >> first) as u32, bits)
                }
                None if matches!(select, Swizzle::One | Swizzle::Alpha) => self.number.one(),
                None => 0,
            }
        })
    }

    /// Each channel takes the first component that reads from it, or else zero.
    pub fn encode(self, texel: Texel) -> u128 {
        let stored = |channel| {
            let (first, bits) = self.channels.field(channel)?;
            let component = self.swizzle.iter().position(|s| s.channel() == Some(channel))?;
            let number = self.number.for_channel(channel);
            Some(u128::from(number.encode(texel[component], bits)) << first)
        };
        (0..4).filter_map(stored).sum()
    }
}
