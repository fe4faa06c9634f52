//! Finds the function that a hook stands in for: the next of its name among the loaded objects.
//!
//! `dlsym` does that too, but it locks and may allocate, so a signal handler or an allocator that is
//! starting up cannot call it. And calling it for every hook at load would slow each process down.
//! So this module reads the objects' hash tables itself. The search ends at the C library, and
//! nothing that was loaded before that is ever unloaded.
//!
//! A sanitizer comes here through `dlsym` before it is ready, so a search that succeeds calls no
//! function of the C library, not even `strlen`.

use core::ptr::null_mut;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

use crate::abi::{Text, c_int, c_void, fail};
use crate::sys;

const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_GNU_HASH: u64 = 0x6fff_fef5;
const DT_VERSYM: u64 = 0x6fff_fff0;
const STT_FUNC: u8 = 2;
/// Marks a version of a symbol that is only for old programs.
const VERSION_HIDDEN: u16 = 0x8000;

#[repr(C)]
struct Dynamic {
    tag: u64,
    value: usize,
}

#[repr(C)]
struct Symbol {
    name: u32,
    info: u8,
    other: u8,
    section: u16,
    value: usize,
    size: usize,
}

/// A loaded object. A handle from `dlopen` points to one.
#[repr(C)]
pub struct LinkMap {
    base: usize,
    pub name: Text,
    dynamic: *const Dynamic,
    next: Option<&'static LinkMap>,
}

#[repr(C)]
struct Rendezvous {
    version: c_int,
    first: Option<&'static LinkMap>,
}

unsafe extern "C" {
    static _r_debug: Rendezvous;
    /// This library's own dynamic section.
    static _DYNAMIC: Dynamic;
}

/// One function, which is looked up when it is first called.
pub struct Next(AtomicPtr<c_void>);

impl Next {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(null_mut()))
    }

    /// Null if there is none.
    #[inline]
    pub fn get(&self, name: &str) -> *mut c_void {
        self.get_with(name, |name| later(name).or_else(|| stand_in(name)))
    }

    /// For a function that this library needs for itself, even if the C library is preloaded ahead of it.
    #[inline]
    pub fn get_anywhere(&self, name: &str) -> *mut c_void {
        self.get_with(name, anywhere)
    }

    #[inline]
    fn get_with(&self, name: &str, search: fn(&str) -> Option<usize>) -> *mut c_void {
        match self.0.load(Relaxed) {
            known if !known.is_null() => known,
            _ => self.find(name, search),
        }
    }

    #[cold]
    #[inline(never)]
    fn find(&self, name: &str, search: fn(&str) -> Option<usize>) -> *mut c_void {
        let address = search(name).unwrap_or(0) as *mut c_void;
        self.0.store(address, Relaxed);
        address
    }
}

fn objects() -> impl Iterator<Item = &'static LinkMap> {
    // SAFETY: the dynamic linker has set the list up before any code runs.
    core::iter::successors(unsafe { _r_debug.first }, |object| object.next)
}

pub fn this_library() -> Option<&'static LinkMap> {
    objects().find(|object| object.is_this_library())
}

fn later(name: &str) -> Option<usize> {
    let mut later = objects().skip_while(|object| !object.is_this_library()).skip(1);
    later.find_map(|object| object.function(name.as_bytes()))
}

/// The next function of this name, or else the nearest before this library.
pub fn anywhere(name: &str) -> Option<usize> {
    let earlier = objects().take_while(|object| !object.is_this_library());
    later(name).or_else(|| earlier.filter_map(|object| object.function(name.as_bytes())).last())
}

/// For the functions that old C libraries lack, which are all plain system calls. A program that
/// tests for one with `dlsym` finds our hook, so that must work.
fn stand_in(name: &str) -> Option<usize> {
    type Word = usize;
    unsafe extern "C" fn call<const NUMBER: usize>(
        a: Word,
        b: Word,
        c: Word,
        d: Word,
        e: Word,
    ) -> isize {
        // SAFETY: the program has called the function of this system call.
        unsafe { sys::call(NUMBER, [a, b, c, d, e]) }.map_or_else(fail, usize::cast_signed)
    }
    let function = match name {
        "stat" | "stat64" => call::<4>,
        "fstat" | "fstat64" => call::<5>,
        "lstat" | "lstat64" => call::<6>,
        "mknod" => call::<133>,
        "getdents64" => call::<217>,
        "mknodat" => call::<259>,
        "fstatat" | "fstatat64" => call::<262>,
        "renameat2" => call::<316>,
        "statx" => call::<332>,
        _ => return None,
    };
    Some(function as usize)
}

impl LinkMap {
    fn is_this_library(&self) -> bool {
        self.dynamic == &raw const _DYNAMIC
    }

    fn table<T>(&self, tag: u64) -> Option<*const T> {
        // SAFETY: the section ends with a tag of 0.
        let entries = (0..).map(|index| unsafe { &*self.dynamic.add(index) });
        let value =
            entries.take_while(|entry| entry.tag != 0).find(|entry| entry.tag == tag)?.value;
        // The dynamic linker has added the base, unless the section is read-only.
        Some(if value < self.base { value + self.base } else { value } as *const T)
    }

    /// The default version, or else an old one, which is all that new C libraries have of `__xstat`.
    pub fn function(&self, name: &[u8]) -> Option<usize> {
        let hash = name
            .iter()
            .fold(5381_u32, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
        let (header, versions) = (self.table::<u32>(DT_GNU_HASH)?, self.table::<u16>(DT_VERSYM));
        let (symbols, names) = (self.table::<Symbol>(DT_SYMTAB)?, self.table::<i8>(DT_STRTAB)?);
        // SAFETY: this follows the layout of a GNU hash table, which the dynamic linker trusts too.
        unsafe {
            let [bucket_count, first_symbol, filter_words] = *header.cast::<[u32; 3]>();
            let buckets = header.add(4 + 2 * filter_words as usize);
            let chains = buckets.add(bucket_count as usize);
            let first = *buckets.add(hash.checked_rem(bucket_count)? as usize) as usize;
            let mut found = None;
            for index in first.. {
                let link = *chains.add(index.checked_sub(first_symbol as usize)?);
                let symbol = &*symbols.add(index);
                let is_function = symbol.info & 0xf == STT_FUNC && symbol.section != 0;
                if link | 1 == hash | 1
                    && is_function
                    && is_equal(names.add(symbol.name as usize), name)
                {
                    found = Some(self.base + symbol.value);
                    if versions.is_none_or(|versions| *versions.add(index) & VERSION_HIDDEN == 0) {
                        break;
                    }
                }
                if link & 1 != 0 {
                    break;
                }
            }
            found
        }
    }
}

/// # Safety
/// `text` is a C string.
unsafe fn is_equal(text: Text, name: &[u8]) -> bool {
    // SAFETY: it is read no further than its first difference. Volatile reads become no call of `bcmp`.
    let byte_at = |index| unsafe { text.add(index).read_volatile() } as u8;
    name.iter().chain(&[0]).enumerate().all(|(index, &byte)| byte_at(index) == byte)
}
