/* Memory and events shared between processes, and external memory. */
#define PORTABLE
#include "client.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>

#define zeMemPutIpcHandle LATER(zeMemPutIpcHandle, ze_context_handle_t, ze_ipc_mem_handle_t)
#define zeEventPoolPutIpcHandle LATER(zeEventPoolPutIpcHandle, ze_context_handle_t, ze_ipc_event_pool_handle_t)

/* This process's end of the connection to its peer. */
static int wire;

/* Forks before either side starts the driver. The child runs `body`. */
static pid_t peer(void (*body)(void)) {
    int ends[2];
    EQUAL(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    pid_t child = fork();
    wire = ends[!child];
    close(ends[!!child]);
    start();
    if (child) return child;
    alarm(120);
    body();
    _exit(0);
}

static void join(pid_t child) {
    int status;
    EQUAL(waitpid(child, &status, 0), child);
    EQUAL(status, 0);
}

/* Sends or receives a handle. With BY=descriptor, its first four bytes travel as a descriptor. With
 * BY=descriptor-alone, as in oneCCL, the rest is lost. */
static void pass(char *handle, int is_sender) {
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){handle, ZE_MAX_IPC_HANDLE_SIZE}, .msg_iovlen = 1};
    struct cmsghdr *rights = (struct cmsghdr *)control;
    if (!is_set("BY", "bytes")) message.msg_control = control, message.msg_controllen = sizeof control;
    *rights = (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), handle, sizeof(int));
    EQUAL(is_sender ? sendmsg(wire, &message, 0) : recvmsg(wire, &message, 0), ZE_MAX_IPC_HANDLE_SIZE);
    if (is_set("BY", "descriptor-alone") && !is_sender) memset(handle, 0, ZE_MAX_IPC_HANDLE_SIZE);
    if (message.msg_control && !is_sender) memcpy(handle, CMSG_DATA(rights), sizeof(int));
}

static void meet(void) {
    EQUAL(write(wire, "", 1), 1);
    EQUAL(read(wire, &(char){0}, 1), 1);
}

static int load(const int *from) {
    int value;
    copy(&value, from, sizeof value);
    return value;
}

static void store(int *to, int value) { copy(to, &value, sizeof value); }

static ze_ipc_mem_handle_t offer(int *memory, int value) {
    ze_ipc_mem_handle_t handle;
    store(memory, value);
    OK(zeMemGetIpcHandle(context, memory, &handle));
    return handle;
}

static int *open_next(void) {
    ze_ipc_mem_handle_t handle;
    void *memory;
    pass(handle.data, 0);
    OK(zeMemOpenIpcHandle(context, devices[1], handle, 0, &memory));
    return memory;
}

static void doubles_two_blocks(void) {
    int *remote = open_next(), *local = open_next();
    size_t size;
    OK(zeMemGetAddressRange(context, remote, NULL, &size));
    EQUAL(size, is_set("BY", "descriptor-alone") ? 64 * KIB : 1000);
    store(remote, 2 * load(remote));
    store(local, 2 * load(local));
    OK(zeMemCloseIpcHandle(context, remote));
}

CASE(both_sides_see_the_same_memory, "BY=bytes", "BY=descriptor", "BY=descriptor-alone") {
    pid_t child = peer(doubles_two_blocks);
    on_device(MIB); /* so that neither block starts its file */
    int *remote = on_device(1000), *local = on_host(1000);
    ze_ipc_mem_handle_t handles[] = {offer(remote, 21), offer(local, 4)};
    pass(handles[0].data, 1);
    pass(handles[1].data, 1);
    join(child);
    EQUAL(load(remote), 42);
    EQUAL(*local, 8);
}

#define zexMemGetIpcHandles BY_NAME(zexMemGetIpcHandles, ze_context_handle_t, void *, uint32_t *, ze_ipc_mem_handle_t *)
#define zexMemOpenIpcHandles \
    BY_NAME(zexMemOpenIpcHandles, ze_context_handle_t, ze_device_handle_t, uint32_t, ze_ipc_mem_handle_t *, uint32_t, int **)
/* The index of the last number in 4 MiB. */
#define LAST (MIB - 1)

