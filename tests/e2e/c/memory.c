/* Allocating, accounting and freeing. */
#include "client.h"

#include <setjmp.h>
#include <sys/resource.h>

static void *out;

static ze_result_t try_device(size_t size, const void *chain) {
    ze_device_mem_alloc_desc_t desc = {TAG(DEVICE_MEM_ALLOC_DESC), .pNext = chain};
    return zeMemAllocDevice(context, &desc, size, 0, device, &out);
}

static ze_memory_type_t type_of(const void *pointer, ze_device_handle_t *owner) {
    ze_memory_allocation_properties_t properties = {TAG(MEMORY_ALLOCATION_PROPERTIES)};
    OK(zeMemGetAllocProperties(context, pointer, &properties, owner));
    return properties.type;
}

CASE(sizes_are_limited) {
    write_topology("memory = '1 GiB'\nproperties = { maxMemAllocSize = '64 MiB' }");
    start();
    ze_relaxed_allocation_limits_exp_desc_t relaxed = {TAG(RELAXED_ALLOCATION_LIMITS_EXP_DESC)};
    FAILS(UNSUPPORTED_SIZE, "the size is 0", try_device(0, NULL));
    FAILS(UNSUPPORTED_SIZE, "67108865 bytes*maxMemAllocSize, 67108864", try_device(64 * MIB + 1, NULL));
    FAILS(UNSUPPORTED_SIZE, "maxMemAllocSize", zeMemAllocShared(context, &device_desc, &host_desc, 65 * MIB, 0, device, &out));
    on_host(128 * MIB);
    FAILS(UNSUPPORTED_SIZE, "the first card's", zeMemAllocHost(context, &host_desc, 128 * MIB + 1, 0, &out));
    FAILS(INVALID_ARGUMENT, "relaxes nothing", try_device(1, &relaxed));
    relaxed.flags = ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE;
    OK(try_device(512 * MIB, &relaxed));
    FAILS(UNSUPPORTED_SIZE, "the device's memory", try_device(GIB, &relaxed));
    FAILS(UNSUPPORTED_SIZE, "the device's memory", try_device(SIZE_MAX, &relaxed));
}

CASE(an_odd_alignment_or_ordinal_is_accepted) {
    start();
    OK(zeMemAllocDevice(context, &device_desc, 100, 24, device, &out));
    OK(zeMemAllocDevice(context, &(ze_device_mem_alloc_desc_t){TAG(DEVICE_MEM_ALLOC_DESC), .ordinal = 9}, 100, 0, device, &out));
}

/* A Max 1550 has no atomics on host memory. */
CASE(atomic_access_attributes_read_back) {
    start();
    void *first = shared(4096), *second = shared(4096);
    uint32_t possible = ZE_MEMORY_ATOMIC_ATTR_EXP_FLAG_DEVICE_ATOMICS, flags;
    OK(zeMemSetAtomicAccessAttributeExp(context, device, first, 4096, possible));
    FAILS(INVALID_ARGUMENT, "does not have the atomics",
          zeMemSetAtomicAccessAttributeExp(context, device, first, 4096, ZE_MEMORY_ATOMIC_ATTR_EXP_FLAG_HOST_ATOMICS));
    OK(zeMemGetAtomicAccessAttributeExp(context, device, first, 4096, &flags));
    EQUAL(flags, possible);
    FAILS(INVALID_ARGUMENT, "no atomic attributes", zeMemGetAtomicAccessAttributeExp(context, device, second, 4096, &flags));
    FAILS(INVALID_ARGUMENT, "not in a shared allocation", zeMemSetAtomicAccessAttributeExp(context, device, on_device(64), 64, possible));
}

CASE(a_device_outside_the_context, "on=aurora") {
    start();
    OK(zeContextCreateEx(driver, &(ze_context_desc_t){TAG(CONTEXT_DESC)}, 1, &devices[2], &context));
    FAILS(DEVICE_LOST, "not part of the context", try_device(1, NULL));
    OK(zeDeviceGetStatus(device));
}

