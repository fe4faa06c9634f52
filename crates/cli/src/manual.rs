//! Shell completions and man pages, from the command line's own description.

use std::path::Path;

use anyhow::{Context, Result};
use clap::Command;

pub fn completions(whole: Command, shell: clap_complete::Shell) -> Vec<u8> {
    let shown = whole.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut public = Command::new("zemock").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut public, "zemock", &mut script);
    script
}

pub fn write_pages(command: Command, folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(command, folder))
        .with_context(|| format!("cannot write in {folder:?}"))
}
