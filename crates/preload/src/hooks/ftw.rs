//! `nftw` and `ftw`, for a walk that starts in `/sys` or `/dev`. They are built on `fts`.

use core::ptr::{null, null_mut};

use super::fts::{self, Entry, Walk, info};
use super::names::{chdir, fchdir};
use crate::abi::*;
use crate::path::PathBuffer;
use crate::route::may_list_ours;
use crate::sys::File;

const PHYS: c_int = 1;
const MOUNT: c_int = 2;
const CHDIR: c_int = 4;
const DEPTH: c_int = 8;
const ACTIONRETVAL: c_int = 16;

/// What the callback is told of an entry.
const FTW_F: c_int = 0;
const FTW_D: c_int = 1;
const FTW_DNR: c_int = 2;
const FTW_NS: c_int = 3;
const FTW_SL: c_int = 4;
const FTW_DP: c_int = 5;
const FTW_SLN: c_int = 6;

/// What it may answer under ACTIONRETVAL.
const SKIP_SUBTREE: c_int = 2;
const SKIP_SIBLINGS: c_int = 3;

/// What a folder's `fts_number` says: it is not to be reported, or the rest of its entries are not.
const IS_HIDDEN: i64 = 1;
const IS_CUT_SHORT: i64 = 2;

/// `struct FTW`: where the name starts in the path, and the level.
type Position = [c_int; 2];

/// The folders that a walk along links has been in, since it reports each only once.
struct Visited(*mut c_void);

impl Visited {
    /// Says whether the folder is new.
    fn insert(&mut self, folder: &Entry) -> bool {
        extern "C" fn compare(one: *const c_void, other: *const c_void) -> c_int {
            one.cmp(&other) as c_int
        }
        // The numbers of devices and of the inodes in /sys and /dev are small, so both fit in a key.
        let key = (folder.device.rotate_right(24) ^ folder.inode) as *const c_void;
        // SAFETY: the keys are compared, and never followed.
        unsafe {
            tfind(key, &mut self.0, compare).is_null()
                && !tsearch(key, &mut self.0, compare).is_null()
        }
    }
}

impl Drop for Visited {
    fn drop(&mut self) {
        extern "C" fn keep(_: *mut c_void) {}
        // SAFETY: the search tree is this value's own.
        unsafe { tdestroy(self.0, keep) }
    }
}

/// What to tell the callback of the walk's current entry, if anything.
unsafe fn kind_to_report(
    walk: &mut Walk,
    entry: &mut Entry,
    flags: c_int,
    visited: &mut Visited,
) -> Option<c_int> {
    // SAFETY: every entry that a walk gives has a parent.
    let is_cut_off = unsafe { (*entry.parent).number } == IS_CUT_SHORT;
    let is_elsewhere = flags & MOUNT != 0 && entry.device != walk.device;
    match entry.info {
        info::FOLDER_DONE => (flags & DEPTH != 0 && entry.number != IS_HIDDEN).then_some(FTW_DP),
        info::NO_STATUS if !is_cut_off => Some(FTW_NS),
        info::DANGLING if !is_cut_off => Some(FTW_SLN),
        info::FOLDER
            if !is_cut_off && !is_elsewhere && (flags & PHYS != 0 || visited.insert(entry)) =>
        {
            // SAFETY: the current entry is a folder.
            if unsafe { walk.read_children() }.is_some() {
                return (flags & DEPTH == 0).then_some(FTW_D);
            }
            (entry.instruction, entry.number) = (fts::SKIP, IS_HIDDEN);
            Some(FTW_DNR)
        }
        info::FOLDER | info::CYCLE => {
            (entry.instruction, entry.number) = (fts::SKIP, IS_HIDDEN);
            None
        }
        _ if is_cut_off || is_elsewhere => None,
        info::LINK => Some(FTW_SL),
        _ => Some(FTW_F),
    }
}

/// Runs `report` in the folder that holds the entry, and comes back.
unsafe fn beside(entry: &Entry, report: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the paths are C strings.
    unsafe {
        let folder = &bytes_of(entry.path)[..usize::from(entry.path_length - entry.name_length)];
        let Some(folder) = <PathBuffer>::of(&[folder, b"."]) else { return fail(ENAMETOOLONG) };
        let Some(start) = File::open(c".".as_ptr(), O_PATH) else { return fail(EACCES) };
        let result = if chdir(folder.text()) == 0 { report() } else { -1 };
        fchdir(start.0);
        result
    }
}

unsafe fn walk_from(
    root: Text,
    flags: c_int,
    report: impl Fn(&Entry, c_int, *mut Position) -> c_int,
) -> c_int {
    // SAFETY: the root is a C string, and an entry is valid until the next is read.
    unsafe {
        let given = bytes_of(root);
        let trimmed =
            &given[..given.len() - given.iter().rev().take_while(|&&byte| byte == b'/').count()];
        let Some(root) = <PathBuffer>::of(&[trimmed]) else { return fail(ENAMETOOLONG) };
        let options = if flags & PHYS != 0 { fts::PHYSICAL } else { fts::LOGICAL };
        let Some(walk) = Walk::open([root.text(), null()].as_ptr(), options, None).as_mut() else {
            return -1;
        };
        let (mut visited, mut result) = (Visited(null_mut()), 0);
        while result == 0
            && let Some(entry) = walk.read().as_mut()
        {
            if entry.level == 0 && entry.info == info::NO_STATUS {
                result = fail(entry.error);
                break;
            }
            let Some(kind) = kind_to_report(walk, entry, flags, &mut visited) else { continue };
            let mut position = [(entry.path_length - entry.name_length).into(), entry.level.into()];
            let mut report = || report(entry, kind, &raw mut position);
            result = if flags & CHDIR != 0 { beside(entry, report) } else { report() };
            if flags & ACTIONRETVAL != 0 && matches!(result, SKIP_SUBTREE | SKIP_SIBLINGS) {
                entry.instruction = fts::SKIP;
                if core::mem::take(&mut result) == SKIP_SIBLINGS {
                    (*entry.parent).number = IS_CUT_SHORT;
                }
            }
        }
        walk.close();
        result
    }
}

type NewCallback = unsafe extern "C" fn(Text, *mut Stat, c_int, *mut Position) -> c_int;
type OldCallback = unsafe extern "C" fn(Text, *mut Stat, c_int) -> c_int;

hooks! {
    fn nftw | nftw64 (root: Text, report: NewCallback, descriptors: c_int, flags: c_int) -> c_int =
        |next| match may_list_ours(AT_FDCWD, bytes_of(root)) {
            true => walk_from(root, flags, |entry, kind, position| report(entry.path, entry.status, kind, position)),
            false => next(root, report, descriptors, flags),
        };
    fn ftw | ftw64 (root: Text, report: OldCallback, descriptors: c_int) -> c_int =
        |next| match may_list_ours(AT_FDCWD, bytes_of(root)) {
            true => walk_from(root, 0, |entry, kind, _| {
                report(entry.path, entry.status, if kind == FTW_SLN { FTW_NS } else { kind })
            }),
            false => next(root, report, descriptors),
        };
}
