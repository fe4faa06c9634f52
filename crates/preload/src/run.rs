//! The folder of the `zemock run` that this process descends from: finding it, having the tree
//! written there, and telling the run that the tree was read.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};

use crate::abi::*;
use crate::environment::{switch, variable};
use crate::path::{PathBuffer, last_slash};
use crate::protocol::*;
use crate::sys::{self, File};

/// Room for the path of anything directly in the folder.
type ShortPath = PathBuffer<{ MAX_FOLDER + 16 }>;

/// The folder's path. Threads that race to fill it write the same bytes.
static FOLDER: [AtomicU8; MAX_FOLDER] = [const { AtomicU8::new(0) }; MAX_FOLDER];
static LENGTH: AtomicUsize = AtomicUsize::new(UNKNOWN);
const UNKNOWN: usize = usize::MAX;

/// How long to wait for the tree: so many polls of so many milliseconds.
const POLLS: usize = 600;
const POLL_TIME: usize = 100;

fn set_folder(path: &[u8]) {
    FOLDER.iter().zip(path).for_each(|(cell, &byte)| cell.store(byte, Relaxed));
    LENGTH.store(if path.len() <= MAX_FOLDER { path.len() } else { 0 }, Release);
}

/// None if this process is shown no tree.
pub fn folder() -> Option<&'static [u8]> {
    if LENGTH.load(Acquire) == UNKNOWN {
        find_folder();
    }
    let path = FOLDER.get(..LENGTH.load(Acquire)).filter(|path| !path.is_empty())?;
    // SAFETY: atomic bytes are laid out as bytes, and these keep their values from now on.
    Some(unsafe { core::slice::from_raw_parts(path.as_ptr().cast(), path.len()) })
}

#[cold]
#[inline(never)]
fn find_folder() {
    read_environment();
    if LENGTH.load(Acquire) == UNKNOWN && ask_ancestors().is_none() {
        set_folder(b"");
    }
}

/// A process that is given other cards than the run's, or real ones, gets no tree: it would disagree.
pub fn read_environment() {
    if switch("ZEMOCK_HARDWARE") == Some(true) || switch("ZEMOCK_SYSFS") == Some(false) {
        return set_folder(b"");
    }
    let (ours, chosen) = (variable(VARIABLE), variable("ZEMOCK_TOPOLOGY"));
    let mut parts = ours.unwrap_or_default().splitn(2, |&byte| byte == b':');
    if let (Some(folder), Some(topology)) = (parts.next(), parts.next()) {
        set_folder(if chosen == Some(topology) { folder } else { b"" });
    } else if chosen.is_some() {
        set_folder(b"");
    }
}

/// For a process that was started with a cleared environment. `zemock run` keeps its folder open.
fn ask_ancestors() -> Option<()> {
    let mut process = PathBuffer::<16>::of(&[b"self"])?;
    loop {
        let in_proc = |file: &[u8]| PathBuffer::<32>::of(&[b"/proc/", process.bytes(), file]);
        // The line starts with `PID (NAME) STATE PARENT`.
        let mut line = [0; 64];
        let line = File::open(in_proc(b"/stat")?.text(), 0)?.read(&mut line)?;
        let rest = line.get(line.iter().rposition(|&byte| byte == b')')?..)?;
        if find_among_descriptors(in_proc(b"/fd")?.text()).is_some() {
            return Some(());
        }
        process = PathBuffer::of(&[rest.split(|&byte| byte == b' ').nth(2)?])?;
    }
}

fn find_among_descriptors(descriptors: Text) -> Option<()> {
    let descriptors = File::open(descriptors, O_DIRECTORY)?;
    descriptors.find_entry(|name, _| {
        let mut target = ShortPath::new();
        target.append(|room| sys::read_link(descriptors.0, name, room))?;
        let name = target.bytes().get(last_slash(target.bytes())? + 1..)?;
        name.starts_with(FOLDER_PREFIX.as_bytes()).then(|| set_folder(target.bytes()))
    })
}

/// Whether a name in some folder is that of the run's own.
pub fn is_folder_name(name: &[u8]) -> bool {
    name.starts_with(FOLDER_PREFIX.as_bytes())
        && folder().is_some_and(|folder| folder.ends_with(name))
}

fn in_folder(name: &str) -> Option<ShortPath> {
    PathBuffer::of(&[folder()?, b"/", name.as_bytes()])
}

/// Has the tree written, if this is the first process to need it. A run that has ended has none.
#[inline(never)]
pub fn has_tree() -> bool {
    static IS_WRITTEN: AtomicBool = AtomicBool::new(false);
    let is_written = || in_folder(TREE).is_some_and(|tree| sys::lstat(tree.text()).is_some());
    if !IS_WRITTEN.load(Relaxed)
        && (is_written() || {
            ask_for_tree(is_written);
            is_written()
        })
    {
        IS_WRITTEN.store(true, Relaxed);
    }
    IS_WRITTEN.load(Relaxed)
}

fn ask_for_tree(is_written: impl Fn() -> bool) -> Option<()> {
    let fifo = in_folder(REQUEST)?;
    // Being a reader too, this cannot get SIGPIPE.
    File::open(fifo.text(), O_RDWR | O_NONBLOCK)?.write(b"?");
    let fifo = File::open(fifo.text(), O_WRONLY | O_NONBLOCK)?;
    if !(0..POLLS).any(|_| fifo.loses_readers(POLL_TIME) || is_written()) {
        // The writer has been stopped. Each further call would wait as long.
        set_folder(b"");
    }
    Some(())
}

#[inline(never)]
pub fn record_read() {
    static IS_RECORDED: AtomicBool = AtomicBool::new(false);
    if !IS_RECORDED.swap(true, Relaxed) {
        in_folder(UNREAD).map(|file| File::open(file.text(), O_WRONLY | O_TRUNC));
    }
}
