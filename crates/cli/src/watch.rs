//! The options of `zemock run` that watch the program. Each is also a variable, which the library reads.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, anyhow};
use zemock_node::{Node, OutputFiles, OutputPaths, Variable};
use zemock_report::{NO_POOLING, Suppression};

use crate::variables::inherited;
use crate::{child, say};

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

/// What is to be written, before any file is touched.
pub struct Plan {
    paths: OutputPaths,
    summarises: bool,
}

/// What is to be written when the run ends.
pub struct Outputs {
    files: OutputFiles,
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
    pub fn plan(&self, command: &mut Command, node: &Node, program: Option<&Path>) -> Result<Plan> {
        let is_virtual = !node.topology.is_hardware;
        let summarises = is_virtual && self.pass_checks(command)?;
        let path = |variable: Variable, given: &Option<PathBuf>| {
            given.clone().or_else(|| variable.get().map(PathBuf::from))
        };
        let report = path(Variable::REPORT, &self.report).filter(|_| is_virtual);
        let topology = command.get_envs().find(|(name, _)| *name == Variable::TOPOLOGY.as_ref());
        // By now it is a preset's name or an absolute path.
        let topology = topology.and_then(|(_, value)| value).map(Path::new);
        let inputs =
            [(program, "the program"), (topology.filter(|it| it.is_absolute()), "the topology")];
        let inputs: Vec<_> =
            inputs.into_iter().filter_map(|(path, what)| Some((path?, what))).collect();
        let paths = OutputPaths::new(report, path(Variable::TRACE, &self.trace), &inputs)?;
        Ok(Plan { paths, summarises })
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
            let (pool, none) = (NO_POOLING[0].to_str()?, NO_POOLING[1].to_str()?);
            command.env(Variable::CHECK, "1").env(pool, inherited(pool).unwrap_or(none.into()));
        }
        Ok(self.summary || Variable::SUMMARY.switch()? == Some(true))
    }
}

impl Plan {
    /// Opens the files, and leads `command` to them.
    pub fn start(self, command: &mut Command, node: &Node) -> Result<Outputs> {
        let outputs = Outputs { files: self.paths.open(say)?, summarises: self.summarises };
        outputs.files.pass_to(command)?;
        outputs.write(node)?;
        Ok(outputs)
    }
}

impl Outputs {
    /// The last command on a node speaks for all.
    pub fn finish(&self, node: &Node, is_last: bool) -> Result<()> {
        let written = self.write(node);
        // A pipe's reader may never take what comes next.
        child::accept_interrupts();
        let report = self.files.report.iter().try_for_each(|report| report.close());
        let trace = self.files.timeline.iter().try_for_each(|timeline| timeline.close());
        if is_last {
            let report = node.report(None, &node.journal())?;
            report.summary().lines().filter(|_| self.summarises).for_each(say);
            report.verdict().into_iter().for_each(say);
        }
        written?;
        Ok(report.and(trace)?)
    }

    fn write(&self, node: &Node) -> Result<()> {
        let Some(file) = &self.files.report else { return Ok(()) };
        Ok(file.write(|| node.report(None, &node.journal()))?)
    }
}
