/* What Intel's driver adds to allocations: their parts, free callbacks, and sharing pages with the host. */
#include "client.h"

#define ZE_STRUCTURE_TYPE_MEMORY_SUB_ALLOCATIONS_EXP_PROPERTIES 0x2000d
#define ZE_STRUCTURE_TYPE_EXTERNAL_MEMMAP_SYSMEM_EXT_DESC 0x20037
#define ZE_STRUCTURE_TYPE_MEMORY_FREE_CALLBACK_EXT_DESC 0x30030
#define USE_HOST_PTR (1u << 30)

static ze_memory_allocation_properties_t properties_at(const void *pointer) {
    ze_memory_allocation_properties_t properties = {TAG(MEMORY_ALLOCATION_PROPERTIES)};
    OK(zeMemGetAllocProperties(context, pointer, &properties, NULL));
    return properties;
}

CASE(page_sizes_are_the_cards, "on=arc-a770", "on=max1550") {
    start();
    EQUAL(properties_at(shared(1)).pageSize, is_set("ZEMOCK_TOPOLOGY", "arc-a770") ? 2 * MIB : 64 * KIB);
    EQUAL(properties_at(on_device(1)).pageSize, 64 * KIB);
    EQUAL(properties_at(on_host(1)).pageSize, 4 * KIB);
    EQUAL(properties_at(on_host(2 * MIB)).pageSize, 2 * MIB);
}

typedef struct {
    char *base;
    size_t size;
} part;

static ze_result_t parts_of(const void *memory, uint32_t *count, part *parts) {
    struct { HEADER; uint32_t *count; part *parts; } link = {TAG(MEMORY_SUB_ALLOCATIONS_EXP_PROPERTIES), NULL, count, parts};
    return zeMemGetAllocProperties(context, memory, &(ze_memory_allocation_properties_t){TAG(MEMORY_ALLOCATION_PROPERTIES), &link}, NULL);
}

CASE(a_card_has_a_sub_allocation_on_each_tile, "ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE") {
    start();
    char *memory = on_device(5 * 64 * KIB - 1);
    uint32_t count = 0;
    OK(parts_of(memory, &count, NULL));
    EQUAL(count, 2);
    for (uint32_t room = 0; room <= 3; room++) {
        part parts[3] = {0};
        count = room;
        OK(parts_of(memory + 5, &count, parts));
        EQUAL(count, room == 1 ? 1 : 2);
        CHECK(parts[0].base == memory && parts[0].size == 192 * KIB && !parts[2].base);
        CHECK(room == 1 ? !parts[1].base : parts[1].base == memory + 192 * KIB && parts[1].size == 128 * KIB);
    }
    FAILS(INVALID_NULL_POINTER, "pCount", parts_of(memory, NULL, NULL));
    FAILS(UNSUPPORTED_ENUMERATION, "is on no tile", parts_of(on_host(MIB), &count, NULL));

    OK(parts_of(on_device(64 * KIB), &count, NULL));
    EQUAL(count, 1);
    OK(zeDeviceGetSubDevices(device, &(uint32_t){1}, &device));
    count = 0;
    OK(parts_of(on_device(MIB), &count, NULL));
    EQUAL(count, 1);
}

static int calls;

/* The memory is still there, and the driver takes calls. */
static void count_if_live(void *memory) { calls += properties_at(memory).type != ZE_MEMORY_TYPE_UNKNOWN; }

static ze_result_t watch(void *memory) {
    struct { HEADER; void (*function)(void *); void *data; } desc = {TAG(MEMORY_FREE_CALLBACK_EXT_DESC), NULL, count_if_live, memory};
    return BY_NAME(zexMemFreeRegisterCallbackExt, ze_context_handle_t, void *, void *)(context, &desc, memory);
}

CASE(the_last_callback_runs_before_a_free_that_is_not_deferred) {
    start();
    char *blocks[] = {on_host(64), on_device(64), shared(64)};
    for (int i = 0; i < 3; i++) {
        OK(watch(blocks[i]));
        OK(watch(blocks[i] + 1));
        EQUAL(calls, i);
        OK(zeMemFree(context, blocks[i]));
        EQUAL(calls, i + 1);
    }
    ze_memory_free_ext_desc_t defer = {TAG(MEMORY_FREE_EXT_DESC), .freePolicy = ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_DEFER_FREE};
    void *deferred = on_device(64);
    OK(watch(deferred));
    OK(zeMemFreeExt(context, &defer, deferred));
    EQUAL(calls, 3);
    FAILS(INVALID_ARGUMENT, "not allocated", watch(&calls));
}

