//! `zemock doctor`, and the same causes after a run that went without a GPU.

mod loader;
mod program;
mod selector;
mod variables;

pub use variables::misspellings;

use std::ffi::{OsStr, OsString};
use std::process::ExitCode;

use anyhow::Result;
use zemock_topology::{Environment, Topology, View};

use crate::source::Source;

#[derive(clap::Args)]
pub struct Doctor {
    #[command(flatten)]
    source: Source,
    /// A program to look at. It is not run
    program: Option<OsString>,
}

impl Doctor {
    pub fn run(&self) -> Result<ExitCode> {
        let (topology, program) = (self.source.load()?, self.program.as_deref());
        let program = program.map(program::find).transpose()?;
        let view = view(&topology);
        let mut problems = of_settings(&topology, &view);
        let mut notes = if problems.is_empty() { view.notes.clone() } else { Vec::new() };
        problems.extend(variables::refusals(&topology));
        notes.extend(misspellings());
        problems.extend(program.as_deref().and_then(program::obstacle));
        notes.extend(program.as_deref().and_then(program::own_loader));
        // Before our library takes the loader's name in this process.
        let as_driver = crate::variables::inherited(loader::DRIVERS).is_some();
        if as_driver { &mut problems } else { &mut notes }.extend(loader::faults());
        problems.extend(crate::library::install().err().map(|why| format!("{why:#}")));

        let count: usize = view.drivers.iter().map(|driver| driver.devices.len()).sum();
        let verdict = problems
            .is_empty()
            .then(|| format!("ok: nothing hides the node; visible devices: {count}\n"));
        let lines = |kind, texts: &[String]| {
            texts.iter().map(|it| format!("{kind}: {it}\n")).collect::<String>()
        };
        let text =
            lines("problem", &problems) + &lines("note", &notes) + &verdict.unwrap_or_default();
        crate::print(text.as_bytes())?;
        Ok(if problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// What is known to have kept `program` from the node.
pub fn causes(topology: &Topology, program: &OsStr) -> Vec<String> {
    let file = program::find(program).ok();
    let of_file = file.and_then(|file| program::obstacle(&file).or(program::own_loader(&file)));
    of_settings(topology, &view(topology)).into_iter().chain(of_file).collect()
}

/// For a program that did reach the node, and failed. The library speaks of the mask itself.
pub fn selector_cause(topology: &Topology) -> Option<String> {
    let view = view(topology);
    selector::obstacle(topology, &view).filter(|_| !view.drivers.is_empty())
}

fn view(topology: &Topology) -> View {
    View::new(topology, &Environment::from(|name| std::env::var_os(name)))
}

fn of_settings(topology: &Topology, view: &View) -> Vec<String> {
    match view.drivers.is_empty() {
        true => view.notes.clone(),
        false => Vec::from_iter(selector::obstacle(topology, view)),
    }
}
