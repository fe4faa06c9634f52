//! Constants, module-level variables and their initialisers.

use spirv::{Decoration, Op, StorageClass};
use zemock_ir::Space;
use zemock_ir::ops::Width;
use zemock_ir::{Local, Value, Values};

use super::flow::MAX_NESTING;
use super::integer::Integer;
use super::{Expression, Frame, Lowering, Operand, one};
use crate::error::{Result, check_limit, invalid, unsupported};
use crate::module::Variable;
use crate::scope::{Scope, Symbol, Unit};
use crate::types::Type;
use crate::words::{Id, Instruction, literal};

impl<'a> Lowering<'a> {
    /// The value of a constant or of a module's variable. It is evaluated once, in the entry block.
    pub(super) fn constant(&mut self, symbol: Symbol<'a>) -> Result<Operand<'a>> {
        if let Some(operand) = self.constants.get(&symbol.key()) {
            return Ok(operand.clone());
        }
        self.active.push(symbol.key());
        let frame = Frame { unit: symbol.unit, values: Default::default() };
        let user = std::mem::replace(&mut self.frame, frame);
        let operand =
            check_limit("the nesting of constants", self.active.len() as u64, MAX_NESTING)
                .and_then(|()| self.in_entry(|this| this.evaluate_constant(symbol)));
        self.frame = user;
        self.active.pop();
        self.constants.insert(symbol.key(), operand.clone()?);
        operand
    }

    fn evaluate_constant(&mut self, symbol: Symbol<'a>) -> Result<Operand<'a>> {
        let module = self.module();
        if module.functions.contains_key(&symbol.id) {
            return self.function_operand(symbol);
        }
        let instruction = module.definition(symbol.id)?;
        let e = self.expression(instruction.op().unwrap_or(Op::Nop), instruction)?;
        let parts = match (module.scalars.get(&e.id), e.op) {
            (Some(&bits), _) if e.ty.bits()? <= 64 => {
                let value = self.f.constant(e.ty.width()?, bits);
                Integer::wrapping(&mut self.f, e.ty.bits()?, [value]).limbs
            }
            (_, Op::Constant) => {
                let limb = |index| self.f.constant(Width::W64, literal(e.args.rest(2 * index)));
                let limbs: Values = (0..e.ty.element().scalars as usize).map(limb).collect();
                Integer::wrapping(&mut self.f, e.ty.bits()?, limbs).limbs
            }
            (_, Op::Undef) => self.undefined(e.ty)?,
            (_, Op::ConstantNull) => self.zero(e.ty)?,
            (_, Op::ConstantComposite | Op::SpecConstantComposite) => {
                self.evaluate(Expression { op: Op::CompositeConstruct, ..e })?
            }
            (_, Op::SpecConstantOp) => {
                let args = Instruction { opcode: e.args.word(0)?, operands: e.args.rest(1) };
                match args.op() {
                    Some(op) if is_constant_operation(op) => {
                        self.evaluate(Expression { op, args, ..e })?
                    }
                    _ => return unsupported(format!("{args} in a constant")),
                }
            }
            (_, Op::ConstantSampler) => self.evaluate(e)?,
            (_, Op::Variable | Op::UntypedVariableKHR) => one(self.module_variable(symbol, e)?),
            (_, Op::ConstantFunctionPointerINTEL) => {
                let function = self.scope.resolve(Symbol { id: e.args.word(0)?, ..symbol })?;
                one(self.f.constant(Width::W64, function.function_address()))
            }
            _ => return unsupported(format!("{instruction} as a constant")),
        };
        let parts = self.local_constant(e)?.unwrap_or(parts);
        self.typed(e.ty, parts)
    }

    /// The address of a variable that is declared outside any function.
    fn module_variable(&mut self, symbol: Symbol<'a>, e: Expression<'a>) -> Result<Value> {
        let module = self.module();
        if let Some(builtin) = module.decoration_value(e.id, Decoration::BuiltIn) {
            return self.builtin_variable(builtin, module.variable_type(e.id)?);
        }
        let definition = self.scope.resolve(symbol)?;
        if definition.key() != symbol.key() {
            return match self.constant(definition)?.parts[..] {
                [address] => Ok(address),
                _ => invalid(format!("{} is not a variable", symbol.name())),
            };
        }
        match (StorageClass::from_u32(e.args.word(0)?), symbol.unit.offsets.get(&e.id)) {
            (_, Some(&offset)) => match symbol.unit.memory.get() {
                Some(memory) => {
                    Ok(self.f.constant(Width::W64, memory.address().0.wrapping_add(offset)))
                }
                None => invalid("the program's variables have no memory"),
            },
            (Some(StorageClass::Workgroup), _) => {
                let size = module.variable_type(e.id)?.size;
                let is_null =
                    |id| module.definition(id).is_ok_and(|it| it.op() == Some(Op::ConstantNull));
                let is_zeroed = e.args.rest(1).last().copied().is_some_and(is_null);
                Ok(self.local(if is_zeroed {
                    Local::Zeroed { size }
                } else {
                    Local::Fixed { size }
                }))
            }
            (Some(StorageClass::Function | StorageClass::Private), _) => self.variable(e),
            _ => unsupported(format!("the storage class of variable {}", symbol.name())),
        }
    }

    /// Adds a local variable, and returns its address.
    pub(super) fn local(&mut self, local: Local) -> Value {
        self.f.locals.push(local);
        self.f.constant(Width::W64, Space::Local.address(self.f.locals.len() - 1))
    }
}

/// Conversions, arithmetic, comparisons, composites and addresses, but nothing with an effect.
fn is_constant_operation(op: Op) -> bool {
    let ranges = [
        (Op::AccessChain, Op::CopyObject),
        (Op::ConvertFToU, Op::BitCount),
        (Op::UntypedAccessChainKHR, Op::UntypedInBoundsAccessChainKHR),
        (Op::UntypedPtrAccessChainKHR, Op::UntypedInBoundsPtrAccessChainKHR),
    ];
    ranges.iter().any(|&(first, last)| (first as u32..=last as u32).contains(&(op as u32)))
}

/// Writes the first values of program-scope variables.
pub struct Initialiser<'a> {
    scope: &'a Scope,
    lowering: Option<Lowering<'a>>,
}

impl<'a> Initialiser<'a> {
    pub fn new(scope: &'a Scope) -> Self {
        Self { scope, lowering: None }
    }

