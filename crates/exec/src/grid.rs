//! The grid of a launch: which work-item each lane runs.
//!
//! Chunks are numbered through the whole launch, and a batch is a range of them. When a batch
//! starts, the ids of its work-items are counted up in vectors, which avoids dividing for each.

use zemock_ir::WorkItemId;
use zemock_ir::analysis::{Geometry, LaneMode};

use crate::Launch;
use crate::lanes::{
    Chunk, FULL, LANES, Lanes, MAX_CHUNKS, Register, Registers, each_lane, nonzero_lanes,
};
use crate::layout::Layout;

const WIDE: u64 = LANES as u64;

/// How work-items are put into chunks.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Packing {
    /// Each row in x starts a new chunk.
    Rows,
    /// Each work-group starts a new chunk.
    Groups,
    /// No lane is left out.
    Dense,
}

#[derive(Clone)]
pub struct Grid {
    packing: Packing,
    size: [u64; 3],
    count: [u64; 3],
    offset: [u64; 3],
    /// The chunks of one work-group, unless the packing is dense.
    pub group_chunks: u64,
    pub chunks: u64,
}

/// Sixteen places in the launch, each as its local and then its group ids. Those are the digits of
/// a number, from the lowest.
#[derive(Clone, Copy)]
struct Counter([Chunk<u64>; 6]);

impl Counter {
    /// Adds up to 16 to each place, from the digit `first` up.
    #[inline(always)]
    fn advance(&mut self, radices: &[u64; 6], first: usize, mut carry: Chunk<u64>) {
        for (digits, &radix) in self.0.iter_mut().zip(radices).skip(first).filter(|it| *it.1 > 1) {
            let sums = each_lane(|i| digits[i] + carry[i]);
            if let Some(&reciprocal) = RECIPROCALS.get(radix as usize) {
                carry = each_lane(|i| (sums[i] % 32 * u64::from(reciprocal)) >> 15);
                *digits = each_lane(|i| sums[i] - carry[i] % 32 * (radix % 32));
            } else {
                carry = each_lane(|i| u64::from(sums[i] >= radix));
                *digits = each_lane(|i| if sums[i] >= radix { sums[i] - radix } else { sums[i] });
            }
            if carry.iter().fold(0, |any, carry| any | carry) == 0 {
                break;
            }
        }
    }
}

/// In 15 bits, rounded up, for the radices from which more than one can be carried.
const RECIPROCALS: [u16; LANES] = {
    let (mut table, mut radix) = ([0; LANES], 2);
    while radix < LANES {
        table[radix] = (1 << 15) / radix as u16 + 1;
        radix += 1;
    }
    table
};

/// Division is slow, and seldom needed.
#[inline(always)]
fn divide(number: u64, by: u64) -> (u64, u64) {
    match by {
        _ if number < by => (0, number),
        _ if by.is_power_of_two() => (number >> by.trailing_zeros(), number & (by - 1)),
        _ => (number / by, number % by),
    }
}

/// A linear index as coordinates in a box.
#[inline(always)]
fn digits(number: u64, [x, y, _]: [u64; 3]) -> [u64; 3] {
    let (rest, first) = divide(number, x);
    let (third, second) = divide(rest, y);
    [first, second, third]
}

impl Grid {
    /// The grid for code that was compiled for rows, unless too many lanes would be idle.
    pub fn in_rows(launch: &Launch, layout: &Layout) -> Option<Self> {
        let mut grid = Self::scattered(launch, layout);
        let sees_groups = |(_, id): &(Register, WorkItemId)| !matches!(id, WorkItemId::Global(_));
        // A kernel that cannot tell its groups apart runs as one large group, in longer rows.
        if !layout.is_cooperative && !layout.work_item_ids.iter().any(sees_groups) {
            grid.size = std::array::from_fn(|d| grid.size[d] * grid.count[d]);
            grid.count = [1; 3];
        }
        let [x, y, z] = grid.size;
        let group_chunks = x.div_ceil(WIDE) * y * z;
        let chunks = group_chunks * grid.count.iter().product::<u64>();
        let fits = if layout.is_cooperative {
            x % WIDE == 0 || y * z == 1
        } else {
            x >= WIDE / 2 || chunks <= MAX_CHUNKS as u64
        };
        (layout.mode == LaneMode::Rows && fits).then_some(Self {
            packing: Packing::Rows,
            group_chunks,
            chunks,
            ..grid
        })
    }

