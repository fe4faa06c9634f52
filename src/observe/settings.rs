//! The variables that say what to watch. They are read at the first init call.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Once;

use once_cell::sync::OnceCell;
use zemock_abi::FUNCTIONS;
use zemock_node::{
    Choice, Descriptor, Journal, Member, NodeFile, OutputFiles, OutputPaths, Variable,
};
use zemock_report::{Record, Rules, Severity, Suppression};
use zemock_topology::{Preset, glob_matches};

use super::{findings, status};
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
    pub(super) outputs: OutputFiles,
    /// A pattern for the calls to print.
    pub(super) log: Option<String>,
    /// `zemock sweep` wants to know where calls come from.
    pub(super) surveys: bool,
    pub(super) journal: Journal,
    /// The way to the `zemock run` that this process descends from.
    command: Option<Descriptor>,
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
    pub fn start(
        role: Role,
        member: Member,
        journal: Journal,
        command: Option<Descriptor>,
    ) -> Result<&'static Self> {
        let ours = |variable| match role {
            Role::Mock => Some(variable),
            _ => (FOR_CALLS.contains(&variable) == (role == Role::Forwarder)).then_some(variable),
        };
        let switch = |variable| ours(variable).map_or(Ok(None), Variable::switch);
        let path = |variable| ours(variable)?.get().map(PathBuf::from);
        let unwritable = |why| error!(Uninitialized, "{why}");

        let rules = ours(Variable::SUPPRESS).and_then(Variable::text).unwrap_or_default();
        let topology =
            Variable::TOPOLOGY.get().filter(|name| Preset::named(&name.to_string_lossy()).is_err());
        let inputs: Vec<_> =
            topology.iter().map(|file| (Path::new(file), "the topology")).collect();
        let paths = OutputPaths::new(path(Variable::REPORT), path(Variable::TRACE), &inputs)
            .map_err(unwritable)?;
        let settings = Self {
            checks: switch(Variable::CHECK)?.unwrap_or(false),
            compiles: switch(Variable::NATIVE)?.unwrap_or(true),
            shuffle: ours(Variable::SHUFFLE).map_or(Ok(None), Variable::parsed)?,
            suppressions: Suppression::parse_all(&rules)
                .map_err(|why| error!(Uninitialized, "{why}"))?,
            log: ours(Variable::LOG).map_or(Ok(None), |log| log.read(pattern))?.flatten(),
            surveys: switch(Variable::INTERNAL_SURVEY)?.unwrap_or(false),
            journal,
            command,
            summarises: switch(Variable::SUMMARY)?.unwrap_or(false),
            member,
            // Last, so that no file is touched if a setting is refused.
            outputs: paths.open(say).map_err(unwritable)?,
        };
        Ok(SETTINGS.get_or_init(|| settings))
    }

    pub fn watches_calls(&self) -> bool {
        self.log.is_some() || self.outputs.timeline.is_some() || self.surveys
    }

    pub fn watches_commands(&self) -> bool {
        self.checks || self.outputs.timeline.is_some() || self.shuffle.is_some()
    }

    pub(super) fn process_name(&self) -> String {
        self.member.0.name()
    }

    /// Runs `write` on the journal's file, which is opened anew if the program has closed it.
    fn with_journal<T>(&self, write: impl Fn(&NodeFile) -> io::Result<T>) -> io::Result<T> {
        write(self.journal.file)
            .or_else(|why| write(&self.command.and_then(NodeFile::reach).ok_or(why)?))
    }

    pub(super) fn record(&self, record: &Record) {
        if let Err(why) = self.with_journal(|file| file.append(record)) {
            static SAID: Once = Once::new();
            SAID.call_once(|| say(format_args!("the run's journal cannot be written: {why}")));
        }
    }

    /// Sees to it that the run fails: by its command if that can be told, or else by this process.
    pub(super) fn fail(&self) {
        let tell = |way: Descriptor| {
            self.with_journal(|file| {
                file.append(&Record::Erred(way.to_string())).map(|()| file.has_command())
            })
        };
        if !matches!(self.command.map(tell), Some(Ok(true))) {
            status::fail();
        }
    }

    /// Keeps the file current, in case this process and the command are both killed.
    pub fn write_report(&self) {
        let Some(file) = &self.outputs.report else { return };
        file.write(|| self.member.live().report(Some(self.member), self.journal))
            .unwrap_or_else(say);
    }

    /// Ends the outputs, and does what the command would, for a process that has none.
    pub fn conclude(&self) {
        findings::record_repeats(self);
        let live = self.member.live();
        if !self.journal.is_of(live) {
            self.record(&self.member.0.end_record());
        }
        if let Some(report) = &self.outputs.report
            && !(report.is_inherited() && self.command.is_some())
        {
            self.write_report();
            report.close().unwrap_or_else(say);
        }
        self.outputs.timeline.iter().for_each(|timeline| timeline.close().unwrap_or_else(say));
        if self.command.is_some() || !live.leave() {
            return;
        }
        for idle in Rules::new(&self.journal.read().unwrap_or_default()).idle(&[], true) {
            status::fail();
            say(idle);
        }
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
