//! The parts of a runtime that all its contexts use.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use zemock_exec::{CompileOptions, Dump, Tiering};

use crate::faults::FaultInjector;
use crate::host_kernels::HostKernels;
use crate::memory::{DebugOptions, MemoryManager};
use crate::observer::{Observer, Release};
use crate::scheduler::Scheduler;

/// How a runtime is to behave, apart from what its topology says.
#[derive(Clone, Default)]
pub struct Options {
    pub observer: Option<Arc<dyn Observer>>,
    pub memory: DebugOptions,
    /// A seed for delaying and reordering commands, as far as the API allows, and for the sizes of
    /// sub-groups that kernels leave open.
    pub shuffle: Option<u64>,
    /// Keeps kernels from moving to native code.
    pub interpret_only: bool,
    /// The widest instructions that kernels may use, if not all that the host has.
    pub instruction_limit: Option<zemock_exec::InstructionSet>,
    pub dumps: Option<Arc<dyn KernelDumps>>,
    /// For OpenCL C.
    pub compiler: zemock_clc::Compiler,
}

impl Options {
    pub(crate) fn for_kernel(&self, name: &str) -> CompileOptions {
        CompileOptions {
            tiering: if self.interpret_only { Tiering::Interpreter } else { Tiering::Adaptive },
            limit: self.instruction_limit,
            dump: self.dumps.as_ref().and_then(|dumps| dumps.for_kernel(name)),
        }
    }
}

/// Decides which kernels the compiler dumps, and where to.
pub trait KernelDumps: Send + Sync {
    /// Called each time that a kernel is compiled.
    fn for_kernel(&self, name: &str) -> Option<Arc<dyn Dump>>;
}

pub(crate) struct Services {
    pub memory: Arc<MemoryManager>,
    pub scheduler: Arc<Scheduler>,
    pub faults: FaultInjector,
    pub host_kernels: HostKernels,
    pub options: Options,
    pub graphs_created: AtomicU64,
}

impl Services {
    pub fn observer(&self) -> Option<&dyn Observer> {
        self.options.observer.as_deref()
    }

    /// Tells the observer that the application ends an object.
    pub fn release(&self, object: Release) {
        if let Some(observer) = self.observer() {
            observer.releasing(object);
        }
    }
}