static void swaps_the_ends_of_both_tiles(void) {
    ze_ipc_mem_handle_t handles[2];
    int *memory;
    pass(handles[0].data, 0);
    pass(handles[1].data, 0);
    OK(zexMemOpenIpcHandles(context, device, 2, handles, 0, &memory));
    int first = load(memory);
    store(memory, load(memory + LAST));
    store(memory + LAST, first);
    OK(zeMemCloseIpcHandle(context, memory));
}

CASE(a_whole_card_has_a_handle_for_each_tile, "BY=bytes", "BY=descriptor", "BY=descriptor-alone") {
    needs_mock();
    setenv("ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE", 1);
    pid_t child = peer(swaps_the_ends_of_both_tiles);
    int *memory = on_device(4 * MIB);
    store(memory, 1);
    store(memory + LAST, 2);
    ze_ipc_mem_handle_t handles[2];
    uint32_t count = 0;
    OK(zexMemGetIpcHandles(context, memory, &count, NULL));
    EQUAL(count, 2);
    OK(zexMemGetIpcHandles(context, memory, &count, handles));
    CHECK(memcmp(handles[0].data, handles[1].data, sizeof(int)));
    pass(handles[0].data, 1);
    pass(handles[1].data, 1);
    join(child);
    CHECK(load(memory) == 2 && load(memory + LAST) == 1);

    OK(zeMemPutIpcHandle(context, handles[1]));
    handles[1] = offer(on_device(MIB), 0);
    FAILS(INVALID_ARGUMENT, "different allocations", zexMemOpenIpcHandles(context, device, 2, handles, 0, &memory));
    handles[0] = offer(on_host(MIB), 0);
    FAILS(INVALID_ARGUMENT, "only device memory", zexMemOpenIpcHandles(context, device, 1, handles, 0, &memory));
}

static void reads_after_the_free(void) {
    int *memory = open_next();
    meet();
    meet();
    EQUAL(load(memory), 7);
}

CASE(a_freed_block_lasts_while_it_is_open, "BY=bytes", "BY=descriptor", "BY=descriptor-alone") {
    pid_t child = peer(reads_after_the_free);
    int *memory = on_device(MIB);
    ze_ipc_mem_handle_t handle = offer(memory, 7);
    pass(handle.data, 1);
    meet();
    OK(zeMemFree(context, memory));
    for (int i = 0; i < 10; i++) {
        int *next = on_device(MIB);
        EQUAL(load(next), 0);
        store(next, 8);
    }
    meet();
    join(child);
}

static void exports_and_ends(void) {
    ze_ipc_mem_handle_t handle = offer(on_device(64), 5);
    pass(handle.data, 1);
}

CASE(only_a_descriptor_outlives_its_exporter, "BY=bytes", "BY=descriptor") {
    join(peer(exports_and_ends));
    if (is_set("BY", "descriptor")) return EQUAL(load(open_next()), 5);
    ze_ipc_mem_handle_t handle;
    pass(handle.data, 0);
    FAILS(INVALID_ARGUMENT, "that process has ended", zeMemOpenIpcHandle(context, device, handle, 0, &(void *){0}));
}

CASE(bad_handles) {
    start();
    void *memory = on_device(64), *opened;
    ze_ipc_mem_handle_t handle = offer(memory, 1), garbage;
    memset(&garbage, 0x5a, sizeof garbage);
    FAILS(INVALID_ARGUMENT, "not an IPC handle", zeMemOpenIpcHandle(context, device, garbage, 0, &opened));
    memset(&garbage, 0, sizeof garbage);
    FAILS(INVALID_ARGUMENT, "descriptor 0 is not exported memory", zeMemOpenIpcHandle(context, device, garbage, 0, &opened));
    ze_ipc_event_pool_handle_t mistaken;
    memcpy(&mistaken, &handle, sizeof handle);
    FAILS(INVALID_ARGUMENT, "not an event pool's", zeEventPoolOpenIpcHandle(context, mistaken, &(ze_event_pool_handle_t){0}));
    OK(zeMemFree(context, memory));
    FAILS(INVALID_ARGUMENT, "cannot be opened", zeMemOpenIpcHandle(context, device, handle, 0, &opened));
    FAILS(INVALID_ARGUMENT, "is not allocated", zeMemGetIpcHandle(context, memory, &handle));
    FAILS(UNSUPPORTED_FEATURE, "only host and device memory", zeMemGetIpcHandle(context, shared(64), &handle));
}

