//! The size of sub-group that `invoke_simd` implies.
//!
//! The function takes one element from each work-item, so the length of its vectors is that size.
//! It is part of the kernel's signature, and so is found without lowering.

use std::collections::BTreeSet;

use spirv::Op;

use super::esimd::INVOKE_SIMD;
use super::imports::walk;
use crate::scope::{Reference, Scope, Symbol};
use crate::types::Kind;
use crate::words::{Id, Instruction};

/// The sizes that the calls which a kernel reaches need, or none if it reaches no call. There should
/// be one size at most. A call whose arguments and result are all uniform suits any.
pub fn implied_sub_group_sizes(scope: &Scope, kernel: Symbol) -> Option<BTreeSet<u32>> {
    let mut sizes: Option<BTreeSet<u32>> = None;
    if scope.0.iter().any(|unit| unit.module.is_vector_compute) {
        walk(scope, [kernel], Reference::Call, |Symbol { unit, id }| {
            let is_invoke = |&id: &Id| Symbol { unit, id }.name().contains(INVOKE_SIMD);
            let function = unit.module.functions.get(&id);
            let Some(function) = function.filter(|it| it.callees.iter().any(is_invoke)) else {
                return;
            };
            let is_call = |it: &Instruction| {
                it.op() == Some(Op::FunctionCall) && it.operands.get(2).is_some_and(is_invoke)
            };
            let calls = unit.module.instructions(function.body.clone()).filter(is_call);
            let needed = calls.filter_map(|call| simd_size(scope, Symbol { unit, id }, call));
            sizes.get_or_insert_default().extend(needed);
        });
    }
    sizes
}

/// The length of a vector that the helper has where its caller has a scalar.
fn simd_size(scope: &Scope, caller: Symbol, call: Instruction) -> Option<u32> {
    let ([_, _, builtin, helper], module) = (call.words().ok()?, &caller.unit.module);
    let definition = module.definition(helper).ok()?;
    let is_pointer = definition.op() == Some(Op::ConstantFunctionPointerINTEL);
    let id = if is_pointer { definition.word(2).ok()? } else { helper };
    let Symbol { unit, id } = scope.resolve(Symbol { id, ..caller }).ok()?;
    let (builtin, helper) = (module.functions.get(&builtin)?, unit.module.functions.get(&id)?);
    let parameters = builtin.parameters.iter().skip(1).zip(&helper.parameters);
    let mut types = parameters.map(|(a, b)| (a[0], b[0])).chain([(builtin.result, helper.result)]);
    types.find_map(|(each, all)| {
        let each = module.ty(each).ok()?;
        match (&each.kind, &unit.module.ty(all).ok()?.kind) {
            (Kind::Pointer { .. }, _) => None,
            (_, &Kind::Vector(_, count)) if count > 1 && each.scalars == 1 => Some(count as u32),
            _ => None,
        }
    })
}
