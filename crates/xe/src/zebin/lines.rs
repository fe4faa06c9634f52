//! The source lines of a binary that was built with debug information.

use std::collections::HashMap;
use std::sync::Arc;

use gimli::{DebugLine, DebugLineOffset, LittleEndian};

/// A file and a line in it.
pub type SourceLine = (Arc<str>, u32);

/// By address. Each row holds until the next.
#[derive(Default)]
pub struct Lines(Vec<(u64, Option<SourceLine>)>);

impl Lines {
    /// From the section `.debug_line`, once it is relocated. Lines only help to explain a finding, so
    /// this keeps what it can read of a damaged one.
    pub(super) fn new(section: &[u8]) -> Self {
        let (mut lines, mut offset) = (Self::default(), 0);
        while let Ok(length) = lines.add_unit(section, offset) {
            offset += length;
        }
        // The end of one sequence may be the start of another.
        lines.0.sort_by_key(|(address, line)| (*address, line.is_some()));
        lines
    }

    /// Returns the bytes that it has.
    fn add_unit(&mut self, section: &[u8], offset: usize) -> gimli::Result<usize> {
        let program = DebugLine::new(section, LittleEndian).program(
            DebugLineOffset(offset),
            8,
            None,
            None,
        )?;
        let header = program.header();
        let length = header.unit_length() + usize::from(header.format().initial_length_size());
        let (mut rows, mut files) = (program.rows(), HashMap::new());
        while let Some((header, row)) = rows.next_row()? {
            let file = files.entry(row.file_index()).or_insert_with(|| {
                let text = |value| match value {
                    gimli::AttributeValue::String(text) => Some(text),
                    _ => None::<gimli::EndianSlice<LittleEndian>>,
                };
                let file = row.file(header)?;
                let folder = file.directory(header).and_then(text).map(|it| it.to_string_lossy());
                let path = std::path::Path::new(&*folder.unwrap_or_default())
                    .join(&*text(file.path_name())?.to_string_lossy());
                Some(Arc::<str>::from(path.to_string_lossy()))
            });
            let line = row.line().filter(|_| !row.end_sequence()).map(|it| it.get() as u32);
            self.0.push((row.address(), file.clone().zip(line)));
        }
        Ok(length)
    }

    pub fn at(&self, address: u32) -> Option<SourceLine> {
        let after = self.0.partition_point(|(start, _)| *start <= address.into());
        self.0[after.checked_sub(1)?].1.clone()
    }
}
