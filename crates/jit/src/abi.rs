//! The memory that native code and the executor share: the storage of a batch.
//!
//! ```text
//! storage:  State | bounds caches | Inputs | operand slots | access log | shared spill slots | frames
//! frame:    Header | addresses of local variables | waiting lanes, group sums | spill slots
//! ```
//!
//! The code may run two or four neighbouring chunks as one wider chunk, which has one frame and goes
//! by the number of its first. It runs in *rounds*. In one round a run of neighbouring chunks each
//! go, one after another, from the same sync point to their next.

use zemock_ir::chunk::{Chunk, LANES};
use zemock_ir::vcode::{Class, VCode, VReg};

/// The most chunks in a batch, so that a set of them fits in a `u64`.
pub const MAX_CHUNKS: usize = 64;
/// The most lanes that the code runs together, so that a set of them fits in a `u64` too.
pub const MAX_LANES: usize = 64;
/// The alignment of the storage and of its frames, which suits the widest vector.
pub const CACHE_LINE: usize = 64;

/// In place of a sync point's number. No chunk comes to the first, which is the kernel's start.
pub const FINISHED: u32 = 0;
pub const NO_SYNC_POINT: u32 = u32::MAX;

/// Why the code returned. Any other reason is the number of a slow path.
pub const ROUND_OVER: u32 = u32::MAX;
pub const OUT_OF_FUEL: u32 = u32::MAX - 1;
/// The access log has reached a limit.
pub const LOG_DUE: u32 = u32::MAX - 2;

/// Room for all the registers of any back end.
pub(crate) const SAVE_AREA_BYTES: usize = 2192;
pub(crate) const BROADCAST_SLOTS: usize = 16;
/// With the kernel's own data, this much of the access log stays in the first cache.
pub const LOG_BYTES: usize = 8 << 10;

#[repr(C, align(64))]
pub struct State {
    pub access: AccessOperands,
    /// Values that the code is broadcasting lanes of.
    pub(crate) broadcasts: [[u32; MAX_LANES]; BROADCAST_SLOTS],
    /// The registers of a chunk that is suspended, in the back end's own layout.
    pub(crate) save_area: [u8; SAVE_AREA_BYTES],
    /// The header of that chunk.
    pub suspended: *mut u8,
    /// The headers of the first and last chunks of this round, and where each starts.
    pub first: *mut u8,
    pub last: *mut u8,
    pub target: *const u8,
    /// The sync point that the latest chunk came to. Mostly the next comes to the same one, and
    /// has nothing to write. One that comes to another is a *leader*: it sets its bit, and its
    /// entry in `sync_points`.
    pub latest_sync_point: u32,
    pub leaders: u64,
    /// Each back edge takes some. With none left, the chunk is suspended.
    pub fuel: i64,
    pub reason: u32,
    /// Where the next [`LogEntry`] goes, and from where on the log is due to be read.
    pub log_end: *mut u8,
    pub log_limit: *mut u8,
    /// The active lanes of each chunk, at its start and where the executor needs them.
    pub lanes: [u16; MAX_CHUNKS],
    /// Counts how often the barriers have opened in this launch, from one.
    pub phase: u64,
    /// The base of an access that takes its slow path, for the executor's own use.
    pub bases: Chunk<u64>,
    pub sync_points: [u32; MAX_CHUNKS],
}

/// The operands of an access that goes lane by lane, in the code or on its slow path. Each array
/// starts with 32 bits for each lane, or 64 if it needs them.
#[repr(C, align(64))]
pub struct AccessOperands {
    pub indexes: [u64; MAX_LANES],
    pub values: [u64; MAX_LANES],
    /// For a compare-exchange.
    pub expected: [u64; MAX_LANES],
    pub results: [u64; MAX_LANES],
    /// From the start of the cached bounds to the base.
    pub offset: u64,
}

/// What code that is built for checking writes in its *access log*, before an instruction that the
/// sanitizer must hear of. An access with an index has one for each lane after this.
///
/// A store has a limit of its own, by which the executor can ask to see it before it is made. When the
/// log is due at a store, [`AccessOperands::values`] has what it will write, at its own width.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct LogEntry {
    /// An index into [`crate::Interface::logged`].
    pub number: u32,
    pub chunk: u16,
    /// The bytes to the next entry.
    pub size: u16,
    /// Counted from the chunk's first.
    pub lanes: u64,
    pub base: u64,
}

