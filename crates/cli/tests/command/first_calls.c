/* Makes first calls with arguments in every kind of place: integer and floating-point registers, and the stack. */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <level_zero/ze_api.h>
#include <level_zero/zes_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(call) \
    if (call) fprintf(stderr, "line %d failed\n", __LINE__), exit(1)

typedef cl_int get_platforms_t(cl_uint, cl_platform_id *, cl_uint *);

/* Counts the platforms whose dispatch table is zemock's. */
static int added_platforms(get_platforms_t *get) {
    cl_platform_id platforms[16];
    cl_uint count = 0;
    int added = 0;
    if (get(16, platforms, &count)) return 0;
    for (cl_uint i = 0; i < count; i++) {
        Dl_info file;
        added += dladdr(*(void **)platforms[i], &file) && strstr(file.dli_fname, "libzemock.so");
    }
    return added;
}

int main(void) {
    int opened = added_platforms((get_platforms_t *)dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), "clGetPlatformIDs"));
    int linked = added_platforms(clGetPlatformIDs);

    ze_driver_handle_t driver;
    ze_device_handle_t device;
    CHECK(zeInit(0) || zeDriverGet(&(uint32_t){1}, &driver) || zeDeviceGet(driver, &(uint32_t){1}, &device));
    zesPerformanceFactorSetConfig(NULL, 37.5); /* The log shows what has arrived. */

    ze_context_handle_t context;
    ze_command_list_handle_t list;
    ze_command_queue_desc_t queue = {.stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, .mode = ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS};
    int *number;
    CHECK(zeContextCreate(driver, &(ze_context_desc_t){.stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC}, &context));
    CHECK(zeMemAllocHost(context, &(ze_host_mem_alloc_desc_t){.stype = ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC}, 4, 4, (void **)&number));
    CHECK(zeCommandListCreateImmediate(context, device, &queue, &list));
    CHECK(zeCommandListAppendMemoryFill(list, number, &(int){42}, 4, 4, NULL, 0, NULL));
    printf("linked %d, opened %d, fill %d\n", linked, opened, *number);
    return 0;
}
