/* SPIR-V modules, native binaries, and the topology's rules for kernels. */
#include "client.h"
#include "../inputs/scalar.h"

static ze_module_handle_t scalar(void) { return module_from(spirv("scalar.spv")); }

CASE(scalar_arithmetic, "with=scalar.cl", "with=scalar.cl via=system-driver") {
    start();
    long *out = shared(1000 * sizeof *out);
    run(KERNEL(scalar(), "integers", ARG(out), ARG(-500), ARG(0xfedcba98u)), 1000);
    for (int i = 0; i < 1000; i++) EQUAL(out[i], mixed(i - 500, 0xfedcba98u));
}

CASE(loops_and_calls_that_diverge, "with=scalar.cl") {
    start();
    uint32_t *out = shared(4 * 331);
    run(KERNEL(scalar(), "loops", ARG(out)), 331);
    for (uint32_t i = 0; i < 331; i++) EQUAL(out[i], primes_below(i));
}

CASE(a_dump_has_the_chosen_kernels_and_replaces_nothing, "with=scalar.cl ZEMOCK_DUMP=out/ir:loo*") {
    start();
    uint32_t *out = shared(4 * 32);
    for (int i = 0; i < 2; i++) run(KERNEL(scalar(), "loops", ARG(out)), 32);
    KERNEL(scalar(), "shaped");
    EQUAL(out[31], primes_below(31));
    EQUAL(access("out/ir/loops.0/000-input.ir", R_OK), 0);
    EQUAL(access("out/ir/loops.1/shapes-rows.ir", R_OK), 0);
    CHECK(access("out/ir/shaped.0", F_OK) != 0);
}

CASE(a_dump_needs_a_folder, "with=scalar.cl ZEMOCK_DUMP=scalar.spv/ir") {
    says("ZEMOCK_DUMP cannot be*scalar.spv/ir*Not a directory");
    GIVES(UNINITIALIZED, zeInit(0));
}

CASE(three_dimensions_and_an_offset, "with=scalar.cl") {
    start();
    uint32_t *out = shared(4 * 15 * 6 * 4);
    ze_kernel_handle_t kernel = KERNEL(scalar(), "coordinates", ARG(out));
    OK(zeKernelSetGroupSize(kernel, 5, 3, 2));
    OK(zeKernelSetGlobalOffsetExp(kernel, 40, 0, 0));
    OK(zeCommandListAppendLaunchKernel(synchronous(), kernel, &(ze_group_count_t){3, 2, 2}, NO_EVENTS));
    for (uint32_t i = 0; i < 15 * 6 * 4; i++) EQUAL(out[i], 40 + i % 15 + 1000 * (i / 15 % 3) + 100000 * (i / 180));
}

CASE(a_required_group_size_is_enforced, "with=scalar.cl") {
    start();
    ze_kernel_handle_t kernel = KERNEL(scalar(), "shaped");
    ze_kernel_properties_t properties = {TAG(KERNEL_PROPERTIES)};
    OK(zeKernelGetProperties(kernel, &properties));
    CHECK(properties.numKernelArgs == 1 && properties.requiredGroupSizeX == 8 && properties.requiredGroupSizeY == 2);
    FAILS(INVALID_GROUP_SIZE_DIMENSION, "requires groups of [8, 2, 1]", zeKernelSetGroupSize(kernel, 16, 1, 1));
}

CASE(a_wild_access_loses_the_device, "with=scalar.cl") {
    start();
    float *x = on_device(128 * KIB), *y = on_device(4096);
    /* A card maps the rest of the 64 KiB page. */
    run(KERNEL(scalar(), "axpy", ARG(1.f), ARG(x), ARG(y), ARG(16384ul)), 32768);
    says("is lost: in kernel axpy, work-item [16384, 0, 0]*at %p", (void *)(y + 16384));
    GIVES(DEVICE_LOST, launch(synchronous(), KERNEL(scalar(), "axpy", ARG(1.f), ARG(x), ARG(y), ARG(16385ul)), 32768));
}

CASE(the_rest_of_a_page_keeps_what_is_written, "with=scalar.cl") {
    start();
    float *ones = shared(64 * KIB), *small = on_device(4), *seen = shared(64 * KIB);
    for (int i = 0; i < 16384; i++) ones[i] = 1;
    run(KERNEL(scalar(), "axpy", ARG(2.f), ARG(ones), ARG(small), ARG(16384ul)), 16384);
    run(KERNEL(scalar(), "axpy", ARG(1.f), ARG(small), ARG(seen), ARG(16384ul)), 16384);
    for (int i = 0; i < 16384; i++) CHECK(seen[i] == 2);
}

