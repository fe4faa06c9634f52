/* Recorded graphs, and visits of the calls that a graph or a list has kept. */
#include "client.h"

typedef ze_command_list_handle_t list_t;
typedef ze_event_handle_t event_t;
typedef void *graph_t;
typedef void hook(const char *name, void *data, uint32_t *wait_count, event_t **waits, event_t *signal);
typedef struct { HEADER; void *data; list_t target; hook *before; uint32_t reappends; hook *after; } visit_desc;
typedef struct { HEADER; const char *name; void *callback; } visitor;
typedef struct { uint32_t x, y, z; } triple;

enum { YES = 0x7fff0000, NO = 0x7fff0001, INVALID_GRAPH = 0x7fff0002, CAN_BE_VISITED = 1 << 6 };

#define begin_capture(list) LATER(zeCommandListBeginGraphCaptureExt, list_t, void *)(list, NULL)
#define is_capturing LATER(zeCommandListIsGraphCaptureEnabledExt, list_t)
#define is_empty LATER(zeGraphIsEmptyExt, graph_t)
#define get_graph LATER(zeCommandListGetGraphExt, list_t, graph_t *)
#define try_instantiate(graph, out) LATER(zeGraphInstantiateExt, graph_t, void *, graph_t *)(graph, NULL, out)
#define append_graph(list, graph, ...) LATER(zeCommandListAppendGraphExt, list_t, graph_t, void *, event_t, uint32_t, event_t *)(list, graph, NULL, __VA_ARGS__)
#define destroy_graph LATER(zeGraphDestroyExt, graph_t)
#define destroy_executable LATER(zeExecutableGraphDestroyExt, graph_t)
#define launch_with_arguments LATER(zeCommandListAppendLaunchKernelWithArguments, list_t, ze_kernel_handle_t, triple, triple, void **, void *, event_t, uint32_t, event_t *)
#define visit_list BY_NAME(zeCommandListVisitExt, list_t, visit_desc *)

static graph_t end_capture(list_t list) {
    graph_t graph;
    OK(LATER(zeCommandListEndGraphCaptureExt, list_t, void *, graph_t *)(list, NULL, &graph));
    return graph;
}

static graph_t instantiate(graph_t graph) {
    graph_t executable;
    OK(try_instantiate(graph, &executable));
    return executable;
}

static event_t counter_event(uint32_t more_flags) {
    event_t event;
    OK(zeEventCounterBasedCreate(context, device, &(counter_event_desc){TAG(EVENT_COUNTER_BASED_DESC), .flags = 3 | more_flags}, &event));
    return event;
}

static void scale(list_t list, uint32_t *value, uint32_t factor) {
    ze_kernel_handle_t kernel = BUILTIN("scale_u32", ARG(factor), ARG(value), ARG(value), ARG(1ul));
    OK(launch(list, kernel, 1));
    OK(zeKernelDestroy(kernel));
}

static void count_call(void *count) { ++*(int *)count; }

CASE(a_graph_keeps_what_its_calls_pointed_to, "on=arc-b580", "on=arc-b580 ZEMOCK_CHECK=1 ZEMOCK_SUPPRESS=leak ZEMOCK_SHUFFLE=1 ZEMOCK_TRACE=trace.json") {
    start();
    uint32_t *values = memset(on_host(32), 0, 32), *second = values + 1, *fifth = values + 4, number = 3;
    uint64_t length = 2;
    int calls = 0, destructions = 0;
    list_t list = in_order();
    OK(begin_capture(list));
    OK(zeCommandListAppendMemoryFill(list, second, &number, 4, 12, NO_EVENTS));
    number = 5;
    OK(launch_with_arguments(list, BUILTIN("fill_u32"), (triple){1, 1, 1}, (triple){2, 1, 1}, (void *[]){&number, &fifth, &length}, NULL, NO_EVENTS));
    number = length = 0;
    ze_kernel_handle_t kernel = BUILTIN("scale_u32", ARG(2u), ARG(values), ARG(values), ARG(2ul));
    OK(launch(list, kernel, 2));
    OK(zeKernelSetArgumentValue(kernel, 0, 4, &number));
    OK(zeCommandListAppendHostFunction(list, count_call, &calls, NULL, NO_EVENTS));
    graph_t graph = end_capture(list), executable = instantiate(graph);
    OK(LATER(zeGraphSetDestructionCallbackExt, graph_t, void (*)(void *), void *, void *)(graph, count_call, &destructions, NULL));
    OK(destroy_graph(graph));
    OK(finish(list));
    CHECK(values[1] == 0 && calls == 0 && destructions == 1);

    values[0] = 1;
    event_t gate = new_event(), done = counter_event(0);
    OK(append_graph(list, executable, NULL, 1, &gate));
    OK(append_graph(list, executable, done, 0, NULL));
    PENDING(zeEventHostSynchronize(done, 1000000));
    OK(zeEventHostSignal(gate));
    OK(zeEventHostSynchronize(done, FOREVER));
    CHECK(!memcmp(values, (uint32_t[]){4, 6, 3, 3, 5, 5, 0}, 28) && calls == 2);
    OK(destroy_executable(executable));
}

