//! Devices and their properties.

use super::memory::EXTERNAL;
use crate::ffi::prelude::*;

/// A structure with the listed fields taken from the same-named ones of `$from`.
macro_rules! copied {
    ($record:ident from $from:ident { $($field:ident),* $(; $($other:ident: $value:expr),*)? $(,)? }) => {
        $record { $($field: $from.$field,)* $($($other: $value,)*)? ..Default::default() }
    };
}

/// `timerResolution` is in Hz with the 1.2 tag, and otherwise in nanoseconds.
pub fn core_properties(
    facts: &zemock_topology::Properties,
    uuid: zemock_topology::Uuid,
    stype: ze_structure_type_t,
) -> ze_device_properties_t {
    let in_hertz = stype == ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2;
    copied!(ze_device_properties_t from facts {
        vendorId, deviceId, flags, coreClockRate, maxMemAllocSize, maxHardwareContexts,
        maxCommandQueuePriority, numThreadsPerEU, physicalEUSimdWidth, numEUsPerSubslice,
        numSubslicesPerSlice, numSlices, timestampValidBits, kernelTimestampValidBits;
        r#type: facts.deviceType,
        timerResolution: if in_hertz { facts.timerResolution } else { facts.timer_period() },
        uuid: ze_device_uuid_t { id: uuid.0 },
        name: c_array(&facts.name),
    })
}

impl Api {
    pub fn zeDeviceGet(
        driver: &Arc<Driver>,
        count: Out<u32>,
        devices: OutList<ze_device_handle_t>,
    ) -> Result<()> {
        // Intel's driver has this check here alone, and gives this code.
        ensure!(
            count.get() == 0 || !devices.is_null(),
            NullHandle,
            "phDevices is null, but the count is not 0"
        );
        devices.fill(count, &driver.devices, handles::of_permanent)
    }

    pub fn zeDeviceGetRootDevice(
        device: &Arc<Device>,
        root: Out<ze_device_handle_t>,
    ) -> Result<()> {
        let handle = |id| handles::of_permanent(runtime()?.device(id));
        root.set(device.spec.root.map(handle).transpose()?.unwrap_or_default())
    }

    pub fn zeDeviceGetSubDevices(
        device: &Arc<Device>,
        count: Out<u32>,
        tiles: OutList<ze_device_handle_t>,
    ) -> Result<()> {
        tiles.fill(count, &device.spec.sub_devices, |&id| {
            handles::of_permanent(runtime()?.device(id))
        })
    }

    pub fn zeDeviceGetProperties(
        device: &Arc<Device>,
        out: Properties<ze_device_properties_t>,
    ) -> Result<()> {
        let facts = &device.properties;
        out.extend(|ip: &mut ze_device_ip_version_ext_t| ip.ipVersion = facts.ipVersion);
        out.extend(|eus: &mut ze_eu_count_ext_t| eus.numTotalEUs = facts.eu_count());
        out.extend(|usable: &mut ze_device_usablemem_size_ext_properties_t| {
            usable.currUsableMemSize = device.free_memory()
        });
        out.extend(|mutable: &mut ze_mutable_command_list_exp_properties_t| {
            mutable.mutableCommandFlags = MUTABLE
        });
        out.extend(|queries: &mut ze_event_query_kernel_timestamps_ext_properties_t| {
            queries.flags = ZE_EVENT_QUERY_KERNEL_TIMESTAMPS_EXT_FLAG_KERNEL
                | ZE_EVENT_QUERY_KERNEL_TIMESTAMPS_EXT_FLAG_SYNCHRONIZED;
        });
        out.extend(|mapping: &mut ze_device_readonly_memory_ext_properties_t| {
            mapping.readonlyCapability = ZE_DEVICE_READONLY_MEMORY_CAPABILITY_ENFORCED
        });
        let subdeviceId = device.spec.subdevice_id;
        out.set(ze_device_properties_t {
            subdeviceId,
            ..core_properties(facts, device.spec.uuid, out.stype())
        })
    }

    pub fn zeDeviceGetComputeProperties(
        device: &Arc<Device>,
        out: Properties<ze_device_compute_properties_t>,
    ) -> Result<()> {
        let facts = &device.properties;
        out.set(copied!(ze_device_compute_properties_t from facts {
            maxTotalGroupSize, maxGroupSizeX, maxGroupSizeY, maxGroupSizeZ,
            maxGroupCountX, maxGroupCountY, maxGroupCountZ, maxSharedLocalMemory;
            numSubGroupSizes: facts.subGroupSizes.len() as u32,
            subGroupSizes: std::array::from_fn(|index| facts.subGroupSizes.get(index).copied().unwrap_or(0)),
        }))
    }

    pub fn zeDeviceGetModuleProperties(
        device: &Arc<Device>,
        out: Properties<ze_device_module_properties_t>,
    ) -> Result<()> {
        let facts = &device.properties;
        out.extend(|hints: &mut ze_scheduling_hint_exp_properties_t| {
            hints.schedulingHintFlags = super::kernel::SCHEDULING_HINTS
        });
        out.extend(|atomics: &mut ze_float_atomic_ext_properties_t| {
            // Every operation, in global and in local memory, for each type that the device has.
            let all =
                ze_device_fp_atomic_ext_flag_t::NAMES.iter().fold(0, |all, (_, flag)| all | flag);
            [atomics.fp16Flags, atomics.fp32Flags, atomics.fp64Flags] =
                [facts.fp16flags, facts.fp32flags, facts.fp64flags]
                    .map(|has| if has == 0 { 0 } else { all });
        });
        out.set(copied!(ze_device_module_properties_t from facts {
            spirvVersionSupported, fp16flags, fp32flags, fp64flags, maxArgumentsSize, printfBufferSize;
            flags: facts.moduleFlags,
        }))
    }

