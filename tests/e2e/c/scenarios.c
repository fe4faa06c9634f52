/* Trouble that users have had on real cards, and what the driver did there. Handles that are
 * passed between ranks are in ipc.c, and the use of a core handle for sysman in devices.c. */
#include "sysman.h"

static uint32_t sub_devices(ze_device_handle_t of, ze_device_handle_t *tiles) {
    uint32_t count = tiles ? 2 : 0;
    OK(zeDeviceGetSubDevices(of, &count, tiles));
    return count;
}

static uint32_t card_of(ze_device_handle_t of) {
    ze_pci_ext_properties_t pci = {TAG(PCI_EXT_PROPERTIES)};
    OK(zeDevicePciGetPropertiesExt(of, &pci));
    return pci.address.domain * 3 + (pci.address.bus - 0x18) / 0x2a;
}

static uint32_t compute_queues(ze_device_handle_t of) {
    ze_command_queue_group_properties_t group = {TAG(COMMAND_QUEUE_GROUP_PROPERTIES)};
    OK(zeDeviceGetCommandQueueGroupProperties(of, &(uint32_t){1}, &group));
    return group.numQueues;
}

CASE(one_number_means_a_card_or_half_a_card, "on=aurora ZE_AFFINITY_MASK=3", "on=aurora ZE_AFFINITY_MASK=3 ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE") {
    start();
    int is_flat = !getenv("ZE_FLAT_DEVICE_HIERARCHY");
    uint32_t *place = on_host(12);
    run(BUILTIN("whereami", ARG(place)), 1);
    CHECK(device_count == 1 && place[0] == (is_flat ? 1 : 3) && sub_devices(device, NULL) == (is_flat ? 0 : 2));
    CHECK(!is_flat || place[1] == 1);
}

CASE(a_setting_in_the_other_form_leaves_no_device, "on=aurora ZE_AFFINITY_MASK=0.0", "on=aurora ZEX_NUMBER_OF_CCS=4", "on=arc-a770 ZEX_NUMBER_OF_CCS=0:4") {
    FAILS(UNINITIALIZED, "no GPU is visible", zeInit(0));
}

CASE(tiles_share_their_cards_address, "on=aurora") {
    start();
    EQUAL(device_count, 12);
    for (uint32_t i = 0; i < 12; i++) EQUAL(card_of(devices[i]), i / 2);
}

CASE(each_driver_lists_its_own_devices_and_discrete_comes_first) {
    FILE *file = fopen("node.toml", "w");
    fputs("version = 1\ndriver = [{ device.model = 'iris-xe' }, { device = { model = 'arc-a770', count = 5 } }]", file);
    fclose(file);
    setenv("ZEMOCK_TOPOLOGY", "node.toml", 1);
    start();
    ze_driver_handle_t drivers[3];
    uint32_t count = 3;
    OK(zeDriverGet(&count, drivers));
    CHECK(count == 2 && device_count == 5);
    use_driver(drivers[1]);
    CHECK(device_count == 1 && properties_of(device).flags & ZE_DEVICE_PROPERTY_FLAG_INTEGRATED);
}

CASE(slices_are_queues_of_the_cards_left_by_the_mask, "on=aurora ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE ZE_AFFINITY_MASK=1.0,2 ZEX_NUMBER_OF_CCS=0:4") {
    start();
    ze_device_handle_t tiles[2];
    CHECK(card_of(device) == 1 && compute_queues(device) == 4 && sub_devices(device, NULL) == 0);
    CHECK(sub_devices(devices[1], tiles) == 2 && compute_queues(tiles[0]) == 1);
}

CASE(an_arc_takes_one_count_of_slices, "on=arc-a770 ZEX_NUMBER_OF_CCS=2") {
    start();
    EQUAL(compute_queues(device), 2);
}

