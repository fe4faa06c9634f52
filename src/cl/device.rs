//! Devices: the GPUs that Level Zero shows, in the same order and with the same properties.

use std::sync::Arc;

use once_cell::sync::OnceCell;
use zemock_abi::{ZE_DEVICE_PROPERTY_FLAG_ECC, ZE_DEVICE_PROPERTY_FLAG_INTEGRATED};
use zemock_runtime::{Driver, Runtime};

use super::abi::*;
use super::call::{Result, guard, put, write_handles};
use super::handles::{self, Object};
use super::info::{Info, unknown_query};
use super::platform;
use crate::ffi::state;

/// Those that add queries. The rest are extensions of OpenCL C.
const API_EXTENSIONS: &[&str] =
    &["cl_khr_icd", "cl_khr_device_uuid", "cl_khr_pci_bus_info", "cl_intel_device_attribute_query"];
/// The one way to divide a device: into its tiles.
const BY_TILE: [usize; 3] =
    [CL_DEVICE_PARTITION_BY_AFFINITY_DOMAIN, CL_DEVICE_AFFINITY_DOMAIN_NUMA, 0];

/// It lives as long as the process, as its Level Zero device does.
pub struct Device {
    pub gpu: &'static Arc<zemock_runtime::Device>,
    driver: &'static Driver,
    parent: Option<Handle>,
    tiles: OnceCell<Vec<Handle>>,
}

impl Object for Device {
    const NOUN: &'static str = "device";
    const INVALID: Status = CL_INVALID_DEVICE;
}

/// The devices that the platform lists.
pub fn roots() -> Result<&'static [Handle]> {
    static ROOTS: OnceCell<Vec<Handle>> = OnceCell::new();
    let of_driver = |driver: &'static Arc<Driver>| {
        driver.devices.iter().map(|gpu| Device::create(gpu, driver, None))
    };
    let list = |runtime: &'static Runtime| {
        runtime.drivers().filter(|driver| !driver.spec.is_npu).flat_map(of_driver).collect()
    };
    Ok(ROOTS.get_or_try_init(|| state::start().map(list))?)
}

pub unsafe extern "C" fn clGetDeviceInfo(
    device: Handle,
    query: u32,
    room: usize,
    value: *mut u8,
    size: Option<&mut usize>,
) -> Status {
    guard("clGetDeviceInfo", || {
        let device = handles::get::<Device>(device)?;
        let info = (device.identity(query))
            .or_else(|| device.limit(query))
            .or_else(|| device.language(query))
            .or_else(|| same_on_all(query));
        // SAFETY: the API's contract.
        unsafe { info.ok_or_else(unknown_query)?.write(room, value, size) }
    })
}

pub unsafe extern "C" fn clCreateSubDevices(
    parent: Handle,
    properties: *const usize,
    room: u32,
    devices: *mut Handle,
    count: Option<&mut u32>,
) -> Status {
    guard("clCreateSubDevices", || {
        let (device, runtime) = (handles::get::<Device>(parent)?, state::runtime()?);
        // SAFETY: the API's contract: a way of partitioning is followed by its value.
        let is_by_tile = unsafe {
            properties.as_ref() == Some(&CL_DEVICE_PARTITION_BY_AFFINITY_DOMAIN)
                && [CL_DEVICE_AFFINITY_DOMAIN_NUMA, CL_DEVICE_AFFINITY_DOMAIN_NEXT_PARTITIONABLE]
                    .contains(&*properties.add(1))
        };
        CL_INVALID_VALUE.unless(is_by_tile, "a device can be partitioned only by NUMA domain")?;
        let tiles = device.tiles.get_or_init(|| {
            let create = |&id| Device::create(runtime.device(id), device.driver, Some(parent));
            device.gpu.spec.sub_devices.iter().map(create).collect()
        });
        if tiles.is_empty() {
            return Err(CL_DEVICE_PARTITION_FAILED.quietly());
        }
        let fits = devices.is_null() || tiles.len() <= room as usize;
        CL_INVALID_VALUE.unless(fits, "num_devices is less than the number of tiles")?;
        // SAFETY: the API's contract.
        unsafe { write_handles(tiles, room, devices, count) }
    })
}

