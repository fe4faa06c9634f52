//! What a device's matrix units can do, and the refusal of what they cannot.

use std::fmt::Display;
use std::ops::RangeInclusive;

use zemock_ir::matrix::{Precision, Product};

use crate::error::{BuildError, Result};
use crate::types::{MatrixType, MatrixUse};

/// The default is a device that has none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MatrixUnits {
    /// The columns of one product, which is also the size of the sub-group that it is made for.
    pub width: u32,
    /// Whether the device has 2D block loads, stores and prefetches.
    pub block_io: bool,
    pub combinations: Vec<Combination>,
}

/// Products that `joint_matrix` may ask for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Combination {
    /// A and B may each be any of the `inputs`, and C and D any of the `sums`.
    pub inputs: Vec<Precision>,
    pub sums: Vec<Precision>,
    /// M, N and K.
    pub shape: [RangeInclusive<u32>; 3],
}

pub(crate) fn lacks<T>(what: impl Into<String>) -> Result<T> {
    Err(BuildError::Target(what.into()))
}

/// Refuses what the specifications allow, and no card gets code for.
pub(crate) fn not_compiled<T>(what: impl Display) -> Result<T> {
    lacks(format!("{what}, which Intel's compiler cannot build for the card either"))
}

impl Combination {
    fn has_types(&self, inputs: [Precision; 2], product: Product) -> bool {
        inputs.iter().all(|input| self.inputs.contains(input))
            && product.c.iter().chain([&product.d]).all(|sum| self.sums.contains(sum))
    }
}

impl MatrixUnits {
    pub(crate) fn check_matrix(&self, matrix: MatrixType, element: Precision) -> Result<()> {
        let MatrixType { rows, columns, role } = matrix;
        let fits = |Combination { inputs, sums, shape: [m, n, k] }: &Combination| {
            let (types, heights, widths) = match role {
                MatrixUse::MatrixAKHR => (inputs, m, k),
                MatrixUse::MatrixBKHR => (inputs, k, n),
                MatrixUse::MatrixAccumulatorKHR => (sums, m, n),
            };
            // Only a product tells whether integers are signed.
            let is_alike =
                |&ty: &Precision| ty == element || (ty, element) == (Precision::U8, Precision::S8);
            types.iter().any(is_alike) && heights.contains(&rows) && widths.contains(&columns)
        };
        let is_listed = self.combinations.iter().any(fits);
        if is_listed { Ok(()) } else { lacks(describe_matrix(matrix, element)) }
    }

    /// For a product of cooperative matrices.
    pub(crate) fn check_combination(&self, product: Product) -> Result<()> {
        let fits = |it: &Combination| {
            let mut sides = it.shape.iter().zip(product.shape());
            it.has_types([product.a, product.b], product)
                && sides.all(|(range, side)| range.contains(&(side as u32)))
        };
        if self.combinations.iter().any(fits) { Ok(()) } else { lacks(describe(product)) }
    }

    /// For one instruction of the units. Those that multiply bytes also take smaller integers.
    pub(crate) fn check_instruction(&self, product: Product) -> Result<()> {
        let inputs =
            [product.a, product.b].map(|it| if it.bits() < 8 { Precision::S8 } else { it });
        let has_types = self.combinations.iter().any(|it| it.has_types(inputs, product));
        let has_shape = product.rows <= 8 && product.depth == native_depth(product.a, product.b);
        if has_types && has_shape { Ok(()) } else { lacks(describe(product)) }
    }
}

/// K of one instruction. It has eight stages, each of which takes 32 bits or eight elements.
pub(crate) fn native_depth(a: Precision, b: Precision) -> u8 {
    8 * a.per_word().min(b.per_word()).min(8) as u8
}

pub(crate) fn describe_matrix(matrix: MatrixType, element: Precision) -> String {
    let role = match matrix.role {
        MatrixUse::MatrixAKHR => "a matrix A",
        MatrixUse::MatrixBKHR => "a matrix B",
        MatrixUse::MatrixAccumulatorKHR => "an accumulator",
    };
    format!("{role} of {} by {} {element}", matrix.rows, matrix.columns)
}

fn describe(product: Product) -> String {
    let (Product { a, b, c, d, .. }, [m, n, k]) = (product, product.shape());
    let c = c.unwrap_or(d);
    format!("a matrix product with M = {m}, N = {n} and K = {k}, of {a} by {b} plus {c} into {d}")
}
