//! The C library's `stdout` stream, where the `printf` of kernels goes.

/// Writes through C's stream, as Intel's driver does, to stay in order with the program's output.
pub fn write(text: &[u8]) {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    // SAFETY: the C library keeps this stream for the life of the process, and locks it.
    unsafe {
        libc::fwrite(text.as_ptr().cast(), 1, text.len(), stdout);
        libc::fflush(stdout);
    }
}
