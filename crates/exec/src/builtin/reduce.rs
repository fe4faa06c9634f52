//! `sum` and `dot`. The order of additions depends only on the number of elements.

use std::num::NonZeroUsize;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::buffer::{Buffer, check, report};
use super::element::Element;
use super::isa::{Isa, Loop, keep_iterations_apart};
use super::job::{Job, share};
use super::{LaunchExt, Tasks};
use crate::{Access, Fault, Launch};

// These two fix the order of additions, so changing either changes results.
const LANES: usize = 32;
const PIECE: u64 = 1 << 16;
const PIECES_PER_TASK: u64 = 4;

/// Adds up the products of `INPUTS` arrays.
pub(super) fn start<T: Element, const INPUTS: usize>(
    launch: &Launch,
    isa: Isa,
    threads: NonZeroUsize,
) -> Result<Tasks, Fault> {
    let len = launch.value(INPUTS + 1).min(launch.work_items());
    let inputs: [Buffer<T>; INPUTS] =
        std::array::from_fn(|input| Buffer::find(launch, input, len, Access::Read));
    let output = Buffer::find(launch, INPUTS, 1, Access::Write);
    check(launch, inputs.iter().chain([&output]).map(Buffer::invalid_element))?;
    report(launch, &inputs, &output);

    let pieces = len.div_ceil(PIECE);
    let sums = Mutex::new(vec![T::default(); pieces as usize]);
    Ok(share(Reduction { inputs, output, len, sums, isa }, pieces / PIECES_PER_TASK, threads))
}

struct Reduction<T, const INPUTS: usize> {
    inputs: [Buffer<T>; INPUTS],
    output: Buffer<T>,
    len: u64,
    /// One for each piece.
    sums: Mutex<Vec<T>>,
    isa: Isa,
}

impl<T, const INPUTS: usize> Reduction<T, INPUTS> {
    fn sums(&self) -> MutexGuard<'_, Vec<T>> {
        self.sums.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: Element, const INPUTS: usize> Job for Reduction<T, INPUTS> {
    type Scratch = [Vec<T>; 2];

    fn pieces(&self) -> u64 {
        self.len.div_ceil(PIECE)
    }

    fn step(&self, piece: u64, _: u64, spare: &mut Self::Scratch) {
        let first = piece * PIECE;
        let len = PIECE.min(self.len - first) as usize;
        let inputs = std::array::from_fn(|i| self.inputs[i].source(first, len, &mut spare[i]));
        let sum = pairwise(&self.isa.run(SumLoop::<T, INPUTS> { inputs, len }));
        self.sums()[piece as usize] = sum;
    }

    fn finish(&self) {
        self.output.write(0, &[pairwise(&self.sums())]);
    }
}

fn pairwise<T: Element>(values: &[T]) -> T {
    match values {
        [] => T::default(),
        [value] => *value,
        _ => {
            let (low, high) = values.split_at(values.len() / 2);
            pairwise(low).plus(pairwise(high))
        }
    }
}

/// Each input leads to `len` elements.
struct SumLoop<T, const INPUTS: usize> {
    inputs: [*const T; INPUTS],
    len: usize,
}

impl<T: Element, const INPUTS: usize> SumLoop<T, INPUTS> {
    #[inline(always)]
    fn term(&self, at: usize) -> T {
        // SAFETY: `run` stays below `len`.
        let read = |input: *const T| unsafe { input.add(at).read_unaligned() };
        self.inputs[1..].iter().fold(read(self.inputs[0]), |term, &input| term.times(read(input)))
    }
}

impl<T: Element, const INPUTS: usize> Loop for SumLoop<T, INPUTS> {
    type Output = [T; LANES];

    #[inline(always)]
    fn run<const VECTOR: usize>(self) -> [T; LANES] {
        let mut sums = [T::default(); LANES];
        let whole = self.len / LANES * LANES;
        for at in (0..whole).step_by(LANES) {
            keep_iterations_apart();
            for (lane, sum) in sums.iter_mut().enumerate() {
                *sum = sum.plus(self.term(at.wrapping_add(lane)));
            }
        }
        // Indexing a copy leaves the sums above in registers.
        let mut sums = std::hint::black_box(sums);
        for (sum, at) in sums.iter_mut().zip(whole..self.len) {
            *sum = sum.plus(self.term(at));
        }
        sums
    }
}
