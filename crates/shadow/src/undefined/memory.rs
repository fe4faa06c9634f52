//! Which bits of one allocation are defined.
//!
//! A page that is wholly defined, or that nothing has written, is only a state. Any other has a shadow
//! byte for each of its own. Threads write those without locks, as they write the memory itself.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use parking_lot::Mutex;

use super::{COMPUTED, DEFINED, Origin, UNDEFINED, is_all_defined};
use crate::{PAGE, by_page};

const PAGE_BYTES: usize = PAGE as usize;
/// This bit of a page's pointer says that it is wholly defined, whatever its shadow bytes say.
const WHOLLY_DEFINED: usize = 1;

pub struct Definedness {
    size: u64,
    /// The shadow bytes of each page, or null if it has none.
    pages: Box<[AtomicPtr<u8>]>,
    defined_pages: AtomicUsize,
    /// Its lock is held to change the state of a page.
    details: Mutex<Details>,
}

#[derive(Default)]
struct Details {
    /// Shadow bytes are never freed early, since another thread may be using them.
    storage: Vec<Vec<u64>>,
    /// By page: where its latest computed bytes came from.
    origins: BTreeMap<usize, Arc<Origin>>,
}

#[derive(Clone, Copy)]
enum State {
    Undefined,
    Defined,
    Mixed(*mut u8),
}

impl Definedness {
    /// For so many bytes, which nothing has written.
    pub fn new(size: u64) -> Self {
        let pages = bytemuck::zeroed_slice_box(size.div_ceil(PAGE) as usize);
        Self { size, pages, defined_pages: 0.into(), details: Mutex::default() }
    }

    /// Whether all of it is known to be defined. See [`Self::settle`].
    #[inline(always)]
    pub fn is_defined(&self) -> bool {
        self.defined_pages.load(Relaxed) == self.pages.len()
    }

    #[inline(always)]
    fn state(&self, page: usize) -> State {
        match self.pages.get(page).map(|it| it.load(Acquire)) {
            Some(bytes) if bytes.is_null() => State::Undefined,
            Some(bytes) if bytes.addr() & WHOLLY_DEFINED == 0 => State::Mixed(bytes),
            _ => State::Defined,
        }
    }

    #[inline(always)]
    pub fn is_range_defined(&self, offsets: Range<u64>) -> bool {
        by_page(offsets).all(|(page, bytes)| match self.state(page) {
            State::Undefined => false,
            State::Defined => true,
            // SAFETY: the page has these shadow bytes for as long as we live.
            State::Mixed(shadow) => unsafe {
                is_all_defined(std::slice::from_raw_parts(shadow.add(bytes.start), bytes.len()))
            },
        })
    }

    /// Gives the shadow bytes from an offset on.
    pub fn read(&self, offset: u64, mut out: &mut [u8]) {
        for (page, bytes) in by_page(offset..offset + out.len() as u64) {
            let Some(part) = out.split_off_mut(..bytes.len()) else { return };
            match self.state(page) {
                State::Undefined => part.fill(UNDEFINED),
                State::Defined => part.fill(DEFINED),
                // SAFETY: the page has these shadow bytes, and `part` is as long.
                State::Mixed(shadow) => unsafe {
                    shadow.add(bytes.start).copy_to(part.as_mut_ptr(), part.len())
                },
            }
        }
    }

    /// Sets the shadow bytes from an offset on. The origin is that of those that are computed.
    pub fn write(&self, offset: u64, mut shadow: &[u8], origin: Option<&Arc<Origin>>) {
        for (page, bytes) in by_page(offset..self.size.min(offset + shadow.len() as u64)) {
            let Some(part) = shadow.split_off(..bytes.len()) else { return };
            let target = match self.state(page) {
                State::Mixed(target) => target,
                State::Defined if is_all_defined(part) => continue,
                State::Undefined if part.iter().all(|&byte| byte == UNDEFINED) => continue,
                _ => self.mix(page),
            };
            if let Some(origin) = origin.filter(|_| part.contains(&COMPUTED)) {
                self.details.lock().origins.insert(page, origin.clone());
            }
            // SAFETY: as in `read`.
            unsafe { target.add(bytes.start).copy_from(part.as_ptr(), part.len()) };
        }
    }

