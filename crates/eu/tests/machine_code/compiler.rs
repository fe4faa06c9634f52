//! Builds OpenCL C with Intel's compiler, and loads the result in both ways.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use zemock_eu::MachineKernel;
use zemock_exec::{CompileOptions, Kernel, Tiering};
use zemock_testkit::{Cache, Log, oneapi, or_skip};
use zemock_xe::{Architecture, IpVersion, Unpacked, zebin};

use crate::device::{self, Device};

const CACHE: Cache = Cache(env!("CARGO_TARGET_TMPDIR"));
/// 12.60.7, a Max card.
pub const CARD: IpVersion = IpVersion(0x030f_0007);

pub const SIMD16: &str = "-igc_opts 'ForceOCLSIMDWidth=16'";
/// The compiler takes the widest sub-groups that the registers allow, unless it is told otherwise.
pub const SIMD32: &str = "";
pub const UNOPTIMISED: &str = "-cl-opt-disable";
pub const LARGE_REGISTERS: &str = "-ze-opt-large-register-file";

/// How much more than usual the random tests try.
pub fn rounds() -> usize {
    std::env::var("ZEMOCK_TEST_ROUNDS").map_or(1, |rounds| rounds.parse().expect("a number"))
}

/// Without the compiler a test says that it is skipped.
pub fn ocloc() -> Option<PathBuf> {
    or_skip(oneapi("bin/ocloc"))
}

pub struct Binary {
    pub path: PathBuf,
    pub bytes: Bytes,
}

impl Binary {
    pub fn build(ocloc: &Path, source: &str, options: &str) -> Self {
        Self::try_build(ocloc, source, options).expect("the source builds")
    }

    pub fn try_build(ocloc: &Path, source: &str, options: &str) -> Result<Self, Log> {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one((source, options));
        let file = tempfile::tempdir_in(CACHE.0).expect("a temporary folder");
        let file = (file.path().join(format!("{hash:x}.cl")), file);
        std::fs::write(&file.0, source).expect("room for the source");
        let options = format!("-cl-std=CL2.0 {options}");
        let path = CACHE.try_build(
            ocloc,
            &["-device", "pvc", "-options", &options, "-file"],
            &file.0,
            "bin",
        )?;
        let binary = Self { bytes: std::fs::read(&path).expect("the binary").into(), path };
        crate::decoder::compare_with_intels(ocloc, &binary);
        Ok(binary)
    }

    pub fn spirv(&self, device: &mut Device) -> device::Program {
        let Ok(Unpacked::Spirv { source, .. }) = zemock_xe::unpack(&self.bytes, CARD) else {
            unreachable!("the compiler keeps the SPIR-V");
        };
        device.load_one(source.spirv).expect("the SPIR-V loads")
    }

    pub fn machine_code(&self, device: &mut Device) -> Module {
        Module::load(&self.bytes, device).expect("the binary loads")
    }
}

pub struct Module {
    pub program: zebin::Program,
    pub base: u64,
}

impl Module {
    pub fn load(bytes: &Bytes, device: &mut Device) -> Result<Self, zemock_xe::Error> {
        let program = zebin::Program::new(Architecture::XeHpc, bytes)?;
        let variables = device.allocate(&vec![0; program.variable_bytes().min(1 << 20) as usize]);
        for values in program.initial_values(variables.start().0) {
            let (offset, bytes) = values?;
            variables.write(offset, &bytes);
        }
        Ok(Self { program, base: variables.start().0 })
    }

    pub fn kernel_for(&self, tiering: Tiering, name: &str) -> Result<Arc<dyn Kernel>, String> {
        let loaded = self.program.kernel(name, self.base).ok_or("no such kernel")?;
        let options = CompileOptions { tiering, ..CompileOptions::default() };
        let kernel = MachineKernel::new(&loaded.map_err(|why| why.to_string())?, options);
        Ok(Arc::new(kernel.map_err(|why| why.to_string())?))
    }
}

/// The interpreter and native code, with each instruction set. A host that lacks one uses what it has.
pub const TIERINGS: [Tiering; 5] = {
    use Tiering::*;
    [Reference, InterpreterAvx2, Interpreter, AlwaysNativeAvx2, AlwaysNative]
};
