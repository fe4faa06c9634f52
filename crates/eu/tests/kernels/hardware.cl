// What machine code does in its own way: calls, spills, indirect registers, waiting and matrices.

__attribute__((noinline)) int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

// Channels leave the recursion at different depths.
//! run recursion size=20
//!   buffer i32 0..10 0..10 => 0 1 1 2 3 5 8 13 21 34 0 1 1 2 3 5 8 13 21 34
kernel void recursion(global int *data) { data[get_global_id(0)] = fibonacci(data[get_global_id(0)]); }

// The functions find the ids and the sizes in memory, or in registers that their caller has kept.
__attribute__((noinline)) int position(int depth) {
  return depth ? position(depth - 1) : get_global_id(0) + 100 * get_local_id(1) + 1000 * get_num_groups(0);
}

//! run ids_in_a_function groups=2 size=3,2
//!   buffer i32 2*12 => 2000..2006 2100..2106
kernel void ids_in_a_function(global int *data) {
  int i = get_global_id(0) + 6 * get_global_id(1);
  data[i] = position(data[i]);
}

// More values than there are registers.
//! run spills size=32
//!   buffer u32 1*32 => 7808*32
kernel void spills(global uint *data) {
  uint all[192], sum = 0;
  volatile global uint *own = data + get_global_id(0);
#pragma unroll
  for (int k = 0; k < 192; k++) all[k] = *own * k;
#pragma unroll
  for (int k = 191; k >= 0; k--) sum = (sum ^ all[k]) + *own * 25;
  *own = sum;
}

// Each group waits for the next, so all must be under way at once.
//! run groups_wait_for_later_ones groups=40 size=2
//!   buffer i32 0*40 1 => 1*41
kernel void groups_wait_for_later_ones(global atomic_int *flags) {
  if (get_local_id(0) == 0)
    while (!atomic_load(flags + get_group_id(0) + 1)) {}
  barrier(CLK_GLOBAL_MEM_FENCE);
  atomic_store(flags + get_group_id(0), 1);
}

//! run threads_wait_for_later_ones size=96
//!   buffer i32 0 => 7
kernel void threads_wait_for_later_ones(global int *out) {
  local volatile int flag;
  flag = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (get_local_id(0) == 95) flag = 7;
  if (get_local_id(0) == 0) {
    while (!flag) {}
    *out = flag;
  }
}

// A is one row of 32 threes, and each column of B holds its number.
//! run byte_product size=16 sub=16
//!   buffer i32 0*16 => 1 97 193 289 385 481 577 673 769 865 961 1057 1153 1249 1345 1441
__attribute__((intel_reqd_sub_group_size(16))) kernel void byte_product(global int *out) {
  int column = get_local_id(0);
  out[column] = intel_sub_group_i8_i8_matrix_mad_k32((short)0x0303, (int8)(column * 0x01010101), 1);
}

// A block of 2 rows by 16 whose first two columns and second row are outside the region.
//! run block_at_the_edge size=16 sub=16
//!   buffer u32 1..33
//!   buffer u32 9*32 => 0 0 17..31 0*16
__attribute__((intel_reqd_sub_group_size(16))) kernel void block_at_the_edge(global uint *in, global uint *out) {
  uint rows[2];
  intel_sub_group_2d_block_read_32b_2r16x1c(in, 64, 2, 64, (int2)(-2, 1), rows);
  out[get_local_id(0)] = rows[0], out[16 + get_local_id(0)] = rows[1];
}

// The compiler puts the kernel's own variable before the arguments.
//! run own_and_given_local_memory size=4
//!   buffer i32 0*4 => 444 333 222 111
//!   local 16
//!   local 1024
kernel void own_and_given_local_memory(global int *out, local int *first, local int *second) {
  local int own[512];
  int i = get_local_id(0), far = 255 - i;
  own[far] = 1 + i, first[i] = 10 + 10 * i, second[far] = 100 + 100 * i;
  barrier(CLK_LOCAL_MEM_FENCE);
  out[i] = own[252 + i] + first[3 - i] + second[252 + i];
}
