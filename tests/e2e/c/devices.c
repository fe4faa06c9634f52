/* What drivers and devices say about themselves, in core and in sysman. */
#include "client.h"

/* From published output of real cards, for one tile. */
static const struct model {
    const char *preset, *name;
    uint32_t id, ip, eus, threads, simd, flags, module_flags, group, local_kib, sub_groups, queue_groups, image;
    uint64_t largest;
} models[] = {
    {"max1550", "Data Center GPU Max 1550", 0x0bd5, 0x030f0007, 512, 8, 16, 0, 0xf, 1024, 128, 16 | 32, 3, 0, 65267564544},
    {"aurora", "Data Center GPU Max 1550", 0x0bd6, 0x030f0007, 448, 8, 16, 0, 0xf, 1024, 128, 16 | 32, 3, 0, 65267564544},
    {"max1100", "Data Center GPU Max 1100", 0x0bda, 0x030f0007, 448, 8, 16, 0, 0xf, 1024, 128, 16 | 32, 3, 0, 48946688000},
    {"arc-a770", "Arc(TM) A770 Graphics", 0x56a0, 0x030dc008, 512, 8, 8, 0, 0xd, 1024, 64, 8 | 16 | 32, 2, 16384, 4294959104},
    {"flex170", "Data Center GPU Flex 170", 0x56c0, 0x030dc008, 512, 8, 8, 0, 0xd, 1024, 64, 8 | 16 | 32, 2, 16384, 4294959104},
    {"arc-b580", "Arc(TM) B580 Graphics", 0xe20b, 0x05004000, 160, 8, 16, 8, 0xf, 1024, 128, 16 | 32, 2, 16384, 11605 * MIB},
    {"iris-xe", "Iris(R) Xe Graphics", 0x9a49, 0x03000000, 96, 7, 8, 1, 0xd, 512, 64, 8 | 16 | 32, 1, 16384, 4294959104},
};

CASE(presets, "on=max1550", "on=aurora", "on=max1100", "on=arc-a770", "on=flex170", "on=arc-b580", "on=iris-xe") {
    const struct model *model = models;
    while (!is_set("ZEMOCK_TOPOLOGY", model->preset)) CHECK(++model < models + COUNT(models));
    start();

    tagged_u32 ip = {TAG(DEVICE_IP_VERSION_EXT)};
    ze_eu_count_ext_t eus = {TAG(EU_COUNT_EXT), .pNext = &ip};
    ze_device_properties_t core = {TAG(DEVICE_PROPERTIES), .pNext = &eus};
    OK(zeDeviceGetProperties(device, &core));
    CHECK(!strncmp(core.name, "Intel(R) ", 9) && !strcmp(core.name + 9, model->name));
    CHECK(core.type == ZE_DEVICE_TYPE_GPU && core.vendorId == 0x8086 && core.maxHardwareContexts == 65536);
    EQUAL(core.deviceId, model->id);
    EQUAL(ip.value, model->ip);
    EQUAL(eus.numTotalEUs, model->eus);
    EQUAL(core.numSlices * core.numSubslicesPerSlice * core.numEUsPerSubslice, model->eus);
    EQUAL(core.numThreadsPerEU, model->threads);
    EQUAL(core.physicalEUSimdWidth, model->simd);
    EQUAL(core.flags, model->flags);
    EQUAL(core.maxMemAllocSize / MIB, model->largest / MIB);

    ze_device_compute_properties_t compute = {TAG(DEVICE_COMPUTE_PROPERTIES)};
    OK(zeDeviceGetComputeProperties(device, &compute));
    EQUAL(compute.maxTotalGroupSize, model->group);
    EQUAL(compute.maxSharedLocalMemory, model->local_kib * KIB);
    EQUAL(compute.maxGroupCountZ, UINT32_MAX);
    uint32_t sub_groups = 0, queue_groups = 0;
    for (uint32_t i = 0; i < compute.numSubGroupSizes; i++) sub_groups |= compute.subGroupSizes[i];
    EQUAL(sub_groups, model->sub_groups);

    ze_device_module_properties_t module = {TAG(DEVICE_MODULE_PROPERTIES)};
    OK(zeDeviceGetModuleProperties(device, &module));
    EQUAL(module.flags, model->module_flags);
    EQUAL(module.spirvVersionSupported, ZE_MAKE_VERSION(1, 5));
    CHECK(module.maxArgumentsSize == 2048 && module.printfBufferSize == 4 * MIB);

    ze_device_image_properties_t image = {TAG(DEVICE_IMAGE_PROPERTIES)};
    OK(zeDeviceGetImageProperties(device, &image));
    EQUAL(image.maxImageDims2D, model->image);
    OK(zeDeviceGetCommandQueueGroupProperties(device, &queue_groups, NULL));
    EQUAL(queue_groups, model->queue_groups);
}

