/* Handles some errors, and not others. */
#include <level_zero/ze_api.h>
#include <unistd.h>

int main(void) {
    ze_driver_handle_t driver;
    ze_context_handle_t context;
    ze_host_mem_alloc_desc_t desc = {0};
    void *checked, *unchecked = NULL;
    if (zeInit(0) || zeDriverGet(&(uint32_t){1}, &driver) || zeContextCreate(driver, &(ze_context_desc_t){0}, &context)) return 1;
    for (int i = 0; i < 3; i++) {
        if (zeMemAllocHost(context, &desc, 1, 0, &checked)) return 1;
    }
    zeMemAllocHost(context, &desc, 1, 0, &unchecked);
    *(char *)unchecked = 1;
    if (zeContextGetStatus(context)) pause();
}
