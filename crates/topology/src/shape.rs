//! What a topology file may hold, learnt by watching the reader, so that a schema cannot drift from it.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use toml::Spanned;
use toml::de::DeValue;

use crate::reader::{Result, Source};
use crate::{PRESETS, load};

/// Has the keys that no preset has, on a node so large that each range is at its widest.
const WIDEST: &str = include_str!("widest.toml");

#[derive(Clone, Debug)]
pub enum Form {
    Boolean,
    Integer(RangeInclusive<u64>),
    Real(RangeInclusive<f64>),
    /// Bytes, or text with a unit.
    Size(RangeInclusive<u64>),
    Text,
    Described(String),
    /// Names, which may have the prefix.
    Choice(String, Vec<String>),
}

/// A value, or a list of such values where `depth` allows.
#[derive(Debug, Default)]
pub struct Shape {
    /// None for a table.
    pub form: Option<Form>,
    pub depth: usize,
    pub keys: BTreeMap<&'static str, Shape>,
    /// The keys that every such table needs.
    pub required: Option<BTreeSet<&'static str>>,
}

pub(crate) enum Note {
    Is(Form),
    List,
    Keys(Vec<&'static str>),
    Needs(&'static str),
}

/// The notes on each value of one file, by its address.
#[derive(Default)]
pub(crate) struct Survey(RefCell<BTreeMap<usize, Vec<Note>>>);

impl Survey {
    pub fn add(&self, value: &Spanned<DeValue>, note: Note) {
        self.0.borrow_mut().entry(std::ptr::from_ref(value).addr()).or_default().push(note);
    }
}

impl Shape {
    pub fn of_files(builtin_kernels: &[&str]) -> Result<Self> {
        let mut shape = Self::default();
        for text in PRESETS.iter().map(|preset| preset.text).chain([WIDEST]) {
            let survey = Survey::default();
            Source { name: "a sample", text, survey: Some(&survey) }.parse(|root| {
                load::read_topology(root, builtin_kernels)?;
                shape.learn(root.raw(), &survey, 0);
                Ok(())
            })?;
        }
        Ok(shape)
    }

    fn learn(&mut self, value: &Spanned<DeValue>, survey: &Survey, depth: usize) {
        let notes = survey.0.borrow_mut().remove(&std::ptr::from_ref(value).addr());
        let mut needed = BTreeSet::new();
        for note in notes.into_iter().flatten() {
            match (note, &mut self.form) {
                (Note::Is(Form::Integer(new)), Some(Form::Integer(old))) => {
                    *old = *new.start().min(old.start())..=*new.end().max(old.end());
                }
                (Note::Is(form), known) => _ = known.get_or_insert(form),
                (Note::List, _) => self.depth = self.depth.max(depth + 1),
                (Note::Keys(keys), _) => {
                    keys.into_iter().for_each(|key| _ = self.keys.entry(key).or_default());
                }
                (Note::Needs(key), _) => _ = needed.insert(key),
            }
        }
        match value.get_ref() {
            DeValue::Array(items) => items.iter().for_each(|it| self.learn(it, survey, depth + 1)),
            DeValue::Table(table) => {
                self.required = Some(self.required.as_ref().unwrap_or(&needed) & &needed);
                for (key, value) in table {
                    let shape = self.keys.get_mut(&**key.get_ref());
                    shape.into_iter().for_each(|shape| shape.learn(value, survey, 0));
                }
            }
            _ => {}
        }
    }
}
