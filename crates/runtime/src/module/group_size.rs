//! The group size that Intel's driver suggests for a launch.
//!
//! SYCL launches its plain ranges with it, so it decides which work-items share a group. As on a card,
//! it takes no account of a size that the kernel requires.

use zemock_exec::Parameter;

use super::Kernel;
use super::occupancy::BARRIERS_PER_SUBSLICE;
use crate::error::Result;

type Size = [u32; 3];

/// The threads that the driver aims at for a group.
const MANY_THREADS: u32 = 32;
/// The same for images, and for sub-slices of fewer than [`LARGE_SUBSLICE`] threads.
const FEW_THREADS: u32 = 8;
const LARGE_SUBSLICE: u32 = 56;
/// A group for an image has this many rows, if it can.
const IMAGE_ROWS: u32 = 4;
/// In one dimension, the driver tries no larger factor.
const LARGEST_PRIME: u32 = 251;

struct Problem {
    global: Size,
    dimensions: usize,
    lanes: u32,
    /// The bounds of a good group, in work-items.
    least: u32,
    most: u32,
    threads_per_subslice: u32,
    has_barrier: bool,
    has_local_memory: bool,
    has_images: bool,
}

impl Kernel {
    pub fn suggest_group_size(&self, global: Size) -> Result<Size> {
        self.compile_for_a_query();
        let local = self.checked_local_memory(&self.settings())?;
        let properties = &self.module.device.properties;
        let (lanes, most) = (self.threads.sub_group_size, self.largest_group());
        let threads_per_subslice =
            properties.numEUsPerSubslice.saturating_mul(properties.numThreadsPerEU);

        // Smaller groups would use up the barriers or the local memory, and leave threads idle.
        let has_barrier = self.takes_a_barrier();
        let for_barriers = threads_per_subslice.saturating_mul(lanes) / BARRIERS_PER_SUBSLICE;
        let sharers = u64::from(properties.maxSharedLocalMemory).checked_div(local);
        let for_memory = sharers.map_or(0, |groups| most / groups as u32);
        let least = for_memory.max(if has_barrier { for_barriers } else { 0 });

        let is_image = |it: &Parameter| matches!(it, Parameter::Image(_));
        let problem = Problem {
            global,
            dimensions: global.iter().rposition(|&size| size > 1).unwrap_or(0) + 1,
            lanes,
            least: least << u32::from(properties.fusedEUs),
            most,
            threads_per_subslice,
            has_barrier,
            has_local_memory: local > 0,
            has_images: self.signature().parameters.iter().any(is_image),
        };
        // No card has a lower limit for one dimension than for all, but a topology may.
        let (size, limits) = (problem.solve(), self.largest_extents());
        Ok(std::array::from_fn(|axis| {
            if size[axis] <= limits[axis] || limits[axis] >= most {
                return size[axis];
            }
            (1..=limits[axis]).rev().find(|&it| size[axis].is_multiple_of(it)).unwrap_or(1)
        }))
    }
}

fn volume(size: Size) -> u128 {
    size.map(u128::from).iter().product()
}

impl Problem {
    fn solve(&self) -> Size {
        let is_free = !self.has_barrier && !self.has_local_memory;
        if let Some(size) = self.powers_of_two().filter(|_| is_free) {
            size
        } else if volume(self.global) <= self.most.into() {
            self.each_dimension(|size| size)
        } else if self.dimensions == 1 {
            [self.small_factors(), 1, 1]
        } else {
            // It prefers x to be longest, unless that leaves half of a thread's lanes idle.
            let ordered = self.search(true).unwrap_or([1; 3]);
            let is_too_small = volume(ordered) * 2 <= self.lanes.into();
            is_too_small.then(|| self.search(false)).flatten().unwrap_or(ordered)
        }
    }

    fn each_dimension(&self, of_global: impl Fn(u32) -> u32) -> Size {
        std::array::from_fn(
            |axis| if axis < self.dimensions { of_global(self.global[axis]) } else { 1 },
        )
    }

    /// None if they do not fill one thread.
    fn powers_of_two(&self) -> Option<Size> {
        let aim = self.lanes * MANY_THREADS;
        let [x, y, z] = self.each_dimension(|size| 1 << size.trailing_zeros().min(aim.ilog2()));
        let has_rows = self.has_images && y >= IMAGE_ROWS && (x >= 4 || x >= 2 && self.lanes == 8);
        let all = volume([x, y, z]);
        if all < self.lanes.into() {
            return None;
        }
        if all <= aim.min(self.most).into() {
            return Some([x, if has_rows { IMAGE_ROWS } else { y }, z]);
        }
        let is_small = has_rows || self.threads_per_subslice < LARGE_SUBSLICE;
        let threads = if is_small { FEW_THREADS } else { MANY_THREADS };
        let room = (threads * self.lanes).min(1 << self.most.ilog2());
        if has_rows && self.dimensions == 2 && room >= IMAGE_ROWS {
            return Some([x.min(room / IMAGE_ROWS), IMAGE_ROWS, 1]);
        }
        let x = x.min(room);
        let y = y.min(room / x);
        Some([x, y, room / (x * y)])
    }

    /// Takes the prime factors of a row, smallest first, for as long as they fit.
    fn small_factors(&self) -> u32 {
        (2..=LARGEST_PRIME).fold(1, |mut size, factor| {
            while size * factor <= self.most && self.global[0].is_multiple_of(size * factor) {
                size *= factor;
            }
            size
        })
    }

    /// The first of the best among all groups that divide the launch.
    fn search(&self, is_ordered: bool) -> Option<Size> {
        let [xs, ys, zs] = self.each_dimension(|size| size).map(|size| {
            Vec::from_iter((1..self.most.max(2)).rev().filter(|&it| size.is_multiple_of(it)))
        });
        let is_good = |&size @ [x, y, z]: &Size| {
            (self.least.into()..=self.most.into()).contains(&volume(size))
                && (!is_ordered || x >= y && y >= z)
        };
        let groups =
            |size: Size| volume(std::array::from_fn(|axis| self.global[axis] / size[axis]));
        if self.has_local_memory {
            // The fewest flat groups, and of those the one with the shape of the launch.
            let slope = |[x, y, _]: Size| (f64::from(x).ln() - f64::from(y).ln()) as f32;
            let skew = |size| (slope(self.global) - slope(size)).abs();
            let flat = xs.iter().flat_map(|&x| ys.iter().rev().map(move |&y| [x, y, 1]));
            return flat
                .filter(is_good)
                .min_by(|&a, &b| groups(a).cmp(&groups(b)).then(skew(a).total_cmp(&skew(b))));
        }
        // The fewest threads.
        let (ys, zs) = (&ys, &zs);
        let planes = xs.iter().flat_map(|&x| ys.iter().map(move |&y| (x, y)));
        let fitting = planes.filter(|&(x, y)| u64::from(x) * u64::from(y) <= self.most.into());
        let all = fitting.flat_map(|(x, y)| zs.iter().map(move |&z| [x, y, z]));
        all.filter(is_good)
            .min_by_key(|&size| volume(size).div_ceil(self.lanes.into()) * groups(size))
    }
}
