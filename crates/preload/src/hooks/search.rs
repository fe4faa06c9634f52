//! `glob` and `scandir`, which in glibc read folders without passing the other hooks.

use core::ptr::null_mut;

use super::listing::{closedir, fdopendir, opendir, readdir};
use super::open::openat;
use super::status::status_of;
use super::{FOLLOW, NO_FOLLOW};
use crate::abi::*;
use crate::route::may_list_ours;

/// Has `glob` use the functions in its structure.
const GLOB_ALTDIRFUNC: c_int = 1 << 9;

#[repr(C)]
pub struct Glob {
    results: [usize; 3],
    flags: c_int,
    closedir: unsafe extern "C" fn(*mut Dir) -> c_int,
    readdir: unsafe extern "C" fn(*mut Dir) -> *mut Dirent,
    opendir: unsafe extern "C" fn(Text) -> *mut Dir,
    lstat: unsafe extern "C" fn(Text, *mut Stat) -> c_int,
    stat: unsafe extern "C" fn(Text, *mut Stat) -> c_int,
}

unsafe extern "C" fn status<const FOLLOWS: bool>(path: Text, out: *mut Stat) -> c_int {
    // SAFETY: `glob` calls it as it would `stat`.
    unsafe { status_of(path, out, FOLLOWS) }
}

type Filter = Option<unsafe extern "C" fn(*const Dirent) -> c_int>;
type Entries = *mut *mut Dirent;

/// Does the work of `scandirat`.
unsafe fn scan(
    base: c_int,
    path: Text,
    out: *mut Entries,
    filter: Filter,
    compare: Option<Compare>,
) -> c_int {
    // SAFETY: the arguments are those of `scandirat`, and the list has room for `count` entries.
    unsafe {
        let fd = openat(base, path, O_DIRECTORY | O_CLOEXEC, 0);
        let stream = if fd < 0 { null_mut() } else { fdopendir(fd) };
        if stream.is_null() {
            return -1;
        }
        let (mut list, mut count): (Entries, usize) = (null_mut(), 0);
        let entries =
            core::iter::repeat_with(|| readdir(stream)).take_while(|entry| !entry.is_null());
        let is_complete =
            entries.filter(|&entry| filter.is_none_or(|filter| filter(entry) != 0)).all(|entry| {
                let grown: Entries =
                    realloc(list.cast(), (count + 1).next_power_of_two() * size_of::<usize>())
                        .cast();
                if grown.is_null() {
                    return false;
                }
                let (size, copy) = ((*entry).reclen.into(), calloc(1, (*entry).reclen.into()));
                list = grown;
                list.add(count).write(copy.cast());
                count += 1;
                (!copy.is_null()).then(|| copy.copy_from(entry.cast(), size)).is_some()
            });
        closedir(stream);
        if !is_complete {
            (0..count).for_each(|index| free(list.add(index).read().cast()));
            free(list.cast());
            return fail(ENOMEM);
        }
        if let Some(compare) = compare.filter(|_| count > 0) {
            qsort(list.cast(), count, size_of::<usize>(), compare);
        }
        *out = list;
        count as c_int
    }
}

hooks! {
    fn glob | glob64 (pattern: Text, flags: c_int, on_error: *const c_void, out: *mut Glob) -> c_int = |next| {
        if flags & GLOB_ALTDIRFUNC != 0 || out.is_null() {
            return next(pattern, flags, on_error, out);
        }
        ((*out).closedir, (*out).readdir, (*out).opendir) = (closedir, readdir, opendir);
        ((*out).lstat, (*out).stat) = (status::<NO_FOLLOW>, status::<FOLLOW>);
        let result = next(pattern, flags | GLOB_ALTDIRFUNC, on_error, out);
        (*out).flags &= !GLOB_ALTDIRFUNC;
        result
    };

    fn scandir | scandir64 (path: Text, out: *mut Entries, filter: Filter, compare: Option<Compare>) -> c_int =
        |next| match may_list_ours(AT_FDCWD, bytes_of(path)) {
            true => scan(AT_FDCWD, path, out, filter, compare),
            false => next(path, out, filter, compare),
        };
    fn scandirat | scandirat64 (
        base: c_int, path: Text, out: *mut Entries, filter: Filter, compare: Option<Compare>,
    ) -> c_int =
        |next| match may_list_ours(base, bytes_of(path)) {
            true => scan(base, path, out, filter, compare),
            false => next(base, path, out, filter, compare),
        };
}
