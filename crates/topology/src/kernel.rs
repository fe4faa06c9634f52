//! `[[kernel]]` rules, which run a builtin in place of an application's kernel.

use std::time::Duration;

use crate::reader::{Entry, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KernelRule {
    /// The key `match`: a pattern for [`crate::glob_matches`].
    pub pattern: String,
    /// The name of a builtin, spelled as the caller of [`crate::Topology::parse`] spells it.
    pub run: String,
    /// Present exactly when `run` is `sleep`.
    pub duration: Option<Duration>,
}

impl KernelRule {
    pub(crate) fn read(entry: Entry, builtins: &[&str]) -> Result<Self> {
        let table = entry.table(&["match", "run", "duration"])?;
        let pattern = table.require("match")?;
        if !(1..=4096).contains(&pattern.text()?.len()) {
            return Err(pattern.expected("a pattern of 1 to 4096 bytes, such as \"*gemm*\""));
        }
        let run = table.require("run")?.choice(builtins.iter().map(|&name| (name, name)))?;
        let duration = match (run, table.get("duration")) {
            ("sleep", _) => Some(table.require("duration")?.duration()?),
            (_, Some(entry)) => return Err(entry.error("applies only to run = \"sleep\"")),
            (_, None) => None,
        };
        Ok(Self { pattern: pattern.text()?.to_owned(), run: run.to_owned(), duration })
    }
}
