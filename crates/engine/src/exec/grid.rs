//! Which work-item each lane of a launch runs.

use super::code::Code;
use crate::Launch;
use crate::ir::{Mode, Position};
use crate::lanes::{FULL, LANES, Lanes, MAX_CHUNKS, Register, Registers};

const WIDE: u64 = LANES as u64;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Layout {
    /// Each row in x starts a new chunk.
    Rows,
    /// Each work-group starts a new chunk.
    Groups,
    /// No lane is left out.
    Packed,
}

pub struct Grid {
    layout: Layout,
    size: [u64; 3],
    count: [u64; 3],
    offset: [u64; 3],
    /// Meaningless if the layout is packed.
    pub group_chunks: u64,
    pub chunks: u64,
}

/// A work-item's global, local and group ids, in that order.
#[derive(Clone, Copy)]
pub struct Cursor([u64; 9]);

impl Cursor {
    pub fn global(&self) -> [u64; 3] {
        [self.0[0], self.0[1], self.0[2]]
    }

    #[inline(always)]
    fn get(&self, position: Position) -> u64 {
        self.0[usize::from(match position {
            Position::Global(dimension) => dimension,
            Position::Local(dimension) => 3 + dimension,
            Position::Group(dimension) => 6 + dimension,
        })]
    }
}

/// Division is slow, and seldom needed.
#[inline(always)]
fn divide(number: u64, by: u64) -> (u64, u64) {
    if number < by { (0, number) } else { (number / by, number % by) }
}

fn digits(number: u64, [x, y, _]: [u64; 3]) -> [u64; 3] {
    let (rest, first) = divide(number, x);
    let (third, second) = divide(rest, y);
    [first, second, third]
}

impl Grid {
    /// The grid for code that was compiled for rows, unless too many lanes would be idle.
    pub fn in_rows(launch: &Launch, code: &Code) -> Option<Self> {
        let mut grid = Self::scattered(launch, code);
        let sees_groups =
            |(_, position): &(Register, Position)| !matches!(position, Position::Global(_));
        if !code.grouped && !code.positions.iter().any(sees_groups) {
            grid.size = std::array::from_fn(|d| grid.size[d] * grid.count[d]);
            grid.count = [1; 3];
        }
        let [x, y, z] = grid.size;
        let group_chunks = x.div_ceil(WIDE) * y * z;
        let chunks = group_chunks * grid.count.iter().product::<u64>();
        let fits = if code.grouped {
            x % WIDE == 0 || y * z == 1
        } else {
            x >= WIDE / 2 || chunks <= MAX_CHUNKS as u64
        };
        (code.mode == Mode::Rows && fits).then_some(Self {
            layout: Layout::Rows,
            group_chunks,
            chunks,
            ..grid
        })
    }

    pub fn scattered(launch: &Launch, code: &Code) -> Self {
        let (size, count) = (launch.group_size.map(u64::from), launch.group_count.map(u64::from));
        let group_chunks = size.iter().product::<u64>().div_ceil(WIDE);
        let (layout, chunks) = match code.grouped {
            true => (Layout::Groups, group_chunks * launch.groups()),
            false => (Layout::Packed, launch.work_items().div_ceil(WIDE)),
        };
        Self { layout, size, count, offset: launch.global_offset, group_chunks, chunks }
    }

    pub fn work_item(&self, first_chunk: u64, lane: usize) -> Cursor {
        let (chunk, lane) = (first_chunk + (lane / LANES) as u64, (lane % LANES) as u64);
        let (group, local) = if self.layout == Layout::Packed {
            let (group, item) = divide(chunk * WIDE + lane, self.size.iter().product());
            (group, digits(item, self.size))
        } else {
            let (group, chunk) = divide(chunk, self.group_chunks);
            let [x, y, z] = self.size;
            let x = if self.layout == Layout::Rows { x.next_multiple_of(WIDE) } else { x };
            (group, digits(chunk * WIDE + lane, [x, y, z]))
        };
        let group = digits(group, self.count);
        let global = |d: usize| self.offset[d].wrapping_add(group[d] * self.size[d] + local[d]);
        Cursor(std::array::from_fn(|i| [global(i % 3), local[i % 3], group[i % 3]][i / 3]))
    }

    /// Moves to the start of the next row. Returns whether that is in another group.
    #[inline(always)]
    fn next_row(&self, Cursor(ids): &mut Cursor) -> bool {
        let limits = [self.size[1], self.size[2], self.count[0], self.count[1], u64::MAX];
        ids[3] = 0;
        let mut place = 0;
        while ids[4 + place] + 1 == limits[place] {
            ids[4 + place] = 0;
            place += 1;
        }
        ids[4 + place] += 1;
        for d in 0..3 {
            ids[d] = self.offset[d].wrapping_add(ids[6 + d] * self.size[d] + ids[3 + d]);
        }
        place >= 2
    }

    /// Writes the ids that `code` wants for `count` chunks from `first`, and returns their lanes.
    ///
    /// # Safety
    /// The registers are laid out for `code`, with that many frames.
    #[inline(always)]
    pub unsafe fn fill(
        &self,
        code: &Code,
        registers: Registers,
        first: u64,
        count: usize,
    ) -> Lanes {
        let (mut cursor, mut lanes) = (self.work_item(first, 0), Lanes::NONE);
        // Each pass does the part of one row that is in the batch, a chunk or a lane at a time.
        let (unit, end) = match self.layout {
            Layout::Rows => (WIDE, count),
            Layout::Groups => (1, count * LANES),
            Layout::Packed => {
                let items: u64 = self.size.iter().chain(&self.count).product();
                (1, (items - first * WIDE).min(count as u64 * WIDE) as usize)
            }
        };
        let mut at = 0;
        while at < end {
            let left = self.size[0] - cursor.0[3];
            let units = if unit == 1 { left } else { left.div_ceil(WIDE) };
            let run = at..at + units.min((end - at) as u64) as usize;
            for &(register, position) in &code.positions {
                let in_x = matches!(position, Position::Global(0) | Position::Local(0));
                let (mut id, step) = (cursor.get(position), if in_x { unit } else { 0 });
                for place in run.clone() {
                    // SAFETY: the caller vouches for the register, and `place` is in the batch.
                    unsafe { registers.lane::<u64>(register, place).write(id) };
                    id = id.wrapping_add(step);
                }
            }
            if unit == 1 {
                run.clone().for_each(|lane| lanes.insert(lane));
            } else {
                lanes.fill(run.clone());
                if left < run.len() as u64 * WIDE {
                    lanes.set(run.end - 1, FULL >> (WIDE - left % WIDE));
                }
            }
            at = run.end;
            if self.next_row(&mut cursor) && self.layout == Layout::Groups {
                at = at.next_multiple_of(LANES);
            }
        }
        lanes
    }
}
