//! Keeps protected pages from breaking the application's calls.
//!
//! A system call that is given one fails with EFAULT, and a thread dies that faults while it blocks
//! the signal or has taken over its handler. So the functions of the C library that can lead there are
//! redirected, and suspend the watch. Where that cannot be enough, it is suspended for good.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString, c_int};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, PoisonError};

use super::{is_in_charge, may_be_added, resume, suspend, with_state};
use crate::imports::{File, visit_files};
use crate::interposition;

/// These hand memory to other processes, to devices or to the kernel, for use at any later time.
const DIRECT_LIBRARIES: [&str; 6] =
    ["libmpi", "libfabric", "libibverbs", "libucp", "liburing", "libaio"];
const DIRECT_FUNCTIONS: [&str; 5] =
    ["process_vm_", "vmsplice", "aio_read", "aio_write", "lio_listio"];

const OUR_SIGNALS: [c_int; 2] = [libc::SIGSEGV, libc::SIGTRAP];

/// What a function may do that a protected page would break.
#[derive(Clone, Copy)]
enum Hazard {
    /// The argument with this index is a buffer for the kernel.
    Buffer(usize),
    /// It takes a list of buffers.
    Buffers,
    /// It replaces the handler of the signal that is its first argument.
    Handler,
    /// It blocks the signals of its second argument, which new threads inherit.
    Mask,
}

/// All the functions take at most this many integers and pointers, and give one.
type Function =
    unsafe extern "C-unwind" fn(usize, usize, usize, usize, usize, usize, usize) -> usize;

macro_rules! redirected {
    ($($hazard:expr => $($name:ident)*;)*) => {
        #[allow(non_camel_case_types)]
        enum Index { $($($name,)*)* }

        const CALLS: &[(&str, Hazard, Function)] =
            &[$($((stringify!($name), $hazard, forward::<{ Index::$name as usize }>),)*)*];
    };
}

redirected! {
    Hazard::Buffer(0) => fread fwrite fread_unlocked fwrite_unlocked __fread_chk __fread_unlocked_chk
        fputs puts getrandom getentropy mlock mlock2;
    Hazard::Buffer(1) => read write pread pwrite pread64 pwrite64 __read_chk __pread_chk __pread64_chk
        send sendto recv recvfrom __recv_chk __recvfrom_chk;
    Hazard::Buffer(2) => syscall;
    Hazard::Buffers => readv writev preadv pwritev preadv64 pwritev64 preadv2 pwritev2 preadv64v2
        pwritev64v2 sendmsg recvmsg sendmmsg recvmmsg;
    Hazard::Handler => sigaction signal __sysv_signal;
    Hazard::Mask => sigprocmask pthread_sigmask;
}

static ORIGINALS: [AtomicUsize; CALLS.len()] = [const { AtomicUsize::new(0) }; _];
static HAS_GIVEN_UP: AtomicBool = AtomicBool::new(false);

/// A thread may be cancelled in here, so this holds nothing that needs dropping. The watch then stays
/// suspended.
unsafe extern "C-unwind" fn forward<const INDEX: usize>(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
    g: usize,
) -> usize {
    // SAFETY: the original is found before anything is redirected, and ignores surplus arguments. The
    // application vouches for the others.
    unsafe {
        let is_suspended = keeping_errno(|| suspend_for(CALLS[INDEX].1, [a, b, c]));
        let original = std::mem::transmute::<usize, Function>(ORIGINALS[INDEX].load(SeqCst));
        let result = original(a, b, c, d, e, f, g);
        if is_suspended {
            keeping_errno(resume);
        }
        result
    }
}

fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: each thread has this variable.
    let (errno, before) = unsafe { (libc::__errno_location(), *libc::__errno_location()) };
    let result = work();
    // SAFETY: as above.
    unsafe { *errno = before };
    result
}

/// Says whether the watch is to be resumed after the call.
///
/// # Safety
/// These are the first arguments of a function with that hazard.
unsafe fn suspend_for(hazard: Hazard, arguments: [usize; 3]) -> bool {
    let is_needed = match hazard {
        _ if HAS_GIVEN_UP.load(SeqCst) => false,
        Hazard::Buffer(index) => {
            let address = arguments[index] as u64;
            may_be_added(address)
                && is_in_charge()
                && with_state(|state| state.added_at(address).is_some())
        }
        Hazard::Buffers => is_in_charge(),
        Hazard::Handler => OUR_SIGNALS.contains(&(arguments[0] as c_int)) && is_in_charge(),
        Hazard::Mask => {
            let (how, set) = (arguments[0] as c_int, arguments[1] as *const libc::sigset_t);
            // SAFETY: the caller's contract.
            let has = |signal| !set.is_null() && unsafe { libc::sigismember(set, signal) } == 1;
            if how != libc::SIG_UNBLOCK && OUR_SIGNALS.into_iter().any(has) && is_in_charge() {
                give_up();
            }
            false
        }
    };
    if is_needed {
        suspend();
    }
    is_needed
}

