//! The data that a driver prepares for a launch, and that the first instructions of a thread load.
//!
//! ```text
//! | implicit arguments | cross-thread payload | per-thread payloads | table of local ids |
//! ```
//!
//! The cross-thread payload has the arguments and the sizes of the launch. Each per-thread payload
//! has the local ids of one thread of a group. The outer two are only for a kernel that calls
//! functions with a stack, which cannot find these in registers.

use super::interface::{Buffer, Entry, Interface, Value};
use crate::isa::REGISTER_BYTES;

const IMPLICIT_BYTES: usize = 192;
const CROSS_THREAD_ALIGNMENT: usize = 32;
/// A thread loads whole registers, up to eight at once.
const OVERREAD_BYTES: usize = 8 * REGISTER_BYTES;

/// One launch, as far as its payloads tell of it.
pub struct Dispatch<'a> {
    pub group_size: [u32; 3],
    pub group_count: [u32; 3],
    pub global_offset: [u64; 3],
    /// The bytes of each. For a block of local memory, those of its offset.
    pub arguments: &'a [&'a [u8]],
    pub address: &'a dyn Fn(Buffer) -> u64,
    /// Where the sections `.data.const` and `.data.global` are.
    pub variables: [u64; 2],
}

pub struct Payloads {
    /// All that is in memory.
    pub indirect: Vec<u8>,
    /// The start of the cross-thread payload, if that is passed in a register.
    pub inline: Vec<u8>,
    /// The registers of local ids for each thread of a group, one after the other.
    pub local_ids: Vec<u8>,
}

impl Interface {
    pub(super) fn cross_thread_offset(&self) -> usize {
        if self.has_implicit_arguments() { IMPLICIT_BYTES } else { 0 }
    }

    /// Counted from the cross-thread payload.
    pub(super) fn per_thread_offset(&self) -> usize {
        self.cross_thread_bytes() - self.inline_bytes()
    }

    fn cross_thread_bytes(&self) -> usize {
        let end = self.entries.iter().map(|entry| entry.offset + entry.size).max();
        end.unwrap_or(0).next_multiple_of(CROSS_THREAD_ALIGNMENT)
    }

    fn inline_bytes(&self) -> usize {
        let wanted = self.environment.inline_data_payload_size as usize;
        wanted.min(REGISTER_BYTES).min(self.cross_thread_bytes())
    }

    /// The bytes of one per-thread payload.
    pub fn local_id_stride(&self) -> usize {
        self.local_id_bytes.next_multiple_of(REGISTER_BYTES).min(3 * REGISTER_BYTES)
    }

    pub fn payloads(&self, dispatch: &Dispatch) -> Payloads {
        let mut cross_thread = vec![0; self.cross_thread_bytes()];
        for &Entry { offset, size, value } in &self.entries {
            let bytes = dispatch.bytes(value);
            let length = size.min(bytes.len());
            cross_thread[offset..][..length].copy_from_slice(&bytes[..length]);
        }
        let (inline, cross_thread) = cross_thread.split_at(self.inline_bytes());
        let local_ids = self.local_ids(dispatch.group_size, REGISTER_BYTES, self.local_id_stride());
        let mut indirect = Vec::new();
        if self.has_implicit_arguments() {
            let table = (IMPLICIT_BYTES + cross_thread.len() + local_ids.len()) as u64;
            indirect = dispatch.implicit_arguments(self.environment.simd_size as u8, table);
        }
        indirect.extend([cross_thread, &local_ids].concat());
        if self.has_implicit_arguments() {
            let step = 2 * self.environment.simd_size.max(16) as usize;
            let stride = if self.environment.simd_size == 1 { 3 * 2 } else { 3 * step };
            indirect.extend(self.local_ids(dispatch.group_size, step, stride));
        }
        indirect.resize(indirect.len() + OVERREAD_BYTES, 0);
        Payloads { indirect, inline: inline.to_vec(), local_ids }
    }

