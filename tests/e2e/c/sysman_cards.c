/* Sysman has the gaps and the values of Intel's driver on each card, and none on all-features. */
#include "sysman.h"

#define zesPowerGetUsage LATER(zesPowerGetUsage, zes_pwr_handle_t, uint32_t *, uint32_t *)
#define zesPowerGetLimitsExt2 LATER(zesPowerGetLimitsExt2, zes_pwr_handle_t, uint32_t *)
#define zesEngineGetActivityExt LATER(zesEngineGetActivityExt, zes_engine_handle_t, uint32_t *, void *)
#define zesRasGetStateExp LATER(zesRasGetStateExp, zes_ras_handle_t, uint32_t *, ras_count *)
#define zesRasClearStateExp LATER(zesRasClearStateExp, zes_ras_handle_t, uint32_t)

typedef struct { uint32_t category; uint64_t errors; } ras_count;
enum { NON_COMPUTE_ERRORS = 4, MEMORY_ERRORS = 7 };

#define NUMBER_OF(plural) ({ uint32_t listed = 0; OK(zesDeviceEnum##plural(card(0), &listed, NULL)); listed; })
#define FIRST(type, plural) PART(type, plural, card(0), 0)
/* A call that is refused, without a word, where the card lacks what it asks for. */
#define OFFERED(is_offered, call) ((is_offered) ? OK(call) : GIVES(UNSUPPORTED_FEATURE, call))

static const struct {
    const char *preset;
    uint32_t power_domains, sensors, clocks, error_sets;
    int has_groups, has_processes, has_traffic, has_health, has_pci_counters, has_ecc_calls, has_card_domain, bus_width;
    uint64_t physical_size;
} cards[] = {
    {"max1550", 3, 6, 2, 4, 1, 1, 1, 1, 0, 0, 0, 128, 65520 * MIB},
    {"max1100", 1, 3, 1, 2, 1, 1, 1, 1, 0, 0, 0, 128, 0},
    {"flex170", 1, 2, 1, 2, 1, 1, 1, 0, 0, 1, 0, -1, 0},
    {"arc-a770", 1, 0, 1, 0, 0, 0, 0, 0, 0, 1, 0, -1, 0},
    {"arc-b580", 4, 4, 2, 0, 1, 1, 1, 0, 1, 1, 1, 192, 12216 * MIB},
    {"iris-xe", 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, -1, 16 * GIB},
    {"all-features", 3, 9, 2, 4, 1, 1, 1, 1, 1, 1, 1, -1, 65520 * MIB},
};

CASE(each_card_has_its_own_parts, "on=max1550", "on=max1100", "on=flex170", "on=arc-a770", "on=arc-b580", "on=iris-xe",
     "on=all-features") {
    __auto_type it = cards;
    while (!is_set("ZEMOCK_TOPOLOGY", it->preset)) it++;
    EQUAL(NUMBER_OF(PowerDomains), it->power_domains);
    EQUAL(NUMBER_OF(TemperatureSensors), it->sensors);
    EQUAL(NUMBER_OF(FrequencyDomains), it->clocks);
    EQUAL(NUMBER_OF(RasErrorSets), it->error_sets);

    zes_engine_properties_t engine = {STAG(ENGINE_PROPERTIES)};
    zes_mem_properties_t memory = {STAG(MEM_PROPERTIES)};
    zes_pci_properties_t pci = {STAG(PCI_PROPERTIES)};
    OK(zesEngineGetProperties(FIRST(engine, EngineGroups), &engine));
    EQUAL(engine.type == ZES_ENGINE_GROUP_ALL, it->has_groups);
    OK(zesMemoryGetProperties(FIRST(mem, MemoryModules), &memory));
    CHECK(memory.busWidth == it->bus_width && memory.physicalSize == it->physical_size);
    EQUAL(memory_state(card(0), 0).health, it->has_health ? ZES_MEM_HEALTH_OK : ZES_MEM_HEALTH_UNKNOWN);
    OK(zesDevicePciGetProperties(card(0), &pci));
    CHECK(pci.haveBandwidthCounters == it->has_pci_counters && pci.havePacketCounters == it->has_pci_counters);

    OFFERED(it->has_processes, zesDeviceProcessesGetState(card(0), &(uint32_t){0}, NULL));
    OFFERED(it->has_traffic, zesMemoryGetBandwidth(FIRST(mem, MemoryModules), &(zes_mem_bandwidth_t){0}));
    OFFERED(it->has_pci_counters, zesDevicePciGetStats(card(0), &(zes_pci_stats_t){0}));
    OFFERED(it->has_ecc_calls, zesDeviceEccAvailable(card(0), &(ze_bool_t){0}));
    OFFERED(it->has_card_domain, zesDeviceGetCardPowerDomain(card(0), &(zes_pwr_handle_t){0}));
}

