//! Writes to standard output and error. Unlike `println!`, this survives a reader that has gone away.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Context, Result};

pub fn print(output: impl AsRef<[u8]>) -> Result<()> {
    print_if_read(output).map(drop)
}

/// Says whether anyone is still reading.
pub fn print_if_read(output: impl AsRef<[u8]>) -> Result<bool> {
    match io::stdout().write_all(output.as_ref()) {
        // A reader such as `head` has seen all it wants.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        result => result.map(|()| true).context("cannot write to standard output"),
    }
}

/// Tells the user, in one write so that parallel ranks do not mix their lines.
pub fn say(message: impl Display) {
    // With standard error gone there is nobody left to tell.
    let _ = io::stderr().write_all(format!("zemock: {message:#}\n").as_bytes());
}