static int descriptor_of(ze_ipc_mem_handle_t handle) {
    int descriptor;
    memcpy(&descriptor, handle.data, sizeof descriptor);
    return descriptor;
}

static int is_open(int descriptor) { return fcntl(descriptor, F_GETFD) != -1; }

CASE(the_last_put_closes_the_descriptor) {
    start();
    int *memory = on_device(64);
    ze_ipc_mem_handle_t handle = offer(memory, 1);
    EQUAL(descriptor_of(offer(memory, 1)), descriptor_of(handle));
    OK(zeMemPutIpcHandle(context, handle));
    CHECK(is_open(descriptor_of(handle)));
    OK(zeMemPutIpcHandle(context, handle));
    CHECK(!is_open(descriptor_of(handle)));

    /* A client that closes it itself must not lose the file that takes its number. */
    int number = descriptor_of(offer(memory, 1));
    EQUAL(dup2(STDOUT_FILENO, number), number);
    OK(zeMemFree(context, memory));
    CHECK(is_open(number));
}

CASE(each_open_has_an_address_and_no_descriptor) {
    start();
    ze_ipc_mem_handle_t handle = offer(on_device(64), 9);
    int lowest = dup(0);
    close(lowest);
    void *last = NULL, *next;
    for (int i = 0; i < 100; i++, last = next) {
        OK(zeMemOpenIpcHandle(context, device, handle, 0, &next));
        CHECK(next != last);
    }
    EQUAL(load(last), 9);
    EQUAL(dup(0), lowest);
}

static int *map_descriptor(ze_ipc_mem_handle_t handle, size_t size) {
    int *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor_of(handle), 0);
    CHECK(mapped != MAP_FAILED);
    return mapped;
}

/* Intel MPI copies small messages in this way. */
CASE(a_descriptor_maps_its_allocation_from_the_start, "OF=device", "OF=host") {
    start();
    on_device(MIB);
    size_t last = 70 * MIB / sizeof(int) - 1;
    int *memory = (is_set("OF", "host") ? on_host : on_device)(70 * MIB);
    store(memory + last, 3);
    int *mapped = map_descriptor(offer(memory, 2), 70 * MIB);
    CHECK(mapped[0] == 2 && mapped[last / 2] == 0 && mapped[last] == 3);
    mapped[1] = 4;
    EQUAL(load(memory + 1), 4);
}

CASE(an_export_keeps_the_mappings_of_a_physical_block) {
    start();
    ze_physical_mem_handle_t physical;
    char *range;
    OK(zePhysicalMemCreate(context, NULL, &(ze_physical_mem_desc_t){TAG(PHYSICAL_MEM_DESC), .flags = 2, .size = 128 * KIB}, &physical));
    OK(zeVirtualMemReserve(context, NULL, 128 * KIB, (void **)&range));
    OK(zeVirtualMemMap(context, range, 64 * KIB, physical, 64 * KIB, ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE));
    OK(zeVirtualMemMap(context, range + 64 * KIB, 64 * KIB, physical, 64 * KIB, ZE_MEMORY_ACCESS_ATTRIBUTE_READONLY));
    ze_ipc_mem_handle_t handle = offer((int *)range, 5);
    int *opened;
    OK(zeMemOpenIpcHandle(context, device, handle, 0, (void **)&opened));
    EQUAL(load(opened), 5);
    store(opened, 6);
    CHECK(range[0] == 6 && range[64 * KIB] == 6 && map_descriptor(handle, 128 * KIB)[16 * KIB] == 6);
}

enum { BUFFERS = 80, WORDS = 64 * KIB, STRIDE = 1024 };
static volatile int is_over;
static int *buffers[BUFFERS];

static void *count_on_the_host(void *rounds) {
    for (; !is_over; ++*(int *)rounds)
        for (int i = 0; i < BUFFERS * WORDS; i += STRIDE) ((volatile int *)buffers[i / WORDS])[i % WORDS]++;
    return NULL;
}

