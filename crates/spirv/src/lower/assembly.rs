//! Inline assembly. It is written for the cards' own instruction set, so it is refused, except for
//! the one hint that libraries put in their spin loops.

use super::Lowering;
use crate::error::{Result, unsupported};
use crate::words::Instruction;

impl Lowering<'_> {
    /// `OpAsmCallINTEL`.
    pub(super) fn inline_assembly(&self, call: Instruction) -> Result<()> {
        let text = self.module().definition(call.word(2)?)?.string(4)?;
        if is_pause(&text) { Ok(()) } else { unsupported("inline assembly") }
    }
}

/// Whether this only writes a constant to the pause counter, which is element 4 of the timestamp
/// register `V6`. A card then runs its other threads for so many cycles.
fn is_pause(text: &str) -> bool {
    let words: Vec<_> = text.split_whitespace().collect();
    let ["mov", "(M1_NM,", "1)", "V6(0,4)<1>", cycles] = words[..] else { return false };
    cycles.starts_with(|first: char| first.is_ascii_digit())
}
