/* Images and samplers, in copies and in kernels. */
#include "client.h"

#define ZE_STRUCTURE_TYPE_IMAGE_FORMAT_SUPPORT_EXT_PROPERTIES 0x10014
#define ZE_STRUCTURE_TYPE_PITCHED_IMAGE_EXP_DESC 0x2001f
#define ZE_STRUCTURE_TYPE_CUSTOM_PITCH_EXP_DESC 0x20042
#define SWIZZLE(a, b, c, d) \
    ZE_IMAGE_FORMAT_SWIZZLE_##a, ZE_IMAGE_FORMAT_SWIZZLE_##b, ZE_IMAGE_FORMAT_SWIZZLE_##c, ZE_IMAGE_FORMAT_SWIZZLE_##d
#define FORMAT(layout, type) \
    (ze_image_format_t) { ZE_IMAGE_FORMAT_LAYOUT_##layout, ZE_IMAGE_FORMAT_TYPE_##type, SWIZZLE(R, G, B, A) }
#define REGION(...) (&(ze_image_region_t){__VA_ARGS__})

typedef ze_image_handle_t image;

/* An array's layers follow its last dimension. */
static ze_image_desc_t shape(ze_image_type_t type, ze_image_format_t format, uint32_t x, uint32_t y, uint32_t z) {
    ze_image_desc_t desc = {TAG(IMAGE_DESC), .type = type, .format = format, .width = x};
    *(type == ZE_IMAGE_TYPE_1DARRAY ? &desc.arraylevels : &desc.height) = y;
    *(type == ZE_IMAGE_TYPE_2DARRAY ? &desc.arraylevels : &desc.depth) = z;
    return desc;
}

static ze_image_desc_t flat(ze_image_format_t format, uint32_t x, uint32_t y) {
    return shape(ZE_IMAGE_TYPE_2D, format, x, y, 0);
}

static ze_image_desc_t chained(ze_image_desc_t desc, const void *chain) {
    desc.pNext = chain;
    return desc;
}

static ze_result_t try_create(ze_image_desc_t desc) { return zeImageCreate(context, device, &desc, &(image){0}); }

static void upload(image to, const void *texels) {
    OK(zeCommandListAppendImageCopyFromMemory(synchronous(), to, texels, NULL, NO_EVENTS));
}

static image create(ze_image_desc_t desc, const void *texels) {
    image made;
    OK(zeImageCreate(context, device, &desc, &made));
    if (texels) upload(made, texels);
    return made;
}

static const uint8_t *bytes_of(image from) {
    uint8_t *bytes = calloc(KIB, 1);
    OK(zeCommandListAppendImageCopyToMemory(synchronous(), bytes, from, NULL, NO_EVENTS));
    return bytes;
}

static const uint8_t *ramp(void) {
    static uint8_t bytes[256];
    for (int i = 0; i < 256; i++) bytes[i] = i;
    return bytes;
}

static ze_result_t try_view(image of, uint32_t plane, ze_image_desc_t desc, image *view) {
    desc.pNext = &(ze_image_view_planar_exp_desc_t){TAG(IMAGE_VIEW_PLANAR_EXP_DESC), .planeIndex = plane};
    return zeImageViewCreateExp(context, device, &desc, of, view);
}

static ze_result_t try_sampler(ze_sampler_address_mode_t mode, int linear, ze_sampler_handle_t *sampler) {
    return zeSamplerCreate(context, device, &(ze_sampler_desc_t){TAG(SAMPLER_DESC), NULL, mode, linear, 0}, sampler);
}

static ze_module_handle_t kernels(void) { return module_from(spirv("images.spv")); }

static const float *sampled(image from, ze_sampler_address_mode_t mode, int linear, float x, float y) {
    ze_sampler_handle_t sampler;
    OK(try_sampler(mode, linear, &sampler));
    float *io = on_host(16);
    io[0] = x, io[1] = y;
    ze_kernel_handle_t kernel = KERNEL(kernels(), "sample", ARG(from), ARG(sampler), ARG(io));
    OK(zeSamplerDestroy(sampler));
    run(kernel, 1);
    return io;
}

CASE(only_some_models_have_them, "on=max1550", "on=arc-a770", "on=all-features via=loader") {
    start();
    int has = !is_set("ZEMOCK_TOPOLOGY", "max1550"), listed = 0;
    ze_driver_extension_properties_t extensions[128];
    uint32_t count = COUNT(extensions);
    OK(zeDriverGetExtensionProperties(driver, &count, extensions));
    while (count--) listed += strstr(extensions[count].name, "image") != NULL;
    EQUAL(listed, 5); // Intel's driver lists them for a card without images too.

    ze_image_desc_t desc = flat(FORMAT(8, UNORM), 4, 4);
    tagged_u32 supported = {TAG(IMAGE_FORMAT_SUPPORT_EXT_PROPERTIES)};
    ze_image_properties_t properties = {TAG(IMAGE_PROPERTIES), &supported};
    OK(zeImageGetProperties(device, &desc, &properties));
    EQUAL(supported.value, has);
    EQUAL(properties.samplerFilterFlags, has ? ZE_IMAGE_SAMPLER_FILTER_FLAG_LINEAR : 0);
    EQUAL(try_create(desc), has ? 0 : ZE_RESULT_ERROR_UNSUPPORTED_FEATURE);
    EQUAL(try_sampler(0, 0, &(ze_sampler_handle_t){0}), has ? 0 : ZE_RESULT_ERROR_UNINITIALIZED);
}

CASE(descriptors_are_checked, "on=arc-a770") {
    start();
    GIVES(UNSUPPORTED_IMAGE_FORMAT, try_create(flat(FORMAT(P8, UINT), 4, 4)));
    ze_srgb_ext_desc_t srgb = {TAG(SRGB_EXT_DESC), .sRGB = 1};
    GIVES(UNSUPPORTED_IMAGE_FORMAT, try_create(chained(flat(FORMAT(16, UNORM), 4, 4), &srgb)));
    FAILS(UNSUPPORTED_SIZE, "the height of a 2D image is from 1 to 16384 on this device, not 16385",
          try_create(flat(FORMAT(8, UINT), 4, 16385)));
    FAILS(UNSUPPORTED_SIZE, "the arraylevels*not 0", try_create(shape(ZE_IMAGE_TYPE_2DARRAY, FORMAT(8, UINT), 4, 4, 0)));
    FAILS(INVALID_ARGUMENT, "9 is not a type of image", try_create(shape(9, FORMAT(8, UINT), 4, 4, 4)));
    FAILS(UNINITIALIZED, "5 is not an address mode", try_sampler(5, 0, &(ze_sampler_handle_t){0}));
}

CASE(images_use_the_memory_of_their_tile, "on=arc-a770") {
    start();
    uint64_t before = free_memory(device);
    ze_image_desc_t desc = flat(FORMAT(8_8_8_8, UINT), 1024, 512);
    image whole = create(desc, NULL), view;
    ze_image_memory_properties_exp_t memory = {TAG(IMAGE_MEMORY_EXP_PROPERTIES)};
    OK(zeImageGetMemoryPropertiesExp(whole, &memory));
    CHECK(memory.size == 2 * MIB && memory.rowPitch == 4 * KIB && memory.slicePitch == 2 * MIB);
    OK(try_view(whole, 0, desc, &view));
    OK(zeContextMakeImageResident(context, device, whole));
    OK(zeImageDestroy(whole));
    FAILS(INVALID_NULL_HANDLE, "this image has been destroyed", zeContextEvictImage(context, device, whole));
    EQUAL(free_memory(device), before - 2 * MIB);
    OK(zeImageDestroy(view));
    EQUAL(free_memory(device), before);
    GIVES(OUT_OF_DEVICE_MEMORY, try_create(shape(ZE_IMAGE_TYPE_3D, FORMAT(32, UINT), 2048, 2048, 2048)));
}

CASE(regions_and_pitches, "on=arc-a770") {
    start();
    ze_command_list_handle_t list = synchronous();
    image volume = create(shape(ZE_IMAGE_TYPE_3D, FORMAT(8_8, UINT), 4, 3, 2), ramp());
    uint8_t out[24] = {0};
    OK(zeCommandListAppendImageCopyToMemoryExt(list, out, volume, REGION(3, 1, 0, 1, 2, 2), 3, 8, NO_EVENTS));
    CHECK(!memcmp(out, (uint8_t[24]){14, 15, 0, 22, 23, 0, 0, 0, 38, 39, 0, 46, 47}, 24));

    image rows = create(shape(ZE_IMAGE_TYPE_1DARRAY, FORMAT(16, UNORM), 2, 2, 0), NULL);
    OK(zeCommandListAppendImageCopyFromMemoryExt(list, rows, ramp(), NULL, 4, 10, NO_EVENTS));
    CHECK(!memcmp(bytes_of(rows), (uint8_t[]){0, 1, 2, 3, 10, 11, 12, 13}, 8));
    OK(zeCommandListAppendImageCopyRegion(list, rows, volume, REGION(1, 0, 0, 1, 2, 1), REGION(0, 1, 1, 1, 2, 1), NO_EVENTS));
    OK(zeCommandListAppendImageCopyRegion(list, rows, volume, REGION(0, 0, 0, 1, 1, 0), REGION(2, 0, 0, 1, 1, 0), NO_EVENTS));
    CHECK(!memcmp(bytes_of(rows), (uint8_t[]){0, 1, 32, 33, 10, 11, 40, 41}, 8));
}

CASE(copies_take_what_a_card_takes, "on=arc-a770") {
    start();
    ze_command_list_handle_t list = synchronous();
    image square = create(flat(FORMAT(8, UINT), 3, 2), NULL);
    /* Rows of the source that overlap, then an origin in a dimension that the image lacks. */
    OK(zeCommandListAppendImageCopyFromMemoryExt(list, square, ramp(), NULL, 1, 0, NO_EVENTS));
    OK(zeCommandListAppendImageCopyFromMemory(list, square, ramp() + 9, REGION(2, 1, 1, 1, 1, 1), NO_EVENTS));
    CHECK(!memcmp(bytes_of(square), (uint8_t[]){0, 1, 2, 1, 2, 9}, 6));
}

CASE(a_descriptor_shares_an_image, "on=all-features TYPE=2d", "on=all-features TYPE=buffer") {
    start();
    ze_image_desc_t desc = flat(FORMAT(8, UINT), 16, 16);
    if (is_set("TYPE", "buffer")) desc = shape(ZE_IMAGE_TYPE_BUFFER, desc.format, 256, 0, 0);
    ze_external_memory_type_flags_t type = ZE_EXTERNAL_MEMORY_TYPE_FLAG_DMA_BUF;
    ze_external_memory_export_desc_t wanted = {TAG(EXTERNAL_MEMORY_EXPORT_DESC), .flags = type};
    ze_external_memory_export_fd_t out = {TAG(EXTERNAL_MEMORY_EXPORT_FD), .flags = type};
    image first = create(chained(desc, &wanted), NULL);
    ze_image_allocation_ext_properties_t properties = {TAG(IMAGE_ALLOCATION_EXT_PROPERTIES), .pNext = &out};
    OK(zeImageGetAllocPropertiesExt(context, first, &properties));
    ze_external_memory_import_fd_t in = {TAG(EXTERNAL_MEMORY_IMPORT_FD), .flags = type, .fd = out.fd};
    image second = create(chained(desc, &in), NULL);
    upload(first, ramp());
    OK(zeImageDestroy(first));
    CHECK(!memcmp(bytes_of(second), ramp(), 256));
}

CASE(copies_are_checked, "on=arc-a770") {
    start();
    ze_command_list_handle_t list = regular();
    image a = create(flat(FORMAT(8, UINT), 8, 8), NULL), b = create(flat(FORMAT(16, UINT), 8, 8), NULL);
    void *memory = on_host(64);
    FAILS(INVALID_ARGUMENT, "leaves a 2D image of [8, 8]",
          zeCommandListAppendImageCopyToMemory(list, memory, a, REGION(UINT32_MAX, 0, 0, 2, 1, 1), NO_EVENTS));
    FAILS(INVALID_ARGUMENT, "128 bytes from offset 0, runs past the end",
          zeCommandListAppendImageCopyToMemory(list, memory, b, NULL, NO_EVENTS));
    FAILS(INVALID_ARGUMENT, "differ in size", zeCommandListAppendImageCopy(list, a, b, NO_EVENTS));
    FAILS(INVALID_ARGUMENT, "has [2, 2, 1] texels, and the destination [8, 8, 1]",
          zeCommandListAppendImageCopyRegion(list, a, b, NULL, REGION(0, 0, 0, 2, 2, 1), NO_EVENTS));
    FAILS(OVERLAPPING_REGIONS, "overlap",
          zeCommandListAppendImageCopyRegion(list, a, a, REGION(1, 1, 0, 2, 2, 1), REGION(0, 0, 0, 2, 2, 1), NO_EVENTS));
    OK(zeCommandListAppendImageCopyRegion(list, a, a, REGION(2, 1, 0, 2, 2, 1), REGION(0, 0, 0, 2, 2, 1), NO_EVENTS));
    OK(zeCommandListClose(list));
    OK(zeImageDestroy(a));
    FAILS(INVALID_ARGUMENT, "which has been freed", execute(new_queue(), list));
}

CASE(views_reach_each_plane, "on=arc-a770 with=images.cl") {
    start();
    image frame = create(flat(FORMAT(NV12, UINT), 4, 4), ramp()), luma, chroma;
    OK(try_view(frame, 0, flat(FORMAT(32, UINT), 1, 4), &luma));
    CHECK(!memcmp(bytes_of(luma), ramp(), 16));
    OK(try_view(frame, 1, flat(FORMAT(8_8, UINT), 4, 4), &chroma));
    upload(chroma, ramp() + 100);
    const float *vyu = sampled(frame, ZE_SAMPLER_ADDRESS_MODE_CLAMP, 0, 3, 2);
    CHECK(vyu[0] == 107 / 255.f && vyu[1] == 11 / 255.f && vyu[2] == 106 / 255.f && vyu[3] == 1);
    FAILS(INVALID_ARGUMENT, "there is no plane 2", try_view(frame, 2, flat(FORMAT(8, UINT), 2, 2), &luma));
    FAILS(INVALID_ARGUMENT, "does not fit plane 0", try_view(frame, 0, flat(FORMAT(16, UINT), 4, 4), &luma));
}

CASE(kernels_read_and_write_each_type, "on=arc-a770 with=images.cl") {
    start();
    struct { const char *name; ze_image_type_t type; uint32_t y, z; } types[] = {
        {"double_image1d_t", ZE_IMAGE_TYPE_1D, 1, 1},
        {"double_image1d_array_t", ZE_IMAGE_TYPE_1DARRAY, 2, 1}, {"double_image2d_t", ZE_IMAGE_TYPE_2D, 2, 1},
        {"double_image2d_array_t", ZE_IMAGE_TYPE_2DARRAY, 2, 7}, {"double_image3d_t", ZE_IMAGE_TYPE_3D, 2, 7}};
    for (size_t t = 0; t < COUNT(types); t++) {
        ze_image_desc_t desc = shape(types[t].type, FORMAT(8_8_8_8, UINT), 4, types[t].y, types[t].z);
        image from = create(desc, ramp());
        desc.format = (ze_image_format_t){desc.format.layout, desc.format.type, SWIZZLE(A, B, G, R)};
        image to = create(desc, NULL);
        uint32_t texels = 4 * types[t].y * types[t].z;
        run(KERNEL(kernels(), types[t].name, ARG(from), ARG(to)), texels);
        const uint8_t *bytes = bytes_of(to);
        for (uint32_t i = 0; i < 4 * texels; i++) EQUAL(bytes[i ^ 3], i < 128 ? 2 * i : 255);
    }
}

CASE(a_buffer_image_lies_in_its_buffer, "on=arc-a770 with=images.cl") {
    start();
    FAILS(INVALID_ARGUMENT, "needs an allocation", try_create(shape(ZE_IMAGE_TYPE_BUFFER, FORMAT(16, UINT), 4, 0, 0)));
    uint16_t *buffer = shared(10);
    memcpy(buffer, (uint16_t[]){1, 2, 3, 4, 5}, 10);
    tagged_u64 lent = {TAG(PITCHED_IMAGE_EXP_DESC), .value = (uintptr_t)(buffer + 1)};
    FAILS(INVALID_ARGUMENT, "no allocation has 10 bytes",
          try_create(chained(shape(ZE_IMAGE_TYPE_BUFFER, FORMAT(16, UINT), 5, 0, 0), &lent)));
    image line = create(chained(shape(ZE_IMAGE_TYPE_BUFFER, FORMAT(16, UINT), 4, 0, 0), &lent), NULL);
    run(KERNEL(kernels(), "double_image1d_buffer_t", ARG(line), ARG(line)), 4);
    CHECK(!memcmp(buffer, (uint16_t[]){1, 4, 6, 8, 10}, 10));
    OK(zeMemFree(context, buffer));
    FAILS(INVALID_ARGUMENT, "now freed", zeCommandListAppendImageCopyFromMemory(regular(), line, ramp(), NULL, NO_EVENTS));
}

CASE(a_2d_image_lies_in_pitched_rows, "on=arc-a770 with=images.cl PITCH=driver", "on=arc-a770 with=images.cl PITCH=own") {
    start();
    size_t pitch = 24;
    struct { HEADER; size_t row, slice; } own = {TAG(CUSTOM_PITCH_EXP_DESC), .row = pitch};
    int is_own = is_set("PITCH", "own");
    if (!is_own) {
        OK(BY_NAME(zeMemGetPitchFor2dImage, ze_context_handle_t, ze_device_handle_t, size_t, size_t, unsigned, size_t *)(
            context, device, 4, 2, 4, &pitch));
        EQUAL(pitch, 128);
    }
    uint8_t *rows = memset(shared(2 * pitch), 99, 2 * pitch);
    tagged_u64 lent = {TAG(PITCHED_IMAGE_EXP_DESC), .pNext = is_own ? &own : NULL, .value = (uintptr_t)rows};
    image picture = create(chained(flat(FORMAT(8_8_8_8, UINT), 4, 2), &lent), ramp());
    run(KERNEL(kernels(), "double_image2d_t", ARG(picture), ARG(picture)), 8);
    for (size_t i = 0; i < 2 * pitch; i++) EQUAL(rows[i], i % pitch < 16 ? 2 * (i / pitch * 16 + i % pitch) : 99);
    const uint8_t *packed = bytes_of(picture);
    for (int i = 0; i < 32; i++) EQUAL(packed[i], 2 * i);

    FAILS(INVALID_ARGUMENT, "no allocation has", try_create(chained(flat(FORMAT(8_8_8_8, UINT), 4, 3), &lent)));
    FAILS(INVALID_ARGUMENT, "cannot lie in an allocation",
          try_create(chained(shape(ZE_IMAGE_TYPE_3D, FORMAT(8, UINT), 1, 1, 1), &lent)));
    if (is_own) FAILS(INVALID_ARGUMENT, "a pitch of 24", try_create(chained(flat(FORMAT(8_8_8_8, UINT), 7, 1), &lent)));
    OK(zeImageDestroy(picture));
    EQUAL(rows[1], 2);
    OK(zeMemFree(context, rows));
}

CASE(samplers_address_and_filter, "on=arc-a770 with=images.cl") {
    start();
    image square = create(flat(FORMAT(32, FLOAT), 2, 2), (float[]){1, 2, 4, 8});
    /* In the order of the modes: none, repeat, clamp, border and mirror. */
    for (int mode = 0; mode < 5; mode++)
        CHECK(sampled(square, mode, 0, 2.5, 3.5)[0] == ((float[]){0, 4, 8, 0, 2})[mode]);
    CHECK(sampled(square, ZE_SAMPLER_ADDRESS_MODE_CLAMP, 1, 1, 1)[0] == 3.75);
    float *out = on_host(12);
    run(KERNEL(kernels(), "literals", ARG(square), ARG(out)), 1);
    CHECK(out[0] == 4 && out[1] == 1.5 && out[2] == 2);

    ze_srgb_ext_desc_t srgb = {TAG(SRGB_EXT_DESC), .sRGB = 1};
    image grey = create(chained(flat(FORMAT(8_8_8_8, UNORM), 1, 1), &srgb), &(uint32_t){0x80808080});
    const float *light = sampled(grey, ZE_SAMPLER_ADDRESS_MODE_NONE, 0, 0, 0);
    CHECK(light[0] > .2158 && light[0] < .2159 && light[3] == 128 / 255.f);
}

CASE(depth_and_queries, "on=arc-a770 with=images.cl") {
    start();
    ze_image_format_t format = FORMAT(32, FLOAT);
    format.x = 7; /* ZE_IMAGE_FORMAT_SWIZZLE_D */
    image depth = create(flat(format, 2, 1), (float[]){1, 6});
    run(KERNEL(kernels(), "halve_depth", ARG(depth)), 2);
    CHECK(!memcmp(bytes_of(depth), (float[]){.5, 3}, 8));

    format = (ze_image_format_t){ZE_IMAGE_FORMAT_LAYOUT_8_8_8_8, ZE_IMAGE_FORMAT_TYPE_UNORM, SWIZZLE(B, G, R, A)};
    image array = create(shape(ZE_IMAGE_TYPE_2DARRAY, FORMAT(16, SINT), 5, 6, 7), NULL);
    image volume = create(shape(ZE_IMAGE_TYPE_3D, format, 2, 3, 4), NULL);
    int *out = on_host(36);
    run(KERNEL(kernels(), "ask", ARG(array), ARG(volume), ARG(out)), 1);
    for (int i = 0; i < 9; i++) EQUAL(out[i], ((int[]){2, 3, 4, 0, 5, 6, 7, 1, 1})[i]);
}

CASE(arguments_are_checked, "on=arc-a770 with=images.cl") {
    start();
    ze_kernel_handle_t kernel = KERNEL(kernels(), "sample");
    image wide = create(flat(FORMAT(32, UNORM), 1, 1), NULL);
    image line = create(shape(ZE_IMAGE_TYPE_1D, FORMAT(32, FLOAT), 1, 0, 0), NULL);
    GIVES(UNSUPPORTED_IMAGE_FORMAT, zeKernelSetArgumentValue(kernel, 0, 8, &wide));
    FAILS(INVALID_ARGUMENT, "takes a 2D image, not a 1D image", zeKernelSetArgumentValue(kernel, 0, 8, &line));
    FAILS(INVALID_NULL_HANDLE, "image, not sampler", zeKernelSetArgumentValue(kernel, 1, 8, &line));
}

CASE(undefined_accesses_lose_the_device, "on=arc-a770 with=images.cl MISTAKE=outside",
     "on=arc-a770 with=images.cl MISTAKE=floats", "on=arc-a770 with=images.cl MISTAKE=unset") {
    start();
    image from = create(flat(FORMAT(8, UINT), 4, 2), NULL);
    image to = create(flat(is_set("MISTAKE", "floats") ? FORMAT(8, UNORM) : FORMAT(8, UINT), 4, 1), NULL);
    ze_kernel_handle_t kernel = KERNEL(kernels(), "double_image2d_t", ARG(from), ARG(to));
    if (is_set("MISTAKE", "unset")) OK(zeKernelSetArgumentValue(kernel, 1, 8, NULL));
    says("in kernel double_image2d_t, work-item %s",
         is_set("MISTAKE", "outside")  ? "[4, 0, 0] accessed the texel [0, 1], outside a 2D image of [4, 1]"
         : is_set("MISTAKE", "floats") ? "[0, 0, 0] used integers with argument 1, an image of floats"
                                       : "[0, 0, 0] used argument 1, which has no image");
    ze_command_list_handle_t list = immediate();
    ze_event_handle_t gate = hold(list);
    OK(launch(list, kernel, 5));
    OK(zeEventHostSignal(gate));
    GIVES(DEVICE_LOST, finish(list));
}
