//! Opens shared libraries, and asks glibc's dynamic linker what it has loaded and where it searches.
//!
//! zemock has taken the name of the Level Zero loader and interposes `dlopen`. Finding the real
//! loader in spite of that takes more than the crate `libloading` offers.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::ptr::{NonNull, null};

/// The error is the text of `dlerror`.
pub type Result<T> = std::result::Result<T, String>;

/// An open library, or the program. Dropping it closes it.
pub struct Library(NonNull<c_void>);

/// The start of glibc's `link_map`.
#[repr(C)]
struct LinkMap {
    _base: usize,
    name: *const c_char,
    _dynamic: usize,
    next: *const LinkMap,
}

/// `Dl_serinfo` is an array of these: a size and a count, and then a name and flags for each folder.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct SearchInfo(usize, c_uint);

impl Library {
    pub fn program() -> Option<Self> {
        // SAFETY: nothing is loaded.
        NonNull::new(unsafe { libc::dlopen(null(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }).map(Self)
    }

    /// The library that has this name, if one is loaded.
    pub fn if_loaded(name: &CStr) -> Option<Self> {
        // SAFETY: the name is a C string, and nothing is loaded.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        NonNull::new(handle).map(Self)
    }

    /// Loads a library with the C library's own `dlopen`, whatever else interposes that function.
    ///
    /// # Safety
    /// The library's constructors are safe to run.
    pub unsafe fn open_without_interposers(path: &CStr) -> Result<Self> {
        type Dlopen = unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void;
        // SAFETY: the names are C strings, and `dlopen` has this type.
        unsafe {
            let c_library = checked(libc::dlopen(c"libc.so.6".as_ptr(), libc::RTLD_LAZY))?;
            // Before glibc 2.34, the function is in libdl.
            let dlopen = checked(libc::dlsym(c_library.as_ptr(), c"dlopen".as_ptr()))
                .or_else(|_| checked(libc::dlsym(libc::RTLD_NEXT, c"dlopen".as_ptr())))?;
            let dlopen = std::mem::transmute::<NonNull<c_void>, Dlopen>(dlopen);
            checked(dlopen(path.as_ptr(), libc::RTLD_LAZY)).map(Self)
        }
    }

    /// Loads a library where no name is taken yet, so the linker makes its usual search.
    ///
    /// # Safety
    /// The library's constructors and destructors are safe to run.
    pub unsafe fn open_in_new_namespace(name: &CStr) -> Result<Self> {
        // SAFETY: the name is a C string.
        checked(unsafe { libc::dlmopen(libc::LM_ID_NEWLM, name.as_ptr(), libc::RTLD_LAZY) })
            .map(Self)
    }

    /// The address of a symbol in this library, or in one that it depends on.
    pub fn symbol(&self, name: &CStr) -> Option<*mut c_void> {
        // SAFETY: the handle is open, and the name is a C string.
        checked(unsafe { libc::dlsym(self.0.as_ptr(), name.as_ptr()) }).ok().map(NonNull::as_ptr)
    }

    /// The path of this library, and those of all that were loaded after it.
    pub fn link_map(&self) -> Vec<CString> {
        let mut first: *const LinkMap = null();
        // SAFETY: the handle is open, and this is the list that debuggers walk.
        unsafe {
            libc::dlinfo(self.0.as_ptr(), libc::RTLD_DI_LINKMAP, (&raw mut first).cast());
            let maps = std::iter::successors(first.as_ref(), |map| map.next.as_ref());
            maps.map(|map| CStr::from_ptr(map.name).into()).collect()
        }
    }

    /// The folders in which the linker seeks this library's dependencies, in order.
    pub fn search_path(&self) -> Vec<PathBuf> {
        let mut head = [SearchInfo::default(); 2];
        // SAFETY: the first call gives the size that the second fills, and its names lie within that.
        unsafe {
            libc::dlinfo(self.0.as_ptr(), libc::RTLD_DI_SERINFOSIZE, head.as_mut_ptr().cast());
            let SearchInfo(size, count) = head[0];
            let mut whole = vec![head[0]; size.div_ceil(size_of::<SearchInfo>()) + 1];
            libc::dlinfo(self.0.as_ptr(), libc::RTLD_DI_SERINFO, whole.as_mut_ptr().cast());
            let folders = &whole[1..=count as usize];
            folders.iter().map(|folder| to_path(CStr::from_ptr(folder.0 as _))).collect()
        }
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: the handle is open.
        unsafe { libc::dlclose(self.0.as_ptr()) };
    }
}

/// The path of the loaded file that contains an address.
pub fn path_containing(address: usize) -> Option<PathBuf> {
    // SAFETY: the structure is plain data, and on success its name is a C string.
    unsafe {
        let mut info = std::mem::zeroed::<libc::Dl_info>();
        let is_known = libc::dladdr(address as _, &mut info) != 0 && !info.dli_fname.is_null();
        is_known.then(|| to_path(CStr::from_ptr(info.dli_fname)))
    }
}

fn to_path(name: &CStr) -> PathBuf {
    OsStr::from_bytes(name.to_bytes()).into()
}

fn checked(result: *mut c_void) -> Result<NonNull<c_void>> {
    NonNull::new(result).ok_or_else(|| {
        // SAFETY: the text is null, or a C string that lasts until this thread's next such call.
        let text = unsafe { libc::dlerror().as_ref().map(|text| CStr::from_ptr(text)) };
        text.unwrap_or_default().to_string_lossy().into_owned()
    })
}
