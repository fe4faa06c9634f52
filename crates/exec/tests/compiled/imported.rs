//! OpenCL C's builtins as imports under their mangled names. Each must give what it gives when
//! Khronos's translator has turned it into instructions.

use crate::device::{self, Device};
use crate::random::Random;
use crate::toolchain;

const ITEMS: usize = 24;
/// The bytes for one result, which hold a `long4`.
const SLOT: usize = 32;

/// In a call, `T` is the type under test, and `S` its component. `a`, `b` and `c` are of `T`, `s` is
/// of `S`, and `n` has small integers. `p` points to the work-item's own bytes, which are compared too.
const PRELUDE: &str = "
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define JOIN(a, b) a##b
#define WITH_LENGTH(name, length) JOIN(name, length)
#define SIZED(name) WITH_LENGTH(name, N)
#define T SIZED(S)
#define ID get_local_id(0)
#define SCALAR(i) ((S)0.5 != 0 ? (S)(in[16 * ID + i] % 999 / 64.f) : (S)in[16 * ID + i])
#define OWN(T) ((global T *)p)
#define VOID(call) (call, 0)
";

const INTEGER: &str = "abs(a); abs_diff(a, b); add_sat(a, b); sub_sat(a, b); hadd(a, b); rhadd(a, b);
    clamp(a, min(b, c), max(b, c)); max(a, s); clz(a); ctz(a); popcount(a); rotate(a, b); mul_hi(a, b);
    mad_hi(a, b, c); mad_sat(a, b, c); bitselect(a, b, c); select(a, b, c); SIZED(convert_long)(a);
    SIZED(convert_float)(a); WITH_LENGTH(SIZED(convert_char), _sat)(a);
    WITH_LENGTH(SIZED(convert_ushort), _sat)(a); WITH_LENGTH(SIZED(convert_half), _rtz)(a)";

const FLOAT: &str = "acos(a); atan2(a, b); cbrt(a); copysign(a, b); erf(a); exp10(a); fdim(a, b);
    fma(a, b, c); fmax(a, s); fmod(a, b); hypot(a, b); ilogb(a); ldexp(a, 3); log1p(a); mad(a, b, c);
    maxmag(a, b); minmag(a, b); nextafter(a, b); pow(a, b); powr(a, b); pown(a, n); rootn(a, n);
    remainder(a, b); rint(a); atan2pi(a, b); fract(a, OWN(T)); modf(a, OWN(T)); sincos(a, OWN(T));
    frexp(a, OWN(SIZED(int))); lgamma_r(a, OWN(SIZED(int))); remquo(a, b, OWN(SIZED(int)));
    clamp(a, (S)-1, (S)2); min(a, b); max(a, s); mix(a, b, s); step(s, a); smoothstep(a, b, c); sign(a);
    degrees(a); dot(a, b); length(a); distance(a, b); normalize(a); isequal(a, a); isnotequal(a, b / 0 * 0);
    isgreater(a, b); isgreaterequal(a, b); isless(a, b); islessequal(a, b); islessgreater(a, b);
    isfinite(a); isinf(a / 0); isnan(sqrt(a)); isnormal(a); isordered(sqrt(a), b); isunordered(sqrt(a), b);
    signbit(a); SIZED(convert_int)(a); WITH_LENGTH(SIZED(convert_uchar), _sat_rtp)(a);
    WITH_LENGTH(SIZED(convert_long), _rtn)(a); WITH_LENGTH(SIZED(convert_half), _rtp)(a / 3)";

const FLOAT4: &str = "cross(a, b); fast_length(a); fast_distance(a, b); fast_normalize(a);
    native_divide(a, b); half_powr(a, b); native_recip(a); half_sin(a); nan((uint4)ID);
    vload3(1, (global S *)in).z; VOID(vstore3(a.xyz, 1, OWN(S))); vload_half(ID, (global half *)in);
    vload_half2(ID, (global half *)in); vloada_half3(ID, (global half *)in).y;
    VOID(vstore_half(s / 3, 2, OWN(half))); VOID(vstore_half4_rtz(a / 3, 1, OWN(half)));
    VOID(vstorea_half3_rtp(a.xyz / 3, 1, OWN(half))); VOID(vstorea_half2(a.xy, 1, OWN(half)));
    shuffle(a, as_uint4(n)); shuffle2(a, b, as_uint4(n).xy); VOID(prefetch(OWN(T), 1))";

const INT4: &str = "any(a); all(a); mul24(a >> 9, b >> 9); mad24(a >> 9, b >> 9, c);
    upsample(a, as_uint4(b)); vload4(ID, (global S *)in)";

