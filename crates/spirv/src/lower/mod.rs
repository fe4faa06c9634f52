//! Lowering: from the instructions of a SPIR-V kernel to a function of the IR.
//!
//! It is a single walk. Calls are inlined, and vectors, arrays and structs are split into scalars,
//! as the instructions are read. Each child module handles one family of instructions. An
//! instruction with a result goes to each family in turn, in `Lowering::evaluate`, and one without
//! a result goes through `Lowering::instruction`.

mod any_width;
mod arithmetic;
mod assembly;
mod atomic;
mod barrier;
mod bfloat;
mod builtins;
mod composite;
mod constant;
mod convert;
mod esimd;
mod flow;
mod footprint;
mod group;
mod image;
pub mod imports;
mod integer;
mod intrinsics;
mod layout;
mod matrix;
mod memory;
mod needs;
mod opencl;
mod opencl_c;
mod predicated;
mod simd_width;
mod work_item;

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use spirv::Op;

pub use constant::Initialiser;
pub use footprint::Footprint;
pub(crate) use footprint::prints;
use matrix::MatrixState;
pub use matrix::may_use_matrices;
pub use needs::Needs;
pub use simd_width::implied_sub_group_sizes;

use crate::error::{Result, invalid, unsupported};
use crate::matrix_units::MatrixUnits;
use crate::module::Module;
use crate::scope::{Scope, Symbol, Unit};
use crate::types::{Kind, Type};
use crate::words::{Id, Instruction};

use zemock_ir::ops::Width;
use zemock_ir::{
    self as ir, Block, Function, Input, Local, Parameter, Signature, Terminator, Value, Values,
};

/// A SPIR-V value.
#[derive(Clone)]
struct Operand<'a> {
    ty: &'a Type,
    /// As many, and as wide, as the type's scalars. Only in what [`Lowering::held`] gives may a
    /// long vector of explicit SIMD be one packed value instead.
    parts: Values,
}

/// One inlined call.
struct Frame<'a> {
    unit: &'a Unit,
    values: FxHashMap<Id, Operand<'a>>,
}

/// An instruction that has a result.
#[derive(Clone, Copy)]
struct Expression<'a> {
    op: Op,
    ty: &'a Type,
    id: Id,
    /// The operands after the type and the id.
    args: Instruction<'a>,
}

/// The state of lowering one kernel.
struct Lowering<'a> {
    f: Function,
    scope: &'a Scope,
    frame: Frame<'a>,
    /// The functions being inlined, or the constants being evaluated.
    active: Vec<(u32, Id)>,
    /// Constants and module-level variables. Their code is in the entry block.
    constants: FxHashMap<(u32, Id), Operand<'a>>,
    /// The names of source files, by the ids of their strings.
    files: FxHashMap<(u32, Id), Arc<str>>,
    /// The functions that a pointer may lead to, once a call has asked.
    callable: Option<Rc<[Symbol<'a>]>>,
    /// How many parameters the kernel has.
    parameter_count: usize,
    simd: esimd::State,
    matrix: MatrixState<'a>,
    shadows: matrix::Shadows,
}

/// Lowers the entry point of a kernel, with all that it calls. Matrix instructions add the size of
/// its sub-groups to the signature.
pub fn kernel(
    scope: &Scope,
    entry: Symbol,
    signature: &mut Signature,
    units: &MatrixUnits,
) -> Result<Function> {
    let lower = |shadows| lower_kernel(scope, entry, signature, units, shadows);
    let mut lowering = lower(matrix::Shadows::default())?;
    if let Some(shadows) = lowering.shadows.enlarged() {
        lowering = lower(shadows)?;
    }
    signature.required_sub_group_size = lowering.matrix.sub_group_size;
    Ok(lowering.f)
}

