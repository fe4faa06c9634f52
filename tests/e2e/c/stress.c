/* Long, crowded and abrupt use. ZEMOCK_TEST_SEED and ZEMOCK_TEST_LENGTH vary it. */
#include "model.h"

#include <malloc.h>
#include <pthread.h>
#include <signal.h>

/* The model's mistakes are printed, in no fixed order. */
static void divert_messages(void) { CHECK(freopen("messages", "a", stderr)); }

static unsigned lines_with(const char *path, const char *part) {
    FILE *file = fopen(path, "r");
    CHECK(file);
    unsigned count = 0;
    for (char line[4096]; fgets(line, sizeof line, file);) count += strstr(line, part) != NULL;
    fclose(file);
    return count;
}

/* The checks have found the mistakes that the model makes, and no others. */
static void review_messages(void) {
    const char *expected[] = {"error[stale-handle]", "error[out-of-bounds]", "error[use-after-free]", "error[peer-access]"};
    unsigned found = 0;
    for (size_t i = 0; i < COUNT(expected); i++) found += lines_with("messages", expected[i]);
    EQUAL(found > 0, getenv("ZEMOCK_CHECK") != NULL);
    if (lines_with("messages", "error[") + lines_with("messages", "warning[") == found && !lines_with("messages", "panicked")) return;
    CHECK(!system("cat messages"));
    CHECK(!"only expected messages");
}

static void check_that_no_memory_is_counted(void) {
    for (uint32_t tile = 0; tile < TILES; tile++) EQUAL(free_memory(devices[tile]), properties_of(devices[tile]).maxMemAllocSize);
}

static void play_alone(void) {
    start();
    uint64_t before = free_memory(device);
    play(&(model){.large_blocks = 8, .is_alone = 1}, scaled(getenv("ZEMOCK_SHUFFLE") ? 1000 : 10000));
    EQUAL(free_memory(device), before);
    OK(zeContextDestroy(context));
    exit(0); /* which looks for leaks */
}

CASE(random_calls_match_the_model, "", "ZEMOCK_CHECK=1", "ZEMOCK_SHUFFLE=1") {
    write_topology("memory = '64 MiB'\nproperties = { totalSize = '3 MiB', maxMemAllocSize = '3 MiB' }");
    divert_messages();
    alarm(0);
    EQUAL(status_of(play_alone), getenv("ZEMOCK_CHECK") ? W_EXITCODE(66, 0) : 0);
    review_messages();
}

static void *play_in_a_thread(void *player) { return play(&(model){.player = (uintptr_t)player, .large_blocks = 1}, scaled(200)), NULL; }

CASE(threads_match_their_models, "", "ZEMOCK_CHECK=1") {
    pthread_t threads[64];
    divert_messages();
    start();
    for (uintptr_t i = 0; i < COUNT(threads); i++) EQUAL(pthread_create(&threads[i], NULL, play_in_a_thread, (void *)i), 0);
    for (size_t i = 0; i < COUNT(threads); i++) EQUAL(pthread_join(threads[i], NULL), 0);
    check_that_no_memory_is_counted();
    review_messages();
}

CASE(processes_match_their_models_while_others_are_killed) {
    not_under_valgrind("it starts too slowly");
    enum { RANKS = 48 };
    char name[32];
    snprintf(name, sizeof name, "stress-%d", getpid());
    setenv("ZEMOCK_NODE", name, 1);
    divert_messages();
    pid_t ranks[RANKS];
    int go[2], joined[2], status;
    CHECK(!pipe(go) && !pipe(joined));
    for (int i = 0; i < RANKS; i++) {
        if ((ranks[i] = fork())) continue;
        close(go[1]);
        EQUAL(read(go[0], &(char){0}, 1), 0);
        alarm(120);
        start();
        on_device(MIB);
        EQUAL(write(joined[1], "", 1), 1);
        close(joined[1]);
        pid_t parent = getppid();
        do play(&(model){.player = i, .large_blocks = 1}, scaled(150));
        while (i % 3 == 0 && getppid() == parent);
        exit(0);
    }
    start();
    close(go[1]), close(joined[1]);
    /* Every third is killed, and some of them as they join. */
    srand(seed());
    for (int i = 0; i < RANKS; i += 3) {
        EQUAL(read(joined[0], &(char){0}, 1), 1);
        usleep(rand() % scaled(20000));
        kill(ranks[i], SIGKILL);
    }
    alarm(0);
    for (int i = 0; i < RANKS; i++) {
        EQUAL(waitpid(ranks[i], &status, 0), ranks[i]);
        EQUAL(status, i % 3 ? 0 : SIGKILL);
    }
    alarm(120);
    check_that_no_memory_is_counted();
    /* Both need the locks that the dead had. */
    uint32_t users = 0;
    OK(zesDeviceProcessesGetState(card(0), &users, NULL));
    EQUAL(users, 0);
    OK(zesDeviceReset(card(0), 0));
    review_messages();
}

