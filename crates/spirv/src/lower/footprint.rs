//! The memory that a kernel declares, and whether it prints, found without lowering it.

use spirv::{Op, StorageClass};
use zemock_ir::ops::Std;

use super::imports::walk;
use crate::scope::{Reference, Scope, Symbol};
use crate::words::Instruction;

/// The bytes of the variables in all that a kernel can reach. Lowering may find some of that code
/// dead, and optimisation keeps most private variables in registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Footprint {
    /// For each work-group.
    pub local: u64,
    /// For each work-item.
    pub private: u64,
}

impl Footprint {
    pub(crate) fn of(scope: &Scope, kernel: Symbol) -> Self {
        let (direct, calls_indirectly) = Self::reached_from(scope, vec![kernel]);
        if !calls_indirectly {
            return direct;
        }
        Self::reached_from(scope, [vec![kernel], scope.callable()].concat()).0
    }

    /// Also tells whether any function on the way calls through a pointer.
    fn reached_from<'a>(scope: &'a Scope, roots: Vec<Symbol<'a>>) -> (Self, bool) {
        let follow = if scope.local_memory() > 0 { Reference::Address } else { Reference::Call };
        let (mut total, mut calls_indirectly) = (Self::default(), false);
        walk(scope, roots, follow, |Symbol { unit, id }| {
            let module = &unit.module;
            // What is malformed counts for nothing here, and lowering refuses it.
            let size = |variable| module.stored_type(variable).map_or(0, |ty| ty.size);
            if let Some(function) = module.functions.get(&id) {
                calls_indirectly |= function.calls_indirectly;
                let reserved = module.modes.get(&id).map_or(0, |modes| modes.local_memory);
                total.local = total.local.saturating_add(reserved.into());
                let positions = function.variables.iter();
                let variables = positions.flat_map(|&at| Instruction::at(&module.words, at));
                total.private = variables.map(size).fold(total.private, u64::saturating_add);
            } else if let Ok(definition) = module.definition(id)
                && matches!(definition.op(), Some(Op::Variable | Op::UntypedVariableKHR))
                && definition.word(2) == Ok(StorageClass::Workgroup as u32)
            {
                total.local = total.local.saturating_add(size(definition));
            }
        });
        (total, calls_indirectly)
    }
}

/// Whether `printf` is in any function that a kernel calls by name.
pub(crate) fn prints(scope: &Scope, kernel: Symbol) -> bool {
    let is_printf =
        |it: Instruction| it.op() == Some(Op::ExtInst) && it.word(3) == Ok(Std::printf as u32);
    let mut prints = false;
    walk(scope, [kernel], Reference::Call, |Symbol { unit, id }| {
        let body = unit.module.functions.get(&id).map_or(0..0, |function| function.body.clone());
        prints |= unit.module.instructions(body).any(is_printf);
    });
    prints
}
