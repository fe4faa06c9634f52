//! Builtins in which work-item `i` computes element `i` of the output from element `i` of each
//! input.

use std::num::NonZeroUsize;

use super::buffer::{Buffer, check, report};
use super::element::Element;
use super::isa::{Isa, Loop, keep_iterations_apart, prefetch};
use super::job::{Job, share};
use super::{LaunchExt, Tasks};
use crate::{Access, Fault, Launch};

/// Elements that are loaded together before any is stored, which lets the compiler use vectors
/// without knowing whether the output is also an input.
const BLOCK: usize = 32;
const PIECE: u64 = 1 << 16;
const PIECE_IN_ORDER: u64 = 1 << 12;
/// Fewer bytes of output than this do not repay waking a thread.
const BYTES_PER_TASK: u64 = 1 << 19;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Map {
    Fill,
    Iota,
    Copy,
    Add,
    Scale,
    Saxpy,
    Triad,
}

impl Map {
    pub fn scalars(self) -> usize {
        usize::from(!matches!(self, Self::Copy | Self::Add))
    }

    fn inputs(self) -> usize {
        match self {
            Self::Fill | Self::Iota => 0,
            Self::Copy | Self::Scale => 1,
            Self::Add | Self::Saxpy | Self::Triad => 2,
        }
    }

    /// The last pointer is the output, which for saxpy is also the second input.
    pub fn pointers(self) -> usize {
        self.inputs() + usize::from(self != Self::Saxpy)
    }
}

pub(super) fn start<T: Element>(
    map: Map,
    launch: &Launch,
    isa: Isa,
    threads: NonZeroUsize,
) -> Result<Tasks, Fault> {
    let last = map.scalars() + map.pointers();
    let len = launch.value(last).min(launch.work_items());
    let inputs = [0, 1].map(|input| {
        (input < map.inputs())
            .then(|| Buffer::find(launch, map.scalars() + input, len, Access::Read))
    });
    let output = Buffer::<T>::find(launch, last - 1, len, Access::Write);
    check(launch, inputs.iter().flatten().chain([&output]).map(Buffer::invalid_element))?;
    report(launch, inputs.iter().flatten(), &output);

    let in_order =
        inputs.iter().flatten().any(|input| input.overlaps(&output) && !input.starts_with(&output));
    let scalar = T::from_argument(launch.value(0));
    let job = MapJob { map, scalar, inputs, output, len, in_order, isa };
    Ok(share(job, if in_order { 1 } else { len * T::SIZE / BYTES_PER_TASK }, threads))
}

struct MapJob<T> {
    map: Map,
    scalar: T,
    inputs: [Option<Buffer<T>>; 2],
    output: Buffer<T>,
    len: u64,
    /// Work-items read what others write, so they run one at a time.
    in_order: bool,
    isa: Isa,
}

impl<T: Element> MapJob<T> {
    fn piece_len(&self) -> u64 {
        if self.in_order { PIECE_IN_ORDER } else { PIECE }
    }

    fn compute(&self, first: u64, len: usize, [x, y, spare]: &mut [Vec<T>; 3]) {
        let source = |input: &Option<Buffer<T>>, spare| {
            input.as_ref().map_or(std::ptr::null(), |input| input.source(first, len, spare))
        };
        let (x, y) = (source(&self.inputs[0], x), source(&self.inputs[1], y));
        let direct = self.output.direct(first, len);
        let out = direct.unwrap_or_else(|| {
            spare.resize(len, T::default());
            spare.as_mut_ptr()
        });
        self.isa.run(MapLoop { map: self.map, scalar: self.scalar, x, y, out, first, len });
        if direct.is_none() {
            self.output.write(first, spare);
        }
    }
}

impl<T: Element> Job for MapJob<T> {
    type Scratch = [Vec<T>; 3];

    fn pieces(&self) -> u64 {
        self.len.div_ceil(self.piece_len())
    }

    fn step(&self, piece: u64, _: u64, scratch: &mut Self::Scratch) {
        let first = piece * self.piece_len();
        let len = self.piece_len().min(self.len - first);
        if self.in_order {
            (first..first + len).for_each(|item| self.compute(item, 1, scratch));
        } else {
            self.compute(first, len as usize, scratch);
        }
    }
}

/// `out`, and those of `x` and `y` that `map` uses, lead to `len` elements.
struct MapLoop<T> {
    map: Map,
    scalar: T,
    x: *const T,
    y: *const T,
    out: *mut T,
    first: u64,
    len: usize,
}

impl<T: Element> MapLoop<T> {
    #[inline(always)]
    fn apply<const INPUTS: usize>(&self, op: impl Fn(u64, T, T) -> T + Copy) {
        let whole = self.len / BLOCK * BLOCK;
        for at in (0..whole).step_by(BLOCK) {
            keep_iterations_apart();
            for &array in &[self.out.cast_const(), self.x, self.y][..=INPUTS] {
                prefetch(array.wrapping_add(at).cast::<[T; BLOCK]>());
            }
            self.block::<INPUTS, BLOCK>(at, op);
        }
        for at in whole..self.len {
            self.block::<INPUTS, 1>(at, op);
        }
    }

    #[inline(always)]
    fn block<const INPUTS: usize, const N: usize>(&self, at: usize, op: impl Fn(u64, T, T) -> T) {
        let [mut x, mut y] = [[T::default(); N]; 2];
        // SAFETY: the block lies within `len`, and only inputs that the operation has are read.
        unsafe {
            if INPUTS > 0 {
                x = self.x.add(at).cast::<[T; N]>().read_unaligned();
            }
            if INPUTS > 1 {
                y = self.y.add(at).cast::<[T; N]>().read_unaligned();
            }
            for lane in 0..N {
                let item = self.first.wrapping_add(at.wrapping_add(lane) as u64);
                self.out.add(at).add(lane).write_unaligned(op(item, x[lane], y[lane]));
            }
        }
    }
}

impl<T: Element> Loop for MapLoop<T> {
    type Output = ();

    #[inline(always)]
    fn run<const VECTOR: usize>(self) {
        let a = self.scalar;
        match self.map {
            Map::Fill => self.apply::<0>(|_, _, _| a),
            Map::Iota => self.apply::<0>(|i, _, _| a.plus(T::from_index(i))),
            Map::Copy => self.apply::<1>(|_, x, _| x),
            Map::Scale => self.apply::<1>(|_, x, _| a.times(x)),
            Map::Add => self.apply::<2>(|_, x, y| x.plus(y)),
            Map::Saxpy | Map::Triad => self.apply::<2>(|_, x, y| a.times(x).plus(y)),
        }
    }
}
