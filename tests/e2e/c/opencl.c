/* The OpenCL platform, and OpenCL C as a module format. */
#define CL_TARGET_OPENCL_VERSION 300
#include "client.h"

#include <CL/cl_ext.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <sys/stat.h>

#define CL_OK(call) EQUAL(call, CL_SUCCESS)
#define CL_FAILS(status, message, call) (says("%s*(" #status ")", message), EQUAL(call, status))
#define DEVICE_INFO(type, query) ({ type value; CL_OK(clGetDeviceInfo(gpu, query, sizeof value, &value, NULL)); value; })
#define FORMAT_OPENCL_C ((ze_module_format_t)3)

static cl_platform_id platform;
static cl_device_id gpus[64], gpu;
static cl_uint gpu_count;
static cl_context cl;
static cl_int status;
static char text[1 << 14];

static const char fill[] = "kernel void fill(global long *out) { out[get_global_id(0)] = VALUE; }";

static void start_both(void) {
    cl_platform_id platforms[16];
    cl_uint count;
    CL_OK(clGetPlatformIDs(COUNT(platforms), platforms, &count));
    platform = platforms[count - 1];
    CL_OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, COUNT(gpus), gpus, &gpu_count));
    gpu = gpus[0];
    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
    cl = clCreateContext(properties, 1, &gpu, NULL, NULL, &status);
    CL_OK(status);
    start();
}

static int has_our_platform(__typeof__(clGetPlatformIDs) *list) {
    cl_platform_id platforms[16];
    cl_uint count = 0;
    list(COUNT(platforms), platforms, &count);
    if (count == 0) return 0;
    CL_OK(clGetPlatformInfo(platforms[count - 1], CL_PLATFORM_VERSION, sizeof text, text, NULL));
    return strstr(text, "zemock") != NULL;
}

static cl_program from_source(const char *source) {
    cl_program program = clCreateProgramWithSource(cl, 1, &source, NULL, &status);
    CL_OK(status);
    return program;
}

static cl_int build(cl_program program, const char *options) { return clBuildProgram(program, 0, NULL, options, NULL, NULL); }

static const char *log_of(cl_program program) {
    CL_OK(clGetProgramBuildInfo(program, gpu, CL_PROGRAM_BUILD_LOG, sizeof text, text, NULL));
    return text;
}

static ze_module_desc_t binary_of(cl_program program) {
    static unsigned char bytes[MIB], *start = bytes;
    size_t size;
    CL_OK(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
    CHECK(size <= sizeof bytes);
    CL_OK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof start, &start, NULL));
    return module_desc(ZE_MODULE_FORMAT_NATIVE, bytes, size);
}

static long result_of(ze_module_desc_t desc) {
    long *out = shared(sizeof *out);
    run(KERNEL(module_from(desc), "fill", ARG(out)), 1);
    return *out;
}

static long built_and_run(const char *source, const char *options) {
    cl_program program = from_source(source);
    CL_OK(build(program, options));
    return result_of(binary_of(program));
}

static void write_file(const char *path, const char *contents) {
    FILE *file = fopen(path, "w");
    CHECK(file && fputs(contents, file) >= 0 && fclose(file) == 0);
}

/* Puts a script in front of the real clang. It notes each run, and what it has inherited. */
static void watch_the_compiler(void) {
    CHECK(mkdir("bin", 0700) == 0);
    write_file("bin/clang-15", "#!/bin/sh\nprintf . >>runs\ntest -z \"$LD_PRELOAD\" -a ! -e /proc/$$/fd/77 && exec clang-15 \"$@\"\n");
    write_file("bin/llvm-spirv-15", "#!/bin/sh\nexec llvm-spirv-15 \"$@\"\n");
    CHECK(chmod("bin/clang-15", 0700) == 0 && chmod("bin/llvm-spirv-15", 0700) == 0);
    setenv("ZEMOCK_OPENCL_PATH", realpath("bin", NULL), 1);
    setenv("HOME", realpath(".", NULL), 1);
}

static long compiler_runs(void) {
    struct stat file;
    return stat("runs", &file) ? 0 : file.st_size;
}

