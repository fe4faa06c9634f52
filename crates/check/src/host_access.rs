//! Explains the fault when the host touches device memory, and then lets it take its course.
//!
//! A signal handler must not allocate, and may be on a small stack. So it only notes the facts, and
//! waits while a thread that stands by writes the finding.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::Duration;

use zemock_exec::Address;
use zemock_os::page_fault::{self, Disposition, PageFault};
use zemock_os::thread::{self, ThreadId};
use zemock_report::{Finding, Kind};
use zemock_runtime::memory::DEVICE_TAG;
use zemock_runtime::observer::{AllocationInfo, Observer};

use crate::CheckState;
use crate::allocations::with_allocation;
use crate::stack::{Frames, Stack};

/// The thread that faulted may hold a lock that the report needs, such as the allocator's.
const PATIENCE: Duration = Duration::from_secs(30);

/// A signal handler takes no argument, so it serves the first checks of the process.
static ACTIVE: OnceLock<Weak<HostAccesses>> = OnceLock::new();

pub struct HostAccesses {
    state: Arc<CheckState>,
    /// The process that has started the thread. A forked child does not have that.
    started_in: OnceLock<Option<u32>>,
    reporter: OnceLock<ThreadId>,
    /// The standard library's locks are plain futexes, which allocate nothing.
    unreported: Mutex<Option<HostAccess>>,
    changed: Condvar,
}

#[derive(Clone, Copy)]
struct HostAccess {
    address: Address,
    is_write: bool,
    instruction: usize,
    frames: Frames,
}

impl HostAccesses {
    pub fn new(state: Arc<CheckState>) -> Arc<Self> {
        let (started_in, reporter, unreported, changed) = Default::default();
        let check = Arc::new(Self { state, started_in, reporter, unreported, changed });
        if ACTIVE.set(Arc::downgrade(&check)).is_ok() {
            let _first_of_its_kind = page_fault::intercept(on_fault);
        }
        check
    }

    pub fn reporter(&self) -> Option<ThreadId> {
        self.reporter.get().copied()
    }

    fn lock(&self) -> MutexGuard<'_, Option<HostAccess>> {
        self.unreported.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs in the signal handler.
    fn hand_over(&self, access: HostAccess) {
        let is_pending = |access: &mut Option<_>| access.is_some();
        if let Ok((mut slot, _)) =
            self.changed.wait_timeout_while(self.lock(), PATIENCE, is_pending)
        {
            *slot = Some(access);
            self.changed.notify_all();
            drop(self.changed.wait_timeout_while(slot, PATIENCE, is_pending));
        }
    }

    fn serve(&self) {
        self.reporter.get_or_init(ThreadId::current);
        while let Ok(Some(access)) =
            self.changed.wait_while(self.lock(), |it| it.is_none()).map(|it| *it)
        {
            let _bug = catch_unwind(AssertUnwindSafe(|| self.report(access)));
            *self.lock() = None;
            self.changed.notify_all();
        }
    }

    fn report(&self, HostAccess { address, is_write, instruction, frames }: HostAccess) {
        let Some(memory) = self.state.allocations.meant_for(address) else { return };
        let stack = Stack::from(frames).interrupted_at(instruction, instruction);
        self.state.findings.report(&stack, || {
            let verb = if is_write { "wrote" } else { "read" };
            let message = format!("the host {verb} device memory, {}", memory.locate(address));
            let finding =
                Finding { stack: stack.describe(), ..Finding::new(Kind::HostAccess, message) };
            with_allocation(Some(&memory), finding)
        });
    }
}

impl Observer for HostAccesses {
    /// The thread is needed once there is memory that the host must not touch.
    fn allocated(&self, allocation: &AllocationInfo) {
        let start = || {
            let check = active().filter(|active| std::ptr::eq(&**active, self))?;
            thread::spawn("zemock-check", move || check.serve()).ok().map(|()| std::process::id())
        };
        if allocation.is_remote {
            self.started_in.get_or_init(start);
        }
    }
}

fn active() -> Option<Arc<HostAccesses>> {
    ACTIVE.get()?.upgrade()
}

fn on_fault(&PageFault { address, is_write, instruction }: &PageFault) -> Disposition {
    if let Some(check) = active()
        && check.started_in.get() == Some(&Some(std::process::id()))
        && (address & DEVICE_TAG == DEVICE_TAG
            || check.state.allocations.is_remote(Address(address)))
    {
        check.hand_over(HostAccess {
            address: Address(address),
            is_write,
            instruction,
            frames: Frames::here(),
        });
    }
    Disposition::PassOn
}
