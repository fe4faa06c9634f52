//! Expands a compacted instruction to its full form.
//!
//! The 64 bits hold the opcode and the numbers of the registers. All else is an index into one of
//! the hardware's tables of common settings.

use File::*;

use super::Type::{self, *};
use super::encoding::*;
use super::opcode::{Format, Opcode, SyncFunction};

/// None if the opcode, or the type of its immediate, has no compacted form.
pub fn expand(opcode: Opcode, compacted: u64) -> Option<u128> {
    let field = |field: Field| field.get(compacted.into());
    let index = |it: Field| field(it) as usize;
    let common = OPCODE.with(opcode as u32)
        | DESTINATION.register.with(field(bits![32:8]))
        | SOURCES[0].register.with(field(bits![40:8]));
    let second_register = SOURCES[1].register.with(field(bits![56:8]));
    let wide_index = index(bits![26:3, 30:2]);
    match opcode.format() {
        Format::Sync | Format::Unary | Format::Binary => {
            let [destination, source] = BYTES[index(bits![48:4])];
            let bits = common
                | CONTROLS[index(bits![18:5])]
                | TYPES[wide_index]
                | FIRST_SOURCES[index(bits![23:3])]
                | DESTINATION.byte.with(destination)
                | SOURCES[0].byte.with(source);
            let last = &SOURCES[usize::from(opcode.format() == Format::Binary)];
            Some(if last.is_immediate.is_set(bits) {
                bits | IMMEDIATE.with(immediate(last.ty.get(bits), field(bits![52:12]))?)
            } else {
                bits | SECOND_SOURCES[index(bits![52:4])] | second_register
            })
        }
        format @ (Format::Ternary | Format::Systolic) => {
            let (control, sources) = (index(bits![18:4]), index(bits![22:4]));
            let settings = match format {
                Format::Systolic => systolic(SYSTOLIC_TYPES[control], SYSTOLIC_SHAPES[sources]),
                _ => TERNARY_CONTROLS[control] | TERNARY_SOURCES[sources],
            };
            let starts = TERNARY_OPERANDS.iter().zip(TERNARY_STARTS[wide_index]);
            let starts = starts.fold(0, |bits, (operand, start)| bits | operand.byte.with(start));
            let third_register = ternary::SOURCES[2].register.with(field(bits![48:8]));
            Some(common | second_register | third_register | settings | starts)
        }
        Format::Bare | Format::Math | Format::Send | Format::Jump | Format::Branch => None,
    }
}

/// Twelve bits are the low ones of an integer, or the high ones of a float.
fn immediate(ty: u32, bits: u32) -> Option<u32> {
    let signed = ((bits << 20) as i32 >> 20) as u32;
    let twice = |half: u32| (half & 0xffff) * 0x1_0001;
    Some(match Type::from_code(ty)? {
        // As immediates, the types of one byte are the packed vectors.
        U8 | I8 | BFloat8 | U32 => bits,
        I32 => signed,
        U16 => twice(bits),
        I16 => twice(signed),
        Half => twice(bits << 4),
        Float => bits << 20,
        _ => return None,
    })
}

/// Where an operand is: in a general register, in another, or in the instruction.
#[derive(Clone, Copy)]
enum File {
    Grf,
    Arf,
    Imm,
}

const TERNARY_OPERANDS: [&OperandFields; 4] =
    [&ternary::DESTINATION, &ternary::SOURCES[0], &ternary::SOURCES[1], &ternary::SOURCES[2]];

const UPPER_HALF: u128 = FIRST_CHANNEL.with(2);
const UNMASKED: u128 = NO_MASK.with(1);
const PREDICATED: u128 = PREDICATE.with(1);
const EQ: u128 = CONDITION.with(1);
const NE: u128 = CONDITION.with(2);
const GT: u128 = CONDITION.with(3);
const GE: u128 = CONDITION.with(4);
const LT: u128 = CONDITION.with(5);
const BARRIER: u128 = CONDITION.with(SyncFunction::Barrier as u32);
const INDIRECT: u128 = SOURCES[0].is_indirect.with(1);
const ROW_ADDRESSES: u128 = SOURCES[0].vertical.with(7);

/// The coded strides of a source of three: vertical, and then horizontal.
type Strides = [u32; 2];
const SCALAR: Strides = [0, 0];
const LINEAR: Strides = [1, 0];
const ROWS: Strides = [2, 1];

const fn channels(count: u32) -> u128 {
    LOG_CHANNELS.with(count.ilog2())
}

const fn flag(register: u32) -> u128 {
    FLAG.with(2 * register)
}

const fn coded_stride(stride: u32) -> u32 {
    u32::BITS - stride.leading_zeros()
}

