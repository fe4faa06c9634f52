/* What the checks find between commands, in what they can reach, and in the host's accesses. */
#include "findings.h"

#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/uio.h>

/* Each mistake has a correct twin. */
#define IS_WRONG is_set("IT", "wrong")
#define IF_WRONG(kind, text) (IS_WRONG ? FOUND(kind, text) : QUIET())
#define OURS(name, ...) KERNEL(module_from(spirv("commands.spv")), name, __VA_ARGS__)
#define STRUCT(value) ((argument){sizeof(value), &(value)})

typedef struct {
    long size;
    int *data;
} span;

static int *device_zeros(size_t size) {
    int *memory = on_device(size);
    OK(zeCommandListAppendMemoryFill(synchronous(), memory, "", 1, size, NO_EVENTS));
    return memory;
}

static int *shared_zeros(size_t size) { return memset(shared(size), 0, size); }

static int *host_zeros(size_t size) { return memset(on_host(size), 0, size); }

static int on_card(const int *word) {
    int value;
    copy(&value, word, sizeof value);
    return value;
}

/* Returns a new list, which runs the kernel. */
static ze_command_list_handle_t start_kernel(ze_kernel_handle_t kernel, uint32_t items) {
    ze_command_list_handle_t list = in_order();
    OK(launch(list, kernel, items));
    return list;
}

/* Returns once the commands of a list are over, in a way that the checks do not take for a wait. */
static void let_run(ze_command_list_handle_t list) {
    volatile char *sign = (char *)host_zeros(64);
    write_to(list, (char *)sign, 64, NULL, NULL);
    while (!sign[63]) usleep(100);
}

static void begin_to_watch(void) {
    not_under_valgrind("the host's accesses are not watched under it");
    begin();
}

CASE(a_race_between_commands_names_a_work_item_of_each, "with=commands.cl") {
    begin();
    int *data = device_zeros(512);
    ze_command_list_handle_t first = start_kernel(OURS("number", ARG(data)), 64);
    OK(finish(start_kernel(OURS("number", ARG(data + 60)), 64)));
    OK(finish(first));
    FOUND("race", "written by work-item [60, 0, 0] of kernel number");
    FOUND("race", "written by work-item [0, 0, 0] of kernel number");
}

CASE(a_counter_orders_nothing_else, "with=commands.cl IT=wrong TICKETS=first", "with=commands.cl IT=wrong TICKETS=second", "with=commands.cl") {
    begin();
    int *data = device_zeros(256), *tickets = shared_zeros(4);
    ze_kernel_handle_t kernels[] = {OURS("draw", ARG(data), ARG(tickets)), OURS("number", ARG(data))};
    int first = is_set("TICKETS", "second");
    ze_command_list_handle_t list = start_kernel(kernels[first], 64);
    IS_WRONG ? let_run(list) : OK(finish(list));
    run(kernels[!first], 64);
    IF_WRONG("race", "kernel draw");
}

CASE(kernels_hand_over_through_flags, "with=commands.cl BY=fill", "with=commands.cl BY=store", "with=commands.cl BY=host") {
    begin();
    int *data = device_zeros(4), *first = is_set("BY", "host") ? host_zeros(4) : device_zeros(4);
    int *second = device_zeros(4), *third = shared_zeros(4), *last = host_zeros(4);
    start_kernel(OURS("relay", ARG(data), ARG(third), ARG(last)), 1);
    start_kernel(OURS("relay", ARG(data), ARG(second), ARG(third)), 1);
    start_kernel(OURS("relay", ARG(data), ARG(first), ARG(second)), 1);
    ze_command_list_handle_t list = start_kernel(OURS("number", ARG(data)), 1);
    if (is_set("BY", "fill")) write_to(list, (char *)first, 4, NULL, NULL);
    if (is_set("BY", "store")) OK(launch(list, OURS("set", ARG(first)), 1));
    if (is_set("BY", "host")) OK(finish(list)), *(volatile int *)first = 1;
    while (!*(volatile int *)last) usleep(100);
    EQUAL(on_card(data), 4);
    OK(zeDeviceSynchronize(device));
    QUIET();
}

CASE(the_host_may_fetch_a_flag_with_copies, "with=commands.cl") {
    begin();
    int *data = device_zeros(4), *done = device_zeros(4), *go = host_zeros(4);
    *go = 1;
    start_kernel(OURS("relay", ARG(data), ARG(go), ARG(done)), 1);
    while (!on_card(done)) usleep(100);
    EQUAL(on_card(data), 1);
    OK(zeDeviceSynchronize(device));
    QUIET();
}

