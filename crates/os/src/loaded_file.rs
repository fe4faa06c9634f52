//! Finds the program or shared library that contains an address, to name the frames of a stack trace.

use std::ffi::{CStr, c_int, c_void};

/// The program, or one of its shared libraries.
pub struct LoadedFile {
    /// Without its folder.
    pub name: String,
    /// What the file's own addresses are relative to.
    pub base: usize,
    pub is_program: bool,
}

impl LoadedFile {
    /// Unlike `dladdr`, this does not wait for a thread that is running a library's constructor.
    pub fn containing(address: usize) -> Option<Self> {
        struct Search {
            address: u64,
            result: Option<LoadedFile>,
        }

        unsafe extern "C" fn visit(
            info: *mut libc::dl_phdr_info,
            _: usize,
            search: *mut c_void,
        ) -> c_int {
            unsafe extern "C" {
                static program_invocation_name: *const std::ffi::c_char;
            }
            // SAFETY: the C library describes a file that stays loaded during this call, and
            // hands back our own pointer.
            unsafe {
                let (info, search) = (&*info, &mut *search.cast::<Search>());
                let offset = search.address.wrapping_sub(info.dlpi_addr);
                let holds = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into())
                    .iter()
                    .filter(|segment| segment.p_type == libc::PT_LOAD)
                    .any(|segment| offset.wrapping_sub(segment.p_vaddr) < segment.p_memsz);
                if holds {
                    let is_program = *info.dlpi_name == 0;
                    let path = if is_program { program_invocation_name } else { info.dlpi_name };
                    let path = CStr::from_ptr(path).to_string_lossy();
                    let name = path.rsplit('/').next().unwrap_or_default().to_owned();
                    search.result =
                        Some(LoadedFile { name, base: info.dlpi_addr as usize, is_program });
                }
                holds.into()
            }
        }

        let mut search = Search { address: address as u64, result: None };
        // SAFETY: `visit` takes the pointer as what it is.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
        search.result
    }
}
