//! Lists the functions that loaded files import, and redirects their calls of one.
//!
//! A file calls another's function through a slot of its global offset table. To rewrite that slot
//! works however zemock was loaded, and costs nothing in a process that never asks for it.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::mapping::{PAGE, Protection, READ_WRITE, protect};
use crate::page_fault::is_writable;

/// The tags of the dynamic section that lead to the relocations and their symbols.
const DT_PLTRELSZ: u64 = 2;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
const DT_JMPREL: u64 = 23;
/// So many of the first relocations have no symbol.
const DT_RELACOUNT: u64 = 0x6fff_fff9;

const R_X86_64_GLOB_DAT: u32 = 6;
const R_X86_64_JUMP_SLOT: u32 = 7;

/// `Elf64_Rela`.
#[repr(C)]
struct Relocation {
    offset: u64,
    kind: u32,
    symbol: u32,
    _addend: i64,
}

/// The program or a library, which stays loaded while this is borrowed.
pub struct File(libc::dl_phdr_info);

pub struct Import<'a> {
    pub name: &'a CStr,
    /// The program has taken the function's address, and every lookup gives the program's stub.
    pub has_stub: bool,
    slot: &'a AtomicUsize,
    /// The dynamic linker will fill the slot at the first call.
    is_lazy: bool,
}

/// Visits the loaded files, the program first, for as long as `visit` says so.
pub fn visit_files(mut visit: impl FnMut(&File) -> bool) {
    type Visit<'a> = &'a mut dyn FnMut(&File) -> bool;
    unsafe extern "C" fn each(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the C library describes a loaded file, and hands back our own pointer.
        unsafe { (!(*visit.cast::<Visit>())(&File(*info))).into() }
    }
    let mut visit: Visit = &mut visit;
    // SAFETY: `each` takes the pointer as what it is.
    unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut visit).cast()) };
}

impl File {
    /// How many files the process has loaded so far, and how many it has unloaded.
    pub fn generation(&self) -> (u64, u64) {
        (self.0.dlpi_adds, self.0.dlpi_subs)
    }

    pub fn base(&self) -> u64 {
        self.0.dlpi_addr
    }

    /// Without its folder. That of the program is empty.
    pub fn name(&self) -> &[u8] {
        // SAFETY: the C library gives a C string.
        let path = unsafe { CStr::from_ptr(self.0.dlpi_name) }.to_bytes();
        path.rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }

    pub fn holds(&self, address: usize) -> bool {
        let offset = (address as u64).wrapping_sub(self.base());
        self.segments(libc::PT_LOAD).any(|it| offset.wrapping_sub(it.p_vaddr) < it.p_memsz)
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = &libc::Elf64_Phdr> {
        // SAFETY: the C library gives that many headers.
        let all = unsafe { std::slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) };
        all.iter().filter(move |segment| segment.p_type == kind)
    }

    fn value_of(&self, tag: u64) -> Option<u64> {
        let first = self.base() + self.segments(libc::PT_DYNAMIC).next()?.p_vaddr;
        // SAFETY: the dynamic section is pairs of words, up to the tag 0.
        let entries = (0..).map(|index| unsafe { *(first as *const [u64; 2]).add(index) });
        entries.take_while(|entry| entry[0] != 0).find(|entry| entry[0] == tag).map(|it| it[1])
    }

    /// The dynamic linker has added the base, unless the section is read-only.
    fn address_of(&self, tag: u64) -> Option<u64> {
        self.value_of(tag).map(|it| if self.holds(it as usize) { it } else { self.base() + it })
    }

    fn relocations(&self, table: u64, size: u64) -> &[Relocation] {
        let (Some(first), Some(size @ 1..)) = (self.address_of(table), self.value_of(size)) else {
            return &[];
        };
        // SAFETY: the dynamic linker has read the same table.
        unsafe { std::slice::from_raw_parts(first as _, size as usize / size_of::<Relocation>()) }
    }

    pub fn imports(&self) -> impl Iterator<Item = Import<'_>> {
        let tables = self.address_of(DT_SYMTAB).zip(self.address_of(DT_STRTAB));
        let relative = self.value_of(DT_RELACOUNT).unwrap_or(0) as usize;
        let eager = self.relocations(DT_RELA, DT_RELASZ).iter().skip(relative);
        eager.chain(self.relocations(DT_JMPREL, DT_PLTRELSZ)).filter_map(move |relocation| {
            let is_slot = [R_X86_64_GLOB_DAT, R_X86_64_JUMP_SLOT].contains(&relocation.kind);
            let (symbols, names) = tables.filter(|_| is_slot)?;
            // SAFETY: such a relocation names a symbol, and an aligned word of the file.
            unsafe {
                let symbol = &*(symbols as *const libc::Elf64_Sym).add(relocation.symbol as usize);
                let slot = AtomicUsize::from_ptr((self.base() + relocation.offset) as _);
                (symbol.st_shndx == 0).then(|| Import {
                    name: CStr::from_ptr((names + u64::from(symbol.st_name)) as *const c_char),
                    has_stub: symbol.st_value != 0,
                    slot,
                    is_lazy: relocation.kind == R_X86_64_JUMP_SLOT && self.holds(slot.load(SeqCst)),
                })
            }
        })
    }
}

impl Import<'_> {
    /// Makes the file call `replacement`, if it would call `original`.
    ///
    /// # Safety
    /// The replacement takes and gives what the original does, and is never unloaded.
    pub unsafe fn redirect(&self, original: usize, replacement: usize) {
        if !self.is_lazy && self.slot.load(SeqCst) != original {
            return;
        }
        let address = self.slot.as_ptr() as u64;
        if is_writable(address) {
            return self.slot.store(replacement, SeqCst);
        }
        // SAFETY: the page holds only data, and ends up read-only as it was.
        unsafe {
            if protect(address / PAGE * PAGE, PAGE, READ_WRITE).is_ok() {
                self.slot.store(replacement, SeqCst);
                let _ = protect(address / PAGE * PAGE, PAGE, Protection::READ);
            }
        }
    }
}