/* oneMKL's gemm depends on this. */
CASE(a_read_just_past_the_end_gives_zero, "with=scalar.cl") {
    start();
    float *x = shared(64 * KIB), *y = shared(128 * KIB);
    for (int i = 0; i < 32768; i++) y[i] = x[i / 2] = 1;
    run(KERNEL(scalar(), "axpy", ARG(1.f), ARG(x), ARG(y), ARG(17408ul)), 32768);
    CHECK(y[16383] == 2 && y[16384] == 1 && y[17407] == 1);
    says("is lost: in kernel axpy, work-item [17408, 0, 0] made an invalid read");
    GIVES(DEVICE_LOST, launch(synchronous(), KERNEL(scalar(), "axpy", ARG(1.f), ARG(x), ARG(y), ARG(17409ul)), 32768));
}

/* What the kernel `store` of pair.spvasm writes. */
static uint32_t stored_by(ze_module_handle_t module) {
    uint32_t *out = on_host(4);
    run(KERNEL(module, "store", ARG(out)), 1);
    return *out;
}

CASE(an_unsupported_instruction_fails_only_its_kernel, "with=pair.spvasm") {
    start();
    ze_module_handle_t module = module_from(spirv("pair.spv"));
    ze_kernel_handle_t kernel;
    FAILS(MODULE_BUILD_FAILURE, "kernel enqueues*OpGetDefaultQueue", create_kernel(module, "enqueues", &kernel));
    FAILS(INVALID_KERNEL_NAME, "no kernel named Store", create_kernel(module, "Store", &kernel));
    EQUAL(stored_by(module), 11);
}

CASE(a_native_binary_keeps_its_constants_on_another_device, "with=pair.spvasm on=laptop") {
    start();
    ze_module_desc_t desc = spirv("pair.spv");
    desc.pConstants = &(ze_module_constants_t){1, &(uint32_t){5}, &(const void *){&(uint32_t){77}}};
    desc.pBuildFlags = " -ze-opt-level=2  -unheard-of ";
    ze_module_handle_t module = module_from(desc);
    EQUAL(stored_by(module), 77);
    size_t size = 0;
    OK(zeModuleGetNativeBinary(module, &size, NULL));
    uint8_t *binary = malloc(size);
    OK(zeModuleGetNativeBinary(module, &size, binary));

    ze_driver_handle_t drivers[2];
    OK(zeDriverGet(&(uint32_t){2}, drivers));
    use_driver(drivers[1]);
    EQUAL(stored_by(module_from(module_desc(ZE_MODULE_FORMAT_NATIVE, binary, size))), 77);
}

static ze_module_build_log_handle_t build_log;

static ze_result_t build(ze_module_desc_t desc) {
    return zeModuleCreate(context, device, &desc, &(ze_module_handle_t){0}, &build_log);
}

static int log_has(const char *part) {
    size_t size = 0;
    OK(zeModuleBuildLogGetString(build_log, &size, NULL));
    char text[size];
    OK(zeModuleBuildLogGetString(build_log, &size, text));
    EQUAL(strlen(text) + 1, size);
    return strstr(text, part) != NULL;
}

/* Users keep these in caches. Never change this layout: add a case for a new version. */
static char *in_format_1(ze_module_desc_t source, size_t *size) {
    char *binary;
    FILE *file = open_memstream(&binary, size);
    fwrite("zemock\0native\0" "\1\0\0\0" "\1\0\0\0", 22, 1, file); /* magic, version, inputs */
    fwrite(&(uint32_t){source.inputSize}, 4, 1, file);
    fwrite(source.pInputModule, source.inputSize, 1, file);
    fwrite("\2\0\0\0" "-g", 6, 1, file);
    fwrite("\1\0\0\0" "\5\0\0\0" "\4\0\0\0" "\x2a\0\0\0", 16, 1, file); /* one constant: id, size, value */
    fclose(file);
    return binary;
}