CASE(lists_fork_and_join, "on=arc-b580", "on=arc-b580 ZEMOCK_CHECK=1 ZEMOCK_SUPPRESS=leak ZEMOCK_SHUFFLE=1") {
    start();
    uint32_t *values = on_host(12);
    list_t primary = in_order(), fork = in_order();
    event_t forked = counter_event(0), joined = counter_event(0);
    OK(begin_capture(primary));
    scale(primary, values, 2);
    OK(zeCommandListAppendSignalEvent(primary, forked));
    EQUAL(is_capturing(fork), NO);
    OK(zeCommandListAppendMemoryCopy(fork, values + 1, values, 4, NULL, 1, &forked));
    EQUAL(is_capturing(fork), YES);
    scale(fork, values + 1, 3);
    OK(zeCommandListAppendSignalEvent(fork, joined));
    OK(zeCommandListAppendMemoryCopy(primary, values + 2, values + 1, 4, NULL, 1, &joined));
    FAILS(UNSUPPORTED_FEATURE, "is capturing", finish(fork));
    FAILS(UNSUPPORTED_FEATURE, "still capturing", zeEventHostSynchronize(joined, 0));
    FAILS(INVALID_COMMAND_LIST_TYPE, "cannot wait for an event of a graph", zeCommandListAppendWaitOnEvents(regular(), 1, &joined));
    graph_t graph = end_capture(primary), executable = instantiate(graph);
    EQUAL(is_capturing(fork), NO);
    EQUAL(is_empty(graph), NO);

    values[0] = 1;
    for (uint32_t expected = 6; expected < 50; expected *= 2) {
        OK(append_graph(primary, executable, NO_EVENTS));
        OK(finish(primary));
        EQUAL(values[2], expected);
    }

    char text[4096] = "";
    OK(LATER(zeGraphDumpContentsExt, graph_t, const char *, void *)(graph, "graph.dot", NULL));
    CHECK(fread(text, 1, sizeof text - 1, fopen("graph.dot", "r")) && !strncmp(text, "digraph", 7));
    CHECK(strstr(text, "zeCommandListAppendMemoryCopy") && strstr(text, "size: 4") && strstr(text, "call2 -> call3;"));
    CHECK(strstr(text, "call1 -> call2 [style=dashed]") && strstr(text, "call4 -> call5 [style=dashed]"));
}

CASE(mistakes_show_when_a_graph_is_instantiated, "on=arc-b580") {
    start();
    list_t primary = in_order(), fork = in_order();
    event_t event = counter_event(0);
    graph_t executable;
    OK(begin_capture(primary));
    OK(zeCommandListAppendSignalEvent(primary, event));
    OK(zeCommandListAppendWaitOnEvents(fork, 1, &event));
    graph_t graph = end_capture(primary);
    EQUAL(is_empty(graph), INVALID_GRAPH);
    FAILS(INVALID_ARGUMENT, "has forked off", try_instantiate(graph, &executable));

    OK(begin_capture(primary));
    OK(zeCommandListAppendMemoryCopy(primary, on_host(4), on_host(8), 8, NO_EVENTS));
    graph = end_capture(primary);
    FAILS(INVALID_ARGUMENT, "call 0 of the graph, zeCommandListAppendMemoryCopy*past the end", try_instantiate(graph, &executable));
}

CASE(a_paused_capture_lets_commands_run, "on=arc-b580") {
    start();
    uint32_t *value = on_host(4);
    list_t list = in_order();
    graph_t graph;
    *value = 1;
    OK(begin_capture(list));
    OK(get_graph(list, &graph));
    scale(list, value, 2);
    OK(BY_NAME(zeGraphPauseCaptureExt, graph_t)(graph));
    scale(list, value, 3);
    OK(finish(list));
    EQUAL(*value, 3);
    OK(BY_NAME(zeGraphResumeCaptureExt, graph_t)(graph));
    scale(list, value, 5);
    OK(append_graph(list, instantiate(end_capture(list)), NO_EVENTS));
    OK(finish(list));
    EQUAL(*value, 30);
}

