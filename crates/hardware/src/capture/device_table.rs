//! Writes the `[[driver.device]]` table of one card. It holds nothing that identifies the individual
//! card, such as a serial number.

use std::fmt::Write;

use zemock_abi::*;
use zemock_topology::{GRAPH_FLAGS, MUTABLE_COMMAND_FLAGS, size_text};

use super::probe::{Card, ExtensionInfo};
use crate::query::text;

/// Writes `key = value` for each pair, and for each field named alone.
macro_rules! keys {
    ($out:ident; $($from:ident { $($field:ident),* })* ; $($key:ident = $value:expr),* $(,)?) => {
        $($(let _ = writeln!($out, "{} = {}", stringify!($field), $from.$field);)*)*
        $(let _ = writeln!($out, "{} = {:?}", stringify!($key).trim_start_matches("r#"), $value);)*
    };
}

pub fn text_of(card: &Card) -> String {
    let (Card { device, sysman, .. }, mut out) = (card, String::new());
    let family = match (card.ip_version >> 22, card.ip_version >> 14 & 0xff) {
        _ if device.r#type == ZE_DEVICE_TYPE_VPU => "npu",
        (20.., _) => "xe2",
        (12, 60..=61) => "xe-hpc",
        (12, 50..) => "xe-hpg",
        _ => "xe-lp",
    };
    let computes = |group: &&ze_command_queue_group_properties_t| {
        group.flags & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE != 0
    };
    let exposed = card
        .queues
        .iter()
        .filter(computes)
        .map(|group| group.numQueues as usize)
        .max()
        .unwrap_or(1);
    let usual = if matches!(family, "xe-hpc" | "xe-hpg") { 4 } else { 1 };
    let links = card.links.iter().flatten().map(|&(.., bandwidth)| bandwidth).max();
    let peers = match card.peer_flags {
        _ if links.is_some() => "xe-link",
        Some(1..) => "pcie",
        _ => "none",
    };
    let memory =
        card.memory_ext.physicalSize.max(card.memory.totalSize).max(device.maxMemAllocSize);
    keys!(out;; family = family, tiles = card.tiles, cslices = sysman.cslices.unwrap_or(usual).max(exposed),
        memory = size_text(memory), peers = peers, linkBandwidth = links.unwrap_or(0));
    if let Some(speed) =
        card.pci.map(|pci| pci.maxSpeed).filter(|it| it.genVersion > 0 && it.width > 0)
    {
        let _ = writeln!(
            out,
            "pcie = {{ genVersion = {}, width = {} }}",
            speed.genVersion, speed.width
        );
    }
    out += "queues = [\n";
    for group in &card.queues {
        let _ = write!(
            out,
            "    {{ flags = {:?}",
            names(group.flags, ze_command_queue_group_property_flag_t::NAMES)
        );
        // One compute queue is how the driver starts, and ZEX_NUMBER_OF_CCS can raise it.
        if !computes(&group) || group.numQueues > 1 {
            let _ = write!(out, ", numQueues = {}", group.numQueues);
        }
        if group.maxMemoryFillPatternSize != usize::MAX {
            let _ = write!(out, ", maxMemoryFillPatternSize = {}", group.maxMemoryFillPatternSize);
        }
        out += " },\n";
    }
    out += "]\n\n[driver.device.sysman]\n";
    if sysman.milliwatts.is_none() {
        out += "# Sysman gave no power limit, so what is missing here is a default.\n";
    }
    if let Some(milliwatts) = sysman.milliwatts {
        keys!(out;; powerLimit = milliwatts / 1000);
    }
    if let Some(lowest) = sysman.min_frequency {
        keys!(out;; minFrequency = lowest as u32);
    }
    keys!(out;; ecc = sysman.has_ecc.unwrap_or(card.device.flags & ZE_DEVICE_PROPERTY_FLAG_ECC != 0));
    out += &format!("\n[driver.device.properties]\n{}", properties(card));
    // No query tells these. They are what Intel's driver does on Linux.
    keys!(out;; recyclesMemory = family == "xe2", externalImages = false, systemBarrier = false);
    out
}

