//! Refuses an output path that can only be a slip. In `zemock run --report ./app ./input`, the
//! report's name is missing, and the program would be overwritten.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use zemock_os::FileId;

/// `inputs` are files that the run needs, each with what a message calls it.
pub fn check(path: &Path, inputs: &[(&Path, &str)]) -> io::Result<()> {
    let Some(metadata) = fs::metadata(path).ok().filter(fs::Metadata::is_file) else {
        return Ok(());
    };
    let is_this = |input| FileId::at(input) == Some(FileId::of(&metadata));
    if let Some((_, what)) = inputs.iter().find(|(input, _)| is_this(*input)) {
        return Err(io::Error::other(format!("it is {what}")));
    }
    let mut start = Vec::new();
    let _unreadable = File::open(path).and_then(|file| file.take(64).read_to_end(&mut start));
    let has_magic = start.starts_with(b"\x7fELF") || start.starts_with(b"#!");
    // A script needs no `#!`. But on some file systems, every file has its execute bits.
    let may_be_script =
        metadata.mode() & 0o111 != 0 && metadata.len() > 0 && !starts_as_json(&start);
    if has_magic || may_be_script {
        return Err(io::Error::other("it is an executable; was the output's name left out?"));
    }
    Ok(())
}

/// Whether this is the start of an object or of an array of objects, as no shell script is.
fn starts_as_json(start: &[u8]) -> bool {
    let marks: Vec<_> = start.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
    matches!(marks[..], [b'{', b'"' | b'}', ..] | [b'[', b'{', b'"', ..] | [b'[', b']'] | [b'['])
}
