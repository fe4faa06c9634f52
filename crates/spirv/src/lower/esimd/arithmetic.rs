//! The arithmetic intrinsics. Most are written for one element, and lifted to vectors.
//!
//! Two letters before a name, as in `ustrunc.sat`, say whether the result and then the operands are
//! signed. The functions of the card's fast maths unit are as exact here as the plain ones.

use spirv::FPRoundingMode;
use zemock_ir::ops::Number::{Float, Signed, Unsigned};
use zemock_ir::ops::{Func, Number, Std, Width};
use zemock_ir::{Function, Value, Values};

use super::Call;
use crate::error::Result;
use crate::lower::arithmetic::{bit_select, classify, float_constant, keep_low, reduce};
use crate::lower::convert::{clamp, extend, from_bfloat, to_float};
use crate::lower::{Lowering, one};

/// The bits of a float's fraction that tf32 and half lack.
const SPARE_BITS: u64 = 13;

/// The function of the IR that an intrinsic is, and how its result is widened.
fn plain(name: &str) -> Option<(Func, Number)> {
    let (function, number) = match name {
        "ieee.div" => return Some((Func::FDiv, Float)),
        "bfrev" => return Some((Func::BitReverse, Unsigned)),
        "absf" => (Std::fabs, Float),
        "fmax" => (Std::fmax, Float),
        "fmin" => (Std::fmin, Float),
        "rndd" => (Std::floor, Float),
        "rndu" => (Std::ceil, Float),
        "rnde" => (Std::rint, Float),
        "rndz" => (Std::trunc, Float),
        "inv" => (Std::native_recip, Float),
        "log" => (Std::log2, Float),
        "exp" => (Std::exp2, Float),
        "sqrt" | "ieee.sqrt" => (Std::sqrt, Float),
        "rsqrt" => (Std::rsqrt, Float),
        "sin" => (Std::sin, Float),
        "cos" => (Std::cos, Float),
        "pow" => (Std::pow, Float),
        "absi" => (Std::s_abs, Unsigned),
        "smax" => (Std::s_max, Signed),
        "smin" => (Std::s_min, Signed),
        "smulh" => (Std::s_mul_hi, Signed),
        "umax" => (Std::u_max, Unsigned),
        "umin" => (Std::u_min, Unsigned),
        "umulh" => (Std::u_mul_hi, Unsigned),
        "cbit" => (Std::popcount, Unsigned),
        "lzd" => (Std::clz, Unsigned),
        "rol" => (Std::rotate, Unsigned),
        _ => return None,
    };
    Some((Func::Std(function), number))
}

/// How the result and the operands are read, and the rest of the name.
fn signs(name: &str) -> Option<(Number, Number, &str)> {
    let number = |letter| match letter {
        b's' => Some(Signed),
        b'u' => Some(Unsigned),
        _ => None,
    };
    let &[to, from] = name.as_bytes().first_chunk()?;
    Some((number(to)?, number(from)?, &name[2..]))
}

