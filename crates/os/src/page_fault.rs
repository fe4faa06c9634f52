//! Looks at page faults before the application's own SIGSEGV handler does, and steps over them.
//!
//! A handler is never removed, because a thread that has just faulted may be about to enter it.
//! The application may meanwhile have put its own on top, and may call ours from there. So each
//! installation is a function of its own, which remembers the handler that it replaced.

use std::ffi::{c_int, c_void};
use std::io;
use std::sync::{Mutex, OnceLock};

use crate::signal::{SYNCHRONOUS, SignalSet};

/// In the error code that the processor gives.
const WRITE_BIT: i64 = 2;
/// In the processor's flags. It raises SIGTRAP after the next instruction.
const TRAP_FLAG: i64 = 0x100;

#[derive(Clone, Copy)]
pub struct PageFault {
    pub address: u64,
    pub is_write: bool,
    /// The address of the instruction that faulted.
    pub instruction: usize,
}

pub enum Disposition {
    /// The cause is gone, so the instruction runs again.
    Retry,
    /// The same, and then the function that [`intercept_steps`] was given.
    Step,
    /// The fault goes to the handler that was there before, or ends the process.
    PassOn,
}

/// Runs in a signal handler, so it must not allocate or take a lock that the thread may hold.
pub type Filter = fn(&PageFault) -> Disposition;

/// Gets the address of the next instruction. It runs in a signal handler, on the thread's own stack.
pub type Stepped = fn(usize);

#[derive(Clone, Copy)]
enum Hook {
    Fault(Filter),
    Step(Stepped),
}

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

struct Installation {
    hook: Hook,
    replaced: libc::sigaction,
}

const HANDLERS: [Handler; 12] = [
    handle::<0>,
    handle::<1>,
    handle::<2>,
    handle::<3>,
    handle::<4>,
    handle::<5>,
    handle::<6>,
    handle::<7>,
    handle::<8>,
    handle::<9>,
    handle::<10>,
    handle::<11>,
];
static INSTALLATIONS: [OnceLock<Installation>; HANDLERS.len()] = [const { OnceLock::new() }; _];

/// Makes `filter` see each page fault before the application does, unless it does already.
pub fn intercept(filter: Filter) -> io::Result<()> {
    install(Hook::Fault(filter))
}

/// Has `stepped` called after each instruction for which a filter has said [`Disposition::Step`].
pub fn intercept_steps(stepped: Stepped) -> io::Result<()> {
    install(Hook::Step(stepped))
}

fn install(hook: Hook) -> io::Result<()> {
    static INSTALLING: Mutex<()> = Mutex::new(());
    let _installing = INSTALLING.lock();
    let signal = if matches!(hook, Hook::Fault(_)) { libc::SIGSEGV } else { libc::SIGTRAP };
    // SAFETY: the structure is plain data, and the call only fills it in.
    let current = unsafe {
        let mut current = std::mem::zeroed::<libc::sigaction>();
        libc::sigaction(signal, std::ptr::null(), &mut current);
        current
    };
    let ours = |action: &libc::sigaction| {
        let slot = HANDLERS.iter().position(|&handler| handler as usize == action.sa_sigaction)?;
        INSTALLATIONS[slot].get()
    };
    if std::iter::successors(ours(&current), |it| ours(&it.replaced)).any(|it| it.hook.is(hook)) {
        return Ok(());
    }
    for (slot, handler) in INSTALLATIONS.iter().zip(HANDLERS) {
        let installation = slot.get_or_init(|| Installation { hook, replaced: current });
        if installation.hook.is(hook) && installation.replaced.sa_sigaction == current.sa_sigaction
        {
            // The application's handler gets the mask and the stack that it asked for.
            let mut action = libc::sigaction {
                sa_sigaction: handler as usize,
                sa_flags: current.sa_flags & !libc::SA_RESETHAND | libc::SA_SIGINFO,
                ..current
            };
            if let Hook::Step(_) = hook {
                action.sa_flags &= !libc::SA_ONSTACK;
                action.sa_mask = SignalSet::all_except(&SYNCHRONOUS).0;
            }
            // SAFETY: the handler has the type that the flags say, and is never unloaded.
            unsafe { libc::sigaction(signal, &action, std::ptr::null_mut()) };
            return Ok(());
        }
    }
    Err(io::Error::other("the program has replaced its SIGSEGV handler too many times"))
}

impl Hook {
    fn is(self, other: Self) -> bool {
        match (self, other) {
            (Self::Fault(one), Self::Fault(other)) => std::ptr::fn_addr_eq(one, other),
            (Self::Step(one), Self::Step(other)) => std::ptr::fn_addr_eq(one, other),
            _ => false,
        }
    }

    /// Says whether it has dealt with a signal that the processor raised, with `code` and `address`.
    fn run(self, code: c_int, address: u64, registers: &mut [libc::greg_t]) -> bool {
        let instruction = registers[libc::REG_RIP as usize] as usize;
        let is_write = registers[libc::REG_ERR as usize] & WRITE_BIT != 0;
        let flags = &mut registers[libc::REG_EFL as usize];
        match self {
            Self::Fault(filter) => match filter(&PageFault { address, is_write, instruction }) {
                Disposition::Retry => {}
                Disposition::Step => *flags |= TRAP_FLAG,
                Disposition::PassOn => return false,
            },
            Self::Step(stepped) if code == libc::TRAP_TRACE => {
                *flags &= !TRAP_FLAG;
                stepped(instruction);
            }
            Self::Step(_) => return false,
        }
        true
    }
}

extern "C" fn handle<const SLOT: usize>(
    signal: c_int,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
) {
    let Some(Installation { hook, replaced }) = INSTALLATIONS[SLOT].get() else { return };
    // SAFETY: the kernel passes both structures, and the replaced handler has the type that its
    // flags say.
    unsafe {
        // Otherwise a process has sent the signal.
        let is_fault = (*info).si_code > 0;
        if is_fault {
            let registers = &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs;
            let errno = *libc::__errno_location();
            let is_dealt_with = hook.run((*info).si_code, (*info).si_addr() as u64, registers);
            *libc::__errno_location() = errno;
            if is_dealt_with {
                return;
            }
        }
        if replaced.sa_flags & libc::SA_RESETHAND != 0 {
            libc::signal(signal, libc::SIG_DFL);
        }
        match replaced.sa_sigaction {
            libc::SIG_IGN if !is_fault => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                // A page fault comes again when this returns.
                libc::signal(signal, libc::SIG_DFL);
                if !is_fault || signal != libc::SIGSEGV {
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
