//! `c = alpha * a * b + beta * c` on dense row-major matrices.
//!
//! A piece is a tile of `c`. Each step copies a block of `a` and one of `b` into cache-sized
//! scratch and adds their product to the tile's sums. Every sum takes its terms in the order of
//! `k`, so the result is that of the three plain loops.

use std::num::NonZeroUsize;

use super::buffer::{Buffer, check, report};
use super::element::Element;
use super::isa::{Isa, Loop, keep_iterations_apart};
use super::job::{Job, share};
use super::{LaunchExt, Tasks};
use crate::{Access, Fault, Launch};

const TILE_ROWS: usize = 128;
const TILE_COLUMNS: usize = 128;
const BLOCK_DEPTH: usize = 128;
/// The part of a tile that stays in registers is this many rows of two vectors.
const REGISTER_ROWS: usize = 4;
const MOST_REGISTER_COLUMNS: usize = 32;
/// Added to the length of scratch rows, so that a column does not crowd into a few cache sets.
const ROW_PADDING: usize = 16;
const SAMPLED_ROWS: u64 = 1024;
const PRODUCTS_PER_TASK: u64 = 1 << 21;

pub(super) fn start<T: Element>(
    launch: &Launch,
    isa: Isa,
    threads: NonZeroUsize,
) -> Result<Tasks, Fault> {
    let [alpha, beta] = [0, 1].map(|index| T::from_argument(launch.value(index)));
    let [m, n, k] = [5, 6, 7].map(|index| launch.value(index));
    let len = m.saturating_mul(n).min(launch.work_items());
    let (rows, columns) = (len.div_ceil(n.max(1)), len.min(n));
    let last_row_of_b = k.saturating_sub(1).saturating_mul(n);
    let len_of_b = if k == 0 || len == 0 { 0 } else { last_row_of_b.saturating_add(columns) };

    let a = Buffer::<T>::find(launch, 2, rows.saturating_mul(k), Access::Read);
    let b = Buffer::find(launch, 3, len_of_b, Access::Read);
    let c = Buffer::find(launch, 4, len, Access::Write);
    let invalid = [
        a.invalid_access(|missing| (missing / k * n, missing)),
        b.invalid_access(|missing| {
            let column = missing.saturating_sub(last_row_of_b);
            (column, (missing - column).next_multiple_of(n) + column)
        }),
        c.invalid_element(),
    ];
    check(launch, invalid)?;
    report(launch, [&a].into_iter().chain((columns == n).then_some(&b)), &c);
    if let Some(observer) = launch.observer.as_ref().filter(|_| (1..n).contains(&columns)) {
        // Too few work-items for a row of `c` read only the start of each row of `b`.
        let rows = 0..k.min(SAMPLED_ROWS);
        observer.accessed(&mut rows.map(|row| b.range(row * n..row * n + columns)));
    }

    let racy = c.overlaps(&a) || c.overlaps(&b);
    let worthwhile = if racy { 1 } else { len.saturating_mul(k.max(16)) / PRODUCTS_PER_TASK };
    Ok(share(Gemm { alpha, beta, a, b, c, n, k, rows, columns, len, isa }, worthwhile, threads))
}

struct Gemm<T> {
    alpha: T,
    beta: T,
    a: Buffer<T>,
    b: Buffer<T>,
    c: Buffer<T>,
    n: u64,
    k: u64,
    /// The rows and columns that hold the first `len` elements of `c`, which have a work-item.
    rows: u64,
    columns: u64,
    len: u64,
    isa: Isa,
}

/// The `index`th run of `size` along an axis.
#[derive(Clone, Copy)]
struct Span {
    first: u64,
    len: usize,
}

impl Span {
    fn nth(index: u64, size: usize, total: u64) -> Self {
        let first = index * size as u64;
        Self { first, len: (total - first).min(size as u64) as usize }
    }
}

/// A matrix in scratch. What lies beyond the part in use is computed with, but reaches no result.
#[derive(Default)]
struct Panel<T> {
    values: Vec<T>,
    stride: usize,
}

impl<T: Element> Panel<T> {
    fn shape(&mut self, rows: usize, columns: usize) {
        self.stride = columns.next_multiple_of(MOST_REGISTER_COLUMNS) + ROW_PADDING;
        self.values.resize(rows.next_multiple_of(REGISTER_ROWS) * self.stride, T::default());
    }

    fn load(&mut self, matrix: &Buffer<T>, stride: u64, rows: Span, columns: Span) {
        self.shape(rows.len, columns.len);
        for (row, values) in (rows.first..).zip(self.values.chunks_mut(self.stride)).take(rows.len)
        {
            matrix.read(row * stride + columns.first, &mut values[..columns.len]);
        }
    }
}

#[derive(Default)]
struct Scratch<T> {
    a: Panel<T>,
    b: Panel<T>,
    sums: Panel<T>,
}

