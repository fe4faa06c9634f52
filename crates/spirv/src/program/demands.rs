//! What a program asks of a device, for the refusals that Intel's compiler makes of a whole module.
//!
//! These run when a module is created. So each reads the bodies of functions only if the declarations
//! show that the answer may be in them.

use rustc_hash::FxHashMap;
use zemock_ir::ops::Width;

use super::{Exports, Program, argument_size};
use crate::lower::Footprint;
use crate::lower::imports::walk;
use crate::module::FloatUse;
use crate::scope::{Reference, Symbol};

impl Program {
    pub fn declares_images(&self) -> bool {
        self.own.0.iter().any(|unit| unit.module.declares_images)
    }

    /// The kernel with the most bytes of arguments, and how many those are.
    pub fn largest_arguments(&self) -> Option<(&str, u64)> {
        let bytes = |Symbol { unit, id }: Symbol| {
            let parameters = unit.module.functions[&id].parameters.iter();
            parameters.flat_map(|&it| argument_size(&unit.module, it)).fold(0, u64::saturating_add)
        };
        self.named_kernels().map(|(name, kernel)| (name, bytes(kernel))).max_by_key(|it| it.1)
    }

    /// The kernels that can reach more variables in local memory than the device holds. Lowering one
    /// tells whether it uses them.
    pub fn kernels_past_local_memory(&self) -> impl Iterator<Item = &str> {
        let limit = u64::from(self.target.local_memory);
        let suspects = self.may_exceed(limit).then(|| self.named_kernels());
        let is_past =
            move |&(_, kernel): &(_, Symbol)| Footprint::of(&self.own, kernel).local > limit;
        suspects.into_iter().flatten().filter(is_past).map(|(name, _)| name)
    }

    /// The variables of a large program soon add up to the limit, though each belongs to one kernel.
    /// So it is searched only if a few of them do. A kernel that exceeds the limit with more of them
    /// is still refused, when it is created.
    fn may_exceed(&self, limit: u64) -> bool {
        const LARGE_PROGRAM_WORDS: usize = 1 << 18;
        const FEW_VARIABLES: usize = 4;
        if self.own.local_memory() <= limit {
            return false;
        }
        let modules = || self.own.0.iter().map(|unit| &unit.module);
        let mut sizes = Vec::from_iter(modules().flat_map(|module| module.local_sizes()));
        sizes.sort_unstable();
        modules().map(|module| module.words.len()).sum::<usize>() < LARGE_PROGRAM_WORDS
            || sizes.iter().rev().take(FEW_VARIABLES).sum::<u64>() > limit
    }

    /// What the code that a build keeps does with doubles.
    pub fn doubles(&self, exports: Exports) -> FloatUse {
        self.doubles_from(self.roots(exports))
    }

    /// The same for one kernel.
    pub fn doubles_of(&self, kernel: &str) -> FloatUse {
        self.doubles_from(self.entry_point(kernel).into_iter())
    }

    fn doubles_from<'a>(&'a self, roots: impl Iterator<Item = Symbol<'a>>) -> FloatUse {
        let of_unit =
            self.own.0.iter().map(|unit| (&raw const **unit, unit.module.float_types(Width::W64)));
        let (types, mut most) = (FxHashMap::from_iter(of_unit), FloatUse::None);
        if types.values().any(|types| !types.is_empty()) {
            walk(&self.own, roots, Reference::Call, |Symbol { unit, id }| {
                if let Some(function) = unit.module.functions.get(&id) {
                    most = most.max(unit.module.float_use(function, &types[&&raw const *unit]));
                }
            });
        }
        most
    }

    fn named_kernels(&self) -> impl Iterator<Item = (&str, Symbol<'_>)> {
        self.names.iter().filter_map(|name| Some((&**name, self.entry_point(name).ok()?)))
    }
}
