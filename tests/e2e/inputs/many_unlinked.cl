#include "many.cl"

int scaled(int value);
__attribute__((noinline)) int through(int value) { return scaled(value); }
kernel void unlinked(global int *out) { *out = through(*out); }
