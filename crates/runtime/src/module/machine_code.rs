//! Modules that have only machine code: those that libraries generate, and those built without SPIR-V.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use zemock_eu::MachineKernel;
use zemock_exec::{Address, Region};
use zemock_spirv::{Bytes, Declarations, Needs};
use zemock_xe::Architecture;
use zemock_xe::zebin::{self, Buffer, Interface, ParameterKind};

use crate::error::{Error, Result};
use crate::services::Options;

pub struct MachineCode {
    /// As the application gave it.
    pub binary: Bytes,
    program: zebin::Program,
    /// Where its variables are.
    base: Address,
    /// Those that have been asked for, by name.
    kernels: Mutex<HashMap<String, Translated>>,
}

#[derive(Clone)]
pub struct Translated {
    pub kernel: Arc<dyn zemock_exec::Kernel>,
    pub interface: Arc<Interface>,
}

impl MachineCode {
    /// `zebin` is the part of the binary that is for the card.
    pub fn new(architecture: Architecture, binary: Bytes, zebin: &Bytes) -> Result<Self> {
        let program = zebin::Program::new(architecture, zebin).map_err(unloadable)?;
        Ok(Self { binary, program, base: Address(0), kernels: Mutex::default() })
    }

    pub fn variable_bytes(&self) -> u64 {
        self.program.variable_bytes()
    }

    /// Gives the variables their memory, and initialises them.
    pub fn bind_variables(&mut self, region: &Region) -> Result<()> {
        self.base = region.start();
        for values in self.program.initial_values(self.base.0) {
            let (offset, bytes) = values.map_err(unloadable)?;
            ensure!(region.write(offset, &bytes), Internal, "a section of variables has no room");
        }
        Ok(())
    }

    pub fn kernel_names(&self) -> Vec<String> {
        self.program.kernel_names().map(str::to_owned).collect()
    }

    pub fn variable(&self, name: &str) -> Option<(Address, u64)> {
        self.program.variable(name).map(|(offset, size)| (Address(self.base.0 + offset), size))
    }

    pub fn function(&self, name: &str) -> Option<Address> {
        self.program.function(name).map(Address)
    }

    /// A kernel with its code relocated.
    pub fn load(&self, name: &str) -> Result<zebin::Kernel> {
        let unknown =
            || error!(InvalidKernelName, "the module has no kernel named {name}").as_on_a_card();
        self.program.kernel(name, self.base.0).ok_or_else(unknown)?.map_err(|why| match why {
            zemock_xe::Error::Unresolved(_) => error!(Unlinked, "kernel {name}: {why}"),
            _ => error!(BuildFailure, "kernel {name}: {why}"),
        })
    }

    /// One that has been translated before.
    pub fn translated(&self, name: &str) -> Option<Translated> {
        self.kernels.lock().get(name).cloned()
    }

    pub fn translate(&self, loaded: &zebin::Kernel, options: &Options) -> Result<Translated> {
        let name = &loaded.interface.name;
        let options = options.for_kernel(name);
        if let Some(dump) = &options.dump {
            for (code, file) in loaded.code.iter().zip(["kernel.asm", "functions.asm"]) {
                dump.write(
                    file,
                    zemock_xe::isa::disassemble(loaded.architecture, &code.bytes).as_bytes(),
                );
            }
        }
        let kernel = MachineKernel::new(loaded, options);
        let kernel = Arc::new(kernel.map_err(|why| error!(BuildFailure, "kernel {name}: {why}"))?);
        let translated = Translated { kernel, interface: Arc::new(loaded.interface.clone()) };
        Ok(self.kernels.lock().entry(name.clone()).or_insert(translated).clone())
    }
}

impl Translated {
    pub fn declarations(&self) -> Declarations {
        let kinds = || self.interface.parameters.iter().map(|parameter| parameter.kind);
        let alignment =
            |kind| if let ParameterKind::Local { alignment } = kind { alignment.into() } else { 1 };
        let last_piece = |kind| {
            if let ParameterKind::Value { last_piece, .. } = kind { last_piece.into() } else { 0 }
        };
        Declarations {
            alignments: kinds().map(alignment).collect(),
            last_pieces: kinds().map(last_piece).collect(),
            vector_hint: self.interface.attributes.vec_type_hint.clone(),
            threads_per_eu: None,
        }
    }

    pub fn needs(&self) -> Needs {
        let barrier = self.interface.environment.barrier_count > 0;
        Needs { barrier, grid_barrier: self.interface.uses(Buffer::Sync), ..Needs::default() }
    }
}

pub fn unloadable(why: zemock_xe::Error) -> Error {
    let error = error!(BuildFailure, "the native binary cannot be loaded: {why}");
    match why {
        zemock_xe::Error::Unsupported(_) | zemock_xe::Error::Unresolved(_) => error,
        _ => error.as_on_a_card(),
    }
}
