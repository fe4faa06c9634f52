//! Finds the text of a topology, in a preset or a file.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::reader::{Document, Result};
use crate::{Error, MAX_FILE_SIZE, PRESETS, Preset, Topology, size_text};

/// The name of the topology of a run on real cards. No file can have it.
const HARDWARE: &str = "real hardware/";

/// The text of a topology, not yet parsed, and the name of its preset or file.
#[derive(Clone, Debug)]
pub struct Description {
    pub name: String,
    pub text: String,
}

impl Description {
    /// Reads a preset or a file. A preset wins over a file of the same name, which `./name` still reaches.
    pub fn read(source: &OsStr) -> Result<Self> {
        let (name, path) = (source.to_string_lossy(), Path::new(source));
        match Preset::named(&name) {
            Ok(preset) => Ok(Self { name: preset.name.into(), text: preset.text.into() }),
            Err(unknown) if !name.contains(['/', '.']) && !path.exists() => Err(unknown),
            Err(_) => Ok(Self { text: read_file(path)?, name: name.into() }),
        }
    }

    /// For a run on real cards, whose node holds only a journal and rules for calls.
    pub fn of_hardware() -> Self {
        Self { name: HARDWARE.into(), text: PRESETS[0].text.into() }
    }

    pub fn is_hardware(&self) -> bool {
        self.name == HARDWARE
    }

    /// `builtin_kernels` are the names that a `[[kernel]]` rule may run.
    pub fn parse(&self, builtin_kernels: impl Iterator<Item = String>) -> Result<Topology> {
        let names: Vec<_> = builtin_kernels.collect();
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        let topology = Topology::parse(&self.name, &self.text, &names)?;
        Ok(Topology { is_hardware: self.is_hardware(), ..topology })
    }
}

fn read_file(path: &Path) -> Result<String> {
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_FILE_SIZE + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > MAX_FILE_SIZE {
            return Err(io::Error::other(format!(
                "it is longer than the limit of {}",
                size_text(MAX_FILE_SIZE)
            )));
        }
        Ok(bytes)
    };
    let bytes = read().map_err(|reason| Error::Unreadable { path: path.to_owned(), reason })?;
    String::from_utf8(bytes).map_err(|error| {
        let (name, text) = (path.to_string_lossy(), String::from_utf8_lossy(error.as_bytes()));
        let document = Document::new(&name, &text);
        document.error(
            error.utf8_error().valid_up_to(),
            "the text is not UTF-8, which TOML requires".to_owned(),
        )
    })
}
