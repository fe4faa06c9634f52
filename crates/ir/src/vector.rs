//! Operations on the long vectors of explicit SIMD, in which one work-item holds many elements.
//!
//! A vector is an SSA value like any other, and may be passed to a block. Its width is nominally 64
//! bits, and its real type is a number of bytes. Each operation says how it cuts those bytes into
//! elements, so a bitcast costs nothing. As a vector, the constant 0 is all zeros, of any size.

use smallvec::{SmallVec, smallvec};

use crate::address::Access;
use crate::align::Align;
use crate::ops::{self, Func, Width};

/// The most elements in a vector.
pub const MAX_ELEMENTS: u64 = 1 << 14;

/// An operation on `count` elements of one width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct VectorOp {
    pub kind: VectorKind,
    pub element: Width,
    pub count: u16,
}

/// An index is an unsigned 32-bit number of elements. Outside a vector, a read gives zero and a
/// write is dropped. A mask has a byte for each element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum VectorKind {
    /// One of [`crate::Function::constants`].
    Constant(u32),
    /// Repeats a scalar.
    Splat,
    Copy,
    /// Applies a function to the elements of up to three vectors. The width is that of the first.
    Map(Func, Width),
    /// Combines all elements in order, into a scalar.
    Reduce(Func),
    /// Takes a vector and an index, and gives a scalar.
    Extract,
    /// Takes a vector, a scalar and an index.
    Insert,
    /// Takes a whole vector, and the index at which the region starts.
    Read(Region),
    /// Takes a whole vector, the new elements of the region, and the index at which it starts.
    Write(Region),
    /// Takes a vector of `length` elements, and a vector of indexes into it.
    Permute {
        length: u16,
    },
    /// Takes an address.
    Load(Align),
    /// Takes an address and a vector.
    Store(Align),
    /// Takes a vector of addresses, a mask, and the elements to give where the mask is clear.
    Gather,
    /// Takes a vector of addresses, a mask and the elements. They are written in order.
    Scatter,
}

/// A part of a vector, as rows of `width` elements. Strides count elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Region {
    /// The elements of the whole vector.
    pub length: u16,
    pub width: u16,
    pub row_stride: i16,
    pub stride: i16,
}

impl Region {
    /// `count` neighbouring elements among `length`.
    pub fn contiguous(length: u16, count: u16) -> Self {
        Self { length, width: count, row_stride: 0, stride: 1 }
    }

    /// How far an element of the region is from its first.
    pub fn distance(self, element: u16) -> i64 {
        let (row, column) = (element / self.width, element % self.width);
        i64::from(row) * i64::from(self.row_stride) + i64::from(column) * i64::from(self.stride)
    }
}

/// The type of an operand or a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Scalar(Width),
    Vector(Width, u16),
}

impl Type {
    /// The width of the IR's value.
    pub fn width(self) -> Width {
        if let Self::Scalar(width) = self { width } else { Width::W64 }
    }

    /// The size of a vector.
    pub fn bytes(self) -> Option<u32> {
        let Self::Vector(element, count) = self else { return None };
        Some(element.bytes() as u32 * u32::from(count))
    }
}

impl VectorOp {
    pub fn result(self) -> Option<Type> {
        use VectorKind::*;
        match self.kind {
            Store(_) | Scatter => None,
            Reduce(_) | Extract => Some(Type::Scalar(self.element)),
            Write(region) => Some(Type::Vector(self.element, region.length)),
            _ => Some(Type::Vector(self.element, self.count)),
        }
    }

    pub fn operands(self) -> SmallVec<[Type; 3]> {
        use VectorKind::*;
        let each = |width| Type::Vector(width, self.count);
        let whole = |length| Type::Vector(self.element, length);
        let (vector, scalar) = (each(self.element), Type::Scalar(self.element));
        let (index, address) = (Type::Scalar(Width::W32), Type::Scalar(Width::W64));
        match self.kind {
            Constant(_) => smallvec![],
            Splat => smallvec![scalar],
            Copy | Reduce(_) => smallvec![vector],
            Map(func, first) => {
                let params = ops::definition(func, first, self.element).map(|it| it.params);
                params.into_iter().flatten().flatten().map(each).collect()
            }
            Extract => smallvec![vector, index],
            Insert => smallvec![vector, scalar, index],
            Read(region) => smallvec![whole(region.length), index],
            Write(region) => smallvec![whole(region.length), vector, index],
            Permute { length } => smallvec![whole(length), each(Width::W32)],
            Load(_) => smallvec![address],
            Store(_) => smallvec![address, vector],
            Gather | Scatter => smallvec![each(Width::W64), each(Width::W8), vector],
        }
    }

    /// The operand of which the result is a changed copy. They share storage where they can.
    pub fn updated_operand(self) -> Option<usize> {
        match self.kind {
            VectorKind::Copy | VectorKind::Insert | VectorKind::Write(_) => Some(0),
            VectorKind::Gather => Some(2),
            _ => None,
        }
    }

    /// What it does to memory.
    pub fn access(self) -> Option<Access> {
        match self.kind {
            VectorKind::Load(_) | VectorKind::Gather => Some(Access::Read),
            VectorKind::Store(_) | VectorKind::Scatter => Some(Access::Write),
            _ => None,
        }
    }

    /// The pure function that it applies, and the width of that function's first argument.
    pub fn function(self) -> Option<(Func, Width)> {
        match self.kind {
            VectorKind::Map(func, first) => Some((func, first)),
            VectorKind::Reduce(func) => Some((func, self.element)),
            _ => None,
        }
    }

    pub(crate) fn validate(self, constants: &[impl AsRef<[u8]>]) -> Result<(), &'static str> {
        let definition = self.function().and_then(|(func, first)| {
            ops::definition(func, first, self.element).filter(|it| it.result == self.element)
        });
        let pair = [Some(self.element), Some(self.element), None];
        let size =
            |index: u32| constants.get(index as usize).map(|bytes| bytes.as_ref().len() as u32);
        match self.kind {
            _ if self.count == 0 => Err("a vector is empty"),
            VectorKind::Map(..) if definition.is_none() => Err("the function lacks these widths"),
            VectorKind::Reduce(_) if definition.is_none_or(|it| it.params != pair) => {
                Err("the function does not combine two elements")
            }
            VectorKind::Read(region) | VectorKind::Write(region)
                if !self.count.is_multiple_of(region.width) =>
            {
                Err("the region has no whole number of rows")
            }
            VectorKind::Constant(index) if size(index) != self.result().and_then(Type::bytes) => {
                Err("there is no such constant of this size")
            }
            _ => Ok(()),
        }
    }
}
