//! Decides which path a call gets, at no cost in system calls for nearly all of them.
//!
//! A path is walked first only if its text names a way into the tree, or it starts at a folder in or
//! next to the tree. Any other goes to the host as it is. If the host then finds nothing, a link may
//! yet have led towards the tree, and the call gets a second try.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

use crate::abi::*;
use crate::path::{PathBuffer, can_be_in_tree, last_slash, names_a_way_in};
use crate::resolve::{CONTESTED, Kind, Location};
use crate::{run, sys};

/// The path that a call is made with.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub path: Text,
    /// Where it leads, if that is in the tree.
    pub ours: Option<&'a Location>,
}

impl Target<'_> {
    pub fn kind_in_tree(self) -> Option<Kind> {
        self.ours.map(|location| location.kind)
    }
}

/// Makes `call` with the path that stands for `path`, which starts at the folder `base`.
///
/// # Safety
/// `path` is null or a C string.
#[inline]
pub unsafe fn redirect<T: Outcome>(
    base: c_int,
    path: Text,
    follows_link: bool,
    mut call: impl FnMut(Target) -> T,
) -> T {
    // SAFETY: the caller's contract.
    let (bytes, unchanged) = (unsafe { bytes_of(path) }, Target { path, ours: None });
    if needs_walk(base, bytes) {
        return call_if_redirected(base, bytes, follows_link, &mut call)
            .unwrap_or_else(|| call(unchanged));
    }
    let earlier_error = errno();
    let result = call(unchanged);
    if result != T::FAILURE || errno() != ENOENT || !ends_near_tree(base, bytes, follows_link) {
        return result;
    }
    set_errno(earlier_error);
    call_if_redirected(base, bytes, follows_link, &mut call).unwrap_or_else(|| fail(ENOENT))
}

/// Not inlined, so that only those who need the buffers pay for them in stack.
#[inline(never)]
pub fn call_if_redirected<T>(
    base: c_int,
    path: &[u8],
    follows_link: bool,
    call: &mut impl FnMut(Target) -> T,
) -> Option<T> {
    let mut location = Location::new();
    walk(&mut location, base, path, follows_link)?;
    let ours = location.is_ours.then_some(&location);
    location.is_redirected.then(|| call(Target { path: location.real(), ours }))
}

fn walk(location: &mut Location, base: c_int, path: &[u8], follows_link: bool) -> Option<()> {
    location.walk(base, path, follows_link)?;
    note_if_near(location);
    if location.is_redirected {
        run::record_read();
    }
    Some(())
}

/// Whether the folder at this path, or one below it, may list entries of the tree. The root is left out.
#[inline(never)]
pub fn may_list_ours(base: c_int, path: &[u8]) -> bool {
    let mut location = Location::new();
    walk(&mut location, base, path, true).is_some()
        && (location.is_redirected || can_be_in_tree(location.visible()))
}

#[inline(never)]
fn needs_walk(base: c_int, path: &[u8]) -> bool {
    names_a_way_in(path) || path.first().is_some_and(|&first| first != b'/' && is_near(base))
}

/// Whether this process may have a descriptor or its working folder near the tree: in it, or where
/// it can hide a link of the host's. Until then, only one that was inherited can be near.
static HAS_BEEN_NEAR: AtomicBool = AtomicBool::new(false);

pub fn has_been_near() -> bool {
    HAS_BEEN_NEAR.load(Relaxed)
}

fn note_if_near(location: &Location) -> bool {
    let path = location.visible();
    let is_above = path.starts_with(b"/sys") && CONTESTED.starts_with(path);
    let is_near = location.is_ours || is_above || path.starts_with(CONTESTED);
    if is_near {
        HAS_BEEN_NEAR.store(true, Relaxed);
    }
    is_near
}

/// Whether a descriptor, or the working folder, is near the tree.
#[inline]
pub fn is_near(fd: c_int) -> bool {
    /// A bit for each number that has been looked at. The last is the working folder's.
    static SEEN: AtomicU64 = AtomicU64::new(0);
    let bit = 1 << if fd == AT_FDCWD { 63 } else { fd.cast_unsigned() % 63 };
    if SEEN.load(Relaxed) & bit != 0 && !has_been_near() {
        return false;
    }
    let is_near = with_descriptor(fd, note_if_near) == Some(true);
    SEEN.fetch_or(bit, Relaxed);
    is_near
}

#[inline(never)]
pub fn with_descriptor<T>(fd: c_int, then: impl FnOnce(&Location) -> T) -> Option<T> {
    let mut location = Location::new();
    location.move_to_descriptor(fd).map(|()| then(&location))
}

/// Runs `then` if a descriptor, or the working folder, is in the tree.
pub fn if_ours<T>(fd: c_int, then: impl FnOnce(&Location) -> T) -> Option<T> {
    is_near(fd).then(|| with_descriptor(fd, |at| at.is_ours.then(|| then(at)))).flatten().flatten()
}

/// Whether a file is on the same file system as `/sys` or `/dev`.
pub fn is_on_kernels_file_system(file: &Stat) -> bool {
    static DEVICES: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
    DEVICES.iter().zip([c"/sys", c"/dev"]).any(|(device, path)| {
        if device.load(Relaxed) == 0 {
            device.store(sys::lstat(path.as_ptr()).map_or(u64::MAX, |status| status.dev), Relaxed);
        }
        device.load(Relaxed) == file.dev
    })
}

/// Hashes of folders' paths that were found to lead nowhere near the tree.
static FAR_FOLDERS: [AtomicU64; 32] = [const { AtomicU64::new(0) }; 32];

/// Relative paths mean other folders now.
pub fn working_folder_changed() {
    FAR_FOLDERS.iter().for_each(|hash| hash.store(0, Relaxed));
}

/// For a path at which the host has nothing: whether the last entry on it that does exist is a
/// dangling link, or a folder in `/sys` or `/dev`.
#[inline(never)]
fn ends_near_tree(base: c_int, path: &[u8], follows_link: bool) -> bool {
    // Searches for headers, libraries and programs fail here by the thousand.
    let is_of_the_system =
        ["/usr/", "/lib", "/proc/"].iter().any(|it| path.starts_with(it.as_bytes()));
    if is_of_the_system || path.is_empty() || run::folder().is_none() {
        return false;
    }
    let Some(mut probe) = <PathBuffer>::of(&[path]) else { return false };
    if follows_link && sys::stat_at(base, probe.text(), AT_SYMLINK_NOFOLLOW).is_some() {
        return true;
    }
    loop {
        let end = last_slash(probe.bytes()).unwrap_or(0);
        probe.truncate(end);
        let folder = match end {
            0 if path.starts_with(b"/") => return false,
            0 => c".".as_ptr(),
            _ => probe.text(),
        };
        let mix = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        let hash = probe.bytes().iter().fold(0xcbf2_9ce4_8422_2325, mix);
        let remembered =
            FAR_FOLDERS.get(hash as usize % FAR_FOLDERS.len()).filter(|_| base == AT_FDCWD);
        if remembered.is_some_and(|known| known.load(Relaxed) == hash) {
            return false;
        }
        let found = match sys::stat_at(base, folder, AT_SYMLINK_NOFOLLOW) {
            Some(link) if link.is(S_IFLNK) => sys::stat_at(base, folder, 0),
            None if end > 0 => continue,
            None => return false,
            found => found,
        };
        let is_near = found.is_none_or(|found| is_on_kernels_file_system(&found));
        if let Some(known) = remembered.filter(|_| !is_near) {
            known.store(hash, Relaxed);
        }
        return is_near;
    }
}
