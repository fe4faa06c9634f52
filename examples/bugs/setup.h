/* A context with one device, and short ways to get lists and events. */
#include <level_zero/ze_api.h>

static ze_device_handle_t device;
static ze_context_handle_t context;

static inline void start(void) {
    ze_driver_handle_t driver;
    zeInit(0);
    zeDriverGet(&(uint32_t){1}, &driver);
    zeDeviceGet(driver, &(uint32_t){1}, &device);
    zeContextCreate(driver, &(ze_context_desc_t){ZE_STRUCTURE_TYPE_CONTEXT_DESC}, &context);
}

static inline ze_command_list_handle_t new_list(void) {
    ze_command_list_handle_t list;
    zeCommandListCreateImmediate(context, device, &(ze_command_queue_desc_t){ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC}, &list);
    return list;
}

static inline ze_event_handle_t new_event(void) {
    ze_event_pool_handle_t pool;
    ze_event_handle_t event;
    zeEventPoolCreate(context, &(ze_event_pool_desc_t){ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, .count = 1}, 0, NULL, &pool);
    zeEventCreate(pool, &(ze_event_desc_t){ZE_STRUCTURE_TYPE_EVENT_DESC}, &event);
    return event;
}
