//! All that is settled when a launch starts: its payloads, its buffers and the layout of its groups.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64};

use zemock_exec::{Address, Argument, Fault, Launch, Region, granted_local_size};
use zemock_xe::isa::MAX_CHANNELS;
use zemock_xe::zebin::{Buffer, Dispatch, Interface, ParameterKind, Payloads};

use crate::code::Code;
use crate::native::NativeTier;

/// The sizes that Intel's driver gives these buffers.
const PRINTF_BYTES: usize = 4 << 20;
const ASSERT_BYTES: usize = 256 << 10;
const SYNC_BYTES: usize = 64 << 10;
/// The limits of a card, above which no launch is accepted.
const MAX_GROUP_THREADS: u32 = 1024;
const MAX_LOCAL_BYTES: u64 = 1 << 24;

/// Where the driver's buffers are. No allocation has such an address, and it survives the tags that
/// compiled code puts into the top four bits of a pointer.
const BUFFERS: u64 = 1 << 55;
const BUFFER_SHIFT: u32 = 44;

pub const fn buffer_address(buffer: Buffer) -> u64 {
    BUFFERS + ((buffer as u64) << BUFFER_SHIFT)
}

/// Whether an address is derived from that of a buffer, even if it has run off either end.
#[inline(always)]
pub fn is_near(buffer: Buffer, address: u64) -> bool {
    address.wrapping_sub(buffer_address(buffer) - (1 << (BUFFER_SHIFT - 1))) >> BUFFER_SHIFT == 0
}

/// A kernel that is ready for launches.
pub struct Loaded {
    pub interface: Interface,
    pub code: Code,
    pub tier: NativeTier,
    /// For [`Dispatch::variables`].
    pub variables: [u64; 2],
    pub isa: zemock_exec::Isa,
}

/// One thread of a launch.
#[derive(Clone, Copy, Default)]
pub struct ThreadId {
    pub group: u64,
    /// Within that.
    pub index: u32,
}

pub struct Plan {
    pub kernel: Arc<Loaded>,
    pub launch: Launch,
    pub payloads: Payloads,
    /// Those that the kernel can reach, apart from its private memory.
    pub buffers: Vec<Region>,
    /// What the kernel has asked for, and what a card would give it.
    pub used_local_bytes: u64,
    pub local_bytes: u64,
    pub group_items: u32,
    pub group_threads: u32,
    /// Numbers the threads that are under way, as their places on a card would.
    pub thread_slots: AtomicU32,
}

impl Plan {
    /// The error ends a sentence about a work-item.
    pub fn new(kernel: Arc<Loaded>, launch: Launch) -> Result<Self, String> {
        let interface = &kernel.interface;
        // The code itself adds the size of its own variables, which come before the arguments.
        let (mut argument_bytes, mut local_offsets) = (0u64, Vec::new());
        for (parameter, argument) in interface.parameters.iter().zip(&*launch.arguments) {
            if let ParameterKind::Local { alignment } = parameter.kind {
                argument_bytes = argument_bytes.next_multiple_of(alignment.into());
            }
            local_offsets.push(argument_bytes.to_le_bytes());
            if let &Argument::Local { size } = argument {
                argument_bytes += u64::from(size);
            }
        }
        let used_local_bytes = u64::from(interface.environment.slm_size) + argument_bytes;
        let group_items = launch.group_size.iter().product::<u32>();
        let group_threads = group_items.div_ceil(interface.environment.simd_size);
        if group_threads > MAX_GROUP_THREADS || used_local_bytes > MAX_LOCAL_BYTES {
            return Err(format!(
                "is in a group of {group_threads} threads with {used_local_bytes} bytes of local memory, \
                 which no card holds"
            ));
        }

        let arguments = launch.arguments.iter().zip(&local_offsets).map(|pair| match pair {
            (Argument::Bytes(bytes), _) => &bytes[..],
            (_, offset) => offset,
        });
        let payloads = interface.payloads(&Dispatch {
            group_size: launch.group_size,
            group_count: launch.group_count,
            global_offset: launch.global_offset,
            arguments: &Vec::from_iter(arguments),
            address: &buffer_address,
            variables: kernel.variables,
        });
        // The two for output start with their bounds, and with the offset of their first free byte.
        let buffers = [
            (Buffer::Indirect, payloads.indirect.len(), &payloads.indirect[..]),
            (Buffer::Printf, PRINTF_BYTES, bytemuck::cast_slice(&[4u32])),
            (Buffer::Assert, ASSERT_BYTES, bytemuck::cast_slice(&[ASSERT_BYTES as u32, 0, 12])),
            (Buffer::Sync, SYNC_BYTES, &[]),
        ];
        let is_needed = |buffer| interface.has_implicit_arguments() || interface.uses(buffer);
        let buffers =
            buffers.into_iter().filter(|&(it, ..)| it == Buffer::Indirect || is_needed(it));
        let buffers = buffers.map(|(buffer, size, start)| allocate(buffer, size, start)).collect();
        let (local_bytes, thread_slots) = (granted_local_size(used_local_bytes), 0.into());
        Ok(Self {
            kernel,
            launch,
            payloads,
            buffers,
            used_local_bytes,
            local_bytes,
            group_items,
            group_threads,
            thread_slots,
        })
    }

