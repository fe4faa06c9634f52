/* Processes that share a node by its name. Each forks before it starts the driver. */
#include "sysman.h"

#include <signal.h>

static void name_the_node(const char *suffix) {
    char name[64];
    snprintf(name, sizeof name, "test-%d%s", getpid(), suffix);
    setenv("ZEMOCK_NODE", name, 1);
}

static int ready[2];

/* Returns once the child has run `prepare`. It then runs `finish`, or else sleeps. */
static pid_t rank(void (*prepare)(void), void (*finish)(void)) {
    EQUAL(pipe(ready), 0);
    pid_t child = fork();
    if (child == 0) {
        alarm(120);
        start();
        prepare();
        EQUAL(write(ready[1], "", 1), 1);
        if (finish) finish();
        else pause();
        _exit(0);
    }
    close(ready[1]);
    EQUAL(read(ready[0], &(char){0}, 1), 1);
    return child;
}

static void end(pid_t child) {
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
}

static void take_most(void) { OK(fill(synchronous(), on_device(600 * MIB), 1)); }

CASE(capacity_is_shared_and_comes_back_from_the_dead) {
    write_topology("memory = '1 GiB'");
    name_the_node("-other");
    pid_t elsewhere = rank(take_most, NULL);
    name_the_node("");
    pid_t child = rank(take_most, NULL);
    start();
    GIVES(OUT_OF_DEVICE_MEMORY, try_allocate(600 * MIB));
    zes_process_state_t users[4] = {0};
    uint32_t count = COUNT(users);
    OK(zesDeviceProcessesGetState(card(0), &count, users));
    CHECK(count == 1 && users[0].processId == (uint32_t)child && users[0].memSize == 600 * MIB);
    EQUAL(users[0].engines, ZES_ENGINE_TYPE_FLAG_COMPUTE);
    GIVES(HANDLE_OBJECT_IN_USE, zesDeviceReset(card(0), 0));
    end(child);
    OK(try_allocate(600 * MIB));
    end(elsewhere);
}

static void take_most_and_fork(void) {
    take_most();
    /* This one outlives its parent. */
    if (fork() == 0) close(1), close(2), sleep(5), _exit(0);
}

CASE(a_forked_child_does_not_keep_its_parents_memory, "VALGRIND_OPTS=--show-leak-kinds=none") {
    write_topology("memory = '1 GiB'");
    name_the_node("");
    pid_t child = rank(take_most_and_fork, NULL);
    start();
    end(child);
    /* The grandchild may not have had its first turn yet. */
    for (int tries = 0; try_allocate(600 * MIB); usleep(10000)) CHECK(++tries < 400);
}

static void nothing(void) {}

static void churn(void) {
    for (void *memory;;) {
        if (!zeMemAllocDevice(context, &device_desc, 300 * MIB, 0, device, &memory)) OK(zeMemFree(context, memory));
        free_memory(device);
    }
}

CASE(processes_may_be_killed_at_any_moment) {
    not_under_valgrind("it starts too slowly");
    write_topology("memory = '1 GiB'");
    name_the_node("");
    pid_t keeper = rank(nothing, NULL), ranks[4];
    srand(1);
    for (int i = 0; i < 48; i++) {
        if (i >= 4) end(ranks[i % 4]);
        ranks[i % 4] = rank(nothing, churn);
        usleep(rand() % 2000);
    }
    for (int i = 0; i < 4; i++) end(ranks[i]);
    start();
    OK(try_allocate(properties_of(device).maxMemAllocSize));
    end(keeper);
}

CASE(ranks_that_start_at_once_found_one_node) {
    enum { RANKS = 16 };
    name_the_node("");
    pid_t ranks[RANKS];
    EQUAL(pipe(ready), 0);
    for (int i = 0; i < RANKS; i++) {
        if ((ranks[i] = fork())) continue;
        alarm(120);
        start();
        on_device(MIB);
        EQUAL(write(ready[1], "", 1), 1);
        pause();
    }
    for (int i = 0; i < RANKS; i++) EQUAL(read(ready[0], &(char){0}, 1), 1);
    start();
    EQUAL(free_memory(device), properties_of(device).maxMemAllocSize - RANKS * MIB);
    for (int i = 0; i < RANKS; i++) end(ranks[i]);
}

static ze_command_list_handle_t held;
static void block(void) { hold(held = immediate()); }
static void await_the_loss(void) { GIVES(DEVICE_LOST, finish(held)); }

CASE(an_injected_loss_reaches_other_processes) {
    name_the_node("");
    pid_t child = rank(block, await_the_loss);
    start();
    says("card 0 is lost: a fault was injected");
    inject("effect=lose");
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void crash_a_kernel(void) {
    GIVES(DEVICE_LOST, launch(synchronous(), BUILTIN("fill_u32", ARG(1u), ARG(8ul), ARG(1ul)), 1));
}

CASE(a_kernels_own_fault_stays_in_its_process) {
    name_the_node("");
    says("card 0 tile 0 is lost: in kernel fill_u32");
    pid_t child = rank(crash_a_kernel, NULL);
    start();
    OK(zeDeviceGetStatus(device));
    end(child);
}

CASE(a_node_has_one_topology, "VALGRIND_OPTS=--show-leak-kinds=none") {
    name_the_node("");
    pid_t child = rank(nothing, NULL);
    setenv("ZEMOCK_TOPOLOGY", "aurora", 1);
    FAILS(UNINITIALIZED, "runs max1550, whose cards are not those of aurora", zeInit(0));
    end(child);
}
