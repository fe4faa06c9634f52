/* Fault rules, from a topology, the environment and zemock.h. */
#include "sysman.h"

#include <pthread.h>

/* Which of so many allocations fail, as bits. */
static uint64_t failures(int count) {
    uint64_t bits = 0;
    for (int i = 0; i < count; i++) bits |= (uint64_t)(try_allocate(1) == ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY) << i;
    return bits;
}

CASE(the_nth_call_and_from_then_on, "ZEMOCK_FAULT=call=zeMemAlloc*,from=6,result=out_of_device_memory") {
    write_topology("[[fault]]\ncall = 'zeMemAllocDevice'\nnth = 3\nresult = 'OUT_OF_DEVICE_MEMORY'");
    start();
    EQUAL(failures(8), 0xe4);
    const char *why;
    OK(zeDriverGetLastErrorDescription(driver, &why));
    CHECK(strstr(why, "from=6"));
    OK(zemock_get_api(driver)->clear_faults());
    EQUAL(failures(8), 0);
}

/* Users keep seeds, so these bits must never change. */
CASE(a_seed_gives_the_same_faults) {
    start();
    inject("at=allocation,chance=0.25,seed=7,result=OUT_OF_DEVICE_MEMORY");
    EQUAL(failures(64), 0x9018d084200522);
}

CASE(a_rule_can_be_for_one_tile, "on=aurora") {
    start();
    inject("call=*,card=1,tile=0,result=OUT_OF_DEVICE_MEMORY");
    on_host(1);
    for (int i = 0; i < 5; i++) {
        device = devices[i];
        EQUAL(failures(1), i == 2);
    }
}

CASE(an_init_call_can_fail, "ZEMOCK_FAULT=call=zeInit,nth=1,result=UNINITIALIZED") {
    GIVES(UNINITIALIZED, zeInit(0));
    start();
}

CASE(a_rule_that_never_fired_is_reported, "ZEMOCK_FAULT=call=zeFenceCreate,result=UNKNOWN") {
    start();
    says("the fault rule \"call=zeFenceCreate,result=UNKNOWN\" never fired");
}

CASE(a_wrong_rule_is_refused) {
    start();
    FAILS(INVALID_ARGUMENT, "did you mean \"zeMemAllocDevice\"", zemock_get_api(driver)->inject("call=zeMemAlocDevice,result=UNKNOWN"));
    FAILS(INVALID_ARGUMENT, "names no Xe Link", zemock_get_api(driver)->inject("effect=link-down"));
}

static void *await_event(void *event) { return (void *)(uintptr_t)zeEventHostSynchronize(event, FOREVER); }
static void *await_list(void *list) { return (void *)(uintptr_t)finish(list); }

CASE(a_loss_wakes_every_waiter_and_stays, "on=aurora") {
    start();
    ze_command_list_handle_t held = immediate(), spinning = immediate();
    hold(held);
    OK(launch(spinning, BUILTIN("wait_u32", ARG(on_host(4)), ARG(1u)), 1));
    pthread_t waiters[3];
    pthread_create(waiters, NULL, await_event, new_event());
    pthread_create(waiters + 1, NULL, await_list, held);
    pthread_create(waiters + 2, NULL, await_list, spinning);
    inject("call=zeCommandListAppendBarrier,result=DEVICE_LOST");
    says("card 0 is lost: a fault was injected");
    GIVES(DEVICE_LOST, zeCommandListAppendBarrier(immediate(), NO_EVENTS));
    for (int i = 0; i < 3; i++) {
        void *result;
        pthread_join(waiters[i], &result);
        GIVES(DEVICE_LOST, (uintptr_t)result);
    }
    GIVES(DEVICE_LOST, zeDeviceGetStatus(devices[1]));
    OK(zeDeviceGetStatus(devices[2]));
}

CASE(a_wait_with_nothing_to_wait_for_sees_the_loss) {
    start();
    ze_command_list_handle_t list = immediate();
    ze_command_queue_handle_t queue = new_queue();
    ze_event_handle_t event = new_event();
    ze_fence_handle_t fence;
    OK(zeFenceCreate(queue, &(ze_fence_desc_t){TAG(FENCE_DESC), .flags = ZE_FENCE_FLAG_SIGNALED}, &fence));
    OK(zeCommandListAppendSignalEvent(list, event));
    OK(finish(list));
    inject("effect=lose");
    says("card 0 is lost");
    GIVES(DEVICE_LOST, finish(list));
    GIVES(DEVICE_LOST, zeCommandQueueSynchronize(queue, 0));
    GIVES(DEVICE_LOST, zeFenceHostSynchronize(fence, FOREVER));
    GIVES(DEVICE_LOST, zeEventHostSynchronize(event, FOREVER));
    GIVES(DEVICE_LOST, zeDeviceSynchronize(device));
}

CASE(a_hang_is_silent_and_can_end) {
    start();
    char *memory = on_host(1);
    inject("at=submission,nth=2,effect=hang,ordinal=0");
    ze_command_list_handle_t list = immediate();
    OK(fill(synchronous(), on_host(1), 1));
    OK(fill(list, memory, 1));
    PENDING(zeCommandListHostSynchronize(list, 20000000));
    OK(zeDeviceGetStatus(device));
    OK(fill(immediate(.ordinal = 1, .mode = ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS), on_host(1), 1));
    EQUAL(*memory, 0);
    inject("effect=repair");
    OK(finish(list));
    EQUAL(*memory, 'x');
}

CASE(a_slow_queue_takes_at_least_its_delay) {
    start();
    uint64_t before, after, ticks;
    inject("effect=slow,delay=15 ms");
    OK(zeDeviceGetGlobalTimestamps(device, &before, &ticks));
    ze_command_list_handle_t list = immediate();
    for (int i = 0; i < 2; i++) OK(fill(list, on_host(1), 1));
    OK(finish(list));
    OK(zeDeviceGetGlobalTimestamps(device, &after, &ticks));
    CHECK(after - before >= 29000000);
}

CASE(residency_and_submission_can_run_out_of_memory) {
    start();
    char *memory = on_device(64);
    ze_command_list_handle_t list = regular();
    ze_command_queue_handle_t queue = new_queue();
    inject("at=residency,result=OUT_OF_DEVICE_MEMORY; at=submission,nth=1,result=OUT_OF_DEVICE_MEMORY");
    GIVES(OUT_OF_DEVICE_MEMORY, zeContextMakeMemoryResident(context, device, memory, 64));
    OK(fill(list, memory, 64));
    OK(zeCommandListClose(list));
    GIVES(OUT_OF_DEVICE_MEMORY, execute(queue, list));
    OK(execute(queue, list));
    OK(zeCommandQueueSynchronize(queue, FOREVER));
}
