//! What kernels do wrong.

use std::sync::Arc;

use zemock_engine::{Access, Address, Fault, Memory, Region, Space};
use zemock_report::{Finding, Kind};

use crate::driver::Device;
use crate::driver::memory::{self, Reach};
use crate::observe::{Actor, Author, Deed, findings};

/// One execution of a launch, whose every access must be to bytes that were asked for.
pub struct CheckedLaunch {
    pub reach: Arc<Reach>,
    pub actor: Actor,
}

impl Memory for CheckedLaunch {
    fn region(&self, address: Address) -> Option<Region> {
        let region = self.reach.region(address)?;
        match self.reach.allocation(address) {
            Some(found) => found.holds(address, 1).then(|| found.exact_region()),
            None => Some(region),
        }
    }

    /// The launch goes on wherever it would have without the checks.
    fn forgives(&self, stray: &Fault) -> bool {
        let is_on_its_page =
            |region: Region| region.is_writable() || stray.access() == Some(Access::Read);
        let is_harmless = stray
            .address()
            .and_then(|address| self.reach.region(address))
            .is_some_and(is_on_its_page)
            || self.reach.forgives(stray);
        if is_harmless && !is_library_habit(&self.actor, stray) {
            report(&self.actor, Some(self.reach.device), stray);
        }
        is_harmless
    }
}

/// Reports a mistake after which the kernel goes on.
pub fn notice(actor: &Actor, fault: &Fault) {
    if !is_library_habit(actor, fault) {
        report(actor, None, fault);
    }
}

/// oneMKL's matrix kernels load a step beyond their buffers and drop the values, and its Cholesky
/// keeps values just beyond its local array. Its users can mend neither.
fn is_library_habit(actor: &Actor, fault: &Fault) -> bool {
    match fault {
        _ if !matches!(actor.deed, Deed::Kernel(_, Author::OneMkl)) => false,
        Fault::At { fault, .. } => is_library_habit(actor, fault),
        Fault::Memory { access, .. } => *access == Access::Read,
        Fault::Variable { space, .. } => *space == Space::Local,
        _ => false,
    }
}

/// Says whether the user has been told.
pub fn report(actor: &Actor, device: Option<&Device>, fault: &Fault) -> bool {
    let (source, fault) = match fault {
        Fault::At { file, line, fault } => (Some((file, line)), &**fault),
        _ => (None, fault),
    };
    let (kind, memory, work_item) = match *fault {
        Fault::Memory { address, work_item, .. } => {
            let is_foreign = memory::find(address)
                .zip(device)
                .is_some_and(|(it, device)| !Reach::allows(device, &it));
            let (kind, memory) = super::stray(address);
            (if is_foreign { Kind::PeerAccess } else { kind }, memory, Some(work_item))
        }
        Fault::Variable { work_item, .. } => (Kind::OutOfBounds, None, Some(work_item)),
        Fault::Barrier { work_item, .. } => (Kind::DivergentBarrier, None, Some(work_item)),
        Fault::Trap { work_item, .. } => (Kind::KernelFault, None, Some(work_item)),
        _ => (Kind::KernelFault, None, None),
    };
    let key = (
        kind,
        &actor.deed,
        source,
        fault.access() == Some(Access::Read),
        memory.as_ref().map(|it| &it.made),
    );
    findings::report(key, || {
        let message = match (fault, &memory) {
            (&Fault::Memory { work_item, access, address, size }, Some(memory)) => {
                let verb = if access == Access::Read { "read" } else { "wrote" };
                let lack = if kind == Kind::PeerAccess { ", without peer access" } else { "" };
                format!(
                    "work-item {work_item:?} {verb} {size} bytes, {}{lack}",
                    memory.locate(address)
                )
            }
            _ => fault.to_string(),
        };
        let source = source.map(|(file, line)| format!("{file}:{line}"));
        super::about(
            memory.as_ref(),
            actor.blame(Finding { work_item, source, ..Finding::new(kind, message) }),
        )
    })
}