CASE(the_host_waits_before_it_reads, "with=commands.cl IT=wrong KERNEL=over", "with=commands.cl IT=wrong KERNEL=late", "with=commands.cl KERNEL=over") {
    begin_to_watch();
    volatile int *data = shared_zeros(MIB);
    ze_command_list_handle_t list = in_order();
    if (is_set("KERNEL", "late")) OK(launch(list, BUILTIN("sleep", ARG(100000000ul)), 1));
    span whole = {1, (int *)data + 5000};
    ze_kernel_handle_t kernel = OURS("number_span", STRUCT(whole));
    OK(zeKernelSetIndirectAccess(kernel, ZE_KERNEL_INDIRECT_ACCESS_FLAG_SHARED));
    OK(launch(list, kernel, 64));
    if (is_set("KERNEL", "over")) IS_WRONG ? let_run(list) : OK(finish(list));
    int sum = 0;
    for (int i = 4990; i < 5100; i++) sum += data[i];
    OK(zeDeviceSynchronize(device));
    CHECK(is_set("KERNEL", "late") || sum == 64 * 65 / 2);
    IF_WRONG("race", "the host read shared memory, at offset 20000 ");
    if (IS_WRONG) CHECK(mentions("case_the_host_waits_before_it_reads"));
}

CASE(a_table_of_pointers_is_followed, "with=commands.cl IT=wrong", "with=commands.cl") {
    begin_to_watch();
    int *row = shared_zeros(512), **rows = on_device(8);
    copy(rows, &row, 8);
    ze_kernel_handle_t kernel = OURS("number_row", ARG(rows));
    OK(zeKernelSetIndirectAccess(kernel, ZE_KERNEL_INDIRECT_ACCESS_FLAG_SHARED));
    ze_command_list_handle_t list = start_kernel(BUILTIN("sleep", ARG(100000000ul)), 1);
    OK(launch(list, kernel, 64));
    row[64 - IS_WRONG] = 2;
    OK(finish(list));
    IF_WRONG("race", "at offset 252 ");
}

CASE(the_host_may_read_an_input_but_not_refill_it, "with=commands.cl IT=wrong", "with=commands.cl") {
    begin_to_watch();
    volatile int *terms = shared_zeros(256);
    let_run(start_kernel(OURS("add", ARG(device_zeros(256)), ARG(terms)), 32));
    for (int i = 0; i < 64; i++) EQUAL(terms[i], 0);
    for (int i = 63; i >= 32 - IS_WRONG; i--) terms[i] = 1;
    IF_WRONG("race", "the host wrote shared memory, at offset 124 ");
    IF_WRONG("race", "read by work-item [31, 0, 0] of kernel add");
}

CASE(a_total_is_no_flag_where_memory_migrates, "with=commands.cl IT=wrong", "with=commands.cl on=all-features", "with=commands.cl on=iris-xe") {
    begin_to_watch();
    volatile int *total = shared_zeros(4);
    let_run(start_kernel(OURS("count", ARG(total)), 64));
    EQUAL(*total, 64);
    IF_WRONG("race", "written by kernel count");
}

CASE(the_host_may_fill_memory_for_a_command_that_it_holds_back, "with=commands.cl") {
    begin_to_watch();
    int *sums = shared_zeros(256);
    ze_command_list_handle_t list = in_order();
    ze_event_handle_t gate = hold(list);
    OK(launch(list, OURS("add", ARG(sums), ARG(sums)), 64));
    for (int i = 0; i < 64; i++) sums[i] = i;
    OK(zeEventHostSignal(gate));
    OK(finish(list));
    EQUAL(sums[63], 126);
    QUIET();
}

CASE(the_host_keeps_off_under_a_kernel, "with=commands.cl IT=wrong", "with=commands.cl on=all-features") {
    begin_to_watch();
    volatile int *data = shared_zeros(8), *asked = host_zeros(4), *answered = host_zeros(4);
    ze_command_list_handle_t list = start_kernel(OURS("ask_the_host", ARG(data), ARG(asked), ARG(answered)), 1);
    while (!*asked) usleep(100);
    EQUAL(data[1], 0);
    *answered = 1;
    OK(finish(list));
    EQUAL(*data, 2);
    IF_WRONG("host-access", "under kernel ask_the_host");
}

CASE(the_host_may_read_once_a_kernel_says_so, "with=commands.cl") {
    begin_to_watch();
    volatile int *data = shared_zeros(4), *flags = host_zeros(8);
    ze_kernel_handle_t kernel = OURS("relay", ARG(data), ARG(flags), ARG(flags + 1));
    for (int round = 1; round <= 50; round++) {
        flags[0] = flags[1] = 0;
        start_kernel(kernel, 1);
        flags[0] = 1;
        while (!flags[1]) usleep(1);
        EQUAL(*data, round);
    }
    QUIET();
}

/* The half of a page that a kernel leaves alone, while the host has not waited for the other half. */
static volatile int *spare;