/* It has too many arguments and too much local memory, and lacks the constant. */
CASE(a_binary_opens_though_its_source_would_not_build, "with=many_hoarding.cl") {
    start();
    size_t size;
    char *binary = in_format_1(spirv("many_hoarding.spv"), &size);
    FAILS(MODULE_BUILD_FAILURE, "look_up has 4008 bytes of arguments", build(spirv("many_hoarding.spv")));
    ze_module_handle_t module = module_from(module_desc(ZE_MODULE_FORMAT_NATIVE, binary, size));
    FAILS(OUT_OF_DEVICE_MEMORY, "200000 bytes of local memory", create_kernel(module, "hoard", &(ze_kernel_handle_t){0}));
    int *out = shared(4), table[1000] = {[999] = 8};
    run(KERNEL(module, "look_up", ARG(out), (argument){sizeof table, table}), 1);
    EQUAL(*out, 8);
}

CASE(format_version_1_opens_for_ever, "with=pair.spvasm") {
    start();
    size_t size;
    char *binary = in_format_1(spirv("pair.spv"), &size);
    EQUAL(stored_by(module_from(module_desc(ZE_MODULE_FORMAT_NATIVE, binary, size))), 42);

    FAILS(INVALID_NATIVE_BINARY, "cut short", build(module_desc(ZE_MODULE_FORMAT_NATIVE, binary, size - 1)));
    binary[14] = 99;
    FAILS(INVALID_NATIVE_BINARY, "format version 99", build(module_desc(ZE_MODULE_FORMAT_NATIVE, binary, size)));
    free(binary);
}

static void computes_integers(ze_module_handle_t module) {
    long *out = shared(100 * sizeof *out);
    run(KERNEL(module, "integers", ARG(out), ARG(-50), ARG(7u)), 100);
    for (int i = 0; i < 100; i++) EQUAL(out[i], mixed(i - 50, 7u));
}

CASE(a_binary_for_this_card_runs_and_is_given_back, "with=scalar.cl ocloc=-device+pvc",
     "with=scalar.cl ocloc=-device+pvc,bmg-g21", "with=scalar.cl ocloc=-device+pvc,bmg-g21 on=arc-b580",
     "with=scalar.cl ocloc=-device+pvc+-exclude_ir", "with=scalar.cl ocloc=-device+pvc,bmg-g21+-exclude_ir") {
    start();
    ze_module_desc_t desc = precompiled();
    OK(build(desc));
    CHECK(!log_has("warning"));
    ze_module_handle_t module = module_from(desc);
    computes_integers(module);
    size_t size = desc.inputSize;
    uint8_t *binary = malloc(size);
    OK(zeModuleGetNativeBinary(module, &size, binary));
    CHECK(size == desc.inputSize && !memcmp(binary, desc.pInputModule, size));
}

CASE(a_binary_for_another_card_is_compiled_again, "with=scalar.cl ocloc=-device+bmg-g21",
     "with=scalar.cl ocloc=-device+pvc,bmg-g21 on=arc-a770",
     "with=scalar.cl ocloc=-device+bmg-g21+-options+-Wno-recompiled-from-ir QUIET=1") {
    start();
    OK(build(precompiled()));
    EQUAL(log_has("warning: ") && log_has("[-Wrecompiled-from-ir]"), !getenv("QUIET"));
    computes_integers(module_from(precompiled()));
}

/* A kernel that assumes the widest sub-groups is wrong on the card. */
CASE(a_binary_fixes_the_sub_group_size, "with=scalar.cl ocloc=-device+pvc+-options+-ze-opt-disable") {
    start();
    ze_module_desc_t desc = precompiled();
    const char *entry = memmem(desc.pInputModule, desc.inputSize, " integers\n", 10);
    unsigned compiled = atoi(strstr(entry, "simd_size:") + 10);
    ze_kernel_properties_t properties = {TAG(KERNEL_PROPERTIES)};
    OK(zeKernelGetProperties(KERNEL(module_from(desc), "integers"), &properties));
    EQUAL(compiled, 16);
    EQUAL(properties.maxSubgroupSize, compiled);
}

CASE(machine_code_for_another_card_is_refused, "with=scalar.cl ocloc=-device+pvc+-exclude_ir on=arc-b580") {
    start();
    FAILS(MODULE_BUILD_FAILURE, "-exclude_ir, and its machine code is for*12.60.7", build(precompiled()));
    CHECK(log_has("-exclude_ir"));
}

CASE(compiled_machine_code_for_xe2_is_refused, "with=scalar.cl ocloc=-device+pvc,bmg-g21+-exclude_ir on=arc-b580") {
    start();
    FAILS(INVALID_NATIVE_BINARY, "-exclude_ir. Its machine code is for Xe2", build(precompiled()));
    CHECK(log_has("-exclude_ir"));
}

