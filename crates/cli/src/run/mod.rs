//! `zemock run`: starts a node, runs a program on it, and sums up what happened.

mod outputs;

use std::ffi::OsString;
use std::io;
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::{Context, Result};
use zemock_config::Variables;
use zemock_node::NodeFile;
use zemock_os::child::{self, Child};
use zemock_output::{OutputPaths, Tables};
use zemock_report::{ERROR_EXIT_STATUS, Record};
use zemock_topology::Topology;

use crate::console::say;
use crate::run_node::{RunEnd, RunNode};
use crate::run_options::RunOptions;
use crate::{doctor, program};
use outputs::Outputs;

/// Why a program never reached the node, when `doctor` knows no cause.
const GUESS: &str = "no process initialised Level Zero through zemock. It may have chosen another backend (see \
    ONEAPI_DEVICE_SELECTOR), have dropped LD_PRELOAD, or have opened a loader with dlmopen";
/// The statuses that `env` and `timeout` use for their own failures, apart from those that programs use.
const ZEMOCK_FAILED: u8 = 125;
const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;

const STATUSES: &str = "\
The exit status is the program's. If that is 0, it is 66 after an error or a fault rule that never fired. It is 125 if zemock \
itself failed, 126 if the program cannot be executed, and 127 if it was not found.

An option --name can also be given as the variable ZEMOCK_NAME, and --no-sysfs as ZEMOCK_SYSFS=0. ZEMOCK_LOG=1 prints \
each call. ZEMOCK_NATIVE=0 keeps kernels on the interpreter, and avx2 limits them to that set. The ZE_* variables of Intel's driver work as on a card.";

#[derive(clap::Args)]
#[command(after_long_help = STATUSES)]
pub struct Run {
    #[command(flatten)]
    options: RunOptions,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

impl Run {
    pub fn run(&self) -> ExitCode {
        self.try_run().unwrap_or_else(|error| {
            say(error);
            ZEMOCK_FAILED.into()
        })
    }

    fn try_run(&self) -> Result<ExitCode> {
        let program = &self.command[0];
        let mut command = Command::new(program);
        command.args(&self.command[1..]);
        doctor::misspellings().into_iter().for_each(say);

        let config = self.options.config()?;
        let is_for_hardware = self.options.is_for_hardware()?;
        self.options.pass_to(&mut command, &config)?;
        let mut run_node = match is_for_hardware {
            true => RunNode::start_for_hardware(&config, &mut command)?,
            false => RunNode::start(&config, &mut command)?,
        };
        let node = &run_node.node;

        // No output is truncated for a program that cannot run.
        let executable = program::find_executable(program);
        let mut inputs = Vec::new();
        inputs.extend(executable.as_deref().ok().map(|file| (file, "the program")));
        inputs.extend(run_node.topology_file.as_deref().map(|file| (file, "the topology")));
        let paths = OutputPaths::new(&config, &inputs)?;
        if let Err(error) = executable {
            return Ok(self.cannot_run(&error));
        }
        let outputs = Outputs::open(paths, node, Tables::of(&config), &mut command)?;
        zemock_config::save_variables(&mut command)?;
        let journal = node.journal().skip_existing()?;

        let child = match Child::spawn(command) {
            Ok(child) => child,
            Err(error) => return Ok(self.cannot_run(&error)),
        };
        let status = child.wait().with_context(|| format!("cannot wait for {program:?}"))?;

        let records = journal.read()?;
        // The tree goes here, since this process may end by a signal.
        let has_read_tree = run_node.tree.take().is_some_and(|tree| tree.was_read())
            || records.iter().any(|record| matches!(record, Record::TreeRead));
        let has_initialized = records.iter().any(|record| matches!(record, Record::Initialized));
        self.explain_missing_devices(has_initialized, has_read_tree, status, &node.topology);
        let own_id = run_node.inherited.map(|file| file.to_string());
        let has_errors = records
            .iter()
            .any(|record| matches!(record, Record::RunFailed(id) if Some(id) == own_id.as_ref()));
        tell_outer_run(has_initialized, has_read_tree, has_errors)?;

        let RunEnd { is_last, never_fired } = run_node.leave()?;
        never_fired.iter().for_each(say);
        let own_failure = match outputs.finish(is_last) {
            Ok(()) if is_for_hardware && !has_initialized => Some(ZEMOCK_FAILED),
            Ok(()) if has_errors || !never_fired.is_empty() => Some(ERROR_EXIT_STATUS),
            Ok(()) => None,
            Err(error) => {
                say(error);
                Some(ZEMOCK_FAILED)
            }
        };
        Ok(match own_failure {
            Some(code) if status.success() => code.into(),
            _ => child::exit_like(status),
        })
    }

    fn cannot_run(&self, error: &io::Error) -> ExitCode {
        say(format_args!("cannot run {:?}: {error}", self.command[0]));
        if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { CANNOT_EXECUTE }.into()
    }

    /// Tells the user if the program went without a GPU, and why.
    fn explain_missing_devices(
        &self,
        has_initialized: bool,
        has_read_tree: bool,
        status: ExitStatus,
        topology: &Topology,
    ) {
        let program = &self.command[0];
        if has_initialized {
            if !status.success()
                && !topology.is_hardware
                && let Some(cause) = doctor::selector_cause(topology)
            {
                say(cause);
            }
        } else if topology.is_hardware {
            say(format_args!("{program:?} never reached a real driver"));
        } else {
            let causes = doctor::causes(topology, program);
            let why = if causes.is_empty() { GUESS.into() } else { causes.join("; ") };
            // A crash may have come first, and a tool such as lspci needs only the tree.
            if status.code().is_some() && !has_read_tree || !causes.is_empty() {
                say(format_args!("{program:?} never reached the virtual GPUs: {why}"));
            }
        }
    }
}

/// Passes the results on to the `zemock run` that started this one, if any.
fn tell_outer_run(has_initialized: bool, has_read_tree: bool, has_errors: bool) -> io::Result<()> {
    let Some(inherited) = Variables::from_environment().run_node() else { return Ok(()) };
    let Some(outer) = NodeFile::open_inherited(inherited) else { return Ok(()) };
    if has_initialized {
        outer.append(&Record::Initialized)?;
    }
    if has_read_tree {
        outer.append(&Record::TreeRead)?;
    }
    if has_errors {
        outer.append(&Record::RunFailed(inherited.to_string()))?;
    }
    Ok(())
}
