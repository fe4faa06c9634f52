//! `zemock run`.

use crate::source::{self, Source};
use crate::target::{self, Target};
use crate::variables::{self, inherited};
use crate::{child, say};
use anyhow::{Context, Result, bail};
use std::process::{Command, ExitCode, ExitStatus};
use std::{ffi::OsString, io};
use zemock_node::{INHERITED, Journal, Live, MAX_PROCESSES, Name, NodeFile};
use zemock_report::{Record, idle_rules};
use zemock_topology::FaultRule;

/// The program succeeded, and zemock has something against the run.
const NOT_CLEAN: u8 = 66;
/// The statuses that `env` and `timeout` use for their own failures, apart from those that programs use.
const ZEMOCK_FAILED: u8 = 125;
const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;

const FAULT: &str = "ZEMOCK_FAULT";

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    target: Target,
    /// A fault rule, as in call=zeMemAllocDevice,nth=3,result=OUT_OF_DEVICE_MEMORY; may be repeated
    #[arg(long, value_name = "RULE")]
    fault: Vec<String>,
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
        if self.hardware || inherited("ZEMOCK_HARDWARE").is_some_and(|on| on != "0") {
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
        let live = self.start_node(command.args(&self.command[1..]))?;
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
        let idle =
            if live.command_ends() { idle_rules(&live.journal().read()?) } else { Vec::new() };
        idle.iter().for_each(say);
        Ok(if status.success() && !idle.is_empty() {
            NOT_CLEAN.into()
        } else {
            child::end_like(status)
        })
    }

    /// Starts or joins the node, and gives `command` the variables that lead to it.
    fn start_node(&self, command: &mut Command) -> Result<&'static Live> {
        let name = self.target.name()?;
        let has_the_name = |node: &NodeFile| Some(&node.name) == name.as_ref();
        let may_adopt = name.is_some() && self.source.given().is_none();
        let running = may_adopt.then(zemock_node::running).into_iter().flatten().find(has_the_name);
        let (source, description, topology) = match running {
            Some(node) => {
                let description = node.description()?;
                (description.name.clone().into(), description.clone(), source::parse(&description)?)
            }
            None => self.source.for_children()?,
        };
        let topology = &*Box::leak(Box::new(topology));
        let faults = Some(self.fault.join(";")).filter(|rules| !rules.is_empty());
        let faults = faults.or_else(|| Some(inherited(FAULT)?.to_string_lossy().into_owned()));
        let rules = FaultRule::parse_all(faults.as_deref().unwrap_or_default(), topology)?;
        command.envs(variables::for_node(source)?).envs(faults.map(|faults| (FAULT, faults)));

        let live = match &name {
            Some(name) => Live::named(name, &description, topology)?,
            None => Live::create(Name::of_this("run"), &description, topology, MAX_PROCESSES)?,
        };
        live.command_starts()?;
        for rule in topology.faults.iter().chain(&rules) {
            match rule.trigger {
                Some(_) => live.journal().append(&Record::Armed(rule.text.clone()))?,
                None => live.apply_once(rule)?,
            }
        }
        command.envs(name.map(|name| (target::VARIABLE, name.to_string())));
        command.env(INHERITED, live.file.path_for_children());
        Ok(live)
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
