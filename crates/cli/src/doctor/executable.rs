//! Looks in a program's ELF file for what would keep a preloaded library out of it.

use std::fs::File;
use std::path::Path;

use object::elf::{FileHeader64, PT_INTERP};
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{Endianness, FileKind, Object, ObjectSymbol, ReadCache};
use zemock_os::process::changes_identity;

use crate::sycl_runtime;

/// Why nothing can be preloaded into the program, or why it cannot start, if that is so.
pub fn problem(path: &Path) -> Option<String> {
    let (metadata, data) = (path.metadata().ok()?, &ReadCache::new(File::open(path).ok()?));
    let why = match FileKind::parse(data).ok()? {
        FileKind::Elf32 => "is a 32-bit program, and zemock is x86-64 only",
        _ if !is_dynamically_linked(data)? => {
            "is statically linked, so nothing can be preloaded into it; link it dynamically"
        }
        _ if changes_identity(&metadata) => {
            "is setuid or setgid, so it ignores LD_PRELOAD; run a plain copy"
        }
        _ => return sycl_runtime::problem(path),
    };
    Some(format!("{path:?} {why}"))
}

/// None if it is no 64-bit ELF file.
fn is_dynamically_linked(data: &ReadCache<File>) -> Option<bool> {
    let header = FileHeader64::<Endianness>::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let segments = header.program_headers(endian, data).ok()?;
    Some(segments.iter().any(|segment| segment.p_type(endian) == PT_INTERP))
}

/// A note if the loader is linked into the program, whose own symbols win over a preload's.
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
