/* Processes that are short of something, or that take what the driver also uses. */
#include "model.h"

#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

static void limit(int resource, rlim_t value) {
    struct rlimit limits;
    not_under_valgrind("it shares the limits");
    EQUAL(getrlimit(resource, &limits), 0);
    limits.rlim_cur = value < limits.rlim_max ? value : limits.rlim_max;
    EQUAL(setrlimit(resource, &limits), 0);
}

static void lift(int resource) { limit(resource, RLIM_INFINITY); }

static void compute_on(ze_command_list_handle_t list, uint32_t *numbers) {
    numbers[999] = 0;
    OK(launch(list, BUILTIN("iota_u32", ARG(1u), ARG(numbers), ARG(1000ul)), 1000));
    /* Without a wait, since a thread that waits would do the work itself. */
    while (((volatile uint32_t *)numbers)[999] != 1000) usleep(100);
    OK(finish(list));
}

static void compute(void) { compute_on(immediate(), shared(4000)); }

static void leave_descriptors(int spare) {
    int end = 0;
    for (; spare; end++) spare -= fcntl(end, F_GETFD) < 0;
    limit(RLIMIT_NOFILE, end);
}

CASE(each_need_for_a_descriptor_is_refused_cleanly) {
    start();
    uint64_t before = free_memory(device);
    ze_ipc_mem_handle_t handle;
    void *opened;
    leave_descriptors(0);
    FAILS(OUT_OF_HOST_MEMORY, "Too many open files", try_allocate(MIB));
    EQUAL(free_memory(device), before);
    leave_descriptors(1);
    void *memory = on_device(MIB);
    FAILS(OUT_OF_HOST_MEMORY, "Too many open files", zeMemGetIpcHandle(context, memory, &handle));
    leave_descriptors(1);
    FAILS(OUT_OF_HOST_MEMORY, "Too many open files", zeMemGetIpcHandle(context, memory, &handle));
    leave_descriptors(1);
    OK(zeMemGetIpcHandle(context, memory, &handle));
    OK(zeMemOpenIpcHandle(context, device, handle, 0, &opened));
    *(int *)handle.data = -1; /* as if it came from another process */
    leave_descriptors(0);
    FAILS(INVALID_ARGUMENT, "Too many open files", zeMemOpenIpcHandle(context, device, handle, 0, &opened));
    compute();
}

static int spare_descriptors;

static void join_or_be_refused(void) {
    leave_descriptors(spare_descriptors);
    if (zeInit(0)) {
        says("Too many open files*(ZE_RESULT_ERROR_UNINITIALIZED)");
        CHECK(spare_descriptors < 4);
        return;
    }
    start();
    EQUAL(free_memory(device), properties_of(device).maxMemAllocSize - MIB);
}

CASE(a_shortage_of_descriptors_does_not_split_a_node) {
    not_under_valgrind("it shares the limits");
    char name[32];
    int ready[2];
    snprintf(name, sizeof name, "limits-%d", getpid());
    setenv("ZEMOCK_NODE", name, 1);
    EQUAL(pipe(ready), 0);
    if (fork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL), start(), on_device(MIB);
        EQUAL(write(ready[1], "", 1), 1);
        pause();
    }
    close(ready[1]);
    EQUAL(read(ready[0], &(char){0}, 1), 1);
    for (; spare_descriptors <= 4; spare_descriptors++) in_child(join_or_be_refused);
}

CASE(a_file_that_takes_the_number_of_a_closed_descriptor_is_left_alone) {
    not_under_valgrind("it has descriptors of its own");
    start();
    char *memory = on_host(MIB), text[8];
    int files[8];
    for (int i = 3; i < 64; i++) close(i);
    for (size_t i = 0; i < COUNT(files); i++) EQUAL(write(files[i] = open(".", O_TMPFILE | O_RDWR, 0600), "mine", 4), 4);
    FAILS(OUT_OF_HOST_MEMORY, "has closed", try_allocate(GIB));
    FAILS(OUT_OF_HOST_MEMORY, "has closed", zeMemGetIpcHandle(context, memory, &(ze_ipc_mem_handle_t){0}));
    OK(zeMemFree(context, memory));
    compute();
    for (size_t i = 0; i < COUNT(files); i++) CHECK(lseek(files[i], 0, SEEK_CUR) == 4 && pread(files[i], text, sizeof text, 0) == 4);
}

static uint64_t addresses_in_use(void) {
    uint64_t pages;
    FILE *file = fopen("/proc/self/statm", "r");
    EQUAL(fscanf(file, "%lu", &pages), 1);
    fclose(file);
    return pages * 4096;
}