fn lower_kernel<'a>(
    scope: &'a Scope,
    entry: Symbol<'a>,
    signature: &Signature,
    units: &'a MatrixUnits,
    shadows: matrix::Shadows,
) -> Result<Lowering<'a>> {
    let mut lowering = Lowering { shadows, ..Lowering::new(scope, entry.unit) };
    lowering.matrix =
        MatrixState { units: Some(units), sub_group_size: signature.required_sub_group_size };
    lowering.parameter_count = signature.parameters.len();
    let body = lowering.f.block();
    lowering.f.terminate(Terminator::Jump(body.into()));
    lowering.f.current = body;
    let modes = entry.unit.module.modes.get(&entry.id);
    lowering.reserve_local(modes.map_or(0, |modes| modes.local_memory.into()));
    let declared = &entry.unit.module.functions[&entry.id].parameters;
    let arguments = declared.iter().zip(&signature.parameters).enumerate();
    let arguments =
        arguments.map(|(index, (&[ty, id], &kind))| lowering.argument(index, ty, id, kind));
    let arguments = arguments.collect::<Result<_>>()?;
    lowering.inline(entry, arguments, false)?;
    lowering.trap_if_matrix_was_lost();
    lowering.f.terminate(Terminator::Return);
    Ok(lowering)
}

impl<'a> Lowering<'a> {
    fn new(scope: &'a Scope, unit: &'a Unit) -> Self {
        let (values, active, constants, files, callable) = Default::default();
        Self {
            f: Function::default(),
            scope,
            frame: Frame { unit, values },
            active,
            constants,
            files,
            callable,
            parameter_count: 0,
            simd: esimd::State::default(),
            matrix: MatrixState::default(),
            shadows: matrix::Shadows::default(),
        }
    }

