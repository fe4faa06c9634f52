//! run ids groups=2,2 size=3,1 offset=10,20
//!   buffer u32 0*12 => 201000 201101 201202 201310 201411 201512 211000 211101 211202 211310 211411 211512
kernel void ids(global uint *out) {
  out[get_global_linear_id()] =
      get_global_id(1) * 10000 + get_global_id(0) * 100 + get_group_id(0) * 10 + get_local_id(0);
}

//! run sizes groups=2,3,4 size=5,6,7
//!   buffer u32 0*7 => 10 18 28 2 3 4 3
kernel void sizes(global uint *out) {
  for (uint d = 0; d < 3; d++) out[d] = get_global_size(d), out[3 + d] = get_num_groups(d);
  out[6] = get_work_dim();
}

// Every work-item runs once, however the launch is cut into batches and tasks.
//! run each groups=7,5,3 size=3,2,2
//!   buffer u32 0*1260 => 0..1260
//! run each groups=3,2 size=24,5
//!   buffer u32 0*720 => 0..720
//! run each groups=3000
//!   buffer u32 0*3000 => 0..3000
//! run each groups=4,2,2 size=32,8,4
//!   buffer u32 0*16384 => 0..16384
kernel void each(global uint *out) {
  size_t index = 0;
  for (int d = 2; d >= 0; d--)
    index = index * get_global_size(d) + get_group_id(d) * get_local_size(d) + get_local_id(d);
  out[get_global_linear_id()] += index;
}

//! run sub_groups size=5,2 sub=8
//!   buffer u32 0*10 => 28080 28081 28082 28083 28084 28085 28086 28087 28120 28121
kernel void sub_groups(global uint *out) {
  out[get_local_linear_id()] = get_num_sub_groups() * 10000 + get_max_sub_group_size() * 1000 +
      get_sub_group_id() * 100 + get_sub_group_size() * 10 + get_sub_group_local_id();
}
