//! Reading folders. One that both the host and the tree have lists the host's entries, and then those
//! that only the tree has. The run's own folder is never listed, so a job does not stumble on it.

use core::mem::offset_of;
use core::ptr::null_mut;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::FOLLOW;
use crate::abi::*;
use crate::path::can_be_in_tree;
use crate::resolve::Location;
use crate::route::{has_been_near, is_on_kernels_file_system, redirect, with_descriptor};
use crate::run;
use crate::sys::{self, File, record_length};

/// Room for the entries that the tree adds to one folder. The largest node needs half of it.
const CAPACITY: usize = 64 << 10;

/// What goes with a stream on a folder that the tree has. Only the stream's user touches the rest.
#[repr(C)]
struct Listing {
    /// Null while the listing is free.
    stream: AtomicPtr<Dir>,
    next: *mut Listing,
    /// Whether the stream itself lists files that stand for device nodes.
    has_nodes: bool,
    length: usize,
    position: usize,
    /// The added entries. A caller may read a whole `Dirent` at the last of them.
    records: [u8; CAPACITY + size_of::<Dirent>()],
}

/// A list that only grows, so that it can be searched without a lock.
static LISTINGS: AtomicPtr<Listing> = AtomicPtr::new(null_mut());

fn listings() -> impl Iterator<Item = *mut Listing> {
    let present = |listing: *mut Listing| (!listing.is_null()).then_some(listing);
    core::iter::successors(present(LISTINGS.load(Acquire)), move |&it| {
        // SAFETY: no listing is ever freed, and `next` does not change once it is in the list.
        present(unsafe { (*it).next })
    })
}

/// # Safety
/// The caller has the stream to itself.
unsafe fn listing_of<'a>(stream: *mut Dir) -> Option<&'a mut Listing> {
    // SAFETY: no listing is ever freed, and this one belongs to the caller's stream.
    unsafe {
        listings()
            .find(|&it| (*it).stream.load(Acquire) == stream && !stream.is_null())
            .map(|it| &mut *it)
    }
}

unsafe fn new_listing<'a>(stream: *mut Dir) -> Option<&'a mut Listing> {
    // SAFETY: no listing is ever freed, and zeros are a valid one.
    unsafe {
        let claim = |&it: &*mut Listing| {
            (*it).stream.compare_exchange(null_mut(), stream, AcqRel, Relaxed).is_ok()
        };
        if let Some(free) = listings().find(claim) {
            return Some(&mut *free);
        }
        let listing = calloc(1, size_of::<Listing>()).cast::<Listing>().as_mut()?;
        *listing.stream.get_mut() = stream;
        let _ = LISTINGS.fetch_update(Release, Acquire, |first| {
            listing.next = first;
            Some(&raw mut *listing)
        });
        Some(listing)
    }
}

/// Runs `then` if the tree may have a folder where this descriptor is.
fn if_in_tree<T>(fd: c_int, then: impl FnOnce(&Location) -> T) -> Option<T> {
    let may_be = has_been_near() || is_on_kernels_file_system(&sys::fstat(fd)?);
    may_be.then(|| with_descriptor(fd, |at| can_be_in_tree(at.visible()).then(|| then(at))))??
}

fn has_nodes(folder: &Location) -> bool {
    folder.visible().starts_with(b"/dev")
}

/// Writes the entries that the tree adds to the host's folder `fd`, as many as fit. Gives their size.
fn added_entries(fd: c_int, folder: &Location, out: &mut [u8]) -> usize {
    let ours =
        (!folder.is_ours && run::has_tree()).then(|| File::open(folder.in_tree(), O_DIRECTORY));
    let Some(ours) = ours.flatten() else { return 0 };
    let mut length = 0;
    ours.find_entry(|name, record| {
        if sys::stat_at(fd, name, AT_SYMLINK_NOFOLLOW).is_none() {
            let Some(room) = out.get_mut(length..length + record.len()) else { return Some(()) };
            room.copy_from_slice(record);
            length += record.len();
            run::record_read();
        }
        None
    });
    if has_nodes(folder) {
        show_nodes(&mut out[..length]);
    }
    length
}

fn show_nodes(mut records: &mut [u8]) -> Option<()> {
    loop {
        let (record, rest) = records.split_at_mut_checked(record_length(records)?)?;
        show_node(record.get_mut(offset_of!(Dirent, file_type))?);
        records = rest;
    }
}

fn show_node(file_type: &mut u8) {
    if *file_type == DT_REG {
        *file_type = DT_CHR;
    }
}

