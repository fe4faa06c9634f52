//! A program: the modules that an application built together, with their kernels, variables and
//! symbols.

mod declarations;
mod demands;
mod symbols;

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use spirv::{Decoration, StorageClass};
use zemock_ir::ops::Width;
use zemock_ir::{Address, Function, Parameter, Signature};

pub use declarations::Declarations;
pub use symbols::{Exports, Symbols, may_be_builtin};

use crate::error::{BuildError, KernelError, Result, check_limit, invalid};
use crate::globals::{GlobalMemory, GlobalsLayout};
use crate::lower::{self, Footprint, imports};
use crate::matrix_units::MatrixUnits;
use crate::module::{FloatUse, Module};
use crate::scope::{Scope, Symbol, Unit};
use crate::types::Kind;
use crate::words::Id;

const MAX_ARGUMENT_BYTES: u64 = 1 << 16;

/// A module as the application gives it.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    /// The program shares these for as long as it lives.
    pub bytes: &'a Bytes,
    /// Values of specialization constants, by `SpecId`. Ids that the module lacks are ignored.
    pub constants: &'a [(u32, Vec<u8>)],
}

/// The device that a program is built for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub fp16: bool,
    pub sub_group_sizes: Vec<u32>,
    /// Bytes per work-group.
    pub local_memory: u32,
    /// Work-items per work-group.
    pub group_size: u32,
    pub matrix: MatrixUnits,
}

/// The bytes in each of a module's specialization constants, by `SpecId`.
pub fn constant_sizes(bytes: &Bytes) -> Result<HashMap<u32, usize>> {
    Ok(Module::parse_declarations(bytes)?.constant_sizes.into_iter().collect())
}

/// One or more modules, linked.
pub struct Program {
    target: Target,
    own: Scope,
    block: GlobalsLayout,
    names: Vec<String>,
    entry_points: FxHashMap<String, (usize, Id)>,
    state: Mutex<State>,
}

struct State {
    /// The program's own units, then those linked to it.
    scope: Scope,
    /// Variables, by unit and index, whose initialisers are yet to be written.
    pending: Vec<(usize, usize)>,
}

impl Program {
    pub fn new(sources: &[Source], target: &Target) -> Result<Self> {
        let (mut own, mut block) = (Scope::default(), GlobalsLayout::EMPTY);
        let (mut names, mut entry_points, mut pending) = (vec![], FxHashMap::default(), vec![]);
        for (unit, source) in sources.iter().enumerate() {
            let module = Module::parse(source.bytes, source.constants)?;
            check_target(&module, target)?;
            for (name, id) in &module.entry_points {
                if !module.functions.contains_key(id) {
                    return invalid(format!("the entry point {name} is not a function"));
                }
                entry_points.entry(name.clone()).or_insert_with(|| {
                    names.push(name.clone());
                    (unit, *id)
                });
            }
            let offsets = block.extend(&module)?;
            let variables = module.variables.iter().enumerate();
            let defined = variables.filter(|(_, variable)| offsets.contains_key(&variable.id));
            pending.extend(defined.map(|(index, _)| (unit, index)));
            own.0.push(Arc::new(Unit::new(module, offsets)));
        }
        let state = Mutex::new(State { scope: own.clone(), pending });
        Ok(Self { target: target.clone(), own, block, names, entry_points, state })
    }

    pub fn kernel_names(&self) -> &[String] {
        &self.names
    }

    /// What a kernel declares. Its needs for local and private memory are known only once it is
    /// compiled, and are zero here.
    pub fn signature(&self, name: &str) -> std::result::Result<Signature, KernelError> {
        let Symbol { unit, id } = self.entry_point(name)?;
        let module = &unit.module;
        let (mut parameters, mut bytes) = (Vec::new(), 0);
        for &[ty, id] in &module.functions[&id].parameters {
            let size = argument_size(module, [ty, id])?;
            let (ty, by_value) =
                (module.ty(ty)?, module.is_decorated(id, Decoration::FuncParamAttr));
            bytes += size;
            check_limit("the size of the kernel's arguments", bytes, MAX_ARGUMENT_BYTES)?;
            parameters.push(match ty.kind {
                Kind::Pointer { class: Some(StorageClass::Workgroup), .. } => Parameter::Local,
                Kind::Pointer { .. } if !by_value => Parameter::Pointer,
                Kind::Image(kind) => Parameter::Image(kind),
                Kind::Sampler => Parameter::Sampler,
                _ => Parameter::Value { size: size as u32 },
            });
        }
        let modes = module.modes.get(&id).copied().unwrap_or_default();
        Ok(Signature {
            name: name.to_owned(),
            parameters,
            required_group_size: modes.group_size,
            group_size_hint: modes.group_size_hint,
            required_sub_group_size: self.sub_group_size(name, modes.sub_group_size)?,
            ..Signature::default()
        })
    }

