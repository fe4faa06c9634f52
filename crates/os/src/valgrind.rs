//! Tells valgrind which parts of a large mapping are in use. Without valgrind, a request does nothing.

static TLS_TABLES: std::sync::Mutex<Vec<usize>> = std::sync::Mutex::new(Vec::new());

/// The numbers of valgrind's client requests.
#[derive(Clone, Copy)]
enum Request {
    RunningOnValgrind = 0x1001,
    MakeNoAccess = 0x4d43_0000,
    MakeDefined = 0x4d43_0002,
}

pub fn is_running() -> bool {
    client_request(Request::RunningOnValgrind, 0, 0) != 0
}

/// From now on an access is an error, and the search for leaks passes over the range.
pub fn make_no_access(start: u64, size: u64) {
    client_request(Request::MakeNoAccess, start, size);
}

pub fn make_defined(start: u64, size: u64) {
    client_request(Request::MakeDefined, start, size);
}

fn client_request(request: Request, start: u64, size: u64) -> u64 {
    let (words, mut answer) = ([request as u64, start, size, 0, 0, 0], 0);
    // SAFETY: the rotations add up to two whole turns, so a processor changes only its flags.
    // Valgrind knows the sequence, and reads the six words.
    unsafe {
        std::arch::asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") words.as_ptr(), inout("rdx") answer, options(nostack),
        );
    }
    answer
}

/// Keeps valgrind from reporting the calling thread's table of thread-local storage as possibly
/// lost. glibc has only a pointer into its middle, which matters for a thread that never ends.
pub(crate) fn keep_tls_reachable() {
    const HEADER: usize = 16;
    if is_running() {
        let table: usize;
        // SAFETY: every thread has a control block, and the word is never used as a pointer.
        unsafe { std::arch::asm!("mov {}, fs:[8]", out(reg) table, options(nostack, readonly)) };
        if let Ok(mut tables) = TLS_TABLES.lock() {
            tables.push(table.wrapping_sub(HEADER));
        }
    }
}
