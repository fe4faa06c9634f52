//! The memory that native code and the executor share: the storage of a batch.
//!
//! ```text
//! storage:  State | bounds caches | Inputs | shared spill slots | a frame for each chunk
//! frame:    operand slots | Header | addresses of local variables | waiting lanes | spill slots
//! ```
//!
//! The code runs in *rounds*. In one round a run of neighbouring chunks each go, one after another,
//! from the same sync point to their next.

use zemock_ir::chunk::{Chunk, LANES};
use zemock_ir::vcode::{Class, VCode, VReg};

/// The most chunks in a batch, so that a set of them fits in a `u64`.
pub const MAX_CHUNKS: usize = 64;
/// The alignment of the storage and of its frames, which suits the widest vector.
pub const CACHE_LINE: usize = 64;

/// In place of a sync point's number. No chunk comes to the first, which is the kernel's start.
pub const FINISHED: u32 = 0;
pub const NO_SYNC_POINT: u32 = u32::MAX;

/// Why the code returned. Any other reason is the number of a slow path.
pub const ROUND_OVER: u32 = u32::MAX;
pub const OUT_OF_FUEL: u32 = u32::MAX - 1;

/// Room for all the registers of any back end.
pub(crate) const SAVE_AREA_BYTES: usize = 2192;
/// The distance between the records of neighbouring sites, from [`State::recorded_ends`] on.
pub const SITE_RECORD_BYTES: usize = 32;

#[repr(C, align(64))]
pub struct State {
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
    /// With an observer: for the first site, the end of the addresses that it has been recorded to
    /// reach. An access that starts there only moves it on.
    pub recorded_ends: *mut u8,
    /// The active lanes of each chunk, at its start and where the executor needs them.
    pub lanes: [u16; MAX_CHUNKS],
    /// The base of an access that takes its slow path, which the executor fills in.
    pub bases: Chunk<u64>,
    pub sync_points: [u32; MAX_CHUNKS],
}

#[repr(C)]
pub struct Header {
    /// The chunk's number in the batch.
    pub chunk: u64,
    /// Where its group's local memory starts, among that of the batch.
    pub local: u64,
}

/// The allocation or variable that a site last reached, in the form that is quickest to check: an
/// access is within it if `base - start`, unsigned, is below a limit. All zeros allows nothing.
#[repr(C)]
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
    /// Not zero while this site's accesses are to be recorded.
    pub is_recorded: u64,
}

/// The offset in the storage of a site's or a guard's bounds cache.
#[inline]
pub const fn bounds_cache_offset(number: usize) -> usize {
    size_of::<State>() + number * size_of::<BoundsCache>()
}

/// The operand slots hold the three arguments and the result of an instruction that the executor
/// runs. They lie right before the header.
pub const OPERAND_SLOT_BYTES: usize = size_of::<Chunk<u64>>();
pub const OPERAND_BYTES: usize = 4 * OPERAND_SLOT_BYTES;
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
        Self { offsets, end }
    }

    /// The offset of one of these registers in the storage.
    #[inline]
    pub fn offset(&self, register: VReg) -> usize {
        self.offsets[register.index()]
    }
}