static void check_what_no_card_has(int is_complete) {
    zes_pci_state_t link = {STAG(PCI_STATE)};
    OK(zesDevicePciGetState(card(0), &link));
    EQUAL(link.status, is_complete ? ZES_PCI_LINK_STATUS_GOOD : ZES_PCI_LINK_STATUS_UNKNOWN);
    OFFERED(is_complete, zesFrequencyGetThrottleTime(FIRST(freq, FrequencyDomains), &(zes_freq_throttle_time_t){0}));
    OFFERED(is_complete, zesTemperatureGetConfig(FIRST(temp, TemperatureSensors), &(zes_temp_config_t){0}));
    OFFERED(is_complete, zesTemperatureSetConfig(FIRST(temp, TemperatureSensors), &(zes_temp_config_t){0}));
    OFFERED(is_complete, zesPowerGetUsage(FIRST(pwr, PowerDomains), &(uint32_t){0}, NULL));
    OFFERED(is_complete, zesPowerGetLimitsExt2(FIRST(pwr, PowerDomains), &(uint32_t){0}));
    OFFERED(is_complete, zesEngineGetActivityExt(FIRST(engine, EngineGroups), &(uint32_t){0}, NULL));
    OFFERED(is_complete, zesDeviceEnumPsus(card(0), &(uint32_t){0}, NULL));
    OFFERED(is_complete, zesDeviceEnumLeds(card(0), &(uint32_t){0}, NULL));
}

CASE(some_gaps_are_on_every_card, "on=max1550", "on=arc-b580", "on=all-features") {
    check_what_no_card_has(is_set("ZEMOCK_TOPOLOGY", "all-features"));
}

CASE(a_file_follows_its_model_unless_it_is_complete, "COMPLETE=false", "COMPLETE=true") {
    write_topology(is_set("COMPLETE", "true") ? "sysman.complete = true" : "sysman.powerLimit = 400");
    check_what_no_card_has(is_set("COMPLETE", "true"));
}

CASE(a_quiet_refusal_has_its_reason) {
    const char *reason;
    start();
    GIVES(UNSUPPORTED_FEATURE, zesDevicePciGetStats(card(0), &(zes_pci_stats_t){0}));
    OK(zeDriverGetLastErrorDescription(driver, &reason));
    CHECK(strstr(reason, "no PCI counters") && strstr(reason, "a card refuses this too"));
}

static zes_power_limit_ext_desc_t limits[3];

static uint32_t read_limits(uint32_t domain) {
    uint32_t count = COUNT(limits);
    OK(zesPowerGetLimitsExt(PART(pwr, PowerDomains, card(0), domain), &count, limits));
    return count;
}

static zes_power_domain_t type_of_domain(uint32_t index, int32_t default_limit) {
    zes_power_ext_properties_t more = {STAG(POWER_EXT_PROPERTIES)};
    zes_power_properties_t properties = {.pNext = &more};
    OK(zesPowerGetProperties(PART(pwr, PowerDomains, card(0), index), &properties));
    CHECK(properties.defaultLimit == default_limit && properties.minLimit == -1);
    return more.domain;
}

CASE(a_max_card_has_packages_and_limits_its_current) {
    zes_power_sustained_limit_t sustained;
    CHECK(type_of_domain(0, 600000) == ZES_POWER_DOMAIN_PACKAGE && type_of_domain(2, -1) == ZES_POWER_DOMAIN_PACKAGE);
    OK(zesPowerSetLimits(FIRST(pwr, PowerDomains), &(zes_power_sustained_limit_t){1, 360000, 28}, NULL, NULL));
    OK(zesPowerGetLimits(FIRST(pwr, PowerDomains), &sustained, NULL, NULL));
    CHECK(sustained.power == 360000 && sustained.interval == -1);
    CHECK(read_limits(0) == 2 && limits[0].interval == 1000 && limits[0].limitUnit == ZES_LIMIT_UNIT_POWER);
    CHECK(limits[1].level == ZES_POWER_LEVEL_PEAK && limits[1].limitUnit == ZES_LIMIT_UNIT_CURRENT);
}

