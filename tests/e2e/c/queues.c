/* Lists, queues, events, fences and timestamps. */
#define PORTABLE
#include "client.h"

#include <pthread.h>
#include <sched.h>

static void put(ze_command_list_handle_t list, char *place, char letter, ze_event_handle_t signal, ze_event_handle_t wait) {
    OK(zeCommandListAppendMemoryFill(list, place, &letter, 1, 1, signal, wait != NULL, wait ? &wait : NULL));
}

static ze_kernel_handle_t doubler(uint32_t *value) { return BUILTIN("scale_u32", ARG(2u), ARG(value), ARG(value), ARG(1ul)); }

CASE(a_regular_list_runs_each_time_it_is_executed) {
    start();
    uint32_t *value = shared(4);
    ze_command_queue_handle_t queue = new_queue(.mode = ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS);
    ze_command_list_handle_t list = regular(.flags = ZE_COMMAND_LIST_FLAG_IN_ORDER), twice[] = {list, list};
    *value = 1;
    OK(launch(list, doubler(value), 1));
    OK(zeCommandListClose(list));
    EQUAL(*value, 1);
    OK(execute(queue, list));
    OK(zeCommandQueueExecuteCommandLists(queue, 2, twice, NULL));
    EQUAL(*value, 8);
    OK(zeCommandListImmediateAppendCommandListsExp(synchronous(), 2, twice, NO_EVENTS));
    EQUAL(*value, 32);
    OK(zeCommandListReset(list));
    OK(zeCommandListClose(list));
    OK(execute(queue, list));
    EQUAL(*value, 32);
}

CASE(misused_lists) {
    start();
    ze_command_queue_handle_t queue = new_queue();
    ze_command_list_handle_t list = regular();
    char *block = on_host(1);
    put(list, block, 'a', NULL, NULL);
    FAILS(INVALID_ARGUMENT, "not closed", execute(queue, list));
    OK(zeCommandListClose(list));
    says("warning: a command is appended to a closed list");
    put(list, block, 'b', NULL, NULL);
    OK(execute(new_queue(.mode = ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS), list));
    EQUAL(*block, 'a');
    FAILS(INVALID_COMMAND_LIST_TYPE, "cannot run in group 1", execute(new_queue(.ordinal = 1), list));
    FAILS(INVALID_ARGUMENT, "an immediate list", execute(queue, immediate()));
    FAILS(INVALID_COMMAND_LIST_TYPE, "only copies", launch(immediate(.ordinal = 1), BUILTIN("noop"), 1));
    OK(zeMemFree(context, block));
    FAILS(INVALID_ARGUMENT, "has been freed", execute(queue, list));
}

CASE(a_list_runs_only_on_its_card, "on=aurora") {
    start();
    ze_command_list_handle_t list = regular();
    OK(zeCommandListClose(list));
    device = devices[1];
    OK(execute(new_queue(), list));
    device = devices[2];
    FAILS(INVALID_ARGUMENT, "made for card 0 cannot run on card 1", execute(new_queue(), list));
}

static void count_call(void *count) { ++*(int *)count; }

CASE(a_cleanup_callback_runs_once) {
    start();
    int resets = 0, destructions = 0;
    ze_command_list_handle_t list = regular();
    ze_result_t (*on_cleanup)(ze_command_list_handle_t, void (*)(void *), void *, void *) = by_name("zexCommandListSetCleanupCallback");
    OK(on_cleanup(list, count_call, &resets, NULL));
    OK(zeCommandListReset(list));
    OK(on_cleanup(list, count_call, &destructions, NULL));
    CHECK(resets == 1 && destructions == 0);
    OK(zeCommandListDestroy(list));
    CHECK(resets == 1 && destructions == 1);
}

CASE(bad_ordinals_and_indices) {
    start();
    ze_command_queue_desc_t ordinal = {TAG(COMMAND_QUEUE_DESC), .ordinal = 3}, index = {TAG(COMMAND_QUEUE_DESC), .index = 1};
    ze_command_list_desc_t desc = {TAG(COMMAND_LIST_DESC), .commandQueueGroupOrdinal = 3};
    ze_command_queue_handle_t queue;
    ze_command_list_handle_t list;
    FAILS(INVALID_ARGUMENT, "no queue group 3", zeCommandQueueCreate(context, device, &ordinal, &queue));
    FAILS(INVALID_ARGUMENT, "no queue 1 in group 0", zeCommandQueueCreate(context, device, &index, &queue));
    FAILS(INVALID_ARGUMENT, "no queue group 3", zeCommandListCreateImmediate(context, device, &ordinal, &list));
    FAILS(INVALID_ARGUMENT, "no queue 1 in group 0", zeCommandListCreateImmediate(context, device, &index, &list));
    FAILS(INVALID_ARGUMENT, "no queue group 3", zeCommandListCreate(context, device, &desc, &list));
}

