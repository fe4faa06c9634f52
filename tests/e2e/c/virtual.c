/* Reserved addresses, physical memory, and the application's own memory in kernels. */
#define PORTABLE
#include "client.h"

#include <sys/mman.h>

#define PAGE (64 * KIB)
#define ON_HOST 0x2
#define ACCESS(name) ZE_MEMORY_ACCESS_ATTRIBUTE_##name

static char *reserve(const void *hint, size_t size) {
    void *start;
    OK(zeVirtualMemReserve(context, hint, size, &start));
    return start;
}

static ze_physical_mem_handle_t physical(size_t size, ze_physical_mem_flags_t flags) {
    ze_physical_mem_handle_t memory;
    OK(zePhysicalMemCreate(context, device, &(ze_physical_mem_desc_t){TAG(PHYSICAL_MEM_DESC), NULL, flags, size}, &memory));
    return memory;
}

static void map(char *at, size_t size, ze_physical_mem_handle_t memory, size_t offset) {
    OK(zeVirtualMemMap(context, at, size, memory, offset, ACCESS(READWRITE)));
}

static ze_result_t fill(char *at, char value, size_t size) {
    return zeCommandListAppendMemoryFill(synchronous(), at, &value, 1, size, NO_EVENTS);
}

/* The kernel reads the address for us, so that a fault is an error and not a signal. */
static int host_can_read(const char *at) {
    int ends[2];
    EQUAL(pipe(ends), 0);
    return write(ends[1], at, 1) == 1;
}

CASE(commands_cross_from_one_block_into_the_next) {
    not_under_valgrind("it reports the wrong access");
    start();
    char *range = reserve(NULL, 3 * PAGE);
    map(range, PAGE, physical(PAGE, 0), 0);
    map(range + PAGE, PAGE, physical(2 * PAGE, ON_HOST), PAGE);
    CHECK(!host_can_read(range) && host_can_read(range + PAGE) && !host_can_read(range + 2 * PAGE));

    uint64_t n = 2 * PAGE / 4;
    uint32_t *back = on_host(2 * PAGE);
    run(BUILTIN("iota_u32", ARG(0u), ARG(range), ARG(n)), n);
    copy(back, range, 2 * PAGE);
    for (uint32_t i = 0; i < n; i++) EQUAL(back[i], i);
    EQUAL(*(uint32_t *)(range + PAGE), n / 2);
    FAILS(INVALID_ARGUMENT, "runs past the end of the host mapping", fill(range, 1, 2 * PAGE + 1));
    FAILS(INVALID_ARGUMENT, "never allocated", fill(range + 2 * PAGE, 1, 1));
}

CASE(a_block_keeps_its_data_wherever_it_is_mapped) {
    start();
    uint64_t before = free_memory(device);
    ze_physical_mem_handle_t memory = physical(2 * PAGE, 0);
    char *whole = reserve(NULL, 2 * PAGE), *half = reserve(NULL, PAGE), byte = 0;
    map(whole, 2 * PAGE, memory, 0);
    OK(fill(whole + PAGE, 7, 1));
    OK(zeVirtualMemUnmap(context, whole, 2 * PAGE));
    OK(zeVirtualMemUnmap(context, whole, 2 * PAGE));
    FAILS(INVALID_ARGUMENT, "is freed", fill(whole, 1, 1));
    map(half, PAGE, memory, PAGE);
    OK(zePhysicalMemDestroy(context, memory));
    copy(&byte, half, 1);
    EQUAL(byte, 7);
    EQUAL(before - free_memory(device), 2 * PAGE);
    OK(zeVirtualMemFree(context, half, PAGE));
    EQUAL(free_memory(device), before);
}

