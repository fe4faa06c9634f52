//! Adds our platform to those of the application's own ICD loader.
//!
//! A loader finds its drivers by files and variables that differ from one loader to the next, and
//! to name ours there would hide the machine's. So we stand in front of three of its functions: the
//! one that lists platforms, and the two in which ocl-icd refuses a platform that it did not load.
//! It passes every other call to the table in the call's first handle.
//!
//! A client that links the loader finds our exports. One that opens it, as oneMKL does, asks `dlsym`.

use std::ffi::{CStr, c_char, c_void};
use std::mem::transmute;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use zemock_os::{LoadedFile, interposition};
use zemock_session::{Role, fork};

use super::abi::*;
use super::call::{guard, put, write_handles};
use super::{context, dispatch, handles, platform};

const SONAME: &CStr = c"libOpenCL.so.1";

/// Runtimes that would offer our devices for running kernels, by the start of their file's name:
/// Unified Runtime, SYCL, which may hold it or have older plugins, and OpenMP's offload runtime.
const RUNTIMES: &[&str] = &["libur_", "libsycl", "libpi_opencl", "libomptarget"];

type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

/// How a client has come by one of our functions, which says what it would have called otherwise.
#[derive(Clone, Copy)]
#[repr(usize)]
enum Binding {
    Linked,
    Opened,
}

/// The code that has called us. At three words, C passes it on the stack after any arguments.
#[derive(Clone, Copy)]
#[repr(C)]
struct Caller {
    return_address: *const c_void,
    binding: Binding,
    _padding: usize,
}

/// Defines an export and its twin for `dlsym`. Both add the [`Caller`] to their arguments, which are
/// all in registers, and call `$body`.
macro_rules! interpose {
    ($name:ident, $twin:ident => $body:ident) => {
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            interpose!(Binding::Linked, $body)
        }

        #[unsafe(naked)]
        unsafe extern "C" fn $twin() {
            interpose!(Binding::Opened, $body)
        }
    };
    ($binding:expr, $body:ident) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "mov rax, [rsp]",
            "push 0",
            "push {binding}",
            "push rax",
            ".cfi_adjust_cfa_offset 24",
            "call {body}",
            "add rsp, 24",
            ".cfi_adjust_cfa_offset -24",
            "ret",
            ".cfi_endproc",
            binding = const $binding as usize,
            body = sym $body,
        )
    };
}

interpose!(clGetPlatformIDs, opened_get_platforms => get_platforms);
interpose!(clCreateContext, opened_create_context => create_context);
interpose!(clCreateContextFromType, opened_create_context_from_type => create_context_from_type);

/// Ours comes last, so that the default platform stays the machine's.
unsafe extern "C" fn get_platforms(
    room: u32,
    platforms: *mut Handle,
    count: Option<&mut u32>,
    caller: Caller,
) -> Status {
    type Real = unsafe extern "C" fn(u32, *mut Handle, Option<&mut u32>) -> Status;
    // SAFETY: the loader's function has this type, and the same contract as ours.
    unsafe {
        let real = transmute::<*mut c_void, Option<Real>>(caller.real(c"clGetPlatformIDs"));
        let Some(real) = real else {
            put(count, 0);
            return CL_PLATFORM_NOT_FOUND_KHR;
        };
        if !caller.sees_our_platform() {
            return real(room, platforms, count);
        }
        guard("clGetPlatformIDs", || {
            handles::set_dispatch_table(dispatch::table());
            let ask = |room, start, count: Option<&mut u32>| match real(room, start, count) {
                CL_SUCCESS | CL_PLATFORM_NOT_FOUND_KHR => Ok(()),
                failure => Err(failure.quietly()),
            };
            let mut theirs = 0;
            ask(0, null_mut(), Some(&mut theirs))?;
            let mut all = vec![Handle::NULL; theirs as usize];
            if !all.is_empty() {
                ask(all.len() as u32, all.as_mut_ptr(), None)?;
            }
            // A tracer between us and the loader has it from us already.
            all.retain(|&listed| listed != platform::handle());
            all.push(platform::handle());
            write_handles(&all, room, platforms, count)
        })
    }
}

unsafe extern "C" fn create_context(
    properties: *const usize,
    count: u32,
    devices: *const Handle,
    callback: *const c_void,
    data: *mut c_void,
    status: Option<&mut Status>,
    caller: Caller,
) -> Handle {
    // SAFETY: the loader's function has the same type and contract as ours.
    unsafe {
        let create = caller.creator(c"clCreateContext", properties, context::clCreateContext as _);
        let create: context::Create = transmute(create);
        create(properties, count, devices, callback, data, status)
    }
}

unsafe extern "C" fn create_context_from_type(
    properties: *const usize,
    types: u64,
    callback: *const c_void,
    data: *mut c_void,
    status: Option<&mut Status>,
    caller: Caller,
) -> Handle {
    // SAFETY: the loader's function has the same type and contract as ours.
    unsafe {
        let ours = context::clCreateContextFromType as _;
        let create = caller.creator(c"clCreateContextFromType", properties, ours);
        let create: context::CreateFromType = transmute(create);
        create(properties, types, callback, data, status)
    }
}

impl Caller {
    fn sees_our_platform(self) -> bool {
        let is_runtime = |file: LoadedFile| RUNTIMES.iter().any(|it| file.name.starts_with(it));
        !fork::is_forked()
            && Role::find() == Role::Mock
            && !LoadedFile::containing(self.return_address.addr()).is_some_and(is_runtime)
    }

