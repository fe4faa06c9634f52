//! SPV_INTEL_subgroup_matrix_multiply_accumulate and SPV_INTEL_2d_block_io, in which each work-item
//! holds its share of a matrix in a plain vector or array.

use spirv::{MatrixMultiplyAccumulateOperands as Operands, Op};
use zemock_ir::matrix::{BlockAccess, Holder, Precision, Product, Region};
use zemock_ir::ops::Width;
use zemock_ir::{Access, Align, Value, Values};

use super::{precision, share};
use crate::error::{Result, invalid};
use crate::lower::{Expression, Lowering, Operand};
use crate::matrix_units::lacks;
use crate::types::Type;
use crate::words::Instruction;

/// The constants that describe the blocks of an access.
#[derive(Clone, Copy)]
pub struct Blocks {
    pub access: Access,
    pub element_bytes: u64,
    pub width: u64,
    pub height: u64,
    pub count: u64,
    pub transpose: bool,
    pub transform: bool,
}

impl Blocks {
    /// The access, with a unit of one element and no padding.
    pub fn access(self) -> Result<BlockAccess> {
        let Self { access, element_bytes, width, height, count, transpose, transform } = self;
        let Some(element) = Width::of_bytes(element_bytes) else {
            return invalid(format!("the Element Size is {element_bytes}, and not 1, 2, 4 or 8"));
        };
        let [Ok(width), Ok(height), Ok(count)] = [width, height, count].map(u8::try_from) else {
            return lacks(format!("{count} blocks of {width} by {height} elements"));
        };
        if !(u64::from(width) * element_bytes).is_multiple_of(4) {
            return invalid(format!(
                "the Block Width of {width} elements is not a multiple of 4 bytes"
            ));
        }
        let plain = BlockAccess::new(access, element, [width, height]);
        let block = BlockAccess { holder: Holder::SubGroup, count, transpose, transform, ..plain };
        block.validate().map_or_else(invalid, |()| Ok(block))
    }
}

impl<'a> Lowering<'a> {
    pub(super) fn product_instruction(&mut self, e: Expression<'a>) -> Result<Values> {
        let [depth, a, b, c] = e.args.words()?;
        let bits = e.args.word(4).unwrap_or(0);
        // Each flag for B is the bit after that for A.
        let inputs = Operands::from_bits(bits).and_then(|_| input(bits).zip(input(bits >> 1)));
        let Some(inputs) = inputs else {
            return lacks(format!("a matrix product with the operands {bits:#x}"));
        };
        let depth = self.constant_operand(depth)?;
        let operands = [self.operand(a)?, self.operand(b)?, self.operand(c)?];
        self.sub_group_product(e.ty, inputs.into(), depth, None, operands.each_ref())
    }

    /// `A * B + C`. Without `rows`, the result has as many as fill its type.
    pub(super) fn sub_group_product(
        &mut self,
        ty: &Type,
        inputs: [Precision; 2],
        depth: u64,
        rows: Option<u64>,
        [a, b, c]: [&Operand; 3],
    ) -> Result<Values> {
        let (units, lanes) = self.matrix_units()?;
        let width = u64::from(units.width);
        let rows = rows.unwrap_or(ty.scalars * lanes as u64 / width);
        let shape = [rows, width, depth].map(|side| u8::try_from(side).unwrap_or(u8::MAX));
        let row_bytes = u64::from(shape[2]) * inputs[0].bits() as u64 / 8;
        let product = Product {
            holder: Holder::SubGroup,
            c: Some(precision(c.ty, true)?),
            d: precision(ty, true)?,
            a_unit: (row_bytes / width).max(inputs[0].bits().div_ceil(8) as u64) as u8,
            ..Product::new(shape, inputs[0], inputs[1])
        };
        units.check_instruction(product)?;
        product.validate().or_else(invalid)?;

        let [m, n, k] = product.shape();
        let sums = |ty: &Type| {
            Ok::<_, crate::BuildError>((m * n, ty.bits()? as usize, ty.width()?.bytes() as u8))
        };
        let matrices = [
            ("A", a.ty, (m * k, product.a.bits(), product.a_unit)),
            ("B", b.ty, (k * n, product.b.bits(), 4)),
            ("C", c.ty, sums(c.ty)?),
            ("the result", ty, sums(ty)?),
        ];
        for (name, ty, (elements, bits, unit)) in matrices {
            check_share(name, ty, share(elements * bits / 8, unit, lanes))?;
        }
        let [left, right] = [a, b].map(|it| self.buffer_of(it.ty.size, &it.parts));
        let sums = self.buffer_of(c.ty.size.max(ty.size), &c.parts);
        self.f.matrix_product(product, sums, left, right);
        self.read_buffer(ty, sums)
    }

