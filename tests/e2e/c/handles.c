/* Handles and pointers that a card's driver would crash on. */
#include "client.h"

CASE(stale) {
    start();
    ze_event_handle_t event = new_event();
    ze_command_list_handle_t list = immediate();
    OK(zeEventDestroy(event));
    for (int i = 0; i < 5000; i++) OK(zeEventDestroy(new_event()));
    new_event();
    FAILS(INVALID_NULL_HANDLE, "hEvent*this event has been destroyed", zeEventHostSignal(event));
    FAILS(INVALID_NULL_HANDLE, "phWaitEvents*stale", zeCommandListAppendBarrier(list, NULL, 1, &event));
    OK(zeCommandListDestroy(list));
    FAILS(INVALID_NULL_HANDLE, "this command list has been destroyed", zeCommandListDestroy(list));
}

CASE(stale_under_a_loader, "via=system-driver", "via=current-driver") {
    start();
    ze_command_queue_handle_t queue = new_queue();
    OK(zeCommandQueueDestroy(queue));
    FAILS(INVALID_NULL_HANDLE, "this command queue has been destroyed", zeCommandQueueSynchronize(queue, 0));
}

CASE(mistyped_invented_and_null) {
    start();
    FAILS(INVALID_NULL_HANDLE, "wrong type: context, not event", zeEventDestroy((void *)context));
    FAILS(INVALID_NULL_HANDLE, "wrong type: driver, not device", zeDeviceGetStatus((void *)driver));
    FAILS(INVALID_NULL_HANDLE, "is not a handle", zeContextGetStatus((void *)0x1234));
    FAILS(INVALID_NULL_HANDLE, "is not a handle", zeContextGetStatus((void *)((char *)context + 8)));
    FAILS(INVALID_NULL_HANDLE, "hContext is null", zeContextGetStatus(NULL));
    FAILS(INVALID_NULL_HANDLE, "phDevices is null", zeDeviceGet(driver, &(uint32_t){1}, NULL));
    FAILS(INVALID_NULL_POINTER, "pptr is null", zeMemAllocHost(context, &host_desc, 1, 0, NULL));
    FAILS(INVALID_ARGUMENT, "phWaitEvents is null", zeCommandListAppendBarrier(immediate(), NULL, 2, NULL));
    OK(zeContextGetStatus(context));
}

CASE(children_outlive_their_context) {
    start();
    ze_module_handle_t module = builtins();
    ze_kernel_handle_t kernel = KERNEL(module, "noop");
    ze_event_handle_t event = new_event();
    OK(zeContextDestroy(context));
    OK(zeModuleDestroy(module));
    OK(zeKernelDestroy(kernel));
    OK(zeEventDestroy(event));
}

CASE(a_repeated_mistake_does_not_flood_the_log) {
    start();
    for (int i = 0; i < 10; i++) FAILS(INVALID_NULL_HANDLE, "hFence is null", zeFenceReset(NULL));
    says("zeFenceReset: further errors are not shown");
    for (int i = 0; i < 100; i++) GIVES(INVALID_NULL_HANDLE, zeFenceReset(NULL));
}

CASE(the_max_has_no_images) {
    start();
    ze_image_desc_t desc = {TAG(IMAGE_DESC), .type = ZE_IMAGE_TYPE_2D, .width = 4, .height = 4};
    GIVES(UNSUPPORTED_FEATURE, zeImageCreate(context, device, &desc, &(ze_image_handle_t){0}));
}

static void free_at_exit(void) { OK(zeMemFree(context, on_host(1))); }

CASE(calls_work_during_exit, "via=preload", "via=loader") {
    atexit(free_at_exit);
    start();
}