    /// Of the work-item that has this place among the channels of a group's threads.
    pub fn local_id(&self, size: [u32; 3], mut place: u32) -> [u32; 3] {
        // An order that names fewer dimensions repeats zero, and the rest follow.
        let order = self.environment.work_group_walk_order_dimensions.unwrap_or_default();
        let (mut id, mut is_done) = ([0; 3], [false; 3]);
        for dimension in order.into_iter().chain(0..3).map(|it| usize::from(it) % 3) {
            if !std::mem::replace(&mut is_done[dimension], true) {
                (id[dimension], place) = (place % size[dimension], place / size[dimension]);
            }
        }
        id
    }

    /// Each dimension has `step` bytes, with 16 bits for each channel, and each thread has `stride`.
    /// If a thread is one work-item, its three ids are packed.
    fn local_ids(&self, size: [u32; 3], step: usize, stride: usize) -> Vec<u8> {
        let (simd, items) = (self.environment.simd_size, size.iter().product::<u32>());
        let mut all = vec![0; items.div_ceil(simd) as usize * stride];
        let step = if simd == 1 { 2 } else { step };
        for place in (0..items).filter(|_| stride > 0) {
            let own = &mut all[(place / simd) as usize * stride..][..stride];
            let places = own[2 * (place % simd) as usize..].chunks_mut(step);
            for (bytes, id) in places.zip(self.local_id(size, place)) {
                bytes[..2].copy_from_slice(&(id as u16).to_le_bytes());
            }
        }
        all
    }
}

impl Dispatch<'_> {
    fn global_size(&self) -> [u64; 3] {
        std::array::from_fn(|d| u64::from(self.group_size[d]) * u64::from(self.group_count[d]))
    }

    fn dimensions(&self) -> u32 {
        self.global_size().iter().rposition(|&size| size > 1).unwrap_or(0) as u32 + 1
    }

    fn bytes(&self, value: Value) -> Vec<u8> {
        let words = |words: [u32; 3]| words.map(u32::to_le_bytes).concat();
        match value {
            Value::Argument { index, from } => {
                self.arguments.get(index).and_then(|it| it.get(from..)).unwrap_or_default().to_vec()
            }
            Value::GroupSize => words(self.group_size),
            Value::GroupCount => words(self.group_count),
            Value::GlobalSize => words(self.global_size().map(|it| it as u32)),
            Value::GlobalOffset => words(self.global_offset.map(|it| it as u32)),
            Value::Dimensions => self.dimensions().to_le_bytes().into(),
            Value::Address(buffer) => (self.address)(buffer).to_le_bytes().into(),
            Value::Constants => self.variables[0].to_le_bytes().into(),
            Value::Globals => self.variables[1].to_le_bytes().into(),
            Value::Zero => Vec::new(),
        }
    }

    /// Version 1 of their layout, which only adds to version 0.
    fn implicit_arguments(&self, simd_size: u8, table: u64) -> Vec<u8> {
        let long = |words: [u64; 3]| words.map(u64::to_le_bytes).concat();
        let address = |buffer| self.bytes(Value::Address(buffer));
        let mut bytes = [
            vec![0, 1, self.dimensions() as u8, simd_size],
            self.bytes(Value::GroupSize),
            long(self.global_size()),
            address(Buffer::Printf),
            long(self.global_offset),
            ((self.address)(Buffer::Indirect) + table).to_le_bytes().into(),
            self.bytes(Value::GroupCount),
            // Padding, and the buffer for ray tracing.
            vec![0; 12],
            address(Buffer::Assert),
            // A pointer to scratch, which only later cards use.
            vec![0; 8],
            address(Buffer::Sync),
            self.bytes(Value::GroupSize),
        ]
        .concat();
        bytes[0] = bytes.len() as u8;
        bytes.resize(IMPLICIT_BYTES, 0);
        bytes
    }
}
