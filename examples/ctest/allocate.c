/* Tests an error path that a card would hardly ever take. */
#include <stdio.h>
#include <zemock.h>

#define CHECK(condition) \
    if (!(condition)) return fprintf(stderr, "line %d: %s\n", __LINE__, #condition), 1

/* The code under test: device memory, or else host memory. */
static void *allocate(ze_context_handle_t context, ze_device_handle_t device, size_t size) {
    ze_device_mem_alloc_desc_t on_device = {.stype = ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
    ze_host_mem_alloc_desc_t on_host = {.stype = ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
    void *memory = NULL;
    if (zeMemAllocDevice(context, &on_device, size, 0, device, &memory)) zeMemAllocHost(context, &on_host, size, 0, &memory);
    return memory;
}

int main(void) {
    ze_driver_handle_t driver;
    ze_device_handle_t device;
    ze_context_handle_t context;
    CHECK(!zeInit(0) && !zeDriverGet(&(uint32_t){1}, &driver) && !zeDeviceGet(driver, &(uint32_t){1}, &device));
    CHECK(!zeContextCreate(driver, &(ze_context_desc_t){.stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC}, &context));

    const zemock_api_t *zemock = zemock_get_api(driver); /* NULL on a card */
    if (zemock) CHECK(!zemock->inject("call=zeMemAllocDevice,result=OUT_OF_DEVICE_MEMORY"));

    void *memory = allocate(context, device, 4096);
    ze_memory_allocation_properties_t found = {.stype = ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES};
    CHECK(!zeMemGetAllocProperties(context, memory, &found, NULL));
    CHECK(found.type == (zemock ? ZE_MEMORY_TYPE_HOST : ZE_MEMORY_TYPE_DEVICE));
    CHECK(!zeMemFree(context, memory) && !zeContextDestroy(context));
    return 0;
}
