/* Launches, builtin and registered kernels, and the loss of a device. */
#include "client.h"
#include "../../../include/zemock.h"

#include <xmmintrin.h>

CASE(builtins_make_a_pipeline) {
    start();
    uint64_t n = 1 << 20;
    double *x = on_device(8 * n), *y = on_device(8 * n), *result = on_host(8);
    ze_command_list_handle_t list = in_order();
    OK(launch(list, BUILTIN("iota_f64", ARG(1.), ARG(x), ARG(n)), n));
    OK(launch(list, BUILTIN("fill_f64", ARG(3.), ARG(y), ARG(n)), n));
    OK(launch(list, BUILTIN("saxpy_f64", ARG(2.), ARG(x), ARG(y), ARG(n)), n));
    OK(launch(list, BUILTIN("sum_f64", ARG(y), ARG(result), ARG(n)), n));
    OK(finish(list));
    EQUAL(*result, n * (n + 1) + 3 * n);
}

CASE(every_listed_builtin_can_be_created) {
    start();
    ze_module_handle_t module = builtins();
    ze_kernel_handle_t kernel;
    const char *names[256];
    uint32_t count = COUNT(names);
    OK(zeModuleGetKernelNames(module, &count, names));
    CHECK(count >= 64);
    for (uint32_t i = 0; i < count; i++) {
        char name[64];
        OK(zeKernelGetName(KERNEL(module, names[i]), &(size_t){sizeof name}, name));
        CHECK(!strcmp(name, names[i]));
    }
    FAILS(INVALID_KERNEL_NAME, "named saxpy_f16", create_kernel(module, "saxpy_f16", &kernel));
}

CASE(a_launch_keeps_the_arguments_that_it_was_appended_with) {
    start();
    uint32_t *out = on_host(8);
    ze_command_list_handle_t list = in_order();
    ze_event_handle_t gate = hold(list);
    ze_kernel_handle_t kernel = BUILTIN("fill_u32", ARG(7u), ARG(out), ARG(2ul));
    OK(launch(list, kernel, 2));
    OK(zeKernelSetArgumentValue(kernel, 0, 4, &(uint32_t){9}));
    OK(launch(list, kernel, 1));
    OK(zeKernelDestroy(kernel));
    OK(zeEventHostSignal(gate));
    OK(finish(list));
    CHECK(out[0] == 9 && out[1] == 7);
}

CASE(an_indirect_launch_reads_its_size_when_it_runs) {
    start();
    uint32_t *out = on_host(400);
    ze_group_count_t *groups = on_host(sizeof *groups);
    ze_command_list_handle_t list = in_order();
    ze_event_handle_t gate = hold(list);
    ze_kernel_handle_t kernel = BUILTIN("fill_u32", ARG(7u), ARG(out), ARG(100ul));
    OK(zeKernelSetGroupSize(kernel, 10, 1, 1));
    OK(zeCommandListAppendLaunchKernelIndirect(list, kernel, groups, NO_EVENTS));
    *groups = (ze_group_count_t){3, 1, 1};
    OK(zeEventHostSignal(gate));
    OK(finish(list));
    CHECK(out[29] == 7 && out[30] == 0);
}

CASE(each_cslice_knows_its_place, "on=aurora ZE_AFFINITY_MASK=6,7 ZEX_NUMBER_OF_CCS=0:4") {
    start();
    uint32_t *place = on_host(12);
    for (uint32_t i = 0; i < 8; i++) {
        device = devices[i / 4];
        OK(launch(immediate(.index = i % 4, .mode = ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS), BUILTIN("whereami", ARG(place)), 1));
        CHECK(place[0] == 3 && place[1] == i / 4 && place[2] == i % 4);
    }
}

CASE(bad_settings) {
    start();
    ze_kernel_handle_t kernel = BUILTIN("sleep");
    ze_group_count_t huge = {UINT32_MAX, UINT32_MAX, UINT32_MAX};
    FAILS(INVALID_GROUP_SIZE_DIMENSION, "too large", zeKernelSetGroupSize(kernel, 1025, 1, 1));
    FAILS(INVALID_GROUP_SIZE_DIMENSION, "too large", zeKernelSetGroupSize(kernel, 64, 32, 1));
    FAILS(INVALID_ARGUMENT, "has a zero", zeKernelSetGroupSize(kernel, 8, 0, 1));
    FAILS(INVALID_ARGUMENT, "no argument 1: kernel sleep has 1", zeKernelSetArgumentValue(kernel, 1, 4, &huge));
    FAILS(INVALID_GLOBAL_WIDTH_DIMENSION, "2^63", zeCommandListAppendLaunchKernel(immediate(), kernel, &huge, NO_EVENTS));
}

CASE(a_fast_math_host_does_not_change_results) {
    not_under_valgrind("it has no flush to zero");
    unsigned flush_to_zero = _mm_getcsr() | 0x8040;
    _mm_setcsr(flush_to_zero);
    start();
    /* A small launch runs on this thread, and a large one on workers that inherit its mode. */
    for (uint64_t n = 1; n <= 1 << 20; n <<= 20) {
        uint32_t *bits = shared(4 * n);
        for (uint64_t i = 0; i < n; i++) bits[i] = 0x10;
        run(BUILTIN("scale_f32", ARG(.5f), ARG(bits), ARG(bits), ARG(n)), n);
        for (uint64_t i = 0; i < n; i++) EQUAL(bits[i], 0x8);
    }
    EQUAL(_mm_getcsr() & ~0x3f, flush_to_zero & ~0x3f);
}

