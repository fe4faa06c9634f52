//! A descriptor that has been checked against a device.

use zemock_abi::*;
use zemock_image::Kind;

use super::format::Pixels;
use crate::device::Device;
use crate::error::Result;

pub struct Shape {
    pub(super) kind: Kind,
    /// Along each coordinate, so an array's layers follow its last dimension. The rest are 1.
    pub(super) size: [u32; 3],
    pub(super) pixels: Pixels,
}

/// Where one plane lies in each slice.
#[derive(Clone, Copy)]
pub(super) struct Placed {
    pub offset: u64,
    pub row_pitch: u64,
    pub rows: u32,
}

impl Device {
    pub fn has_images(&self) -> bool {
        let limits = &self.properties;
        limits.maxImageDims1D | limits.maxImageDims2D | limits.maxImageDims3D != 0
    }
}

impl Shape {
    pub fn new(device: &Device, desc: &ze_image_desc_t, is_srgb: bool) -> Result<Self> {
        let pixels = Self::pixels(device, desc.format, is_srgb)?;
        let limits = &device.properties;
        let (line, plane, volume) =
            (limits.maxImageDims1D, limits.maxImageDims2D, limits.maxImageDims3D);
        let width = |limit: u32| ("width", desc.width, limit);
        let height = |limit: u32| ("height", desc.height.into(), limit);
        let depth = ("depth", desc.depth.into(), volume);
        let layers = ("arraylevels", desc.arraylevels.into(), limits.maxImageArraySlices);
        let (kind, axes): (_, &[_]) = match desc.r#type {
            ZE_IMAGE_TYPE_BUFFER => {
                (Kind::Buffer, &[width(limits.maxImageBufferSize.min(i32::MAX as u64) as u32)])
            }
            ZE_IMAGE_TYPE_1D => (Kind::Image1D, &[width(line)]),
            ZE_IMAGE_TYPE_1DARRAY => (Kind::Image1DArray, &[width(line), layers]),
            ZE_IMAGE_TYPE_2D => (Kind::Image2D, &[width(plane), height(plane)]),
            ZE_IMAGE_TYPE_2DARRAY => (Kind::Image2DArray, &[width(plane), height(plane), layers]),
            ZE_IMAGE_TYPE_3D => (Kind::Image3D, &[width(volume), height(volume), depth]),
            other => {
                return Err(
                    error!(InvalidArgument, "{} is not a type of image", other.0).as_on_a_card()
                );
            }
        };
        let mut size = [1; 3];
        for (size, &(name, given, limit)) in size.iter_mut().zip(axes) {
            ensure!(
                (1..=limit.into()).contains(&given),
                UnsupportedSize,
                "the {name} of a {kind} is from 1 to {limit} on this device, not {given}"
            );
            *size = given as u32;
        }
        let texels: u128 = size.map(u128::from).iter().product();
        ensure!(texels < 1 << 47, UnsupportedSize, "a {kind} of {size:?} is too large");
        ensure!(desc.miplevels <= 1, UnsupportedFeature, "an image cannot have mipmaps");
        Ok(Self { kind, size, pixels })
    }

    pub fn supports(device: &Device, format: ze_image_format_t, is_srgb: bool) -> bool {
        Self::pixels(device, format, is_srgb).is_ok()
    }

    /// Programs probe for this, so a refusal is quiet.
    pub fn ensure_offered(device: &Device) -> Result<()> {
        let refused = || error!(UnsupportedFeature, "the device has no images");
        if device.has_images() { Ok(()) } else { Err(refused().as_on_a_card().quietly()) }
    }

    fn pixels(device: &Device, format: ze_image_format_t, is_srgb: bool) -> Result<Pixels> {
        Self::ensure_offered(device)?;
        Pixels::new(format, is_srgb)
    }

    /// The planes of a slice one after the other, with no padding but what pairs need.
    pub(super) fn place(&self) -> (Vec<Placed>, u64) {
        let [width, height, _] = self.size;
        let width = u64::from(width).next_multiple_of(if self.pixels.is_paired() { 2 } else { 1 });
        let mut end = 0;
        let planes = self.pixels.planes.iter().map(|plane| {
            let row_pitch = width / u64::from(plane.block[0]) * u64::from(plane.bytes);
            let placed = Placed { offset: end, row_pitch, rows: height.div_ceil(plane.block[1]) };
            end += row_pitch * u64::from(placed.rows);
            placed
        });
        (planes.collect(), end)
    }
}

impl std::fmt::Display for Shape {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "a {} of {:?}", self.kind, &self.size[..self.kind.coordinates()])
    }
}
