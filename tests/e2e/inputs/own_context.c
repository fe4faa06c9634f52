/* A library that has a context of its own, as MPI does. */
#include <level_zero/ze_api.h>

void create_context(__typeof__(zeContextCreate) *create, ze_driver_handle_t driver, ze_context_handle_t *context) {
    if (create(driver, &(ze_context_desc_t){.stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC}, context)) *context = 0;
}
