//! SPIR-V's types, laid out as OpenCL C lays them out.
//!
//! The IR has only scalars, so a type also says how a value of it is split into those.

use std::sync::Arc;

use smallvec::SmallVec;
pub use spirv::CooperativeMatrixUse as MatrixUse;
use spirv::{Dim, Op, StorageClass};
use zemock_ir::ops::Width;

use crate::error::{Result, check_limit, invalid, unsupported};
use crate::words::Id;

const MAX_DEPTH: u64 = 128;
const MAX_SIZE: u64 = 1 << 40;
/// The scalars in a struct or array that is held as a value rather than in memory.
const MAX_SCALARS: u64 = 1 << 16;

#[derive(Debug)]
pub enum Kind {
    Void,
    Bool,
    Int {
        bits: u32,
    },
    /// An integer of more than 64 bits, which is held as several scalars.
    WideInt {
        bits: u32,
    },
    Float(Width),
    /// The upper half of a float.
    BFloat,
    Pointer {
        class: Option<StorageClass>,
        /// Zero, which is no id, in an untyped pointer.
        pointee: Id,
    },
    /// An event or a sampled image.
    Handle,
    Image(zemock_image::Kind),
    Sampler,
    Vector(Arc<Type>, u64),
    Array(Arc<Type>, u64),
    Struct(Vec<Member>),
    /// A cooperative matrix and its component. A value of it is an address: see `lower::matrix`.
    Matrix(Arc<Type>, MatrixType),
    /// Declared, but without values that we can hold.
    Opaque(Op),
}

#[derive(Clone, Copy, Debug)]
pub struct MatrixType {
    pub rows: u32,
    pub columns: u32,
    pub role: MatrixUse,
}

#[derive(Debug)]
pub struct Member {
    pub ty: Arc<Type>,
    pub offset: u64,
    /// How many scalars come before it.
    pub position: u64,
}

#[derive(Debug)]
pub struct Type {
    pub kind: Kind,
    pub size: u64,
    pub align: u64,
    pub scalars: u64,
    /// Whether it is a cooperative matrix, or has one within it.
    pub has_matrix: bool,
    /// This type and all within it, counting repeats: what a walk over a value costs.
    nodes: u64,
    depth: u64,
}

impl Type {
    pub fn simple(kind: Kind) -> Self {
        if let Kind::WideInt { bits } = kind {
            let limbs = u64::from(bits.div_ceil(64));
            return Self {
                kind,
                size: 8 * limbs,
                align: 8,
                scalars: limbs,
                has_matrix: false,
                nodes: limbs,
                depth: 0,
            };
        }
        let size = kind.width().map_or(0, Width::bytes);
        let scalars = u64::from(size > 0);
        let has_matrix = matches!(kind, Kind::Matrix(..));
        Self { kind, size, align: size.max(1), scalars, has_matrix, nodes: 1, depth: 0 }
    }

    pub fn vector(element: Arc<Type>, count: u64) -> Result<Self> {
        if !(1..=zemock_ir::vector::MAX_ELEMENTS).contains(&count)
            || element.depth > 0
            || element.has_matrix
        {
            return invalid(format!("a vector of {count} has a wrong length or element"));
        }
        let size = element.bits().map_or(0, |bits| (bits * count).div_ceil(8).next_power_of_two());
        let (scalars, nodes) = (element.scalars * count, 1 + element.nodes * count);
        let kind = Kind::Vector(element, count);
        Ok(Self { kind, size, align: size.max(1), scalars, has_matrix: false, nodes, depth: 1 })
    }

    pub fn array(element: Arc<Type>, count: u64) -> Result<Self> {
        Self {
            size: element.size.saturating_mul(count),
            align: element.align,
            scalars: element.scalars.saturating_mul(count),
            nodes: element.nodes.saturating_mul(count).saturating_add(1),
            has_matrix: element.has_matrix,
            depth: element.depth + 1,
            kind: Kind::Array(element, count),
        }
        .checked()
    }

