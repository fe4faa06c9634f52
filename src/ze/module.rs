//! Modules and their logs.

use std::collections::BTreeMap;

use crate::ffi::prelude::*;
use zemock_runtime::module::{Bytes, Input, check_register_file_size, opencl_c, retain};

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
            card_rule!(desc.inputSize > 0, BuildFailure, "inputSize is 0");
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
        // SAFETY: the caller's contract.
        let flags = unsafe { c_str(desc.pBuildFlags) }.unwrap_or_default();
        let mut build = || match desc.format {
            ZE_MODULE_FORMAT_IL_SPIRV => {
                // SAFETY: the caller's contract.
                Module::from_spirv(&context, device, unsafe { inputs(&desc) }?)
            }
            ZE_MODULE_FORMAT_NATIVE => Module::from_native(&context, device, bytes()?),
            FORMAT_OPENCL_C => {
                let options = &flags.to_string_lossy();
                let source = opencl_c::Source { text: bytes()?, options, headers: &[] };
                let input = opencl_c::compile(runtime()?, device, source, &mut text)?;
                Module::from_spirv(&context, device, vec![input])
            }
            other => {
                Err(error!(InvalidEnumeration, "{} is not a module format", other.0).as_on_a_card())
            }
        };
        let built = check_descriptor(&desc, flags, device).and_then(|()| build());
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

    /// # Safety
    /// `handles` has `count` items.
    pub unsafe fn zeModuleInspectLinkageExt(
        desc: Desc<ze_linkage_inspection_ext_desc_t>,
        count: u32,
        handles: *mut ze_module_handle_t,
        log: Out<ze_module_build_log_handle_t>,
    ) -> Result<()> {
        const NAME: &str = "phModules";
        // SAFETY: the caller's contract.
        let given = unsafe { slice(handles, count as usize, NAME) }?;
        let modules =
            given.iter().map(|&handle| Ok((handle, handles::shared::<Module>(handle, NAME)?)));
        let text = Module::inspect_linkage(&modules.collect::<Result<Vec<_>>>()?, desc.flags);
        log.set(handles::create(BuildLog(text))?)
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
        let (room, needed) = (size.get(), log.0.len() + 1);
        card_rule!(
            text.is_null() || room >= needed,
            InvalidSize,
            "the log has {needed} bytes, not {room}"
        );
        // SAFETY: the caller's contract.
        unsafe { write_sized(size, text.cast(), Content::Text(&log.0)) }
    }

    /// # Safety
    /// `binary` is null, or has the size that the caller gives. If that is 0, it has room for all.
    pub unsafe fn zeModuleGetNativeBinary(
        module: Arc<Module>,
        size: Out<usize>,
        binary: *mut u8,
    ) -> Result<()> {
        // Intel's driver writes all of it, whatever the size.
        let (bytes, room) = (module.native_binary(), size.get());
        ensure!(
            binary.is_null() || room == 0 || room >= bytes.len(),
            InvalidSize,
            "the binary has {} bytes, and a card would write them all into the buffer of {room}",
            bytes.len()
        );
        size.set(bytes.len())?;
        // SAFETY: the caller's contract.
        unsafe { write_sized(size, binary, Content::Bytes(&bytes)) }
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

/// What Intel's driver checks before it looks at the input.
fn check_descriptor(desc: &Desc<ze_module_desc_t>, flags: &CStr, device: &Device) -> Result<()> {
    let is_program = |stype| stype == ZE_STRUCTURE_TYPE_MODULE_PROGRAM_EXP_DESC;
    for link in desc.chain.links() {
        let is_internal = INTERNAL_MODULE_LINKS.contains(&link.stype().0);
        ensure!(!is_internal, UnsupportedFeature, "{link} is for Intel's own OpenCL runtime");
        card_rule!(is_program(link.stype()), InvalidArgument, "a module does not take {link}");
    }
    let has_program = desc.chain.first().is_some() && desc.format == ZE_MODULE_FORMAT_IL_SPIRV;
    if has_program { Ok(()) } else { check_register_file_size(flags.to_bytes(), device) }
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
        card_rule!(!sizes.contains(&0), BuildFailure, "a module has the size 0");
        ensure!(
            total <= MAX_BYTES,
            InvalidSize,
            "{total} bytes of SPIR-V are above the limit of {MAX_BYTES}"
        );
        let (mut inputs, mut constants) = (Vec::new(), BTreeMap::new());
        for index in 0..count {
            let spirv = retain::copy(slice(modules[index], sizes[index], "pInputModule")?)?;
            let own =
                slice(program.pBuildFlags, count, "").map_or(std::ptr::null(), |all| all[index]);
            let flags = [desc.pBuildFlags, own].map(|it| c_str(it).map(CStr::to_bytes));
            let flags = flags.into_iter().flatten().collect::<Vec<_>>().join(&b' ');
            let given =
                slice(program.pConstants, count, "").ok().and_then(|all| all[index].as_ref());
            constants.extend(given.map_or(Ok(Vec::new()), |given| values(&spirv, given))?);
            inputs.push(Input { spirv, flags, constants: Vec::new() });
        }
        // Intel's driver keeps one value for each id, and gives it to every module.
        inputs.iter_mut().for_each(|input| input.constants.extend(constants.clone()));
        Ok(inputs)
    }
}

/// # Safety
/// Each value is null, which means zero, or has the size of the module's constant with its id.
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
        let read = |(&id, value): (&u32, &*const c_void)| {
            card_rule!(
                sizes.contains_key(&id),
                BuildFailure,
                "the module has no specialization constant {id}"
            );
            let size = sizes[&id];
            Ok((id, slice(value.cast(), size, "").map_or_else(|_| vec![0; size], <[u8]>::to_vec)))
        };
        ids.iter().zip(values).map(read).collect()
    }
}
