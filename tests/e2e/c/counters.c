/* Counter-based events with addresses and counters of the application's, words of memory that lists
 * wait on, and external semaphores. */
#include "client.h"

#include <fcntl.h>
#include <sys/eventfd.h>

typedef ze_command_list_handle_t list_t;
typedef ze_event_handle_t event_t;
typedef struct { uint32_t condition, scope; } wait_desc;
typedef struct { HEADER; uint64_t *for_lists, *for_host, completion; } sync_link;
typedef struct { HEADER; uint64_t *address, increment, completion; } aggregate_link;
typedef struct { char data[64]; } event_handle;

enum { EQUAL_TO = 1, NOT_EQUAL = 2, ABOVE = 4, AT_LEAST = 8, BELOW = 16, AT_MOST = 32 };
enum { BOTH_LISTS = 3, SHARED = 8, BINARY = 1, TIMELINE = 0x80 };
#define A_WHILE 2000000

#define create_event BY_NAME(zexCounterBasedEventCreate2, ze_context_handle_t, ze_device_handle_t, counter_event_desc *, event_t *)
#define address_of BY_NAME(zexEventGetDeviceAddress, event_t, uint64_t *, uint64_t **)
#define export_event BY_NAME(zexCounterBasedEventGetIpcHandle, event_t, event_handle *)
#define open_event BY_NAME(zexCounterBasedEventOpenIpcHandle, ze_context_handle_t, event_handle, event_t *)
#define wait_on BY_NAME(zexCommandListAppendWaitOnMemory, list_t, wait_desc *, void *, uint32_t, event_t)
#define wait_on_64 BY_NAME(zexCommandListAppendWaitOnMemory64, list_t, wait_desc *, void *, uint64_t, event_t)
#define write_to(list, word, value) BY_NAME(zexCommandListAppendWriteToMemory, list_t, uint32_t *, void *, uint64_t)(list, &(uint32_t){0}, word, value)
#define import_semaphore LATER(zeDeviceImportExternalSemaphoreExt, ze_device_handle_t, tagged_u32 *, void **)
#define SEMAPHORE_CALL(name) LATER(name, list_t, uint32_t, void **, tagged_u64 *, event_t, uint32_t, event_t *)
#define signal_semaphore(list, it, value) SEMAPHORE_CALL(zeCommandListAppendSignalExternalSemaphoreExt)(list, 1, &it, &(tagged_u64){0x20025, NULL, value}, NO_EVENTS)
#define await_semaphore(list, it, value) SEMAPHORE_CALL(zeCommandListAppendWaitExternalSemaphoreExt)(list, 1, &it, &(tagged_u64){0x20026, NULL, value}, NO_EVENTS)

static event_t counter_event(uint32_t flags, void *link) {
    event_t event;
    OK(create_event(context, device, &(counter_event_desc){0x3001c, link, flags, 0, 0}, &event));
    return event;
}

static void fill(list_t list, char *to, char letter, event_t signal) {
    OK(zeCommandListAppendMemoryFill(list, to, &letter, 1, 64, signal, 0, NULL));
}

/* The list is held up. Once it goes on, it copies 64 bytes to where this returns. */
static char *copy_later(list_t list, const char *from) {
    char *to = memset(on_host(64), 0, 64);
    OK(zeCommandListAppendMemoryCopy(list, to, from, 64, NO_EVENTS));
    PENDING(zeCommandListHostSynchronize(list, A_WHILE));
    return to;
}

CASE(an_unused_event_is_complete_but_cannot_be_waited_for) {
    start();
    event_t event = counter_event(BOTH_LISTS, NULL);
    OK(zeEventQueryStatus(event));
    FAILS(INVALID_ARGUMENT, "no command has been appended", zeCommandListAppendWaitOnEvents(in_order(), 1, &event));
}

CASE(executing_a_list_does_not_take_its_event_back) {
    start();
    event_t event = counter_event(BOTH_LISTS, NULL);
    list_t recorded = regular(.flags = ZE_COMMAND_LIST_FLAG_IN_ORDER), later = in_order();
    OK(zeCommandListAppendSignalEvent(recorded, event));
    OK(zeCommandListClose(recorded));
    event_t gate = hold(later);
    OK(zeCommandListAppendSignalEvent(later, event));
    OK(execute(new_queue(.mode = ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS), recorded));
    PENDING(zeEventQueryStatus(event));
    OK(zeEventHostSignal(gate));
    OK(zeEventHostSynchronize(event, FOREVER));
}

CASE(some_cards_convert_an_event_of_a_pool, "on=max1550", "on=arc-a770 KEEPS=1") {
    start();
    event_t event = new_event();
    list_t list = in_order();
    OK(zeCommandListAppendSignalEvent(list, event));
    OK(zeEventHostSynchronize(event, FOREVER));
    OK(zeEventHostReset(event));
    if (is_set("KEEPS", "1")) {
        PENDING(zeEventQueryStatus(event));
    } else {
        OK(zeEventQueryStatus(event));
        FAILS(INVALID_ARGUMENT, "became counter-based", zeCommandListAppendWaitOnEvents(list, 1, &event));
        FAILS(UNSUPPORTED_FEATURE, "became counter-based", zeEventHostSignal(event));
        OK(zeCommandListAppendEventReset(list, event));
        OK(finish(list));
    }
    OK(zeEventHostSignal(event));
}

