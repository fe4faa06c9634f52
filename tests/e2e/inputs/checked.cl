kernel void stripe(global int *data, int phase) { data[2 * get_global_id(0) + phase] = phase; }

kernel void count(global int *total) { atomic_inc(total); }

kernel void produce(global int *data, volatile global int *flag) {
    *data = 7;
    atomic_xchg(flag, 1);
}

kernel void consume(global int *data, volatile global int *flag) {
    while (!atomic_add(flag, 0)) {}
    *data += 1;
}

kernel void overrun(global int *out, local int *scratch) {
    scratch[get_local_id(0) + 1] = 1;
    barrier(CLK_LOCAL_MEM_FENCE);
    *out = scratch[1];
}

/* oneMKL has a kernel of this name, which may read too far. */
kernel void sgemm_kernel(global int *data) { data[0] = data[1]; }

/* Software-pipelined, as oneMKL's products are: the last load is dropped. */
kernel void read_ahead(global volatile int *sum, global const int *data, int count) {
    int next = data[0];
    for (int i = 1; *sum < count; i++) {
        int current = next;
        next = data[i];
        *sum += current | 1;
    }
}
