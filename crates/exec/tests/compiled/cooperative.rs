//! What SPV_KHR_cooperative_matrix and SPV_INTEL_joint_matrix have that SYCL cannot spell, and the
//! refusal of what a card would not take.

use zemock_spirv::{Combination, MatrixUnits, Precision::*};

use crate::device::{self, Device, Program, TIERINGS};
use crate::matrix_calls::program;
use crate::toolchain;

const A: u32 = 0;
const B: u32 = 1;
const SUMS: u32 = 2;

const ROWS: u32 = 0;
const COLUMNS: u32 = 1;
const PACKED: u32 = 2;

/// The ints in a row of the kernels' array, which is square.
const SIDE: usize = 32;

/// A module with one kernel, for a card whose units have `width` columns. `%nN` is the int N.
fn module(width: u32, declarations: &str, body: &str) -> Program {
    let constants: String = (0..=64).map(|n| format!("%n{n} = OpConstant %int {n}\n")).collect();
    let text = format!(
        "OpCapability Addresses
        OpCapability Kernel
        OpCapability !6022 ; CooperativeMatrixKHR
        OpMemoryModel Physical64 OpenCL
        OpEntryPoint Kernel %kernel \"kernel\"
        OpDecorate %by_value FuncParamAttr ByVal
        %void = OpTypeVoid
        %bool = OpTypeBool
        %byte = OpTypeInt 8 0
        %int = OpTypeInt 32 0
        %half = OpTypeFloat 16
        %float = OpTypeFloat 32
        %global = OpTypePointer CrossWorkgroup %int
        %type = OpTypeFunction %void %global
        {constants}
        {declarations}
        %kernel = OpFunction %void None %type
        %array = OpFunctionParameter %global
        %entry = OpLabel
        {body}
        OpReturn
        OpFunctionEnd"
    );
    let combination = |inputs: &[_], sums: &[_], rows, columns, depth| Combination {
        inputs: inputs.to_vec(),
        sums: sums.to_vec(),
        shape: [rows, columns..=columns, depth..=depth],
    };
    let combinations = vec![
        combination(&[S8, U8], &[I32], 1..=8, width, 32),
        combination(&[Half], &[Half, Float], 1..=16, width, 16),
        combination(&[Half], &[Half, Float], 1..=1, 64, 16),
        combination(&[Tf32], &[Float], 1..=8, width, 8),
    ];
    let units = MatrixUnits { width, block_io: true, combinations };
    program(&toolchain::compile(&text, ".spvasm", &[]), units)
}

/// Runs one sub-group in each tier.
fn check(declarations: &str, body: &str, before: &[u32], after: &[u32]) {
    let bytes: Vec<u8> = before.iter().flat_map(|word| word.to_le_bytes()).collect();
    for tiering in TIERINGS {
        let kernel = module(16, declarations, body)
            .with_tiering(tiering)
            .kernel("kernel")
            .expect("a kernel");
        let mut device = Device::default();
        let array = device.allocate(&bytes);
        let mut launch = device.launch([1; 3], [16, 1, 1], vec![device::pointer(&array)]);
        launch.sub_group_size = 16;
        device::run(&kernel, launch).expect("no fault");
        assert_eq!(device::words(&array), after, "{body}");
    }
}

