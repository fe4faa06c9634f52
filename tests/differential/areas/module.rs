//! Modules: their descriptors and build flags, what a build refuses, their symbols and their links.

use std::collections::BTreeSet;
use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};

use zemock_abi::*;

use super::Reason::*;
use super::kernel::{describe, suggest};
use super::{Area, scenarios};
use crate::client::{Client, spirv};

pub const AREA: Area = Area {
    name: "module",
    scenarios: scenarios![
        flags,
        demands,
        descriptors / 2,
        constants / 2,
        symbols / 2,
        programs / 4,
        source / 8
    ],
    deliberate: &[
        // zemock cannot tell whether Intel's compiler would refuse what clang does.
        (Unspecified, "zeModuleCreate(*format=0x3*): both ERROR_MODULE_BUILD_FAILURE, *clang*"),
        // A card has its code and its constants in allocations of their own.
        (Unspecified, "zeKernelGetAllocationPropertiesExp(hKernel=own*): count: *"),
        // On cards with bindless buffers the driver joins the flags of a program's inputs with no
        // space between them, and so loses some.
        (
            Unspecified,
            "zeKernelGetProperties(hKernel=importer*): link.registerFileSize: card 128, *",
        ),
    ],
    prepare,
};

/// How many values `DEMAND` has in demands.cl.
const DEMANDS: usize = 13;
const FILES: [&str; 4] = ["assembled.spvasm", "library.cl", "calls_twice.cl", "reads_unused.cl"];

const REGISTER_FLAGS: &[&CStr] = &[
    c"",
    c"-ze-opt-large-register-file",
    c"-cl-large-register-file",
    c"-cl-intel-256-GRF-per-thread",
    c"-ze-256-GRF-per-thread -cl-intel-128-GRF-per-thread",
    c"-cl-intel-512-GRF-per-thread",
    c"-ze-opt-large-register-file -cl-intel-128-GRF-per-thread",
    c"-ze-exp-register-file-size=256",
    c"-ze-exp-register-file-size=128 -cl-intel-256-GRF-per-thread",
    c"-ze-exp-register-file-size=100",
    c"-ze-exp-register-file-size=128 -ze-opt-large-register-file",
    c"-ze-intel-enable-auto-large-GRF-mode -ze-exp-register-file-size=256",
    c" -ze-intel-enable-auto-large-GRF-mode  -ze-opt-level=2 ",
    c"-cl-intel-reqd-eu-thread-count 4",
    c"-ze-reqd-eu-thread-count=8 -ze-opt-large-register-file",
    c"-ze-opt-large-grf-kernel mand",
    c"-ze-opt-large-register-file -ze-opt-regular-grf-kernel demanding",
    c"-ze-opt-disable",
    c"-ze-opt-greater-than-4GB-buffer-required -unheard-of",
    c"-doubleGRF",
];
const EXPORT_FLAGS: &[&CStr] = &[
    c"",
    c"-library-compilation",
    c"-ze-take-global-address",
    c"-cl-take-global-address",
    c"-ze-library-compilation -ze-take-global-address",
];

fn prepare() -> zemock_testkit::Result<()> {
    (0..DEMANDS).try_for_each(|it| spirv("demands.cl", &[&format!("-DDEMAND={it}")]).map(drop))?;
    FILES.iter().try_for_each(|file| spirv(file, &[]).map(drop))
}

fn demanding(c: &Client, demand: usize, flags: &'static CStr) -> ze_module_desc_t {
    c.spirv_desc("demands.cl", &[&format!("-DDEMAND={demand}")], flags)
}

/// Makes a module of the native binary of another.
fn reload(c: &Client, module: ze_module_handle_t) -> Option<ze_module_handle_t> {
    let mut size = 0;
    c.zeModuleGetNativeBinary(module, &mut size, null_mut());
    let (mut binary, mut room) = (vec![0; size], c.pick(&[0, size]));
    c.zeModuleGetNativeBinary(module, &mut room, binary.as_mut_ptr());
    c.fact("gives the same size", room == size);
    c.module(ze_module_desc_t {
        format: ZE_MODULE_FORMAT_NATIVE,
        ..c.module_desc("native", binary, c"")
    })
}

fn list_kernels(c: &Client, module: ze_module_handle_t) {
    let names = c.all(|count, out| c.zeModuleGetKernelNames(module, count, out));
    for (index, &name) in names.iter().enumerate() {
        // SAFETY: the module keeps these strings.
        c.fact(&index.to_string(), unsafe { CStr::from_ptr(name) }.to_string_lossy());
    }
}

