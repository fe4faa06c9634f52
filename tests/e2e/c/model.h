/* Random calls, right and wrong, against a model of what they must give.
 *
 * Each submission waits for the event of the one before, whichever list or queue it goes to. So the
 * model can apply a command when it is submitted, and a correct driver has nothing to report. */
#pragma once
#include "sysman.h"

enum { BLOCKS = 12, LISTS = 4, QUEUES = 2, RECORDINGS = 3, COMMANDS = 4, LINKS = 24, TILES = 2 };
enum kind { HOST, DEVICE, SHARED };

typedef struct {
    uint32_t *memory, *expected;
    size_t words;
    enum kind kind;
    unsigned tile, context;
    number serial;
} block;

typedef struct {
    enum { COPY, FILL, IOTA, SAXPY } verb;
    block *to, *from;
    number to_serial, from_serial;
    size_t to_start, from_start, words;
    uint32_t value;
} command;

typedef struct {
    ze_command_list_handle_t list;
    command commands[COMMANDS];
    unsigned count;
} recording;

typedef struct {
    /* Tells the models of one seed apart. */
    number player;
    /* Of 64 blocks, about this many are large enough for their commands to be shared among threads. */
    unsigned large_blocks;
    /* Nothing else takes memory, or reuses an address or a handle. */
    int is_alone;

    number state, serials;
    uint64_t capacity, used[TILES];
    ze_context_handle_t contexts[2];
    ze_module_handle_t module;
    ze_kernel_handle_t iota, saxpy;
    block blocks[BLOCKS];
    /* The first is synchronous. */
    ze_command_list_handle_t lists[LISTS];
    ze_command_queue_handle_t queues[QUEUES];
    recording recordings[RECORDINGS];

    /* The chain of submissions. If it is held, the host has yet to signal its first event. */
    ze_event_pool_handle_t pool;
    ze_event_handle_t events[LINKS];
    unsigned links, is_held;
    /* What carried each link, if a queue did. */
    ze_fence_handle_t fences[LINKS];
    ze_command_list_handle_t brackets[LINKS][2];
} model;

static inline number setting(const char *variable) { return getenv(variable) ? strtoull(getenv(variable), NULL, 0) : 1; }

static inline number seed(void) { return setting("ZEMOCK_TEST_SEED"); }

/* A count of repeats, times ZEMOCK_TEST_LENGTH. */
static inline number scaled(number count) { return count * setting("ZEMOCK_TEST_LENGTH"); }

static inline number below(model *m, number limit) {
    m->state = m->state * 6364136223846793005ull + 1442695040888963407ull;
    return (m->state >> 32) % limit;
}

#define ANY(array) (&(array)[below(m, COUNT(array))])

static inline int last_error_has(const char *part) {
    const char *text;
    OK(zeDriverGetLastErrorDescription(driver, &text));
    if (!strstr(text, part)) printf("the error is: %s\n", text);
    return strstr(text, part) != NULL;
}

