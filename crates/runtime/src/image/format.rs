//! What a descriptor's format means: its planes in memory, and how kernels read it.

use zemock_abi::*;
use zemock_image::{Channels, Format, NumericFormat, Swizzle};

use crate::error::Result;

/// A plane has an element for each block of texels.
#[derive(Clone, Copy)]
pub struct Plane {
    pub bytes: u8,
    pub block: [u32; 2],
}

pub struct Pixels {
    pub layout: ze_image_format_layout_t,
    kind: ze_image_format_type_t,
    /// Never empty. Copies see the first alone, which has an element for each texel.
    pub planes: Vec<Plane>,
    /// None if OpenCL has no conversion for it, so that it can be copied but no kernel takes it.
    pub format: Option<Format>,
}

impl Pixels {
    /// Programs probe for formats, so a refusal is quiet.
    pub fn new(described: ze_image_format_t, is_srgb: bool) -> Result<Self> {
        let ze_image_format_t { layout, r#type: kind, x, y, z, w } = described;
        let channels = channels(layout);
        let planes = planes(layout, channels)?;
        let mut this = Self { layout, kind, planes, format: None };
        let refusal = |why| error!(UnsupportedImageFormat, "{this} {why}");
        let (number, swizzle) = if channels.is_some_and(Channels::shares_chroma) {
            (NumericFormat::Unorm, Swizzle::RGB)
        } else if is_media(layout) {
            return Ok(this);
        } else {
            let number = number(kind).ok_or_else(|| refusal("has an unknown type"))?;
            match [x, y, z, w].map(select) {
                // Intel's driver pads three channels to four, and ignores their swizzle.
                _ if this.has_three_channels() => (number, Swizzle::RGB),
                [Some(x), Some(y), Some(z), Some(w)] => (number, [x, y, z, w]),
                _ => return Err(refusal("has an unknown swizzle")),
            }
        };
        if is_srgb && (layout, number) != (ZE_IMAGE_FORMAT_LAYOUT_8_8_8_8, NumericFormat::Unorm) {
            return Err(refusal("cannot be sRGB").as_on_a_card().quietly());
        }
        let number = if is_srgb { NumericFormat::Srgb } else { number };
        this.format = channels.and_then(|channels| Format::new(channels, number, swizzle));
        Ok(this)
    }

    pub fn texel(&self) -> u64 {
        self.planes[0].bytes.into()
    }

    pub fn has_three_channels(&self) -> bool {
        matches!(self.layout, ZE_IMAGE_FORMAT_LAYOUT_8_8_8 | ZE_IMAGE_FORMAT_LAYOUT_16_16_16)
    }

    /// Whether two neighbours in a row share bytes, so that a row has room for an even number.
    pub fn is_paired(&self) -> bool {
        self.planes.iter().any(|plane| plane.block[0] > 1)
            || self.format.is_some_and(|format| format.channels().shares_chroma())
    }
}

impl std::fmt::Display for Pixels {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.layout.name().unwrap_or_default())?;
        match self.kind.name() {
            Some(kind) if !is_media(self.layout) => write!(f, " with {kind}"),
            _ => Ok(()),
        }
    }
}

/// The type of such a layout is ignored.
fn is_media(layout: ze_image_format_layout_t) -> bool {
    (ZE_IMAGE_FORMAT_LAYOUT_Y8..=ZE_IMAGE_FORMAT_LAYOUT_BRGP).contains(&layout)
}

fn channels(layout: ze_image_format_layout_t) -> Option<Channels> {
    let plain = |bits, count| Channels::Plain { bits, count };
    Some(match layout {
        ZE_IMAGE_FORMAT_LAYOUT_8 => plain(8, 1),
        ZE_IMAGE_FORMAT_LAYOUT_8_8 => plain(8, 2),
        ZE_IMAGE_FORMAT_LAYOUT_8_8_8 => plain(8, 3),
        ZE_IMAGE_FORMAT_LAYOUT_8_8_8_8 => plain(8, 4),
        ZE_IMAGE_FORMAT_LAYOUT_16 => plain(16, 1),
        ZE_IMAGE_FORMAT_LAYOUT_16_16 => plain(16, 2),
        ZE_IMAGE_FORMAT_LAYOUT_16_16_16 => plain(16, 3),
        ZE_IMAGE_FORMAT_LAYOUT_16_16_16_16 => plain(16, 4),
        ZE_IMAGE_FORMAT_LAYOUT_32 => plain(32, 1),
        ZE_IMAGE_FORMAT_LAYOUT_32_32 => plain(32, 2),
        ZE_IMAGE_FORMAT_LAYOUT_32_32_32_32 => plain(32, 4),
        ZE_IMAGE_FORMAT_LAYOUT_10_10_10_2 => Channels::R10G10B10A2,
        ZE_IMAGE_FORMAT_LAYOUT_5_6_5 => Channels::B5G6R5,
        ZE_IMAGE_FORMAT_LAYOUT_5_5_5_1 => Channels::B5G5R5A1,
        ZE_IMAGE_FORMAT_LAYOUT_NV12 => Channels::Nv12,
        ZE_IMAGE_FORMAT_LAYOUT_YUYV => Channels::Yuyv,
        ZE_IMAGE_FORMAT_LAYOUT_YVYU => Channels::Yvyu,
        ZE_IMAGE_FORMAT_LAYOUT_UYVY => Channels::Uyvy,
        ZE_IMAGE_FORMAT_LAYOUT_VYUY => Channels::Vyuy,
        _ => return None,
    })
}

