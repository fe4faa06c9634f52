//! Lets our threads run while the application is inside a library's constructor.
//!
//! The first use of a thread-local that has a destructor calls `__cxa_thread_atexit_impl`, which
//! waits for the dynamic linker's lock. `dlopen` holds that while constructors run, and one may be
//! waiting for our thread. The function is there to keep a library loaded, and ours never unloads.
//! So it is hidden from Rust's standard library, which then uses a `pthread` key.

std::arch::global_asm!(".weak __cxa_thread_atexit_impl", ".hidden __cxa_thread_atexit_impl");
