//! Strings and blobs, to and from C.

use std::ffi::{CStr, c_char};

use super::arguments::Out;
use zemock_runtime::Result;

/// # Safety
/// `start` is null, or points to a terminated string that outlives the result.
pub unsafe fn c_str<'a>(start: *const c_char) -> Option<&'a CStr> {
    // SAFETY: the caller's contract.
    (!start.is_null()).then(|| unsafe { CStr::from_ptr(start) })
}

/// A fixed-size field: cut to fit, and always terminated.
pub fn c_array<const N: usize>(text: &str) -> [c_char; N] {
    let mut array = [0; N];
    for (place, byte) in array[..N - 1].iter_mut().zip(text.bytes()) {
        *place = byte as c_char;
    }
    array
}

/// Serves a call that is made once for the size and again for the bytes. A string that is cut
/// short keeps its terminator.
///
/// # Safety
/// `buffer` is null, or has room for as many bytes as `size` says on entry.
pub unsafe fn write_sized<N>(size: Out<N>, buffer: *mut u8, content: Content) -> Result<()>
where
    N: Copy + TryFrom<usize> + TryInto<usize>,
{
    let (bytes, terminator) = match content {
        Content::Bytes(bytes) => (bytes, 0),
        Content::Text(text) => (text.as_bytes(), 1),
    };
    let room = if buffer.is_null() { 0 } else { size.get().try_into().unwrap_or(0) };
    let mut length = bytes.len() + terminator;
    if room > 0 {
        length = length.min(room);
        // SAFETY: the caller's contract, and `length` is within the room.
        unsafe {
            buffer.copy_from_nonoverlapping(bytes.as_ptr(), length - terminator);
            buffer.add(length - terminator).write_bytes(0, terminator);
        }
    }
    size.set(
        N::try_from(length).map_err(|_| error!(UnsupportedSize, "{length} bytes are too many"))?,
    )
}

pub enum Content<'a> {
    Bytes(&'a [u8]),
    Text(&'a str),
}
