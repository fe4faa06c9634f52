__attribute__((intel_reqd_sub_group_size(8))) kernel void third(global double *x) { *x /= 3; }
