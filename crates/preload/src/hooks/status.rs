//! Asking about files: their status, file system, permissions and extended attributes.

use super::{FOLLOW, NO_FOLLOW, follows};
use crate::abi::*;
use crate::protocol::NODE_MODE;
use crate::resolve::{Kind, Location};
use crate::route::{Target, if_ours, redirect};
use crate::sys;

const W_OK: c_int = 2;
const IN_DONT_FOLLOW: u32 = 0x200_0000;
/// What a device node shows.
const DEVICE_MODE: u32 = S_IFCHR | 0o666;

/// The device number, if a file stands for a node. Its status alone tells, so `fstat` needs no path.
fn device_number(mode: u32, size: u64, changed: [i64; 2]) -> Option<u64> {
    let is_node = mode == S_IFREG | NODE_MODE && size == 0;
    (is_node && matches!(changed, [1..0x100_0000, 0])).then_some(changed[0] as u64)
}

/// Passes on the result of a call that has filled `status`.
#[inline]
unsafe fn show_node(result: c_int, status: *mut Stat) -> c_int {
    if result == 0
        // SAFETY: after a success, the structure is there.
        && let Some(status) = unsafe { status.as_mut() }
        && let Some(number) = device_number(status.mode, status.size, status.mtime)
    {
        (status.mode, status.rdev, status.mtime) = (DEVICE_MODE, number, status.ctime);
    }
    result
}

/// `stat` or `lstat`, for this library's own walks. Old C libraries export neither.
pub unsafe fn status_of(path: Text, status: *mut Stat, follows_link: bool) -> c_int {
    let flags = if follows_link { 0 } else { AT_SYMLINK_NOFOLLOW };
    // SAFETY: the caller gives a C string and a structure to fill.
    unsafe {
        let ask = |to: Target| {
            let arguments = [AT_FDCWD as usize, to.path as usize, status as usize, flags as usize];
            sys::call(sys::NEWFSTATAT, arguments).map_or_else(fail, |_| 0)
        };
        show_node(redirect(AT_FDCWD, path, follows_link, ask), status)
    }
}

/// The host's folder whose file system an entry of the tree seems to be on. udev insists on sysfs.
fn mount_point(location: &Location) -> Text {
    if location.visible().starts_with(b"/sys") { c"/sys" } else { c"/dev" }.as_ptr()
}

fn for_file_system(target: Target) -> Text {
    let exists = |location: &&Location| !matches!(location.kind, Kind::Missing | Kind::Unreachable);
    target.ours.filter(exists).map_or(target.path, mount_point)
}

/// `call` gets a path and the permissions to check.
fn check_access(target: Target, wanted: c_int, call: impl Fn(Text, c_int) -> c_int) -> c_int {
    match target.kind_in_tree() {
        Some(Kind::Node) => call(target.path, wanted & !W_OK),
        Some(Kind::File | Kind::Folder) if wanted & W_OK != 0 => fail(EACCES),
        _ => call(target.path, wanted),
    }
}

