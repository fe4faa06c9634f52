/* Copies and fills, against a plain model. */
#define PORTABLE
#include "client.h"

static uint64_t seed = 1;

static size_t below(size_t limit) {
    seed = seed * 6364136223846793005 + 1442695040888963407;
    return (seed >> 33) % limit;
}

/* Small sizes are as likely as large ones. */
static size_t up_to(size_t limit) { return below((limit >> below(20)) + 1); }

/* Large enough for a command to be split among threads. */
#define SIZE (5 * MIB)
#define KINDS 5

static char *real[KINDS], *model[KINDS];

/* Each kind of memory, a peer's too, with the same noise as its model. */
static ze_command_list_handle_t prepare(void) {
    start();
    real[0] = malloc(SIZE), real[1] = on_host(SIZE), real[2] = shared(SIZE), real[3] = on_device(SIZE);
    device = devices[device_count - 1];
    real[4] = on_device(SIZE);
    for (int kind = 0; kind < KINDS; kind++) {
        model[kind] = malloc(SIZE);
        for (size_t i = 0; i < SIZE / 4; i++) ((uint32_t *)model[kind])[i] = below(1u << 31);
        copy(real[kind], model[kind], SIZE);
    }
    return in_order();
}

/* Called after every few commands, before later ones can cover a mistake. */
static void compare(ze_command_list_handle_t list) {
    static char seen[SIZE];
    OK(finish(list));
    for (int kind = 0; kind < KINDS; kind++) {
        copy(seen, real[kind], SIZE);
        CHECK(!memcmp(seen, model[kind], SIZE));
    }
}

CASE(linear, "on=aurora") {
    ze_command_list_handle_t list = prepare();
    for (int round = 1; round <= 400; round++) {
        size_t size = up_to(SIZE), to = below(KINDS), from = below(KINDS);
        size_t at = below(SIZE - size + 1), source = below(SIZE - size + 1);
        OK(zeCommandListAppendMemoryCopy(list, real[to] + at, real[from] + source, size, NO_EVENTS));
        memmove(model[to] + at, model[from] + source, size);
        if (round % 20 == 0) compare(list);
    }
}

/* A card cannot fill memory from malloc, and only the form with parameters takes a pattern of any size. */
CASE(fills) {
    ze_command_list_handle_t list = prepare();
    ze_result_t (*any_pattern)(ze_command_list_handle_t, void *, const void *, size_t, size_t, const void *, void *, uint32_t, void *) =
        by_name("zexCommandListAppendMemoryFillWithParameters");
    FAILS(INVALID_SIZE, "not a power of two", zeCommandListAppendMemoryFill(list, real[1], "xyz", 3, 3, NO_EVENTS));
    for (int round = 1; round <= 400; round++) {
        char pattern[128];
        size_t size = up_to(SIZE), to = 1 + below(KINDS - 1), at = below(SIZE - size + 1);
        size_t length = below(2) ? 1u << below(8) : 1 + below(sizeof pattern);
        for (size_t i = 0; i < length; i++) pattern[i] = below(256);
        if (length & (length - 1)) OK(any_pattern(list, real[to] + at, pattern, length, size, NULL, NO_EVENTS));
        else OK(zeCommandListAppendMemoryFill(list, real[to] + at, pattern, length, size, NO_EVENTS));
        for (size_t i = 0; i < size; i++) model[to][at + i] = pattern[i % length];
        if (round % 20 == 0) compare(list);
    }
}

typedef struct {
    ze_copy_region_t region;
    uint32_t row, slice;
} box;

static box place(uint32_t width, uint32_t height, uint32_t depth) {
    ze_copy_region_t region = {below(9), below(5), depth ? below(3) : 0, width, height, depth};
    uint32_t row = region.originX + width + below(7);
    return (box){region, row, depth ? row * (region.originY + height + below(3)) : 0};
}

static size_t row_start(box in, size_t y, size_t z) {
    return in.region.originX + (in.region.originY + y) * in.row + (in.region.originZ + z) * in.slice;
}

CASE(regions) {
    ze_command_list_handle_t list = prepare();
    for (int round = 1; round <= 300; round++) {
        uint32_t width = 1 + below(2000 >> below(10)), height = 1 + below(250), depth = below(8);
        size_t to = below(KINDS), from = (to + 1 + below(KINDS - 1)) % KINDS;
        box a = place(width, height, depth), b = place(width, height, depth);
        OK(zeCommandListAppendMemoryCopyRegion(list, real[to], &a.region, a.row, a.slice, real[from], &b.region, b.row, b.slice, NO_EVENTS));
        for (size_t z = 0; z < (depth ? depth : 1); z++)
            for (size_t y = 0; y < height; y++) memcpy(model[to] + row_start(a, y, z), model[from] + row_start(b, y, z), width);
        if (round % 10 == 0) compare(list);
    }
}

