//! Modules, and the choice of what runs under a kernel's name.

pub mod native;
pub mod opencl_c;

mod kernel;
mod program;
pub mod retain;
mod target;
mod zebin;

use std::borrow::Cow;
use std::ffi::CString;
use std::sync::Arc;

use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use zemock_exec::{Address, builtin};
use zemock_spirv::{BuildError, KernelError, Source};

pub(crate) use kernel::Runnable;
pub use kernel::{Body, Kernel, LaunchSettings};
pub use native::Input;
use program::Program;
use zebin::{Fit, Precompiled};
pub use zemock_spirv::Bytes;

use crate::context::Context;
use crate::device::Device;
use crate::error::{Error, Result};
use crate::memory::{self, Placement, Published, Request};
use crate::observer::{ModuleInfo, Owner, Release};

/// The whole "native binary" of the builtin module.
const BUILTIN: &[u8] = b"zemock:builtin";

pub struct BuildLog(pub String);

pub struct Module {
    pub device: Arc<Device>,
    pub(crate) info: Arc<ModuleInfo>,
    context: Arc<Context>,
    code: Code,
    /// Set if it was compiled ahead of time.
    fit: Option<Fit>,
    names: OnceCell<Vec<CString>>,
}

enum Code {
    Builtin,
    Spirv {
        program: Box<Program>,
        inputs: Vec<Input>,
        /// Its variables, and those of the modules linked to it.
        globals: Mutex<Vec<Arc<Published>>>,
    },
}

impl Module {
    pub fn from_native(
        context: &Arc<Context>,
        device: &Arc<Device>,
        binary: &[u8],
    ) -> Result<Self> {
        // C makes it easy to count the terminator.
        if binary.strip_suffix(b"\0").unwrap_or(binary) == BUILTIN {
            return Self::new(context, device, || Ok(Code::Builtin));
        }
        if let Some(inputs) = native::decode(binary)? {
            return Self::from_spirv(context, device, inputs);
        }
        let (input, fit) = zebin::open(binary, device)?;
        Ok(Self { fit: Some(fit), ..Self::from_spirv(context, device, vec![input])? })
    }

    pub fn from_spirv(
        context: &Arc<Context>,
        device: &Arc<Device>,
        inputs: Vec<Input>,
    ) -> Result<Self> {
        Self::new(context, device, || {
            let program = Box::new(parse(&inputs, device)?);
            let globals = allocate_globals(&program, context, device)?;
            Ok(Code::Spirv { program, inputs, globals: Vec::from_iter(globals).into() })
        })
    }

    fn new(
        context: &Arc<Context>,
        device: &Arc<Device>,
        build: impl FnOnce() -> Result<Code>,
    ) -> Result<Self> {
        context.ensure_usable(device)?;
        let runs_kernels = device.properties.maxTotalGroupSize > 0;
        ensure!(runs_kernels, UnsupportedFeature, "{} runs no kernels", device.properties.name);
        let (code, info) = (build()?, Arc::<ModuleInfo>::default());
        context.services.observer().into_iter().for_each(|it| it.module_created(&info));
        Ok(Self {
            device: device.clone(),
            info,
            context: context.clone(),
            code,
            fit: None,
            names: OnceCell::new(),
        })
    }

    /// The application is done with it. Its kernels still run.
    pub fn release(&self) {
        self.context.services.release(Release::Module(&self.info));
    }

    /// The size of each specialization constant, which C does not pass with its value.
    pub fn constant_sizes(spirv: &Bytes) -> Result<std::collections::HashMap<u32, usize>> {
        Ok(zemock_spirv::constant_sizes(spirv)?)
    }

