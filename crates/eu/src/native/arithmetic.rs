//! The host's instructions for each operation of [`crate::ops`], in the usual mode of floats.

use zemock_ir::ops::Width::{self, W32, W64};
use zemock_jit::routine::x86::*;
use zemock_jit::routine::{CodeBuffer, Comparison, Extreme, Logic, Mask, Rounding, Vector};

use crate::ops::flags::moderate_limit;
use crate::ops::{Form, Operation, Test};

/// The counts of shifts must be below the width.
pub fn compute(
    out: &mut CodeBuffer,
    form: Form,
    parameters: [u64; 3],
    [a, b, c]: [Vector; 3],
) -> Vector {
    use Operation::*;
    let (width, from) = (form.result, form.sources[0].unwrap_or(form.result));
    let is_signed = parameters[0] != 0;
    match form.operation {
        Move => a,
        Constant => out.splat(width, parameters[0]),
        Extract => extract(out, [from, width], parameters, a),
        Insert => insert(out, [from, width], parameters, [a, b]),

        Add => out.binary(vadd(width), a, b),
        Subtract => out.binary(vsub(width), a, b),
        Add3 => {
            let sum = out.binary(vadd(width), a, b);
            out.binary(vadd(width), sum, c)
        }
        Multiply => out.multiply(width, a, b),
        MultiplyAdd => {
            let product = out.multiply(width, b, c);
            out.binary(vadd(width), a, product)
        }
        MultiplyHigh => multiply_high(out, [is_signed, parameters[1] != 0], [a, b]),
        And => out.binary(VAND, a, b),
        Or => out.binary(VOR, a, b),
        Xor => out.binary(VXOR, a, b),
        BooleanFunction => boolean_function(out, parameters[0], &[a, b, c]),
        ShiftLeft => out.shift(VSHL, width, a, b),
        ShiftRight => out.shift(VSHR, width, a, b),
        ShiftArithmetic => out.shift(VSAR, width, a, b),
        RotateLeft => out.rotate(width, a, b),
        Absolute => {
            let signs = out.shift_by(VSAR, width, a, width.bits() - 1);
            let flipped = out.binary(VXOR, a, signs);
            out.binary(vsub(width), flipped, signs)
        }
        Minimum => out.extreme(Extreme::Least, is_signed, width, [a, b]),
        Maximum => out.extreme(Extreme::Greatest, is_signed, width, [a, b]),
        Carry | Borrow => {
            let args =
                if form.operation == Carry { [out.binary(vadd(W32), a, b), a] } else { [a, b] };
            let wraps = out.compare_integers(Comparison::Less, false, W32, args);
            out.ones(wraps)
        }
        DotProduct => dot_product(out, [is_signed, parameters[1] != 0], [a, b]),
        CountBits => out.count_ones(width, a),
        LeadingZeros => out.leading_zeros(width, a),

        FloatAdd => out.binary(VFADD.float(width), a, b),
        FloatSubtract => out.binary(VFSUB.float(width), a, b),
        FloatMultiply => out.binary(VFMUL.float(width), a, b),
        FloatMultiplyAdd => out.fused(VFMADD, width, [b, c, a]),
        FloatMultiplySubtract => out.fused(VFNMADD, width, [b, c, a]),
        FloatMinimum => float_extreme(out, [VFMIN, VOR], width, [a, b]),
        FloatMaximum => float_extreme(out, [VFMAX, VAND], width, [a, b]),
        Saturate => {
            // For a NaN or a zero, the host gives its second operand.
            let raised = out.with_real(VFMAX, width, a, 0.0);
            out.with_real(VFMIN, width, raised, 1.0)
        }
        Fraction => {
            let whole = out.round(width, a, Rounding::Down);
            out.binary(VFSUB.float(width), a, whole)
        }
        RoundUp => out.round(width, a, Rounding::Up),
        RoundDown => out.round(width, a, Rounding::Down),
        RoundToEven => out.round(width, a, Rounding::Nearest),
        RoundToZero => out.round(width, a, Rounding::TowardZero),
        Divide => out.binary(VFDIV.float(width), a, b),
        SquareRoot => out.unary(VSQRT.float(width), a),
        Widen => out.float_to_double(a),
        Narrow => out.double_to_float(a),
        FromInteger(is_signed) => out.integer_to_float(is_signed, from, width, a),
        ToInteger(is_signed) => {
            let wide = if from < width { out.float_to_double(a) } else { a };
            out.saturate(wide, from.max(width), is_signed, width)
        }
        FromHalf => out.half_to_float(a),
        ToHalf => out.float_to_half(a),
        ToBFloat => out.round_to_bfloat(a),

        MoveFew | Compare(_) | Predicate(..) | Select => unreachable!("`steps` translates these"),
    }
}

pub fn test(
    out: &mut CodeBuffer,
    test: Test,
    width: Width,
    is_signed: bool,
    args: [Vector; 2],
) -> Mask {
    match test {
        Test::Same => out.compare_integers(Comparison::Equal, is_signed, width, args),
        Test::Below => out.compare_integers(Comparison::Less, is_signed, width, args),
        Test::Equal => out.compare_floats(width, predicate::EQUAL, args),
        Test::Less => out.compare_floats(width, predicate::LESS, args),
        Test::LessOrEqual => out.compare_floats(width, predicate::LESS_OR_EQUAL, args),
        Test::Unordered => out.compare_floats(width, predicate::UNORDERED, args),
        Test::IsHard => {
            let [a, b] = args.map(|arg| is_hard(out, width, arg));
            out.logic(Logic::Or, a, b)
        }
    }
}

