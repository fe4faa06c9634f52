/* Compares what Level Zero, sysman and sysfs say of each card, and prints how many cards there are. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <glob.h>
#include <level_zero/zes_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#define CHECK(claim) ((claim) ? (void)0 : (fprintf(stderr, "%s, line %d: %s\n", folder, __LINE__, #claim), exit(1)))

static char folder[64];

/* The files of the card that match a pattern. */
static glob_t files(const char *pattern) {
    char path[256];
    glob_t found = {0};
    snprintf(path, sizeof path, "%s/%s", folder, pattern);
    glob(path, GLOB_BRACE, NULL, &found);
    return found;
}

static const char *contents(const char *path) {
    static char bytes[4096];
    FILE *file = fopen(path, "r");
    CHECK(file);
    bytes[fread(bytes, 1, sizeof bytes - 1, file)] = 0;
    fclose(file);
    return bytes;
}

static const char *text(const char *pattern) {
    glob_t found = files(pattern);
    CHECK(found.gl_pathc > 0);
    return contents(found.gl_pathv[0]);
}

static uint64_t number(const char *pattern) { return strtoull(text(pattern), NULL, 0); }

static uint64_t configured(size_t offset, size_t size) {
    uint64_t value = 0;
    memcpy(&value, text("config") + offset, size);
    return value;
}

static void compare_nodes(int is_gpu) {
    glob_t nodes = files("{drm,accel}/*");
    CHECK(nodes.gl_pathc == (is_gpu ? 2 : 1));
    for (size_t i = 0; i < nodes.gl_pathc; i++) {
        char path[256];
        struct stat node;
        snprintf(path, sizeof path, "/dev/%s%s", is_gpu ? "dri" : "accel", strrchr(nodes.gl_pathv[i], '/'));
        CHECK(stat(path, &node) == 0 && S_ISCHR(node.st_mode));
        snprintf(path, sizeof path, "/sys/dev/char/%u:%u/device", major(node.st_rdev), minor(node.st_rdev));
        CHECK(strcmp(realpath(path, NULL), realpath(folder, NULL)) == 0);
    }
}

static void compare_with_sysman(zes_device_handle_t card, ze_pci_address_ext_t at, uint32_t tiles) {
    zes_pci_properties_t pci = {ZES_STRUCTURE_TYPE_PCI_PROPERTIES};
    CHECK(!zesDevicePciGetProperties(card, &pci) && !memcmp(&pci.address, &at, sizeof at));
    CHECK(number("max_link_width") == (pci.maxSpeed.width < 0 ? 0 : pci.maxSpeed.width));

    zes_pci_bar_properties_t bars[6] = {0};
    uint32_t count = 6;
    CHECK(!zesDevicePciGetBars(card, &count, bars) && count > 0);
    for (zes_pci_bar_properties_t *bar = bars; bar < bars + count; bar++) {
        char line[64];
        snprintf(line, sizeof line, "0x%016lx 0x%016lx", bar->base, bar->base + bar->size - 1);
        CHECK(strstr(text("resource"), line) && (configured(0x10 + 4 * bar->index, 8) & ~15) == bar->base);
    }

    zes_freq_handle_t domains[32];
    zes_freq_properties_t clock = {ZES_STRUCTURE_TYPE_FREQ_PROPERTIES};
    CHECK(!zesDeviceEnumFrequencyDomains(card, &(uint32_t){32}, domains) && !zesFrequencyGetProperties(domains[0], &clock));
    if (clock.type != ZES_FREQ_DOMAIN_GPU) {
        CHECK(number("tile0/gt1/freq0/rp0_freq") == clock.max && !zesFrequencyGetProperties(domains[1], &clock));
    }
    CHECK(number("{drm/card*/gt/gt0/rps_RP0_freq_mhz,tile0/gt0/freq0/rp0_freq}") == clock.max);
    CHECK(number("{drm/card*/gt/gt0/rps_RPn_freq_mhz,tile0/gt0/freq0/rpn_freq}") == clock.min);

    /* Mainline i915 shows no size. */
    glob_t sizes = files("{drm/card*/gt/gt*/addr_range,tile*/physical_vram_size_bytes}");
    CHECK(sizes.gl_pathc == tiles || (strstr(text("uevent"), "=i915\n") && !files("drm/card*/prelim_*").gl_pathc));
    for (size_t tile = 0; tile < sizes.gl_pathc; tile++) {
        zes_mem_handle_t modules[16];
        zes_mem_state_t memory = {ZES_STRUCTURE_TYPE_MEM_STATE};
        CHECK(!zesDeviceEnumMemoryModules(card, &(uint32_t){16}, modules) && !zesMemoryGetState(modules[tile], &memory));
        CHECK(strtoull(contents(sizes.gl_pathv[tile]), NULL, 0) == memory.size);
        CHECK(!files("drm/card*/lmem_total_bytes").gl_pathc || number("drm/card*/lmem_total_bytes") == tiles * memory.size);
    }
}

static void compare(ze_device_handle_t card) {
    ze_device_properties_t facts = {ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES};
    ze_pci_ext_properties_t pci = {ZE_STRUCTURE_TYPE_PCI_EXT_PROPERTIES};
    uint32_t tiles = 0;
    CHECK(!zeDeviceGetProperties(card, &facts) && !zeDevicePciGetPropertiesExt(card, &pci));
    CHECK(!zeDeviceGetSubDevices(card, &tiles, NULL));
    ze_pci_address_ext_t at = pci.address;
    snprintf(folder, sizeof folder, "/sys/bus/pci/devices/%04x:%02x:%02x.%x", at.domain, at.bus, at.device, at.function);

    CHECK(number("vendor") == facts.vendorId && configured(0, 2) == facts.vendorId);
    CHECK(number("device") == facts.deviceId && configured(2, 2) == facts.deviceId);
    CHECK(number("revision") == facts.uuid.id[4] && configured(8, 1) == facts.uuid.id[4]);
    CHECK(number("class") == configured(9, 3));
    if (pci.maxSpeed.genVersion >= 3) {
        CHECK(number("current_link_speed") == 1u << pci.maxSpeed.genVersion);
        CHECK(configured(configured(0x34, 1) + 0x12, 2) == (pci.maxSpeed.width << 4 | pci.maxSpeed.genVersion));
    }
    int is_gpu = facts.type == ZE_DEVICE_TYPE_GPU;
    compare_nodes(is_gpu);
    if (is_gpu) {
        CHECK(number("class") >> 16 == 3 && files("{drm/card*/gt/gt*,tile*}").gl_pathc == (tiles ? tiles : 1));
        compare_with_sysman(card, at, tiles ? tiles : 1);
    }
}

int main(void) {
    /* The system's headers may be too old to declare it. */
    ze_result_t (*init_sysman)(uint32_t) = dlsym(RTLD_DEFAULT, "zesInit");
    ze_driver_handle_t drivers[8];
    uint32_t driver_count = 8, total = 0;
    setenv("ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE", 1);
    CHECK(!zeInit(0) && !zeDriverGet(&driver_count, drivers));
    init_sysman(0);
    for (uint32_t driver = 0; driver < driver_count; driver++) {
        ze_device_handle_t cards[256];
        uint32_t count = 256;
        CHECK(!zeDeviceGet(drivers[driver], &count, cards));
        for (uint32_t card = 0; card < count; card++, total++) compare(cards[card]);
    }
    printf("%u\n", total);
}
