//! A kernel object: a body, and the settings that the next launch will take.

use std::sync::Arc;

use once_cell::sync::OnceCell;
use parking_lot::{Mutex, MutexGuard};
use smallvec::smallvec;
use zemock_abi::*;
use zemock_exec::{Argument, Parameter, Signature};
use zemock_spirv::Footprint;

use super::Module;
use crate::error::Result;
use crate::host_kernels::HostKernel;

pub enum Body {
    Engine(Arc<dyn zemock_exec::Kernel>),
    /// SPIR-V that is compiled when it is first launched.
    Deferred {
        declared: Signature,
        compiled: OnceCell<Arc<dyn zemock_exec::Kernel>>,
    },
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
            Self::Engine(kernel) => kernel.signature(),
            Self::Deferred { declared, compiled } => {
                compiled.get().map_or(declared, |kernel| kernel.signature())
            }
            Self::Host(kernel) => &kernel.signature,
        }
    }
}

pub struct Kernel {
    pub module: Arc<Module>,
    pub name: Arc<str>,
    pub body: Body,
    pub sub_group_size: u32,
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
        let body = module.body(name)?;
        let (signature, properties) = (body.signature(), &module.device.properties);
        let sub_group_size =
            signature.required_sub_group_size.unwrap_or_else(|| module.sub_group_size(name));
        // As on a card, an argument that is never set is zero, and a group is one sub-group.
        let zero = |parameter: &Parameter| match *parameter {
            Parameter::Value { size } => Argument::Bytes(smallvec![0; size as usize]),
            Parameter::Pointer | Parameter::Sampler => {
                Argument::Bytes(smallvec![0; size_of::<u64>()])
            }
            Parameter::Image(_) => Argument::Image(None),
            Parameter::Local => Argument::Local { size: 0 },
        };
        let settings = Mutex::new(LaunchSettings {
            arguments: signature.parameters.iter().map(zero).collect(),
            group_size: signature.required_group_size.unwrap_or([
                sub_group_size.min(properties.maxTotalGroupSize),
                1,
                1,
            ]),
            global_offset: [0; 3],
            indirect_access: 0,
        });
        Ok(Self { module, name: name.into(), body, sub_group_size, settings })
    }

    pub fn signature(&self) -> &Signature {
        self.body.signature()
    }

    /// Compiles a kernel that was deferred. A failure is not kept, so every launch reports it.
    pub(crate) fn runnable(&self) -> Result<Runnable<'_>> {
        Ok(match &self.body {
            Body::Engine(kernel) => Runnable::Engine(kernel),
            Body::Deferred { compiled, .. } => {
                Runnable::Engine(compiled.get_or_try_init(|| self.module.compile(&self.name))?)
            }
            Body::Host(kernel) => Runnable::Host(kernel),
        })
    }

    /// The kernel's own memory. Until it is compiled, that is what it declares.
    pub fn footprint(&self) -> Footprint {
        if let Body::Deferred { compiled, .. } = &self.body
            && compiled.get().is_none()
            && let Some(declared) =
                self.module.program().and_then(|it| it.spirv.footprint(&self.name))
        {
            return declared;
        }
        let &Signature { local_memory, private_memory, .. } = self.signature();
        Footprint { local: local_memory.into(), private: private_memory.into() }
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

    /// `read` gives that many bytes of the value, or none for a null pointer, which means zero.
    /// Like Intel's driver, this takes as much of a value as the kernel and the caller both have.
    pub fn set_argument<'a>(
        &self,
        settings: &mut LaunchSettings,
        index: usize,
        size: usize,
        read: impl FnOnce(usize) -> &'a [u8],
    ) -> Result<()> {
        let (name, parameters) = (self.name(), &self.signature().parameters);
        let length = match parameters.get(index) {
            None => {
                return Err(error!(
                    InvalidArgument,
                    "there is no argument {index}: kernel {name} has {}",
                    parameters.len()
                ));
            }
            Some(Parameter::Pointer) => size_of::<u64>(),
            Some(_) => size,
        };
        match &mut Arc::make_mut(&mut settings.arguments)[index] {
            Argument::Local { size } => *size = length.try_into().unwrap_or(u32::MAX),
            Argument::Image(image) => *image = None,
            Argument::Bytes(bytes) => {
                ensure!(
                    length > 0 || bytes.is_empty(),
                    InvalidArgument,
                    "argument {index} of kernel {name} has {} bytes, not 0",
                    bytes.len()
                );
                let value = read(length.min(bytes.len()));
                let (given, rest) = bytes.split_at_mut(value.len());
                given.copy_from_slice(value);
                rest.fill(0);
            }
        }
        Ok(())
    }

    pub fn set_group_size(&self, settings: &mut LaunchSettings, size: [u32; 3]) -> Result<()> {
        let (name, (total, each)) = (self.name(), self.group_limits());
        ensure!(!size.contains(&0), InvalidArgument, "the group size {size:?} has a zero");
        let fits = size.iter().zip(each).all(|(&size, limit)| size <= limit)
            && size.map(u128::from).iter().product::<u128>() <= total.into();
        ensure!(
            fits,
            InvalidGroupSize,
            "a group of {size:?} is too large: the limits are {each:?}, and {total} in all"
        );
        if let Some(required) = self.signature().required_group_size {
            ensure!(
                size == required,
                InvalidGroupSize,
                "kernel {name} requires groups of {required:?}, not {size:?}"
            );
        }
        settings.group_size = size;
        Ok(())
    }

    /// The largest group that divides `global`, favouring the first dimension.
    pub fn suggest_group_size(&self, global: [u32; 3]) -> Result<[u32; 3]> {
        ensure!(!global.contains(&0), InvalidGlobalWidth, "the global size {global:?} has a zero");
        let (mut room, each) = self.group_limits();
        let largest = |axis: usize| {
            let mut sizes = (1..=room.min(each[axis]).min(global[axis])).rev();
            let size = sizes.find(|&size| global[axis].is_multiple_of(size)).unwrap_or(1);
            room /= size;
            size
        };
        Ok(self.signature().required_group_size.unwrap_or_else(|| std::array::from_fn(largest)))
    }

    /// Bytes for each group.
    pub fn local_memory(&self, settings: &LaunchSettings) -> u64 {
        let blocks = settings.arguments.iter().map(|argument| match *argument {
            Argument::Local { size } => size.into(),
            Argument::Bytes(_) | Argument::Image(_) => 0,
        });
        blocks.fold(self.footprint().local, u64::saturating_add)
    }

    /// How many groups the device's threads and local memory hold at once.
    pub fn resident_groups(&self, settings: &LaunchSettings) -> u32 {
        let properties = &self.module.device.properties;
        let threads = settings.group_size.iter().product::<u32>().div_ceil(self.sub_group_size);
        let by_threads =
            properties.numEUsPerSubslice.saturating_mul(properties.numThreadsPerEU) / threads;
        let by_memory =
            u64::from(properties.maxSharedLocalMemory).checked_div(self.local_memory(settings));
        let per_subslice = by_memory.map_or(by_threads, |groups| by_threads.min(groups as u32));
        per_subslice.saturating_mul(properties.eu_count() / properties.numEUsPerSubslice)
    }

    /// The attributes as OpenCL C spells them.
    pub fn attributes(&self) -> String {
        let Signature { required_group_size, group_size_hint, required_sub_group_size, .. } =
            *self.signature();
        let sizes =
            |name, size: Option<[u32; 3]>| size.map(|[x, y, z]| format!("{name}({x},{y},{z})"));
        let attributes = [
            sizes("reqd_work_group_size", required_group_size),
            sizes("work_group_size_hint", group_size_hint),
            required_sub_group_size.map(|size| format!("intel_reqd_sub_group_size({size})")),
        ];
        attributes.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    fn group_limits(&self) -> (u32, [u32; 3]) {
        let limits = &self.module.device.properties;
        (
            limits.maxTotalGroupSize,
            [limits.maxGroupSizeX, limits.maxGroupSizeY, limits.maxGroupSizeZ],
        )
    }
}
