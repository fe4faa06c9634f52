/* Linking, module variables, the other ways to launch, and what a device cannot build. */
#define PORTABLE
#include "client.h"

#include <fcntl.h>

static void check_scaling(ze_module_handle_t user, ze_module_handle_t library) {
    int *values = on_host(4 * 50), calls;
    for (int i = 0; i < 50; i++) values[i] = i;
    run(KERNEL(user, "apply", ARG(values)), 50);
    EQUAL(values[49], 147);
    void *variable;
    size_t size;
    OK(zeModuleGetGlobalPointer(library, "calls", &size, &variable));
    EQUAL(size, sizeof calls);
    copy(&calls, variable, size);
    EQUAL(calls, 150);
    FAILS(INVALID_ARGUMENT, "the device variables", zeMemFree(context, variable));
}

CASE(modules_link_later, "with=library.cl with=user.cl") {
    start();
    ze_module_handle_t modules[] = {module_from(spirv("user.spv")), built_with("library.spv", "-library-compilation")};
    ze_module_properties_t properties = {TAG(MODULE_PROPERTIES)};
    OK(zeModuleGetProperties(modules[0], &properties));
    EQUAL(properties.flags, ZE_MODULE_PROPERTY_FLAG_IMPORTS);
    FAILS(INVALID_MODULE_UNLINKED, "scaled", create_kernel(modules[0], "apply", &(ze_kernel_handle_t){0}));
    FAILS(MODULE_LINK_FAILURE, "scaled", zeModuleDynamicLink(1, modules, NULL));
    OK(zeModuleDynamicLink(2, modules, NULL));
    check_scaling(modules[0], modules[1]);
}

CASE(modules_link_at_creation, "with=library.cl with=user.cl") {
    start();
    ze_module_desc_t user = spirv("user.spv"), library = spirv("library.spv");
    ze_module_program_exp_desc_t program = {TAG(MODULE_PROGRAM_EXP_DESC), .count = 2,
                                            .inputSizes = (size_t[]){user.inputSize, library.inputSize},
                                            .pInputModules = (const uint8_t *[]){user.pInputModule, library.pInputModule}};
    ze_module_handle_t module = module_from((ze_module_desc_t){TAG(MODULE_DESC), .pNext = &program, .inputSize = 1});
    check_scaling(module, module);
}

static ze_module_handle_t launches(void) {
    start();
    return module_from(spirv("launches.spv"));
}

typedef struct { uint32_t x, y, z; } triple;

CASE(a_launch_brings_its_arguments, "with=launches.cl") {
    ze_kernel_handle_t kernel = KERNEL(launches(), "reverse");
    long *out = on_host(8 * 128);
    struct { char tag; long weight; } parcel = {5, 1000};
    void *arguments[] = {&out, &parcel, &(size_t){8 * 64}};
    OK(LATER(zeCommandListAppendLaunchKernelWithArguments, ze_command_list_handle_t, ze_kernel_handle_t, triple, triple, void **,
             void *, ze_event_handle_t, uint32_t, ze_event_handle_t *)(synchronous(), kernel, (triple){2, 1, 1}, (triple){64, 1, 1},
                                                                       arguments, NULL, NO_EVENTS));
    for (int i = 0; i < 128; i++) EQUAL(out[i], 5 + 1000 * (63 - i % 64));

    ze_kernel_properties_t properties = {TAG(KERNEL_PROPERTIES)};
    OK(zeKernelSetArgumentValue(kernel, 2, 129 * KIB, NULL));
    OK(zeKernelGetProperties(kernel, &properties));
    CHECK(properties.numKernelArgs == 3 && properties.localMemSize == 129 * KIB);
    FAILS(OUT_OF_DEVICE_MEMORY, "132096 bytes of local memory", zeCommandListAppendLaunchKernel(synchronous(), kernel, &(ze_group_count_t){1, 1, 1}, NO_EVENTS));
}

CASE(local_memory_starts_with_the_card_s_pattern, "with=launches.cl on=max1550 FILL=0x01010101", "with=launches.cl on=arc-b580 FILL=0x7f7f7f7f") {
    ze_module_handle_t module = launches();
    needs_mock();
    uint32_t *out = on_host(4);
    run(KERNEL(module, "peek", ARG(out), (argument){4, NULL}), 1);
    EQUAL(*out, strtoul(getenv("FILL"), NULL, 16));
}

