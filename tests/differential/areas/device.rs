//! Drivers, devices, their properties and the fabric.

use std::ffi::{CStr, CString, c_char};
use std::ptr::null_mut;

use zemock_abi::*;

use super::Reason::*;
use super::{Area, scenarios};
use crate::client::{Client, INTEL_FUNCTIONS};

pub const AREA: Area = Area {
    name: "device",
    scenarios: scenarios![
        extensions / 1000,
        driver,
        hierarchy,
        properties / 4,
        lists,
        peers,
        fabric
    ],
    deliberate: &[
        // It has no kernel driver to ask.
        (Simulation, "zeDevice*Properties(*): *name: *"),
        (Simulation, "ze*Properties*(*): uuid: *"),
        (Simulation, "zeDevice*Properties(*): *ClockRate: *"),
        (Simulation, "zeDeviceGetProperties(*): timerResolution: *"),
        (Simulation, "zeDeviceGetProperties(*): maxMemAllocSize: *"),
        (Simulation, "zeDeviceGetProperties(*): link.currUsableMemSize: *"),
        (Simulation, "zeDeviceGetProperties(*): link.readonlyCapability: *"),
        (Simulation, "zeDeviceGetProperties(*): card ERROR_UNINITIALIZED*LUIDs*"),
        (Simulation, "zeDeviceGetMemoryProperties(*): *totalSize: *"),
        (Simulation, "zeDeviceGetMemoryProperties(*): link.*"),
        (Simulation, "zeDeviceGetCacheProperties(*): *cacheSize: *"),
        (Simulation, "zeDeviceGetImageProperties(*): maxImageBufferSize: *"),
        (Simulation, "zeDeviceGetExternalMemoryProperties(*): memoryAllocation*: card 0, *"),
        (Simulation, "zeDevicePciGetPropertiesExt(*): card ERROR_UNINITIALIZED*"),
        (Simulation, "zeFabricVertexGetPropertiesExp(*): address: *"),
        // It has no links between cards.
        (Simulation, "zeDeviceCanAccessPeer(*): value: card 0, zemock 1"),
        (Simulation, "zeDeviceGetP2PProperties(*): *: card 0, *"),
        (Simulation, "zeDeviceGetP2PProperties(*): *Unit: card *UNKNOWN, *"),
        (Simulation, "zeFabricEdgeGetExp(*): count: card 0, zemock 1"),
        (NotImplemented, "zeDriverGetExtensionProperties(*): ZET_*"),
        (NotImplemented, "zeDriverGetExtensionProperties(*): ZE_*_rtas*"),
        (NotImplemented, "zeDriverGetExtensionProperties(*): ZE_extension_raytracing*"),
        (NotImplemented, "zeDriverGetExtensionProperties(*): count: *"),
        (NotImplemented, "zeDriverGetExtensionFunctionAddress(*Metric*): card SUCCESS*"),
        (
            NotImplemented,
            "zeDriverGetExtensionFunctionAddress(*zexCommandListAppendMI*): card SUCCESS*",
        ),
        (
            NotImplemented,
            "zeDriverGetExtensionFunctionAddress(*zexCommandListAppendCustomOperation*): card SUCCESS*",
        ),
        (
            NotImplemented,
            "zeDriverGetExtensionFunctionAddress(*zexCommandListAppendJump*): card SUCCESS*",
        ),
        (
            NotImplemented,
            "zeDriverGetExtensionFunctionAddress(*zexCommandList*Label*): card SUCCESS*",
        ),
        (
            NotImplemented,
            "zeDriverGetExtensionFunctionAddress(*zexCommandList*NativeBinary*): card SUCCESS*",
        ),
        (
            NotImplemented,
            "zeDriverGetExtensionFunctionAddress(*zexCommandListTempMem*): card SUCCESS*",
        ),
        (
            NotImplemented,
            "zeDriverGetExtensionFunctionAddress(*zexCommandListVerifyMemory*): card SUCCESS*",
        ),
        (NotImplemented, "zeDriverGetExtensionFunctionAddress(*zex*Variable*): card SUCCESS*"),
        (Unspecified, "zeDriverGetProperties(*): driverVersion: *"),
        (Unspecified, "zeDriverGetApiVersion(*): value: *zemock ZE_API_VERSION_1_6"),
        (Unspecified, "zeIntelGetDriverVersionString(*): size: card 10, zemock 12"),
        (Unspecified, "zeIntelGetDriverVersionString(*): text: *zemock \"1.6.*"),
    ],
    prepare: || Ok(()),
};