CASE(zesinit_after_the_legacy_switch, "on=arc-a770 ZES_ENABLE_SYSMAN=1", "on=arc-b580 ZES_ENABLE_SYSMAN=1", "on=arc-a770 ZES_ENABLE_SYSMAN=1 FIRST=1") {
    if (getenv("FIRST")) OK(zesInit(0));
    start();
    if (getenv("FIRST") || is_set("ZEMOCK_TOPOLOGY", "arc-b580")) OK(zesInit(0));
    else FAILS(UNINITIALIZED, "refuses zesInit", zesInit(0));
}

CASE(free_memory_drops_only_for_root, "ROOT=true", "ROOT=false") {
    FILE *file = fopen("node.toml", "w");
    fprintf(file, "version = 1\ndriver.device = { model = 'arc-a770', sysman.privileged = %s }", getenv("ROOT"));
    fclose(file);
    setenv("ZEMOCK_TOPOLOGY", "node.toml", 1);
    start();
    on_device(3 * GIB), on_device(3 * GIB);
    EQUAL(memory_state(card(0), 0).free, 16225243136 - (is_set("ROOT", "true") ? 6 * GIB : 0));
}

CASE(an_integrated_gpu_lists_the_memory_of_the_host, "on=iris-xe") {
    zes_mem_properties_t properties = {STAG(MEM_PROPERTIES)};
    OK(zesMemoryGetProperties(PART(mem, MemoryModules, card(0), 0), &properties));
    CHECK(properties.location == ZES_MEM_LOC_SYSTEM && properties.type == ZES_MEM_TYPE_FORCE_UINT32);
}

CASE(oversubscription_fails_where_the_topology_says, "AT=allocation", "AT=residency", "AT=submission") {
    char keys[99];
    sprintf(keys, "memory = '26 GiB'\noutOfMemory = '%s'", getenv("AT"));
    write_topology(keys);
    start();
    void *first = on_device(20 * GIB);
    if (is_set("AT", "allocation")) return GIVES(OUT_OF_DEVICE_MEMORY, try_allocate(20 * GIB));
    void *second = on_device(20 * GIB);
    ze_result_t resident = zeContextMakeMemoryResident(context, device, second, 1);
    EQUAL(resident, is_set("AT", "residency") ? ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY : 0);
    GIVES(OUT_OF_DEVICE_MEMORY, fill(synchronous(), second, 1));
    OK(zeMemFree(context, first));
    OK(fill(synchronous(), second, 1));
}

CASE(doubles_on_an_arc_need_emulation, "on=arc-a770 with=demands.cl", "on=arc-a770 with=demands.cl NEO_FP64_EMULATION=1") {
    start();
    ze_device_module_properties_t can = {TAG(DEVICE_MODULE_PROPERTIES)};
    OK(zeDeviceGetModuleProperties(device, &can));
    int is_emulated = getenv("NEO_FP64_EMULATION") != NULL;
    EQUAL(!!(can.flags & ZE_DEVICE_MODULE_FLAG_FP64), is_emulated);
    EQUAL(can.fp64flags, is_emulated ? 0x3f | ZE_DEVICE_FP_FLAG_SOFT_FLOAT : 0);
    ze_module_desc_t desc = spirv("demands.spv");
    if (is_emulated) module_from(desc);
    else FAILS(MODULE_BUILD_FAILURE, "double", zeModuleCreate(context, device, &desc, &(ze_module_handle_t){0}, NULL));
}

CASE(a_killed_batch_is_lost_or_never_ends, "EFFECT=effect=lose", "EFFECT=effect=hang") {
    start();
    ze_command_list_handle_t list = immediate();
    OK(launch(list, BUILTIN("sleep", ARG(3600000000000ul)), 1));
    inject(getenv("EFFECT"));
    if (is_set("EFFECT", "effect=hang")) return PENDING(zeCommandListHostSynchronize(list, 10000000));
    says("card 0 is lost");
    GIVES(DEVICE_LOST, zeCommandListHostSynchronize(list, 100000000000));
}

static void init_again(void) { FAILS(UNINITIALIZED, "forked after", zeInit(0)); }

CASE(a_child_forked_after_init_is_told) {
    start();
    in_child(init_again);
}