CASE(a_wild_kernel_loses_its_card_and_wakes_every_waiter, "on=aurora") {
    start();
    uint32_t *small = on_device(4096), *flag = on_host(4);
    ze_command_list_handle_t culprit = in_order(), held = in_order(), spinning = in_order();
    ze_event_handle_t gate = hold(culprit), done = new_event();
    hold(held);
    OK(launch(spinning, BUILTIN("wait_u32", ARG(flag), ARG(1u)), 1));
    OK(launch(culprit, BUILTIN("fill_u32", ARG(1u), ARG(small), ARG(2048ul)), 2048));
    OK(zeCommandListAppendSignalEvent(culprit, done));
    device = devices[2];
    ze_command_list_handle_t dependent = in_order();
    OK(zeCommandListAppendWaitOnEvents(dependent, 1, &done));

    says("card 0 tile 0 is lost: in kernel fill_u32, work-item [1024, 0, 0]*write*at %p*past the end of", (void *)(small + 1024));
    OK(zeEventHostSignal(gate));
    GIVES(DEVICE_LOST, zeEventHostSynchronize(done, FOREVER));
    GIVES(DEVICE_LOST, finish(held));
    GIVES(DEVICE_LOST, finish(spinning));
    GIVES(DEVICE_LOST, finish(dependent));
    GIVES(DEVICE_LOST, zeDeviceGetStatus(devices[1]));
    GIVES(DEVICE_LOST, zeContextGetStatus(context));
    GIVES(DEVICE_LOST, zeCommandListAppendBarrier(culprit, NO_EVENTS));
    OK(zeCommandListDestroy(culprit));
    OK(zeMemFree(context, small));

    run(BUILTIN("fill_u32", ARG(5u), ARG(flag), ARG(1ul)), 1);
    EQUAL(*flag, 5);
}

CASE(a_kernel_cannot_reach_plain_host_memory) {
    start();
    uint32_t plain = 0;
    says("is lost*not Level Zero memory");
    GIVES(DEVICE_LOST, launch(synchronous(), BUILTIN("fill_u32", ARG(1u), ARG(&plain), ARG(1ul)), 1));
    EQUAL(plain, 0);
}

/* Takes a pointer and a number, and fills with their sum with `*data`. A negative number is a failure. */
static int add_and_fill(const zemock_launch_t *launch, void *data) {
    EQUAL(launch->argument_count, 2);
    CHECK(launch->size >= sizeof *launch && launch->arguments[1].size == sizeof(int));
    size_t n = launch->group_count[0] * launch->group_size[0];
    int *out = launch->map(launch, *(void *const *)launch->arguments[0].value, n * sizeof *out);
    int value = *(const int *)launch->arguments[1].value;
    for (size_t i = 0; out && i < n; i++) out[i] = value + *(int *)data;
    return value < 0 ? value : 0;
}

static void register_as(const char *pattern, int *data) {
    const zemock_api_t *zemock = zemock_get_api(driver);
    CHECK(zemock && zemock->size >= sizeof *zemock && *zemock->version);
    OK(zemock->register_kernel(pattern, 2, (size_t[]){sizeof(void *), sizeof(int)}, add_and_fill, data));
}

CASE(the_latest_matching_registration_runs, "via=preload", "via=current-driver") {
    start();
    int *out = on_device(8), seen[2];
    register_as("my_*", &(int){100});
    register_as("my_?", &(int){200});
    run(BUILTIN("my_first", ARG(out), ARG(1)), 2);
    run(BUILTIN("my_2", ARG(out + 1), ARG(2)), 1);
    copy(seen, out, sizeof seen);
    CHECK(seen[0] == 101 && seen[1] == 202);
}

CASE(a_registration_must_fit_the_kernel_that_it_replaces) {
    start();
    register_as("sleep", NULL);
    FAILS(MODULE_BUILD_FAILURE, "[8] bytes*takes [8, 4]", create_kernel(builtins(), "sleep", &(ze_kernel_handle_t){0}));
    FAILS(INVALID_NULL_POINTER, "function is null", zemock_get_api(driver)->register_kernel("x", 0, NULL, NULL, NULL));
}

CASE(a_registered_kernel_can_fail, "BY=result", "BY=map") {
    start();
    int by_map = is_set("BY", "map");
    register_as("mine", &(int){0});
    says("is lost: kernel mine %s", by_map ? "asked to map 8192 bytes" : "returned -3");
    GIVES(DEVICE_LOST, launch(synchronous(), BUILTIN("mine", ARG(on_device(4)), ARG(by_map ? 0 : -3)), by_map ? 2048 : 1));
}

CASE(the_scheduling_hints_on_offer_are_taken, "on=all-features") {
    start();
    ze_scheduling_hint_exp_properties_t offered = {TAG(SCHEDULING_HINT_EXP_PROPERTIES)};
    OK(zeDeviceGetModuleProperties(device, &(ze_device_module_properties_t){TAG(DEVICE_MODULE_PROPERTIES), &offered}));
    EQUAL(offered.schedulingHintFlags, 7);
    OK(zeKernelSchedulingHintExp(BUILTIN("noop"), &(ze_scheduling_hint_exp_desc_t){.flags = 2}));
}
