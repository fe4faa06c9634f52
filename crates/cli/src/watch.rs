//! The options of `zemock run` that watch the program. Each is also a variable, which the library reads.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow};
use zemock_node::{Live, ReportFile};
use zemock_report::{NO_POOLING, Suppression, Timeline};

use crate::say;
use crate::variables::{inherited, is_on};

#[derive(clap::Args)]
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
        let mut pass = |name, value: Option<OsString>| {
            let value = value.or_else(|| inherited(name))?;
            command.env(name, &value);
            Some(value)
        };
        let rules = (!self.suppress.is_empty()).then(|| self.suppress.join(";").into());
        let rules = pass("ZEMOCK_SUPPRESS", rules).unwrap_or_default();
        Suppression::parse_all(&rules.to_string_lossy()).map_err(|why| anyhow!(why))?;
        pass("ZEMOCK_SHUFFLE", self.shuffle.map(|seed| seed.to_string().into()));
        let is_virtual = !live.topology.is_hardware;
        if self.check || is_virtual && is_on("ZEMOCK_CHECK") {
            pass("ZEMOCK_CHECK", Some("1".into()));
            // The library sets this too, which is late for a runtime that has read it already.
            let (pool, none) = (NO_POOLING[0].to_str()?, NO_POOLING[1].to_str()?);
            pass(pool, inherited(pool).or(Some(none.into())));
        }
        // The program may change its folder.
        let mut file = |name, given: &Option<PathBuf>| -> Result<Option<PathBuf>> {
            let given = given.clone().or_else(|| inherited(name).map(PathBuf::from));
            let path = given.map(std::path::absolute).transpose()?;
            Ok(pass(name, path.map(PathBuf::into_os_string)).map(PathBuf::from))
        };
        let (report, trace) =
            (file("ZEMOCK_REPORT", &self.report)?, file("ZEMOCK_TRACE", &self.trace)?);
        let timeline = trace.map(|path| Timeline::open(&path).with_context(|| unwritable(&path)));
        let summarises = self.summary || is_virtual && is_on("ZEMOCK_SUMMARY");
        let open = |path: PathBuf| ReportFile::open(&path).with_context(|| unwritable(&path));
        let report = report.filter(|_| is_virtual).map(open).transpose()?;
        let outputs = Outputs { report, timeline: timeline.transpose()?, summarises };
        outputs.write(live)?;
        Ok(outputs)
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
