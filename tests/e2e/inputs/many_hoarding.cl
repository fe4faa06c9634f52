#include "many.cl"

kernel void hoard(global int *out) {
  local int table[50000];
  table[out[0]] = 1;
  out[1] = table[out[1]];
}

typedef struct { int values[1000]; } Table;
kernel void look_up(global int *out, Table table) { *out = table.values[999]; }
