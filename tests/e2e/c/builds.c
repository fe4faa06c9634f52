/* What build flags do to a module, the limits of its kernels, and what they tell tools. */
#include "client.h"

static ze_module_handle_t built(const char *flags) { return built_with("builds.spv", flags); }

static ze_kernel_properties_t properties_with(ze_kernel_handle_t kernel, void *link) {
    ze_kernel_properties_t properties = {TAG(KERNEL_PROPERTIES), link};
    OK(zeKernelGetProperties(kernel, &properties));
    return properties;
}

static uint32_t registers_of(ze_kernel_handle_t kernel) {
    tagged_u32 registers = {.stype = 0x30012};
    properties_with(kernel, &registers);
    return registers.value;
}

CASE(only_a_flag_keeps_what_no_kernel_uses, "with=builds.cl") {
    start();
    void *address = NULL;
    ze_module_handle_t plain = built(""), kept = built("-library-compilation -ze-take-global-address");
    OK(zeModuleGetGlobalPointer(plain, "counted", NULL, &address));
    FAILS(UNSUPPORTED_FEATURE, "spare*-ze-take-global-address; a card", zeModuleGetGlobalPointer(plain, "spare", NULL, &address));
    FAILS(UNSUPPORTED_FEATURE, "doubled*-library-compilation; a card", zeModuleGetFunctionPointer(plain, "doubled", &address));
    OK(zeModuleGetFunctionPointer(kept, "doubled", &address));
    OK(zeModuleGetGlobalPointer(kept, "spare", NULL, &address));
    int spare;
    copy(&spare, address, sizeof spare);
    EQUAL(spare, 6);
    GIVES(INVALID_GLOBAL_NAME, zeModuleGetGlobalPointer(kept, "absent", NULL, &address));
}

CASE(a_large_register_file_halves_a_narrow_group, "with=builds.cl", "with=builds.cl ocloc=-device+pvc+-options+-ze-opt-large-register-file") {
    start();
    ze_module_handle_t module;
    if (access("module.bin", R_OK) == 0) {
        ze_module_desc_t desc = spirv("module.bin");
        desc.format = ZE_MODULE_FORMAT_NATIVE;
        module = module_from(desc);
    } else {
        module = built("-cl-intel-256-GRF-per-thread");
    }
    ze_kernel_handle_t narrow = KERNEL(module, "narrow");
    EQUAL(registers_of(narrow), 256);
    EQUAL(registers_of(KERNEL(built(""), "narrow")), 128);
    OK(zeKernelSetGroupSize(KERNEL(module, "right_sums_of_32"), 1024, 1, 1));
    OK(zeKernelSetGroupSize(narrow, 512, 1, 1));
    FAILS(INVALID_GROUP_SIZE_DIMENSION, "can have 512 work-items", zeKernelSetGroupSize(narrow, 513, 1, 1));
}

/* Says whether the kernel has computed what its author meant. */
static int sums_32(ze_module_handle_t module, const char *name) {
    int *out = shared(4 * 64);
    ze_kernel_handle_t kernel = KERNEL(module, name, ARG(out));
    run(kernel, 64);
    EQUAL(out[63], properties_with(kernel, NULL).maxSubgroupSize);
    EQUAL(out[0], properties_with(KERNEL(built(""), name), NULL).maxSubgroupSize);
    return out[0] == 32;
}

static void exit_with_the_size(void) {
    start();
    CHECK(sums_32(built(""), "right_sums_of_32"));
    uint32_t size = properties_with(KERNEL(built(""), "sums_of_32"), NULL).maxSubgroupSize;
    EQUAL(sums_32(built(""), "sums_of_32"), size == 32);
    _exit(size);
}

CASE(shuffling_shows_a_kernel_that_assumes_its_sub_group_size, "with=builds.cl on=max1550", "with=builds.cl on=arc-a770") {
    EQUAL(WEXITSTATUS(status_of(exit_with_the_size)), 32);
    unsigned sizes = 0;
    for (int seed = 1; seed <= 12; seed++) {
        char text[8];
        snprintf(text, sizeof text, "%d", seed);
        setenv("ZEMOCK_SHUFFLE", text, 1);
        sizes |= WEXITSTATUS(status_of(exit_with_the_size));
    }
    EQUAL(sizes, is_set("ZEMOCK_TOPOLOGY", "max1550") ? 16 | 32 : 8 | 16 | 32);
}

CASE(a_grid_barrier_waits_for_every_group, "with=grid.spvasm", "with=grid.spvasm ZEMOCK_CHECK=1 ZEMOCK_SUPPRESS=leak") {
    start();
    uint32_t *count = shared(4), *total = shared(4), most, items = 40 * 48;
    ze_kernel_handle_t kernel = KERNEL(module_from(spirv("grid.spv")), "rounds", ARG(count), ARG(total));
    OK(zeKernelSetGroupSize(kernel, 24, 2, 1));
    ze_command_list_handle_t list = regular();
    OK(zeCommandListAppendLaunchCooperativeKernel(list, kernel, &(ze_group_count_t){10, 2, 2}, NO_EVENTS));
    OK(zeCommandListClose(list));
    ze_command_queue_handle_t queue = new_queue(.mode = ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS);
    for (int i = 0; i < 2; i++) {
        *count = *total = 0;
        OK(execute(queue, list));
        EQUAL(*total, (1 + 2 + 3) * items * items);
    }
    OK(zeKernelSuggestMaxCooperativeGroupCount(kernel, &most));
    FAILS(INVALID_ARGUMENT, "cannot run at once",
          zeCommandListAppendLaunchCooperativeKernel(regular(), kernel, &(ze_group_count_t){most + 1, 1, 1}, NO_EVENTS));
    FAILS(INVALID_ARGUMENT, "needs a cooperative launch", launch(regular(), kernel, 1));
}

