//! Reports what kernels do wrong: accesses out of bounds, divergent barriers and other faults.

use std::sync::Arc;

use zemock_exec::{Access, AccessRange, Address, Fault, SyncAccess};
use zemock_report::{Finding, Kind};
use zemock_runtime::observer::*;

use crate::allocations::with_allocation;
use crate::author::Author;
use crate::findings::with_command;
use crate::{CheckState, kernel_race, place};

pub struct KernelFaults(Arc<CheckState>);

/// One launch.
#[derive(Clone)]
struct Launch {
    state: Arc<CheckState>,
    command: CommandInfo,
    author: Author,
}

impl KernelFaults {
    pub fn new(state: Arc<CheckState>) -> Self {
        Self(state)
    }
}

impl Observer for KernelFaults {
    fn module_created(&self, module: &ModuleInfo) {
        Author::note(module);
    }

    fn submitted(
        &self,
        Submission { command, .. }: &Submission,
    ) -> Option<Box<dyn CommandObserver>> {
        let launch = Launch {
            state: self.0.clone(),
            command: command.clone(),
            author: Author::of(command)?,
        };
        Some(Box::new(WhileRunning(Arc::new(launch))))
    }
}

impl zemock_exec::Observer for Launch {
    fn accessed(&self, _: &mut dyn Iterator<Item = AccessRange>) {}

    fn synchronised(&self, _: SyncAccess, _: Address) {}

    fn non_fatal_fault(&self, fault: Fault) {
        if !self.author.excuses(&fault) {
            self.report(&fault, false);
        }
    }
}

impl ExecutionObserver for Launch {
    fn failed(&self, fault: &Fault, lacks_peer_access: bool) -> bool {
        self.report(fault, lacks_peer_access)
    }
}

impl Launch {
    /// Says whether the user has been told.
    fn report(&self, fault: &Fault, lacks_peer_access: bool) -> bool {
        let (source, fault) = match fault {
            Fault::At { file, line, fault } => (Some((file, line)), &**fault),
            _ => (None, fault),
        };
        let (kind, memory, work_item) = match *fault {
            Fault::Memory { address, work_item, .. } => {
                let (kind, memory) = self.state.allocations.diagnose(address);
                (if lacks_peer_access { Kind::PeerAccess } else { kind }, memory, Some(work_item))
            }
            Fault::Variable { work_item, .. } => (Kind::OutOfBounds, None, Some(work_item)),
            Fault::Stray { work_item, base, .. } => {
                (Kind::OutOfBounds, self.state.allocations.at(base), Some(work_item))
            }
            Fault::Race(ref race) => return kernel_race::report(&self.state, &self.command, race),
            // Its own check words that.
            Fault::Uninitialised { .. } => return true,
            Fault::Misaligned { work_item, place, .. } => (
                Kind::KernelFault,
                place::describe(place, &self.state.allocations).allocation,
                Some(work_item),
            ),
            Fault::Barrier { work_item, .. } | Fault::SubGroup { work_item, .. } => {
                (Kind::DivergentBarrier, None, Some(work_item))
            }
            Fault::BlockRestriction { work_item, .. } => (Kind::BlockLayout, None, Some(work_item)),
            Fault::Trap { work_item, .. } | Fault::DivisionByZero { work_item } => {
                (Kind::KernelFault, None, Some(work_item))
            }
            _ => (Kind::KernelFault, None, None),
        };
        let is_read = fault.access() == Some(Access::Read);
        let key = (
            kind,
            std::mem::discriminant(fault),
            self.command.kind.name(),
            source,
            is_read,
            memory.as_ref().map(|it| &it.made_at),
        );
        self.state.findings.report(key, || {
            let message = match (fault, &memory) {
                (&Fault::Memory { work_item, address, size, .. }, Some(memory)) => {
                    let verb = if is_read { "read" } else { "wrote" };
                    let lack = if lacks_peer_access { ", without peer access" } else { "" };
                    format!(
                        "work-item {work_item:?} {verb} {size} bytes, {}{lack}",
                        memory.locate(address)
                    )
                }
                (&Fault::Stray { work_item, address, size, .. }, Some(memory)) => {
                    let verb = if is_read { "read" } else { "wrote" };
                    format!("work-item {work_item:?} {verb} {size} bytes, {}, where another allocation is", memory.locate(address))
                }
                (&Fault::Misaligned { place, .. }, _) => {
                    format!("{fault}, {}", place::describe(place, &self.state.allocations).phrase)
                }
                _ => fault.to_string(),
            };
            let source = source.map(|(file, line)| zemock_exec::source_text(file, *line));
            let finding = Finding { work_item, source, ..Finding::new(kind, message) };
            with_allocation(memory.as_ref(), with_command(&self.command, finding))
        })
    }
}
