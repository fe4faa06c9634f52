/* Sysman's readings follow the work, and its controls read back. */
#include "sysman.h"

enum { ALL = ZES_ENGINE_GROUP_ALL, COMPUTE_ALL = ZES_ENGINE_GROUP_COMPUTE_ALL, COPY_ALL = ZES_ENGINE_GROUP_COPY_ALL };

/* Of the `nth` engine of a type on a tile. */
static uint64_t active_time(uint32_t type, uint32_t tile, uint32_t nth) {
    for (uint32_t i = 0;; i++) {
        zes_engine_handle_t engine = PART(engine, EngineGroups, card(0), i);
        zes_engine_properties_t properties = {STAG(ENGINE_PROPERTIES)};
        zes_engine_stats_t stats;
        OK(zesEngineGetProperties(engine, &properties));
        if (properties.type != type || properties.subdeviceId != tile || nth--) continue;
        OK(zesEngineGetActivity(engine, &stats));
        return stats.activeTime;
    }
}

static uint64_t active(uint32_t group) { return active_time(group, 0, 0); }

static uint64_t active_slice(uint32_t slice) { return active_time(ZES_ENGINE_GROUP_COMPUTE_SINGLE, 0, slice); }

static void occupy(ze_command_list_handle_t list, uint64_t milliseconds) {
    OK(launch(list, BUILTIN("sleep", ARG(milliseconds * 1000000)), 1));
}

static zes_power_energy_counter_t energy(uint32_t domain) {
    zes_power_energy_counter_t counter;
    OK(zesPowerGetEnergyCounter(PART(pwr, PowerDomains, card(0), domain), &counter));
    return counter;
}

static double celsius(uint32_t sensor) {
    double value;
    OK(zesTemperatureGetState(PART(temp, TemperatureSensors, card(0), sensor), &value));
    return value;
}

static zes_freq_state_t clock_state(void) {
    zes_freq_state_t state = {STAG(FREQ_STATE)};
    OK(zesFrequencyGetState(PART(freq, FrequencyDomains, card(0), 0), &state));
    return state;
}

CASE(only_the_engine_that_worked_was_active, "ZEX_NUMBER_OF_CCS=0:4", "ZEX_NUMBER_OF_CCS=0:4 via=current-driver") {
    start();
    EQUAL(active(ALL), 0);
    occupy(immediate(.index = 1, .mode = ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS), 20);
    CHECK(active_slice(1) >= 20000 && active(COMPUTE_ALL) == active_slice(1) && active(ALL) == active_slice(1));
    EQUAL(active_slice(0) + active(COPY_ALL) + active_time(ALL, 1, 0), 0);
}

CASE(a_whole_card_computes_on_both_tiles_and_copies_on_one, "ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE") {
    start();
    occupy(synchronous(), 20);
    CHECK(active(COMPUTE_ALL) >= 20000 && active_time(COMPUTE_ALL, 1, 0) == active(COMPUTE_ALL));
    ze_command_list_handle_t copier = immediate(.ordinal = 1, .mode = ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS);
    OK(zeCommandListAppendMemoryCopy(copier, on_device(MIB), on_host(MIB), MIB, NULL, 0, NULL));
    CHECK(active(COPY_ALL) > 0 && active_time(COPY_ALL, 1, 0) == 0);
}

/* A tile idles at 54 W and works at 270 W. */
CASE(energy_and_heat_follow_the_busy_time, "on=all-features") {
    start();
    zes_power_energy_counter_t before = energy(1);
    EQUAL(celsius(0), 35);
    occupy(synchronous(), 50);
    zes_power_energy_counter_t after = energy(1);
    int64_t modelled = 54 * (after.timestamp - before.timestamp) + 216 * active(ALL);
    CHECK(llabs((int64_t)(after.energy - before.energy) - modelled) < 1000);
    CHECK(celsius(3) > 35 && celsius(6) == 35 && energy(0).energy > energy(2).energy);
}