fn flags(c: &Client) {
    let built = c.module(demanding(c, 0, c.pick(REGISTER_FLAGS)));
    let Some(module) = built.and_then(|it| if c.one_in(3) { reload(c, it) } else { Some(it) })
    else {
        return;
    };
    list_kernels(c, module);
    for kernel in [c"plain", c"demanding"].into_iter().filter_map(|name| c.kernel(module, name)) {
        describe(c, kernel);
        c.zeKernelSetGroupSize(kernel, c.pick(&[512, 513, 1024]), 1, 1);
        c.value(|out| c.zeKernelSuggestMaxCooperativeGroupCount(kernel, out));
        suggest(c, kernel);
    }
    c.zeModuleDestroy(module);
}

fn demands(c: &Client) {
    let demand = 1 + c.below(DEMANDS - 1);
    let flags = match demand {
        11 => c.pick(&[
            c"",
            c"-ze-fp64-gen-emu",
            c"-ze-fp64-gen-conv-emu",
            c"-ze-poison-unsupported-fp64-kernels",
        ]),
        12 => c.pick(&[c"", c"-library-compilation"]),
        _ => c.pick(&[c"", c"-ze-opt-large-register-file"]),
    };
    let Some(module) = c.module(demanding(c, demand, flags)) else { return };
    c.kernel(module, c"plain");
    let Some(kernel) = c.kernel(module, c"demanding") else { return };
    describe(c, kernel);
    (0..8).for_each(|_| suggest(c, kernel));
    if let Some(list) = c.list(0) {
        let groups = ze_group_count_t { groupCountX: 1, groupCountY: 1, groupCountZ: 1 };
        c.zeCommandListAppendLaunchKernel(list, kernel, &groups, Default::default(), 0, null_mut());
    }
}

/// What a log says. It is read with too little room first.
fn read(c: &Client, log: ze_module_build_log_handle_t) -> String {
    c.name(log.0, 1, "log");
    let mut size = 0;
    c.zeModuleBuildLogGetString(log, &mut size, null_mut());
    let mut text = vec![0u8; size + 1];
    for mut room in [size - 1, size + 1] {
        if c.zeModuleBuildLogGetString(log, &mut room, text.as_mut_ptr().cast())
            == ZE_RESULT_SUCCESS
        {
            c.fact("gives the same size", room == size);
        }
    }
    c.zeModuleBuildLogDestroy(log);
    String::from_utf8_lossy(&text[..size - 1]).into_owned()
}

fn descriptors(c: &Client) {
    let mut desc = c.spirv_desc("assembled.spvasm", &[], c"");
    match c.below(7) {
        0 => desc.pBuildFlags = null(),
        1 => desc.pNext = c.unknown_link(),
        2 => desc.pNext = c.link(ze_eu_count_ext_t::tagged()),
        3 => desc.format = ze_module_format_t(c.pick(&[2, 4, 0x7fff_ffff])),
        4 => desc.format = ZE_MODULE_FORMAT_NATIVE,
        5 => (desc.inputSize, desc.format) = (0, ze_module_format_t(c.pick(&[0, 1]))),
        _ => desc = c.module_desc("text", b"This is no module at all".into(), c""),
    }
    let mut log = Default::default();
    let module =
        c.make("module", |out| c.zeModuleCreate(c.context, c.device, &desc, out, &mut log));
    read(c, log);
    let Some(module) = module else { return };
    c.query(|out| c.zeModuleGetProperties(module, out));
    for name in [c"large", c"Large", c""] {
        c.kernel(module, name).into_iter().for_each(|kernel| describe(c, kernel));
    }
}

/// A value for one constant, which lasts as long as the process.
fn constant(c: &Client, id: u32) -> *const ze_module_constants_t {
    let value = c.mostly(std::ptr::from_ref(&5u64).cast::<c_void>(), &[null()]);
    let constants = Box::into_raw(Box::new(ze_module_constants_t {
        numConstants: c.mostly(1, &[0]),
        pConstantIds: Box::into_raw(Box::new(id)),
        pConstantValues: Box::into_raw(Box::new(value)),
    }));
    c.name(constants.addr(), 1, format!("constant{id}"));
    constants
}

fn constants(c: &Client) {
    let pConstants = constant(c, c.pick(&[3, 3, 0, 4, u32::MAX]));
    c.module(ze_module_desc_t { pConstants, ..c.spirv_desc("assembled.spvasm", &[], c"") });
}

