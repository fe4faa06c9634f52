/* Prints how many devices the first driver has. With an argument, it then reads freed host memory. */
#include <level_zero/ze_api.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    uint32_t drivers = 1, devices = 0;
    ze_driver_handle_t driver;
    if (zeInit(0) || zeDriverGet(&drivers, &driver) || zeDeviceGet(driver, &devices, NULL)) {
        return 3;
    }
    printf("%u\n", devices);

    char *volatile block = calloc(1, 1);
    free(block);
    return argc > 1 ? *block : 0;
}