    pub fn native_binary(&self) -> Cow<'_, [u8]> {
        match (self.precompiled(), &self.code) {
            (Some(Precompiled { binary, .. }), _) => binary[..].into(),
            (None, Code::Builtin) => BUILTIN.into(),
            (None, Code::Spirv { inputs, .. }) => native::encode(inputs).into(),
        }
    }

    /// What the log of a successful build says.
    pub fn warning(&self) -> Option<&str> {
        let Some(Fit::Recompiled { warning }) = &self.fit else { return None };
        warning.as_deref()
    }

    /// The sub-group size of a kernel that requires none: its compiler's choice if that is known,
    /// and otherwise the widest.
    fn sub_group_size(&self, kernel: &str) -> u32 {
        let offered = &self.device.properties.subGroupSizes;
        let chosen = self.precompiled().and_then(|it| it.simd_size(kernel));
        chosen
            .filter(|size| offered.contains(size))
            .or(offered.iter().max())
            .map_or(1, |size| *size)
    }

    fn precompiled(&self) -> Option<&Precompiled> {
        if let Some(Fit::Exact(precompiled)) = &self.fit { Some(precompiled) } else { None }
    }

    /// Terminated, and valid as long as the module is.
    pub fn kernel_names(&self) -> &[CString] {
        self.names.get_or_init(|| {
            let names = self.program().map_or_else(
                || builtin::names().collect(),
                |program| program.spirv.kernel_names().to_vec(),
            );
            names.into_iter().filter_map(|name| CString::new(name).ok()).collect()
        })
    }

    pub fn has_imports(&self) -> bool {
        self.program().is_some_and(|program| !program.spirv.imports().is_empty())
    }

    pub fn global(&self, name: &str) -> Result<(Address, u64)> {
        let found = self.program().and_then(|program| program.spirv.global(name));
        // The SYCL runtime asks every module for variables that only some have.
        found.ok_or_else(|| {
            error!(InvalidGlobalName, "the module has no variable named {name}").quietly()
        })
    }

    pub fn function_pointer(&self, name: &str) -> Result<Address> {
        let found = self.program().and_then(|program| program.spirv.function_pointer(name));
        found.ok_or_else(|| {
            error!(InvalidFunctionName, "the module has no function named {name}").quietly()
        })
    }

    pub fn link(modules: &[Arc<Self>]) -> Result<()> {
        let programs: Vec<_> = modules.iter().filter_map(|module| module.program()).collect();
        Program::link(&programs).map_err(|why| error!(LinkFailure, "{why}"))?;
        // A module's kernels may now use the variables of one that is destroyed before it.
        let lists = || {
            modules.iter().filter_map(|module| match &module.code {
                Code::Builtin => None,
                Code::Spirv { globals, .. } => Some(globals),
            })
        };
        let mut all: Vec<_> = lists().flat_map(|list| list.lock().clone()).collect();
        all.sort_by_key(|globals| globals.id);
        all.dedup_by_key(|globals| globals.id);
        lists().for_each(|list| list.lock().clone_from(&all));
        Ok(())
    }

    fn program(&self) -> Option<&Program> {
        match &self.code {
            Code::Builtin => None,
            Code::Spirv { program, .. } => Some(program),
        }
    }

    /// A registered function comes first, then the topology's rules, then the module's own code.
    fn body(&self, name: &str) -> Result<Body> {
        let host_kernels = &self.context.services.host_kernels;
        let Some(program) = self.program() else {
            let own = builtin::kernel(name);
            let registered =
                host_kernels.find(name, own.as_ref().map(|kernel| kernel.signature()))?;
            let body = registered.map(Body::Host).or(own.map(Body::Engine));
            return body.ok_or_else(|| {
                error!(InvalidKernelName, "there is no builtin or registered kernel named {name}")
            });
        };
        let signature = program.spirv.signature(name).map_err(|why| refused(name, why))?;
        if let Some(registered) = host_kernels.find(name, Some(&signature))? {
            return Ok(Body::Host(registered));
        }
        let kernel = match self.device.card.node().topology.kernel_rule(name) {
            Some(rule) => {
                builtin::substitute(&rule.run, rule.duration, &signature).map_err(|why| {
                    error!(BuildFailure, "the [[kernel]] rule for {:?}: {why}", rule.pattern)
                })
            }
            None if program.may_defer(&signature).map_err(|why| refused(name, why))? => {
                return Ok(Body::Deferred { declared: signature, compiled: OnceCell::new() });
            }
            None => self.compile(name),
        };
        kernel.map(Body::Engine)
    }

    fn compile(&self, name: &str) -> Result<Arc<dyn zemock_exec::Kernel>> {
        let program = self.program().ok_or_else(|| error!(Internal, "{name} has no SPIR-V"))?;
        program.kernel(name, &self.context.services.options).map_err(|why| refused(name, why))
    }
}

fn parse(inputs: &[Input], device: &Device) -> Result<Program> {
    let sources: Vec<_> = inputs
        .iter()
        .map(|input| Source { bytes: &input.spirv, constants: &input.constants })
        .collect();
    Ok(Program::new(&sources, &target::target(device))?)
}

/// Program-scope variables are device memory, which copies can reach too.
fn allocate_globals(
    program: &Program,
    context: &Context,
    device: &Arc<Device>,
) -> Result<Option<Arc<Published>>> {
    let Some(block) = program.spirv.globals() else { return Ok(None) };
    let fits = block.size <= memory::MAX_SIZE && block.align <= memory::MAX_ALIGNMENT;
    ensure!(fits, BuildFailure, "the module's variables are too large: {} bytes", block.size);
    let placement = Placement::Device(device.clone());
    let request = Request { alignment: block.align, ..Request::unlimited(block.size, placement) };
    let allocation = context.create_allocation(request, Owner::Module)?;
    program.bind_globals(allocation.region())?;
    Ok(Some(Arc::new(context.publish(allocation))))
}

impl From<BuildError> for Error {
    fn from(why: BuildError) -> Self {
        error!(BuildFailure, "{why}")
    }
}

fn refused(name: &str, why: KernelError) -> Error {
    match why {
        KernelError::UnknownName(_) => error!(InvalidKernelName, "{why}"),
        KernelError::Unresolved(_) => error!(Unlinked, "kernel {name}: {why}"),
        KernelError::LocalMemory { .. } => error!(OutOfDeviceMemory, "kernel {name}: {why}"),
        KernelError::Build(_) => error!(BuildFailure, "kernel {name}: {why}"),
    }
}
