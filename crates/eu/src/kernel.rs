//! A kernel of machine code, as the executor's callers see it.

use std::num::NonZeroUsize;
use std::sync::Arc;

use zemock_exec::{CompileOptions, Fault, Kernel, Launch, Parameter, Refused, Signature, Task};
use zemock_xe::zebin::{self, Interface, ParameterKind};

use crate::lower::{Section, Unsupported, decode, lower};
use crate::native::NativeTier;
use crate::plan::{Loaded, Plan};
use crate::task;

pub struct MachineKernel {
    signature: Signature,
    loaded: Arc<Loaded>,
}

impl MachineKernel {
    pub fn new(kernel: &zebin::Kernel, options: CompileOptions) -> Result<Self, Unsupported> {
        Self::of_instructions(kernel, &decode(kernel)?, options)
    }

    /// With the decoded instructions of each section, whose offsets are their addresses.
    pub fn of_instructions(
        kernel: &zebin::Kernel,
        sections: &[Section],
        options: CompileOptions,
    ) -> Result<Self, Unsupported> {
        let isa = options.isa();
        let (interface, code) = (kernel.interface.clone(), lower(kernel, sections, isa)?);
        let signature = Self::signature_of(&interface);
        let (tier, variables) = (NativeTier::new(&code, options), kernel.variables);
        Ok(Self { signature, loaded: Arc::new(Loaded { interface, code, tier, variables, isa }) })
    }

    pub fn signature_of(interface: &Interface) -> Signature {
        let environment = interface.environment;
        let parameters = interface.parameters.iter().map(|parameter| match parameter.kind {
            ParameterKind::Value { size, .. } => Parameter::Value { size },
            ParameterKind::Pointer => Parameter::Pointer,
            ParameterKind::Local { .. } => Parameter::Local,
        });
        let given = |size: Option<[u32; 3]>| size.filter(|size| !size.contains(&0));
        Signature {
            name: interface.name.clone(),
            parameters: parameters.collect(),
            required_group_size: given(environment.required_work_group_size),
            group_size_hint: given(interface.attributes.work_group_size_hint),
            required_sub_group_size: interface
                .attributes
                .intel_reqd_sub_group_size
                .filter(|&it| it != 0),
            local_memory: environment.slm_size,
            private_memory: (interface.private / u64::from(environment.simd_size)) as u32,
        }
    }

    pub fn interface(&self) -> &Interface {
        &self.loaded.interface
    }
}

impl Kernel for MachineKernel {
    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn start(self: Arc<Self>, launch: Launch, threads: NonZeroUsize) -> Vec<Box<dyn Task>> {
        let work_item = launch.global_offset;
        match Plan::new(self.loaded.clone(), launch) {
            Ok(plan) => task::share(plan, threads.get() as u64),
            Err(what) => vec![Box::new(Refused(Fault::Trap { work_item, what }))],
        }
    }
}
