//! The only way that the library speaks.

use std::fmt::Display;
use std::io::Write;

/// One write, so that lines from threads and ranks stay whole. A closed stderr is no error.
pub fn say(text: impl Display) {
    let _ = std::io::stderr().write_all(format!("zemock: {text}\n").as_bytes());
}