/// Each matrix reaches its store through a phi, a call, a variable and a copy, all of a struct.
#[test]
fn structs_of_matrices_are_values_and_accesses_take_offsets() {
    const DECLARATIONS: &str = "
        %tile = OpTypeCooperativeMatrixKHR %int %n3 %n8 %n16 %n2
        %pair = OpTypeStruct %tile %int %tile
        %to_pair = OpTypePointer Function %pair
        %null = OpConstantNull %pair
        %taking_pair = OpTypeFunction %pair %to_pair
        %take = OpFunction %pair None %taking_pair
        %by_value = OpFunctionParameter %to_pair
        %start = OpLabel
        %taken = OpLoad %pair %by_value
        OpStore %by_value %null
        OpReturnValue %taken
        OpFunctionEnd";
    const BODY: &str = "
        %original = OpVariable %to_pair Function
        %copy = OpVariable %to_pair Function
        %by_rows = OpCooperativeMatrixLoadOffsetINTEL %tile %array %n2 %n3 %n0 %n32
        %by_columns = OpCooperativeMatrixLoadOffsetINTEL %tile %array %n5 %n20 %n1 %n32
        %initial = OpCompositeConstruct %pair %by_rows %n0 %by_columns
        OpBranch %loop
        %loop = OpLabel
        %state = OpPhi %pair %initial %entry %swapped %loop
        %left = OpCompositeExtract %tile %state 0
        %count = OpCompositeExtract %int %state 1
        %right = OpCompositeExtract %tile %state 2
        %next = OpIAdd %int %count %n1
        %counted = OpCompositeConstruct %pair %right %next %right
        %swapped = OpCompositeInsert %pair %left %counted 2
        %again = OpULessThan %bool %next %n3
        OpBranchConditional %again %loop %done
        %done = OpLabel
        OpStore %original %swapped
        OpCopyMemory %copy %original
        OpStore %original %null
        %returned = OpFunctionCall %pair %take %copy
        %kept = OpLoad %pair %copy
        %cleared = OpLoad %pair %original
        %first = OpCompositeExtract %tile %returned 0
        %second = OpCompositeExtract %tile %kept 2
        %zeros = OpCompositeExtract %tile %cleared 2
        OpCooperativeMatrixStoreOffsetINTEL %array %n24 %n1 %first %n0 %n32
        OpCooperativeMatrixStoreOffsetINTEL %array %n16 %n23 %second %n1 %n32
        OpCooperativeMatrixStoreOffsetINTEL %array %n0 %n16 %zeros %n0 %n32";
    if !toolchain::present() {
        return;
    }
    let before: Vec<u32> = (1..).take(SIDE * SIDE).collect();
    let (mut after, at) = (before.clone(), |row, column| row * SIDE + column);
    for (row, column) in (0..8).flat_map(|row| (0..16).map(move |column| (row, column))) {
        after[at(24 + row, 1 + column)] = before[at(5 + column, 20 + row)];
        after[at(16 + column, 23 + row)] = before[at(2 + row, 3 + column)];
        after[at(row, 16 + column)] = 0;
    }
    check(DECLARATIONS, BODY, &before, &after);
}

#[test]
fn sums_saturate_as_the_signedness_of_the_result_says() {
    const DECLARATIONS: &str = "
        %a_type = OpTypeCooperativeMatrixKHR %byte %n3 %n8 %n32 %n0
        %b_type = OpTypeCooperativeMatrixKHR %byte %n3 %n32 %n16 %n1
        %c_type = OpTypeCooperativeMatrixKHR %int %n3 %n8 %n16 %n2
        %one = OpConstant %byte 1
        %ones = OpConstant %byte 255
        %a = OpConstantComposite %a_type %ones
        %b = OpConstantComposite %b_type %one";
    if !toolchain::present() {
        return;
    }
    // Evenly spread, so that some are at each end of either range.
    let before: Vec<u32> =
        (0..8 * 16u32).map(|index| (index << 30).wrapping_add(index).wrapping_sub(64)).collect();
    type Sum = fn(u32) -> u32;
    let sums: [(u32, Sum); 4] = [
        (0x1f, |c| c.cast_signed().saturating_sub(32).cast_unsigned()),
        (0x1e, |c| c.cast_signed().saturating_add(32 * 255).cast_unsigned()),
        (0x10, |c| c.saturating_add(32 * 255)),
        (0x00, |c| c.wrapping_add(32 * 255)),
    ];
    for (flags, sum) in sums {
        let body = format!(
            "%c = OpCooperativeMatrixLoadKHR %c_type %array %n0 %n16
            %d = OpCooperativeMatrixMulAddKHR %c_type %a %b %c {flags}
            OpCooperativeMatrixStoreKHR %array %d %n0 %n16"
        );
        check(DECLARATIONS, &body, &before, &Vec::from_iter(before.iter().map(|&c| sum(c))));
    }
}

