//! Our native binaries. They hold what the module was built from, so every later release can
//! build it again, for any device.
//!
//! Numbers are little-endian `u32`, and a blob is its length and its bytes. After the magic and the
//! format version come the number of inputs, and for each its SPIR-V blob, its flags blob, the
//! number of its constants, and each constant's id and value blob. Version 1 ends there.

use zemock_spirv::Bytes;

use super::retain;
use crate::error::Result;

const MAGIC: &[u8] = b"zemock\0native\0";
const VERSION: u32 = 1;

/// One SPIR-V module, and how to build it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Input {
    pub spirv: Bytes,
    pub flags: Vec<u8>,
    /// Specialization constants, by id.
    pub constants: Vec<(u32, Vec<u8>)>,
}

pub fn encode(inputs: &[Input]) -> Vec<u8> {
    let number = |out: &mut Vec<u8>, number: usize| out.extend((number as u32).to_le_bytes());
    let blob = |out: &mut Vec<u8>, bytes: &[u8]| {
        number(out, bytes.len());
        out.extend(bytes);
    };
    let mut out = [MAGIC, &VERSION.to_le_bytes()].concat();
    number(&mut out, inputs.len());
    for Input { spirv, flags, constants } in inputs {
        blob(&mut out, spirv);
        blob(&mut out, flags);
        number(&mut out, constants.len());
        for (id, value) in constants {
            number(&mut out, *id as usize);
            blob(&mut out, value);
        }
    }
    out
}

/// None if the binary is not one of ours.
pub fn decode(binary: &[u8]) -> Result<Option<Vec<Input>>> {
    let Some(mut reader) = binary.strip_prefix(MAGIC).map(Reader) else { return Ok(None) };
    let damaged = || error!(InvalidNativeBinary, "the native binary is cut short or damaged");
    let version = reader.number().ok_or_else(damaged)?;
    ensure!(
        version == VERSION,
        InvalidNativeBinary,
        "the native binary has format version {version}, and this zemock reads {VERSION}"
    );
    let inputs = reader.list(Reader::input).filter(|_| reader.0.is_empty()).ok_or_else(damaged)?;
    inputs.into_iter().collect::<Result<_>>().map(Some)
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn number(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(self.0.split_off(..4)?.try_into().ok()?))
    }

    fn blob(&mut self) -> Option<&'a [u8]> {
        let length = self.number()? as usize;
        self.0.split_off(..length)
    }

    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.number()?).map(|_| item(self)).collect()
    }

    fn input(&mut self) -> Option<Result<Input>> {
        let (spirv, flags) = (self.blob()?, self.blob()?.to_vec());
        let constants = self.list(|reader| Some((reader.number()?, reader.blob()?.to_vec())))?;
        Some(retain::copy(spirv).map(|spirv| Input { spirv, flags, constants }))
    }
}
