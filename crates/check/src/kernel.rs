//! Reports what kernels do wrong: accesses out of bounds, divergent barriers and other faults.

use std::sync::Arc;

use zemock_exec::{Access, AccessRange, Address, Fault, Space, SyncAccess};
use zemock_report::{Finding, Kind};
use zemock_runtime::observer::*;

use crate::CheckState;
use crate::allocations::with_allocation;
use crate::findings::with_command;
use crate::stack::Stack;

pub struct KernelFaults(Arc<CheckState>);

/// Whose code a module is. Anyone can give a kernel any name, so this goes by the library that
/// created the module.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Author {
    #[default]
    Application,
    OneMkl,
}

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
        if Stack::here().caller().is_some_and(|file| file.starts_with("libmkl_")) {
            module.attachments.get_or_init(|| Author::OneMkl);
        }
    }

    fn submitted(
        &self,
        Submission { command, .. }: &Submission,
    ) -> Option<Box<dyn CommandObserver>> {
        let CommandKind::Kernel { module, .. } = &command.kind else { return None };
        let launch = Launch {
            state: self.0.clone(),
            command: command.clone(),
            author: *module.attachments.get(),
        };
        Some(Box::new(Submitted(Arc::new(launch))))
    }
}

struct Submitted(Arc<Launch>);

impl CommandObserver for Submitted {
    fn started(&mut self, _: Order, _: &SignalInfo) -> Option<Arc<dyn ExecutionObserver>> {
        Some(self.0.clone())
    }
}

impl zemock_exec::Observer for Launch {
    fn accessed(&self, _: &mut dyn Iterator<Item = AccessRange>) {}

    fn synchronised(&self, _: SyncAccess, _: Address) {}

    fn non_fatal_fault(&self, fault: Fault) {
        if !(self.author == Author::OneMkl && is_habit_of_onemkl(&fault)) {
            self.report(&fault, false);
        }
    }
}

impl ExecutionObserver for Launch {
    fn failed(&self, fault: &Fault, lacks_peer_access: bool) -> bool {
        self.report(fault, lacks_peer_access)
    }
}

/// oneMKL's matrix kernels load a step beyond their buffers and drop the values, and its Cholesky
/// keeps values just beyond its local array. Its users can mend neither. Any other stray read may
/// come of a size that its user has got wrong.
fn is_habit_of_onemkl(fault: &Fault) -> bool {
    match fault {
        Fault::At { fault, .. } => is_habit_of_onemkl(fault),
        Fault::Memory { is_read_ahead, .. } => *is_read_ahead,
        Fault::Variable { space, .. } => *space == Space::Local,
        _ => false,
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
            Fault::Barrier { work_item, .. } => (Kind::DivergentBarrier, None, Some(work_item)),
            Fault::BlockRestriction { work_item, .. } => (Kind::BlockLayout, None, Some(work_item)),
            Fault::Trap { work_item, .. } => (Kind::KernelFault, None, Some(work_item)),
            _ => (Kind::KernelFault, None, None),
        };
        let is_read = fault.access() == Some(Access::Read);
        let key = (
            kind,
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
                _ => fault.to_string(),
            };
            let source = source.map(|(file, line)| format!("{file}:{line}"));
            let finding = Finding { work_item, source, ..Finding::new(kind, message) };
            with_allocation(memory.as_ref(), with_command(&self.command, finding))
        })
    }
}
