/* The little that cases need of API versions after 1.4, which is what the installed headers have. */
#pragma once
#include "../case.h"

#include <dlfcn.h>
#include <level_zero/zes_api.h>

static inline void *later(const char *name) {
    void *function = dlsym(RTLD_DEFAULT, name);
    equal(function != NULL, 1, name, __FILE__, __LINE__);
    return function;
}

#define LATER(name, ...) ((ze_result_t(*)(__VA_ARGS__))later(#name))
#define HEADER ze_structure_type_t stype; void *pNext

#define ZE_RESULT_ERROR_ADDRESS_NOT_FOUND 0x78000021
#define ZE_COMMAND_QUEUE_FLAG_IN_ORDER 0x2
#define ZE_COMMAND_LIST_FLAG_IN_ORDER 0x8
#define ZE_INIT_DRIVER_TYPE_FLAG_GPU 0x1
#define ZE_INIT_DRIVER_TYPE_FLAG_NPU 0x2
#define ZE_EVENT_COUNTER_BASED_FLAG_IMMEDIATE 0x1
#define ZE_EVENT_COUNTER_BASED_FLAG_NON_IMMEDIATE 0x2
#define ZE_MEMORY_ATOMIC_ATTR_EXP_FLAG_HOST_ATOMICS 0x4
#define ZE_MEMORY_ATOMIC_ATTR_EXP_FLAG_DEVICE_ATOMICS 0x10
#define ZE_STRUCTURE_TYPE_DEVICE_IP_VERSION_EXT 0x1000f
#define ZE_STRUCTURE_TYPE_COUNTER_BASED_EVENT_POOL_EXP_DESC 0x20014
#define ZE_STRUCTURE_TYPE_INIT_DRIVER_TYPE_DESC 0x20021
#define ZE_STRUCTURE_TYPE_EVENT_COUNTER_BASED_DESC 0x2003a
#define ZE_STRUCTURE_TYPE_DEVICE_USABLEMEM_SIZE_EXT_PROPERTIES 0x20041

/* Many structures are a header and one number. */
typedef struct { HEADER; uint32_t value; } tagged_u32;
typedef struct { HEADER; uint64_t value; } tagged_u64;
typedef struct { HEADER; uint32_t flags, signal, wait; } counter_event_desc;

#define zeInitDrivers LATER(zeInitDrivers, uint32_t *, ze_driver_handle_t *, tagged_u32 *)
#define zeDriverGetLastErrorDescription LATER(zeDriverGetLastErrorDescription, ze_driver_handle_t, const char **)
#define zeDeviceGetRootDevice LATER(zeDeviceGetRootDevice, ze_device_handle_t, ze_device_handle_t *)
#define zeDeviceSynchronize LATER(zeDeviceSynchronize, ze_device_handle_t)
#define zeCommandListHostSynchronize LATER(zeCommandListHostSynchronize, ze_command_list_handle_t, uint64_t)
#define zeCommandListAppendHostFunction                                                           \
    LATER(zeCommandListAppendHostFunction, ze_command_list_handle_t, void (*)(void *), void *, void *, \
          ze_event_handle_t, uint32_t, ze_event_handle_t *)
#define zeCommandListImmediateAppendCommandListsExp                                      \
    LATER(zeCommandListImmediateAppendCommandListsExp, ze_command_list_handle_t, uint32_t, \
          ze_command_list_handle_t *, ze_event_handle_t, uint32_t, ze_event_handle_t *)
#define zeEventCounterBasedCreate \
    LATER(zeEventCounterBasedCreate, ze_context_handle_t, ze_device_handle_t, counter_event_desc *, ze_event_handle_t *)
#define zeMemSetAtomicAccessAttributeExp \
    LATER(zeMemSetAtomicAccessAttributeExp, ze_context_handle_t, ze_device_handle_t, const void *, size_t, uint32_t)
#define zeMemGetAtomicAccessAttributeExp \
    LATER(zeMemGetAtomicAccessAttributeExp, ze_context_handle_t, ze_device_handle_t, const void *, size_t, uint32_t *)
#define zesInit LATER(zesInit, uint32_t)
#define zesDriverGet LATER(zesDriverGet, uint32_t *, zes_driver_handle_t *)
#define zesDeviceGet LATER(zesDeviceGet, zes_driver_handle_t, uint32_t *, zes_device_handle_t *)
#define zesDriverGetDeviceByUuidExp \
    LATER(zesDriverGetDeviceByUuidExp, zes_driver_handle_t, ze_device_uuid_t, zes_device_handle_t *, ze_bool_t *, uint32_t *)