fn is_hard(out: &mut CodeBuffer, width: Width, value: Vector) -> Mask {
    let limit = moderate_limit(width == W64);
    let least = if width == W64 { limit.recip() } else { (limit as f32).recip().into() };
    let size = out.with_constant(VAND, width, value, !width.sign_bit());
    let [limit, least] = [limit, least].map(|it| out.real(width, it));
    let [below, above] =
        [[size, limit], [least, size]].map(|args| out.compare_floats(width, predicate::LESS, args));
    let is_moderate = out.logic(Logic::And, below, above);

    let fraction_bits = if width == W64 { f64::MANTISSA_DIGITS } else { f32::MANTISSA_DIGITS } - 1;
    let moved = out.with_constant(vadd(width), width, value, 2);
    let near_power = out.with_constant(VAND, width, moved, (1 << fraction_bits) - 1);
    let [is_inexact, is_near] =
        [(Comparison::NotEqual, 2), (Comparison::Less, 5)].map(|(how, it)| {
            let constant = out.splat(width, it);
            out.compare_integers(how, true, width, [near_power, constant])
        });
    let [is_extreme, is_close] = [out.not(is_moderate), out.logic(Logic::And, is_inexact, is_near)];
    out.logic(Logic::Or, is_extreme, is_close)
}

/// `ops` are the host's instruction, and what gives the right one of two zeros.
fn float_extreme(
    out: &mut CodeBuffer,
    ops: [Opcode; 2],
    width: Width,
    [a, b]: [Vector; 2],
) -> Vector {
    let (usual, of_equals) = (out.binary(ops[0].float(width), b, a), out.binary(ops[1], a, b));
    let are_equal = out.compare_floats(width, predicate::EQUAL, [a, b]);
    let result = out.select(width, are_equal, of_equals, usual);
    let is_nan = out.compare_floats(width, predicate::UNORDERED, [a, a]);
    out.select(width, is_nan, b, result)
}

fn extract(
    out: &mut CodeBuffer,
    [container, width]: [Width; 2],
    [shift, mask, sign]: [u64; 3],
    mut value: Vector,
) -> Vector {
    let (mut shift, mut lane) = (shift % container.bits(), container.max(W32));
    let bits = u64::from(mask.count_ones()).min(width.bits());
    if (lane, width) == (W64, W32) {
        (value, shift, lane) = (out.pick_words(value, shift as usize / 32), shift % 32, W32);
    }
    let is_signed = sign & width.mask() != 0;
    let shifted = |out: &mut CodeBuffer, op, value, count| match count {
        0 => value,
        _ => out.shift_by(op, lane, value, count),
    };
    if is_signed {
        let top = shifted(out, VSHL, value, lane.bits() - shift - bits);
        value = shifted(out, VSAR, top, lane.bits() - bits);
    } else {
        value = shifted(out, VSHR, value, shift);
        if shift + bits < container.min(lane).bits() {
            value = out.with_constant(VAND, lane, value, mask);
        }
    }
    if lane < width { out.extend(is_signed, value) } else { value }
}

fn insert(
    out: &mut CodeBuffer,
    [from, container]: [Width; 2],
    [shift, mask, _]: [u64; 3],
    [value, old]: [Vector; 2],
) -> Vector {
    let (shift, mask, lane) =
        (shift % container.bits(), mask & container.mask(), container.max(W32));
    let mut field = match (from, lane) {
        (W32, W64) => out.extend(false, value),
        (W64, W32) => out.pick_words(value, 0),
        _ => value,
    };
    if shift != 0 {
        field = out.shift_by(VSHL, lane, field, shift);
    }
    if mask != from.mask() << shift & lane.mask() {
        field = out.with_constant(VAND, lane, field, mask);
    }
    if mask == container.mask() {
        return field;
    }
    let rest = out.with_constant(VAND, lane, old, !mask);
    out.binary(VOR, rest, field)
}

fn multiply_high(out: &mut CodeBuffer, signs: [bool; 2], [a, b]: [Vector; 2]) -> Vector {
    let high = out.multiply_high(signs == [true; 2], [a, b]);
    let (signed, other) = match signs {
        [true, false] => (a, b),
        [false, true] => (b, a),
        _ => return high,
    };
    let is_negative = out.shift_by(VSAR, W32, signed, 31);
    let excess = out.binary(VAND, is_negative, other);
    out.binary(vsub(W32), high, excess)
}

fn dot_product(out: &mut CodeBuffer, signs: [bool; 2], args: [Vector; 2]) -> Vector {
    let products = [0, 8, 16, 24].map(|shift| {
        let [a, b] = [0, 1].map(|index| {
            extract(out, [W32; 2], [shift, 0xff, u64::from(signs[index]) << 7], args[index])
        });
        out.multiply(W32, a, b)
    });
    products[1..].iter().fold(products[0], |sum, &product| out.binary(vadd(W32), sum, product))
}

/// By cases on the last argument, which selects the upper half of the table.
fn boolean_function(out: &mut CodeBuffer, table: u64, args: &[Vector]) -> Vector {
    let Some((&last, others)) = args.split_last() else {
        return out.splat(W32, (table & 1).wrapping_neg());
    };
    let all = (1 << (1 << others.len())) - 1;
    let (clear, set) = (table & all, table >> (1 << others.len()) & all);
    let mut function = |table| boolean_function(out, table, others);
    // The result is `clear ^ last & (clear ^ set)`, of which a part is often constant.
    let (base, changes) = (function(clear), function(clear ^ set));
    let changes = match clear ^ set {
        0 => return base,
        differences if differences == all => last,
        _ => out.binary(VAND, last, changes),
    };
    if clear == 0 { changes } else { out.binary(VXOR, base, changes) }
}