CASE(a_kernel_runs_on_its_own_card, "with=builds.cl on=aurora") {
    start();
    long *out = on_host(8);
    ze_kernel_handle_t kernel = KERNEL(built(""), "put", ARG(out), ARG(0l), ARG(5l));
    device = devices[1];
    run(kernel, 1);
    EQUAL(*out, 5);
    device = devices[2];
    FAILS(INVALID_ARGUMENT, "built for card 0, and the list is for card 1", launch(synchronous(), kernel, 1));
}

CASE(far_into_a_buffer_needs_a_flag_on_older_cards, "with=builds.cl on=arc-a770", "with=builds.cl on=max1550") {
    not_under_valgrind("it cannot map that much");
    start();
    ze_relaxed_allocation_limits_exp_desc_t relaxed = {TAG(RELAXED_ALLOCATION_LIMITS_EXP_DESC), .flags = 1};
    long *buffer, far = 4 * GIB / 8, seen[3];
    OK(zeMemAllocDevice(context, &(ze_device_mem_alloc_desc_t){TAG(DEVICE_MEM_ALLOC_DESC), &relaxed}, 4 * GIB + MIB, 0, device, (void **)&buffer));
    run(KERNEL(built(""), "put", ARG(buffer), ARG(far - 1), ARG(1l)), 1);
    run(KERNEL(built(""), "put", ARG(buffer + 1), ARG(far - 1), ARG(2l)), 1);
    run(KERNEL(built("-ze-opt-greater-than-4GB-buffer-required"), "put", ARG(buffer), ARG(far + 1), ARG(3l)), 1);
    copy(seen, buffer + far - 1, sizeof seen);
    CHECK(seen[0] == 1 && seen[1] == 2 && seen[2] == 3);
    ze_kernel_handle_t kernel = KERNEL(built(""), "put", ARG(buffer), ARG(far), ARG(4l));
    if (is_set("ZEMOCK_TOPOLOGY", "max1550")) return run(kernel, 1);
    says("is lost*-ze-opt-greater-than-4GB-buffer-required");
    GIVES(DEVICE_LOST, launch(synchronous(), kernel, 1));
}

CASE(a_short_argument_leaves_the_rest_as_it_was, "with=builds.cl") {
    start();
    long *out = shared(8);
    ze_kernel_handle_t kernel = KERNEL(built(""), "put", ARG(out), ARG(0l), ARG(1l << 40));
    OK(zeKernelSetArgumentValue(kernel, 2, 4, &(int){7}));
    run(kernel, 1);
    EQUAL(*out, (1l << 40) + 7);
}

CASE(a_kernel_describes_itself, "with=builds.cl") {
    start();
    char *out = shared(100), text[32];
    ze_module_handle_t module = built("");
    ze_kernel_handle_t kernel = KERNEL(module, "narrow", ARG(out + 16));
    ze_result_t (*size_of)(ze_kernel_handle_t, uint32_t, uint32_t *) = by_name("zexKernelGetArgumentSize");
    ze_result_t (*type_of)(ze_kernel_handle_t, uint32_t, uint32_t *, char *) = by_name("zexKernelGetArgumentType");
    for (uint32_t i = 0, size; i < 3; i++) {
        OK(size_of(kernel, i, &size));
        EQUAL(size, ((int[]){8, 16, 0})[i]);
        OK(type_of(kernel, i, &(uint32_t){sizeof text}, text));
        CHECK(!strcmp(text, ((const char *[]){"float4*", "struct parcel", "long*"})[i]));
    }

    void *address, *pointer = NULL;
    OK(((ze_result_t(*)(ze_kernel_handle_t, void **))by_name("zexKernelGetBaseAddress"))(kernel, &address));
    OK(zeModuleGetFunctionPointer(module, "narrow", &pointer));
    CHECK(address == pointer);

    static char code[1 << 16];
    size_t length = sizeof code - 1;
    OK(LATER(zeKernelGetBinaryExp, ze_kernel_handle_t, size_t *, char *)(kernel, &length, code));
    CHECK(length == strlen(code) && strstr(code, "store"));

    struct { HEADER; char *base; size_t size; uint32_t type, index; } used[3] = {0};
    uint32_t count = COUNT(used);
    OK(LATER(zeKernelGetAllocationPropertiesExp, ze_kernel_handle_t, uint32_t *, void *)(kernel, &count, used));
    CHECK(count == 2 && used[0].base == out && used[0].size == 100 && used[0].type == ZE_MEMORY_TYPE_SHARED);
    CHECK(used[0].index == 0 && used[1].index == UINT32_MAX);
}

CASE(an_inspection_tells_what_a_link_would_find, "with=library.cl with=user.cl") {
    start();
    for (int is_library = 0; is_library < 2; is_library++) {
        ze_module_handle_t modules[] = {built_with("user.spv", ""), built_with("library.spv", is_library ? "-library-compilation" : "")};
        ze_module_build_log_handle_t log;
        char text[500];
        OK(zeModuleInspectLinkageExt(&(ze_linkage_inspection_ext_desc_t){.flags = 7}, 2, modules, &log));
        OK(zeModuleBuildLogGetString(log, &(size_t){sizeof text}, text));
        EQUAL(!!strstr(text, "Unresolved Imported Symbol <scaled>"), !is_library);
        EQUAL(!!strstr(text, "Exported Symbol <calls>"), is_library);
        if (is_library) OK(zeModuleDynamicLink(2, modules, NULL));
        else FAILS(MODULE_LINK_FAILURE, "defines scaled has dropped it", zeModuleDynamicLink(2, modules, NULL));
    }
}
