//! Symbol resolution: the functions and variables that the modules of a program, and of those
//! linked to it, offer one another.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use rustc_hash::{FxHashMap, FxHashSet};
use spirv::{Decoration, LinkageType};
use zemock_ir::address::function_address;

use crate::error::{BuildError, Result};
use crate::globals::GlobalMemory;
use crate::module::Module;
use crate::opencl_c::{Builtin, builtin_named};
use crate::words::Id;

/// A module within a program.
pub struct Unit {
    pub module: Module,
    /// Where each program-scope variable lies in `memory`.
    pub offsets: FxHashMap<Id, u64>,
    pub memory: OnceLock<Arc<dyn GlobalMemory>>,
    pub exports: FxHashMap<String, Id>,
    pub imports: Vec<Id>,
    /// The names of the imports that its code uses and the device does not provide.
    pub used_imports: OnceLock<Vec<(String, Reference)>>,
    /// Whether it has matrix instructions or imports, once someone has looked.
    pub uses_matrices: OnceLock<bool>,
    /// What each import does that is a builtin function of OpenCL C.
    pub builtins: FxHashMap<Id, Builtin>,
    /// The sum of [`Module::local_sizes`].
    local_memory: u64,
    /// Tells its functions from those of every other unit in the process.
    serial: u32,
}

impl Unit {
    pub fn new(module: Module, offsets: FxHashMap<Id, u64>) -> Self {
        static SERIAL: AtomicU32 = AtomicU32::new(0);
        let (mut exports, mut imports) = (FxHashMap::default(), Vec::new());
        let mut builtins = FxHashMap::default();
        let variables = module.variables.iter().map(|variable| variable.id);
        for id in module.functions.keys().copied().chain(variables) {
            match module.linkage(id) {
                _ if module.is_decorated(id, Decoration::BuiltIn) => {}
                Some((name, LinkageType::Import)) => {
                    if module.functions.contains_key(&id) {
                        builtins.extend(builtin_named(&name).map(|builtin| (id, builtin)));
                    }
                    imports.push(id);
                }
                Some((name, _)) => {
                    exports.insert(name, id);
                }
                None => {}
            }
        }
        let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
        let local_memory = module.local_sizes().fold(0, u64::saturating_add);
        let (memory, used_imports, uses_matrices) = Default::default();
        Self {
            module,
            offsets,
            memory,
            exports,
            imports,
            used_imports,
            uses_matrices,
            builtins,
            local_memory,
            serial,
        }
    }
}

/// How code can come to a symbol. Looking for addresses costs more, and includes calls.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reference {
    Call,
    Address,
}

/// A function or a variable.
#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    pub unit: &'a Unit,
    pub id: Id,
}

impl Symbol<'_> {
    /// Identifies the symbol among all in the process.
    pub fn key(self) -> (u32, Id) {
        (self.unit.serial, self.id)
    }

    pub fn function_address(self) -> u64 {
        function_address(self.unit.serial, self.id)
    }

    pub fn name(self) -> String {
        let module = &self.unit.module;
        let linkage = module.linkage(self.id).map(|(name, _)| name);
        linkage.or_else(|| module.name(self.id)).unwrap_or_else(|| format!("%{}", self.id))
    }
}

/// The units in which names are looked up, in order.
#[derive(Clone, Default)]
pub struct Scope(pub Vec<Arc<Unit>>);

impl Scope {
    /// Appends the units of another scope that this one lacks.
    pub fn include(&mut self, other: &Scope) {
        for unit in &other.0 {
            if !self.0.iter().any(|known| Arc::ptr_eq(known, unit)) {
                self.0.push(unit.clone());
            }
        }
    }

    /// The functions that a pointer may lead to: those whose address a module takes, and those
    /// whose address the host can ask for.
    pub fn callable(&self) -> Vec<Symbol<'_>> {
        let mut all = Vec::new();
        for unit in &self.0 {
            let module = &unit.module;
            let kernels: FxHashSet<_> = module.entry_points.iter().map(|entry| &entry.0).collect();
            let exported = unit.exports.iter().filter(|(name, _)| !kernels.contains(name));
            let ids = exported.map(|(_, id)| id).chain(&module.address_taken);
            all.extend(ids.filter_map(|&id| self.resolve(Symbol { unit, id }).ok()));
        }
        all.retain(|Symbol { unit, id }| {
            unit.module.functions.get(id).is_some_and(|function| function.entry.is_some())
        });
        all.sort_by_key(|symbol| symbol.key());
        all.dedup_by_key(|symbol| symbol.key());
        all
    }

    /// The bytes of all variables in local memory, which no kernel can exceed.
    pub fn local_memory(&self) -> u64 {
        self.0.iter().map(|unit| unit.local_memory).fold(0, u64::saturating_add)
    }

    /// The first export of this name.
    pub fn find(&self, name: &str) -> Option<Symbol<'_>> {
        self.0.iter().find_map(|unit| Some(Symbol { unit, id: *unit.exports.get(name)? }))
    }

    /// The definition that `symbol` stands for. Link-once symbols of one name share one.
    pub fn resolve<'a>(&'a self, symbol: Symbol<'a>) -> Result<Symbol<'a>> {
        match symbol.unit.module.linkage(symbol.id) {
            Some((name, LinkageType::Import | LinkageType::LinkOnceODR)) => {
                self.find(&name).ok_or(BuildError::Unresolved(vec![name]))
            }
            _ => Ok(symbol),
        }
    }
}
