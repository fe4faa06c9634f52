//! The instructions of SPV_KHR_cooperative_matrix and SPV_INTEL_joint_matrix.

use spirv::{CooperativeMatrixOperands as Operands, Op};
use zemock_ir::matrix::{Holder, Precision, Product, Region};
use zemock_ir::ops::{Func, Std, Width};
use zemock_ir::{Access, Value, Values};

use super::fragment::Fragment;
use crate::error::{Result, invalid};
use crate::lower::{Expression, Lowering, one};
use crate::matrix_units::not_compiled;
use crate::types::{Kind, MatrixUse, Type};
use crate::words::{Id, Instruction};

// Intel's opcodes, which are not in the Khronos grammar.
const LOAD_CHECKED: u32 = 6193;
const STORE_CHECKED: u32 = 6194;
const CONSTRUCT_CHECKED: u32 = 6195;
const LOAD_OFFSET: u32 = 6239;
const STORE_OFFSET: u32 = 6240;
const ELEMENT_COORDINATES: u32 = 6440;
const PREFETCH: u32 = 6449;

/// The operands that say where a matrix is in memory. They count elements, in memory's own rows and
/// columns, whatever the layout.
#[derive(Clone, Copy)]
struct Place {
    pointer: Id,
    layout: Id,
    stride: Option<Id>,
    /// The row and the column at which it starts.
    offset: Option<[Id; 2]>,
    /// The height and the width of the region, in a checked access.
    bounds: Option<[Id; 2]>,
}

impl Place {
    fn new(pointer: Id, layout: Id, stride: Result<Id>) -> Self {
        Self { pointer, layout, stride: stride.ok(), offset: None, bounds: None }
    }
}

impl<'a> Lowering<'a> {
    /// An instruction whose result is a matrix. None if it only passes one on, as any value.
    pub(super) fn cooperative(&mut self, e: Expression<'a>) -> Result<Option<Values>> {
        Ok(Some(match e.op {
            Op::Load | Op::Select | Op::CopyObject | Op::CompositeExtract | Op::Undef => {
                return Ok(None);
            }
            Op::CompositeConstruct => {
                let (fragment, value) =
                    (self.fragment(e.ty)?, self.fill_value(e.ty, e.args.word(0)?)?);
                one(self.filled_matrix(fragment, value))
            }
            Op::CooperativeMatrixLoadKHR => {
                let [pointer, layout] = e.args.words()?;
                self.load_from(e.ty, Place::new(pointer, layout, e.args.word(2)))?
            }
            Op::CooperativeMatrixMulAddKHR => one(self.multiply_add(e)?),
            _ => return not_compiled(format!("{} on a whole cooperative matrix", e.args)),
        }))
    }

    /// Lowers an instruction that the grammar lacks, and returns whether it is one of this family.
    pub fn unlisted_matrix_instruction(&mut self, i: Instruction<'a>) -> Result<bool> {
        let result: fn(&mut Self, Expression<'a>) -> Result<Values> = match i.opcode {
            LOAD_CHECKED => |this, Expression { ty, args, .. }| {
                let [pointer, row, column, layout, height, width] = args.words()?;
                let (offset, bounds) = (Some([row, column]), Some([height, width]));
                this.load_from(
                    ty,
                    Place { offset, bounds, ..Place::new(pointer, layout, args.word(6)) },
                )
            },
            LOAD_OFFSET => |this, Expression { ty, args, .. }| {
                let [pointer, row, column, layout] = args.words()?;
                let offset = Some([row, column]);
                this.load_from(ty, Place { offset, ..Place::new(pointer, layout, args.word(4)) })
            },
            CONSTRUCT_CHECKED => Self::fill_checked,
            ELEMENT_COORDINATES => Self::element_coordinates,
            STORE_CHECKED => {
                let [pointer, row, column, matrix, layout, height, width] = i.words()?;
                let (offset, bounds) = (Some([row, column]), Some([height, width]));
                let place = Place { offset, bounds, ..Place::new(pointer, layout, i.word(7)) };
                return self.store_to(matrix, place).map(|()| true);
            }
            STORE_OFFSET => {
                let [pointer, row, column, matrix, layout] = i.words()?;
                let place =
                    Place { offset: Some([row, column]), ..Place::new(pointer, layout, i.word(5)) };
                return self.store_to(matrix, place).map(|()| true);
            }
            PREFETCH => return self.block_io().map(|_| true),
            _ => return Ok(false),
        };
        let expression = self.expression(Op::Nop, i)?;
        let parts = result(self, expression)?;
        self.define(expression.id, expression.ty, parts).map(|()| true)
    }

