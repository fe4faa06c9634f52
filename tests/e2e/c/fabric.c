/* Links between tiles and cards, and what happens where there is none. */
#include "client.h"

static ze_fabric_vertex_handle_t vertex_of(ze_device_handle_t of) {
    ze_fabric_vertex_handle_t vertex;
    ze_device_handle_t back;
    OK(zeDeviceGetFabricVertexExp(of, &vertex));
    OK(zeFabricVertexGetDeviceExp(vertex, &back));
    CHECK(back == of);
    return vertex;
}

static ze_fabric_edge_handle_t edge_between(ze_device_handle_t one, ze_device_handle_t other) {
    ze_fabric_edge_handle_t edge = NULL;
    OK(zeFabricEdgeGetExp(vertex_of(one), vertex_of(other), &(uint32_t){1}, &edge));
    return edge;
}

static void expect(ze_device_handle_t one, ze_device_handle_t other, const char *model, uint32_t bandwidth) {
    ze_fabric_edge_exp_properties_t properties = {TAG(FABRIC_EDGE_EXP_PROPERTIES)};
    CHECK(edge_between(one, other) == edge_between(other, one));
    OK(zeFabricEdgeGetPropertiesExp(edge_between(one, other), &properties));
    CHECK(!strcmp(properties.model, model));
    EQUAL(properties.bandwidth, bandwidth);
}

CASE(tiles_are_linked_within_their_plane, "on=aurora") {
    start();
    uint32_t count = 0;
    OK(zeFabricVertexGetExp(driver, &count, NULL));
    EQUAL(count, 12);
    CHECK(!edge_between(devices[0], devices[0]));
    expect(devices[0], devices[1], "MDFI", 0);
    /* The second card has its tiles the other way round. */
    expect(devices[0], devices[3], "XeLink", 54);
    expect(devices[0], devices[2], "MDFI-XeLink", 54);
    expect(devices[0], devices[4], "XeLink", 54);
}

CASE(cards_have_the_sum_of_their_links, "ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE") {
    write_topology("count = 2\nlinkBandwidth = 20");
    start();
    ze_device_handle_t tile;
    ze_fabric_vertex_handle_t below;
    OK(zeDeviceGetSubDevices(devices[0], &(uint32_t){1}, &tile));
    OK(zeFabricVertexGetSubVerticesExp(vertex_of(devices[0]), &(uint32_t){1}, &below));
    CHECK(below == vertex_of(tile) && !edge_between(devices[0], tile));
    expect(devices[0], devices[1], "XeLink", 40);
    expect(tile, devices[1], "XeLink", 20);
}

CASE(a_card_without_peers_is_out_of_reach) {
    write_topology("count = 2\npeers = 'none'");
    start();
    CHECK(!edge_between(devices[0], devices[2]));
    char *ours = on_device(64);
    device = devices[1];
    copy(on_host(64), ours, 64);
    device = devices[2];
    FAILS(INVALID_ARGUMENT, "card 1 has no peer access to the device allocation",
          zeCommandListAppendMemoryCopy(synchronous(), on_host(64), ours, 64, NO_EVENTS));
    FAILS(INVALID_ARGUMENT, "no peer access", zeContextMakeMemoryResident(context, device, ours, 64));
    says("card 1 tile 0 is lost*invalid write");
    GIVES(DEVICE_LOST, launch(synchronous(), BUILTIN("fill_u32", ARG(1u), ARG(ours), ARG(1ul)), 1));
    OK(zeDeviceGetStatus(devices[0]));
}
