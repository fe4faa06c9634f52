//! The text form of widths and alignments, which every kind of instruction has.

use super::lexer::{Result, Tokens};
use crate::align::Align;
use crate::ops::Width;

pub const WIDTHS: [Width; 4] = [Width::W8, Width::W16, Width::W32, Width::W64];

pub fn width(tokens: &mut Tokens) -> Result<Width> {
    tokens.take("a type", |word| WIDTHS.into_iter().find(|width| width.to_string() == word))
}

pub fn align(tokens: &mut Tokens) -> Result<Align> {
    match tokens.argument::<u64>()? {
        bytes if bytes.is_power_of_two() => Ok(Align::of_bytes(bytes)),
        bytes => tokens.error(format!("the alignment {bytes} is not a power of two")),
    }
}