pub extern "C" fn clRetainDevice(device: Handle) -> Status {
    guard("clRetainDevice", || handles::get::<Device>(device).map(drop))
}

pub extern "C" fn clReleaseDevice(device: Handle) -> Status {
    guard("clReleaseDevice", || handles::get::<Device>(device).map(drop))
}

impl Device {
    fn create(
        gpu: &'static Arc<zemock_runtime::Device>,
        driver: &'static Driver,
        parent: Option<Handle>,
    ) -> Handle {
        handles::create(Self { gpu, driver, parent, tiles: OnceCell::new() })
    }

    /// Which device this is, and its place in the hierarchy.
    fn identity(&self, query: u32) -> Option<Info> {
        let (facts, pci) = (&self.gpu.properties, self.gpu.card.spec.pci);
        let tiles = self.gpu.spec.sub_devices.len() as u32;
        let if_divisible = |value: usize| if tiles > 0 { value } else { 0 };
        Some(match query {
            CL_DEVICE_NAME => facts.name.as_str().into(),
            CL_DEVICE_VENDOR_ID => facts.vendorId.into(),
            CL_DEVICE_ID_INTEL => facts.deviceId.into(),
            CL_DEVICE_IP_VERSION_INTEL => facts.ipVersion.into(),
            CL_DEVICE_UUID_KHR => Info::from_iter(self.gpu.spec.uuid.0),
            CL_DRIVER_UUID_KHR => Info::from_iter(self.driver.spec.uuid.0),
            CL_DRIVER_VERSION => self.driver.spec.version_string.as_str().into(),
            CL_DEVICE_PCI_BUS_INFO_KHR => Info::from_iter::<[u32; 4]>([
                pci.domain.into(),
                pci.bus.into(),
                pci.device.into(),
                pci.function.into(),
            ]),
            CL_DEVICE_PARENT_DEVICE => self.parent.unwrap_or(Handle::NULL).into(),
            CL_DEVICE_PARTITION_TYPE => self.parent.iter().flat_map(|_| BY_TILE).collect(),
            CL_DEVICE_PARTITION_MAX_SUB_DEVICES => tiles.into(),
            CL_DEVICE_PARTITION_PROPERTIES => {
                if_divisible(CL_DEVICE_PARTITION_BY_AFFINITY_DOMAIN).into()
            }
            CL_DEVICE_PARTITION_AFFINITY_DOMAIN => if_divisible(
                CL_DEVICE_AFFINITY_DOMAIN_NUMA | CL_DEVICE_AFFINITY_DOMAIN_NEXT_PARTITIONABLE,
            )
            .into(),
            _ => return None,
        })
    }

