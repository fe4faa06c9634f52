//! Sends a process's findings where they belong: to standard error, the run's journal, the report
//! file and the exit status. A process that has no `zemock run` above it also does here what that
//! command would do at its end.

use std::io;
use std::sync::{Arc, Once};

use zemock_check::FindingSink;
use zemock_node::{Journal, Member, NodeFile};
use zemock_os::{InheritedFile, exit_status};
use zemock_output::{OutputFiles, ReportFile, Tables, TraceFile};
use zemock_report::{Binding, ERROR_EXIT_STATUS, Finding, Record, Report, RuleHistory, Severity};
use zemock_runtime::message::{say, say_all};

use crate::binding;
use crate::membership::Run;

pub struct Outputs {
    files: OutputFiles,
    tables: Tables,
    binding: Binding,
    member: Member,
    /// The run's, or else that of this process's node.
    pub journal: Journal,
    /// Where to find the node of the `zemock run` that this process descends from.
    run_node: Option<InheritedFile>,
    journal_failed: Once,
}

impl Outputs {
    pub fn new(
        files: OutputFiles,
        tables: Tables,
        binding: Binding,
        member: Member,
        run: Option<&Run>,
    ) -> Self {
        Self {
            files,
            tables,
            binding,
            journal: run.map_or_else(|| member.node().journal(), |run| run.journal.clone()),
            member,
            run_node: run.map(|run| run.node),
            journal_failed: Once::new(),
        }
    }

    pub fn trace(&self) -> Option<&Arc<TraceFile>> {
        self.files.trace.as_ref()
    }

    /// Runs `write` on the journal's file, which is opened anew if the program has closed it.
    fn with_journal<T>(&self, write: impl Fn(&NodeFile) -> io::Result<T>) -> io::Result<T> {
        write(&self.journal.file).or_else(|why| {
            let reopened = self.run_node.and_then(NodeFile::open_inherited);
            write(&reopened.ok_or(why)?)
        })
    }

    pub fn record(&self, record: &Record) {
        if let Err(why) = self.with_journal(|file| file.append(record)) {
            self.journal_failed
                .call_once(|| say(format_args!("the run's journal cannot be written: {why}")));
        }
    }

    /// Only the placement table misses it if this fails, and shows that.
    pub fn record_binding(&self) {
        let binding = Binding { cpus: binding::present_cpus(), ..self.binding.clone() };
        let record = self.member.process().binding_record(binding);
        let _ = self.with_journal(|file| file.append(&record));
    }

    fn report(&self) -> io::Result<Report> {
        self.member.node().report(Some(&self.member), &self.journal)
    }

    /// Keeps the file current, in case this process and the command are both killed.
    pub fn write_report(&self) {
        if let Some(file) = &self.files.report {
            file.write(|| self.report()).unwrap_or_else(say);
        }
    }

    pub fn close(&self) {
        let node = self.member.node();
        self.record_binding();
        // On the journal's own node, whoever frees this process's slot writes the record.
        if !self.journal.is_in(&node.file) {
            self.record(&self.member.process().end_record());
        }
        let is_left_to_the_run = |file: &ReportFile| file.is_inherited() && self.run_node.is_some();
        if let Some(report) = &self.files.report
            && !is_left_to_the_run(report)
        {
            self.write_report();
            report.close().unwrap_or_else(say);
        }
        if let Some(trace) = &self.files.trace {
            trace.close().unwrap_or_else(say);
        }
        if self.run_node.is_none() && node.release() {
            self.print_node_results();
        }
    }

    /// The last process of a node that has no command prints the results of all.
    fn print_node_results(&self) {
        let rules = RuleHistory::new(&self.journal.read().unwrap_or_default());
        for message in rules.never_fired(&[], true) {
            exit_status::fail(ERROR_EXIT_STATUS);
            say(message);
        }
        let Ok(report) = self.report() else { return };
        if report.count(Severity::Error) > 0
            && let Some(totals) = report.totals()
        {
            say(totals);
        }
        self.tables.text(&report, &self.member.node().topology).lines().for_each(say);
    }

    /// Says whether a `zemock run` is still there, and has been told to fail.
    fn fail_the_run(&self) -> bool {
        let Some(run_node) = self.run_node else { return false };
        let record = Record::RunFailed(run_node.to_string());
        self.with_journal(|file| file.append(&record).map(|()| file.has_command())).unwrap_or(false)
    }
}

impl FindingSink for Outputs {
    /// The command fails the run if it can be told, and otherwise this process does.
    fn fail(&self) {
        if !self.fail_the_run() {
            exit_status::fail(ERROR_EXIT_STATUS);
        }
    }

    fn show(&self, number: usize, finding: Finding) {
        say_all(finding.lines());
        self.record(&Record::Finding { number, finding: finding.into() });
        self.write_report();
    }

    fn repeated(&self, number: usize, count: u64) {
        self.record(&Record::FindingRepeated { pid: std::process::id(), number, count });
    }

    fn terminate(&self) {
        self.close();
        exit_status::exit_at_once(ERROR_EXIT_STATUS);
    }
}
