//! A SPIR-V program and its compiled kernels. This is where the front end meets the executor, neither
//! of which knows the other.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use zemock_exec::{Address, CompileOptions, CompiledKernel, Kernel, Region, Signature, Tiering};
use zemock_spirv::{BuildError, GlobalMemory, KernelError, Source, Target};

use crate::services::Options;

/// A program with more kernels than this compiles each at its first launch. Some clients create all
/// the kernels of a module, and launch few. One with fewer loses little by compiling a kernel when it
/// is created, where an error is easier to place.
const FEW_KERNELS: usize = 16;

pub struct Program {
    pub spirv: zemock_spirv::Program,
    /// Those that have been asked for, by name.
    kernels: Mutex<HashMap<String, Arc<dyn Kernel>>>,
}

impl Program {
    pub fn new(sources: &[Source], target: &Target) -> Result<Self, BuildError> {
        Ok(Self { spirv: zemock_spirv::Program::new(sources, target)?, kernels: Mutex::default() })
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
    pub fn kernel(&self, name: &str, options: &Options) -> Result<Arc<dyn Kernel>, KernelError> {
        if let Some(kernel) = self.kernels.lock().get(name) {
            return Ok(kernel.clone());
        }
        let (signature, function) = self.spirv.lower(name)?;
        let options = CompileOptions {
            tiering: if options.interpret_only { Tiering::Interpreter } else { Tiering::Adaptive },
            dump: options.dumps.as_ref().and_then(|dumps| dumps.for_kernel(name)),
        };
        let kernel = CompiledKernel::new(signature, function, options).map_err(BuildError::from)?;
        Ok(self.kernels.lock().entry(name.to_owned()).or_insert(Arc::new(kernel)).clone())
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
