//! What in a program's file keeps a preload from it.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use object::elf::{FileHeader64, PT_INTERP};
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{Endianness, FileKind, Object, ObjectSymbol, ReadCache};

pub fn find(name: &OsStr) -> Result<PathBuf> {
    let path = std::env::var_os("PATH").filter(|_| !name.as_encoded_bytes().contains(&b'/'));
    let folders = std::env::split_paths(path.as_deref().unwrap_or_default());
    let mut files = folders.map(|folder| folder.join(name));
    files.find(|file| file.is_file()).with_context(|| format!("there is no program {name:?}"))
}

pub fn obstacle(path: &Path) -> Option<String> {
    let (facts, data) = (path.metadata().ok()?, &ReadCache::new(File::open(path).ok()?));
    let is_dynamic = || {
        let header = FileHeader64::<Endianness>::parse(data).ok()?;
        let endian = header.endian().ok()?;
        Some(
            header
                .program_headers(endian, data)
                .ok()?
                .iter()
                .any(|it| it.p_type(endian) == PT_INTERP),
        )
    };
    // SAFETY: these have no preconditions.
    let (user, group) = unsafe { (libc::getuid(), libc::getgid()) };
    let changes = |bit, id, own| facts.mode() & bit != 0 && id != own;
    let why = match FileKind::parse(data).ok()? {
        FileKind::Elf32 => "is a 32-bit program, and zemock is x86-64 only",
        _ if !is_dynamic()? => {
            "is statically linked, so nothing can be preloaded into it; link it dynamically"
        }
        _ if changes(libc::S_ISUID, facts.uid(), user)
            || changes(libc::S_ISGID, facts.gid(), group) =>
        {
            "is setuid or setgid, so it ignores LD_PRELOAD; run a plain copy"
        }
        _ => return None,
    };
    Some(format!("{path:?} {why}"))
}

/// Symbols of the program itself win over a preload's.
pub fn own_loader(path: &Path) -> Option<String> {
    let data = &ReadCache::new(File::open(path).ok()?);
    let file = ElfFile64::<Endianness, _>::parse(data).ok()?;
    let mut defined = file.symbols().chain(file.dynamic_symbols()).filter(|it| it.is_definition());
    defined.any(|symbol| symbol.name() == Ok("zeInit")).then(|| {
        format!(
            "{path:?} has a Level Zero loader linked into it. If that opens no libze_loader.so.1, \
             give it zemock as a driver, with {}=/path/libzemock.so",
            super::loader::DRIVERS
        )
    })
}