impl<T: Element> Gemm<T> {
    fn tiles_across(&self) -> u64 {
        self.columns.div_ceil(TILE_COLUMNS as u64)
    }

    fn store(&self, sums: &Panel<T>, rows: Span, columns: Span) {
        let mut values = [T::default(); TILE_COLUMNS];
        for (row, sums) in (rows.first..).zip(sums.values.chunks(sums.stride)).take(rows.len) {
            let first = row * self.n + columns.first;
            let len = self.len.saturating_sub(first).min(columns.len as u64);
            let values = &mut values[..len as usize];
            // As in BLAS, `c` need not hold numbers when beta is zero.
            let scaled = sums.iter().map(|&sum| self.alpha.times(sum));
            if self.beta == T::default() {
                values.iter_mut().zip(scaled).for_each(|(value, sum)| *value = sum);
            } else {
                self.c.read(first, values);
                for (value, sum) in values.iter_mut().zip(scaled) {
                    *value = sum.plus(self.beta.times(*value));
                }
            }
            self.c.write(first, values);
        }
    }
}

impl<T: Element> Job for Gemm<T> {
    type Scratch = Scratch<T>;

    fn pieces(&self) -> u64 {
        self.rows.div_ceil(TILE_ROWS as u64) * self.tiles_across()
    }

    fn steps(&self) -> u64 {
        self.k.div_ceil(BLOCK_DEPTH as u64).max(1)
    }

    fn step(&self, piece: u64, step: u64, scratch: &mut Scratch<T>) {
        let rows = Span::nth(piece / self.tiles_across(), TILE_ROWS, self.rows);
        let columns = Span::nth(piece % self.tiles_across(), TILE_COLUMNS, self.columns);
        let depth = Span::nth(step, BLOCK_DEPTH, self.k);
        if step == 0 {
            scratch.sums.values.clear();
            scratch.sums.shape(rows.len, columns.len);
        }
        scratch.a.load(&self.a, self.k, rows, depth);
        scratch.b.load(&self.b, self.n, depth, columns);
        self.isa.run(Product { scratch, columns: columns.len, depth: depth.len });
        if step + 1 == self.steps() {
            self.store(&scratch.sums, rows, columns);
        }
    }
}

struct Product<'a, T> {
    scratch: &'a mut Scratch<T>,
    columns: usize,
    depth: usize,
}

impl<T: Element> Product<'_, T> {
    #[inline(always)]
    fn accumulate<const WIDTH: usize>(self) {
        let Scratch { a, b, sums } = self.scratch;
        for column in (0..self.columns).step_by(WIDTH) {
            let bands = sums.values.chunks_exact_mut(REGISTER_ROWS * sums.stride);
            for (band, a_band) in bands.zip(a.values.chunks_exact(REGISTER_ROWS * a.stride)) {
                let place = |row: usize| row * sums.stride + column;
                let a_rows: [_; REGISTER_ROWS] =
                    std::array::from_fn(|row| &a_band[row * a.stride..][..self.depth]);
                let mut tile: [[T; WIDTH]; REGISTER_ROWS] =
                    std::array::from_fn(|row| vectors(band, place(row)));
                for (level, b_row) in (0..self.depth).zip(b.values.chunks_exact(b.stride)) {
                    keep_iterations_apart();
                    let b_row = vectors(b_row, column);
                    // Spelt out, since a loop this large is not unrolled and so stays in memory.
                    add_multiple(&mut tile[0], a_rows[0][level], &b_row);
                    add_multiple(&mut tile[1], a_rows[1][level], &b_row);
                    add_multiple(&mut tile[2], a_rows[2][level], &b_row);
                    add_multiple(&mut tile[3], a_rows[3][level], &b_row);
                }
                for (row, values) in tile.iter().enumerate() {
                    band[place(row)..][..WIDTH].copy_from_slice(values);
                }
            }
        }
    }
}

#[inline(always)]
fn vectors<T: Element, const WIDTH: usize>(values: &[T], first: usize) -> [T; WIDTH] {
    let mut vectors = [T::default(); WIDTH];
    vectors.copy_from_slice(&values[first..][..WIDTH]);
    vectors
}

#[inline(always)]
fn add_multiple<T: Element, const WIDTH: usize>(sums: &mut [T; WIDTH], factor: T, of: &[T; WIDTH]) {
    for lane in 0..WIDTH {
        sums[lane] = sums[lane].plus(factor.times(of[lane]));
    }
}

impl<T: Element> Loop for Product<'_, T> {
    type Output = ();

    #[inline(always)]
    fn run<const VECTOR: usize>(self) {
        match const { 2 * VECTOR / size_of::<T>() } {
            4 => self.accumulate::<4>(),
            8 => self.accumulate::<8>(),
            16 => self.accumulate::<16>(),
            _ => self.accumulate::<MOST_REGISTER_COLUMNS>(),
        }
    }
}