    fn module(&self) -> &'a Module {
        &self.frame.unit.module
    }

    /// The scalars of a kernel argument. A struct by value is a private copy, which promotion
    /// removes.
    fn argument(&mut self, index: usize, ty: Id, id: Id, kind: Parameter) -> Result<Values> {
        let input = |offset| ir::Op::Input(Input::Argument { index: index as u32, offset });
        match kind {
            Parameter::Local => Ok(one(self.local(Local::Argument { index }))),
            Parameter::Image(_) => Ok(one(self.f.constant(Width::W64, index as u64 + 1))),
            Parameter::Value { size } if self.is_by_value(id) => {
                let copy = self.f.private(size.into());
                for (offset, width) in memory::pieces(size.into()) {
                    let piece = self.f.leaf(input(offset as u32), width);
                    let address = self.f.offset(copy, offset);
                    self.f.store_aligned(address, piece);
                }
                Ok(one(copy))
            }
            _ => self.read(self.module().ty(ty)?, |f, offset, width| {
                f.leaf(input(offset as u32), width)
            }),
        }
    }

    /// Makes each scalar of a value from its width.
    fn build(
        &mut self,
        ty: &Type,
        mut scalar: impl FnMut(&mut Function, Width) -> Value,
    ) -> Result<Values> {
        self.f.charge(ty.cost()? as usize)?;
        Ok(ty.widths()?.into_iter().map(|width| scalar(&mut self.f, width)).collect())
    }

    fn zero(&mut self, ty: &Type) -> Result<Values> {
        let mut parts = self.build(ty, |f, width| f.constant(width, 0))?;
        self.zero_matrices(ty, &mut parts)?;
        Ok(parts)
    }

    /// An optimiser leaves this of a variable that was never written, so numbers get the same bits.
    fn undefined(&mut self, ty: &Type) -> Result<Values> {
        let pattern = u64::from_ne_bytes([zemock_ir::UNWRITTEN; 8]);
        match (&ty.element().kind, &ty.kind) {
            // Compilers compute with the spare elements of a vector, so no checker is to follow those.
            (
                Kind::Int { bits: 8 | 16 | 32 | 64 } | Kind::Float(_) | Kind::BFloat,
                Kind::Vector(..),
            ) => self.build(ty, |f, width| f.constant(width, pattern)),
            (Kind::Int { bits: 8 | 16 | 32 | 64 } | Kind::Float(_) | Kind::BFloat, _) => {
                self.build(ty, Function::unwritten)
            }
            _ => self.zero(ty),
        }
    }

    /// Pairs scalars with their type, after checking that they fit it.
    fn typed(&mut self, ty: &'a Type, parts: Values) -> Result<Operand<'a>> {
        if self.is_packed_as(ty, &parts) && !self.f.ill_typed {
            return Ok(Operand { ty, parts });
        }
        self.f.charge(8 * ty.cost()? as usize)?;
        if self.f.ill_typed || !parts.iter().map(|&part| self.f[part].width).eq(ty.widths()?) {
            return invalid("the types of operands and result do not match");
        }
        Ok(Operand { ty, parts })
    }

    fn define(&mut self, id: Id, ty: &'a Type, parts: Values) -> Result<()> {
        let operand = self.typed(ty, parts)?;
        self.frame.values.insert(id, operand);
        Ok(())
    }

    /// The value of an id: a result in the current call, or else a constant or variable of the
    /// module.
    fn operand(&mut self, id: Id) -> Result<Operand<'a>> {
        let operand = self.held(id)?;
        self.unpack(operand)
    }

    /// The same, but a vector that is packed stays so.
    fn held(&mut self, id: Id) -> Result<Operand<'a>> {
        let operand = match self.frame.values.get(&id) {
            Some(operand) => operand.clone(),
            None => self.constant(Symbol { unit: self.frame.unit, id })?,
        };
        self.f.charge(operand.parts.len())?;
        Ok(operand)
    }

    fn parts(&mut self, id: Id) -> Result<Values> {
        Ok(self.operand(id)?.parts)
    }

    fn scalar(&mut self, id: Id) -> Result<Value> {
        match self.parts(id)?[..] {
            [value] => Ok(value),
            _ => invalid(format!("%{id} is not a scalar")),
        }
    }

    /// An unsigned integer operand, at a given width.
    fn sized(&mut self, id: Id, width: Width) -> Result<Value> {
        let value = self.scalar(id)?;
        Ok(self.f.resize(value, width))
    }

    /// An operand that must be a constant.
    fn constant_operand(&mut self, id: Id) -> Result<u64> {
        let value = self.scalar(id)?;
        self.f.as_constant(value).map_or_else(|| invalid(format!("%{id} is not a constant")), Ok)
    }

    /// Applies `each` to the components of vectors. A scalar among them is repeated.
    fn zip<const N: usize>(
        &mut self,
        ids: [Id; N],
        mut each: impl FnMut(&mut Function, [Value; N]) -> Value,
    ) -> Result<Values> {
        let operands = ids.iter().map(|&id| self.parts(id)).collect::<Result<Vec<_>>>()?;
        let count = operands.iter().map(Values::len).max().unwrap_or(0);
        if operands.iter().any(|parts| parts.len() != count && parts.len() != 1) {
            return invalid("vectors differ in length");
        }
        let component = |i: usize| std::array::from_fn(|n| operands[n][i % operands[n].len()]);
        Ok((0..count).map(|i| each(&mut self.f, component(i))).collect())
    }

    /// Runs `body` with new code going to the entry block, where it dominates everything.
    fn in_entry<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        let current = std::mem::replace(&mut self.f.current, Block::ENTRY);
        let result = body(self);
        self.f.current = current;
        result
    }

    /// Any instruction but a call or the end of a block.
    #[inline(never)]
    fn instruction(&mut self, op: Op, instruction: Instruction<'a>) -> Result<()> {
        match op {
            Op::Nop
            | Op::NoLine
            | Op::Phi
            | Op::LoopMerge
            | Op::SelectionMerge
            | Op::LoopControlINTEL
            | Op::LifetimeStart
            | Op::LifetimeStop
            | Op::RestoreMemoryINTEL
            | Op::AssumeTrueKHR
            | Op::SubgroupBlockPrefetchINTEL
            | Op::UntypedPrefetchKHR
            | Op::AliasDomainDeclINTEL
            | Op::AliasScopeDeclINTEL
            | Op::AliasScopeListDeclINTEL => {}
            Op::Line => self.set_line(instruction.word(0)?, instruction.word(1)?),
            Op::ExtInst if !self.is_opencl(instruction)? => self.debug_line(instruction),
            Op::AsmCallINTEL => self.inline_assembly(instruction)?,
            Op::MaskedScatterINTEL => self.masked_scatter(instruction)?,
            Op::ImageWrite => self.write_image(instruction)?,
            _ if self.memory_statement(op, instruction)? => {}
            _ if self.atomic_statement(op, instruction)? => {}
            _ if self.barrier_statement(op, instruction)? => {}
            _ if self.group_statement(op, instruction)? => {}
            _ if self.matrix_statement(op, instruction)? => {}
            _ => {
                let expression = self.expression(op, instruction)?;
                let parts = match self.simd_expression(expression)? {
                    Some(parts) => parts,
                    None => self.evaluate(expression)?,
                };
                self.define(expression.id, expression.ty, parts)?;
            }
        }
        self.check_operand_types()
    }

    /// An instruction that the `spirv` crate has no name for.
    fn unlisted(&mut self, instruction: Instruction<'a>) -> Result<()> {
        match instruction.opcode {
            predicated::LOAD => self.predicated_load(instruction),
            predicated::STORE => self.predicated_store(instruction),
            _ if self.unlisted_matrix_instruction(instruction)? => self.check_operand_types(),
            _ => unsupported(instruction.to_string()),
        }
    }

    fn check_operand_types(&self) -> Result<()> {
        if self.f.ill_typed { invalid("the types of operands do not match") } else { Ok(()) }
    }

    fn expression(&self, op: Op, instruction: Instruction<'a>) -> Result<Expression<'a>> {
        let head = instruction.words().and_then(|[ty, id]| Ok((self.module().ty(ty)?, id)));
        // What has no result is a statement that we do not know.
        let (ty, id) = head.or_else(|_| unsupported(instruction.to_string()))?;
        Ok(Expression {
            op,
            ty,
            id,
            args: Instruction { operands: instruction.rest(2), ..instruction },
        })
    }

    /// The scalars of an instruction's result, from the first family that knows it.
    fn evaluate(&mut self, e: Expression<'a>) -> Result<Values> {
        let families = [
            Self::matrix,
            Self::bfloat,
            Self::any_width,
            Self::arithmetic,
            Self::memory,
            Self::atomic,
            Self::convert,
            Self::composite,
            Self::opencl,
            Self::group,
            Self::image,
            Self::clock,
        ];
        for family in families {
            if let Some(parts) = family(self, e)? {
                return Ok(parts);
            }
        }
        unsupported(e.args.to_string())
    }

    /// Whether an extended instruction is OpenCL's, rather than debug information.
    fn is_opencl(&self, instruction: Instruction) -> Result<bool> {
        match self.module().instruction_sets.get(&instruction.word(2)?).map(String::as_str) {
            Some("OpenCL.std") => Ok(true),
            Some("OpenCL.DebugInfo.100" | "SPIRV.debug" | "DebugInfo") => Ok(false),
            Some(set) if set.starts_with("NonSemantic.") => Ok(false),
            Some(set) => unsupported(format!("the instruction set {set}")),
            None => invalid("OpExtInst names no instruction set"),
        }
    }

    fn debug_line(&mut self, instruction: Instruction) {
        const DEBUG_LINE: u32 = spirv::NonsemanticShaderDebuginfo100Op::DebugLine as u32;
        let module = self.module();
        if let Ok([_, _, _, DEBUG_LINE, source, line]) = instruction.words()
            && let Some(&line) = module.scalars.get(&line)
        {
            // DPC++ gives the file's name where the specification has a DebugSource.
            let through_source = module.definition(source).and_then(|source| source.word(4));
            let file = through_source.ok().filter(|_| module.name(source).is_none());
            self.set_line(file.unwrap_or(source), line as u32);
        }
    }

    fn set_line(&mut self, file: Id, line: u32) {
        let unit = self.frame.unit;
        let name = self.files.entry(Symbol { unit, id: file }.key());
        let name = name.or_insert_with(|| unit.module.name(file).unwrap_or_default().into());
        if line != 0 {
            self.f.line = self.f.add_line(name.clone(), line);
        }
    }
}

/// The scalars of a value that has just one.
fn one(value: Value) -> Values {
    [value].into_iter().collect()
}
