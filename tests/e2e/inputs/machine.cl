/* Kernels for a binary without SPIR-V. */
global int total = 40;
constant short primes[] = {2, 3, 5, 7};
typedef struct { char small; long large; } pair;

kernel void add_up(global long *out, pair bias) {
    atomic_add(&total, primes[get_global_id(0) % 4]);
    out[get_global_id(0)] = bias.small + bias.large + get_global_id(0);
}

kernel void speak(int n) { printf("%s %d %.1f\n", "item", n + (int)get_global_id(0), n / 2.f); }

kernel void fill(global int *out) { out[get_global_id(0)] = 1; }

kernel void reverse(global int *data, local int *tile, int waits) {
    tile[get_local_id(0)] = data[get_global_id(0)];
    if (waits) barrier(CLK_LOCAL_MEM_FENCE);
    data[get_global_id(0)] = tile[get_local_size(0) - 1 - get_local_id(0)];
}