    pub(super) fn read_buffer(&mut self, ty: &Type, buffer: Value) -> Result<Values> {
        self.read(ty, |f, offset, width| {
            let address = f.offset(buffer, offset);
            f.load(address, width, Align::BYTE)
        })
    }

    pub(super) fn block_instruction(&mut self, op: Op, i: Instruction) -> Result<()> {
        let [element_bytes, width, height, count] = i.words()?.map(|id| self.constant_operand(id));
        let is_store = op == Op::Subgroup2DBlockStoreINTEL;
        let blocks = Blocks {
            access: if is_store { Access::Write } else { Access::Read },
            element_bytes: element_bytes?,
            width: width?,
            height: height?,
            count: count?,
            transpose: op == Op::Subgroup2DBlockLoadTransposeINTEL,
            transform: op == Op::Subgroup2DBlockLoadTransformINTEL,
        };
        let mut operands = self.flatten(&i.words::<10>()?[4..])?;
        if is_store {
            // Its buffer comes first.
            operands.rotate_left(1);
        }
        self.sub_group_block_access(blocks, &operands)
    }

    /// The operands are the base, width, height, pitch, x and y, and then the buffer.
    pub(super) fn sub_group_block_access(
        &mut self,
        blocks: Blocks,
        operands: &[Value],
    ) -> Result<()> {
        let (lanes, block) = (self.block_io()?, blocks.access()?);
        let &[base, width, height, pitch, x, y, buffer] = operands else {
            return invalid("a 2D block access has wrong operands");
        };
        // A row that is wider than the sub-group gives each work-item several of its elements, and
        // each block starts again with the first work-item.
        let least = if block.transform { block.unit.max(4) } else { block.unit };
        let unit = (block.row_bytes() / lanes).max(least.into());
        let ends_evenly = block.count == 1 || block.block_bytes().is_multiple_of(unit * lanes);
        let padding = if ends_evenly { 1 } else { unit * lanes };
        let [Ok(unit), Ok(padding)] = [unit, padding].map(u8::try_from) else {
            return lacks(format!("{} blocks of such a shape in one access", block.count));
        };
        let region = Region { base, width, height, pitch, x, y };
        self.f.block_access(BlockAccess { unit, padding, ..block }, region, buffer);
        Ok(())
    }
}

/// Refuses a scalar or a vector that does not have exactly the bytes of a work-item's share.
pub fn check_share(name: &str, ty: &Type, bytes: u64) -> Result<()> {
    match ty.stored_bytes()? {
        found if found == bytes && !ty.has_odd_width() => Ok(()),
        found => invalid(format!("{name} has {found} bytes in each work-item, and needs {bytes}")),
    }
}

/// How Matrix Multiply Accumulate Operands say that A is to be read.
fn input(bits: u32) -> Option<Precision> {
    let flags = Operands::from_bits_retain(bits);
    let is_signed = flags.contains(Operands::MATRIX_A_SIGNED_COMPONENTS_INTEL);
    let integer = |signed, unsigned| if is_signed { signed } else { unsigned };
    let choices = [
        (Operands::MATRIX_A_PACKED_INT8_INTEL, integer(Precision::S8, Precision::U8)),
        (Operands::MATRIX_A_PACKED_INT4_INTEL, integer(Precision::S4, Precision::U4)),
        (Operands::MATRIX_ATF32INTEL, Precision::Tf32),
        (Operands::MATRIX_A_PACKED_FLOAT16_INTEL, Precision::Half),
        (Operands::MATRIX_A_PACKED_B_FLOAT16_INTEL, Precision::BFloat),
    ];
    choices.into_iter().find(|(flag, _)| flags.contains(*flag)).map(|(_, precision)| precision)
}