static void share_a_page(void) {
    begin_to_watch();
    int *page = shared_zeros(4096);
    spare = page + 512;
    let_run(start_kernel(OURS("number", ARG(page)), 512));
}

static void the_page_is_still_watched(void) {
    QUIET();
    EQUAL(spare[-1], 512);
    FOUND("race", "at offset 2044 ");
}

CASE(system_calls_take_watched_memory, "with=commands.cl") {
    share_a_page();
    char *bytes = (char *)spare;
    int file = open("file", O_CREAT | O_RDWR, 0600);
    strcpy(bytes, "abcd");
    EQUAL(write(file, bytes, 2), 2);
    EQUAL(writev(file, &(struct iovec){bytes + 2, 2}, 1), 2);
    EQUAL(pread(file, bytes + 4, 4, 0), 4);
    FILE *stream = fopen("file", "r");
    setvbuf(stream, NULL, _IONBF, 0);
    EQUAL(fread(bytes + 8, 1, 4, stream), 4);
    CHECK(!strcmp(bytes, "abcdabcdabcd"));
    the_page_is_still_watched();
}

static void count_up(void) {
    for (int i = 0; i < 100; i++) __sync_fetch_and_add(spare, 1);
}

static void *count_up_in_thread(void *unused) { return count_up(), unused; }

CASE(threads_and_children_use_watched_memory, "with=commands.cl") {
    share_a_page();
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) pthread_create(threads + i, NULL, count_up_in_thread, NULL);
    in_child(count_up);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    EQUAL(*spare, 500);
    the_page_is_still_watched();
}

CASE(a_thread_that_blocks_all_signals_uses_shared_memory, "with=commands.cl") {
    share_a_page();
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    count_up();
    EQUAL(*spare, 100);
    QUIET();
}

static sigjmp_buf escape;
static void own_handler(int signal) { siglongjmp(escape, signal); }

CASE(a_later_handler_gets_only_its_own_signals, "with=commands.cl") {
    share_a_page();
    volatile char *guard = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    signal(SIGSEGV, own_handler), signal(SIGTRAP, own_handler);
    if (sigsetjmp(escape, 1)) CHECK(0);
    count_up();
    if (!sigsetjmp(escape, 1)) *guard = 1, CHECK(0);
    if (!sigsetjmp(escape, 1)) raise(SIGTRAP), CHECK(0);
    the_page_is_still_watched();
}

CASE(a_long_loop_beside_a_command_is_not_stepped_through, "with=commands.cl") {
    begin_to_watch();
    volatile int *data = shared(128 * MIB);
    ze_command_list_handle_t list = in_order();
    ze_event_handle_t gate = hold(list);
    OK(launch(list, OURS("number", ARG(data)), 64));
    for (size_t i = 64; i < 32 * MIB; i++) data[i] = 1;
    OK(zeEventHostSignal(gate));
    let_run(list);
    for (size_t i = 1024; i < 32 * MIB; i++) data[i] = 2;
    QUIET();
    EQUAL(data[63], 64);
    FOUND("race", "at offset 252 ");
}

CASE(memory_belongs_to_its_context, "with=commands.cl IT=wrong BY=kernel", "with=commands.cl IT=wrong BY=copy", "with=commands.cl BY=copy") {
    begin();
    int *data = IS_WRONG ? device_zeros(256) : host_zeros(256);
    use_driver(driver);
    if (is_set("BY", "kernel")) run(OURS("number", ARG(data)), 64);
    else EQUAL(on_card(data), 0);
    IF_WRONG("peer-access", "memory of another context");
}

CASE(a_library_may_have_a_context_of_its_own, "with=commands.cl with=own_context.c") {
    begin();
    int *data = device_zeros(256);
    void (*create_context)() = dlsym(dlopen("own_context.so", RTLD_NOW), "create_context");
    create_context(zeContextCreate, driver, &context);
    run(OURS("number", ARG(data)), 64);
    EQUAL(on_card(data + 63), 64);
    QUIET();
}

CASE(a_pointer_in_a_structure_is_not_made_resident, "with=commands.cl IT=wrong", "with=commands.cl BY=flag", "with=commands.cl BY=call",
     "with=commands.cl IT=wrong BY=call THEN=evict", "with=commands.cl on=arc-b580") {
    begin();
    span whole = {1, device_zeros(256)};
    ze_kernel_handle_t kernel = OURS("number_span", STRUCT(whole));
    if (is_set("BY", "flag")) OK(zeKernelSetIndirectAccess(kernel, ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE));
    if (is_set("BY", "call")) OK(zeContextMakeMemoryResident(context, device, whole.data, 4));
    if (is_set("THEN", "evict")) OK(zeContextEvictMemory(context, device, whole.data, 4));
    run(kernel, 64);
    EQUAL(on_card(whole.data + 63), 64);
    IF_WRONG("not-resident", is_set("THEN", "evict") ? "has been evicted" : "indirect access flag DEVICE");
}