    pub fn zeDeviceGetCommandQueueGroupProperties(
        device: &Arc<Device>,
        count: Out<u32>,
        groups: OutList<ze_command_queue_group_properties_t>,
    ) -> Result<()> {
        groups.fill_properties(count, &device.spec.queue_groups, |out, group| {
            out.set(copied!(ze_command_queue_group_properties_t from group { flags, maxMemoryFillPatternSize, numQueues }))
        })
    }

    pub fn zeDeviceGetMemoryProperties(
        device: &Arc<Device>,
        count: Out<u32>,
        memories: OutList<ze_device_memory_properties_t>,
    ) -> Result<()> {
        memories.fill_properties(count, [&device.properties], |out, facts| {
            out.extend(|more: &mut ze_device_memory_ext_properties_t| {
                (more.r#type, more.physicalSize) = (facts.memoryType, facts.physicalSize);
                (more.readBandwidth, more.writeBandwidth) =
                    (facts.readBandwidth, facts.writeBandwidth);
                more.bandwidthUnit = facts.bandwidthUnit;
            });
            out.set(copied!(ze_device_memory_properties_t from facts {
                maxClockRate, maxBusWidth, totalSize;
                flags: facts.memoryFlags, name: c_array(&facts.memoryName),
            }))
        })
    }

    pub fn zeDeviceGetMemoryAccessProperties(
        device: &Arc<Device>,
        out: Properties<ze_device_memory_access_properties_t>,
    ) -> Result<()> {
        let facts = &device.properties;
        out.set(copied!(ze_device_memory_access_properties_t from facts {
            hostAllocCapabilities, deviceAllocCapabilities, sharedSingleDeviceAllocCapabilities,
            sharedCrossDeviceAllocCapabilities, sharedSystemAllocCapabilities,
        }))
    }

    pub fn zeDeviceGetCacheProperties(
        device: &Arc<Device>,
        count: Out<u32>,
        caches: OutList<ze_device_cache_properties_t>,
    ) -> Result<()> {
        caches.fill_properties(count, [&device.properties], |out, facts| {
            out.set(ze_device_cache_properties_t {
                flags: facts.cacheFlags,
                cacheSize: facts.cacheSize as usize,
                ..Default::default()
            })
        })
    }

    pub fn zeDeviceGetImageProperties(
        device: &Arc<Device>,
        out: Properties<ze_device_image_properties_t>,
    ) -> Result<()> {
        let facts = &device.properties;
        out.set(copied!(ze_device_image_properties_t from facts {
            maxImageDims1D, maxImageDims2D, maxImageDims3D, maxImageBufferSize, maxImageArraySlices,
            maxSamplers, maxReadImageArgs, maxWriteImageArgs,
        }))
    }

    pub fn zeDeviceGetExternalMemoryProperties(
        device: &Arc<Device>,
        out: Properties<ze_device_external_memory_properties_t>,
    ) -> Result<()> {
        let for_images = if device.has_images() { EXTERNAL } else { 0 };
        out.set(ze_device_external_memory_properties_t {
            imageImportTypes: for_images,
            imageExportTypes: for_images,
            memoryAllocationImportTypes: EXTERNAL,
            memoryAllocationExportTypes: EXTERNAL,
            ..Default::default()
        })
    }

    pub fn zeDeviceGetP2PProperties(
        device: &Arc<Device>,
        peer: &Arc<Device>,
        out: Properties<ze_device_p2p_properties_t>,
    ) -> Result<()> {
        out.set(ze_device_p2p_properties_t { flags: device.peer_flags(peer), ..Default::default() })
    }

    pub fn zeDeviceCanAccessPeer(
        device: &Arc<Device>,
        peer: &Arc<Device>,
        answer: Out<ze_bool_t>,
    ) -> Result<()> {
        answer.set(device.can_access(peer).into())
    }

    pub fn zeDevicePciGetPropertiesExt(
        device: &Arc<Device>,
        out: Properties<ze_pci_ext_properties_t>,
    ) -> Result<()> {
        let (address, maxSpeed) = pci(&device.card);
        out.set(ze_pci_ext_properties_t { address, maxSpeed, ..Default::default() })
    }

    pub fn zeDeviceGetStatus(device: &Arc<Device>) -> Result<()> {
        device.card.status()
    }

    pub fn zeDeviceGetGlobalTimestamps(
        device: &Arc<Device>,
        host: Out<u64>,
        ticks: Out<u64>,
    ) -> Result<()> {
        let now = HostTime::now();
        host.set(now.0)?;
        ticks.set(device.clock.global(now))
    }

    pub fn zeDeviceSynchronize(device: &Arc<Device>) -> Result<()> {
        runtime()?.scheduler().wait_for_device(device)
    }
}

pub fn pci(card: &Card) -> (ze_pci_address_ext_t, ze_pci_speed_ext_t) {
    let (at, speed) = (card.spec.pci, card.spec.pci_speed);
    let address = ze_pci_address_ext_t {
        domain: at.domain.into(),
        bus: at.bus.into(),
        device: at.device.into(),
        function: at.function.into(),
    };
    (
        address,
        ze_pci_speed_ext_t {
            genVersion: speed.genVersion,
            width: speed.width,
            maxBandwidth: speed.maxBandwidth,
        },
    )
}