#define REFUSED(error, cause, call) \
    (equal((call), ZE_RESULT_ERROR_##error, #call, __FILE__, __LINE__), CHECK(last_error_has(cause)))

static inline uint64_t charge(size_t words) { return (4 * words + 4095) / 4096 * 4096; }

static inline void release(model *m) {
    if (m->is_held) OK(zeEventHostSignal(m->events[0]));
    m->is_held = 0;
}

/* Waits for the chain, and starts a new one. */
static inline void settle(model *m) {
    release(m);
    if (m->links) {
        ze_fence_handle_t fence = m->fences[m->links - 1];
        if (fence && below(m, 2)) OK(zeFenceHostSynchronize(fence, FOREVER));
        else OK(zeEventHostSynchronize(m->events[m->links - 1], FOREVER));
    }
    for (unsigned i = 0; i < m->links; i++) OK(zeEventQueryStatus(m->events[i]));
    for (; m->links; m->links--) {
        unsigned i = m->links - 1;
        if (m->fences[i]) {
            OK(zeFenceHostSynchronize(m->fences[i], FOREVER));
            OK(zeFenceDestroy(m->fences[i]));
            for (int end = 0; end < 2; end++) OK(zeCommandListDestroy(m->brackets[i][end]));
            m->fences[i] = NULL;
        }
        OK(zeEventHostReset(m->events[i]));
        PENDING(zeEventQueryStatus(m->events[i]));
    }
}

/* The last three arguments of the chain's next command. */
#define NEXT_LINK m->events[m->links], m->links > 0, m->links ? &m->events[m->links - 1] : NULL

static inline void verify(model *m, block *b) {
    settle(m);
    uint32_t *seen = b->memory;
    if (b->kind == DEVICE) {
        seen = malloc(4 * b->words);
        OK(zeCommandListAppendMemoryCopy(m->lists[0], seen, b->memory, 4 * b->words, NO_EVENTS));
    }
    if (memcmp(seen, b->expected, 4 * b->words))
        for (size_t i = 0; i < b->words; i++) EQUAL(seen[i], b->expected[i]);
    if (b->kind == DEVICE) free(seen);
}

static inline void allocate(model *m, block *b) {
    size_t words = 1 + below(m, below(m, 64) < m->large_blocks ? 600000 : 3000), alignment = 1ul << below(m, 22);
    block new = {.words = words, .kind = below(m, 3), .tile = below(m, TILES), .context = below(m, 2), .serial = ++m->serials};
    ze_context_handle_t in = m->contexts[new.context];
    void **out = (void **)&new.memory;
    ze_result_t result = new.kind == HOST     ? zeMemAllocHost(in, &host_desc, 4 * words, alignment, out)
                         : new.kind == DEVICE ? zeMemAllocDevice(in, &device_desc, 4 * words, alignment, devices[new.tile], out)
                                              : zeMemAllocShared(in, &device_desc, &host_desc, 4 * words, alignment, devices[new.tile], out);
    if (new.kind != HOST && m->used[new.tile] + charge(words) > m->capacity) {
        REFUSED(OUT_OF_DEVICE_MEMORY, "free out of", result);
        return;
    }
    OK(result);
    EQUAL((uintptr_t)new.memory % alignment, 0);
    if (new.kind != HOST) m->used[new.tile] += charge(words);
    new.expected = calloc(words, 4);
    if (new.kind == DEVICE && getenv("ZEMOCK_CHECK")) memset(new.expected, 0x7f, 4 * words);
    *b = new;
}

static inline void deallocate(model *m, block *b) {
    ze_context_handle_t in = m->contexts[b->context];
    if (below(m, 2)) {
        verify(m, b);
        OK(zeMemFree(in, b->memory));
    } else {
        release(m);
        ze_memory_free_ext_desc_t blocking = {TAG(MEMORY_FREE_EXT_DESC), .freePolicy = ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_BLOCKING_FREE};
        OK(zeMemFreeExt(in, &blocking, b->memory));
    }
    if (m->is_alone && !below(m, 4)) {
        REFUSED(INVALID_ARGUMENT, "freed", zeMemFree(in, b->memory));
        REFUSED(INVALID_ARGUMENT, "freed", zeCommandListAppendMemoryFill(m->lists[0], b->memory, "x", 1, 1, NO_EVENTS));
    }
    if (b->kind != HOST) m->used[b->tile] -= charge(b->words);
    free(b->expected);
    *b = (block){0};
}

static inline void query(model *m, block *b) {
    void *base, *inside = b->memory + below(m, b->words);
    size_t size;
    ze_memory_allocation_properties_t properties = {TAG(MEMORY_ALLOCATION_PROPERTIES)};
    ze_device_handle_t home;
    OK(zeMemGetAddressRange(m->contexts[b->context], inside, &base, &size));
    CHECK(base == b->memory && size == 4 * b->words);
    OK(zeMemGetAllocProperties(m->contexts[b->context], inside, &properties, &home));
    EQUAL(properties.type, ZE_MEMORY_TYPE_HOST + b->kind);
    CHECK(b->kind == HOST || home == devices[b->tile]);
    if (m->is_alone) EQUAL(free_memory(devices[b->tile]), m->capacity - m->used[b->tile]);
}

/* Says whether the blocks that it drew exist. */
static inline int invent(model *m, command *c) {
    block *to = ANY(m->blocks), *from = ANY(m->blocks);
    if (!to->memory || !from->memory || to == from) return 0;
    *c = (command){.verb = below(m, 4), .to = to, .from = from, .value = below(m, 1ull << 32)};
    if (c->verb == FILL || c->verb == IOTA) c->from = from = to;
    c->to_serial = to->serial, c->from_serial = from->serial;
    c->words = 1 + below(m, to->words < from->words ? to->words : from->words);
    c->to_start = below(m, to->words - c->words + 1);
    c->from_start = below(m, from->words - c->words + 1);
    return 1;
}

static inline void apply(const command *c) {
    uint32_t *to = c->to->expected + c->to_start, *from = c->from->expected + c->from_start;
    for (size_t i = 0; i < c->words; i++)
        to[i] = c->verb == COPY ? from[i] : c->verb == FILL ? c->value : c->verb == IOTA ? c->value + i : to[i] + c->value * from[i];
}

static inline ze_result_t append(model *m, ze_command_list_handle_t list, const command *c, ze_event_handle_t signal,
                                 uint32_t wait_count, ze_event_handle_t *waits) {
    uint32_t *to = c->to->memory + c->to_start, *from = c->from->memory + c->from_start, next = 0, group = 1 << below(m, 9);
    if (c->verb == COPY) return zeCommandListAppendMemoryCopy(list, to, from, 4 * c->words, signal, wait_count, waits);
    if (c->verb == FILL) return zeCommandListAppendMemoryFill(list, to, &c->value, 4, 4 * c->words, signal, wait_count, waits);
    ze_kernel_handle_t kernel = c->verb == IOTA ? m->iota : m->saxpy;
    OK(zeKernelSetArgumentValue(kernel, next++, 4, &c->value));
    if (c->verb == SAXPY) OK(zeKernelSetArgumentValue(kernel, next++, 8, &from));
    OK(zeKernelSetArgumentValue(kernel, next++, 8, &to));
    OK(zeKernelSetArgumentValue(kernel, next++, 8, &c->words));
    OK(zeKernelSetGroupSize(kernel, group, 1, 1));
    return zeCommandListAppendLaunchKernel(list, kernel, &(ze_group_count_t){(c->words + group - 1) / group, 1, 1}, signal, wait_count, waits);
}

static inline void submit(model *m) {
    command c;
    ze_command_list_handle_t *list = ANY(m->lists);
    if (!invent(m, &c)) return;
    if (list == m->lists) release(m);
    OK(append(m, *list, &c, NEXT_LINK));
    m->links++;
    apply(&c);
}

static inline ze_command_list_handle_t new_regular(model *m) {
    ze_command_list_handle_t list;
    OK(zeCommandListCreate(m->contexts[0], devices[0], &(ze_command_list_desc_t){TAG(COMMAND_LIST_DESC)}, &list));
    return list;
}

static inline void record(model *m, recording *r) {
    settle(m);
    OK(zeCommandListReset(r->list));
    for (r->count = 0; r->count < COMMANDS && invent(m, &r->commands[r->count]); r->count++) {
        OK(append(m, r->list, &r->commands[r->count], NO_EVENTS));
        OK(zeCommandListAppendBarrier(r->list, NO_EVENTS));
    }
    if (!below(m, 8)) REFUSED(INVALID_ARGUMENT, "not closed", execute(m->queues[0], r->list));
    OK(zeCommandListClose(r->list));
}

/* Executes a recording between two lists that tie it into the chain. */
static inline void replay(model *m, recording *r) {
    ze_command_queue_handle_t queue = *ANY(m->queues);
    for (command *c = r->commands; c < r->commands + r->count; c++) {
        if (c->to->serial == c->to_serial && c->from->serial == c->from_serial) continue;
        REFUSED(INVALID_ARGUMENT, "has been freed", execute(queue, r->list));
        record(m, r);
        break;
    }
    ze_command_list_handle_t before = new_regular(m), after = new_regular(m);
    if (m->links) OK(zeCommandListAppendWaitOnEvents(before, 1, &m->events[m->links - 1]));
    OK(zeCommandListAppendBarrier(after, m->events[m->links], 0, NULL));
    OK(zeCommandListClose(before));
    OK(zeCommandListClose(after));
    OK(zeFenceCreate(queue, &(ze_fence_desc_t){TAG(FENCE_DESC)}, &m->fences[m->links]));
    OK(zeCommandQueueExecuteCommandLists(queue, 3, (ze_command_list_handle_t[]){before, r->list, after}, m->fences[m->links]));
    m->brackets[m->links][0] = before, m->brackets[m->links][1] = after;
    m->links++;
    for (unsigned i = 0; i < r->count; i++) apply(&r->commands[i]);
}

static inline void hold_or_poll(model *m) {
    if (!m->links) m->links = m->is_held = 1;
    if (!m->is_held) return;
    unsigned link = below(m, m->links);
    PENDING(zeEventHostSynchronize(m->events[link], below(m, 2) * 20000));
    if (m->fences[link]) PENDING(zeFenceQueryStatus(m->fences[link]));
}

static inline void renew_list(model *m, ze_command_list_handle_t *list) {
    if (*list) {
        settle(m);
        OK(finish(*list));
        OK(zeCommandListDestroy(*list));
        if (m->is_alone) REFUSED(INVALID_NULL_HANDLE, "has been destroyed", zeCommandListDestroy(*list));
    }
    ze_command_queue_desc_t desc = {TAG(COMMAND_QUEUE_DESC), .flags = below(m, 2) ? ZE_COMMAND_QUEUE_FLAG_IN_ORDER : 0, .priority = below(m, 3),
                                    .mode = list == m->lists ? ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS : ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS};
    OK(zeCommandListCreateImmediate(m->contexts[0], devices[below(m, TILES)], &desc, list));
}

static inline void renew_queue(model *m, ze_command_queue_handle_t *queue) {
    if (*queue) {
        settle(m);
        OK(zeCommandQueueSynchronize(*queue, FOREVER));
        OK(zeCommandQueueDestroy(*queue));
        if (m->is_alone) REFUSED(INVALID_NULL_HANDLE, "has been destroyed", execute(*queue, m->recordings[0].list));
    }
    OK(zeCommandQueueCreate(m->contexts[0], devices[0], &(ze_command_queue_desc_t){TAG(COMMAND_QUEUE_DESC), .priority = below(m, 3)}, queue));
}

static inline void renew_event(model *m, unsigned index) {
    if (m->events[index]) {
        settle(m);
        OK(zeEventDestroy(m->events[index]));
        if (m->is_alone) REFUSED(INVALID_NULL_HANDLE, "stale", zeCommandListAppendBarrier(*ANY(m->lists), NULL, 1, &m->events[index]));
    }
    OK(zeEventCreate(m->pool, &(ze_event_desc_t){TAG(EVENT_DESC), .index = index}, &m->events[index]));
    /* Once a list has been asked to reset an event, no card makes it counter-based. */
    ze_command_list_handle_t scratch;
    OK(zeCommandListCreate(m->contexts[0], devices[0], &(ze_command_list_desc_t){TAG(COMMAND_LIST_DESC)}, &scratch));
    OK(zeCommandListAppendEventReset(scratch, m->events[index]));
    OK(zeCommandListDestroy(scratch));
}

/* The second context, which has only memory. */
static inline void renew_context(model *m) {
    for (block *b = m->blocks; b < m->blocks + BLOCKS; b++)
        if (b->memory && b->context == 1) deallocate(m, b);
    OK(zeContextDestroy(m->contexts[1]));
    if (m->is_alone) REFUSED(INVALID_NULL_HANDLE, "has been destroyed", zeMemAllocHost(m->contexts[1], &host_desc, 1, 0, &(void *){0}));
    OK(zeContextCreate(driver, &(ze_context_desc_t){TAG(CONTEXT_DESC)}, &m->contexts[1]));
}

/* Each call gets any handle but the right one. */
static inline void confuse_handles(model *m) {
    void *handles[] = {m->contexts[0], m->lists[1], m->queues[0], m->events[0], m->pool, m->iota, m->module,
                       driver, devices[0], NULL, (char *)m->pool + 1 + below(m, 8), m, (void *)(1 + below(m, 1ull << 32) * 2)};
    unsigned call = below(m, 7), given = (call + 1 + below(m, COUNT(handles) - 1)) % COUNT(handles);
    void *wrong = handles[given];
    ze_result_t result = call == 0   ? zeContextDestroy(wrong)
                         : call == 1 ? zeCommandListAppendBarrier(wrong, NEXT_LINK)
                         : call == 2 ? zeCommandQueueSynchronize(wrong, FOREVER)
                         : call == 3 ? zeEventHostSignal(wrong)
                         : call == 4 ? zeEventPoolDestroy(wrong)
                         : call == 5 ? zeCommandListAppendLaunchKernel(m->lists[1], wrong, &(ze_group_count_t){1, 1, 1}, NEXT_LINK)
                                     : zeModuleDestroy(wrong);
    REFUSED(INVALID_NULL_HANDLE, given < 9 ? "wrong type" : given == 9 ? "is null" : "not a handle", result);
}

/* None of these may leave a trace, in the memory or in the chain. */
static inline void misuse(model *m, block *b) {
    ze_command_list_handle_t list = *ANY(m->lists);
    size_t start = below(m, b->words), excess = 4 * (b->words - start) + 1 + (below(m, 2) ? below(m, 9) : 1ull << below(m, 63));
    void *out;
    switch (below(m, 8)) {
    case 0: REFUSED(INVALID_ARGUMENT, "past the end", zeCommandListAppendMemoryFill(list, b->memory + start, "x", 1, excess, NEXT_LINK)); break;
    case 1: REFUSED(INVALID_ARGUMENT, "past the end", zeCommandListAppendMemoryCopy(list, b->memory + start, b->expected, excess, NEXT_LINK)); break;
    case 2: REFUSED(INVALID_NULL_POINTER, "source is null", zeCommandListAppendMemoryCopy(list, b->memory, NULL, 4, NEXT_LINK)); break;
    case 3: REFUSED(UNSUPPORTED_SIZE, "the size is 0", zeMemAllocHost(m->contexts[0], &host_desc, 0, 0, &out)); break;
    case 4: REFUSED(UNSUPPORTED_SIZE, "maxMemAllocSize", zeMemAllocDevice(m->contexts[0], &device_desc, SIZE_MAX >> below(m, 24), 0, devices[0], &out)); break;
    case 5: REFUSED(INVALID_ARGUMENT, "not an immediate list", finish(ANY(m->recordings)->list)); break;
    case 6: REFUSED(INVALID_ARGUMENT, "an immediate list", execute(m->queues[0], list)); break;
    case 7: REFUSED(INVALID_ARGUMENT, "not Level Zero memory", zeMemFree(m->contexts[0], b->expected)); break;
    }
}

static inline void step(model *m) {
    if (m->links == LINKS) settle(m);
    block *b = ANY(m->blocks);
    if (!b->memory) return allocate(m, b);
    switch (below(m, 64)) {
    case 0 ... 25: return submit(m);
    case 26 ... 33: return replay(m, ANY(m->recordings));
    case 34 ... 39: return hold_or_poll(m);
    case 40 ... 43: return misuse(m, b);
    case 44 ... 47: return confuse_handles(m);
    case 48 ... 51: return query(m, b);
    case 52 ... 55: return deallocate(m, b);
    case 56 ... 58: return verify(m, b);
    case 59: return record(m, ANY(m->recordings));
    case 60: return renew_list(m, ANY(m->lists));
    case 61: return renew_queue(m, ANY(m->queues));
    case 62: return renew_event(m, below(m, LINKS));
    case 63: if (!below(m, 4)) renew_context(m);
    }
}

/* Makes `steps` random moves on the first two devices, and destroys all that it has made. */
static inline void play(model *m, number steps) {
    m->state = seed() << 20 | m->player;
    m->capacity = m->is_alone ? free_memory(devices[0]) : UINT64_MAX;
    for (int i = 0; i < 2; i++) OK(zeContextCreate(driver, &(ze_context_desc_t){TAG(CONTEXT_DESC)}, &m->contexts[i]));
    ze_module_desc_t builtin = module_desc(ZE_MODULE_FORMAT_NATIVE, "zemock:builtin", 14);
    OK(zeModuleCreate(m->contexts[0], devices[0], &builtin, &m->module, NULL));
    m->iota = KERNEL(m->module, "iota_u32"), m->saxpy = KERNEL(m->module, "saxpy_u32");
    OK(zeEventPoolCreate(m->contexts[0], &(ze_event_pool_desc_t){TAG(EVENT_POOL_DESC), NULL, ZE_EVENT_POOL_FLAG_HOST_VISIBLE, LINKS}, 0, NULL, &m->pool));
    for (int i = 0; i < LINKS; i++) renew_event(m, i);
    for (int i = 0; i < LISTS; i++) renew_list(m, &m->lists[i]);
    for (int i = 0; i < QUEUES; i++) renew_queue(m, &m->queues[i]);
    for (int i = 0; i < RECORDINGS; i++) OK(zeCommandListClose(m->recordings[i].list = new_regular(m)));

    for (number i = 0; i < steps; i++) {
        if (i % 256 == 0) alarm(120); /* only a run that makes no progress has hung */
        step(m);
    }

    settle(m);
    for (block *b = m->blocks; b < m->blocks + BLOCKS; b++)
        if (b->memory) verify(m, b), deallocate(m, b);
    for (int i = 0; i < RECORDINGS; i++) OK(zeCommandListDestroy(m->recordings[i].list));
    for (int i = 0; i < QUEUES; i++) OK(zeCommandQueueDestroy(m->queues[i]));
    for (int i = 0; i < LISTS; i++) OK(zeCommandListDestroy(m->lists[i]));
    for (int i = 0; i < LINKS; i++) OK(zeEventDestroy(m->events[i]));
    OK(zeEventPoolDestroy(m->pool));
    OK(zeKernelDestroy(m->iota));
    OK(zeKernelDestroy(m->saxpy));
    OK(zeModuleDestroy(m->module));
    for (int i = 0; i < 2; i++) OK(zeContextDestroy(m->contexts[i]));
}
