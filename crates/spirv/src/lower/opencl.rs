//! The OpenCL.std extended instructions. Those on scalars are operations of the IR, so what is
//! left here is their aliases, and all that takes a pointer or a whole vector.

use spirv::{FPRoundingMode, Op};
use zemock_ir::ops::{Func, Number, Std, Width};
use zemock_ir::{Align, Function, Message, PrintfArgument, Value, Values};

use super::any_width::Operation;
use super::arithmetic::{bit_select, classify, float_constant, reduce};
use super::composite::pick;
use super::convert::to_float;
use super::memory::load_op;
use super::{Expression, Lowering, Operand, one};
use crate::error::{Result, invalid, unsupported};
use crate::types::Kind;
use crate::words::Instruction;

/// Compilers turn ordinary calls into the native forms, so all forms are as exact as the plain one.
fn plain_form(function: Std) -> Func {
    use Std::*;
    Func::Std(match function {
        half_divide | native_divide => return Func::FDiv,
        half_cos | native_cos => cos,
        half_exp | native_exp => exp,
        half_exp2 | native_exp2 => exp2,
        half_exp10 | native_exp10 => exp10,
        half_log | native_log => log,
        half_log2 | native_log2 => log2,
        half_log10 | native_log10 => log10,
        half_powr | native_powr => powr,
        half_recip => native_recip,
        half_rsqrt | native_rsqrt => rsqrt,
        half_sin | native_sin => sin,
        half_sqrt | native_sqrt => sqrt,
        half_tan | native_tan => tan,
        fmax_common => fmax,
        fmin_common => fmin,
        // As on the cards.
        mad => fma,
        other => other,
    })
}

/// Whether a vector load or store promises the alignment of the whole vector.
fn is_aligned_form(function: Std) -> bool {
    matches!(function, Std::vloada_halfn | Std::vstorea_halfn | Std::vstorea_halfn_r)
}

fn vector_align(function: Std, count: u64, width: Width) -> Align {
    let elements = if is_aligned_form(function) { count.next_power_of_two() } else { 1 };
    Align::of_bytes(elements * width.bytes())
}

impl<'a> Lowering<'a> {
    pub(super) fn opencl(&mut self, e: Expression<'a>) -> Result<Option<Values>> {
        if e.op != Op::ExtInst {
            return Ok(None);
        }
        let number = e.args.word(1)?;
        let Some(function) = Std::from_u32(number) else {
            return unsupported(format!("OpenCL.std instruction {number}"));
        };
        let e = Expression { args: Instruction { operands: e.args.rest(2), ..e.args }, ..e };
        Ok(Some(match function {
            Std::prefetch => Values::new(),
            Std::printf => {
                let arguments = e.args.operands.iter().map(|&id| self.operand(id));
                let arguments = arguments.collect::<Result<Vec<_>>>()?;
                one(self.printf(&arguments)?)
            }
            Std::u_abs => self.parts(e.args.word(0)?)?,
            Std::u_upsample | Std::s_upsample => {
                self.zip(e.args.words()?, |f, [high, low]| f.concat(low, high))?
            }
            Std::bitselect => {
                self.zip(e.args.words()?, |f, [a, b, mask]| bit_select(f, a, b, mask))?
            }
            Std::select => {
                let test = if e.ty.scalars > 1 { Func::SLt } else { Func::Ne };
                self.zip(e.args.words()?, |f, [a, b, choice]| {
                    let second = f.compare_constant(test, choice, 0);
                    f.select(second, b, a)
                })?
            }
            Std::shuffle | Std::shuffle2 => {
                let Some((&mask, sources)) = e.args.operands.split_last() else {
                    return invalid("shuffle has no operands");
                };
                let (pool, mask) = (self.flatten(sources)?, self.parts(mask)?);
                let component = |index| {
                    let index = self.f.with_constant(Func::URem, index, pool.len() as u64);
                    pick(&mut self.f, &pool, index)
                };
                mask.into_iter().map(component).collect::<Result<_>>()?
            }
            Std::fract | Std::frexp | Std::lgamma_r | Std::modf | Std::remquo | Std::sincos => {
                self.with_stored_result(function, e)?
            }
            Std::vloadn | Std::vload_half | Std::vload_halfn | Std::vloada_halfn => {
                self.load_vector(function, e)?
            }
            Std::vstoren
            | Std::vstore_half
            | Std::vstore_half_r
            | Std::vstore_halfn
            | Std::vstore_halfn_r
            | Std::vstorea_halfn
            | Std::vstorea_halfn_r => {
                self.store_vector(function, e.args)?;
                Values::new()
            }
            Std::cross => {
                let (a, b) = (self.parts(e.args.word(0)?)?, self.parts(e.args.word(1)?)?);
                cross(&mut self.f, &a, &b)?
            }
            Std::length | Std::fast_length => {
                let vector = self.parts(e.args.word(0)?)?;
                one(length(&mut self.f, &vector, function == Std::fast_length)?)
            }
            Std::distance | Std::fast_distance => {
                let vector = self.zip::<2>(e.args.words()?, |f, ends| f.apply(Func::FSub, ends))?;
                one(length(&mut self.f, &vector, function == Std::fast_distance)?)
            }
            Std::normalize | Std::fast_normalize => {
                let vector = self.parts(e.args.word(0)?)?;
                normalize(&mut self.f, vector, function == Std::fast_normalize)?
            }
            _ if e.ty.has_odd_width() => {
                self.apply_to_ids(Operation::Plain(Func::Std(function)), e.ty, e.args.operands)?
            }
            _ => self.by_component(plain_form(function), e.ty.width()?, e.args.operands)?,
        }))
    }

