//! Reads TOML values so that every error carries its file, line and key.
//!
//! A derived deserializer would not do: keys have any letter case, a lone value stands for a list, and
//! what is valid depends on the model and on other values.

use std::{fmt::Display, ops::RangeInclusive, time::Duration};

use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

use crate::constraint::{Constraint, ConstraintLog, ValueType};
use crate::error::{Error, hint};
use crate::notation::size_text;

/// How many characters of the user's text an error repeats.
const MAX_SHOWN: usize = 80;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// The text of a topology, and what messages call it.
#[derive(Clone, Copy)]
pub(crate) struct Document<'a> {
    pub name: &'a str,
    pub text: &'a str,
    /// Records what each value is expected to be, when a schema is being made.
    pub log: Option<&'a ConstraintLog>,
}

impl<'a> Document<'a> {
    pub fn new(name: &'a str, text: &'a str) -> Self {
        Self { name, text, log: None }
    }

    /// Parses the text and hands its top-level table to `read`.
    pub fn parse<T>(self, read: impl FnOnce(Entry) -> Result<T>) -> Result<T> {
        let root = DeTable::parse(self.text).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            let line = self.text.lines().nth(self.line(offset) - 1).unwrap_or_default();
            self.error(offset, format!("{} in {}", error.message(), quoted(line.trim())))
        })?;
        let root = Spanned::new(root.span(), DeValue::Table(root.into_inner()));
        read(Entry { document: self, key: "the file", value: &root })
    }

    fn line(self, offset: usize) -> usize {
        1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
    }

    pub fn error(self, offset: usize, problem: String) -> Error {
        Error::Invalid { file: self.name.to_owned(), line: self.line(offset), problem }
    }
}

