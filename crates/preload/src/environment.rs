//! Reads environment variables. `getenv` would not do: bash has its own, which is not ready at load.

use crate::abi::{bytes_of, environ};

/// One that is empty counts as not set. The value lasts until the environment is changed.
#[inline(never)]
pub fn variable(name: &str) -> Option<&'static [u8]> {
    // SAFETY: the environment is null, or a list of C strings that ends with null.
    unsafe {
        let entries = (0..).map_while(|index| environ.as_ref().map(|_| *environ.add(index)));
        entries
            .take_while(|entry| !entry.is_null())
            .filter(|&entry| Some(*entry as u8) == name.bytes().next())
            .find_map(|entry| bytes_of(entry).strip_prefix(name.as_bytes())?.strip_prefix(b"="))
            .filter(|value| !value.is_empty())
    }
}

/// None if it is not set.
pub fn switch(name: &str) -> Option<bool> {
    let value = variable(name)?;
    Some(!["0", "false", "no", "off"].iter().any(|off| value.eq_ignore_ascii_case(off.as_bytes())))
}
