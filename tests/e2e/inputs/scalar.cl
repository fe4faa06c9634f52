#include "scalar.h"

kernel void integers(global long *out, int a, uint b) {
    int i = get_global_id(0);
    out[i] = mixed(a + i, b);
}

kernel void loops(global uint *out) { out[get_global_id(0)] = primes_below(get_global_id(0)); }

kernel void axpy(float a, global const float *x, global float *y, ulong n) {
    size_t i = get_global_id(0);
    if (i < n) y[i] += a * x[i];
}

kernel void coordinates(global uint *out) {
    size_t x = get_global_id(0) - get_global_offset(0), y = get_global_id(1), z = get_global_id(2);
    out[(z * get_global_size(1) + y) * get_global_size(0) + x] =
        get_global_id(0) + 1000 * get_local_id(1) + 100000 * get_group_id(2);
}

__attribute__((reqd_work_group_size(8, 2, 1))) kernel void shaped(global uint *out) { *out = 1; }