CASE(appending_does_not_wait_and_timeouts_expire) {
    start();
    char *letter = on_host(1);
    ze_command_list_handle_t list = in_order();
    ze_event_handle_t gate = hold(list), done = new_event();
    put(list, letter, 'a', done, NULL);
    PENDING(zeEventQueryStatus(done));
    PENDING(zeEventHostSynchronize(done, 2000000));
    PENDING(zeCommandListHostSynchronize(list, 0));
    PENDING(zeCommandListHostSynchronize(list, 1000));
    EQUAL(*letter, 0);
    OK(zeEventHostSignal(gate));
    OK(zeEventHostSynchronize(done, FOREVER - 1));
    EQUAL(*letter, 'a');
}

CASE(work_runs_while_the_host_only_watches_memory) {
    start();
    char *letter = on_host(1);
    put(immediate(), letter, 'a', NULL, NULL);
    while (!*(volatile char *)letter) sched_yield();
}

/* Each queue spins in a kernel until the one made after it has run. */
CASE(a_thousand_blocked_queues_need_few_threads) {
    not_under_valgrind("it polls so many kernels too slowly");
    start();
    enum { QUEUES = 1000 };
    uint32_t *flags = on_host(4 * (QUEUES + 1));
    ze_command_list_handle_t lists[QUEUES];
    for (int i = 0; i < QUEUES; i++) {
        lists[i] = in_order();
        OK(launch(lists[i], BUILTIN("wait_u32", ARG(flags + i + 1), ARG(1u)), 1));
        put(lists[i], (char *)(flags + i), 1, NULL, NULL);
    }
    PENDING(zeCommandListHostSynchronize(lists[0], 1000000));
    put(immediate(), (char *)(flags + QUEUES), 1, NULL, NULL);
    OK(finish(lists[0]));
    for (int i = 0; i < QUEUES; i++) EQUAL(flags[i], 1);
    /* Beside the workers: this one, and one that sleeps until the node changes. */
    CHECK(thread_count() <= 2 + sysconf(_SC_NPROCESSORS_ONLN));
}

CASE(barriers_and_events_order_queues_on_other_cards, "on=aurora") {
    start();
    uint32_t *value = on_host(4);
    ze_event_handle_t events[13];
    for (int i = 0; i <= 12; i++) events[i] = new_event();
    for (int i = 11; i >= 0; i--) {
        device = devices[i];
        ze_command_list_handle_t list = immediate();
        OK(zeCommandListAppendBarrier(list, NULL, 1, &events[i]));
        OK(launch(list, doubler(value), 1));
        OK(zeCommandListAppendMemoryRangesBarrier(list, 1, &(size_t){4}, &(const void *){value}, events[i + 1], 0, NULL));
    }
    *value = 1;
    OK(zeEventHostSignal(events[0]));
    OK(zeEventHostSynchronize(events[12], FOREVER));
    EQUAL(*value, 1 << 12);
}

CASE(a_command_waits_for_all_its_events) {
    start();
    ze_event_handle_t gates[] = {new_event(), new_event(), new_event()};
    ze_command_list_handle_t list = immediate();
    OK(zeCommandListAppendWaitOnEvents(list, 3, gates));
    OK(zeEventHostSignal(gates[2]));
    OK(zeEventHostSignal(gates[0]));
    PENDING(zeCommandListHostSynchronize(list, 2000000));
    OK(zeEventHostSignal(gates[1]));
    OK(finish(list));
}

CASE(events_are_set_and_reset_from_both_sides) {
    start();
    ze_event_handle_t event = new_event();
    ze_command_list_handle_t list = synchronous();
    OK(zeCommandListAppendSignalEvent(list, event));
    OK(zeEventQueryStatus(event));
    OK(zeEventHostReset(event));
    PENDING(zeEventQueryStatus(event));
    OK(zeEventHostSignal(event));
    OK(zeEventQueryStatus(event));
    OK(zeCommandListAppendEventReset(list, event));
    PENDING(zeEventQueryStatus(event));
}