    pub fn buffer(&self, buffer: Buffer) -> Option<&Region> {
        self.buffers.iter().find(|it| it.start().0 == buffer_address(buffer))
    }

    pub fn group_id(&self, group: u64) -> [u32; 3] {
        let [x, y, _] = self.launch.group_count.map(u64::from);
        // Most launches have one dimension, and division is slow.
        if group < x {
            return [group as u32, 0, 0];
        }
        [group % x, group / x % y, group / x / y].map(|id| id as u32)
    }

    /// How many work-items a thread of a group has.
    pub fn items_of(&self, index: u32) -> u32 {
        let simd_size = self.kernel.interface.environment.simd_size;
        simd_size.min(self.group_items.saturating_sub(index * simd_size))
    }

    /// The channels that a thread starts with. One of explicit SIMD has them all.
    pub fn dispatch_mask(&self, index: u32) -> u32 {
        match self.kernel.interface.environment.simd_size {
            1 => u32::MAX,
            _ => u32::MAX >> (MAX_CHANNELS as u32 - self.items_of(index)),
        }
    }

    /// The global id of the work-item in a channel. One that is none's stands for the thread's first.
    pub fn work_item(&self, thread: ThreadId, channel: u32) -> [u64; 3] {
        let (interface, launch) = (&self.kernel.interface, &self.launch);
        let channel = if channel < self.items_of(thread.index) { channel } else { 0 };
        let place = thread.index * interface.environment.simd_size + channel;
        let (local, group) =
            (interface.local_id(launch.group_size, place), self.group_id(thread.group));
        std::array::from_fn(|d| {
            let first = u64::from(group[d]) * u64::from(launch.group_size[d]);
            launch.global_offset[d].wrapping_add(first + u64::from(local[d]))
        })
    }

    /// Adds the place of the instruction at an address.
    #[cold]
    pub fn located(&self, address: u32, fault: Fault) -> Box<Fault> {
        let (file, line) = self.kernel.code.source(address);
        Box::new(Fault::At { file: file.to_string(), line, fault: fault.into() })
    }

    #[cold]
    pub fn trap(&self, thread: ThreadId, address: u32, what: impl Into<String>) -> Box<Fault> {
        self.located(
            address,
            Fault::Trap { work_item: self.work_item(thread, 0), what: what.into() },
        )
    }
}

/// Zeros, after some bytes.
fn allocate(buffer: Buffer, size: usize, start: &[u8]) -> Region {
    let words = Arc::new(bytemuck::zeroed_slice_box::<AtomicU64>(size.div_ceil(size_of::<u64>())));
    let (address, host) = (Address(buffer_address(buffer)), words.as_ptr().cast::<u8>().cast_mut());
    // SAFETY: the region owns the words, which cover its bytes and may be written while shared.
    unsafe {
        host.copy_from(start.as_ptr(), start.len());
        Region::new(address, size as u64, host, buffer != Buffer::Indirect, words)
    }
}