#[repr(C)]
pub struct Header {
    /// The chunk's number in the batch.
    pub chunk: u64,
    /// Where its group's local memory starts, among that of the batch.
    pub local: u64,
    /// The header of its group's first chunk.
    pub group: *mut u8,
    pub operand_slots: *mut u8,
}

/// The allocation or variable that a site last reached, in the form that is quickest to check: an
/// access is within it if `base - start`, unsigned, is below a limit. All zeros allows nothing.
#[repr(C, align(64))]
#[derive(Clone, Copy, Default)]
pub struct BoundsCache {
    pub start: u64,
    /// The limits for a whole chunk's access, and for one element.
    pub chunk_limit: u64,
    pub element_limit: u64,
    /// The host's address for `start`.
    pub host: usize,
    /// All ones for local memory, as a mask for [`Header::local`].
    pub is_local: u64,
    /// For private memory, the distance between the copies of neighbouring lanes.
    pub per_lane: u64,
}

/// The offset in the storage of a site's or a guard's bounds cache.
#[inline]
pub const fn bounds_cache_offset(number: usize) -> usize {
    size_of::<State>() + number * size_of::<BoundsCache>()
}

/// The operand slots hold the three arguments and the result of an instruction that the executor
/// runs. Each chunk of 16 lanes has its own.
pub const OPERAND_SLOT_BYTES: usize = size_of::<Chunk<u64>>();
/// The distance between those of two chunks. An odd number of lines spreads them over the cache.
pub const OPERAND_BYTES: usize = 4 * OPERAND_SLOT_BYTES + CACHE_LINE;
pub const RESULT_SLOT: usize = 3;

/// From the header to the host's address of a local variable.
#[inline]
pub const fn variable_offset(variable: usize) -> usize {
    size_of::<Header>() + variable * size_of::<usize>()
}

/// Each register of work-item ids is a plain array, by chunk or by lane, in units of this size.
pub const ID_CHUNK_BYTES: usize = size_of::<Chunk<u64>>();

/// The places of the registers that the executor fills: the uniform ones, each with its value in
/// all 16 lanes, and the work-item ids.
pub struct Inputs {
    /// By register.
    offsets: Vec<usize>,
    /// Those of the first chunk.
    pub operand_slots: usize,
    /// The access log, and by site the limits of stores. Only code for checking has them.
    pub log: usize,
    pub log_limits: usize,
    pub(crate) end: usize,
}

impl Inputs {
    pub(crate) fn lay_out(code: &VCode) -> Self {
        // There is room for as many guards as sites.
        let mut end = bounds_cache_offset(2 * code.sites.len());
        let mut take = |bytes: usize| {
            let offset = end.next_multiple_of(bytes.min(CACHE_LINE));
            end = offset + bytes;
            offset
        };
        let mut offsets = vec![0; code.registers.len()];
        for (offset, register) in offsets.iter_mut().zip(&code.registers) {
            if register.class == Class::Uniform {
                *offset = take(LANES * register.width.bytes() as usize);
            }
        }
        for &(register, _) in &code.work_item_ids {
            let is_per_chunk = code[register].class == Class::PerChunk;
            let units = if is_per_chunk { MAX_CHUNKS / LANES } else { MAX_CHUNKS };
            offsets[register.index()] = take(units * ID_CHUNK_BYTES);
        }
        let operand_slots = take(MAX_CHUNKS * OPERAND_BYTES);
        // An entry may start just short of the limit.
        let log_bytes = LOG_BYTES + size_of::<(LogEntry, [u64; MAX_LANES])>();
        let [log, log_limits] =
            [log_bytes, (code.sites.len() + 1) * size_of::<usize>()].map(|bytes| {
                code.checks.as_ref().map_or(0, |_| take(bytes.next_multiple_of(CACHE_LINE)))
            });
        Self { offsets, operand_slots, log, log_limits, end }
    }

    /// The offset of one of these registers in the storage.
    #[inline]
    pub fn offset(&self, register: VReg) -> usize {
        self.offsets[register.index()]
    }
}