CASE(bad_copies_are_refused_when_appended) {
    start();
    ze_command_list_handle_t list = synchronous();
    char *block = on_device(100), *freed = on_device(100), plain[200] = "";
    ze_copy_region_t rows = {.width = 10, .height = 6};
    OK(zeMemFree(context, freed));
    FAILS(INVALID_ARGUMENT, "destination, 100 bytes from offset 1, runs past the end of the device allocation of 100 bytes",
          zeCommandListAppendMemoryCopy(list, block + 1, plain, 100, NO_EVENTS));
    FAILS(INVALID_ARGUMENT, "source*freed", zeCommandListAppendMemoryCopy(list, plain, freed, 1, NO_EVENTS));
    FAILS(INVALID_ARGUMENT, "is not mapped", zeCommandListAppendMemoryCopy(list, plain, (void *)64, 1, NO_EVENTS));
    FAILS(INVALID_NULL_POINTER, "source is null", zeCommandListAppendMemoryCopy(list, plain, NULL, 1, NO_EVENTS));
    FAILS(INVALID_ARGUMENT, "runs past the end", zeCommandListAppendMemoryFill(list, block, "x", 1, 101, NO_EVENTS));
    FAILS(INVALID_ARGUMENT, "110 bytes*runs past the end",
          zeCommandListAppendMemoryCopyRegion(list, block, &rows, 20, 0, plain, &rows, 10, 0, NO_EVENTS));
    OK(zeDeviceGetStatus(device));
}

CASE(copy_engines_fill_with_single_bytes) {
    start();
    char *block = on_host(4);
    ze_command_list_handle_t list = immediate(.ordinal = 2, .index = 7);
    FAILS(INVALID_SIZE, "takes at most 1", zeCommandListAppendMemoryFill(list, block, "xy", 2, 4, NO_EVENTS));
    OK(zeCommandListAppendMemoryFill(list, block, "z", 1, 3, NO_EVENTS));
    OK(finish(list));
    CHECK(!strcmp(block, "zzz"));
}

CASE(plain_memory_can_be_filled_while_it_is_imported) {
    start();
    ze_result_t (*import)(ze_driver_handle_t, void *, size_t) = by_name("zexDriverImportExternalPointer");
    ze_result_t (*base_of)(ze_driver_handle_t, void *, void **) = by_name("zexDriverGetHostPointerBaseAddress");
    ze_result_t (*release)(ze_driver_handle_t, void *) = by_name("zexDriverReleaseImportedPointer");
    char *plain = aligned_alloc(4 * KIB, 4 * KIB);
    void *base;
    OK(import(driver, plain, 4 * KIB));
    OK(base_of(driver, plain + 9, &base));
    CHECK(base == plain);
    OK(zeCommandListAppendMemoryFill(synchronous(), plain, "z", 1, 10, NO_EVENTS));
    EQUAL(plain[9], 'z');
    OK(release(driver, plain));
    FAILS(INVALID_ARGUMENT, "a card refuses this too", zeCommandListAppendMemoryFill(synchronous(), plain, "z", 1, 10, NO_EVENTS));
}

/* No wait is made for these, and the source changes at once. */
CASE(small_copies_are_over_when_the_append_returns, "on=max1550", "on=arc-a770") {
    start();
    needs_mock();
    uint32_t *memory = on_device(4 * MIB), *source = malloc(4 * MIB), seen = 0;
    ze_command_list_handle_t list = in_order(), other = in_order();
    ze_event_handle_t slept = new_event();
    OK(zeCommandListAppendLaunchKernel(other, BUILTIN("sleep", ARG((uint64_t)60000000)), &(ze_group_count_t){1, 1, 1}, slept, 0, NULL));
    for (uint32_t round = 1; round <= 3; round++) {
        source[MIB - 1] = round;
        OK(zeCommandListAppendMemoryCopy(list, memory, source, 4 * MIB, NULL, 1, &slept));
        source[MIB - 1] = 0;
        OK(zeCommandListAppendMemoryCopy(list, &seen, memory + MIB - 1, sizeof seen, NO_EVENTS));
        EQUAL(seen, round);
    }
}

CASE(a_small_copy_does_not_wait_for_its_own_thread, "on=max1550") {
    start();
    needs_mock();
    uint32_t *memory = on_device(4), *flag = on_host(4), source = 7, seen = 0;
    ze_command_list_handle_t list = in_order();
    ze_event_handle_t gate = hold(list);
    OK(zeCommandListAppendMemoryCopy(list, memory, &source, sizeof source, NO_EVENTS));
    OK(launch(list, BUILTIN("wait_u32", ARG(flag), ARG((uint32_t)1)), 1));
    OK(zeEventHostSignal(gate));
    OK(zeCommandListAppendMemoryCopy(list, &seen, memory, sizeof seen, NO_EVENTS));
    EQUAL(seen, 0);
    *(volatile uint32_t *)flag = 1;
    OK(finish(list));
    EQUAL(seen, 7);
}

/* The second group of a Max 1550's tile is a copy engine. */
CASE(only_a_copy_engine_packs_rows_with_a_pitch_of_0) {
    start();
    char *from = strcpy(on_host(7), "aabbcc");
    ze_copy_region_t rows = {.width = 2, .height = 3};
    for (uint32_t ordinal = 0; ordinal < 2; ordinal++) {
        ze_command_list_handle_t list = immediate(.ordinal = ordinal, .mode = ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS);
        char *to = memset(on_host(7), 0, 7);
        OK(zeCommandListAppendMemoryCopyRegion(list, to, &rows, 2, 0, from, &rows, 0, 0, NO_EVENTS));
        CHECK(!strcmp(to, ordinal ? "aabbcc" : "aaaaaa"));
        memset(to, 0, 7);
        OK(zeCommandListAppendMemoryCopyRegion(list, to, &rows, 0, 0, from, &rows, 0, 0, NO_EVENTS));
        CHECK(!strcmp(to, ordinal ? "aabbcc" : "aa"));
    }
    FAILS(INVALID_ARGUMENT, "slice pitch of 6 has no row pitch",
          zeCommandListAppendMemoryCopyRegion(synchronous(), on_host(7), &rows, 0, 6, from, &rows, 2, 0, NO_EVENTS));
}
