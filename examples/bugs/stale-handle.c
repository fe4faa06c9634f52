/* A list is used after it is destroyed. */
#include "setup.h"

int main(void) {
    start();
    ze_command_list_handle_t list = new_list();
    zeCommandListDestroy(list);
    zeCommandListAppendBarrier(list, NULL, 0, NULL);
    zeContextDestroy(context);
}
