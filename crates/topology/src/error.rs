//! Why a topology or a fault rule is refused, and suggestions for misspelt names.

use std::{io, path::PathBuf};

/// A topology that cannot be used. Its text is one line, complete for the user.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no preset or file is named {name:?}{hint}")]
    NotFound { name: String, hint: String },
    #[error("cannot read the topology {}: {reason}", path.display())]
    Unreadable { path: PathBuf, reason: io::Error },
    #[error("{file}:{line}: {problem}")]
    Invalid { file: String, line: usize, problem: String },
    #[error("in the fault rule {rule:?}: {problem}")]
    Rule { rule: String, problem: String },
}

/// The end of a sentence about a name that is none of `valid`: the nearest of them, and all if they are few.
pub(crate) fn hint<'a>(name: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    const FEW: usize = 12;
    let valid: Vec<_> = valid.into_iter().collect();
    // The comparison is quadratic, and no valid name is this long.
    let name = name.chars().take(64).collect::<String>().to_lowercase();
    let likeness = |other: &str| strsim::jaro_winkler(&name, &other.to_lowercase());
    let Some(nearest) = valid.iter().rev().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
    else {
        return String::new();
    };
    match (likeness(nearest) >= 0.75, valid.len() <= FEW) {
        (true, _) => format!("; did you mean {nearest:?}?"),
        (false, true) => format!("; choose from {}", valid.join(", ")),
        (false, false) => format!("; the nearest is {nearest:?}"),
    }
}