static void *count_in_kernels(void *rounds) {
    ze_command_list_handle_t list = synchronous();
    ze_kernel_handle_t kernel = KERNEL(module_from(spirv("launches.spv")), "count");
    for (; !is_over; ++*(int *)rounds)
        for (int i = 0; i < BUFFERS; i++) {
            OK(zeKernelSetArgumentValue(kernel, 0, sizeof(int *), buffers + i));
            OK(launch(list, kernel, 1));
        }
    return NULL;
}

/* More buffers than keep their descriptors, so each moves to a file and back many times. */
CASE(no_write_is_lost_to_an_export, "BY=host with=launches.cl", "BY=kernel with=launches.cl") {
    not_under_valgrind("it is slow with signals");
    start();
    int rounds = 0, is_host = is_set("BY", "host");
    EQUAL(setrlimit(RLIMIT_NOFILE, &(struct rlimit){256, 256}), 0);
    for (int i = 0; i < BUFFERS; i++) memset(buffers[i] = on_host(4 * WORDS), 0, 4 * WORDS);
    for (int i = 0; i < BUFFERS && !is_host; i++) copy(buffers[i] = on_device(4 * WORDS), on_host(4), 4);
    pthread_t counter;
    pthread_create(&counter, NULL, is_host ? count_on_the_host : count_in_kernels, &rounds);
    for (int i = 0; i < 10 * BUFFERS || *(volatile int *)&rounds < 10; i++) {
        ze_ipc_mem_handle_t handle;
        OK(zeMemGetIpcHandle(context, buffers[i % BUFFERS], &handle));
        OK(zeMemPutIpcHandle(context, handle));
    }
    is_over = 1;
    pthread_join(counter, NULL);
    for (int i = 0; i < BUFFERS * WORDS; i += is_host ? STRIDE : WORDS) EQUAL(load(buffers[i / WORDS] + i % WORDS), rounds);
}

CASE(memory_that_was_put_gives_its_descriptor_back_unless_it_is_open) {
    not_under_valgrind("it shares the limits");
    start();
    EQUAL(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64}), 0);
    int *first = on_device(64), *opened, *all[300];
    ze_ipc_mem_handle_t handle = offer(first, 1);
    OK(zeMemOpenIpcHandle(context, device, handle, 0, (void **)&opened));
    OK(zeMemPutIpcHandle(context, handle));
    for (size_t i = 0; i < COUNT(all); i++) OK(zeMemPutIpcHandle(context, offer(all[i] = on_device(64), i)));
    for (size_t i = 0; i < COUNT(all); i++) EQUAL(load(all[i]), i);
    store(opened, 2);
    EQUAL(load(first), 2);
}

CASE(a_handle_costs_about_one_descriptor) {
    not_under_valgrind("it shares the limits");
    start();
    EQUAL(setrlimit(RLIMIT_NOFILE, &(struct rlimit){256, 256}), 0);
    int *all[220];
    ze_ipc_mem_handle_t handles[COUNT(all)];
    for (size_t i = 0; i < COUNT(all); i++) handles[i] = offer(all[i] = on_device(64), i);
    for (size_t i = 0; i < COUNT(all); i++) OK(zeMemPutIpcHandle(context, handles[i]));
    for (size_t i = 0; i < COUNT(all); i++) EQUAL(load(all[i]), i);
    for (int i = 0; i < 200; i++) CHECK(dup(0) > 0);
}

static ze_event_handle_t event_at(ze_event_pool_handle_t pool, uint32_t index) {
    ze_event_handle_t event;
    OK(zeEventCreate(pool, &(ze_event_desc_t){TAG(EVENT_DESC), .index = index}, &event));
    return event;
}