CASE(capacity_is_counted_for_each_tile, "ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE") {
    write_topology("memory = '128 MiB'\nproperties = { totalSize = '100 MiB' }");
    start();
    ze_device_handle_t card = device, tiles[2];
    OK(zeDeviceGetSubDevices(card, &(uint32_t){2}, tiles));
    void *spread = on_device(40 * MIB);
    on_host(150 * MIB);
    CHECK(free_memory(tiles[0]) == 80 * MIB && free_memory(tiles[1]) == 80 * MIB);

    device = tiles[1];
    shared(80 * MIB);
    GIVES(OUT_OF_DEVICE_MEMORY, try_device(1, NULL));
    const char *why;
    OK(zeDriverGetLastErrorDescription(driver, &why));
    CHECK(strstr(why, "zeMemAllocDevice") && strstr(why, "0 free out of 104857600"));

    /* A refusal by one tile leaves no charge on the other. */
    device = card;
    GIVES(OUT_OF_DEVICE_MEMORY, try_device(2 * MIB, NULL));
    EQUAL(free_memory(tiles[0]), 80 * MIB);
    OK(zeMemFree(context, spread));
    EQUAL(free_memory(card), 120 * MIB);
}

CASE(a_whole_node_fits_on_a_small_host, "on=aurora") {
    not_under_valgrind("it has too few addresses");
    start();
    for (uint32_t i = 0; i < device_count; i++) {
        device = devices[i];
        size_t size = properties_of(device).maxMemAllocSize;
        char *last = (char *)on_device(size) + size - 4;
        uint32_t seen;
        copy(last, &i, 4);
        copy(&seen, last, 4);
        EQUAL(seen, i);
        EQUAL(free_memory(device), 0);
    }
}

CASE(memory_is_aligned_and_zero_even_when_reused) {
    start();
    for (size_t round = 0; round < 600; round++) {
        size_t size = round % 50 ? 1 + round % 3 * 3000 : 300 * KIB, alignment = (size_t)1 << round % 22;
        OK(zeMemAllocShared(context, &device_desc, &host_desc, size, alignment, device, &out));
        EQUAL((uintptr_t)out % alignment, 0);
        for (size_t i = 0; i < size; i++) EQUAL(((char *)out)[i], 0);
        memset(out, 0xee, size);
        OK(zeMemFree(context, out));
    }
}

static sigjmp_buf recovery;
static void *volatile fault_address;

static void on_fault(int signal, siginfo_t *info, void *state) {
    (void)signal, (void)state;
    fault_address = info->si_addr;
    siglongjmp(recovery, 1);
}

CASE(device_pointers_fault_on_the_host_unless_integrated, "on=max1550", "on=arc-b580", "on=iris-xe") {
    not_under_valgrind("it reports the wrong access");
    start();
    char *byte = (char *)on_device(MIB) + 12345;
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, NULL);
    if (!sigsetjmp(recovery, 1)) *(volatile char *)byte = 1;
    CHECK(fault_address == (is_set("ZEMOCK_TOPOLOGY", "iris-xe") ? NULL : byte));
}

CASE(pointers_are_known_to_the_byte) {
    start();
    device = devices[1];
    char *blocks[] = {on_host(1000), on_device(1000), shared(1000)};
    ze_memory_type_t types[] = {ZE_MEMORY_TYPE_HOST, ZE_MEMORY_TYPE_DEVICE, ZE_MEMORY_TYPE_SHARED};
    for (int i = 0; i < 3; i++) {
        ze_device_handle_t owner;
        size_t size;
        EQUAL(type_of(blocks[i] + 999, &owner), types[i]);
        CHECK(owner == (i ? device : NULL));
        EQUAL(type_of(blocks[i] + 1000, NULL), ZE_MEMORY_TYPE_UNKNOWN);
        OK(zeMemGetAddressRange(context, blocks[i] + 500, &out, &size));
        CHECK(out == blocks[i] && size == 1000);
    }
    EQUAL(type_of(&out, NULL), ZE_MEMORY_TYPE_UNKNOWN);
    GIVES(ADDRESS_NOT_FOUND, zeMemGetAddressRange(context, &out, &out, NULL));
}

CASE(bad_frees) {
    start();
    char *block = on_device(8 * MIB);
    FAILS(INVALID_ARGUMENT, "it is null", zeMemFree(context, NULL));
    FAILS(INVALID_ARGUMENT, "not Level Zero memory", zeMemFree(context, &out));
    OK(zeMemFree(context, block + 4096));
    FAILS(INVALID_ARGUMENT, "it is freed", zeMemFree(context, block));
}