fn look_up(c: &Client, module: ze_module_handle_t) {
    let variables = [c"used", c"unused", c"table", c"idle_table", c"of_twice"];
    for name in variables.into_iter().chain([c"twice", c"called", c"own", c"absent"]) {
        c.value(|size| c.zeModuleGetGlobalPointer(module, name.as_ptr(), size, &mut null_mut()));
        c.zeModuleGetFunctionPointer(module, name.as_ptr(), &mut null_mut());
    }
    c.zeModuleGetGlobalPointer(module, c"used".as_ptr(), null_mut(), null_mut());
}

/// Intel's driver repeats lines, in no fixed order, so each kind of line is compared as a set.
fn inspect(c: &Client, modules: &mut [ze_module_handle_t]) {
    let mut desc =
        ze_linkage_inspection_ext_desc_t { flags: c.pick(&[0, 1, 2, 4, 7, 7]), ..Tagged::tagged() };
    let mut log = Default::default();
    c.zeModuleInspectLinkageExt(&mut desc, modules.len() as u32, modules.as_mut_ptr(), &mut log);
    let text = read(c, log);
    let lines = text.lines().filter_map(|line| Some(line.split_once(">:  ")?.1));
    BTreeSet::from_iter(lines).into_iter().for_each(|line| c.fact(line, "listed"));
}

fn symbols(c: &Client) {
    let Some(mut library) = c.module(c.spirv_desc("library.cl", &[], c.pick(EXPORT_FLAGS))) else {
        return;
    };
    if c.one_in(3) {
        library = reload(c, library).unwrap_or(library);
    }
    look_up(c, library);
    if let Some(kernel) = c.kernel(library, c"own") {
        c.all(|count, out| c.zeKernelGetAllocationPropertiesExp(kernel, count, out));
    }
    let Some(user) = c.module(c.spirv_desc(c.pick(&FILES[2..]), &[], c"")) else { return };
    let create_kernels = || {
        c.query(|out| c.zeModuleGetProperties(user, out));
        [c"importer", c"bystander", c"absent"]
            .into_iter()
            .for_each(|name| _ = c.kernel(user, name));
    };
    create_kernels();
    let mut modules = [user, library];
    for count in [1, 2] {
        inspect(c, &mut modules[..count]);
        let mut log = Default::default();
        c.zeModuleDynamicLink(count as u32, modules.as_mut_ptr(), &mut log);
        read(c, log);
    }
    create_kernels();
    inspect(c, &mut modules[..1]);
}

/// Several inputs, linked as the module is created.
fn programs(c: &Client) {
    let parts =
        [c.pick(&FILES[2..]), c.mostly(FILES[1], &FILES[..1])].map(|it| c.spirv_desc(it, &[], c""));
    let sizes = parts.map(|it| it.inputSize);
    let mut inputs = parts.map(|it| it.pInputModule);
    let mut flags = [c"".as_ptr(), c.pick(&[c"", c"-ze-opt-large-register-file"]).as_ptr()];
    let mut constants = [null(), if c.one_in(4) { constant(c, 3) } else { null() }];
    let program = ze_module_program_exp_desc_t {
        count: 2,
        inputSizes: sizes.as_ptr(),
        pInputModules: inputs.as_mut_ptr(),
        pBuildFlags: flags.as_mut_ptr(),
        pConstants: constants.as_mut_ptr(),
        pNext: if c.one_in(8) { c.unknown_link() } else { null() },
        ..Tagged::tagged()
    };
    let Some(module) =
        c.module(ze_module_desc_t { pNext: c.link(program), inputSize: 1, ..parts[0] })
    else {
        return;
    };
    c.query(|out| c.zeModuleGetProperties(module, out));
    c.kernel(module, c"importer").into_iter().for_each(|kernel| describe(c, kernel));
}

/// OpenCL C, under a format that only Intel's driver has.
fn source(c: &Client) {
    let right = c"__attribute__((intel_reqd_sub_group_size(16))) kernel void k(global int *out) { *out = VALUE; }";
    let text = c.pick(&[right, right, c"kernel void k(nonsense"]).to_bytes_with_nul();
    let desc = c.module_desc(
        "source",
        text.into(),
        c.pick(&[c"-DVALUE=1", c"-D VALUE=2 -cl-intel-256-GRF-per-thread"]),
    );
    let module = c.module(ze_module_desc_t { format: ze_module_format_t(3), ..desc });
    module.and_then(|it| c.kernel(it, c"k")).into_iter().for_each(|kernel| describe(c, kernel));
}