    pub(super) fn store_cooperative(&mut self, i: Instruction) -> Result<()> {
        let [pointer, matrix, layout] = i.words()?;
        self.store_to(matrix, Place::new(pointer, layout, i.word(3)))
    }

    /// The specification has the operand be a type, and some translators give a value.
    pub(super) fn matrix_length(&mut self, e: Expression<'a>) -> Result<Values> {
        let id = e.args.word(0)?;
        let ty = self.module().ty(id).or_else(|_| self.operand(id).map(|value| value.ty))?;
        let length = self.fragment(ty)?.length();
        Ok(one(self.f.constant(e.ty.width()?, length)))
    }

    fn matrix_operand(&mut self, id: Id) -> Result<(Fragment, Value)> {
        let ty = self.operand(id)?.ty;
        Ok((self.fragment(ty)?, self.scalar(id)?))
    }

    fn load_from(&mut self, ty: &Type, place: Place) -> Result<Values> {
        let fragment = self.fragment(ty)?;
        let buffer = self.f.private(fragment.bytes());
        self.transfer(Access::Read, fragment, buffer, place)?;
        Ok(one(buffer))
    }

    fn store_to(&mut self, matrix: Id, place: Place) -> Result<()> {
        let (fragment, buffer) = self.matrix_operand(matrix)?;
        self.transfer(Access::Write, fragment, buffer, place)
    }

    fn transfer(
        &mut self,
        access: Access,
        fragment: Fragment,
        buffer: Value,
        place: Place,
    ) -> Result<()> {
        let layout = self.constant_operand(place.layout)?;
        let block = fragment.access(access, layout, place.bounds.is_some())?;
        let (size, zero) = (fragment.element.bytes(), self.f.constant(Width::W64, 0));
        let stride = place.stride.map_or(Ok(zero), |id| self.sized(id, Width::W64))?;
        let (base, pitch) =
            (self.scalar(place.pointer)?, self.f.with_constant(Func::Mul, stride, size));
        let [y, x] = match place.offset {
            Some([row, column]) => [self.scalar(row)?, self.scalar(column)?],
            None => [zero; 2],
        };
        let region = if let Some([height, width]) = place.bounds {
            self.block_io()?;
            let (height, columns) = (self.scalar(height)?, self.sized(width, Width::W64)?);
            Region {
                base,
                width: self.f.with_constant(Func::Mul, columns, size),
                height,
                pitch,
                x,
                y,
            }
        } else {
            // The region is just the matrix.
            let count = u64::from(block.count);
            let [across, down] = if block.downwards { [1, count] } else { [count, 1] };
            let width = self.f.constant(Width::W64, u64::from(block.width) * across * size);
            let height = self.f.constant(Width::W64, u64::from(block.height) * down);
            let row = self.f.resize_signed(y, Width::W64);
            let skipped = self.f.apply(Func::Mul, [row, pitch]);
            let row_start = self.f.apply(Func::Add, [base, skipped]);
            Region {
                base: self.f.index(row_start, x, size),
                width,
                height,
                pitch,
                x: zero,
                y: zero,
            }
        };
        self.f.block_access(block, region, buffer);
        Ok(())
    }

