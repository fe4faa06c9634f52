//! Modules, and the choice of what runs under a kernel's name.

pub mod native;
pub mod opencl_c;

mod description;
mod flags;
mod group_size;
mod kernel;
mod machine_code;
mod occupancy;
mod program;
mod refusals;
pub mod retain;
mod symbols;
mod target;
mod threads;
mod zebin;

use std::borrow::Cow;
use std::ffi::CString;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use zemock_eu::MachineKernel;
use zemock_exec::{Signature, builtin};
use zemock_os::mapping::PAGE;
use zemock_spirv::{BuildError, KernelError};

pub use flags::check_register_file_size;
pub(crate) use kernel::Runnable;
pub use kernel::{Body, Kernel, LaunchSettings};
use machine_code::MachineCode;
pub use native::Input;
use program::{Compiled, Program};
pub use zebin::is_for_a_card;
use zebin::{Fit, Opened, Precompiled};
pub use zemock_spirv::Bytes;

use crate::context::Context;
use crate::device::Device;
use crate::error::{Error, Result};
use crate::memory::{self, Allocation, Placement, Published, Request};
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
    origin: Origin,
    /// Whether it has been through a dynamic link that succeeded.
    is_linked: AtomicBool,
    names: OnceCell<Vec<CString>>,
}

/// What the application has made a module from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Source,
    Binary,
}

enum Code {
    Builtin,
    Spirv {
        program: Box<Program>,
        inputs: Vec<Input>,
        /// Its variables, and those of the modules linked to it.
        globals: Mutex<Vec<Arc<Published>>>,
    },
    Machine {
        code: Box<MachineCode>,
        variables: Option<Published>,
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
        // An earlier release may have built it, so it is not held to the rules of a build.
        if let Some(inputs) = native::decode(binary)? {
            return Self::load(context, device, inputs);
        }
        let (input, fit) = match zebin::open(binary, device)? {
            Opened::Spirv(input, fit) => (input, fit),
            Opened::MachineCode(code) => return Self::from_machine_code(context, device, code),
        };
        let module = match fit {
            Fit::Exact(_) => Self::load(context, device, vec![input])?,
            Fit::Recompiled { .. } => Self::from_spirv(context, device, vec![input])?,
        };
        Ok(Self { fit: Some(fit), origin: Origin::Binary, ..module })
    }

    pub fn from_spirv(
        context: &Arc<Context>,
        device: &Arc<Device>,
        inputs: Vec<Input>,
    ) -> Result<Self> {
        let module = Self::new(context, device, || {
            let program = Box::new(parse(&inputs, device)?);
            refusals::check_source(&program, device)?;
            let globals = allocate_globals(&program, context, device)?;
            refusals::check_local_memory(&program)?;
            Ok(Code::Spirv { program, inputs, globals })
        })?;
        Ok(Self { origin: Origin::Source, ..module })
    }

    fn from_machine_code(
        context: &Arc<Context>,
        device: &Arc<Device>,
        mut code: Box<MachineCode>,
    ) -> Result<Self> {
        Self::new(context, device, || {
            let mut variables = None;
            if code.variable_bytes() > 0 {
                let allocation = allocate_variables(code.variable_bytes(), PAGE, context, device)?;
                code.bind_variables(&allocation.region())?;
                variables = Some(context.publish(allocation));
            }
            Ok(Code::Machine { code, variables })
        })
    }

