//! The matrix product.
//!
//! Integers wrap at 32 bits. Floats are widened to `f32`, and each sum starts from C and adds its
//! products in the order of K, with one rounding for each. A result of 16 bits is rounded once
//! more at the end. All NaNs become one, so every host gives the same bits.

use zemock_ir::matrix::{Precision, Product};
use zemock_ir::{Access, Op};
use zemock_math::{BFloat, Half, Real};

use super::{Buffer, sets};
use crate::bytecode::{Handler, Instruction};
use crate::fault::ExecResult;
use crate::lanes::{Chunk, Isa, LANES, Lanes, each_lane, for_each_isa};
use crate::machine::Machine;

pub fn product(isa: Isa) -> Handler {
    match isa {
        Isa::Baseline => multiply_all::<{ Isa::Baseline as u8 }>,
        Isa::Avx2 => multiply_all::<{ Isa::Avx2 as u8 }>,
        Isa::Avx512 => multiply_all::<{ Isa::Avx512 as u8 }>,
    }
}

/// The images of the operands, and their elements in 32 bits each.
#[derive(Default)]
struct Operands {
    images: [Vec<u8>; 3],
    elements: [Vec<u32>; 3],
    /// One block of the sums, by rows.
    rows: Vec<Chunk<u32>>,
}

/// The product for code that has the images at hand, as a card's registers hold them.
pub struct Multiplier {
    isa: Isa,
    operands: Operands,
}

impl Multiplier {
    pub fn new(isa: Isa) -> Self {
        Self { isa, operands: Operands::default() }
    }

    /// From the images of C, A and B to that of D. The product must be valid.
    pub fn multiply(&mut self, product: Product, images: [&[u8]; 3]) -> &[u8] {
        for (own, given) in self.operands.images.iter_mut().zip(images) {
            given.clone_into(own);
        }
        let isa = self.isa;
        let compute = if product.a.is_float() { compute::<f32>(isa) } else { compute::<i32>(isa) };
        // SAFETY: the host has the instruction set.
        unsafe { compute(product, &mut self.operands) };
        let ([m, n, _], sums) = (product.shape(), &mut self.operands.images[0]);
        sums.resize(m * n * product.d.bits() / 8, 0);
        narrow(product.d, &self.operands.elements[0][..m * n], sums);
        sums
    }
}

unsafe fn multiply_all<const ISA: u8>(
    inst: &Instruction,
    machine: &mut Machine,
    lanes: &Lanes,
) -> ExecResult {
    let Op::MatrixProduct(product) = inst.op else { return Ok(()) };
    let isa = [Isa::Baseline, Isa::Avx2, Isa::Avx512][usize::from(ISA)];
    let compute = if product.a.is_float() { compute::<f32>(isa) } else { compute::<i32>(isa) };
    let buffer = |index: usize, unit| Buffer {
        address: inst.operands.args[index],
        site: inst.site + index,
        unit,
    };
    let [m, n, k] = product.shape();
    let (a_bytes, b_bytes) = (m * k * product.a.bits() / 8, k * n * product.b.bits() / 8);
    let mut operands = Operands::default();
    // SAFETY: see `Handler`. The host has the instruction set that the handler was chosen for.
    sets(machine, lanes, product.holder).try_for_each(|holders| unsafe {
        let [sums, a, b] = &mut operands.images;
        if let Some(size) = product.c.map(|c| c.bits() / 8) {
            holders.collect(machine, buffer(0, size), m * n * size, sums)?;
        }
        holders.collect(machine, buffer(1, product.a_unit.into()), a_bytes, a)?;
        holders.collect(machine, buffer(2, 4), b_bytes, b)?;
        compute(product, &mut operands);
        let (size, sums) = (product.d.bits() / 8, &mut operands.images[0]);
        holders.clear(sums, m * n * size, size);
        narrow(product.d, &operands.elements[0][..m * n], sums);
        holders.transfer(machine, buffer(0, size), Access::Write, sums)
    })
}

/// A type that sums are kept in. Values are its bits.
trait Sum {
    fn add_product(sum: u32, a: u32, b: u32) -> u32;
}

impl Sum for i32 {
    #[inline(always)]
    fn add_product(sum: u32, a: u32, b: u32) -> u32 {
        sum.wrapping_add(a.wrapping_mul(b))
    }
}

impl Sum for f32 {
    #[inline(always)]
    fn add_product(sum: u32, a: u32, b: u32) -> u32 {
        Self::from_bits(a).mul_add(Self::from_bits(b), Self::from_bits(sum)).to_bits()
    }
}

