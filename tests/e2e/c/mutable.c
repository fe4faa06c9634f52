/* Lists that are cloned or changed after they are closed, and timestamps in host time. */
#define PORTABLE
#include "client.h"

enum { ARGUMENTS = 0x1, COUNTS = 0x2, SIZES = 0x4, SIGNAL = 0x10, WAITS = 0x20, INSTRUCTION = 0x40 };
#define LIST_DESC 0x20016
#define ID_DESC 0x20017
#define UPDATE_DESC 0x20018
#define NEW_ARGUMENT 0x20019
#define NEW_COUNT 0x2001a
#define NEW_SIZE 0x2001b
typedef ze_command_list_handle_t list_t;

#define next_id LATER(zeCommandListGetNextCommandIdWithKernelsExp, list_t, tagged_u32 *, uint32_t, ze_kernel_handle_t *, uint64_t *)
#define update(list, chain) LATER(zeCommandListUpdateMutableCommandsExp, list_t, tagged_u32 *)(list, &(tagged_u32){UPDATE_DESC, chain, 0})
#define update_signal LATER(zeCommandListUpdateMutableCommandSignalEventExp, list_t, uint64_t, ze_event_handle_t)
#define update_waits LATER(zeCommandListUpdateMutableCommandWaitEventsExp, list_t, uint64_t, uint32_t, ze_event_handle_t *)
#define update_kernels LATER(zeCommandListUpdateMutableCommandKernelsExp, list_t, uint32_t, uint64_t *, ze_kernel_handle_t *)
#define clone LATER(zeCommandListCreateCloneExp, list_t, list_t *)

typedef struct { HEADER; uint64_t id; uint32_t index; size_t size; const void *value; } new_argument;
typedef struct { HEADER; uint64_t id; const ze_group_count_t *count; } new_count;
typedef struct { HEADER; uint64_t id; uint32_t x, y, z; } new_size;

static uint32_t *out;
static uint64_t id;

/* A closed list that writes 1 to four elements of `out`. */
static list_t recorded(uint32_t flags) {
    list_t list = regular(.pNext = &(tagged_u32){LIST_DESC, NULL, 0});
    OK(next_id(list, &(tagged_u32){ID_DESC, NULL, flags}, 0, NULL, &id));
    OK(launch(list, BUILTIN("fill_u32", ARG(1u), ARG(out), ARG(100ul)), 4));
    OK(zeCommandListClose(list));
    return list;
}

static void play(list_t list) { OK(execute(new_queue(.mode = ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS), list)); }

CASE(arguments_and_sizes_change) {
    start();
    out = on_host(400);
    list_t list = recorded(ARGUMENTS | COUNTS | SIZES);
    play(list);
    CHECK(out[3] == 1 && out[4] == 0);
    new_size size = {NEW_SIZE, NULL, id, 5, 1, 1};
    new_count count = {NEW_COUNT, &size, id, &(ze_group_count_t){3, 1, 1}};
    new_argument value = {NEW_ARGUMENT, &count, id, 0, 4, &(uint32_t){9}};
    OK(update(list, &value));
    OK(zeCommandListClose(list));
    play(list);
    CHECK(out[0] == 9 && out[14] == 9 && out[15] == 0);
    size.x = 4;
    OK(update(list, &size));
    FAILS(INVALID_ARGUMENT, "since the list was closed", execute(new_queue(), list));
}

