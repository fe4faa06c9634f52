/* What the checks find, and what they must not. Each case reads its own report. */
#include "findings.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

static ze_module_handle_t checked(void) { return module_from(spirv("checked.spv")); }

CASE(a_race_is_found_however_lucky_the_timing) {
    begin();
    char *memory = on_host(200);
    write_to(immediate(), memory, 101, NULL, NULL);
    while (!((volatile char *)memory)[100]) usleep(100);
    write_to(synchronous(), memory + 100, 100, NULL, NULL);
    OK(zeDeviceSynchronize(device));
    FOUND("race", "1 bytes at offset 100");
}

CASE(one_list_needs_a_barrier_unless_it_is_in_order, "HOW=nothing", "HOW=barrier", "HOW=order", "HOW=wait") {
    begin();
    char *memory = on_device(64);
    ze_command_list_handle_t list = is_set("HOW", "order") ? in_order() : immediate();
    ze_event_handle_t done = new_event();
    write_to(list, memory, 64, done, NULL);
    if (is_set("HOW", "barrier")) OK(zeCommandListAppendBarrier(list, NO_EVENTS));
    if (is_set("HOW", "wait")) OK(zeCommandListAppendWaitOnEvents(list, 1, &done));
    write_to(list, memory, 64, NULL, NULL);
    OK(finish(list));
    if (is_set("HOW", "nothing")) FOUND("race", "written by a fill on card 0 tile 0 c-slice 0");
    else QUIET();
}

CASE(order_passes_through_events_and_the_host) {
    begin();
    char *memory = on_device(64);
    ze_event_handle_t first = new_event(), second = new_event(), third = new_event(), gate = new_event();
    ze_command_list_handle_t last = immediate();
    write_to(last, memory, 64, NULL, gate);
    write_to(immediate(), memory, 64, first, NULL);
    OK(zeCommandListAppendBarrier(immediate(), second, 1, &first));
    write_to(immediate(), memory, 64, third, second);
    while (zeEventQueryStatus(third)) usleep(100);
    write_to(synchronous(), memory, 64, NULL, NULL);
    OK(zeEventHostSignal(gate));
    OK(finish(last));
    OK(zeMemFree(context, memory));
    QUIET();
}

CASE(a_fence_covers_only_its_own_submission) {
    begin();
    char *memory = on_host(32);
    ze_command_queue_handle_t queue = new_queue();
    ze_fence_handle_t fence;
    OK(zeFenceCreate(queue, &(ze_fence_desc_t){TAG(FENCE_DESC)}, &fence));
    for (int i = 0; i < 2; i++) {
        ze_command_list_handle_t list = regular();
        write_to(list, memory + 16 * i, 16, NULL, NULL);
        OK(zeCommandListClose(list));
        OK(zeCommandQueueExecuteCommandLists(queue, 1, &list, i ? NULL : fence));
    }
    while (!((volatile char *)memory)[31]) usleep(100);
    OK(zeFenceHostSynchronize(fence, FOREVER));
    write_to(synchronous(), memory, 32, NULL, NULL);
    OK(zeDeviceSynchronize(device));
    FOUND("race", "16 bytes at offset 16");
}

CASE(kernels_race_only_on_the_same_bytes, "with=checked.cl PHASE=1", "with=checked.cl PHASE=0") {
    begin();
    int *data = on_device(8 * 256);
    OK(launch(immediate(), KERNEL(checked(), "stripe", ARG(data), ARG(0)), 256));
    OK(launch(immediate(), KERNEL(checked(), "stripe", ARG(data), ARG(atoi(getenv("PHASE")))), 256));
    OK(zeDeviceSynchronize(device));
    if (is_set("PHASE", "0")) FOUND("race", "kernel stripe");
    else QUIET();
}

CASE(atomics_and_spin_flags_are_not_races, "with=checked.cl") {
    begin();
    int *total = shared(4), *data = on_host(4), *flag = shared(4), *other = on_host(4), *gate = on_host(4);
    for (int i = 0; i < 2; i++) OK(launch(immediate(), KERNEL(checked(), "count", ARG(total)), 64));
    OK(launch(immediate(), KERNEL(checked(), "consume", ARG(data), ARG(flag)), 1));
    OK(launch(immediate(), KERNEL(checked(), "produce", ARG(data), ARG(flag)), 1));
    ze_command_list_handle_t reader = in_order(), writer = in_order();
    OK(launch(reader, BUILTIN("wait_u32", ARG(gate), ARG((uint32_t)'x')), 1));
    write_to(reader, (char *)other, 4, NULL, NULL);
    write_to(writer, (char *)other, 4, NULL, NULL);
    write_to(writer, (char *)gate, 1, NULL, NULL);
    OK(zeDeviceSynchronize(device));
    CHECK(*total == 128 && *data == 8);
    QUIET();
}

