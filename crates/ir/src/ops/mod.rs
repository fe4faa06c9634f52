//! The pure operations of the IR, and what each computes.
//!
//! Every operation has one definition, as a Rust closure in `integer` or `float`. Constant folding
//! evaluates it on scalars, and the interpreter compiles it into loops over lanes through a
//! [`Visitor`]. So the two cannot disagree.

mod definition;
mod float;
mod integer;

pub use definition::{Bits, ChunkFn, Definition, ScalarFn, Visitor, conjure};
/// The functions of the OpenCL.std instruction set.
pub use spirv::OpenclStd100Op as Std;

/// The IR knows only the size of a value. Operations say how to read its bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Width {
    W8,
    W16,
    W32,
    W64,
}

impl Width {
    #[inline]
    pub const fn of_bytes(bytes: u64) -> Option<Self> {
        match bytes {
            1 => Some(Self::W8),
            2 => Some(Self::W16),
            4 => Some(Self::W32),
            8 => Some(Self::W64),
            _ => None,
        }
    }

    #[inline]
    pub const fn bytes(self) -> u64 {
        1 << self as u64
    }

    #[inline]
    pub const fn bits(self) -> u64 {
        8 * self.bytes()
    }

    #[inline]
    pub const fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    #[inline]
    pub const fn sign_bit(self) -> u64 {
        1 << (self.bits() - 1)
    }

    pub fn half(self) -> Self {
        Self::of_bytes(self.bytes() / 2).unwrap_or(self)
    }

    pub fn double(self) -> Self {
        Self::of_bytes(self.bytes() * 2).unwrap_or(self)
    }
}

/// Evaluates `$body` with `$type` as the unsigned integer of a width.
#[macro_export]
macro_rules! by_width {
    ($width:expr, $type:ident => $body:expr) => {
        $crate::by_width!($width, $type in u8, u16, u32, u64 => $body)
    };
    ($width:expr, $type:ident in $a:ty, $b:ty, $c:ty, $d:ty => $body:expr) => {
        match $width {
            $crate::ops::Width::W8 => { type $type = $a; $body }
            $crate::ops::Width::W16 => { type $type = $b; $body }
            $crate::ops::Width::W32 => { type $type = $c; $body }
            $crate::ops::Width::W64 => { type $type = $d; $body }
        }
    };
}

/// How a conversion reads or writes bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Number {
    Signed,
    Unsigned,
    Float,
}

/// A pure function of up to three scalars. None traps, whatever its arguments. Comparisons give a
/// byte that is zero or one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Func {
    Add,
    Sub,
    Mul,
    UDiv,
    SDiv,
    URem,
    SRem,
    And,
    Or,
    Xor,
    Shl,
    LShr,
    AShr,
    BitReverse,
    Eq,
    Ne,
    ULt,
    ULe,
    SLt,
    SLe,
    Select,
    /// Truncates, or extends with zeros.
    Resize,
    SignExtend,
    /// The upper half of the bits.
    High,
    /// Takes the low half, then the high.
    Concat,
    FAdd,
    FSub,
    FMul,
    FDiv,
    /// `a * b - c`, rounded once.
    FusedSub,
    // These are false for NaN.
    FEq,
    FNe,
    FLt,
    FLe,
    FOrdered,
    /// To nearest for a float, and truncated and saturated for an integer of 32 or 64 bits.
    Convert(Number, Number),
    /// To a float, under the `FPRoundingMode` in the second argument.
    Round(Number),
    ToBFloat,
    /// A function of OpenCL.std on scalars.
    Std(Std),
    /// The result that a function stores through its pointer.
    Stored(Std),
}

impl Func {
    /// Whether the two arguments may be swapped.
    pub fn commutes(self) -> bool {
        use Func::*;
        matches!(self, Add | Mul | And | Or | Xor | Eq | Ne)
    }

    pub fn divides_integers(self) -> bool {
        matches!(self, Self::UDiv | Self::SDiv | Self::URem | Self::SRem)
    }

    /// For a function that a scan combines floats by, the value that leaves any other as it is.
    /// That of integers is the scan's own identity.
    pub fn neutral_float(self, width: Width) -> Option<u64> {
        match self {
            Self::FAdd => Some(width.sign_bit()),
            Self::FMul => Some([0, 0x3c00, 1f32.to_bits().into(), 1f64.to_bits()][width as usize]),
            Self::Std(Std::fmin | Std::fmax) => Some(width.mask()),
            _ => None,
        }
    }

    pub fn compares(self) -> bool {
        use Func::*;
        matches!(self, Eq | Ne | ULt | ULe | SLt | SLe | FEq | FNe | FLt | FLe | FOrdered)
    }
}

/// The definition of `func` for a first argument and a result of these widths, if it has one.
pub fn definition(func: Func, first: Width, result: Width) -> Option<Definition> {
    visit::<Definition>(func, first, result)
}

/// Hands the closures of that same definition to a visitor.
pub fn visit<V: Visitor>(func: Func, first: Width, result: Width) -> Option<V> {
    integer::visit(func, first, result).or_else(|| float::visit(func, first, result))
}
