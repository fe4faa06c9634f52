//! Matrix products and 2D block accesses, in all the forms that compilers give them.
//!
//! | Module | Lowers |
//! |---|---|
//! | `cooperative`, `fragment`, `value`, `shadow`, `stamp` | SPV_KHR_cooperative_matrix and SPV_INTEL_joint_matrix: SYCL's `joint_matrix` |
//! | `sub_group` | SPV_INTEL_subgroup_matrix_multiply_accumulate and SPV_INTEL_2d_block_io |
//! | `calls` | the same two as imports, by the names of OpenCL C or of Intel's compiler |
//!
//! All come down to the two operations of [`zemock_ir::matrix`]. What a work-item holds depends on
//! the size of its sub-group, so a kernel that uses any of them gets a fixed size.

mod calls;
mod cooperative;
mod fragment;
mod shadow;
mod stamp;
mod sub_group;
mod value;

pub use calls::MatrixCall;
pub use shadow::Shadows;
use spirv::Op;
use zemock_ir::matrix::Precision;
use zemock_ir::ops::{Func, Width};
use zemock_ir::{Function, Value, Values};

use super::{Expression, Lowering};
use crate::error::{Result, unsupported};
use crate::matrix_units::{MatrixUnits, lacks};
use crate::opencl_c::plain_name;
use crate::scope::{Scope, Symbol};
use crate::types::{Kind, Type};
use crate::words::Instruction;

/// What lowering knows of the device's matrix units, and has settled for the kernel.
#[derive(Clone, Copy, Default)]
pub struct MatrixState<'a> {
    pub units: Option<&'a MatrixUnits>,
    /// The size that the kernel requires, or else that its first matrix instruction has chosen.
    pub sub_group_size: Option<u32>,
}

impl<'a> MatrixState<'a> {
    pub fn require_units(self) -> Result<&'a MatrixUnits> {
        let units = self.units.filter(|units| !units.combinations.is_empty());
        units.map_or_else(|| lacks("matrix instructions"), Ok)
    }

    pub fn require_block_io(self) -> Result<()> {
        let has_it = self.units.is_some_and(|units| units.block_io);
        if has_it { Ok(()) } else { lacks("2D block loads, stores and prefetches") }
    }
}

/// Whether lowering a kernel of this scope may choose the size of its sub-groups.
pub fn may_use_matrices(scope: &Scope) -> bool {
    scope.0.iter().any(|unit| {
        let is_call = |&id| MatrixCall::named(plain_name(&Symbol { unit, id }.name())).is_some();
        *unit
            .uses_matrices
            .get_or_init(|| unit.module.declares_matrices || unit.imports.iter().any(is_call))
    })
}

impl<'a> Lowering<'a> {
    /// Returns whether the instruction is one of this family.
    pub(super) fn matrix_statement(&mut self, op: Op, i: Instruction) -> Result<bool> {
        match op {
            Op::CooperativeMatrixStoreKHR => self.store_cooperative(i)?,
            Op::Subgroup2DBlockLoadINTEL
            | Op::Subgroup2DBlockLoadTransformINTEL
            | Op::Subgroup2DBlockLoadTransposeINTEL
            | Op::Subgroup2DBlockStoreINTEL => self.block_instruction(op, i)?,
            Op::Subgroup2DBlockPrefetchINTEL => _ = self.block_io()?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub(super) fn matrix(&mut self, e: Expression<'a>) -> Result<Option<Values>> {
        Ok(Some(match e.op {
            Op::CooperativeMatrixLengthKHR => self.matrix_length(e)?,
            Op::SubgroupMatrixMultiplyAccumulateINTEL => self.product_instruction(e)?,
            Op::RoundFToTF32INTEL if !e.ty.has_matrix => {
                self.zip(e.args.words()?, round_to_tf32)?
            }
            _ if matches!(e.ty.kind, Kind::Matrix(..)) => return self.cooperative(e),
            _ => return Ok(None),
        }))
    }

    /// The matrix units, and the size of the sub-groups that use them.
    fn matrix_units(&mut self) -> Result<(&'a MatrixUnits, usize)> {
        let units = self.matrix.require_units()?;
        // Units of 16 columns also serve a sub-group of 32, which then holds two rows at a time.
        match *self.matrix.sub_group_size.get_or_insert(units.width) {
            size if size == units.width || (units.width, size) == (16, 32) => {
                Ok((units, size as usize))
            }
            size => lacks(format!("matrix instructions in sub-groups of {size}")),
        }
    }

    /// Makes sure that the device has 2D block accesses, and returns the size of a sub-group.
    fn block_io(&mut self) -> Result<usize> {
        self.matrix.require_block_io()?;
        match *self.matrix.sub_group_size.get_or_insert(16) {
            size @ (16 | 32) => Ok(size as usize),
            size => lacks(format!("2D block accesses in sub-groups of {size}")),
        }
    }
}

/// The bytes that each of `lanes` work-items holds of a register image.
fn share(image_bytes: usize, unit: u8, lanes: usize) -> u64 {
    (image_bytes.next_multiple_of(usize::from(unit) * lanes) / lanes) as u64
}

/// What the components of a type stand for, in the sums or in the inputs. Integers of 16 bits hold
/// bfloat16, and bytes count as signed.
fn precision(ty: &Type, is_sum: bool) -> Result<Precision> {
    Ok(match (ty.bits()?, matches!(ty.element().kind, Kind::Float(_))) {
        (8, false) => Precision::S8,
        (16, false) => Precision::BFloat,
        (16, true) => Precision::Half,
        (32, false) => Precision::I32,
        (32, true) if is_sum => Precision::Float,
        (32, true) => Precision::Tf32,
        (bits, _) => return unsupported(format!("a matrix of {bits}-bit elements")),
    })
}

/// Keeps ten bits of a float's fraction, rounding to the nearest even.
fn round_to_tf32(f: &mut Function, [value]: [Value; 1]) -> Value {
    const DROPPED: u64 = 13;
    const QUIET: u64 = 1 << 22;
    f.ill_typed |= f[value].width != Width::W32;
    let kept = f.with_constant(Func::LShr, value, DROPPED);
    let odd = f.with_constant(Func::And, kept, 1);
    let bias = f.with_constant(Func::Add, odd, (1 << (DROPPED - 1)) - 1);
    let rounded = f.apply(Func::Add, [value, bias]);
    let (is_number, nan) =
        (f.compare(Func::FOrdered, value, value), f.with_constant(Func::Or, value, QUIET));
    let result = f.select(is_number, rounded, nan);
    f.with_constant(Func::And, result, !0 << DROPPED)
}