CASE(a_kernel_goes_on_after_a_small_overrun_and_repeats_are_folded, "with=checked.cl") {
    begin();
    run(KERNEL(checked(), "stripe", ARG(on_device(99)), ARG(0)), 16);
    FOUND("out-of-bounds", "work-item [12, 0, 0] wrote 4 bytes, at offset 96 of an allocation of 99 bytes");
    OK(zeDeviceGetStatus(device));
}

CASE(local_memory_is_checked_to_the_byte, "with=checked.cl") {
    begin();
    ze_kernel_handle_t kernel = KERNEL(checked(), "overrun", ARG(on_device(4)));
    OK(zeKernelSetArgumentValue(kernel, 1, 64, NULL));
    launch(synchronous(), kernel, 16);
    FOUND("out-of-bounds", "at offset 64 of a local variable of 64 bytes");
}

CASE(freed_memory_is_known, "BY=copy", "BY=kernel", "BY=free") {
    begin();
    char *memory = on_device(64);
    OK(zeMemFree(context, memory));
    for (int i = 0; i < 200; i++) OK(zeMemFree(context, on_device(64)));
    if (is_set("BY", "copy")) GIVES(INVALID_ARGUMENT, zeCommandListAppendMemoryCopy(immediate(), on_host(1), memory, 1, NO_EVENTS));
    if (is_set("BY", "kernel")) GIVES(DEVICE_LOST, launch(synchronous(), BUILTIN("fill_u32", ARG(1u), ARG(memory), ARG(1ul)), 1));
    if (is_set("BY", "free")) GIVES(INVALID_ARGUMENT, zeMemFree(context, memory));
    FOUND("use-after-free", "case_freed_memory_is_known");
}

CASE(what_work_uses_cannot_be_ended, "IT=memory", "IT=event", "IT=list", "IT=queue", "IT=module", "IT=fence") {
    begin();
    char *memory = on_device(4);
    ze_command_queue_handle_t queue = new_queue();
    ze_command_list_handle_t list = regular();
    ze_module_handle_t module = builtins();
    ze_event_handle_t gate = hold(list);
    OK(launch(list, KERNEL(module, "fill_u32", ARG(1u), ARG(memory), ARG(1ul)), 1));
    OK(zeCommandListClose(list));
    ze_fence_handle_t fence;
    OK(zeFenceCreate(queue, &(ze_fence_desc_t){TAG(FENCE_DESC)}, &fence));
    OK(zeCommandQueueExecuteCommandLists(queue, 1, &list, fence));
    if (is_set("IT", "fence")) OK(zeFenceDestroy(fence));
    if (is_set("IT", "memory")) OK(zeMemFree(context, memory));
    if (is_set("IT", "event")) OK(zeEventDestroy(gate));
    if (is_set("IT", "list")) OK(zeCommandListReset(list));
    if (is_set("IT", "queue")) OK(zeCommandQueueDestroy(queue));
    if (is_set("IT", "module")) OK(zeModuleDestroy(module));
    FOUND("in-use", getenv("IT"));
}

CASE(what_work_uses_cannot_be_unmapped) {
    begin();
    void *at;
    ze_physical_mem_handle_t memory;
    OK(zeVirtualMemReserve(context, NULL, 2 * MIB, &at));
    OK(zePhysicalMemCreate(context, device, &(ze_physical_mem_desc_t){TAG(PHYSICAL_MEM_DESC), .size = 2 * MIB}, &memory));
    OK(zeVirtualMemMap(context, at, 2 * MIB, memory, 0, ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE));
    ze_command_list_handle_t list = in_order();
    hold(list);
    write_to(list, at, 64, NULL, NULL);
    OK(zeVirtualMemUnmap(context, at, 2 * MIB));
    FOUND("in-use", "unmapped");
}

CASE(a_wait_that_loses_the_device_is_a_wait, "ZEMOCK_FAULT=call=zeCommandListHostSynchronize,result=DEVICE_LOST") {
    begin();
    char *memory = on_device(64), *seen = on_host(64);
    ze_command_list_handle_t list = in_order();
    write_to(list, memory, 64, NULL, NULL);
    write_to(list, seen, 64, NULL, NULL);
    while (!*(volatile char *)seen) usleep(100);
    GIVES(DEVICE_LOST, finish(list));
    OK(zeMemFree(context, memory));
    QUIET();
}

