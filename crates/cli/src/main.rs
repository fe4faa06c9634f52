//! The `zemock` command.

mod capture;
mod child;
mod doctor;
mod hardware;
mod inject;
mod library;
mod ls;
mod manual;
mod node;
mod presets;
mod run;
mod source;
mod startup;
mod status;
mod sweep;
mod target;
mod variables;
mod watch;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser, Subcommand};
use source::Source;
use std::io::{self, Write};
use std::{fmt::Display, path::PathBuf, process::ExitCode};

const EXAMPLE: &str = "For example, `zemock run -t aurora --check -- ./app` runs a program on six two-tile cards, and reports its bugs.";

/// Virtual Intel GPUs for Level Zero and SYCL programs
#[derive(Parser)]
#[command(version, after_long_help = EXAMPLE)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a program and its children on a virtual node
    Run(run::Run),
    /// Print the variables that put a shell on a virtual node: eval "$(zemock env)"
    Env {
        #[command(flatten)]
        source: Source,
    },
    /// Draw a node, and what the present ZE_* variables leave visible of it
    Ls {
        #[command(flatten)]
        source: Source,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// List the presets, or print one in full to edit
    Topologies {
        /// The preset to print
        name: Option<String>,
        /// Print the JSON Schema of topology files
        #[arg(long, conflicts_with = "name")]
        schema: bool,
    },
    /// Show the memory, load and processes of each tile of a running node
    Status(status::Status),
    /// Apply a fault to a running node
    Inject(inject::Inject),
    /// Fail each call of a program in turn, and list the crashes and hangs
    Sweep(sweep::Sweep),
    /// Print this machine's real topology (cargo feature `hardware`)
    Capture(capture::Capture),
    /// Say why a program would see no virtual GPU
    Doctor(doctor::Doctor),
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
    /// Write the man pages, for the release archive
    #[command(hide = true)]
    Man { folder: PathBuf },
}

fn main() -> ExitCode {
    let printed = |output: Result<Vec<u8>>| print(&output?).map(|_| ExitCode::SUCCESS);
    let result = match Arguments::parse().command {
        Command::Run(run) => Ok(run.run()),
        Command::Status(status) => status.run().map(|()| ExitCode::SUCCESS),
        Command::Inject(inject) => inject.run().map(|()| ExitCode::SUCCESS),
        Command::Capture(capture) => capture.run().map(|()| ExitCode::SUCCESS),
        Command::Doctor(doctor) => doctor.run(),
        Command::Completions { shell } => {
            printed(Ok(manual::completions(Arguments::command(), shell)))
        }
        Command::Man { folder } => {
            manual::write_pages(Arguments::command(), &folder).map(|()| ExitCode::SUCCESS)
        }
        Command::Sweep(sweep) => sweep.run(),
        Command::Env { source } => printed(variables::for_shell(&source)),
        Command::Ls { source, json } => {
            printed(ls::describe(&source, json).map(String::into_bytes))
        }
        Command::Topologies { schema: true, .. } => {
            printed(Ok(include_bytes!("../../../topology.schema.json").into()))
        }
        Command::Topologies { name, .. } => printed(
            name.map_or(Ok(presets::list()), |name| presets::in_full(&name))
                .map(String::into_bytes),
        ),
    };
    result.unwrap_or_else(|error| {
        say(error);
        ExitCode::FAILURE
    })
}

/// Says whether anyone is still reading.
fn print(output: &[u8]) -> Result<bool> {
    match io::stdout().write_all(output) {
        // A reader such as `head` has seen all it wants.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        result => result.map(|()| true).context("cannot write to standard output"),
    }
}

/// Tells the user, in one write so that parallel ranks do not mix their lines.
fn say(message: impl Display) {
    // With standard error gone there is nobody left to tell.
    let _ = io::stderr().write_all(format!("zemock: {message:#}\n").as_bytes());
}