for_each_isa! {
    /// Leaves D in the first of the elements.
    fn compute<S: Sum>(product: Product, operands: &mut Operands) {
        let Operands { images, elements: [sums, a, b], rows } = operands;
        let [m, n, k] = product.shape();
        let (columns, depth) = (usize::from(product.columns), usize::from(product.depth));
        let packed = product.b.per_word();
        // A row is always read as a whole chunk, so the last needs elements to spare.
        widen(product.c, &images[0], m * n + LANES, sums);
        widen(Some(product.a), &images[1], m * k, a);
        widen(Some(product.b), &images[2], k * n + LANES * packed, b);
        for block in 0..n / columns {
            let (sums, b) = (&mut sums[block * m * columns..], &b[block * k * columns..]);
            rows.clear();
            rows.extend((0..m).map(|row| each_lane(|column| sums[row * columns + column])));
            for step in 0..k {
                let b = &b[(step & !(packed - 1)) * columns + (step & (packed - 1))..];
                let b = each_lane(|column| b[column * packed]);
                let a = &a[step / depth * m * depth + step % depth..];
                for (index, row) in rows.iter_mut().enumerate() {
                    let a = a[index * depth];
                    *row = each_lane(|column| S::add_product(row[column], a, b[column]));
                }
            }
            for (sums, row) in sums.chunks_exact_mut(columns).zip(rows.iter()) {
                sums.copy_from_slice(&row[..columns]);
            }
        }
    }
}

/// Makes `elements` those of an image, as the bits of an `i32` or an `f32`, and zeros up to `count`.
#[inline(always)]
fn widen(precision: Option<Precision>, image: &[u8], count: usize, elements: &mut Vec<u32>) {
    #[inline(always)]
    fn each<const SIZE: usize>(image: &[u8], out: &mut [u32], widen: impl Fn([u8; SIZE]) -> u32) {
        for (element, bytes) in out.iter_mut().zip(image.as_chunks().0) {
            *element = widen(*bytes);
        }
    }
    elements.clear();
    elements.resize(count, 0);
    let Some(precision) = precision else { return };
    match precision {
        Precision::U2 | Precision::S2 | Precision::U4 | Precision::S4 => {
            let bits = precision.bits();
            let is_signed = matches!(precision, Precision::S2 | Precision::S4);
            for (elements, &byte) in elements.chunks_mut(8 / bits).zip(image) {
                for (index, element) in elements.iter_mut().enumerate() {
                    let top = u32::from(byte) << (32 - bits * (index + 1));
                    let shift = 32 - bits;
                    *element = if is_signed { (top as i32 >> shift) as u32 } else { top >> shift };
                }
            }
        }
        Precision::U8 => each(image, elements, |[byte]| byte.into()),
        Precision::S8 => each(image, elements, |[byte]| byte as i8 as u32),
        Precision::Half => {
            each(image, elements, |it| Half(u16::from_le_bytes(it)).widen().to_bits())
        }
        Precision::BFloat => {
            each(image, elements, |it| BFloat(u16::from_le_bytes(it)).widen().to_bits())
        }
        Precision::Tf32 => {
            each(image, elements, |it| u32::from_le_bytes(it) & Precision::TF32_MASK)
        }
        Precision::I32 | Precision::Float => each(image, elements, u32::from_le_bytes),
    }
}

/// Writes sums to the start of an image.
fn narrow(precision: Precision, sums: &[u32], image: &mut [u8]) {
    fn each<const SIZE: usize>(sums: &[u32], image: &mut [u8], narrow: impl Fn(u32) -> [u8; SIZE]) {
        for (bytes, &sum) in image.as_chunks_mut().0.iter_mut().zip(sums) {
            *bytes = narrow(sum);
        }
    }
    // Which NaN an operation passes on depends on the order that the compiler gave its operands.
    let float = |bits| if f32::from_bits(bits).is_nan() { f32::NAN } else { f32::from_bits(bits) };
    match precision {
        Precision::Half => each(sums, image, |sum| Half::narrow(float(sum)).0.to_le_bytes()),
        Precision::BFloat => each(sums, image, |sum| BFloat::narrow(float(sum)).0.to_le_bytes()),
        Precision::Float => each(sums, image, |sum| float(sum).to_le_bytes()),
        _ => each(sums, image, u32::to_le_bytes),
    }
}
