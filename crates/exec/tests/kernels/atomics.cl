//! run updates groups=10 size=100
//!   buffer i32 0*6 => 1000 -499500 -999 999 0x3ff 3000
kernel void updates(volatile global int *v) {
  int i = get_global_id(0);
  atomic_inc(v), atomic_sub(v + 1, i), atomic_min(v + 2, -i), atomic_max(v + 3, i);
  atomic_or(v + 4, i);
  for (int seen = v[5], old; (old = atomic_cmpxchg(v + 5, seen, seen + 3)) != seen;) seen = old;
}

//! run histogram groups=12 size=250
//!   buffer u32 0*600 => 10*600
kernel void histogram(global uint *bins) { atomic_add(bins + get_global_id(0) * 7 % 600, 2); }

//! run tickets groups=2 size=20
//!   buffer i32 0*40 => 0..20 0..20
kernel void tickets(global int *out) {
  local int next;
  next = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  int ticket = atomic_inc(&next);
  out[get_group_id(0) * 20 + ticket] = ticket;
}

//! run locked groups=3 size=40
//!   buffer i32 0 0 => 0 120
kernel void locked(volatile global int *v) {
  while (atomic_xchg(v, 1)) {}
  v[1]++;
  atomic_xchg(v, 0);
}

// Each work-item waits for the one after it, in its own chunk, group or neither.
//! run backwards groups=5 size=24
//!   buffer i32 119 => -1
kernel void backwards(global atomic_int *turn) {
  while (atomic_load(turn) != get_global_id(0)) {}
  atomic_fetch_sub(turn, 1);
}

//! run grid_barrier groups=300 size=32
//!   buffer i32 0 => 300
//!   buffer i32 0*9600 => 9600*9600
kernel void grid_barrier(global atomic_int *arrived, global int *out) {
  int seen = 0;
  if (get_local_id(0) == 0)
    for (atomic_fetch_add(arrived, 1); seen < get_num_groups(0);) seen = atomic_load(arrived);
  out[get_global_id(0)] = work_group_reduce_add(sub_group_broadcast(seen, 0)) * 2;
}

// As on a card, a sub-group stays behind a leader that waits. The later groups are what it waits for.
//! run behind_the_leader groups=3 size=16
//!   buffer i32 0 => 3
//!   buffer i32 0*48 => 3*48
__attribute__((intel_reqd_sub_group_size(16)))
kernel void behind_the_leader(global atomic_int *arrived, global int *out) {
  if (get_group_id(0) == 2)
    for (int turns = 0; turns < 100 + atomic_load(arrived) / 4; turns++) {}
  if (get_local_id(0) == 0)
    for (atomic_fetch_add(arrived, 1); atomic_load(arrived) < get_num_groups(0);) {}
  out[get_global_id(0)] = atomic_load(arrived);
}

// The first group branches round the loop, and must not be taken for a part of the second's sub-group.
//! run past_another_group groups=40 size=4
//!   buffer i32 0 => 40
kernel void past_another_group(global atomic_int *turn) {
  if (get_local_id(0) != 0) return;
  if (get_group_id(0) > 0)
    while (atomic_load(turn) != get_group_id(0)) {}
  atomic_fetch_add(turn, 1);
}

//! run misaligned
//!   buffer u8 0*8
//!   fails misaligned atomic access
kernel void misaligned(global char *bytes) { atomic_inc((global int *)(bytes + 1)); }