/* Makes an allocation of the application's memory, in the way that BY names. */
static ze_result_t adopt(void *own, size_t size) {
    struct { HEADER; void *start; uint64_t size; } link = {TAG(EXTERNAL_MEMMAP_SYSMEM_EXT_DESC), NULL, own, size};
    int is_linked = is_set("BY", "link");
    ze_host_mem_alloc_desc_t desc = {TAG(HOST_MEM_ALLOC_DESC), is_linked ? &link : NULL, is_linked ? 0 : USE_HOST_PTR};
    void *memory = is_linked ? NULL : own;
    ze_result_t result = is_set("BY", "shared") ? zeMemAllocShared(context, &device_desc, &desc, size, 0, device, &memory)
                                                : zeMemAllocHost(context, &desc, size, 0, &memory);
    CHECK(result != ZE_RESULT_SUCCESS || memory == own);
    return result;
}

CASE(own_memory_becomes_an_allocation, "BY=host", "BY=shared", "BY=link") {
    start();
    int is_shared = is_set("BY", "shared");
    static _Alignas(4096) float own[2048] = {[0] = 1, [1500] = 2};
    OK(adopt(own, 1100 * sizeof *own));
    EQUAL(properties_at(own + 1099).type, is_shared ? ZE_MEMORY_TYPE_SHARED : ZE_MEMORY_TYPE_HOST);
    CHECK(own[0] == 1);
    run(BUILTIN("fill_f32", ARG(3.f), ARG(&own[0]), ARG(1100ul)), 1100);
    CHECK(own[1099] == 3 && own[1100] == 0);

    /* The rest of its last page stays plain memory. */
    EQUAL(properties_at(own + 1500).type, ZE_MEMORY_TYPE_UNKNOWN);
    copy(own, own + 1500, sizeof *own);
    FAILS(INVALID_ARGUMENT, "not plain mapped memory", adopt(own + 1024, 4));

    OK(zeMemFree(context, own));
    EQUAL(properties_at(own).type, ZE_MEMORY_TYPE_UNKNOWN);
    CHECK(own[0] == 2 && own[1] == 3);
    if (is_shared) FAILS(OUT_OF_DEVICE_MEMORY, "not the start of a page*a card refuses", adopt(own + 16, 64));
    else FAILS(OUT_OF_HOST_MEMORY, "not the start of a page*a card refuses", adopt(own + 16, 64));
}

#define zeIntelMemMapDeviceMemToHost BY_NAME(zeIntelMemMapDeviceMemToHost, ze_context_handle_t, void *, char **, void *)

CASE(device_memory_can_be_mapped_for_the_host) {
    start();
    char *memory = on_device(MIB), *mapped, seen[4];
    copy(memory + 9, "abc", 4);
    OK(zeIntelMemMapDeviceMemToHost(context, memory + 100, &mapped, NULL));
    CHECK(!strcmp(mapped + 9, "abc"));

    /* An export moves the pages, and the mapping follows. */
    OK(zeMemGetIpcHandle(context, memory, &(ze_ipc_mem_handle_t){0}));
    mapped[10] = 'x';
    copy(seen, memory + 9, 4);
    CHECK(!strcmp(seen, "axc"));
    copy(memory, mapped + 9, 4);
    CHECK(!strcmp(mapped, "axc"));

    FAILS(INVALID_ARGUMENT, "not allocated", zeIntelMemMapDeviceMemToHost(context, seen, &mapped, NULL));
    FAILS(UNSUPPORTED_FEATURE, "takes no link", zeIntelMemMapDeviceMemToHost(context, memory, &mapped, &(tagged_u32){0}));
}

CASE(shared_memory_of_several_cards_is_the_hosts, "with=launches.cl on=max1550", "with=launches.cl on=aurora") {
    start();
    int *total;
    OK(zeMemAllocShared(context, &device_desc, &host_desc, sizeof *total, 0, NULL, (void **)&total));
    EQUAL(properties_at(total).type, ZE_MEMORY_TYPE_SHARED);
    ze_kernel_handle_t count = KERNEL(module_from(spirv("launches.spv")), "count", ARG(total));
    if (is_set("ZEMOCK_TOPOLOGY", "max1550")) {
        run(count, 64);
        EQUAL(*total, 64);
    } else {
        says("is lost: in kernel count*atomic access to host memory");
        GIVES(DEVICE_LOST, launch(synchronous(), count, 64));
    }
}
