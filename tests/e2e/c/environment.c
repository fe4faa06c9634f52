/* What the library does to the environment of its process. */
#include "client.h"

#include <pthread.h>

static void *idle(void *unused) { return pause(), unused; }

CASE(a_variable_is_set_only_while_there_is_one_thread, "THREADS=1", "THREADS=2") {
    not_under_valgrind("it may have threads of its own");
    setenv("ZEMOCK_CHECK", "1", 1);
    if (is_set("THREADS", "2")) EQUAL(pthread_create(&(pthread_t){0}, NULL, idle, NULL), 0);
    OK(zeInit(0));
    EQUAL(getenv("UR_L0_USM_ALLOCATOR") != NULL, is_set("THREADS", "1"));
}
