//! The binary form of SPIR-V: the header, and instructions as slices of words.
//!
//! Real producers use enumerants that no grammar lists, so operands stay plain words until
//! something needs them.

use std::ffi::CStr;
use std::fmt;
use std::ops::Deref;

use bytes::Bytes;
use spirv::Op;

use crate::error::{BuildError, Result, check_limit, invalid, unsupported};

pub type Id = u32;

pub const HEADER_WORDS: usize = 5;
const MAX_BYTES: u64 = 1 << 30;

/// The words of a module, in the host's byte order. Clones share them.
#[derive(Clone)]
pub struct Words(Bytes);

impl Words {
    /// Checks the header. The bytes are copied only if they are misaligned or in the other order.
    pub fn decode(bytes: &Bytes) -> Result<Self> {
        check_limit("the module's size in bytes", bytes.len() as u64, MAX_BYTES)?;
        let (words, rest) = bytes.as_chunks();
        let (read, is_native): (fn([u8; 4]) -> u32, _) =
            match words.first().map(|&magic| u32::from_ne_bytes(magic)) {
                Some(spirv::MAGIC_NUMBER) => (u32::from_ne_bytes, true),
                Some(magic) if magic.swap_bytes() == spirv::MAGIC_NUMBER => {
                    (|word| u32::from_ne_bytes(word).swap_bytes(), false)
                }
                _ => return invalid("it does not start with the magic number"),
            };
        if words.len() < HEADER_WORDS || !rest.is_empty() {
            return invalid(format!("it is cut short, at {} bytes", bytes.len()));
        }
        match read(words[1]).to_be_bytes() {
            [0, 1, 0..=6, 0] => {}
            [_, major, minor, _] => return unsupported(format!("SPIR-V {major}.{minor}")),
        }
        if is_native && bytes.as_ptr().cast::<u32>().is_aligned() {
            return Ok(Self(bytes.clone()));
        }
        Ok(Self::from(Vec::from_iter(words.iter().map(|&word| read(word)))))
    }
}

impl From<Vec<u32>> for Words {
    fn from(words: Vec<u32>) -> Self {
        struct Owner(Vec<u32>);
        impl AsRef<[u8]> for Owner {
            fn as_ref(&self) -> &[u8] {
                bytemuck::cast_slice(&self.0)
            }
        }
        Self(Bytes::from_owner(Owner(words)))
    }
}

impl Default for Words {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl Deref for Words {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        bytemuck::cast_slice(&self.0)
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
        // The first character is in a word's low byte, which on our hosts comes first.
        let text = CStr::from_bytes_until_nul(bytemuck::cast_slice(self.rest(index)));
        Ok(text.map_err(|_| self.too_short())?.to_string_lossy().into_owned())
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
