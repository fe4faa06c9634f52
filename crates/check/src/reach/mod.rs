//! Finds live memory that a command uses, though a card need not be able to reach it: it is another
//! context's, it is not resident, or it is too far from a kernel's argument.

mod contexts;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use parking_lot::RwLock;
use smallvec::SmallVec;
use zemock_exec::{Access, AccessRange, Address, Fault, SyncAccess};
use zemock_report::{Finding, Kind};
use zemock_runtime::observer::*;

use crate::CheckState;
use crate::allocations::{AllocationRecord, with_allocation};
use crate::findings::{source_of, with_command};
use crate::in_use::WAIT_FIRST;
use crate::stack::Stack;

pub struct Reach(Arc<Shared>);

struct Shared {
    state: Arc<CheckState>,
    /// By the id of the allocation.
    memory: RwLock<HashMap<u64, Memory>>,
    /// How many commands have been submitted.
    commands: AtomicU64,
    /// Until one of these, a kernel with all the indirect flags reaches everything.
    contexts_obtained: AtomicU64,
    has_evicted: AtomicBool,
}

#[derive(Default)]
struct Memory {
    context: Option<Arc<ContextInfo>>,
    /// The last call for each card.
    residency: HashMap<usize, Residency>,
}

#[derive(Clone)]
enum Residency {
    Resident,
    /// When so many commands had been submitted.
    Evicted(u64, Stack),
}

/// Attached to the progress of a stream.
struct QueueContext(Option<Arc<ContextInfo>>);

/// Why a command should not have used an allocation.
enum Mistake {
    OtherContext,
    /// With the call that evicted it, if one did.
    NotResident(Option<Stack>),
    EvictedMeanwhile(Stack),
}

impl Reach {
    pub fn new(state: Arc<CheckState>) -> Self {
        let (memory, commands, contexts_obtained, has_evicted) = Default::default();
        Self(Arc::new(Shared { state, memory, commands, contexts_obtained, has_evicted }))
    }

    fn set_residency(&self, allocation: &AllocationInfo, card: usize, residency: Residency) {
        self.0.memory.write().entry(allocation.id).or_default().residency.insert(card, residency);
    }
}

impl Observer for Reach {
    fn allocated_in(&self, allocation: &AllocationInfo, context: &Arc<ContextInfo>) {
        self.0.memory.write().entry(allocation.id).or_default().context = Some(context.clone());
    }

    fn deallocated(&self, allocation: &AllocationInfo) {
        self.0.memory.write().remove(&allocation.id);
    }

    fn made_resident(&self, allocation: &AllocationInfo, card: usize) {
        self.set_residency(allocation, card, Residency::Resident);
    }

    fn releasing(&self, object: Release) {
        if let Release::Residency(allocation, card) = object {
            self.0.has_evicted.store(true, SeqCst);
            let evicted = Residency::Evicted(self.0.commands.load(SeqCst), Stack::here());
            self.set_residency(allocation, card, evicted);
        }
    }

    fn context_obtained(&self, context: &ContextInfo) {
        self.0.contexts_obtained.fetch_add(1, SeqCst);
        contexts::obtained(context);
    }

    fn queue_created(&self, progress: &SignalInfo, context: &Arc<ContextInfo>) {
        progress.attachments.get_or_init(|| QueueContext(Some(context.clone())));
    }

    fn submitted(&self, submission: &Submission) -> Option<Box<dyn CommandObserver>> {
        let &Submission { id, ref command, progress, allocations, launch, .. } = submission;
        self.0.commands.fetch_max(id.0 + 1, SeqCst);
        let context = progress.attachments.get_or_init(|| QueueContext(None)).0.as_ref();
        let mut command = Command {
            shared: self.0.clone(),
            id,
            info: command.clone(),
            context: context.filter(|_| command.kind.is_work())?.clone(),
            named: allocations.iter().map(|allocation| allocation.id).collect(),
            indirect: launch.map(|launch| launch.indirect),
            stack: None,
        };
        if allocations.iter().any(|allocation| command.is_foreign(allocation)) {
            command.stack = Some(Stack::here());
        } else if launch.is_none() {
            return None;
        }
        Some(Box::new(WhileRunning(Arc::new(command))))
    }
}

struct Command {
    shared: Arc<Shared>,
    id: CommandId,
    info: CommandInfo,
    context: Arc<ContextInfo>,
    /// The ids of the allocations that it names, which the driver makes resident.
    named: SmallVec<[u64; 4]>,
    /// None unless it is a kernel.
    indirect: Option<IndirectAccess>,
    /// Where it was submitted, if it names another context's memory.
    stack: Option<Stack>,
}

impl Command {
    fn reaches_everything(&self) -> bool {
        self.indirect.is_some_and(|it| it.host && it.device && it.shared)
            && self.shared.contexts_obtained.load(SeqCst) < 2
            && !self.shared.has_evicted.load(SeqCst)
    }

    /// A copy takes whatever the host can reach, from any context or from none.
    fn is_foreign(&self, allocation: &AllocationInfo) -> bool {
        let memory = self.shared.memory.read();
        let home = memory.get(&allocation.id).and_then(|it| it.context.as_ref());
        (self.indirect.is_some() || allocation.kind == MemoryKind::Device)
            && home.is_some_and(|home| contexts::are_mixed_up(home, &self.context))
    }