CASE(pools_have_bounds) {
    start();
    ze_event_pool_desc_t desc = {TAG(EVENT_POOL_DESC)};
    ze_event_pool_handle_t pool;
    ze_event_handle_t event;
    FAILS(INVALID_SIZE, "count is 0", zeEventPoolCreate(context, &desc, 0, NULL, &pool));
    desc.count = 4;
    OK(zeEventPoolCreate(context, &desc, 0, NULL, &pool));
    OK(zeEventCreate(pool, &(ze_event_desc_t){TAG(EVENT_DESC), .index = 3}, &event));
    ze_event_handle_t twin;
    OK(zeEventCreate(pool, &(ze_event_desc_t){TAG(EVENT_DESC), .index = 3}, &twin));
    OK(zeEventHostSignal(event));
    OK(zeEventQueryStatus(twin));
    FAILS(INVALID_ARGUMENT, "index 4 is outside", zeEventCreate(pool, &(ze_event_desc_t){TAG(EVENT_DESC), .index = 4}, &event));
}

static ze_event_handle_t counter_event(uint32_t flags) {
    if (is_set("FROM", "pool")) return event_in_pool(0, &(tagged_u32){TAG(COUNTER_BASED_EVENT_POOL_EXP_DESC), .value = flags});
    ze_event_handle_t event;
    OK(zeEventCounterBasedCreate(context, device, &(counter_event_desc){TAG(EVENT_COUNTER_BASED_DESC), .flags = flags}, &event));
    return event;
}

CASE(a_counter_event_follows_its_last_command, "FROM=pool", "FROM=device") {
    start();
    ze_event_handle_t event = counter_event(ZE_EVENT_COUNTER_BASED_FLAG_IMMEDIATE);
    ze_command_list_handle_t first = in_order(), second = in_order(), waiter = in_order();
    OK(zeEventQueryStatus(event));
    ze_event_handle_t first_gate = hold(first), second_gate = hold(second);
    OK(zeCommandListAppendSignalEvent(first, event));
    OK(zeCommandListAppendWaitOnEvents(waiter, 1, &event));
    OK(zeCommandListAppendSignalEvent(second, event));

    /* The waiter keeps the command that the event stood for when the wait was appended. */
    PENDING(zeCommandListHostSynchronize(waiter, 1000000));
    OK(zeEventHostSignal(first_gate));
    OK(finish(waiter));
    PENDING(zeEventQueryStatus(event));
    OK(zeEventHostSignal(second_gate));
    OK(zeEventHostSynchronize(event, FOREVER));

    FAILS(UNSUPPORTED_FEATURE, "cannot be reset", zeEventHostReset(event));
    FAILS(INVALID_ARGUMENT, "only an in-order list", zeCommandListAppendSignalEvent(immediate(), event));
    FAILS(INVALID_ARGUMENT, "NON_IMMEDIATE", zeCommandListAppendSignalEvent(regular(.flags = ZE_COMMAND_LIST_FLAG_IN_ORDER), event));
}

CASE(a_counter_event_is_pending_again_with_each_execution) {
    start();
    ze_event_handle_t event = counter_event(ZE_EVENT_COUNTER_BASED_FLAG_NON_IMMEDIATE);
    ze_command_list_handle_t list = regular(.flags = ZE_COMMAND_LIST_FLAG_IN_ORDER);
    ze_event_handle_t gate = hold(list);
    OK(zeCommandListAppendSignalEvent(list, event));
    OK(zeCommandListClose(list));
    ze_command_queue_handle_t queue = new_queue();
    for (int round = 0; round < 3; round++) {
        OK(execute(queue, list));
        PENDING(zeEventQueryStatus(event));
        OK(zeEventHostSignal(gate));
        OK(zeEventHostSynchronize(event, FOREVER));
        OK(zeEventHostReset(gate));
    }
}

CASE(fences) {
    start();
    char *letter = on_host(1);
    ze_command_queue_handle_t queue = new_queue();
    ze_command_list_handle_t list = regular();
    ze_fence_handle_t fence;
    put(list, letter, 'a', NULL, NULL);
    ze_event_handle_t gate = hold(list);
    OK(zeCommandListClose(list));
    OK(zeFenceCreate(queue, &(ze_fence_desc_t){TAG(FENCE_DESC), .flags = ZE_FENCE_FLAG_SIGNALED}, &fence));
    OK(zeFenceQueryStatus(fence));
    OK(zeFenceReset(fence));
    PENDING(zeFenceQueryStatus(fence));
    FAILS(INVALID_SYNCHRONIZATION_OBJECT, "another queue", zeCommandQueueExecuteCommandLists(new_queue(.ordinal = 1), 1, &list, fence));
    OK(zeCommandQueueExecuteCommandLists(queue, 1, &list, fence));
    PENDING(zeFenceHostSynchronize(fence, 1000000));
    PENDING(zeCommandQueueSynchronize(queue, 1000000));
    OK(zeEventHostSignal(gate));
    OK(zeFenceHostSynchronize(fence, FOREVER));
    EQUAL(*letter, 'a');
}