static void *keep_calling(void *unused) {
    for (ze_command_list_handle_t list = synchronous();;) {
        void *memory = on_device(MIB);
        OK(fill(list, memory, MIB));
        OK(zeMemFree(context, memory));
    }
    return unused;
}

static void *wait_for(void *list) { return OK(finish(list)), NULL; }
static void *exit_in_a_thread(void *unused) { return exit(0), unused; }
static void exit_in_a_host_function(void *unused) { exit_in_a_thread(unused); }
static void block_for_ever(void *unused) { for ((void)unused;;) pause(); }

static void get_busy(void) {
    pthread_t thread;
    start();
    ze_command_list_handle_t held = immediate(), copying = in_order();
    hold(held);
    OK(launch(immediate(), BUILTIN("wait_u32", ARG(on_host(4)), ARG(1u)), 1));
    OK(launch(immediate(), KERNEL(module_from(spirv("launches.spv")), "relay", ARG(shared(4)), ARG(1)), 1));
    OK(zeCommandListAppendHostFunction(immediate(), block_for_ever, NULL, NULL, NO_EVENTS));
    void *large = on_host(16 * MIB);
    for (int i = 0; i < 100; i++) OK(fill(copying, large, 16 * MIB));
    EQUAL(pthread_create(&thread, NULL, wait_for, held), 0);
    for (int i = 0; i < 2; i++) EQUAL(pthread_create(&thread, NULL, keep_calling, NULL), 0);
    usleep(rand() % 5000);
}

static void exit_while_busy(void) {
    pthread_t thread;
    get_busy();
    int way = rand() % 3;
    if (way == 0) exit(0);
    if (way == 1) EQUAL(pthread_create(&thread, NULL, exit_in_a_thread, NULL), 0);
    if (way == 2) OK(zeCommandListAppendHostFunction(immediate(), exit_in_a_host_function, NULL, NULL, NO_EVENTS));
    keep_calling(NULL);
}

CASE(any_thread_may_exit_with_work_in_flight, "with=launches.cl", "with=launches.cl ZEMOCK_TRACE=trace.json ZEMOCK_REPORT=report.json",
     "with=launches.cl ZEMOCK_CHECK=1 ZEMOCK_SUPPRESS=leak") {
    for (number i = 0; i < scaled(getenv("ZEMOCK_CHECK") ? 2 : 8); i++) {
        alarm(120);
        srand(seed() * 1000 + i);
        in_child(exit_while_busy);
    }
    get_busy(); /* and return from main */
}

static void count_a_call(void *calls) { ++*(int *)calls; }

