//! Building OpenCL C for a device. The result is SPIR-V, which is what our native binaries hold.

use zemock_abi::*;
pub use zemock_clc::{Compiler, Features, Header, MAX_SOURCE_BYTES, Source};

use super::{Input, parse, refusals};
use crate::device::Device;
use crate::error::Result;
use crate::runtime::Runtime;

impl Device {
    pub fn opencl_c_features(&self) -> Features {
        let has = |flag| self.properties.moduleFlags & flag != 0;
        Features {
            fp16: has(ZE_DEVICE_MODULE_FLAG_FP16),
            fp64: has(ZE_DEVICE_MODULE_FLAG_FP64),
            int64_atomics: has(ZE_DEVICE_MODULE_FLAG_INT64_ATOMICS),
            images: self.has_images(),
        }
    }
}

/// Adds all that the compiler says to `log`.
pub fn compile(
    runtime: &Runtime,
    device: &Device,
    source: Source,
    log: &mut String,
) -> Result<Input> {
    use zemock_clc::Error::*;
    let output = runtime.options().compiler.compile(source, &device.opencl_c_features());
    let output = output.map_err(|why| match &why {
        NoCompiler(_) | CannotRun(..) => error!(NoCompiler, "{why}"),
        BadOptions(_) => error!(InvalidBuildOptions, "{why}"),
        BadInput(_) => error!(BuildFailure, "{why}"),
        Rejected { log: said, .. } => {
            log.push_str(said);
            // A card may well build it: Intel's compiler has extensions that clang lacks.
            error!(BuildFailure, "{why}")
        }
    })?;
    log.push_str(&output.log);
    Ok(Input { spirv: output.spirv.into(), flags: source.options.into(), constants: Vec::new() })
}

/// Checks that `inputs` make a whole program for the device, and gives the names of its kernels.
pub fn link(device: &Device, inputs: &[Input]) -> Result<Vec<String>> {
    let program = parse(inputs, device)?;
    refusals::check_source(&program, device)?;
    let program = program.spirv;
    let missing = program.imports();
    ensure!(missing.is_empty(), LinkFailure, "nothing defines {}", missing.join(", "));
    Ok(program.kernel_names().to_vec())
}
