//! `zemock run`.

use crate::{child, say, source::Source, variables};
use anyhow::{Context, Result, bail};
use std::process::{Command, ExitCode};
use std::{ffi::OsString, io};
use zemock_node::Attendance;

/// The statuses that `env` and `timeout` use for their own failures, apart from those that programs use.
const ZEMOCK_FAILED: u8 = 125;
const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    source: Source,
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
        // The library reads the variable by the same rule.
        if self.hardware
            || std::env::var_os("ZEMOCK_HARDWARE").is_some_and(|on| !on.is_empty() && on != "0")
        {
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
        let attendance = Attendance::new().context("cannot create the node's state")?;
        let mut command = Command::new(program);
        command
            .args(&self.command[1..])
            .envs(variables::for_node(&self.source)?)
            .envs([attendance.variable()]);

        let child = match child::spawn(command) {
            Ok(child) => child,
            Err(error) => {
                say(format_args!("cannot run {program:?}: {error}"));
                return Ok(if error.kind() == io::ErrorKind::NotFound {
                    NOT_FOUND
                } else {
                    CANNOT_EXECUTE
                }
                .into());
            }
        };
        let status = child.wait().with_context(|| format!("cannot wait for {program:?}"))?;
        if attendance.anyone_came() {
            // For the `zemock run` that started this one, if any.
            Attendance::sign();
        } else if status.code().is_some() {
            say(format_args!(
                "{program:?} never reached the virtual GPUs: no process initialised Level Zero through zemock. It may \
                 have chosen another backend (see ONEAPI_DEVICE_SELECTOR), be static or setuid, or have dropped LD_PRELOAD"
            ));
        }
        Ok(child::end_like(status))
    }
}
