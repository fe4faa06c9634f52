//! The operands of instructions: registers, regions and types.

use super::opcode::coded;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operand {
    pub place: Place,
    pub ty: Type,
    pub region: Region,
    /// The absolute value is taken first.
    pub absolute: bool,
    pub negate: bool,
    /// In a macro for division or the square root: which register holds more bits of the value.
    /// Number 8 is none.
    pub extension: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Direct {
        register: Register,
        byte: u8,
    },
    /// In the general registers, at the byte that a word of `a0` gives, plus an offset.
    Indirect {
        word: u8,
        offset: i16,
    },
    Immediate(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Register {
    General(u8),
    Architecture(ArchRegister, u8),
}

coded! {
    /// The kinds of register other than the general ones.
    ArchRegister {
        Null = 0x0 "null",
        Address = 0x1 "a",
        Accumulator = 0x2 "acc",
        Flag = 0x3 "f",
        ChannelEnable = 0x4 "ce",
        MessageControl = 0x5 "msg",
        StackPointer = 0x6 "sp",
        State = 0x7 "sr",
        Control = 0x8 "cr",
        Notification = 0x9 "n",
        InstructionPointer = 0xa "ip",
        ThreadDependency = 0xb "tdr",
        Timestamp = 0xc "tm",
        FlowControl = 0xd "fc",
        Debug = 0xf "dbg",
    }
}

/// Which element each channel has: they fill rows of `width`. Strides are in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    /// None if each row has its own word of `a0`.
    pub vertical: Option<u8>,
    pub width: u8,
    pub horizontal: u8,
}

impl Region {
    pub const SCALAR: Self = Self::strided(0);

    pub const fn strided(stride: u8) -> Self {
        Self { vertical: Some(stride), width: 1, horizontal: 0 }
    }

    /// The distance from each of so many channels to the next, if it is always the same.
    pub fn stride(self, channels: u8) -> Option<u8> {
        let Self { vertical, width, horizontal } = self;
        match vertical {
            _ if channels == 1 => Some(0),
            _ if channels <= width => Some(horizontal),
            Some(vertical) if width == 1 => Some(vertical),
            Some(vertical) if vertical == width * horizontal => Some(horizontal),
            _ => None,
        }
    }
}

coded! {
    /// The numbers below 16 are those of the encoding.
    Type {
        U8 = 0x0 "ub",
        U16 = 0x1 "uw",
        U32 = 0x2 "ud",
        U64 = 0x3 "uq",
        I8 = 0x4 "b",
        I16 = 0x5 "w",
        I32 = 0x6 "d",
        I64 = 0x7 "q",
        BFloat8 = 0x8 "bf8",
        Half = 0x9 "hf",
        Float = 0xa "f",
        Double = 0xb "df",
        BFloat = 0xd "bf",
        Tf32 = 0xe "tf32",
        // Only immediates: eight integers of 4 bits, or four floats of 8.
        UnsignedVector = 0x10 "uv",
        SignedVector = 0x14 "v",
        FloatVector = 0x18 "vf",
        // Only the matrices of `dpas`.
        U4 = 0x20 "u4",
        I4 = 0x24 "s4",
        U2 = 0x40 "u2",
        I2 = 0x44 "s2",
    }
}

impl Type {
    /// Of what one channel gets. A type of less than a byte counts as a byte.
    pub fn bytes(self) -> usize {
        use Type::*;
        match self {
            U8 | I8 | BFloat8 | U4 | I4 | U2 | I2 => 1,
            U16 | I16 | Half | BFloat | UnsignedVector | SignedVector => 2,
            U32 | I32 | Float | Tf32 | FloatVector => 4,
            U64 | I64 | Double => 8,
        }
    }

    pub fn is_packed_vector(self) -> bool {
        matches!(self, Self::UnsignedVector | Self::SignedVector | Self::FloatVector)
    }

    pub fn is_float(self) -> bool {
        self as u8 & 0x8 != 0
    }

    /// Whether it is an integer with a sign.
    pub fn is_signed(self) -> bool {
        self as u8 & 0xc == 0x4
    }
}

impl Operand {
    pub const fn new(place: Place, ty: Type, region: Region) -> Self {
        Self { place, ty, region, absolute: false, negate: false, extension: None }
    }

    /// The kind of register that it names, unless that is a general one.
    pub fn architecture_register(&self) -> Option<ArchRegister> {
        match self.place {
            Place::Direct { register: Register::Architecture(kind, _), .. } => Some(kind),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        self.architecture_register() == Some(ArchRegister::Null)
    }

    pub fn is_modified(&self) -> bool {
        self.absolute || self.negate
    }
}
