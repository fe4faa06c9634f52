//! A module's functions and variables, as the host and other modules find them.
//!
//! Intel's compiler drops what no kernel uses, unless a build flag keeps it. zemock has all of it
//! anyway, and hides what a card would not have.

use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use zemock_abi::*;
use zemock_exec::Address;
use zemock_spirv::may_be_builtin;

use super::program::Program;
use super::{Code, Module, Origin};
use crate::error::{Error, ErrorKind, Result};

impl Module {
    /// It stays so after the module is linked.
    pub fn has_imports(&self) -> bool {
        self.program().is_some_and(|program| !program.imports().is_empty())
    }

    /// No kernel can be created while any import of its module is unresolved.
    pub(super) fn ensure_linked(&self) -> Result<()> {
        let imports = self.program().map_or(&[][..], Program::imports);
        let missing =
            Vec::from_iter(imports.iter().map(String::as_str).filter(|it| !may_be_builtin(it)));
        card_rule!(
            missing.is_empty() || self.is_linked.load(Relaxed),
            Unlinked,
            "the module has the unresolved external symbol {}",
            missing.join(", ")
        );
        Ok(())
    }

    pub fn global(&self, name: &str) -> Result<(Address, u64)> {
        if let Some(found) = self.machine_code().and_then(|code| code.variable(name)) {
            return Ok(found);
        }
        let program = self.program();
        let found = program.and_then(|it| it.spirv.global(name));
        if let Some(found) = found
            && program.is_some_and(|it| it.symbols().variables.contains(name))
        {
            return Ok(found);
        }
        let is_function = |it: &Program| {
            it.spirv.function_pointer(name).is_some() && it.symbols().functions.contains(name)
        };
        let blames_the_name = self.origin == Origin::Binary
            || program.is_some_and(|it| it.flags.driver_exports_variables() || is_function(it));
        let error = match found {
            Some(_) => error!(
                InvalidGlobalName,
                "no kernel uses the variable {name}, so it is dropped unless it is exported and the \
                 module is built with -ze-take-global-address"
            ),
            // The SYCL runtime asks every module for variables that only some have.
            None => error!(InvalidGlobalName, "the module has no variable named {name}").quietly(),
        };
        Err(not_found(error, blames_the_name))
    }

    pub fn function_pointer(&self, name: &str) -> Result<Address> {
        if let Some(found) = self.machine_code().and_then(|code| code.function(name)) {
            return Ok(found);
        }
        let program = self.program();
        let found = program.and_then(|it| it.spirv.function_pointer(name));
        if let Some(found) = found
            && program
                .is_some_and(|it| it.has_kernel(name) || it.symbols().functions.contains(name))
        {
            return Ok(found);
        }
        let blames_the_name =
            self.origin == Origin::Binary || program.is_some_and(|it| it.flags.exports().functions);
        let error = match found {
            Some(_) => error!(
                InvalidFunctionName,
                "the function {name} has no address unless the module is built with -library-compilation"
            ),
            None => {
                error!(InvalidFunctionName, "the module has no function named {name}").quietly()
            }
        };
        Err(not_found(error, blames_the_name))
    }

    pub fn link(modules: &[Arc<Self>]) -> Result<()> {
        let programs: Vec<_> = modules.iter().filter_map(|module| module.program()).collect();
        let unlinked = modules.iter().filter(|module| !module.is_linked.load(Relaxed));
        for name in unlinked.filter_map(|module| module.program()).flat_map(Program::imports) {
            if programs.iter().any(|program| program.offers(name)) {
                continue;
            }
            card_rule!(
                !programs.iter().any(|program| program.defines(name)),
                LinkFailure,
                "the module that defines {name} has dropped it: a function needs the build flag \
                 -library-compilation, and a variable -ze-take-global-address"
            );
            card_rule!(may_be_builtin(name), LinkFailure, "unresolved external symbol {name}");
        }
        Program::link(&programs).map_err(|why| error!(LinkFailure, "{why}"))?;
        modules.iter().for_each(|module| module.is_linked.store(true, Relaxed));
        // A module's kernels may now use the variables of one that is destroyed before it.
        let lists = || {
            modules.iter().filter_map(|module| match &module.code {
                Code::Builtin | Code::Machine { .. } => None,
                Code::Spirv { globals, .. } => Some(globals),
            })
        };
        let mut all: Vec<_> = lists().flat_map(|list| list.lock().clone()).collect();
        all.sort_by_key(|globals| globals.id);
        all.dedup_by_key(|globals| globals.id);
        lists().for_each(|list| list.lock().clone_from(&all));
        Ok(())
    }

    /// A line for each symbol that `flags` ask for, in the form that Intel's driver has. Each module
    /// comes with its handle.
    pub fn inspect_linkage(
        modules: &[(ze_module_handle_t, Arc<Self>)],
        flags: ze_linkage_inspection_ext_flags_t,
    ) -> String {
        let programs = || modules.iter().filter_map(|(_, module)| module.program());
        let mut text = String::new();
        for (handle, module) in modules {
            let Some(program) = module.program() else { continue };
            let is_resolved = |name: &&String| {
                module.is_linked.load(Relaxed) || programs().any(|it| it.offers(name))
            };
            let (resolved, unresolved): (Vec<_>, _) =
                program.imports().iter().partition(is_resolved);
            let symbols = program.symbols();
            let exported = symbols.functions.iter().chain(&symbols.variables).collect();
            let sections = [
                (ZE_LINKAGE_INSPECTION_EXT_FLAG_IMPORTS, "Imported", resolved),
                (
                    ZE_LINKAGE_INSPECTION_EXT_FLAG_UNRESOLVABLE_IMPORTS,
                    "Unresolved Imported",
                    unresolved,
                ),
                (ZE_LINKAGE_INSPECTION_EXT_FLAG_EXPORTS, "Exported", exported),
            ];
            for (_, kind, names) in sections.iter().filter(|(flag, ..)| flags & flag != 0) {
                for name in names {
                    let _ = writeln!(text, "Module <{:#x}>:  {kind} Symbol <{name}>", handle.0);
                }
            }
        }
        text
    }
}

/// Intel's driver blames the name only if the build has kept every symbol of its kind.
fn not_found(error: Error, blames_the_name: bool) -> Error {
    let kind = if blames_the_name { error.kind } else { ErrorKind::UnsupportedFeature };
    Error { kind, ..error }.as_on_a_card()
}
