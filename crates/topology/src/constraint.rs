//! What the reader demands of each value in a file. `schema` has these recorded, and builds on them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use toml::Spanned;
use toml::de::DeValue;

#[derive(Clone, Debug)]
pub enum ValueType {
    Boolean,
    Integer(RangeInclusive<u64>),
    Real(RangeInclusive<f64>),
    /// Bytes, or text with a unit.
    Size(RangeInclusive<u64>),
    Text,
    /// Text in a notation of its own, which the string describes.
    Described(String),
    /// A prefix, and the names that may be written with or without it.
    Choice(String, Vec<String>),
}

pub(crate) enum Constraint {
    Type(ValueType),
    /// It may be a list.
    List,
    /// It is a table that may have these keys.
    Keys(Vec<&'static str>),
    RequiredKey(&'static str),
}

/// The constraints on each value of one parsed file, by the value's address.
#[derive(Default)]
pub(crate) struct ConstraintLog(RefCell<BTreeMap<usize, Vec<Constraint>>>);

impl ConstraintLog {
    pub fn add(&self, value: &Spanned<DeValue>, constraint: Constraint) {
        self.0.borrow_mut().entry(std::ptr::from_ref(value).addr()).or_default().push(constraint);
    }

    pub fn take(&self, value: &Spanned<DeValue>) -> Vec<Constraint> {
        self.0.borrow_mut().remove(&std::ptr::from_ref(value).addr()).unwrap_or_default()
    }
}