const COLLECTIVE: &str = "work_group_reduce_add(a); work_group_reduce_min(a);
    work_group_scan_inclusive_max(a); work_group_scan_exclusive_min(a); work_group_broadcast(a, 17);
    work_group_broadcast(a, 3, 0); work_group_broadcast(a, 5, 0, 0); work_group_all(ID + 1);
    work_group_any(ID & 4); sub_group_all(ID & 16); sub_group_any(ID & 16); sub_group_reduce_max(a);
    sub_group_scan_exclusive_add(a); sub_group_broadcast(a, 2); sub_group_non_uniform_reduce_mul(a);
    sub_group_non_uniform_scan_inclusive_min(a); sub_group_clustered_reduce_max(a, 4);
    sub_group_non_uniform_broadcast(a, 1); sub_group_broadcast_first(a); sub_group_non_uniform_all_equal(a);
    sub_group_shuffle(a, ID % 5); sub_group_shuffle_xor(a, 3); sub_group_shuffle_up(a, 1);
    sub_group_shuffle_down(a, 2); intel_sub_group_shuffle(a, 7); intel_sub_group_shuffle_xor(a, 1);
    intel_sub_group_shuffle_up(a, b, 3); intel_sub_group_shuffle_down(a, b, 3)";

const BALLOT: &str = "sub_group_elect(); sub_group_ballot(a & 2); sub_group_inverse_ballot((uint4)0x35);
    sub_group_ballot_bit_extract((uint4)a, 3); sub_group_ballot_bit_count((uint4)a);
    sub_group_ballot_inclusive_scan((uint4)a); sub_group_ballot_exclusive_scan((uint4)a);
    sub_group_ballot_find_lsb((uint4)a); sub_group_ballot_find_msb((uint4)a); get_sub_group_eq_mask();
    get_sub_group_ge_mask(); get_sub_group_gt_mask(); get_sub_group_le_mask(); get_sub_group_lt_mask();
    sub_group_non_uniform_any(a & 2); sub_group_non_uniform_reduce_xor(a);
    sub_group_non_uniform_scan_inclusive_or(a); sub_group_clustered_reduce_and(a, 2);
    sub_group_non_uniform_scan_exclusive_logical_and(a & 6); sub_group_clustered_reduce_logical_or(a & 2, 2);
    sub_group_non_uniform_scan_inclusive_logical_xor(a & 6); intel_sub_group_block_read2((global uint *)in);
    VOID(intel_sub_group_block_write(OWN(uint) - 8 * get_sub_group_local_id(), a)); get_fence((void *)p);
    get_fence((void *)shared); get_sub_group_size() + get_num_sub_groups() + get_work_dim();
    (shared[ID] = a, sub_group_barrier(CLK_LOCAL_MEM_FENCE), shared[ID ^ 1]);
    (mem_fence(CLK_LOCAL_MEM_FENCE), read_mem_fence(1), write_mem_fence(2), barrier(1), shared[0]);
    (event = async_work_group_strided_copy(shared, (global S *)in, 24, 3, 0), wait_group_events(1, &event), shared[ID]);
    (event = async_work_group_copy((local uint3 *)shared, (global uint3 *)in, 6, 0), wait_group_events(1, &event), shared[ID])";

const ATOMIC: &str = "atom_add(START, b); atom_sub(START, b); atom_xchg(START, b); atom_inc(START);
    atom_dec(START); atom_min(START, b); atom_max(START, b); atom_and(START, b); atom_or(START, b);
    atom_xor(START, b); atom_cmpxchg(START, ID % 2 ? a : b, c); atomic_load(OBJECT);
    VOID(atomic_init(OBJECT, b)); VOID(atomic_store(OBJECT, b)); atomic_exchange(OBJECT, b);
    VOID(atomic_store_explicit(OBJECT, b, memory_order_release, memory_scope_work_group));
    atomic_fetch_sub(OBJECT, b); atomic_fetch_min(OBJECT, b);
    atomic_fetch_max_explicit(OBJECT, b, memory_order_relaxed);
    atomic_fetch_xor_explicit(OBJECT, b, memory_order_acq_rel, memory_scope_device);
    atomic_compare_exchange_strong(OBJECT, (OWN(T)[1] = ID % 2 ? a : b, OWN(T) + 1), c);
    atomic_compare_exchange_weak_explicit(OBJECT, (OWN(T)[1] = ID % 2 ? a : b, OWN(T) + 1), c,
        memory_order_seq_cst, memory_order_relaxed, memory_scope_device);
    atomic_flag_test_and_set((*OWN(int) = ID % 2, OWN(atomic_flag)));
    VOID(atomic_flag_clear_explicit((*OWN(int) = 1, OWN(atomic_flag)), memory_order_release));
    VOID(atomic_work_item_fence(CLK_GLOBAL_MEM_FENCE, memory_order_acquire, memory_scope_device))";

