//! Derives the schema of topology files from the code that reads them, so the two cannot drift apart.
//!
//! The presets and one more sample are read with a log of constraints attached. So each key must occur
//! in one of those files; `cargo xtask refresh` says if one does not.

use std::collections::{BTreeMap, BTreeSet};

use toml::Spanned;
use toml::de::DeValue;

use crate::constraint::{Constraint, ConstraintLog, ValueType};
use crate::reader::{Document, Result};
use crate::{PRESETS, load};

/// Has the keys that no preset has, on a node so large that each range is at its widest.
const WIDEST: &str = include_str!("widest.toml");

/// A value, or a list of such values where `depth` allows.
#[derive(Debug, Default)]
pub struct Schema {
    /// None for a table.
    pub value_type: Option<ValueType>,
    /// How many levels of lists may be round the value.
    pub depth: usize,
    pub keys: BTreeMap<&'static str, Schema>,
    /// The keys that every such table needs.
    pub required: Option<BTreeSet<&'static str>>,
}

impl Schema {
    pub fn of_files(builtin_kernels: &[&str]) -> Result<Self> {
        let mut schema = Self::default();
        for text in PRESETS.iter().map(|preset| preset.text).chain([WIDEST]) {
            let log = ConstraintLog::default();
            Document { name: "a sample", text, log: Some(&log) }.parse(|root| {
                load::read_topology(root, builtin_kernels)?;
                schema.include(root.raw(), &log, 0);
                Ok(())
            })?;
        }
        Ok(schema)
    }

    /// Widens the schema to allow a value that is inside `depth` lists.
    fn include(&mut self, value: &Spanned<DeValue>, log: &ConstraintLog, depth: usize) {
        let mut needed = BTreeSet::new();
        for constraint in log.take(value) {
            match (constraint, &mut self.value_type) {
                (Constraint::Type(ValueType::Integer(new)), Some(ValueType::Integer(old))) => {
                    *old = *new.start().min(old.start())..=*new.end().max(old.end());
                }
                (Constraint::Type(value_type), known) => _ = known.get_or_insert(value_type),
                (Constraint::List, _) => self.depth = self.depth.max(depth + 1),
                (Constraint::Keys(keys), _) => {
                    for key in keys {
                        self.keys.entry(key).or_default();
                    }
                }
                (Constraint::RequiredKey(key), _) => _ = needed.insert(key),
            }
        }
        match value.get_ref() {
            DeValue::Array(items) => items.iter().for_each(|it| self.include(it, log, depth + 1)),
            DeValue::Table(table) => {
                self.required = Some(self.required.as_ref().unwrap_or(&needed) & &needed);
                for (key, value) in table {
                    if let Some(schema) = self.keys.get_mut(&**key.get_ref()) {
                        schema.include(value, log, 0);
                    }
                }
            }
            _ => {}
        }
    }
}
