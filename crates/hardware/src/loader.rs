//! Opens the real loader and looks up its functions. That takes care, since zemock has taken the
//! loader's name, and must never pass for real hardware.

use std::ffi::{CString, OsStr, c_void};
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use zemock_abi::{SONAME, ze_result_t};
use zemock_os::FileId;
use zemock_os::dynamic_linker::{Library, path_containing};
use zemock_os::interposition::own_addresses;

use crate::{Error, search};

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
        if path_containing(self.symbol("dlopen")?.addr()) == path_containing(init.addr()) {
            return Err(Error::Mock(self.path().into()));
        }
        let own = own_addresses().filter_map(path_containing).filter_map(FileId::at);
        let own = Vec::from_iter(own);
        let drivers = std::env::var("ZE_ENABLE_ALT_DRIVERS").unwrap_or_default();
        let is_own = |path: &&Path| FileId::at(path).is_some_and(|file| own.contains(&file));
        let looping = drivers.split(',').map(Path::new).find(is_own);
        looping.map_or(Ok(()), |driver| Err(Error::Loop(driver.into())))
    }

    /// The loader is opened each time, and never closed. That works from its own constructors too.
    pub fn symbol(&self, name: &str) -> Result<*mut c_void, Error> {
        let symbol = CString::new(name).unwrap_or_default();
        // SAFETY: this is the library that the program would load without zemock. zemock's own
        // `dlopen` would turn the path into zemock's name.
        let library = unsafe { Library::open_without_interposers(&self.path) };
        let library = ManuallyDrop::new(library.map_err(Error::Unloadable)?);
        library.symbol(&symbol).ok_or_else(|| Error::Missing(self.path().into(), name.into()))
    }

    pub fn no_driver_error(&self, result: ze_result_t) -> Error {
        Error::NoDriver(self.path().into(), result.name().unwrap_or_default())
    }
}