    /// The grid for code that assumes nothing of the lanes of a chunk.
    pub fn scattered(launch: &Launch, layout: &Layout) -> Self {
        let (size, count) = (launch.group_size.map(u64::from), launch.group_count.map(u64::from));
        let group_chunks = size.iter().product::<u64>().div_ceil(WIDE);
        let (packing, chunks) = match layout.is_cooperative {
            true => (Packing::Groups, group_chunks * launch.groups()),
            false => (Packing::Dense, launch.work_items().div_ceil(WIDE)),
        };
        Self { packing, size, count, offset: launch.global_offset, group_chunks, chunks }
    }

    /// What native code may assume of this launch, if it runs up to `most` lanes as one chunk, and
    /// is to leave at least `min_chunks` of those.
    pub fn geometry(
        &self,
        launch: &Launch,
        layout: &Layout,
        most: usize,
        min_chunks: u64,
    ) -> Geometry {
        let factor = |number: u64| 1 << number.trailing_zeros().min(most.ilog2());
        let useful = |number: u64| {
            Some(factor(number))
                .filter(|&it| it >= launch.sub_group_size.min(WIDE as u32))
                .unwrap_or(1)
        };
        let row_chunks = self.size[0].div_ceil(WIDE);
        let neighbours = match self.packing {
            Packing::Rows if row_chunks == self.chunks && !layout.is_cooperative => {
                row_chunks.next_power_of_two()
            }
            Packing::Rows => row_chunks,
            Packing::Groups => self.group_chunks,
            Packing::Dense => 1,
        };
        let spare = WIDE << (self.chunks / min_chunks).max(1).ilog2().min(u8::BITS);
        let later_groups = if self.count[0] > 1 { self.size[0] } else { 0 };
        Geometry {
            lanes: factor(neighbours * WIDE).min(launch.sub_group_size.max(spare as u32)),
            sub_group_size: launch.sub_group_size,
            row_size_factor: useful(launch.group_size[0].into()),
            row_start_factor: useful(self.offset[0] | later_groups),
        }
    }

    /// A lane's local ids and its group's.
    #[inline]
    pub fn ids(&self, first_chunk: u64, lane: usize) -> [[u64; 3]; 2] {
        let (chunk, lane) = (first_chunk + (lane / LANES) as u64, (lane % LANES) as u64);
        let (group, local) = if self.packing == Packing::Dense {
            let (group, item) = divide(chunk * WIDE + lane, self.size.iter().product());
            (group, digits(item, self.size))
        } else {
            let (group, chunk) = divide(chunk, self.group_chunks);
            let [x, y, z] = self.size;
            let x = if self.packing == Packing::Rows { x.next_multiple_of(WIDE) } else { x };
            (group, digits(chunk * WIDE + lane, [x, y, z]))
        };
        [local, digits(group, self.count)]
    }

    #[inline(always)]
    fn global(&self, dimension: usize, local: u64, group: u64) -> u64 {
        self.offset[dimension]
            .wrapping_add(group.wrapping_mul(self.size[dimension]))
            .wrapping_add(local)
    }

    pub fn work_item(&self, first_chunk: u64, lane: usize) -> [u64; 3] {
        let [local, group] = self.ids(first_chunk, lane);
        std::array::from_fn(|d| self.global(d, local[d], group[d]))
    }

    /// Whether the ids of `count` chunks, from the lane that has `ids`, are those of the launch's first
    /// chunks plus constants, with all lanes as active as there.
    #[inline(always)]
    pub fn is_regular(&self, ids: &[[u64; 3]; 2], count: usize) -> bool {
        let [x, y, z] = self.size;
        let &[[i, j, k], [p, q, _]] = ids;
        let digits =
            [(i / WIDE, x.div_ceil(WIDE)), (j, y), (k, z), (p, self.count[0]), (q, self.count[1])];
        let mut rest = count as u64 - 1;
        // The last chunk of a row may have idle lanes.
        let moves_row_end = x % WIDE != 0 && i / WIDE + rest + 1 == digits[0].1;
        for (digit, radix) in digits {
            if rest < radix {
                return digit + rest < radix && !moves_row_end && self.packing == Packing::Rows;
            } else if digit != 0 {
                return false;
            }
            rest = divide(rest, radix).0;
        }
        self.packing == Packing::Rows
    }

