//! The options of `zemock run` that watch the program. Each is also a variable, which the library reads.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow};
use zemock_node::{Live, ReportFile, Variable};
use zemock_report::{NO_POOLING, Suppression, Timeline};

use crate::say;
use crate::variables::inherited;

#[derive(clap::Args, Default)]
pub struct Watch {
    /// Find bugs that a GPU hides; the exit status is 66 if there are any
    #[arg(long)]
    check: bool,
    /// Hide the findings of a kind (or *) whose text holds a pattern; may be repeated
    #[arg(long, value_name = "KIND[:PATTERN]")]
    suppress: Vec<String>,
    /// Write the findings and the summary as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// At the end, print which process used which tile
    #[arg(long)]
    summary: bool,
    /// Write a timeline that Perfetto opens
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Delay and reorder commands as far as the API allows
    #[arg(long, value_name = "SEED")]
    shuffle: Option<u64>,
}

/// What is to be written when the run ends.
pub struct Outputs {
    report: Option<ReportFile>,
    timeline: Option<Timeline>,
    summarises: bool,
}

impl Watch {
    /// The first option that was given and needs virtual cards.
    pub fn virtual_only(&self) -> Option<&'static str> {
        let options = [
            ("--check", self.check),
            ("--suppress", !self.suppress.is_empty()),
            ("--report", self.report.is_some()),
            ("--summary", self.summary),
            ("--shuffle", self.shuffle.is_some()),
        ];
        options.into_iter().find_map(|(option, is_given)| is_given.then_some(option))
    }

    /// Refuses what is wrong before anything runs, and passes the rest on to `command`.
    pub fn start(&self, command: &mut Command, live: &'static Live) -> Result<Outputs> {
        let is_virtual = !live.topology.is_hardware;
        let summarises = is_virtual && self.pass_checks(command)?;
        // The program may change its folder.
        let mut file = |variable: Variable, given: &Option<PathBuf>| -> Result<Option<PathBuf>> {
            let given = given.clone().or_else(|| variable.get().map(PathBuf::from));
            let path = given.map(std::path::absolute).transpose()?;
            command.envs(path.as_ref().map(|path| (variable, path)));
            Ok(path)
        };
        let (report, trace) =
            (file(Variable::REPORT, &self.report)?, file(Variable::TRACE, &self.trace)?);
        let timeline = trace.map(|path| Timeline::open(&path).with_context(|| unwritable(&path)));
        let open = |path: PathBuf| ReportFile::open(&path).with_context(|| unwritable(&path));
        let report = report.filter(|_| is_virtual).map(open).transpose()?;
        let outputs = Outputs { report, timeline: timeline.transpose()?, summarises };
        outputs.write(live)?;
        Ok(outputs)
    }

    /// The part that needs virtual cards. Says whether a summary is wanted.
    pub fn pass_checks(&self, command: &mut Command) -> Result<bool> {
        let rules = (!self.suppress.is_empty()).then(|| self.suppress.join(";"));
        let rules = rules.or_else(|| Variable::SUPPRESS.text());
        Suppression::parse_all(rules.as_deref().unwrap_or_default()).map_err(|why| anyhow!(why))?;
        let seed =
            if self.shuffle.is_some() { self.shuffle } else { Variable::SHUFFLE.parsed()? };
        Variable::NATIVE.switch()?;
        command.envs(rules.map(|rules| (Variable::SUPPRESS, rules)));
        command.envs(seed.map(|seed| (Variable::SHUFFLE, seed.to_string())));
        if self.check || Variable::CHECK.switch()? == Some(true) {
            // The library sets this too, which is late for a runtime that has read it already.
            let (pool, none) = (NO_POOLING[0].to_str()?, NO_POOLING[1].to_str()?);
            command.env(Variable::CHECK, "1").env(pool, inherited(pool).unwrap_or(none.into()));
        }
        Ok(self.summary || Variable::SUMMARY.switch()? == Some(true))
    }
}

impl Outputs {
    /// The last command on a node speaks for all.
    pub fn finish(&self, live: &'static Live, is_last: bool) -> Result<()> {
        self.timeline.iter().try_for_each(Timeline::close).context("cannot end the trace")?;
        self.write(live)?;
        if is_last {
            let report = live.report(None, live.journal())?;
            report.summary().lines().filter(|_| self.summarises).for_each(say);
            report.verdict().into_iter().for_each(say);
        }
        Ok(())
    }

    fn write(&self, live: &'static Live) -> Result<()> {
        let Some(file) = &self.report else { return Ok(()) };
        file.write(|| live.report(None, live.journal())).with_context(|| unwritable(file.path()))
    }
}

fn unwritable(path: &Path) -> String {
    format!("cannot write {path:?}")
}
