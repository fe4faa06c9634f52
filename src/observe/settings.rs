//! The variables that say what to watch. They are read at the first init call.

use std::path::PathBuf;

use once_cell::sync::OnceCell;
use zemock_node::{Journal, Member, ReportFile};
use zemock_report::{Record, Rules, Severity, Suppression, Timeline};

use super::findings;
use crate::error::Result;
use crate::message::say;
use crate::role::Role;

/// oneMKL's matrix kernels load a step beyond their buffers, and drop the values. Its Cholesky
/// writes a little beyond its local memory, where a card has room to spare.
const USUAL_SUPPRESSIONS: &str = "\
    out-of-bounds:] read*kernel: ?gemm_kernel; out-of-bounds:] read*kernel: ???rk_kernel_; \
    out-of-bounds:] read*kernel: ?trsm_kernel_; out-of-bounds:local variable*kernel: oneapi::mkl::";
/// These need nothing of the driver behind the calls.
const FOR_CALLS: [&str; 3] = ["ZEMOCK_LOG", "ZEMOCK_TRACE", "ZEMOCK_INTERNAL_SURVEY"];

static SETTINGS: OnceCell<Settings> = OnceCell::new();

pub struct Settings {
    pub checks: bool,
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
        let is_ours = |name| match role {
            Role::Mock => true,
            Role::Forwarder => FOR_CALLS.contains(&name),
            Role::Behind => !FOR_CALLS.contains(&name),
        };
        let variable =
            |name| std::env::var_os(name).filter(|value| !value.is_empty() && is_ours(name));
        let text = |name| variable(name).map(|value| value.to_string_lossy().into_owned());
        let switch = |name| text(name).filter(|value| value != "0");
        let path = |name| variable(name).and_then(|path| std::path::absolute(path).ok());
        let unwritable =
            |path: &PathBuf, why| error!(Uninitialized, "cannot write {path:?}: {why}");

        let seed = text("ZEMOCK_SHUFFLE").map(|seed| seed.trim().parse()).transpose();
        let rules = format!("{USUAL_SUPPRESSIONS};{}", text("ZEMOCK_SUPPRESS").unwrap_or_default());
        let timeline = path("ZEMOCK_TRACE")
            .map(|path| Timeline::open(&path).map_err(|why| unwritable(&path, why)));
        let report = path("ZEMOCK_REPORT")
            .map(|path| ReportFile::open(&path).map_err(|why| unwritable(&path, why)));
        let settings = Self {
            checks: switch("ZEMOCK_CHECK").is_some(),
            shuffle: seed
                .map_err(|_| error!(Uninitialized, "ZEMOCK_SHUFFLE must be a whole number"))?,
            suppressions: Suppression::parse_all(&rules)
                .map_err(|why| error!(Uninitialized, "{why}"))?,
            timeline: timeline.transpose()?,
            log: switch("ZEMOCK_LOG")
                .map(|pattern| if pattern == "1" { "*".into() } else { pattern }),
            surveys: switch("ZEMOCK_INTERNAL_SURVEY").is_some(),
            journal,
            report: report.transpose()?,
            summarises: switch("ZEMOCK_SUMMARY").is_some(),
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
