//! Where a process's findings go: standard error, the run's journal, the report file and the exit
//! status. A process that has no `zemock run` above it also does here what that would do at its end.

use std::io;
use std::sync::{Arc, Once};

use zemock_check::Sink;
use zemock_node::{Descriptor, Journal, Member, NodeFile, OutputFiles, OutputPaths, Timeline};
use zemock_os::exit_status;
use zemock_report::{Finding, NOT_CLEAN, Record, Report, Rules, Severity};
use zemock_runtime::message::{say, say_all};
use zemock_runtime::{Result, error};

pub struct Outputs {
    files: OutputFiles,
    summarises: bool,
    member: Member,
    journal: Journal,
    /// The way to the `zemock run` that this process descends from.
    command: Option<Descriptor>,
    journal_failed: Once,
}

impl Outputs {
    pub fn open(
        paths: OutputPaths,
        summarises: bool,
        member: Member,
        journal: Journal,
        command: Option<Descriptor>,
    ) -> Result<Self> {
        let files = paths.open(say).map_err(|why| error!(Uninitialized, "{why}"))?;
        Ok(Self { files, summarises, member, journal, command, journal_failed: Once::new() })
    }

    pub fn timeline(&self) -> Option<&Arc<Timeline>> {
        self.files.timeline.as_ref()
    }

    /// Runs `write` on the journal's file, which is opened anew if the program has closed it.
    fn with_journal<T>(&self, write: impl Fn(&NodeFile) -> io::Result<T>) -> io::Result<T> {
        write(&self.journal.file)
            .or_else(|why| write(&self.command.and_then(NodeFile::reach).ok_or(why)?))
    }

    pub fn record(&self, record: &Record) {
        if let Err(why) = self.with_journal(|file| file.append(record)) {
            self.journal_failed
                .call_once(|| say(format_args!("the run's journal cannot be written: {why}")));
        }
    }

    fn report(&self) -> io::Result<Report> {
        self.member.node().report(Some(&self.member), &self.journal)
    }

    /// Keeps the file current, in case this process and the command are both killed.
    pub fn write_report(&self) {
        self.files.report.iter().for_each(|file| file.write(|| self.report()).unwrap_or_else(say));
    }

    pub fn close(&self) {
        let node = self.member.node();
        if !self.journal.is_of(node) {
            self.record(&self.member.process().end_record());
        }
        if let Some(report) = &self.files.report
            && !(report.is_inherited() && self.command.is_some())
        {
            self.write_report();
            report.close().unwrap_or_else(say);
        }
        self.files.timeline.iter().for_each(|timeline| timeline.close().unwrap_or_else(say));
        if self.command.is_none() && node.leave() {
            self.conclude_for_the_node();
        }
    }

    /// The last process of a node that has no command speaks for all.
    fn conclude_for_the_node(&self) {
        for never_fired in Rules::new(&self.journal.read().unwrap_or_default()).idle(&[], true) {
            exit_status::fail(NOT_CLEAN);
            say(never_fired);
        }
        if let Ok(report) = self.report() {
            report
                .verdict()
                .filter(|_| report.count(Severity::Error) > 0)
                .into_iter()
                .for_each(say);
            report.summary().lines().filter(|_| self.summarises).for_each(say);
        }
    }
}

impl Sink for Outputs {
    /// The command fails the run if it can be told, and otherwise this process does.
    fn fail(&self) {
        let tell = |way: Descriptor| {
            self.with_journal(|file| {
                file.append(&Record::Erred(way.to_string())).map(|()| file.has_command())
            })
        };
        if !matches!(self.command.map(tell), Some(Ok(true))) {
            exit_status::fail(NOT_CLEAN);
        }
    }

    fn show(&self, number: usize, finding: Finding) {
        say_all(finding.lines());
        self.record(&Record::Found { number, finding: finding.into() });
        self.write_report();
    }

    fn repeated(&self, number: usize, count: u64) {
        self.record(&Record::Repeated { pid: std::process::id(), number, count });
    }

    fn terminate(&self) {
        self.close();
        exit_status::exit_at_once(NOT_CLEAN);
    }
}
