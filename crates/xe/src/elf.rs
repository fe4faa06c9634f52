//! The sections of a zebin, or of the ELF file that holds a fat binary's SPIR-V.

use object::LittleEndian as LE;
use object::elf::{FileHeader64, SectionHeader64};
use object::read::elf::{FileHeader, NoteIterator, SectionHeader};

use crate::{Error, IpVersion, Source, Target};

type Header = FileHeader64<LE>;

/// A kernel has up to five.
const MAX_SECTIONS: usize = 1 << 20;
/// All the names of a table may share one that fills the file, and reading each to its end would take
/// quadratic time. So together they may have only so many times the bytes of the file.
const MAX_NAME_FACTOR: usize = 8;
/// Types of section.
const NOTE: u32 = 7;
const OPTIONS: u32 = 0xff00_0006;
const SPIRV: u32 = 0xff00_0009;
pub const ZE_INFO: u32 = 0xff00_0011;
const MISC: u32 = 0xff00_0014;
/// Types of note in `.note.intelgt.compat`.
const CORE_FAMILY: u32 = 2;
const TARGET_METADATA: u32 = 3;
const PRODUCT_CONFIG: u32 = 6;
/// In the target metadata, these bits say who wrote the code. 1 is Intel's compiler.
const GENERATOR_SHIFT: u32 = 21;
const GENERATOR_MASK: u32 = 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Zebin<'a> {
    pub file: &'a [u8],
    /// The section in which the compiler describes the kernels.
    pub ze_info: &'a [u8],
    /// Whether a library has written it, and not Intel's compiler.
    pub is_generated: bool,
}

pub struct Elf<'a> {
    /// None if it has no machine code, or does not say for which card.
    pub target: Option<Target>,
    pub zebin: Zebin<'a>,
    pub source: Option<Source<'a>>,
}

/// The headers of a file's sections, and the table of their names.
pub fn sections(bytes: &[u8]) -> Result<(&[SectionHeader64<LE>], Names<'_>), Error> {
    if !bytes.starts_with(&object::elf::ELFMAG) {
        return Err(Error::UnknownFormat);
    }
    let header = Header::parse(bytes)?;
    let sections = header.sections(LE, bytes)?;
    if sections.len() > MAX_SECTIONS {
        return Err(Error::Damaged(format!("it has more than {MAX_SECTIONS} sections")));
    }
    let names = sections.section(header.section_strings_index(LE, bytes)?)?.data(LE, bytes)?;
    Ok((sections.iter().as_slice(), Names::new(names, bytes.len())))
}

impl<'a> Elf<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let (sections, mut names) = sections(bytes)?;
        let zebin = Zebin { file: bytes, ze_info: &[], is_generated: true };
        let mut elf = Self { target: None, zebin, source: None };
        let [mut spirv, mut build_options, mut ids, mut values, mut notes]: [&[u8]; 5] =
            Default::default();
        for section in sections {
            let data = section.data(LE, bytes)?;
            match section.sh_type(LE).0 {
                SPIRV => spirv = data,
                ZE_INFO => elf.zebin.ze_info = data,
                MISC | OPTIONS | NOTE => match &*names.get(section.sh_name(LE))? {
                    ".misc.buildOptions" | "BuildOptions" => build_options = data,
                    ".misc.specConstantsIds" => ids = data,
                    ".misc.specConstantsValues" => values = data,
                    ".note.intelgt.compat" => notes = data,
                    _ => {}
                },
                _ => {}
            }
        }
        elf.read_notes(notes)?;
        let ids = ids.as_chunks().0.iter().map(|&id| u32::from_le_bytes(id));
        let constants = ids.zip(values.as_chunks().0).collect();
        elf.source = (!spirv.is_empty()).then_some(Source { spirv, build_options, constants });
        Ok(elf)
    }

    /// Notes are aligned to four bytes, whatever their section claims.
    fn read_notes(&mut self, notes: &[u8]) -> Result<(), Error> {
        for note in NoteIterator::<Header>::new(LE, 4, notes)? {
            let note = note?;
            let Some(word) = note.desc().first_chunk().map(|&word| u32::from_le_bytes(word)) else {
                continue;
            };
            match note.n_type(LE).0 {
                PRODUCT_CONFIG => self.target = Some(Target::Version(IpVersion(word))),
                CORE_FAMILY => self.target = self.target.or(Some(Target::CoreFamily(word))),
                TARGET_METADATA => {
                    self.zebin.is_generated = word >> GENERATOR_SHIFT & GENERATOR_MASK != 1;
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// A table of strings.
pub struct Names<'a> {
    table: &'a [u8],
    bytes_left: usize,
}

impl<'a> Names<'a> {
    pub fn new(table: &'a [u8], file_size: usize) -> Self {
        Self { table, bytes_left: MAX_NAME_FACTOR * file_size }
    }

    pub fn get(&mut self, offset: u32) -> Result<String, Error> {
        let outside = || Error::Damaged("a name is outside its table".into());
        let rest = self.table.get(offset as usize..).ok_or_else(outside)?;
        let name = rest.split(|&byte| byte == 0).next().unwrap_or_default();
        let too_long = || Error::Damaged("its names overlap too often".into());
        self.bytes_left = self.bytes_left.checked_sub(name.len()).ok_or_else(too_long)?;
        Ok(String::from_utf8_lossy(name).into_owned())
    }
}
