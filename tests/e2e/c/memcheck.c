/* What valgrind is told of the driver's memory. Without it, only the contents are checked. */
#include "client.h"

#include <sys/resource.h>
#if __has_include(<valgrind/memcheck.h>)
#include <valgrind/memcheck.h>
#define IS_FORBIDDEN(address) (VALGRIND_GET_VBITS(address, &(char){0}, 1) == 3)
#else
#define RUNNING_ON_VALGRIND 0
#define IS_FORBIDDEN(address) ((void)(address), 0)
#endif

CASE(only_live_blocks_may_be_touched) {
    start();
    for (int i = 0; i < 200; i++) {
        char *block = on_host(4096);
        CHECK(!IS_FORBIDDEN(block) && !block[4095]++);
        EQUAL(IS_FORBIDDEN(block + 4096), !!RUNNING_ON_VALGRIND);
        OK(zeMemFree(context, block));
        EQUAL(IS_FORBIDDEN(block), !!RUNNING_ON_VALGRIND);
    }
}

static void touch_little_and_exit(void) {
    start();
    /* The only pointer to a block must still be found. A leak from malloc would be suppressed. */
    EQUAL(posix_memalign((void **)shared(2 * GIB) + 100 * MIB, 8, 8), 0);
    exit(0);
}

CASE(the_search_for_leaks_reads_no_untouched_page) {
    struct rusage usage;
    in_child(touch_little_and_exit);
    EQUAL(getrusage(RUSAGE_CHILDREN, &usage), 0);
    CHECK(usage.ru_maxrss * KIB < GIB);
}
