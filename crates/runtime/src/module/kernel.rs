//! A kernel object: a body, and the settings that the next launch will take.

use std::sync::Arc;

use once_cell::sync::OnceCell;
use parking_lot::{Mutex, MutexGuard};
use smallvec::smallvec;
use zemock_abi::*;
use zemock_exec::{Argument, Parameter, Signature};
use zemock_spirv::{Declarations, FloatUse, Footprint, Needs};

use super::machine_code::Translated;
use super::threads::Threads;
use super::{Compiled, Module};
use crate::error::Result;
use crate::host_kernels::HostKernel;

#[derive(Clone)]
pub enum Body {
    Builtin(Arc<dyn zemock_exec::Kernel>),
    /// In a large module, it is compiled when it is first launched.
    Spirv {
        declared: Signature,
        compiled: OnceCell<Compiled>,
    },
    Machine(Translated),
    Host(HostKernel),
}

/// A body that is ready for a launch.
pub(crate) enum Runnable<'a> {
    Engine(&'a Arc<dyn zemock_exec::Kernel>),
    Host(&'a HostKernel),
}

impl Body {
    fn signature(&self) -> &Signature {
        match self {
            Self::Builtin(kernel) | Self::Machine(Translated { kernel, .. }) => kernel.signature(),
            Self::Spirv { declared, compiled } => {
                compiled.get().map_or(declared, |it| it.kernel.signature())
            }
            Self::Host(kernel) => &kernel.signature,
        }
    }
}

pub struct Kernel {
    pub module: Arc<Module>,
    pub name: Arc<str>,
    pub body: Body,
    pub threads: Threads,
    pub(super) declarations: Declarations,
    /// It uses doubles that the device lacks, and a build flag has let its module through.
    pub(crate) is_poisoned: bool,
    settings: Mutex<LaunchSettings>,
}

#[derive(Clone)]
pub struct LaunchSettings {
    /// Shared with the launches that were appended since the last change.
    pub arguments: Arc<[Argument]>,
    pub group_size: [u32; 3],
    pub global_offset: [u64; 3],
    pub indirect_access: ze_kernel_indirect_access_flags_t,
}

impl Kernel {
    pub fn new(module: Arc<Module>, name: &str) -> Result<Self> {
        let (body, program) = (module.body(name)?, module.program());
        let declared = || program.and_then(|it| it.spirv.declarations(name)).unwrap_or_default();
        let (declarations, threads) = match &body {
            Body::Machine(code) => {
                (code.declarations(), Threads::built(code.interface.environment))
            }
            _ => {
                let (declarations, is_spirv) = (declared(), matches!(body, Body::Spirv { .. }));
                let threads =
                    Threads::choose(&module, body.signature(), is_spirv.then_some(&declarations));
                (declarations, threads)
            }
        };
        let is_poisoned = program.filter(|it| it.flags.poisons_doubles()).is_some_and(|it| {
            let allowed = it.flags.doubles(&module.device);
            allowed < FloatUse::Arithmetic && it.spirv.doubles_of(name) > allowed
        });
        // As on a card, an argument that is never set is zero, and a group is one work-item.
        let zero = |parameter: &Parameter| match *parameter {
            Parameter::Value { size } => Argument::Bytes(smallvec![0; size as usize]),
            Parameter::Pointer | Parameter::Sampler => {
                Argument::Bytes(smallvec![0; size_of::<u64>()])
            }
            Parameter::Image(_) => Argument::Image(None),
            Parameter::Local => Argument::Local { size: 0 },
        };
        let group_size = body.signature().required_group_size.unwrap_or([1; 3]);
        check_group_size(name, group_size, threads.largest_group(&module.device))?;
        let settings = Mutex::new(LaunchSettings {
            arguments: body.signature().parameters.iter().map(zero).collect(),
            group_size,
            global_offset: [0; 3],
            indirect_access: 0,
        });
        let name = name.into();
        let kernel = Self { module, name, body, threads, declarations, is_poisoned, settings };
        kernel.check_own_memory()?;
        Ok(kernel)
    }

    /// Another object for the same code.
    pub fn with_settings(&self, settings: LaunchSettings) -> Self {
        let (module, name, body) = (self.module.clone(), self.name.clone(), self.body.clone());
        let declarations = self.declarations.clone();
        Self { module, name, body, declarations, settings: settings.into(), ..*self }
    }

    /// Whether any code that it can reach calls `printf`.
    pub(crate) fn prints(&self) -> bool {
        match &self.body {
            Body::Machine(code) => code.interface.uses(zemock_xe::zebin::Buffer::Printf),
            _ => self.module.program().is_some_and(|program| program.spirv.prints(&self.name)),
        }
    }

    pub fn signature(&self) -> &Signature {
        self.body.signature()
    }

    /// Compiles a kernel that was deferred. A failure is not kept, so every launch reports it.
    pub(crate) fn runnable(&self) -> Result<Runnable<'_>> {
        Ok(match &self.body {
            Body::Builtin(kernel) | Body::Machine(Translated { kernel, .. }) => {
                Runnable::Engine(kernel)
            }
            Body::Spirv { compiled, .. } => Runnable::Engine(
                &compiled.get_or_try_init(|| self.module.compile(&self.name))?.kernel,
            ),
            Body::Host(kernel) => Runnable::Host(kernel),
        })
    }

    /// Whether it was written for a card, and is not zemock's own or the host's.
    pub(crate) fn is_for_a_card(&self) -> bool {
        matches!(self.body, Body::Spirv { .. } | Body::Machine(_))
    }

    pub(super) fn is_deferred(&self) -> bool {
        matches!(&self.body, Body::Spirv { compiled, .. } if compiled.get().is_none())
    }

    /// Until the kernel is compiled, nothing is known.
    pub(crate) fn needs(&self) -> Needs {
        match &self.body {
            Body::Spirv { compiled, .. } => compiled.get().map(|it| it.needs).unwrap_or_default(),
            Body::Machine(code) => code.needs(),
            Body::Builtin(_) | Body::Host(_) => Needs::default(),
        }
    }

    /// The kernel's own variables. Until it is compiled, those are what it declares.
    pub fn footprint(&self) -> Footprint {
        if self.is_deferred()
            && let Some(declared) =
                self.module.program().and_then(|it| it.spirv.footprint(&self.name))
        {
            return declared;
        }
        let &Signature { local_memory, private_memory, .. } = self.signature();
        Footprint { local: local_memory.into(), private: private_memory.into() }
    }

    /// Whether a card would reach its buffers by offsets of 32 bits. Explicit SIMD uses addresses, and
    /// a zebin does not keep the flag.
    pub(crate) fn has_stateful_buffers(&self) -> bool {
        let Module { device, .. } = &*self.module;
        device.properties.statefulBuffers
            && matches!(self.body, Body::Spirv { .. })
            && self.threads.sub_group_size > 1
            && self.module.precompiled().is_none()
            && self.module.program().is_some_and(|it| !it.flags.has_large_buffers())
    }

    pub fn name(&self) -> &str {
        &self.signature().name
    }

    pub fn settings(&self) -> MutexGuard<'_, LaunchSettings> {
        self.settings.lock()
    }

    /// What a launch that is appended now will keep.
    pub fn snapshot(&self) -> LaunchSettings {
        self.settings().clone()
    }

    /// `read` gives that many bytes of the value, or none for a null pointer, which means zeros.
    /// Like Intel's driver, this takes as much of a value as the kernel and the caller both have,
    /// and leaves the rest as it was.
    pub fn set_argument<'a>(
        &self,
        settings: &mut LaunchSettings,
        index: usize,
        size: usize,
        read: impl FnOnce(usize) -> &'a [u8],
    ) -> Result<()> {
        let (name, parameters) = (self.name(), &self.signature().parameters);
        card_rule!(
            index < parameters.len(),
            InvalidArgument,
            "there is no argument {index}: kernel {name} has {}",
            parameters.len()
        );
        let length = if parameters[index] == Parameter::Pointer { size_of::<u64>() } else { size };
        match &mut Arc::make_mut(&mut settings.arguments)[index] {
            Argument::Local { size } => *size = length.try_into().unwrap_or(u32::MAX),
            Argument::Image(image) => *image = None,
            Argument::Bytes(bytes) => {
                let whole = bytes.len();
                let last_piece = self.declarations.last_pieces.get(index).copied().unwrap_or(0);
                card_rule!(
                    length as u64 > last_piece || whole == 0,
                    InvalidArgument,
                    "argument {index} of kernel {name} has {whole} bytes, not {length}"
                );
                let given = &mut bytes[..length.min(whole)];
                match read(given.len()) {
                    [] => given.fill(0),
                    value => given.copy_from_slice(value),
                }
            }
        }
        Ok(())
    }

    pub fn set_group_size(&self, settings: &mut LaunchSettings, size: [u32; 3]) -> Result<()> {
        let (name, each) = (self.name(), self.largest_extents());
        card_rule!(!size.contains(&0), InvalidArgument, "the group size {size:?} has a zero");
        check_group_size(name, size, self.largest_group())?;
        ensure!(
            size.iter().zip(each).all(|(&size, limit)| size <= limit),
            InvalidGroupSize,
            "a group of {size:?} is too large: the limits are {each:?}"
        );
        if let Some(required) = self.signature().required_group_size {
            card_rule!(
                size == required,
                InvalidGroupSize,
                "kernel {name} requires groups of {required:?}, not {size:?}"
            );
        }
        settings.group_size = size;
        Ok(())
    }

    /// The device's limit for each dimension of a group.
    pub(super) fn largest_extents(&self) -> [u32; 3] {
        let limits = &self.module.device.properties;
        [limits.maxGroupSizeX, limits.maxGroupSizeY, limits.maxGroupSizeZ]
    }
}

pub(super) fn check_group_size(kernel: &str, size: [u32; 3], limit: u32) -> Result<()> {
    card_rule!(
        size.map(u128::from).iter().product::<u128>() <= limit.into(),
        InvalidGroupSize,
        "a group of {size:?} is too large: kernel {kernel} can have {limit} work-items"
    );
    Ok(())
}