CASE(kernel_and_events_change) {
    start();
    out = on_host(400);
    ze_kernel_handle_t iota = BUILTIN("iota_u32", ARG(10u), ARG(out), ARG(3ul));
    OK(zeKernelSetGroupSize(iota, 32, 1, 1));
    ze_kernel_handle_t kernels[] = {BUILTIN("noop"), iota};
    ze_event_handle_t gate = new_event(), done = new_event(), others[] = {new_event(), new_event()};
    list_t list = regular(.pNext = &(tagged_u32){LIST_DESC, NULL, 0});
    OK(next_id(list, &(tagged_u32){ID_DESC, NULL, INSTRUCTION | COUNTS | SIGNAL | WAITS}, 2, kernels, &id));
    OK(zeCommandListAppendLaunchKernel(list, kernels[0], &(ze_group_count_t){1, 1, 1}, others[0], 1, others + 1));
    OK(zeCommandListClose(list));
    OK(update_kernels(list, 1, &id, &iota));
    OK(update_signal(list, id, done));
    OK(update_waits(list, id, 1, &gate));
    OK(zeCommandListClose(list));
    OK(execute(new_queue(), list));
    PENDING(zeEventHostSynchronize(done, 1000000));
    OK(zeEventHostSignal(gate));
    OK(zeEventHostSynchronize(done, FOREVER));
    CHECK(out[2] == 12 && out[3] == 0);

    OK(zeEventHostReset(gate));
    OK(update_waits(list, id, 1, &(ze_event_handle_t){NULL}));
    play(list);
    PENDING(zeEventQueryStatus(gate));
    FAILS(INVALID_ARGUMENT, "cannot have 2", update_waits(list, id, 2, others));
}

CASE(only_what_was_declared_changes) {
    start();
    out = on_host(400);
    list_t list = recorded(ARGUMENTS);
    FAILS(INVALID_ARGUMENT, "without*SIGNAL_EVENT", update_signal(list, id, NULL));
    FAILS(INVALID_ARGUMENT, "has the id 77", update_signal(list, 77, NULL));
    FAILS(INVALID_ARGUMENT, "not created as a mutable", update_signal(regular(), id, NULL));
}

CASE(only_what_the_device_reports_changes, "on=arc-a770") {
    start();
    out = on_host(400);
    list_t list = recorded(0), twin;
    new_argument value = {NEW_ARGUMENT, NULL, id, 0, 4, &(uint32_t){9}};
    FAILS(UNSUPPORTED_FEATURE, "lack*KERNEL_ARGUMENTS", update(list, &value));
    FAILS(UNSUPPORTED_FEATURE, "cannot be cloned", clone(list, &twin));
}

CASE(a_clone_outlives_its_original, "on=all-features") {
    start();
    out = on_host(4);
    list_t list = regular(.flags = 0x10), twin;
    OK(launch(list, BUILTIN("fill_u32", ARG(6u), ARG(out), ARG(1ul)), 1));
    FAILS(INVALID_ARGUMENT, "not closed", clone(list, &twin));
    OK(zeCommandListClose(list));
    OK(clone(list, &twin));
    OK(zeCommandListReset(list));
    play(twin);
    EQUAL(*out, 6);
    FAILS(INVALID_ARGUMENT, "CLONEABLE", clone(regular(), &twin));
}

CASE(timestamps_come_in_host_time_too) {
    start();
    ze_event_handle_t event = event_in_pool(0x8, NULL);
    uint64_t before, after, ticks;
    OK(zeDeviceGetGlobalTimestamps(device, &before, &ticks));
    OK(zeCommandListAppendBarrier(synchronous(), event, 0, NULL));
    OK(zeDeviceGetGlobalTimestamps(device, &after, &ticks));
    ze_kernel_timestamp_result_t plain, listed, extended, host;
    struct { HEADER; void *ticks, *host; } results = {0x10012, NULL, &extended, &host};
    OK(zeEventQueryKernelTimestamp(event, &plain));
    OK(zeEventQueryTimestampsExp(event, device, &(uint32_t){1}, &listed));
    OK(LATER(zeEventQueryKernelTimestampsExt, ze_event_handle_t, ze_device_handle_t, uint32_t *, void *)(event, device, &(uint32_t){1}, &results));
    CHECK(!memcmp(&plain, &listed, sizeof plain) && !memcmp(&plain, &extended, sizeof plain));
    CHECK(before <= host.global.kernelStart && host.global.kernelStart < host.global.kernelEnd && host.global.kernelEnd <= after);
}
