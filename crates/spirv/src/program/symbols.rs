//! The symbols that are left of a program once Intel's compiler has dropped what nothing uses.
//!
//! Only those can be looked up by the host, or linked to later.

use std::collections::BTreeSet;

use spirv::Decoration;

use super::Program;
use crate::lower::imports::{missing, walk};
use crate::opencl_c::plain_name;
use crate::scope::{Reference, Symbol};

/// Which exported symbols a build keeps even if no kernel uses them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Exports {
    pub functions: bool,
    pub variables: bool,
}

/// By name. Kernels are not among them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Symbols {
    pub functions: BTreeSet<String>,
    pub variables: BTreeSet<String>,
}

impl Program {
    /// This reads the body of every function that is kept.
    pub fn symbols(&self, exports: Exports) -> Symbols {
        let mut symbols = Symbols::default();
        walk(&self.own, self.roots(exports), Reference::Address, |symbol| {
            if symbol.unit.offsets.contains_key(&symbol.id) {
                symbols.variables.insert(symbol.name());
                symbols.variables.extend(symbol.unit.module.host_name(symbol.id));
            }
        });
        symbols.functions.extend(self.addressable_functions(exports).map(Symbol::name));
        symbols
    }

    /// The symbols that what is kept needs from others, sorted.
    pub fn imports_with(&self, exports: Exports) -> Vec<String> {
        missing(&self.own, self.roots(exports)).names.into_iter().collect()
    }

    /// What is kept for its own sake.
    pub(super) fn roots(&self, exports: Exports) -> impl Iterator<Item = Symbol<'_>> {
        let variables = self.variables().filter(move |Symbol { unit, id }| {
            unit.module.is_decorated(*id, Decoration::HostAccessINTEL)
                || exports.variables && unit.module.is_decorated(*id, Decoration::LinkageAttributes)
        });
        self.kernels().chain(self.addressable_functions(exports)).chain(variables)
    }

    /// All other functions are inlined, or are local to the kernels that call them.
    fn addressable_functions(&self, exports: Exports) -> impl Iterator<Item = Symbol<'_>> {
        self.own.0.iter().flat_map(move |unit| {
            let module = &unit.module;
            let taken = BTreeSet::from_iter(&module.address_taken);
            let is_kept = move |&(name, id): &(&String, &_)| {
                let is_indirect =
                    || module.is_decorated(*id, Decoration::ReferencedIndirectlyINTEL);
                (exports.functions || taken.contains(id) || is_indirect())
                    && module.functions.contains_key(id)
                    && !self.entry_points.contains_key(name)
            };
            unit.exports.iter().filter(is_kept).map(move |(_, &id)| Symbol { unit, id })
        })
    }
}

/// Whether an import that zemock does not provide may be one that Intel's compiler does. It has
/// thousands, under reserved names and in the chapters of OpenCL C that zemock leaves out.
pub fn may_be_builtin(symbol: &str) -> bool {
    const PREFIXES: [&str; 5] = ["__", "llvm.", "intel_", "sub_group_", "work_group_"];
    const CHAPTERS: [&str; 6] = ["image", "pipe", "queue", "event", "ndrange", "get_kernel_"];
    let name = plain_name(symbol);
    PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || name != symbol && CHAPTERS.iter().any(|word| name.contains(word))
}
