//! The working folder, and the functions that give a path back. None of them shows the run's folder.

use super::{FOLLOW, NO_FOLLOW};
use crate::abi::*;
use crate::resolve::{Kind, Location};
use crate::route::{Target, if_ours, is_near, redirect, working_folder_changed};
use crate::{run, sys};

const PATH_MAX: usize = 4096;

/// Copies a path into a buffer of `size` bytes. Without a buffer it allocates one, of any size if that is 0.
unsafe fn give(path: &[u8], out: *mut c_char, size: usize) -> *mut c_char {
    let size = if out.is_null() && size == 0 { path.len() + 1 } else { size };
    if size <= path.len() {
        return fail(if size == 0 { EINVAL } else { ERANGE });
    }
    let out = if out.is_null() { calloc(size, 1).cast() } else { out };
    if !out.is_null() {
        // SAFETY: the buffer is longer than the path.
        unsafe {
            out.copy_from(path.as_ptr().cast(), path.len());
            out.add(path.len()).write(0);
        }
    }
    out
}

unsafe fn real_path(
    path: Text,
    out: *mut c_char,
    call: impl Fn(Text) -> *mut c_char,
) -> *mut c_char {
    // SAFETY: the caller passes on a C string, and a buffer that is null or has room for any path.
    unsafe {
        redirect(AT_FDCWD, path, FOLLOW, |to| match to.ours {
            Some(ours) if !matches!(ours.kind, Kind::Missing | Kind::Unreachable) => {
                give(ours.visible(), out, if out.is_null() { 0 } else { PATH_MAX })
            }
            _ => call(to.path),
        })
    }
}

/// `call` reads the link into `out`. One in `/proc` may lead to a file of the tree, by its real path.
#[inline]
unsafe fn read_link(
    base: c_int,
    path: Text,
    out: *mut c_char,
    size: usize,
    call: impl Fn(Text) -> isize,
) -> isize {
    // SAFETY: the caller passes on a C string and a buffer of this size.
    unsafe {
        redirect(base, path, NO_FOLLOW, |to: Target| {
            let result = call(to.path);
            let Ok(length @ 1..) = usize::try_from(result) else { return result };
            let target = core::slice::from_raw_parts(out.cast::<u8>(), length);
            let may_be_ours = target.starts_with(b"/")
                && run::folder().is_some_and(|folder| {
                    folder.iter().zip(target).all(|(one, other)| one == other)
                });
            may_be_ours
                .then(|| read_visible_link(base, to.path, out, size))
                .flatten()
                .unwrap_or(result)
        })
    }
}

#[inline(never)]
unsafe fn read_visible_link(
    base: c_int,
    path: Text,
    out: *mut c_char,
    size: usize,
) -> Option<isize> {
    let mut target = Location::new();
    target.move_to_real(|room| sys::read_link(base, path, room)).filter(|()| target.is_ours)?;
    let length = target.visible().len().min(size);
    // SAFETY: the caller's buffer has this size.
    unsafe {
        // Callers that have cleared their buffer rely on a NUL after the target.
        out.write_bytes(0, bytes_of(target.in_tree()).len().min(size));
        out.copy_from(target.visible().as_ptr().cast(), length);
    }
    Some(length as isize)
}

fn note_change(result: c_int) -> c_int {
    working_folder_changed();
    result
}

hooks! {
    fn chdir (path: Text) -> c_int = |next| note_change(redirect(AT_FDCWD, path, FOLLOW, |to| next(to.path)));
    fn fchdir (fd: c_int) -> c_int = |next| {
        // If the descriptor was inherited, this is when the process learns that it has one in the tree.
        is_near(fd);
        note_change(next(fd))
    };
    fn getcwd (out: *mut c_char, size: usize) -> *mut c_char =
        |next| if_ours(AT_FDCWD, |at| give(at.visible(), out, size)).unwrap_or_else(|| next(out, size));
    fn __getcwd_chk (out: *mut c_char, size: usize, room: usize) -> *mut c_char =
        |next| if size <= room { getcwd(out, size) } else { next(out, size, room) };
    fn get_current_dir_name () -> *mut c_char =
        |next| if_ours(AT_FDCWD, |at| give(at.visible(), core::ptr::null_mut(), 0)).unwrap_or_else(|| next());

    fn realpath (path: Text, out: *mut c_char) -> *mut c_char = |next| real_path(path, out, |path| next(path, out));
    fn __realpath_chk (path: Text, out: *mut c_char, room: usize) -> *mut c_char = |next| {
        let call = |path| next(path, out, room);
        if room >= PATH_MAX { real_path(path, out, call) } else { call(path) }
    };
    fn canonicalize_file_name (path: Text) -> *mut c_char =
        |next| real_path(path, core::ptr::null_mut(), |path| next(path));

    fn readlink (path: Text, out: *mut c_char, size: usize) -> isize =
        |next| read_link(AT_FDCWD, path, out, size, |path| next(path, out, size));
    fn __readlink_chk (path: Text, out: *mut c_char, size: usize, room: usize) -> isize =
        |next| read_link(AT_FDCWD, path, out, size, |path| next(path, out, size, room));
    fn readlinkat (base: c_int, path: Text, out: *mut c_char, size: usize) -> isize =
        |next| read_link(base, path, out, size, |path| next(base, path, out, size));
    fn __readlinkat_chk (base: c_int, path: Text, out: *mut c_char, size: usize, room: usize) -> isize =
        |next| read_link(base, path, out, size, |path| next(base, path, out, size, room));
}
