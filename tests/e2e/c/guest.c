/* What a library in someone else's process must leave alone: its memory, descriptors and modes. */
#include "sysman.h"

#include <sys/mman.h>
#include <xmmintrin.h>

static size_t figure(const char *format) {
    size_t kib = 0;
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status)) sscanf(line, format, &kib);
    fclose(status);
    return kib * KIB;
}

static size_t touched(void) { return figure("RssShmem: %zu"); }

static ze_result_t clear(ze_command_list_handle_t list, void *memory, size_t size) {
    return zeCommandListAppendMemoryFill(list, memory, &(uint32_t){0}, 4, size, NO_EVENTS);
}

CASE(zeros_cost_the_host_nothing, "BY=fill", "BY=copy") {
    not_under_valgrind("it has memory of its own");
    start();
    char *memory = on_host(256 * MIB);
    for (size_t i = 0; i < 256 * MIB; i += MIB) memory[i] = memory[i + 5000] = 1;
    memory[256 * MIB - 1] = 1;
    if (is_set("BY", "fill")) OK(clear(synchronous(), memory + 1, 256 * MIB - 4));
    else copy(memory + 1, on_device(256 * MIB), 256 * MIB - 4);
    CHECK(touched() < 16 * MIB);
    for (size_t i = 0; i < 256 * MIB; i += MIB) CHECK(memory[i] == !i && !memory[i + 5000]);
    EQUAL(memory[256 * MIB - 1], 1);
}

CASE(untouched_memory_stays_so, "IN=small-fills", "IN=a-region", "IN=an-opened-handle", "IN=a-locked-export") {
    not_under_valgrind("it has memory of its own");
    start();
    char *memory = on_device(256 * MIB), *other = on_device(256 * MIB);
    ze_command_list_handle_t list = synchronous();
    ze_copy_region_t all = {.width = KIB, .height = 256 * KIB, .depth = 1};
    ze_ipc_mem_handle_t handle;
    if (is_set("IN", "small-fills")) {
        for (size_t i = 0; i < 256 * MIB; i += 8 * KIB) OK(clear(list, memory + i, 8 * KIB));
    } else if (is_set("IN", "a-region")) {
        OK(zeCommandListAppendMemoryCopyRegion(list, other, &all, KIB, 0, memory, &all, KIB, 0, NO_EVENTS));
    } else {
        /* Only root may lock so much. */
        if (is_set("IN", "a-locked-export") && getuid() == 0) mlockall(MCL_FUTURE);
        OK(zeMemGetIpcHandle(context, memory, &handle));
        OK(zeMemOpenIpcHandle(context, device, handle, 0, (void **)&memory));
        copy(other, memory, 256 * MIB);
    }
    CHECK(touched() < 16 * MIB);
}

CASE(a_copy_leaves_the_position_of_an_imported_file) {
    start();
    ze_external_memory_import_fd_t import = {TAG(EXTERNAL_MEMORY_IMPORT_FD), .flags = ZE_EXTERNAL_MEMORY_TYPE_FLAG_DMA_BUF};
    EQUAL(pwrite(import.fd = memfd_create("imported", 0), "x", 1, MIB - 1), 1);
    void *memory;
    OK(zeMemAllocDevice(context, &(ze_device_mem_alloc_desc_t){TAG(DEVICE_MEM_ALLOC_DESC), .pNext = &import}, MIB, 0, device, &memory));
    copy(on_device(MIB), memory, MIB);
    EQUAL(lseek(import.fd, 0, SEEK_CUR), 0);
}

