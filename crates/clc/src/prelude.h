/* Comes before every source. It declares the functions of Intel's sub-group extensions, which clang
 * knows only in part. llvm-spirv turns calls of these names into instructions. */

#define __ZEMOCK_BUILTIN __attribute__((overloadable, convergent))

#define __ZEMOCK_SHUFFLES(T)                                      \
    T __ZEMOCK_BUILTIN intel_sub_group_shuffle(T, uint);          \
    T __ZEMOCK_BUILTIN intel_sub_group_shuffle_xor(T, uint);      \
    T __ZEMOCK_BUILTIN intel_sub_group_shuffle_up(T, T, uint);    \
    T __ZEMOCK_BUILTIN intel_sub_group_shuffle_down(T, T, uint);
#define __ZEMOCK_VECTOR_SHUFFLES(T)                                         \
    __ZEMOCK_SHUFFLES(T) __ZEMOCK_SHUFFLES(T##2) __ZEMOCK_SHUFFLES(T##3)    \
    __ZEMOCK_SHUFFLES(T##4) __ZEMOCK_SHUFFLES(T##8) __ZEMOCK_SHUFFLES(T##16)

__ZEMOCK_VECTOR_SHUFFLES(char)
__ZEMOCK_VECTOR_SHUFFLES(uchar)
__ZEMOCK_VECTOR_SHUFFLES(short)
__ZEMOCK_VECTOR_SHUFFLES(ushort)
__ZEMOCK_VECTOR_SHUFFLES(int)
__ZEMOCK_VECTOR_SHUFFLES(uint)
__ZEMOCK_VECTOR_SHUFFLES(float)
__ZEMOCK_SHUFFLES(long)
__ZEMOCK_SHUFFLES(ulong)
#ifdef cl_khr_fp64
__ZEMOCK_SHUFFLES(double)
#endif
#ifdef cl_khr_fp16
/* Intel's compiler lets a source use `half` without asking. */
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
__ZEMOCK_SHUFFLES(half)
#endif

#define __ZEMOCK_BLOCK(READ, WRITE, T, VECTOR)              \
    VECTOR __ZEMOCK_BUILTIN READ(const __global T *);       \
    VECTOR __ZEMOCK_BUILTIN READ(const __local T *);        \
    void __ZEMOCK_BUILTIN WRITE(__global T *, VECTOR);      \
    void __ZEMOCK_BUILTIN WRITE(__local T *, VECTOR);
#define __ZEMOCK_BLOCKS(READ, WRITE, T)                                          \
    __ZEMOCK_BLOCK(READ, WRITE, T, T) __ZEMOCK_BLOCK(READ##2, WRITE##2, T, T##2) \
    __ZEMOCK_BLOCK(READ##4, WRITE##4, T, T##4) __ZEMOCK_BLOCK(READ##8, WRITE##8, T, T##8)

__ZEMOCK_BLOCKS(intel_sub_group_block_read, intel_sub_group_block_write, uint)
__ZEMOCK_BLOCKS(intel_sub_group_block_read_uc, intel_sub_group_block_write_uc, uchar)
__ZEMOCK_BLOCKS(intel_sub_group_block_read_us, intel_sub_group_block_write_us, ushort)
__ZEMOCK_BLOCKS(intel_sub_group_block_read_ui, intel_sub_group_block_write_ui, uint)
__ZEMOCK_BLOCKS(intel_sub_group_block_read_ul, intel_sub_group_block_write_ul, ulong)
__ZEMOCK_BLOCK(intel_sub_group_block_read_uc16, intel_sub_group_block_write_uc16, uchar, uchar16)
__ZEMOCK_BLOCK(intel_sub_group_block_read_us16, intel_sub_group_block_write_us16, ushort, ushort16)

#line 1 "source.cl"
