//! The `fts` functions, for a walk that starts in `/sys` or `/dev`. Any other stays with glibc.
//!
//! The walk never changes the working folder, and each entry has a whole path of its own.

use core::ptr::null_mut;

use super::listing::{closedir, name_of, opendir, readdir};
use super::status::status_of;
use crate::abi::*;
use crate::path::last_slash;
use crate::route::may_list_ours;

const COMFOLLOW: c_int = 0x01;
pub const LOGICAL: c_int = 0x02;
const NOCHDIR: c_int = 0x04;
pub const PHYSICAL: c_int = 0x10;
const SEEDOT: c_int = 0x20;
const XDEV: c_int = 0x40;
const OPTIONS: c_int = 0xff;
/// Tells a walk of this module's from one of glibc's.
const IS_OURS: c_int = 0x4000_0000;

/// The values of `fts_info`.
pub mod info {
    pub const FOLDER: u16 = 1;
    pub const CYCLE: u16 = 2;
    pub const OTHER: u16 = 3;
    pub const UNREADABLE: u16 = 4;
    pub const DOT: u16 = 5;
    pub const FOLDER_DONE: u16 = 6;
    pub const FILE: u16 = 8;
    pub const NOT_STARTED: u16 = 9;
    pub const NO_STATUS: u16 = 10;
    pub const LINK: u16 = 12;
    pub const DANGLING: u16 = 13;
}

/// The instructions, which glibc's `fts_set` only stores in an entry.
const AGAIN: u16 = 1;
const FOLLOW_LINK: u16 = 2;
const NO_INSTRUCTION: u16 = 3;
pub const SKIP: u16 = 4;

/// `FTS`.
#[repr(C)]
pub struct Walk {
    current: *mut Entry,
    /// The entries of the current folder, if they have been read ahead.
    children: *mut Entry,
    array: *mut c_void,
    /// That of the current root.
    pub device: u64,
    path: Text,
    unused: [c_int; 3],
    compare: Option<Compare>,
    options: c_int,
}

/// `FTSENT`. Its allocation goes on with the name, the path and the status.
#[repr(C)]
pub struct Entry {
    cycle: *mut Entry,
    pub parent: *mut Entry,
    link: *mut Entry,
    pub number: i64,
    pointer: *mut c_void,
    access_path: Text,
    pub path: Text,
    pub error: c_int,
    link_fd: c_int,
    pub path_length: u16,
    pub name_length: u16,
    pub inode: u64,
    pub device: u64,
    links: u64,
    pub level: i16,
    pub info: u16,
    flags: u16,
    pub instruction: u16,
    pub status: *mut Stat,
    name: [u8; 0],
}

impl Entry {
    /// With a path that is made of these parts. Null, with `errno` set, if there is no room.
    unsafe fn new(parent: *mut Self, parts: [&[u8]; 3]) -> *mut Self {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        let Ok(path_length) = u16::try_from(length) else { return fail(ENAMETOOLONG) };
        let status_at = (size_of::<Self>() + 2 * (length + 1)).next_multiple_of(align_of::<Stat>());
        let bytes = calloc(1, status_at + size_of::<Stat>()).cast::<u8>();
        // SAFETY: the allocation is zeroed, and has room for the path twice.
        unsafe {
            let Some(entry) = bytes.cast::<Self>().as_mut() else { return null_mut() };
            let (name_at, path_at) =
                (bytes.add(size_of::<Self>()), bytes.add(size_of::<Self>() + length + 1));
            parts
                .iter()
                .flat_map(|part| *part)
                .enumerate()
                .for_each(|(index, &byte)| *path_at.add(index) = byte);
            let path = bytes_of(path_at.cast());
            let name =
                last_slash(path).filter(|_| length > 1).map_or(path, |slash| &path[slash + 1..]);
            name_at.copy_from(name.as_ptr(), name.len());
            (entry.path, entry.access_path) = (path_at.cast(), path_at.cast());
            (entry.path_length, entry.name_length) = (path_length, name.len() as u16);
            (entry.parent, entry.level) =
                (parent, parent.as_ref().map_or(-1, |parent| parent.level + 1));
            (entry.status, entry.instruction) = (bytes.add(status_at).cast(), NO_INSTRUCTION);
            entry
        }
    }

    /// Takes the first entry off a list that has one.
    unsafe fn pop(list: &mut *mut Self) -> *mut Self {
        // SAFETY: the caller's contract.
        let rest = unsafe { (**list).link };
        core::mem::replace(list, rest)
    }

