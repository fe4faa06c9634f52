//! Images, their views and copies, and samplers.

use std::ptr::{null, null_mut};

use zemock_abi::*;

use super::Reason::*;
use super::memory::memory_link;
use super::{Area, scenarios};
use crate::client::Client;

pub const AREA: Area = Area {
    name: "image",
    scenarios: scenarios![descriptors, formats, views, copies, samplers, pitches],
    deliberate: &[
        (Stricter, "zeImageCreate(*): card SUCCESS, *is from 1 to * on this device*"),
        (Stricter, "zeImageViewCreate*(*): card SUCCESS, *there is no plane*"),
        (Stricter, "zeImageViewCreate*(*): card SUCCESS, *does not fit plane*"),
        (Stricter, "zeCommandListAppendImageCopy*(*): card SUCCESS, *region of * leaves *"),
        (NotImplemented, "zeImageCreate(*): card SUCCESS, *cannot have mipmaps"),
        // zemock's images have no tiles and no padding, and Iris Xe pads rows less than other cards.
        (Unspecified, "zeImageGetMemoryPropertiesExp(*): *: card *"),
        (Unspecified, "zeMemGetPitchFor2dImage(*): value: *"),
    ],
    prepare: || Ok(()),
};

const NONE: ze_event_handle_t = ze_event_handle_t(0);

