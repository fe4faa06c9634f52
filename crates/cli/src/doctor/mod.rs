//! `zemock doctor`: says why a program would see no virtual GPU. `zemock run` looks for the same
//! causes after a program has gone without one.

mod executable;
mod loader;
mod selector;
mod variables;

use std::ffi::{OsStr, OsString};
use std::process::ExitCode;

use anyhow::{Context, Result};
use zemock_config::Variable;
use zemock_topology::{Environment, Topology, View};

use crate::console::print;
use crate::topology_option::TopologyOption;
use crate::{environment, library, program};
pub use variables::misspellings;

#[derive(clap::Args)]
pub struct Doctor {
    #[command(flatten)]
    topology: TopologyOption,
    /// A program to look at. It is not run
    program: Option<OsString>,
}

impl Doctor {
    pub fn run(&self) -> Result<ExitCode> {
        let topology = self.topology.load()?;
        let find = |name| {
            program::find_file(name).with_context(|| format!("there is no program {name:?}"))
        };
        let file = self.program.as_deref().map(find).transpose()?;
        let view = view(&topology);

        let mut problems = hidden_devices(&topology, &view);
        let mut notes = if problems.is_empty() { view.notes.clone() } else { Vec::new() };
        problems.extend(variables::problems(&topology));
        notes.extend(misspellings());
        notes.extend(missing_compiler());
        if let Some(file) = &file {
            problems.extend(executable::problem(file));
            notes.extend(executable::own_loader(file));
        }
        // The loader is checked before our library takes its name in this process.
        match environment::get(loader::DRIVERS) {
            Some(_) => problems.extend(loader::problems()),
            None => notes.extend(loader::problems()),
        }
        problems.extend(library::install(&library::DRIVER).err().map(|why| format!("{why:#}")));

        let mut text = String::new();
        text.extend(problems.iter().map(|problem| format!("problem: {problem}\n")));
        text.extend(notes.iter().map(|note| format!("note: {note}\n")));
        if problems.is_empty() {
            let count: usize = view.drivers.iter().map(|driver| driver.devices.len()).sum();
            text += &format!("ok: nothing hides the node; visible devices: {count}\n");
        }
        print(text)?;
        Ok(if problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// What is known to have kept a program from the node.
pub fn causes(topology: &Topology, program: &OsStr) -> Vec<String> {
    let mut causes = hidden_devices(topology, &view(topology));
    if let Some(file) = program::find_file(program) {
        causes.extend(executable::problem(&file).or(executable::own_loader(&file)));
    }
    causes
}

/// For a program that did reach the node, and failed. The library has explained any affinity mask.
pub fn selector_cause(topology: &Topology) -> Option<String> {
    let view = view(topology);
    selector::problem(topology, &view).filter(|_| !view.drivers.is_empty())
}

/// Most programs need no compiler, so this is no problem.
fn missing_compiler() -> Option<String> {
    let why = zemock_clc::Toolchain::find(Variable::OPENCL_PATH.get().as_deref()).err()?;
    Some(format!("oneMKL's FFTs will fail: {why}"))
}

fn view(topology: &Topology) -> View {
    View::new(topology, &Environment::of_this_process())
}

/// Why the environment leaves no device visible, if it does.
fn hidden_devices(topology: &Topology, view: &View) -> Vec<String> {
    match view.drivers.is_empty() {
        true => view.notes.clone(),
        false => Vec::from_iter(selector::problem(topology, view)),
    }
}
