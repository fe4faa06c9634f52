//! Making, removing and changing entries. In the tree all of that fails, for root too.

use super::{FOLLOW, NO_FOLLOW, follows};
use crate::abi::*;
use crate::resolve::Kind;
use crate::route::{Target, if_ours, redirect};

/// For a call that makes an entry.
#[inline]
unsafe fn create(base: c_int, path: Text, call: impl Fn(Text) -> c_int) -> c_int {
    let create = |to: Target| match to.kind_in_tree() {
        None | Some(Kind::Unreachable) => call(to.path),
        Some(Kind::Missing) => fail(EPERM),
        Some(_) => fail(EEXIST),
    };
    // SAFETY: the caller passes on a C function's path.
    unsafe { redirect(base, path, NO_FOLLOW, create) }
}

/// For a call that needs the entry to exist.
#[inline]
unsafe fn change(
    base: c_int,
    path: Text,
    follows_link: bool,
    call: impl Fn(Text) -> c_int,
) -> c_int {
    let change = |to: Target| match to.kind_in_tree() {
        None | Some(Kind::Missing | Kind::Unreachable) => call(to.path),
        Some(_) => fail(EPERM),
    };
    // SAFETY: the caller passes on a C function's path.
    unsafe { redirect(base, path, follows_link, change) }
}

#[inline]
unsafe fn rename_with(
    from: (c_int, Text),
    to: (c_int, Text),
    call: impl Fn(Text, Text) -> c_int,
) -> c_int {
    let replace =
        |from, to: Target| if to.ours.is_some() { fail(EPERM) } else { call(from, to.path) };
    // SAFETY: the caller passes on a C function's paths.
    unsafe {
        change(from.0, from.1, NO_FOLLOW, |from| {
            redirect(to.0, to.1, NO_FOLLOW, |to| replace(from, to))
        })
    }
}

/// For a call on an open file.
fn change_open(fd: c_int, call: impl FnOnce() -> c_int) -> c_int {
    if_ours(fd, |_| fail(EPERM)).unwrap_or_else(call)
}

hooks! {
    fn mkdir | mkfifo (path: Text, mode: c_uint) -> c_int = |next| create(AT_FDCWD, path, |path| next(path, mode));
    fn mkdirat | mkfifoat (base: c_int, path: Text, mode: c_uint) -> c_int =
        |next| create(base, path, |path| next(base, path, mode));
    fn mknod (path: Text, mode: c_uint, device: u64) -> c_int =
        |next| create(AT_FDCWD, path, |path| next(path, mode, device));
    fn mknodat (base: c_int, path: Text, mode: c_uint, device: u64) -> c_int =
        |next| create(base, path, |path| next(base, path, mode, device));
    fn symlink (target: Text, path: Text) -> c_int = |next| create(AT_FDCWD, path, |path| next(target, path));
    fn symlinkat (target: Text, base: c_int, path: Text) -> c_int =
        |next| create(base, path, |path| next(target, base, path));
    fn link (from: Text, to: Text) -> c_int =
        |next| change(AT_FDCWD, from, NO_FOLLOW, |from| create(AT_FDCWD, to, |to| next(from, to)));
    fn linkat (from_base: c_int, from: Text, to_base: c_int, to: Text, flags: c_int) -> c_int = |next| {
        change(from_base, from, flags & AT_SYMLINK_FOLLOW != 0, |from| {
            create(to_base, to, |to| next(from_base, from, to_base, to, flags))
        })
    };

    fn unlink | rmdir | remove (path: Text) -> c_int = |next| change(AT_FDCWD, path, NO_FOLLOW, |path| next(path));
    fn unlinkat (base: c_int, path: Text, flags: c_int) -> c_int =
        |next| change(base, path, NO_FOLLOW, |path| next(base, path, flags));
    fn rename (from: Text, to: Text) -> c_int =
        |next| rename_with((AT_FDCWD, from), (AT_FDCWD, to), |from, to| next(from, to));
    fn renameat (from_base: c_int, from: Text, to_base: c_int, to: Text) -> c_int =
        |next| rename_with((from_base, from), (to_base, to), |from, to| next(from_base, from, to_base, to));
    fn renameat2 (from_base: c_int, from: Text, to_base: c_int, to: Text, flags: c_uint) -> c_int =
        |next| rename_with((from_base, from), (to_base, to), |from, to| next(from_base, from, to_base, to, flags));

    fn truncate | truncate64 (path: Text, length: i64) -> c_int =
        |next| change(AT_FDCWD, path, FOLLOW, |path| next(path, length));
    fn chmod (path: Text, mode: c_uint) -> c_int = |next| change(AT_FDCWD, path, FOLLOW, |path| next(path, mode));
    fn fchmod (fd: c_int, mode: c_uint) -> c_int = |next| change_open(fd, || next(fd, mode));
    fn fchmodat (base: c_int, path: Text, mode: c_uint, flags: c_int) -> c_int =
        |next| change(base, path, follows(flags), |path| next(base, path, mode, flags));
    fn chown (path: Text, user: c_uint, group: c_uint) -> c_int =
        |next| change(AT_FDCWD, path, FOLLOW, |path| next(path, user, group));
    fn lchown (path: Text, user: c_uint, group: c_uint) -> c_int =
        |next| change(AT_FDCWD, path, NO_FOLLOW, |path| next(path, user, group));
    fn fchown (fd: c_int, user: c_uint, group: c_uint) -> c_int = |next| change_open(fd, || next(fd, user, group));
    fn fchownat (base: c_int, path: Text, user: c_uint, group: c_uint, flags: c_int) -> c_int =
        |next| change(base, path, follows(flags), |path| next(base, path, user, group, flags));
    fn utime | utimes (path: Text, times: *const c_void) -> c_int =
        |next| change(AT_FDCWD, path, FOLLOW, |path| next(path, times));
    fn futimens | futimes (fd: c_int, times: *const c_void) -> c_int = |next| change_open(fd, || next(fd, times));
    fn utimensat (base: c_int, path: Text, times: *const c_void, flags: c_int) -> c_int =
        |next| change(base, path, follows(flags), |path| next(base, path, times, flags));
    fn setxattr (path: Text, name: Text, value: *const c_void, size: usize, flags: c_int) -> c_int =
        |next| change(AT_FDCWD, path, FOLLOW, |path| next(path, name, value, size, flags));
    fn lsetxattr (path: Text, name: Text, value: *const c_void, size: usize, flags: c_int) -> c_int =
        |next| change(AT_FDCWD, path, NO_FOLLOW, |path| next(path, name, value, size, flags));
}
