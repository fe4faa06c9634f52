//! The presets: topology files under `topologies/` that are compiled in, and known by their names.

use crate::error::{Error, hint};
use crate::reader::Document;

/// What is used when nobody names a topology.
pub const DEFAULT_PRESET: &str = "max1550";

#[derive(Debug)]
pub struct Preset {
    pub name: &'static str,
    /// The TOML file, with its comments.
    pub text: &'static str,
    /// Whether it is one card, which a device may name as its `model`.
    pub is_model: bool,
}

macro_rules! preset {
    ($name:literal, model: $is_model:literal) => {
        Preset {
            name: $name,
            text: include_str!(concat!("../../../topologies/", $name, ".toml")),
            is_model: $is_model,
        }
    };
}

pub const PRESETS: &[Preset] = &[
    preset!("max1550", model: true),
    preset!("max1100", model: true),
    preset!("arc-a770", model: true),
    preset!("arc-b580", model: true),
    preset!("flex170", model: true),
    preset!("iris-xe", model: true),
    preset!("npu", model: true),
    preset!("aurora", model: false),
    preset!("laptop", model: false),
    preset!("all-features", model: false),
];

impl Preset {
    /// The preset of that name, in any letter case.
    pub fn named(name: &str) -> Result<&'static Self, Error> {
        let missing = || Error::NotFound {
            name: name.to_owned(),
            hint: hint(name, PRESETS.iter().map(|preset| preset.name)),
        };
        PRESETS.iter().find(|preset| preset.name.eq_ignore_ascii_case(name)).ok_or_else(missing)
    }

    /// The first line of the file.
    pub fn summary(&self) -> &'static str {
        self.text.lines().next().unwrap_or_default().trim_start_matches("# ")
    }

    pub(crate) fn document(&self) -> Document<'static> {
        Document::new(self.name, self.text)
    }
}