    /// How much it has of everything.
    fn limit(&self, query: u32) -> Option<Info> {
        let facts = &self.gpu.properties;
        let size = |number: u32| Info::from(number as usize);
        let sub_group_sizes = facts.subGroupSizes.iter().copied();
        Some(match query {
            CL_DEVICE_MAX_CLOCK_FREQUENCY => facts.coreClockRate.into(),
            CL_DEVICE_MAX_COMPUTE_UNITS => facts.eu_count().into(),
            CL_DEVICE_NUM_SLICES_INTEL => facts.numSlices.into(),
            CL_DEVICE_NUM_SUB_SLICES_PER_SLICE_INTEL => facts.numSubslicesPerSlice.into(),
            CL_DEVICE_NUM_EUS_PER_SUB_SLICE_INTEL => facts.numEUsPerSubslice.into(),
            CL_DEVICE_NUM_THREADS_PER_EU_INTEL => facts.numThreadsPerEU.into(),
            CL_DEVICE_MAX_WORK_GROUP_SIZE => size(facts.maxTotalGroupSize),
            CL_DEVICE_MAX_WORK_ITEM_SIZES => Info::from_iter(
                [facts.maxGroupSizeX, facts.maxGroupSizeY, facts.maxGroupSizeZ].map(size),
            ),
            CL_DEVICE_SUB_GROUP_SIZES_INTEL => sub_group_sizes.map(size).collect(),
            CL_DEVICE_PREFERRED_WORK_GROUP_SIZE_MULTIPLE => size(sub_group_sizes.max()?),
            CL_DEVICE_MAX_NUM_SUB_GROUPS => {
                (facts.maxTotalGroupSize / sub_group_sizes.min()?).into()
            }
            // oneDNN asks whatever the extensions are. Both APIs number the flags alike.
            CL_DEVICE_SHARED_SYSTEM_MEM_CAPABILITIES_INTEL => {
                u64::from(facts.sharedSystemAllocCapabilities).into()
            }
            CL_DEVICE_GLOBAL_MEM_SIZE => facts.totalSize.into(),
            CL_DEVICE_GLOBAL_MEM_CACHE_SIZE => facts.cacheSize.into(),
            CL_DEVICE_MAX_MEM_ALLOC_SIZE
            | CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE
            | CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE
            | CL_DEVICE_GLOBAL_VARIABLE_PREFERRED_TOTAL_SIZE => facts.maxMemAllocSize.into(),
            CL_DEVICE_LOCAL_MEM_SIZE => size(facts.maxSharedLocalMemory),
            CL_DEVICE_MAX_PARAMETER_SIZE => size(facts.maxArgumentsSize),
            CL_DEVICE_PRINTF_BUFFER_SIZE => size(facts.printfBufferSize),
            CL_DEVICE_PROFILING_TIMER_RESOLUTION => facts.timer_period().into(),
            CL_DEVICE_ERROR_CORRECTION_SUPPORT => {
                (facts.flags & ZE_DEVICE_PROPERTY_FLAG_ECC != 0).into()
            }
            CL_DEVICE_HOST_UNIFIED_MEMORY => {
                (facts.flags & ZE_DEVICE_PROPERTY_FLAG_INTEGRATED != 0).into()
            }
            CL_DEVICE_IMAGE2D_MAX_WIDTH | CL_DEVICE_IMAGE2D_MAX_HEIGHT => {
                size(facts.maxImageDims2D)
            }
            CL_DEVICE_IMAGE3D_MAX_WIDTH
            | CL_DEVICE_IMAGE3D_MAX_HEIGHT
            | CL_DEVICE_IMAGE3D_MAX_DEPTH => size(facts.maxImageDims3D),
            CL_DEVICE_IMAGE_MAX_BUFFER_SIZE => facts.maxImageBufferSize.into(),
            CL_DEVICE_IMAGE_MAX_ARRAY_SIZE => size(facts.maxImageArraySlices),
            CL_DEVICE_MAX_SAMPLERS => facts.maxSamplers.into(),
            CL_DEVICE_MAX_READ_IMAGE_ARGS => facts.maxReadImageArgs.into(),
            CL_DEVICE_MAX_WRITE_IMAGE_ARGS | CL_DEVICE_MAX_READ_WRITE_IMAGE_ARGS => {
                facts.maxWriteImageArgs.into()
            }
            _ => return None,
        })
    }

