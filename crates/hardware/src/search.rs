//! Where the dynamic linker would find the loader, if zemock did not have its name.

use std::ffi::{CStr, CString, OsStr, c_char, c_uint, c_void};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::ptr::{NonNull, null};

use crate::loader::{Error, checked};

/// The start of glibc's `link_map`.
#[repr(C)]
struct LinkMap {
    _base: usize,
    name: *const c_char,
    _dynamic: usize,
    next: *const LinkMap,
}

/// `Dl_serinfo` is a size and a count, and then a name and flags for each folder.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Pair(usize, c_uint);

/// An open library, or the program.
struct Object(NonNull<c_void>);

pub fn resolve(name: &CStr) -> Result<CString, Error> {
    let file = OsStr::from_bytes(name.to_bytes());
    let own = client_folders().into_iter().map(|folder| folder.join(file)).find(|it| it.is_file());
    if let Some(path) = own {
        return Ok(CString::new(path.into_os_string().into_vec()).unwrap_or_default());
    }
    // In a new namespace the name is not yet taken, so the linker makes its usual search.
    // SAFETY: the name is a C string.
    let handle =
        checked(unsafe { libc::dlmopen(libc::LM_ID_NEWLM, name.as_ptr(), libc::RTLD_LAZY) })?;
    Ok(NonNull::new(handle)
        .and_then(|it| Object(it).names().into_iter().next())
        .unwrap_or_default())
}

/// The RPATH and RUNPATH of the libraries that use Level Zero, and then those of the program.
fn client_folders() -> Vec<PathBuf> {
    let (Some(program), Some(plain)) = (Object::loaded(None), Object::loaded(Some(c"libc.so.6")))
    else {
        return Vec::new();
    };
    let libraries = program.names().into_iter().skip(1).filter_map(|name| {
        // SYCL's adapters open the loader, and others are linked to it.
        let is_adapter = name.to_string_lossy().contains("level_zero");
        Object::loaded(Some(&name)).filter(|library| is_adapter || library.reaches(c"zeInit"))
    });
    let usual = plain.folders();
    let own = |object: Object| {
        let mut folders = object.folders();
        let shared =
            folders.iter().rev().zip(usual.iter().rev()).take_while(|(a, b)| a == b).count();
        folders.truncate(folders.len() - shared);
        folders
    };
    // A program's RPATH holds for the C library too, and for the usual search.
    libraries.collect::<Vec<_>>().into_iter().chain([program]).flat_map(own).collect()
}

impl Object {
    fn loaded(name: Option<&CStr>) -> Option<Self> {
        let name = name.map_or(null(), CStr::as_ptr);
        // SAFETY: the name is null or a C string, and nothing is loaded.
        NonNull::new(unsafe { libc::dlopen(name, libc::RTLD_LAZY | libc::RTLD_NOLOAD) }).map(Self)
    }

    fn reaches(&self, symbol: &CStr) -> bool {
        // SAFETY: the handle is open.
        !unsafe { libc::dlsym(self.0.as_ptr(), symbol.as_ptr()) }.is_null()
    }

    /// Its file, and those that were loaded after it.
    fn names(&self) -> Vec<CString> {
        let mut first: *const LinkMap = null();
        // SAFETY: the handle is open, and this is the list that debuggers walk.
        unsafe {
            libc::dlinfo(self.0.as_ptr(), libc::RTLD_DI_LINKMAP, (&raw mut first).cast());
            let maps = std::iter::successors(first.as_ref(), |map| map.next.as_ref());
            maps.map(|map| CStr::from_ptr(map.name).into()).collect()
        }
    }

    /// Where its libraries are sought, in order.
    fn folders(&self) -> Vec<PathBuf> {
        let mut head = [Pair::default(); 2];
        // SAFETY: the first call gives the size that the second fills, and its names lie within that.
        unsafe {
            libc::dlinfo(self.0.as_ptr(), libc::RTLD_DI_SERINFOSIZE, head.as_mut_ptr().cast());
            let Pair(size, count) = head[0];
            let mut whole = vec![head[0]; size.div_ceil(size_of::<Pair>()) + 1];
            libc::dlinfo(self.0.as_ptr(), libc::RTLD_DI_SERINFO, whole.as_mut_ptr().cast());
            let name = |pair: &Pair| OsStr::from_bytes(CStr::from_ptr(pair.0 as _).to_bytes());
            whole[1..=count as usize].iter().map(|pair| Path::new(name(pair)).into()).collect()
        }
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and nothing of the object is kept.
        unsafe { libc::dlclose(self.0.as_ptr()) };
    }
}
