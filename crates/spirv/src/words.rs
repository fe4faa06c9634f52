//! The binary form of SPIR-V: the header, and instructions as slices of words.
//!
//! Real producers use enumerants that no grammar lists, so operands stay plain words until
//! something needs them.

use std::fmt;

use spirv::Op;

use crate::error::{BuildError, Result, check_limit, invalid, unsupported};

pub type Id = u32;

pub const HEADER_WORDS: usize = 5;
const MAX_BYTES: u64 = 1 << 30;

/// Checks the header, and puts the words in the host's byte order.
pub fn decode(bytes: &[u8]) -> Result<Vec<u32>> {
    check_limit("the module's size in bytes", bytes.len() as u64, MAX_BYTES)?;
    let (words, rest) = bytes.as_chunks();
    let read = match words.first() {
        Some(&magic) if u32::from_le_bytes(magic) == spirv::MAGIC_NUMBER => u32::from_le_bytes,
        Some(&magic) if u32::from_be_bytes(magic) == spirv::MAGIC_NUMBER => u32::from_be_bytes,
        _ => return invalid("it does not start with the magic number"),
    };
    if words.len() < HEADER_WORDS || !rest.is_empty() {
        return invalid(format!("it is cut short, at {} bytes", bytes.len()));
    }
    match read(words[1]).to_be_bytes() {
        [0, 1, 0..=6, 0] => Ok(words.iter().map(|&word| read(word)).collect()),
        [_, major, minor, _] => unsupported(format!("SPIR-V {major}.{minor}")),
    }
}

#[derive(Clone, Copy)]
pub struct Instruction<'a> {
    pub opcode: u32,
    pub operands: &'a [u32],
}

impl<'a> Instruction<'a> {
    pub fn at(words: &'a [u32], position: usize) -> Result<Self> {
        let head = words.get(position).copied().unwrap_or(0);
        match words.get(position + 1..position + (head >> 16) as usize) {
            Some(operands) => Ok(Self { opcode: head & 0xffff, operands }),
            None => invalid(format!("the instruction at word {position} has a wrong length")),
        }
    }

    pub fn op(self) -> Option<Op> {
        Op::from_u32(self.opcode)
    }

    pub fn word_count(self) -> usize {
        1 + self.operands.len()
    }

    pub fn word(self, index: usize) -> Result<u32> {
        self.operands.get(index).copied().ok_or_else(|| self.too_short())
    }

    pub fn words<const N: usize>(self) -> Result<[u32; N]> {
        self.operands.first_chunk().copied().ok_or_else(|| self.too_short())
    }

    pub fn rest(self, index: usize) -> &'a [u32] {
        self.operands.get(index..).unwrap_or_default()
    }

    pub fn string(self, index: usize) -> Result<String> {
        let bytes = self.rest(index).iter().flat_map(|word| word.to_le_bytes());
        let bytes: Vec<u8> = bytes.take_while(|&byte| byte != 0).collect();
        if bytes.len() == 4 * self.rest(index).len() {
            return Err(self.too_short());
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn too_short(self) -> BuildError {
        BuildError::Invalid(format!("{self} has too few operands"))
    }
}

impl fmt::Display for Instruction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.op() {
            Some(op) => write!(f, "Op{op:?}"),
            None => write!(f, "opcode {}", self.opcode),
        }
    }
}

/// A number of one or two words, the low one first.
pub fn literal(words: &[u32]) -> u64 {
    words.iter().take(2).rev().fold(0, |high, &word| high << 32 | u64::from(word))
}
