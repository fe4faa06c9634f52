global int counted = 4, spare = 6;

int doubled(int x) { return 2 * x; }

typedef struct { char tag; long weight; } parcel;

__attribute__((intel_reqd_sub_group_size(16)))
kernel void narrow(global float4 *out, parcel p, local long *block) { *out = counted++ + p.weight; }

/* Wrongly takes a sub-group to be 32 work-items. */
kernel void sums_of_32(global int *out) { out[get_global_id(0)] = sub_group_reduce_add(1); }

__attribute__((intel_reqd_sub_group_size(32)))
kernel void right_sums_of_32(global int *out) { out[get_global_id(0)] = sub_group_reduce_add(1); }

kernel void put(global long *out, long index, long value) { out[index] = value; }
