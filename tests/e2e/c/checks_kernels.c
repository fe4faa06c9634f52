/* What the checks find inside kernels. Each mistake gives one finding, and its correct twin none. */
#include "findings.h"

typedef struct { const char *kernel, *kind, *text; } mistake;

static void try(ze_module_handle_t module, const char *name, int wrong) {
    static int ramp[1024], nothing[1024], back[1024];
    for (int i = 0; i < 1024; i++) ramp[i] = i;
    int *in = on_device(4096), *zeros = on_device(4096), *fresh = on_device(4096), *out = on_host(4096);
    copy(in, ramp, 4096), copy(zeros, nothing, 4096);
    *(long *)out = zeros - in;
    ze_kernel_handle_t kernel = KERNEL(module, name, ARG(in), ARG(zeros), ARG(fresh), ARG(out), (argument){256, NULL}, ARG(wrong));
    OK(zeKernelSetGroupSize(kernel, 64, 1, 1));
    OK(zeCommandListAppendLaunchKernel(synchronous(), kernel, &(ze_group_count_t){4, 1, 1}, NO_EVENTS));
    /* To copy what nothing wrote is no mistake. */
    int *moved = on_device(4096);
    copy(moved, fresh, 4096), copy(back, moved, 4096);
}

static void try_all(const mistake *all, size_t count) {
    begin();
    ze_module_handle_t module = module_from(spirv("mistakes.spv"));
    for (size_t i = 0; i < count; i++) {
        char kind[64];
        snprintf(kind, sizeof kind, "\"kind\": \"%s\"", all[i].kind);
        puts(all[i].kernel);
        try(module, all[i].kernel, 0);
        EQUAL(mentions("\"kind\""), i);
        unsigned kinds = mentions(kind), texts = mentions(all[i].text);
        try(module, all[i].kernel, 1);
        EQUAL(mentions("\"kind\""), i + 1);
        EQUAL(mentions(kind), kinds + 1);
        CHECK(mentions(all[i].text) > texts);
    }
}

CASE(races, "with=mistakes.cl") {
    const mistake all[] = {
        {"no_barrier", "race", "of a local variable of 256 bytes, argument 4"},
        {"barrier_of_a_sub_group", "race", "two work-items of one work-group"},
        {"fence_of_other_memory", "race", "barrier that fences global memory"},
        {"last_reader_writes", "race", "read by others, and last by work-item [63, 0, 0]"},
        {"one_repeated_byte", "race", "written by work-item [7, 0, 0]"},
        {"same_value", "race", "of different work-groups"},
        {"plain_among_atomics", "race", "changed atomically by"},
        {"read_by_one_who_did_not_write", "race", "local variable"},
        {"read_before_an_increment", "race", "changed atomically by"},
        {"rows_overlap", "race", "written by"},
        {"two_levels", "race", "a release and an acquire"},
        {"no_release", "race", "a release and an acquire"},
        {"no_acquire", "race", "a release and an acquire"},
        {"narrow_scope", "race", "a release and an acquire"},
    };
    try_all(all, COUNT(all));
}

CASE(uninitialised_values, "with=mistakes.cl") {
    const mistake all[] = {
        {"to_a_branch", "uninitialised", "read by work-item [101, 0, 0] at offset 400 of an allocation"},
        {"to_an_address", "uninitialised", "work-item [0, 0, 0] used an address"},
        {"to_the_host", "uninitialised", "at offset 0 of a private variable of 32 bytes"},
        {"through_a_reduction", "uninitialised", "read by work-item [250, 0, 0]"},
        {"unwritten_bits", "uninitialised", "took a branch"},
        {"onto_an_unwritten_counter", "uninitialised", "a copy gave the host"},
    };
    try_all(all, COUNT(all));
}

CASE(other_mistakes, "with=mistakes.cl") {
    const mistake all[] = {
        {"into_another_allocation", "out-of-bounds", "where another allocation is"},
        {"misaligned", "kernel-fault", "not a multiple of 16, at offset 8"},
        {"by_zero", "kernel-fault", "work-item [100, 0, 0] divided"},
        {"by_a_uniform_zero", "kernel-fault", "work-item [9, 0, 0] divided"},
        {"part_of_a_sub_group", "divergent-barrier", "only 15 of the 16 work-items of its sub-group"},
    };
    try_all(all, COUNT(all));
}

CASE(a_fill_and_a_builtin_kernel_initialise, "with=mistakes.cl") {
    begin();
    int *fresh = on_device(4096), *zeros = on_device(4096), *out = on_host(4096);
    write_to(synchronous(), (char *)zeros, 4096, NULL, NULL);
    run(BUILTIN("fill_f32", ARG(1.f), ARG(fresh), ARG((uint64_t)1024)), 1024);
    ze_kernel_handle_t kernel = KERNEL(module_from(spirv("mistakes.spv")), "through_a_reduction", ARG(zeros), ARG(zeros), ARG(fresh), ARG(out),
                                       (argument){256, NULL}, ARG(1));
    run(kernel, 256);
    QUIET();
}
