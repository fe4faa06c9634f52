// Functions and variables, of which its kernel uses only some.

global int used = 5, unused = 7;
constant short table[6] = {1, 2, 3, 4, 5, 6}, idle_table[3] = {1, 2, 3};
static global int hidden = 3;
global int of_twice = 1;

int twice(int x) { return 2 * x + of_twice++; }
__attribute__((noinline)) int called(int x) { return x * used++; }

kernel void own(global int *out) { *out = called(table[*out]) + hidden++; }
