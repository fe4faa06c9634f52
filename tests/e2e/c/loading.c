/* The ways in, the dispatch tables, and starting up. */
#include "client.h"
#include "../../../include/zemock.h"

#include <level_zero/zes_ddi.h>
#include <level_zero/ze_ddi.h>
#include <level_zero/zet_ddi.h>

static void check_home(void *function, const char *variable) {
    Dl_info home;
    CHECK(dladdr(function, &home));
    CHECK(!strcmp(realpath(home.dli_fname, NULL), realpath(getenv(variable), NULL)));
}

CASE(computes, "via=preload", "via=loader", "via=system-driver", "via=current-driver",
     "via=system-driver ZE_ENABLE_LOADER_INTERCEPT=1",
     "via=current-driver ZE_ENABLE_LOADER_INTERCEPT=1",
     "via=current-driver ZE_ENABLE_VALIDATION_LAYER=1 ZE_ENABLE_PARAMETER_VALIDATION=1") {
    check_home(later("zeInit"), "LOADER");
    start();
    EQUAL(device_count, 2);
    CHECK(zemock_get_api(driver));
    uint32_t *numbers = on_device(4000), seen[1000];
    ze_command_list_handle_t list = regular();
    OK(launch(list, BUILTIN("iota_u32", ARG(5u), ARG(numbers), ARG(1000ul)), 1000));
    OK(zeCommandListAppendBarrier(list, NO_EVENTS));
    OK(zeCommandListAppendMemoryCopy(list, seen, numbers, sizeof seen, NO_EVENTS));
    OK(zeCommandListClose(list));
    ze_command_queue_handle_t queue = new_queue();
    OK(execute(queue, list));
    OK(zeCommandQueueSynchronize(queue, FOREVER));
    for (uint32_t i = 0; i < 1000; i++) EQUAL(seen[i], 5 + i);
}

CASE(dlopen_of_the_real_loader_finds_the_mock) {
    const char *names[] = {getenv("SYSTEM_LOADER"), "libze_loader.so", "libze_loader.so.1", "/absent/libze_loader.so.1"};
    for (size_t i = 0; i < COUNT(names); i++) {
        void *loader = dlopen(names[i], RTLD_NOW | RTLD_LOCAL);
        CHECK(loader);
        check_home(dlsym(loader, "zeInit"), "LIBRARY");
        EQUAL(dlclose(loader), 0);
    }
    start();
}

CASE(dlopen_still_follows_the_callers_runpath, "with=answer.c") {
    check_home(later("dlopen"), "LIBRARY");
    void *plugin = dlopen("answer.so", RTLD_NOW);
    CHECK(plugin);
    EQUAL(((int (*)(void))dlsym(plugin, "answer"))(), 42);
    CHECK(dlopen(NULL, RTLD_NOW));
    CHECK(!dlopen("libze_loader.so.10", RTLD_NOW) && strstr(dlerror(), "libze_loader.so.10"));
}

CASE(nothing_happens_before_init) {
    EQUAL(thread_count(), 1);
    GIVES(UNINITIALIZED, zeDriverGet(&(uint32_t){0}, NULL));
    write_topology("count = 3");
    start();
    EQUAL(device_count, 6);
    EQUAL(thread_count(), 1);
}

#define TABLE(api, getter, type) {#api "Get" #getter "ProcAddrTable", sizeof(api##_##type##_dditable_t) / sizeof(void *)}
static const struct {
    const char *getter;
    size_t slots;
} tables[] = {
    TABLE(ze, Global, global), TABLE(ze, Driver, driver), TABLE(ze, Device, device),
    TABLE(ze, DeviceExp, device_exp), TABLE(ze, Context, context), TABLE(ze, CommandQueue, command_queue),
    TABLE(ze, CommandList, command_list), TABLE(ze, Image, image), TABLE(ze, ImageExp, image_exp),
    TABLE(ze, Fence, fence), TABLE(ze, EventPool, event_pool), TABLE(ze, Event, event),
    TABLE(ze, EventExp, event_exp), TABLE(ze, Module, module), TABLE(ze, ModuleBuildLog, module_build_log),
    TABLE(ze, Kernel, kernel), TABLE(ze, KernelExp, kernel_exp), TABLE(ze, Sampler, sampler),
    TABLE(ze, PhysicalMem, physical_mem), TABLE(ze, Mem, mem), TABLE(ze, VirtualMem, virtual_mem),
    TABLE(ze, FabricVertexExp, fabric_vertex_exp), TABLE(ze, FabricEdgeExp, fabric_edge_exp),
    TABLE(zes, Driver, driver), TABLE(zes, Device, device), TABLE(zes, Scheduler, scheduler),
    TABLE(zes, PerformanceFactor, performance_factor), TABLE(zes, Power, power), TABLE(zes, Frequency, frequency),
    TABLE(zes, Engine, engine), TABLE(zes, Standby, standby), TABLE(zes, Firmware, firmware),
    TABLE(zes, Memory, memory), TABLE(zes, FabricPort, fabric_port), TABLE(zes, Temperature, temperature),
    TABLE(zes, Psu, psu), TABLE(zes, Fan, fan), TABLE(zes, Led, led), TABLE(zes, Ras, ras),
    TABLE(zes, Diagnostics, diagnostics), TABLE(zet, Device, device), TABLE(zet, Context, context),
    TABLE(zet, CommandList, command_list), TABLE(zet, Module, module), TABLE(zet, Kernel, kernel),
    TABLE(zet, MetricGroup, metric_group), TABLE(zet, MetricGroupExp, metric_group_exp), TABLE(zet, Metric, metric),
    TABLE(zet, MetricStreamer, metric_streamer), TABLE(zet, MetricQueryPool, metric_query_pool),
    TABLE(zet, MetricQuery, metric_query), TABLE(zet, TracerExp, tracer_exp), TABLE(zet, Debug, debug),
};