    fn by_component(&mut self, func: Func, width: Width, ids: &[u32]) -> Result<Values> {
        match *ids {
            // The code of a NaN need not be as wide as the result.
            [a] if func == Func::Std(Std::nan) => self.zip([a], |f, [code]| {
                let code = f.resize(code, width);
                f.apply(func, [code])
            }),
            [a] => self.zip([a], |f, args| f.pure(func, width, &args)),
            [a, b] => self.zip([a, b], |f, args| f.pure(func, width, &args)),
            [a, b, c] => self.zip([a, b, c], |f, args| f.pure(func, width, &args)),
            _ => invalid("the number of operands is wrong"),
        }
    }

    fn with_stored_result(&mut self, function: Std, e: Expression) -> Result<Values> {
        let Some((&pointer, ids)) = e.args.operands.split_last() else {
            return invalid("the number of operands is wrong");
        };
        let is_integer = matches!(function, Std::frexp | Std::lgamma_r | Std::remquo);
        let width = if is_integer { Width::W32 } else { e.ty.width()? };
        let base = self.scalar(pointer)?;
        let stored = self.by_component(Func::Stored(function), width, ids)?;
        for (part, index) in stored.into_iter().zip(0..) {
            let address = self.f.offset(base, index * width.bytes());
            self.f.store_aligned(address, part);
        }
        self.by_component(Func::Std(function), e.ty.width()?, ids)
    }

    /// The addresses of the components of vector number `offset` after `pointer`.
    fn components(
        &mut self,
        function: Std,
        [offset, pointer]: [u32; 2],
        count: u64,
        width: Width,
    ) -> Result<Values> {
        let step = if is_aligned_form(function) { count.next_power_of_two() } else { count };
        let (offset, base) = (self.sized(offset, Width::W64)?, self.scalar(pointer)?);
        let first = self.f.index(base, offset, step * width.bytes());
        Ok((0..count).map(|index| self.f.offset(first, index * width.bytes())).collect())
    }

    fn load_vector(&mut self, function: Std, e: Expression) -> Result<Values> {
        let width = e.ty.width()?;
        let stored = if function == Std::vloadn { width } else { Width::W16 };
        let pointer = self.operand(e.args.word(1)?)?.ty;
        let align = vector_align(function, e.ty.scalars, stored);
        let addresses = self.components(function, e.args.words()?, e.ty.scalars, stored)?;
        let load = |(address, index): (Value, u64)| {
            let op = load_op(pointer, false, align.at_offset(index * stored.bytes()));
            let value = self.f.access(op, stored, &[address]);
            to_float(&mut self.f, Number::Float, value, width, None)
        };
        Ok(addresses.into_iter().zip(0..).map(load).collect())
    }

