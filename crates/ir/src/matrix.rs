//! The matrix product and the 2D block access, which serve `joint_matrix`, Triton and ESIMD alike.
//!
//! Both work on *register images*: flat arrays of bytes, laid out as a card's registers hold them.
//! An operand is the address of a private buffer with a work-item's share of one. See [`Holder`].

use crate::address::Access;
use crate::ops::Width;

/// The most columns in one block of a product, which is the widest that any card's units are.
pub const MAX_COLUMNS: usize = 16;

/// The bytes in a register of the cards that have 2D block accesses.
pub const REGISTER_BYTES: u8 = 64;

/// Who holds a register image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Holder {
    /// Each work-item has a whole image, and runs the operation alone.
    WorkItem,
    /// The image is cut into units, which are dealt to the work-items in turn: with `n` of them,
    /// unit `u` is number `u / n` in the buffer of work-item `u % n`. A load rounds the image up to
    /// the same number of units for each, with zeros.
    SubGroup,
}

/// How the bits of a matrix element are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Precision {
    U2,
    S2,
    U4,
    S4,
    U8,
    S8,
    I32,
    Half,
    BFloat,
    /// A float whose lowest 13 bits are ignored.
    Tf32,
    Float,
}

impl Precision {
    /// The bits of a float that count in tf32.
    pub const TF32_MASK: u32 = !0 << 13;

    pub const ALL: [Self; 11] = {
        use Precision::*;
        [U2, S2, U4, S4, U8, S8, I32, Half, BFloat, Tf32, Float]
    };

    #[inline]
    pub fn bits(self) -> usize {
        match self {
            Self::U2 | Self::S2 => 2,
            Self::U4 | Self::S4 => 4,
            Self::U8 | Self::S8 => 8,
            Self::Half | Self::BFloat => 16,
            Self::I32 | Self::Tf32 | Self::Float => 32,
        }
    }

    #[inline]
    pub fn is_float(self) -> bool {
        matches!(self, Self::Half | Self::BFloat | Self::Tf32 | Self::Float)
    }

    /// How many elements fill 32 bits, which is how many rows the VNNI layout packs together.
    #[inline]
    pub fn per_word(self) -> usize {
        32 / self.bits()
    }
}

/// Computes `D = C + A * B`. It takes the addresses of the sums, of A and of B. The sums are C
/// before and D after, so their buffer must have room for either.
///
/// | Matrix | Its image | Unit |
/// |---|---|---|
/// | A | `depth_blocks` of `rows` by `depth`, each by rows | `a_unit` |
/// | B | `column_blocks` of all its rows by `columns`, each in the VNNI layout | 4 bytes |
/// | C, D | `column_blocks` of `rows` by `columns`, each by rows | one element |
///
/// Elements of less than a byte fill it from its lowest bits. With one block each way, this is the
/// cards' DPAS instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Product {
    pub holder: Holder,
    /// M, N and K of one block.
    pub rows: u8,
    pub columns: u8,
    pub depth: u8,
    pub column_blocks: u8,
    pub depth_blocks: u8,
    pub a: Precision,
    pub b: Precision,
    /// None if the sums start from zero.
    pub c: Option<Precision>,
    pub d: Precision,
    pub a_unit: u8,
}

impl Product {
    /// A product of one block of M, N and K, by one work-item, with 32-bit sums.
    pub fn new([rows, columns, depth]: [u8; 3], a: Precision, b: Precision) -> Self {
        let d = if a.is_float() { Precision::Float } else { Precision::I32 };
        let (holder, column_blocks, depth_blocks) = (Holder::WorkItem, 1, 1);
        Self {
            holder,
            rows,
            columns,
            depth,
            column_blocks,
            depth_blocks,
            a,
            b,
            c: Some(d),
            d,
            a_unit: 4,
        }
    }

    /// M, N and K of the whole product.
    #[inline]
    pub fn shape(self) -> [usize; 3] {
        let whole = |size: u8, blocks: u8| usize::from(size) * usize::from(blocks);
        [
            self.rows.into(),
            whole(self.columns, self.column_blocks),
            whole(self.depth, self.depth_blocks),
        ]
    }

    /// A front end must call this on what it takes from a program.
    pub fn validate(self) -> Result<(), &'static str> {
        let is_float = self.a.is_float();
        let is_sum = |sum: Precision| match sum {
            Precision::I32 => !is_float,
            Precision::Half | Precision::BFloat | Precision::Float => is_float,
            _ => false,
        };
        let fills_words = |it: Precision| usize::from(self.depth).is_multiple_of(it.per_word());
        if self.shape().iter().any(|size| !(1..=256).contains(size)) {
            Err("a side of a matrix is not from 1 to 256")
        } else if usize::from(self.columns) > MAX_COLUMNS {
            Err("a block has more than 16 columns")
        } else if self.b.is_float() != is_float || !self.c.into_iter().chain([self.d]).all(is_sum) {
            Err("the types of the matrices do not go together")
        } else if !fills_words(self.a) || !fills_words(self.b) {
            Err("K elements are not a multiple of 32 bits")
        } else if !self.a_unit.is_power_of_two() {
            Err("the unit of A is not a power of two")
        } else {
            Ok(())
        }
    }
}

