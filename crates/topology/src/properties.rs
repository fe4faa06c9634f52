//! What a device answers to the `zeDeviceGet*Properties` calls, under the specification's field names.

use zemock_abi::*;

use crate::Family;
use crate::notation::{dotted, packed_version};
use crate::reader::{Entry, Result, Table};

/// Declares each property once: its field, its key in a topology file, and how its value is read. One
/// with a value in brackets is optional even without a model, and that value may depend on the family.
macro_rules! properties {
    (|$family:ident| $($(#[$doc:meta])* $name:ident $([$default:expr])?: $type:ty = $read:expr,)*) => {
        /// The properties of a tile, or of a device handle as [`crate::View::properties`] gives them.
        ///
        /// A name that `ze_device_properties_t` also uses has its struct as a prefix, as in `moduleFlags`.
        #[allow(non_snake_case)]
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        pub struct Properties {
            /// The key `type`.
            pub deviceType: ze_device_type_t,
            $($(#[$doc])* pub $name: $type,)*
            pub maxMemAllocSize: u64,
            pub totalSize: u64,
            pub physicalSize: u64,
        }

        pub(crate) const KEYS: &[&str] = &["type", $(stringify!($name),)* "maxMemAllocSize", "totalSize"];

        impl Properties {
            /// Reads `table` over the properties of a model. The three sizes are left for the caller to derive.
            pub(crate) fn read(table: &Table, model: Option<&Self>, $family: Family) -> Result<Self> {
                let device_type = |entry| named(entry, "ZE_DEVICE_TYPE_", ze_device_type_t::NAMES).map(ze_device_type_t);
                Ok(Self {
                    deviceType: table.read_or("type", model.map(|model| model.deviceType), device_type)?,
                    $($name: table.read_or(stringify!($name), model.map(|model| model.$name.to_owned())$(.or(Some($default)))?, $read)?,)*
                    maxMemAllocSize: 0,
                    totalSize: 0,
                    physicalSize: 0,
                })
            }
        }
    };
}

properties! {
    |family|
    name: String = name,
    vendorId: u32 = id,
    deviceId: u32 = id,
    revision: u32 = id,
    ipVersion: u32 = ip_version,
    flags: ze_device_property_flags_t = device_flags,
    coreClockRate: u32 = number,
    maxHardwareContexts: u32 = number,
    maxCommandQueuePriority: u32 = number,
    numThreadsPerEU: u32 = count,
    physicalEUSimdWidth: u32 = count,
    numEUsPerSubslice: u32 = count,
    numSubslicesPerSlice: u32 = count,
    numSlices: u32 = count,
    /// In Hz. [`Properties::timer_period`] is the older form.
    timerResolution: u64 = frequency,
    timestampValidBits: u32 = |entry| entry.integer(0..=64),
    kernelTimestampValidBits: u32 = |entry| entry.integer(0..=64),

    maxTotalGroupSize: u32 = group_size,
    maxGroupSizeX: u32 = group_size,
    maxGroupSizeY: u32 = group_size,
    maxGroupSizeZ: u32 = group_size,
    maxGroupCountX: u32 = number,
    maxGroupCountY: u32 = number,
    maxGroupCountZ: u32 = number,
    maxSharedLocalMemory: u32 = small_size,
    /// At most eight, as the API's array holds.
    subGroupSizes: Vec<u32> = sub_group_sizes,

    spirvVersionSupported: u32 = |entry| entry.text_as("a version such as \"1.5\"", packed_version),
    moduleFlags: ze_device_module_flags_t =
        |entry| flags(entry, "ZE_DEVICE_MODULE_FLAG_", ze_device_module_flag_t::NAMES),
    fp16flags: ze_device_fp_flags_t = fp_flags,
    fp32flags: ze_device_fp_flags_t = fp_flags,
    fp64flags: ze_device_fp_flags_t = fp_flags,
    maxArgumentsSize: u32 = small_size,
    printfBufferSize: u32 = small_size,
    /// Whether EUs run in pairs, which doubles the size of group that a kernel prefers.
    fusedEUs [matches!(family, Family::XeLp | Family::XeHpg)]: bool = Entry::boolean,
    /// Whether a kernel reaches its buffers by offsets of 32 bits, unless a build flag says otherwise.
    statefulBuffers [matches!(family, Family::XeLp | Family::XeHpg)]: bool = Entry::boolean,
    /// Whether the compiler can emulate the doubles that the device lacks, if a build flag asks.
    fp64Emulation [family != Family::XeLp]: bool = Entry::boolean,
    /// The hardware threads that the driver lets a work-group have.
    maxGroupThreads [if family == Family::Xe2 { 64 } else { 1 << 16 }]: u32 = count,
    /// With 1, 2, … c-slices exposed, a cooperative launch has a tile divided by this. Without any,
    /// it has one group.
    cooperativeDivisors [cooperative_divisors(family)]: Vec<u32> = |entry: Entry| entry.items().map(count).collect(),

    memoryName: String = name,
    memoryFlags: ze_device_memory_property_flags_t =
        |entry| flags(entry, "ZE_DEVICE_MEMORY_PROPERTY_FLAG_", ze_device_memory_property_flag_t::NAMES),
    maxClockRate: u32 = number,
    maxBusWidth: u32 = number,
    memoryType: ze_device_memory_ext_type_t = |entry| {
        named(entry, "ZE_DEVICE_MEMORY_EXT_TYPE_", ze_device_memory_ext_type_t::NAMES).map(ze_device_memory_ext_type_t)
    },
    readBandwidth: u32 = number,
    writeBandwidth: u32 = number,
    bandwidthUnit: ze_bandwidth_unit_t =
        |entry| named(entry, "ZE_BANDWIDTH_UNIT_", ze_bandwidth_unit_t::NAMES).map(ze_bandwidth_unit_t),

    hostAllocCapabilities: ze_memory_access_cap_flags_t = access,
    deviceAllocCapabilities: ze_memory_access_cap_flags_t = access,
    sharedSingleDeviceAllocCapabilities: ze_memory_access_cap_flags_t = access,
    sharedCrossDeviceAllocCapabilities: ze_memory_access_cap_flags_t = access,
    sharedSystemAllocCapabilities: ze_memory_access_cap_flags_t = access,

    cacheFlags: ze_device_cache_property_flags_t =
        |entry| flags(entry, "ZE_DEVICE_CACHE_PROPERTY_FLAG_", ze_device_cache_property_flag_t::NAMES),
    cacheSize: u64 = size,

    maxImageDims1D: u32 = number,
    maxImageDims2D: u32 = number,
    maxImageDims3D: u32 = number,
    maxImageBufferSize: u64 = size,
    maxImageArraySlices: u32 = number,
    maxSamplers: u32 = number,
    maxReadImageArgs: u32 = number,
    maxWriteImageArgs: u32 = number,

    cacheLineSize [64]: u32 = count,
    /// The sizes of a thread's register file that the compiler can use, smallest first.
    registerFileSizes [vec![128, 256]]: Vec<u32> = register_file_sizes,
    /// `fp16Flags` of the float atomics. The other types have them all.
    fp16AtomicFlags [all(ze_device_fp_atomic_ext_flag_t::NAMES)]: ze_device_fp_atomic_ext_flags_t =
        |entry| flags(entry, "ZE_DEVICE_FP_ATOMIC_EXT_FLAG_", ze_device_fp_atomic_ext_flag_t::NAMES),
    schedulingHintFlags [all(ze_scheduling_hint_exp_flag_t::NAMES)]: ze_scheduling_hint_exp_flags_t =
        |entry| flags(entry, "ZE_SCHEDULING_HINT_EXP_FLAG_", ze_scheduling_hint_exp_flag_t::NAMES),
    mutableCommandFlags [all(MUTABLE_COMMAND_FLAGS)]: ze_mutable_command_exp_flags_t =
        |entry| flags(entry, "ZE_MUTABLE_COMMAND_EXP_FLAG_", MUTABLE_COMMAND_FLAGS),
    graphFlags [all(GRAPH_FLAGS)]: ze_record_replay_graph_ext_flags_t =
        |entry| flags(entry, "ZE_RECORD_REPLAY_GRAPH_EXT_FLAG_", GRAPH_FLAGS),
    /// What the driver reports. It follows both policies either way.
    freePolicies [all(ze_driver_memory_free_policy_ext_flag_t::NAMES)]: ze_driver_memory_free_policy_ext_flags_t =
        |entry| flags(entry, "ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_", ze_driver_memory_free_policy_ext_flag_t::NAMES),
    /// The `pageSize` that the driver reports for shared memory.
    sharedPageSize [if family == Family::XeHpg { 2 << 20 } else { 64 << 10 }]: u64 = size,
    /// Whether the driver hands freed device memory out again without clearing it.
    recyclesMemory [false]: bool = Entry::boolean,
    /// Up to these sizes, the driver copies between ordinary and device memory with the CPU, before
    /// the append to an immediate list returns.
    cpuCopyToDevice [if has_cpu_copies(family) { 4 << 20 } else { 0 }]: u64 = size,
    cpuCopyFromDevice [if has_cpu_copies(family) { 1 << 10 } else { 0 }]: u64 = size,
    /// The byte that a work-group finds in local memory that it has not written.
    localMemoryFill [if family == Family::XeHpc { 0x01 } else { 0x7f }]: u8 = |entry| entry.integer(0..=u8::MAX),
    /// Whether images can be exported and imported.
    externalImages [true]: bool = Entry::boolean,
    /// Whether `zeContextSystemBarrier` works.
    systemBarrier [true]: bool = Entry::boolean,
    /// Whether an event of a pool becomes counter-based when an in-order immediate list signals it.
    convertsEvents [matches!(family, Family::XeHpc | Family::Xe2)]: bool = Entry::boolean,
    /// Those of `OPTIONAL_FUNCTIONS` that the card's driver refuses.
    missingFunctions [OPTIONAL_FUNCTIONS.to_vec()]: Vec<&'static str> = functions,
    /// Those that zemock implements, and the card's driver does not list.
    missingExtensions [Vec::new()]: Vec<&'static str> = extensions,
}

/// The flags that are implemented: all but the arguments of graphs, and only immutable graphs.
pub const MUTABLE_COMMAND_FLAGS: &[(&str, u32)] =
    ze_mutable_command_exp_flag_t::NAMES.split_at(7).0;
pub const GRAPH_FLAGS: &[(&str, u32)] = ze_record_replay_graph_ext_flag_t::NAMES.split_at(1).0;

/// The functions that zemock implements, and Intel's driver refuses on most cards or on all.
const OPTIONAL_FUNCTIONS: [&str; 3] = [
    "zeDeviceGetCounterBasedEventMaxValue",
    "zeEventPoolPutIpcHandle",
    "zexCommandListAppendWaitOnMemory64",
];

const NANOSECONDS: u64 = 1_000_000_000;

impl Properties {
    /// Whole nanoseconds per tick: what `timerResolution` means unless the caller asks with the 1.2 structure type.
    pub fn timer_period(&self) -> u64 {
        NANOSECONDS / self.timerResolution
    }

    pub fn eu_count(&self) -> u32 {
        self.numSlices
            .saturating_mul(self.numSubslicesPerSlice)
            .saturating_mul(self.numEUsPerSubslice)
    }

    /// The properties of a handle that spans `tiles` such tiles. The reader's limits keep sizes from overflowing.
    pub fn spanning(&self, tiles: u32) -> Self {
        Self {
            numSlices: self.numSlices * tiles,
            maxMemAllocSize: self.maxMemAllocSize * u64::from(tiles),
            totalSize: self.totalSize * u64::from(tiles),
            physicalSize: self.physicalSize * u64::from(tiles),
            cacheSize: self.cacheSize * u64::from(tiles),
            readBandwidth: self.readBandwidth.saturating_mul(tiles),
            writeBandwidth: self.writeBandwidth.saturating_mul(tiles),
            ..self.clone()
        }
    }
}

fn has_cpu_copies(family: Family) -> bool {
    matches!(family, Family::XeHpg | Family::XeHpc | Family::Xe2)
}

fn number(entry: Entry) -> Result<u32> {
    entry.integer(0..=u32::MAX)
}

fn id(entry: Entry) -> Result<u32> {
    entry.integer(0..=0xffff)
}

/// The lower limit catches a period in nanoseconds, which the same field holds in the older structure.
fn frequency(entry: Entry) -> Result<u64> {
    entry
        .integer(1000..=NANOSECONDS)
        .map_err(|_| entry.expected(format_args!("a frequency in Hz, from 1000 to {NANOSECONDS}")))
}

fn count(entry: Entry) -> Result<u32> {
    entry.integer(1..=1 << 16)
}

fn group_size(entry: Entry) -> Result<u32> {
    entry.integer(0..=1 << 16)
}

pub(crate) fn size(entry: Entry) -> Result<u64> {
    entry.size(0..=crate::MAX_MEMORY)
}

fn small_size(entry: Entry) -> Result<u32> {
    entry.size(0..=1 << 30).map(|bytes| bytes as u32)
}

/// Text that fits the API's 256-byte fields with its terminator.
fn name(entry: Entry) -> Result<String> {
    let text = entry.text()?;
    if text.len() > 255 || text.contains(char::is_control) {
        return Err(entry.expected("one line of at most 255 bytes"));
    }
    Ok(text.to_owned())
}

fn ip_version(entry: Entry) -> Result<u32> {
    let parts = entry.text_as("a version such as \"12.60.7\"", |text| {
        dotted(text, [1 << 10, 1 << 8, 1 << 14])
    })?;
    Ok(parts[0] << 22 | parts[1] << 14 | parts[2])
}

fn sub_group_sizes(entry: Entry) -> Result<Vec<u32>> {
    if entry.items().len() > 8 {
        return Err(entry.error("can list at most 8 sizes"));
    }
    let size = |item: Entry| match item.integer(1..=64_u32) {
        Ok(size) if size.is_power_of_two() => Ok(size),
        _ => Err(item.expected("powers of two up to 64")),
    };
    entry.items().map(size).collect()
}

fn register_file_sizes(entry: Entry) -> Result<Vec<u32>> {
    let sizes: Vec<_> = entry.items().map(count).collect::<Result<_>>()?;
    if sizes.is_empty() || !sizes.is_sorted() {
        return Err(entry.expected("at least one size, smallest first"));
    }
    Ok(sizes)
}

fn cooperative_divisors(family: Family) -> Vec<u32> {
    match family {
        Family::XeHpc => vec![1, 4, 8, 8],
        Family::Xe2 => vec![1, 2, 3, 4],
        Family::XeLp | Family::XeHpg | Family::Npu => Vec::new(),
    }
}

fn all(names: &[(&str, u32)]) -> u32 {
    names.iter().fold(0, |all, (_, flag)| all | flag)
}

fn functions(entry: Entry) -> Result<Vec<&'static str>> {
    entry.items().map(|item| item.choice(OPTIONAL_FUNCTIONS.map(|name| (name, name)))).collect()
}

fn extensions(entry: Entry) -> Result<Vec<&'static str>> {
    entry
        .items()
        .map(|item| item.choice(EXTENSIONS.iter().map(|&(name, _)| (name, name))))
        .collect()
}

fn named(entry: Entry, prefix: &str, names: &[(&str, u32)]) -> Result<u32> {
    entry.choice_after(prefix, names.iter().copied())
}

pub(crate) fn flags(entry: Entry, prefix: &str, names: &[(&str, u32)]) -> Result<u32> {
    entry.items().try_fold(0, |all, item| Ok(all | named(item, prefix, names)?))
}

fn device_flags(entry: Entry) -> Result<u32> {
    let flags = flags(entry, "ZE_DEVICE_PROPERTY_FLAG_", ze_device_property_flag_t::NAMES)?;
    if flags & ZE_DEVICE_PROPERTY_FLAG_SUBDEVICE != 0 {
        return Err(entry.error(
            "cannot hold SUBDEVICE, which follows from tiles and ZE_FLAT_DEVICE_HIERARCHY",
        ));
    }
    Ok(flags)
}

fn fp_flags(entry: Entry) -> Result<u32> {
    flags(entry, "ZE_DEVICE_FP_FLAG_", ze_device_fp_flag_t::NAMES)
}

fn access(entry: Entry) -> Result<u32> {
    flags(entry, "ZE_MEMORY_ACCESS_CAP_FLAG_", ze_memory_access_cap_flag_t::NAMES)
}
