//! Looks at page faults before the application's own SIGSEGV handler does.
//!
//! A handler is never removed, because a thread that has just faulted may be about to enter it.
//! The application may meanwhile have put its own on top, and may call ours from there. So each
//! installation is a function of its own, which remembers the handler that it replaced.

use std::ffi::{c_int, c_void};
use std::io;
use std::sync::{Mutex, OnceLock};

/// In the error code that the processor gives.
const WRITE_BIT: i64 = 2;

pub struct PageFault {
    pub address: u64,
    pub is_write: bool,
    /// The address of the instruction that faulted.
    pub instruction: usize,
}

pub enum Disposition {
    /// The cause is gone, so the instruction runs again.
    Retry,
    /// The fault goes to the handler that was there before, or ends the process.
    PassOn,
}

/// Runs in a signal handler, so it must not allocate or take a lock that the thread may hold.
pub type Filter = fn(&PageFault) -> Disposition;

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

struct Installation {
    filter: Filter,
    replaced: libc::sigaction,
}

const HANDLERS: [Handler; 8] = [
    handle::<0>,
    handle::<1>,
    handle::<2>,
    handle::<3>,
    handle::<4>,
    handle::<5>,
    handle::<6>,
    handle::<7>,
];
static INSTALLATIONS: [OnceLock<Installation>; HANDLERS.len()] = [const { OnceLock::new() }; _];

/// Makes `filter` the first to see each page fault, unless it is already.
pub fn intercept(filter: Filter) -> io::Result<()> {
    static INSTALLING: Mutex<()> = Mutex::new(());
    let _installing = INSTALLING.lock();
    // SAFETY: the structure is plain data, and the call only fills it in.
    let current = unsafe {
        let mut current = std::mem::zeroed::<libc::sigaction>();
        libc::sigaction(libc::SIGSEGV, std::ptr::null(), &mut current);
        current
    };
    for (slot, handler) in INSTALLATIONS.iter().zip(HANDLERS) {
        let installation = slot.get_or_init(|| Installation { filter, replaced: current });
        if !std::ptr::fn_addr_eq(installation.filter, filter) {
            continue;
        }
        if current.sa_sigaction == handler as usize {
            return Ok(());
        }
        if installation.replaced.sa_sigaction == current.sa_sigaction {
            // The application's handler gets the mask and the stack that it asked for.
            let action = libc::sigaction {
                sa_sigaction: handler as usize,
                sa_flags: current.sa_flags & !libc::SA_RESETHAND | libc::SA_SIGINFO,
                ..current
            };
            // SAFETY: the handler has the type that the flags say, and is never unloaded.
            unsafe { libc::sigaction(libc::SIGSEGV, &action, std::ptr::null_mut()) };
            return Ok(());
        }
    }
    Err(io::Error::other("the program has replaced its SIGSEGV handler too many times"))
}

extern "C" fn handle<const SLOT: usize>(
    signal: c_int,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
) {
    let Some(Installation { filter, replaced }) = INSTALLATIONS[SLOT].get() else { return };
    // SAFETY: the kernel passes both structures, and the replaced handler has the type that its
    // flags say.
    unsafe {
        // Otherwise a process has sent the signal.
        let is_fault = (*info).si_code > 0;
        if is_fault {
            let registers = &(*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs;
            let fault = PageFault {
                address: (*info).si_addr() as u64,
                is_write: registers[libc::REG_ERR as usize] & WRITE_BIT != 0,
                instruction: registers[libc::REG_RIP as usize] as usize,
            };
            let errno = *libc::__errno_location();
            let disposition = filter(&fault);
            *libc::__errno_location() = errno;
            if let Disposition::Retry = disposition {
                return;
            }
        }
        if replaced.sa_flags & libc::SA_RESETHAND != 0 {
            libc::signal(signal, libc::SIG_DFL);
        }
        match replaced.sa_sigaction {
            libc::SIG_IGN if !is_fault => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                // A fault comes again when this returns.
                libc::signal(signal, libc::SIG_DFL);
                if !is_fault {
                    libc::raise(signal);
                }
            }
            handler if replaced.sa_flags & libc::SA_SIGINFO != 0 => {
                std::mem::transmute::<usize, Handler>(handler)(signal, info, context)
            }
            handler => std::mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal),
        }
    }
}

/// Whether a write to `address` would succeed now. The kernel tries, by adding zero atomically.
pub fn is_writable(address: u64) -> bool {
    const ADD_ZERO: c_int = libc::FUTEX_OP_ADD << 28;
    let (unused, word) = (0u32, address & !3);
    let operation = libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: no value changes, and a bad address gives an error.
    unsafe { libc::syscall(libc::SYS_futex, &unused, operation, 0, 0, word, ADD_ZERO) >= 0 }
}