CASE(the_host_may_spin_on_a_flag, "BY=fill", "BY=copy", "BY=timestamp") {
    begin();
    char *memory = on_device(64);
    uint64_t *flag = on_host(8);
    ze_command_list_handle_t list = in_order();
    write_to(list, memory, 64, NULL, NULL);
    if (is_set("BY", "fill")) write_to(list, (char *)flag, 4, NULL, NULL);
    if (is_set("BY", "copy")) OK(zeCommandListAppendMemoryCopy(list, flag, memory, 8, NO_EVENTS));
    if (is_set("BY", "timestamp")) OK(zeCommandListAppendWriteGlobalTimestamp(list, flag, NO_EVENTS));
    while (!*(volatile uint64_t *)flag) usleep(100);
    write_to(synchronous(), memory, 64, NULL, NULL);
    QUIET();
}

CASE(another_cards_memory_needs_peer_access, "BY=copy", "BY=kernel") {
    write_topology("count = 2\npeers = 'none'");
    begin();
    char *memory = on_device(64);
    device = devices[2];
    if (is_set("BY", "copy")) GIVES(INVALID_ARGUMENT, zeCommandListAppendMemoryCopy(immediate(), on_host(1), memory, 1, NO_EVENTS));
    else GIVES(DEVICE_LOST, launch(synchronous(), BUILTIN("fill_u32", ARG(1u), ARG(memory), ARG(1ul)), 1));
    FOUND("peer-access", "peer access");
}

CASE(fresh_device_memory_is_not_zero) {
    begin();
    char seen;
    copy(&seen, (char *)on_device(MIB) + MIB - 1, 1);
    EQUAL(seen, 0x7f);
}

CASE(findings_can_be_suppressed, "ZEMOCK_SUPPRESS=race;stale-handle:zeEventHost*") {
    begin();
    GIVES(INVALID_NULL_HANDLE, zeEventHostSignal((ze_event_handle_t)context));
    GIVES(INVALID_NULL_HANDLE, zeEventQueryStatus((ze_event_handle_t)context));
    FOUND("stale-handle", "zeEventQueryStatus");
}

/* The calls of SYCL's second adapter for a barrier: the last waits should go to the other lists. */
static void broken_barrier(ze_command_list_handle_t lists[4]) {
    ze_event_handle_t events[4];
    for (int i = 0; i < 4; i++) {
        OK(zeEventCounterBasedCreate(context, device, &(counter_event_desc){TAG(EVENT_COUNTER_BASED_DESC)}, events + i));
        OK(zeCommandListAppendSignalEvent(lists[i], events[i]));
    }
    for (int i = 0; i < 4; i++) OK(zeCommandListAppendWaitOnEvents(lists[0], 4, events));
}

CASE(a_broken_barrier_excuses_only_the_races_across_it, "RACE=across", "RACE=before", "RACE=after", "RACE=elsewhere") {
    begin();
    char *memory = on_device(64);
    ze_command_list_handle_t lists[] = {in_order(), in_order(), in_order(), in_order()};
    /* So that the race is seen before the barrier is passed. */
    ze_event_handle_t gate = hold(lists[3]);
    if (is_set("RACE", "after")) broken_barrier(lists);
    write_to(is_set("RACE", "elsewhere") ? in_order() : lists[1], memory, 64, NULL, NULL);
    if (is_set("RACE", "across") || is_set("RACE", "elsewhere")) broken_barrier(lists);
    write_to(lists[2], memory, 64, NULL, NULL);
    if (is_set("RACE", "before")) broken_barrier(lists);
    OK(finish(lists[2]));
    OK(zeEventHostSignal(gate));
    OK(zeDeviceSynchronize(device));
    FOUND("race", is_set("RACE", "across") ? "\"warning\"" : "\"error\"");
}

CASE(a_kernel_is_not_excused_by_its_name, "with=checked.cl") {
    begin();
    run(KERNEL(checked(), "sgemm_kernel", ARG(on_device(4))), 1);
    FOUND("out-of-bounds", "read 4 bytes");
}

