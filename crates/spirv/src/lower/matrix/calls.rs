//! Products and 2D block accesses that come as calls of imports.
//!
//! OpenCL C has their shapes in the names of its functions. Triton calls the intrinsics of Intel's
//! compiler, `llvm.genx.GenISA.*`, where the driver is too old for the SPIR-V instructions or they
//! lack a shape.

use zemock_ir::matrix::{BlockAccess, Precision, Region};
use zemock_ir::ops::Func;
use zemock_ir::{Access, Values};

use super::share;
use super::sub_group::{Blocks, check_share};
use crate::error::{Result, invalid, unsupported};
use crate::lower::{Lowering, Operand};
use crate::matrix_units::{lacks, native_depth};
use crate::types::Type;

#[derive(Clone, Copy)]
pub enum MatrixCall {
    OpenClProduct { inputs: [Precision; 2], depth: u64 },
    OpenClBlocks(Blocks),
    GenIsaProduct,
    GenIsaBlocks(Access),
    Prefetch,
}

impl MatrixCall {
    /// From a name that is not mangled.
    pub fn named(name: &str) -> Option<Self> {
        if let Some(name) = name.strip_prefix("llvm.genx.GenISA.") {
            return Some(match name.split('.').collect::<Vec<_>>()[..] {
                ["sub", "group", "dpas", ..] => Self::GenIsaProduct,
                ["LSC2DBlockRead", ..] => Self::GenIsaBlocks(Access::Read),
                ["LSC2DBlockWrite", ..] => Self::GenIsaBlocks(Access::Write),
                ["LSC2DBlockPrefetch", ..] => Self::Prefetch,
                _ => return None,
            });
        }
        let words: Vec<_> = name.strip_prefix("intel_sub_group_")?.split('_').collect();
        Some(match words[..] {
            [a, b, "matrix", "mad", depth, ..] => Self::OpenClProduct {
                inputs: [opencl_precision(a)?, opencl_precision(b)?],
                depth: depth.strip_prefix('k')?.parse().ok()?,
            },
            ["2d", "block", "prefetch", _, _] => Self::Prefetch,
            ["2d", "block", ref kind @ .., element, shape] => {
                Self::OpenClBlocks(opencl_blocks(kind, element, shape)?)
            }
            _ => return None,
        })
    }
}

fn opencl_precision(name: &str) -> Option<Precision> {
    Some(match name {
        "u2" => Precision::U2,
        "i2" => Precision::S2,
        "u4" => Precision::U4,
        "i4" => Precision::S4,
        "u8" => Precision::U8,
        "i8" => Precision::S8,
        "f16" => Precision::Half,
        "bf16" => Precision::BFloat,
        "tf32" => Precision::Tf32,
        _ => return None,
    })
}

/// From the end of a name such as `read_transform_16b_32r16x2c`: 2 blocks of 32 rows by 16 columns.
fn opencl_blocks(kind: &[&str], element: &str, shape: &str) -> Option<Blocks> {
    let (access, transpose, transform) = match kind {
        ["read"] => (Access::Read, false, false),
        ["read", "transpose"] => (Access::Read, true, false),
        ["read", "transform"] => (Access::Read, false, true),
        ["write"] => (Access::Write, false, false),
        _ => return None,
    };
    let (height, rest) = shape.strip_suffix('c')?.split_once('r')?;
    let (width, count) = rest.split_once('x')?;
    let [bits, width, height, count] =
        [element.strip_suffix('b')?, width, height, count].map(|it| it.parse::<u64>().ok());
    let (element_bytes, width, height, count) = (bits? / 8, width?, height?, count?);
    Some(Blocks { access, element_bytes, width, height, count, transpose, transform })
}

fn genisa_precision(code: u64) -> Result<Precision> {
    Ok(match code {
        1 => Precision::U8,
        2 => Precision::U4,
        3 => Precision::U2,
        4 => Precision::S8,
        5 => Precision::S4,
        6 => Precision::S2,
        10 => Precision::Tf32,
        11 => Precision::BFloat,
        12 => Precision::Half,
        _ => return lacks(format!("a matrix product of the precision {code}")),
    })
}

