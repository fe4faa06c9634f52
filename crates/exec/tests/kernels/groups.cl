#define INTEL __attribute__((overloadable, convergent))
INTEL uint2 intel_sub_group_block_read2(const global uint *);
INTEL void intel_sub_group_block_write4(global uint *, uint4);
INTEL uint intel_sub_group_shuffle(uint, uint);
INTEL uint intel_sub_group_shuffle_xor(uint, uint);
INTEL uint intel_sub_group_shuffle_up(uint, uint, uint);
INTEL uint intel_sub_group_shuffle_down(uint, uint, uint);

// Groups go round a different number of times.
//! run rotate_ring groups=3 size=5
//!   buffer i32 0..15 => 0..5 6..10 5 12..15 10 11
//!   local 20
//! run rotate_ring groups=2 size=1024
//!   buffer i32 0..2048 => 0..1024 1025..2048 1024
//!   local 4096
kernel void rotate_ring(global int *data, local int *ring) {
  int i = get_local_id(0), value = data[get_global_id(0)];
  for (size_t step = 0; step < get_group_id(0); step++) {
    ring[i] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    value = ring[(i + 1) % get_local_size(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  data[get_global_id(0)] = value;
}

// A card counts arrivals, wherever they are in the code.
//! run split_barrier size=32
//!   buffer i32 0*32 => 7*5 1*27
kernel void split_barrier(global int *out) {
  local int box;
  if (get_local_id(0) < 5) {
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_local_id(0)] = box;
  } else {
    box = 7, out[get_local_id(0)] = 1;
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  }
}

//! run collectives groups=2 size=3,2
//!   buffer i32 1..13 => 21*6 57*6
//!   buffer i32 0*12 => 0 1 3 6 10 15 0 7 15 24 34 45
//!   buffer i32 0*12 => 51*6 110*6
kernel void collectives(global int *data, global int *scans, global int *picked) {
  int i = get_group_id(0) * 6 + get_local_linear_id(), value = data[i];
  data[i] = work_group_reduce_add(value);
  scans[i] = work_group_scan_exclusive_add(value);
  picked[i] = work_group_broadcast(value, 1, 1) * 10 + work_group_any(value == 2);
}

//! run sub_group_sums size=40 sub=8
//!   buffer f32 1*40 => 8*40
//! run sub_group_sums groups=2 size=40 sub=32
//!   buffer f32 1*80 => 32*32 8*8 32*32 8*8
kernel void sub_group_sums(global float *data) {
  data[get_global_id(0)] = sub_group_reduce_add(data[get_global_id(0)]);
}

// The lanes must be together again after a loop that they leave at different times.
//! run reconverge size=16 sub=8
//!   buffer i32 0..16 => 3*8 4*8
kernel void reconverge(global int *data) {
  int steps = 0;
  for (int n = data[get_global_id(0)]; n > 0; n /= 2) steps++;
  data[get_global_id(0)] = sub_group_reduce_max(steps);
}

//! run shuffles size=8 sub=8
//!   buffer u32 0..32 => 3..11 7..15 1 0 3 2 5 4 7 6 5*8
kernel void shuffles(global uint *data) {
  uint2 v = intel_sub_group_block_read2(data);
  uint4 moved = {intel_sub_group_shuffle_down(v.x, v.y, 3), intel_sub_group_shuffle_up(v.x, v.y, 1),
                 intel_sub_group_shuffle_xor(v.x, 1), intel_sub_group_shuffle(v.x, 5)};
  intel_sub_group_block_write4(data, moved);
}

//! run ballots size=8 sub=8
//!   buffer u32 0*8 => 0 0xaa111 0 0xaa024 0 0xaa039 0 0xaa050
kernel void ballots(global uint *out) {
  uint i = get_global_id(0);
  if (i % 2) {
    uint4 mask = sub_group_ballot(1);
    out[i] = mask.x << 12 | sub_group_elect() << 8 | sub_group_ballot_inclusive_scan(mask) << 4;
    out[i] += sub_group_non_uniform_scan_inclusive_add(i);
  }
}

//! run copies size=3
//!   buffer i32 0..10 => 0 2 4 6 8 5..10
kernel void copies(global int *data) {
  local int tile[5];
  event_t event = async_work_group_strided_copy(tile, data, 5, 2, 0);
  wait_group_events(1, &event);
  event = async_work_group_copy(data, tile, 5, 0);
  wait_group_events(1, &event);
}

//! run lockstep size=32 sub=32
//! buffer u32 0*32 => 16..32 0..16
__attribute__((intel_reqd_sub_group_size(32))) kernel void lockstep(global uint *out) {
  local uint values[32];
  values[get_local_id(0)] = get_local_id(0);
  out[get_local_id(0)] = values[get_local_id(0) ^ 16];
}

//! run lockstep_in_global size=32 sub=32
//! buffer u32 0..32 => 16..32 0..16
__attribute__((intel_reqd_sub_group_size(32))) kernel void lockstep_in_global(global uint *data) {
  uint lane = get_local_id(0), partner = sub_group_broadcast(lane, 16) ^ lane;
  data[lane] = data[partner];
}

//! run all_swap_once size=32 sub=32
//! buffer u32 1 2 => 2 1
kernel void all_swap_once(global uint *data) {
  uint first = data[0], second = data[1];
  data[0] = second, data[1] = first;
}

//! run shuffle_from_inactive size=16 sub=16
//! buffer u32 1..17 => 1 3 7 15..28
//! buffer u32 3
kernel void shuffle_from_inactive(global uint *data, global uint *steps) {
  uint lane = get_local_id(0), x = data[lane];
  for (ulong step = 0; step < *steps; step++)
    if (lane > step) x += sub_group_broadcast(x, step);
  data[lane] = x;
}

//! run group_within_a_sub_group size=8 sub=32
//! buffer u32 10..18 => 17 16 15 14 14 15 16 17
kernel void group_within_a_sub_group(global uint *data) {
  uint lane = get_local_id(0);
  data[lane] = sub_group_broadcast(data[lane], lane < 4 ? 7 - lane : 16);
}

//! run reunite size=16 sub=16
//! buffer u32 0*16 => 48*16
//! buffer u32 0
kernel void reunite(global uint *out, volatile global uint *zero) {
  for (uint round = 0; round < 3 + *zero; round++) {
    out[get_local_id(0)] += sub_group_reduce_add(1u);
    for (uint i = 0; i < get_local_id(0) * 9 + *zero; i++);
  }
}