/// One element of the result, or none if there is no such intrinsic of so many arguments.
fn element(f: &mut Function, name: &str, width: Width, args: &[Value]) -> Option<Value> {
    if let Some((func, number)) = plain(name) {
        let result = f.pure(func, f[*args.first()?].width, args);
        return Some(match number {
            Float => to_float(f, Float, result, width, None),
            _ => extend(f, number, result, width),
        });
    }
    Some(match (name, args) {
        ("sat", &[x]) => {
            let x = to_float(f, Float, x, width, None);
            let [zero, unit] = [0.0, 1.0].map(|bound| float_constant(f, width, bound));
            let raised = f.apply(Func::Std(Std::fmax), [x, zero]);
            f.apply(Func::Std(Std::fmin), [raised, unit])
        }
        ("fptosi.sat" | "fptoui.sat", &[x]) => {
            let to = if name == "fptosi.sat" { Signed } else { Unsigned };
            let wide = f.pure(Func::Convert(Float, to), width.max(Width::W32), &[x]);
            saturate(f, to, wide, to, width)
        }
        ("frc", &[x]) => {
            let whole = f.apply(Func::Std(Std::floor), [x]);
            f.apply(Func::FSub, [x, whole])
        }
        ("ror", &[x, count]) => {
            let back = f.with_constant(Func::Mul, count, u64::MAX);
            let result = f.apply(Func::Std(Std::rotate), [x, back]);
            f.resize(result, width)
        }
        ("fbl", &[x]) => find_bit(f, Std::ctz, x),
        ("ufbh", &[x]) => find_bit(f, Std::clz, x),
        ("sfbh", &[x]) => {
            let sign = f.with_constant(Func::AShr, x, f[x].width.bits() - 1);
            let magnitude = f.apply(Func::Xor, [x, sign]);
            find_bit(f, Std::clz, magnitude)
        }
        ("bfi", &[count, offset, field, base]) => {
            let (count, ones) =
                (f.with_constant(Func::And, count, 31), f.constant(width, u64::MAX));
            let mask = keep_low(f, ones, count, Func::LShr);
            let [mask, field] = [mask, field].map(|it| f.apply(Func::Shl, [it, offset]));
            bit_select(f, base, field, mask)
        }
        ("sbfe" | "ubfe", &[count, offset, x]) => {
            let shift = if name == "sbfe" { Func::AShr } else { Func::LShr };
            let (count, field) =
                (f.with_constant(Func::And, count, 31), f.apply(shift, [x, offset]));
            keep_low(f, field, count, shift)
        }
        ("bfn", &[x, y, z, table]) => {
            let table = f.as_constant(table)?;
            let rows: Values =
                (0..8).map(|row| f.constant(width, (table >> row & 1).wrapping_neg())).collect();
            let halve = |rows: Values, input| {
                rows.chunks(2).map(|it| bit_select(f, it[0], it[1], input)).collect()
            };
            [x, y, z].into_iter().fold(rows, halve)[0]
        }
        ("bf.cvt", &[x]) if width == Width::W16 => f.pure(Func::ToBFloat, width, &[x]),
        ("bf.cvt", &[x]) => from_bfloat(f, x),
        ("tf32.cvt", &[x]) => {
            let x = to_float(f, Float, x, Width::W32, None);
            let kept = f.with_constant(Func::LShr, x, SPARE_BITS);
            let is_odd = f.with_constant(Func::And, kept, 1);
            let bias = f.offset(is_odd, (1 << (SPARE_BITS - 1)) - 1);
            round_with(f, x, bias)
        }
        ("srnd", &[x, random]) if width == Width::W16 => {
            let random = f.resize(random, Width::W32);
            let bias = f.with_constant(Func::And, random, (1 << SPARE_BITS) - 1);
            let rounded = round_with(f, x, bias);
            to_float(f, Float, rounded, width, Some(FPRoundingMode::RTZ))
        }
        _ => return with_signs(f, signs(name)?, width, args),
    })
}

fn with_signs(
    f: &mut Function,
    (to, from, name): (Number, Number, &str),
    width: Width,
    args: &[Value],
) -> Option<Value> {
    let (name, saturates) = name.strip_suffix(".sat").map_or((name, false), |name| (name, true));
    let (exact, from) = match (name, args) {
        ("trunc", &[x]) => (x, from),
        ("shl", &[x, count]) => (shift_left(f, from, x, count, saturates), from),
        ("dp4a", &[sum, a, b]) => {
            let mut terms = one(extend(f, from, sum, Width::W64));
            for shift in [0, 8, 16, 24] {
                let bytes = [a, b].map(|word| {
                    let shifted = f.with_constant(Func::LShr, word, shift);
                    let byte = f.resize(shifted, Width::W8);
                    extend(f, from, byte, Width::W64)
                });
                terms.push(f.apply(Func::Mul, bytes));
            }
            (reduce(f, Func::Add, &terms).ok()?, Signed)
        }
        _ => return None,
    };
    Some(if saturates {
        saturate(f, from, exact, to, width)
    } else {
        extend(f, from, exact, width)
    })
}

fn saturate(f: &mut Function, from: Number, value: Value, to: Number, width: Width) -> Value {
    let value = clamp(f, from, value, to, width.bits());
    extend(f, from, value, width)
}