CASE(aurora_in_detail, "on=aurora ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE") {
    start();
    EQUAL(device_count, 6);
    ze_driver_properties_t about = {TAG(DRIVER_PROPERTIES)};
    ze_api_version_t api;
    OK(zeDriverGetProperties(driver, &about));
    OK(zeDriverGetApiVersion(driver, &api));
    CHECK(about.driverVersion == 17007402 && api == ZE_MAKE_VERSION(1, 6));

    ze_result_t (*get_version)(ze_driver_handle_t, char *, size_t *);
    char version[32] = "................";
    size_t length = 0;
    OK(zeDriverGetExtensionFunctionAddress(driver, "zeIntelGetDriverVersionString", (void **)&get_version));
    OK(get_version(driver, NULL, &length));
    OK(get_version(driver, version, &length));
    CHECK(!strcmp(version, "1.6.33578+42...."));

    for (uint32_t card = 0; card < 6; card++) {
        ze_pci_ext_properties_t pci = {TAG(PCI_EXT_PROPERTIES)};
        OK(zeDevicePciGetPropertiesExt(devices[card], &pci));
        CHECK(pci.address.domain == card / 3 && pci.address.bus == 0x18 + 0x2a * (card % 3));
    }
    ze_device_memory_ext_properties_t physical = {TAG(DEVICE_MEMORY_EXT_PROPERTIES)};
    ze_device_memory_properties_t memory = {TAG(DEVICE_MEMORY_PROPERTIES), .pNext = &physical};
    ze_device_cache_properties_t cache = {TAG(DEVICE_CACHE_PROPERTIES)};
    ze_device_memory_access_properties_t access = {TAG(DEVICE_MEMORY_ACCESS_PROPERTIES)};
    OK(zeDeviceGetMemoryProperties(device, &(uint32_t){1}, &memory));
    OK(zeDeviceGetCacheProperties(device, &(uint32_t){1}, &cache));
    OK(zeDeviceGetMemoryAccessProperties(device, &access));
    CHECK(!strcmp(memory.name, "HBM") && memory.maxBusWidth == 64);
    EQUAL(memory.totalSize, 2 * 65267564544);
    EQUAL(physical.physicalSize, 131040 * MIB);
    EQUAL(cache.cacheSize, 384 * MIB);
    CHECK(access.hostAllocCapabilities == 1 && access.deviceAllocCapabilities == 3 && !access.sharedSystemAllocCapabilities);

    ze_device_properties_t in_hertz = {TAG(DEVICE_PROPERTIES_1_2)};
    OK(zeDeviceGetProperties(device, &in_hertz));
    EQUAL(in_hertz.timerResolution, 12500000);
    EQUAL(properties_of(device).timerResolution, 80);
    CHECK(in_hertz.timestampValidBits == 36 && in_hertz.kernelTimestampValidBits == 32);
}

CASE(hierarchies, "ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE", "ZE_FLAT_DEVICE_HIERARCHY=FLAT", "ZE_FLAT_DEVICE_HIERARCHY=COMBINED") {
    start();
    int has_root = !is_set("ZE_FLAT_DEVICE_HIERARCHY", "FLAT");
    if (is_set("ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE")) {
        EQUAL(device_count, 1);
        device_count = COUNT(devices);
        OK(zeDeviceGetSubDevices(device, &device_count, devices));
    }
    EQUAL(device_count, 2);
    for (uint32_t tile = 0; tile < 2; tile++) {
        ze_device_handle_t root, siblings[2];
        OK(zeDeviceGetRootDevice(devices[tile], &root));
        EQUAL(root != NULL, has_root);
        EQUAL(properties_of(devices[tile]).flags, has_root ? ZE_DEVICE_PROPERTY_FLAG_SUBDEVICE : 0);
        EQUAL(properties_of(devices[tile]).subdeviceId, tile);
        if (!root) continue;
        OK(zeDeviceGetSubDevices(root, &(uint32_t){2}, siblings));
        CHECK(siblings[tile] == devices[tile]);
    }
}

CASE(queue_groups, "ZEX_NUMBER_OF_CCS=0:4") {
    start();
    ze_command_queue_group_properties_t groups[5] = {0};
    uint32_t count = 2;
    OK(zeDeviceGetCommandQueueGroupProperties(device, &count, groups));
    CHECK(count == 2 && groups[2].numQueues == 0);
    FAILS(INVALID_NULL_POINTER, "the array of 2 is null", zeDeviceGetCommandQueueGroupProperties(device, &count, NULL));
    count = 5;
    OK(zeDeviceGetCommandQueueGroupProperties(device, &count, groups));
    EQUAL(count, 3);
    CHECK(groups[0].flags == 7 && groups[0].numQueues == 4 && groups[0].maxMemoryFillPatternSize == SIZE_MAX);
    CHECK(groups[1].flags == 2 && groups[1].numQueues == 1 && groups[1].maxMemoryFillPatternSize == 1);
    CHECK(groups[2].flags == 2 && groups[2].numQueues == 8);
}

/* Each run is another process, and all must give the bytes that a real card on this bus gave. */
CASE(uuids_depend_only_on_the_topology, "via=preload", "via=system-driver", "ZE_FLAT_DEVICE_HIERARCHY=COMBINED") {
    write_topology("pci = '0000:2c:00.0'");
    start();
    CHECK(!memcmp(properties_of(devices[1]).uuid.id, "\x86\x80\xd5\x0b\x2f\0\0\0\x2c\0\0\0\0\0\0\x02", 16));
}