const fn stride(source: usize, stride: u32) -> u128 {
    SOURCES[source].vertical.with(coded_stride(stride))
}

const fn negated(source: usize) -> u128 {
    SOURCES[source].negate.with(1)
}

const fn in_file(operand: &OperandFields, file: File) -> u128 {
    match file {
        Grf => operand.is_general.with(1),
        Arf => 0,
        Imm => operand.is_immediate.with(1),
    }
}

const fn types(stride: u32, [to, first, second]: [(Type, File); 3]) -> u128 {
    const fn one(operand: &OperandFields, (ty, file): (Type, File)) -> u128 {
        operand.ty.with(ty as u32) | in_file(operand, file)
    }
    DESTINATION.horizontal.with(coded_stride(stride))
        | one(&DESTINATION, to)
        | one(&SOURCES[0], first)
        | one(&SOURCES[1], second)
}

const fn ternary_types(destination: File, types: [Type; 4]) -> u128 {
    let (mut bits, mut index) = (in_file(&ternary::DESTINATION, destination), 0);
    while index < types.len() {
        bits |= TERNARY_OPERANDS[index].ty.with(types[index] as u32);
        index += 1;
    }
    bits
}

const fn ternary_sources([first, second, (file, [stride, _])]: [(File, Strides); 3]) -> u128 {
    const fn one(operand: &OperandFields, (file, strides): (File, Strides)) -> u128 {
        in_file(operand, file)
            | operand.vertical.with(strides[0])
            | operand.horizontal.with(strides[1])
    }
    // The last has only one stride.
    one(&ternary::SOURCES[0], first)
        | one(&ternary::SOURCES[1], second)
        | one(&ternary::SOURCES[2], (file, [0, stride]))
}

const fn systolic(types: [Type; 4], [rows, second, third]: [u32; 3]) -> u128 {
    channels(16)
        | ternary::LOG_DEPTH.with(3)
        | ternary_types(Grf, types)
        | ternary_sources([(Grf, SCALAR); 3])
        | ternary::REPEAT.with(rows - 1)
        | ternary::HALVINGS[1].with(second)
        | ternary::HALVINGS[2].with(third)
}

const CONTROLS: [u128; 32] = [
    channels(16),
    channels(1) | UNMASKED,
    channels(16) | UPPER_HALF,
    channels(1),
    channels(4) | UNMASKED,
    channels(32),
    channels(8) | UNMASKED,
    channels(16) | UNMASKED,
    channels(4) | UNMASKED | LT,
    channels(4) | UNMASKED | GE,
    channels(2) | UNMASKED,
    channels(1) | UNMASKED | GE,
    channels(1) | UNMASKED | LT,
    channels(8) | UNMASKED | LT,
    channels(16) | LT,
    channels(8) | UNMASKED | GE,
    channels(16) | GE,
    channels(1) | NE,
    channels(32) | LT,
    channels(1) | GT,
    channels(32) | GE,
    channels(1) | UNMASKED | GT,
    channels(1) | UNMASKED | EQ,
    channels(16) | UPPER_HALF | UNMASKED,
    channels(1) | UNMASKED | BARRIER,
    channels(8),
    channels(16) | EQ,
    channels(16) | PREDICATED,
    channels(32) | PREDICATED | flag(2),
    channels(4),
    channels(32) | flag(2) | LT,
    channels(32) | flag(1) | LT,
];

