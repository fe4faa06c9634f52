// What the IR keeps of each line. See `compiled/text.rs`.

typedef struct __attribute__((packed)) { char tag; int value; } Packed;

kernel void attributes(global atomic_int *flag, global int *out, global Packed *packed, global float4 *vectors) {
    out[0] = packed->value; //? load ... align(1)
    out[1] = *(volatile global int *)out; //? load ... align(4) volatile
    vectors[1] = vectors[0]; //? store ... align(16)
    vectors[3] = vectors[2]; //? store ... align(8)
    vstore4(1.0f, 9, (global float *)vectors); //? store ... align(4)
    barrier(CLK_LOCAL_MEM_FENCE); //? work_group.barrier ... scope(work_group) ... |local)
    work_group_barrier(CLK_GLOBAL_MEM_FENCE, memory_scope_device); //? work_group.barrier ... scope(device) ... |global)
    atomic_work_item_fence(CLK_LOCAL_MEM_FENCE, memory_order_release, memory_scope_work_group); //? fence scope(work_group) semantics(release|local)
    int old = atomic_load_explicit(flag, memory_order_acquire, memory_scope_device); //? atomic.load ... scope(device) semantics(acquire
    atomic_fetch_add_explicit(flag, 1, memory_order_relaxed, memory_scope_work_group); //? atomic.add ... scope(work_group) semantics(relaxed)
    atomic_compare_exchange_strong_explicit(flag, &old, 2, memory_order_acq_rel, memory_order_acquire, memory_scope_all_svm_devices); //? scope(system) semantics(acq_rel ... failure(acquire
}