fn properties(card: &Card) -> String {
    let Card {
        device, compute, module, memory, memory_ext, access, cache, image, ip_version, ..
    } = card;
    let mut out = String::new();
    // The PCI revision is to be had only from a UUID that is made of PCI data.
    let [vendor_low, vendor_high, _, _, low, high, ..] = device.uuid.id;
    let is_from_pci = u32::from(u16::from_le_bytes([vendor_low, vendor_high])) == device.vendorId;
    let revision = if is_from_pci { u16::from_le_bytes([low, high]) } else { 0 };
    let fp = |flags| names(flags, ze_device_fp_flag_t::NAMES);
    let can = |flags| names(flags, ze_memory_access_cap_flag_t::NAMES);
    keys! { out;;
        name = text(&device.name),
        r#type = name(device.r#type.0, ze_device_type_t::NAMES),
        ipVersion = format!("{}.{}.{}", ip_version >> 22, ip_version >> 14 & 0xff, ip_version & 0x3fff),
        revision = revision,
        flags = names(device.flags & !ZE_DEVICE_PROPERTY_FLAG_SUBDEVICE, ze_device_property_flag_t::NAMES),
    }
    keys! { out;
        device {
            vendorId, deviceId, coreClockRate, maxMemAllocSize, maxHardwareContexts, maxCommandQueuePriority,
            numThreadsPerEU, physicalEUSimdWidth, numEUsPerSubslice, numSubslicesPerSlice, numSlices,
            timerResolution, timestampValidBits, kernelTimestampValidBits
        }
        compute {
            maxTotalGroupSize, maxGroupSizeX, maxGroupSizeY, maxGroupSizeZ, maxGroupCountX, maxGroupCountY,
            maxGroupCountZ, maxSharedLocalMemory
        }
        module { maxArgumentsSize, printfBufferSize }
        memory { maxClockRate, maxBusWidth, totalSize }
        memory_ext { readBandwidth, writeBandwidth }
        cache { cacheSize }
        image {
            maxImageDims1D, maxImageDims2D, maxImageDims3D, maxImageBufferSize, maxImageArraySlices, maxSamplers,
            maxReadImageArgs, maxWriteImageArgs
        };
        subGroupSizes = compute.subGroupSizes.iter().take(compute.numSubGroupSizes as usize).collect::<Vec<_>>(),
        spirvVersionSupported = format!("{}.{}", module.spirvVersionSupported >> 16, module.spirvVersionSupported & 0xffff),
        moduleFlags = names(module.flags, ze_device_module_flag_t::NAMES),
        fp16flags = fp(module.fp16flags),
        fp32flags = fp(module.fp32flags),
        fp64flags = fp(module.fp64flags),
        memoryName = text(&memory.name),
        memoryFlags = names(memory.flags, ze_device_memory_property_flag_t::NAMES),
        memoryType = name(memory_ext.r#type.0, ze_device_memory_ext_type_t::NAMES),
        bandwidthUnit = name(memory_ext.bandwidthUnit.0, ze_bandwidth_unit_t::NAMES),
        hostAllocCapabilities = can(access.hostAllocCapabilities),
        deviceAllocCapabilities = can(access.deviceAllocCapabilities),
        sharedSingleDeviceAllocCapabilities = can(access.sharedSingleDeviceAllocCapabilities),
        sharedCrossDeviceAllocCapabilities = can(access.sharedCrossDeviceAllocCapabilities),
        sharedSystemAllocCapabilities = can(access.sharedSystemAllocCapabilities),
        cacheFlags = names(cache.flags, ze_device_cache_property_flag_t::NAMES),
    }
    out + &extensions(&card.extensions)
}

fn extensions(info: &ExtensionInfo) -> String {
    let ExtensionInfo { listed, line, register_files, atomics, hints, mutable, graphs, free } =
        info;
    let mut out = String::new();
    if line.cacheLineSize > 0 {
        keys!(out; line { cacheLineSize };);
    }
    if !register_files.is_empty() {
        keys!(out;; registerFileSizes = register_files);
    }
    let implemented = EXTENSIONS.iter().map(|&(name, _)| name);
    keys! { out;;
        fp16AtomicFlags = names(atomics.fp16Flags, ze_device_fp_atomic_ext_flag_t::NAMES),
        schedulingHintFlags = names(hints.schedulingHintFlags, ze_scheduling_hint_exp_flag_t::NAMES),
        mutableCommandFlags = names(mutable.mutableCommandFlags, MUTABLE_COMMAND_FLAGS),
        graphFlags = names(graphs.graphFlags, GRAPH_FLAGS),
        freePolicies = names(free.freePolicies, ze_driver_memory_free_policy_ext_flag_t::NAMES),
        missingExtensions = Vec::from_iter(implemented.filter(|name| !listed.iter().any(|it| it == name))),
    }
    out
}

type Names = &'static [(&'static str, u32)];

/// A value that this API level has no name for gets the first.
fn name(value: u32, all: Names) -> &'static str {
    short(all.iter().find(|&&(_, number)| number == value).unwrap_or(&all[0]).0)
}

fn names(flags: u32, all: Names) -> Vec<&'static str> {
    all.iter().filter(|&&(_, flag)| flags & flag != 0).map(|&(name, _)| short(name)).collect()
}

fn short(name: &'static str) -> &'static str {
    let ends = ["_FLAG_", "_TYPE_", "_UNIT_"].into_iter().find_map(|end| name.split_once(end));
    ends.map_or(name, |(_, short)| short)
}
