//! The functions of the C library that `libzemock.so` stands in for. Any process may call these, so
//! each decides here whether the library is concerned.

use super::library;
use super::loader_exports::{SONAME, names_the_loader};
use crate::abi::{Text, bytes_of, c_int};
use crate::next::Next;
use crate::sys;

/// The real `dlopen` and `dlsym` find their caller by the return address, and take RUNPATH and the
/// meaning of `RTLD_NEXT` from it. So these must end in a jump, which no compiler promises. `$route`
/// gets the two arguments, may change them, and chooses the function.
macro_rules! jump_through {
    ($name:ident, $route:ident) => {
        #[cfg_attr(preloaded, unsafe(no_mangle))]
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                ".cfi_startproc",
                "sub rsp, 24",
                ".cfi_adjust_cfa_offset 24",
                "mov [rsp], rdi",
                "mov [rsp + 8], rsi",
                "mov rdi, rsp",
                "call {route}",
                "mov rdi, [rsp]",
                "mov rsi, [rsp + 8]",
                "add rsp, 24",
                ".cfi_adjust_cfa_offset -24",
                "jmp rax",
                ".cfi_endproc",
                route = sym $route,
            )
        }
    };
}

jump_through!(dlopen, route_dlopen);
jump_through!(dlsym, route_dlsym);

/// A client that opens the real loader by its path gets this stub.
unsafe extern "C" fn route_dlopen([path, _flags]: &mut [Text; 2]) -> usize {
    static NEXT: Next = Next::new();
    // SAFETY: `dlopen` takes null or a C string.
    if names_the_loader(unsafe { bytes_of(*path) }) {
        *path = SONAME.as_ptr();
    }
    NEXT.get_anywhere("dlopen").addr()
}

/// The library adds its OpenCL platform for clients that look up these names in a loader.
unsafe extern "C" fn route_dlsym(&mut [handle, name]: &mut [Text; 2]) -> usize {
    let is_one_library = !handle.is_null() && handle != library::RTLD_NEXT.cast();
    // SAFETY: the name is a C string. A sanitizer's lookups end before the call of `strlen`.
    let is_of_opencl = is_one_library
        && unsafe { *name as u8 == b'c' && *name.add(1) as u8 == b'l' }
        && matches!(
            // SAFETY: as above.
            unsafe { bytes_of(name) },
            b"clGetPlatformIDs" | b"clCreateContext" | b"clCreateContextFromType"
        );
    if is_of_opencl { library::function(b"dlsym") } else { library::next_dlsym() }
}

/// No handler runs on this way out, so only standing in for it keeps an error from passing as success.
#[cfg_attr(preloaded, unsafe(no_mangle))]
extern "C" fn _exit(status: c_int) -> ! {
    type Exit = unsafe extern "C" fn(c_int);
    let status = library::corrected_status(status);
    if let Some(next) = crate::next::anywhere("_exit") {
        // SAFETY: the next function of this name has this type. It may be a sanitizer's.
        unsafe { core::mem::transmute::<usize, Exit>(next)(status) };
    }
    sys::exit(status)
}

#[cfg_attr(preloaded, unsafe(no_mangle))]
#[allow(non_snake_case)]
extern "C" fn _Exit(status: c_int) -> ! {
    _exit(status)
}
