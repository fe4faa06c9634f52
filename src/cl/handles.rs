//! OpenCL's handles, and their reference counts.
//!
//! A handle is the address of a pointer to the dispatch table, which the ICD loader follows. That
//! pointer is never freed or used again, so a stale handle still reaches us, and gets an error.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::abi::*;
use super::call::{Error, Result};

pub trait Object: Any + Send + Sync {
    const NOUN: &'static str;
    const INVALID: Status;
}

/// What a handle points to.
#[repr(C)]
struct Header {
    dispatch: usize,
}

struct Entry {
    _header: Box<Header>,
    object: Option<Arc<dyn Any + Send + Sync>>,
    references: u32,
}

static ENTRIES: Mutex<BTreeMap<Handle, Entry>> = Mutex::new(BTreeMap::new());

static DISPATCH: OnceLock<usize> = OnceLock::new();

/// Says where the dispatch table is. Each way into the platform does this first.
pub fn set_dispatch_table<T>(table: &'static T) {
    DISPATCH.get_or_init(|| std::ptr::from_ref(table).expose_provenance());
}

/// The object starts with one reference.
pub fn create<T: Object>(object: T) -> Handle {
    let header = Box::new(Header { dispatch: *DISPATCH.get().expect("the table is set") });
    let handle = Handle((&raw const *header).addr());
    let entry = Entry { _header: header, object: Some(Arc::new(object)), references: 1 };
    ENTRIES.lock().insert(handle, entry);
    handle
}

pub fn get<T: Object>(handle: Handle) -> Result<Arc<T>> {
    let object = with_entry::<T, _>(handle, |entry| entry.object.clone())?;
    object.and_then(|object| object.downcast().ok()).ok_or_else(|| invalid::<T>(handle))
}

pub fn references<T: Object>(handle: Handle) -> Result<u32> {
    with_entry::<T, _>(handle, |entry| entry.references)
}

pub fn retain<T: Object>(handle: Handle) -> Result<()> {
    with_entry::<T, _>(handle, |entry| entry.references = entry.references.saturating_add(1))
}

pub fn release<T: Object>(handle: Handle) -> Result<()> {
    // The object is dropped outside the lock, because it may release another.
    let ended = with_entry::<T, _>(handle, |entry| {
        entry.references -= 1;
        entry.object.take_if(|_| entry.references == 0)
    });
    ended.map(drop)
}

fn with_entry<T: Object, R>(handle: Handle, work: impl FnOnce(&mut Entry) -> R) -> Result<R> {
    let mut entries = ENTRIES.lock();
    let is_live = |entry: &&mut Entry| entry.object.as_ref().is_some_and(|object| object.is::<T>());
    entries.get_mut(&handle).filter(is_live).map(work).ok_or_else(|| invalid::<T>(handle))
}

fn invalid<T: Object>(handle: Handle) -> Error {
    T::INVALID.because(format!(
        "{:#x} is no {} of this platform, or is released",
        handle.0,
        T::NOUN
    ))
}
