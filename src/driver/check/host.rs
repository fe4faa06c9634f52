//! Explains the fault when the host touches device memory, and then lets it take its course.

use std::ffi::{c_int, c_void};

use once_cell::sync::OnceCell;
use zemock_engine::Address;
use zemock_report::{Finding, Kind};

use crate::driver::{memory, process};
use crate::observe::{Stack, findings};

/// In the error code of a page fault.
const WRITE_BIT: i64 = 2;

static EARLIER: OnceCell<libc::sigaction> = OnceCell::new();

pub fn catch_accesses() {
    // SAFETY: the structures are plain data, and the library is never unloaded.
    unsafe {
        let mut action = std::mem::zeroed::<libc::sigaction>();
        libc::sigaction(libc::SIGSEGV, std::ptr::null(), &mut action);
        EARLIER.get_or_init(|| action);
        // The program's handler gets the mask and the stack that it asked for.
        action.sa_sigaction = on_fault as extern "C" fn(_, _, _) as usize;
        action.sa_flags |= libc::SA_SIGINFO;
        libc::sigaction(libc::SIGSEGV, &action, std::ptr::null_mut());
    }
}

extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let Some(earlier) = EARLIER.get() else { return };
    // SAFETY: the kernel passes both structures, and the earlier handler has the type that its
    // flags say.
    unsafe {
        let is_fault = (*info).si_code > 0;
        let address = Address((*info).si_addr() as u64);
        if is_fault && !process::is_forked() && memory::may_be_remote(address) {
            let registers = &(*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs;
            let is_write = registers[libc::REG_ERR as usize] & WRITE_BIT != 0;
            explain(address, is_write, registers[libc::REG_RIP as usize] as usize);
        }
        match earlier.sa_sigaction {
            libc::SIG_IGN if !is_fault => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                // A fault comes again when this returns.
                libc::signal(signal, libc::SIG_DFL);
                if !is_fault {
                    libc::raise(signal);
                }
            }
            handler if earlier.sa_flags & libc::SA_SIGINFO != 0 => {
                std::mem::transmute::<usize, extern "C" fn(_, _, _)>(handler)(signal, info, context)
            }
            handler => std::mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal),
        }
    }
}

/// The fault is in the application's own code, so no lock of ours or of the allocator is held.
fn explain(address: Address, is_write: bool, instruction: usize) {
    let stack = Stack::here().interrupted_at(instruction);
    let report = move || {
        let Some(memory) = memory::trace(address) else { return };
        let verb = if is_write { "wrote" } else { "read" };
        let message = format!("the host {verb} device memory, {}", memory.locate(address));
        let finding =
            || Finding { stack: stack.describe(), ..Finding::new(Kind::HostAccess, message) };
        findings::report(&stack, || super::about(Some(&memory), finding()));
    };
    // A signal stack may be too small to read debug information on.
    let _ = std::thread::Builder::new().spawn(report).map(std::thread::JoinHandle::join);
}