static void answers_from_a_queue(void) {
    ze_ipc_event_pool_handle_t handle;
    ze_event_pool_handle_t pool;
    pass(handle.data, 0);
    OK(zeEventPoolOpenIpcHandle(context, handle, &pool));
    OK(zeEventQueryStatus(event_at(pool, 0)));
    ze_event_handle_t question = event_at(pool, 1), answer = event_at(pool, 199);
    ze_command_list_handle_t list = immediate();
    OK(zeCommandListAppendBarrier(list, answer, 1, &question));
    PENDING(zeEventHostSynchronize(answer, 1000000));
    meet();
    OK(finish(list));
    ze_kernel_timestamp_result_t times;
    OK(zeEventQueryKernelTimestamp(answer, &times));
    EQUAL(write(wire, &times, sizeof times), sizeof times);
    OK(zeEventPoolCloseIpcHandle(pool));
}

CASE(a_queue_wakes_on_another_process_s_signal, "BY=bytes", "BY=descriptor") {
    pid_t child = peer(answers_from_a_queue);
    ze_event_pool_desc_t desc = {TAG(EVENT_POOL_DESC), .flags = ZE_EVENT_POOL_FLAG_IPC | ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP, .count = 200};
    ze_event_pool_handle_t pool;
    ze_ipc_event_pool_handle_t handle;
    OK(zeEventPoolCreate(context, &desc, 0, NULL, &pool));
    ze_event_handle_t question = event_at(pool, 1), answer = event_at(pool, 199);
    OK(zeEventHostSignal(event_at(pool, 0)));
    OK(zeEventPoolGetIpcHandle(pool, &handle));
    pass(handle.data, 1);
    meet();
    OK(zeEventHostSignal(question));
    OK(zeEventHostSynchronize(answer, FOREVER));
    ze_kernel_timestamp_result_t ours, theirs;
    OK(zeEventQueryKernelTimestamp(answer, &ours));
    EQUAL(read(wire, &theirs, sizeof theirs), sizeof theirs);
    CHECK(ours.global.kernelEnd != ours.global.kernelStart && !memcmp(&ours, &theirs, sizeof ours));
    join(child);
    FAILS(UNSUPPORTED_FEATURE, "does not support", zeEventPoolPutIpcHandle(context, handle));
}

static ze_result_t allocate_with(const void *chain, size_t size, int **memory) {
    ze_device_mem_alloc_desc_t desc = {TAG(DEVICE_MEM_ALLOC_DESC), chain, 0, 0};
    return zeMemAllocDevice(context, &desc, size, 0, device, (void **)memory);
}

CASE(external_memory_is_a_descriptor, "FLAGGED=1", "FLAGGED=0") {
    start();
    on_device(MIB);
    int *memory, *imported, is_flagged = is_set("FLAGGED", "1");
    ze_external_memory_export_desc_t flag = {TAG(EXTERNAL_MEMORY_EXPORT_DESC), .flags = ZE_EXTERNAL_MEMORY_TYPE_FLAG_DMA_BUF};
    OK(allocate_with(is_flagged ? &flag : NULL, 8 * KIB, &memory));
    store(memory + 1, 11);
    ze_external_memory_export_fd_t out = {TAG(EXTERNAL_MEMORY_EXPORT_FD), .flags = flag.flags};
    OK(zeMemGetAllocProperties(context, memory, &(ze_memory_allocation_properties_t){TAG(MEMORY_ALLOCATION_PROPERTIES), .pNext = &out}, NULL));
    EQUAL(((int *)mmap(NULL, 64 * KIB, PROT_READ, MAP_SHARED, out.fd, 0))[1], 11);
    EQUAL(lseek(out.fd, 0, SEEK_END), 64 * KIB);

    uint64_t before = free_memory(device);
    ze_external_memory_import_fd_t in = {TAG(EXTERNAL_MEMORY_IMPORT_FD), .flags = flag.flags, .fd = out.fd};
    OK(allocate_with(&in, 8 * KIB, &imported));
    EQUAL(free_memory(device), before);
    FAILS(INVALID_ARGUMENT, "cannot be imported", allocate_with(&in, 128 * KIB, &(int *){0}));
    OK(zeMemFree(context, memory));
    EQUAL(load(imported + 1), 11);
    in.fd = 999;
    FAILS(INVALID_ARGUMENT, "descriptor 999", allocate_with(&in, KIB, &imported));
    flag.flags = 1 << 2;
    FAILS(UNSUPPORTED_ENUMERATION, "neither OPAQUE_FD nor DMA_BUF", allocate_with(&flag, KIB, &imported));
}
