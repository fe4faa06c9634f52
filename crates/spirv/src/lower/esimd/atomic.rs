//! The atomic messages. Each active element is an atomic operation of its own, in order.

use zemock_ir::ops::{Func, Std};
use zemock_ir::{AtomicOp, Op, Scope, Semantics, Values};

use super::Call;
use super::memory::{Lsc, Message};
use super::surface::Surface;
use crate::error::{Result, invalid, unsupported};
use crate::lower::{Lowering, Operand, one};

/// The operations of the LSC from the first one's number, by their names in the older messages.
const FIRST_LSC_OPERATION: u64 = 8;
const LSC_OPERATIONS: [&str; 19] = [
    "inc", "dec", "load", "xchg", "add", "sub", "imin", "imax", "min", "max", "cmpwr", "fadd",
    "fsub", "fmin", "fmax", "fcmpwr", "and", "or", "xor",
];

/// Where an operand of the IR's atomic comes from.
#[derive(Clone, Copy)]
enum Source {
    Argument(usize),
    One,
}

fn operation(name: &str) -> Option<(AtomicOp, &'static [Source])> {
    use Source::{Argument, One};
    let func = match name {
        "load" => return Some((AtomicOp::Load, &[])),
        "inc" => return Some((AtomicOp::Update(Func::Add), &[One])),
        "dec" => return Some((AtomicOp::Update(Func::Sub), &[One])),
        "xchg" => return Some((AtomicOp::Exchange, &[Argument(0)])),
        "cmpxchg" => return Some((AtomicOp::CompareExchange, &[Argument(0), Argument(1)])),
        // These have the expected value first.
        "cmpwr" | "fcmpwr" => {
            return Some((AtomicOp::CompareExchange, &[Argument(1), Argument(0)]));
        }
        "add" => Func::Add,
        "sub" => Func::Sub,
        "and" => Func::And,
        "or" => Func::Or,
        "xor" => Func::Xor,
        "fadd" => Func::FAdd,
        "fsub" => Func::FSub,
        "min" => Func::Std(Std::u_min),
        "max" => Func::Std(Std::u_max),
        "imin" => Func::Std(Std::s_min),
        "imax" => Func::Std(Std::s_max),
        "fmin" => Func::Std(Std::fmin),
        "fmax" => Func::Std(Std::fmax),
        _ => return None,
    };
    Some((AtomicOp::Update(func), &[Argument(0)]))
}

impl<'a> Lowering<'a> {
    pub(super) fn simd_atomic(&mut self, call: Call<'_, 'a>) -> Result<Option<Values>> {
        let words: Vec<_> = call.name.split('.').collect();
        let (name, message, values) = match words[..] {
            ["svm", "atomic", name] => {
                let [mask, addresses] = call.take()?;
                (name, self.message(Surface::Stateless, None, addresses, mask)?, call.skip(2))
            }
            ["dword", "atomic", name] => {
                let [mask, index, offsets] = call.take()?;
                let surface = self.surface(index)?;
                (name, self.message(surface, None, offsets, mask)?, call.skip(3))
            }
            ["lsc", "xatomic", space] => {
                let (lsc, values) = (self.lsc(call)?, call.skip(Lsc::ARGUMENTS));
                let surface = self.lsc_surface(space, &values.take::<3>()?[2])?;
                let position = lsc.operation.wrapping_sub(FIRST_LSC_OPERATION) as usize;
                let Some(&name) = LSC_OPERATIONS.get(position) else {
                    return unsupported(format!("the LSC atomic operation {}", lsc.operation));
                };
                (name, self.lsc_message(&lsc, surface)?, values)
            }
            _ => return Ok(None),
        };
        let stored = if words[0] == "lsc" { message.stored } else { call.ty.width()? };
        let Some((atomic, sources)) = operation(name) else { return Ok(None) };
        self.atomic_message(atomic, sources, &Message { stored, ..message }, values).map(Some)
    }

    /// The last of `values` is the result for the elements that are not active.
    fn atomic_message(
        &mut self,
        atomic: AtomicOp,
        sources: &[Source],
        message: &Message,
        values: Call<'_, 'a>,
    ) -> Result<Values> {
        let (width, count) = (message.stored, usize::from(message.addresses.count));
        let argument = |this: &mut Self, operand: Option<&Operand<'a>>| match operand {
            Some(operand) if operand.ty.scalars == count as u64 => {
                Ok(this.unpack(operand.clone())?.parts)
            }
            _ => values.malformed(),
        };
        let unit = self.f.constant(width, 1);
        let operands = sources.iter().map(|source| match *source {
            Source::Argument(position) => argument(self, values.arguments.get(position)),
            Source::One => Ok(Values::from_elem(unit, count)),
        });
        let operands = operands.collect::<Result<Vec<_>>>()?;
        let old = argument(self, values.arguments.last())?;
        if let AtomicOp::Update(func) = atomic
            && self.f.definition(func, width, &[unit, unit]).is_none()
        {
            return invalid("the type is wrong for the atomic operation");
        }
        let (addresses, mask) = (self.elements(message.addresses), self.elements(message.mask));
        let [scope, relaxed] = self.f.ordering(Scope::Device, Semantics::RELAXED);
        let op = Op::Atomic(atomic);
        let element = |(position, (&address, &is_active)): (usize, (_, _))| {
            self.when(is_active, old[position], |this| {
                let mut args = one(address);
                args.extend(operands.iter().map(|it| this.f.resize(it[position], width)));
                args.extend([scope, relaxed, relaxed].into_iter().take(op.ordering_operands()));
                let found = this.f.access(op, width, &args);
                Ok(this.f.resize(found, this.f[old[position]].width))
            })
        };
        addresses.iter().zip(&mask).enumerate().map(element).collect()
    }
}
