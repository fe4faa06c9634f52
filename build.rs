//! Links the library so that it can stand in for the Level Zero loader.

fn main() {
    // SYCL never binds a symbol: it opens the loader by this name, and must find us.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libze_loader.so.1");
    // Under a real loader, our dispatch tables would otherwise point back at its exports.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-Bsymbolic");
    // Worker threads and handles outlive any dlclose.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
}