    pub fn structure(types: Vec<Arc<Type>>, packed: bool) -> Result<Self> {
        let mut whole = Self::simple(Kind::Void);
        let mut members = Vec::with_capacity(types.len());
        for ty in types {
            let align = if packed { 1 } else { ty.align };
            let (offset, position) = (whole.size.next_multiple_of(align), whole.scalars);
            whole.size = offset + ty.size;
            whole.align = whole.align.max(align);
            whole.scalars += ty.scalars;
            whole.has_matrix |= ty.has_matrix;
            whole.nodes = whole.nodes.saturating_add(ty.nodes);
            whole.depth = whole.depth.max(ty.depth + 1);
            whole = whole.checked()?;
            members.push(Member { ty, offset, position });
        }
        let size = whole.size.next_multiple_of(whole.align);
        Ok(Self { kind: Kind::Struct(members), size, depth: whole.depth.max(1), ..whole })
    }

    fn checked(self) -> Result<Self> {
        check_limit("the nesting of types", self.depth, MAX_DEPTH)?;
        check_limit("a type's size in bytes", self.size, MAX_SIZE)?;
        Ok(self)
    }

    /// A vector's element, or else the type itself.
    pub fn element(&self) -> &Type {
        match &self.kind {
            Kind::Vector(element, _) => element,
            _ => self,
        }
    }

    /// Whether it is bfloat16, or a vector of that.
    pub fn is_bfloat(&self) -> bool {
        matches!(self.element().kind, Kind::BFloat)
    }

    pub fn is_untyped_pointer(&self) -> bool {
        matches!(self.kind, Kind::Pointer { pointee: 0, .. })
    }

    /// The width of a scalar, or of a vector's element.
    pub fn width(&self) -> Result<Width> {
        match (self.element().kind.width(), &self.element().kind) {
            (Some(width), _) => Ok(width),
            (None, Kind::Opaque(op)) => unsupported(format!("a value of this Op{op:?}")),
            (None, Kind::WideInt { bits }) => {
                unsupported(format!("this use of an integer of {bits} bits"))
            }
            (None, _) => invalid("an operand is neither a scalar nor a vector"),
        }
    }

    /// The bits of a scalar, or of a vector's element.
    pub fn bits(&self) -> Result<u64> {
        match self.element().kind {
            Kind::Bool => Ok(1),
            Kind::Int { bits } | Kind::WideInt { bits } => Ok(bits.into()),
            _ => self.width().map(Width::bits),
        }
    }

    /// The bits of a scalar or of a whole vector, without padding.
    pub fn total_bits(&self) -> Result<u64> {
        Ok(self.bits()? * if let Kind::Vector(_, count) = self.kind { count } else { 1 })
    }

    /// The bytes that storing a scalar or a vector writes.
    pub fn stored_bytes(&self) -> Result<u64> {
        Ok(self.total_bits()?.div_ceil(8))
    }

    /// Whether a scalar, or a vector's element, has a number of bits that the IR has no width for.
    pub fn has_odd_width(&self) -> bool {
        match self.element().kind {
            Kind::Int { bits } => !matches!(bits, 8 | 16 | 32 | 64),
            ref other => matches!(other, Kind::Bool | Kind::WideInt { .. }),
        }
    }

    /// Whether its bytes in memory are not simply those of its scalars.
    pub fn is_bit_packed(&self) -> bool {
        self.has_odd_width() && !matches!(self.kind, Kind::Bool)
    }

    /// For each scalar that holds a part of a number or a vector: its width, and the bits in use.
    pub fn fields(&self) -> Result<impl Iterator<Item = (Width, u64)> + use<>> {
        let (bits, limbs) = (self.bits()?, self.element().scalars);
        let width = self.element().kind.width().unwrap_or(Width::W64);
        Ok((0..self.scalars).map(move |index| (width, (bits - index % limbs * 64).min(64))))
    }

