//! Explains the fault when the host touches device memory, and then lets it take its course.
//!
//! A signal handler must not allocate, and may be on a small stack. So it only notes the facts, and
//! waits while a thread that stands by writes the finding.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use zemock_engine::Address;
use zemock_os::page_fault::{self, Disposition, PageFault};
use zemock_report::{Finding, Kind};

use crate::driver::schedule::CALLERS;
use crate::driver::{memory, process};
use crate::observe::{Frames, Stack, findings, is_checking};

/// The thread that faulted may hold a lock that the report needs, such as the allocator's.
const PATIENCE: Duration = Duration::from_secs(30);

static HAS_REPORTER: AtomicBool = AtomicBool::new(false);
/// The standard library's locks are plain futexes, which allocate nothing.
static UNREPORTED: Mutex<Option<HostAccess>> = Mutex::new(None);
static CHANGED: Condvar = Condvar::new();

#[derive(Clone, Copy)]
struct HostAccess {
    address: Address,
    is_write: bool,
    instruction: usize,
    frames: Frames,
}

pub fn catch_accesses() {
    let _first_of_its_kind = page_fault::intercept(on_fault);
}

/// There is now memory that the host must not touch.
pub fn allocating_remote_memory() {
    if is_checking() && !HAS_REPORTER.swap(true, SeqCst) {
        match CALLERS.vacancy() {
            Ok(thread) => thread.fill(Box::new(report_accesses)),
            Err(_) => HAS_REPORTER.store(false, SeqCst),
        }
    }
}

fn unreported() -> MutexGuard<'static, Option<HostAccess>> {
    UNREPORTED.lock().unwrap_or_else(PoisonError::into_inner)
}

fn on_fault(&PageFault { address, is_write, instruction }: &PageFault) -> Disposition {
    let address = Address(address);
    if HAS_REPORTER.load(SeqCst) && !process::is_forked() && memory::may_be_remote(address) {
        let access = HostAccess { address, is_write, instruction, frames: Frames::here() };
        let await_report =
            |slot| CHANGED.wait_timeout_while(slot, PATIENCE, |it: &mut Option<_>| it.is_some());
        if let Ok((mut slot, _)) = await_report(unreported()) {
            *slot = Some(access);
            CHANGED.notify_all();
            drop(await_report(slot));
        }
    }
    Disposition::PassOn
}

fn report_accesses() {
    while let Ok(Some(access)) = CHANGED.wait_while(unreported(), |it| it.is_none()).map(|it| *it) {
        let _bug = std::panic::catch_unwind(|| report(access));
        *unreported() = None;
        CHANGED.notify_all();
    }
}

fn report(HostAccess { address, is_write, instruction, frames }: HostAccess) {
    let Some(memory) = memory::trace(address) else { return };
    let stack = Stack::from(frames).interrupted_at(instruction);
    let verb = if is_write { "wrote" } else { "read" };
    let message = format!("the host {verb} device memory, {}", memory.locate(address));
    let finding = || Finding { stack: stack.describe(), ..Finding::new(Kind::HostAccess, message) };
    findings::report(&stack, || super::about(Some(&memory), finding()));
}
