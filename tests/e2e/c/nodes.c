/* Processes that share a node by its name. Each forks before it starts the driver. */
#include "sysman.h"

#include <signal.h>
#include <stddef.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>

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
    /* In a crowd, a founder is so slow that it could pass for a stopped one. */
    const int RANKS = getenv("ZEMOCK_TEST_VALGRIND") ? 16 : 128;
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

static void take_a_little(void) { on_device(MIB); }

/* Starts a rank under a debugger, and stops it after its nth fcntl, the call that takes every lock.
 * Returns 0 if it makes fewer. A rank that is let go writes to `done` once it has its memory. */
static pid_t stopped_rank(int nth, int done) {
    pid_t child = fork();
    if (child == 0) {
        alarm(120);
        EQUAL(ptrace(PTRACE_TRACEME, 0, 0, 0), 0);
        raise(SIGSTOP);
        start();
        take_a_little();
        EQUAL(write(done, "", 1), 1);
        for (;;) pause();
    }
    for (int stop = 0, status;; stop++) {
        CHECK(waitpid(child, &status, 0) == child && WIFSTOPPED(status));
        long call = ptrace(PTRACE_PEEKUSER, child, offsetof(struct user_regs_struct, orig_rax), 0);
        if (call == SYS_pause) return end(child), 0;
        if (call == SYS_fcntl && stop % 2 == 0 && --nth == 0) return child;
        EQUAL(ptrace(PTRACE_SYSCALL, child, 0, 0), 0);
    }
}

static void see_both_ranks(void) {
    start();
    EQUAL(free_memory(device), properties_of(device).maxMemAllocSize - 2 * MIB);
}

CASE(a_stopped_process_holds_up_no_other, "", "ZEMOCK_REPORT=report ZEMOCK_TRACE=trace ZEMOCK_FAULT=effect=ecc-corrected") {
    not_under_valgrind("it makes system calls of its own");
    name_the_node("");
    int done[2], nth = 1;
    EQUAL(pipe(done), 0);
    for (pid_t stopped; (stopped = stopped_rank(nth, done[1])); nth++) {
        pid_t other = rank(take_a_little, NULL);
        close(ready[0]);
        EQUAL(ptrace(PTRACE_DETACH, stopped, 0, 0), 0);
        EQUAL(read(done[0], &(char){0}, 1), 1);
        in_child(see_both_ranks);
        end(other), end(stopped);
    }
    CHECK(nth > 4);
}