CASE(a_kernel_sees_an_event_at_its_address, "", "ZEMOCK_CHECK=1 ZEMOCK_SUPPRESS=leak ZEMOCK_SHUFFLE=1") {
    start();
    event_t events[] = {counter_event(BOTH_LISTS, NULL), new_event()};
    for (int round = 0; round < 2; round++) {
        char *data = on_device(64);
        list_t producer = in_order(), consumer = in_order();
        event_t gate = hold(producer);
        fill(producer, data, 'a' + round, events[round]);
        uint64_t value, *address;
        OK(address_of(events[round], &value, &address));
        OK(launch(consumer, BUILTIN("wait_u32", ARG(address), ARG((uint32_t)value)), 1));
        char *seen = copy_later(consumer, data);
        OK(zeEventHostSignal(gate));
        OK(finish(consumer));
        EQUAL(seen[63], 'a' + round);
        OK(finish(producer));
    }
}

CASE(a_write_to_its_address_signals_an_event, "", "ZEMOCK_CHECK=1 ZEMOCK_SUPPRESS=leak ZEMOCK_SHUFFLE=1") {
    start();
    char *data = on_device(64);
    event_t event = new_event();
    list_t producer = in_order(), consumer = in_order();
    OK(zeCommandListAppendWaitOnEvents(consumer, 1, &event));
    char *seen = copy_later(consumer, data);
    uint64_t value, *address;
    OK(address_of(event, &value, &address));
    fill(producer, data, 'a', NULL);
    OK(write_to(producer, address, value));
    OK(finish(consumer));
    EQUAL(seen[63], 'a');
    OK(zeEventHostReset(event));
    PENDING(zeEventQueryStatus(event));
}

CASE(the_application_counts_for_an_event) {
    start();
    uint64_t *near = on_host(8), far = 0;
    *near = 0;
    event_t event = counter_event(BOTH_LISTS, &(sync_link){0x3001d, NULL, near, &far, 5});
    list_t list = in_order();
    OK(zeCommandListAppendWaitOnEvents(list, 1, &event));
    __atomic_store_n(near, 4, __ATOMIC_SEQ_CST);
    PENDING(zeCommandListHostSynchronize(list, A_WHILE));
    __atomic_store_n(near, 6, __ATOMIC_SEQ_CST);
    OK(finish(list));
    PENDING(zeEventQueryStatus(event));
    OK(write_to(list, &far, 5));
    OK(zeEventHostSynchronize(event, FOREVER));
    OK(finish(list));
}

CASE(an_aggregate_event_needs_all_its_commands, "", "ZEMOCK_CHECK=1 ZEMOCK_SUPPRESS=leak ZEMOCK_SHUFFLE=1") {
    start();
    uint64_t *counter = on_device(8), count = 0;
    copy(counter, &count, 8);
    event_t event = counter_event(BOTH_LISTS, &(aggregate_link){0x30027, NULL, counter, 2, 6});
    char *data = on_device(3 * 64);
    list_t last = in_order(), consumer = in_order();
    event_t gate = hold(last);
    fill(last, data, 'c', event);
    fill(in_order(), data + 64, 'a', event);
    fill(in_order(), data + 128, 'b', event);
    OK(zeCommandListAppendWaitOnEvents(consumer, 1, &event));
    char *seen = copy_later(consumer, data + 32);
    PENDING(zeEventQueryStatus(event));
    OK(zeEventHostSignal(gate));
    OK(finish(consumer));
    OK(zeEventQueryStatus(event));
    copy(&count, counter, 8);
    CHECK(seen[0] == 'c' && seen[63] == 'a' && count == 6);
}

