kernel void store(global int *out, int value) { out[get_global_id(0) % 16] = value; }

kernel void gather(global int *out, int value, local int *scratch) {
    *scratch = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    *out = *scratch;
}

kernel void report(global int *out, int value) { printf("%d\n", value + *out); }
