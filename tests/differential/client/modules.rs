//! Builds the modules in the folder `kernels`, and makes their kernels.

use std::ffi::CStr;
use std::path::Path;

use zemock_abi::*;
use zemock_testkit::Cache;

use super::Client;

/// The SPIR-V of a file, with these macros defined. An area's `prepare` must have asked for it.
pub fn spirv(file: &str, macros: &[&str]) -> zemock_testkit::Result<Vec<u8>> {
    let source =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/differential/kernels").join(file);
    let flags = if file.ends_with(".cl") { [&["-O1"], macros].concat() } else { Vec::new() };
    let built = Cache(env!("CARGO_TARGET_TMPDIR")).spirv(&flags, &source)?;
    Ok(std::fs::read(built).expect("the cache is readable"))
}

impl Client {
    /// Describes an input, which lasts as long as the process.
    pub fn module_desc(
        &self,
        name: &str,
        input: Vec<u8>,
        flags: &'static CStr,
    ) -> ze_module_desc_t {
        let input = input.leak();
        self.name(input.as_ptr().addr(), input.len(), name);
        ze_module_desc_t {
            format: ZE_MODULE_FORMAT_IL_SPIRV,
            inputSize: input.len(),
            pInputModule: input.as_ptr(),
            pBuildFlags: flags.as_ptr(),
            ..Tagged::tagged()
        }
    }

    /// The same for a file of the folder.
    pub fn spirv_desc(
        &self,
        file: &str,
        macros: &[&str],
        flags: &'static CStr,
    ) -> ze_module_desc_t {
        let input = spirv(file, macros).expect("the area has prepared it");
        self.module_desc(&format!("{file}{}", macros.concat()), input, flags)
    }

    pub fn module(&self, desc: ze_module_desc_t) -> Option<ze_module_handle_t> {
        let log = std::ptr::null_mut();
        self.make("module", |out| self.zeModuleCreate(self.context, self.device, &desc, out, log))
    }

    pub fn kernel(&self, module: ze_module_handle_t, name: &CStr) -> Option<ze_kernel_handle_t> {
        let desc = ze_kernel_desc_t { pKernelName: name.as_ptr(), ..Tagged::tagged() };
        self.make(&name.to_string_lossy(), |out| self.zeKernelCreate(module, &desc, out))
    }
}
