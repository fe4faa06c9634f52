//! The `zemock` command.
//!
//! Most subcommands have a module of their name. The options that several share are in the modules
//! `*_option` and `run_options`. The command contains its libraries, and `library` puts them where a
//! program can preload them.

mod capture;
mod console;
mod doctor;
mod env;
mod environment;
mod hardware_option;
mod inject;
mod library;
mod ls;
mod manual;
mod node_option;
mod program;
mod report;
mod run;
mod run_node;
mod run_options;
mod shown_tree;
mod status;
mod sweep;
mod sycl_runtime;
mod sysfs;
mod topologies;
mod topology_option;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use console::{print, say};
use topology_option::TopologyOption;

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = zemock_os::startup::before_rust_runtime;

const SCHEMA: &str = include_str!("../../../topology.schema.json");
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
    Env(env::Env),
    /// Draw a node, and what the present ZE_* variables leave visible of it
    Ls {
        #[command(flatten)]
        topology: TopologyOption,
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
    /// Write the files that show a node in /sys and /dev to a folder, for bind mounts or HWLOC_FSROOT
    Sysfs(sysfs::Sysfs),
    /// Show the memory, load and processes of each tile of a running node
    Status(status::Status),
    /// Apply a fault to a running node
    Inject(inject::Inject),
    /// Print the findings in report files as text, SARIF or GitHub annotations
    Report(report::ShowReport),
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
    Arguments::parse().command.run().unwrap_or_else(|error| {
        say(error);
        ExitCode::FAILURE
    })
}

impl Command {
    fn run(self) -> Result<ExitCode> {
        match self {
            Self::Run(run) => return Ok(run.run()),
            Self::Sweep(sweep) => return sweep.run(),
            Self::Doctor(doctor) => return doctor.run(),
            Self::Status(status) => status.run()?,
            Self::Sysfs(sysfs) => sysfs.run()?,
            Self::Inject(inject) => inject.run()?,
            Self::Capture(capture) => capture.run()?,
            Self::Man { folder } => manual::write_pages(Arguments::command(), &folder)?,
            Self::Completions { shell } => print(manual::completions(Arguments::command(), shell))?,
            Self::Env(env) => env.run()?,
            Self::Report(report) => report.run()?,
            Self::Ls { topology, json } => print(ls::describe(&topology, json)?)?,
            Self::Topologies { schema: true, .. } => print(SCHEMA)?,
            Self::Topologies { name: Some(name), .. } => print(topologies::in_full(&name)?)?,
            Self::Topologies { name: None, .. } => print(topologies::list())?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
