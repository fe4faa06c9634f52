//! `zemock run`.

use crate::node::NodeOptions;
use crate::variables::is_on;
use crate::watch::Watch;
use crate::{child, say};
use anyhow::{Context, Result, bail};
use std::process::{Command, ExitCode, ExitStatus};
use std::{ffi::OsString, io};
use zemock_node::{Journal, NodeFile};
use zemock_report::{NOT_CLEAN, Record, idle_rules};

/// The statuses that `env` and `timeout` use for their own failures, apart from those that programs use.
const ZEMOCK_FAILED: u8 = 125;
const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    node: NodeOptions,
    #[command(flatten)]
    watch: Watch,
    /// Ask for the machine's real driver, which this version refuses
    #[arg(long)]
    hardware: bool,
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
        if self.hardware || is_on("ZEMOCK_HARDWARE") {
            let why = if cfg!(feature = "hardware") {
                "this version cannot forward calls to one"
            } else {
                "this zemock was built without the cargo feature \"hardware\""
            };
            bail!(
                "--hardware or ZEMOCK_HARDWARE asks for a real driver, and {why}; nothing was run"
            );
        }
        let program = &self.command[0];
        let mut command = Command::new(program);
        let live = self.node.start(command.args(&self.command[1..]))?;
        let outputs = self.watch.start(&mut command, live)?;
        let own_part = live.journal().hereafter()?;

        let child = match child::spawn(command) {
            Ok(child) => child,
            Err(error) => {
                say(format_args!("cannot run {program:?}: {error}"));
                let is_missing = error.kind() == io::ErrorKind::NotFound;
                return Ok(if is_missing { NOT_FOUND } else { CANNOT_EXECUTE }.into());
            }
        };
        let status = child.wait().with_context(|| format!("cannot wait for {program:?}"))?;
        self.check_attendance(own_part, status)?;
        // Another rank's program may still set a rule off.
        let is_last = live.command_ends();
        let idle = if is_last { idle_rules(&live.journal().read()?) } else { Vec::new() };
        idle.iter().for_each(say);
        let own_failure = match outputs.finish(live, is_last) {
            Ok(has_errors) => (has_errors || !idle.is_empty()).then_some(NOT_CLEAN),
            Err(error) => {
                say(error);
                Some(ZEMOCK_FAILED)
            }
        };
        Ok(own_failure
            .filter(|_| status.success())
            .map_or_else(|| child::end_like(status), ExitCode::from))
    }

    fn check_attendance(&self, journal: Journal, status: ExitStatus) -> Result<()> {
        if journal.read()?.iter().any(|record| matches!(record, Record::Arrived)) {
            // For the `zemock run` that started this one, if any.
            let outer =
                NodeFile::inherited().and_then(|file| Journal::of(Box::leak(Box::new(file))).ok());
            outer.map_or(Ok(()), |outer| outer.append(&Record::Arrived))?;
        } else if status.code().is_some() {
            say(format_args!(
                "{:?} never reached the virtual GPUs: no process initialised Level Zero through zemock. It may \
                 have chosen another backend (see ONEAPI_DEVICE_SELECTOR), be static or setuid, or have dropped LD_PRELOAD",
                self.command[0]
            ));
        }
        Ok(())
    }
}
