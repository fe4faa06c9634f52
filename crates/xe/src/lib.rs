//! The binaries that are built for a card, and the card's own instruction set.
//!
//! A *zebin* is an ELF file with machine code for one card. Intel's offline compiler, `ocloc`, writes
//! one for each module of a program that is compiled ahead of time, and oneMKL and oneDNN generate
//! them as they run. A *fat binary* is an `ar` archive of zebins for several cards.
//!
//! - [`unpack`] finds what a binary has for one card: SPIR-V, machine code or both.
//! - [`zebin`] loads the machine code, and lays out the payloads of its launches.
//! - [`isa`] decodes and disassembles it.

#![forbid(unsafe_code)]

mod elf;
mod fat_binary;
pub mod isa;
mod target;
pub mod zebin;

pub use elf::Zebin;
pub use fat_binary::{Unpacked, unpack};
pub use target::{Architecture, IpVersion, Target};

/// A module as its compiler was given it.
#[derive(Debug, PartialEq, Eq)]
pub struct Source<'a> {
    pub spirv: &'a [u8],
    pub build_options: &'a [u8],
    /// The specialization constants that were set, each as an id and eight bytes.
    pub constants: Vec<(u32, &'a [u8; 8])>,
}

/// Each reads as a sentence about a binary, or about a kernel in it.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it is neither a zebin nor an archive of them")]
    UnknownFormat,
    #[error("it is cut short or damaged: {0}")]
    Damaged(String),
    #[error(
        "it has no SPIR-V, as with -exclude_ir, and its machine code is for {}, while the card has the \
         IP version {card}",
        built_for.iter().map(Target::to_string).collect::<Vec<_>>().join(" and ")
    )]
    OtherCard { built_for: Vec<Target>, card: IpVersion },
    #[error("its machine code has {0}, which zemock does not support")]
    Unsupported(String),
    #[error(
        "its machine code needs the symbol {0}, and zemock links only modules that have SPIR-V"
    )]
    Unresolved(String),
}

impl From<object::Error> for Error {
    fn from(why: object::Error) -> Self {
        Self::Damaged(why.to_string())
    }
}