/// The layouts, and their sizes, are those of Intel's driver.
fn planes(layout: ze_image_format_layout_t, channels: Option<Channels>) -> Result<Vec<Plane>> {
    let full = |bytes| Plane { bytes, block: [1, 1] };
    let quarter = |bytes| Plane { bytes, block: [2, 2] };
    let name = layout.name().unwrap_or("an unknown layout");
    Ok(match (layout, channels) {
        (ZE_IMAGE_FORMAT_LAYOUT_NV12, _) => vec![full(1), quarter(2)],
        (_, Some(channels)) => vec![full(channels.size())],
        _ => match layout {
            ZE_IMAGE_FORMAT_LAYOUT_Y8 => vec![full(1)],
            ZE_IMAGE_FORMAT_LAYOUT_4_4_4_4 | ZE_IMAGE_FORMAT_LAYOUT_YUY2 => vec![full(2)],
            ZE_IMAGE_FORMAT_LAYOUT_11_11_10
            | ZE_IMAGE_FORMAT_LAYOUT_AYUV
            | ZE_IMAGE_FORMAT_LAYOUT_Y410 => vec![full(4)],
            ZE_IMAGE_FORMAT_LAYOUT_Y210
            | ZE_IMAGE_FORMAT_LAYOUT_Y216
            | ZE_IMAGE_FORMAT_LAYOUT_Y416 => vec![full(8)],
            ZE_IMAGE_FORMAT_LAYOUT_P010
            | ZE_IMAGE_FORMAT_LAYOUT_P012
            | ZE_IMAGE_FORMAT_LAYOUT_P016 => vec![full(2), quarter(4)],
            ZE_IMAGE_FORMAT_LAYOUT_I420 | ZE_IMAGE_FORMAT_LAYOUT_YV12 => {
                vec![full(1), quarter(1), quarter(1)]
            }
            ZE_IMAGE_FORMAT_LAYOUT_RGBP | ZE_IMAGE_FORMAT_LAYOUT_BRGP => vec![full(1); 3],
            ZE_IMAGE_FORMAT_LAYOUT_32_32_32 => {
                return Err(error!(UnsupportedFeature, "there is no {name}")
                    .as_on_a_card()
                    .quietly());
            }
            _ => {
                return Err(error!(UnsupportedImageFormat, "there is no {name}")
                    .as_on_a_card()
                    .quietly());
            }
        },
    })
}

fn number(kind: ze_image_format_type_t) -> Option<NumericFormat> {
    Some(match kind {
        ZE_IMAGE_FORMAT_TYPE_UINT => NumericFormat::Unsigned,
        ZE_IMAGE_FORMAT_TYPE_SINT => NumericFormat::Signed,
        ZE_IMAGE_FORMAT_TYPE_UNORM => NumericFormat::Unorm,
        ZE_IMAGE_FORMAT_TYPE_SNORM => NumericFormat::Snorm,
        ZE_IMAGE_FORMAT_TYPE_FLOAT => NumericFormat::Float,
        _ => return None,
    })
}

fn select(swizzle: ze_image_format_swizzle_t) -> Option<Swizzle> {
    Some(match swizzle {
        ZE_IMAGE_FORMAT_SWIZZLE_R => Swizzle::Red,
        ZE_IMAGE_FORMAT_SWIZZLE_G => Swizzle::Green,
        ZE_IMAGE_FORMAT_SWIZZLE_B => Swizzle::Blue,
        ZE_IMAGE_FORMAT_SWIZZLE_A => Swizzle::Alpha,
        ZE_IMAGE_FORMAT_SWIZZLE_0 | ZE_IMAGE_FORMAT_SWIZZLE_X => Swizzle::Zero,
        ZE_IMAGE_FORMAT_SWIZZLE_1 => Swizzle::One,
        ZE_IMAGE_FORMAT_SWIZZLE_D => Swizzle::Depth,
        _ => return None,
    })
}
