//! The only way that the library speaks.

use std::fmt::Display;
use std::io::Write;

pub fn say(text: impl Display) {
    say_all([text]);
}

/// One write, so that lines from threads and ranks stay whole. A closed stderr is no error.
pub fn say_all(lines: impl IntoIterator<Item: Display>) {
    let text: String = lines.into_iter().map(|line| format!("zemock: {line}\n")).collect();
    let _ = std::io::stderr().write_all(text.as_bytes());
}