/* What holds a page, such as a child, a registered buffer or a futex, must go on seeing it. */
CASE(an_export_of_host_memory_keeps_its_pages) {
    not_under_valgrind("it looks for leaks in the child");
    start();
    volatile char *memory = on_host(4 * KIB);
    pid_t child = fork();
    if (!child) {
        for (alarm(60); memory[0] != 1;) usleep(100);
        _exit(0);
    }
    OK(zeMemGetIpcHandle(context, (void *)memory, &(ze_ipc_mem_handle_t){0}));
    memory[0] = 1;
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

CASE(a_free_ends_the_lock_and_gives_the_pages_back) {
    not_under_valgrind("it has memory of its own");
    start();
    for (size_t size = 4 * KIB; size < 256 * MIB; size *= 8) {
        char *memory = memset(on_host(size), 1, size);
        EQUAL(mlock(memory, 1), 0);
        OK(zeMemFree(context, memory));
        EQUAL(figure("VmLck: %zu"), 0);
    }
    CHECK(touched() < 32 * MIB);
}

CASE(a_command_that_the_host_cannot_back_is_refused, "SHORT=host via=loader with=small_host.c LD_PRELOAD=plugins/small_host.so",
     "SHORT=cgroup via=loader with=small_host.c LD_PRELOAD=plugins/small_host.so") {
    not_under_valgrind("it has memory of its own");
    start();
    ze_command_list_handle_t list = synchronous();
    char *memory = on_device(GIB), *other = on_device(GIB);
    const char *why = is_set("SHORT", "host") ? "a fill of 1.0 GiB*the host has * of 200.0 MiB left" : "the process's cgroup has * of 200.0 MiB left";
    FAILS(OUT_OF_HOST_MEMORY, why, fill(list, memory, GIB));
    OK(clear(list, memory, GIB));
    for (int i = 0; i < 3; i++) OK(fill(list, memory, 120 * MIB));
    OK(zeCommandListAppendMemoryCopy(list, other, memory + 100 * MIB, 900 * MIB, NO_EVENTS));
    FAILS(OUT_OF_HOST_MEMORY, "a copy of 1.0 GiB", zeCommandListAppendMemoryCopy(list, other, memory, GIB, NO_EVENTS));
}

CASE(work_that_exhausts_the_host_is_stopped_in_time, "BY=fills SHORT=host via=loader with=small_host.c LD_PRELOAD=plugins/small_host.so",
     "BY=kernel with=checked.cl SHORT=host via=loader with=small_host.c LD_PRELOAD=plugins/small_host.so") {
    not_under_valgrind("it has memory of its own");
    start();
    ze_command_list_handle_t list = immediate();
    ze_event_handle_t gate = hold(list);
    char *memory = on_device(GIB);
    if (is_set("BY", "kernel")) OK(launch(list, KERNEL(module_from(spirv("checked.spv")), "stripe", ARG(memory), ARG(1)), GIB / 8));
    else for (size_t i = 0; i < GIB; i += MIB) OK(fill(list, memory + i, MIB));
    says("is lost: the program has touched * and the host has * of 200.0 MiB left");
    OK(zeEventHostSignal(gate));
    GIVES(DEVICE_LOST, finish(list));
    CHECK(touched() < 200 * MIB);
}

CASE(messages_go_nowhere_when_standard_error_is_closed) {
    not_under_valgrind("it has descriptors of its own");
    close(STDERR_FILENO);
    start();
    char *memory = on_host(64), *exported = on_host(64);
    OK(zeMemGetIpcHandle(context, exported, &(ze_ipc_mem_handle_t){0}));
    GIVES(INVALID_ARGUMENT, zeMemFree(context, &memory));
    CHECK(!*memory && !*exported && dup(STDOUT_FILENO) == STDERR_FILENO);
}

static void launch_and_poll(void) {
    start();
    /* Under the checks, the worker has a finding to describe. */
    volatile int *data = on_host(getenv("ZEMOCK_CHECK") ? 4 : 8);
    ze_command_list_handle_t list = immediate();
    OK(launch(list, KERNEL(module_from(spirv("checked.spv")), "stripe", ARG(data), ARG(1)), 1));
    /* A thread that waits would do the work itself. */
    while (zeCommandListHostSynchronize(list, 0)) usleep(100);
    EQUAL(data[1], !getenv("ZEMOCK_CHECK"));
}

CASE(a_library_s_constructor_can_launch, "with=checked.cl with=constructor.c", "with=checked.cl with=constructor.c ZEMOCK_CHECK=1 ZEMOCK_SUPPRESS=*") {
    char address[32];
    snprintf(address, sizeof address, "%p", (void *)launch_and_poll);
    setenv("CALLBACK", address, 1);
    CHECK(dlopen("plugins/constructor.so", RTLD_NOW) && context);
}

CASE(the_floating_point_mode_changes_no_result, "MODE=toward-zero with=folded.spvasm", "MODE=flush with=folded.spvasm", "MODE=traps with=folded.spvasm") {
    not_under_valgrind("it has only the default mode");
    const unsigned usual = _MM_MASK_MASK;
    unsigned mode = is_set("MODE", "traps") ? 0 : usual | (is_set("MODE", "flush") ? 0x8040 : _MM_ROUND_TOWARD_ZERO);
    _mm_setcsr(mode);
    start();
    uint32_t *out = shared(16);
    run(KERNEL(module_from(spirv("folded.spv")), "folded", ARG(out)), 1);
    EQUAL(_mm_getcsr(), mode);
    CHECK(out[0] == 0x3eaaaaab && out[1] == 0x2aaaab && out[2] == 0x7f800000);
}