    /// The size that a kernel states, or that its calls of `invoke_simd` imply.
    fn sub_group_size(
        &self,
        name: &str,
        stated: Option<u32>,
    ) -> std::result::Result<Option<u32>, KernelError> {
        let implied = lower::implied_sub_group_sizes(&self.scope(), self.entry_point(name)?);
        let Some(mut sizes) = implied else { return Ok(stated) };
        sizes.extend(stated);
        match Vec::from_iter(sizes)[..] {
            // Intel's compiler gives the smallest to a kernel with a call that it cannot inline.
            [] => Ok(self.target.sub_group_sizes.iter().copied().min()),
            [size] if self.target.sub_group_sizes.contains(&size) => Ok(Some(size)),
            ref sizes => {
                let what = format!(
                    "sub-groups of {sizes:?}, which one kernel and its calls of invoke_simd need"
                );
                Err(BuildError::Target(what).into())
            }
        }
    }

    /// Translates a kernel to the IR. The result is not optimised yet, and is not kept.
    pub fn lower(&self, name: &str) -> std::result::Result<(Signature, Function), KernelError> {
        let (scope, mut signature) = (self.scope(), self.signature(name)?);
        let entry = self.checked_entry_point(&scope, &signature)?;
        let function = lower::kernel(&scope, entry, &mut signature, &self.target.matrix)?;
        let (size, limit) = (function.local_memory(), self.target.local_memory);
        if size > limit.into() {
            return Err(KernelError::LocalMemory { size, limit });
        }
        Ok((signature, function))
    }

    /// Makes the checks of [`Program::lower`] that need no lowering. Returns whether the kernel is
    /// sure to fit in local memory too, and to keep its size of sub-groups, so that only its
    /// instructions are left to refuse it for.
    pub fn check(&self, signature: &Signature) -> std::result::Result<bool, KernelError> {
        let (scope, limit) = (self.scope(), u64::from(self.target.local_memory));
        let entry = self.checked_entry_point(&scope, signature)?;
        if signature.required_sub_group_size.is_none() && lower::may_use_matrices(&scope) {
            return Ok(false);
        }
        Ok(scope.local_memory() <= limit || Footprint::of(&scope, entry).local <= limit)
    }

    /// The memory that a kernel declares, if there is one of this name.
    pub fn footprint(&self, name: &str) -> Option<Footprint> {
        Some(Footprint::of(&self.scope(), self.entry_point(name).ok()?))
    }

    /// Whether a kernel calls `printf`.
    pub fn prints(&self, name: &str) -> bool {
        self.entry_point(name).is_ok_and(|entry| lower::prints(&self.scope(), entry))
    }

    fn scope(&self) -> Scope {
        self.state.lock().scope.clone()
    }

