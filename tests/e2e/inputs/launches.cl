typedef struct { char tag; long weight; } parcel;

kernel void reverse(global long *out, parcel p, local long *scratch) {
    size_t i = get_local_id(0), n = get_local_size(0);
    scratch[i] = p.tag + p.weight * i;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_global_id(0)] = scratch[n - 1 - i];
}

kernel void count(global int *total) { atomic_inc(total); }

/* Ends only if every group runs while the first still does. */
kernel void rendezvous(volatile global int *arrived, global int *seen) {
    if (get_local_id(0) == 0) {
        atomic_inc(arrived);
        while (atomic_add(arrived, 0) < get_num_groups(0)) {}
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
    seen[get_global_id(0)] = *arrived;
}

kernel void relay(volatile global int *flag, int expected) {
    while (atomic_add(flag, 0) != expected) {}
    atomic_inc(flag);
}

kernel void greet(int n) { printf("item %d of %d\n", (int)get_global_id(0), n); }

kernel void hoard(global char *out) {
    local char pile[100 << 10];
    pile[*out] = 1;
    barrier(CLK_LOCAL_MEM_FENCE);
    *out = pile[get_local_id(0)];
}

kernel void peek(global uint *out, local uint *tile) { out[get_global_id(0)] = tile[get_local_id(0)]; }
