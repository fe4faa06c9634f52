//! `zemock sweep`: tests a program's error handling.
//!
//! A first run lists the places from which the program calls the API. Then the program runs once
//! more for each place, with a fault rule that fails that call, and crashes and hangs are reported.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::{IsTerminal, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use zemock_config::{Choice, Config, Variable};
use zemock_os::child::{ProcessGroup, fatal_signal};
use zemock_os::startup;
use zemock_report::{CallSite, ERROR_EXIT_STATUS, Record};
use zemock_topology::glob_matches;

use crate::console::{print, say};
use crate::run_node::RunNode;
use crate::run_options::RunOptions;
use crate::topology_option::TopologyOption;

/// The specification lets any call return these errors. Each goes to the calls that meet it on a card.
const FAILURES: &[(&str, &[&str])] = &[
    ("UNINITIALIZED", &["zeInit", "zeInitDrivers", "zesInit"]),
    ("MODULE_BUILD_FAILURE", &["zeModuleCreate"]),
    ("MODULE_LINK_FAILURE", &["zeModuleDynamicLink"]),
    (
        "OUT_OF_HOST_MEMORY",
        &["zeMemAllocHost", "zeContextCreate*", "zeVirtualMemReserve", "ze*GetIpcHandle*"],
    ),
    (
        "OUT_OF_DEVICE_MEMORY",
        &[
            "zeMemAlloc*",
            "ze*Create*",
            "ze*OpenIpcHandle",
            "zeContextMake*Resident",
            "zeVirtualMemMap",
            "zeCommandList*Append*",
        ],
    ),
    (
        "DEVICE_LOST",
        &["zeCommandQueueExecuteCommandLists", "ze*Synchronize", "ze*QueryStatus", "ze*GetStatus"],
    ),
];

#[derive(clap::Args)]
pub struct Sweep {
    #[command(flatten)]
    topology: TopologyOption,
    /// When a run counts as hung [default: ten times the run without faults, and at least 5]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    timeout: Option<u32>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

/// One call to fail, and the error that it is to give.
struct Trial {
    site: CallSite,
    result: &'static str,
}

enum Outcome {
    /// The program ended by itself, with whatever status.
    Survived,
    /// The rule never fired, since the program did not make the same calls again.
    NotReached,
    Crashed {
        signal: i32,
    },
    Hung,
}

impl Sweep {
    pub fn run(&self) -> Result<ExitCode> {
        let hardware = Variable::HARDWARE;
        ensure!(
            hardware.choice() == Choice::Off,
            "a sweep needs virtual cards, and {hardware} is set"
        );
        // A bad variable would end each trial at once, which must not pass for a program that copes.
        let config = RunOptions::from(self.topology.clone()).config()?;
        let start = Instant::now();
        let trials = self.list_trials(&config)?;
        let timeout = match self.timeout {
            Some(seconds) => Duration::from_secs(seconds.into()),
            None => (10 * start.elapsed()).max(Duration::from_secs(5)),
        };

        let (count, mut failed, mut missed) = (trials.len(), 0, 0);
        for (index, trial) in trials.iter().enumerate() {
            let rule = trial.rule();
            show_progress(&format!("{} of {count}: {rule}", index + 1));
            let arguments = self.run_arguments(&rule);
            let failure = match run_trial(&arguments, timeout)? {
                Outcome::Survived => continue,
                Outcome::NotReached => {
                    missed += 1;
                    continue;
                }
                Outcome::Crashed { signal } => format!("crashed with signal {signal}"),
                Outcome::Hung => format!("hung for {} s", timeout.as_secs()),
            };
            failed += 1;
            show_progress("");
            trial.print_failure(&failure, &arguments)?;
        }
        show_progress("");
        print(format!(
            "call sites: {count}, crashed or hung: {failed}, not reached again: {missed}\n"
        ))?;
        Ok(if failed == 0 { ExitCode::SUCCESS } else { ERROR_EXIT_STATUS.into() })
    }

    /// Runs the program without faults, to learn which of its calls can fail.
    fn list_trials(&self, config: &Config) -> Result<Vec<Trial>> {
        let program = &self.command[0];
        let mut command = Command::new(program);
        command.args(&self.command[1..]).env(Variable::INTERNAL_CALL_SITES, "1");
        let run = RunNode::start(config, &mut command)?;
        zemock_config::save_variables(isolate(&mut command))?;
        let status = command.status().with_context(|| format!("cannot run {program:?}"))?;
        ensure!(
            status.success(),
            "{program:?} fails even without faults ({status}); see why with zemock run"
        );

        // A rule holds for every process, so two that make the same call need one trial.
        let (mut trials, mut seen) = (Vec::new(), HashSet::new());
        for record in run.node.journal().read()? {
            if let Record::CallSite(site) = record
                && let Some(result) = failure_of(&site.function)
                && seen.insert((site.function.clone(), site.nth))
            {
                trials.push(Trial { site, result });
            }
        }
        ensure!(!trials.is_empty(), "{program:?} made no Level Zero call through zemock");
        Ok(trials)
    }

    /// The arguments with which `zemock` runs the program under one rule.
    fn run_arguments(&self, rule: &str) -> Vec<OsString> {
        let mut arguments = vec![OsString::from("run")];
        if let Some(topology) = self.topology.given() {
            arguments.extend(["-t".into(), topology]);
        }
        arguments.extend(["--fault", rule, "--"].map(OsString::from));
        arguments.extend(self.command.iter().cloned());
        arguments
    }
}

impl Trial {
    fn rule(&self) -> String {
        format!("call={},nth={},result={}", self.site.function, self.site.nth, self.result)
    }

    /// Says what happened and where, and gives the command that repeats it.
    fn print_failure(&self, failure: &str, arguments: &[OsString]) -> Result<()> {
        let Self { site, result } = self;
        let stack: String = site.stack.iter().map(|frame| format!("  from {frame}\n")).collect();
        print(format!("{failure} after {} gave {result}\n{stack}  zemock ", site.function))?;
        print(shlex::bytes::try_join(arguments.iter().map(|word| word.as_bytes()))?)?;
        print("\n")
    }
}

fn failure_of(function: &str) -> Option<&'static str> {
    let matches = |patterns: &[&str]| patterns.iter().any(|it| glob_matches(it, function));
    FAILURES.iter().find(|(_, patterns)| matches(patterns)).map(|&(result, _)| result)
}

/// Gives a run no terminal, and a node of its own.
fn isolate(command: &mut Command) -> &mut Command {
    startup::restore_signals(command)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .env_remove(Variable::NODE)
}

fn run_trial(arguments: &[OsString], timeout: Duration) -> Result<Outcome> {
    let mut command = Command::new(std::env::current_exe()?);
    let group = ProcessGroup::spawn(isolate(&mut command).args(arguments))?;
    let Some(status) = group.wait_or_kill(timeout)? else { return Ok(Outcome::Hung) };
    Ok(match fatal_signal(status) {
        Some(signal) => Outcome::Crashed { signal },
        None if status.code() == Some(ERROR_EXIT_STATUS.into()) => Outcome::NotReached,
        None => Outcome::Survived,
    })
}

/// On a terminal, each text replaces the last, and an empty one clears the line.
fn show_progress(text: &str) {
    let mut stderr = std::io::stderr();
    if stderr.is_terminal() {
        let _ = stderr.write_all(format!("\r\x1b[K{text}").as_bytes());
    } else if !text.is_empty() {
        say(text);
    }
}