CASE(limits_read_back_and_throttle) {
    write_topology("sysman = { complete = true, pinned.load = 100 }");
    zes_pwr_handle_t power = PART(pwr, PowerDomains, card(0), 0);
    zes_freq_handle_t clock = PART(freq, FrequencyDomains, card(0), 0);
    zes_power_sustained_limit_t limit;
    zes_freq_range_t range;
    CHECK(clock_state().actual == 1600 && clock_state().throttleReasons == 0);
    OK(zesPowerSetLimits(power, &(zes_power_sustained_limit_t){1, 360000, 28}, NULL, NULL));
    OK(zesPowerGetLimits(power, &limit, NULL, NULL));
    CHECK(limit.power == 360000 && limit.interval == 28);
    CHECK(clock_state().actual == 800 && clock_state().throttleReasons == ZES_FREQ_THROTTLE_REASON_FLAG_AVE_PWR_CAP);
    OK(zesFrequencySetRange(clock, &(zes_freq_range_t){1, 700}));
    OK(zesFrequencyGetRange(clock, &range));
    CHECK(range.min == 200 && range.max == 700 && clock_state().actual == 700 && clock_state().throttleReasons == 0);
    FAILS(INVALID_ARGUMENT, "is empty", zesFrequencySetRange(clock, &(zes_freq_range_t){900, 800}));
    GIVES(UNSUPPORTED_FEATURE, zesPowerGetLimits(PART(pwr, PowerDomains, card(0), 1), &limit, NULL, NULL));
}

CASE(readings_can_be_pinned) {
    write_topology("sysman.pinned = { power = 280, temperature = 97, frequency = 900 }");
    zes_power_energy_counter_t before = energy(1);
    usleep(2000);
    zes_power_energy_counter_t after = energy(1);
    CHECK(llabs((int64_t)(after.energy - before.energy - 126 * (after.timestamp - before.timestamp))) < 200);
    CHECK(celsius(1) == 97 && clock_state().actual == 900);
}

CASE(an_unprivileged_caller_cannot_change_or_watch) {
    write_topology("sysman = { complete = true, privileged = false }");
    GIVES(INSUFFICIENT_PERMISSIONS, zesFrequencySetRange(PART(freq, FrequencyDomains, card(0), 0), &(zes_freq_range_t){0}));
    GIVES(INSUFFICIENT_PERMISSIONS, zesEngineGetActivity(PART(engine, EngineGroups, card(0), 0), &(zes_engine_stats_t){0}));
    GIVES(INSUFFICIENT_PERMISSIONS, zesDeviceReset(card(0), 1));
    EQUAL(celsius(0), 35);
}

CASE(bytes_are_counted_on_their_way) {
    write_topology("count = 6\nplanes = [[0, 1], [1, 0], [0, 1], [0, 1], [0, 1], [1, 0]]\nsysman.complete = true");
    start();
    char *near = on_device(MIB), *host = on_host(MIB);
    device = devices[3];
    char *far = on_device(MIB);
    device = devices[0];
    copy(near, host, 3000);
    copy(far, near, 500);
    copy(host, near, 70);

    zes_pci_stats_t pci;
    zes_mem_bandwidth_t memory;
    zes_fabric_port_throughput_t link;
    OK(zesDevicePciGetStats(card(0), &pci));
    CHECK(pci.rxCounter == 3000 && pci.txCounter == 70);
    OK(zesMemoryGetBandwidth(PART(mem, MemoryModules, card(0), 0), &memory));
    CHECK(memory.writeCounter == 3000 && memory.readCounter == 570);
    OK(zesFabricPortGetThroughput(PART(fabric_port, FabricPorts, card(1), 5), &link));
    CHECK(link.rxCounter == 500 && link.txCounter == 0);

    zemock_counters_t counters = {.size = sizeof counters};
    run(BUILTIN("noop"), 1);
    OK(zemock_get_api(driver)->get_counters(device, &counters));
    CHECK(counters.launches == 1 && counters.cslice_launches[0] == 1 && counters.bytes_copied == 3570 && counters.memory == MIB);
    OK(zemock_get_api(driver)->get_counters(NULL, &counters));
    EQUAL(counters.peak_memory, 2 * MIB);
}

static uint32_t events_of(zes_device_handle_t of, uint32_t milliseconds) {
    uint32_t eventful, events;
    OK(zesDriverEventListen(sysman, milliseconds, 1, &of, &eventful, &events));
    EQUAL(eventful, events != 0);
    return events;
}

static uint64_t memory_errors(uint32_t set, int clear) {
    zes_ras_state_t state = {STAG(RAS_STATE)};
    OK(zesRasGetState(PART(ras, RasErrorSets, card(0), set), clear, &state));
    return state.category[ZES_RAS_ERROR_CAT_NON_COMPUTE_ERRORS];
}

