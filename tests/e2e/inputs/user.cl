int scaled(int x);

kernel void apply(global int *values) { values[get_global_id(0)] = scaled(values[get_global_id(0)]); }
