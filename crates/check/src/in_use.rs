//! Finds objects that are freed or destroyed while submitted commands still need them.
//!
//! Each unfinished command is kept in an index under all that it needs, so that the cost of ending
//! an object does not grow with the number of commands that have nothing to do with it.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::SmallVec;
use zemock_report::{Finding, Kind};
use zemock_runtime::observer::*;

use crate::CheckState;
use crate::allocations::with_allocation;
use crate::findings::with_command;
use crate::race::Races;
use crate::stack::Stack;

/// What mends any finding of this kind.
pub const WAIT_FIRST: &str = "wait for the command's event or its queue first";

type Index = Mutex<BTreeMap<(Resource, CommandId), CommandInfo>>;

pub struct InUse {
    state: Arc<CheckState>,
    races: Arc<Races>,
    pending: Arc<Index>,
}

/// Modules, signals and streams go by their address, which no other can take while a command has them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Resource {
    Allocation(u64),
    Module(usize),
    Operation(OperationId),
    Stream(usize),
    Raises(usize),
    Awaits(usize),
}

fn address<T>(object: &T) -> usize {
    std::ptr::from_ref(object).addr()
}

impl InUse {
    pub fn new(state: Arc<CheckState>, races: Arc<Races>) -> Self {
        Self { state, races, pending: Arc::default() }
    }

    fn oldest(&self, need: Resource) -> Option<CommandInfo> {
        self.oldest_on(None, need)
    }

    /// The oldest command that has this need, on one card or on any. Those of a lost card will never run.
    fn oldest_on(&self, card: Option<usize>, need: Resource) -> Option<CommandInfo> {
        let pending = self.pending.lock();
        let mut all = pending.range((need, CommandId(0))..=(need, CommandId(u64::MAX)));
        all.find(|(_, command)| self.counts(command, card)).map(|(_, command)| command.clone())
    }

    fn counts(&self, command: &CommandInfo, card: Option<usize>) -> bool {
        card.is_none_or(|card| card == command.engine.tile.card) && !self.state.is_lost(command)
    }

    fn releasing_memory(&self, what: &str, allocation: &AllocationInfo, card: Option<usize>) {
        if let Some(command) = self.oldest_on(card, Resource::Allocation(allocation.id)) {
            return self.report(what, &command, "has yet to finish with it", Some(allocation));
        }
        if let Some(command) =
            self.races.last_unawaited(allocation).filter(|it| self.counts(it, card))
        {
            self.report(
                what,
                &command,
                "used it, and nothing has waited for that",
                Some(allocation),
            );
        }
    }

    fn report(
        &self,
        what: &str,
        command: &CommandInfo,
        why: &str,
        memory: Option<&AllocationInfo>,
    ) {
        let stack = Stack::here();
        // SYCL's runtime frees its own buffers early, such as the one that emulates specialization
        // constants. A card's driver then waits, and the program has no say in it.
        if memory.is_some() && stack.is_within("urMemRelease") {
            return;
        }
        self.state.findings.report((Kind::InUse, &stack), || {
            let finding =
                Finding::new(Kind::InUse, format!("{what}, though {} {why}", command.kind));
            let notes = vec![WAIT_FIRST.into()];
            let finding =
                with_command(command, Finding { stack: stack.describe(), notes, ..finding });
            with_allocation(
                memory.and_then(|it| self.state.allocations.at(it.address)).as_ref(),
                finding,
            )
        });
    }
}

impl Observer for InUse {
    fn submitted(&self, submission: &Submission) -> Option<Box<dyn CommandObserver>> {
        let &Submission {
            id, ref command, operation, waits, signal, progress, allocations, ..
        } = submission;
        let mut needs: SmallVec<_> =
            waits.iter().map(|&it| Resource::Awaits(address(it))).collect();
        needs.extend(signal.map(|it| Resource::Raises(address(it))));
        needs.extend(allocations.iter().map(|it| Resource::Allocation(it.id)));
        if let Some(operation) = operation.filter(|_| command.kind.is_work()) {
            needs.extend([Resource::Operation(operation), Resource::Stream(address(progress))]);
        }
        if let CommandKind::Kernel { module, .. } = &command.kind {
            needs.push(Resource::Module(address(&**module)));
        }
        self.pending.lock().extend(needs.iter().map(|&need| ((need, id), command.clone())));
        Some(Box::new(Pending { index: self.pending.clone(), id, needs }))
    }

    fn releasing(&self, object: Release) {
        const UNFINISHED: &str = "has yet to finish";
        let (what, command, why) = match object {
            Release::Memory(allocation) => {
                return self.releasing_memory("memory is freed", allocation, None);
            }
            Release::Mapping(mapping) => {
                return self.releasing_memory("memory is unmapped", mapping, None);
            }
            Release::Residency(allocation, card) => {
                return self.releasing_memory("memory is evicted", allocation, Some(card));
            }
            Release::Signal(_) => return,
            Release::Event(signal) => {
                let needs = [Resource::Awaits(address(signal)), Resource::Raises(address(signal))];
                let command = needs.into_iter().find_map(|need| self.oldest(need));
                ("an event is destroyed", command, "has yet to wait for it or signal it")
            }
            Release::Fence(signal) => (
                "a fence is destroyed",
                self.oldest(Resource::Raises(address(signal))),
                "has yet to signal it",
            ),
            Release::Module(module) => (
                "a module is destroyed",
                self.oldest(Resource::Module(address(module))),
                UNFINISHED,
            ),
            Release::Queue { progress } => (
                "a queue is destroyed",
                self.oldest(Resource::Stream(address(progress))),
                UNFINISHED,
            ),
            Release::Recording(operations) => {
                let command =
                    operations.iter().find_map(|&it| self.oldest(Resource::Operation(it)));
                ("a command list is reset or destroyed", command, UNFINISHED)
            }
        };
        if let Some(command) = command {
            self.report(what, &command, why, None);
        }
    }
}

/// A command's entries in the index. They go when this is dropped.
struct Pending {
    index: Arc<Index>,
    id: CommandId,
    needs: SmallVec<[Resource; 8]>,
}

impl CommandObserver for Pending {
    fn waited(&mut self, signal: &SignalInfo, _: &SignalInfo) {
        self.index.lock().remove(&(Resource::Awaits(address(signal)), self.id));
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        let mut index = self.index.lock();
        self.needs.iter().for_each(|&need| _ = index.remove(&(need, self.id)));
    }
}
