/* Two lists wait for each other. */
#include "setup.h"

int main(void) {
    start();
    ze_event_handle_t ping = new_event(), pong = new_event();
    zeCommandListAppendBarrier(new_list(), ping, 1, &pong);
    zeCommandListAppendBarrier(new_list(), pong, 1, &ping);
    zeEventHostSynchronize(ping, UINT64_MAX);
}