CASE(two_processes_signal_one_event_in_turn) {
    int down[2], up[2], status;
    event_handle handle;
    CHECK(!pipe(down) && !pipe(up));
    pid_t child = fork();
    start();
    int in = child ? up[0] : down[0], out = child ? down[1] : up[1];
    event_t event = counter_event(BOTH_LISTS | SHARED, NULL);
    if (child) {
        OK(export_event(event, &handle));
        EQUAL(write(out, &handle, sizeof handle), sizeof handle);
    } else {
        EQUAL(read(in, &handle, sizeof handle), sizeof handle);
        OK(open_event(context, handle, &event));
    }
    list_t list = in_order();
    for (char turn = 0; turn < 4; turn++) {
        if (turn % 2 == !child) {
            event_t gate = hold(list);
            OK(zeCommandListAppendSignalEvent(list, event));
            CHECK(write(out, "", 1) == 1 && read(in, handle.data, 1) == 1);
            OK(zeEventHostSignal(gate));
            EQUAL(read(in, handle.data, 1), 1);
        } else {
            EQUAL(read(in, handle.data, 1), 1);
            PENDING(zeEventQueryStatus(event));
            OK(zeCommandListAppendWaitOnEvents(list, 1, &event));
            EQUAL(write(out, "", 1), 1);
            OK(finish(list));
            OK(zeEventQueryStatus(event));
            EQUAL(write(out, "", 1), 1);
        }
    }
    if (!child) _exit(0);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

CASE(a_shared_event_reuses_its_counters_up_to_a_limit) {
    start();
    event_t event = counter_event(BOTH_LISTS | SHARED, NULL);
    list_t list = immediate(.flags = ZE_COMMAND_QUEUE_FLAG_IN_ORDER, .mode = ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS);
    for (int i = 0; i < 9000; i++) OK(zeCommandListAppendSignalEvent(list, event));
    OK(zeEventQueryStatus(event));
    list_t recorded = regular(.flags = ZE_COMMAND_LIST_FLAG_IN_ORDER);
    for (int i = 0; i < 4095; i++) OK(zeCommandListAppendSignalEvent(recorded, event));
    PENDING(zeEventQueryStatus(event));
    FAILS(OUT_OF_HOST_MEMORY, "limit of 4095", zeCommandListAppendSignalEvent(recorded, event));
}

CASE(a_list_waits_on_memory, "", "ZEMOCK_CHECK=1 ZEMOCK_SUPPRESS=leak ZEMOCK_SHUFFLE=1") {
    start();
    const struct { uint32_t condition, holds, passes; } waits[] = {
        {EQUAL_TO, 6, 5}, {NOT_EQUAL, 5, 4}, {ABOVE, 5, ~0u}, {AT_LEAST, 4, 5}, {BELOW, 5, 4}, {AT_MOST, ~0u, 5},
    };
    list_t producer = in_order(), consumer = in_order();
    char *data = on_device(64);
    uint64_t *word = on_device(8);
    for (size_t i = 0; i < COUNT(waits); i++) {
        OK(write_to(producer, word, waits[i].holds));
        OK(finish(producer));
        OK(wait_on(consumer, &(wait_desc){waits[i].condition, 0}, word, 5, NULL));
        char *seen = copy_later(consumer, data);
        fill(producer, data, 'a' + i, NULL);
        OK(write_to(producer, word, waits[i].passes));
        OK(finish(consumer));
        EQUAL(seen[63], 'a' + i);
    }
    FAILS(INVALID_ARGUMENT, "not aligned", write_to(producer, (char *)on_host(16) + 4, 0));
    FAILS(UNSUPPORTED_FEATURE, "does not support", wait_on_64(consumer, &(wait_desc){EQUAL_TO, 0}, word, 5, NULL));
}

CASE(a_wide_wait_looks_at_all_eight_bytes, "on=all-features") {
    start();
    uint64_t *word = on_host(8);
    list_t list = in_order();
    *word = 5;
    OK(wait_on_64(list, &(wait_desc){EQUAL_TO, 0}, word, 1ull << 32 | 5, NULL));
    PENDING(zeCommandListHostSynchronize(list, A_WHILE));
    OK(write_to(in_order(), word, 1ull << 32 | 5));
    OK(finish(list));
}

static ze_result_t try_semaphore(int descriptor, uint32_t kind, void **semaphore) {
    return import_semaphore(device, &(tagged_u32){0x20022, &(tagged_u32){0x20024, NULL, descriptor}, kind}, semaphore);
}

CASE(an_eventfd_is_a_semaphore, "", "ZEMOCK_CHECK=1 ZEMOCK_SUPPRESS=leak ZEMOCK_SHUFFLE=1") {
    start();
    int binary_file = eventfd(0, 0), timeline_file = eventfd(3, 0), given = dup(timeline_file);
    void *binary, *timeline;
    OK(try_semaphore(dup(binary_file), BINARY, &binary));
    OK(try_semaphore(given, TIMELINE, &timeline));
    EQUAL(fcntl(given, F_GETFD), -1);

    list_t producer = in_order(), consumer = in_order();
    char *data = on_device(64);
    OK(await_semaphore(consumer, timeline, 7));
    OK(await_semaphore(producer, binary, 0));
    fill(producer, data, 'a', NULL);
    OK(signal_semaphore(producer, timeline, 9));
    OK(signal_semaphore(producer, timeline, 8));
    char *seen = copy_later(consumer, data);
    EQUAL(eventfd_write(binary_file, 1), 0);
    OK(finish(consumer));
    OK(finish(producer));
    eventfd_t value;
    CHECK(seen[63] == 'a' && !eventfd_read(timeline_file, &value) && value == 9);

    FAILS(UNSUPPORTED_FEATURE, "only an immediate list", signal_semaphore(regular(), binary, 0));
    FAILS(UNSUPPORTED_FEATURE, "not an eventfd", try_semaphore(open(".", O_RDONLY), BINARY, &binary));
}
