//! A product as multiply-adds. Each work-item has one column of B and of the sums, and takes each
//! element of A from the work-item that holds it.

use rustc_hash::FxHashMap;

use super::Expander;
use crate::function::Value;
use crate::matrix::{Holder, Precision, Product};
use crate::op::{GroupScope, Op};
use crate::ops::Width::{self, W8, W16, W32};
use crate::ops::{Func, Number, Std};

/// A float that is this plus an integer of less than 2^22 in size has that integer in its low bits.
const ROUNDER: f32 = (3 << 22) as f32;

/// A sub-group that is twice as wide as a block has two rows of each matrix at a time.
pub fn fits(product: Product, sub_group_size: usize) -> bool {
    let Product { holder, rows, columns, depth, a, a_unit, .. } = product;
    let (columns, unit_bits) = (usize::from(columns), 8 * usize::from(a_unit));
    let has_even_rows = rows % 2 == 0
        && usize::from(depth) * a.bits() == columns * unit_bits
        && (product.shape()[2] / product.b.per_word()).is_multiple_of(2);
    holder == Holder::SubGroup
        && (a.bits()..=32).contains(&unit_bits)
        && (sub_group_size == columns || sub_group_size == 2 * columns && has_even_rows)
}

impl Expander<'_> {
    /// Products of integers are summed as floats, which hold those of 256 pairs of bytes exactly.
    pub(super) fn product(&mut self, product: Product, [sums, a, b]: [Value; 3]) {
        let ([_, _, k], columns) = (product.shape(), usize::from(product.columns));
        let (runs, depth) = (self.size / columns, usize::from(product.depth));
        let (rows, unit) =
            (usize::from(product.rows), Width::of_bytes(product.a_unit.into()).unwrap_or(W32));
        let (own_rows, per_unit) = (rows / runs, unit.bits() as usize / product.a.bits());
        let rows_at_once = self.rows_at_once;
        let is_small =
            !product.a.is_float() && k << (product.a.bits() + product.b.bits()) <= 1 << 22;
        let start = if is_small { ROUNDER } else { 0.0 };
        let (mut of_a, mut results) = (FxHashMap::default(), Vec::new());
        for block in 0..usize::from(product.column_blocks) {
            let column = self.column_of_b(product, b, block);
            for first in (0..own_rows).step_by(rows_at_once) {
                let band = first..own_rows.min(first + rows_at_once);
                let addends = Vec::from_iter(
                    band.clone().map(|row| self.addend(product, sums, block * own_rows + row)),
                );
                let first = self.f.constant(W32, start.to_bits().into());
                let mut totals =
                    if product.a.is_float() { addends.clone() } else { vec![first; band.len()] };
                for (step, &factor) in column.iter().enumerate().take(k) {
                    for (total, row) in totals.iter_mut().zip(band.clone()) {
                        let index = (step / depth * rows + row * runs) * depth + step % depth;
                        let (number, part) = (index / per_unit, index % per_unit);
                        let held = *of_a.entry((number / self.size, part)).or_insert_with(|| {
                            let unit = self.read(a, number / self.size, unit);
                            self.element(product.a, unit, part)
                        });
                        let op =
                            Op::Broadcast { run: columns as u8, lane: (number % columns) as u8 };
                        let element = self.f.push(op, W32, &[held]);
                        *total = self.f.apply(Func::Std(Std::fma), [element, factor, *total]);
                    }
                }
                results.extend(
                    totals
                        .into_iter()
                        .zip(addends)
                        .map(|(total, addend)| self.result(product.d, start, total, addend)),
                );
            }
        }
        results.into_iter().enumerate().for_each(|(index, result)| self.write(sums, index, result));
    }

    /// The work-item's column of one block of B, as floats.
    fn column_of_b(&mut self, product: Product, b: Value, block: usize) -> Vec<Value> {
        let (columns, per_word) = (usize::from(product.columns), product.b.per_word());
        let (words, runs, mut column) =
            (product.shape()[2] / per_word, self.size / columns, Vec::new());
        for number in block * words..(block + 1) * words {
            let mut word = self.read(b, number / runs, W32);
            if runs > 1 {
                let own = self.lane(columns);
                let holder = self.f.offset(own, (number % runs * columns) as u64);
                let holder = self.f.resize(holder, W32);
                word = self.f.push(Op::Shuffle(GroupScope::SubGroup), W32, &[word, holder]);
            }
            column.extend((0..per_word).map(|part| self.element(product.b, word, part)));
        }
        column
    }

    /// One of the elements that `packed` holds, as a float.
    fn element(&mut self, precision: Precision, packed: Value, part: usize) -> Value {
        let (bits, width) = (precision.bits(), self.f[packed].width);
        if width > W8 && width.bits() as usize > bits {
            let per_half = width.bits() as usize / 2 / bits;
            let half = self.f.halves(packed)[part / per_half];
            return self.element(precision, half, part % per_half);
        }
        let word = self.f.resize(packed, W32);
        match precision {
            Precision::Half => {
                self.f.pure(Func::Convert(Number::Float, Number::Float), W32, &[packed])
            }
            Precision::BFloat => self.f.with_constant(Func::Shl, word, 16),
            Precision::Tf32 => self.f.with_constant(Func::And, word, Precision::TF32_MASK.into()),
            Precision::Float | Precision::I32 => word,
            _ => {
                let is_signed = matches!(precision, Precision::S2 | Precision::S4 | Precision::S8);
                let top = self.f.with_constant(Func::Shl, word, (32 - bits * (part + 1)) as u64);
                let whole = self.f.with_constant(
                    if is_signed { Func::AShr } else { Func::LShr },
                    top,
                    32 - bits as u64,
                );
                self.f.apply(Func::Convert(Number::Signed, Number::Float), [whole])
            }
        }
    }

    /// An element of C, in 32 bits.
    fn addend(&mut self, product: Product, sums: Value, index: usize) -> Value {
        let Some(precision) = product.c else { return self.f.constant(W32, 0) };
        let packed = self.read(sums, index, if precision.bits() == 16 { W16 } else { W32 });
        self.element(precision, packed, 0)
    }

    /// An element of D. A float has its addend already, and the total of integers began at `start`.
    fn result(&mut self, precision: Precision, start: f32, total: Value, addend: Value) -> Value {
        if precision == Precision::I32 {
            let whole = match start {
                ROUNDER => self.f.with_constant(Func::Sub, total, ROUNDER.to_bits().into()),
                _ => self.f.apply(Func::Convert(Number::Float, Number::Signed), [total]),
            };
            return self.f.apply(Func::Add, [whole, addend]);
        }
        let (is_number, nan) = (
            self.f.compare(Func::FOrdered, total, total),
            self.f.constant(W32, f32::NAN.to_bits().into()),
        );
        let total = self.f.select(is_number, total, nan);
        match precision {
            Precision::Half => {
                self.f.pure(Func::Convert(Number::Float, Number::Float), W16, &[total])
            }
            Precision::BFloat => self.f.pure(Func::ToBFloat, W16, &[total]),
            _ => total,
        }
    }
}