/// Functions that Intel's driver serves by name, and zemock does not.
const NOT_SERVED: &[&str] = &[
    // These write or read the card's own command stream.
    "zexCommandListAppendCustomOperation",
    "zexCommandListAppendJump",
    "zexCommandListAppendLoadRegVariable",
    "zexCommandListAppendMILoadRegImm",
    "zexCommandListAppendMILoadRegMem",
    "zexCommandListAppendMILoadRegReg",
    "zexCommandListAppendMIMath",
    "zexCommandListAppendMIStoreRegMem",
    "zexCommandListAppendStoreRegVariable",
    "zexCommandListAppendVariableLaunchKernel",
    "zexCommandListGetLabel",
    "zexCommandListGetNativeBinary",
    "zexCommandListGetVariable",
    "zexCommandListGetVariablesList",
    "zexCommandListLoadNativeBinary",
    "zexCommandListSetLabel",
    "zexCommandListTempMemGetSize",
    "zexCommandListTempMemSet",
    "zexCommandListTempMemSetEleCount",
    "zexCommandListVerifyMemory",
    "zexKernelSetArgumentVariable",
    "zexKernelSetVariableGroupSize",
    "zexVariableGetInfo",
    "zexVariableSetValue",
];

fn extensions(c: &Client) {
    for listed in c.all(|count, out| c.zeDriverGetExtensionProperties(c.driver, count, out)) {
        // SAFETY: the name is terminated.
        let name = unsafe { CStr::from_ptr(listed.name.as_ptr()) };
        c.field(&name.to_string_lossy(), &listed.version);
    }
    for &name in [FUNCTIONS, INTEL_FUNCTIONS, NOT_SERVED, &["zeAbsent", ""]].concat().iter() {
        let name = CString::new(name).unwrap_or_default();
        c.zeDriverGetExtensionFunctionAddress(c.driver, name.as_ptr(), &mut null_mut());
    }
}

fn driver(c: &Client) {
    c.zeInit(c.pick(&[0, ZE_INIT_FLAG_GPU_ONLY, 3]));
    let mut kinds =
        ze_init_driver_type_desc_t { flags: c.pick(&[1, 3, u32::MAX]), ..Tagged::tagged() };
    let kinds = &raw mut kinds;
    c.all(|count, out| c.zeInitDrivers(count, out, kinds));
    c.all(|count, out| c.zeDriverGet(count, out));
    c.value(|out| c.zeDriverGetApiVersion(c.driver, out));
    let properties = |out| c.zeDriverGetProperties(c.driver, out);
    c.query_linked::<_, ze_driver_ddi_handles_ext_properties_t>(properties);
    c.query_linked::<_, ze_driver_memory_free_ext_properties_t>(properties);
    c.query_with(Tagged::tagged(), c.unknown_link(), properties);
    c.query(|out| c.zeDriverGetIpcProperties(c.driver, out));
    c.zeDriverGetLastErrorDescription(c.driver, &mut std::ptr::null());
    let (mut text, mut size) = ([0 as c_char; 64], 0);
    c.zeIntelGetDriverVersionString(c.driver, null_mut(), &mut size);
    c.field("size", &size);
    c.zeIntelGetDriverVersionString(c.driver, text.as_mut_ptr(), &mut size);
    c.field("text", &text);
    let default = c.zeDriverGetDefaultContext(c.driver);
    c.zeContextGetStatus(default);
}

fn hierarchy(c: &Client) {
    let show = |devices: Vec<ze_device_handle_t>| {
        devices.iter().enumerate().for_each(|(index, it)| c.field(&index.to_string(), it))
    };
    show(c.some(Default::default(), |count, out| c.zeDeviceGet(c.driver, count, out)));
    show(c.some(Default::default(), |count, out| c.zeDeviceGetSubDevices(c.device, count, out)));
    c.value(|out| c.zeDeviceGetRootDevice(c.device, out));
    c.zeDeviceGetStatus(c.device);
    c.zeDeviceSynchronize(c.device);
    c.zeDeviceGetGlobalTimestamps(c.device, &mut 0, &mut 0);
}

