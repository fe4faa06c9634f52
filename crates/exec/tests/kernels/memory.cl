typedef struct { char tag; short pair[2]; long wide; float3 v; } Record;
typedef struct __attribute__((packed)) { char tag; int value; } Packed;

//! run layout
//!   buffer u8 0..64
//!   buffer u64 0*4 => 0x2524 0x2f2e2d2c2b2a2928 0x09080706 32
kernel void layout(global Record *in, global ulong *out) {
  Record copy = in[1];
  out[0] = copy.pair[1], out[1] = copy.wide, out[2] = ((global Packed *)in)[1].value;
  out[3] = (global char *)(in + 1) - (global char *)in;
}

typedef struct { int v[4]; } Four;
__attribute__((noinline)) int bumped(Four four, int i) { return ++four.v[i]; }

//! run by_value size=4
//!   value i32 10 20 30 40
//!   buffer i32 0*4 => 21 41 61 81
kernel void by_value(Four four, global int *out) {
  int i = get_global_id(0), first = bumped(four, i);
  out[i] = first + four.v[i];
}

//! run punning
//!   buffer u64 0x1122334455667788 0 => 0x11223344ff667788 0x44ff6677
kernel void punning(global ulong *data) {
  union { ulong whole; uchar bytes[8]; Packed packed; } u = {data[0]};
  u.bytes[3] = 255;
  data[0] = u.whole, data[1] = u.packed.value;
}

constant int primes[] = {2, 3, 5, 7};
constant int *constant second = primes + 1;

//! run generic_pointers size=3
//!   buffer i32 100 0 0 0 => 100 1102 2023 4015
kernel void generic_pointers(global int *data) {
  local int shared;
  int i = get_local_id(0), own = 10;
  shared = 20;
  barrier(CLK_LOCAL_MEM_FENCE);
  int *all[] = {data, &shared, &own}, *p = all[i];
  int space = (to_global(p) != 0) + 2 * (to_local(p) != 0) + 4 * (to_private(p) != 0);
  data[1 + i] = space * 1000 + *p + second[i - 1];
}

//! run large_copy size=2
//!   buffer i32 0..600 => 0..300 0..300
typedef struct { int v[300]; } Large;
kernel void large_copy(global Large *data) {
  if (get_global_id(0) == 1) data[1] = data[0];
}

//! run overrun groups=2 size=32
//!   buffer i32 0*41 => 1*41
//!   fails work-item [41, 0, 0] made an invalid write of 4 bytes at 0xffff8
kernel void overrun(global int *out) { out[get_global_id(0)] = 1; }

//! run wild
//!   buffer i64 8
//!   fails invalid read of 8 bytes at 0x8
kernel void wild(global long *data) { *data = *(global long *)*data; }

// Each work-item has its own array, however its address is taken apart and put together.
//! run private_as_integer size=32
//!   buffer u32 0*32 => 2..34
//!   value u64 8
kernel void private_as_integer(global uint *out, ulong offset) {
  uint i = get_global_id(0), own[4] = {i, i + 1, i + 2, i + 3};
  out[i] = *(uint *)(offset + (ulong)(uint *)own);
}

// A helper whose body tests the wrong operand.
//! run product_overflows size=4
//!   buffer u32 0 3 85899 85900 => 0 150000 4294950000 0xffffffff
kernel void product_overflows(global uint *data) {
  uint i = get_global_id(0), product;
  data[i] = __builtin_mul_overflow(data[i], 50000u, &product) ? UINT_MAX : product;
}

// And one whose body shifts by the whole width when the count is zero.
//! run funnel size=3
//!   buffer u32 0 4 32 => 0x12345678 0x2345678a 0x12345678
//!   value u32 0x12345678
//!   value u32 0xabcdef01
kernel void funnel(global uint *data, uint high, uint low) {
  uint i = get_global_id(0), count = data[i] % 32;
  data[i] = count ? high << count | low >> (32 - count) : high;
}

// The lanes of one chunk are contiguous but for the wrap of the index.
//! run wrapping size=16
//!   buffer u8 0*16
//!   value u32 0xfffffff8
//!   fails work-item [8, 0, 0] made an invalid write
kernel void wrapping(global uchar *out, uint start) {
  (out - start)[start + (uint)get_global_id(0)] = 1;
}

int factorial(int n) { return n < 2 ? 1 : factorial(n - 1) * n + factorial(n - 2); }

//! run recursive
//!   fails recursion (in factorial) is not supported
kernel void recursive(global int *out) { *out = factorial(*out); }

//! run fresh_local groups=200 size=16
//!   buffer i32 1*3200 => 0x7f7f7f7f*3200
kernel void fresh_local(global int *out) {
  local int scratch[16];
  out[get_global_id(0)] = scratch[15 - get_local_id(0)];
  barrier(CLK_LOCAL_MEM_FENCE);
  scratch[get_local_id(0)] = 7;
  barrier(CLK_LOCAL_MEM_FENCE);
  out[get_global_id(0)] += scratch[0] - 7;
}
