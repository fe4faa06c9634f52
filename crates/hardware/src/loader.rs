//! Opens the real loader, whose name zemock has taken.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use zemock_abi::{SONAME, ze_result_t};

use crate::search;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("the real Level Zero loader cannot be loaded: {0}")]
    Unloadable(String),
    #[error("{0:?} is zemock, and not a real loader; name one with --hardware=PATH")]
    Mock(PathBuf),
    #[error("ZE_ENABLE_ALT_DRIVERS names {0:?}, which would forward to itself; name a copy")]
    Loop(PathBuf),
    #[error("{0:?} has no {1}")]
    Missing(PathBuf, String),
    #[error("the real loader {0:?} found no driver ({1})")]
    NoDriver(PathBuf, &'static str),
    #[error("{0} gave {1}")]
    Call(&'static str, &'static str),
}

pub struct Loader {
    path: CString,
}

impl Loader {
    /// The one that is named, or else the one that this program would get without zemock.
    pub fn find(named: Option<&OsStr>) -> Result<Self, Error> {
        let name =
            named.map_or(SONAME.into(), |it| CString::new(it.as_bytes()).unwrap_or_default());
        let path = if name.to_bytes().contains(&b'/') { name } else { search::resolve(&name)? };
        Ok(Self { path })
    }

    pub fn path(&self) -> &Path {
        OsStr::from_bytes(self.path.to_bytes()).as_ref()
    }

    /// Refuses what would lead back to zemock, and so pass for hardware.
    pub fn verify(&self) -> Result<(), Error> {
        let init = self.symbol("zeInit")?;
        // No real loader defines this itself.
        if file_of(self.symbol("dlopen")?) == file_of(init) {
            return Err(Error::Mock(self.path().into()));
        }
        let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
        let own = file_of(Self::verify as fn(_) -> _ as *mut c_void).and_then(|own| identity(&own));
        let drivers = std::env::var("ZE_ENABLE_ALT_DRIVERS").unwrap_or_default();
        let looping =
            drivers.split(',').map(Path::new).find(|it| own.is_some() && identity(it) == own);
        looping.map_or(Ok(()), |driver| Err(Error::Loop(driver.into())))
    }

    /// The loader is opened each time, and never closed. That works from its own constructors too.
    pub fn symbol(&self, name: &str) -> Result<*mut c_void, Error> {
        let symbol = CString::new(name).unwrap_or_default();
        // SAFETY: the names are C strings, and `dlopen` has this type. It is taken from the C
        // library itself, since zemock's own would turn the path into its own name.
        let found = unsafe {
            let library = checked(libc::dlopen(c"libc.so.6".as_ptr(), libc::RTLD_LAZY))?;
            let open = checked(libc::dlsym(library, c"dlopen".as_ptr()));
            let open =
                open.or_else(|_| checked(libc::dlsym(libc::RTLD_NEXT, c"dlopen".as_ptr())))?;
            let open: extern "C" fn(*const c_char, c_int) -> *mut c_void =
                std::mem::transmute(open);
            libc::dlsym(checked(open(self.path.as_ptr(), libc::RTLD_LAZY))?, symbol.as_ptr())
        };
        checked(found).map_err(|_| Error::Missing(self.path().into(), name.into()))
    }

    pub fn found_nothing(&self, result: ze_result_t) -> Error {
        Error::NoDriver(self.path().into(), result.name().unwrap_or_default())
    }
}

pub(crate) fn checked(result: *mut c_void) -> Result<*mut c_void, Error> {
    if !result.is_null() {
        return Ok(result);
    }
    // SAFETY: the text is null, or a C string that lasts until this thread's next such call.
    let why =
        unsafe { libc::dlerror().as_ref().map(|text| CStr::from_ptr(text).to_string_lossy()) };
    Err(Error::Unloadable(why.unwrap_or_default().into()))
}

fn file_of(address: *mut c_void) -> Option<PathBuf> {
    // SAFETY: the structure is plain data, and on success its name is a C string.
    unsafe {
        let mut found = std::mem::zeroed::<libc::Dl_info>();
        let is_known = libc::dladdr(address, &mut found) != 0 && !found.dli_fname.is_null();
        is_known.then(|| OsStr::from_bytes(CStr::from_ptr(found.dli_fname).to_bytes()).into())
    }
}