/// Passes on a stream that has just been opened.
unsafe fn register(stream: *mut Dir) -> *mut Dir {
    if stream.is_null() {
        return stream;
    }
    // SAFETY: no other thread knows the stream yet.
    unsafe {
        let fd = dirfd(stream);
        let registered = if_in_tree(fd, |folder| {
            let listing = new_listing(stream)?;
            (listing.has_nodes, listing.position) = (folder.is_ours && has_nodes(folder), 0);
            listing.length = added_entries(fd, folder, &mut listing.records[..CAPACITY]);
            Some(())
        });
        if registered == Some(None) {
            closedir(stream);
            return fail(ENOMEM);
        }
    }
    stream
}

/// `read` gives the stream's own next entry.
#[inline]
unsafe fn next_entry(stream: *mut Dir, read: impl Fn() -> *mut Dirent) -> *mut Dirent {
    // SAFETY: the caller has the stream to itself, and an entry is valid until the next is read.
    unsafe {
        let mut entry = read();
        if !entry.is_null() && (*entry).name[0] as u8 == b'z' && run::is_folder_name(name_of(entry))
        {
            entry = read();
        }
        let Some(listing) = listing_of(stream) else { return entry };
        if entry.is_null() && listing.position < listing.length {
            entry = listing.records.as_mut_ptr().add(listing.position).cast();
            listing.position += usize::from((*entry).reclen);
        } else if !entry.is_null() && listing.has_nodes {
            show_node(&mut (*entry).file_type);
        }
        entry
    }
}

/// # Safety
/// The entry outlives the result.
pub unsafe fn name_of<'a>(entry: *const Dirent) -> &'a [u8] {
    // SAFETY: the caller's contract.
    unsafe { bytes_of((&raw const (*entry).name).cast()) }
}

hooks! {
    fn opendir (path: Text) -> *mut Dir = |next| register(redirect(AT_FDCWD, path, FOLLOW, |to| next(to.path)));
    fn fdopendir (fd: c_int) -> *mut Dir = |next| register(next(fd));
    fn closedir (stream: *mut Dir) -> c_int = |next| {
        if let Some(listing) = listing_of(stream) {
            listing.stream.store(null_mut(), Release);
        }
        next(stream)
    };

    fn readdir | readdir64 (stream: *mut Dir) -> *mut Dirent = |next| next_entry(stream, || next(stream));
    fn readdir_r | readdir64_r (stream: *mut Dir, out: *mut Dirent, result: *mut *mut Dirent) -> c_int = |next| {
        let code = core::cell::Cell::new(0);
        let entry = next_entry(stream, || {
            code.set(next(stream, out, result));
            *result
        });
        if !entry.is_null() && entry != out {
            out.cast::<u8>().copy_from(entry.cast(), (*entry).reclen.into());
            *result = out;
        }
        code.get()
    };

    /// A position among the added entries is negative, and below the -1 of a failure.
    fn telldir (stream: *mut Dir) -> isize = |next| match listing_of(stream) {
        Some(listing) if listing.position > 0 => -(listing.position as isize),
        _ => next(stream),
    };
    fn seekdir (stream: *mut Dir, position: isize) -> () = |next| match listing_of(stream) {
        Some(listing) if position < 0 => {
            listing.position = listing.length;
            while !readdir(stream).is_null() {}
            listing_of(stream).into_iter().for_each(|listing| listing.position = position.unsigned_abs());
        }
        listing => {
            listing.into_iter().for_each(|listing| listing.position = 0);
            next(stream, position)
        }
    };
    fn rewinddir (stream: *mut Dir) -> () = |next| {
        listing_of(stream).into_iter().for_each(|listing| listing.position = 0);
        next(stream)
    };

    /// A descriptor has no state but its position, so the added entries come first, in the first call.
    fn getdents64 (fd: c_int, out: *mut u8, size: usize) -> isize = |next| {
        let listed = if_in_tree(fd, |folder| {
            let room = core::slice::from_raw_parts_mut(out, size.saturating_sub(size_of::<Dirent>()));
            let added = if sys::is_at_start(fd) { added_entries(fd, folder, room) } else { 0 };
            let Ok(own) = usize::try_from(next(fd, out.add(added), size - added)) else { return -1 };
            if folder.is_ours && has_nodes(folder) {
                show_nodes(core::slice::from_raw_parts_mut(out, own));
            }
            (added + own) as isize
        });
        listed.unwrap_or_else(|| next(fd, out, size))
    };
}