    /// Changes the ids of `count` chunks from those of one regular start to those of another, which
    /// is far quicker than [`Self::fill`].
    ///
    /// # Safety
    /// As for that.
    #[inline(always)]
    pub unsafe fn shift(
        &self,
        layout: &Layout,
        registers: Registers,
        [local, group]: &[[u64; 3]; 2],
        count: usize,
    ) {
        for &(register, id) in &layout.work_item_ids {
            let new = match id {
                WorkItemId::Global(d) => {
                    self.global(d.into(), local[usize::from(d)], group[usize::from(d)])
                }
                WorkItemId::Local(d) => local[usize::from(d)],
                WorkItemId::Group(d) => group[usize::from(d)],
            };
            // SAFETY: the caller vouches for the register.
            let old = unsafe { registers.lane::<u64>(register, 0).read() };
            for frame in (0..count.div_ceil(LANES)).take_while(|_| old != new) {
                // SAFETY: the caller vouches for the register, and the frame is in the batch.
                let ids = unsafe { &mut *registers.chunk::<u64>(register, frame) };
                *ids = each_lane(|i| ids[i].wrapping_add(new.wrapping_sub(old)));
            }
        }
    }

    /// Writes the ids that `layout` wants for `count` chunks from `first`, and returns their lanes.
    /// If each group starts a chunk, `first` starts one.
    ///
    /// # Safety
    /// The registers are laid out for `layout`, with that many frames.
    #[inline(always)]
    pub unsafe fn fill(
        &self,
        layout: &Layout,
        registers: Registers,
        first: u64,
        count: usize,
    ) -> Lanes {
        // In rows a place is a chunk, and else a lane.
        let unit = if self.packing == Packing::Rows { WIDE } else { 1 };
        let ([[i, j, k], [p, q, r]], [x, y, z]) = (self.ids(first, 0), self.size);
        let depth = if self.packing == Packing::Groups { u64::MAX } else { z };
        let radices = [x.div_ceil(unit), y, depth, self.count[0], self.count[1], u64::MAX];
        let mut counter = Counter([
            [i / unit; LANES],
            [j; LANES],
            [k; LANES],
            [p; LANES],
            [q; LANES],
            [r; LANES],
        ]);
        counter.advance(&radices, 0, each_lane(|place| place as u64));

        let (start, mut masks, mut in_group) = (counter, [0; MAX_CHUNKS], 0);
        for frame in 0..if unit == 1 { count } else { count.div_ceil(LANES) } {
            let Counter(digits) = &counter;
            for &(register, id) in &layout.work_item_ids {
                let (WorkItemId::Global(d) | WorkItemId::Local(d) | WorkItemId::Group(d)) = id;
                let (d, shift) = (usize::from(d) % 3, if d == 0 { unit.ilog2() } else { 0 });
                let (local, group) = (each_lane(|i| digits[d][i] << shift), digits[3 + d]);
                let ids = match id {
                    WorkItemId::Global(_) => each_lane(|i| self.global(d, local[i], group[i])),
                    WorkItemId::Local(_) => local,
                    WorkItemId::Group(_) => group,
                };
                // SAFETY: the caller vouches for the register, and the frame is in the batch.
                unsafe { registers.chunk(register, frame).write(ids) };
            }
            if unit == 1 {
                masks[frame] = nonzero_lanes(each_lane(|i| {
                    u8::from((digits[2][i] < z) & (digits[5][i] < self.count[2]))
                }));
            } else {
                let last = FULL >> (x.wrapping_neg() % WIDE);
                let row = each_lane(|i| if digits[0][i] + 1 == radices[0] { last } else { FULL });
                masks.as_chunks_mut().0[frame] =
                    each_lane(|i| if frame * LANES + i < count { row[i] } else { 0 });
            }
            in_group += 1;
            if self.packing == Packing::Groups && in_group == self.group_chunks {
                counter.0[..3].copy_from_slice(&start.0[..3]);
                counter.advance(&radices, 3, [1; LANES]);
                in_group = 0;
            } else {
                counter.advance(&radices, 0, [WIDE; LANES]);
            }
        }
        Lanes::from(masks)
    }
}