    fn load(context: &Arc<Context>, device: &Arc<Device>, inputs: Vec<Input>) -> Result<Self> {
        Self::new(context, device, || {
            let program = Box::new(parse(&inputs, device)?);
            let globals = allocate_globals(&program, context, device)?;
            Ok(Code::Spirv { program, inputs, globals })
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
            origin: Origin::Binary,
            is_linked: false.into(),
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
            (None, Code::Machine { code, .. }) => code.binary[..].into(),
            (None, Code::Spirv { inputs, .. }) => native::encode(inputs).into(),
        }
    }

    /// What the log of a successful build says.
    pub fn warning(&self) -> Option<&str> {
        let Some(Fit::Recompiled { warning }) = &self.fit else { return None };
        warning.as_deref()
    }

    /// A card runs only the code that was loaded onto it. The builtin kernels are on none.
    pub(crate) fn runs_on(&self, device: &Device) -> bool {
        match self.code {
            Code::Builtin => self.device.driver() == device.driver(),
            Code::Spirv { .. } | Code::Machine { .. } => {
                self.device.card.index == device.card.index
            }
        }
    }

    fn precompiled(&self) -> Option<&Precompiled> {
        if let Some(Fit::Exact(precompiled)) = &self.fit { Some(precompiled) } else { None }
    }

    /// Terminated, and valid as long as the module is.
    pub fn kernel_names(&self) -> &[CString] {
        self.names.get_or_init(|| {
            let names = match &self.code {
                Code::Builtin => builtin::names().collect(),
                Code::Spirv { program, .. } => program.spirv.kernel_names().to_vec(),
                Code::Machine { code, .. } => code.kernel_names(),
            };
            names.into_iter().filter_map(|name| CString::new(name).ok()).collect()
        })
    }

    fn program(&self) -> Option<&Program> {
        if let Code::Spirv { program, .. } = &self.code { Some(program) } else { None }
    }

    fn machine_code(&self) -> Option<&MachineCode> {
        if let Code::Machine { code, .. } = &self.code { Some(code) } else { None }
    }

    /// A registered function comes first, then the topology's rules, then the module's own code.
    fn body(&self, name: &str) -> Result<Body> {
        if let Some(code) = self.machine_code() {
            return self.machine_body(code, name);
        }
        let Some(program) = self.program() else {
            let host_kernels = &self.context.services.host_kernels;
            let own = builtin::kernel(name, self.builtin_isa());
            let registered =
                host_kernels.find(name, own.as_ref().map(|kernel| kernel.signature()))?;
            let body = registered.map(Body::Host).or(own.map(Body::Builtin));
            return body.ok_or_else(|| {
                error!(InvalidKernelName, "there is no builtin or registered kernel named {name}")
            });
        };
        self.ensure_linked()?;
        let signature = program.spirv.signature(name).map_err(|why| refused(name, why))?;
        if let Some(body) = self.replacement(name, &signature)? {
            return Ok(body);
        }
        let may_defer = program.may_defer(&signature).map_err(|why| refused(name, why))?;
        let compiled = if may_defer { OnceCell::new() } else { self.compile(name)?.into() };
        Ok(Body::Spirv { declared: signature, compiled })
    }

    fn machine_body(&self, code: &MachineCode, name: &str) -> Result<Body> {
        if let Some(known) = code.translated(name) {
            return Ok(self
                .replacement(name, known.kernel.signature())?
                .unwrap_or(Body::Machine(known)));
        }
        let loaded = code.load(name)?;
        match self.replacement(name, &MachineKernel::signature_of(&loaded.interface))? {
            Some(body) => Ok(body),
            None => code.translate(&loaded, &self.context.services.options).map(Body::Machine),
        }
    }

    /// What runs in place of one of the module's own kernels.
    fn replacement(&self, name: &str, signature: &Signature) -> Result<Option<Body>> {
        if let Some(size) = signature.required_group_size {
            kernel::check_group_size(name, size, self.device.properties.maxTotalGroupSize)?;
        }
        if let Some(registered) = self.context.services.host_kernels.find(name, Some(signature))? {
            return Ok(Some(Body::Host(registered)));
        }
        let Some(rule) = self.device.card.node().topology.kernel_rule(name) else {
            return Ok(None);
        };
        let kernel = builtin::substitute(&rule.run, rule.duration, signature, self.builtin_isa());
        kernel.map(|it| Some(Body::Builtin(it))).map_err(|why| {
            error!(BuildFailure, "the [[kernel]] rule for {:?}: {why}", rule.pattern)
        })
    }

    fn builtin_isa(&self) -> builtin::Isa {
        builtin::Isa::best(self.context.services.options.instruction_limit)
    }

    fn compile(&self, name: &str) -> Result<Compiled> {
        let program = self.program().ok_or_else(|| error!(Internal, "{name} has no SPIR-V"))?;
        program.kernel(name, &self.context.services.options).map_err(|why| refused(name, why))
    }
}

fn parse(inputs: &[Input], device: &Device) -> Result<Program> {
    let program = Program::new(inputs, &target::target(device))?;
    refusals::check_types(&program, device)?;
    Ok(program)
}

fn allocate_globals(
    program: &Program,
    context: &Context,
    device: &Arc<Device>,
) -> Result<Mutex<Vec<Arc<Published>>>> {
    let Some(block) = program.spirv.globals() else { return Ok(Mutex::default()) };
    let allocation = allocate_variables(block.size, block.align, context, device)?;
    program.bind_globals(allocation.region())?;
    Ok(vec![Arc::new(context.publish(allocation))].into())
}

/// Program-scope variables are device memory, which copies can reach too.
fn allocate_variables(
    size: u64,
    alignment: u64,
    context: &Context,
    device: &Arc<Device>,
) -> Result<Arc<Allocation>> {
    let fits = size <= memory::MAX_SIZE && alignment <= memory::MAX_ALIGNMENT;
    ensure!(fits, BuildFailure, "the module's variables are too large: {size} bytes");
    let placement = Placement::Device(device.clone());
    context.create_allocation(
        Request { alignment, ..Request::unlimited(size, placement) },
        Owner::Module,
    )
}

impl From<BuildError> for Error {
    fn from(why: BuildError) -> Self {
        let error = error!(BuildFailure, "{why}");
        match why {
            BuildError::Invalid(_) | BuildError::Target(_) => error.as_on_a_card(),
            BuildError::Unsupported(_) | BuildError::Limit { .. } | BuildError::Unresolved(_) => {
                error
            }
        }
    }
}

fn refused(name: &str, why: KernelError) -> Error {
    match why {
        KernelError::UnknownName(_) => error!(InvalidKernelName, "{why}").as_on_a_card(),
        KernelError::Unresolved(_) => error!(Unlinked, "kernel {name}: {why}"),
        KernelError::LocalMemory { .. } => {
            error!(OutOfDeviceMemory, "kernel {name}: {why}").as_on_a_card()
        }
        KernelError::Build(_) => error!(BuildFailure, "kernel {name}: {why}"),
    }
}