/// Shifts in 64 bits. If it `saturates`, what does not fit in those gives the nearest that does.
fn shift_left(f: &mut Function, number: Number, x: Value, count: Value, saturates: bool) -> Value {
    let count = f.with_constant(Func::And, count, f[x].width.max(Width::W32).bits() - 1);
    let (wide, count) = (extend(f, number, x, Width::W64), f.resize(count, Width::W64));
    let shifted = f.apply(Func::Shl, [wide, count]);
    if !saturates || f[x].width < Width::W64 {
        return shifted;
    }
    let back = f.apply(if number == Signed { Func::AShr } else { Func::LShr }, [shifted, count]);
    let (fits, sign) = (f.compare(Func::Eq, back, wide), f.with_constant(Func::AShr, wide, 63));
    let limit = match number {
        Signed => f.with_constant(Func::Xor, sign, i64::MAX as u64),
        _ => f.constant(Width::W64, u64::MAX),
    };
    f.select(fits, shifted, limit)
}

/// Counts the zeros at one end, or gives all ones if no bit is set.
fn find_bit(f: &mut Function, count: Std, x: Value) -> Value {
    let (zeros, none) = (f.apply(Func::Std(count), [x]), f.constant(f[x].width, u64::MAX));
    let is_zero = f.compare_constant(Func::Eq, x, 0);
    f.select(is_zero, none, zeros)
}

/// Adds to the bits of a float, and clears the spare ones. A NaN stays one.
fn round_with(f: &mut Function, x: Value, bias: Value) -> Value {
    let (raised, quiet) = (f.apply(Func::Add, [x, bias]), f.with_constant(Func::Or, x, 1 << 22));
    let is_nan = classify(f, spirv::Op::IsNan, x);
    let bits = f.select(is_nan, quiet, raised);
    f.with_constant(Func::And, bits, u64::MAX << SPARE_BITS)
}

impl<'a> Lowering<'a> {
    pub(super) fn simd_arithmetic(&mut self, call: Call<'_, 'a>) -> Result<Option<Values>> {
        match call.name {
            "any" | "all" => {
                let func = if call.name == "any" { Func::Or } else { Func::And };
                return Ok(Some(one(self.reduce(func, &call.take::<1>()?[0])?)));
            }
            "addc" | "subb" => return self.with_carry(call).map(Some),
            "dp4" => return self.dot_by_fours(call).map(Some),
            _ => {}
        }
        let is_alike = |scalars| scalars == 1 || scalars == call.ty.scalars;
        let (Ok(width), true) =
            (call.ty.width(), call.arguments.iter().all(|it| is_alike(it.ty.scalars)))
        else {
            return Ok(None);
        };
        let mut is_known = true;
        let parts = self.by_element(call.ty, call.arguments, |this, operands| {
            let args: Values = operands.iter().map(|it| it.parts[0]).collect();
            let result = element(&mut this.f, call.name, width, &args);
            is_known &= result.is_some();
            Ok(result.unwrap_or_else(|| this.f.constant(width, 0)))
        })?;
        Ok(is_known.then_some(parts))
    }

    /// The elements of two vectors of one length, in pairs.
    fn pairs(&mut self, call: Call<'_, 'a>) -> Result<Vec<[Value; 2]>> {
        let [a, b] = call.take()?;
        let (a, b) = (self.unpack(a.clone())?.parts, self.unpack(b.clone())?.parts);
        Ok(a.into_iter().zip(b).map(<[Value; 2]>::from).collect())
    }

    /// Gives all the carries, and then all the sums.
    fn with_carry(&mut self, call: Call<'_, 'a>) -> Result<Values> {
        let (mut carries, mut results) = (Values::new(), Values::new());
        for [a, b] in self.pairs(call)? {
            let (f, is_sum) = (&mut self.f, call.name == "addc");
            let result = f.apply(if is_sum { Func::Add } else { Func::Sub }, [a, b]);
            let carry = f.compare(Func::ULt, if is_sum { result } else { a }, b);
            carries.push(f.resize(carry, f[a].width));
            results.push(result);
        }
        carries.extend(results);
        Ok(carries)
    }

    /// Each four elements get their dot product.
    fn dot_by_fours(&mut self, call: Call<'_, 'a>) -> Result<Values> {
        let mut results = Values::new();
        for four in self.pairs(call)?.chunks(4) {
            let products: Values =
                four.iter().map(|&pair| self.f.apply(Func::FMul, pair)).collect();
            results.extend([reduce(&mut self.f, Func::FAdd, &products)?; 4]);
        }
        Ok(results)
    }
}