/// The stride of the destination, and then the three operands.
const TYPES: [u128; 32] = [
    types(1, [(I64, Grf), (I64, Grf), (I64, Grf)]),
    types(1, [(U8, Arf), (U8, Arf), (U8, Arf)]),
    types(1, [(U32, Grf), (U32, Grf), (U8, Arf)]),
    types(1, [(Float, Grf), (Float, Grf), (Float, Grf)]),
    types(1, [(I64, Grf), (I64, Grf), (I16, Imm)]),
    types(1, [(Float, Grf), (Float, Grf), (U8, Arf)]),
    types(1, [(U64, Grf), (U64, Grf), (U8, Arf)]),
    types(1, [(Float, Grf), (Float, Imm), (U8, Arf)]),
    types(1, [(I64, Grf), (I32, Grf), (I32, Imm)]),
    types(1, [(I32, Grf), (I32, Grf), (I32, Grf)]),
    types(1, [(Double, Grf), (Double, Grf), (Double, Grf)]),
    types(2, [(U32, Grf), (U32, Grf), (U8, Arf)]),
    types(1, [(I32, Grf), (I32, Grf), (I16, Imm)]),
    types(1, [(I32, Grf), (I32, Grf), (U8, Arf)]),
    types(1, [(U32, Grf), (U32, Imm), (U8, Arf)]),
    types(1, [(I32, Grf), (I16, Imm), (U8, Arf)]),
    types(1, [(I32, Arf), (I32, Grf), (I16, Imm)]),
    types(1, [(I64, Grf), (I64, Grf), (I32, Imm)]),
    types(1, [(I64, Grf), (I64, Grf), (U8, Arf)]),
    types(1, [(U8, Arf), (U32, Imm), (U8, Arf)]),
    types(1, [(Float, Arf), (Float, Grf), (Float, Grf)]),
    types(1, [(U32, Arf), (U32, Arf), (U16, Imm)]),
    types(1, [(I64, Grf), (I64, Grf), (U32, Grf)]),
    types(1, [(U32, Arf), (U32, Grf), (U8, Arf)]),
    types(1, [(I32, Arf), (I32, Grf), (U16, Grf)]),
    types(4, [(U32, Grf), (U32, Grf), (U8, Arf)]),
    types(1, [(BFloat, Grf), (Float, Grf), (U8, Arf)]),
    types(1, [(I64, Grf), (U32, Grf), (I16, Imm)]),
    types(1, [(I32, Grf), (I32, Grf), (I32, Imm)]),
    types(1, [(U32, Grf), (U32, Grf), (U16, Imm)]),
    types(1, [(I64, Grf), (I32, Grf), (I16, Imm)]),
    types(1, [(U32, Grf), (U32, Grf), (U32, Imm)]),
];

/// The bytes at which the destination and source 0 start.
#[rustfmt::skip]
const BYTES: [[u32; 2]; 16] = [
    [0, 0], [0, 32], [0, 4], [0, 16], [0, 8], [4, 0], [8, 0], [32, 0],
    [0, 12], [16, 0], [0, 48], [8, 8], [0, 40], [0, 24], [12, 0], [16, 16],
];

const FIRST_SOURCES: [u128; 8] = [
    stride(0, 1),
    stride(0, 0),
    stride(0, 2),
    stride(0, 4),
    ROW_ADDRESSES | INDIRECT,
    stride(0, 1) | negated(0),
    stride(0, 0) | negated(0),
    stride(0, 1) | INDIRECT,
];

const SECOND_SOURCES: [u128; 16] = [
    stride(1, 0),
    stride(1, 1),
    stride(1, 0) | SOURCES[1].byte.with(8),
    stride(1, 0) | SOURCES[1].byte.with(40),
    stride(1, 2),
    stride(1, 1) | negated(1),
    stride(1, 0) | SOURCES[1].byte.with(32),
    stride(1, 0) | SOURCES[1].byte.with(16),
    stride(1, 0) | SOURCES[1].byte.with(12),
    stride(1, 0) | SOURCES[1].byte.with(4),
    stride(1, 0) | SOURCES[1].byte.with(24),
    stride(1, 0) | SOURCES[1].byte.with(48),
    stride(1, 0) | SOURCES[1].byte.with(56),
    stride(1, 1) | SOURCES[1].byte.with(32),
    stride(1, 1) | SOURCES[1].byte.with(16),
    stride(1, 4) | SOURCES[1].byte.with(4),
];

const TERNARY_CONTROLS: [u128; 16] = [
    channels(16) | ternary_types(Grf, [Double, Double, Double, Double]),
    channels(16) | UPPER_HALF | ternary_types(Grf, [Double, Double, Double, Double]),
    channels(16) | ternary_types(Arf, [Double, Double, Double, Double]),
    channels(32) | ternary_types(Grf, [Float, Float, Float, Float]),
    channels(32) | ternary_types(Arf, [Float, Float, Float, Float]),
    channels(16) | UPPER_HALF | ternary_types(Arf, [Double, Double, Double, Double]),
    channels(16) | ternary_types(Grf, [Float, Float, Float, Float]),
    channels(32) | ternary_types(Grf, [I32, I32, I32, I32]),
    channels(16) | ternary_types(Grf, [Float, Float, BFloat, Float]),
    channels(1) | UNMASKED | ternary_types(Grf, [Double, Double, Double, Double]),
    channels(8) | ternary_types(Arf, [Double, Double, Double, Double]),
    channels(16) | ternary_types(Arf, [Float, Float, Float, Float]),
    channels(16) | ternary_types(Arf, [Float, Float, BFloat, Float]),
    channels(16) | ternary_types(Grf, [I32, I32, I32, I32]),
    channels(16) | ternary_types(Grf, [BFloat, Float, BFloat, Float]),
    channels(1) | UNMASKED | ternary_types(Grf, [I32, I32, I32, I32]),
];

