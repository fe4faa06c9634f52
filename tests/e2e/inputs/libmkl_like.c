/* Creates modules from a library whose name starts as oneMKL's do. */
#include <level_zero/ze_api.h>

ze_result_t create_module(__typeof__(zeModuleCreate) *create, ze_context_handle_t context, ze_device_handle_t device,
                          const ze_module_desc_t *desc, ze_module_handle_t *module) {
    return create(context, device, desc, module, NULL);
}
