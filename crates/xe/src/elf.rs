//! The sections of a zebin, or of the ELF file that holds a fat binary's SPIR-V.

use object::LittleEndian as LE;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, NoteIterator, SectionHeader};

use crate::{Error, IpVersion, Source};

type Header = FileHeader64<LE>;

/// A kernel has up to five.
const MAX_SECTIONS: usize = 1 << 20;
/// Longer than any name that is looked for.
const MAX_NAME_BYTES: usize = 32;
/// Types of section.
const NOTE: u32 = 7;
const OPTIONS: u32 = 0xff00_0006;
const SPIRV: u32 = 0xff00_0009;
const ZE_INFO: u32 = 0xff00_0011;
const MISC: u32 = 0xff00_0014;
/// Types of note in `.note.intelgt.compat`.
const TARGET_METADATA: u32 = 3;
const PRODUCT_CONFIG: u32 = 6;
/// In the target metadata, these bits say who wrote the code. 1 is Intel's compiler.
const GENERATOR_SHIFT: u32 = 21;
const GENERATOR_MASK: u32 = 7;

#[derive(Default)]
pub struct Elf<'a> {
    /// None if it has no machine code, or does not say for which card.
    pub target: Option<IpVersion>,
    /// The machine code comes from Intel's compiler.
    pub is_compiled: bool,
    pub ze_info: &'a [u8],
    pub source: Option<Source<'a>>,
}

impl<'a> Elf<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        if !bytes.starts_with(&object::elf::ELFMAG) {
            return Err(Error::UnknownFormat);
        }
        let header = Header::parse(bytes)?;
        let sections = header.sections(LE, bytes)?;
        let names = || sections.section(header.section_strings_index(LE, bytes)?)?.data(LE, bytes);
        if sections.len() > MAX_SECTIONS {
            return Err(Error::Damaged(format!("it has more than {MAX_SECTIONS} sections")));
        }
        let mut elf = Self::default();
        let [mut spirv, mut build_options, mut ids, mut values, mut notes]: [&[u8]; 5] =
            Default::default();
        for section in sections.iter() {
            let data = section.data(LE, bytes)?;
            match section.sh_type(LE).0 {
                SPIRV => spirv = data,
                ZE_INFO => elf.ze_info = data,
                MISC | OPTIONS | NOTE => match short_name(names()?, section.sh_name(LE))? {
                    b".misc.buildOptions" | b"BuildOptions" => build_options = data,
                    b".misc.specConstantsIds" => ids = data,
                    b".misc.specConstantsValues" => values = data,
                    b".note.intelgt.compat" => notes = data,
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
                PRODUCT_CONFIG => self.target = Some(IpVersion(word)),
                TARGET_METADATA => self.is_compiled = word >> GENERATOR_SHIFT & GENERATOR_MASK == 1,
                _ => {}
            }
        }
        Ok(())
    }
}

/// The start of a name in a table of strings. All sections may share one name that fills the file,
/// so reading each to its end would take quadratic time.
fn short_name(table: &[u8], offset: u32) -> Result<&[u8], Error> {
    let outside = || Error::Damaged("the name of a section is outside its table".into());
    let rest = table.get(offset as usize..).ok_or_else(outside)?;
    Ok(&rest[..rest.iter().take(MAX_NAME_BYTES).take_while(|&&byte| byte != 0).count()])
}