    pub fn write(&mut self, unit: &'a Unit, variable: Variable) -> Result<()> {
        let (Some(id), Some(&offset)) = (variable.initialiser, unit.offsets.get(&variable.id))
        else {
            return Ok(());
        };
        let lowering = self.lowering.get_or_insert_with(|| Lowering::new(self.scope, unit));
        let ty = unit.module.variable_type(variable.id)?;
        lowering.initialise(Symbol { unit, id }, ty, offset)
    }
}

impl<'a> Lowering<'a> {
    /// Goes by the type, so that a large table is never held as one value.
    fn initialise(&mut self, value: Symbol<'a>, ty: &'a Type, at: u64) -> Result<()> {
        self.f.charge(4)?;
        let definition = value.unit.module.definition(value.id)?;
        match definition.op() {
            Some(Op::Undef | Op::ConstantNull) => Ok(()),
            Some(Op::ConstantComposite | Op::SpecConstantComposite) if !ty.is_bit_packed() => {
                let members: &[Id] = definition.rest(2);
                members.iter().zip(0..).try_for_each(|(&id, index)| {
                    let (member, offset, _) = ty.member(index)?;
                    self.initialise(Symbol { id, ..value }, member, at + offset)
                })
            }
            _ => {
                let parts: Values = self.constant(value)?.parts;
                let operand = self.typed(ty, parts)?;
                self.write(&operand, |f, offset, piece| {
                    let (at, size) = (at + offset, f[piece].width.bytes());
                    let Some(bits) = f.as_constant(piece) else {
                        return invalid("an initialiser is not constant");
                    };
                    let bytes = &bits.to_le_bytes()[..size as usize];
                    match value.unit.memory.get() {
                        Some(memory) if memory.write(at, bytes) => Ok(()),
                        _ => invalid("a variable has no memory"),
                    }
                })
            }
        }
    }
}