fn give_up() {
    suspend();
    HAS_GIVEN_UP.store(true, SeqCst);
}

/// Called once, with no lock held, since it waits for a thread that is loading a library.
pub(super) fn start() {
    extern "C" fn before_fork() {
        is_in_charge().then(suspend);
    }
    extern "C" fn in_parent() {
        is_in_charge().then(resume);
    }
    // SAFETY: the library is never unloaded.
    unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), None) };

    let mut stubs = Vec::new();
    visit_files(|program| {
        stubs.extend(program.imports().filter(|it| it.has_stub).filter_map(|it| index_of(it.name)));
        false
    });
    for (index, (name, ..)) in CALLS.iter().enumerate() {
        let name = CString::new(*name).unwrap_or_default();
        let original = match stubs.contains(&index) {
            // A stub would lead back to us, through the program's slot.
            true => interposition::next(&name),
            // SAFETY: the name is a C string.
            false => unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) },
        };
        ORIGINALS[index].store(original as usize, SeqCst);
    }
    cover_new_files();
}

fn index_of(name: &CStr) -> Option<usize> {
    CALLS.iter().position(|call| call.0.as_bytes() == name.to_bytes())
}

/// Redirects the calls of the files that have been loaded since the last time.
pub(super) fn cover_new_files() {
    struct Covered {
        generation: (u64, u64),
        bases: BTreeSet<u64>,
    }
    static COVERED: Mutex<Covered> =
        Mutex::new(Covered { generation: (0, 0), bases: BTreeSet::new() });

    if HAS_GIVEN_UP.load(SeqCst) {
        return;
    }
    let mut covered = COVERED.lock().unwrap_or_else(PoisonError::into_inner);
    let (before, mut is_safe) = (covered.generation, true);
    visit_files(|file| {
        // Another file may have taken the place of one that was unloaded.
        if std::mem::replace(&mut covered.generation, file.generation()).1 != file.generation().1 {
            covered.bases.clear();
        }
        let is_ours = file.holds(start as fn() as usize);
        if !is_ours && covered.bases.insert(file.base()) {
            is_safe = cover(file);
        }
        is_safe && covered.generation != before
    });
    if !is_safe || covered.generation != before && !can_take_signals() {
        give_up();
    }
}

/// Says whether that is enough to keep the file's calls safe.
fn cover(file: &File) -> bool {
    let is_among =
        |name: &[u8], prefixes: &[&str]| prefixes.iter().any(|it| name.starts_with(it.as_bytes()));
    for import in file.imports() {
        if is_among(import.name.to_bytes(), &DIRECT_FUNCTIONS) {
            return false;
        }
        if let Some(index) = index_of(import.name)
            && let original @ 1.. = ORIGINALS[index].load(SeqCst)
        {
            // SAFETY: the replacement passes on whatever it gets.
            unsafe { import.redirect(original, CALLS[index].2 as usize) };
        }
    }
    !is_among(file.name(), &DIRECT_LIBRARIES)
}

/// Whether no thread blocks our signals, or has a debugger that would stop at each.
fn can_take_signals() -> bool {
    /// Only the C library can block this one, and does so briefly, as when it starts a thread.
    const CANCEL: c_int = 32;
    let objects = |status: String| {
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        let mask = field("SigBlk:").and_then(|it| u64::from_str_radix(it, 16).ok()).unwrap_or(0);
        let is_blocked = |signal: c_int| mask >> (signal - 1) & 1 != 0;
        field("TracerPid:").is_some_and(|tracer| tracer != "0")
            || !is_blocked(CANCEL) && OUR_SIGNALS.into_iter().any(is_blocked)
    };
    std::fs::read_dir("/proc/self/task").is_ok_and(|threads| {
        let statuses =
            threads.flatten().map(|it| std::fs::read_to_string(it.path().join("status")));
        !statuses.flatten().any(objects)
    })
}
