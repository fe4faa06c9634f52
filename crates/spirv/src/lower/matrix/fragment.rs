//! Which elements of a cooperative matrix each work-item holds: its *fragment*.
//!
//! This follows Intel's compiler, since a program can see it. A matrix is cut into blocks of as
//! many columns as one instruction of the matrix units takes. The blocks follow one another in a
//! register image, each by rows, or for B in the VNNI layout.

use zemock_ir::matrix::{BlockAccess, Holder, Precision};
use zemock_ir::ops::{Func, Width};
use zemock_ir::{Access, Function, Value};

use super::{precision, share};
use crate::error::{Result, invalid};
use crate::lower::Lowering;
use crate::lower::work_item::query;
use crate::matrix_units::{describe_matrix, lacks, native_depth, not_compiled};
use crate::types::{Kind, MatrixType, MatrixUse, Type};

/// The values of a Cooperative Matrix Layout.
const ROW_MAJOR: u64 = 0;
const COLUMN_MAJOR: u64 = 1;
const PACKED: u64 = 2;

#[derive(Clone, Copy)]
pub struct Fragment {
    pub role: MatrixUse,
    pub precision: Precision,
    pub element: Width,
    pub rows: u8,
    /// Those of one block.
    pub columns: u8,
    pub blocks: u8,
    pub unit: u8,
    /// The columns of the matrix units.
    width: u8,
    /// The work-items of the sub-group.
    lanes: usize,
}

impl Lowering<'_> {
    /// Refuses a matrix that the device does not have.
    pub(super) fn fragment(&mut self, ty: &Type) -> Result<Fragment> {
        let Kind::Matrix(ref component, matrix) = ty.kind else {
            return invalid("an operand is not a cooperative matrix");
        };
        let (units, lanes) = self.matrix_units()?;
        let (role, element) = (matrix.role, component.width()?);
        let precision = precision(component, role == MatrixUse::MatrixAccumulatorKHR)?;
        units.check_matrix(matrix, precision)?;
        let (width, size) = (units.width as u8, element.bytes() as u8);
        let (columns, unit) = match role {
            // A row of 32 bytes is spread over the width of the units.
            MatrixUse::MatrixAKHR => (native_depth(precision, precision), size.max(32 / width)),
            MatrixUse::MatrixBKHR => (width, 4),
            MatrixUse::MatrixAccumulatorKHR => (width, size),
        };
        let (Ok(rows), Ok(all), 0) = (
            matrix.rows.try_into(),
            u8::try_from(matrix.columns),
            matrix.columns % u32::from(columns),
        ) else {
            return lacks(format!("a matrix of {} by {}", matrix.rows, matrix.columns));
        };
        Ok(Fragment {
            role,
            precision,
            element,
            rows,
            columns,
            blocks: all / columns,
            unit,
            width,
            lanes,
        })
    }
}

impl Fragment {
    pub fn bytes(self) -> u64 {
        let elements: usize =
            [self.rows, self.columns, self.blocks].map(usize::from).iter().product();
        share(elements * self.element.bytes() as usize, self.unit, self.lanes)
    }

    /// The number of its elements.
    pub fn length(self) -> u64 {
        self.bytes() / self.element.bytes()
    }

    /// How many rows of a column lie side by side.
    fn packed_rows(self) -> u8 {
        if self.role == MatrixUse::MatrixBKHR { self.precision.per_word() as u8 } else { 1 }
    }

    /// The row and the column of one of the work-item's elements. All have 32 bits.
    pub fn coordinates(self, f: &mut Function, index: Value) -> Result<[Value; 2]> {
        fn divide(f: &mut Function, value: Value, by: u64) -> [Value; 2] {
            [Func::UDiv, Func::URem].map(|func| f.with_constant(func, value, by))
        }
        fn combine(f: &mut Function, high: Value, radix: u64, low: Value) -> Value {
            let scaled = f.with_constant(Func::Mul, high, radix);
            f.apply(Func::Add, [scaled, low])
        }
        let [rows, columns, packed] = [self.rows, self.columns, self.packed_rows()].map(u64::from);
        let per_unit = u64::from(self.unit) / self.element.bytes();
        let lane = query(f, spirv::BuiltIn::SubgroupLocalInvocationId, 0)?;
        let lane = f.resize(lane, Width::W32);

        let [own_unit, within_unit] = divide(f, index, per_unit);
        let unit = combine(f, own_unit, self.lanes as u64, lane);
        let position = combine(f, unit, per_unit, within_unit);
        let [block, position] = divide(f, position, rows * columns);
        let [position, within_pack] = divide(f, position, packed);
        let [pack, column] = divide(f, position, columns);
        Ok([combine(f, pack, packed, within_pack), combine(f, block, columns, column)])
    }

    /// Whether Intel's compiler has a load or a store in this layout. The layout that the units
    /// take, by rows or for B packed, counts as there for every shape that the device lists.
    fn has_layout(self, access: Access, layout: u64, is_checked: bool) -> bool {
        let (is_store, is_narrow) = (access == Access::Write, self.element < Width::W32);
        match (layout, self.role) {
            (COLUMN_MAJOR, _) if self.blocks > 1 || (is_store && is_checked) => false,
            (COLUMN_MAJOR, MatrixUse::MatrixAKHR) => {
                is_narrow && self.rows == 8 && self.width == 16
            }
            (COLUMN_MAJOR, MatrixUse::MatrixBKHR) => {
                is_narrow && self.rows == native_depth(self.precision, self.precision)
            }
            (COLUMN_MAJOR, MatrixUse::MatrixAccumulatorKHR) => !is_narrow && self.rows <= 8,
            (PACKED, role) => role == MatrixUse::MatrixBKHR && is_narrow,
            (_, MatrixUse::MatrixBKHR) if is_store && is_narrow => {
                !is_checked && (self.width, self.element) != (8, Width::W8)
            }
            _ => true,
        }
    }

    /// The access that moves the matrix from or to memory that has this layout.
    pub fn access(self, access: Access, layout: u64, is_checked: bool) -> Result<BlockAccess> {
        let Self { rows, columns, .. } = self;
        let (is_b, packed) = (self.role == MatrixUse::MatrixBKHR, self.packed_rows());
        let (name, sides) = match layout {
            ROW_MAJOR => ("row-major", [columns, rows]),
            COLUMN_MAJOR => ("column-major", [rows, columns]),
            PACKED => ("packed", [columns * packed, rows / packed]),
            _ => return invalid(format!("a matrix has the unknown layout {layout}")),
        };
        if !self.has_layout(access, layout, is_checked) {
            let (rows, columns) = (rows.into(), u32::from(columns * self.blocks));
            let matrix =
                describe_matrix(MatrixType { rows, columns, role: self.role }, self.precision);
            let checked = if is_checked { "checked " } else { "" };
            let verb = if access == Access::Read { "load" } else { "store" };
            return not_compiled(format!("a {checked}{name} {verb} of {matrix}"));
        }
        let block = BlockAccess {
            holder: Holder::SubGroup,
            count: self.blocks,
            downwards: layout == COLUMN_MAJOR,
            transpose: layout == COLUMN_MAJOR,
            transform: is_b && layout != PACKED,
            unit: self.unit,
            restricted: false,
            ..BlockAccess::new(access, self.element, sides)
        };
        block.validate().map_or_else(invalid, |()| Ok(block))
    }
}