/// Types, their lengths, and the calls to make on each.
const CHAPTERS: &[(&[&str], &[&str], &str)] = &[
    (&["char", "ushort", "uint", "long"], &["", "4"], INTEGER),
    (&["half", "float", "double"], &["", "4"], FLOAT),
    (&["float"], &["4"], FLOAT4),
    (&["int"], &["4"], INT4),
    (&["int", "ulong", "float"], &[""], COLLECTIVE),
    (&["uint"], &[""], BALLOT),
    (&["int", "ulong"], &[""], ATOMIC),
];

fn kernel(index: usize, scalar: &str, length: &str, calls: &str) -> String {
    let value = |first: usize| match length {
        "" => format!("SCALAR({first})"),
        _ => format!("(T)({})", [0, 1, 2, 3].map(|i| format!("SCALAR({})", first + i)).join(", ")),
    };
    let [a, b, c] = [0, 4, 8].map(value);
    let statement = |call| {
        format!(
            "*(global __typeof__(({call})) *)(p + {SLOT}) = ({call}); p += {};\n",
            2 * SLOT * ITEMS
        )
    };
    let statements: String = calls.split(';').map(statement).collect();
    format!(
        "#define S {scalar}
        #define N {length}
        #define START (*OWN(T) = a, OWN(T))
        #define OBJECT (*OWN(T) = a, OWN(atomic_{scalar}))
        kernel void k{index}(global long *in, global char *out) {{
            T a = {a}, b = {b}, c = {c};
            S s = SCALAR(12);
            SIZED(int) n = (int)(in[ID] % 7);
            local S shared[{ITEMS}] __attribute__((aligned(16)));
            event_t event;
            global char *p = out + 2 * {SLOT} * ID;
            {statements}
        }}
        #undef S
        #undef N
        #undef OBJECT
        "
    )
}

/// Hides mangled names from the translator, which then leaves the calls as they are.
fn with_imports(ir: &str) -> Vec<u8> {
    let mut module = toolchain::compile(&ir.replace("@_Z", "@_Y"), ".ll", &[]);
    for word in module.as_chunks_mut::<4>().0 {
        if let [b'_', letter @ b'Y', b'1'..=b'9', _] = word {
            *letter = b'Z';
        }
    }
    module
}

#[test]
fn imported_builtins_give_what_translated_ones_do() {
    if !toolchain::present() {
        return;
    }
    let mut cases = Vec::new();
    for &(scalars, lengths, calls) in CHAPTERS {
        for scalar in scalars {
            cases.extend(lengths.iter().map(|length| (*scalar, *length, calls)));
        }
    }
    let kernels = cases.iter().enumerate().map(|(index, it)| kernel(index, it.0, it.1, it.2));
    let source = tempfile::Builder::new().suffix(".cl").tempfile().unwrap();
    std::fs::write(&source, PRELUDE.to_owned() + &kernels.collect::<String>()).unwrap();
    let flags = ["-O1", "-S", "-include", "opencl-c.h", "-o", "-"];
    let ir = toolchain::output(toolchain::clang().args(flags).arg(source.path()));
    let ir = String::from_utf8(ir).unwrap();
    let modules = [toolchain::compile(&ir, ".ll", &[]), with_imports(&ir)];
    assert!(modules[1].windows(11).any(|name| name == b"_Z8atom_inc"));

    let (mut device, mut random) = (Device::default(), Random::new());
    let programs = modules.map(|module| device.load_one(&module).unwrap());
    assert_eq!(programs[1].imports(), [""; 0]);
    let input: Vec<_> = (0..32 * ITEMS).flat_map(|_| random.word().to_le_bytes()).collect();
    let mut wrong = Vec::new();
    for (index, (scalar, length, calls)) in cases.into_iter().enumerate() {
        let (calls, per_call) = (calls.split(';'), 2 * SLOT * ITEMS);
        let [translated, imported] = programs.each_ref().map(|program| {
            let buffers = [&input, &vec![0; calls.clone().count() * per_call]];
            let buffers = buffers.map(|bytes| device.allocate(bytes));
            let arguments = buffers.iter().map(device::pointer).collect();
            let launch = device.launch([1; 3], [ITEMS as u32, 1, 1], arguments);
            device::run(&program.kernel(&format!("k{index}")).unwrap(), launch).unwrap();
            device::contents(&buffers[1])
        });
        assert!(translated.iter().any(|&byte| byte != 0));
        let results = translated.chunks(per_call).zip(imported.chunks(per_call));
        let differing = calls.zip(results).filter(|(_, (first, second))| first != second);
        wrong.extend(differing.map(|(call, _)| format!("{} on {scalar}{length}", call.trim())));
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
