//! Keeps the application's floating-point mode out of zemock.
//!
//! A program may flush denormals, round upwards or trap on overflow. Its threads fold our constants
//! and run our kernels, and our own threads inherit their mode. So each call runs in the default one.

use std::arch::asm;

/// Round to nearest, keep denormals, mask every exception.
const DEFAULT: u32 = 0x1f80;
const STATUS_FLAGS: u32 = 0x3f;

/// Restores the thread's own mode when dropped.
pub struct DefaultFloatMode(u32);

impl DefaultFloatMode {
    pub fn enter() -> Self {
        let own = read();
        if own & !STATUS_FLAGS != DEFAULT {
            write(DEFAULT);
        }
        Self(own)
    }
}

impl Drop for DefaultFloatMode {
    fn drop(&mut self) {
        if read() != self.0 {
            write(self.0);
        }
    }
}

fn read() -> u32 {
    let mut mode = 0;
    // SAFETY: stores four bytes in a local.
    unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut mode, options(nostack, preserves_flags)) };
    mode
}

fn write(mode: u32) {
    // SAFETY: the value is Rust's own default, or what the thread had when it called us.
    unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const mode, options(nostack)) };
}