/* Makes, uses and destroys one of everything. */
static void cycle(ze_module_desc_t code) {
    use_driver(driver);
    ze_module_handle_t module = module_from(code);
    ze_command_list_handle_t list = in_order();
    int *flag = shared(4), calls = 0;
    ze_kernel_handle_t kernel = KERNEL(module, "relay", ARG(flag), ARG(0));
    OK(launch(list, kernel, 1));
    OK(zeCommandListAppendHostFunction(list, count_a_call, &calls, NULL, NO_EVENTS));

    void *memory = on_device(MIB), *opened, *range;
    ze_ipc_mem_handle_t handle;
    OK(zeMemGetIpcHandle(context, memory, &handle));
    OK(zeMemOpenIpcHandle(context, device, handle, 0, &opened));
    OK(fill(list, opened, MIB));

    ze_physical_mem_handle_t physical;
    OK(zeVirtualMemReserve(context, NULL, 64 * KIB, &range));
    OK(zePhysicalMemCreate(context, device, &(ze_physical_mem_desc_t){TAG(PHYSICAL_MEM_DESC), .size = 64 * KIB}, &physical));
    OK(zeVirtualMemMap(context, range, 64 * KIB, physical, 0, ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE));
    OK(fill(list, range, 64 * KIB));

    ze_event_pool_handle_t pool;
    ze_event_handle_t gate;
    ze_ipc_event_pool_handle_t pool_handle;
    OK(zeEventPoolCreate(context, &(ze_event_pool_desc_t){TAG(EVENT_POOL_DESC), NULL, ZE_EVENT_POOL_FLAG_IPC | ZE_EVENT_POOL_FLAG_HOST_VISIBLE, 1}, 0, NULL, &pool));
    OK(zeEventPoolGetIpcHandle(pool, &pool_handle));
    OK(zeEventCreate(pool, &(ze_event_desc_t){TAG(EVENT_DESC)}, &gate));
    OK(zeCommandListAppendWaitOnEvents(list, 1, &gate));
    OK(zeEventHostSignal(gate));
    OK(finish(list));
    CHECK(*flag == 1 && calls == 1);

    OK(zeEventDestroy(gate));
    OK(zeEventPoolDestroy(pool));
    OK(zeVirtualMemUnmap(context, range, 64 * KIB));
    OK(zePhysicalMemDestroy(context, physical));
    OK(zeVirtualMemFree(context, range, 64 * KIB));
    OK(zeMemCloseIpcHandle(context, opened));
    OK(zeMemFree(context, memory));
    OK(zeMemFree(context, flag));
    OK(zeKernelDestroy(kernel));
    OK(zeModuleDestroy(module));
    OK(zeCommandListDestroy(list));
    OK(zeContextDestroy(context));
}

CASE(a_tidy_program_leaves_not_even_a_possible_leak, "with=launches.cl VALGRIND_OPTS=--show-leak-kinds=definite,indirect,possible") {
    start();
    ze_module_desc_t code = spirv("launches.spv");
    cycle(code);
    free((void *)code.pInputModule);
    check_that_no_memory_is_counted();
}

typedef struct {
    long descriptors, mappings, threads, heap, resident;
} footprint;

static footprint measure(void) {
    footprint now = {.mappings = lines_with("/proc/self/maps", ""), .threads = thread_count(), .heap = mallinfo2().uordblks};
    DIR *descriptors = opendir("/proc/self/fd");
    while (readdir(descriptors)) now.descriptors++;
    closedir(descriptors);
    FILE *pages = fopen("/proc/self/statm", "r");
    EQUAL(fscanf(pages, "%*d %ld", &now.resident), 1);
    fclose(pages);
    now.resident *= 4096;
    return now;
}

/* Blocks in a thread's cache would count as in use. */
CASE(cycles_leave_nothing_behind, "with=launches.cl GLIBC_TUNABLES=glibc.malloc.tcache_count=0") {
    not_under_valgrind("it has its own heap and mappings");
    divert_messages();
    start();
    ze_module_desc_t code = spirv("launches.spv");
    /* Fills the quarantines of handles and of blocks, and starts the threads. */
    for (int i = 0; i < 70000; i++) use_driver(driver), OK(zeContextDestroy(context));
    for (int i = 0; i < 100; i++) cycle(code), play(&(model){.player = i, .is_alone = 1}, 40);
    footprint before = measure();
    for (number i = 0; i < scaled(200); i++) cycle(code), play(&(model){.player = i, .is_alone = 1}, 40);
    footprint after = measure();
    printf("growth: %ld descriptors, %ld mappings, %ld threads, %ld bytes of heap, %ld resident\n", after.descriptors - before.descriptors,
           after.mappings - before.mappings, after.threads - before.threads, after.heap - before.heap, after.resident - before.resident);
    /* The margins are for a pool that starts another thread, and for freed blocks that are kept warm. */
    long threads = after.threads - before.threads;
    EQUAL(after.descriptors, before.descriptors);
    CHECK(after.threads <= sysconf(_SC_NPROCESSORS_ONLN) + 16);
    CHECK(after.mappings - before.mappings <= 16 + 4 * threads);
    CHECK(after.heap - before.heap <= (long)(16 * KIB) * (1 + threads));
    CHECK(after.resident - before.resident <= (long)(4 * MIB + threads * 256 * KIB));
    check_that_no_memory_is_counted();
    review_messages();
}