/// Moves rectangular blocks between a 2D region of memory and a register image. It takes the
/// region's base, the address of the buffer, and that of the rest of the [`Region`]. Elements
/// outside the region are read as zeros, and are not written.
///
/// In the image, a block is transposed first and transformed second, if at all. Its rows are padded
/// to a power of two of elements. A load fills all padding with zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BlockAccess {
    pub holder: Holder,
    pub access: Access,
    pub element: Width,
    /// Of one block in memory, in elements.
    pub width: u8,
    pub height: u8,
    /// The number of blocks. Each is to the right of the last in memory, or else `downwards`.
    pub count: u8,
    pub downwards: bool,
    pub transpose: bool,
    /// Whether the image has the VNNI layout, in which each 32 bits hold a column of several rows.
    pub transform: bool,
    /// In the image, each block is padded to a multiple of so many bytes.
    pub padding: u8,
    pub unit: u8,
    /// Whether the program must keep to the restrictions of SPV_INTEL_2d_block_io.
    pub restricted: bool,
}

impl BlockAccess {
    /// A restricted access to one plain block, by one work-item.
    pub fn new(access: Access, element: Width, [width, height]: [u8; 2]) -> Self {
        Self {
            holder: Holder::WorkItem,
            access,
            element,
            width,
            height,
            count: 1,
            downwards: false,
            transpose: false,
            transform: false,
            padding: 1,
            unit: element.bytes() as u8,
            restricted: true,
        }
    }

    /// The rows and the padded columns of a block, once it is transposed.
    #[inline]
    fn sides(self) -> [usize; 2] {
        let [rows, columns] =
            if self.transpose { [self.width, self.height] } else { [self.height, self.width] };
        [rows.into(), usize::from(columns).next_power_of_two()]
    }

    /// How many rows are packed together.
    #[inline]
    fn packed_rows(self) -> usize {
        if self.transform { (4 / self.element.bytes() as usize).max(1) } else { 1 }
    }

    /// The bytes of one row of the image, which may pack several of the block.
    pub fn row_bytes(self) -> usize {
        self.sides()[1] * self.packed_rows() * self.element.bytes() as usize
    }

    /// The distance between blocks in the image.
    pub fn block_bytes(self) -> usize {
        let rows = self.sides()[0].div_ceil(self.packed_rows());
        (rows * self.row_bytes()).next_multiple_of(self.padding.into())
    }

    pub fn image_bytes(self) -> usize {
        usize::from(self.count) * self.block_bytes()
    }

    /// The index, within a block of the image, of the element at this row and column in memory. It
    /// is the sum of what the row and the column give alone.
    #[inline]
    pub fn position(self, row: usize, column: usize) -> usize {
        let (row, column) = if self.transpose { (column, row) } else { (row, column) };
        let packed = self.packed_rows();
        ((row >> packed.ilog2()) * self.sides()[1] + column) * packed + (row & (packed - 1))
    }

    /// A front end must call this on what it takes from a program.
    pub fn validate(self) -> Result<(), &'static str> {
        if self.width == 0 || self.height == 0 || self.count == 0 {
            Err("the block is empty")
        } else if !self.unit.is_power_of_two() || self.padding == 0 {
            Err("the unit is not a power of two, or the padding is zero")
        } else if self.image_bytes() > 1 << 16 {
            Err("the blocks have more than 64 KiB")
        } else {
            Ok(())
        }
    }
}

/// A 2D region of memory, and a place in it. All but the base may be integers of any width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region<T> {
    pub base: T,
    /// In bytes.
    pub width: T,
    pub height: T,
    /// The bytes from one row to the next.
    pub pitch: T,
    /// Where the first block starts, in elements and rows. Both are signed.
    pub x: T,
    pub y: T,
}

impl Region<i64> {
    /// The size of the operand that describes a region: the pitch in 64 bits, and then the width,
    /// the height, x and y in 32 each.
    pub const OPERAND_BYTES: u64 = 24;

    pub fn from_operand(base: u64, [pitch, size, place]: [u64; 3]) -> Self {
        Self {
            base: base as i64,
            width: (size as u32).into(),
            height: (size >> 32) as i64,
            pitch: pitch as i64,
            x: (place as i32).into(),
            y: place as i64 >> 32,
        }
    }
}