    /// The widths of all the scalars that hold a value.
    pub fn widths(&self) -> Result<SmallVec<[Width; 16]>> {
        let mut widths = SmallVec::new();
        self.visit(0, &mut |_, ty| {
            widths.extend(ty.fields()?.map(|(width, _)| width));
            Ok(())
        })?;
        Ok(widths)
    }

    /// The type, byte offset and scalar position of one part of a composite.
    pub fn member(&self, index: u64) -> Result<(&Type, u64, u64)> {
        match &self.kind {
            Kind::Vector(ty, count) | Kind::Array(ty, count) if index < *count => {
                Ok((ty, index * ty.size, index * ty.scalars))
            }
            Kind::Struct(members) if index < members.len() as u64 => {
                let member = &members[index as usize];
                Ok((&member.ty, member.offset, member.position))
            }
            Kind::Matrix(..) => {
                unsupported("an element of a cooperative matrix that is not in a variable")
            }
            _ => invalid(format!("a type has no member {index}")),
        }
    }

    /// The work of [`Type::visit`].
    pub fn cost(&self) -> Result<u64> {
        check_limit("the number of parts in a value", self.nodes, MAX_SCALARS)?;
        Ok(self.nodes)
    }

    /// Gives the byte offset and type of each scalar or bit-packed part, in order.
    pub fn visit(&self, at: u64, each: &mut impl FnMut(u64, &Type) -> Result<()>) -> Result<()> {
        match &self.kind {
            Kind::Void => Ok(()),
            _ if self.is_bit_packed() => each(at, self),
            Kind::Vector(ty, count) | Kind::Array(ty, count) => {
                (0..*count).try_for_each(|index| ty.visit(at + index * ty.size, each))
            }
            Kind::Struct(members) => {
                members.iter().try_for_each(|member| member.ty.visit(at + member.offset, each))
            }
            _ => each(at, self),
        }
    }
}

impl Kind {
    /// From the operands of `OpTypeImage`. No image has several samples, or is a cube.
    pub fn image([_, _, dimensions, _, arrayed, multisampled]: [u32; 6]) -> Self {
        use zemock_image::Kind::*;
        Self::Image(match (Dim::from_u32(dimensions), arrayed, multisampled) {
            (Some(Dim::DimBuffer), 0, 0) => Buffer,
            (Some(Dim::Dim1D), 0, 0) => Image1D,
            (Some(Dim::Dim1D), 1, 0) => Image1DArray,
            (Some(Dim::Dim2D), 0, 0) => Image2D,
            (Some(Dim::Dim2D), 1, 0) => Image2DArray,
            (Some(Dim::Dim3D), 0, 0) => Image3D,
            _ => return Self::Opaque(Op::TypeImage),
        })
    }

    /// From the component type of `OpTypeCooperativeMatrixKHR`, and its scope, rows, columns and use.
    pub fn matrix(component: Arc<Type>, constants: [Option<u32>; 4]) -> Self {
        const SUB_GROUP: u32 = spirv::Scope::Subgroup as u32;
        match (constants, constants[3].and_then(MatrixUse::from_u32)) {
            ([Some(SUB_GROUP), Some(rows), Some(columns), _], Some(role))
                if component.depth == 0 && !component.has_matrix =>
            {
                Self::Matrix(component, MatrixType { rows, columns, role })
            }
            _ => Self::Opaque(Op::TypeCooperativeMatrixKHR),
        }
    }

    fn width(&self) -> Option<Width> {
        match *self {
            Self::Bool => Some(Width::W8),
            Self::Int { bits } => Width::of_bytes(u64::from(bits.div_ceil(8).next_power_of_two())),
            Self::Float(width) => Some(width),
            Self::BFloat => Some(Width::W16),
            Self::Matrix(..) => Some(Width::W64),
            Self::Pointer { .. } | Self::Handle | Self::Image(_) | Self::Sampler => {
                Some(Width::W64)
            }
            _ => None,
        }
    }
}
