//! A race that has been found, and its finding.

use std::ops::Range;

use zemock_exec::{Access, AccessRange, Address};
use zemock_report::{Finding, Kind, Severity};
use zemock_runtime::observer::{CommandId, CommandInfo};

use super::happens_before::HappensBefore;
use super::history::Conflict;
use crate::allocations::{AllocationRecord, with_allocation};
use crate::findings::{Findings, source_of, with_command};

pub struct Race {
    /// In the order of submission, as are the sides.
    pub ids: [CommandId; 2],
    pub before_second: HappensBefore,
    sides: [(CommandInfo, AccessRange); 2],
    bytes: Range<u64>,
    /// None for the application's own memory.
    memory: Option<AllocationRecord>,
}

impl Race {
    pub fn new(Conflict { bytes, sides }: &Conflict, memory: Option<AllocationRecord>) -> Self {
        Self {
            ids: sides.map(|(side, _)| side.id),
            before_second: sides[1].0.before.clone(),
            sides: sides.map(|(side, access)| (side.command.clone(), access.clone())),
            bytes: bytes.clone(),
            memory,
        }
    }

    /// A race that is excused by a broken barrier is only a warning.
    pub fn report(&self, findings: &Findings, is_excused: bool) {
        let places =
            self.sides.each_ref().map(|(command, access)| (command.kind.name(), &access.source));
        let key = (Kind::Race, places, self.memory.as_ref().map(|it| &it.made_at), is_excused);
        findings.report(key, || {
            let mut finding = self.describe();
            if is_excused {
                finding.severity = Severity::Warning;
                finding.notes.push(
                    "the cause is SYCL's second adapter, whose barrier on an out-of-order queue \
                     holds back only one of its lists; SYCL_UR_USE_LEVEL_ZERO_V2=0 avoids that"
                        .into(),
                );
            }
            finding
        });
    }

    fn describe(&self) -> Finding {
        let work_item = |access: &AccessRange| access.work_item_among(&self.bytes).map(|it| it.1);
        let note = |(command, access): &(CommandInfo, AccessRange)| {
            describe_side(command, access.access, work_item(access), source_of(access))
        };
        let place = match &self.memory {
            Some(memory) => format!("offset {}", self.bytes.start - memory.info.address.0),
            None => Address(self.bytes.start).to_string(),
        };
        let size = self.bytes.end - self.bytes.start;
        let message =
            format!("two commands use {size} bytes at {place}, and neither waits for the other");
        let remedy =
            "make the second wait for an event of the first, or put both in one in-order queue";
        let notes = self.sides.iter().map(note).chain([remedy.into()]).collect();
        let (second, access) = &self.sides[1];
        let (source, work_item) = (source_of(access), work_item(access));
        let finding = Finding { source, work_item, notes, ..Finding::new(Kind::Race, message) };
        with_allocation(self.memory.as_ref(), with_command(second, finding))
    }
}

/// One side of a race, as a note.
pub fn describe_side(
    command: &CommandInfo,
    access: Access,
    work_item: Option<[u64; 3]>,
    source: Option<String>,
) -> String {
    let verb = if access == Access::Write { "written" } else { "read" };
    let place = source.map(|it| format!(", at {it}")).unwrap_or_default();
    let work_item = work_item.map(|it| format!("work-item {it:?} of ")).unwrap_or_default();
    format!("{verb} by {work_item}{command}{place}")
}
