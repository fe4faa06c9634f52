//! Warns of memory and handles that are left when the process ends.

use std::collections::{BTreeMap, HashMap};

use zemock_report::{Finding, Kind, bytes_text};
use zemock_runtime::observer::Owner;

use crate::CheckState;
use crate::allocations::with_allocation;

pub fn report(
    CheckState { findings, allocations, .. }: &CheckState,
    handles: &BTreeMap<&str, usize>,
) {
    // Stacks that differ only beyond the frames that are shown are one place.
    let (mut places, mut by_place) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
    for left in allocations.all_live().into_iter().filter(|it| it.info.owner == Owner::Application)
    {
        let place = places.entry(left.made_at.clone()).or_insert_with(|| left.made_at.describe());
        by_place.entry(place.clone()).or_default().push(left);
    }
    let mut groups: Vec<_> = by_place.into_values().collect();
    groups.sort_by_key(|group| group[0].info.id);
    for group in groups {
        let total = bytes_text(group.iter().map(|left| left.info.size).sum());
        let message = match group.len() {
            1 => format!("an allocation of {total} was never freed"),
            count => format!("{count} allocations of {total} in all were never freed"),
        };
        let finding = || with_allocation(group.first(), Finding::new(Kind::Leak, message));
        findings.report((Kind::Leak, group[0].info.id), finding);
    }
    if !handles.is_empty() {
        let counts: Vec<_> =
            handles.iter().map(|(noun, count)| format!("{noun} ({count})")).collect();
        let message = format!("handles were never destroyed: {}", counts.join(", "));
        findings.report(Kind::Leak, || Finding::new(Kind::Leak, message));
    }
}