    fn store_vector(&mut self, function: Std, args: Instruction) -> Result<()> {
        let [data, offset, pointer] = args.words()?;
        let data = self.operand(data)?;
        let stored = if function == Std::vstoren { data.ty.width()? } else { Width::W16 };
        let rounding = args.word(3).ok().and_then(FPRoundingMode::from_u32);
        let addresses = self.components(function, [offset, pointer], data.ty.scalars, stored)?;
        let align = vector_align(function, data.ty.scalars, stored);
        for ((address, part), index) in addresses.into_iter().zip(data.parts).zip(0..) {
            let value = to_float(&mut self.f, Number::Float, part, stored, rounding);
            self.f.store(address, value, align.at_offset(index * stored.bytes()));
        }
        Ok(())
    }

    pub(super) fn printf(&mut self, operands: &[Operand<'a>]) -> Result<Value> {
        let Some((format, rest)) = operands.split_first().filter(|it| it.0.parts.len() == 1) else {
            return invalid("printf has no format");
        };
        let (mut scalars, mut arguments) = (format.parts.clone(), Vec::new());
        for argument in rest {
            let argument = self.widened(argument.clone())?;
            let (width, count) = (argument.ty.width()?, argument.parts.len());
            let float = matches!(argument.ty.element().kind, Kind::Float(_));
            arguments.push(PrintfArgument { width, float, count });
            for part in argument.parts {
                let wide = if float { Width::W64 } else { width };
                scalars.push(to_float(&mut self.f, Number::Float, part, wide, None));
            }
            self.f.charge(0)?;
        }
        Ok(self.print(Message::Printf(arguments), &scalars))
    }
}

fn cross(f: &mut Function, a: &[Value], b: &[Value]) -> Result<Values> {
    if a.len() < 3 || b.len() < 3 {
        return invalid("cross needs vectors of three or four");
    }
    let component = |i: usize| {
        if i > 2 {
            return f.constant(f[a[0]].width, 0);
        }
        let (j, k) = ((i + 1) % 3, (i + 2) % 3);
        let products = [f.apply(Func::FMul, [a[j], b[k]]), f.apply(Func::FMul, [a[k], b[j]])];
        f.apply(Func::FSub, products)
    };
    Ok((0..a.len()).map(component).collect())
}

/// Unless it is `fast`, no square overflows or underflows on the way.
fn length(f: &mut Function, vector: &[Value], fast: bool) -> Result<Value> {
    let Some(&first) = vector.first() else { return invalid("a vector is empty") };
    let width = f[first].width;
    if width == Width::W64 && !fast {
        let length = reduce(f, Func::Std(Std::hypot), vector)?;
        return Ok(f.apply(Func::Std(Std::fabs), [length]));
    }
    let square = |&component: &Value| {
        let wide =
            to_float(f, Number::Float, component, if fast { width } else { Width::W64 }, None);
        f.apply(Func::FMul, [wide, wide])
    };
    let squares: Values = vector.iter().map(square).collect();
    let sum = reduce(f, Func::FAdd, &squares)?;
    let root = f.apply(Func::Std(Std::sqrt), [sum]);
    Ok(to_float(f, Number::Float, root, width, None))
}

/// A vector of zeros stays as it is, and infinite components count as equally long.
fn normalize(f: &mut Function, mut vector: Values, fast: bool) -> Result<Values> {
    let divide = |f: &mut Function, component: Value, by: Value| {
        let is_zero = f.compare_constant(Func::FEq, by, 0);
        let quotient = f.apply(Func::FDiv, [component, by]);
        f.select(is_zero, component, quotient)
    };
    if !fast {
        let sizes: Values = vector.iter().map(|&x| f.apply(Func::Std(Std::fabs), [x])).collect();
        let largest = reduce(f, Func::Std(Std::fmax), &sizes)?;
        let unit = float_constant(f, f[largest].width, 1.0);
        for component in &mut vector {
            let infinite = classify(f, Op::IsInf, *component);
            let sign = f.apply(Func::Std(Std::copysign), [unit, *component]);
            let scaled = divide(f, *component, largest);
            *component = f.select(infinite, sign, scaled);
        }
    }
    let length = length(f, &vector, fast)?;
    Ok(vector.into_iter().map(|component| divide(f, component, length)).collect())
}