    /// Frees an entry and its later siblings.
    unsafe fn free_list(mut entry: *mut Self) {
        while !entry.is_null() {
            // SAFETY: the caller gives up the list.
            unsafe { free(Self::pop(&mut entry).cast()) };
        }
    }
}

// SAFETY, for all of this block: the walk owns the current entry, its ancestors, the later siblings
// of all those, and `children`.
#[allow(unsafe_op_in_unsafe_fn)]
impl Walk {
    /// `roots` ends with null.
    pub unsafe fn open(roots: *const Text, options: c_int, compare: Option<Compare>) -> *mut Self {
        let Some(walk) = calloc(1, size_of::<Self>()).cast::<Self>().as_mut() else {
            return null_mut();
        };
        (walk.options, walk.compare) = (options | NOCHDIR | IS_OURS, compare);
        let above_roots = Entry::new(null_mut(), [b""; 3]);
        walk.current = above_roots;
        // The walk starts on an entry before the first root.
        if let Some(start) =
            above_roots.as_mut().and_then(|above| Entry::new(above, [b""; 3]).as_mut())
        {
            (walk.current, start.info) = (&raw mut *start, info::NOT_STARTED);
            let paths = each_root(roots).map(|root| [root, b"", b""]);
            if let Some(list) = walk.make_list(above_roots, paths) {
                start.link = list;
                return walk;
            }
        }
        walk.close();
        null_mut()
    }

    pub unsafe fn close(&mut self) {
        Entry::free_list(self.children);
        while let Some(entry) = self.current.as_mut() {
            self.current = entry.parent;
            Entry::free_list(entry);
        }
        free((&raw mut *self).cast());
    }

    unsafe fn make_list<'a>(
        &self,
        parent: *mut Entry,
        paths: impl Iterator<Item = [&'a [u8]; 3]>,
    ) -> Option<*mut Entry> {
        let (mut first, mut count) = (null_mut(), 0);
        let mut end = &raw mut first;
        for path in paths {
            let Some(entry) = Entry::new(parent, path).as_mut() else {
                Entry::free_list(first);
                return None;
            };
            self.examine(entry, entry.level == 0 && self.options & COMFOLLOW != 0);
            *end = entry;
            (end, count) = (&raw mut entry.link, count + 1);
        }
        let Some(compare) = self.compare.filter(|_| count > 1) else { return Some(first) };
        let array = calloc(count, size_of::<usize>()).cast::<*mut Entry>();
        if array.is_null() {
            Entry::free_list(first);
            return None;
        }
        (0..count).for_each(|index| *array.add(index) = Entry::pop(&mut first));
        qsort(array.cast(), count, size_of::<usize>(), compare);
        for entry in (0..count).rev().map(|index| *array.add(index)) {
            (*entry).link = core::mem::replace(&mut first, entry);
        }
        free(array.cast());
        Some(first)
    }

    /// Finds out what an entry is.
    unsafe fn examine(&self, entry: &mut Entry, follows_link: bool) {
        let follows_link = follows_link || self.options & LOGICAL != 0;
        if status_of(entry.path, entry.status, follows_link) != 0 {
            let error = errno();
            let dangles = follows_link && status_of(entry.path, entry.status, false) == 0;
            (entry.info, entry.error) =
                if dangles { (info::DANGLING, 0) } else { (info::NO_STATUS, error) };
            return;
        }
        let status = &*entry.status;
        (entry.inode, entry.device, entry.links) = (status.ino, status.dev, status.nlink);
        let mut ancestors = core::iter::successors(entry.parent.as_ref(), |it| it.parent.as_ref());
        let same = ancestors.find(|it| (it.inode, it.device) == (status.ino, status.dev));
        let is_dot =
            [b"/.".as_slice(), b"/.."].iter().any(|end| bytes_of(entry.path).ends_with(end));
        entry.info = match (status.mode & S_IFMT, same) {
            (S_IFDIR, _) if is_dot && entry.level > 0 => info::DOT,
            (S_IFDIR, Some(ancestor)) => {
                entry.cycle = (&raw const *ancestor).cast_mut();
                info::CYCLE
            }
            (S_IFDIR, None) => info::FOLDER,
            (S_IFLNK, _) => info::LINK,
            (S_IFREG, _) => info::FILE,
            _ => info::OTHER,
        };
    }