impl Lowering<'_> {
    pub fn matrix_call(
        &mut self,
        call: MatrixCall,
        ty: &Type,
        arguments: &[Operand],
    ) -> Result<Values> {
        let scalars: Values = arguments.iter().flat_map(|it| &it.parts).copied().collect();
        match (call, arguments) {
            (MatrixCall::Prefetch, _) => self.block_io().map(|_| Values::new()),
            (MatrixCall::OpenClBlocks(blocks), _) => {
                self.sub_group_block_access(blocks, &scalars).map(|()| Values::new())
            }
            (MatrixCall::OpenClProduct { inputs, depth }, [a, b, c]) => {
                self.sub_group_product(ty, inputs, depth, None, [a, b, c])
            }
            (MatrixCall::GenIsaProduct, [c, a, b, rest @ ..]) => {
                let [left, right, stages, rows, is_wide] = self.constant_arguments(rest)?;
                if stages != 8 || is_wide != 0 {
                    return unsupported("a DPAS that is wide, or whose systolic depth is not 8");
                }
                let inputs = [genisa_precision(left)?, genisa_precision(right)?];
                let depth = native_depth(inputs[0], inputs[1]).into();
                self.sub_group_product(ty, inputs, depth, Some(rows), [a, b, c])
            }
            (MatrixCall::GenIsaBlocks(access), _) => self.genisa_blocks(access, ty, arguments),
            _ => invalid("a matrix product has wrong arguments"),
        }
    }

    /// The arguments are the region, six constants, a hint for caches, and what is to be stored.
    fn genisa_blocks(
        &mut self,
        access: Access,
        ty: &Type,
        arguments: &[Operand],
    ) -> Result<Values> {
        let (place, shape, stored) = match (access, arguments) {
            (Access::Read, [head @ .., _]) if head.len() == 12 => (&head[..6], &head[6..], None),
            (Access::Write, [head @ .., _, stored]) if head.len() == 12 => {
                (&head[..6], &head[6..], Some(stored))
            }
            _ => return invalid("a 2D block access has wrong arguments"),
        };
        let place: Values = place.iter().flat_map(|it| &it.parts).copied().collect();
        let [base, width, height, pitch, x, y] = place[..] else {
            return invalid("a 2D block access has wrong arguments");
        };
        // As the hardware takes them, these are one too small.
        let [width, height, pitch] =
            [width, height, pitch].map(|it| self.f.with_constant(Func::Add, it, 1));
        let region = Region { base, width, height, pitch, x, y };

        let [bits, width, height, count, transpose, transform] = self.constant_arguments(shape)?;
        let (element_bytes, transpose, transform) = (bits / 8, transpose != 0, transform != 0);
        let blocks = Blocks { access, element_bytes, width, height, count, transpose, transform };
        // The vector is the registers as they are, so its component is the unit.
        let vector = stored.map_or(ty, |stored| stored.ty);
        let (lanes, unit) = (self.block_io()?, vector.width()?.bytes() as u8);
        let mut block = BlockAccess { unit, ..blocks.access()? };
        if vector.stored_bytes()? > share(block.image_bytes(), unit, lanes) {
            // It has a component to itself for each of several small blocks.
            block.padding = unit.checked_mul(lanes as u8).unwrap_or(1);
        }
        check_share("the vector", vector, share(block.image_bytes(), unit, lanes))?;
        let buffer = self.buffer_of(vector.size, stored.map_or(&[], |stored| &stored.parts));
        self.f.block_access(block, region, buffer);
        if stored.is_some() { Ok(Values::new()) } else { self.read_buffer(ty, buffer) }
    }

    fn constant_arguments<const N: usize>(&self, arguments: &[Operand]) -> Result<[u64; N]> {
        let scalars = arguments.iter().flat_map(|it| &it.parts);
        let constants: Option<Vec<_>> = scalars.map(|&it| self.f.as_constant(it)).collect();
        match constants.map(<[u64; N]>::try_from) {
            Some(Ok(constants)) => Ok(constants),
            _ => invalid("the shape of a product or of a 2D block is not given by constants"),
        }
    }
}