/* How many slots a getter writes, which must be the first ones. */
static size_t slots_written(const char *name, ze_api_version_t version) {
    void *table[256] = {0};
    size_t count = 0;
    OK(((ze_result_t(*)(ze_api_version_t, void *))later(name))(version, table));
    while (table[count]) check_home(table[count++], "LIBRARY");
    for (size_t i = count; i < COUNT(table); i++) equal(table[i] == NULL, 1, name, __FILE__, __LINE__);
    return count;
}

CASE(tables_have_just_the_slots_of_the_version) {
    for (size_t i = 0; i < COUNT(tables); i++) {
        const char *getter = tables[i].getter;
        equal(slots_written(getter, ZE_API_VERSION_CURRENT), tables[i].slots, getter, __FILE__, __LINE__);
        CHECK(slots_written(getter, ZE_MAKE_VERSION(1, 99)) >= tables[i].slots);
    }
    ze_mem_dditable_t memory;
    OK(zeGetMemProcAddrTable(ZE_API_VERSION_CURRENT, &memory));
    CHECK(memory.pfnAllocDevice == later("zeMemAllocDevice") && memory.pfnFreeExt == later("zeMemFreeExt"));
    FAILS(UNSUPPORTED_VERSION, "API version 2", zeGetMemProcAddrTable(ZE_MAKE_VERSION(2, 0), &memory));
    FAILS(INVALID_NULL_POINTER, "pDdiTable is null", zeGetMemProcAddrTable(ZE_API_VERSION_1_0, NULL));
}

CASE(a_missing_function_names_itself_once) {
    start();
    FAILS(UNSUPPORTED_FEATURE, "zeDeviceReserveCacheExt: not implemented", zeDeviceReserveCacheExt(device, 3, KIB));
    GIVES(UNSUPPORTED_FEATURE, zeDeviceReserveCacheExt(device, 3, KIB));
}

static uint32_t driver_count(void) {
    uint32_t count = 0;
    OK(zeDriverGet(&count, NULL));
    return count;
}

CASE(init_flags_choose_the_drivers, "on=laptop") {
    OK(zeInit(ZE_INIT_FLAG_VPU_ONLY));
    EQUAL(driver_count(), 1);
    OK(zeInit(ZE_INIT_FLAG_GPU_ONLY));
    EQUAL(driver_count(), 3);

    ze_driver_handle_t all[4], some[4];
    uint32_t count = 4, ids[] = {0x56a0, 0x9a49, 0x7d1d};
    OK(zeDriverGet(&count, all));
    for (uint32_t i = 0; i < 3; i++) {
        use_driver(all[i]);
        EQUAL(device_count, 1);
        EQUAL(properties_of(device).deviceId, ids[i]);
    }
    OK(zeInitDrivers(&count, some, &(tagged_u32){TAG(INIT_DRIVER_TYPE_DESC), .value = ZE_INIT_DRIVER_TYPE_FLAG_GPU}));
    CHECK(count == 2 && some[0] == all[0] && some[1] == all[1]);
    OK(zeInitDrivers(&count, some, &(tagged_u32){TAG(INIT_DRIVER_TYPE_DESC), .value = ZE_INIT_DRIVER_TYPE_FLAG_NPU}));
    CHECK(count == 1 && some[0] == all[2]);
}

CASE(init_for_an_absent_kind_fails_quietly) {
    tagged_u32 npu = {TAG(INIT_DRIVER_TYPE_DESC), .value = ZE_INIT_DRIVER_TYPE_FLAG_NPU};
    GIVES(UNINITIALIZED, zeInit(ZE_INIT_FLAG_VPU_ONLY));
    GIVES(UNINITIALIZED, zeInitDrivers(&(uint32_t){0}, NULL, &npu));
    OK(zeInit(ZE_INIT_FLAG_GPU_ONLY | ZE_INIT_FLAG_VPU_ONLY));
    OK(zeInit(ZE_INIT_FLAG_VPU_ONLY));
    EQUAL(driver_count(), 1);
}

CASE(a_mask_that_hides_everything_is_explained, "ZE_AFFINITY_MASK=7") {
    FAILS(UNINITIALIZED, "ZE_AFFINITY_MASK", zeInit(0));
}

CASE(a_bad_topology_is_never_replaced) {
    write_topology("tils = 2");
    FAILS(UNINITIALIZED, "node.toml:5: *\"tils\"*\"tiles\"", zeInit(0));
    unsetenv("ZEMOCK_TOPOLOGY");
    GIVES(UNINITIALIZED, zeInit(0));
}

CASE(a_request_for_hardware_never_runs_on_the_mock, "ZEMOCK_HARDWARE=./none.so", "ZEMOCK_HARDWARE=1 via=loader") {
    FAILS(UNINITIALIZED, "ZEMOCK_HARDWARE is set", zeInit(0));
    FAILS(UNINITIALIZED, "ZEMOCK_HARDWARE is set", zesInit(0));
}
