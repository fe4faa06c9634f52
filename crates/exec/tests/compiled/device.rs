//! Just enough of a driver to launch kernels.

use std::io::Write;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use zemock_exec::{
    Address, Argument, CompileOptions, CompiledKernel, Fault, Kernel, Launch, Memory, Parameter,
    Region, Task, TaskStatus, Tiering,
};
use zemock_jit::{Backend, InstructionSet};
use zemock_spirv::{BuildError, GlobalMemory, KernelError, Source, Target};

pub const TIERINGS: [Tiering; 5] = [
    Tiering::AlwaysNative,
    Tiering::AlwaysNativeAvx2,
    Tiering::Interpreter,
    Tiering::InterpreterAvx2,
    Tiering::Reference,
];

/// Whether this host runs any back end. It says which it lacks: the tierings that would use that
/// one then use what the host has.
pub fn has_native_code() -> bool {
    let [avx2, _] = [InstructionSet::Avx2, InstructionSet::Avx512].map(|isa| {
        Backend::new(isa).or_else(|| {
            // The harness would hide what `eprintln!` says in a test that passes.
            _ = writeln!(
                std::io::stderr(),
                "skipped: this host lacks {isa:?}, so that back end is not tested"
            );
            None
        })
    });
    avx2.is_some()
}

pub fn target() -> Target {
    let sub_group_sizes = vec![8, 16, 32];
    Target {
        fp16: true,
        sub_group_sizes,
        local_memory: 1 << 16,
        group_size: 1024,
        matrix: Default::default(),
    }
}

/// A program, and how its kernels are to be compiled.
pub struct Program {
    pub spirv: zemock_spirv::Program,
    pub options: CompileOptions,
}

impl Program {
    pub fn new(sources: &[Source], target: &Target) -> Result<Self, BuildError> {
        Ok(Self {
            spirv: zemock_spirv::Program::new(sources, target)?,
            options: Default::default(),
        })
    }

    pub fn with_tiering(mut self, tiering: Tiering) -> Self {
        self.options.tiering = tiering;
        self
    }

    pub fn kernel(&self, name: &str) -> Result<Arc<dyn Kernel>, KernelError> {
        let (signature, function) = self.spirv.lower(name)?;
        let kernel = CompiledKernel::new(signature, function, self.options.clone());
        Ok(Arc::new(kernel.map_err(BuildError::from)?))
    }
}

impl std::ops::Deref for Program {
    type Target = zemock_spirv::Program;

    fn deref(&self) -> &Self::Target {
        &self.spirv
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

#[derive(Clone, Default)]
pub struct Device(Vec<Region>);

impl Memory for Device {
    fn region(&self, address: Address) -> Option<Region> {
        self.0.iter().find(|region| region.host(address, 1).is_some()).cloned()
    }
}

impl Device {
    pub fn allocate(&mut self, bytes: &[u8]) -> Region {
        let words: Arc<Vec<AtomicU64>> =
            Arc::new((0..=bytes.len() / 8).map(|_| 0.into()).collect());
        let start = Address(!0 << 47 | (self.0.len() as u64 + 1) << 36);
        let host = words.as_ptr().cast::<u8>().cast_mut();
        // SAFETY: the words cover the bytes, may be written while shared, and belong to the region.
        let region = unsafe {
            host.copy_from(bytes.as_ptr(), bytes.len());
            Region::new(start, bytes.len() as u64, host, true, words)
        };
        self.0.push(region.clone());
        region
    }

    pub fn load(&mut self, sources: &[Source]) -> Result<Program, BuildError> {
        let program = Program::new(sources, &target())?;
        if let Some(block) = program.globals().filter(|block| block.size < 1 << 20) {
            program
                .bind_globals(Arc::new(Globals(self.allocate(&vec![0; block.size as usize]))))?;
        }
        Ok(program)
    }

    pub fn load_one(&mut self, bytes: &[u8]) -> Result<Program, BuildError> {
        self.load(&[Source { bytes: &bytes.to_vec().into(), constants: &[] }])
    }

    pub fn launch(&self, groups: [u32; 3], size: [u32; 3], arguments: Vec<Argument>) -> Launch {
        Launch {
            group_count: groups,
            group_size: size,
            global_offset: [0; 3],
            local_fill: 0x7f,
            sub_group_size: 16,
            arguments: arguments.into(),
            memory: Arc::new(self.clone()),
            engine: Default::default(),
            observer: None,
        }
    }
}

pub fn pointer(region: &Region) -> Argument {
    Argument::Bytes(region.start().0.to_le_bytes()[..].into())
}

pub fn contents(region: &Region) -> Vec<u8> {
    let host = region.host(region.start(), region.size()).expect("the whole region");
    // SAFETY: the region holds these bytes, and no kernel is running.
    unsafe { std::slice::from_raw_parts(host, region.size() as usize) }.to_vec()
}

pub fn words(region: &Region) -> Vec<u32> {
    contents(region).as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

pub fn start(kernel: &Arc<dyn Kernel>, launch: Launch) -> Vec<Box<dyn Task>> {
    kernel.clone().start(launch, NonZeroUsize::new(3).expect("not zero"))
}

/// Gives the tasks turns on this thread.
pub fn run(kernel: &Arc<dyn Kernel>, launch: Launch) -> Result<(), Fault> {
    let mut tasks = std::collections::VecDeque::from(start(kernel, launch));
    for _ in 0..20_000 {
        let Some(mut task) = tasks.pop_front() else { break };
        if task.resume()? != TaskStatus::Done {
            tasks.push_back(task);
        }
    }
    assert!(tasks.is_empty(), "{} does not end", kernel.signature().name);
    Ok(())
}

/// Gives each kernel of a module a turn, with made-up arguments. Returns how many could be built.
pub fn exercise(bytes: &[u8]) -> usize {
    exercise_as(bytes, Tiering::AlwaysNative).min(exercise_as(bytes, Tiering::Interpreter))
}

fn exercise_as(bytes: &[u8], tiering: Tiering) -> usize {
    let mut device = Device::default();
    let Ok(program) = device.load_one(bytes).map(|it| it.with_tiering(tiering)) else { return 0 };
    let kernels: Vec<_> =
        program.kernel_names().iter().flat_map(|name| program.kernel(name)).collect();
    let buffer = device.allocate(&[1; 4096]);
    for kernel in &kernels {
        let arguments = kernel.signature().parameters.iter().map(|parameter| match *parameter {
            Parameter::Value { size } => Argument::Bytes(vec![1; size as usize].into()),
            Parameter::Pointer => pointer(&buffer),
            Parameter::Local => Argument::Local { size: 256 },
            Parameter::Image(_) => Argument::Image(None),
            Parameter::Sampler => Argument::Bytes([0; 8][..].into()),
        });
        let launch = device.launch([2, 1, 1], [10, 2, 1], arguments.collect());
        start(kernel, launch).iter_mut().for_each(|task| drop(task.resume()));
    }
    kernels.len()
}
