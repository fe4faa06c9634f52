//! `zemock run`.

use crate::hardware::Hardware;
use crate::node::NodeOptions;
use crate::watch::Watch;
use crate::{child, doctor, say};
use anyhow::{Context, Result, bail};
use std::process::{Command, ExitCode, ExitStatus};
use std::{ffi::OsString, io};
use zemock_node::{Choice, NodeFile, Variable};
use zemock_report::{NOT_CLEAN, Record};
use zemock_topology::Topology;

const GUESS: &str = "no process initialised Level Zero through zemock. It may have chosen another backend (see \
    ONEAPI_DEVICE_SELECTOR), have dropped LD_PRELOAD, or have opened a loader with dlmopen";
/// The statuses that `env` and `timeout` use for their own failures, apart from those that programs use.
const ZEMOCK_FAILED: u8 = 125;
const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;

const STATUSES: &str = "\
The exit status is the program's. If that is 0, it is 66 after an error or a fault rule that never fired. It is 125 if zemock \
itself failed, 126 if the program cannot be executed, and 127 if it was not found.

An option --name can also be given as the variable ZEMOCK_NAME. ZEMOCK_LOG=1 prints each call, and ZEMOCK_NATIVE=0 keeps \
kernels on the interpreter. The ZE_* variables of Intel's driver work as on a card.";

#[derive(clap::Args)]
#[command(after_long_help = STATUSES)]
pub struct Run {
    #[command(flatten)]
    node: NodeOptions,
    #[command(flatten)]
    watch: Watch,
    #[command(flatten)]
    hardware: Hardware,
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
        doctor::misspellings().into_iter().for_each(say);
        let is_real = self.choose_hardware(command.args(&self.command[1..]))?;
        let start = if is_real { NodeOptions::start_real } else { NodeOptions::start };
        let stay = start(&self.node, &mut command)?;
        let node = &stay.node.clone();
        let found = child::find(program);
        let plan = self.watch.plan(&mut command, node, found.as_deref().ok())?;
        if let Err(error) = found {
            return Ok(self.cannot_run(&error));
        }
        let outputs = plan.start(&mut command, node)?;
        zemock_node::pass_variables(&mut command)?;
        let own_part = node.journal().hereafter()?;

        let child = match child::spawn(command) {
            Ok(child) => child,
            Err(error) => return Ok(self.cannot_run(&error)),
        };
        let status = child.wait().with_context(|| format!("cannot wait for {program:?}"))?;
        let records = own_part.read()?;
        let has_arrived = self.check_attendance(&records, status, &node.topology)?;
        let own_way = stay.descriptor.map(|way| way.to_string());
        let has_errors = records
            .iter()
            .any(|it| matches!(it, Record::Erred(by) if Some(by) == own_way.as_ref()));
        tell_outer_run(has_arrived, has_errors)?;
        let (is_last, idle) = stay.end()?;
        idle.iter().for_each(say);
        let own_failure = match outputs.finish(node, is_last) {
            Ok(()) if is_real && !has_arrived => Some(ZEMOCK_FAILED),
            Ok(()) => (has_errors || !idle.is_empty()).then_some(NOT_CLEAN),
            Err(error) => {
                say(error);
                Some(ZEMOCK_FAILED)
            }
        };
        Ok(own_failure
            .filter(|_| status.success())
            .map_or_else(|| child::end_like(status), ExitCode::from))
    }

    fn cannot_run(&self, error: &io::Error) -> ExitCode {
        say(format_args!("cannot run {:?}: {error}", self.command[0]));
        if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { CANNOT_EXECUTE }.into()
    }

    /// Says whether the run is for real cards.
    fn choose_hardware(&self, command: &mut Command) -> Result<bool> {
        let choice = self.hardware.choice()?;
        if choice == Choice::Off {
            return Ok(false);
        }
        let virtual_only = self.node.virtual_only().or(self.watch.virtual_only());
        if let Some(option) = virtual_only {
            bail!("{option} cannot work on real hardware; nothing was run");
        }
        command.env(Variable::HARDWARE, choice.other().unwrap_or("1".into()));
        Ok(true)
    }

    /// Says whether any process reached its devices, and tells the user why not.
    fn check_attendance(
        &self,
        records: &[Record],
        status: ExitStatus,
        topology: &Topology,
    ) -> Result<bool> {
        let has_arrived = records.iter().any(|record| matches!(record, Record::Arrived));
        let program = &self.command[0];
        if has_arrived {
            if !status.success() && !topology.is_hardware {
                doctor::selector_cause(topology).into_iter().for_each(say);
            }
        } else if topology.is_hardware {
            say(format_args!("{program:?} never reached a real driver"));
        } else {
            let causes = doctor::causes(topology, program);
            let why = if causes.is_empty() { GUESS.into() } else { causes.join("; ") };
            // A crash may have come first.
            if status.code().is_some() || !causes.is_empty() {
                say(format_args!("{program:?} never reached the virtual GPUs: {why}"));
            }
        }
        Ok(has_arrived)
    }
}

/// For the `zemock run` that started this one, if any.
fn tell_outer_run(has_arrived: bool, has_errors: bool) -> io::Result<()> {
    let Some((outer, way)) = NodeFile::inherited() else { return Ok(()) };
    let news = [
        has_arrived.then_some(Record::Arrived),
        has_errors.then(|| Record::Erred(way.to_string())),
    ];
    news.iter().flatten().try_for_each(|record| outer.append(record))
}
