//! Images, their views and copies, and samplers.

use zemock_exec::{Argument, Parameter as Declared};

use super::memory_links::{self, MemoryLinks};
use crate::ffi::prelude::*;
use zemock_runtime::image::{Backing, Direction, Region, Shape, row_pitch};
use zemock_runtime::memory::Source;

type ImageDesc = Desc<ze_image_desc_t>;
type GivenRegion<'a> = Option<&'a ze_image_region_t>;

impl Api {
    pub fn zeImageGetProperties(
        device: &Arc<Device>,
        desc: ImageDesc,
        out: Properties<ze_image_properties_t>,
    ) -> Result<()> {
        out.extend(|format: &mut ze_image_format_support_ext_properties_t| {
            format.supported = Shape::supports(device, desc.format, is_srgb(&desc)).into();
        });
        // Intel's driver names only the better filter, whatever the format.
        let samplerFilterFlags =
            if device.has_images() { ZE_IMAGE_SAMPLER_FILTER_FLAG_LINEAR } else { 0 };
        out.set(ze_image_properties_t { samplerFilterFlags, ..Default::default() })
    }

    pub fn zeImageCreate(
        context: Arc<Context>,
        device: &Arc<Device>,
        desc: ImageDesc,
        out: Out<ze_image_handle_t>,
    ) -> Result<()> {
        out.set(Default::default())?;
        Shape::ensure_offered(device)?;
        let source = source(device, &desc)?;
        let pitch = desc.chain.find().map(|it: ze_custom_pitch_exp_desc_t| it.rowPitch as u64);
        let backing = match desc.chain.find::<ze_image_pitched_exp_desc_t>() {
            Some(pitched) if !pitched.ptr.is_null() => {
                Backing::Buffer(Address(pitched.ptr as u64), pitch.filter(|&pitch| pitch > 0))
            }
            _ => {
                // To be exported or imported, a buffer image must be able to have memory of its own.
                card_rule!(
                    desc.r#type != ZE_IMAGE_TYPE_BUFFER || device.properties.externalImages,
                    InvalidArgument,
                    "a buffer image needs an allocation to lie in"
                );
                Backing::Own(source)
            }
        };
        let shape = shape(device, &desc)?;
        out.set(handles::create(Image::new(&context, device, shape, backing)?)?)
    }

    pub fn zeImageDestroy(image: Owned<Image>) -> Result<()> {
        image.destroy().map(drop)
    }

    pub fn zeImageViewCreateExt(
        context: Arc<Context>,
        device: &Arc<Device>,
        desc: ImageDesc,
        image: Arc<Image>,
        out: Out<ze_image_handle_t>,
    ) -> Result<()> {
        context.ensure_usable(device)?;
        source(device, &desc)?;
        let ext = desc.chain.find().map(|ext: ze_image_view_planar_ext_desc_t| ext.planeIndex);
        let exp = desc.chain.find().map(|exp: ze_image_view_planar_exp_desc_t| exp.planeIndex);
        out.set(handles::create(image.view(shape(device, &desc)?, ext.or(exp).unwrap_or(0))?)?)
    }

    pub fn zeImageViewCreateExp(
        context: Arc<Context>,
        device: &Arc<Device>,
        desc: ImageDesc,
        image: Arc<Image>,
        out: Out<ze_image_handle_t>,
    ) -> Result<()> {
        Self::zeImageViewCreateExt(context, device, desc, image, out)
    }

    pub fn zeImageGetMemoryPropertiesExp(
        image: Arc<Image>,
        out: Properties<ze_image_memory_properties_exp_t>,
    ) -> Result<()> {
        let (size, [rowPitch, slicePitch]) = (image.size(), image.pitches());
        out.set(ze_image_memory_properties_exp_t {
            size,
            rowPitch,
            slicePitch,
            ..Default::default()
        })
    }

    /// # Safety
    /// The arrays in the chain have the lengths that their link gives.
    pub unsafe fn zeImageGetAllocPropertiesExt(
        _: Arc<Context>,
        image: Arc<Image>,
        out: Properties<ze_image_allocation_ext_properties_t>,
    ) -> Result<()> {
        let allocation = image.allocation();
        // SAFETY: the caller's contract.
        unsafe { memory_links::answer(out.chain(), allocation) }?;
        out.set(ze_image_allocation_ext_properties_t { id: allocation.id, ..Default::default() })
    }

    /// No image is bindless, and so none has an offset.
    pub fn zeImageGetDeviceOffsetExp(_: Arc<Image>, _: Out<u64>) -> Result<()> {
        Err(error!(NotAvailable, "the image is not bindless").as_on_a_card())
    }

    pub fn zeMemGetPitchFor2dImage(
        _: Arc<Context>,
        _: &Arc<Device>,
        width: usize,
        _height: usize,
        element: u32,
        pitch: Out<usize>,
    ) -> Result<()> {
        card_rule!((1..32).contains(&element), InvalidArgument, "no texel has {element} bytes");
        // Intel's driver knows texels of three channels, and rounds other sizes down.
        let element = if matches!(element, 3 | 6) { element } else { 1 << element.ilog2() };
        let too_long = || error!(UnsupportedSize, "a row of {width} texels is too long");
        pitch.set(row_pitch(width as u64, element.into()).ok_or_else(too_long)? as usize)
    }

    pub fn zeContextMakeImageResident(
        context: Arc<Context>,
        device: &Arc<Device>,
        _: Arc<Image>,
    ) -> Result<()> {
        context.ensure_usable(device)
    }

