//! Reads the binaries that Intel's offline compiler, `ocloc`, builds for a card.
//!
//! A program that is compiled ahead of time holds one of these for each module. A *zebin* is an ELF
//! file with machine code for one card. A *fat binary* is an `ar` archive of zebins for several
//! cards. Unless they were built with `-exclude_ir`, both also carry the SPIR-V that they were
//! compiled from, and [`unpack`] finds that.

#![forbid(unsafe_code)]

mod elf;
mod ze_info;

use object::read::archive::ArchiveFile;

use elf::Elf;
pub use ze_info::{ExecutionEnvironment, execution_environments};

/// `ocloc` writes two members for each card, and knows about a hundred cards.
const MAX_MEMBERS: usize = 4096;
/// Members may share a name, which is read again for each.
const MAX_NAME_BYTES: usize = 255;
/// The member of a fat binary that holds the SPIR-V for all cards.
const GENERIC_IR: &[u8] = b"generic_ir";

/// A card's hardware version, packed as `ze_device_ip_version_ext_t` has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IpVersion(pub u32);

impl std::fmt::Display for IpVersion {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}.{}.{}", self.0 >> 22, self.0 >> 14 & 0xff, self.0 & 0x3f)
    }
}

/// A module as its compiler was given it.
#[derive(Debug, PartialEq, Eq)]
pub struct Source<'a> {
    pub spirv: &'a [u8],
    pub build_options: &'a [u8],
    /// The specialization constants that were set, each as an id and eight bytes.
    pub constants: Vec<(u32, &'a [u8; 8])>,
}

/// What a binary holds for one card.
#[derive(Debug, PartialEq, Eq)]
pub struct Unpacked<'a> {
    pub source: Source<'a>,
    /// What the compiler says about the kernels that it built for this card. Without it, the binary
    /// has no machine code for the card, and Intel's driver compiles the SPIR-V again.
    pub ze_info: Option<&'a [u8]>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it is neither a zebin nor an archive of them")]
    UnknownFormat,
    #[error("it is cut short or damaged: {0}")]
    Damaged(String),
    #[error("it was built with -exclude_ir, and so holds only machine code")]
    NoSpirv,
    #[error(
        "it was built with -exclude_ir, for the IP version {}, and the card has {card}",
        built_for.iter().map(IpVersion::to_string).collect::<Vec<_>>().join(" and ")
    )]
    OtherCard { built_for: Vec<IpVersion>, card: IpVersion },
    /// oneMKL and oneDNN write machine code themselves.
    #[error("it holds only machine code that a library has generated")]
    Generated,
}

impl From<object::Error> for Error {
    fn from(why: object::Error) -> Self {
        Self::Damaged(why.to_string())
    }
}

/// Chooses from a binary as Intel's driver does: the machine code for `card` if there is any, and
/// the SPIR-V in any case. The cost is that of the headers, whatever the size of the code.
pub fn unpack(binary: &[u8], card: IpVersion) -> Result<Unpacked<'_>, Error> {
    let is_fat = binary.starts_with(&object::archive::MAGIC);
    let mut files = if is_fat { members(binary)? } else { vec![Elf::parse(binary)?] };
    files.sort_by_key(|file| file.target != Some(card));
    let ze_info = files.first().filter(|file| file.target == Some(card)).map(|file| file.ze_info);
    let built_for: Vec<_> = files.iter().filter_map(|file| file.target).collect();
    let is_generated = files.iter().any(|file| !file.ze_info.is_empty() && !file.is_compiled);
    match files.into_iter().find_map(|file| file.source) {
        Some(source) => Ok(Unpacked { source, ze_info }),
        None if is_generated => Err(Error::Generated),
        None if ze_info.is_some() => Err(Error::NoSpirv),
        None if built_for.is_empty() => Err(Error::UnknownFormat),
        None => Err(Error::OtherCard { built_for, card }),
    }
}

/// The zebins of an archive, which are named as in `64.12.60.7`, and its generic SPIR-V.
fn members(archive: &[u8]) -> Result<Vec<Elf<'_>>, Error> {
    let mut files = Vec::new();
    for (index, member) in ArchiveFile::parse(archive)?.members().enumerate() {
        if index == MAX_MEMBERS {
            return Err(Error::Damaged(format!("it has more than {MAX_MEMBERS} members")));
        }
        let member = member?;
        if member.name().len() > MAX_NAME_BYTES {
            let why = format!("the name of a member has more than {MAX_NAME_BYTES} bytes");
            return Err(Error::Damaged(why));
        }
        let bytes = member.data(archive)?;
        if member.name().starts_with(b"64.") || member.name().starts_with(GENERIC_IR) {
            files.push(Elf::parse(bytes)?);
        }
    }
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_with_a_long_name_is_refused() {
        let header = |name: &str, size: usize| format!("{name:48}{size:<10}`\n");
        let names = "x".repeat(998) + "/\n";
        let archive = format!("!<arch>\n{}{names}{}", header("//", names.len()), header("/0", 0));
        let why = "the name of a member has more than 255 bytes";
        assert_eq!(unpack(archive.as_bytes(), IpVersion(0)), Err(Error::Damaged(why.into())));
    }
}
