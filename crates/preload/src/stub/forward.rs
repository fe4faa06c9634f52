//! The exports that jump to their namesakes in the library.
//!
//! Each works like an entry of a procedure linkage table: it has a slot, which its first call fills.
//! A jump leaves the arguments and the return address as they are, whatever the function's type.

#![allow(non_snake_case)]

use core::arch::naked_asm;
use core::sync::atomic::{AtomicUsize, Ordering::Release};

use super::library;
use crate::abi::{Text, bytes_of};

macro_rules! forward {
    ($($name:ident)*) => {$(
        #[cfg_attr(preloaded, unsafe(no_mangle))]
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            // Not in `.bss`, which would cost each process another mapping.
            #[unsafe(link_section = ".data")]
            static SLOT: AtomicUsize = AtomicUsize::new(0);
            naked_asm!(
                "mov rax, [rip + {slot}]",
                "test rax, rax",
                "jz 2f",
                "jmp rax",
                "2: lea r11, [rip + {slot}]",
                "lea rax, [rip + 3f]",
                "jmp {first_call}",
                concat!("3: .asciz \"", stringify!($name), "\""),
                slot = sym SLOT,
                first_call = sym first_call,
            )
        }
    )*};
}

macro_rules! forward_functions {
    ($(fn $name:ident $arguments:tt -> $outcome:ty;)*) => { forward!($($name)*); };
}
macro_rules! forward_table_getters {
    ($($api:ident { $($getter:ident $slots:tt)* })*) => { forward!($($($getter)*)*); };
}
macro_rules! forward_registrations {
    ($($function:ident: $name:ident,)*) => { forward!($($name)*); };
}

for_each_function!(forward_functions);
for_each_loader_export!(forward_functions);
for_each_tracer_export!(forward_functions);
for_each_table!(forward_table_getters);
for_each_registration!(forward_registrations);
for_each_opaque_export!(forward);
forward!(clGetPlatformIDs clCreateContext clCreateContextFromType);

/// Fills the slot in `r11` with the function that `rax` names, and goes on to it.
#[unsafe(naked)]
unsafe extern "C" fn first_call() {
    naked_asm!(
        ".cfi_startproc",
        ".irp register, rdi, rsi, rdx, rcx, r8, r9",
        "push \\register",
        ".cfi_adjust_cfa_offset 8",
        ".endr",
        "sub rsp, 72",
        ".cfi_adjust_cfa_offset 72",
        ".irp index, 0, 1, 2, 3, 4, 5, 6, 7",
        "movsd [rsp + 8 * \\index], xmm\\index",
        ".endr",
        "mov rdi, r11",
        "mov rsi, rax",
        "call {bind}",
        ".irp index, 0, 1, 2, 3, 4, 5, 6, 7",
        "movsd xmm\\index, [rsp + 8 * \\index]",
        ".endr",
        "add rsp, 72",
        ".cfi_adjust_cfa_offset -72",
        ".irp register, r9, r8, rcx, rdx, rsi, rdi",
        "pop \\register",
        ".cfi_adjust_cfa_offset -8",
        ".endr",
        "jmp rax",
        ".cfi_endproc",
        bind = sym bind,
    )
}

unsafe extern "C" fn bind(slot: &AtomicUsize, name: Text) -> usize {
    // SAFETY: each export has its name after its code.
    let function = library::function(unsafe { bytes_of(name) });
    slot.store(function, Release);
    function
}