    /// The function that is to make a context with these properties.
    ///
    /// # Safety
    /// As for [`context::pairs`].
    unsafe fn creator(
        self,
        name: &CStr,
        properties: *const usize,
        ours: *mut c_void,
    ) -> *mut c_void {
        handles::set_dispatch_table(dispatch::table());
        let names_ours = |[name, value]: [usize; 2]| {
            name == CL_CONTEXT_PLATFORM && platform::is_ours(Handle(value))
        };
        // SAFETY: the caller's contract.
        let is_for_us = unsafe { context::pairs(properties) }.any(names_ours);
        Some(self.real(name)).filter(|real| !is_for_us && !real.is_null()).unwrap_or(ours)
    }

    /// What it would have called without us, or null.
    fn real(self, name: &CStr) -> *mut c_void {
        // The dynamic linker looks in the global scope, and then among the caller's own libraries.
        // There, a Python wheel has its loader under a name of its own.
        let linked = || {
            // SAFETY: the name is a C string, and `dladdr` fills the structure or leaves it zeroed.
            unsafe {
                let mut file: libc::Dl_info = std::mem::zeroed();
                libc::dladdr(self.return_address, &mut file);
                [interposition::next(name), in_loaded(file.dli_fname, name)]
            }
        };
        let linked = matches!(self.binding, Binding::Linked).then(linked).into_iter().flatten();
        // SAFETY: the name is a C string.
        let mut found = linked.chain([unsafe { in_loaded(SONAME.as_ptr(), name) }]);
        let real =
            found.find(|it| !it.is_null() && !interposition::is_own(it.addr())).unwrap_or_default();
        // SAFETY: no preconditions. The application must not find the failures of our search.
        unsafe { libc::dlerror() };
        real
    }
}

/// Looks in a library and in those that it needs, if it is loaded.
///
/// # Safety
/// `library` is null or a C string.
unsafe fn in_loaded(library: *const c_char, name: &CStr) -> *mut c_void {
    // SAFETY: the caller's contract. Whoever has loaded the library keeps it so.
    unsafe {
        let handle = libc::dlopen(library, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        if handle.is_null() {
            return handle;
        }
        let found = real_dlsym()(handle, name.as_ptr());
        libc::dlclose(handle);
        found
    }
}

/// Without a preload, as in a Python process that has opened zemock, oneMKL would call the C library's
/// `dlsym`. It calls `zeInit` just before it looks for its OpenCL device.
pub fn show_platform_to_onemkl() {
    let (real, ours) = (real_dlsym() as usize, dlsym as Dlsym as usize);
    // SAFETY: ours stands in for the real one.
    unsafe { interposition::redirect("libmkl_sycl", c"dlsym", real, ours) };
}

/// The real `dlsym` finds its caller by the return address, and takes the meaning of `RTLD_NEXT`
/// and `RTLD_DEFAULT` from it. So this must end in a jump, which no compiler promises.
///
/// # Safety
/// As for the C library's function.
#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push rdi",
        "push rsi",
        "push rax",
        ".cfi_adjust_cfa_offset 24",
        "call {route}",
        "pop rcx",
        "pop rsi",
        "pop rdi",
        ".cfi_adjust_cfa_offset -24",
        "jmp rax",
        ".cfi_endproc",
        route = sym route,
    )
}

/// Chooses the function that answers a call of `dlsym`.
///
/// Sanitizers come here to find the C library's functions, so this uses none of them, not even `strlen`.
unsafe extern "C" fn route(library: *mut c_void, name: *const u8) -> Dlsym {
    let is_one_library = !library.is_null() && library != libc::RTLD_NEXT;
    // SAFETY: the name is a C string, and is read no further than its first difference.
    let is_of_opencl = is_one_library
        && unsafe { *name == b'c' && *name.add(1) == b'l' && (*name.add(2)).is_ascii_uppercase() };
    if is_of_opencl { find_of_opencl } else { real_dlsym() }
}

unsafe extern "C" fn find_of_opencl(library: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: `dlsym` takes a handle and a C string.
    unsafe {
        let name = CStr::from_ptr(name);
        let twin = match name.to_bytes() {
            b"clGetPlatformIDs" => opened_get_platforms as *mut c_void,
            b"clCreateContext" => opened_create_context as _,
            b"clCreateContextFromType" => opened_create_context_from_type as _,
            _ => return real_dlsym()(library, name.as_ptr()),
        };
        // A driver has these names too. The last search is the one that `dlerror` speaks of.
        let of_loader = in_loaded(SONAME.as_ptr(), name);
        let found = real_dlsym()(library, name.as_ptr());
        if found == of_loader && !found.is_null() { twin } else { found }
    }
}

fn real_dlsym() -> Dlsym {
    // No lock: this runs inside constructors, under the dynamic linker's own.
    static REAL: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
    // SAFETY: the names are C strings, and every glibc for x86-64 has this version of the function.
    unsafe {
        if REAL.load(Relaxed).is_null() {
            let find = |scope| libc::dlvsym(scope, c"dlsym".as_ptr(), c"GLIBC_2.2.5".as_ptr());
            // The C library comes before us if it is preloaded too. Our own symbol has no version.
            let next = find(libc::RTLD_NEXT);
            REAL.store(if next.is_null() { find(libc::RTLD_DEFAULT) } else { next }, Relaxed);
        }
        transmute::<*mut c_void, Dlsym>(REAL.load(Relaxed))
    }
}
