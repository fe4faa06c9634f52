// A plain kernel, and one that asks for something that a device may lack. DEMAND chooses what.

kernel void plain(global int *out) { out[get_global_id(0)] = 1; }

#define LOCAL(bytes) \
  kernel void demanding(global int *out) { \
    local char pile[bytes]; \
    pile[*out] = out[1]; \
    barrier(CLK_LOCAL_MEM_FENCE); \
    *out = pile[out[2]]; \
  }
#define ARGUMENTS(bytes) \
  typedef struct { int all[(bytes - 8) / 4]; } Table; \
  kernel void demanding(global int *out, Table table) { *out = table.all[9]; }
#define ATTRIBUTES(...) __attribute__((__VA_ARGS__)) kernel void demanding(global int *out) { *out = 1; }

#if DEMAND == 0
ATTRIBUTES(intel_reqd_sub_group_size(16), vec_type_hint(float4))
#elif DEMAND == 1
ATTRIBUTES(intel_reqd_sub_group_size(8))
#elif DEMAND == 2
ATTRIBUTES(intel_reqd_sub_group_size(16), reqd_work_group_size(1024, 1, 1))
#elif DEMAND == 3
ATTRIBUTES(reqd_work_group_size(64, 32, 1))
#elif DEMAND == 4
ATTRIBUTES(reqd_work_group_size(4, 3, 1))
#elif DEMAND == 5
LOCAL(64 << 10)
#elif DEMAND == 6
LOCAL((128 << 10) + 1)
#elif DEMAND == 7
LOCAL(100 << 10)
#elif DEMAND == 8
ARGUMENTS(2048)
#elif DEMAND == 9
ARGUMENTS(2052)
#elif DEMAND == 10
__attribute__((intel_reqd_sub_group_size(16)))
kernel void demanding(global float4 *out, read_only image2d_t image, sampler_t sampler) { *out = read_imagef(image, sampler, (float2)0); }
#elif DEMAND == 11
__attribute__((intel_reqd_sub_group_size(16))) kernel void demanding(global double *out) { out[0] += out[1]; }
#elif DEMAND == 12
ATTRIBUTES(work_group_size_hint(2, 2, 2))
double unused(double x, double y) { return x + y; }
#endif
