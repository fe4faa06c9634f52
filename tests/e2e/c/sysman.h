/* Short ways to find a card and its parts, and to disturb it. */
#pragma once
#include "client.h"
#include "../../../include/zemock.h"

#define STAG(name) .stype = ZES_STRUCTURE_TYPE_##name
/* As in `PART(pwr, PowerDomains, card, 0)`. */
#define PART(type, plural, card, index)                 \
    ({                                                  \
        zes_##type##_handle_t parts[64];                \
        uint32_t found = COUNT(parts);                  \
        OK(zesDeviceEnum##plural(card, &found, parts)); \
        CHECK((index) + 1 <= found);                    \
        parts[index];                                   \
    })

static zes_driver_handle_t sysman;

static inline zes_device_handle_t card(uint32_t index) {
    zes_device_handle_t cards[8];
    uint32_t count = COUNT(cards);
    OK(zesInit(0));
    OK(zesDriverGet(&(uint32_t){1}, &sysman));
    OK(zesDeviceGet(sysman, &count, cards));
    CHECK(index < count);
    return cards[index];
}

static inline zes_mem_state_t memory_state(zes_device_handle_t of, uint32_t tile) {
    zes_mem_state_t state = {STAG(MEM_STATE)};
    OK(zesMemoryGetState(PART(mem, MemoryModules, of, tile), &state));
    return state;
}

static inline void inject(const char *rules) { OK(zemock_get_api(driver)->inject(rules)); }

static inline ze_result_t try_allocate(size_t size) {
    return zeMemAllocDevice(context, &device_desc, size, 0, device, &(void *){0});
}

static inline ze_result_t fill(ze_command_list_handle_t list, void *memory, size_t size) {
    return zeCommandListAppendMemoryFill(list, memory, "x", 1, size, NO_EVENTS);
}
