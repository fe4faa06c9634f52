//! Devices and their properties.

use super::memory_links::EXTERNAL;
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
        // Other calls give another code for this.
        card_rule!(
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
        if !device.spec.is_flat {
            ensure_array(&count, &tiles)?;
        }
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
            (mutable.mutableCommandListFlags, mutable.mutableCommandFlags) =
                (0, facts.mutableCommandFlags)
        });
        out.extend(|graphs: &mut ze_record_replay_graph_ext_properties_t| {
            graphs.graphFlags = facts.graphFlags
        });
        intel_properties(device, out.chain_if_tagged());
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
        })?;
        // Libraries ask, since the extension is listed.
        let no_luid =
            || error!(UnsupportedFeature, "only Windows has LUIDs").as_on_a_card().quietly();
        let luid = out.extend(|luid: &mut ze_device_luid_ext_properties_t| luid.nodeMask = 1);
        luid.map_or(Ok(()), |()| Err(no_luid()))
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

    /// # Safety
    /// An array in the chain has the length that its link gives.
    pub unsafe fn zeDeviceGetModuleProperties(
        device: &Arc<Device>,
        out: Properties<ze_device_module_properties_t>,
    ) -> Result<()> {
        let facts = &device.properties;
        let chain = out.chain();
        chain.change(|hints: &mut ze_scheduling_hint_exp_properties_t| {
            hints.schedulingHintFlags = facts.schedulingHintFlags
        });
        chain.change(|atomics: &mut ze_float_atomic_ext_properties_t| {
            // Intel's driver lists those of doubles even for a card without doubles.
            let all =
                ze_device_fp_atomic_ext_flag_t::NAMES.iter().fold(0, |all, (_, flag)| all | flag);
            let all = if facts.fp32flags == 0 { 0 } else { all };
            atomics.fp16Flags = if facts.fp16flags == 0 { 0 } else { facts.fp16AtomicFlags };
            (atomics.fp32Flags, atomics.fp64Flags) = (all, all);
        });
        chain.change(|products: &mut ze_intel_device_module_dp_exp_properties_t| {
            let has_dp4a = facts.moduleFlags & ZE_DEVICE_MODULE_FLAG_DP4A != 0;
            let has_dpas = !device.card.spec.matrix.combinations.is_empty();
            products.flags = (u32::from(has_dp4a) * ZE_INTEL_DEVICE_MODULE_EXP_FLAG_DP4A)
                | (u32::from(has_dpas) * ZE_INTEL_DEVICE_MODULE_EXP_FLAG_DPAS);
        });
        chain.change(|files: &mut zex_device_module_register_file_exp_t| {
            let mut count = facts.registerFileSizes.len();
            if !files.registerFileSizes.is_null() {
                count = count.min(files.registerFileSizesCount as usize);
                // SAFETY: the caller's contract.
                unsafe {
                    files.registerFileSizes.copy_from(facts.registerFileSizes.as_ptr(), count)
                };
            }
            files.registerFileSizesCount = count as u32;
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
        // Intel's driver crashes.
        let room = count.get();
        ensure!(room == 0 || !groups.is_null(), NullPointer, "the array of {room} is null");
        groups.fill_properties(count, &device.spec.queue_groups, |out, group| {
            out.set(copied!(ze_command_queue_group_properties_t from group { flags, maxMemoryFillPatternSize, numQueues }))
        })
    }

    pub fn zeDeviceGetMemoryProperties(
        device: &Arc<Device>,
        count: Out<u32>,
        memories: OutList<ze_device_memory_properties_t>,
    ) -> Result<()> {
        ensure_array(&count, &memories)?;
        memories.fill_properties(count, [&device.properties], |out, facts| {
            out.chain().change(|more: &mut ze_device_memory_ext_properties_t| {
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
        ensure_array(&count, &caches)?;
        caches.fill_properties(count, [&device.properties], |out, facts| {
            if let Some(link) = out.chain().first() {
                let line = |it: &mut ze_device_cache_line_size_ext_t| {
                    it.cacheLineSize = facts.cacheLineSize as usize
                };
                let none =
                    |it: &mut ze_cache_reservation_ext_desc_t| it.maxCacheReservationSize = 0;
                let is_known = link.change(line).or(link.change(none)).is_some();
                card_rule!(is_known, UnsupportedEnumeration, "{link} says nothing of a cache");
            }
            out.set(ze_device_cache_properties_t {
                flags: facts.cacheFlags,
                cacheSize: facts.cacheSize as usize,
                ..Default::default()
            })
        })
    }

    /// The widths are the same on every card. Intel's driver gives none for doubles.
    pub fn zeDeviceGetVectorWidthPropertiesExt(
        device: &Arc<Device>,
        count: Out<u32>,
        widths: OutList<ze_device_vector_width_properties_ext_t>,
    ) -> Result<()> {
        ensure_array(&count, &widths)?;
        widths.fill_properties(count, [&device.properties], |out, facts| {
            out.set(ze_device_vector_width_properties_ext_t {
                vector_width_size: facts.physicalEUSimdWidth,
                preferred_vector_width_char: 16,
                preferred_vector_width_short: 8,
                preferred_vector_width_int: 4,
                preferred_vector_width_long: 1,
                preferred_vector_width_float: 1,
                preferred_vector_width_half: 8,
                native_vector_width_char: 16,
                native_vector_width_short: 8,
                native_vector_width_int: 4,
                native_vector_width_long: 1,
                native_vector_width_float: 1,
                native_vector_width_half: 8,
                ..out.get()
            })
        })
    }

    pub fn zeDeviceGetImageProperties(
        device: &Arc<Device>,
        out: Properties<ze_device_image_properties_t>,
    ) -> Result<()> {
        let facts = &device.properties;
        if device.has_images() {
            out.chain().change(|linear: &mut ze_device_pitched_alloc_exp_properties_t| {
                let side = facts.maxImageDims2D as usize;
                (linear.maxImageLinearWidth, linear.maxImageLinearHeight) = (side, side);
            });
            out.chain().change(|pitch: &mut ze_pitched_alloc_2dimage_linear_pitch_exp_info_t| {
                (pitch.pitchAlign, pitch.maxSupportedPitch) = (64, 256 << 10);
            });
        }
        out.set(copied!(ze_device_image_properties_t from facts {
            maxImageDims1D, maxImageDims2D, maxImageDims3D, maxImageBufferSize, maxImageArraySlices,
            maxSamplers, maxReadImageArgs, maxWriteImageArgs,
        }))
    }

    pub fn zeDeviceGetExternalMemoryProperties(
        device: &Arc<Device>,
        out: Properties<ze_device_external_memory_properties_t>,
    ) -> Result<()> {
        let for_images =
            if device.has_images() && device.properties.externalImages { EXTERNAL } else { 0 };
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
        let fabric = &runtime()?.fabric;
        let edge = fabric.edge(&fabric.vertex(device), &fabric.vertex(peer));
        let edge = edge.map(|edge| super::fabric::properties(&edge)).unwrap_or_default();
        out.chain().change(|it: &mut ze_device_p2p_bandwidth_exp_properties_t| {
            (it.logicalBandwidth, it.physicalBandwidth) = (edge.bandwidth, edge.bandwidth);
            (it.logicalLatency, it.physicalLatency) = (edge.latency, edge.latency);
            (it.bandwidthUnit, it.latencyUnit) = (edge.bandwidthUnit, edge.latencyUnit);
        });
        out.set(ze_device_p2p_properties_t { flags: device.peer_flags(peer), ..Default::default() })
    }

    pub fn zeDeviceCanAccessPeer(
        device: &Arc<Device>,
        peer: &Arc<Device>,
        answer: Out<ze_bool_t>,
    ) -> Result<()> {
        answer.set(device.can_access(peer).into())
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

fn ensure_array<T: Copy>(count: &Out<u32>, array: &OutList<T>) -> Result<()> {
    let count = count.get();
    card_rule!(count == 0 || !array.is_null(), InvalidArgument, "the array of {count} is null");
    Ok(())
}

/// Fills in those links of `zeDeviceGetProperties` that are Intel's own.
fn intel_properties(device: &Device, chain: Chain) {
    let (card, tile) = (&device.card.spec, &device.card.spec.properties);
    chain.change(|graphs: &mut ze_record_replay_graph_exp_properties_t| {
        graphs.graphFlags = tile.graphFlags
    });
    chain.change(|blocks: &mut ze_intel_device_block_array_exp_properties_t| {
        let both = ZE_INTEL_DEVICE_EXP_FLAG_2D_BLOCK_LOAD | ZE_INTEL_DEVICE_EXP_FLAG_2D_BLOCK_STORE;
        blocks.flags = if card.matrix.block_io { both } else { 0 };
    });
    chain.change(|wait: &mut ze_intel_device_command_list_wait_on_memory_data_size_exp_desc_t| {
        let is_wide = device.ensure_has_function("zexCommandListAppendWaitOnMemory64").is_ok();
        wait.cmdListWaitOnMemoryDataSizeInBytes = if is_wide { 8 } else { 4 }
    });
    chain.change(|xe: &mut ze_intel_xe_device_exp_properties_t| {
        // These describe the card, whichever part of it the device is.
        *xe = ze_intel_xe_device_exp_properties_t {
            numXeStacks: card.tiles,
            numXeRegionsPerStack: 1,
            numXeClustersPerRegion: tile.numSlices,
            numXeCorePerCluster: tile.numSubslicesPerSlice,
            numExecutionEnginesPerXeCore: tile.numEUsPerSubslice,
            maxNumHwThreadsPerExecutionEngine: tile.numThreadsPerEU,
            maxNumLanesPerHwThread: tile.subGroupSizes.iter().copied().max().unwrap_or(1),
            ..*xe
        }
    });
}