    /// Reads the current folder's entries into `children`. On None, `errno` says why not.
    pub unsafe fn read_children(&mut self) -> Option<()> {
        Entry::free_list(core::mem::take(&mut self.children));
        let stream = Some(opendir((*self.current).path)).filter(|stream| !stream.is_null())?;
        let folder = bytes_of((*self.current).path);
        let entries =
            core::iter::repeat_with(|| readdir(stream)).take_while(|entry| !entry.is_null());
        let names = entries.map(|entry| name_of(entry));
        let names =
            names.filter(|name| self.options & SEEDOT != 0 || !matches!(*name, b"." | b".."));
        let paths = names.map(|name| [folder.strip_suffix(b"/").unwrap_or(folder), b"/", name]);
        let list = self.make_list(self.current, paths);
        closedir(stream);
        self.children = list?;
        Some(())
    }

    pub unsafe fn read(&mut self) -> *mut Entry {
        let Some(entry) = self.current.as_mut().filter(|entry| entry.level >= 0) else {
            return null_mut();
        };
        match (core::mem::replace(&mut entry.instruction, NO_INSTRUCTION), entry.info) {
            (AGAIN, _) => self.examine(entry, false),
            (FOLLOW_LINK, info::LINK | info::DANGLING) => self.examine(entry, true),
            (instruction, info::FOLDER) => {
                if instruction == SKIP || self.options & XDEV != 0 && entry.device != self.device {
                    Entry::free_list(core::mem::take(&mut self.children));
                } else if self.children.is_null() && self.read_children().is_none() {
                    (entry.info, entry.error) = (info::UNREADABLE, errno());
                    return entry;
                }
                let first = core::mem::take(&mut self.children);
                return self.go_to(first, entry);
            }
            _ => {
                let (sibling, parent) = (entry.link, entry.parent);
                free(self.current.cast());
                return self.go_to(sibling, parent);
            }
        }
        entry
    }

    /// To the first of these siblings that is not to be skipped, or else back to their parent.
    unsafe fn go_to(&mut self, mut sibling: *mut Entry, parent: *mut Entry) -> *mut Entry {
        while sibling.as_ref().is_some_and(|entry| entry.instruction == SKIP) {
            free(Entry::pop(&mut sibling).cast());
        }
        let Some(entry) = sibling.as_mut() else {
            (self.current, (*parent).info) = (parent, info::FOLDER_DONE);
            return if (*parent).level < 0 { fail(0) } else { parent };
        };
        if core::mem::replace(&mut entry.instruction, NO_INSTRUCTION) == FOLLOW_LINK {
            self.examine(entry, true);
        }
        if entry.level == 0 {
            self.device = entry.device;
        }
        self.current = entry;
        entry
    }

    unsafe fn list_children(&mut self) -> *mut Entry {
        set_errno(0);
        let current = (*self.current).info;
        match current {
            info::NOT_STARTED => (*self.current).link,
            info::FOLDER if self.read_children().is_some() => {
                set_errno(0);
                self.children
            }
            _ => null_mut(),
        }
    }
}

unsafe fn each_root<'a>(roots: *const Text) -> impl Iterator<Item = &'a [u8]> {
    // SAFETY: the caller gives a list of C strings that ends with null.
    (0..).map_while(move |index| unsafe { (*roots.add(index)).as_ref().map(|root| bytes_of(root)) })
}

unsafe fn ours<'a>(walk: *mut Walk) -> Option<&'a mut Walk> {
    // SAFETY: the caller passes on a walk, and glibc's have the same layout.
    unsafe { walk.as_mut() }.filter(|walk| walk.options & IS_OURS != 0)
}

hooks! {
    fn fts_open | fts64_open (roots: *const Text, options: c_int, compare: Option<Compare>) -> *mut Walk =
        |next| match options & !OPTIONS == 0 && each_root(roots).any(|root| may_list_ours(AT_FDCWD, root)) {
            true => Walk::open(roots, options, compare),
            false => next(roots, options, compare),
        };
    fn fts_read | fts64_read (walk: *mut Walk) -> *mut Entry =
        |next| ours(walk).map_or_else(|| next(walk), |walk| walk.read());
    fn fts_children | fts64_children (walk: *mut Walk, options: c_int) -> *mut Entry =
        |next| ours(walk).map_or_else(|| next(walk, options), |walk| walk.list_children());
    fn fts_close | fts64_close (walk: *mut Walk) -> c_int =
        |next| ours(walk).map(|walk| walk.close()).map_or_else(|| next(walk), |()| 0);
}