CASE(indirect_launches_read_their_counts_when_they_run, "with=launches.cl") {
    ze_module_handle_t module = launches();
    int *total = shared(4);
    uint32_t *count = on_host(4);
    ze_group_count_t *groups = on_host(3 * sizeof *groups);
    ze_kernel_handle_t kernel = KERNEL(module, "count", ARG(total));
    OK(zeKernelSetGroupSize(kernel, 10, 1, 1));
    ze_command_list_handle_t list = immediate();
    ze_event_handle_t gate = hold(list);
    OK(zeCommandListAppendLaunchKernelIndirect(list, kernel, groups, NO_EVENTS));
    OK(zeCommandListAppendLaunchMultipleKernelsIndirect(list, 3, (ze_kernel_handle_t[]){kernel, kernel, kernel}, count, groups, NO_EVENTS));
    memcpy(groups, (ze_group_count_t[]){{1, 1, 1}, {2, 5, 1}, {100, 1, 1}}, 3 * sizeof *groups);
    *count = 2;
    OK(zeEventHostSignal(gate));
    OK(finish(list));
    EQUAL(*total, 10 + 10 + 100);
}

CASE(atomics_on_host_memory_need_the_capability, "on=max1550 with=launches.cl", "on=all-features with=launches.cl") {
    ze_module_handle_t module = launches();
    int *total = on_host(4), has = is_set("ZEMOCK_TOPOLOGY", "all-features");
    if (!has) says("is lost*atomic access to host memory");
    EQUAL(launch(synchronous(), KERNEL(module, "count", ARG(total)), 1), has ? ZE_RESULT_SUCCESS : ZE_RESULT_ERROR_DEVICE_LOST);
    EQUAL(*total, has);
}

CASE(all_the_groups_of_a_cooperative_launch_run_at_once, "with=launches.cl") {
    ze_module_handle_t module = launches();
    uint32_t most;
    int *arrived = shared(4), *seen = on_host(16 * MIB);
    ze_kernel_handle_t kernel = KERNEL(module, "rendezvous", ARG(arrived), ARG(seen));
    OK(zeKernelSetGroupSize(kernel, 256, 1, 1));
    OK(zeKernelSuggestMaxCooperativeGroupCount(kernel, &most));
    EQUAL(most, 512 * 8 * 32 / 256);
    OK(zeCommandListAppendLaunchCooperativeKernel(synchronous(), kernel, &(ze_group_count_t){most, 1, 1}, NO_EVENTS));
    CHECK(seen[0] == (int)most && seen[most * 256 - 1] == (int)most);
}

CASE(kernels_spin_on_other_queues_and_on_the_host, "with=launches.cl") {
    ze_module_handle_t module = launches();
    volatile int *flag = shared(4);
    ze_command_list_handle_t lists[8];
    for (int i = 0; i < 8; i++) OK(launch(lists[i] = immediate(), KERNEL(module, "relay", ARG(flag), ARG(8 - i)), 1));
    PENDING(zeCommandListHostSynchronize(lists[7], 1000000));
    *flag = 1;
    OK(finish(lists[0]));
    EQUAL(*flag, 9);
}

CASE(printf_is_out_when_the_wait_returns, "with=launches.cl") {
    ze_kernel_handle_t kernel = KERNEL(launches(), "greet", ARG(2));
    int output = dup(1), file = open("printed", O_RDWR | O_CREAT, 0600);
    char text[64] = "";
    dup2(file, 1);
    run(kernel, 2);
    dup2(output, 1);
    CHECK(pread(file, text, sizeof text - 1, 0) > 0 && !strcmp(text, "item 0 of 2\nitem 1 of 2\n"));
}

CASE(local_memory_is_the_device_s, "with=launches.cl on=max1550", "with=launches.cl on=arc-a770") {
    start();
    ze_module_desc_t desc = spirv("launches.spv");
    ze_module_handle_t module;
    if (is_set("ZEMOCK_TOPOLOGY", "max1550")) KERNEL(module_from(desc), "hoard");
    else FAILS(OUT_OF_DEVICE_MEMORY, "hoard*102400 bytes of local memory*65536", zeModuleCreate(context, device, &desc, &module, NULL));
}

CASE(a_module_needs_its_types_and_sub_groups, "with=demands.cl on=arc-a770", "with=demands.cl on=max1550", "with=demands.cl on=all-features") {
    start();
    ze_module_desc_t desc = spirv("demands.spv");
    ze_module_handle_t module;
    const char *lack = is_set("ZEMOCK_TOPOLOGY", "arc-a770") ? "the type double" : "the sub-group size 8";
    if (is_set("ZEMOCK_TOPOLOGY", "all-features")) OK(zeModuleCreate(context, device, &desc, &module, NULL));
    else FAILS(MODULE_BUILD_FAILURE, lack, zeModuleCreate(context, device, &desc, &module, NULL));
}