/// Why a kernel is refused that has this one instruction, and a type `%m` with its constant `%x`.
fn refusal(width: u32, matrix: (u32, &str, u32, u32), instruction: &str) -> Option<String> {
    let (role, element, rows, columns) = matrix;
    let declarations = format!(
        "%m = OpTypeCooperativeMatrixKHR %{element} %n3 %n{rows} %n{columns} %n{role}
        %x = OpConstantNull %m"
    );
    module(width, &declarations, instruction).lower("kernel").err().map(|it| it.to_string())
}

#[test]
fn shapes_that_the_device_does_not_list_and_whole_matrix_arithmetic_are_refused() {
    const LOAD: &str = "%y = OpCooperativeMatrixLoadKHR %m %array %n0 %n64";
    if !toolchain::present() {
        return;
    }
    let cases = [
        ((A, "byte", 9, 32), LOAD, "does not support a matrix A of 9 by 32 s8"),
        ((B, "half", 8, 16), LOAD, "does not support a matrix B of 8 by 16 fp16"),
        ((SUMS, "int", 8, 8), LOAD, "does not support an accumulator of 8 by 8 i32"),
        ((SUMS, "int", 8, 16), "%y = OpIAdd %m %x %x", "OpIAdd on a whole cooperative matrix"),
        ((SUMS, "int", 8, 16), "%y = OpCompositeExtract %int %x 0", "that is not in a variable"),
    ];
    for (matrix, instruction, says) in cases {
        let refusal = refusal(16, matrix, instruction).unwrap_or_default();
        assert!(refusal.contains(says), "{matrix:?}: {refusal}");
    }
}

/// The table is what ocloc 26.27 builds for `pvc` and `dg2-g10`.
#[test]
fn layouts_are_those_that_intels_compiler_builds() {
    if !toolchain::present() {
        return;
    }
    // A load, a store, and the checked forms of each.
    let [all, none] = [[true; 4], [false; 4]];
    let no_checked_store = [true, true, true, false];
    let table: [(_, _, _, &[bool]); 16] = [
        (16, (A, "byte", 8, 32), COLUMNS, &no_checked_store),
        (16, (A, "byte", 4, 32), COLUMNS, &none),
        (16, (A, "half", 16, 16), COLUMNS, &none),
        (16, (A, "float", 8, 8), COLUMNS, &none),
        (16, (B, "byte", 32, 16), ROWS, &no_checked_store),
        (16, (B, "half", 16, 16), COLUMNS, &no_checked_store),
        (16, (B, "half", 16, 64), COLUMNS, &none),
        (16, (B, "half", 16, 64), PACKED, &all),
        (16, (B, "float", 8, 16), ROWS, &all),
        (16, (B, "float", 8, 16), PACKED, &none),
        (16, (SUMS, "float", 4, 16), COLUMNS, &no_checked_store),
        (16, (SUMS, "float", 16, 16), COLUMNS, &none),
        (16, (SUMS, "half", 8, 16), COLUMNS, &none),
        (8, (A, "half", 8, 16), COLUMNS, &[false, false]),
        (8, (B, "byte", 32, 8), ROWS, &[true, false]),
        (8, (B, "half", 16, 8), ROWS, &[true, true]),
    ];
    for (width, matrix, layout, expected) in table {
        let instructions = [
            format!("%y = OpCooperativeMatrixLoadKHR %m %array %n{layout} %n64"),
            format!("OpCooperativeMatrixStoreKHR %array %x %n{layout} %n64"),
            format!(
                "%y = OpCooperativeMatrixLoadCheckedINTEL %m %array %n0 %n0 %n{layout} %n9 %n9 %n64"
            ),
            format!(
                "OpCooperativeMatrixStoreCheckedINTEL %array %n0 %n0 %x %n{layout} %n9 %n9 %n64"
            ),
        ];
        for (instruction, &is_built) in instructions.iter().zip(expected) {
            let refusal = refusal(width, matrix, instruction);
            assert_eq!(refusal.is_none(), is_built, "{matrix:?}, {instruction}: {refusal:?}");
            assert!(refusal.is_none_or(|it| it.contains("Intel's compiler cannot build")));
        }
    }
}