CASE(chains_keep_their_links_and_skip_the_unknown) {
    start();
    tagged_u32 ip = {TAG(DEVICE_IP_VERSION_EXT)}, unknown = {0x7654321, &ip, 99};
    ze_device_properties_t core = {TAG(DEVICE_PROPERTIES), .pNext = &unknown};
    OK(zeDeviceGetProperties(device, &core));
    CHECK(core.stype == ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES && core.pNext == &unknown);
    CHECK(unknown.pNext == &ip && unknown.value == 99 && ip.value == 0x030f0007);
    ip.pNext = &unknown;
    OK(zeDeviceGetProperties(device, &core));
}

CASE(an_uninitialised_header_is_not_followed) {
    start();
    struct { ze_device_properties_t core; uint32_t after; } garbage;
    memset(&garbage, 0xa5, sizeof garbage);
    OK(zeDeviceGetProperties(device, &garbage.core));
    CHECK(garbage.core.deviceId == 0x0bd5 && garbage.core.stype == 0xa5a5a5a5 && garbage.after == 0xa5a5a5a5);
}

static uint32_t peer_flags(ze_device_handle_t peer) {
    ze_device_p2p_properties_t properties = {TAG(DEVICE_P2P_PROPERTIES)};
    ze_bool_t can;
    OK(zeDeviceGetP2PProperties(device, peer, &properties));
    OK(zeDeviceCanAccessPeer(device, peer, &can));
    EQUAL(can, properties.flags & ZE_DEVICE_P2P_PROPERTY_FLAG_ACCESS);
    return properties.flags;
}

CASE(peers) {
    write_topology("count = 2\n[[driver.device]]\nmodel = 'max1100'\npeers = 'pcie'\n"
                   "[[driver.device]]\nmodel = 'max1100'\npeers = 'none'");
    start();
    uint32_t expected[] = {3, 3, 3, 3, 1, 0};
    EQUAL(device_count, COUNT(expected));
    for (uint32_t i = 0; i < device_count; i++) EQUAL(peer_flags(devices[i]), expected[i]);
}

static uint64_t free_on_tile(zes_device_handle_t card, uint32_t tile) {
    zes_mem_handle_t modules[4];
    uint32_t count = 4;
    zes_mem_properties_t properties = {.stype = ZES_STRUCTURE_TYPE_MEM_PROPERTIES};
    zes_mem_state_t state = {.stype = ZES_STRUCTURE_TYPE_MEM_STATE};
    OK(zesDeviceEnumMemoryModules(card, &count, modules));
    EQUAL(count, 2);
    OK(zesMemoryGetProperties(modules[tile], &properties));
    CHECK(properties.onSubdevice && properties.subdeviceId == tile && properties.physicalSize == 65520 * MIB);
    OK(zesMemoryGetState(modules[tile], &state));
    CHECK(state.health == ZES_MEM_HEALTH_OK && state.free <= state.size);
    return state.free;
}

/* `device` is the second tile of `card`. */
static void check_sysman_sees_allocations(zes_device_handle_t card) {
    uint64_t before = free_on_tile(card, 1);
    void *block = on_device(3 * GIB);
    EQUAL(free_on_tile(card, 0), before);
    EQUAL(free_on_tile(card, 1), before - 3 * GIB);
    OK(zeMemFree(context, block));
    EQUAL(free_on_tile(card, 1), before);
}

CASE(sysman_by_core_handle, "via=preload", "via=system-driver") {
    setenv("ZES_ENABLE_SYSMAN", "1", 1);
    start();
    device = devices[1];
    check_sysman_sees_allocations((zes_device_handle_t)device);
}

CASE(sysman_by_uuid_ignores_the_mask, "on=aurora ZE_AFFINITY_MASK=4,5", "on=aurora ZE_AFFINITY_MASK=4,5 via=current-driver") {
    zes_driver_handle_t sysman;
    zes_device_handle_t cards[8], found;
    uint32_t count = 8, tile;
    ze_bool_t is_tile;
    start();
    device = devices[1];
    OK(zesInit(0));
    OK(zesDriverGet(&(uint32_t){1}, &sysman));
    OK(zesDeviceGet(sysman, &count, cards));
    EQUAL(count, 6);
    OK(zesDriverGetDeviceByUuidExp(sysman, properties_of(device).uuid, &found, &is_tile, &tile));
    CHECK(found == cards[2] && is_tile && tile == 1);
    check_sysman_sees_allocations(found);
    check_sysman_sees_allocations((zes_device_handle_t)device);
}

CASE(sysman_must_be_started) {
    start();
    FAILS(UNINITIALIZED, "ZES_ENABLE_SYSMAN=1", zesDeviceEnumMemoryModules(device, &(uint32_t){0}, NULL));
    FAILS(UNINITIALIZED, "zesInit has not been called", zesDriverGet(&(uint32_t){0}, NULL));
    FAILS(UNINITIALIZED, "unknown flags", zesInit(4));
}
