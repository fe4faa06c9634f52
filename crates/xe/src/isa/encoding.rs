//! Where each field lies among the 128 bits of a full instruction.

/// Some bits, which may be in several pieces. Each piece is its first bit and its width, and the
/// first piece has the lowest bits of the value.
#[derive(Clone, Copy)]
pub struct Field(pub &'static [(u32, u32)]);

impl Field {
    pub const fn get(self, instruction: u128) -> u32 {
        let (mut value, mut piece) = (0u64, self.0.len());
        while piece > 0 {
            piece -= 1;
            let (first, width) = self.0[piece];
            value = value << width | (instruction >> first) as u64 & ((1 << width) - 1);
        }
        value as u32
    }

    pub const fn is_set(self, instruction: u128) -> bool {
        self.get(instruction) != 0
    }

    /// The bits of an instruction in which only this field is not zero.
    pub const fn with(self, value: u32) -> u128 {
        let (mut bits, mut rest, mut piece) = (0, value as u128, 0);
        while piece < self.0.len() {
            let (first, width) = self.0[piece];
            bits |= (rest & ((1 << width) - 1)) << first;
            (rest, piece) = (rest >> width, piece + 1);
        }
        bits
    }
}

/// `bits![4:2, 9:1]` is the two bits from bit 4, and above them bit 9.
macro_rules! bits {
    ($($first:literal : $width:literal),*) => {
        $crate::isa::encoding::Field(&[$(($first, $width)),*])
    };
}
pub(super) use bits;

pub const OPCODE: Field = bits![0:7];
pub const LOG_CHANNELS: Field = bits![18:3];
pub const FLAG: Field = bits![21:3];
/// In units of 8 channels.
pub const FIRST_CHANNEL: Field = bits![24:2];
pub const PREDICATE: Field = bits![26:2];
pub const PREDICATE_INVERTED: Field = bits![28:1];
pub const COMPACTED: Field = bits![29:1];
pub const NO_MASK: Field = bits![31:1];
pub const SATURATE: Field = bits![34:1];
/// `math`, `sync` and `send` have their function here.
pub const CONDITION: Field = bits![92:4];
pub const IMMEDIATE: Field = bits![96:32];
pub const IMMEDIATE_HIGH: Field = bits![64:32];

/// The fields of one operand. A format leaves some out, and they then read as zero.
pub struct OperandFields {
    pub ty: Field,
    pub is_immediate: Field,
    pub is_indirect: Field,
    pub is_general: Field,
    pub register: Field,
    pub byte: Field,
    pub address_word: Field,
    pub address_offset: Field,
    /// Each is the logarithm, and for a stride one more, so that zero stays zero.
    pub vertical: Field,
    pub width: Field,
    pub horizontal: Field,
    pub absolute: Field,
    pub negate: Field,
    /// A macro has this in place of the byte.
    pub extension: Field,
}

const NONE: Field = bits![];

pub const DESTINATION: OperandFields = OperandFields {
    ty: bits![36:4],
    is_immediate: NONE,
    is_indirect: bits![35:1],
    is_general: bits![50:1],
    register: bits![56:8],
    byte: bits![33:1, 51:5],
    address_word: bits![60:4],
    address_offset: bits![33:1, 50:10],
    vertical: NONE,
    width: NONE,
    horizontal: bits![48:2],
    absolute: NONE,
    negate: NONE,
    extension: bits![51:4],
};

pub const SOURCES: [OperandFields; 2] = [
    OperandFields {
        ty: bits![40:4],
        is_immediate: bits![46:1],
        is_indirect: bits![80:1],
        is_general: bits![66:1],
        register: bits![72:8],
        byte: bits![87:1, 67:5],
        address_word: bits![76:4],
        address_offset: bits![87:1, 66:10],
        vertical: bits![84:3],
        width: bits![81:3],
        horizontal: bits![64:2],
        absolute: bits![44:1],
        negate: bits![45:1],
        extension: bits![67:4],
    },
    OperandFields {
        ty: bits![88:4],
        is_immediate: bits![47:1],
        is_indirect: bits![112:1],
        is_general: bits![98:1],
        register: bits![104:8],
        byte: bits![119:1, 99:5],
        address_word: bits![108:4],
        address_offset: bits![119:1, 98:10],
        vertical: bits![116:3],
        width: bits![113:3],
        horizontal: bits![96:2],
        absolute: bits![120:1],
        negate: bits![121:1],
        extension: bits![99:4],
    },
];

/// Instructions with three sources have no indirect operands, and their types share their top bit.
/// The byte is given in units of two.
pub mod ternary {
    use super::{Field, NONE, OperandFields};

    pub const DESTINATION: OperandFields = OperandFields {
        is_indirect: NONE,
        byte: bits![51:5],
        horizontal: bits![48:1],
        ..super::DESTINATION
    };

    pub const SOURCES: [OperandFields; 3] = [
        OperandFields {
            ty: bits![40:3, 39:1],
            is_indirect: NONE,
            byte: bits![67:5],
            vertical: bits![35:1, 43:1],
            ..super::SOURCES[0]
        },
        OperandFields {
            ty: bits![88:3, 39:1],
            is_immediate: NONE,
            is_indirect: NONE,
            byte: bits![99:5],
            vertical: bits![83:1, 91:1],
            absolute: bits![86:1],
            negate: bits![87:1],
            ..super::SOURCES[1]
        },
        OperandFields {
            ty: bits![80:3, 39:1],
            is_immediate: bits![47:1],
            is_general: bits![114:1],
            register: bits![120:8],
            byte: bits![115:5],
            horizontal: bits![112:2],
            absolute: bits![84:1],
            negate: bits![85:1],
            extension: bits![115:4],
            ..DESTINATION
        },
    ];

    pub const IMMEDIATES: [Field; 3] = [bits![64:16], NONE, bits![112:16]];
    pub const TRUTH_TABLE: Field = bits![84:4, 92:4];
    /// The condition of `bfn`.
    pub const SHORT_CONDITION: Field = bits![44:2];
    /// Of `dpas`: one less than the rows, the logarithm of the depth, and how often the bits of each
    /// source's type are halved.
    pub const REPEAT: Field = bits![43:3];
    pub const LOG_DEPTH: Field = bits![48:2];
    pub const HALVINGS: [Field; 3] = [NONE, bits![86:2], bits![84:2]];
}

pub mod branch {
    use super::Field;

    pub const CONTROL: Field = bits![33:1];
    pub const JIP: Field = super::IMMEDIATE;
    pub const UIP: Field = super::IMMEDIATE_HIGH;
}

pub mod send {
    use super::Field;

    pub const ENDS_THREAD: Field = super::SATURATE;
    pub const DESCRIPTOR: Field = bits![81:11, 113:9, 51:5, 67:5, 122:2];
    pub const DESCRIPTOR_IS_REGISTER: Field = bits![48:1];
    /// Its bits from 11 up.
    pub const EXTENDED: Field = bits![35:13, 64:2, 96:2, 124:4];
    pub const EXTENDED_IS_REGISTER: Field = bits![49:1];
    pub const EXTENDED_WORD: Field = bits![40:3];
    /// With a register as the extended descriptor: all of that is the offset of a surface.
    pub const EXTENDED_IS_OFFSET: Field = bits![39:1];
    pub const DATA_LENGTH: Field = bits![99:5];
}
