//! Describes a race between the work-items of one launch. The executor has found it.

use zemock_exec::{AccessKind, Distance, Place, Race, RacingAccess};
use zemock_report::{Finding, Kind};
use zemock_runtime::observer::CommandInfo;

use crate::CheckState;
use crate::allocations::with_allocation;
use crate::findings::with_command;
use crate::place::{self, at_source, source_text};

/// All the races of one kernel on one variable or allocation are one finding.
pub fn report(state: &CheckState, command: &CommandInfo, race: &Race) -> bool {
    let place = place::describe(race.place, &state.allocations);
    state.findings.report((Kind::Race, command.kind.name(), &place.key), || {
        let who = match race.distance {
            Distance::Same | Distance::SubGroup => "work-items of one sub-group",
            Distance::Group => "work-items of one work-group",
            Distance::Launch => "work-items of different work-groups",
        };
        let message = format!("two {who} use the bytes {}, and nothing orders them", place.phrase);
        let others = if race.is_indirect { "others, and last by " } else { "" };
        let finding = Finding {
            work_item: Some(race.later.work_item),
            source: race.later.source.as_ref().map(source_text),
            notes: vec![side(&race.earlier, others), side(&race.later, ""), remedy(race)],
            ..Finding::new(Kind::Race, message)
        };
        with_allocation(place.allocation.as_ref(), with_command(command, finding))
    })
}

fn side(RacingAccess { work_item, kind, source }: &RacingAccess, others: &str) -> String {
    let verb = match kind {
        AccessKind::Read => "read",
        AccessKind::Write | AccessKind::RepeatedWrite => "written",
        AccessKind::AtomicRead => "read atomically",
        AccessKind::AtomicWrite => "changed atomically",
    };
    format!("{verb} by {others}work-item {work_item:?}{}", at_source(source))
}

fn remedy(race: &Race) -> String {
    let memory = if matches!(race.place, Place::Allocation(_)) { "global" } else { "local" };
    match race.distance {
        _ if race.earlier.kind.is_atomic() && race.later.kind.is_atomic() => "give the atomics the scope of the device".into(),
        Distance::Same | Distance::SubGroup => "put a barrier between the two, or make both atomic".into(),
        Distance::Group => {
            format!("put a work-group barrier that fences {memory} memory between the two, or make both atomic")
        }
        Distance::Launch => {
            "no barrier orders work-groups: use two kernels, atomics, or a release and an acquire of device scope".into()
        }
    }
}