hooks! {
    /// If `lstat` finds nothing, the last name is no dangling link, which saves looking for one.
    fn stat | stat64 (path: Text, status: *mut Stat) -> c_int = |next| match lstat(path, status) {
        0 if (*status).is(S_IFLNK) => show_node(redirect(AT_FDCWD, path, FOLLOW, |to| next(to.path, status)), status),
        result => result,
    };
    fn lstat | lstat64 (path: Text, status: *mut Stat) -> c_int =
        |next| show_node(redirect(AT_FDCWD, path, NO_FOLLOW, |to| next(to.path, status)), status);
    fn fstat | fstat64 (fd: c_int, status: *mut Stat) -> c_int = |next| show_node(next(fd, status), status);
    fn fstatat | fstatat64 (base: c_int, path: Text, status: *mut Stat, flags: c_int) -> c_int =
        |next| show_node(redirect(base, path, follows(flags), |to| next(base, to.path, status, flags)), status);

    fn __xstat | __xstat64 (version: c_int, path: Text, status: *mut Stat) -> c_int =
        |next| show_node(redirect(AT_FDCWD, path, FOLLOW, |to| next(version, to.path, status)), status);
    fn __lxstat | __lxstat64 (version: c_int, path: Text, status: *mut Stat) -> c_int =
        |next| show_node(redirect(AT_FDCWD, path, NO_FOLLOW, |to| next(version, to.path, status)), status);
    fn __fxstat | __fxstat64 (version: c_int, fd: c_int, status: *mut Stat) -> c_int =
        |next| show_node(next(version, fd, status), status);
    fn __fxstatat | __fxstatat64 (version: c_int, base: c_int, path: Text, status: *mut Stat, flags: c_int) -> c_int =
        |next| {
            let call = |to: Target| next(version, base, to.path, status, flags);
            show_node(redirect(base, path, follows(flags), call), status)
        };

    fn statx (base: c_int, path: Text, flags: c_int, mask: c_uint, status: *mut Statx) -> c_int = |next| {
        /// The type, the mode, the time of the last change and the size.
        const TELLS_A_NODE: c_uint = 0x243;
        let result = redirect(base, path, follows(flags), |to| {
            next(base, to.path, flags, if to.ours.is_some() { mask | TELLS_A_NODE } else { mask }, status)
        });
        if let Some(status) = status.as_mut().filter(|_| result == 0)
            && let Some(number) = device_number(status.mode.into(), status.size, status.mtime)
        {
            (status.mode, status.mtime) = (DEVICE_MODE as u16, status.ctime);
            status.rdev_major = (number >> 8 & 0xfff) as u32;
            status.rdev_minor = (number & 0xff | number >> 12 & !0xff) as u32;
        }
        result
    };

    fn statfs | statfs64 | statvfs | statvfs64 (path: Text, out: *mut c_void) -> c_int =
        |next| redirect(AT_FDCWD, path, FOLLOW, |to| next(for_file_system(to), out));
    fn fstatfs | fstatfs64 | fstatvfs | fstatvfs64 (fd: c_int, out: *mut c_void) -> c_int = |next| {
        let mounted = if_ours(fd, mount_point).and_then(|folder| sys::File::open(folder, O_PATH));
        next(mounted.as_ref().map_or(fd, |folder| folder.0), out)
    };
    fn pathconf (path: Text, name: c_int) -> isize =
        |next| redirect(AT_FDCWD, path, FOLLOW, |to| next(for_file_system(to), name));

    fn access | eaccess | euidaccess (path: Text, wanted: c_int) -> c_int =
        |next| redirect(AT_FDCWD, path, FOLLOW, |to| check_access(to, wanted, |path, wanted| next(path, wanted)));
    fn faccessat (base: c_int, path: Text, wanted: c_int, flags: c_int) -> c_int = |next| {
        let call = |path, wanted| next(base, path, wanted, flags);
        redirect(base, path, follows(flags), |to| check_access(to, wanted, call))
    };

    fn getxattr (path: Text, name: Text, out: *mut c_void, size: usize) -> isize =
        |next| redirect(AT_FDCWD, path, FOLLOW, |to| next(to.path, name, out, size));
    fn lgetxattr (path: Text, name: Text, out: *mut c_void, size: usize) -> isize =
        |next| redirect(AT_FDCWD, path, NO_FOLLOW, |to| next(to.path, name, out, size));
    fn listxattr (path: Text, out: *mut c_char, size: usize) -> isize =
        |next| redirect(AT_FDCWD, path, FOLLOW, |to| next(to.path, out, size));
    fn llistxattr (path: Text, out: *mut c_char, size: usize) -> isize =
        |next| redirect(AT_FDCWD, path, NO_FOLLOW, |to| next(to.path, out, size));

    fn inotify_add_watch (fd: c_int, path: Text, mask: u32) -> c_int =
        |next| redirect(AT_FDCWD, path, mask & IN_DONT_FOLLOW == 0, |to| next(fd, to.path, mask));
}
