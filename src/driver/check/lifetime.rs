//! What is ended too early, or never.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use zemock_report::{Finding, Kind, bytes_text};

use super::pending::{Need, address, oldest};
use crate::driver::memory::{self, Allocation, Owner, Trace};
use crate::driver::schedule::Operation;
use crate::driver::{Event, Fence, Module, Node, Queue};
use crate::observe::{Actor, Stack, findings, is_checking};

pub fn freeing(allocation: &Arc<Allocation>) {
    taking_away("memory is freed", allocation);
}

pub fn unmapping(window: &Arc<Allocation>) {
    taking_away("memory is unmapped", window);
}

fn taking_away(what: &str, allocation: &Arc<Allocation>) {
    let Some(node) = Node::started().filter(|_| is_checking()) else { return };
    if let Some(actor) = pending(Need::Uses(address(allocation))) {
        return in_use(what, "has yet to finish with it", &actor, Some(allocation));
    }
    let unawaited = allocation.history.lock().unawaited();
    // A wait for a lost card fails, and is still a wait.
    if let Some(actor) = unawaited.filter(|actor| !node.cards[actor.engine.tile.card].is_lost()) {
        in_use(what, "used it, and nothing has waited for that", &actor, Some(allocation));
    }
}

pub fn destroying_fence(fence: &Fence) {
    let Some(signal) = fence.signal() else { return };
    if let Some(actor) = pending(Need::Raises(address(&signal))) {
        in_use("a fence is destroyed", "has yet to signal it", &actor, None);
    }
}

pub fn destroying_event(event: &Event) {
    // A counter-based event is only a view of its command.
    let Some(latch) = is_checking().then(|| event.latch().ok()).flatten().filter(|it| !it.is_set())
    else {
        return;
    };
    let latch = address(latch);
    if let Some(actor) = pending(Need::Awaits(latch)).or_else(|| pending(Need::Raises(latch))) {
        in_use("an event is destroyed", "has yet to wait for it or signal it", &actor, None);
    }
}

pub fn destroying_module(module: &Module) {
    if let Some(actor) = pending(Need::Uses(std::ptr::from_ref(module).addr())) {
        in_use("a module is destroyed", "has yet to finish", &actor, None);
    }
}

pub fn destroying_queue(queue: &Queue) {
    if let Some(actor) =
        is_checking().then(|| queue.engine.stream.find(|step| step.is_work())).flatten()
    {
        in_use("a queue is destroyed", "has yet to finish", &actor, None);
    }
}

/// A list's commands are about to be dropped.
pub fn recycling<'a>(mut commands: impl Iterator<Item = &'a Arc<dyn Operation>>) {
    if !is_checking() {
        return;
    }
    if let Some(actor) = commands.find_map(|command| oldest(Need::Uses(address(command)))) {
        in_use("a command list is reset or destroyed", "has yet to finish", &actor, None);
    }
}

fn pending(need: Need) -> Option<Actor> {
    is_checking().then(|| oldest(need))?
}

fn in_use(what: &str, why: &str, actor: &Actor, allocation: Option<&Allocation>) {
    let stack = Stack::here();
    findings::report((Kind::InUse, &stack), || {
        let finding = Finding::new(Kind::InUse, format!("{what}, though {} {why}", actor.deed));
        let finding = actor.blame(Finding { stack: stack.describe(), ..finding });
        super::about(allocation.map(Trace::of).as_ref(), finding)
    });
}

pub fn leaks(handles: BTreeMap<&'static str, usize>) {
    super::barrier::close();
    // Stacks that differ only beyond the frames that are shown are one place.
    let (mut places, mut by_place) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
    for left in memory::all().into_iter().filter(|left| left.owner == Owner::Application) {
        let place = places.entry(left.made.clone()).or_insert_with(|| left.made.describe());
        by_place.entry(place.clone()).or_default().push(left);
    }
    let mut groups: Vec<_> = by_place.into_values().collect();
    groups.sort_by_key(|group| group[0].id);
    for group in groups {
        let total = bytes_text(group.iter().map(|left| left.size).sum());
        let message = match group.len() {
            1 => format!("an allocation of {total} was never freed"),
            count => format!("{count} allocations of {total} in all were never freed"),
        };
        let finding =
            || super::about(Some(&Trace::of(&group[0])), Finding::new(Kind::Leak, message));
        findings::report((Kind::Leak, group[0].id), finding);
    }
    if !handles.is_empty() {
        let counts: Vec<_> =
            handles.iter().map(|(noun, count)| format!("{noun} ({count})")).collect();
        let message = format!("handles were never destroyed: {}", counts.join(", "));
        findings::report(Kind::Leak, || Finding::new(Kind::Leak, message));
    }
}
