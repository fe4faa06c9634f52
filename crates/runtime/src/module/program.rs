//! A SPIR-V program and its compiled kernels. This is where the front end meets the executor, neither
//! of which knows the other.

use std::collections::HashMap;
use std::sync::Arc;

use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use zemock_exec::{Address, CompiledKernel, Kernel, Region, Signature};
use zemock_spirv::{BuildError, GlobalMemory, KernelError, Needs, Source, Symbols, Target};

use super::Input;
use super::flags::BuildFlags;
use crate::services::Options;

/// A program with more kernels than this compiles each at its first launch. Some clients create all
/// the kernels of a module, and launch few. One with fewer loses little by compiling a kernel when it
/// is created, where an error is easier to place.
const FEW_KERNELS: usize = 16;

pub struct Program {
    pub spirv: zemock_spirv::Program,
    pub flags: BuildFlags,
    imports: OnceCell<Vec<String>>,
    symbols: OnceCell<Symbols>,
    /// Those that have been asked for, by name.
    kernels: Mutex<HashMap<String, Compiled>>,
}

#[derive(Clone)]
pub struct Compiled {
    pub kernel: Arc<dyn Kernel>,
    pub needs: Needs,
}

impl Program {
    pub fn new(inputs: &[Input], target: &Target) -> Result<Self, BuildError> {
        let sources =
            inputs.iter().map(|input| Source { bytes: &input.spirv, constants: &input.constants });
        let spirv = zemock_spirv::Program::new(&Vec::from_iter(sources), target)?;
        let (imports, symbols, kernels) = Default::default();
        Ok(Self { spirv, flags: BuildFlags::of(inputs), imports, symbols, kernels })
    }

    /// What it needs from other modules.
    pub fn imports(&self) -> &[String] {
        self.imports.get_or_init(|| self.spirv.imports_with(self.flags.exports()))
    }

    /// What its build flags keep.
    pub fn symbols(&self) -> &Symbols {
        self.symbols.get_or_init(|| self.spirv.symbols(self.flags.exports()))
    }

    pub fn has_kernel(&self, name: &str) -> bool {
        self.spirv.kernel_names().iter().any(|kernel| kernel == name)
    }

    /// Whether its source has this function or variable.
    pub fn defines(&self, name: &str) -> bool {
        self.spirv.function_pointer(name).or(self.spirv.global(name).map(|it| it.0)).is_some()
    }

    /// Whether other modules can link to this function or variable.
    pub fn offers(&self, name: &str) -> bool {
        let is_kept = |it: &Symbols| it.functions.contains(name) || it.variables.contains(name);
        self.defines(name) && (is_kept(self.symbols()) || self.has_kernel(name))
    }

    /// Gives the program's variables their memory, and initialises them.
    pub fn bind_globals(&self, region: Region) -> Result<(), BuildError> {
        self.spirv.bind_globals(Arc::new(Globals(region)))
    }

    /// Whether compiling a kernel can wait for its first launch. What a card's driver would refuse
    /// when the kernel is created is refused now either way.
    pub fn may_defer(&self, signature: &Signature) -> Result<bool, KernelError> {
        Ok(self.spirv.kernel_names().len() > FEW_KERNELS && self.spirv.check(signature)?)
    }

    /// Compiles a kernel, the first time that it is asked for.
    pub fn kernel(&self, name: &str, options: &Options) -> Result<Compiled, KernelError> {
        if let Some(kernel) = self.kernels.lock().get(name) {
            return Ok(kernel.clone());
        }
        let (signature, function) = self.spirv.lower(name)?;
        let needs = Needs::of(&signature, &function);
        let options = options.for_kernel(name);
        let kernel = CompiledKernel::new(signature, function, options).map_err(BuildError::from)?;
        let compiled = Compiled { kernel: Arc::new(kernel), needs };
        Ok(self.kernels.lock().entry(name.to_owned()).or_insert(compiled).clone())
    }

    pub fn link(programs: &[&Self]) -> Result<(), BuildError> {
        let linked =
            zemock_spirv::Program::link(&Vec::from_iter(programs.iter().map(|it| &it.spirv)));
        // A call through a pointer may now have more functions to choose from.
        for program in programs {
            program.kernels.lock().clear();
        }
        linked
    }
}

struct Globals(Region);

impl GlobalMemory for Globals {
    fn address(&self) -> Address {
        self.0.start()
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> bool {
        self.0.write(offset, bytes)
    }
}