    fn checked_entry_point(
        &self,
        scope: &Scope,
        signature: &Signature,
    ) -> std::result::Result<Symbol<'_>, KernelError> {
        let size = signature.required_group_size.unwrap_or([1; 3]);
        let items = size.iter().fold(1, |items: u64, &size| items.saturating_mul(size.into()));
        check_limit("the kernel's required group size", items, self.target.group_size.into())?;
        let entry = self.entry_point(&signature.name)?;
        require_imports(scope, [entry])?;
        Ok(entry)
    }

    fn entry_point(&self, name: &str) -> std::result::Result<Symbol<'_>, KernelError> {
        match self.entry_points.get(name) {
            Some(&(unit, id)) => Ok(Symbol { unit: &self.own.0[unit], id }),
            None => Err(KernelError::UnknownName(name.to_owned())),
        }
    }

    /// The device memory that the program's variables need, if it has any.
    pub fn globals(&self) -> Option<GlobalsLayout> {
        (self.block.size > 0).then_some(self.block)
    }

    /// Takes zeroed memory that fits [`Program::globals`], and writes the initialisers. Call it
    /// once, before asking for kernels. Launches must be able to reach the same memory.
    pub fn bind_globals(&self, memory: Arc<dyn GlobalMemory>) -> Result<()> {
        for unit in &self.own.0 {
            unit.memory.get_or_init(|| memory.clone());
        }
        self.initialise()
    }

    /// Writes what initialisers it can. Those that hold the address of an import wait for it.
    fn initialise(&self) -> Result<()> {
        let state = &mut *self.state.lock();
        let mut writer = lower::Initialiser::new(&state.scope);
        for (unit, index) in std::mem::take(&mut state.pending) {
            let owner = &state.scope.0[unit];
            match writer.write(owner, owner.module.variables[index]) {
                Err(BuildError::Unresolved(_)) => state.pending.push((unit, index)),
                other => other?,
            }
        }
        Ok(())
    }

    /// The address and size of a variable, by its linkage name or the name it gives the host.
    pub fn global(&self, name: &str) -> Option<(Address, u64)> {
        let by_host_name =
            || self.variables().find(|v| v.unit.module.host_name(v.id).as_deref() == Some(name));
        let by_name = || self.variables().find(|variable| variable.name() == name);
        let symbol = self.own.find(name).or_else(by_host_name).or_else(by_name)?;
        let Symbol { unit, id } = self.own.resolve(symbol).ok()?;
        let address = unit.memory.get()?.address().0.wrapping_add(*unit.offsets.get(&id)?);
        Some((Address(address), unit.module.variable_type(id).ok()?.size))
    }

    fn variables(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.own.0.iter().flat_map(|unit| unit.offsets.keys().map(move |&id| Symbol { unit, id }))
    }

    /// A value that kernels can call through.
    pub fn function_pointer(&self, name: &str) -> Option<Address> {
        let symbol = self.own.find(name).or_else(|| self.entry_point(name).ok())?;
        let is_function = symbol.unit.module.functions.contains_key(&symbol.id);
        is_function.then(|| Address(symbol.function_address()))
    }

    /// The symbols that the program's kernels need from others, sorted. A program without kernels
    /// is a library, and needs what its exports do.
    pub fn imports(&self) -> Vec<String> {
        self.imports_with(Exports { functions: self.names.is_empty(), variables: false })
    }

    fn kernels(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.entry_points.values().map(|&(unit, id)| Symbol { unit: &self.own.0[unit], id })
    }

    /// The symbols that the program offers to others, sorted.
    pub fn exports(&self) -> Vec<String> {
        sorted(self.own.0.iter().flat_map(|unit| unit.exports.keys()))
    }

    /// Lets each program use the functions and variables of the others. If a kernel would be
    /// left with an unresolved import, nothing changes.
    ///
    /// Kernels that were lowered before should be lowered again, since a call through a pointer may
    /// now have more functions to choose from.
    pub fn link(programs: &[&Program]) -> Result<()> {
        let mut all = Scope::default();
        for program in programs {
            all.include(&program.state.lock().scope);
        }
        require_imports(&all, programs.iter().flat_map(|program| program.kernels()))?;
        for program in programs {
            program.state.lock().scope.include(&all);
            program.initialise()?;
        }
        Ok(())
    }
}

/// The bytes of a kernel's parameter, which is given by its type and its id.
fn argument_size(module: &Module, [ty, id]: [Id; 2]) -> Result<u64> {
    let (ty, by_value) = (module.ty(ty)?, module.is_decorated(id, Decoration::FuncParamAttr));
    Ok(if by_value { module.pointee(ty)?.size } else { ty.size })
}

fn require_imports<'a>(
    scope: &'a Scope,
    kernels: impl IntoIterator<Item = Symbol<'a>>,
) -> Result<()> {
    let names = Vec::from_iter(imports::missing(scope, kernels).names);
    if names.is_empty() { Ok(()) } else { Err(BuildError::Unresolved(names)) }
}

fn sorted<'a>(names: impl Iterator<Item = &'a String>) -> Vec<String> {
    names.collect::<std::collections::BTreeSet<_>>().into_iter().cloned().collect()
}

fn check_target(module: &Module, target: &Target) -> Result<()> {
    let lacks = |what: String| Err(BuildError::Target(what));
    let halves = if target.fp16 { Default::default() } else { module.float_types(Width::W16) };
    if module.functions.values().any(|it| module.float_use(it, &halves) != FloatUse::None) {
        return lacks("the type half (fp16)".into());
    }
    for (name, id) in &module.entry_points {
        if let Some(size) = module.modes.get(id).and_then(|modes| modes.sub_group_size)
            && !target.sub_group_sizes.contains(&size)
            // A card takes a size of 1 from its vector compiler alone.
            && !(size == 1 && module.is_vector_compute)
        {
            return lacks(format!("the sub-group size {size}, which kernel {name} requires"));
        }
    }
    Ok(())
}