    /// What its kernels may use.
    fn language(&self, query: u32) -> Option<Info> {
        let (facts, features) = (&self.gpu.properties, self.gpu.opencl_c_features());
        let extensions = || [API_EXTENSIONS, &features.extensions()].concat();
        Some(match query {
            CL_DEVICE_EXTENSIONS => extensions().join(" ").into(),
            CL_DEVICE_EXTENSIONS_WITH_VERSION => Info::named_versions(&extensions(), version(1, 0)),
            CL_DEVICE_OPENCL_C_FEATURES => {
                Info::named_versions(&features.optional_features(), version(3, 0))
            }
            CL_DEVICE_IMAGE_SUPPORT => features.images.into(),
            CL_DEVICE_HALF_FP_CONFIG => fp_config(facts.fp16flags),
            CL_DEVICE_SINGLE_FP_CONFIG => fp_config(facts.fp32flags),
            CL_DEVICE_DOUBLE_FP_CONFIG => fp_config(facts.fp64flags),
            // A width of 0 says that the type is missing.
            CL_DEVICE_PREFERRED_VECTOR_WIDTH_HALF | CL_DEVICE_NATIVE_VECTOR_WIDTH_HALF => {
                features.fp16.into()
            }
            CL_DEVICE_PREFERRED_VECTOR_WIDTH_DOUBLE | CL_DEVICE_NATIVE_VECTOR_WIDTH_DOUBLE => {
                features.fp64.into()
            }
            CL_DEVICE_FEATURE_CAPABILITIES_INTEL => {
                let has_dp4a = facts.moduleFlags & zemock_abi::ZE_DEVICE_MODULE_FLAG_DP4A != 0;
                if has_dp4a { CL_DEVICE_FEATURE_FLAG_DP4A_INTEL } else { 0 }.into()
            }
            _ => return None,
        })
    }
}

/// The two APIs number the flags alike, except that each has the other's last two.
fn fp_config(flags: zemock_abi::ze_device_fp_flags_t) -> Info {
    use zemock_abi::{ZE_DEVICE_FP_FLAG_ROUNDED_DIVIDE_SQRT, ZE_DEVICE_FP_FLAG_SOFT_FLOAT};
    let last_two = ZE_DEVICE_FP_FLAG_ROUNDED_DIVIDE_SQRT | ZE_DEVICE_FP_FLAG_SOFT_FLOAT;
    let has_one = (flags & last_two).count_ones() == 1;
    u64::from(if has_one { flags ^ last_two } else { flags }).into()
}

