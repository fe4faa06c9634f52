//! Modules and their logs.

use crate::ffi::prelude::*;
use zemock_runtime::module::{Bytes, Input, opencl_c, retain};

/// Intel's driver takes OpenCL C under this format, which the specification lacks.
const FORMAT_OPENCL_C: ze_module_format_t = ze_module_format_t(3);
/// Far above the few dozen that a large SYCL program links.
const MAX_INPUTS: usize = 1 << 16;
/// For all the inputs of a module together.
const MAX_BYTES: usize = 1 << 30;
/// Machine code for several cards is some times larger than its SPIR-V.
const MAX_NATIVE_BYTES: usize = 16 << 30;

impl Api {
    /// # Safety
    /// The pointers in `desc` and its chain lead to what the API says.
    pub unsafe fn zeModuleCreate(
        context: Arc<Context>,
        device: &Arc<Device>,
        desc: Desc<ze_module_desc_t>,
        out: Out<ze_module_handle_t>,
        log: Option<Out<ze_module_build_log_handle_t>>,
    ) -> Result<()> {
        let bytes = || {
            ensure!(desc.inputSize > 0, InvalidSize, "inputSize is 0");
            ensure!(
                desc.inputSize <= MAX_NATIVE_BYTES,
                InvalidSize,
                "a binary of {} bytes is above the limit of {MAX_NATIVE_BYTES}",
                desc.inputSize
            );
            // SAFETY: the caller's contract.
            unsafe { slice(desc.pInputModule, desc.inputSize, "pInputModule") }
        };
        let mut text = String::new();
        let mut build = || match desc.format {
            ZE_MODULE_FORMAT_IL_SPIRV => {
                // SAFETY: the caller's contract.
                Module::from_spirv(&context, device, unsafe { inputs(&desc) }?)
            }
            ZE_MODULE_FORMAT_NATIVE => Module::from_native(&context, device, bytes()?),
            FORMAT_OPENCL_C => {
                // SAFETY: the caller's contract.
                let options = unsafe { c_str(desc.pBuildFlags) }.unwrap_or_default();
                let options = &options.to_string_lossy();
                let source = opencl_c::Source { text: bytes()?, options, headers: &[] };
                let input = opencl_c::compile(runtime()?, device, source, &mut text)?;
                Module::from_spirv(&context, device, vec![input])
            }
            other => Err(error!(InvalidEnumeration, "{} is not a module format", other.0)),
        };
        let built = build();
        write_log(log, &text, built.as_ref().map(Module::warning))?;
        out.set(handles::create(built?)?)
    }

    pub fn zeModuleDestroy(module: Owned<Module>) -> Result<()> {
        module.destroy().map(|module| module.release())
    }

    pub fn zeModuleDynamicLink(
        _: u32,
        modules: Handles<Arc<Module>>,
        log: Option<Out<ze_module_build_log_handle_t>>,
    ) -> Result<()> {
        let linked = Module::link(&modules);
        write_log(log, "", linked.as_ref().map(|()| None))?;
        linked
    }

    pub fn zeModuleBuildLogDestroy(log: Owned<BuildLog>) -> Result<()> {
        log.destroy().map(drop)
    }

    /// # Safety
    /// `text` is null, or has the size that the caller gives.
    pub unsafe fn zeModuleBuildLogGetString(
        log: Arc<BuildLog>,
        size: Out<usize>,
        text: *mut c_char,
    ) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { write_sized(size, text.cast(), Content::Text(&log.0)) }
    }

    /// # Safety
    /// `binary` is null, or has the size that the caller gives.
    pub unsafe fn zeModuleGetNativeBinary(
        module: Arc<Module>,
        size: Out<usize>,
        binary: *mut u8,
    ) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { write_sized(size, binary, Content::Bytes(&module.native_binary())) }
    }

    pub fn zeModuleGetGlobalPointer(
        module: Arc<Module>,
        name: &CStr,
        size: Option<Out<usize>>,
        pointer: Option<Out<*mut c_void>>,
    ) -> Result<()> {
        let (address, bytes) = module.global(&name.to_string_lossy())?;
        size.map_or(Ok(()), |size| size.set(bytes as usize))?;
        pointer.map_or(Ok(()), |pointer| pointer.set_address(address))
    }

    pub fn zeModuleGetFunctionPointer(
        module: Arc<Module>,
        name: &CStr,
        out: Out<*mut c_void>,
    ) -> Result<()> {
        out.set_address(module.function_pointer(&name.to_string_lossy())?)
    }

    pub fn zeModuleGetKernelNames(
        module: Arc<Module>,
        count: Out<u32>,
        names: OutList<*const c_char>,
    ) -> Result<()> {
        names.fill(count, module.kernel_names(), |name| Ok(name.as_ptr()))
    }

    pub fn zeModuleGetProperties(
        module: Arc<Module>,
        out: Properties<ze_module_properties_t>,
    ) -> Result<()> {
        let flags = if module.has_imports() { ZE_MODULE_PROPERTY_FLAG_IMPORTS } else { 0 };
        out.set(ze_module_properties_t { flags, ..Default::default() })
    }
}

