/* Does what each line of its input says on the first device, and prints the result code. */
#include <level_zero/ze_api.h>
#include <stdio.h>
#include <string.h>

int main(void) {
    ze_driver_handle_t driver;
    ze_device_handle_t device;
    ze_context_handle_t context;
    ze_command_list_handle_t list;
    ze_command_queue_desc_t blocking = {.mode = ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS};
    if (zeInit(0) || zeDriverGet(&(uint32_t){1}, &driver) || zeDeviceGet(driver, &(uint32_t){1}, &device) ||
        zeContextCreate(driver, &(ze_context_desc_t){0}, &context) || zeCommandListCreateImmediate(context, device, &blocking, &list)) {
        return 3;
    }
    void *memory = NULL;
    for (char line[32]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        printf("%x\n", !strcmp(line, "allocate\n")
                           ? zeMemAllocDevice(context, &(ze_device_mem_alloc_desc_t){0}, 1 << 20, 0, device, &memory)
                           : zeCommandListAppendMemoryFill(list, memory, "", 1, 100, NULL, 0, NULL));
    }
}
