//! One tile of a matrix product, through each form that Triton and OpenCL C give the sub-group
//! instructions, and the devices that refuse them.

use zemock_exec::Tiering;
use zemock_spirv::{Combination, MatrixUnits, Precision, Source, Target};

use crate::device::{self, Device, Program};
use crate::toolchain;

/// The translator takes no unknown name that starts with `llvm.`, so these get that name later.
const STAND_IN: &str = "LLVM.genx";

/// Each kernel adds A (8 by 32) times B (32 by 16) to C, in bytes and 32-bit sums. All three are in
/// rows of 64 bytes. The regions leave out the last two rows of A, and the last of C.
const SOURCE: &str = r#"
#define OVERLOADED __attribute__((overloadable))
#define KERNEL(name, lanes) __attribute__((intel_reqd_sub_group_size(lanes))) \
    kernel void name(global char *a, global char *b, global int *c)
#define BLOCK(name) OVERLOADED void intel_sub_group_2d_block_##name(global void *, int, int, int, int2, private void *)
BLOCK(read_8b_8r32x1c); BLOCK(read_transform_8b_32r16x1c); BLOCK(read_32b_8r16x1c); BLOCK(write_32b_8r16x1c);
OVERLOADED void intel_sub_group_2d_block_prefetch_8b_8r32x1c(global void *, int, int, int, int2);
OVERLOADED int8 intel_sub_group_i8_u8_matrix_mad_k32(short8, uint8, int8);
KERNEL(opencl, 16) {
    short8 left; uint8 right; int8 sums;
    intel_sub_group_2d_block_prefetch_8b_8r32x1c(0, 64, 8, 64, (int2)0);
    intel_sub_group_2d_block_read_8b_8r32x1c(a, 64, 6, 64, (int2)0, &left);
    intel_sub_group_2d_block_read_transform_8b_32r16x1c(b, 64, 32, 64, (int2)0, &right);
    intel_sub_group_2d_block_read_32b_8r16x1c(c, 64, 8, 64, (int2)0, &sums);
    sums = intel_sub_group_i8_u8_matrix_mad_k32(left, right, sums);
    intel_sub_group_2d_block_write_32b_8r16x1c(c, 64, 7, 64, (int2)0, &sums);
}

#define ACCESS long, int, int, int, int, int, int, int, int, int, bool, bool, int
#define GENISA(name) __asm("LLVM.genx.GenISA." name)
short4 read_shorts(ACCESS) GENISA("LSC2DBlockRead.v4i16");
int4 read_ints(ACCESS) GENISA("LSC2DBlockRead.v4i32");
void write_ints(ACCESS, int4) GENISA("LSC2DBlockWrite.v4i32");
int4 dpas(int4, short4, int4, int, int, int, int, bool) GENISA("sub.group.dpas.v4i32.v4i32.v4i16.v4i32");
KERNEL(genisa, 32) {
    short4 left = read_shorts((long)a, 63, 5, 63, 0, 0, 8, 32, 8, 1, false, false, 0);
    int4 right = read_ints((long)b, 63, 31, 63, 0, 0, 8, 16, 32, 1, false, true, 0);
    int4 sums = read_ints((long)c, 63, 7, 63, 0, 0, 32, 16, 8, 1, false, false, 0);
    write_ints((long)c, 63, 6, 63, 0, 0, 32, 16, 8, 1, false, false, 0, dpas(sums, left, right, 4, 1, 8, 8, false));
}
"#;

/// The same with the instructions, and with no required size of sub-groups. C is read transposed
/// from a copy that follows it.
const ASSEMBLY: &str = r#"
OpCapability Addresses
OpCapability Kernel
OpCapability !6228 ; Subgroup2DBlockIOINTEL
OpMemoryModel Physical64 OpenCL
OpEntryPoint Kernel %kernel "instructions"
%void = OpTypeVoid
%int = OpTypeInt 32 0
%short = OpTypeInt 16 0
%int2 = OpTypeVector %int 2
%int8 = OpTypeVector %int 8
%short8 = OpTypeVector %short 8
%global = OpTypePointer CrossWorkgroup %int
%to_int8 = OpTypePointer Function %int8
%to_short8 = OpTypePointer Function %short8
%type = OpTypeFunction %void %global %global %global
%n0 = OpConstant %int 0
%n1 = OpConstant %int 1
%n4 = OpConstant %int 4
%n6 = OpConstant %int 6
%n7 = OpConstant %int 7
%n8 = OpConstant %int 8
%n16 = OpConstant %int 16
%n32 = OpConstant %int 32
%n64 = OpConstant %int 64
%origin = OpConstantComposite %int2 %n0 %n0
%below = OpConstantComposite %int2 %n0 %n8
%kernel = OpFunction %void None %type
%a = OpFunctionParameter %global
%b = OpFunctionParameter %global
%c = OpFunctionParameter %global
%entry = OpLabel
%own_a = OpVariable %to_short8 Function
%own_b = OpVariable %to_int8 Function
%own_c = OpVariable %to_int8 Function
OpSubgroup2DBlockPrefetchINTEL %n1 %n32 %n8 %n1 %a %n64 %n64 %n64 %below
OpSubgroup2DBlockLoadINTEL %n1 %n32 %n8 %n1 %a %n64 %n6 %n64 %origin %own_a
OpSubgroup2DBlockLoadTransformINTEL %n1 %n16 %n32 %n1 %b %n64 %n32 %n64 %origin %own_b
OpSubgroup2DBlockLoadTransposeINTEL %n4 %n8 %n16 %n1 %c %n64 %n32 %n64 %below %own_c
%left = OpLoad %short8 %own_a
%right = OpLoad %int8 %own_b
%addend = OpLoad %int8 %own_c
%sums = OpSubgroupMatrixMultiplyAccumulateINTEL %int8 %n32 %left %right %addend 0x31
OpStore %own_c %sums
OpSubgroup2DBlockStoreINTEL %n4 %n16 %n8 %n1 %own_c %c %n64 %n7 %n64 %origin
OpReturn
OpFunctionEnd
"#;

