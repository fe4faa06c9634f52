//! Which imports a kernel needs.
//!
//! Compilers leave declarations that nothing calls, and functions that no kernel calls. So an
//! import matters only if calls, addresses and initialisers lead to it.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;
use spirv::Op;
use zemock_ir::ops::Std;

use super::builtins::is_provided;
use super::group::is_collective;
use super::predicated;
use crate::module::{Function, Module};
use crate::scope::{Reference, Scope, Symbol, Unit};
use crate::words::{Id, Instruction};

#[derive(Default)]
pub struct Missing {
    /// The imports that are reached, and that the scope does not define.
    pub names: BTreeSet<String>,
    /// The steps that it took to find them.
    pub cost: usize,
}

/// Collects the imports that `roots` lead to, and that are left unresolved.
pub fn missing<'a>(scope: &'a Scope, roots: impl IntoIterator<Item = Symbol<'a>>) -> Missing {
    let used = scope.0.iter().flat_map(|unit| unit.used_imports.get_or_init(|| used_imports(unit)));
    let unresolved = used.filter(|(name, _)| scope.find(name).is_none());
    let Some(mut follow) = unresolved.map(|&(_, reference)| reference).max() else {
        return Missing::default();
    };
    if scope.0.iter().any(|unit| !unit.module.address_taken.is_empty()) {
        follow = Reference::Address;
    }
    walk(scope, roots, follow, |_| {})
}

/// The imports of a unit that any kernel could need.
fn used_imports(unit: &Unit) -> Vec<(String, Reference)> {
    let module = &unit.module;
    let called: FxHashSet<_> = module.functions.values().flat_map(|it| &it.callees).collect();
    let taken: FxHashSet<_> = module.address_taken.iter().collect();
    let used = |&id: &Id| {
        let symbol = Symbol { unit, id };
        if taken.contains(&id) || !module.functions.contains_key(&id) {
            return Some((symbol.name(), Reference::Address));
        }
        (called.contains(&id) && !is_provided(symbol)).then(|| (symbol.name(), Reference::Call))
    };
    unit.imports.iter().filter_map(used).collect()
}

/// Visits each definition that `roots` lead to, once. Following only calls reads no function's body.
pub fn walk<'a>(
    scope: &'a Scope,
    roots: impl IntoIterator<Item = Symbol<'a>>,
    follow: Reference,
    mut visit: impl FnMut(Symbol<'a>),
) -> Missing {
    let (mut missing, mut seen) = (Missing::default(), FxHashSet::default());
    let mut work = Vec::from_iter(roots.into_iter().map(|root| (root, Reference::Address)));
    while let Some((symbol, reference)) = work.pop() {
        missing.cost += 8;
        if seen.contains(&symbol.key()) || reference == Reference::Call && is_provided(symbol) {
            continue;
        }
        seen.insert(symbol.key());
        match scope.resolve(symbol) {
            Err(_) => _ = missing.names.insert(symbol.name()),
            Ok(definition) if definition.key() != symbol.key() => {
                work.push((definition, Reference::Address));
            }
            Ok(Symbol { unit, id }) => {
                visit(symbol);
                let (module, function) = (&unit.module, unit.module.functions.get(&id));
                let callees = function.into_iter().flat_map(|function| &function.callees);
                work.extend(callees.map(|&id| (Symbol { unit, id }, Reference::Call)));
                let mut push = |id| work.push((Symbol { unit, id }, Reference::Address));
                match (follow, function, module.definition(id)) {
                    (Reference::Call, ..) | (.., Err(_)) => {}
                    (_, Some(function), _) => {
                        addresses(module, function).iter().copied().for_each(push);
                    }
                    (_, None, Ok(definition)) => references(module, definition, &mut push),
                }
            }
        }
    }
    missing
}

fn addresses<'a>(module: &Module, function: &'a Function) -> &'a [Id] {
    function.addresses.get_or_init(|| {
        let all = module.addresses();
        let mut used = Vec::new();
        for instruction in module.instructions(function.body.clone()) {
            if instruction.operands.iter().any(|id| all.contains(id)) {
                references(module, instruction, &mut |id| used.push(id));
            }
        }
        used.sort_unstable();
        used.dedup();
        used
    })
}

/// Gives the variables, constants and addresses of functions that an instruction names.
fn references(module: &Module, instruction: Instruction, each: &mut impl FnMut(Id)) {
    let (op, operands) = match (instruction.op(), instruction.word(2)) {
        (Some(Op::SpecConstantOp), Ok(inner)) => (Op::from_u32(inner), instruction.rest(3)),
        (op, _) if has_no_result(op) => (op, instruction.operands),
        (op, _) => (op, instruction.rest(2)),
    };
    let values = match (op, operands) {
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
    values.iter().copied().filter(|id| module.addresses().contains(id)).for_each(each);
}

/// Among the instructions that can take an address.
fn has_no_result(op: Option<Op>) -> bool {
    use Op::*;
    matches!(
        op,
        Some(Store | CopyMemory | CopyMemorySized | AtomicStore | AtomicFlagClear | ReturnValue)
            | Some(
                BranchConditional | Switch | SubgroupBlockWriteINTEL | CooperativeMatrixStoreKHR
            )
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
        CooperativeMatrixLoadKHR | CooperativeMatrixStoreKHR => first(operands, 1),
        CooperativeMatrixMulAddKHR | SubgroupMatrixMultiplyAccumulateINTEL => &[],
        _ if is_collective(op) => after(2),
        _ => operands,
    }
}

fn first(operands: &[u32], count: usize) -> &[u32] {
    &operands[..count.min(operands.len())]
}