CASE(devices_are_those_of_level_zero, "on=aurora", "on=aurora ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE", "on=aurora ZE_AFFINITY_MASK=3,7",
     "on=arc-a770") {
    start_both();
    EQUAL(gpu_count, device_count);
    for (uint32_t i = 0; i < device_count; i++) {
        gpu = gpus[i];
        ze_device_properties_t core = properties_of(devices[i]);
        ze_device_module_properties_t module = {TAG(DEVICE_MODULE_PROPERTIES)};
        OK(zeDeviceGetModuleProperties(devices[i], &module));
        EQUAL(DEVICE_INFO(cl_uint, CL_DEVICE_VENDOR_ID), core.vendorId);
        EQUAL(DEVICE_INFO(cl_uint, CL_DEVICE_ID_INTEL), core.deviceId);
        EQUAL(DEVICE_INFO(cl_uint, CL_DEVICE_MAX_CLOCK_FREQUENCY), core.coreClockRate);
        EQUAL(DEVICE_INFO(cl_uint, CL_DEVICE_MAX_COMPUTE_UNITS), core.numSlices * core.numSubslicesPerSlice * core.numEUsPerSubslice);
        EQUAL(memcmp(DEVICE_INFO(ze_device_uuid_t, CL_DEVICE_UUID_KHR).id, core.uuid.id, CL_UUID_SIZE_KHR), 0);
        EQUAL(!(DEVICE_INFO(cl_device_fp_config, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT),
              !(module.fp32flags & ZE_DEVICE_FP_FLAG_ROUNDED_DIVIDE_SQRT));
        CL_OK(clGetDeviceInfo(gpu, CL_DEVICE_NAME, sizeof text, text, NULL));
        EQUAL(strcmp(text, core.name), 0);
        CL_OK(clGetDeviceInfo(gpu, CL_DEVICE_EXTENSIONS, sizeof text, text, NULL));
        EQUAL(!strstr(text, "cl_khr_fp64"), !(module.flags & ZE_DEVICE_MODULE_FLAG_FP64));
    }
    EQUAL(clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 0, NULL, &gpu_count), CL_DEVICE_NOT_FOUND);
}

CASE(a_card_divides_into_its_tiles, "on=max1550 ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE") {
    start_both();
    cl_device_partition_property by_tile[] = {CL_DEVICE_PARTITION_BY_AFFINITY_DOMAIN, CL_DEVICE_AFFINITY_DOMAIN_NEXT_PARTITIONABLE, 0};
    cl_device_id card = gpu;
    CL_OK(clCreateSubDevices(card, by_tile, COUNT(gpus), gpus, &gpu_count));
    EQUAL(gpu_count, 2);
    OK(zeDeviceGetSubDevices(device, &gpu_count, devices));
    gpu = gpus[1];
    CHECK(DEVICE_INFO(cl_device_id, CL_DEVICE_PARENT_DEVICE) == card);
    EQUAL(DEVICE_INFO(cl_uint, CL_DEVICE_IP_VERSION_INTEL), 12 << 22 | 60 << 14 | 7);
    EQUAL(memcmp(DEVICE_INFO(ze_device_uuid_t, CL_DEVICE_UUID_KHR).id, properties_of(devices[1]).uuid.id, CL_UUID_SIZE_KHR), 0);
}

CASE(a_client_may_open_the_loader) {
    void *loader = dlopen("libOpenCL.so.1", RTLD_LAZY);
    CHECK(has_our_platform(dlsym(loader, "clGetPlatformIDs")) && !dlerror());
    CHECK(dlsym(loader, "clFinish") == (void *)clFinish);
    CHECK(!dlsym(loader, "clNothing") && dlerror());
    /* The next after this program is the preloaded library, and not the next after that. */
    CHECK(dlsym(RTLD_NEXT, "zeInit") == dlsym(dlopen(getenv("LIBRARY"), RTLD_LAZY), "zeInit"));
}

CASE(real_hardware_has_no_such_platform, "ZEMOCK_HARDWARE=1") { CHECK(!has_our_platform(clGetPlatformIDs)); }