const TERNARY_SOURCES: [u128; 16] = [
    ternary_sources([(Grf, LINEAR), (Grf, LINEAR), (Grf, LINEAR)])
        | ternary::SOURCES[2].negate.with(1),
    ternary_sources([(Grf, LINEAR), (Grf, LINEAR), (Grf, LINEAR)]),
    ternary_sources([(Arf, LINEAR), (Grf, LINEAR), (Grf, SCALAR)]),
    ternary_sources([(Arf, LINEAR), (Grf, LINEAR), (Grf, LINEAR)])
        | ternary::SOURCES[2].negate.with(1),
    ternary_sources([(Arf, LINEAR), (Grf, LINEAR), (Grf, LINEAR)]),
    ternary_sources([(Grf, ROWS), (Grf, ROWS), (Grf, LINEAR)]) | ternary::SOURCES[1].negate.with(1),
    ternary_sources([(Grf, ROWS), (Arf, ROWS), (Grf, LINEAR)]),
    ternary_sources([(Arf, LINEAR), (Grf, LINEAR), (Grf, SCALAR)])
        | ternary::SOURCES[1].negate.with(1),
    ternary_sources([(Grf, SCALAR), (Grf, SCALAR), (Grf, SCALAR)]),
    ternary_sources([(Grf, LINEAR), (Grf, LINEAR), (Grf, SCALAR)]),
    ternary_sources([(Arf, LINEAR), (Grf, SCALAR), (Grf, LINEAR)]),
    ternary_sources([(Grf, LINEAR), (Grf, SCALAR), (Grf, LINEAR)]),
    ternary_sources([(Grf, ROWS), (Grf, ROWS), (Grf, LINEAR)]),
    ternary_sources([(Grf, SCALAR), (Grf, LINEAR), (Grf, SCALAR)]),
    ternary_sources([(Grf, LINEAR), (Grf, LINEAR), (Grf, SCALAR)])
        | ternary::SOURCES[1].negate.with(1),
    ternary_sources([(Grf, SCALAR), (Arf, LINEAR), (Grf, LINEAR)]),
];

/// Where the four operands start, in units of two bytes. `madm` has its extensions here.
#[rustfmt::skip]
const TERNARY_STARTS: [[u32; 4]; 32] = [
    [0, 0, 0, 0], [0, 0, 0, 16], [0, 0, 16, 0], [0, 0, 0, 28],
    [0, 0, 0, 8], [0, 0, 0, 20], [0, 0, 0, 4], [0, 0, 0, 12],
    [0, 0, 0, 24], [1, 8, 8, 0], [2, 8, 8, 0], [3, 8, 8, 1],
    [6, 0, 2, 4], [8, 7, 1, 0], [7, 1, 3, 4], [1, 8, 8, 7],
    [5, 8, 8, 4], [0, 4, 6, 5], [4, 0, 2, 0], [0, 24, 0, 0],
    [0, 0, 4, 0], [0, 20, 0, 0], [0, 0, 8, 0], [0, 0, 0, 2],
    [0, 0, 2, 0], [0, 0, 0, 22], [0, 0, 0, 18], [0, 0, 0, 6],
    [0, 0, 0, 10], [0, 0, 0, 26], [0, 0, 0, 14], [0, 0, 0, 30],
];

/// All have 16 channels and a depth of 8. Some differ only in how the hardware schedules them.
const SYSTOLIC_TYPES: [[Type; 4]; 16] = [
    [I32, I32, U8, U8],
    [I32, I32, U8, I8],
    [I32, I32, I8, U8],
    [I32, I32, I8, I8],
    [I32, I32, U8, U8],
    [I32, I32, I8, I8],
    [Float, Float, BFloat, BFloat],
    [Float, BFloat, BFloat, BFloat],
    [BFloat, Float, BFloat, BFloat],
    [BFloat, BFloat, BFloat, BFloat],
    [Float, Float, BFloat, BFloat],
    [Float, Float, Half, Half],
    [Float, Half, Half, Half],
    [Half, Float, Half, Half],
    [Half, Half, Half, Half],
    [Float, Float, Half, Half],
];

/// The rows, and how often the types of sources 1 and 2 are halved.
#[rustfmt::skip]
const SYSTOLIC_SHAPES: [[u32; 3]; 16] = [
    [1, 0, 0], [1, 0, 1], [1, 0, 2], [1, 1, 0], [1, 1, 1], [1, 1, 2], [1, 2, 0], [1, 2, 1],
    [1, 2, 2], [2, 0, 0], [2, 0, 1], [2, 1, 0], [2, 1, 1], [2, 2, 2], [8, 0, 0], [8, 1, 1],
];