    fn mistake_in(&self, allocation: &AllocationInfo) -> Option<Mistake> {
        if self.is_foreign(allocation) {
            return Some(Mistake::OtherContext);
        }
        // The driver sees to modules, images and virtual mappings.
        let is_up_to_us = matches!(allocation.owner, Owner::Application | Owner::Ipc);
        let indirect =
            self.indirect.filter(|_| is_up_to_us && !self.named.contains(&allocation.id))?;
        let has_flag = match allocation.kind {
            MemoryKind::Host => indirect.host,
            MemoryKind::Device => indirect.device,
            MemoryKind::Shared => indirect.shared,
        };
        let (memory, card) = (self.shared.memory.read(), self.info.engine.tile.card);
        match memory.get(&allocation.id).and_then(|it| it.residency.get(&card)).cloned() {
            Some(Residency::Evicted(commands, stack)) if self.id.0 < commands => {
                Some(Mistake::EvictedMeanwhile(stack))
            }
            _ if has_flag => None,
            Some(Residency::Resident) => None,
            Some(Residency::Evicted(_, stack)) => Some(Mistake::NotResident(Some(stack))),
            None => Some(Mistake::NotResident(None)),
        }
    }

    /// Returns the allocation that it has checked.
    fn check(
        &self,
        address: Address,
        access: Access,
        range: Option<&AccessRange>,
    ) -> Option<AllocationInfo> {
        let allocations = &self.shared.state.allocations;
        let allocation = allocations.info_at(address)?;
        if let Some(mistake) = self.mistake_in(&allocation) {
            self.report(&mistake, &allocations.at(address)?, address, access, range);
        }
        Some(allocation)
    }

    fn report(
        &self,
        mistake: &Mistake,
        memory: &AllocationRecord,
        address: Address,
        access: Access,
        range: Option<&AccessRange>,
    ) {
        let (kind, what, stack) = match mistake {
            // A library may keep a buffer from one call to the next.
            Mistake::OtherContext
                if memory.made_at.caller().is_some_and(|it| it.starts_with("libmkl_")) =>
            {
                return;
            }
            Mistake::OtherContext => (Kind::PeerAccess, "of another context", self.stack.as_ref()),
            Mistake::NotResident(None) => (Kind::NotResident, "that is not resident", None),
            Mistake::NotResident(stack) => {
                (Kind::NotResident, "that has been evicted", stack.as_ref())
            }
            Mistake::EvictedMeanwhile(stack) => {
                (Kind::InUse, "that was evicted after its submission", Some(stack))
            }
        };
        let key = (kind, self.info.kind.name(), &memory.made_at);
        self.shared.state.findings.report(key, || {
            let verb = if access == Access::Write { "wrote" } else { "read" };
            let first = range.and_then(|it| it.work_item_among(&it.addresses));
            let (address, work_item) = first.map_or((address, None), |(at, id)| (at, Some(id)));
            let (command, place) = (&self.info.kind, memory.locate(address));
            let who = work_item.map(|it| format!("work-item {it:?} of ")).unwrap_or_default();
            let remedy = match mistake {
                Mistake::OtherContext => {
                    "allocate it in the context of the queue that uses it".into()
                }
                Mistake::NotResident(_) => format!(
                    "make it a pointer argument, set the kernel's indirect access flag {}, or call \
                     zeContextMakeMemoryResident",
                    format!("{:?}", memory.info.kind).to_uppercase()
                ),
                Mistake::EvictedMeanwhile(_) => WAIT_FIRST.into(),
            };
            let finding = Finding {
                work_item,
                source: range.and_then(source_of),
                stack: stack.map(Stack::describe).unwrap_or_default(),
                notes: vec![remedy],
                ..Finding::new(kind, format!("{who}{command} {verb} memory {what}, {place}"))
            };
            with_allocation(Some(memory), with_command(&self.info, finding))
        });
    }
}

impl zemock_exec::Observer for Command {
    fn accessed(&self, accesses: &mut dyn Iterator<Item = AccessRange>) {
        if self.reaches_everything() {
            return;
        }
        let mut checked: Option<AllocationInfo> = None;
        for range in accesses {
            let address = Address(range.addresses.start);
            if !checked.is_some_and(|it| it.maps(address)) {
                checked = self.check(address, range.access, Some(&range));
            }
        }
    }

    fn synchronised(&self, how: SyncAccess, address: Address) {
        self.check(
            address,
            if how == SyncAccess::Write { Access::Write } else { Access::Read },
            None,
        );
    }

    fn non_fatal_fault(&self, _: Fault) {}
}

impl ExecutionObserver for Command {
    fn overflowed_offset(&self, fault: &Fault) -> bool {
        let (source, fault) = match fault {
            Fault::At { file, line, fault } => {
                (Some(zemock_exec::source_text(file, *line)), &**fault)
            }
            _ => (None, fault),
        };
        let &Fault::Memory { work_item, access, address, size, .. } = fault else { return false };
        let Some(memory) = self.shared.state.allocations.at(address) else { return false };
        self.shared.state.findings.report((Kind::LargeBuffer, self.info.kind.name()), || {
            let verb = if access == Access::Write { "wrote" } else { "read" };
            let message = format!(
                "work-item {work_item:?} {verb} {size} bytes, {}, which is 4 GiB or more past its argument",
                memory.locate(address)
            );
            let remedy = "on this card, build the module with -ze-opt-greater-than-4GB-buffer-required";
            let finding = Finding {
                work_item: Some(work_item),
                source,
                notes: vec![remedy.into()],
                ..Finding::new(Kind::LargeBuffer, message)
            };
            with_allocation(Some(&memory), with_command(&self.info, finding))
        })
    }
}
