//! Loads a zebin, as a driver does: it gives the code and the variables their addresses, and patches
//! those into whatever refers to them.
//!
//! Each kernel has a section of code. Functions whose address is taken share one more. Code has
//! addresses of 32 bits, in a space of the module's own, which only calls use.

mod interface;
mod lines;
mod payload;
mod ze_info;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
pub use interface::{Buffer, Interface, Parameter, ParameterKind};
pub use lines::{Lines, SourceLine};
use object::LittleEndian as LE;
use object::elf::{Rel64, Rela64, SHT_REL, SHT_RELA, SHT_SYMTAB, Sym64};
use object::read::elf::{SectionHeader, Sym};
pub use payload::{Dispatch, Payloads};
pub use ze_info::{ExecutionEnvironment, ZeInfo};

use crate::elf::{self, Names};
use crate::{Architecture, Error};

/// The compiler describes the functions that kernels share as one more kernel.
const FUNCTIONS: &str = "Intel_Symbol_Table_Void_Program";
/// A null pointer leads to no code.
const FIRST_CODE_ADDRESS: u64 = 0x1_0000;
const BEYOND_CODE: u64 = 1 << 32;
const ALIGNMENT: u64 = 256;
/// The sections of constants, of variables, and of the formats for `printf`. Code may reach one that
/// starts as zeros by its offset from the one before.
const VARIABLES: [&[&str]; 3] =
    [&[".data.const", ".bss.const"], &[".data.global", ".bss.global"], &[".data.const.string"]];

/// Symbols that stand for a fact about the kernel which refers to them.
const CROSS_THREAD_OFFSET: &str = "__INTEL_PATCH_CROSS_THREAD_OFFSET_OFF_R0";
const PER_THREAD_OFFSET: &str = "__INTEL_PER_THREAD_OFF";

pub struct Program {
    architecture: Architecture,
    info: ZeInfo,
    sections: Vec<Section>,
    symbols: Vec<Symbol>,
    section_names: HashMap<String, usize>,
    /// Variables and functions, by their own names and by those that the host knows.
    exports: HashMap<String, usize>,
    variable_bytes: u64,
    /// The offset of each of the [`VARIABLES`].
    starts: [u64; VARIABLES.len()],
    lines: OnceLock<Arc<Lines>>,
}

struct Section {
    contents: Bytes,
    placement: Placement,
    /// Each table of them, and whether its entries have addends.
    relocations: Vec<(Bytes, bool)>,
    /// The offsets of its symbols.
    labels: Vec<u32>,
}

#[derive(Clone, Copy)]
enum Placement {
    Code {
        address: u32,
    },
    /// In the one block that holds the module's variables.
    Variables {
        offset: u64,
    },
    NotLoaded,
}

struct Symbol {
    name: String,
    /// Zero if it is not defined.
    section: usize,
    value: u64,
    size: u64,
}

/// All that it takes to run a kernel.
pub struct Kernel {
    pub architecture: Architecture,
    pub interface: Interface,
    /// Its own first, and then that of the module's functions.
    pub code: Vec<Code>,
    /// For [`Dispatch::variables`].
    pub variables: [u64; 2],
    pub lines: Arc<Lines>,
}

pub struct Code {
    pub address: u32,
    pub bytes: Vec<u8>,
    /// The addresses that a pointer to a function can have.
    pub functions: Vec<u32>,
}

impl Program {
    pub fn new(architecture: Architecture, zebin: &Bytes) -> Result<Self, Error> {
        let (headers, mut names) = elf::sections(zebin)?;
        let mut program = Self {
            architecture,
            info: ZeInfo::default(),
            sections: Vec::new(),
            symbols: Vec::new(),
            section_names: HashMap::new(),
            exports: HashMap::new(),
            variable_bytes: 0,
            starts: Default::default(),
            lines: OnceLock::new(),
        };
        let mut code_end = FIRST_CODE_ADDRESS;
        for header in headers {
            let name = names.get(header.sh_name(LE))?;
            let contents = zebin.slice_ref(header.data(LE, &zebin[..])?);
            let placement = if name.starts_with(".text") {
                // The address past the end of one section is not that of the next.
                let size = contents.len() as u64 + 1;
                let address = reserve(&mut code_end, size, ALIGNMENT, i32::MAX as u64)? as u32;
                Placement::Code { address }
            } else {
                Placement::NotLoaded
            };
            if header.sh_type(LE).0 == elf::ZE_INFO {
                program.info = ZeInfo::new(&contents);
            }
            program.section_names.insert(name, program.sections.len());
            let (relocations, labels) = Default::default();
            program.sections.push(Section { contents, placement, relocations, labels });
        }
        if program.sections.iter().map(|it| it.contents.len()).sum::<usize>() > 2 * zebin.len() {
            return Err(Error::Damaged("its sections overlap".into()));
        }
        for (index, names) in VARIABLES.into_iter().enumerate() {
            for (name, alignment) in names.iter().zip([ALIGNMENT, 1]) {
                let section = program.section_names.get(*name).copied();
                let size = section.map_or(0, |section| headers[section].sh_size(LE));
                let offset = reserve(&mut program.variable_bytes, size, alignment, 1 << 48)?;
                if alignment == ALIGNMENT {
                    program.starts[index] = offset;
                }
                if let Some(section) = section {
                    program.sections[section].placement = Placement::Variables { offset };
                }
            }
        }
        for (index, header) in headers.iter().enumerate() {
            let (kind, contents) = (header.sh_type(LE), program.sections[index].contents.clone());
            if kind == SHT_SYMTAB {
                let table = program.section(header.sh_link(LE) as usize)?.contents.clone();
                program.read_symbols(&contents, Names::new(&table, zebin.len()))?;
            } else if kind == SHT_REL || kind == SHT_RELA {
                let target = header.sh_info(LE) as usize;
                program.section(target)?;
                program.sections[target].relocations.push((contents, kind == SHT_RELA));
            }
        }
        for names in program.info.host_names() {
            let names = names?;
            let symbol = program.exports.get(&names.device_name).copied();
            program.exports.extend(symbol.map(|symbol| (names.host_name, symbol)));
        }
        Ok(program)
    }

