// Enough kernels that each is compiled only when it is first launched.

#define ONE(name) kernel void name(global int *out) { *out = sizeof #name; }
#define FOUR(name) ONE(name##_a) ONE(name##_b) ONE(name##_c) ONE(name##_d)
FOUR(first) FOUR(second) FOUR(third) FOUR(fourth)

kernel void enqueues(global queue_t *out) { *out = get_default_queue(); }

kernel void tables(global int *out) {
  local int shared[100];
  int own[8];
  shared[out[0]] = own[out[0]] = 3;
  out[0] = shared[out[1]] + own[out[1]];
}