CASE(access_is_read_back_and_enforced) {
    not_under_valgrind("it reports the wrong access");
    start();
    char *range = reserve(NULL, 2 * PAGE);
    ze_memory_access_attribute_t access;
    size_t extent;
    map(range, PAGE, physical(PAGE, ON_HOST), 0);
    OK(zeVirtualMemSetAccessAttribute(context, range, PAGE, ACCESS(NONE)));
    CHECK(!host_can_read(range));
    FAILS(INVALID_ARGUMENT, "allows no access", fill(range, 1, 1));
    OK(zeVirtualMemSetAccessAttribute(context, range, PAGE, ACCESS(READONLY)));
    OK(zeVirtualMemGetAccessAttribute(context, range, 2 * PAGE, &access, &extent));
    CHECK(access == ACCESS(READONLY) && extent == 2 * PAGE && host_can_read(range));
    FAILS(INVALID_ARGUMENT, "read-only", fill(range, 1, 1));
    says("is lost*invalid write");
    GIVES(DEVICE_LOST, launch(synchronous(), BUILTIN("fill_u32", ARG(1u), ARG(range), ARG(1ul)), 1));
}

CASE(reservations_are_huge_and_can_grow) {
    not_under_valgrind("it has too few addresses");
    start();
    size_t huge = 16ull << 40;
    char *range = reserve(NULL, huge);
    OK(zeVirtualMemFree(context, range, huge));
    for (char *at = range; at < range + 4 * MIB; at += 2 * MIB) {
        CHECK(reserve(at, 2 * MIB) == at);
        map(at, 2 * MIB, physical(2 * MIB, 0), 0);
    }
    OK(fill(range, 1, 4 * MIB));
    GIVES(OUT_OF_HOST_MEMORY, zeVirtualMemReserve(context, NULL, 1ull << 50, &(void *){0}));
}

CASE(misuse) {
    start();
    char *range = reserve(NULL, 2 * PAGE);
    ze_physical_mem_handle_t memory = physical(2 * PAGE, 0);
    FAILS(UNSUPPORTED_SIZE, "not whole pages", zeVirtualMemReserve(context, NULL, 1, &(void *){0}));
    FAILS(UNSUPPORTED_ALIGNMENT, "start of a page", zeVirtualMemMap(context, range + 1, PAGE, memory, 0, ACCESS(NONE)));
    FAILS(INVALID_ARGUMENT, "not within one reservation", zeVirtualMemMap(context, range + PAGE, 2 * PAGE, memory, 0, ACCESS(NONE)));
    FAILS(INVALID_ARGUMENT, "leave the physical memory, which has 131072", zeVirtualMemMap(context, range, 2 * PAGE, memory, PAGE, ACCESS(NONE)));
    map(range, 2 * PAGE, memory, 0);
    FAILS(INVALID_ARGUMENT, "mapped already", zeVirtualMemMap(context, range + PAGE, PAGE, physical(PAGE, 0), 0, ACCESS(NONE)));
    FAILS(INVALID_ARGUMENT, "only a part", zeVirtualMemUnmap(context, range, PAGE));
    FAILS(INVALID_ARGUMENT, "not for this call", zeMemFree(context, range));
}

CASE(kernels_reach_the_heap_only_with_shared_system_memory, "on=all-features", "on=max1550") {
    start();
    uint32_t *heap = calloc(100, 4);
    ze_kernel_handle_t kernel = BUILTIN("fill_u32", ARG(5u), ARG(heap), ARG(100ul));
    int is_shared = is_set("ZEMOCK_TOPOLOGY", "all-features");
    if (!is_shared) says("is lost*not Level Zero memory");
    EQUAL(launch(synchronous(), kernel, 100), is_shared ? ZE_RESULT_SUCCESS : ZE_RESULT_ERROR_DEVICE_LOST);
    EQUAL(heap[99], is_shared ? 5 : 0);
}

CASE(system_memory_can_become_a_host_allocation) {
    start();
    uint32_t *pages = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct { HEADER; void *start; uint64_t size; } own = {0x20037, NULL, pages, PAGE};
    ze_host_mem_alloc_desc_t desc = {TAG(HOST_MEM_ALLOC_DESC), &own, 0};
    void *memory;
    OK(zeMemAllocHost(context, &desc, PAGE, 0, &memory));
    CHECK(memory == pages);
    FAILS(INVALID_ARGUMENT, "not plain mapped memory", zeMemAllocHost(context, &desc, PAGE, 0, &(void *){0}));
    run(BUILTIN("fill_u32", ARG(5u), ARG(pages), ARG(1ul)), 1);
    OK(zeMemFree(context, memory));
    EQUAL(*pages, 5);
}