/// The module that has each kernel.
fn modules() -> [(&'static str, Vec<u8>); 3] {
    let mut calls = toolchain::compile(SOURCE, ".cl", &["-O1"]);
    while let Some(at) = calls.windows(STAND_IN.len()).position(|it| it == STAND_IN.as_bytes()) {
        calls[at..][..4].make_ascii_lowercase();
    }
    let instructions = toolchain::compile(ASSEMBLY, ".spvasm", &[]);
    [("opencl", calls.clone()), ("genisa", calls), ("instructions", instructions)]
}

fn units() -> MatrixUnits {
    let (inputs, sums) = (vec![Precision::S8, Precision::U8], vec![Precision::I32]);
    let combinations = vec![Combination { inputs, sums, shape: [1..=8, 16..=16, 32..=32] }];
    MatrixUnits { width: 16, block_io: true, combinations }
}

pub fn program(bytes: &[u8], matrix: MatrixUnits) -> Program {
    let target = Target { matrix, ..device::target() };
    Program::new(&[Source { bytes: &bytes.to_vec().into(), constants: &[] }], &target)
        .expect("a module")
}

#[test]
fn every_form_gives_the_same_tile() {
    if !toolchain::present() {
        return;
    }
    let [a, b] = [(8, 37), (32, 101)]
        .map(|(rows, step)| Vec::from_iter((0..rows * 64).map(|i| (i * step % 251) as u8)));
    let transposed = (0..16 * 16).map(|i| i % 16 * 16 + i / 16);
    let c: Vec<u32> = (0..8 * 16).chain(transposed).collect();
    let mut expected = c.clone();
    for (i, sum) in expected.iter_mut().enumerate().take(6 * 16) {
        let products =
            (0..32).map(|k| i32::from(a[i / 16 * 64 + k] as i8) * i32::from(b[k * 64 + i % 16]));
        *sum = sum.wrapping_add_signed(products.sum());
    }
    let c: Vec<u8> = c.into_iter().flat_map(u32::to_le_bytes).collect();
    for (name, bytes) in modules() {
        let kernel =
            program(&bytes, units()).with_tiering(Tiering::AlwaysNative).kernel(name).unwrap();
        let lanes = kernel.signature().required_sub_group_size.unwrap();
        let mut device = Device::default();
        let arrays = [&a, &b, &c].map(|bytes| device.allocate(bytes));
        let mut launch =
            device.launch([1; 3], [lanes, 1, 1], arrays.iter().map(device::pointer).collect());
        launch.sub_group_size = lanes;
        device::run(&kernel, launch).unwrap();
        assert_eq!(device::words(&arrays[2]), expected, "{name}");
    }
}

#[test]
fn a_kernel_whose_sub_groups_are_yet_to_be_chosen_cannot_wait_for_its_launch() {
    if !toolchain::present() {
        return;
    }
    for (name, bytes) in modules() {
        let program = program(&bytes, units());
        let mut signature = program.signature(name).unwrap();
        signature.required_sub_group_size = Some(16);
        assert_eq!(program.check(&signature), Ok(true), "{name}");
        signature.required_sub_group_size = None;
        assert_eq!(program.check(&signature), Ok(false), "{name}");
    }
}

#[test]
fn a_device_refuses_what_it_lacks() {
    if !toolchain::present() {
        return;
    }
    let mut signed_only = units();
    signed_only.combinations[0].inputs.pop();
    let devices = [
        (MatrixUnits { block_io: false, ..units() }, "does not support 2D block loads"),
        (MatrixUnits { combinations: vec![], ..units() }, "does not support matrix instructions"),
        (MatrixUnits { width: 8, ..units() }, "matrix instructions in sub-groups of"),
        (signed_only, "M = 8, N = 16 and K = 32, of s8 by u8 plus i32 into i32"),
    ];
    for (name, bytes) in modules() {
        for (units, says) in &devices {
            let refusal = program(&bytes, units.clone()).lower(name).err().unwrap().to_string();
            assert!(refusal.contains(says), "{name}: {refusal}");
        }
    }
}