fn plain(layout: ze_image_format_layout_t) -> ze_image_desc_t {
    let [x, y, z, w] = [0, 1, 2, 3].map(ze_image_format_swizzle_t);
    let format = ze_image_format_t { layout, r#type: ZE_IMAGE_FORMAT_TYPE_UINT, x, y, z, w };
    let r#type = ZE_IMAGE_TYPE_2D;
    ze_image_desc_t { r#type, format, width: 64, height: 16, depth: 1, ..Tagged::tagged() }
}

fn create(c: &Client, name: &str, desc: &ze_image_desc_t) -> Option<ze_image_handle_t> {
    c.make(name, |out| c.zeImageCreate(c.context, c.device, desc, out))
}

fn descriptors(c: &Client) {
    let r#type = ze_image_type_t(c.below(7) as u32);
    let size = |ordinary| c.mostly(ordinary, &[0, 1, 2049]);
    let desc = ze_image_desc_t {
        pNext: if c.one_in(3) { memory_link(c) } else { null_mut() },
        flags: c.mostly(0, &[1, 2, 4]),
        r#type,
        width: c.mostly(64, &[0, 1, 16384, 16385]),
        height: size(16),
        depth: c.mostly(2, &[0, 1]),
        arraylevels: c.mostly(2, &[0, 1]),
        miplevels: c.mostly(0, &[1, 2]),
        ..plain(ZE_IMAGE_FORMAT_LAYOUT_8)
    };
    c.query(|out| c.zeImageGetProperties(c.device, &desc, out));
    let Some(image) = create(c, "image", &desc) else { return };
    c.query(|out| c.zeImageGetMemoryPropertiesExp(image, out));
    let chain = c.mostly(null_mut(), &[c.unknown_link()]);
    c.query_with(Tagged::tagged(), chain, |out| {
        c.zeImageGetAllocPropertiesExt(c.context, image, out)
    });
    c.value(|out| c.zeImageGetDeviceOffsetExp(image, out));
    c.zeContextMakeImageResident(c.context, c.device, image);
    c.zeContextEvictImage(c.context, c.device, image);
    c.zeImageDestroy(image);
}

fn formats(c: &Client) {
    for _ in 0..8 {
        let (_, layout) = c.pick(ze_image_format_layout_t::NAMES);
        let mut desc = plain(ze_image_format_layout_t(layout));
        desc.format.r#type = ze_image_format_type_t(c.below(5) as u32);
        desc.format.w = ze_image_format_swizzle_t(c.mostly(3, &[0, 4, 5, 6]));
        create(c, "image", &desc).map(|image| c.zeImageDestroy(image));
    }
}

fn views(c: &Client) {
    let layouts = [ZE_IMAGE_FORMAT_LAYOUT_8_8_8_8, ZE_IMAGE_FORMAT_LAYOUT_NV12];
    let Some(image) = create(c, "image", &plain(c.pick(&layouts))) else { return };
    let layouts = [ZE_IMAGE_FORMAT_LAYOUT_8, ZE_IMAGE_FORMAT_LAYOUT_8_8, ZE_IMAGE_FORMAT_LAYOUT_32];
    let plane =
        ze_image_view_planar_ext_desc_t { planeIndex: c.below(3) as u32, ..Tagged::tagged() };
    let pNext = c.pick(&[null_mut(), c.link(plane), c.unknown_link()]);
    let desc = ze_image_desc_t { pNext, ..plain(c.pick(&layouts)) };
    let view = c.make("view", |out| match c.one_in(2) {
        true => c.zeImageViewCreateExt(c.context, c.device, &desc, image, out),
        false => c.zeImageViewCreateExp(c.context, c.device, &desc, image, out),
    });
    view.map(|view| c.zeImageDestroy(view));
    c.zeImageDestroy(image);
}

fn copies(c: &Client) {
    let desc = plain(c.mostly(ZE_IMAGE_FORMAT_LAYOUT_8_8_8_8, &[ZE_IMAGE_FORMAT_LAYOUT_8_8_8]));
    let (Some(one), Some(other)) = (create(c, "one", &desc), create(c, "other", &desc)) else {
        return;
    };
    let Some(list) = c.list(c.below(2) as u32) else { return };
    let (memory, waits) =
        (c.pick(&[Client::host_memory, Client::plain_memory])(c, 1 << 16), null_mut());
    for _ in 0..8 {
        let region = || {
            let (originX, width) =
                (c.pick(&[0, 8]), if c.one_in(10) { c.pick(&[0, 4, 65]) } else { 8 });
            ze_image_region_t { originX, originY: 0, originZ: 0, width, height: 4, depth: 1 }
        };
        let (near, far) = (region(), region());
        let (part, row) = (c.mostly(&raw const near, &[null()]), c.pick(&[0, 512]));
        match c.below(6) {
            0 => c.zeCommandListAppendImageCopy(list, one, other, NONE, 0, waits),
            1 => {
                c.zeCommandListAppendImageCopyRegion(list, one, other, &near, &far, NONE, 0, waits)
            }
            2 => c.zeCommandListAppendImageCopyToMemory(list, memory, one, part, NONE, 0, waits),
            3 => c.zeCommandListAppendImageCopyFromMemory(list, one, memory, part, NONE, 0, waits),
            4 => c.zeCommandListAppendImageCopyToMemoryExt(
                list, memory, one, part, row, 0, NONE, 0, waits,
            ),
            _ => c.zeCommandListAppendImageCopyFromMemoryExt(
                list, one, memory, part, row, 0, NONE, 0, waits,
            ),
        };
    }
    c.zeCommandListDestroy(list);
}

fn samplers(c: &Client) {
    let desc = ze_sampler_desc_t {
        pNext: c.mostly(null_mut(), &[c.unknown_link()]),
        addressMode: ze_sampler_address_mode_t(c.below(6) as u32),
        filterMode: ze_sampler_filter_mode_t(c.mostly(0, &[1, 2])),
        isNormalized: c.below(2) as u8,
        ..Tagged::tagged()
    };
    let sampler = c.make("sampler", |out| c.zeSamplerCreate(c.context, c.device, &desc, out));
    sampler.map(|sampler| c.zeSamplerDestroy(sampler));
}

fn pitches(c: &Client) {
    let (width, element) = (c.pick(&[1, 17, 64, 1000]), c.pick(&[1, 2, 3, 4, 5, 6, 8, 16, 32]));
    c.value(|out| c.zeMemGetPitchFor2dImage(c.context, c.device, width, 16, element, out));
}
