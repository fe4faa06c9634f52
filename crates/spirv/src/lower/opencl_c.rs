//! Calls to the builtins of OpenCL C. [`crate::opencl_c`] has found the instruction for each, and
//! here it gets its operands and is lowered like any other.

use spirv::Scope;
use zemock_ir::ops::{Func, Width};
use zemock_ir::{self as ir, AtomicOp, Function, Semantics, Terminator, Value, Values};

use super::arithmetic::negate;
use super::work_item::query;
use super::{Expression, Lowering, Operand, one};
use crate::error::{Result, invalid, unsupported};
use crate::implicit_types::Implicit;
use crate::opencl_c::{Builtin, Input, Order, Output, Template};
use crate::types::Type;
use crate::words::{Id, Instruction};

/// By the values of `memory_scope`.
const SCOPES: [Scope; 5] =
    [Scope::Invocation, Scope::Workgroup, Scope::Device, Scope::CrossDevice, Scope::Subgroup];

/// By the values of `memory_order`. The second is C's `consume`.
const ORDERS: [Semantics; 6] = [
    Semantics::empty(),
    Semantics::ACQUIRE,
    Semantics::ACQUIRE,
    Semantics::RELEASE,
    Semantics::ACQUIRE_RELEASE,
    Semantics::SEQUENTIALLY_CONSISTENT,
];

/// What `CLK_LOCAL_MEM_FENCE`, `CLK_GLOBAL_MEM_FENCE` and `CLK_IMAGE_MEM_FENCE` order.
const FENCE_FLAGS: [(u64, Semantics); 3] = [
    (1, Semantics::WORKGROUP_MEMORY),
    (2, Semantics::CROSS_WORKGROUP_MEMORY),
    (4, Semantics::IMAGE_MEMORY),
];

