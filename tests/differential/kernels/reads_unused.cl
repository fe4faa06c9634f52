extern global int unused;

kernel void importer(global int *out) { *out = unused; }
