/* Each kernel runs as 4 groups of 64, and has one mistake if `wrong` is 1. `in` holds 0, 1, 2 and so on, `zeros` holds zeros,
 * nothing has written `fresh`, and `out` is host memory. Each has 1,024 ints, and `tile` has 64. */
#define KERNEL(name)                                     \
    __attribute__((intel_reqd_sub_group_size(16))) kernel void name( \
        global int *in, global int *zeros, global int *fresh, global int *out, local int *tile, int wrong)
#pragma OPENCL EXTENSION cl_khr_subgroups : enable
#define I get_global_id(0)
#define L get_local_id(0)
#define LOCAL CLK_LOCAL_MEM_FENCE
#define GLOBAL CLK_GLOBAL_MEM_FENCE
#define FLAG(at) ((volatile global atomic_int *)zeros + (at))

KERNEL(no_barrier) {
    tile[L] = in[I];
    if (!wrong) barrier(LOCAL);
    out[I] = tile[63 - L];
}

KERNEL(barrier_of_a_sub_group) {
    tile[L] = in[I];
    sub_group_barrier(LOCAL);
    out[I] = tile[L ^ (wrong ? 16 : 1)];
}

KERNEL(fence_of_other_memory) {
    fresh[I] = in[I];
    barrier(LOCAL);
    if (!wrong) barrier(GLOBAL);
    out[I] = fresh[I ^ 32];
}

/* The writer is the last to read, so only the record of other readers shows the race. */
KERNEL(last_reader_writes) {
    int pivot = in[I / 64];
    if (!wrong) barrier(GLOBAL);
    if (L == 63) in[I / 64] = pivot + 1;
    out[I] = pivot;
}

KERNEL(one_repeated_byte) { ((global char *)fresh)[wrong && I == 200 ? 7 * 3 : I * 3] = I; }

KERNEL(same_value) {
    if (in[I] % 3 == 0 && !*zeros) *zeros = 1;
    *fresh = wrong ? I / 64 : 5;
    out[I] = *fresh;
}

KERNEL(plain_among_atomics) {
    int seen = *zeros;
    while (seen < in[I]) seen = atomic_cmpxchg(zeros, seen, in[I]);
    atomic_add(zeros + 1, 1);
    if (wrong && I == 255) out[0] = zeros[1];
}

KERNEL(read_by_one_who_did_not_write) {
    tile[L / 16] = sub_group_reduce_add(in[I]);
    out[I] = tile[L / 16 ^ wrong];
}

KERNEL(read_before_an_increment) {
    if (wrong) out[I] = *zeros;
    atomic_inc(zeros);
}

/* The addresses are linear in the ids, and differ unless the pitch is too small. */
KERNEL(rows_overlap) { fresh[get_group_id(0) * (64 - wrong) + L] = I; }

/* Each group hands a value on to the next. */
#define RELAY(name, send, receive)                                                                       \
    KERNEL(name) {                                                                                       \
        int group = get_group_id(0);                                                                     \
        if (L == 0 && group > 0) { receive; }                                                            \
        barrier(GLOBAL);                                                                                 \
        fresh[I] = group > 0 ? fresh[(I - 64) ^ 17] + 1 : 0;                                             \
        barrier(GLOBAL);                                                                                 \
        if (L == 0) { send; }                                                                            \
    }
#define STORE(order, scope) atomic_store_explicit(FLAG(group), 1, memory_order_##order, memory_scope_##scope)
#define AWAIT(order) while (!atomic_load_explicit(FLAG(group - 1), memory_order_##order, memory_scope_device))
#define FENCE(order) atomic_work_item_fence(GLOBAL, memory_order_##order, memory_scope_device)
RELAY(no_release, if (!wrong) FENCE(release); STORE(relaxed, device), AWAIT(acquire))
RELAY(no_acquire, STORE(release, device), AWAIT(relaxed); if (!wrong) FENCE(acquire))
RELAY(narrow_scope, if (!wrong) STORE(release, device); STORE(release, work_group), AWAIT(acquire))

/* A work-item hands a value on to its leader, and that to the next group. */
KERNEL(two_levels) {
    int group = get_group_id(0);
    if (L == 32) {
        fresh[group] = 1;
        atomic_store_explicit(FLAG(8 + group), 1, memory_order_release, memory_scope_work_group);
        out[I] = 1;
    }
    if (L == 0) {
        if (!wrong) while (!atomic_load_explicit(FLAG(8 + group), memory_order_acquire, memory_scope_work_group)) {}
        STORE(release, device);
    }
    if (L == 16 && group > 0) {
        AWAIT(acquire);
        while (!atomic_load_explicit(FLAG(7 + group), memory_order_relaxed, memory_scope_device)) {}
        fresh[group - 1] = 2;
    }
}

KERNEL(to_a_branch) {
    if (!wrong || I != 100) fresh[I] = I;
    barrier(GLOBAL);
    if (fresh[I ^ 1] > 50) out[I] = 1;
}

KERNEL(to_an_address) {
    if (L < 64 - wrong) tile[L] = L;
    barrier(LOCAL);
    out[I] = in[tile[63 - L] & 255];
}

KERNEL(to_the_host) {
    int sums[8];
    for (int i = wrong; i < in[8]; i++) sums[i] = 0;
    out[I] = sums[in[I] % 8] + 1;
}

KERNEL(through_a_reduction) {
    int own = I < 250 || wrong ? fresh[I] : 0;
    int sum = work_group_reduce_add(I < 250 ? in[I] : own);
    out[I] = sum;
    out[256 + I] = own;
}

KERNEL(unwritten_bits) {
    fresh[I] = fresh[I] & ~0x70 | in[I] % 8 << 4;
    barrier(GLOBAL);
    if (fresh[I ^ 1] >> (4 + wrong) & 4) out[I] = 1;
}

KERNEL(onto_an_unwritten_counter) { atomic_add(wrong ? fresh : zeros, in[I]); }

KERNEL(into_another_allocation) { in[wrong ? ((global long *)out)[0] : I] = 0; }

KERNEL(misaligned) { out[I] = ((global int4 *)(in + 4 - 2 * wrong))[L].x; }

KERNEL(by_zero) { out[I] = 1000 / (in[I] + 1 - 101 * wrong); }

KERNEL(by_a_uniform_zero) {
    if (in[I] == 1000) out[0] = 7 / wrong;
    if (in[I] == 9) out[1] = 7 / (1 - wrong);
}

KERNEL(part_of_a_sub_group) {
    if (L < 32 - wrong) out[I] = sub_group_reduce_add(in[I]);
}
