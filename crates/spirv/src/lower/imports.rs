//! Which imports a kernel needs.
//!
//! Compilers leave declarations that nothing calls, and functions that no kernel calls. So an
//! import matters only if calls, addresses and initialisers lead to it.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;
use spirv::{Decoration, Op};
use zemock_ir::ops::Std;

use super::builtins::is_provided;
use super::group::is_collective;
use super::predicated;
use crate::scope::{Scope, Symbol};
use crate::words::{Id, Instruction};

#[derive(Default)]
pub struct Missing {
    /// The imports that are reached, and that the scope does not define.
    pub names: BTreeSet<String>,
    /// The words that were read to find them.
    pub cost: usize,
}

/// Walks all that `roots` refer to, and collects the imports that are left unresolved.
pub fn missing<'a>(scope: &'a Scope, roots: impl IntoIterator<Item = Symbol<'a>>) -> Missing {
    let mut missing = Missing::default();
    let mut declared = scope.0.iter().flat_map(|unit| &unit.imports);
    if declared.all(|name| scope.find(name).is_some()) {
        return missing;
    }
    let (mut work, mut seen) = (Vec::from_iter(roots), FxHashSet::default());
    while let Some(symbol) = work.pop() {
        let Symbol { unit, id } = symbol;
        if !seen.insert(symbol.key()) || unit.module.is_decorated(id, Decoration::BuiltIn) {
            continue;
        }
        match scope.resolve(symbol) {
            Err(_) => {
                missing.names.insert(symbol.name());
            }
            Ok(definition) if definition.key() != symbol.key() => work.push(definition),
            Ok(_) => {
                for instruction in instructions(symbol) {
                    missing.cost += instruction.word_count();
                    references(symbol, instruction, &mut |id| work.push(Symbol { unit, id }));
                }
            }
        }
    }
    missing
}

/// The body of a function, or the definition of a constant or variable.
fn instructions(Symbol { unit, id }: Symbol<'_>) -> impl Iterator<Item = Instruction<'_>> {
    let (module, function) = (&unit.module, unit.module.functions.get(&id));
    let blocks = function.into_iter().flat_map(|function| function.blocks.values());
    let definition = module.definition(id).ok().filter(|_| function.is_none());
    blocks.flat_map(|block| module.instructions(block.clone())).chain(definition)
}

/// Gives the functions, variables and constants that an instruction of `user` names.
fn references(user: Symbol, instruction: Instruction, each: &mut impl FnMut(Id)) {
    let module = &user.unit.module;
    let (op, operands) = match (instruction.op(), instruction.word(2)) {
        (Some(Op::SpecConstantOp), Ok(inner)) => (Op::from_u32(inner), instruction.rest(3)),
        (op, _) if has_no_result(op) => (op, instruction.operands),
        (op, _) => (op, instruction.rest(2)),
    };
    let values = match (op, operands) {
        (Some(Op::FunctionCall), &[id, ref arguments @ ..]) => {
            if !is_provided(Symbol { id, ..user }) {
                each(id);
            }
            arguments
        }
        (Some(Op::ConstantFunctionPointerINTEL), &[function]) => return each(function),
        (Some(Op::ExtInst), &[set, number, ref arguments @ ..]) => {
            use Std::*;
            match Std::from_u32(number) {
                // Debug information names what the code may never use.
                _ if module.instruction_sets.get(&set).is_none_or(|set| set != "OpenCL.std") => &[],
                Some(vloadn | vload_halfn | vloada_halfn) => first(arguments, 2),
                Some(vstore_half_r | vstore_halfn_r | vstorea_halfn_r) => first(arguments, 3),
                _ => arguments,
            }
        }
        (Some(op), _) => without_literals(op, operands),
        (None, _) if instruction.opcode == predicated::LOAD => first(operands, 1),
        (None, _) if instruction.opcode == predicated::STORE => first(instruction.operands, 1),
        (None, _) => &[],
    };
    let is_value = |id: &Id| module.definition(*id).is_ok() && !module.functions.contains_key(id);
    values.iter().copied().filter(is_value).for_each(each);
}

/// Among the instructions that can take an address.
fn has_no_result(op: Option<Op>) -> bool {
    use Op::*;
    matches!(
        op,
        Some(Store | CopyMemory | CopyMemorySized | AtomicStore | AtomicFlagClear | ReturnValue)
            | Some(BranchConditional | Switch | SubgroupBlockWriteINTEL)
    )
}

/// The operands that can hold an address, since a literal may have the number of any id.
fn without_literals(op: Op, operands: &[u32]) -> &[Id] {
    use Op::*;
    let after = |count| operands.get(count..).unwrap_or_default();
    match op {
        Constant | SpecConstant | ConstantSampler | Line | LoopMerge | LoopControlINTEL => &[],
        Load | CompositeExtract | GenericCastToPtrExplicit | BranchConditional | Switch => {
            first(operands, 1)
        }
        Store | CopyMemory | CompositeInsert | VectorShuffle => first(operands, 2),
        ImageRead | ImageSampleExplicitLod | ImageWrite => &[],
        CopyMemorySized => first(operands, 3),
        Variable | UntypedVariableKHR => after(1),
        UntypedGroupAsyncCopyKHR => first(operands, 3),
        GroupNonUniformBallotBitCount => &[],
        _ if is_collective(op) => after(2),
        _ => operands,
    }
}

fn first(operands: &[u32], count: usize) -> &[u32] {
    &operands[..count.min(operands.len())]
}