    #[inline(always)]
    pub fn define(&self, offsets: Range<u64>) {
        for (page, bytes) in by_page(offsets) {
            let shadow = match self.state(page) {
                State::Defined => continue,
                _ if bytes.len() == PAGE_BYTES => {
                    self.define_page(page);
                    continue;
                }
                State::Mixed(shadow) => shadow,
                State::Undefined => self.mix(page),
            };
            // SAFETY: the page has these shadow bytes.
            unsafe { shadow.add(bytes.start).write_bytes(DEFINED, bytes.len()) };
        }
    }

    pub fn define_all(&self) {
        if !self.is_defined() {
            self.define(0..self.size.next_multiple_of(PAGE));
        }
    }

    /// Notes which pages among some bytes have become wholly defined, so that using them is quick.
    pub fn settle(&self, offsets: Range<u64>) {
        for (page, _) in by_page(offsets).take_while(|_| !self.is_defined()) {
            let start = page as u64 * PAGE;
            if matches!(self.state(page), State::Mixed(_))
                && self.is_range_defined(start..start + PAGE)
            {
                self.define_page(page);
            }
        }
    }

    /// Gives bytes from `to` on the state of some in `source`.
    pub fn copy_from(&self, to: u64, source: &Self, offsets: Range<u64>) {
        let (mut at, mut buffer) = (to, [0; PAGE_BYTES]);
        let mut from = offsets.start;
        while from < offsets.end && !source.is_defined() {
            // A whole page of ours at a time, which may then need no shadow bytes.
            let size = (offsets.end - from).min(PAGE - at % PAGE);
            if source.is_range_defined(from..from + size) {
                self.define(at..at + size);
            } else {
                let shadow = &mut buffer[..size as usize];
                source.read(from, shadow);
                let origin = source.first_computed(from..from + size);
                self.write(at, shadow, origin.as_ref().map(|(_, origin)| origin));
            }
            (at, from) = (at + size, from + size);
        }
        let end = at + (offsets.end - from);
        self.define(at..end);
        self.settle(to..end);
    }

    /// The first of some bytes that was computed from undefined ones, and where they came from.
    pub fn first_computed(&self, offsets: Range<u64>) -> Option<(u64, Arc<Origin>)> {
        let details = self.details.lock();
        let pages = (offsets.start / PAGE) as usize..offsets.end.div_ceil(PAGE) as usize;
        details.origins.range(pages).find_map(|(&page, origin)| {
            let State::Mixed(shadow) = self.state(page) else { return None };
            let start = page as u64 * PAGE;
            // SAFETY: these offsets are within the page.
            let is_computed =
                |&offset: &u64| unsafe { shadow.add((offset - start) as usize).read() } == COMPUTED;
            let found =
                (offsets.start.max(start)..offsets.end.min(start + PAGE)).find(is_computed)?;
            Some((found, origin.clone()))
        })
    }

    fn define_page(&self, page: usize) {
        let mut details = self.details.lock();
        let old = self.pages[page].load(Relaxed);
        if old.addr() & WHOLLY_DEFINED == 0 {
            self.pages[page].store(old.map_addr(|address| address | WHOLLY_DEFINED), Release);
            self.defined_pages.fetch_add(1, Relaxed);
            details.origins.remove(&page);
        }
    }

    /// Gives a page shadow bytes that say what its state did.
    #[cold]
    fn mix(&self, page: usize) -> *mut u8 {
        let mut details = self.details.lock();
        let first_defined = match self.state(page) {
            State::Mixed(shadow) => return shadow,
            // What lies past the end must not keep the last page from being wholly defined.
            State::Undefined => (self.size - page as u64 * PAGE).min(PAGE) as usize,
            State::Defined => {
                self.defined_pages.fetch_sub(1, Relaxed);
                0
            }
        };
        let mut shadow =
            self.pages[page].load(Relaxed).map_addr(|address| address & !WHOLLY_DEFINED);
        if shadow.is_null() {
            let mut words = vec![0; PAGE_BYTES / size_of::<u64>()];
            shadow = words.as_mut_ptr().cast();
            details.storage.push(words);
        }
        // SAFETY: it has a byte for each of a page.
        unsafe { shadow.add(first_defined).write_bytes(DEFINED, PAGE_BYTES - first_defined) };
        self.pages[page].store(shadow, Release);
        shadow
    }
}