/// The user's text within a message: escaped, and cut if it would drown the rest.
fn quoted(text: &str) -> String {
    match text.char_indices().nth(MAX_SHOWN) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// A value and where it was written.
#[derive(Clone, Copy)]
pub(crate) struct Entry<'a> {
    document: Document<'a>,
    key: &'a str,
    value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Entry<'a> {
    /// An error that reads as the key followed by `problem`.
    pub fn error(self, problem: impl Display) -> Error {
        self.document.error(self.value.span().start, format!("{} {problem}", self.key))
    }

    /// An error that says what the value must be, and what it is.
    pub fn expected(self, what: impl Display) -> Error {
        let actual = match self.value.get_ref() {
            DeValue::String(text) => quoted(text),
            DeValue::Table(_) => "a table".to_owned(),
            DeValue::Array(_) => "a list".to_owned(),
            _ => {
                let written = self.document.text.get(self.value.span()).unwrap_or_default();
                written.chars().take(MAX_SHOWN).collect()
            }
        };
        self.error(format_args!("must be {what}, not {actual}"))
    }

    fn record(self, constraint: impl FnOnce() -> Constraint) {
        if let Some(log) = self.document.log {
            log.add(self.value, constraint());
        }
    }

    pub fn raw(self) -> &'a Spanned<DeValue<'a>> {
        self.value
    }

    /// The same value, which errors call `key`.
    pub fn named(self, key: &'a str) -> Self {
        Self { key, ..self }
    }

    /// Text without its quotes, or a number in its plainest form.
    pub fn bare(self) -> String {
        let whole = || self.scalar::<i64>().map(|number| number.to_string());
        let real = || self.scalar::<f64>().map(|number| number.to_string());
        self.as_text()
            .map(|text| text.trim().to_owned())
            .or_else(whole)
            .or_else(real)
            .unwrap_or_default()
    }

    fn scalar<T: Deserialize<'a>>(self) -> Option<T> {
        T::deserialize(ValueDeserializer::from(self.value.clone())).ok()
    }

    pub fn as_text(self) -> Option<&'a str> {
        self.value.get_ref().as_str()
    }

    pub fn text(self) -> Result<&'a str> {
        self.record(|| Constraint::Type(ValueType::Text));
        self.as_text().ok_or_else(|| self.expected("text in quotes"))
    }

    /// Text in a form of its own, which `parse` knows and `what` describes.
    pub fn text_as<T>(self, what: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<T> {
        self.record(|| Constraint::Type(ValueType::Described(what.into())));
        self.as_text().and_then(|text| parse(text.trim())).ok_or_else(|| self.expected(what))
    }

    pub fn integer<T: Deserialize<'a> + PartialOrd + Display + Copy + TryInto<u64>>(
        self,
        range: RangeInclusive<T>,
    ) -> Result<T> {
        let wide = |end: &T| (*end).try_into().unwrap_or_default();
        self.record(|| {
            Constraint::Type(ValueType::Integer(wide(range.start())..=wide(range.end())))
        });
        self.scalar().filter(|number| range.contains(number)).ok_or_else(|| {
            self.expected(format_args!("a whole number from {} to {}", range.start(), range.end()))
        })
    }

    pub fn real(self, range: RangeInclusive<f64>) -> Result<f64> {
        self.record(|| Constraint::Type(ValueType::Real(range.clone())));
        self.scalar().filter(|number| range.contains(number)).ok_or_else(|| {
            self.expected(format_args!("a number from {} to {}", range.start(), range.end()))
        })
    }

    pub fn boolean(self) -> Result<bool> {
        self.record(|| Constraint::Type(ValueType::Boolean));
        self.scalar().ok_or_else(|| self.expected("true or false"))
    }

    pub fn duration(self) -> Result<Duration> {
        const DAY: Duration = Duration::from_secs(24 * 60 * 60);
        self.text_as("a time such as \"5 ms\", of at most a day", |text| {
            humantime::parse_duration(&text.to_lowercase()).ok().filter(|&time| time <= DAY)
        })
    }

    /// A number of bytes, or text with a unit. GB means GiB, as on a card's data sheet.
    pub fn size(self, range: RangeInclusive<u64>) -> Result<u64> {
        self.record(|| Constraint::Type(ValueType::Size(range.clone())));
        let bytes = match self.as_text() {
            Some(text) => parse_size::Config::new()
                .with_binary()
                .parse_size(text.replace(char::is_whitespace, " ").trim())
                .ok(),
            None => self.scalar(),
        };
        let bytes = bytes
            .ok_or_else(|| self.expected("a size such as \"64 GiB\", or a number of bytes"))?;
        if range.contains(&bytes) {
            return Ok(bytes);
        }
        Err(self.expected(format_args!(
            "a size from {} to {}",
            size_text(*range.start()),
            size_text(*range.end())
        )))
    }

    /// One of `choices`, named in any letter case.
    pub fn choice<'n, T>(
        self,
        choices: impl IntoIterator<Item = (&'n str, T), IntoIter: Clone>,
    ) -> Result<T> {
        self.choice_after("", choices)
    }

    /// One of `choices`, with or without the `prefix` that all their names have.
    pub fn choice_after<'n, T>(
        self,
        prefix: &str,
        choices: impl IntoIterator<Item = (&'n str, T), IntoIter: Clone>,
    ) -> Result<T> {
        let choices = choices.into_iter();
        let short = |name: &'n str| name.strip_prefix(prefix).unwrap_or(name);
        let names = || choices.clone().map(|(name, _)| short(name));
        self.record(|| {
            Constraint::Type(ValueType::Choice(prefix.into(), names().map(String::from).collect()))
        });
        let Some(text) = self.as_text().map(str::trim) else {
            return Err(self.expected(format_args!(
                "a name in quotes ({})",
                names().collect::<Vec<_>>().join(", ")
            )));
        };
        let found = choices
            .clone()
            .find(|(name, _)| [name, short(name)].iter().any(|n| n.eq_ignore_ascii_case(text)));
        match found {
            Some((_, choice)) => Ok(choice),
            None => {
                Err(self.error(format_args!("cannot be {}{}", quoted(text), hint(text, names()))))
            }
        }
    }

    /// The items of a list. A lone value stands for a list of one.
    pub fn items(self) -> impl ExactSizeIterator<Item = Entry<'a>> {
        self.record(|| Constraint::List);
        let items = match self.value.get_ref() {
            DeValue::Array(items) => &items[..],
            _ => std::slice::from_ref(self.value),
        };
        items.iter().map(move |value| Entry { value, ..self })
    }

    /// The first item of a list, or the value itself if there is none.
    pub fn first(self) -> Entry<'a> {
        self.items().next().unwrap_or(self)
    }

    /// One value of a table whose keys are not checked yet.
    pub fn peek(self, key: &'a str) -> Option<Entry<'a>> {
        let mut entries = self.value.get_ref().as_table()?.iter();
        entries
            .find(|(spelling, _)| spelling.get_ref().eq_ignore_ascii_case(key))
            .map(|(_, value)| Entry { key, value, ..self })
    }

    /// A table that has no keys but `known`, in any letter case.
    pub fn table(self, known: &[&'static str]) -> Result<Table<'a>> {
        self.table_with(known, |_| None)
    }

    /// As [`Self::table`]; `misplaced` may say where an unknown key belongs.
    pub fn table_with(
        self,
        known: &[&'static str],
        misplaced: impl Fn(&str) -> Option<&'static str>,
    ) -> Result<Table<'a>> {
        self.record(|| Constraint::Keys(known.into()));
        let written = self.value.get_ref().as_table().ok_or_else(|| self.expected("a table"))?;
        let mut written: Vec<_> = written.iter().collect();
        written.sort_by_key(|(key, _)| key.span().start);
        let mut table =
            Table { whole: self, entries: Vec::with_capacity(written.len().min(known.len())) };
        for (spelling, value) in written {
            let (offset, spelling) = (spelling.span().start, spelling.get_ref());
            let Some(&key) = known.iter().find(|key| key.eq_ignore_ascii_case(spelling)) else {
                let advice = match misplaced(spelling) {
                    Some(place) => format!("; it belongs {place}"),
                    None => hint(spelling, known.iter().copied()),
                };
                return Err(self.document.error(
                    offset,
                    format!("{} has no key {}{advice}", self.key, quoted(spelling)),
                ));
            };
            if table.get(key).is_some() {
                return Err(self.document.error(offset, format!("{key} is given twice")));
            }
            table.entries.push(Entry { document: self.document, key, value });
        }
        Ok(table)
    }
}

/// A table whose keys are all known.
pub(crate) struct Table<'a> {
    whole: Entry<'a>,
    entries: Vec<Entry<'a>>,
}

impl<'a> Table<'a> {
    pub fn get(&self, key: &str) -> Option<Entry<'a>> {
        self.entries.iter().find(|entry| entry.key == key).copied()
    }

    pub fn require(&self, key: &'static str) -> Result<Entry<'a>> {
        self.whole.record(|| Constraint::RequiredKey(key));
        self.get(key).ok_or_else(|| self.error(format_args!("needs the key {key}")))
    }

    /// The value of `key` as `read` understands it, if the key is there.
    pub fn read<T>(
        &self,
        key: &str,
        read: impl FnOnce(Entry<'a>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    /// The value of `key`, or else the one that the model gives.
    pub fn read_or<T>(
        &self,
        key: &str,
        model: Option<T>,
        read: impl FnOnce(Entry<'a>) -> Result<T>,
    ) -> Result<T> {
        let missing =
            || self.error(format_args!("needs the key {key}, since the device names no model"));
        self.read(key, read)?.or(model).ok_or_else(missing)
    }

    pub fn error(&self, problem: impl Display) -> Error {
        self.whole.error(problem)
    }
}
