//! Makes one observer of several, since the runtime knows only one.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;
use zemock_exec::{AccessRange, Address, Fault, KnownAllocation, SyncAccess};
use zemock_runtime::observer::*;

/// Passes each event to all of these, in order.
pub struct FanOut<T>(pub SmallVec<[T; 4]>);

impl Observer for FanOut<Arc<dyn Observer>> {
    fn allocated(&self, allocation: &AllocationInfo) {
        self.0.iter().for_each(|it| it.allocated(allocation));
    }

    fn deallocated(&self, allocation: &AllocationInfo) {
        self.0.iter().for_each(|it| it.deallocated(allocation));
    }

    fn allocated_in(&self, allocation: &AllocationInfo, context: &Arc<ContextInfo>) {
        self.0.iter().for_each(|it| it.allocated_in(allocation, context));
    }

    fn exposed(&self, allocation: &AllocationInfo) {
        self.0.iter().for_each(|it| it.exposed(allocation));
    }

    fn made_resident(&self, allocation: &AllocationInfo, card: usize) {
        self.0.iter().for_each(|it| it.made_resident(allocation, card));
    }

    fn context_obtained(&self, context: &ContextInfo) {
        self.0.iter().for_each(|it| it.context_obtained(context));
    }

    fn queue_created(&self, progress: &SignalInfo, context: &Arc<ContextInfo>) {
        self.0.iter().for_each(|it| it.queue_created(progress, context));
    }

    fn host_kernels_expected(&self) {
        self.0.iter().for_each(|it| it.host_kernels_expected());
    }

    fn module_created(&self, module: &ModuleInfo) {
        self.0.iter().for_each(|it| it.module_created(module));
    }

    fn releasing(&self, object: Release) {
        self.0.iter().for_each(|it| it.releasing(object));
    }

    fn submitted(&self, command: &Submission) -> Option<Box<dyn CommandObserver>> {
        Some(Box::new(FanOut(self.0.iter().filter_map(|it| it.submitted(command)).collect())))
    }

    fn host_signals(&self, signal: &SignalInfo) {
        self.0.iter().for_each(|it| it.host_signals(signal));
    }

    fn host_saw(&self, signal: &SignalInfo) {
        self.0.iter().for_each(|it| it.host_saw(signal));
    }

    fn host_blocked(&self, wait: Arc<dyn PendingWait>) -> Option<Box<dyn WaitObserver>> {
        Some(Box::new(FanOut(
            self.0.iter().filter_map(|it| it.host_blocked(wait.clone())).collect(),
        )))
    }
}

impl CommandObserver for FanOut<Box<dyn CommandObserver>> {
    fn waited(&mut self, signal: &SignalInfo, progress: &SignalInfo) {
        self.0.iter_mut().for_each(|it| it.waited(signal, progress));
    }

    fn started(
        &mut self,
        order: Order,
        progress: &SignalInfo,
    ) -> Option<Arc<dyn ExecutionObserver>> {
        let mut all: SmallVec<_> =
            self.0.iter_mut().filter_map(|it| it.started(order, progress)).collect();
        // To have one at all makes a kernel slower.
        if all.len() > 1 { Some(Arc::new(FanOut(all))) } else { all.pop() }
    }

    fn finished(self: Box<Self>, end: &Completion) {
        self.0.into_iter().for_each(|it| it.finished(end));
    }
}

impl zemock_exec::Observer for FanOut<Arc<dyn ExecutionObserver>> {
    fn accessed(&self, accesses: &mut dyn Iterator<Item = AccessRange>) {
        let accesses: Vec<_> = accesses.collect();
        self.0.iter().for_each(|it| it.accessed(&mut accesses.iter().cloned()));
    }

    fn synchronised(&self, how: SyncAccess, address: Address) {
        self.0.iter().for_each(|it| it.synchronised(how, address));
    }

    fn non_fatal_fault(&self, fault: Fault) {
        self.0.iter().for_each(|it| it.non_fatal_fault(fault.clone()));
    }

    fn defined(&self, addresses: Range<u64>) {
        self.0.iter().for_each(|it| it.defined(addresses.clone()));
    }

    fn allocation(&self, address: Address) -> Option<KnownAllocation> {
        self.0.iter().find_map(|it| it.allocation(address))
    }

    fn trusts_variables(&self) -> bool {
        self.0.iter().any(|it| it.trusts_variables())
    }
}

impl ExecutionObserver for FanOut<Arc<dyn ExecutionObserver>> {
    fn synchronised_outside(&self, how: SyncAccess) {
        self.0.iter().for_each(|it| it.synchronised_outside(how));
    }

    fn spun(&self) {
        self.0.iter().for_each(|it| it.spun());
    }

    fn resets(&self, signal: &SignalInfo) {
        self.0.iter().for_each(|it| it.resets(signal));
    }

    fn overflowed_offset(&self, fault: &Fault) -> bool {
        self.0.iter().filter(|it| it.overflowed_offset(fault)).count() > 0
    }

    fn copied(&self, to: Address, from: Address, size: u64) {
        self.0.iter().for_each(|it| it.copied(to, from, size));
    }

    fn failed(&self, fault: &Fault, lacks_peer_access: bool) -> bool {
        self.0.iter().filter(|it| it.failed(fault, lacks_peer_access)).count() > 0
    }
}

impl WaitObserver for FanOut<Box<dyn WaitObserver>> {
    fn still_blocked(&mut self) {
        self.0.iter_mut().for_each(|it| it.still_blocked());
    }
}