static ze_result_t free_with(uint32_t policy, void *block) {
    return zeMemFreeExt(context, &(ze_memory_free_ext_desc_t){TAG(MEMORY_FREE_EXT_DESC), .freePolicy = policy}, block);
}

CASE(freed_memory_comes_back_as_the_card_leaves_it, "on=arc-b580", "on=max1550") {
    start();
    char *block = on_device(64 * KIB), seen;
    copy(block, "x", 1);
    OK(zeMemFree(context, block));
    copy(&seen, on_device(64 * KIB), 1);
    EQUAL(seen != 0, is_set("ZEMOCK_TOPOLOGY", "arc-b580"));
}

CASE(a_blocking_free_waits_for_the_work) {
    start();
    char *block = shared(4), seen[4] = "";
    strcpy(block, "abc");
    ze_command_list_handle_t list = in_order();
    OK(launch(list, BUILTIN("sleep", ARG(20000000ul)), 1));
    OK(zeCommandListAppendMemoryCopy(list, seen, block, 4, NO_EVENTS));
    OK(free_with(ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_BLOCKING_FREE, block));
    CHECK(!strcmp(seen, "abc"));
    EQUAL(type_of(block, NULL), ZE_MEMORY_TYPE_UNKNOWN);
    OK(free_with(3, on_host(1)));
}

CASE(a_free_with_work_in_flight, "POLICY=none", "POLICY=defer") {
    start();
    int defers = is_set("POLICY", "defer");
    uint64_t before = free_memory(device);
    char *block = shared(MIB), seen[4] = "";
    strcpy(block, "abc");
    ze_command_list_handle_t list = in_order();
    ze_event_handle_t gate = hold(list);
    OK(zeCommandListAppendMemoryCopy(list, seen, block, 4, NO_EVENTS));
    OK(free_with(defers ? ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_DEFER_FREE : 0, block));
    EQUAL(free_memory(device), defers ? before - MIB : before);
    OK(zeEventHostSignal(gate));
    OK(zeDeviceSynchronize(device));
    CHECK(!strcmp(seen, "abc"));
    EQUAL(free_memory(device), before);
}

CASE(hints_check_their_range) {
    start();
    char *block = shared(1000);
    ze_command_list_handle_t list = synchronous();
    OK(zeContextMakeMemoryResident(context, devices[1], block, 1000));
    OK(zeContextEvictMemory(context, device, block + 10, 990));
    OK(zeCommandListAppendMemoryPrefetch(list, block, 1000));
    OK(zeCommandListAppendMemAdvise(list, device, block, 1000, ZE_MEMORY_ADVICE_SET_READ_MOSTLY));
    FAILS(INVALID_ARGUMENT, "1001 bytes*not within an allocation", zeContextMakeMemoryResident(context, device, block, 1001));
    FAILS(INVALID_ARGUMENT, "not Level Zero memory", zeCommandListAppendMemoryPrefetch(list, &out, 8));
    OK(zeCommandListAppendMemAdvise(list, device, block, 1, 77));
}

CASE(a_file_size_limit_is_an_error_and_not_a_signal) {
    EQUAL(setrlimit(RLIMIT_FSIZE, &(struct rlimit){16 * MIB, 16 * MIB}), 0);
    start();
    uint64_t before = free_memory(device);
    FAILS(OUT_OF_HOST_MEMORY, "ulimit -f", try_device(32 * MIB, NULL));
    EQUAL(free_memory(device), before);
    memset(shared(8 * MIB), 1, 8 * MIB);
}

static void free_the_parents_memory(void) { FAILS(UNINITIALIZED, "forked", zeMemFree(context, out)); }

CASE(a_forked_child_cannot_harm_its_parent, "VALGRIND_OPTS=--show-leak-kinds=none") {
    start();
    char seen[4];
    copy(out = on_device(MIB), "abc", 4);
    in_child(free_the_parents_memory);
    copy(seen, out, 4);
    CHECK(!strcmp(seen, "abc"));
}

CASE(a_child_forked_before_init_has_a_driver) {
    in_child(start);
    start();
}

CASE(a_large_block_that_is_reused_is_zero_again) {
    start();
    char *block = on_host(4 * MIB);
    memset(block, 1, 4 * MIB);
    OK(zeMemFree(context, block));
    block = on_host(4 * MIB);
    CHECK(!memchr(block, 1, 4 * MIB));
}