/// A caller that asks for a log gets one whatever the result, which may hold a warning.
/// It starts with what a compiler has said.
fn write_log(
    log: Option<Out<ze_module_build_log_handle_t>>,
    said: &str,
    result: std::result::Result<Option<&str>, &Error>,
) -> Result<()> {
    let Some(log) = log else { return Ok(()) };
    let text = match result {
        Ok(None) => String::new(),
        Ok(Some(warning)) => format!("warning: {warning}\n"),
        Err(why) => format!("error: {why}\n"),
    };
    log.set(handles::create(BuildLog(format!("{said}{text}")))?)
}

/// The module of the descriptor, or else those of the module-program structure in its chain.
///
/// # Safety
/// As for `zeModuleCreate`.
unsafe fn inputs(desc: &Desc<ze_module_desc_t>) -> Result<Vec<Input>> {
    let program = desc.chain.find().unwrap_or(ze_module_program_exp_desc_t {
        count: 1,
        inputSizes: &desc.inputSize,
        pInputModules: (&raw const desc.pInputModule).cast_mut(),
        pBuildFlags: (&raw const desc.pBuildFlags).cast_mut(),
        pConstants: (&raw const desc.pConstants).cast_mut(),
        ..Default::default()
    });
    let count = program.count as usize;
    ensure!(
        (1..=MAX_INPUTS).contains(&count),
        InvalidSize,
        "a program has 1 to {MAX_INPUTS} modules, not {count}"
    );
    // SAFETY: the caller's contract, for all of this block.
    unsafe {
        let sizes = slice(program.inputSizes, count, "inputSizes")?;
        let modules = slice(program.pInputModules, count, "pInputModules")?;
        let total = sizes.iter().fold(0, |total: usize, &size| total.saturating_add(size));
        ensure!(!sizes.contains(&0), InvalidSize, "a module has the size 0");
        ensure!(
            total <= MAX_BYTES,
            InvalidSize,
            "{total} bytes of SPIR-V are above the limit of {MAX_BYTES}"
        );
        let input = |index: usize| {
            let spirv = retain::copy(slice(modules[index], sizes[index], "pInputModule")?)?;
            let flags = slice(program.pBuildFlags, count, "")
                .map_or(desc.pBuildFlags, |flags| flags[index]);
            let constants =
                slice(program.pConstants, count, "").ok().and_then(|all| all[index].as_ref());
            Ok(Input {
                flags: c_str(flags).unwrap_or_default().to_bytes().to_vec(),
                constants: constants
                    .map_or(Ok(Vec::new()), |constants| values(&spirv, constants))?,
                spirv,
            })
        };
        (0..count).map(input).collect()
    }
}

/// # Safety
/// Each value has the size of the module's constant with its id.
unsafe fn values(spirv: &Bytes, constants: &ze_module_constants_t) -> Result<Vec<(u32, Vec<u8>)>> {
    let count = constants.numConstants as usize;
    if count == 0 {
        return Ok(Vec::new());
    }
    let sizes = Module::constant_sizes(spirv)?;
    // SAFETY: the caller's contract, for all of this block.
    unsafe {
        let ids = slice(constants.pConstantIds, count, "pConstantIds")?;
        let values = slice(constants.pConstantValues, count, "pConstantValues")?;
        let known =
            ids.iter().zip(values).filter_map(|(id, value)| Some((*id, value, *sizes.get(id)?)));
        known
            .map(|(id, value, size)| {
                Ok((id, slice(value.cast::<u8>(), size, "a constant's value")?.to_vec()))
            })
            .collect()
    }
}
