/* Prints every answer about the node that a capture is to reproduce. */
#include "../../../../tests/e2e/c/later.h"

#include <stddef.h>

#define TAG(name) .stype = ZE_STRUCTURE_TYPE_##name

static void show(const char *name, const void *structure, size_t size) {
    printf("%s ", name);
    for (size_t i = sizeof(ze_base_properties_t); i < size; i++) printf("%02x", ((const unsigned char *)structure)[i]);
    puts("");
}

static ze_device_handle_t all[256];
static uint32_t total;

static void describe(ze_device_handle_t device) {
    static ze_device_properties_t core;
    static ze_device_memory_properties_t memory;
    static ze_device_memory_ext_properties_t more = {TAG(DEVICE_MEMORY_EXT_PROPERTIES)};
    static ze_command_queue_group_properties_t groups[16];
    tagged_u32 ip = {TAG(DEVICE_IP_VERSION_EXT)};
    uint32_t count = COUNT(groups);
    core.stype = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2, core.pNext = &ip;
    memory.stype = ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES, memory.pNext = &more;
    EQUAL(zeDeviceGetProperties(device, &core) | zeDeviceGetMemoryProperties(device, &(uint32_t){1}, &memory), 0);
    EQUAL(zeDeviceGetCommandQueueGroupProperties(device, &count, groups), 0);
    /* A card's UUID may be its serial number. */
    printf("%s: %x %x %x %u %u %lu %u %u %u %u %u %u %u %lu %u %u %x\n", core.name, core.type, core.deviceId, core.flags, core.subdeviceId,
           core.coreClockRate, core.maxMemAllocSize, core.maxHardwareContexts, core.maxCommandQueuePriority, core.numThreadsPerEU,
           core.physicalEUSimdWidth, core.numEUsPerSubslice, core.numSubslicesPerSlice, core.numSlices, core.timerResolution,
           core.timestampValidBits, core.kernelTimestampValidBits, ip.value);
    printf("%s: %x %u %u %lu %x %lu %u %u %u\n", memory.name, memory.flags, memory.maxClockRate, memory.maxBusWidth, memory.totalSize, more.type,
           more.physicalSize, more.readBandwidth, more.writeBandwidth, more.bandwidthUnit);
    for (uint32_t i = 0; i < count; i++) printf("queues %x %zu %u\n", groups[i].flags, groups[i].maxMemoryFillPatternSize, groups[i].numQueues);
    ze_device_cache_properties_t cache = {TAG(DEVICE_CACHE_PROPERTIES)};
    ze_device_image_properties_t image = {TAG(DEVICE_IMAGE_PROPERTIES)};
    ze_device_memory_access_properties_t access = {TAG(DEVICE_MEMORY_ACCESS_PROPERTIES)};
    zeDeviceGetCacheProperties(device, &(uint32_t){1}, &cache), zeDeviceGetImageProperties(device, &image);
    zeDeviceGetMemoryAccessProperties(device, &access);
    printf("cache %x %zu\n", cache.flags, cache.cacheSize);
    printf("image %u %u %u %lu %u %u %u %u\n", image.maxImageDims1D, image.maxImageDims2D, image.maxImageDims3D, image.maxImageBufferSize,
           image.maxImageArraySlices, image.maxSamplers, image.maxReadImageArgs, image.maxWriteImageArgs);
    show("access", &access, offsetof(ze_device_memory_access_properties_t, sharedSystemAllocCapabilities) + 4);
    ze_device_compute_properties_t compute = {TAG(DEVICE_COMPUTE_PROPERTIES)};
    ze_device_module_properties_t module = {TAG(DEVICE_MODULE_PROPERTIES)};
    zeDeviceGetComputeProperties(device, &compute), zeDeviceGetModuleProperties(device, &module);
    show("compute", &compute, offsetof(ze_device_compute_properties_t, subGroupSizes) + 4 * compute.numSubGroupSizes);
    show("module", &module, offsetof(ze_device_module_properties_t, nativeKernelSupported));
    ze_pci_ext_properties_t pci = {TAG(PCI_EXT_PROPERTIES)};
    zeDevicePciGetPropertiesExt(device, &pci);
    show("pci", &pci, sizeof pci);
    ze_device_handle_t tiles[16];
    all[total++] = device, count = COUNT(tiles);
    EQUAL(zeDeviceGetSubDevices(device, &count, tiles), 0);
    for (uint32_t i = 0; i < count; i++) describe(tiles[i]);
}

static void relate(ze_device_handle_t one, ze_device_handle_t other) {
    ze_device_p2p_properties_t peers = {TAG(DEVICE_P2P_PROPERTIES)};
    ze_fabric_edge_exp_properties_t link = {TAG(FABRIC_EDGE_EXP_PROPERTIES)};
    ze_fabric_vertex_handle_t ends[2];
    ze_fabric_edge_handle_t edge;
    uint32_t count = 1;
    zeDeviceGetP2PProperties(one, other, &peers);
    if (!zeDeviceGetFabricVertexExp(one, ends) && !zeDeviceGetFabricVertexExp(other, ends + 1) &&
        !zeFabricEdgeGetExp(ends[0], ends[1], &count, &edge) && count) {
        zeFabricEdgeGetPropertiesExp(edge, &link);
    }
    printf("peers %x %s %u\n", peers.flags, link.model, link.bandwidth);
}

CASE(all) {
    ze_driver_handle_t drivers[8];
    uint32_t driver_count = COUNT(drivers);
    EQUAL(zeInit(0), 0);
    EQUAL(zeDriverGet(&driver_count, drivers), 0);
    for (uint32_t i = 0; i < driver_count; i++, total = 0) {
        ze_driver_properties_t driver = {TAG(DRIVER_PROPERTIES)};
        ze_api_version_t api;
        ze_device_handle_t devices[64];
        uint32_t count = COUNT(devices);
        EQUAL(zeDriverGetProperties(drivers[i], &driver) | zeDriverGetApiVersion(drivers[i], &api) | zeDeviceGet(drivers[i], &count, devices), 0);
        printf("driver %x %x\n", driver.driverVersion, api);
        for (uint32_t j = 0; j < count; j++) describe(devices[j]);
        for (uint32_t j = 0; j < total * total; j++) relate(all[j / total], all[j % total]);
    }
}