CASE(a_binary_is_a_native_module) {
    start_both();
    cl_program program = from_source(fill);
    CL_OK(build(program, "-D VALUE=\"6 * 7\" -cl-mad-enable -cl-intel-256-GRF-per-thread -igc_opts 'A=1, B=2'"));
    EQUAL(strlen(log_of(program)), 0);
    ze_module_desc_t binary = binary_of(program);
    EQUAL(result_of(binary), 42);

    program = clCreateProgramWithBinary(cl, 1, &gpu, &binary.inputSize, &binary.pInputModule, NULL, &status);
    CL_OK(build(program, NULL));
    CL_OK(clGetProgramInfo(program, CL_PROGRAM_KERNEL_NAMES, sizeof text, text, NULL));
    EQUAL(strcmp(text, "fill"), 0);
    binary.inputSize--;
    clCreateProgramWithBinary(cl, 1, &gpu, &binary.inputSize, &binary.pInputModule, NULL, &status);
    CL_FAILS(CL_INVALID_BINARY, "cut short", status);
}

CASE(a_binary_for_a_card_is_given_back, "with=scalar.cl ocloc=-device+pvc+-exclude_ir") {
    start_both();
    ze_module_desc_t given = spirv("module.bin");
    cl_program program = clCreateProgramWithBinary(cl, 1, &gpu, &given.inputSize, &given.pInputModule, NULL, &status);
    CL_OK(build(program, NULL));
    ze_module_desc_t binary = binary_of(program);
    EQUAL(binary.inputSize, given.inputSize);
    EQUAL(memcmp(binary.pInputModule, given.pInputModule, given.inputSize), 0);
    CL_FAILS(CL_INVALID_OPERATION, "machine code cannot be linked",
             (clLinkProgram(cl, 0, NULL, NULL, 1, &program, NULL, NULL, &status), status));
}

CASE(an_overload_leaves_the_built_in_ones) {
    start_both();
    EQUAL(built_and_run("float __attribute__((overloadable)) abs(float x) { return fabs(x); }"
                        "kernel void fill(global long *out) { *out = abs(-85) / 2 * 2 - abs(-42.f); }", NULL), 42);
}

CASE(inline_assembly_may_only_pause) {
    start_both();
    const char *source = "kernel void fill(global long *out) { __asm__ volatile(TEXT); *out = 42; }";
    EQUAL(built_and_run(source, "-D TEXT=\"\\\"mov (M1_NM, 1) V6(0,4)<1> 0x20:ud\\\"\""), 42);
    cl_program program = from_source(source);
    CL_OK(build(program, "-D TEXT=\\\"barrier\\\""));
    ze_kernel_desc_t desc = {TAG(KERNEL_DESC), .pKernelName = "fill"};
    ze_kernel_handle_t kernel;
    FAILS(MODULE_BUILD_FAILURE, "inline assembly is not supported", zeKernelCreate(module_from(binary_of(program)), &desc, &kernel));
}

CASE(macros_are_those_of_the_card, "on=max1550", "on=arc-a770") {
    start_both();
    const char *source = "kernel void fill(global long *out) {\n*out = __OPENCL_C_VERSION__;\n"
                         "#ifdef cl_khr_fp64\n*out += 1;\n#endif\n#ifdef __IMAGE_SUPPORT__\n*out += 2;\n#endif\n}";
    int has = is_set("ZEMOCK_TOPOLOGY", "max1550") ? 1 : 2;
    EQUAL(built_and_run(source, NULL), 120 + has);
    EQUAL(built_and_run(source, "-cl-std=CL2.0"), 200 + has);
    EQUAL(built_and_run(source, "-cl-std=CL3.0 -Werror"), 300 + has);
}

CASE(an_inline_function_that_divides) {
    start_both();
    const char *source = "inline long digits(long x, long base) { return x / base + x % base; }\n"
                         "kernel void fill(global long *out) { *out = digits(get_global_id(0) + 47, get_global_size(0) * 10); }";
    EQUAL(built_and_run(source, NULL), 11);
}