CASE(timestamps_are_in_order_on_one_clock) {
    start();
    uint64_t host_before, host_after, before, after, *written = on_host(8);
    ze_kernel_timestamp_result_t times, *copied = on_host(2 * sizeof times);
    ze_event_handle_t event = event_in_pool(ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP, NULL);
    ze_command_list_handle_t list = in_order();
    PENDING(zeEventQueryKernelTimestamp(event, &times));

    OK(zeDeviceGetGlobalTimestamps(device, &host_before, &before));
    OK(zeCommandListAppendLaunchKernel(list, BUILTIN("sleep", ARG(800000ul)), &(ze_group_count_t){1, 1, 1}, event, 0, NULL));
    OK(zeCommandListAppendWriteGlobalTimestamp(list, written, NO_EVENTS));
    OK(zeCommandListAppendQueryKernelTimestamps(list, 1, &event, copied, &(size_t){sizeof times}, NO_EVENTS));
    OK(finish(list));
    OK(zeDeviceGetGlobalTimestamps(device, &host_after, &after));
    OK(zeEventQueryKernelTimestamp(event, &times));

    /* Counted from `before` in 32 bits, since the timers wrap. A tick is 80 ns. */
    uint32_t began = times.global.kernelStart - before, ended = times.global.kernelEnd - before;
    uint32_t stamped = *written - before, all = after - before;
    CHECK(began < ended && ended <= stamped && stamped <= all);
    CHECK(times.global.kernelEnd >> 32 == 0 && after >> 36 == 0);
    CHECK(all - (host_after - host_before) / 80 <= 1);
    CHECK(!memcmp(&copied[1], &times, sizeof times));
    OK(zeEventHostSignal(event = new_event()));
    FAILS(INVALID_SYNCHRONIZATION_OBJECT, "without a timestamp flag", zeEventQueryKernelTimestamp(event, &times));
}

static void wait_on_host(void *event) { OK(zeEventHostSynchronize(event, FOREVER)); }

CASE(host_functions_may_block) {
    start();
    ze_event_handle_t events[33];
    for (int i = 0; i <= 32; i++) events[i] = new_event();
    for (int i = 0; i < 32; i++) OK(zeCommandListAppendHostFunction(immediate(), wait_on_host, events[i + 1], NULL, events[i], 0, NULL));
    PENDING(zeEventHostSynchronize(events[0], 1000000));
    OK(zeEventHostSignal(events[32]));
    OK(zeEventHostSynchronize(events[0], FOREVER));
}

static void nap_often(void *kernel) {
    for (int i = 0; i < 300; i++) run(kernel, 1);
}

CASE(a_host_function_may_wait_for_a_sleeping_kernel) {
    start();
    OK(zeCommandListAppendHostFunction(synchronous(), nap_often, BUILTIN("sleep", ARG(300000ul)), NULL, NO_EVENTS));
}

static void *pass_numbers_between_queues(void *unused) {
    ze_command_list_handle_t there = in_order(), back = in_order();
    ze_event_handle_t sent = counter_event(ZE_EVENT_COUNTER_BASED_FLAG_IMMEDIATE);
    for (uint32_t round = 1, seen; round <= 1000; round++) {
        void *block = on_device(4);
        OK(zeCommandListAppendMemoryFill(there, block, &round, 4, 4, sent, 0, NULL));
        OK(zeCommandListAppendMemoryCopy(back, &seen, block, 4, NULL, 1, &sent));
        OK(finish(back));
        EQUAL(seen, round);
        OK(zeMemFree(context, block));
    }
    return unused;
}

CASE(threads_lose_no_wake_up) {
    start();
    pthread_t threads[6];
    for (int i = 0; i < 6; i++) EQUAL(pthread_create(&threads[i], NULL, pass_numbers_between_queues, NULL), 0);
    for (int i = 0; i < 6; i++) EQUAL(pthread_join(threads[i], NULL), 0);
}

CASE(a_program_may_exit_with_work_pending) {
    start();
    hold(immediate());
    OK(launch(immediate(), BUILTIN("wait_u32", ARG(on_host(4)), ARG(1u)), 1));
}

/* Nothing orders the reset before the second wait but the engine that both lists use. */
CASE(queues_of_one_engine_start_their_commands_in_order) {
    start();
    ze_command_list_handle_t first = immediate(), second = immediate();
    ze_event_handle_t event = new_event();
    char *byte = on_host(1);
    for (int round = 1; round < 100; round++) {
        OK(zeCommandListAppendEventReset(first, event));
        OK(zeCommandListAppendMemoryFill(first, byte, &(char){round}, 1, 1, event, 0, NULL));
        OK(zeCommandListAppendWaitOnEvents(second, 1, &event));
        OK(finish(second));
        EQUAL(*byte, round);
    }
}