    fn section(&self, index: usize) -> Result<&Section, Error> {
        self.sections.get(index).ok_or_else(|| Error::Damaged(format!("it has no section {index}")))
    }

    fn read_symbols(&mut self, table: &[u8], mut names: Names) -> Result<(), Error> {
        if !self.symbols.is_empty() {
            return Err(Error::Damaged("it has two tables of symbols".into()));
        }
        for symbol in entries::<Sym64<LE>>(table) {
            let (name, section): (_, usize) =
                (names.get(symbol.st_name(LE))?, symbol.st_shndx(LE).0.into());
            if section != 0 && !symbol.is_local() {
                self.exports.insert(name.clone(), self.symbols.len());
            }
            let (value, size) = (symbol.st_value(LE), symbol.st_size(LE));
            self.sections.get_mut(section).into_iter().for_each(|it| it.labels.push(value as u32));
            self.symbols.push(Symbol { name, section, value, size });
        }
        Ok(())
    }

    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        self.info.names().iter().map(String::as_str).filter(|&name| name != FUNCTIONS)
    }

    /// The size of the block that holds its variables and constants. It starts as zeros.
    pub fn variable_bytes(&self) -> u64 {
        self.variable_bytes
    }

    /// What to write at some offsets of that block, if it lies at `base`.
    pub fn initial_values(&self, base: u64) -> impl Iterator<Item = Result<(u64, Vec<u8>), Error>> {
        self.sections.iter().filter_map(move |section| {
            let Placement::Variables { offset } = section.placement else { return None };
            let bytes = self.relocated(section, |symbol| self.address(symbol, base, None));
            Some(bytes.map(|bytes| (offset, bytes)))
        })
    }

    /// Its offset in the block, and its size.
    pub fn variable(&self, name: &str) -> Option<(u64, u64)> {
        let Symbol { section, value, size, .. } = self.symbols[*self.exports.get(name)?];
        let Placement::Variables { offset } = self.sections.get(section)?.placement else {
            return None;
        };
        let start = offset.checked_add(value)?;
        (start.checked_add(size)? <= self.variable_bytes).then_some((start, size))
    }

    /// The address of a function or a kernel.
    pub fn function(&self, name: &str) -> Option<u64> {
        let symbol = self.exports.get(name).map(|&index| &self.symbols[index]);
        let (section, value) = match symbol {
            Some(symbol) => (self.sections.get(symbol.section)?, symbol.value),
            None => (self.code_of(name)?, 0),
        };
        let Placement::Code { address } = section.placement else { return None };
        value.checked_add(address.into())
    }

    /// A kernel's section as the file has it.
    pub fn unrelocated_code(&self, kernel: &str) -> Option<&[u8]> {
        self.code_of(kernel).map(|section| &section.contents[..])
    }

    fn code_of(&self, kernel: &str) -> Option<&Section> {
        Some(&self.sections[*self.section_names.get(&format!(".text.{kernel}"))?])
    }

    /// None if there is no such kernel. `base` is the address of the module's variables.
    pub fn kernel(&self, name: &str, base: u64) -> Option<Result<Kernel, Error>> {
        let info = self.info.kernel(name).filter(|_| name != FUNCTIONS)?;
        Some(
            info.and_then(|info| {
                self.load(Interface::new(info, self.info.arguments(name)?)?, base)
            }),
        )
    }

    fn load(&self, interface: Interface, base: u64) -> Result<Kernel, Error> {
        let no_code = || Error::Damaged(format!("the kernel {} has no code", interface.name));
        let own = self.code_of(&interface.name).ok_or_else(no_code)?;
        let named = |name: &str| self.section_names.get(name).map(|&index| &self.sections[index]);
        let functions = [self.code_of(FUNCTIONS), named(".text")].into_iter().flatten();
        let mut code = Vec::new();
        for section in
            [own].into_iter().chain(functions.filter(|_| interface.environment.has_stack_calls))
        {
            let Placement::Code { address } = section.placement else { return Err(no_code()) };
            let functions = section.labels.iter().map(|&it| address.wrapping_add(it)).collect();
            let bytes = self.relocated(section, |it| self.address(it, base, Some(&interface)))?;
            code.push(Code { address, bytes, functions });
        }
        let variables = [0, 1].map(|index| base.wrapping_add(self.starts[index]));
        let lines =
            self.lines.get_or_init(|| Lines::new(&self.line_table().unwrap_or_default()).into());
        Ok(Kernel {
            architecture: self.architecture,
            interface,
            code,
            variables,
            lines: lines.clone(),
        })
    }

    /// The section `.debug_line`, relocated.
    ///
    /// It refers to each kernel by a symbol with the name of its section, and with a wrong index.
    /// Intel's compiler loses any of these names, and other ones in each run. But the table has the
    /// kernels in the order of their sections, so those that are not named fill the gaps.
    fn line_table(&self) -> Option<Vec<u8>> {
        let table = &self.sections[*self.section_names.get(".debug_line")?];
        let start = |section: &Section| match section.placement {
            Placement::Code { address } => Some(u64::from(address)),
            _ => None,
        };
        let section_start = |symbol: &Symbol| {
            let index = self.section_names.get(&symbol.name).unwrap_or(&symbol.section);
            start(self.sections.get(*index)?)
        };
        let (mut unnamed, mut gaps) =
            (BTreeSet::from_iter(self.sections.iter().filter_map(start)), 0);
        let count = |symbol: &Symbol| {
            match section_start(symbol) {
                Some(start) => _ = unnamed.remove(&start),
                None => gaps += 1,
            }
            Ok(0)
        };
        self.relocated(table, count).ok()?;
        // The shared section has no lines unless there are functions in it.
        if let Some(functions) =
            self.code_of(FUNCTIONS).and_then(start).filter(|_| unnamed.len() > gaps)
        {
            unnamed.remove(&functions);
        }
        if unnamed.len() != gaps {
            unnamed.clear();
        }
        let address = |symbol: &Symbol| {
            let start = section_start(symbol).or_else(|| unnamed.pop_first());
            Ok(start.unwrap_or(BEYOND_CODE).wrapping_add(symbol.value))
        };
        self.relocated(table, address).ok()
    }

    /// The contents of a section, with the addresses of symbols filled in.
    fn relocated(
        &self,
        section: &Section,
        mut address: impl FnMut(&Symbol) -> Result<u64, Error>,
    ) -> Result<Vec<u8>, Error> {
        let mut bytes = section.contents.to_vec();
        for (table, has_addends) in &section.relocations {
            let all: Vec<Rela64<LE>> = match has_addends {
                true => entries(table).to_vec(),
                false => entries::<Rel64<LE>>(table).iter().map(|&it| it.into()).collect(),
            };
            for relocation in all {
                let symbol = self.symbols.get(relocation.r_sym(LE, false) as usize);
                let symbol =
                    symbol.ok_or_else(|| Error::Damaged("a relocation has no symbol".into()))?;
                let value = address(symbol)?;
                let value = value.wrapping_add_signed(relocation.r_addend.get(LE)).to_le_bytes();
                let patch = match relocation.r_type(LE, false).0 {
                    0 => continue,
                    1 => &value[..],
                    2 => &value[..4],
                    3 => &value[4..],
                    7 => &value[..2],
                    kind => {
                        return Err(Error::Unsupported(format!("a relocation of the type {kind}")));
                    }
                };
                let place = bytes.get_mut(relocation.r_offset.get(LE) as usize..);
                let place = place.and_then(|rest| rest.get_mut(..patch.len()));
                let outside = || Error::Damaged("a relocation is outside its section".into());
                place.ok_or_else(outside)?.copy_from_slice(patch);
            }
        }
        Ok(bytes)
    }

    fn address(
        &self,
        symbol: &Symbol,
        base: u64,
        kernel: Option<&Interface>,
    ) -> Result<u64, Error> {
        if symbol.section == 0 {
            return match (&*symbol.name, kernel) {
                (CROSS_THREAD_OFFSET, Some(kernel)) => Ok(kernel.cross_thread_offset() as u64),
                (PER_THREAD_OFFSET, Some(kernel)) => Ok(kernel.per_thread_offset() as u64),
                (name, _) => Err(Error::Unresolved(name.into())),
            };
        }
        let start = match self.section(symbol.section)?.placement {
            Placement::Code { address } => address.into(),
            Placement::Variables { offset } => base.wrapping_add(offset),
            Placement::NotLoaded => 0,
        };
        Ok(start.wrapping_add(symbol.value))
    }
}

/// Takes so many bytes at the end of a space, and returns where they start.
fn reserve(end: &mut u64, size: u64, alignment: u64, limit: u64) -> Result<u64, Error> {
    let start = end.next_multiple_of(alignment);
    let next = start.checked_add(size).filter(|&next| next <= limit);
    *end = next.ok_or_else(|| Error::Damaged("its sections are too large".into()))?;
    Ok(start)
}

/// The whole entries of a table.
fn entries<T: object::Pod>(table: &[u8]) -> &[T] {
    object::slice_from_bytes(table, table.len() / size_of::<T>()).map_or(&[], |(all, _)| all)
}
