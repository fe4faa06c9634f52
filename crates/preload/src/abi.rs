//! The types, constants and functions of Linux and glibc on x86-64 that the library uses. It is
//! built without dependencies, so it declares them itself.

pub use core::ffi::{c_char, c_int, c_uint, c_void};

/// A C string.
pub type Text = *const c_char;
/// A comparison for sorting.
pub type Compare = unsafe extern "C" fn(*const c_void, *const c_void) -> c_int;

pub const EPERM: c_int = 1;
pub const ENOENT: c_int = 2;
pub const ENOMEM: c_int = 12;
pub const EACCES: c_int = 13;
pub const EEXIST: c_int = 17;
pub const EINVAL: c_int = 22;
pub const ERANGE: c_int = 34;
pub const ENAMETOOLONG: c_int = 36;
pub const ENOSYS: c_int = 38;
pub const EOPNOTSUPP: c_int = 95;

pub const AT_FDCWD: c_int = -100;
pub const AT_SYMLINK_NOFOLLOW: c_int = 0x100;
pub const AT_SYMLINK_FOLLOW: c_int = 0x400;

pub const O_WRONLY: c_int = 1;
pub const O_RDWR: c_int = 2;
pub const O_CREAT: c_int = 0o100;
pub const O_EXCL: c_int = 0o200;
pub const O_TRUNC: c_int = 0o1000;
pub const O_NONBLOCK: c_int = 0o4000;
pub const O_DIRECTORY: c_int = 0o200000;
pub const O_NOFOLLOW: c_int = 0o400000;
pub const O_CLOEXEC: c_int = 0o2000000;
pub const O_PATH: c_int = 0o10000000;
pub const O_TMPFILE: c_int = 0o20000000;

pub const S_IFMT: u32 = 0o170000;
pub const S_IFCHR: u32 = 0o020000;
pub const S_IFDIR: u32 = 0o040000;
pub const S_IFREG: u32 = 0o100000;
pub const S_IFLNK: u32 = 0o120000;

pub const DT_CHR: u8 = 2;
pub const DT_REG: u8 = 8;

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Stat {
    pub dev: u64,
    pub ino: u64,
    pub nlink: u64,
    pub mode: u32,
    owner: [u32; 3],
    pub rdev: u64,
    pub size: u64,
    blocks: [u64; 2],
    atime: [i64; 2],
    pub mtime: [i64; 2],
    pub ctime: [i64; 2],
    reserved: [u64; 3],
}

impl Stat {
    pub fn is(&self, file_type: u32) -> bool {
        self.mode & S_IFMT == file_type
    }
}

/// The start of `struct statx`.
#[repr(C)]
pub struct Statx {
    mask_to_gid: [u32; 7],
    pub mode: u16,
    ino: u64,
    pub size: u64,
    blocks_to_btime: [u64; 6],
    pub ctime: [i64; 2],
    pub mtime: [i64; 2],
    pub rdev_major: u32,
    pub rdev_minor: u32,
}

/// An entry of a folder. Only its first `reclen` bytes exist.
#[repr(C)]
pub struct Dirent {
    ino: u64,
    pub off: i64,
    pub reclen: u16,
    pub file_type: u8,
    pub name: [c_char; 256],
}

/// glibc's `DIR`.
pub enum Dir {}

#[link(name = "c")]
unsafe extern "C" {
    pub static environ: *const Text;

    pub safe fn __errno_location() -> *mut c_int;
    pub safe fn abort() -> !;
    pub safe fn calloc(count: usize, size: usize) -> *mut c_void;
    pub fn realloc(memory: *mut c_void, size: usize) -> *mut c_void;
    pub fn free(memory: *mut c_void);
    pub fn qsort(items: *mut c_void, count: usize, size: usize, compare: Compare);
    pub fn tsearch(key: *const c_void, root: *mut *mut c_void, compare: Compare) -> *mut c_void;
    pub fn tfind(key: *const c_void, root: *mut *mut c_void, compare: Compare) -> *mut c_void;
    pub fn tdestroy(root: *mut c_void, free_key: extern "C" fn(*mut c_void));
    pub fn dirfd(stream: *mut Dir) -> c_int;
}

pub fn errno() -> c_int {
    // SAFETY: it is this thread's.
    unsafe { *__errno_location() }
}

pub fn set_errno(code: c_int) {
    // SAFETY: it is this thread's.
    unsafe { *__errno_location() = code }
}

/// What a C function returns.
pub trait Outcome: Copy + PartialEq {
    const FAILURE: Self;
}

impl Outcome for c_int {
    const FAILURE: Self = -1;
}

impl Outcome for isize {
    const FAILURE: Self = -1;
}

impl Outcome for () {
    const FAILURE: Self = ();
}

impl<T> Outcome for *mut T {
    const FAILURE: Self = core::ptr::null_mut();
}

pub fn fail<T: Outcome>(code: c_int) -> T {
    set_errno(code);
    T::FAILURE
}

/// The bytes of a C string. A null pointer gives none.
///
/// # Safety
/// The string outlives the result.
pub unsafe fn bytes_of<'a>(text: Text) -> &'a [u8] {
    // SAFETY: the caller's contract.
    if text.is_null() { &[] } else { unsafe { core::ffi::CStr::from_ptr(text) }.to_bytes() }
}
