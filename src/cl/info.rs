//! The protocol that all `clGet*Info` calls share: the caller asks for the size, the value, or both.

use super::abi::*;
use super::call::{Error, Result, put};

/// The bytes of a value, as C has them.
pub struct Info(Vec<u8>);

impl Info {
    /// # Safety
    /// `start` is null, or has `room` bytes.
    pub unsafe fn write(self, room: usize, start: *mut u8, size: Option<&mut usize>) -> Result<()> {
        let needed = self.0.len();
        if !start.is_null() {
            ensure_room(needed, room)?;
            // SAFETY: the caller's contract.
            unsafe { start.copy_from(self.0.as_ptr(), needed) };
        }
        put(size, needed);
        Ok(())
    }

    /// An array of `cl_name_version`.
    pub fn named_versions(names: &[&str], version: u32) -> Self {
        let entry = |name: &&str| {
            let mut entry = [&version.to_ne_bytes(), name.as_bytes()].concat();
            entry.resize(size_of::<u32>() + CL_NAME_VERSION_MAX_NAME_SIZE, 0);
            Self(entry)
        };
        names.iter().map(entry).collect()
    }
}

pub fn ensure_room(needed: usize, room: usize) -> Result<()> {
    let short = || format!("the value has {needed} bytes, and param_value_size is {room}");
    if needed <= room { Ok(()) } else { Err(CL_INVALID_VALUE.because(short())) }
}

/// Programs try the queries of extensions, to learn whether they exist.
pub fn unknown_query() -> Error {
    CL_INVALID_VALUE.quietly()
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl From<$number> for Info {
            fn from(number: $number) -> Self {
                Self(number.to_ne_bytes().into())
            }
        }
    )*};
}
numbers!(u8, i32, u32, u64, usize);

impl From<bool> for Info {
    fn from(truth: bool) -> Self {
        u32::from(truth).into()
    }
}

impl From<Handle> for Info {
    fn from(handle: Handle) -> Self {
        handle.0.into()
    }
}

impl From<&str> for Info {
    fn from(text: &str) -> Self {
        text.bytes().chain([0]).collect()
    }
}

impl From<String> for Info {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl<T: Into<Info>> FromIterator<T> for Info {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self(items.into_iter().flat_map(|item| item.into().0).collect())
    }
}