CASE(onemkl_may_read_ahead_but_no_further, "with=checked.cl with=libmkl_like.c THEN=further", "with=checked.cl with=libmkl_like.c THEN=ours") {
    begin();
    ze_result_t (*create_module)() = dlsym(dlopen("libmkl_like.so", RTLD_NOW), "create_module");
    ze_module_desc_t desc = spirv("checked.spv");
    ze_module_handle_t module;
    OK(create_module(zeModuleCreate, context, device, &desc, &module));
    int *data = memset(shared(16), 0, 16);
    run(KERNEL(module, "read_ahead", ARG(memset(shared(4), 0, 4)), ARG(data), ARG(4)), 1);
    QUIET();
    if (is_set("THEN", "further")) run(KERNEL(module, "sgemm_kernel", ARG(on_device(4))), 1);
    else run(KERNEL(checked(), "read_ahead", ARG(memset(shared(4), 0, 4)), ARG(data), ARG(4)), 1);
    FOUND("out-of-bounds", "read 4 bytes");
}

static sigjmp_buf escape;
static void own_handler(int signal) { siglongjmp(escape, signal); }

CASE(the_programs_own_handler_still_runs) {
    not_under_valgrind("it reports the wrong access");
    signal(SIGSEGV, own_handler);
    begin();
    volatile char *guard = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *memory = on_device(64);
    if (!sigsetjmp(escape, 1)) CHECK(*guard & 0);
    QUIET();
    if (!sigsetjmp(escape, 1)) memory[5] = 1, CHECK(0);
    FOUND("host-access", "the host wrote device memory, at offset 5");
}

CASE(without_the_checks_there_is_no_handler) {
    start();
    on_device(1);
    CHECK(signal(SIGSEGV, SIG_DFL) == SIG_DFL);
}

static void *wait_for_ever(void *event) { return zeEventHostSynchronize(event, FOREVER), NULL; }

CASE(a_wait_that_nothing_can_end_ends_the_process) {
    prepare();
    int status;
    if (fork() == 0) {
        pthread_t waiter;
        alarm(120);
        start();
        pthread_create(&waiter, NULL, wait_for_ever, new_event());
        pthread_join(waiter, NULL);
    }
    CHECK(wait(&status) > 0 && WEXITSTATUS(status) == 66);
    FOUND("deadlock", "which no submitted command signals");
}

CASE(a_wait_that_a_sleeping_thread_will_end_is_no_deadlock) {
    begin();
    pthread_t waiter;
    ze_event_handle_t event = new_event();
    pthread_create(&waiter, NULL, wait_for_ever, event);
    usleep(900000);
    OK(zeEventHostSignal(event));
    pthread_join(waiter, NULL);
    QUIET();
}

CASE(leaks_are_warnings_at_the_very_end) {
    prepare();
    if (fork() == 0) {
        start();
        for (int i = 0; i < 3; i++) on_device(KIB);
        OK(zeContextDestroy(context));
        exit(0);
    }
    wait(NULL);
    FOUND("leak", "3 allocations of 3.0 KiB");
    CHECK(mentions("\"warning\""));
}

/* Which of eight fills of one byte came last. */
static char last_of_eight(ze_command_list_handle_t list) {
    char *memory = on_host(1);
    ze_event_handle_t gate = hold(list);
    for (char i = 0; i < 8; i++) OK(zeCommandListAppendMemoryFill(list, memory, &i, 1, 1, NO_EVENTS));
    OK(zeEventHostSignal(gate));
    OK(finish(list));
    return *memory;
}

CASE(a_shuffle_reorders_only_what_it_may, "ZEMOCK_SHUFFLE=1") {
    start();
    unsigned lasts = 0;
    for (int i = 0; i < 6; i++) lasts |= 1 << last_of_eight(immediate());
    CHECK(__builtin_popcount(lasts) > 2);
    for (int i = 0; i < 3; i++) EQUAL(last_of_eight(in_order()), 7);
}

CASE(the_log_decodes_arguments, "ZEMOCK_LOG=zeKernel*") {
    start();
    ze_module_handle_t module = builtins();
    ze_kernel_handle_t kernel;
    uint32_t x, y, z;
    OK(create_kernel(module, "noop", &kernel));
    says("zeKernelCreate(hModule=%p, desc=[{pNext=0x0, flags=0, pKernelName=\"noop\"}], phKernel=[%p]) = ZE_RESULT_SUCCESS", (void *)module, (void *)kernel);
    OK(zeKernelSuggestGroupSize(kernel, 8, 1, 1, &x, &y, &z));
    says("globalSizeX=8,*groupSizeX=[8]");
    FAILS(INVALID_NULL_HANDLE, "is null", zeKernelSetGroupSize(NULL, 1, 1, 1));
    says("hKernel=0x0*= ZE_RESULT_ERROR_INVALID_NULL_HANDLE");
}
