//! Chooses what to run from a zebin, or from an archive of them.

use object::read::archive::ArchiveFile;

use crate::elf::{Elf, Zebin};
use crate::{Error, IpVersion, Source};

/// `ocloc` writes two members for each card, and knows about a hundred cards.
const MAX_MEMBERS: usize = 4096;
/// Members may share a name, which is read again for each.
const MAX_NAME_BYTES: usize = 255;
/// The member of a fat binary that holds the SPIR-V for all cards.
const GENERIC_IR: &[u8] = b"generic_ir";

/// What a binary holds for one card.
#[derive(Debug, PartialEq, Eq)]
pub enum Unpacked<'a> {
    /// Without machine code for the card, Intel's driver compiles the SPIR-V again.
    Spirv { source: Source<'a>, compiled: Option<Zebin<'a>> },
    /// It was generated, or built with `-exclude_ir`.
    MachineCode(Zebin<'a>),
}

/// Chooses as Intel's driver does. The cost is that of the headers, whatever the size of the code.
pub fn unpack(binary: &[u8], card: IpVersion) -> Result<Unpacked<'_>, Error> {
    let is_fat = binary.starts_with(&object::archive::MAGIC);
    let mut files = if is_fat { members(binary)? } else { vec![Elf::parse(binary)?] };
    let fits = |file: &Elf| file.target.is_some_and(|target| target.runs_on(card));
    files.sort_by_key(|file| !fits(file));
    let compiled = files.first().filter(|file| fits(file)).map(|file| file.zebin);
    let built_for: Vec<_> = files.iter().filter_map(|file| file.target).collect();
    match (files.into_iter().find_map(|file| file.source), compiled) {
        (Some(source), _) => Ok(Unpacked::Spirv { source, compiled }),
        (None, Some(zebin)) => Ok(Unpacked::MachineCode(zebin)),
        (None, None) if built_for.is_empty() => Err(Error::UnknownFormat),
        (None, None) => Err(Error::OtherCard { built_for, card }),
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