CASE(intels_sub_group_functions) {
    start_both();
    cl_program program = from_source(
        "#pragma OPENCL EXTENSION cl_intel_subgroups_long : enable\n"
        "__attribute__((intel_reqd_sub_group_size(16))) kernel void swap(global ulong *data) {\n"
        "    local uchar bytes[16];\n"
        "    ulong2 pair = intel_sub_group_block_read_ul2(data);\n"
        "    intel_sub_group_block_write_uc(bytes, pair.y);\n"
        "    sub_group_barrier(CLK_LOCAL_MEM_FENCE);\n"
        "    intel_sub_group_block_write_ul(data, intel_sub_group_shuffle_xor(pair.x, 1) + 100 * bytes[15 - get_local_id(0)]);\n"
        "}");
    CL_OK(build(program, "-Werror"));
    uint64_t *data = shared(32 * sizeof *data);
    for (int i = 0; i < 32; i++) data[i] = i;
    run(KERNEL(module_from(binary_of(program)), "swap", ARG(data)), 16);
    for (int i = 0; i < 16; i++) EQUAL(data[i], (i ^ 1) + 100 * (31 - i));
}

CASE(compiling_and_linking) {
    start_both();
    cl_program header = from_source("long twice(long);");
    cl_program parts[] = {from_source("#include \"sub/twice.h\"\nkernel void fill(global long *out) { *out = twice(21); }"),
                          from_source("long twice(long x) { return 2 * x; }")};
    const char *name = "sub/twice.h", *outside = "../twice.h";
    CL_FAILS(CL_COMPILE_PROGRAM_FAILURE, "has `..` in it", clCompileProgram(parts[0], 0, NULL, NULL, 1, &header, &outside, NULL, NULL));
    for (int i = 0; i < 2; i++) CL_OK(clCompileProgram(parts[i], 0, NULL, NULL, 1, &header, &name, NULL, NULL));
    cl_program alone = clLinkProgram(cl, 0, NULL, NULL, 1, parts, NULL, NULL, &status);
    CL_FAILS(CL_LINK_PROGRAM_FAILURE, "nothing defines twice", status);
    CHECK(strstr(log_of(alone), "twice"));
    parts[1] = clLinkProgram(cl, 0, NULL, "-create-library", 1, &parts[1], NULL, NULL, &status);
    EQUAL(result_of(binary_of(clLinkProgram(cl, 0, NULL, NULL, 2, parts, NULL, NULL, &status))), 42);
}

CASE(mistakes_are_named) {
    start_both();
    cl_program program = from_source("\n\nkernel void fill(global long *out) { *out = VALUE; }");
    CL_FAILS(CL_BUILD_PROGRAM_FAILURE, "source.cl:3:*undeclared identifier 'VALUE'", build(program, NULL));
    CHECK(strstr(log_of(program), "*out = VALUE;"));
    EQUAL(binary_of(program).inputSize, 0);
    CL_FAILS(CL_INVALID_BUILD_OPTIONS, "\"-o\" is not a build option", build(program, "-DVALUE=1 -o file"));
    CL_FAILS(CL_INVALID_BUILD_OPTIONS, "-D needs a value", build(program, "-D"));
    CL_FAILS(CL_INVALID_VALUE, "param_value_size is 2", clGetDeviceInfo(gpu, CL_DEVICE_VENDOR_ID, 2, text, NULL));

    /* A program keeps its context. */
    CL_OK(clReleaseContext(cl));
    CL_OK(clGetContextInfo(cl, CL_CONTEXT_DEVICES, sizeof text, text, NULL));
    CL_OK(clReleaseProgram(program));
    CL_FAILS(CL_INVALID_PROGRAM, "is released", build(program, NULL));
    CL_FAILS(CL_INVALID_CONTEXT, "is released", clRetainContext(cl));
}

CASE(nothing_runs_through_opencl) {
    start_both();
    CHECK(!clCreateCommandQueueWithProperties(cl, gpu, NULL, &status));
    CL_FAILS(CL_INVALID_OPERATION, "clCreateCommandQueueWithProperties: *only builds programs", status);
    status = CL_SUCCESS;
    CHECK(!clCreateBuffer(cl, CL_MEM_READ_WRITE, 64, NULL, &status));
    CL_FAILS(CL_INVALID_OPERATION, "clCreateBuffer: *only builds programs", status);
}