    pub fn zeContextEvictImage(
        context: Arc<Context>,
        device: &Arc<Device>,
        _: Arc<Image>,
    ) -> Result<()> {
        context.ensure_usable(device)
    }

    pub fn zeCommandListAppendImageCopy(
        list: Arc<List>,
        to: Arc<Image>,
        from: Arc<Image>,
        signal: SignalEvent,
        _: u32,
        waits: WaitEvents,
    ) -> Result<()> {
        list.append(to.copy_from(None, &from, None)?, Dependencies { signal, waits })
    }

    pub fn zeCommandListAppendImageCopyRegion(
        list: Arc<List>,
        to: Arc<Image>,
        from: Arc<Image>,
        to_region: GivenRegion,
        from_region: GivenRegion,
        signal: SignalEvent,
        _: u32,
        waits: WaitEvents,
    ) -> Result<()> {
        let copy = to.copy_from(region(to_region), &from, region(from_region))?;
        list.append(copy, Dependencies { signal, waits })
    }

    pub fn zeCommandListAppendImageCopyToMemory(
        list: Arc<List>,
        to: Address,
        from: Arc<Image>,
        part: GivenRegion,
        signal: SignalEvent,
        count: u32,
        waits: WaitEvents,
    ) -> Result<()> {
        Self::zeCommandListAppendImageCopyToMemoryExt(
            list, to, from, part, 0, 0, signal, count, waits,
        )
    }

    pub fn zeCommandListAppendImageCopyToMemoryExt(
        list: Arc<List>,
        to: Address,
        from: Arc<Image>,
        part: GivenRegion,
        row: u32,
        slice: u32,
        signal: SignalEvent,
        _: u32,
        waits: WaitEvents,
    ) -> Result<()> {
        let copy =
            from.exchange(list.group, region(part), Direction::ToMemory, to, [row, slice])?;
        list.append(copy, Dependencies { signal, waits })
    }

    pub fn zeCommandListAppendImageCopyFromMemory(
        list: Arc<List>,
        to: Arc<Image>,
        from: Address,
        part: GivenRegion,
        signal: SignalEvent,
        count: u32,
        waits: WaitEvents,
    ) -> Result<()> {
        Self::zeCommandListAppendImageCopyFromMemoryExt(
            list, to, from, part, 0, 0, signal, count, waits,
        )
    }

    pub fn zeCommandListAppendImageCopyFromMemoryExt(
        list: Arc<List>,
        to: Arc<Image>,
        from: Address,
        part: GivenRegion,
        row: u32,
        slice: u32,
        signal: SignalEvent,
        _: u32,
        waits: WaitEvents,
    ) -> Result<()> {
        let copy =
            to.exchange(list.group, region(part), Direction::FromMemory, from, [row, slice])?;
        list.append(copy, Dependencies { signal, waits })
    }

    pub fn zeSamplerCreate(
        context: Arc<Context>,
        device: &Arc<Device>,
        desc: Desc<ze_sampler_desc_t>,
        out: Out<ze_sampler_handle_t>,
    ) -> Result<()> {
        out.set(handles::create(Sampler::new(&context, device, &desc)?)?)
    }

    pub fn zeSamplerDestroy(sampler: Owned<Sampler>) -> Result<()> {
        sampler.destroy().map(drop)
    }
}

/// The argument that a handle stands for, if the parameter takes one. A null `value` gives none
/// either: like any other argument, that makes it zero.
///
/// # Safety
/// For such a parameter, `value` is null or points to a handle.
pub(super) unsafe fn argument(
    declared: Option<&Declared>,
    value: *const c_void,
) -> Result<Option<Argument>> {
    const NAME: &str = "the argument";
    // SAFETY: the caller's contract.
    let raw = || unsafe { value.cast::<usize>().read_unaligned() };
    Ok(match declared.filter(|_| !value.is_null()) {
        Some(&Declared::Image(kind)) => {
            Some(handles::shared::<Image>(ze_image_handle_t(raw()), NAME)?.argument(kind)?)
        }
        Some(Declared::Sampler) => {
            Some(handles::shared::<Sampler>(ze_sampler_handle_t(raw()), NAME)?.argument())
        }
        _ => None,
    })
}

fn source(device: &Device, desc: &ImageDesc) -> Result<Source> {
    let source = MemoryLinks::read(desc.chain, device)?.source;
    let is_exported = matches!(source, Source::ForExport)
        || desc.chain.find::<ze_ipc_mem_handle_type_ext_desc_t>().is_some();
    let is_allowed = !is_exported || device.properties.externalImages;
    card_rule!(is_allowed, UnsupportedEnumeration, "the device cannot export images");
    Ok(source)
}

fn is_srgb(desc: &ImageDesc) -> bool {
    desc.chain.find::<ze_srgb_ext_desc_t>().is_some_and(|ext| ext.sRGB != 0)
}

fn shape(device: &Device, desc: &ImageDesc) -> Result<Shape> {
    let shape = Shape::new(device, desc, is_srgb(desc))?;
    let bindless = desc.chain.find::<ze_image_bindless_exp_desc_t>();
    ensure!(bindless.is_none_or(|ext| ext.flags == 0), UnsupportedFeature, "no image is bindless");
    Ok(shape)
}

fn region(given: GivenRegion) -> Option<Region> {
    given.map(|&ze_image_region_t { originX, originY, originZ, width, height, depth }| Region {
        origin: [originX, originY, originZ],
        size: [width, height, depth],
    })
}
