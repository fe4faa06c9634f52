int twice(int x);

kernel void importer(global int *out) { *out = twice(*out); }
kernel void bystander(global int *out) { *out = 1; }