fn properties(c: &Client) {
    macro_rules! with_each {
        ($call:expr; $($link:ty),*) => {
            c.query($call);
            c.query_with(Tagged::tagged(), c.unknown_link(), $call);
            $(c.query_linked::<_, $link>($call);)*
        };
    }
    let core = |out| c.zeDeviceGetProperties(c.device, out);
    with_each!(core; ze_device_luid_ext_properties_t, ze_eu_count_ext_t, ze_device_ip_version_ext_t,
        ze_event_query_kernel_timestamps_ext_properties_t, ze_mutable_command_list_exp_properties_t,
        ze_record_replay_graph_ext_properties_t, ze_record_replay_graph_exp_properties_t,
        ze_device_usablemem_size_ext_properties_t, ze_device_readonly_memory_ext_properties_t,
        ze_intel_device_block_array_exp_properties_t, ze_intel_xe_device_exp_properties_t,
        ze_intel_device_command_list_wait_on_memory_data_size_exp_desc_t);
    for stype in [ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2, Default::default()] {
        let mut count = ze_eu_count_ext_t::tagged();
        c.query_with(
            ze_device_properties_t { stype, ..Default::default() },
            (&raw mut count).cast(),
            core,
        );
        c.fields("link.", &count);
    }

    let module = |out| c.zeDeviceGetModuleProperties(c.device, out);
    with_each!(module; ze_float_atomic_ext_properties_t, ze_scheduling_hint_exp_properties_t,
        ze_intel_device_module_dp_exp_properties_t, zex_device_module_register_file_exp_t,
        zex_bfloat16_atomic_ext_properties_t);
    let mut sizes = [0u32; 8];
    let mut files = zex_device_module_register_file_exp_t {
        registerFileSizesCount: c.pick(&[1, 8]),
        registerFileSizes: sizes.as_mut_ptr(),
        ..Tagged::tagged()
    };
    c.query_with(Default::default(), (&raw mut files).cast(), module);
    c.field("registerFileSizes", &sizes);

    with_each!(|out| c.zeDeviceGetMemoryProperties(c.device, &mut 1, out); ze_device_memory_ext_properties_t);
    with_each!(|out| c.zeDeviceGetCacheProperties(c.device, &mut 1, out);
        ze_device_cache_line_size_ext_t);
    with_each!(|out| c.zeDeviceGetImageProperties(c.device, out);
        ze_device_pitched_alloc_exp_properties_t, ze_pitched_alloc_2dimage_linear_pitch_exp_info_t);
    with_each!(|out| c.zeDeviceGetComputeProperties(c.device, out););
    with_each!(|out| c.zeDeviceGetMemoryAccessProperties(c.device, out););
    with_each!(|out| c.zeDeviceGetExternalMemoryProperties(c.device, out););
    with_each!(|out| c.zeDevicePciGetPropertiesExt(c.device, out););
}

/// The properties that come in arrays.
fn lists(c: &Client) {
    fn compare<T: Show + Tagged>(c: &Client, call: impl FnOnce(*mut u32, *mut T) -> ze_result_t) {
        for (index, item) in c.some(T::tagged(), call).iter().enumerate() {
            c.fields(&format!("{index}."), item);
        }
    }
    match c.below(4) {
        0 => {
            compare(c, |count, out| c.zeDeviceGetCommandQueueGroupProperties(c.device, count, out))
        }
        1 => compare(c, |count, out| c.zeDeviceGetMemoryProperties(c.device, count, out)),
        2 => compare(c, |count, out| c.zeDeviceGetCacheProperties(c.device, count, out)),
        _ => compare(c, |count, out| c.zeDeviceGetVectorWidthPropertiesExt(c.device, count, out)),
    }
}

fn peers(c: &Client) {
    let peer = c.pick(&c.devices);
    c.value(|out| c.zeDeviceCanAccessPeer(c.device, peer, out));
    let properties = |out| c.zeDeviceGetP2PProperties(c.device, peer, out);
    c.query_linked::<_, ze_device_p2p_bandwidth_exp_properties_t>(properties);
}

fn fabric(c: &Client) {
    c.all(|count, out| c.zeFabricVertexGetExp(c.driver, count, out));
    let vertex = |name, device| c.make(name, |out| c.zeDeviceGetFabricVertexExp(device, out));
    let (Some(one), Some(other)) = (vertex("one", c.device), vertex("other", c.pick(&c.devices)))
    else {
        return;
    };
    c.value(|out| c.zeFabricVertexGetDeviceExp(one, out));
    c.query(|out| c.zeFabricVertexGetPropertiesExp(one, out));
    c.all(|count, out| c.zeFabricVertexGetSubVerticesExp(one, count, out));
    for edge in c.all(|count, out| c.zeFabricEdgeGetExp(one, other, count, out)) {
        c.query(|out| c.zeFabricEdgeGetPropertiesExp(edge, out));
        c.zeFabricEdgeGetVerticesExp(edge, &mut Default::default(), &mut Default::default());
    }
}
