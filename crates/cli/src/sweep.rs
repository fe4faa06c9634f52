//! `zemock sweep`.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::io::IsTerminal;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use zemock_node::{Choice, Variable};
use zemock_report::{NOT_CLEAN, Record, Site};
use zemock_topology::glob_matches;

use crate::node::NodeOptions;
use crate::source::Source;
use crate::watch::Watch;
use crate::{print, say, startup};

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
    source: Source,
    /// When a run counts as hung [default: ten times the run without faults, and at least 5]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    timeout: Option<u32>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

impl Sweep {
    pub fn run(&self) -> Result<ExitCode> {
        let hardware = Variable::HARDWARE;
        ensure!(
            hardware.choice() == Choice::Off,
            "a sweep needs virtual cards, and {hardware} is set"
        );
        // What would refuse each trial must not pass for a program that copes.
        Watch::default().pass_checks(&mut Command::new("zemock"))?;
        let began = Instant::now();
        let trials = self.survey()?;
        let usual = (10 * began.elapsed()).max(Duration::from_secs(5));
        let timeout = self.timeout.map_or(usual, |seconds| Duration::from_secs(seconds.into()));
        let (mut troubles, mut missed) = (0, 0);
        for (number, (site, result)) in trials.iter().enumerate() {
            let rule = format!("call={},nth={},result={result}", site.function, site.nth);
            show_progress(&format!("{} of {}: {rule}", number + 1, trials.len()));
            let arguments = self.arguments(&rule);
            let trouble = match attempt(&arguments, timeout)?
                .map(|status| (signal_of(status), status.code()))
            {
                None => format!("hung for {} s", timeout.as_secs()),
                Some((Some(signal), _)) => format!("crashed with signal {signal}"),
                Some((None, code)) => {
                    missed += usize::from(code == Some(NOT_CLEAN.into()));
                    continue;
                }
            };
            troubles += 1;
            show_progress("");
            let from: String = site.stack.iter().map(|frame| format!("  from {frame}\n")).collect();
            print(
                format!("{trouble} after {} gave {result}\n{from}  zemock ", site.function)
                    .as_bytes(),
            )?;
            print(&shlex::bytes::try_join(arguments.iter().map(|word| word.as_bytes()))?)?;
            print(b"\n")?;
        }
        show_progress("");
        let count = trials.len();
        print(
            format!(
                "call sites: {count}, crashed or hung: {troubles}, not reached again: {missed}\n"
            )
            .as_bytes(),
        )?;
        Ok(if troubles == 0 { ExitCode::SUCCESS } else { NOT_CLEAN.into() })
    }

    /// Runs the program as it is, and returns each place that can fail with its error.
    fn survey(&self) -> Result<Vec<(Site, &'static str)>> {
        let program = &self.command[0];
        let mut command = Command::new(program);
        let node =
            NodeOptions::from(self.source.clone()).start(command.args(&self.command[1..]))?.node;
        zemock_node::pass_variables(silent(command.env(Variable::INTERNAL_SURVEY, "1")))?;
        let status = command.status();
        let status = status.with_context(|| format!("cannot run {program:?}"))?;
        ensure!(
            status.success(),
            "{program:?} fails even without faults ({status}); see why with zemock run"
        );
        let mut seen = HashSet::new();
        let trial = |record| {
            let Record::Called(site) = record else { return None };
            let is_for_it =
                |patterns: &[&str]| patterns.iter().any(|it| glob_matches(it, &site.function));
            let (result, _) = FAILURES.iter().find(|(_, patterns)| is_for_it(patterns))?;
            // A rule holds for every process.
            seen.insert((site.function.clone(), site.nth)).then_some((site, *result))
        };
        let trials: Vec<_> = node.journal().read()?.into_iter().filter_map(trial).collect();
        ensure!(!trials.is_empty(), "{program:?} made no Level Zero call through zemock");
        Ok(trials)
    }

    fn arguments(&self, rule: &str) -> Vec<OsString> {
        let topology = self.source.given().into_iter().flat_map(|name| ["-t".into(), name]);
        let rest =
            ["--fault", rule, "--"].map(OsString::from).into_iter().chain(self.command.clone());
        ["run".into()].into_iter().chain(topology).chain(rest).collect()
    }
}

fn silent(command: &mut Command) -> &mut Command {
    // Each run has a node of its own.
    startup::restore_signals(command)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .env_remove(Variable::NODE)
}

/// None if it does not end in time.
fn attempt(arguments: &[impl AsRef<OsStr>], timeout: Duration) -> Result<Option<ExitStatus>> {
    let mut command = Command::new(std::env::current_exe()?);
    // SAFETY: both calls are async-signal-safe.
    unsafe {
        silent(&mut command).args(arguments).process_group(0).pre_exec(|| {
            // In a group of its own, it would miss the interrupt that ends the sweep.
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
            Ok(())
        })
    };
    let (mut child, start) = (command.spawn()?, Instant::now());
    while start.elapsed() < timeout {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        std::thread::sleep((start.elapsed() / 8).min(Duration::from_millis(50)));
    }
    // SAFETY: the child has not been reaped, so the group is still its own.
    unsafe { libc::killpg(child.id() as i32, libc::SIGKILL) };
    child.wait()?;
    Ok(None)
}

/// A shell passes on its program's crash as 128 plus the signal.
fn signal_of(status: ExitStatus) -> Option<i32> {
    let crashes = [libc::SIGILL, libc::SIGABRT, libc::SIGBUS, libc::SIGFPE, libc::SIGSEGV];
    status
        .signal()
        .or(status.code().map(|code| code - 128).filter(|signal| crashes.contains(signal)))
}

fn show_progress(text: &str) {
    if std::io::stderr().is_terminal() {
        let _ =
            std::io::Write::write_all(&mut std::io::stderr(), format!("\r\x1b[K{text}").as_bytes());
    } else if !text.is_empty() {
        say(text);
    }
}