CASE(an_a770_has_no_peak_and_no_default_limit, "on=arc-a770") {
    EQUAL(type_of_domain(0, 0), ZES_POWER_DOMAIN_PACKAGE);
    CHECK(read_limits(0) == 1 && limits[0].limit == 225000);
    GIVES(UNSUPPORTED_FEATURE, zesPowerGetLimits(FIRST(pwr, PowerDomains), NULL, NULL, &(zes_power_peak_limit_t){0}));
}

CASE(a_b580_has_a_burst_limit, "on=arc-b580") {
    CHECK(type_of_domain(0, -1) == ZES_POWER_DOMAIN_CARD && type_of_domain(1, -1) == ZES_POWER_DOMAIN_PACKAGE);
    GIVES(UNSUPPORTED_FEATURE, zesPowerGetLimits(FIRST(pwr, PowerDomains), &(zes_power_sustained_limit_t){0}, NULL, NULL));
    CHECK(read_limits(1) == 0 && read_limits(0) == 2);
    CHECK(limits[0].level == ZES_POWER_LEVEL_BURST && limits[0].limit == 190000 && limits[0].interval == 15);
    limits[0].limit = 100000;
    OK(zesPowerSetLimitsExt(FIRST(pwr, PowerDomains), &(uint32_t){1}, limits));
    CHECK(read_limits(0) == 2 && limits[0].limit == 100000 && limits[1].limit == 380000);
}

static int has_range(uint32_t domain, double min, double max) {
    zes_freq_range_t range;
    OK(zesFrequencyGetRange(PART(freq, FrequencyDomains, card(0), domain), &range));
    return range.min == min && range.max == max;
}

static ze_result_t set_range(double min, double max) {
    return zesFrequencySetRange(FIRST(freq, FrequencyDomains), &(zes_freq_range_t){min, max});
}

CASE(a_frequency_range_must_be_within_the_hardware) {
    OK(set_range(300.4, 700));
    FAILS(INVALID_ARGUMENT, "is empty*a card refuses this too", set_range(1000, -1));
    FAILS(UNKNOWN, "not within 200 to 1600", set_range(0, 700));
    FAILS(UNKNOWN, "not within 200 to 1600", set_range(200, 1650));
    CHECK(has_range(0, 300, 700));
    OK(set_range(-1, -1));
    CHECK(has_range(0, 200, 1600));
}

CASE(a_b580_lists_its_media_clock_first, "on=arc-b580") {
    zes_freq_properties_t properties = {STAG(FREQ_PROPERTIES)};
    zes_freq_state_t state = {STAG(FREQ_STATE)};
    OK(zesFrequencyGetProperties(FIRST(freq, FrequencyDomains), &properties));
    CHECK(properties.type != ZES_FREQ_DOMAIN_GPU && properties.max == 1500);
    OK(set_range(500, 600));
    FAILS(UNKNOWN, "not within", set_range(-1, -1));
    OK(zesFrequencyGetState(FIRST(freq, FrequencyDomains), &state));
    CHECK(has_range(0, 500, 600) && has_range(1, 400, 2850) && state.actual == 500 && state.tdp == -1);
}

CASE(an_iris_has_finer_clocks, "on=iris-xe") {
    double clocks[4];
    OK(zesFrequencyGetAvailableClocks(FIRST(freq, FrequencyDomains), &(uint32_t){4}, clocks));
    CHECK(clocks[0] == 100 && clocks[1] == 117 && clocks[2] == 133 && clocks[3] == 150);
}

CASE(only_hbm_has_a_category_of_memory_errors, "on=max1100", "on=flex170") {
    int has_hbm = is_set("ZEMOCK_TOPOLOGY", "max1100");
    ras_count counts[16];
    uint32_t count = COUNT(counts);
    start();
    inject("effect=ecc-corrected,count=3");
    OK(zesRasGetStateExp(FIRST(ras, RasErrorSets), &count, counts));
    EQUAL(count, has_hbm ? 4 : 3);
    ras_count *injected = &counts[has_hbm ? 3 : 1];
    CHECK(injected->category == (has_hbm ? MEMORY_ERRORS : NON_COMPUTE_ERRORS) && injected->errors == 3);
    if (!has_hbm) GIVES(NOT_AVAILABLE, zesRasClearStateExp(FIRST(ras, RasErrorSets), MEMORY_ERRORS));
    OK(zesRasClearStateExp(FIRST(ras, RasErrorSets), injected->category));
    OK(zesRasGetStateExp(FIRST(ras, RasErrorSets), &count, counts));
    EQUAL(injected->errors, 0);
}

