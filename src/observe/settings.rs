//! The variables that say what to watch. They are read at the first init call.

use std::ffi::OsString;
use std::path::PathBuf;

use once_cell::sync::OnceCell;
use zemock_abi::FUNCTIONS;
use zemock_node::{Choice, Journal, Member, ReportFile, Variable};
use zemock_report::{Record, Rules, Severity, Suppression, Timeline};
use zemock_topology::glob_matches;

use super::findings;
use crate::error::Result;
use crate::message::say;
use crate::role::Role;

/// These need nothing of the driver behind the calls.
const FOR_CALLS: [Variable; 3] = [Variable::LOG, Variable::TRACE, Variable::INTERNAL_SURVEY];

static SETTINGS: OnceCell<Settings> = OnceCell::new();

pub struct Settings {
    pub checks: bool,
    /// Whether kernels may move to native code.
    pub compiles: bool,
    pub shuffle: Option<u64>,
    pub(super) suppressions: Vec<Suppression>,
    pub(super) timeline: Option<Timeline>,
    /// A pattern for the calls to print.
    pub(super) log: Option<String>,
    /// `zemock sweep` wants to know where calls come from.
    pub(super) surveys: bool,
    pub(super) journal: Journal,
    report: Option<ReportFile>,
    summarises: bool,
    member: Member,
}

#[inline]
pub fn settings() -> Option<&'static Settings> {
    SETTINGS.get()
}

#[inline]
pub fn is_checking() -> bool {
    settings().is_some_and(|settings| settings.checks)
}

impl Settings {
    pub fn start(role: Role, member: Member, journal: Journal) -> Result<&'static Self> {
        let ours = |variable| match role {
            Role::Mock => Some(variable),
            _ => (FOR_CALLS.contains(&variable) == (role == Role::Forwarder)).then_some(variable),
        };
        let switch = |variable| ours(variable).map_or(Ok(None), Variable::switch);
        let path = |variable| std::path::absolute(ours(variable)?.get()?).ok();
        let unwritable =
            |path: &PathBuf, why| error!(Uninitialized, "cannot write {path:?}: {why}");

        let rules = ours(Variable::SUPPRESS).and_then(Variable::text).unwrap_or_default();
        let timeline = path(Variable::TRACE)
            .map(|path| Timeline::open(&path).map_err(|why| unwritable(&path, why)));
        let report = path(Variable::REPORT)
            .map(|path| ReportFile::open(&path).map_err(|why| unwritable(&path, why)));
        let settings = Self {
            checks: switch(Variable::CHECK)?.unwrap_or(false),
            compiles: switch(Variable::NATIVE)?.unwrap_or(true),
            shuffle: ours(Variable::SHUFFLE).map_or(Ok(None), Variable::parsed)?,
            suppressions: Suppression::parse_all(&rules)
                .map_err(|why| error!(Uninitialized, "{why}"))?,
            timeline: timeline.transpose()?,
            log: ours(Variable::LOG).map_or(Ok(None), |log| log.read(pattern))?.flatten(),
            surveys: switch(Variable::INTERNAL_SURVEY)?.unwrap_or(false),
            journal,
            report: report.transpose()?,
            summarises: switch(Variable::SUMMARY)?.unwrap_or(false),
            member,
        };
        Ok(SETTINGS.get_or_init(|| settings))
    }

    pub fn watches_calls(&self) -> bool {
        self.log.is_some() || self.timeline.is_some() || self.surveys
    }

    pub fn watches_commands(&self) -> bool {
        self.checks || self.timeline.is_some() || self.shuffle.is_some()
    }

    pub(super) fn process_name(&self) -> String {
        self.member.0.name()
    }

    pub(super) fn record(&self, record: &Record) {
        if let Err(why) = self.journal.append(record) {
            static SAID: std::sync::Once = std::sync::Once::new();
            SAID.call_once(|| say(format_args!("the run's journal cannot be written: {why}")));
        }
    }

    /// Keeps the file current, in case this process and the command are both killed.
    pub fn write_report(&self) {
        let Some(file) = &self.report else { return };
        if let Err(why) = file.write(|| self.member.live().report(Some(self.member), self.journal))
        {
            say(format_args!("cannot write {:?}: {why}", file.path()));
        }
    }

    /// Does what the command would, for a process that ends without one.
    pub fn conclude(&self, has_command: bool) {
        findings::record_repeats(self);
        let live = self.member.live();
        if has_command {
            if !self.journal.is_of(live) {
                self.record(&Record::Ended(self.member.0.usage()));
            }
            return;
        }
        self.write_report();
        self.timeline.iter().for_each(|timeline| _ = timeline.close());
        if live.is_kept() {
            return;
        }
        Rules::new(&self.journal.read().unwrap_or_default())
            .idle(&[], true)
            .into_iter()
            .for_each(say);
        if let Ok(report) = live.report(Some(self.member), self.journal) {
            report
                .verdict()
                .filter(|_| report.count(Severity::Error) > 0)
                .into_iter()
                .for_each(say);
            report.summary().lines().filter(|_| self.summarises).for_each(say);
        }
    }
}

/// A log that stayed empty would pass for a program that makes no such call.
fn pattern(text: &str) -> std::result::Result<Option<String>, &'static str> {
    match OsString::from(text).into() {
        Choice::Off => Ok(None),
        Choice::On => Ok(Some("*".into())),
        _ if FUNCTIONS.iter().any(|name| glob_matches(text, name)) => Ok(Some(text.into())),
        _ => Err("it matches no function"),
    }
}
