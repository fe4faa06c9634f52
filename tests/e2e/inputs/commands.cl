kernel void number(global int *data) { data[get_global_id(0)] = get_global_id(0) + 1; }

kernel void add(global int *sums, global const int *terms) { sums[get_global_id(0)] += terms[get_global_id(0)]; }

kernel void draw(global int *order, global int *tickets) { order[get_global_id(0)] = atomic_inc(tickets); }

kernel void count(global int *total) { atomic_inc(total); }

kernel void set(global int *flag) { *flag = 1; }

/* Takes its turn between two flags. */
kernel void relay(global int *data, volatile global int *from, volatile global int *to) {
    while (!*from) {}
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    *data += 1;
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    *to = 1;
}

kernel void ask_the_host(global int *data, volatile global int *asked, volatile global int *answered) {
    *data = 1;
    *asked = 1;
    while (!*answered) {}
    *data = 2;
}

typedef struct { long size; ulong data; } Span;

kernel void number_span(Span span) { ((global int *)span.data)[get_global_id(0)] = get_global_id(0) + span.size; }

kernel void number_row(global const ulong *rows) { ((global int *)*rows)[get_global_id(0)] = 1; }

kernel void mark(global char *bytes, ulong offset) { bytes[offset] = 1; }