CASE(only_an_external_event_follows_each_replay, "on=arc-b580") {
    start();
    list_t list = in_order();
    event_t external = counter_event(0x40), internal = counter_event(0), gate = new_event();
    OK(begin_capture(list));
    OK(zeCommandListAppendSignalEvent(list, external));
    OK(zeCommandListAppendSignalEvent(list, internal));
    graph_t executable = instantiate(end_capture(list));
    OK(zeCommandListAppendSignalEvent(list, external));
    OK(zeCommandListAppendSignalEvent(list, internal));
    OK(finish(list));
    OK(append_graph(list, executable, NULL, 1, &gate));
    PENDING(zeEventQueryStatus(external));
    OK(zeEventQueryStatus(internal));
    OK(zeEventHostSignal(gate));
    OK(zeEventHostSynchronize(external, FOREVER));
}

static ze_result_t fill_twice_as_much(list_t list, void *to, const void *pattern, size_t length, size_t size, event_t signal,
                                      uint32_t count, event_t *waits, void *target) {
    CHECK(list != target);
    return zeCommandListAppendMemoryFill(target, to, pattern, length, 2 * size, signal, count, waits);
}

static event_t added;

static void add_signal(const char *name, void *target, uint32_t *wait_count, event_t **waits, event_t *signal) {
    CHECK(target && !*wait_count && !*waits);
    if (!strcmp(name, "zeCommandListAppendLaunchKernel")) *signal = added;
}

CASE(a_visitor_rewrites_a_list) {
    start();
    uint32_t *values = memset(on_host(12), 0, 12);
    list_t list = regular(.flags = CAN_BE_VISITED), target = in_order();
    OK(zeCommandListAppendMemoryFill(list, values, &(uint32_t){7}, 4, 4, NO_EVENTS));
    scale(list, values + 1, 2);
    added = new_event();
    visitor of_fills = {0x30031, NULL, "zeCommandListAppendMemoryFill", fill_twice_as_much};
    OK(visit_list(list, &(visit_desc){0x30032, &of_fills, target, target, add_signal, 1, NULL}));
    OK(zeEventHostSynchronize(added, FOREVER));
    CHECK(values[0] == 7 && values[1] == 14 && values[2] == 0);
    FAILS(UNSUPPORTED_FEATURE, "without the flag", visit_list(regular(), &(visit_desc){.stype = 0x30032}));
}

CASE(a_visitor_sees_the_updates_of_a_mutable_list, "WITH_ARGUMENTS=0", "WITH_ARGUMENTS=1") {
    start();
    uint32_t *values = memset(on_host(32), 0, 32), one = 1;
    uint64_t id, length = 8;
    void *is_mutable = &(tagged_u32){0x20016, NULL, 0};
    list_t list = regular(.pNext = is_mutable, .flags = CAN_BE_VISITED), target = regular(.pNext = is_mutable);
    ze_kernel_handle_t kernel = BUILTIN("fill_u32", ARG(one), ARG(values), ARG(length));
    OK(LATER(zeCommandListGetNextCommandIdExp, list_t, tagged_u32 *, uint64_t *)(list, &(tagged_u32){0x20017, NULL, 0}, &id));
    if (is_set("WITH_ARGUMENTS", "1"))
        OK(launch_with_arguments(list, kernel, (triple){1, 1, 1}, (triple){2, 1, 1}, (void *[]){&one, &values, &length}, NULL, NO_EVENTS));
    else
        OK(launch(list, kernel, 2));
    struct { HEADER; uint64_t id; triple *count; } count = {0x2001a, NULL, id, &(triple){3, 1, 1}};
    struct { HEADER; uint64_t id; uint32_t index; size_t size; void *value; } value = {0x20019, &count, id, 0, 4, &(uint32_t){9}};
    OK(LATER(zeCommandListUpdateMutableCommandsExp, list_t, tagged_u32 *)(list, &(tagged_u32){0x20018, &value, 0}));
    OK(visit_list(list, &(visit_desc){.stype = 0x30032, .target = target, .reappends = 1}));
    OK(zeCommandListClose(target));
    OK(execute(new_queue(.mode = ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS), target));
    CHECK(values[0] == 9 && values[5] == 9 && values[6] == 0);
}
