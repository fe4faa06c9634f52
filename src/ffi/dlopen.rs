//! Catches clients that open the real loader by its path, or by its unversioned name.

use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use zemock_abi::{SONAME, names_the_loader};

/// The real `dlopen` finds its caller by the return address, and takes RUNPATH and `$ORIGIN`
/// from it. So this must end in a jump, which no compiler promises.
///
/// # Safety
/// As for the C library's function.
#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push rsi",
        ".cfi_adjust_cfa_offset 8",
        "call {route}",
        "pop rsi",
        ".cfi_adjust_cfa_offset -8",
        "mov rdi, rax",
        "jmp rdx",
        ".cfi_endproc",
        route = sym route,
    )
}

/// Returned in `rax` and `rdx`.
#[repr(C)]
struct Route {
    path: *const c_char,
    real_dlopen: usize,
}

unsafe extern "C" fn route(path: *const c_char) -> Route {
    // No lock: this runs inside constructors, under the dynamic linker's own.
    static REAL: AtomicUsize = AtomicUsize::new(0);
    if REAL.load(Relaxed) == 0 {
        // SAFETY: the names are C strings.
        let real = unsafe {
            match libc::dlsym(libc::RTLD_NEXT, c"dlopen".as_ptr()) as usize {
                // The C library comes before us if it is preloaded too. Our own symbol has no version.
                0 => libc::dlvsym(libc::RTLD_DEFAULT, c"dlopen".as_ptr(), c"GLIBC_2.2.5".as_ptr())
                    as usize,
                next => next,
            }
        };
        REAL.store(real, Relaxed);
    }
    // SAFETY: `dlopen` takes null or a C string.
    let is_loader =
        unsafe { super::text::c_str(path) }.is_some_and(|it| names_the_loader(it.to_bytes()));
    Route { path: if is_loader { SONAME.as_ptr() } else { path }, real_dlopen: REAL.load(Relaxed) }
}