CASE(ecc_errors_are_counted_and_announced) {
    start();
    OK(zesDeviceEventRegister(card(0), 0x7fff));
    OK(zesRasSetConfig(PART(ras, RasErrorSets, card(0), 2), &(zes_ras_config_t){.totalThreshold = 5}));
    inject("effect=ecc-corrected,tile=1,count=5");
    CHECK(memory_errors(0, 0) == 0 && memory_errors(2, 0) == 5 && events_of(card(0), 1) == 0);
    inject("effect=ecc-corrected,tile=1");
    EQUAL(events_of(card(0), UINT32_MAX), ZES_EVENT_TYPE_FLAG_RAS_CORRECTABLE_ERRORS);
    CHECK(memory_errors(2, 1) == 6 && memory_errors(2, 0) == 0);
    OK(zeDeviceGetStatus(device));

    inject("effect=ecc-uncorrected,tile=0");
    EQUAL(events_of(card(0), 0), ZES_EVENT_TYPE_FLAG_MEM_HEALTH | ZES_EVENT_TYPE_FLAG_DEVICE_RESET_REQUIRED);
    CHECK(memory_errors(1, 0) == 1 && memory_state(card(0), 0).health == ZES_MEM_HEALTH_CRITICAL);
    says("card 0 is lost");
    GIVES(DEVICE_LOST, zeDeviceGetStatus(device));
}

CASE(a_reset_ends_a_loss_and_applies_the_ecc_setting, "on=flex170") {
    start();
    zes_device_state_t state = {STAG(DEVICE_STATE)};
    zes_device_ecc_properties_t ecc = {STAG(DEVICE_ECC_PROPERTIES)};
    ze_command_list_handle_t old = immediate();
    hold(old);
    OK(zesDeviceSetEccState(card(0), &(zes_device_ecc_desc_t){.state = ZES_DEVICE_ECC_STATE_DISABLED}, &ecc));
    CHECK(ecc.currentState == ZES_DEVICE_ECC_STATE_ENABLED && ecc.pendingAction == ZES_DEVICE_ACTION_WARM_CARD_RESET);
    inject("effect=lose");
    says("card 0 is lost");
    GIVES(DEVICE_LOST, finish(old));
    OK(zesDeviceGetState(card(0), &state));
    EQUAL(state.reset, ZES_RESET_REASON_FLAG_WEDGED);

    OK(zesDeviceReset(card(0), 0));
    OK(zesDeviceGetState(card(0), &state));
    OK(zesDeviceGetEccState(card(0), &ecc));
    CHECK(state.reset == 0 && ecc.currentState == ZES_DEVICE_ECC_STATE_DISABLED);
    GIVES(DEVICE_LOST, finish(old));
    OK(fill(synchronous(), on_device(64), 64));
}

static zes_fabric_port_status_t port_status(uint32_t of, uint32_t port) {
    zes_fabric_port_state_t state = {STAG(FABRIC_PORT_STATE)};
    OK(zesFabricPortGetState(PART(fabric_port, FabricPorts, card(of), port), &state));
    return state.status;
}

static uint32_t peer_flags(void) {
    ze_device_p2p_properties_t peers = {TAG(DEVICE_P2P_PROPERTIES)};
    OK(zeDeviceGetP2PProperties(devices[0], devices[2], &peers));
    return peers.flags;
}

CASE(a_link_goes_down_at_both_ends, "on=all-features") {
    start();
    OK(zesDeviceEventRegister(card(1), ZES_EVENT_TYPE_FLAG_FABRIC_PORT_HEALTH));
    inject("effect=link-down,card=0,tile=0,peer=1");
    EQUAL(events_of(card(1), 0), ZES_EVENT_TYPE_FLAG_FABRIC_PORT_HEALTH);
    CHECK(port_status(0, 0) == ZES_FABRIC_PORT_STATUS_FAILED && port_status(1, 0) == ZES_FABRIC_PORT_STATUS_FAILED);
    CHECK(port_status(0, 1) == ZES_FABRIC_PORT_STATUS_HEALTHY && peer_flags() == 3);
    OK(zesFabricPortSetConfig(PART(fabric_port, FabricPorts, card(0), 1), &(zes_fabric_port_config_t){.enabled = 0}));
    CHECK(port_status(0, 1) == ZES_FABRIC_PORT_STATUS_DISABLED && peer_flags() == ZE_DEVICE_P2P_PROPERTY_FLAG_ACCESS);
    inject("effect=repair");
    CHECK(port_status(1, 0) == ZES_FABRIC_PORT_STATUS_HEALTHY && peer_flags() == 3);
}
