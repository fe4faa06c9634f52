//! Opening files. Nothing in the tree is ever open for writing.

use super::FOLLOW;
use crate::abi::*;
use crate::resolve::Kind;
use crate::route::{Target, call_if_redirected, redirect};

const WRITING: c_int = O_WRONLY | O_RDWR | O_TRUNC;

/// The flags to open a target with, or the error that sysfs would give.
fn flags_for(target: Target, flags: c_int) -> Result<c_int, c_int> {
    match target.kind_in_tree().filter(|_| flags & O_PATH == 0) {
        // Programs open a device for writing to make ioctls. On a plain file those fail with ENOTTY.
        Some(Kind::Node) => Ok(flags & !WRITING),
        Some(Kind::File) if flags & WRITING != 0 => Err(EACCES),
        Some(Kind::Missing) if flags & O_CREAT != 0 => Err(EACCES),
        Some(Kind::Folder) if flags & O_TMPFILE != 0 => Err(EOPNOTSUPP),
        _ => Ok(flags),
    }
}

/// `call` gets a path and flags.
#[inline]
unsafe fn open_with<T: Outcome>(
    base: c_int,
    path: Text,
    flags: c_int,
    call: impl Fn(Text, c_int) -> T,
) -> T {
    let follows = flags & O_NOFOLLOW == 0 && flags & (O_CREAT | O_EXCL) != O_CREAT | O_EXCL;
    let open = |to: Target| flags_for(to, flags).map_or_else(fail, |flags| call(to.path, flags));
    // SAFETY: the caller passes on a C function's path.
    unsafe { redirect(base, path, follows, open) }
}

/// The flags that a mode of `fopen` stands for, and a mode that only reads.
unsafe fn parse_mode(mode: Text) -> (c_int, Text) {
    // SAFETY: the caller passes on a C string.
    let letters = unsafe { bytes_of(mode) }.split(|&byte| byte == b',').next().unwrap_or_default();
    let flags = match letters {
        [b'r', rest @ ..] if rest.contains(&b'+') => O_RDWR,
        [b'r', ..] => 0,
        _ => O_WRONLY | O_CREAT,
    };
    (flags, if letters.contains(&b'e') { c"re" } else { c"r" }.as_ptr())
}

hooks! {
    fn open | open64 | __open | __open64 (path: Text, flags: c_int, mode: c_uint) -> c_int =
        |next| open_with(AT_FDCWD, path, flags, |path, flags| next(path, flags, mode));
    fn __open_2 | __open64_2 (path: Text, flags: c_int) -> c_int =
        |next| open_with(AT_FDCWD, path, flags, |path, flags| next(path, flags));
    fn openat | openat64 (base: c_int, path: Text, flags: c_int, mode: c_uint) -> c_int =
        |next| open_with(base, path, flags, |path, flags| next(base, path, flags, mode));
    fn __openat_2 | __openat64_2 (base: c_int, path: Text, flags: c_int) -> c_int =
        |next| open_with(base, path, flags, |path, flags| next(base, path, flags));
    fn creat | creat64 (path: Text, mode: c_uint) -> c_int = |next| {
        let asked = O_WRONLY | O_CREAT | O_TRUNC;
        open_with(AT_FDCWD, path, asked, |path, flags| match flags == asked {
            true => next(path, mode),
            false => open(path, flags, mode),
        })
    };

    fn fopen | fopen64 (path: Text, mode: Text) -> *mut c_void = |next| {
        let (asked, reading) = parse_mode(mode);
        open_with(AT_FDCWD, path, asked, |path, flags| next(path, if flags == asked { mode } else { reading }))
    };
    /// A failure closes the stream, so there can be no second try.
    fn freopen | freopen64 (path: Text, mode: Text, stream: *mut c_void) -> *mut c_void = |next| {
        let (asked, reading) = parse_mode(mode);
        let mut reopen = |to: Target| match flags_for(to, asked) {
            Ok(flags) => next(to.path, if flags == asked { mode } else { reading }, stream),
            Err(code) => {
                next(c"".as_ptr(), reading, stream);
                fail(code)
            }
        };
        call_if_redirected(AT_FDCWD, bytes_of(path), FOLLOW, &mut reopen).unwrap_or_else(|| next(path, mode, stream))
    };

    /// It returns the error's number. An earlier action may change where a relative path starts.
    fn posix_spawn_file_actions_addopen (
        actions: *mut c_void, fd: c_int, path: Text, flags: c_int, mode: c_uint,
    ) -> c_int = |next| {
        let mut record = |to: Target| match flags_for(to, flags) {
            Ok(flags) => next(actions, fd, to.path, flags, mode),
            Err(code) => code,
        };
        let absolute = Some(bytes_of(path)).filter(|path| path.starts_with(b"/"));
        let recorded = absolute.and_then(|path| call_if_redirected(AT_FDCWD, path, FOLLOW, &mut record));
        recorded.unwrap_or_else(|| next(actions, fd, path, flags, mode))
    };
}
