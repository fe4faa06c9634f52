/* The loader's tracing layer. The runs under a real loader show that its layer behaves the same,
 * and that no call is traced twice there. */
#include "client.h"

#include <level_zero/layers/zel_tracing_api.h>
#include <level_zero/layers/zel_tracing_register_cb.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>

#define zelEnableTracingLayer LATER(zelEnableTracingLayer, void)
#define zelDisableTracingLayer LATER(zelDisableTracingLayer, void)
#define zelGetTracingLayerState LATER(zelGetTracingLayerState, bool *)
#define REGISTER(name, tracer, phase, callback) \
    LATER(zelTracer##name##RegisterCallback, zel_tracer_handle_t, zel_tracer_reg_t, void *)(tracer, ZEL_REGISTER_##phase, callback)

static bool is_preloaded(void) { return is_set("LOADER", getenv("LIBRARY")); }

/* A real layer gives the same code, and says nothing. */
#define REFUSES(error, message, call) (is_preloaded() ? FAILS(error, message, call) : GIVES(error, call))

static zel_tracer_handle_t new_tracer(void *user_data) {
    zel_tracer_handle_t tracer;
    OK(zelTracerCreate(&(zel_tracer_desc_t){ZEL_STRUCTURE_TYPE_TRACER_DESC, NULL, user_data}, &tracer));
    return tracer;
}

static void start_tracing(void) {
    start();
    if (!getenv("ZE_ENABLE_TRACING_LAYER")) OK(zelEnableTracingLayer());
}

static void count(void *, ze_result_t, void *calls, void **) { ++*(atomic_uint *)calls; }

static atomic_uint calls;

/* An enabled tracer that counts the calls of zeDeviceGetStatus. */
static zel_tracer_handle_t counter(void) {
    zel_tracer_handle_t tracer = new_tracer(&calls);
    OK(REGISTER(DeviceGetStatus, tracer, EPILOGUE, count));
    OK(zelTracerSetEnabled(tracer, true));
    return tracer;
}

static unsigned times_traced(void) {
    calls = 0;
    OK(zeDeviceGetStatus(device));
    return calls;
}

static bool is_layer_enabled(void) {
    bool is_enabled = false;
    OK(zelGetTracingLayerState(&is_enabled));
    return is_enabled;
}

static void double_the_size(ze_mem_alloc_host_params_t *call, ze_result_t result, void *, void **instance) {
    CHECK(result == ZE_RESULT_SUCCESS && *instance == NULL && *call->phContext == context);
    *instance = (void *)*call->psize;
    *call->psize *= 2;
}

static void note_the_result(ze_mem_alloc_host_params_t *call, ze_result_t result, void *seen, void **instance) {
    EQUAL(*call->psize, 2 * (size_t)*instance);
    *(ze_result_t *)seen = result;
}

CASE(a_prologue_changes_arguments_and_an_epilogue_sees_the_result, "via=preload", "via=loader", "via=current-driver",
     "ZE_ENABLE_TRACING_LAYER=1", "via=system-driver ZE_ENABLE_TRACING_LAYER=1") {
    ze_result_t seen = ZE_RESULT_NOT_READY;
    size_t size;
    start_tracing();
    zel_tracer_handle_t tracer = new_tracer(&seen);
    OK(zelTracerMemAllocHostRegisterCallback(tracer, ZEL_REGISTER_PROLOGUE, double_the_size));
    OK(zelTracerMemAllocHostRegisterCallback(tracer, ZEL_REGISTER_EPILOGUE, note_the_result));
    OK(zelTracerSetEnabled(tracer, true));
    OK(zeMemGetAddressRange(context, on_host(MIB), NULL, &size));
    CHECK(size == 2 * MIB && seen == ZE_RESULT_SUCCESS);
    FAILS(UNSUPPORTED_SIZE, "zeMemAllocHost", zeMemAllocHost(context, &host_desc, 0, 0, &(void *){0}));
    EQUAL(seen, ZE_RESULT_ERROR_UNSUPPORTED_SIZE);
}

static char order[16];

static void note_entry(void *, ze_result_t, void *name, void **instance) {
    strncat(order, name, 1);
    *instance = (char *)name + 1;
    OK(zeDeviceGetStatus(device));
}

static void note_exit(void *, ze_result_t, void *, void **instance) {
    strcat(order, *instance);
    OK(zeDeviceGetStatus(device));
}

CASE(tracers_run_in_the_order_of_enabling_and_do_not_trace_callbacks, "via=preload", "via=current-driver") {
    start_tracing();
    zel_tracer_handle_t tracers[] = {new_tracer("aA"), new_tracer("bB"), new_tracer("cC")};
    for (int i = 2; i >= 0; i--) {
        OK(REGISTER(DeviceGetStatus, tracers[i], PROLOGUE, note_entry));
        OK(REGISTER(DeviceGetStatus, tracers[i], EPILOGUE, note_exit));
        OK(zelTracerSetEnabled(tracers[i], true));
    }
    OK(zelTracerSetEnabled(tracers[1], false));
    OK(zelTracerSetEnabled(tracers[1], true));
    OK(zelTracerSetEnabled(tracers[2], true));
    OK(zeDeviceGetStatus(device));
    CHECK(!strcmp(order, "cabCAB"));
}

CASE(a_table_sets_only_the_callbacks_of_the_first_api, "via=preload", "via=current-driver") {
    start_tracing();
    zel_tracer_handle_t tracer = counter();
    OK(zelTracerSetEnabled(tracer, false));
    OK(REGISTER(DeviceSynchronize, tracer, EPILOGUE, count));
    zel_core_callbacks_t table = {.Global.pfnInitCb = (void *)count, .Driver.pfnGetCb = (void *)count,
                                  .VirtualMem.pfnQueryPageSizeCb = (void *)count};
    OK(zelTracerSetPrologues(tracer, &table));
    OK(zelTracerSetEpilogues(tracer, &table));
    OK(zelTracerSetEnabled(tracer, true));
    EQUAL(times_traced(), 0);
    OK(zeInit(0));
    EQUAL(calls, 0);
    OK(zeDriverGet(&(uint32_t){0}, NULL));
    OK(zeVirtualMemQueryPageSize(context, device, MIB, &(size_t){0}));
    OK(zeDeviceSynchronize(device));
    EQUAL(calls, 5);
}

static void note_context(void *, ze_context_handle_t result, void *seen, void **) { *(ze_context_handle_t *)seen = result; }

CASE(a_result_may_be_a_handle, "via=preload", "via=current-driver") {
    ze_context_handle_t seen = NULL;
    start_tracing();
    zel_tracer_handle_t tracer = new_tracer(&seen);
    OK(REGISTER(GetDefaultContext, tracer, EPILOGUE, note_context));
    OK(zelTracerSetEnabled(tracer, true));
    ze_context_handle_t usual = ((ze_context_handle_t(*)(void))later("zerGetDefaultContext"))();
    CHECK(usual && seen == usual);
}

CASE(the_layer_counts_its_users, "via=preload", "via=current-driver") {
    start();
    setenv("ZE_ENABLE_TRACING_LAYER", "1", 1); /* too late */
    counter();
    CHECK(!is_layer_enabled() && times_traced() == 0);
    OK(zelEnableTracingLayer());
    OK(zelEnableTracingLayer());
    OK(zelDisableTracingLayer());
    CHECK(is_layer_enabled() && times_traced() == 1);
    OK(zelDisableTracingLayer());
    CHECK(!is_layer_enabled() && times_traced() == 0);
}

CASE(the_variable_keeps_the_layer_on, "via=preload", "via=current-driver") {
    setenv("ZE_ENABLE_TRACING_LAYER", "1", 1);
    start();
    counter();
    OK(zelEnableTracingLayer());
    EQUAL(times_traced(), 1);
    OK(zelDisableTracingLayer());
    CHECK(is_layer_enabled() && times_traced() == 1);
}

CASE(nothing_is_traced_that_was_asked_for_before_init, "via=preload", "via=current-driver") {
    REFUSES(UNINITIALIZED, "no init call", zelTracerCreate(&(zel_tracer_desc_t){0}, &(zel_tracer_handle_t){0}));
    if (is_preloaded()) says("before the first init call");
    OK(zelEnableTracingLayer());
    start();
    counter();
    CHECK(is_layer_enabled() && times_traced() == 0);
}

/* As in loader 1.32. The next release ignores such a call. */
CASE(an_unmatched_disable_cancels_the_next_enable) {
    start();
    counter();
    says("the layer was not enabled");
    OK(zelDisableTracingLayer());
    OK(zelEnableTracingLayer());
    EQUAL(times_traced(), 0);
    OK(zelEnableTracingLayer());
    EQUAL(times_traced(), 1);
}

CASE(an_enabled_tracer_cannot_change_or_end, "via=preload", "via=current-driver") {
    start_tracing();
    zel_tracer_handle_t tracer = counter();
    REFUSES(INVALID_ARGUMENT, "is enabled", REGISTER(DeviceGetStatus, tracer, EPILOGUE, NULL));
    REFUSES(INVALID_ARGUMENT, "is enabled", zelTracerSetEpilogues(tracer, &(zel_core_callbacks_t){0}));
    REFUSES(HANDLE_OBJECT_IN_USE, "still enabled", zelTracerDestroy(tracer));
    EQUAL(times_traced(), 1);
    OK(zelTracerSetEnabled(tracer, false));
    OK(zelTracerSetEnabled(tracer, false));
    OK(zelTracerDestroy(tracer));
    EQUAL(times_traced(), 0);
}

static sem_t has_entered;
static atomic_bool is_disabled;

static void wait_until_disabled(void *, ze_result_t, void *, void **) {
    sem_post(&has_entered);
    while (!is_disabled) usleep(1000);
    usleep(20000); /* A destroy call that does not wait would return meanwhile. */
}

static void *get_status(void *) { return OK(zeDeviceGetStatus(device)), NULL; }

CASE(destroy_waits_for_a_call_in_flight, "via=preload", "via=current-driver") {
    pthread_t thread;
    start_tracing();
    zel_tracer_handle_t tracer = new_tracer(&calls);
    OK(REGISTER(DeviceGetStatus, tracer, PROLOGUE, wait_until_disabled));
    OK(REGISTER(DeviceGetStatus, tracer, EPILOGUE, count));
    OK(zelTracerSetEnabled(tracer, true));
    sem_init(&has_entered, 0, 0);
    pthread_create(&thread, NULL, get_status, NULL);
    sem_wait(&has_entered);
    OK(zelTracerSetEnabled(tracer, false));
    EQUAL(times_traced(), 0);
    REFUSES(HANDLE_OBJECT_IN_USE, "only be destroyed", zelTracerSetEnabled(tracer, true));
    REFUSES(INVALID_ARGUMENT, "only be destroyed", REGISTER(DeviceGetStatus, tracer, EPILOGUE, NULL));
    is_disabled = true;
    OK(zelTracerDestroy(tracer));
    EQUAL(calls, 1);
    pthread_join(thread, NULL);
}

static atomic_bool is_over;

static void *keep_calling(void *) {
    while (!is_over) OK(zeDeviceGetStatus(device));
    return NULL;
}

static void uncount(void *, ze_result_t, void *open, void **) { --*(atomic_uint *)open; }

CASE(each_prologue_has_its_epilogue_while_tracers_come_and_go) {
    not_under_valgrind("it runs one thread at a time");
    pthread_t threads[3];
    start_tracing();
    counter();
    for (size_t i = 0; i < COUNT(threads); i++) pthread_create(&threads[i], NULL, keep_calling, NULL);
    for (int round = 0; round < 20; round++) {
        atomic_uint open = 0;
        zel_tracer_handle_t tracer = new_tracer(&open);
        OK(REGISTER(DeviceGetStatus, tracer, PROLOGUE, count));
        OK(REGISTER(DeviceGetStatus, tracer, EPILOGUE, uncount));
        OK(zelTracerSetEnabled(tracer, true));
        for (unsigned before = calls; calls - before < 10;) usleep(100);
        OK(zelTracerSetEnabled(tracer, false));
        OK(zelTracerDestroy(tracer));
        EQUAL(open, 0);
    }
    is_over = true;
    for (size_t i = 0; i < COUNT(threads); i++) pthread_join(threads[i], NULL);
}

static void destroy_own_tracer(void *, ze_result_t, void *tracer, void **) {
    OK(zelTracerSetEnabled(*(zel_tracer_handle_t *)tracer, false));
    FAILS(HANDLE_OBJECT_IN_USE, "would hang", zelTracerDestroy(*(zel_tracer_handle_t *)tracer));
}

CASE(what_would_crash_or_hang_a_real_layer_is_refused) {
    start_tracing();
    zel_tracer_handle_t tracer = new_tracer(&tracer);
    FAILS(INVALID_NULL_POINTER, "desc is null", zelTracerCreate(NULL, &tracer));
    FAILS(INVALID_NULL_POINTER, "pCoreCbs is null", zelTracerSetPrologues(tracer, NULL));
    OK(REGISTER(DeviceGetStatus, tracer, EPILOGUE, destroy_own_tracer));
    OK(zelTracerSetEnabled(tracer, true));
    OK(zeDeviceGetStatus(device));
    OK(zelTracerDestroy(tracer));
    FAILS(INVALID_NULL_HANDLE, "this tracer has been destroyed", REGISTER(DeviceGetStatus, tracer, EPILOGUE, count));
}

CASE(the_static_loader_finds_the_layer) {
    const char *names[] = {"zelTracerCreate", "zelTracerDestroy", "zelTracerSetPrologues", "zelTracerSetEpilogues", "zelTracerSetEnabled"};
    void *table[COUNT(names)];
    OK(LATER(zelGetTracerApiProcAddrTable, ze_api_version_t, void *)(ZE_API_VERSION_CURRENT, table));
    for (size_t i = 0; i < COUNT(names); i++) CHECK(table[i] == later(names[i]));
    void *layer = ((void *(*)(void))later("zeLoaderGetTracingHandle"))();
    CHECK(layer && dlsym(layer, "zelTracerInitRegisterCallback") == later("zelTracerInitRegisterCallback"));
}
