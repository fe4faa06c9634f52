// Kernels that differ in all that their properties and limits depend on.

#define LANES(size) __attribute__((intel_reqd_sub_group_size(size)))

typedef struct { char tag; long weight; short last; } Parcel;

kernel void any_width(global int *out, int value) { out[get_global_id(0)] = value; }

LANES(16) kernel void of_16(global float *out, constant uint *in, uchar small, float4 wide, Parcel parcel, long unused) {
  out[get_global_id(0)] = *in + small + wide.x + wide.w + parcel.tag + parcel.weight + parcel.last;
}

LANES(32) kernel void with_barrier(global int *out) {
  out[get_global_id(0)] = 1;
  barrier(CLK_GLOBAL_MEM_FENCE);
  out[get_global_id(0) ^ 1] += 1;
}

LANES(16) kernel void with_blocks(global long *out, local char *bytes, local long4 *vectors, local short *halves) {
  local int own[75];
  size_t i = get_local_id(0);
  own[i] = bytes[i] = halves[i] = out[i], vectors[i] = i;
  barrier(CLK_LOCAL_MEM_FENCE);
  out[i] = own[i ^ 1] + bytes[i ^ 1] + halves[i ^ 1] + vectors[i ^ 1].y;
}

LANES(32) __attribute__((reqd_work_group_size(8, 4, 2))) __attribute__((work_group_size_hint(8, 4, 2)))
kernel void shaped(global int *out) { out[get_global_id(0)] = 2; }

LANES(16) kernel void reduces(global long *out) { *out = work_group_reduce_add(*out); }

kernel void without_arguments() {}
