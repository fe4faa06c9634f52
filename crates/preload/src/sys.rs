//! The library's own system calls. They pass no hook, are no cancellation points, and leave `errno` alone.
//!
//! The kernel checks the paths that it is given, so a bad one is a failure like any other.

use core::mem::offset_of;

use crate::abi::*;

const READ: usize = 0;
const WRITE: usize = 1;
const CLOSE: usize = 3;
const FSTAT: usize = 5;
const POLL: usize = 7;
const LSEEK: usize = 8;
const GETCWD: usize = 79;
const GETDENTS64: usize = 217;
const EXIT_GROUP: usize = 231;
const OPENAT: usize = 257;
pub const NEWFSTATAT: usize = 262;
const READLINKAT: usize = 267;

/// Gives the result or the error's number.
///
/// # Safety
/// The call writes only to memory that the caller may write to.
pub unsafe fn call<const N: usize>(number: usize, given: [usize; N]) -> Result<usize, c_int> {
    let arguments: [usize; 5] = core::array::from_fn(|index| given.get(index).map_or(0, |&it| it));
    let result: isize;
    // SAFETY: the caller's contract.
    unsafe {
        core::arch::asm!(
            "syscall",
            inlateout("rax") number => result,
            in("rdi") arguments[0], in("rsi") arguments[1], in("rdx") arguments[2],
            in("r10") arguments[3], in("r8") arguments[4],
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    usize::try_from(result).map_err(|_| -result as c_int)
}

pub fn stat_at(base: c_int, path: Text, flags: c_int) -> Option<Stat> {
    let mut status = Stat::default();
    let arguments = [base as usize, path as usize, &raw mut status as usize, flags as usize];
    // SAFETY: it writes a `Stat`.
    unsafe { call(NEWFSTATAT, arguments) }.ok().map(|_| status)
}

pub fn lstat(path: Text) -> Option<Stat> {
    stat_at(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW)
}

pub fn fstat(fd: c_int) -> Option<Stat> {
    let mut status = Stat::default();
    // SAFETY: it writes a `Stat`.
    unsafe { call(FSTAT, [fd as usize, &raw mut status as usize]) }.ok().map(|_| status)
}

/// Gives the target's length, unless it may have been cut short.
pub fn read_link(base: c_int, path: Text, out: &mut [u8]) -> Option<usize> {
    let arguments = [base as usize, path as usize, out.as_mut_ptr() as usize, out.len()];
    // SAFETY: it writes within `out`.
    unsafe { call(READLINKAT, arguments) }.ok().filter(|&length| length < out.len())
}

/// Gives the length of the path.
pub fn working_folder(out: &mut [u8]) -> Option<usize> {
    // SAFETY: it writes within `out`.
    unsafe { call(GETCWD, [out.as_mut_ptr() as usize, out.len()]) }.ok()?.checked_sub(1)
}

pub fn is_at_start(fd: c_int) -> bool {
    const SEEK_CUR: usize = 1;
    // SAFETY: it writes nothing.
    unsafe { call(LSEEK, [fd as usize, 0, SEEK_CUR]) == Ok(0) }
}

pub fn exit(status: c_int) -> ! {
    loop {
        // SAFETY: it writes nothing.
        let _ = unsafe { call(EXIT_GROUP, [status as usize]) };
    }
}

pub struct File(pub c_int);

impl File {
    pub fn open(path: Text, flags: c_int) -> Option<Self> {
        let arguments = [AT_FDCWD as usize, path as usize, (flags | O_CLOEXEC) as usize];
        // SAFETY: it writes nothing.
        unsafe { call(OPENAT, arguments) }.ok().map(|fd| Self(fd as c_int))
    }

    pub fn read<'a>(&self, out: &'a mut [u8]) -> Option<&'a [u8]> {
        // SAFETY: it writes within `out`.
        let length = unsafe { call(READ, [self.0 as usize, out.as_mut_ptr() as usize, out.len()]) };
        out.get(..length.ok()?)
    }

    pub fn write(&self, bytes: &[u8]) {
        // SAFETY: it writes to no memory.
        let _ = unsafe { call(WRITE, [self.0 as usize, bytes.as_ptr() as usize, bytes.len()]) };
    }

    /// Waits for a while, and says whether this end of a FIFO has lost its readers.
    pub fn loses_readers(&self, milliseconds: usize) -> bool {
        // A `pollfd` that asks for no event still hears of errors.
        let mut request = [self.0, 0];
        // SAFETY: it writes within `request`.
        unsafe { call(POLL, [request.as_mut_ptr() as usize, 1, milliseconds]) == Ok(1) }
    }

    /// Gives `visit` the name and the whole record of each entry of this folder, until it has a result.
    pub fn find_entry<T>(&self, mut visit: impl FnMut(Text, &[u8]) -> Option<T>) -> Option<T> {
        let mut chunk = [0; 512];
        loop {
            let arguments = [self.0 as usize, chunk.as_mut_ptr() as usize, chunk.len()];
            // SAFETY: it writes within `chunk`.
            let length =
                unsafe { call(GETDENTS64, arguments) }.ok().filter(|&length| length > 0)?;
            let mut records = chunk.get(..length)?;
            while let Some((record, rest)) = records.split_at_checked(record_length(records)?) {
                let found = visit(record.get(offset_of!(Dirent, name)..)?.as_ptr().cast(), record);
                if found.is_some() {
                    return found;
                }
                records = rest;
                if records.is_empty() {
                    break;
                }
            }
        }
    }
}

/// The length of the first of these entries of a folder.
pub fn record_length(records: &[u8]) -> Option<usize> {
    let bytes = records.get(offset_of!(Dirent, reclen)..)?.first_chunk()?;
    Some(u16::from_ne_bytes(*bytes).into())
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: it writes nothing.
        let _ = unsafe { call(CLOSE, [self.0 as usize]) };
    }
}