CASE(freed_memory_makes_room_under_a_limit, "OF=addresses", "OF=files", "OF=addresses ZEMOCK_CHECK=1 ZEMOCK_SUPPRESS=leak;race") {
    int of_files = is_set("OF", "files");
    start();
    limit(of_files ? RLIMIT_FSIZE : RLIMIT_AS, 200 * MIB + (of_files ? 0 : addresses_in_use()));
    char *kept = strcpy(on_host(4), "abc");
    uint64_t before = free_memory(device);
    for (size_t size = 20 * MIB; size <= 160 * MIB; size += 20 * MIB) {
        char *memory = shared(size);
        CHECK(!memory[0] && !memory[size - 1]);
        memset(memory, 1, size == 40 * MIB ? size : 1);
        OK(zeMemFree(context, memory));
    }
    FAILS(OUT_OF_HOST_MEMORY, of_files ? "ulimit -f" : "ulimit -v", try_allocate(GIB));
    EQUAL(free_memory(device), before);
    CHECK(!strcmp(kept, "abc"));
    if (!of_files) REFUSED(OUT_OF_HOST_MEMORY, "ulimit -v", zeVirtualMemReserve(context, NULL, GIB, &(void *){0}));
    lift(RLIMIT_AS);
    compute();
}

CASE(a_node_that_cannot_be_written_is_refused) {
    limit(RLIMIT_FSIZE, 0);
    FAILS(UNINITIALIZED, "ulimit -f", zeInit(0));
}

static rlim_t trace_limit;

static void outgrow_the_trace(void) {
    limit(RLIMIT_FSIZE, trace_limit);
    start();
    says("the trace ends here*ulimit -f");
    for (int i = 0; i < 1000; i++) OK(zeContextGetStatus(context));
    exit(0);
}

CASE(a_trace_that_meets_the_limit_is_still_closed, "ZEMOCK_TRACE=trace.json") {
    not_under_valgrind("it shares the limits");
    /* One of these leaves next to no room after the last event. */
    for (trace_limit = 80 * KIB; trace_limit < 80 * KIB + 200; trace_limit += 25) {
        in_child(outgrow_the_trace);
        FILE *file = fopen("trace.json", "r");
        CHECK(file && !fseek(file, -2, SEEK_END) && fgetc(file) == ']');
        fclose(file);
    }
}

/* The limit does not bind root. */
static void forbid_threads(void) {
    if (geteuid() == 0) EQUAL(setuid(65534), 0);
    limit(RLIMIT_NPROC, 0);
}

CASE(a_queue_is_refused_if_no_thread_could_run_it) {
    start();
    ze_command_queue_desc_t desc = {TAG(COMMAND_QUEUE_DESC)};
    forbid_threads();
    FAILS(OUT_OF_HOST_MEMORY, "cannot start a thread*ulimit -u", zeCommandQueueCreate(context, device, &desc, &(ze_command_queue_handle_t){0}));
    lift(RLIMIT_NPROC);
    compute();
}

CASE(work_goes_on_with_the_threads_that_there_are) {
    start();
    ze_command_list_handle_t list = immediate();
    forbid_threads();
    ze_event_handle_t shared_gate = event_in_pool(ZE_EVENT_POOL_FLAG_IPC, NULL);
    OK(zeCommandListAppendWaitOnEvents(list, 1, &shared_gate));
    OK(fill(list, on_device(32 * MIB), 32 * MIB));
    PENDING(zeCommandListHostSynchronize(list, 20000000));
    OK(zeEventHostSignal(shared_gate));
    compute_on(list, shared(4000));
}

static void do_nothing(void *unused) { (void)unused; }

CASE(a_host_function_without_a_thread_loses_the_device) {
    start();
    ze_command_list_handle_t list = immediate();
    forbid_threads();
    says("is lost: *cannot start a thread*ulimit -u");
    OK(zeCommandListAppendHostFunction(list, do_nothing, NULL, NULL, NO_EVENTS));
    GIVES(DEVICE_LOST, finish(list));
}

static sigjmp_buf escape;
static void *volatile fault_address;
static char *lazy_page, signal_stack[1 << 16];

/* As a collector's is: it mends the faults that it expects, on a stack of its own. */
static void on_fault(int signal, siginfo_t *info, void *unused) {
    (void)signal, (void)unused;
    if (info->si_addr == lazy_page && !mprotect(lazy_page, 1, PROT_READ | PROT_WRITE)) return;
    fault_address = info->si_addr;
    siglongjmp(escape, 1);
}

static void install_handler(void) {
    EQUAL(sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL), 0);
    EQUAL(sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK}, NULL), 0);
}

CASE(the_program_keeps_its_fault_handler, "WHEN=before", "WHEN=after", "WHEN=before ZEMOCK_CHECK=1 ZEMOCK_SUPPRESS=*",
     "WHEN=after ZEMOCK_CHECK=1 ZEMOCK_SUPPRESS=*") {
    not_under_valgrind("it reports the wrong access");
    if (is_set("WHEN", "before")) install_handler();
    start();
    if (is_set("WHEN", "after")) install_handler();
    volatile char *remote = on_device(64);
    if (!sigsetjmp(escape, 1)) remote[5] = 1;
    CHECK(fault_address == remote + 5);

    /* A fault on one of the driver's threads reaches it too. */
    lazy_page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ze_command_list_handle_t list = immediate();
    OK(zeCommandListAppendMemoryCopy(list, lazy_page, "x", 1, NO_EVENTS));
    while (zeCommandListHostSynchronize(list, 0)) usleep(100);
    EQUAL(*lazy_page, 'x');
    compute();
}