CASE(a_damaged_binary_is_refused, "with=scalar.cl ocloc=-device+pvc", "with=scalar.cl ocloc=-device+pvc,bmg-g21") {
    start();
    ze_module_desc_t desc = precompiled();
    desc.inputSize -= 100;
    FAILS(MODULE_BUILD_FAILURE, "cut short or damaged", build(desc));
    FAILS(MODULE_BUILD_FAILURE, "neither a zebin nor", build(module_desc(ZE_MODULE_FORMAT_NATIVE, "not a binary", 12)));
    OK(zeModuleBuildLogDestroy(build_log));
}

CASE(no_damage_to_a_binary_does_harm, "with=scalar.cl ocloc=-device+pvc", "with=scalar.cl ocloc=-device+pvc,bmg-g21",
     "with=scalar.cl ocloc=-device+pvc+-exclude_ir") {
    start();
    CHECK(freopen("messages", "w", stderr));
    ze_module_desc_t whole = precompiled(), desc = whole;
    uint8_t *bytes = malloc(whole.inputSize);
    int refused = 0;
    desc.pInputModule = bytes;
    srand(1);
    for (int round = 0; round < 2000; round++) {
        memcpy(bytes, whole.pInputModule, whole.inputSize);
        /* The headers are at the ends. */
        for (int i = 0; i < 4; i++) bytes[(whole.inputSize - 6000 + rand() % 6300) % whole.inputSize] = rand();
        ze_module_handle_t module;
        ze_result_t result = zeModuleCreate(context, device, &desc, &module, NULL);
        if (!result) OK(zeModuleDestroy(module));
        else CHECK(result == ZE_RESULT_ERROR_MODULE_BUILD_FAILURE || result == ZE_RESULT_ERROR_INVALID_NATIVE_BINARY);
        refused += !!result;
    }
    CHECK(refused > 100 && refused < 2000);
}

CASE(damaged_spirv_is_refused, "with=pair.spvasm") {
    start();
    ze_module_desc_t desc = spirv("pair.spv");
    OK(build(desc));
    CHECK(!log_has("error"));
    desc.inputSize -= 4;
    FAILS(MODULE_BUILD_FAILURE, "invalid SPIR-V", build(desc));
    CHECK(log_has("invalid SPIR-V"));
    FAILS(MODULE_BUILD_FAILURE, "invalid SPIR-V", build(module_desc(ZE_MODULE_FORMAT_IL_SPIRV, "kernel void source(void) {} ", 28)));
    FAILS(MODULE_BUILD_FAILURE, "size 0", build(module_desc(ZE_MODULE_FORMAT_IL_SPIRV, "", 0)));
}

CASE(a_kernel_that_overruns_local_memory_goes_on, "with=checked.cl") {
    start();
    int *out = shared(sizeof *out);
    ze_kernel_handle_t kernel = KERNEL(module_from(spirv("checked.spv")), "overrun", ARG(out));
    OK(zeKernelSetArgumentValue(kernel, 1, 64, NULL));
    run(kernel, 16);
    EQUAL(*out, 1);
    OK(zeDeviceGetStatus(device));
}

CASE(rules_put_builtins_in_place_of_kernels, "with=scalar.cl with=pair.spvasm") {
    write_topology("[[kernel]]\nmatch = 'a?py'\nrun = 'scale_f32'\n"
                   "[[kernel]]\nmatch = 'integers'\nrun = 'scale_f32'\n"
                   "[[kernel]]\nmatch = 'loops'\nrun = 'sleep'\nduration = '1 h'\n"
                   "[[kernel]]\nmatch = '*s'\nrun = 'noop'");
    start();
    ze_module_handle_t module = scalar(), pair = module_from(spirv("pair.spv"));
    float *values = shared(8);
    values[0] = 3, values[1] = 100;
    run(KERNEL(module, "axpy", ARG(2.f), ARG(values), ARG(values + 1), ARG(1ul)), 1);
    EQUAL(values[1], 6);
    run(KERNEL(module, "coordinates", ARG(values)), 2);
    CHECK(values[0] == 3 && values[1] == 6);
    run(KERNEL(pair, "enqueues"), 1);
    EQUAL(stored_by(pair), 11);
    FAILS(MODULE_BUILD_FAILURE, "rule for \"integers\": builtin scale_f32 takes", create_kernel(module, "integers", &(ze_kernel_handle_t){0}));

    ze_command_list_handle_t list = immediate();
    OK(launch(list, KERNEL(module, "loops"), 1));
    PENDING(zeCommandListHostSynchronize(list, 20000000));
}