impl<'a> Lowering<'a> {
    pub(super) fn opencl_c(
        &mut self,
        builtin: &'a Builtin,
        ty: &'a Type,
        arguments: &[Operand<'a>],
    ) -> Result<Values> {
        // As in any call, the ids of the callee's values are its own.
        let caller = std::mem::take(&mut self.frame.values);
        let result = self.builtin_body(builtin, ty, arguments);
        self.frame.values = caller;
        result
    }

    fn builtin_body(
        &mut self,
        builtin: &'a Builtin,
        ty: &'a Type,
        arguments: &[Operand<'a>],
    ) -> Result<Values> {
        match builtin {
            Builtin::Statement(template) => {
                let instruction = self.instantiate(template, arguments)?;
                self.instruction(template.op, instruction)?;
                Ok(Values::new())
            }
            Builtin::Expression(template, output) => {
                let args = self.instantiate(template, arguments)?;
                self.output(*output, Expression { op: template.op, ty, id: 0, args })
            }
            Builtin::Convert(conversion) => {
                let source = self.input(Input::Argument(0), arguments)?;
                let source = self.widened(source)?;
                if ty.is_bfloat() {
                    return unsupported("a convert function that gives bfloat16");
                }
                self.frame.values.insert(0, source);
                self.convert_number(*conversion, ty, 0)
            }
            Builtin::CompareExchange(ordering) => {
                let has_exchanged = self.compare_exchange(*ordering, arguments)?;
                Ok(one(self.f.resize(has_exchanged, ty.width()?)))
            }
            Builtin::Mask(mask) => {
                let mut words = self.zero(ty)?;
                if let Some(first) = words.first_mut() {
                    let bits = query(&mut self.f, *mask, 0)?;
                    *first = self.f.resize(bits, Width::W32);
                }
                Ok(words)
            }
        }
    }

    /// Defines the ids that a template's instruction uses.
    fn instantiate(
        &mut self,
        template: &'a Template,
        arguments: &[Operand<'a>],
    ) -> Result<Instruction<'a>> {
        for (id, &input) in template.inputs.iter().enumerate() {
            let operand = self.input(input, arguments)?;
            self.frame.values.insert(id as Id, operand);
        }
        Ok(Instruction { opcode: template.op as u32, operands: &template.words })
    }

    fn input(&mut self, input: Input, arguments: &[Operand<'a>]) -> Result<Operand<'a>> {
        let f = &mut self.f;
        let (element, parts) = match input {
            Input::Argument(index) => return argument(arguments, index).cloned(),
            Input::Negated(index) => {
                let parts = one(negate(f, scalar(arguments, index)?));
                return Ok(Operand { parts, ty: argument(arguments, index)?.ty });
            }
            Input::Literal(bits) | Input::Constant(bits) => {
                (Implicit::Int, one(f.constant(Width::W32, bits.into())))
            }
            Input::Scaled(index, bytes) => {
                let count = f.resize(scalar(arguments, index)?, Width::W64);
                (Implicit::Long, one(f.with_constant(Func::Mul, count, bytes)))
            }
            Input::NonZero(index) => {
                (Implicit::Bool, one(f.compare_constant(Func::Ne, scalar(arguments, index)?, 0)))
            }
            Input::TopBits(index) => {
                let parts = argument(arguments, index)?.parts.iter();
                (Implicit::Bool, parts.map(|&it| f.compare_constant(Func::SLt, it, 0)).collect())
            }
            Input::Vector(first) => {
                let parts = arguments.iter().skip(first).flat_map(|it| &it.parts);
                (Implicit::Long, parts.map(|&it| f.resize(it, Width::W64)).collect())
            }
            Input::Scope(index) => {
                let scope = look_up(f, scalar(arguments, index)?, &SCOPES.map(|it| it as u32));
                (Implicit::Int, one(scope))
            }
            Input::Semantics { order, flags } => {
                (Implicit::Int, one(semantics(f, order, flags, arguments)?))
            }
        };
        Ok(Operand { ty: element.with_length(parts.len() as u64)?, parts })
    }

    fn output(&mut self, output: Output, e: Expression<'a>) -> Result<Values> {
        let ty = match output {
            Output::Same => return self.evaluate(e),
            Output::Truth => Implicit::Bool.with_length(e.ty.scalars)?,
            Output::FenceFlags => Implicit::Int.with_length(1)?,
        };
        let (parts, width) = (self.evaluate(Expression { ty, ..e })?, e.ty.width()?);
        let f = &mut self.f;
        let convert = |part| {
            let value = f.resize(part, width);
            match output {
                Output::FenceFlags => {
                    let local = Semantics::WORKGROUP_MEMORY.bits();
                    f.with_constant(Func::UDiv, value, local.into())
                }
                _ if ty.scalars > 1 => f.with_constant(Func::Mul, value, u64::MAX),
                _ => value,
            }
        };
        Ok(parts.into_iter().map(convert).collect())
    }

    /// Compares bits, for floats too, and writes what it found only if that was not expected.
    fn compare_exchange(
        &mut self,
        ordering: [Input; 3],
        arguments: &[Operand<'a>],
    ) -> Result<Value> {
        let [object, expected_at, new] = [0, 1, 2].map(|index| scalar(arguments, index));
        let (object, expected_at, new) = (object?, expected_at?, new?);
        let width = self.f[new].width;
        let expected = self.f.load(expected_at, width, width.into());
        let mut operands = vec![object, new, expected];
        for input in ordering {
            operands.extend(self.input(input, arguments)?.parts);
        }
        let f = &mut self.f;
        let found = f.access(ir::Op::Atomic(AtomicOp::CompareExchange), width, &operands);
        let (has_exchanged, after) = (f.compare(Func::Eq, found, expected), f.block());
        f.branch_if(has_exchanged, after.into());
        f.store_aligned(expected_at, found);
        f.terminate(Terminator::Jump(after.into()));
        f.current = after;
        Ok(has_exchanged)
    }
}

fn argument<'s, 'a>(arguments: &'s [Operand<'a>], index: usize) -> Result<&'s Operand<'a>> {
    arguments.get(index).map_or_else(|| invalid("a call to a builtin has too few arguments"), Ok)
}

fn scalar(arguments: &[Operand], index: usize) -> Result<Value> {
    match argument(arguments, index)?.parts[..] {
        [value] => Ok(value),
        _ => invalid(format!("argument {index} of a builtin is not a scalar")),
    }
}

/// The entry of a table at an index that unoptimised code computes.
fn look_up(f: &mut Function, index: Value, table: &[u32]) -> Value {
    let first = f.constant(Width::W32, table[0].into());
    table.iter().zip(0..).skip(1).fold(first, |other, (&entry, position)| {
        let is_it = f.compare_constant(Func::Eq, index, position);
        let entry = f.constant(Width::W32, entry.into());
        f.select(is_it, entry, other)
    })
}

fn semantics(
    f: &mut Function,
    order: Order,
    flags: Option<usize>,
    arguments: &[Operand],
) -> Result<Value> {
    let mut semantics = match order {
        Order::Fixed(order) => f.constant(Width::W32, order.bits().into()),
        Order::Argument(index) => {
            look_up(f, scalar(arguments, index)?, &ORDERS.map(|it| it.bits()))
        }
    };
    let Some(flags) = flags else {
        let memory = Semantics::WORKGROUP_MEMORY | Semantics::CROSS_WORKGROUP_MEMORY;
        let ordered = f.with_constant(Func::Or, semantics, memory.bits().into());
        let is_relaxed = f.compare_constant(Func::Eq, semantics, 0);
        return Ok(f.select(is_relaxed, semantics, ordered));
    };
    for (flag, memory) in FENCE_FLAGS {
        let bit = f.with_constant(Func::And, scalar(arguments, flags)?, flag);
        let is_set = f.compare_constant(Func::Ne, bit, 0);
        let with_memory = f.with_constant(Func::Or, semantics, memory.bits().into());
        semantics = f.select(is_set, with_memory, semantics);
    }
    Ok(semantics)
}