    fn multiply_add(&mut self, e: Expression<'a>) -> Result<Value> {
        use MatrixUse::{MatrixAKHR as A, MatrixAccumulatorKHR as Sums, MatrixBKHR as B};
        let [a, b, c] = e.args.words()?.map(|id| self.matrix_operand(id));
        let ((a, left), (b, right), (c, addend), d) = (a?, b?, c?, self.fragment(e.ty)?);
        let are_sums = |it: Fragment| (it.role, it.rows, it.blocks) == (Sums, a.rows, b.blocks);
        if (a.role, b.role, b.rows) != (A, B, a.columns * a.blocks) || !are_sums(c) || !are_sums(d)
        {
            return invalid("the shapes or the uses of the matrices do not match");
        }
        // Intel's flags for bfloat16 and tf32 only repeat what the types leave no doubt of.
        let flags = Operands::from_bits_retain(e.args.word(3).unwrap_or(0));
        let input = |it: Fragment, signed| match it.precision {
            Precision::S8 if !flags.contains(signed) => Precision::U8,
            other => other,
        };
        let product = Product {
            holder: Holder::SubGroup,
            rows: a.rows,
            columns: b.columns,
            depth: a.columns,
            column_blocks: b.blocks,
            depth_blocks: a.blocks,
            a: input(a, Operands::MATRIX_A_SIGNED_COMPONENTS_KHR),
            b: input(b, Operands::MATRIX_B_SIGNED_COMPONENTS_KHR),
            c: Some(c.precision),
            d: d.precision,
            a_unit: a.unit,
        };
        self.matrix_units()?.0.check_combination(product)?;
        product.validate().or_else(invalid)?;
        let sums = self.f.private(c.bytes().max(d.bytes()));
        if flags.contains(Operands::SATURATING_ACCUMULATION_KHR) && d.precision == Precision::I32 {
            // Only the addition of C saturates.
            self.f.matrix_product(Product { c: None, ..product }, sums, left, right);
            let is_signed = flags.contains(Operands::MATRIX_RESULT_SIGNED_COMPONENTS_KHR);
            let add = Func::Std(if is_signed { Std::s_add_sat } else { Std::u_add_sat });
            self.combine_into(d, add, sums, addend);
        } else {
            self.copy_fragment(sums, addend, c.bytes());
            self.f.matrix_product(product, sums, left, right);
        }
        Ok(sums)
    }

    /// Replaces each element of `target` by `func` of it and of the same element of `other`.
    fn combine_into(&mut self, fragment: Fragment, func: Func, target: Value, other: Value) {
        let (f, element) = (&mut self.f, fragment.element);
        for index in 0..fragment.length() {
            let addresses = [target, other].map(|it| f.offset(it, index * element.bytes()));
            let elements = addresses.map(|address| f.load(address, element, element.into()));
            let result = f.apply(func, elements);
            f.store_aligned(addresses[0], result);
        }
    }

    /// SYCL's half and bfloat16 are classes, which DPC++ passes by their address.
    fn fill_value(&mut self, matrix: &Type, id: Id) -> Result<Value> {
        let (element, value) = (self.fragment(matrix)?.element, self.scalar(id)?);
        let is_address = matches!(self.operand(id)?.ty.kind, Kind::Pointer { .. });
        Ok(if is_address { self.f.load(value, element, element.into()) } else { value })
    }

    /// The elements that lie within a height and a width get the value, and the rest are zero.
    fn fill_checked(&mut self, e: Expression<'a>) -> Result<Values> {
        let fragment = self.fragment(e.ty)?;
        let [row, column, height, width] = e.args.words()?.map(|id| self.sized(id, Width::W32));
        let limits = [[height?, row?], [width?, column?]].map(|pair| self.f.apply(Func::Sub, pair));
        let (value, zero) =
            (self.fill_value(e.ty, e.args.word(4)?)?, self.f.constant(fragment.element, 0));
        let mut elements = Values::new();
        for index in 0..fragment.length() {
            let index = self.f.constant(Width::W32, index);
            let at = fragment.coordinates(&mut self.f, index)?;
            let within = [0, 1].map(|axis| self.f.compare(Func::SLt, at[axis], limits[axis]));
            let is_within = self.f.apply(Func::And, within);
            elements.push(self.f.select(is_within, value, zero));
        }
        Ok(one(self.buffer_of(fragment.bytes(), &elements)))
    }

    fn element_coordinates(&mut self, e: Expression<'a>) -> Result<Values> {
        let [matrix, index] = e.args.words()?;
        let ((fragment, _), index) = (self.matrix_operand(matrix)?, self.sized(index, Width::W32)?);
        Ok(fragment.coordinates(&mut self.f, index)?.into_iter().collect())
    }
}