fn same_on_all(query: u32) -> Option<Info> {
    Some(match query {
        CL_DEVICE_TYPE => CL_DEVICE_TYPE_GPU.into(),
        CL_DEVICE_PLATFORM => platform::handle().into(),
        CL_DEVICE_VENDOR => platform::VENDOR.into(),
        CL_DEVICE_PROFILE => platform::PROFILE.into(),
        CL_DEVICE_VERSION => platform::VERSION.into(),
        CL_DEVICE_NUMERIC_VERSION => version(3, 0).into(),
        CL_DEVICE_OPENCL_C_VERSION => "OpenCL C 1.2 ".into(),
        CL_DEVICE_OPENCL_C_ALL_VERSIONS => Info::from_iter(
            [version(1, 0), version(1, 1), version(1, 2), version(3, 0)]
                .map(|version| Info::named_versions(&["OpenCL C"], version)),
        ),
        CL_DEVICE_AVAILABLE
        | CL_DEVICE_COMPILER_AVAILABLE
        | CL_DEVICE_LINKER_AVAILABLE
        | CL_DEVICE_ENDIAN_LITTLE
        | CL_DEVICE_PREFERRED_INTEROP_USER_SYNC
        | CL_DEVICE_GENERIC_ADDRESS_SPACE_SUPPORT
        | CL_DEVICE_WORK_GROUP_COLLECTIVE_FUNCTIONS_SUPPORT => true.into(),
        CL_DEVICE_REFERENCE_COUNT
        | CL_DEVICE_PREFERRED_VECTOR_WIDTH_CHAR..=CL_DEVICE_PREFERRED_VECTOR_WIDTH_FLOAT
        | CL_DEVICE_NATIVE_VECTOR_WIDTH_CHAR..=CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT => 1_u32.into(),
        CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS => 3_u32.into(),
        CL_DEVICE_ADDRESS_BITS | CL_DEVICE_GLOBAL_MEM_CACHELINE_SIZE => 64_u32.into(),
        // The least that the specification allows. The first is in bits.
        CL_DEVICE_MEM_BASE_ADDR_ALIGN => 1024_u32.into(),
        CL_DEVICE_MIN_DATA_TYPE_ALIGN_SIZE => 128_u32.into(),
        CL_DEVICE_MAX_CONSTANT_ARGS => 8_u32.into(),
        CL_DEVICE_GLOBAL_MEM_CACHE_TYPE => CL_READ_WRITE_CACHE.into(),
        CL_DEVICE_LOCAL_MEM_TYPE => CL_LOCAL.into(),
        CL_DEVICE_ATOMIC_MEMORY_CAPABILITIES | CL_DEVICE_ATOMIC_FENCE_CAPABILITIES => {
            ALL_ATOMIC_CAPABILITIES.into()
        }
        // All that follows is absent, and is zero or empty in the type of its query.
        CL_DEVICE_LUID_VALID_KHR
        | CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT
        | CL_DEVICE_SUB_GROUP_INDEPENDENT_FORWARD_PROGRESS
        | CL_DEVICE_PIPE_SUPPORT
        | CL_DEVICE_NODE_MASK_KHR
        | CL_DEVICE_IMAGE_PITCH_ALIGNMENT
        | CL_DEVICE_IMAGE_BASE_ADDRESS_ALIGNMENT
        | CL_DEVICE_QUEUE_ON_DEVICE_PREFERRED_SIZE..=CL_DEVICE_MAX_ON_DEVICE_EVENTS
        | CL_DEVICE_MAX_PIPE_ARGS..=CL_DEVICE_PREFERRED_LOCAL_ATOMIC_ALIGNMENT => 0_u32.into(),
        CL_DEVICE_LUID_KHR
        | CL_DEVICE_EXECUTION_CAPABILITIES
        | CL_DEVICE_QUEUE_ON_HOST_PROPERTIES
        | CL_DEVICE_QUEUE_ON_DEVICE_PROPERTIES
        | CL_DEVICE_DEVICE_ENQUEUE_CAPABILITIES
        | CL_DEVICE_SVM_CAPABILITIES => 0_u64.into(),
        CL_DEVICE_BUILT_IN_KERNELS
        | CL_DEVICE_IL_VERSION
        | CL_DEVICE_LATEST_CONFORMANCE_VERSION_PASSED => "".into(),
        CL_DEVICE_BUILT_IN_KERNELS_WITH_VERSION | CL_DEVICE_ILS_WITH_VERSION => {
            Info::named_versions(&[], 0)
        }
        _ => return None,
    })
}

pub unsafe extern "C" fn clGetDeviceIDs(
    platform: Handle,
    types: u64,
    room: u32,
    devices: *mut Handle,
    mut count: Option<&mut u32>,
) -> Status {
    guard("clGetDeviceIDs", || {
        handles::get::<platform::Platform>(platform)?;
        // Callers read the count after CL_DEVICE_NOT_FOUND too.
        put(count.as_deref_mut(), 0);
        // SAFETY: the API's contract.
        unsafe { write_handles(devices_of(types)?, room, devices, count) }
    })
}

/// Never empty.
pub fn devices_of(types: u64) -> Result<&'static [Handle]> {
    let is_valid = types != 0 && (types & !KNOWN_DEVICE_TYPES == 0 || types >= CL_DEVICE_TYPE_ALL);
    CL_INVALID_DEVICE_TYPE.unless(is_valid, "device_type is no set of device types")?;
    let devices = match (types & CL_DEVICE_TYPE_GPU, types & CL_DEVICE_TYPE_DEFAULT) {
        (0, 0) => None,
        (0, _) => roots()?.get(..1),
        _ => Some(roots()?),
    };
    devices.filter(|devices| !devices.is_empty()).ok_or(CL_DEVICE_NOT_FOUND.quietly())
}