CASE(level_zero_takes_opencl_c) {
    start();
    ze_module_desc_t desc = module_desc(FORMAT_OPENCL_C, fill, sizeof fill);
    ze_module_handle_t module;
    ze_module_build_log_handle_t log;
    FAILS(MODULE_BUILD_FAILURE, "undeclared identifier 'VALUE'", zeModuleCreate(context, device, &desc, &module, &log));
    OK(zeModuleBuildLogGetString(log, &(size_t){sizeof text}, text));
    CHECK(strstr(text, "= VALUE;"));
    desc.pBuildFlags = "-DVALUE=5 -ze-opt-disable";
    EQUAL(result_of(desc), 5);
}

CASE(a_missing_compiler_is_named, "ZEMOCK_OPENCL_PATH=nowhere") {
    start_both();
    cl_program program = from_source(fill);
    CL_FAILS(CL_COMPILER_NOT_AVAILABLE, "apt install clang-15 llvm-spirv-15", build(program, NULL));
    CHECK(strstr(log_of(program), "apt install"));
    ze_module_desc_t desc = module_desc(FORMAT_OPENCL_C, fill, sizeof fill);
    FAILS(DEPENDENCY_UNAVAILABLE, "apt install", zeModuleCreate(context, device, &desc, &(ze_module_handle_t){0}, NULL));
}

CASE(results_are_cached_by_content) {
    watch_the_compiler();
    start_both();
    for (int i = 0; i < 2; i++) EQUAL(built_and_run(fill, "-DVALUE=1"), 1);
    EQUAL(compiler_runs(), 1);

    glob_t entries;
    CHECK(glob(".cache/zemock/opencl/*", 0, NULL, &entries) == 0 && entries.gl_pathc == 1);
    CHECK(truncate(entries.gl_pathv[0], 100) == 0);
    for (int i = 0; i < 2; i++) EQUAL(built_and_run(fill, "-DVALUE=1"), 1);
    EQUAL(compiler_runs(), 2);

    EQUAL(built_and_run(fill, "-DVALUE=2"), 2);
    const char *including = "#include <value.h>\nkernel void fill(global long *out) { *out = VALUE; }";
    write_file("value.h", "#define VALUE 3");
    EQUAL(built_and_run(including, "-I ."), 3);
    write_file("value.h", "#define VALUE 4");
    EQUAL(built_and_run(including, "-I ."), 4);
    const char *importing = "#im\\\nport <value.h>\nkernel void fill(global long *out) { *out = VALUE; }";
    EQUAL(built_and_run(importing, "-I ."), 4);
    write_file("value.h", "#define VALUE 5");
    EQUAL(built_and_run(importing, "-I ."), 5);
}

CASE(options_are_not_split_as_by_a_shell) {
    start_both();
    EQUAL(built_and_run(fill, "-DVALUE='1'"), '1');
    EQUAL(built_and_run(fill, "-DVALUE='\\n'+'\\\\t'"), '\n' + '\t');
}

CASE(an_unwritable_cache_is_no_failure) {
    watch_the_compiler();
    write_file(".cache", "");
    start_both();
    for (int i = 0; i < 2; i++) EQUAL(built_and_run(fill, "-DVALUE=1"), 1);
    EQUAL(compiler_runs(), 2);
}

static volatile sig_atomic_t children_ended;
static void count_child(int signal) { children_ended += signal == SIGCHLD; }

CASE(the_application_does_not_notice_the_compiler) {
    watch_the_compiler();
    start_both();
    EQUAL(dup2(STDOUT_FILENO, 77), 77);
    close(STDIN_FILENO);
    signal(SIGCHLD, count_child);
    EQUAL(built_and_run(fill, "-DVALUE=1"), 1);
    EQUAL(children_ended, 0);
    CHECK(waitpid(-1, NULL, WNOHANG | __WALL) == -1 && errno == ECHILD);
    CHECK(signal(SIGCHLD, SIG_IGN) == count_child);
    EQUAL(built_and_run(fill, "-DVALUE=2"), 2);
    CL_FAILS(CL_BUILD_PROGRAM_FAILURE, "undeclared", build(from_source(fill), NULL));
}