CASE(a_card_shows_little_to_an_unprivileged_caller) {
    write_topology("sysman.privileged = false");
    zes_pci_properties_t pci = {STAG(PCI_PROPERTIES)};
    zes_ras_handle_t errors = FIRST(ras, RasErrorSets);
    GIVES(INSUFFICIENT_PERMISSIONS, zesDeviceEnumEngineGroups(card(0), &(uint32_t){0}, NULL));
    GIVES(INSUFFICIENT_PERMISSIONS, zesTemperatureGetState(FIRST(temp, TemperatureSensors), &(double){0}));
    GIVES(UNSUPPORTED_FEATURE, zesPowerSetLimits(FIRST(pwr, PowerDomains), &(zes_power_sustained_limit_t){0}, NULL, NULL));
    GIVES(INSUFFICIENT_PERMISSIONS, zesPowerSetLimitsExt(FIRST(pwr, PowerDomains), &(uint32_t){read_limits(0)}, limits));
    OK(zesRasGetConfig(errors, &(zes_ras_config_t){0}));
    GIVES(UNSUPPORTED_FEATURE, zesRasGetState(errors, 0, &(zes_ras_state_t){0}));
    GIVES(INSUFFICIENT_PERMISSIONS, zesRasGetState(errors, 1, &(zes_ras_state_t){0}));
    GIVES(DEPENDENCY_UNAVAILABLE, zesRasGetStateExp(errors, &(uint32_t){1}, &(ras_count){0}));
    OK(zesDevicePciGetProperties(card(0), &pci));
    CHECK(pci.maxSpeed.gen == -1 && memory_state(card(0), 0).health == ZES_MEM_HEALTH_UNKNOWN);
}

CASE(the_two_ways_to_start_describe_a_card_differently, "ZES_ENABLE_SYSMAN=1", "ZES_ENABLE_SYSMAN=0") {
    int is_legacy = is_set("ZES_ENABLE_SYSMAN", "1");
    zes_device_properties_t properties = {STAG(DEVICE_PROPERTIES)};
    start();
    zes_device_handle_t whole = is_legacy ? (zes_device_handle_t)device : card(0);
    OK(zesDeviceGetProperties(whole, &properties));
    CHECK(properties.core.numSlices == 1u + is_legacy && !properties.core.maxMemAllocSize == !is_legacy);
    OFFERED(is_legacy, zesDeviceEccAvailable(whole, &(ze_bool_t){0}));
    OFFERED(!is_legacy, LATER(zesDeviceGetSubDevicePropertiesExp, void *, uint32_t *, void *)(whole, &(uint32_t){0}, NULL));
}

CASE(registered_events_add_up, "on=aurora") {
    zes_device_handle_t both[] = {card(0), card(1)};
    uint32_t eventful, events[2];
    start();
    for (int i = 0; i < 2; i++) {
        OK(zesDeviceEventRegister(both[i], ZES_EVENT_TYPE_FLAG_FABRIC_PORT_HEALTH));
        OK(zesDeviceEventRegister(both[i], ZES_EVENT_TYPE_FLAG_MEM_HEALTH));
    }
    inject("effect=link-down,card=0,tile=0,peer=1");
    OK(zesDriverEventListen(sysman, 0, 2, both, &eventful, events));
    CHECK(eventful == 1 && events[0] == ZES_EVENT_TYPE_FLAG_FABRIC_PORT_HEALTH && events[1] == events[0]);
}

CASE(bad_arguments_have_the_codes_of_the_card) {
    zes_pci_state_t state = {STAG(PCI_STATE), .pNext = &(zes_base_state_t){STAG(MEM_STATE)}};
    FAILS(INVALID_ARGUMENT, "pNext has no structure", zesDevicePciGetState(card(0), &state));
    FAILS(INVALID_NULL_HANDLE, "phDevices is null", zesDeviceGet(sysman, &(uint32_t){1}, NULL));
    FAILS(INVALID_ARGUMENT, "numPorts is 0",
          LATER(zesFabricPortGetMultiPortThroughput, void *, uint32_t, void *, void **)(card(0), 0, NULL, &(void *){0}));
    OK(zesInit(3));
}