CASE(each_kind_of_memory_has_its_own_flag, "with=commands.cl IT=wrong", "with=commands.cl") {
    begin();
    int **rows = on_host(8);
    *rows = shared_zeros(256);
    ze_kernel_handle_t kernel = OURS("number_row", ARG(rows));
    OK(zeKernelSetIndirectAccess(kernel, IS_WRONG ? ZE_KERNEL_INDIRECT_ACCESS_FLAG_HOST | ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE
                                                  : ZE_KERNEL_INDIRECT_ACCESS_FLAG_SHARED));
    run(kernel, 64);
    IF_WRONG("not-resident", "indirect access flag SHARED");
    IF_WRONG("not-resident", "work-item [0, 0, 0] of kernel number_row wrote");
}

CASE(memory_is_not_evicted_under_queued_work, "with=commands.cl IT=wrong AS=argument", "with=commands.cl IT=wrong", "with=commands.cl") {
    begin();
    span whole = {1, device_zeros(256)};
    OK(zeContextMakeMemoryResident(context, device, whole.data, 256));
    ze_command_list_handle_t list = in_order();
    ze_event_handle_t gate = hold(list);
    OK(launch(list, is_set("AS", "argument") ? OURS("number", ARG(whole.data)) : OURS("number_span", STRUCT(whole)), 64));
    if (IS_WRONG) OK(zeContextEvictMemory(context, device, whole.data, 256));
    OK(zeEventHostSignal(gate));
    OK(finish(list));
    OK(zeContextEvictMemory(context, device, whole.data, 256));
    IF_WRONG("in-use", "evicted");
}

CASE(an_event_is_not_reset_under_a_waiter, "BY=host", "BY=command") {
    begin();
    ze_event_handle_t event = new_event();
    OK(zeEventHostSignal(event));
    ze_command_list_handle_t list = immediate();
    hold(list);
    OK(zeCommandListAppendWaitOnEvents(list, 1, &event));
    OK(is_set("BY", "host") ? zeEventHostReset(event) : zeCommandListAppendEventReset(synchronous(), event));
    FOUND("in-use", "is reset, though a wait may have yet to see its signal");
}

CASE(a_waiter_may_have_passed_by_luck, "IT=wrong", "IT=right") {
    begin();
    ze_command_list_handle_t list = immediate();
    ze_event_handle_t event = hold(list);
    OK(zeEventHostSignal(event));
    IS_WRONG ? let_run(list) : OK(finish(list));
    OK(zeEventHostReset(event));
    IF_WRONG("in-use", "is reset");
}

CASE(a_waiter_may_be_meant_for_the_next_signal, "IT=wrong", "IT=right") {
    prepare();
    if (fork() == 0) {
        start();
        ze_command_list_handle_t list = immediate();
        ze_event_handle_t event = hold(list), passed = new_event();
        OK(zeCommandListAppendSignalEvent(list, passed));
        ze_event_handle_t gate = hold(list);
        OK(zeCommandListAppendWaitOnEvents(list, 1, &event));
        OK(zeEventHostSignal(event));
        OK(zeEventHostSynchronize(passed, FOREVER));
        OK(zeEventHostReset(event));
        OK(zeEventHostSignal(gate));
        if (!IS_WRONG) OK(zeEventHostSignal(event));
        OK(finish(list));
        _exit(0);
    }
    int status;
    CHECK(wait(&status) > 0 && WEXITSTATUS(status) == (IS_WRONG ? 66 : 0));
    EQUAL(mentions("\"in-use\""), IS_WRONG);
}

CASE(a_large_buffer_needs_its_flag, "with=commands.cl on=arc-a770 IT=wrong", "with=commands.cl on=arc-a770") {
    not_under_valgrind("it cannot map that much");
    begin();
    ze_relaxed_allocation_limits_exp_desc_t relaxed = {TAG(RELAXED_ALLOCATION_LIMITS_EXP_DESC), .flags = 1};
    void *bytes;
    OK(zeMemAllocDevice(context, &(ze_device_mem_alloc_desc_t){TAG(DEVICE_MEM_ALLOC_DESC), &relaxed}, 5 * GIB, 0, device, &bytes));
    ze_module_handle_t module = built_with("commands.spv", IS_WRONG ? "" : "-ze-opt-greater-than-4GB-buffer-required");
    EQUAL(launch(synchronous(), KERNEL(module, "mark", ARG(bytes), ARG(4 * GIB)), 1), IS_WRONG ? ZE_RESULT_ERROR_DEVICE_LOST : 0);
    IF_WRONG("large-buffer", "work-item [0, 0, 0] wrote 1 bytes, at offset 4294967296");
}
